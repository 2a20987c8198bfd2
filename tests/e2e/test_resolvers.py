"""Debian's Unbound and dig, over UDP and TCP: which answers are failures, and refusals."""

import re
import signal
from socket import SOCK_DGRAM

import pytest
from clients import exchange, in_background
from counters import assert_opened, counts, refusals
from lab import Address, wait_for
from layouts import LAYOUTS
from operations import warned
from servers import UdpServer
from stock import Unbound


class Resolver(Unbound):
    def __init__(self, lab, host, transport):
        super().__init__(lab, host)
        self.transport = transport
        self.target = f"{self.address}/{transport}"

    def dig(self, host, *names, wait_s=5):
        """The status of each answer. Over TCP, they share a connection."""
        result = host.run(["dig", "-r", f"@{self.address.ip}", "+tries=1", f"+timeout={wait_s}",
                           *(["+tcp", "+keepopen"] if self.transport == "tcp" else []), *names],
                          check=False)
        assert "mismatch" not in result.stdout and "malformed" not in result.stdout
        return re.findall(r"status: (\w+)", result.stdout)


@pytest.fixture(params=["udp", "tcp"])
def resolver(request, lab, net):
    return Resolver(lab, net.remote, request.param)


def names(count, zone):
    return [f"n{n}.{zone}.test" for n in range(count)]


def test_a_resolver_that_fails_everything_trips_and_recovers(net, agent, resolver):
    agent.start(f"--upstream dns={resolver.target} --open-for 1s")
    assert resolver.dig(net.local, "good.test") == ["NOERROR"]
    assert agent.circuit("dns")["sees"] == "requests"
    resolver.set_sick(True)

    assert resolver.dig(net.local, *names(6, "good")) == ["SERVFAIL"] * 5 + ["REFUSED"]

    assert_opened(agent, "dns", "5 failures in a row, last: DNS SERVFAIL")
    resolver.set_sick(False)
    agent.wait_for_state("dns", "half-open")
    assert resolver.dig(net.local, *names(5, "good")) == ["NOERROR"] * 5
    assert agent.circuit("dns")["state"] == "closed"


def test_refused_is_a_failure_and_nxdomain_is_not(net, agent, resolver):
    agent.start(f"--upstream dns={resolver.target} --open-for 1min")
    assert resolver.dig(net.local, *names(30, "missing")) == ["NXDOMAIN"] * 30
    assert resolver.dig(net.local, *names(5, "refused")) == ["REFUSED"] * 5
    assert counts(agent, "dns") == (35, 30, 5)
    assert_opened(agent, "dns", "DNS REFUSED")


def test_one_broken_name_trips_nothing_however_often_it_is_asked(net, agent, resolver):
    agent.start(f"--upstream dns={resolver.target}")
    questions = ["broken.test", "A", "BROKEN.test", "AAAA"] * 20
    assert resolver.dig(net.local, *questions) == ["SERVFAIL"] * 40
    assert agent.circuit("dns")["state"] == "closed"


def test_queries_that_get_no_answer_are_failures(net, agent, resolver):
    agent.start(f"--upstream dns={resolver.target} --connect-timeout 200ms --failures 1 "
                "--open-for 1min")
    resolver.process.send_signal(signal.SIGSTOP)
    assert resolver.dig(net.local, "good.test", wait_s=1) == []
    assert_opened(agent, "dns", "no answer to a DNS query")


def test_timeout_answers_a_datagram_with_servfail(lab, layout):
    resolver = Resolver(lab, layout.server_host, "udp")
    agent = layout.start(resolver, "--timeout 200ms --protocol dns")
    longest = ".".join(["x" * 59] * 4) + ".silent.test"

    assert resolver.dig(layout.caller, "a.silent.test", longest, "good.test") == [
        "SERVFAIL", "SERVFAIL", "NOERROR"]

    assert counts(agent, "it") == (3, 1, 2)
    assert agent.circuit("it")["timed_out"] == 2


@pytest.mark.parametrize("place", ["upstream-lo", "service-lo", "upstream-tun", "gateway",
                                   "masquerade-both-sides-xdp"])
def test_servfail_reaches_the_caller_in_every_layout(lab, family, place):
    layout = LAYOUTS[place](lab, family)
    address, server = Address(layout.server_ip, 53), layout.server_host.socket(family, SOCK_DGRAM)
    server.bind(address)
    layout.agent.start(f"{layout.options} --{layout.kind} dns={address}/udp --timeout 500ms")
    question = b"\0\1\0\0\0\0\0\0\1a\0\0\1\0\1"

    def answer_once():
        server.sendto(b"id\x81\0" + question, server.recvfrom(512)[1])
    in_background(answer_once)

    assert [exchange(layout.caller, address, b"id\1\0" + question) for _ in range(2)] == [
        b"id\x81\0" + question, b"id\x81\2" + question]


def test_a_limited_service_answers_refused(lab, net, agent):
    resolver = Resolver(lab, net.local, "udp")
    agent.start("--service dns=:53/udp --client-rate 1/min --client-burst 2")
    assert resolver.dig(net.remote, *names(3, "good")) == ["NOERROR", "NOERROR", "REFUSED"]
    assert refusals(agent, "dns") == {"client-rate": 1}


def test_timeout_on_other_datagrams_is_pointed_out(net, agent, serve):
    server = serve(net.remote, UdpServer)
    agent.start(f"--upstream echo={server.target} --timeout 1s")
    exchange(net.local, server.address)
    wait_for(lambda: warned(agent, "timeout has no effect"), "the warning")
    assert agent.circuit("echo")["sees"] == "connections"
