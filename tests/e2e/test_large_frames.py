"""Frames larger than a page, whose headers or bodies lie outside the first buffer."""

import pytest
from clients import REFUSED, SILENCE, Connection, call, exchange, request
from counters import counts, refusals
from hooks import attached
from lab import wait_for
from packets import SYN, Segment, Wire, udp_fragments
from servers import UdpServer, response


@pytest.fixture(autouse=True)
def jumbo_frames(net):
    for host in net:
        host.configure("link set eth0 mtu 9000")


@pytest.mark.parametrize("xdp", ["off", "generic", "native"])
def test_jumbo_frames_pass_whole_and_are_limited(net, agent, service, serve, xdp):
    udp, body = serve(net.local, UdpServer), bytes(range(250)) * 32
    service.answer = lambda peer, request: peer.send(response(200, request.body))
    agent.start(f"--xdp {xdp} --service it={service.target},{udp.target} --rate 1/min --burst 2")
    assert attached(agent)["eth0"]["xdp"] == xdp
    connection = Connection(net.remote, service.address)

    connection.send(request("/", "POST", body * 3))
    assert connection.read().body == body * 3
    assert exchange(net.remote, udp.address, body) == body

    assert exchange(net.remote, udp.address, body, timeout_s=0.1) == SILENCE
    connection.send(request("/", "POST", body))
    assert connection.read().status == 429
    assert refusals(agent, "it") == {"rate": 2}


# Of a frame this large, a packet socket puts only the Ethernet header in the first buffer, as a
# card that splits headers might.

def test_a_datagram_with_split_headers_is_charged(net, agent, serve, family):
    udp, wire, body = serve(net.local, UdpServer), Wire(net), bytes(8000)
    agent.start(f"--service it={udp.target} --rate 1/min --burst 2")
    whole, = udp_fragments(net.remote.address(9, family), udp.address, body, 1, size=8800)

    for _ in range(5):
        wire.send(whole)

    wait_for(lambda: refusals(agent, "it") == {"rate": 3}, "three to be refused")
    wait_for(lambda: udp.datagrams == [body] * 2, "two to arrive")


def test_a_syn_with_split_headers_gets_its_reset(net, agent, service, family):
    agent.start(f"--service it={service.target}").run("trip it")
    wire = Wire(net)

    wire.send(Segment(net.remote.address(9, family), service.address, SYN, 1000,
                      data=bytes(8000)).packet())

    assert wire.receive().ack == 1001
    assert call(net.remote, service.address) == REFUSED
    assert (counts(agent, "it"), refusals(agent, "it")) == ((0, 0, 0), {"open": 2})
