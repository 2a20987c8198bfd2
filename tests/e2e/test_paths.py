"""The same behaviour wherever shunt stands: either end, loopback, a tunnel or a gateway."""

import pytest
from clients import REFUSED, SILENCE, Connection, call, calls, exchange, request
from counters import counts, refusals
from lab import wait_for
from layouts import LAYOUTS, on_arrival
from servers import UdpServer, hang, reply

everywhere = pytest.mark.parametrize("layout", LAYOUTS, indirect=True)


@everywhere
def test_a_breaker_opens_refuses_and_closes(layout, server, family):
    agent = layout.start(server, "--breaker on --failures 5 --open-for 60s")
    kept_alive = Connection(layout.caller, server.address)
    assert kept_alive.get().status == 200
    server.answer = reply(500)

    assert calls(7, layout.caller, server.address) == [500] * 5 + [REFUSED] * 2
    assert kept_alive.get().reason == "open"

    wait_for(lambda: server.peers[0].ended == "reset", "the server's end to be reset")
    assert server.received == request() * 6
    assert counts(agent, "it") == (6, 1, 5)
    assert refusals(agent, "it") == {"open": 3}

    agent.run("reset it")
    assert call(layout.caller, server.address) == 500


@everywhere
def test_calls_and_datagrams_are_charged_once(layout, server, serve, family):
    udp = serve(layout.server_host, UdpServer, ip=layout.server_ip)
    agent = layout.start(server, f"--rate 1/min --burst 4 "
                                 f"--{layout.kind} udp={udp.target} --rate 1/min --burst 4")

    assert calls(6, layout.caller, server.address) == [200] * 4 + [429] * 2
    assert [exchange(layout.caller, udp.address) for _ in range(4)] == [b"ping"] * 4
    assert exchange(layout.caller, udp.address, timeout_s=0.2) == \
        (REFUSED if layout.kind == "upstream" else SILENCE)

    assert (len(server.requests), len(udp.datagrams)) == (4, 4)
    assert refusals(agent, "it") == {"rate": 2}
    assert refusals(agent, "udp") == {"rate": 1}


@everywhere
def test_a_timeout_releases_the_caller_and_resets_the_server(layout, server, family):
    server.answer = hang
    agent = layout.start(server, "--timeout 100ms")

    assert call(layout.caller, server.address) == 504

    wait_for(lambda: server.peers[0].ended == "reset", "the server's end to be reset")
    assert agent.circuit("it")["timed_out"] == 1


@pytest.mark.parametrize("layout", [name for name in LAYOUTS if "service" not in name],
                         indirect=True)
def test_connect_timeout_releases_the_caller(layout, server, family):
    on_arrival(layout.server_host, f"tcp dport {server.address.port} drop")
    agent = layout.start(server, "--connect-timeout 200ms")

    assert call(layout.caller, server.address) == REFUSED

    assert agent.circuit("it")["timed_out"] == 1


@pytest.mark.parametrize("masquerade", [False, True], ids=["routed", "masquerade"])
def test_a_gateway_drops_a_tripped_upstream_in_xdp(lab, gateway, serve, family, masquerade):
    if masquerade:
        gateway.masquerade()
    tripped, other = serve(gateway.server), serve(gateway.server)
    agent = lab.agent(gateway.router).start(
        f"--xdp native --upstream api={tripped.address} --refuse drop")
    assert call(gateway.client, tripped.address) == 200

    agent.run("trip api")

    assert calls(3, gateway.client, tripped.address, timeout_s=0.05) == [SILENCE] * 3
    assert gateway.router.interfaces[0].xdp_drops() == 3
    assert refusals(agent, "api") == {"open": 3}
    assert len(tripped.peers) == 1
    assert call(gateway.client, other.address) == 200


def test_one_limit_covers_every_interface(lab, net, agent, serve):
    second, _ = lab.link(*net)
    first = serve(net.local)
    other = serve(net.local, ip=second.ip4, port=first.address.port)
    agent.start(f"--service web=:{first.address.port} --rate 1/min --burst 5")

    outcomes = [call(net.remote, server.address) for server in [first, other] * 4]

    assert outcomes == [200] * 5 + [429] * 3
