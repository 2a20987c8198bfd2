"""`fleet-quorum`, orders for the whole fleet, and `status --fleet`."""

import os
import signal
from datetime import datetime

import pytest
from clients import REFUSED, call, calls, connect
from fleets import HUB, Fleet, members, standing, wait_until_joined
from lab import wait_for
from operations import events
from servers import HttpServer, reply


@pytest.fixture
def fleet(lab):
    return Fleet(lab, 5)


@pytest.fixture
def api(lab, fleet):
    return lab.enter_context(HttpServer(fleet.hub, HUB, 0))


def find_sick(agent, api):
    api.answer = reply(500)
    assert calls(3, agent.host, api.address) == [500, 500, REFUSED]
    agent.wait_for_state("api", "open")


def votes(fleet, api):
    return int(fleet.redis.ask(["hget", "shunt:tally", f"api {api.address}"]) or 0)


def wait_for_beats(fleet):
    """Until every agent has had an answer to a beat that it sent after now."""
    for _ in range(2):
        since_ms = int(fleet.redis.ask("get shunt:alive"))
        wait_for(lambda: fleet.redis.ask(f"zcount shunt:seen -inf {since_ms}") == "0", "beats")


def states(agents):
    return [agent.circuit("api")["state"] for agent in agents]


def opened_at(agent):
    event, = (event for event in events(agent, "state") if event["to"] == "open")
    return datetime.fromisoformat(event["time"]).timestamp()


@pytest.mark.alone
@pytest.mark.parametrize("quorum, voters", [("2", 2), ("50%", 3)])
def test_a_quorum_opens_the_rest_within_250ms_and_fewer_do_not(fleet, api, quorum, voters):
    fleet.start(f"--upstream api={api.address} --failures 2 --open-for 1min "
                f"--fleet-quorum {quorum}")
    (*first, last), rest = fleet.agents[:voters], fleet.agents[voters:]
    for agent in first:
        find_sick(agent, api)
    wait_for_beats(fleet)
    assert votes(fleet, api) == voters - 1 and set(states([last, *rest])) == {"closed"}

    find_sick(last, api)
    for agent in rest:
        agent.wait_for_state("api", "open")
        assert opened_at(agent) - opened_at(last) < 0.25
        assert call(agent.host, api.address) == REFUSED
        endpoint, = agent.circuit("api")["endpoints"]
        assert (endpoint["admitted"], endpoint["cause"]) == (
            0, f"{voters} hosts of the fleet found it sick")


def test_hosts_that_only_observe_open_no_other_hosts_breaker(fleet, api):
    agents = *observers, enforcer = fleet.agents[:3]
    fleet.start(f"--upstream api={api.address} --failures 1 --open-for 1min --fleet-quorum 2",
                agents)
    api.answer = reply(500)
    for agent in observers:
        agent.run("set api --mode observe")
        assert call(agent.host, api.address) == 500
        agent.wait_for_state("api", "open")
    wait_for_beats(fleet)
    assert votes(fleet, api) == 0 and states([enforcer]) == ["closed"]


def test_shared_opens_are_no_votes_and_a_hosts_own_probes_close_them(fleet, api):
    fleet.start(f"--upstream api={api.address} --failures 2 --open-for 1min --fleet-quorum 2")
    quick, aloof = fleet.agents[2:4]
    quick.run("set api --open-for 500ms")
    aloof.run("set api --fleet-quorum off")
    assert call(quick.host, api.address) == 200
    for agent in fleet.agents[:2]:
        find_sick(agent, api)
    fleet.agents[4].wait_for_state("api", "open")
    quick.wait_for_state("api", "half-open")
    for _ in range(3):  # the others may have found that it connects, and then fails
        connect(quick.host, api.address).close()
    wait_for_beats(fleet)
    assert states([quick]) == ["half-open"]
    api.answer = reply(200)
    assert calls(3, quick.host, api.address) == [200] * 3
    wait_for_beats(fleet)
    assert votes(fleet, api) == 2 and states([quick, aloof]) == ["closed"] * 2

    fleet.agents[0].stop()
    wait_for(lambda: votes(fleet, api) == 1, "a host's vote to leave with it")


def test_breakers_work_on_while_redis_is_dead_and_votes_return_with_it(fleet, api):
    fleet.start(f"--upstream api={api.address} --failures 2 --open-for 1min --fleet-quorum 60%")
    fleet.redis.kill()
    for agent in fleet.agents[:2]:
        find_sick(agent, api)
    # The two that are back first are all of the voters, but not 60% of the fleet.
    for agent in fleet.agents[3:]:
        agent.process.send_signal(signal.SIGSTOP)
    fleet.redis.start()
    wait_for(lambda: votes(fleet, api) == 2 and standing(fleet.agents[2])["connected"], "votes")
    wait_for_beats(fleet)
    find_sick(fleet.agents[2], api)
    for agent in fleet.agents[3:]:
        agent.process.send_signal(signal.SIGCONT)
        agent.wait_for_state("api", "open")


def test_a_loopback_address_is_each_hosts_own(fleet):
    agents = fleet.agents[:3]
    fleet.start("--upstream api=127.0.0.1:81 --failures 1 --open-for 1min --fleet-quorum 2",
                agents)
    for agent in agents[:2]:
        agent.host.socket().connect_ex(("127.0.0.1", 81))
        agent.wait_for_state("api", "open")
    wait_for_beats(fleet)
    assert states(agents) == ["open", "open", "closed"]


def test_orders_reach_every_host_those_that_start_later_included(fleet, api):
    *early, late = fleet.agents
    fleet.start(f"--upstream api={api.address}", early)
    early[0].run("trip api --fleet")
    assert call(early[0].host, api.address) == REFUSED
    late.start(f"--fleet {fleet.redis.url} --upstream api={api.address}")
    for command, state, outcome in [("status", "forced-open", REFUSED),
                                    ("bypass --all --fleet", "forced-closed", 200),
                                    ("trip api --fleet", "forced-open", REFUSED),
                                    ("reset api --fleet", "closed", 200)]:
        early[1].run(command)
        for agent in fleet.agents:
            agent.wait_for_state("api", state)
            assert call(agent.host, api.address) == outcome
    assert "uid 0: reset api --fleet" in early[1].log()
    assert f"api: reset for the fleet, by an operator on {os.uname().nodename}" in late.log()


def test_an_order_ends_on_time_for_a_host_that_hears_it_late_on_another_clock(fleet, api):
    first, late = fleet.agents[:2]
    fleet.start(f"--upstream api={api.address}", [first])
    first.run("trip api --fleet --for 1min")
    wait_for(lambda: first.circuit("api")["endpoints"][0]["retry_in_ms"] < 59_000, "a second")
    late.start(f"--fleet {fleet.redis.url} --upstream api={api.address}",
               wrapper="env DONT_FAKE_MONOTONIC=1 "
                       "LD_PRELOAD=/usr/$LIB/faketime/libfaketime.so.1 FAKETIME=+400d")
    late.wait_for_state("api", "forced-open")
    assert events(late)[0]["time"][:4] > events(first)[0]["time"][:4]
    left_ms = [agent.circuit("api")["endpoints"][0]["retry_in_ms"] for agent in (first, late)]
    assert 50_000 < left_ms[1] <= left_ms[0] + 100


def test_the_later_of_a_local_command_and_an_order_wins_even_after_a_crash(fleet, api):
    options = f"--fleet {fleet.redis.url} --upstream api={api.address}"
    boss, crashed, away, stubborn = agents = fleet.agents[:4]
    fleet.start(f"--upstream api={api.address}", agents)
    boss.run("trip api --fleet")
    for agent in agents:
        agent.wait_for_state("api", "forced-open")
    crashed.run("reset api")
    crashed.kill()
    crashed.start(options)
    wait_until_joined([crashed], 4)
    assert states([crashed]) == ["closed"]

    fleet.cut_off(away.host, stubborn.host)
    boss.run("reset api --fleet")
    wait_for(lambda: not standing(stubborn)["connected"], "the cut to be noticed")
    stubborn.run("bypass api")
    fleet.cut_off()
    wait_until_joined(agents, 4)
    assert states([away, stubborn]) == ["closed", "forced-closed"]


def test_a_circuit_over_the_fleets_own_server_cannot_block_its_reset(lab):
    fleet = Fleet(lab, 2)
    fleet.start(f"--upstream api={fleet.redis.address} --rate 1/min --timeout 50ms --cut all")
    fleet.agents[0].run("trip api --fleet")
    fleet.agents[1].wait_for_state("api", "forced-open")
    assert call(fleet.hosts[1], fleet.redis.address) == REFUSED
    fleet.redis.ask("client kill type normal")
    fleet.redis.ask("client kill type pubsub")
    wait_for(lambda: all(agent.log().count("joined") == 2 for agent in fleet.agents), "rejoining")
    fleet.agents[1].run("reset api --fleet")
    for agent in fleet.agents:
        agent.wait_for_state("api", "closed")
        assert agent.circuit("api")["admitted"] == 0


def test_status_shows_every_hosts_states_and_shares(lab, fleet, api):
    twin = lab.agent(fleet.hosts[0])  # and all have this machine's host name
    fleet.start(f"--upstream api={api.address} --fleet-rate 600/s", [*fleet.agents, twin])
    twin.run("add upstream db 198.18.0.77:5432")
    twin.run("trip api")

    def settled():
        circuits = [each["circuits"][0] for each in members(fleet.agents[0], "api")]
        return (sorted(each["state"] for each in circuits) == ["closed"] * 5 + ["forced-open"]
                and all(each["share"] == pytest.approx(1 / 6) for each in circuits))

    wait_for(settled, "six equal shares")
    rows = [line.split() for line in fleet.agents[0].run("status --fleet").stdout.splitlines()]
    host = os.uname().nodename
    assert len(rows) == 8
    assert [host, twin.instance, "api", "forced-open", "0/s", "16.7%", "600/s"] in rows
    assert [host, twin.instance, "db", "closed", "-", "-", "-"] in rows
    assert [row[1] for row in rows if row[-1] == "agent"] == [fleet.agents[0].instance]
    assert f"fleet: 6 hosts at {fleet.redis.url}" in twin.run("status").stdout
    assert 'did you mean "api"' in twin.run("status apj --fleet", check=False).stderr
