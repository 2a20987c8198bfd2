"""The places in which shunt can stand between a caller and a server."""

import fcntl
import select
import struct
import threading
from contextlib import suppress
from dataclasses import dataclass

from lab import IPV6, Agent, Host, Interface

TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454ca, 0x0001, 0x1000


@dataclass
class Layout:
    caller: Host
    server_host: Host
    server_ip: str
    agent: Agent
    kind: str
    options: str = ""

    def start(self, server, settings=""):
        """Starts the agent with one circuit, named `it`."""
        return self.agent.start(f"{self.options} --{self.kind} it={server.target} {settings}")


def tunnel(lab):
    """Two hosts joined by tun devices, which have no Ethernet header."""
    hosts, devices = (lab.host("local"), lab.host("remote")), []
    for n, host in enumerate(hosts, 1):
        with host.entered():
            devices.append(lab.enter_context(open("/dev/net/tun", "r+b", buffering=0)))
        fcntl.ioctl(devices[-1], TUNSETIFF, struct.pack("16sH22x", b"tun0", IFF_TUN | IFF_NO_PI))
        end = Interface(host, "tun0", f"192.0.2.{n}", f"2001:db8:1::{n}")
        host.interfaces.append(end)
        host.configure(f"address add {end.ip4}/24 dev tun0", f"address add {end.ip6}/64 dev tun0",
                       "link set tun0 up")
        host.wait_for_address(end.ip6)

    def carry():
        while not done.is_set():
            for device in select.select(devices, [], [], 0.05)[0]:
                with suppress(OSError):
                    devices[1 - devices.index(device)].write(device.read(65535))

    done, carrier = threading.Event(), threading.Thread(target=carry)
    carrier.start()
    lab.callback(carrier.join)
    lab.callback(done.set)
    return hosts


def across(lab, family, hosts, kind, options=""):
    local, remote = hosts
    caller, server = (local, remote) if kind == "upstream" else (remote, local)
    return Layout(caller, server, server.ip(family), lab.agent(local), kind, options)


def within(lab, family, kind, own_address=False):
    host = lab.pair().local
    loopback = "::1" if family == IPV6 else "127.0.0.1"
    return Layout(host, host, host.ip(family) if own_address else loopback, lab.agent(host), kind)


def through(lab, family, options, masquerade=False):
    gateway = lab.gateway()
    if masquerade:
        gateway.masquerade()
    return Layout(gateway.client, gateway.server, gateway.server.ip(family),
                  lab.agent(gateway.router), "upstream", options)


LAYOUTS = {
    "upstream": lambda lab, family: across(lab, family, lab.pair(), "upstream"),
    "service": lambda lab, family: across(lab, family, lab.pair(), "service"),
    "service-xdp": lambda lab, family: across(lab, family, lab.pair(), "service", "--xdp native"),
    "upstream-tun": lambda lab, family: across(lab, family, tunnel(lab), "upstream"),
    "service-tun": lambda lab, family: across(lab, family, tunnel(lab), "service"),
    "upstream-lo": lambda lab, family: within(lab, family, "upstream"),
    "service-lo": lambda lab, family: within(lab, family, "service"),
    "own-address": lambda lab, family: within(lab, family, "upstream", own_address=True),
    "gateway": lambda lab, family: through(lab, family, "--xdp off"),
    "gateway-both-sides-xdp": lambda lab, family: through(lab, family, "-i 'eth*' --xdp native"),
    "masquerade": lambda lab, family: through(lab, family, "--xdp off", masquerade=True),
    "masquerade-both-sides-xdp":
        lambda lab, family: through(lab, family, "-i 'eth*' --xdp generic", masquerade=True),
}


def add_addresses(host, count, family):
    """Gives a host more addresses to call from, each of them a different client."""
    ips = [f"2001:db8:ffff:{n:x}::1" if family == IPV6 else f"203.0.113.{n}"
           for n in range(1, count + 1)]
    host.configure(*(f"address add {ip} dev lo {'nodad' * (family == IPV6)}" for ip in ips))
    for ip in ips if family == IPV6 else ():
        host.wait_for_address(ip)
    return ips


def on_arrival(host, rule):
    """Adds an nftables rule for packets to this host. It acts after shunt has seen them."""
    host.nft(f"""table inet test {{
        chain input {{ type filter hook input priority 0; {rule}; }}
    }}""")


def count_arrivals(host, match, then=""):
    """Counts the packets to this host that match. Returns a function that reads the count."""
    on_arrival(host, f'{match} counter {then} comment "{match}"')

    def read():
        rules = host.run("nft list chain inet test input").stdout.splitlines()
        rule, = (rule for rule in rules if f'"{match}"' in rule)
        return int(rule.split("counter packets")[1].split()[0])

    return read
