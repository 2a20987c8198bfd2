"""`target-latency` against a first-come-first-served server under open-loop load."""

import statistics
import time

import pytest
from counters import refusals
from lab import IPV4, IPV6
from lab.load import Crowd, Workers, percentile
from layouts import add_addresses

pytestmark = pytest.mark.alone

WORKERS, SERVICE_S, TARGET_S = 4, 0.01, 0.06
CAPACITY = WORKERS / SERVICE_S
SETTLE_S, MEASURE_S = 3, 1.5
PHASE_S = SETTLE_S + MEASURE_S + 0.3  # the last calls that count end before the server changes


def protect(layout, version=IPV4, settings=""):
    workers = Workers(layout.server_host, layout.server_host.address(80, version), WORKERS,
                      SERVICE_S)
    layout.agent.start(f"--{layout.kind} it={workers.address} "
                       f"--target-latency {TARGET_S * 1000:.0f}ms {settings}")
    return workers


def settled(calls, phase_start_s):
    start_s = phase_start_s + SETTLE_S
    return [call for call in calls if start_s <= call.due_s < start_s + MEASURE_S]


def assert_fast_and_busy(calls, capacity):
    admitted = [call for call in calls if call.outcome not in ("refused", "503")]
    assert sum(call.outcome == "200" for call in calls) / MEASURE_S >= 0.9 * capacity
    # In thirds, as one pause of the whole machine delays every call that is waiting.
    latencies_s = [call.latency_s for call in sorted(admitted)]
    third = len(latencies_s) // 3
    assert statistics.median(percentile(latencies_s[i * third:(i + 1) * third], 99)
                             for i in range(3)) <= 2 * TARGET_S


@pytest.mark.parametrize("layout, version, overload",
                         [("upstream", IPV6, 2), ("service", IPV4, 10)], indirect=["layout"])
def test_an_overloaded_server_stays_fast_and_busy(layout, version, overload):
    workers = protect(layout, version)

    calls = Crowd(layout.caller, workers.address, overload * CAPACITY, PHASE_S).wait()

    assert_fast_and_busy(settled(calls, calls[0].due_s), CAPACITY)
    assert set(refusals(layout.agent, "it")) == {"shed"}


@pytest.mark.parametrize("layout", ["service"], indirect=True)
def test_the_limit_follows_a_server_that_slows_and_recovers(layout):
    workers, phases = protect(layout), []
    crowd = Crowd(layout.caller, workers.address, 4 * CAPACITY, 3 * PHASE_S + 0.1)

    for slowdown in 1, 3, 1:
        workers.set_service_time(slowdown * SERVICE_S)
        phases.append((time.monotonic(), CAPACITY / slowdown))
        time.sleep(PHASE_S)

    calls = crowd.wait()
    for start_s, capacity in phases:
        assert_fast_and_busy(settled(calls, start_s), capacity)


@pytest.mark.parametrize("layout", ["service"], indirect=True)
def test_nothing_is_shed_at_half_load(layout):
    workers = protect(layout)

    calls = Crowd(layout.caller, workers.address, CAPACITY / 2, SETTLE_S).wait()

    assert {call.outcome for call in calls} == {"200"}
    assert refusals(layout.agent, "it") == {}


@pytest.mark.parametrize("layout", ["service"], indirect=True)
def test_preferred_callers_are_shed_last(layout):
    preferred, others = add_addresses(layout.caller, 2, IPV4)
    workers = protect(layout, settings=f"--prefer {preferred}")

    crowds = [Crowd(layout.caller, workers.address, load * CAPACITY, PHASE_S, source=source)
              for source, load in [(preferred, 0.3), (others, 4)]]
    few, many = (settled(calls, calls[0].due_s) for calls in map(Crowd.wait, crowds))

    assert sum(call.outcome == "200" for call in few) >= 0.95 * len(few)
    assert sum(call.outcome == "200" for call in many) <= 0.25 * len(many)
    assert_fast_and_busy(few + many, CAPACITY)
