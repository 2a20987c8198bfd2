"""Which connections reach the relay, and what becomes of them when it is not there."""

import os
import re
import signal
import threading
import time
from pathlib import Path

import pytest
from clients import CLOSED, REFUSED, RESET, SILENCE, Connection, call, calls, connect, in_background
from counters import counts, refusals
from lab import wait_for
from layouts import LAYOUTS, add_addresses, on_arrival
from relayed import ask, message, numbered, relay_pid, start, tally
from servers import TcpServer, reply, reply_when

PLACES = ["upstream", "upstream-tun", "upstream-lo", "own-address", "gateway", "masquerade",
          "gateway-both-sides-xdp", "masquerade-both-sides-xdp"]


def relay_port(agent):
    sockets = agent.host.run("ss --no-header --listening --tcp --numeric --processes").stdout
    return int(re.search(r":(\d+) .*shunt-relay", sockets)[1])


@pytest.mark.parametrize("place", PLACES)
def test_callers_are_steered_wherever_they_are_and_count_once(lab, serve, family, place):
    layout = LAYOUTS[place](lab, family)
    server = serve(layout.server_host, ip=layout.server_ip)
    server.answer = numbered(server)
    layout.start(server, "--cache 1min")
    relay_pid(layout.agent)
    bodies = [ask(layout.caller, server, path).body for path in ("/a", "/a", "/b", "/a")]
    assert bodies == [b"1", b"1", b"2", b"1"]
    assert counts(layout.agent, "it") == (2, 2, 0)
    assert tally(layout.agent) == {"requests": 4, "cached": 2}
    layout.agent.run("trip it")
    assert ask(layout.caller, server, "/a").body == b"1"
    assert ask(layout.caller, server, "/c").reason == "open"
    assert refusals(layout.agent, "it") == {"open": 1}


@pytest.mark.parametrize("offloads", [True, False])
def test_large_bodies_keep_their_checksums_through_a_gateway(lab, gateway, serve, family, offloads):
    for host in gateway:
        for interface in host.interfaces:
            interface.set_offloads(offloads)
    server, agent, body = serve(gateway.server), lab.agent(gateway.router), os.urandom(3 << 20)
    server.answer = lambda peer, request: reply(200, request.body)(peer, request)
    start(agent, server, "--retries 1")
    assert ask(gateway.client, server, method="POST", body=body).body == body
    assert tally(agent) == {"requests": 1}
    assert gateway.client.counter("TcpInCsumErrors") == 0


def test_containers_on_a_bridge_are_steered_under_strict_filters(lab, gateway, serve):
    router, inside = gateway.router, gateway.router.interfaces[0]
    router.configure("link add br0 up type bridge", f"address delete {inside.ip4}/24 dev eth0",
                     "link set eth0 master br0", f"address add {inside.ip4}/24 dev br0")
    router.sysctl("net.ipv4.conf.all.rp_filter", 1)
    router.nft("""table inet t { chain c {
        type filter hook prerouting priority 0; ct state invalid drop; }; }""")
    gateway.masquerade()
    outside, contained, agent = serve(gateway.server), serve(gateway.client), lab.agent(router)
    agent.start(f"--tc clsact --service everywhere=:9 "
                f"--upstream it={outside.target},{contained.target} --cache 1min")
    relay_pid(agent)
    assert calls(2, gateway.client, outside.address) == calls(2, router, contained.address) \
        == [200] * 2
    assert (counts(agent, "it"), tally(agent)) == ((2, 2, 0), {"requests": 4, "cached": 2})


def test_callers_behind_nat_are_told_apart_if_their_side_is_attached(lab, gateway, serve):
    gateway.masquerade()
    gateway.client.configure("address add 192.0.2.3/24 dev eth0")
    server, agent = serve(gateway.server), lab.agent(gateway.router)
    server.answer = numbered(server)
    agent.start(f"-i 'eth*' --upstream it={server.target} --cache 1min")
    relay_pid(agent)
    assert [ask(gateway.client, server, source=f"192.0.2.{n}").body for n in (2, 3, 2, 3)] \
        == [b"1", b"2", b"1", b"2"]


def test_no_relay_runs_until_a_circuit_asks_nor_after(agent, net, upstream):
    agent.start(f"--upstream it={upstream.target}")
    children = Path(f"/proc/{agent.process.pid}/task/{agent.process.pid}/children")
    assert (agent.status()["relay"], children.read_text()) == (None, "")
    with Connection(net.local, upstream.address) as older:
        older.get()
        agent.run("set it --cache 1min")
        relay_pid(agent)
        assert [older.get().status, *calls(2, net.local, upstream.address)] == [200] * 3
    assert tally(agent) == {"requests": 2, "cached": 1}
    agent.run("set it --cache off")
    wait_for(lambda: not children.read_text(), "the relay to end")
    assert call(net.local, upstream.address) == 200
    assert len(upstream.requests) == 4


def test_a_connection_outlives_its_endpoints_place_in_the_pool(agent, net, serve, lab):
    server, config = serve(net.remote, port=80), lab.folder / "shunt.yaml"
    server.answer = numbered(server)
    config.write_text("upstreams: {it: {targets: ['192.0.2.2:80'], cache: 1min}}")
    agent.start(f"-c {config}")
    relay_pid(agent)
    with Connection(net.local, server.address) as steered:
        assert [steered.get().body, steered.get().body] == [b"1", b"1"]
        config.write_text(config.read_text().replace(".2:80", ".3:80"))
        agent.run("reload")
        assert [steered.get().body, ask(net.local, server).body] == [b"2", b"3"]


def test_other_circuits_are_not_steered(agent, net, upstream, serve):
    other = serve(net.remote)
    start(agent, upstream, f"--cache 1min --upstream other={other.target}")
    with Connection(net.local, other.address) as connection:
        connection.get()
        assert other.peers[0].address.port == connection.sock.getsockname()[1]
    assert agent.circuit("other")["relay"] is None


def test_two_instances_do_not_relay_each_others_calls(lab, agent, net, upstream, family):
    agents = agent, lab.agent(net.local)
    for each in agents:
        start(each, upstream, "--retries 1")
    assert call(net.local, upstream.address) == 200
    assert sum(tally(each).get("requests", 0) for each in agents) == 1


def test_the_relay_has_no_privileges_and_no_way_to_the_tables(agent, upstream):
    start(agent, upstream, "--stale 1min")
    process = Path(f"/proc/{relay_pid(agent)}")
    status = dict(line.split(":\t", 1) for line in (process / "status").read_text().splitlines())
    assert status["Uid"].split() == status["Gid"].split() == ["65530"] * 4
    assert int(status["CapPrm"], 16) == int(status["CapEff"], 16) == 0
    assert status["NoNewPrivs"] == "1"
    assert not [fd for fd in (process / "fd").iterdir() if "bpf" in os.readlink(fd)]
    assert len(re.findall("rw-s", (process / "maps").read_text())) == 1


def test_dialling_the_relays_own_port_gets_nothing(agent, net, upstream, family):
    start(agent, upstream, "--stale 1min")
    port = relay_port(agent)
    for caller in net:
        assert call(caller, net.local.address(port, family), timeout_s=1) in (CLOSED, RESET)
    with Connection(net.local, upstream.address) as steered:
        steered.get()
        peer = agent.host.run(f"ss --no-header --tcp --numeric sport = {port}").stdout.split()[-1]
        sock = net.remote.socket(family)
        sock.bind((upstream.address.ip, int(peer.rpartition(":")[2])))
        sock.settimeout(0.3)
        with pytest.raises(TimeoutError):
            sock.connect(net.local.address(port, family))
        assert steered.get().status == 200
    assert len(upstream.requests) == 2


@pytest.mark.parametrize("end", [signal.SIGKILL, signal.SIGTERM])
def test_a_dead_relay_is_skipped_and_restarted(agent, net, upstream, end):
    start(agent, upstream, "--cache 1min")
    first, port = relay_pid(agent), relay_port(agent)
    with Connection(net.local, upstream.address) as steered:
        steered.get()
        os.kill(first, end)
        assert steered.sock.recv(1) == b""
    wait_for(lambda: not net.local.is_listening(port), "its port to close")
    assert call(net.local, upstream.address) == 200
    wait_for(lambda: relay_pid(agent) != first, "another relay")
    assert agent.status()["relay"]["restarts"] == 1
    calls(2, net.local, upstream.address, "/again")
    assert [request.path for request in upstream.requests].count("/again") == 1


@pytest.mark.alone
def test_a_frozen_relay_is_skipped_within_a_second_and_replaced(agent, net, upstream):
    start(agent, upstream, "--cache 1min")
    first = relay_pid(agent)
    os.kill(first, signal.SIGSTOP)
    time.sleep(1)
    assert call(net.local, upstream.address, timeout_s=0.5) == 200
    assert "it: new connections skip the relay" in agent.status()["warnings"][0]
    wait_for(lambda: relay_pid(agent) != first, "another relay")
    assert "it froze" in agent.log()
    calls(2, net.local, upstream.address)
    assert tally(agent) == {"requests": 2, "cached": 1, "direct": 1}


def test_a_relay_that_cannot_leave_root_does_not_run_and_says_why(agent, net, upstream):
    agent.start(f"--upstream it={upstream.target} --cache 1min",
                wrapper="setpriv --bounding-set=-setuid")
    wait_for(lambda: "CAP_SETUID" in str(agent.status()["warnings"]), "a warning")
    assert calls(2, net.local, upstream.address) == [200] * 2
    assert (agent.status()["relay"]["pid"], tally(agent)) == (None, {"direct": 2})


@pytest.mark.parametrize("end", ["kill", "terminate"])
def test_a_call_under_way_outlives_the_daemon(agent, net, upstream, end):
    start(agent, upstream, "--cache 1min")
    port, gate = relay_port(agent), threading.Event()
    upstream.answer = reply_when(gate)
    waiting, = in_background(lambda: call(net.local, upstream.address))
    upstream.wait_for_requests(1)
    getattr(agent.process, end)()
    wait_for(lambda: not net.local.is_listening(port), "the relay to take no more")
    gate.set()
    assert waiting.result() == 200
    agent.process.wait()
    assert call(net.local, upstream.address) == 200
    start(agent, upstream, "--cache 1min")
    assert [ask(net.local, upstream).headers.get("age") for _ in range(2)] == [None, "0"]


def test_an_ending_relay_waits_for_idle_callers_and_tells_busy_ones(agent, net, upstream):
    upstream.answer = numbered(upstream, "Connection: keep-alive", "X-Kept: yes")
    start(agent, upstream, "--retries 1")
    with Connection(net.local, upstream.address) as busy, \
            Connection(net.local, upstream.address) as idle:
        assert [each.get().headers["connection"] for each in (busy, idle)] == ["keep-alive"] * 2
        busy.send(message()[:-2])
        killed_s = time.monotonic()
        agent.kill()
        assert idle.stream.read() == b""
        assert time.monotonic() - killed_s > 0.9  # a request on its way would have been served
        busy.send(b"\r\n")
        last = busy.read()
        assert (last.headers["connection"], last.headers["x-kept"], last.body) == (
            "close", "yes", b"3")
        assert busy.stream.read() == b""


@pytest.mark.parametrize("verdict", ["drop", "reject with tcp reset"])
def test_a_firewall_in_the_way_sends_connections_direct(agent, net, upstream, verdict):
    on_arrival(net.local, f"ct state new {verdict}")
    start(agent, upstream, "--cache 1min")
    assert calls(3, net.local, upstream.address) == [200] * 3
    assert net.local.counter("TcpExtTCPSynRetrans") == 1
    assert "firewall" in agent.status()["warnings"][0]


def test_the_relay_takes_nobody_past_the_firewall(lab, gateway, serve):
    server, agent = serve(gateway.server), lab.agent(gateway.router)
    gateway.router.nft("table inet t { chain c { type filter hook forward priority 0; drop; }; }")
    agent.start(f"-i 'eth*' --upstream it={server.target} --cache 1min")
    relay_pid(agent)
    assert call(gateway.client, server.address, timeout_s=0.3) == SILENCE
    assert not server.peers


def test_a_caller_keeps_its_address_and_its_own_limits(agent, net, upstream, family):
    exempt, limited, other = add_addresses(net.local, 3, family)
    start(agent, upstream, f"--retries 1 --client-rate 1/min --exempt {exempt}")
    assert calls(1, net.local, upstream.address, source=limited) == [200]
    assert ask(net.local, upstream, source=limited).reason == "client-rate"
    assert calls(1, net.local, upstream.address, source=other) == [200]
    assert calls(2, net.local, upstream.address, source=exempt) == [200] * 2
    assert [peer.address.ip for peer in upstream.peers if peer.received] \
        == [limited, other, exempt, exempt]
    assert tally(agent) == {"requests": 3}


def test_routed_callers_with_limits_of_their_own_go_direct_with_a_warning(lab, gateway, serve):
    server, agent = serve(gateway.server), lab.agent(gateway.router)
    start(agent, server, "--cache 1min --client-connect-rate 1/min")
    assert calls(2, gateway.client, server.address) == [200, REFUSED]
    assert "2 connections skipped the relay" in agent.status()["warnings"][0]
    wait_for(lambda: not agent.status()["warnings"], "the warning to end", timeout_s=30)


def test_observe_and_bypass_suspend_the_relay(agent, net, upstream):
    upstream.answer = numbered(upstream)
    start(agent, upstream, "--cache 1min")
    with Connection(net.local, upstream.address) as steered:
        assert steered.get().body == b"1"
        agent.run("bypass it")
        assert [steered.get().body, ask(net.local, upstream).body] == [b"2", b"3"]
        agent.run("reset it")
        assert steered.get().body == b"1"
    agent.run("set it --mode observe")
    assert ask(net.local, upstream).body == b"4"
    assert agent.status()["warnings"] == ["it: cache has no effect until you set mode enforce"]


def test_a_prefix_is_steered_to_the_address_that_was_dialled(agent, net, serve):
    net.remote.configure("address add 192.0.2.3/24 dev eth0")
    servers = [serve(net.remote, ip=f"192.0.2.{n}", port=80) for n in (2, 3)]
    agent.start("--upstream it=192.0.2.0/24:80 --cache 1min")
    relay_pid(agent)
    for server in servers * 2:
        server.answer = reply(200, server.target.encode())
        assert ask(net.local, server).body == server.target.encode()
    assert tally(agent) == {"requests": 4, "cached": 2}


@pytest.mark.parametrize("hello", [b"\x16\x03\x01\x00\x02ab", b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
                                   b"BREW / HTTP/1.1\r\n\r\n"])
def test_other_protocols_pass_untouched(agent, net, serve, hello):
    echo = serve(net.remote, TcpServer)
    start(agent, echo, "--cache 1min")
    with connect(net.local, echo.address) as sock:
        for data in hello, message():
            sock.sendall(data)
            assert sock.recv(100) == data


def test_a_server_that_speaks_first_is_heard(agent, net, serve):
    server = serve(net.remote, TcpServer)
    server.talk = lambda peer: peer.send(b"220 hello\r\n")
    start(agent, server, "--cache 1min")
    with connect(net.local, server.address) as sock:
        assert sock.makefile("rb").read() == b"220 hello\r\n"
