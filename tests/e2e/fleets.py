"""A fleet: hosts with agents around a hub, which has their Redis and the upstream they call."""

import json
import socket
import threading
import time
from bisect import bisect
from collections import Counter

from lab import Address, Interface, wait_for
from lab.load import Sink
from lab.redis import Redis

HUB = "198.18.0.254"  # RFC 2544 keeps this range for tests
PROVIDER = Address(HUB, 7000)


class Fleet:
    def __init__(self, lab, size):
        self.lab, self.hub = lab, lab.host("hub")
        # Left to itself, a bridge changes its address as it gains ports.
        self.hub.configure("link add hub address 02:00:00:00:00:01 type bridge",
                           f"address add {HUB}/24 dev hub",
                           "link set hub up")
        self.redis = Redis(lab, self.hub, Address(HUB, 6379)).start()
        self.hosts = [self._add_host(number) for number in range(1, size + 1)]
        self.agents = [lab.agent(host) for host in self.hosts]

    def _add_host(self, number):
        host, ip = self.lab.host(f"host{number}"), f"198.18.0.{number}"
        host.interfaces.append(Interface(host, "eth0", ip, ""))
        self.hub.configure(f"link add port{number} type veth peer name eth0 netns {host.path}",
                           f"link set port{number} master hub up")
        host.configure(f"address add {ip}/24 dev eth0", "link set eth0 up")
        wait_for(lambda: host.run(f"ping -c1 -W0.05 {HUB}", check=False).returncode == 0,
                 f"{host.name} to reach the hub")
        return host

    def start(self, options, agents=None):
        """Starts the agents, and waits until each has heard of all."""
        agents = agents or self.agents
        for agent in agents:
            agent.start(f"--fleet {self.redis.url} {options}")
        wait_until_joined(agents, len(agents))

    def cut_off(self, *hosts):
        """Drops the packets between Redis and these hosts; with none, ends that."""
        self.hub.nft("flush ruleset")
        if hosts:
            ips = ", ".join(host.ip() for host in hosts)
            self.hub.nft(f"""table ip cut {{
                chain i {{ type filter hook input priority 0
                          ip saddr {{ {ips} }} tcp dport 6379 drop; }}
                chain o {{ type filter hook output priority 0
                          ip daddr {{ {ips} }} tcp sport 6379 drop; }}
            }}""")


def standing(agent):
    return agent.status()["fleet"]


def share(agent, name="pay"):
    return standing(agent)["shares"][name]["rate"]


def members(agent, name=""):
    return json.loads(agent.run(f"status {name} --fleet --json").stdout)["members"]


def wait_until_joined(agents, hosts):
    for agent in agents:
        wait_for(lambda: (fleet := standing(agent))["connected"] and fleet["hosts"] == hosts,
                 f"{agent.host.name} to be one of {hosts}")


def wait_for_shares(agents, rates, name="pay"):
    """Waits until each agent's share is within 5% of its rate."""
    wait_for(lambda: all(abs(share(agent, name) - rate) <= 0.05 * rate
                         for agent, rate in zip(agents, rates, strict=True)), f"shares of {rates}")


class Demand:
    """Each host sends datagrams to PROVIDER at its rate, and the hub notes when they arrive."""

    def __init__(self, fleet, rates):
        self.rates = rates
        self._hosts, self._sink = fleet.hosts, Sink(fleet.hub, PROVIDER)
        self._times, self._counts = [], []
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run)
        self._sockets = [host.socket(kind=socket.SOCK_DGRAM) for host in fleet.hosts]
        self._thread.start()
        fleet.lab.callback(self._thread.join)
        fleet.lab.callback(self._stop.set)

    def _run(self):
        owed, last_s = [0.0] * len(self._sockets), time.monotonic()
        while not self._stop.wait(0.004):
            now_s = time.monotonic()
            for i, (sock, rate) in enumerate(zip(self._sockets, self.rates, strict=True)):
                whole, owed[i] = divmod(owed[i] + rate * (now_s - last_s), 1)
                for _ in range(int(whole)):
                    sock.sendto(b"call", PROVIDER)
            last_s = now_s
            self._counts.append(Counter(self._sink.by_source()))
            self._times.append(now_s)

    def arrived(self, from_s, seconds):
        """Each host's calls a second over that time, which it waits for."""
        wait_for(lambda: self._times and self._times[-1] > from_s + seconds, "the time to pass",
                 from_s + seconds + 5 - time.monotonic())
        first, last = bisect(self._times, from_s), bisect(self._times, from_s + seconds)
        counts = self._counts[last] - self._counts[first]
        took_s = self._times[last] - self._times[first]
        return [counts[host.ip()] / took_s for host in self._hosts]

    def totals(self, from_s, seconds):
        """The whole fleet's calls in each of those seconds."""
        return [sum(self.arrived(from_s + second, 1)) for second in range(seconds)]
