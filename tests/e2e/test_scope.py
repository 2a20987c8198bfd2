"""Whom a circuit applies to, what it leaves alone, and settings that cannot go together."""

import threading

import pytest
from clients import REFUSED, Connection, call, calls, connect, exchange, in_background, request
from counters import counts, refusals
from lab import IPV6
from layouts import add_addresses
from servers import TcpServer, UdpServer, reply, reply_when


def test_traffic_that_matches_no_circuit_is_untouched(net, agent, serve, family):
    tripped, other_port = serve(net.remote), serve(net.remote)
    port = tripped.address.port
    other_transport = serve(net.remote, UdpServer, port=port)
    other_host = serve(net.remote, ip=add_addresses(net.remote, 1, family)[0], port=port)
    inbound = serve(net.local, port=port)
    agent.start(f"--upstream api={tripped.address}").run("trip api")

    assert call(net.local, other_port.address) == 200
    assert call(net.local, other_host.address) == 200
    assert exchange(net.local, other_transport.address) == b"ping"
    assert call(net.remote, inbound.address) == 200

    assert (counts(agent, "api"), refusals(agent, "api")) == ((0, 0, 0), {})


def test_neighbours_icmp_and_open_sessions_survive_the_widest_refusal(net, agent, serve, family):
    ssh = serve(net.remote, TcpServer, port=22)
    session = connect(net.local, ssh.address)
    everywhere = "[::/0]" if family == IPV6 else "0.0.0.0/0"
    agent.start(f"-i eth0 --xdp native --upstream all={everywhere}:22 --rate 1/min").run("trip all")
    for host in net:
        host.configure("neighbour flush all")

    net.local.run(f"ping -c 1 -W 5 {net.remote.ip(family)}")
    for _ in range(3):
        session.send(b"\0keystroke")
        assert session.recv(100) == b"\0keystroke"
    assert call(net.local, ssh.address) == REFUSED


def test_path_mtu_discovery_works_and_is_no_failure(lab, gateway, serve, family):
    gateway.router.configure("link set eth1 mtu 1300")
    server = serve(gateway.server)
    agent = lab.agent(gateway.client).start(f"--upstream api={server.address} --failures 1")
    connection = Connection(gateway.client, server.address)

    connection.send(request("/", "POST", bytes(50_000)))

    assert connection.read().status == 200
    assert "mtu 1300" in gateway.client.run(f"ip route get {server.address.ip}").stdout
    assert counts(agent, "api") == (1, 1, 0)


def test_a_circuit_applies_only_to_its_callers(layout, server, family):
    listed, unlisted = add_addresses(layout.caller, 2, family)
    server.answer = reply(500)
    agent = layout.start(server, f"--callers {listed} --breaker on --failures 2 --open-for 60s")

    assert calls(3, layout.caller, server.address, source=unlisted) == [500] * 3
    assert calls(3, layout.caller, server.address, source=listed) == [500, 500, REFUSED]
    assert call(layout.caller, server.address, source=unlisted) == 500
    assert counts(agent, "it") == (2, 0, 2)


def test_exempt_callers_are_never_refused_and_spend_nothing(layout, server, family):
    exempt, other = add_addresses(layout.caller, 2, family)
    agent = layout.start(server, f"--exempt {exempt} --rate 1/min --burst 1 --max-connections 1 "
                                 "--client-connect-rate 1/min --client-connect-burst 1")
    pool = [Connection(layout.caller, server.address, exempt) for _ in range(3)]

    assert [connection.get().status for connection in pool * 2] == [200] * 6
    assert calls(2, layout.caller, server.address, source=other) == [200, REFUSED]
    agent.run("trip it")
    assert call(layout.caller, server.address, source=exempt) == 200
    assert pool[0].get().status == 200


def test_only_the_exact_exempt_paths_pass_an_empty_bucket(net, agent, service, family):
    agent.start(f"--service web={service.address} --rate 1/min --burst 1 "
                "--exempt-paths /health,/ready")
    assert calls(3, net.remote, service.address, "/health") == [200] * 3
    assert call(net.remote, service.address) == 200
    expected = {"/health": 200, "/ready": 200, "/health?deep=1": 200, "/": 429, "/healt": 429,
                "/healthy": 429, "/health/": 429, "/health/../x": 429, "/x/health": 429,
                "/x?/health": 429, "/HEALTH": 429}

    assert {path: call(net.remote, service.address, path) for path in expected} == expected


def test_an_exempt_path_does_not_exempt_its_connection(net, agent, service):
    agent.start(f"--service web={service.address} --rate 1/min --burst 1 --exempt-paths /health")
    connection = Connection(net.remote, service.address)

    statuses = [connection.get(path).status for path in ["/health", "/", "/health", "/"]]

    assert statuses == [200, 200, 200, 429]


def test_an_exempt_path_passes_a_full_bulkhead_and_a_trip(net, agent, service):
    service.routes["/held"] = reply_when(threading.Event())
    agent.start(f"--service web={service.address} --max-inflight 1 --exempt-paths /health")
    Connection(net.remote, service.address).send(request("/held"))
    service.wait_for_requests(1)

    assert [call(net.remote, service.address, path) for path in ["/", "/health"]] == [503, 200]
    agent.run("trip web")
    assert call(net.remote, service.address, "/health") == 200


@pytest.mark.parametrize("settings, reason", [
    ("--rate 1/min --burst 2", "rate"),
    ("--connect-rate 1/min --connect-burst 2", "connect-rate"),
    ("--client-rate 1/min --client-burst 2", "client-rate"),
    ("--breaker on --failures 2 --open-for 60s", "open"),
])
def test_observe_counts_what_it_would_refuse(layout, server, settings, reason):
    server.answer = reply(500 if reason == "open" else 200)
    agent = layout.start(server, f"--mode observe {settings}")

    assert len(set(calls(7, layout.caller, server.address))) == 1

    assert len(server.requests) == 7
    assert refusals(agent, "it") == {reason: 5}
    agent.run("set it --mode enforce")
    assert call(layout.caller, server.address) in (429, REFUSED)


def test_observe_neither_holds_back_nor_times_out_a_call(layout, server):
    server.answer = reply(200, after_s=0.5)
    agent = layout.start(server, "--mode observe --max-inflight 2 --timeout 300ms "
                                 "--packet-rate 1/min --byte-rate 1B/s")

    callers = in_background(lambda: call(layout.caller, server.address), 5)

    assert [caller.result() for caller in callers] == [200] * 5
    assert "packet-rate" in refusals(agent, "it")


@pytest.mark.parametrize("settings, named", [
    ("--protocol opaque --max-inflight 4", ["opaque", "max-inflight"]),
    ("--protocol tls --fail-on 500", ["tls", "fail-on"]),
    ("--protocol opaque --target-latency 50ms", ["opaque", "target-latency"]),
    ("--timeout 100ms --slow-after 200ms", ["timeout", "slow-after"]),
    ("--open-for 30s --max-open-for 10s", ["open-for", "max-open-for"]),
    ("--client-burst 5", ["client-burst", "client-rate"]),
    ("--exempt-paths /health", ["exempt-paths", "service"]),
    ("--target-latency 2s --timeout 1s", ["target-latency", "timeout"]),
])
def test_contradictions_are_refused_and_the_old_settings_hold(net, agent, upstream, settings,
                                                              named):
    agent.start(f"--upstream api={upstream.address} --rate 1/min --burst 1")
    before = agent.run("config").stdout

    result = agent.run(f"set api --rate 1000/s --burst 1000 {settings}", check=False)

    assert result.returncode == 2
    assert result.stderr.count("\n") == 1 and all(word in result.stderr for word in named)
    assert agent.run("config").stdout == before
    assert calls(2, net.local, upstream.address) == [200, 429]
