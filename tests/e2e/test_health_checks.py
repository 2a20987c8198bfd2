"""`health-check`: the daemon probes an open endpoint in place of real calls."""

import signal

import pytest
from clients import REFUSED, call, calls, connect
from counters import assert_opened, counts, endpoint
from lab import wait_for
from layouts import LAYOUTS
from operations import events, states, warned, why
from servers import TcpServer, close, hang, reply, response


def checks(server):
    return sum(request.path == "/health?deep=1" for request in server.requests)


@pytest.mark.parametrize("place", ["upstream", "service", "upstream-lo", "service-lo", "gateway"])
def test_the_breaker_stays_open_to_calls_until_a_check_passes(lab, serve, family, place):
    layout = LAYOUTS[place](lab, family)
    server = serve(layout.server_host, ip=layout.server_ip)
    agent = layout.start(server, "--breaker on --failures 2 --open-for 50ms "
                                 "--health-check /health?deep=1")
    server.answer = reply(503)
    assert calls(2, layout.caller, server.address) == [503] * 2

    def checks_while_refusing():
        assert call(layout.caller, server.address) == REFUSED
        assert agent.circuit("it")["state"] == "open"
        return checks(server)
    wait_for(lambda: checks_while_refusing() >= 3, "three checks")
    assert_opened(agent, "it", "the health check failed: HTTP 503")
    assert "waits for a health check" in why(agent, server.address)["summary"]
    server.answer = reply(200)
    agent.wait_for_state("it", "closed")

    assert counts(agent, "it") == (2, 0, 2)
    assert [event["to"] for event in events(agent, "state")] == ["open", "closed"]
    assert call(layout.caller, server.address) == 200


def hint_then(status):
    hint = b"HTTP/1.1 103 Early Hints\r\nLink: </>\r\n\r\n"
    return lambda peer, request: peer.send(hint + response(status))


@pytest.mark.parametrize("answer, cause", [
    (reply(404), "failed: HTTP 404"), (hint_then(500), "failed: HTTP 500"),
    (hang, "failed: timeout"), (close, "failed: closed in place"),
    (lambda peer, _: peer.send(bytes(100_000)), "is not HTTP"),
    (reply(302), "passed"), (hint_then(204), "passed")])
def test_only_a_good_status_in_time_passes(agent, upstream, answer, cause):
    upstream.answer = answer
    agent.start(f"--upstream api={upstream.target} --open-for 50ms --timeout 500ms "
                "--health-check /up")
    agent.run("report api failed --count 5")
    wait_for(lambda: cause in endpoint(agent, "api")["cause"], f"the cause to be {cause}")


def test_a_check_meets_no_limit_and_names_the_host_as_callers_do(net, agent, serve):
    server = serve(net.local, ip="127.0.0.1")
    name = f"localhost:{server.address.port}"
    agent.start(f"--upstream api={name} --open-for 50ms --health-check /up --rate 1/d "
                "--connect-rate 1/d")
    assert calls(2, net.local, server.address) == [200, REFUSED]

    agent.run(f"report api failed --count 5 --endpoint {server.address}")

    agent.wait_for_state("api", "closed")
    assert f"GET /up HTTP/1.1\r\nHost: {name}\r\n".encode() in server.received


def test_a_tcp_check_closes_the_breaker_once_the_port_is_open(net, agent, serve):
    address = net.remote.address(7000)
    agent.start(f"--upstream db={address} --failures 1 --open-for 50ms --health-check tcp")
    assert call(net.local, address) == REFUSED
    wait_for(lambda: "failed: Connection refused" in endpoint(agent, "db")["cause"], "a check")

    server = serve(net.remote, TcpServer, port=7000)

    agent.wait_for_state("db", "closed")
    assert server.received == b"" and counts(agent, "db") == (1, 0, 1)


def test_hung_endpoints_starve_no_other_of_its_check(net, agent, serve):
    deaf = net.local.socket()
    deaf.bind(("0.0.0.0", 7000))
    deaf.listen(4096)
    healthy = serve(net.local, ip="127.0.9.9", port=7001)
    targets = [f"127.0.{n // 250}.{n % 250 + 1}:7000" for n in range(500)] + [healthy.target]
    agent.start(f"--upstream pool={','.join(targets)} --open-for 50ms --timeout 500ms "
                "--health-check /up")

    agent.run("report pool failed --count 5")

    wait_for(lambda: states(agent, "pool")[healthy.target] == "closed", "the last one's check")


def test_a_tcp_check_does_not_close_what_requests_opened(net, agent, upstream):
    agent.start(f"--upstream api={upstream.target} --failures 1 --open-for 50ms --health-check tcp")
    upstream.answer = reply(500)
    call(net.local, upstream.address)
    agent.wait_for_state("api", "half-open")


def test_a_path_is_not_asked_of_another_protocol(net, agent, serve):
    server = serve(net.remote, TcpServer)
    agent.start(f"--upstream rpc={server.target} --open-for 50ms --health-check /up")
    with connect(net.local, server.address) as sock:
        assert sock.send(b"\x80\x01") and sock.recv(2)

    agent.run("report rpc failed --count 5")

    agent.wait_for_state("rpc", "half-open")
    assert warned(agent, "health-check has no effect") and len(server.peers) == 1


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_calls_resume_without_the_daemon(net, agent, upstream, number):
    upstream.routes["/up"] = reply(503)
    agent.start(f"--upstream api={upstream.target} --open-for 50ms --health-check /up")
    agent.run("report api failed --count 5")
    upstream.wait_for_requests(2)
    assert call(net.local, upstream.address) == REFUSED

    agent.process.send_signal(number)

    wait_for(lambda: call(net.local, upstream.address) == 200, "calls to pass")


def test_a_daemon_that_adopts_an_open_breaker_checks_it(agent, upstream):
    options = f"--upstream api={upstream.target} --open-for 6s --health-check /up"
    agent.start(options).run("report api failed --count 5")

    agent.kill()
    agent.start(options)

    agent.wait_for_state("api", "closed")
    assert [request.path for request in upstream.requests] == ["/up"]


@pytest.mark.parametrize("command, state", [("set api --health-check off", "half-open"),
                                            ("trip api", "forced-open"), ("remove api", None)])
def test_a_check_under_way_gives_way_to_the_operator(agent, upstream, command, state):
    upstream.answer = hang
    agent.start(f"--upstream api={upstream.target} --open-for 50ms --timeout 1s --health-check /up")
    agent.run("report api failed --count 5")
    upstream.wait_for_requests(1)

    agent.run(command)

    wait_for(lambda: upstream.peers[0].ended, "the check to end")
    assert [circuit["state"] for circuit in agent.status()["circuits"]] == [state] * bool(state)
