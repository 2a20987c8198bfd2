"""What the daemon tells an operator: events, why, warnings, and the map for bpftool."""

import json
from datetime import datetime, timezone

import pytest
from clients import Connection, call, calls, connect, request
from lab import wait_for
from operations import ask, events, open_control, warned, why
from servers import TcpServer, hang, reply


def test_each_change_of_state_is_an_event_and_a_log_line(net, agent, upstream):
    agent.start(f"--upstream api={upstream.target} --open-for 100ms --probes 1")
    upstream.answer = reply(503)
    calls(5, net.local, upstream.address)
    upstream.answer = reply(200)
    wait_for(lambda: call(net.local, upstream.address) == 200, "a probe to pass")

    changes = events(agent, "state")
    assert [(event["from"], event["to"], event["cause"]) for event in changes] == [
        ("closed", "open", "5 failures in a row, last: HTTP 503"),
        ("open", "half-open", "open-for has passed"),
        ("half-open", "closed", "1 probe succeeded")]
    for event in changes:
        assert (event["circuit"], event["endpoint"]) == ("api", upstream.target)
        assert abs(datetime.fromisoformat(event["time"]) - datetime.now(timezone.utc)).seconds < 60
        assert event["message"] in agent.log()


def test_follower_gets_the_history_and_then_what_happens(agent):
    agent.start("--upstream api=192.0.2.2:1,192.0.2.2:2")
    with open_control(agent) as sock, sock.makefile() as stream:
        sock.sendall(b'{"command": "events", "follow": true}\n')
        assert "started" in stream.readline()
        agent.run("trip api --for 100ms")
        messages = [json.loads(stream.readline())["result"]["message"] for _ in range(3)]
    assert messages == ["uid 0: trip api --for 100ms",
                        "api: closed -> forced-open: tripped by an operator",
                        "api: forced-open -> closed: the time given with --for has passed"]


def test_history_keeps_the_last_thousand_events(agent):
    agent.start("--upstream api=192.0.2.2:1")
    for failures in range(1, 1101):
        ask(agent, {"command": "set", "name": "api", "settings": {"failures": str(failures)}})
    assert [event["message"] for event in events(agent)] == [
        f"uid 0: set api --failures {failures}" for failures in range(101, 1101)]


def test_why_names_the_target_and_the_stage_that_refuses(net, agent, upstream):
    target = f"192.0.2.0/24:{upstream.address.port}"
    agent.start(f"--upstream api={target} --rate 1/min --burst 6 --open-for 1min")

    def verdict():
        answer = why(agent, upstream.address)
        assert (answer["circuit"], answer["target"]) == ("api", target)
        return answer["verdict"], answer["reason"]

    assert why(agent, "192.0.2.2:1")["verdict"] == "unmatched"
    assert verdict() == ("pass", None)
    upstream.answer = reply(500)
    calls(5, net.local, upstream.address)
    assert verdict() == ("refuse", "open")
    assert "5 failures in a row, last: HTTP 500" in agent.run(["why", upstream.address]).stdout
    agent.run("reset api")
    call(net.local, upstream.address)
    assert verdict() == ("refuse", "rate")
    agent.run("set api --mode observe")
    assert verdict() == ("would-refuse", "rate")
    agent.run("bypass --all")
    assert verdict() == ("pass", None)


def test_why_takes_a_target_as_it_was_written(agent):
    agent.start("--upstream api=localhost:81 --service web=:80").run("trip api")
    assert "refused (open)" in agent.run("why localhost:81").stdout
    assert 'service "web"' in agent.run("why :80").stdout
    assert "nor a target" in agent.run("why localhost:82", check=False).stderr


def test_why_sees_a_full_bulkhead(net, agent, upstream):
    agent.start(f"--upstream api={upstream.target} --max-inflight 1")
    upstream.answer = hang
    with Connection(net.local, upstream.address) as connection:
        connection.send(request())
        upstream.wait_for_requests(1)
        assert why(agent, upstream.address)["summary"] == "refused (max-inflight): 1 of 1 in use"


def test_circuit_is_pointed_out_until_it_matches(net, agent, upstream):
    agent.start(f"--upstream api={upstream.target}")
    assert warned(agent, "api: has never matched")
    call(net.local, upstream.address)
    assert agent.status()["warnings"] == []


def test_setting_that_needs_http_is_pointed_out_once_the_server_speaks_otherwise(net, agent, serve):
    server = serve(net.remote, TcpServer)
    agent.start(f"--upstream db={server.target} --max-inflight 4")
    assert not warned(agent, "max-inflight")
    with connect(net.local, server.address) as sock:
        sock.sendall(b"\0\0\0\x08 not HTTP at all")
        sock.recv(100)
    assert server.target in warned(agent, "max-inflight has no effect")[0]


def test_unanswered_requests_are_pointed_out_with_the_setting_to_use(net, agent, upstream):
    agent.start(f"--upstream api={upstream.target}")
    upstream.answer = hang
    with Connection(net.local, upstream.address) as connection:
        connection.send(request())
        wait_for(lambda: warned(agent, "set timeout or slow-after"), "the warning", timeout_s=20)


def test_percentiles_show_how_long_answers_take(net, agent, upstream):
    agent.start(f"--upstream api={upstream.target}")
    assert agent.circuit("api")["p50_ms"] is None
    calls(20, net.local, upstream.address)
    upstream.answer = reply(200, after_s=0.2)
    call(net.local, upstream.address)
    circuit = agent.circuit("api")
    assert circuit["p50_ms"] < 100 and 160 < circuit["p99_ms"] < 2000


def test_status_can_list_only_the_endpoints_that_matter_most(net, agent, serve):
    idle, sick, busy = servers = [serve(net.remote) for _ in range(3)]
    agent.start(f"--upstream api={','.join(server.target for server in servers)} --failures 1")
    sick.answer = reply(500)
    call(net.local, sick.address)
    calls(3, net.local, busy.address)
    for most, expected in (0, []), (1, [sick]), (2, [sick, busy]), (9, [idle, sick, busy]):
        circuit, = ask(agent, {"command": "status", "max_endpoints": most})["result"]["circuits"]
        assert {item["address"] for item in circuit["endpoints"]} == {s.target for s in expected}
        assert (circuit["endpoint_count"], circuit["admitted"]) == (3, 4)


@pytest.mark.parametrize("status, state", [(200, "closed"), (500, "open")])
def test_status_map_follows_with_no_command_run(net, agent, upstream, status, state):
    agent.start(f"--upstream api={upstream.target} --open-for 1min")
    upstream.answer = reply(status)
    calls(5, net.local, upstream.address)

    def record():
        pin = f"/sys/fs/bpf/shunt/{agent.instance}/shunt_status"
        only, = json.loads(net.local.run(f"bpftool map dump pinned {pin}").stdout)
        return [only["value"][field] for field in ("circuit", "state", "admitted")]

    wait_for(lambda: record() == ["api", state, 5], "the record")
