"""With far more connections than `max-flows`, nothing is refused and no failure is invented."""

from clients import REFUSED, Connection, call
from counters import counts, refusals
from lab import wait_for

CONNECTIONS = 200


def test_calls_beyond_the_table_pass_and_fail_nothing(layout, server):
    agent = layout.agent.start(f"--max-flows 16 --{layout.kind} it={server.target} --breaker on "
                               f"--failures 1 --timeout 5s --max-connections {CONNECTIONS} "
                               "--max-inflight 2")
    pool = [Connection(layout.caller, server.address) for _ in range(CONNECTIONS)]

    assert {connection.get().status for connection in pool * 3} == {200}

    _, succeeded, failed = counts(agent, "it")
    assert succeeded < CONNECTIONS, "the table was not full"
    assert (failed, refusals(agent, "it")) == (0, {})
    for connection in pool:
        connection.close()
    wait_for(lambda: agent.circuit("it")["connections"] == 0, "the slots to come back")
    assert agent.circuit("it")["inflight"] == 0


def test_a_trip_and_the_circuits_bucket_hold_beyond_the_table(layout, server):
    agent = layout.agent.start(f"--max-flows 16 --{layout.kind} it={server.target} "
                               f"--connect-rate 1/h --connect-burst {CONNECTIONS}")
    pool = [Connection(layout.caller, server.address) for _ in range(CONNECTIONS)]

    assert call(layout.caller, server.address) == REFUSED
    agent.run("set it --connect-rate off")
    agent.run("trip it")
    assert call(layout.caller, server.address) == REFUSED

    wait_for(lambda: len(server.peers) == len(pool), "the server to accept them")
    assert refusals(agent, "it") == {"connect-rate": 1, "open": 1}


def test_a_full_table_is_no_way_round_the_rate(layout, server):
    agent = layout.agent.start(f"--max-flows 16 --{layout.kind} it={server.target}")
    pool = [Connection(layout.caller, server.address) for _ in range(CONNECTIONS)]
    assert {connection.get().status for connection in pool} == {200}
    agent.run("set it --rate 1/h --burst 5")

    outcomes = [call(layout.caller, server.address) for _ in range(30)]

    assert outcomes.count(200) == 5
