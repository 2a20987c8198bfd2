"""A daemon that is killed or frozen fails open, and the next one takes up where it left off."""

import json
import signal
import threading

import pytest
from clients import REFUSED, Connection, call, calls, in_background
from counters import counts, endpoint
from lab import wait_for
from operations import config_file, states
from servers import reply


def is_saved(agent, words):
    return words in (agent.run_folder / "state.json").read_text()


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_open_breaker_ends_without_the_daemon_but_trips_and_rates_hold(net, agent, serve, blow):
    sick, tripped, limited = (serve(net.remote) for _ in range(3))
    agent.start(f"--upstream sick={sick.target} --open-for 1s --upstream tripped={tripped.target} "
                f"--upstream limited={limited.target} --connect-rate 1/min --connect-burst 1")
    agent.run("trip tripped")
    sick.answer = reply(500)
    calls(5, net.local, sick.address)
    agent.wait_for_state("sick", "open")
    agent.process.send_signal(blow)

    wait_for(lambda: calls(10, net.local, sick.address) == [500] * 10, "all calls to pass")
    assert call(net.local, tripped.address) == REFUSED
    assert calls(2, net.local, limited.address) == [200, REFUSED]


def test_thawed_daemon_protects_again(net, agent, upstream):
    agent.start(f"--upstream api={upstream.target} --open-for 500ms")
    upstream.answer = reply(500)
    calls(5, net.local, upstream.address)
    agent.wait_for_state("api", "open")
    agent.process.send_signal(signal.SIGSTOP)
    wait_for(lambda: calls(10, net.local, upstream.address) == [500] * 10, "all calls to pass")
    agent.process.send_signal(signal.SIGCONT)
    wait_for(lambda: call(net.local, upstream.address) == REFUSED, "the breaker to open again")


def test_adoption_keeps_counters_breakers_changes_and_trips(lab, net, agent, serve):
    sick, tripped, gone = (serve(net.remote) for _ in range(3))
    upstreams = {"sick": {"targets": [f"192.0.2.0/24:{sick.address.port}", gone.target],
                          "open-for": "1min"},
                 "removed": {"targets": ["192.0.2.2:1"]}, "last": {"targets": ["192.0.2.2:2"]}}
    options = ["-c", config_file(lab, upstreams)]
    agent.start(options)
    calls(2, net.local, gone.address)
    upstreams["sick"]["targets"].pop()
    config_file(lab, upstreams)
    for command in ("reload", "set sick --probes 7", "remove removed",
                    f"add upstream added {tripped.target}", "trip added --for 1h"):
        agent.run(command)
    sick.answer = reply(503)
    calls(5, net.local, sick.address)
    wait_for(lambda: is_saved(agent, "HTTP 503"), "the cause to be saved")
    config, drift = agent.run("config").stdout, agent.status()["drift"]

    agent.kill()
    assert agent.run("status", check=False).returncode == 1
    assert call(net.local, sick.address) == REFUSED
    agent.start(options)

    assert (agent.run("config").stdout, agent.status()["drift"]) == (config, drift)
    assert counts(agent, "sick") == (7, 2, 5)
    assert agent.circuit("sick")["refused"]["open"] == 1
    assert endpoint(agent, "sick")["cause"] == "5 failures in a row, last: HTTP 503"
    assert 3_500_000 < endpoint(agent, "added")["retry_in_ms"] <= 3_600_002
    assert call(net.local, sick.address) == call(net.local, tripped.address) == REFUSED


def test_file_edited_since_the_crash_wins_for_its_circuits_alone(lab, agent):
    upstreams = {name: {"targets": [f"192.0.2.2:{port}"]} for port, name in enumerate("ab", 1)}
    options = ["-c", config_file(lab, upstreams)]
    agent.start(options)
    for command in ("set a --failures 7", "set b --failures 7", "trip a",
                    "add upstream c 192.0.2.2:3"):
        agent.run(command)
    agent.kill()
    upstreams["a"]["failures"] = 2
    upstreams["d"] = {"targets": ["192.0.2.2:3"]}
    config_file(lab, upstreams)
    agent.start(options)

    assert {circuit["name"]: circuit["settings"]["failures"]
            for circuit in agent.status()["circuits"]} == {"a": "2", "b": "7", "d": "5"}
    assert agent.circuit("a")["state"] == "forced-open"
    assert "dropped the runtime change to a" in agent.log()
    assert "dropped the runtime change to c" in agent.log()


def test_circuit_left_out_of_the_restart_is_no_longer_enforced(net, agent, upstream):
    agent.start(f"--upstream api={upstream.target}")
    agent.run("trip api")
    agent.kill()
    agent.start("--upstream other=192.0.2.2:1")
    assert call(net.local, upstream.address) == 200


def test_clean_stop_ends_runtime_changes_and_trips(agent):
    agent.start("--upstream a=192.0.2.2:1")
    agent.run("add upstream b 192.0.2.2:2")
    agent.run("trip a")
    assert agent.stop() == 0
    agent.start("--upstream a=192.0.2.2:1")
    assert [(item["name"], item["state"]) for item in agent.status()["circuits"]] == [
        ("a", "closed")]


@pytest.mark.parametrize("damage", [
    lambda state: "{\"version\": 1, \"circ",
    lambda state: json.dumps({**state, "version": 99}),
    lambda state: json.dumps({**state, "boot_id": "another"}),
    lambda state: json.dumps({**state, "changes": [7, {"name": "x", "kind": 1}], "names": {"": 1},
                              "circuits": [{"id": -1}, {"id": 0, "serial": 0}, None],
                              "breakers": [{"id": 10**9}]}),
], ids=["cut", "version", "boot", "nonsense"])
def test_unusable_state_does_not_block_a_start(net, agent, upstream, damage):
    options = f"--upstream api={upstream.target}"
    agent.start(options)
    agent.run("trip api")
    agent.kill()
    path = agent.run_folder / "state.json"
    path.write_text(damage(json.loads(path.read_text())))
    agent.start(options)
    assert states(agent, "api") == {upstream.target: "closed"}
    assert call(net.local, upstream.address) == 200


def test_failed_restart_leaves_the_trip_in_force(net, agent, upstream):
    options = f"--upstream api={upstream.target}"
    agent.start(options)
    agent.run("trip api")
    agent.kill()
    assert agent.run(f"run -i nonesuch0 {options}", check=False).returncode
    assert call(net.local, upstream.address) == REFUSED
    agent.start(options)
    assert agent.circuit("api")["state"] == "forced-open"


def test_second_daemon_is_refused_and_harms_nothing(agent):
    agent.start("--upstream a=192.0.2.2:1")
    second = agent.run("run --upstream b=192.0.2.2:2", check=False)
    assert second.returncode == 1
    assert f"already running (pid {agent.process.pid})" in second.stderr
    assert agent.status()["circuits"][0]["name"] == "a"


@pytest.mark.alone
def test_fifty_restarts_under_load_fail_no_call_and_open_no_gap(net, agent, serve):
    healthy, tripped = serve(net.remote), serve(net.remote)
    options = (f"--upstream api={healthy.target} --max-inflight 8 --timeout 5s "
               f"--upstream tripped={tripped.target}")
    agent.start(options)
    agent.run("trip tripped")
    done = threading.Event()

    def load():
        answered = 0
        with Connection(net.local, healthy.address) as kept:
            while not done.wait(0.005):
                assert kept.get().status == call(net.local, healthy.address) == 200
                assert call(net.local, tripped.address) == REFUSED
                answered += 2
        return answered

    caller, = in_background(load)
    try:
        for _ in range(50):
            agent.kill()
            agent.start(options)
    finally:
        done.set()
    answered = caller.result()
    assert counts(agent, "api") == (answered, answered, 0)
    assert agent.circuit("api")["inflight"] == 0
