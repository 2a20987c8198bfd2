"""Hosts, links and agents in private network namespaces: for tests, the demo and benchmarks."""

from .agent import Agent
from .host import IPV4, IPV6, Address, Host, Interface
from .network import Gateway, Lab, Pair
from .wait import wait_for

__all__ = [
    "IPV4", "IPV6", "Address", "Agent", "Gateway", "Host", "Interface", "Lab", "Pair", "wait_for",
]
