"""`shunt replay`: what it makes of the traffic in a capture."""

import os
import shutil
import socket
from datetime import datetime

import pytest
from captures import START_S, Script, outcomes, refusals, replay, run_replay, states
from clients import call, calls, exchange
from lab import Address
from lab.agent import SHUNT
from lab.tcpdump import recording
from packets import SYN
from servers import UdpServer, reply

API = "--upstream api=192.0.2.7:80"


def seconds_in(event):
    return datetime.fromisoformat(event["time"]).timestamp() - START_S


def incident():
    """A call a second: five are answered, the next eight get 503, and then all is well again."""
    script = Script()
    for second, status in enumerate([200] * 5 + [503] * 8 + [200] * 10):
        script.now_s = START_S + second
        script.call(status)
    return script


def test_an_incident_gives_a_timeline_on_the_captures_own_clock():
    results = replay(incident().pcap(), f"{API} --open-for 4200ms")
    opened, refused, half_open, closed = results["events"]
    assert states(results) == ["open", "half-open", "closed"]
    assert opened["cause"] == "5 failures in a row, last: HTTP 503"
    assert seconds_in(opened) == pytest.approx(9.004, abs=0.002)
    assert (refused["refused"], refused["duration_ms"]) == ({"open": 4}, 3000)
    assert seconds_in(refused) == pytest.approx(10, abs=0.002)
    assert 13.2 <= seconds_in(half_open) <= 13.63
    assert seconds_in(closed) == pytest.approx(16.004, abs=0.002)
    assert (outcomes(results), refusals(results)) == ((15, 8), {"open": 4})
    assert results["circuits"][0]["admitted"] == 19


def test_the_text_has_the_same_story_and_every_run_tells_it_alike():
    first, second = (run_replay(incident().pcap(), API) for _ in range(2))
    assert (first.returncode, first.stderr, first.stdout) == (0, "", second.stdout)
    assert ("2023-11-14T22:13:29.004Z api 192.0.2.7:80: closed -> open: 5 failures in a row, "
            "last: HTTP 503\n"
            "2023-11-14T22:13:30.000Z api: refused 5 (open) in 4s\n") in first.stdout
    assert "api closed 18 15 8 5" in " ".join(first.stdout.split())


def test_other_thresholds_give_another_story(lab):
    config = lab.folder / "shunt.yaml"
    config.write_text("upstreams:\n  api:\n    targets: [192.0.2.0/24:80]\n    failures: 9\n")
    assert replay(incident().pcap(), ["-c", config])["events"] == []
    assert states(replay(incident().pcap(), f"{API} --failures off --min-calls 8"))[0] == "open"


def test_replay_and_the_live_agent_agree_on_real_traffic(lab, net, agent, upstream, family):
    options = f"--upstream api={upstream.address} --mode observe --open-for 1min"
    agent.start(options)
    with recording(net.local, net.remote.ip(), lab.folder / "live.pcap") as capture:
        assert calls(4, net.local, upstream.address) == [200] * 4
        upstream.answer = reply(503)
        assert calls(9, net.local, upstream.address) == [503] * 9
    live, (replayed,) = agent.circuit("api"), replay(capture, options)["circuits"]
    assert (live["state"], live["admitted"], live["refused"]["open"]) == ("open", 9, 4)
    assert live.keys() - replayed.keys() <= {"most_refused"}
    for field in "state", "sees", "admitted", "succeeded", "failed", "refused", "settings":
        assert replayed[field] == live[field]
    assert replayed["endpoints"][0]["cause"] == live["endpoints"][0]["cause"]


@pytest.mark.parametrize("header", ["LINUX_SLL", "LINUX_SLL2"])
def test_a_packet_seen_on_two_devices_counts_once_even_through_nat(lab, gateway, serve, family,
                                                                   header):
    gateway.masquerade()
    web, udp = serve(gateway.server), serve(gateway.server, UdpServer)
    with recording(gateway.router, gateway.server.ip(), lab.folder / "any.pcap",
                   f"-i any -y {header}") as capture:
        assert calls(3, gateway.client, web.address) == [200] * 3
        assert [exchange(gateway.client, udp.address) for _ in range(4)] == [b"ping"] * 4
    results = replay(capture, f"--upstream web={web.target} --upstream udp={udp.target}")
    assert [(circuit["admitted"], circuit["succeeded"]) for circuit in results["circuits"]] \
        == [(3, 3), (4, 4)]


def test_datagrams_that_are_alike_on_one_device_all_count(family):
    script = Script(family)
    caller = script.new_caller()
    for _ in range(10):
        script.datagram(caller, script.server, b"same")
        script.now_s = START_S
    for link in "cooked", "cooked2":
        results = replay(script.pcap(link),
                         f"--upstream it={script.server}/udp --rate 1/s --burst 4")
        assert refusals(results) == {"rate": 6}


def test_it_needs_no_privileges_and_no_network(lab, net, upstream):
    with recording(net.local, net.remote.ip(), lab.folder / "a.pcap") as capture:
        assert call(net.local, upstream.address) == 200
    os.chmod(lab.folder, 0o755)
    result = lab.host("bare").run(["setpriv", "--reuid", 65534, "--regid", 65534, "--clear-groups",
                                   shutil.copy(SHUNT, lab.folder), "replay", capture])
    assert f"{upstream.address} closed 1 1 0 0" in " ".join(result.stdout.split())


def test_deadlines_pass_between_packets_and_not_after_the_last():
    script = Script()
    silent = script.talk(Address("192.0.2.7", 81))
    silent.send(silent.caller, SYN)
    script.now_s = START_S + 1
    script.add(script.seen[0].packet)
    script.now_s = START_S + 2
    script.talk().connect().ask()
    script.now_s = START_S + 60
    script.talk().connect().ask()
    results = replay(script.pcap(),
                     f"{API},192.0.2.7:81 --timeout 250ms --failures 1 --open-for 2min")
    assert [(event["cause"], round(seconds_in(event), 2)) for event in results["events"][:2]] == [
        ("1 failure in a row, last: timeout", 2.25),
        ("1 failure in a row, last: connect timeout", 3.5)]
    assert outcomes(results) == (0, 2)


def test_a_failure_rate_holds_over_quiet_spells():
    script = Script()
    for minute, statuses in enumerate([[200] * 30, [500, 200] * 10]):
        script.now_s = START_S + 60 * minute
        for status in statuses:
            script.call(status)
    assert replay(script.pcap(), API)["events"][0]["cause"].startswith("10 of 20 calls failed")


def test_a_window_that_loses_its_successes_trips_between_packets():
    script = Script()
    for second, statuses in (0, [200] * 30), (5, [500, 200] * 10), (60, [200]):
        script.now_s = START_S + second
        for status in statuses:
            script.call(status)
    opened = replay(script.pcap(), API)["events"][0]
    assert opened["to"] == "open" and 9 <= seconds_in(opened) <= 11.2


def test_a_service_is_any_address_and_its_clients_have_their_limits(family):
    script = Script(family)
    friend = "203.0.113.9" if family == socket.AF_INET else "2001:db8:9::9"
    for _ in range(5):
        script.call()
        script.call(caller_ip=friend)
    results = replay(script.pcap(), f"--service web=:80 --client-rate 1/min --client-burst 2 "
                                    f"--exempt {friend},10.0.0.0/8")
    assert refusals(results) == {"client-rate": 3}
    assert results["circuits"][0]["endpoints"][0]["address"] == str(script.server)


@pytest.mark.parametrize("kind", ["upstream", "service"])
def test_connections_older_than_the_capture_are_joined(kind):
    script = Script()
    talk = script.talk().connect()
    script.seen.clear()
    talk.ask().answer().ask().answer(500)
    assert outcomes(replay(script.pcap(), f"--{kind} api={script.server}")) == (1, 1)


def test_an_idle_connection_keeps_its_place_in_a_bulkhead():
    script = Script()
    script.talk().connect().ask().answer()
    script.now_s += 100
    script.call()
    assert refusals(replay(script.pcap(), f"{API} --max-connections 1")) == {"max-connections": 1}


def test_the_longest_prefix_wins():
    script = Script()
    for ip in "10.1.2.3", "10.1.9.9", "10.1.9.10", "10.200.0.1", "11.0.0.1":
        script.call(server=Address(ip, 80))
    results = replay(script.pcap(), "--upstream a=10.0.0.0/8:80 --upstream b=10.1.2.0/24:80 "
                                    "--upstream c=10.1.0.0/16:80 --upstream d=10.1.3.0/24:80")
    assert [circuit["succeeded"] for circuit in results["circuits"]] == [1, 1, 2, 0]
    assert [warning[:20] for warning in results["warnings"]] == ["d: has never matched"]


def test_with_no_circuit_it_discovers_the_upstreams_and_remembers_them():
    script = Script()
    for _ in range(6):
        script.talk(Address("192.0.2.8", 5432)).be_refused()
    script.now_s += 1800
    script.call()
    results = replay(script.pcap())
    assert [(each["address"], each["succeeded"], each["failed"])
            for each in results["circuits"][0]["endpoints"]] \
        == [("192.0.2.7:80", 1, 0), ("192.0.2.8:5432", 0, 6)]
    assert results["events"][0]["endpoint"] == "192.0.2.8:5432"
    assert "name what it calls with --upstream" in replay(Script().pcap())["warnings"][0]


def test_discovery_makes_room_for_new_upstreams_by_forgetting_idle_ones():
    script = Script()
    for batch in range(3):
        script.now_s += 1000
        for port in range(1100):
            script.talk(Address(f"10.0.0.{batch}", 1 + port)).be_refused()
    results = replay(script.pcap())
    assert any(each["address"].startswith("10.0.0.2:") and each["failed"]
               for each in results["circuits"][0]["endpoints"])
    assert results["circuits"][0]["admitted"] == 3000
    assert "has its limit of 1000 upstreams" in results["warnings"][0]


def test_a_name_is_taken_as_it_resolves_now_and_that_is_said(lab):
    script = Script()
    script.call(server=Address("127.0.0.1", 80))
    (lab.folder / "a.pcap").write_bytes(script.pcap())
    output = lab.host("bare").run([SHUNT, "replay", lab.folder / "a.pcap",
                                   "--upstream", "api=localhost:80"]).stdout
    assert "127.0.0.1:80 closed 1 1 0 0" in " ".join(output.split())
    assert "warning: localhost is taken as it resolves now" in output


def test_settings_that_would_send_traffic_are_left_out_and_named(lab):
    config = lab.folder / "shunt.yaml"
    config.write_text("""
        fleet: redis://192.0.2.9
        upstreams:
          api: {targets: [192.0.2.7:80], fleet-rate: 1/s, fleet-burst: 1, fleet-quorum: 2}
    """)
    (lab.folder / "a.pcap").write_bytes(incident().pcap())
    host = lab.host("bare")
    output = host.run([SHUNT, "replay", lab.folder / "a.pcap", "-c", config]).stdout
    assert "api closed 18 15 8 5" in " ".join(output.split())
    assert "warning: api: fleet-rate is left out of a replay" in output
    assert host.counter("IpOutRequests") == host.counter("IpOutNoRoutes") == 0
