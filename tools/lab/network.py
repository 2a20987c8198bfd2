"""A lab: hosts, the links between them and a scratch folder, all removed together."""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from .agent import Agent
from .host import Host, Interface
from .wait import wait_for

# The documentation ranges of RFC 5737 and RFC 3849, one of each for every link.
SUBNETS = [("192.0.2.", "2001:db8:1::"), ("198.51.100.", "2001:db8:2::"),
           ("203.0.113.", "2001:db8:3::")]


class Pair(NamedTuple):
    """local:eth0 (.1) -- (.2) eth0:remote"""

    local: Host
    remote: Host


class Gateway(NamedTuple):
    """client:eth0 -- eth0:router:eth1 -- eth0:server"""

    client: Host
    router: Host
    server: Host

    def masquerade(self) -> None:
        self.router.nft("""table inet nat {
            chain out { type nat hook postrouting priority srcnat; oifname eth1 masquerade; }
        }""")


class Lab(ExitStack):
    """Use it in a `with` statement."""

    def __init__(self) -> None:
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="shunt-lab-")))
        self.agents: list[Agent] = []
        self._subnets = iter(SUBNETS)

    def host(self, name: str) -> Host:
        """A host with nothing but `lo`."""
        host = Host(name)
        self.callback(host.close)
        return host

    def link(self, near: Host, far: Host) -> tuple[Interface, Interface]:
        """Joins two hosts with a veth pair, named eth0, eth1... on each. `near` gets address 1."""
        net4, net6 = next(self._subnets)
        a, b = (Interface(host, f"eth{len(host.interfaces)}", f"{net4}{n}", f"{net6}{n}")
                for n, host in enumerate((near, far), 1))
        near.run(f"ip link add {a.name} type veth peer name {b.name} netns {far.path}")
        for end in a, b:
            end.host.interfaces.append(end)
            end.host.configure(f"address add {end.ip4}/24 dev {end.name}",
                               f"address add {end.ip6}/64 dev {end.name} nodad",
                               f"link set {end.name} up")
        # The kernel notes a carrier some time later, and loses packets until it has.
        for end in a, b:
            wait_for(lambda: "fe80" in end.host.run(f"ip -6 address show {end.name}").stdout,
                     f"{end.name} on {end.host.name} to come up")
            end.host.wait_for_address(end.ip6)
        return a, b

    def pair(self) -> Pair:
        """Two hosts, each the other's default route."""
        pair = Pair(self.host("local"), self.host("remote"))
        local, remote = self.link(*pair)
        route_by_default(pair.local, remote)
        route_by_default(pair.remote, local)
        return pair

    def gateway(self) -> Gateway:
        gateway = Gateway(self.host("client"), self.host("router"), self.host("server"))
        gateway.router.sysctl("net.ipv4.ip_forward", 1)
        gateway.router.sysctl("net.ipv6.conf.all.forwarding", 1)
        for host in gateway.client, gateway.server:
            route_by_default(host, self.link(gateway.router, host)[0])
        return gateway

    def agent(self, host: Host) -> Agent:
        """An instance of shunt on `host`, not yet started."""
        agent = Agent(host, self.folder)
        self.callback(agent.close)
        self.agents.append(agent)
        return agent


def route_by_default(host: Host, via: Interface) -> None:
    host.configure(f"route add default via {via.ip4}", f"route add default via {via.ip6}")
