"""A link that loses, delays, repeats and reorders packets changes no outcome and no count."""

import random
import re

import pytest
from clients import Connection, in_background, request
from counters import counts, refusals
from lab import Lab, wait_for
from servers import HttpServer, response

CALLERS, SIZES = 6, [10, 20_000, 1, 3000, 500]

FAULTS = {
    "loss": "loss 5%",
    "delay": "delay 150ms 20ms",
    "duplication": "duplicate 30%",
    "reordering": "delay 20ms reorder 50%",
    "all": "loss 3% duplicate 10% delay 20ms 15ms reorder 25%",
}


@pytest.fixture(scope="module")
def site():
    """An agent at each end of one link."""
    with Lab() as lab:
        net = lab.pair()
        for host in net:
            host.interfaces[0].set_offloads(False)
        yield net, [lab.agent(host).start("--service spare=:1") for host in net]


def echo(peer, request):
    peer.send(response(int(request.path[1:]), request.body))


def packets_through_netem(host):
    return int(re.search(r"(\d+) pkt", host.run("tc -s qdisc show dev eth0 root").stdout)[1])


@pytest.mark.parametrize("fault", FAULTS)
def test_every_call_is_whole_and_counted_once(lab, site, fault):
    def converse():
        connection = Connection(net.local, server.address, timeout_s=120)
        for size, status in zip(SIZES, [200, 200, 500, 200, 200]):
            body = random.randbytes(size)
            connection.send(request(f"/{status}", "POST", body))
            answer = connection.read()
            assert (answer.status, answer.body) == (status, body)
        return connection

    net, agents = site
    server = lab.enter_context(HttpServer(net.remote, net.remote.ip(), 0))
    server.answer, total = echo, CALLERS * len(SIZES)
    for agent, kind in zip(agents, ["upstream", "service"]):
        agent.host.run(f"tc qdisc add dev eth0 root netem {FAULTS[fault]}")
        lab.callback(agent.host.run, "tc qdisc delete dev eth0 root")
        agent.run(f"add {kind} {fault} {server.target} --rate 1/h --burst {total} --breaker off "
                  f"--max-inflight {CALLERS} --max-connections {CALLERS} --connect-timeout 60s")

    connections = [caller.result() for caller in in_background(converse, CALLERS)]
    assert [connection.get("/200").reason for connection in connections] == ["rate"] * CALLERS

    assert len(server.requests) == total
    for agent in agents:
        assert packets_through_netem(agent.host) > total
        assert counts(agent, fault) == (total, total - CALLERS, CALLERS)
        wait_for(lambda: agent.circuit(fault)["inflight"] == 0, "the slots to come back")
    assert [refusals(agent, fault) for agent in agents] == [{"rate": CALLERS}, {}]
