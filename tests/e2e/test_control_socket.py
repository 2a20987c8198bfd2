"""Who may use the control socket, and what a bad or slow client can and cannot do."""

import json
import os
from contextlib import suppress

from clients import REFUSED, call, calls
from lab import wait_for
from operations import NOBODY, ask, config_file, events, large_config, open_control, run_as_nobody
from servers import reply

GROUP = 54321


def test_only_root_may_use_it_by_default(agent):
    agent.start("--upstream api=192.0.2.2:1", wrapper=["sh", "-c", 'umask 0; exec "$@"', "sh"])
    assert run_as_nobody(agent, "trip api", GROUP).returncode == 1
    assert agent.circuit("api")["state"] == "closed"
    for path in agent.run_folder.iterdir():
        assert path.stat().st_mode & 0o077 == 0, path


def test_group_may_use_it_and_its_commands_are_logged_with_the_uid(agent):
    agent.start(f"--socket-group {GROUP} --upstream api=192.0.2.2:1",
                wrapper=["sh", "-c", 'umask 77; exec "$@"', "sh"])
    assert run_as_nobody(agent, "trip api", GROUP + 1).returncode == 1
    assert run_as_nobody(agent, "trip api", GROUP).returncode == 0
    assert [(event["uid"], event["command"]) for event in events(agent, "command")] == [
        (NOBODY, "trip")]
    assert f"uid {NOBODY}: trip api" in agent.log()


def test_bad_requests_get_an_error_and_change_nothing(agent):
    agent.start("--upstream api=192.0.2.2:1")
    before = agent.run("config").stdout
    for bad in [b"", b"\xff\0", b"[]", b"{}", b"[" * 100_000, {"command": 1},
                {"command": "dance\x1b[2J"}, {"command": "trip"}, {"command": "trip", "all": True},
                {"command": "trip", "name": "api", "for_ms": 0},
                {"command": "trip", "name": "api", "for_ms": 2**62},
                {"command": "set", "name": "api", "settings": ["rate"]},
                {"command": "set", "name": "api", "settings": {"failures": 3}},
                {"command": "add", "name": "x"}, {"command": "why"},
                {"command": "add", "name": "x\"y", "kind": "upstream", "targets": ["192.0.2.2:2"]},
                {"command": "why", "address": "192.0.2.0/24:1"}]:
        answer = ask(agent, bad)
        assert answer["status"] == 2 and answer["error"].isprintable(), bad
    assert ask(agent, {"command": "reset", "name": "apy"})["status"] == 1
    assert agent.run("config").stdout == before
    assert events(agent, "command") == []


def test_endless_request_is_cut_off(agent):
    agent.start("--upstream api=192.0.2.2:1")
    with open_control(agent) as sock:
        with suppress(ConnectionError):
            sock.sendall(b" " * (8 << 20))
        assert "over 1 MiB" in json.loads(sock.recv(1000))["error"]


def test_stalled_clients_hold_up_neither_breakers_nor_operators(lab, net, agent, upstream):
    api = {"targets": [upstream.target], "open-for": "100ms", "probes": 1}
    agent.start(["-c", config_file(lab, {"api": api, **large_config(1, 3000)})])
    descriptors = f"/proc/{agent.process.pid}/fd"
    at_rest = len(os.listdir(descriptors))
    stalled = [open_control(agent) for _ in range(300)]
    for sock, start in zip(stalled[-30:], 10 * [b'{"command": "status"}\n', b'{"comm',
                                                b'{"command": "events", "follow": true}\n']):
        sock.sendall(start)

    upstream.answer = reply(500)
    assert calls(6, net.local, upstream.address) == [500] * 5 + [REFUSED]
    upstream.answer = reply(200)
    wait_for(lambda: call(net.local, upstream.address) == 200, "the breaker to close")
    assert agent.circuit("api")["state"] == "closed"

    for sock in stalled:
        sock.close()
    wait_for(lambda: len(os.listdir(descriptors)) <= at_rest, "the clients to be let go")


def test_status_that_is_read_slowly_is_of_one_moment(lab, agent):
    agent.start(["-c", config_file(lab, large_config(2, 3000))])
    with open_control(agent) as sock, sock.makefile("rb") as stream:
        sock.sendall(b'{"command": "status"}\n')
        start = stream.read(1)
        agent.run("remove c1")
        circuits = json.loads(start + stream.read())["result"]["circuits"]
    assert [len(circuit["endpoints"]) for circuit in circuits] == [3000, 3000]
