"""`shunt replay`: captures as they really come, whole or damaged."""

import csv
import gzip
import json
import os
import struct
from pathlib import Path

import pytest
from captures import LINKS, START_S, Script, outcomes, refusals, replay, run_replay, states
from lab import Address


def mixed(family):
    script = Script(family)
    talk = script.talk().connect()
    for status in 200, 503, 200, 404:
        talk.ask("/" + "long" * 50).answer(status, b"HTTP/1.1 500 in a body\r\n" * 20)
    script.talk().be_refused()
    return script, f"--upstream api={script.server}"


@pytest.mark.parametrize("link", LINKS)
def test_every_link_type_gives_the_same_counts(link, family):
    script, options = mixed(family)
    assert outcomes(replay(script.pcap(link), options)) == (3, 2)


def test_every_file_format_gives_the_same_results(lab, ip_version):
    script, options = mixed(ip_version)
    (lab.folder / "a.pcapng").write_bytes(script.pcapng())
    expected = replay(script.pcap(), options)
    for capture in script.pcap(order=">"), script.pcapng(), lab.folder / "a.pcapng":
        assert replay(capture, options) == expected
    assert outcomes(replay(script.pcap(nano=True), options)) == (3, 2)
    assert expected["capture"] == {
        "packets": 17, "cut_packets": 0, "start": "2023-11-14T22:13:20.000Z",
        "end": "2023-11-14T22:13:20.015Z", "duration_ms": 15}


@pytest.mark.parametrize("form", [Script.pcap, Script.pcapng])
def test_a_cut_off_file_gives_the_results_so_far_and_says_so(form, ip_version):
    script, options = mixed(ip_version)
    result = run_replay(form(script)[:-10], f"{options} --json")
    assert (result.returncode, outcomes(json.loads(result.stdout))) == (1, (3, 1))
    assert "stdin is cut off (truncated) after 16 packets" in result.stderr


@pytest.mark.parametrize("capture, words", [
    (b"", "is not a pcap or pcapng capture"),
    (gzip.compress(Script().pcap()), "zcat FILE | shunt replay -"),
    (Script().pcap()[:20] + struct.pack("<I", 105), "has the link type 802.11; shunt reads"),
    (Path("/nonexistent/a.pcap"), "cannot read /nonexistent/a.pcap: No such file"),
    (Path("/"), "Is a directory"),
], ids=["empty", "compressed", "wireless", "missing", "folder"])
def test_what_cannot_be_read_is_named(capture, words):
    result = run_replay(capture, "--json")
    assert (result.returncode, result.stdout) == (1, "")
    assert words in result.stderr


def test_a_short_snap_length_is_reported_and_never_misread(family):
    script, options = mixed(family)
    headers_len = 14 + len(script.seen[0].packet)
    for snap in range(headers_len - 24, headers_len + 48, 3):
        result = run_replay(script.pcap(snap=snap), f"{options} --timeout 1s --json")
        results = json.loads(result.stdout)
        assert "the snap length cut" in result.stderr and "snap length" in results["warnings"][0]
        succeeded, failed = outcomes(results)
        assert succeeded <= 3 and failed <= 2 and not results["circuits"][0]["timed_out"], snap
        if snap >= headers_len + len("HTTP/1.1 503"):
            assert failed >= 1 and succeeded >= 1, snap


def test_the_start_of_each_message_is_enough_to_judge_it():
    script = Script()
    talk = script.talk().connect()
    for status in 200, 503, 200, 503:
        talk.ask().answer(status, bytes(900))
    results = replay(script.pcap(snap=74), f"--upstream api={script.server} --failures 1")
    assert (outcomes(results), refusals(results)) == ((2, 2), {"open": 2})


def test_a_cut_dns_query_keeps_its_outcome_and_cut_bytes_are_charged():
    script, resolver = Script(), Address("192.0.2.53", 53)
    question = b"\x3f" + b"a" * 63 + b"\x00\x00\x01\x00\x01"
    for number, rcode in enumerate([0, 2, 3]):
        caller = script.new_caller()
        script.datagram(caller, resolver, struct.pack("!HHH6x", number, 0x100, 1) + question)
        script.datagram(resolver, caller,
                        struct.pack("!HHH6x", number, 0x8180 | rcode, 1) + question)
    options = f"--upstream dns={resolver}/udp"
    assert [outcomes(replay(script.pcap(snap=snap), options)) for snap in (50, 54, 96, 200)] \
        == [(0, 0), (2, 1), (2, 1), (2, 1)]
    assert refusals(replay(script.pcap(snap=54), f"{options} --byte-rate 1B/s --byte-burst 200B")) \
        == {"byte-rate": 1}


def waiting_call_with(stamps_s):
    """A request, datagrams at these times, and the answer a moment after the last."""
    script = Script()
    talk = script.talk().connect().ask()
    for script.now_s in stamps_s:
        script.datagram(talk.caller, talk.server, b"")
    talk.answer()
    return replay(script.pcap(), f"--upstream api={script.server} --timeout 1s")


@pytest.mark.parametrize("stamps_s, warned", [
    ([START_S - 0.5, START_S + 0.5], False),
    ([START_S - 3600, START_S - 3599.5], True),
    ([0, START_S + 0.5], True),
], ids=["disorder", "step-back", "one-wrong-stamp"])
def test_a_clock_that_runs_backwards_times_nothing_out(stamps_s, warned):
    results = waiting_call_with(stamps_s)
    assert outcomes(results) == (1, 0)
    assert any("steps back" in warning for warning in results["warnings"]) == warned


def test_time_goes_on_after_a_step_back():
    assert outcomes(waiting_call_with([START_S - 3600, START_S - 3598])) == (0, 1)


def test_years_between_packets_take_no_time_and_are_reported():
    script = Script()
    for year in range(60):
        script.now_s = START_S + year * 365 * 86400
        script.call(500 if year < 5 else 200)
    results = replay(script.pcap(), f"--upstream api={script.server} --target-latency 1s")
    assert (outcomes(results), states(results)) == ((55, 5), ["open", "half-open", "closed"])
    assert results["capture"]["end"].startswith("2082-")
    assert "has no packet for" in results["warnings"][0]


@pytest.mark.parametrize("kind", ["upstream", "service"])
def test_a_capture_that_repeats_itself_counts_each_round(kind):
    script = Script()
    script.call()
    script.seen *= 3
    assert outcomes(replay(script.pcap(), f"--{kind} api={script.server}")) == (3, 0)


@pytest.mark.parametrize("kind", ["upstream", "service"])
def test_no_lost_or_swapped_packet_invents_a_failure(kind):
    whole = Script().talk().connect().ask().answer().ask().answer().close().script.seen
    for at in range(len(whole) - 1):
        for changed in [whole[at + 1]], [whole[at + 1], whole[at]]:
            script = Script()
            script.seen = [*whole[:at], *changed, *whole[at + 2:]]
            script.now_s += 10
            script.datagram(script.new_caller(), script.server, b"")
            succeeded, failed = outcomes(replay(script.pcap(),
                                                f"--{kind} api={script.server} --timeout 1s"))
            assert (succeeded >= 1, failed) == (True, 0), (at, len(changed))


# Public captures, which the project cannot ship: see docs/development.md.
if CAPTURES := os.environ.get("CAPTURES"):
    with open(Path(CAPTURES, "expected.tsv")) as table:
        ROWS = list(csv.DictReader(table, delimiter="\t"))

    @pytest.mark.parametrize("row", ROWS, ids=lambda row: row["file"])
    def test_a_public_capture_gives_its_known_counts(row):
        options = f"--upstream u={row['upstream']}" if row["upstream"] else ""
        circuit, = replay(Path(CAPTURES, row["file"]), options)["circuits"]
        for field in "succeeded", "failed":
            assert not row[field] or circuit[field] == int(row[field])
        assert bool(circuit["admitted"]) == bool(row["upstream"])
        assert not row["shows"].startswith("four connections") or circuit["admitted"] == 4
