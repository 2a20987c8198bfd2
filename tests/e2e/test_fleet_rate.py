"""`fleet-rate`, counted at the provider: five agents, a real Redis, and all that can befall it."""

import signal
from time import monotonic

import pytest
from fleets import PROVIDER, Demand, Fleet, share, standing, wait_for_shares, wait_until_joined
from lab import wait_for
from operations import warned
from pytest import approx

pytestmark = pytest.mark.alone

RATE = 2000
PAY = f"--upstream pay={PROVIDER}/udp --fleet-rate {RATE}/s"
EVEN, SKEWED = [800] * 5, [3600, 100, 100, 100, 100]
SKEWED_SHARES = [0.98 * rate / 2 + 0.02 * RATE / 5 for rate in SKEWED]


@pytest.fixture
def fleet(lab):
    fleet = Fleet(lab, 5)
    # A small burst, so that the first second's stored tokens are soon spent.
    fleet.start(f"{PAY} --fleet-burst 400")
    return fleet


@pytest.fixture
def demand(fleet):
    """Twice the rate, of which the first host wants 90% and has its share."""
    demand = Demand(fleet, SKEWED)
    wait_for_shares(fleet.agents, SKEWED_SHARES)
    demand.arrived(monotonic(), 0.5)
    return demand


def test_the_total_holds_under_even_and_skewed_demand_and_settles_within_2s(lab):
    fleet = Fleet(lab, 5)
    fleet.start(PAY)
    demand = Demand(fleet, EVEN)
    for rates in EVEN, SKEWED, [0, 0, 0, 400, 3600]:
        demand.rates, shifted_s = rates, monotonic()
        settled = demand.arrived(shifted_s + 2, 0.5)
        assert settled == approx([rate / 2 for rate in rates], rel=0.05, abs=0.03 * RATE)
        assert sum(demand.arrived(shifted_s + 2, 2)) == approx(RATE, rel=0.05)


def test_an_idle_hosts_first_call_passes_while_another_wants_everything(lab):
    fleet = Fleet(lab, 2)
    fleet.start(PAY)
    demand = Demand(fleet, [8000, 0])
    wait_for_shares(fleet.agents, [0.99 * RATE, 0.01 * RATE])
    demand.rates = [8000, 4]
    wait_for(lambda: fleet.agents[1].circuit("pay")["admitted"] >= 2, "two calls")
    assert fleet.agents[1].circuit("pay")["refused"]["rate"] == 0


def test_shares_hold_while_redis_is_dead_and_when_it_returns_empty(fleet, demand):
    fleet.redis.kill()
    killed_s = monotonic()
    assert demand.arrived(killed_s, 3) == approx(SKEWED_SHARES, rel=0.06)
    assert all(warned(agent, "keeps its last shares") for agent in fleet.agents)

    # One that is late to return is still using its share.
    fleet.agents[0].process.send_signal(signal.SIGSTOP)
    fleet.redis.start()
    assert demand.totals(monotonic(), 2) == approx([RATE] * 2, rel=0.05)
    fleet.agents[0].process.send_signal(signal.SIGCONT)
    assert demand.totals(monotonic(), 1) == approx([RATE], rel=0.05)
    wait_until_joined(fleet.agents, 5)
    assert not any(warned(agent, "fleet") for agent in fleet.agents)
    demand.rates = EVEN
    wait_for_shares(fleet.agents, [RATE / 5] * 5)


@pytest.mark.parametrize("lost", [1, 5], ids=["from the busiest host", "from all"])
def test_the_total_holds_while_redis_is_cut_off(fleet, demand, lost):
    fleet.cut_off(*fleet.hosts[:lost])
    cut_s = monotonic()
    demand.rates = [3600] + [900] * 4
    assert demand.totals(cut_s, 5) == approx([RATE] * 5, rel=0.05)
    assert not standing(fleet.agents[0])["connected"]
    fleet.cut_off()
    assert max(demand.totals(monotonic(), 3)) < 1.1 * RATE
    wait_for_shares(fleet.agents, [0.494 * RATE] + [0.1265 * RATE] * 4)


def test_a_dead_hosts_share_returns_to_the_others(fleet, demand):
    fleet.agents[0].kill()
    demand.rates = [0] + [1000] * 4
    wait_for_shares(fleet.agents[1:], [RATE / 4] * 4)
    assert sum(demand.arrived(monotonic(), 1)) == approx(RATE, rel=0.05)


def test_a_crash_and_reloads_keep_the_share_and_refill_nothing(fleet, demand):
    agent, member = fleet.agents[0], standing(fleet.agents[0])["id"]
    fleet.redis.kill()
    from_s = monotonic()
    agent.kill()
    agent.start(f"--fleet {fleet.redis.url} {PAY} --fleet-burst 400")
    for failures in range(10, 20):
        agent.run(f"set pay --failures {failures}")
        agent.run("reload")
    assert standing(agent)["id"] == member
    assert share(agent) == approx(SKEWED_SHARES[0], rel=0.05)
    assert demand.totals(from_s, 2) == approx([RATE] * 2, rel=0.05)


def test_a_host_that_never_reached_redis_admits_a_twentieth_and_joins_gently(lab):
    fleet = Fleet(lab, 5)
    fleet.start(f"{PAY} --fleet-burst 400", fleet.agents[1:])
    demand = Demand(fleet, [0] + [1000] * 4)
    wait_for_shares(fleet.agents[1:], [RATE / 4] * 4)
    fleet.redis.kill()
    fleet.agents[0].start(f"--fleet {fleet.redis.url} {PAY} --fleet-burst 400")
    demand.rates = [1000] * 5
    assert demand.arrived(monotonic() + 0.5, 1)[0] == approx(RATE / 20, rel=0.05)
    assert warned(fleet.agents[0], "has never had a share")
    fleet.redis.start()
    assert max(demand.totals(monotonic(), 4)) < 1.1 * RATE
    wait_for_shares(fleet.agents, [RATE / 5] * 5)


def test_what_a_host_cannot_use_goes_to_the_others(lab):
    """One is held by its own `rate`, and one makes only exempt calls."""
    fleet = Fleet(lab, 3)
    fleet.start(f"{PAY} --fleet-burst 400")
    fleet.agents[0].run("set pay --rate 100/s --burst 10")
    fleet.agents[1].run(f"set pay --exempt {fleet.hosts[1].ip()}")
    demand = Demand(fleet, [1000, 1000, 2400])
    capped, exempt, busy = demand.arrived(monotonic() + 3, 1)
    assert capped <= 102 and exempt == approx(1000, rel=0.02)
    assert capped + busy == approx(RATE, rel=0.05)
