"""Reloads and runtime changes: all or nothing, and only the difference."""

import signal
import socket

from clients import REFUSED, Connection, call, calls
from counters import counts
from lab import wait_for
from operations import ask, config_file, large_config, states
from servers import reply


def names(agent):
    return [circuit["name"] for circuit in agent.status()["circuits"]]


def test_reload_keeps_breakers_buckets_counters_and_trips(lab, net, agent, serve):
    sick, limited, tripped, new = (serve(net.remote) for _ in range(4))
    upstreams = {"sick": {"targets": [sick.target], "open-for": "1min"},
                 "limited": {"targets": [limited.target], "connect-rate": "1/min",
                             "connect-burst": 2},
                 "tripped": {"targets": [tripped.target]}}
    agent.start(["-c", config_file(lab, upstreams)])
    sick.answer = reply(500)
    calls(5, net.local, sick.address)
    calls(2, net.local, limited.address)
    agent.run("trip tripped")

    for circuit in upstreams.values():
        circuit["probes"] = 1
    upstreams["tripped"]["targets"].append(new.target)
    config_file(lab, upstreams)
    agent.run("reload")

    for server in sick, limited, tripped, new:
        assert call(net.local, server.address) == REFUSED
    assert counts(agent, "sick") == (5, 0, 5)
    assert agent.circuit("sick")["settings"]["probes"] == "1"


def test_reload_ends_runtime_changes_and_their_drift(lab, agent):
    agent.start(["-c", config_file(lab, {"a": {"targets": ["192.0.2.2:1"]},
                                         "b": {"targets": ["192.0.2.2:2"]}})])
    loaded = agent.run("config").stdout
    agent.run("set a --failures 9")
    agent.run("remove b")
    agent.run("add upstream c 192.0.2.2:3")
    assert names(agent) == ["a", "c"]
    assert sorted(line.split(":")[0] for line in agent.status()["drift"]) == ["a", "b", "c"]

    agent.run("reload")
    assert agent.run("config").stdout == loaded
    assert agent.status()["drift"] == []


def test_bad_reload_changes_nothing(lab, net, agent, upstream):
    good = {"api": {"targets": [upstream.target]}}
    other = {"other": {"targets": ["192.0.2.2:1"]}}
    agent.start(["-c", config_file(lab, good)])
    agent.run("trip api")
    before = agent.run("config").stdout
    # Each name of the last stands for several local addresses: too many only once expanded.
    too_many = {"web": {"targets": [f":{port}" for port in range(1, 9000)]}}

    for bad in ({"upstreams": {**other, "api": {**good["api"], "failures": "many"}}},
                {"upstreams": other, "interfaces": ["nonesuch0"]},
                {"upstreams": other, "metrics": "127.0.0.1:9100"},
                {"upstreams": other, "services": too_many}):
        config_file(lab, **bad)
        assert agent.run("reload", check=False).returncode == 2
        assert agent.run("config").stdout == before
        assert names(agent) == ["api"]
        assert call(net.local, upstream.address) == REFUSED


def test_sighup_reloads_and_survives_a_bad_file(lab, agent):
    path = config_file(lab, {"a": {"targets": ["192.0.2.2:1"]}})
    agent.start(["-c", path])
    path.write_text("upstreams: [")
    agent.process.send_signal(signal.SIGHUP)
    wait_for(lambda: "reload failed" in agent.log(), "the failure to be logged")
    config_file(lab, {"b": {"targets": ["192.0.2.2:1"]}})
    agent.process.send_signal(signal.SIGHUP)
    wait_for(lambda: names(agent) == ["b"], "the reload")


def test_counters_stay_when_an_endpoint_moves_to_another_circuit(lab, net, agent, serve):
    first, second = serve(net.remote), serve(net.remote)
    agent.start(["-c", config_file(lab, {"a": {"targets": [first.target, second.target]}})])
    calls(3, net.local, second.address)
    config_file(lab, {"a": {"targets": [first.target]}, "b": {"targets": [second.target]}})
    agent.run("reload")
    calls(2, net.local, second.address)
    assert (counts(agent, "a"), counts(agent, "b")) == ((3, 3, 0), (2, 2, 0))
    assert list(states(agent, "a")) == [first.target]


def test_reload_replaces_more_endpoints_than_fit_side_by_side(lab, agent):
    upstreams = large_config(1, 10_000)
    agent.start(["-c", config_file(lab, upstreams)])
    upstreams["c0"]["targets"] = [target + "80" for target in upstreams["c0"]["targets"]]
    config_file(lab, upstreams)
    agent.run("reload")
    assert set(states(agent, "c0")) == set(upstreams["c0"]["targets"])


def test_many_changes_neither_refill_a_bucket_nor_break_a_streak(net, agent, upstream):
    agent.start(f"--upstream api={upstream.target} --rate 1/min --burst 5 --open-for 1min")
    upstream.answer = reply(500)
    with Connection(net.local, upstream.address) as connection:
        for probes in range(1, 101):
            change = {"command": "set", "name": "api", "settings": {"probes": str(probes)}}
            assert ask(agent, change) == {"result": None}
            if probes % 20 == 0:
                assert connection.get().status == 500
    assert agent.circuit("api")["state"] == "open"
    agent.run("reset api")
    with Connection(net.local, upstream.address) as connection:
        assert connection.get().status == 429


def test_service_manager_hears_of_start_reload_and_stop(lab, agent):
    manager = agent.host.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    manager.bind(str(lab.folder / "notify"))
    manager.settimeout(10)
    agent.env["NOTIFY_SOCKET"] = manager.getsockname()
    agent.start("--upstream a=192.0.2.2:1")
    agent.run("reload")
    assert agent.stop() == 0
    heard = [manager.recv(100).split()[0] for _ in range(4)]
    assert heard == [b"READY=1", b"RELOADING=1", b"READY=1", b"STOPPING=1"]
