"""What one request leaves behind in the relay does not hold up the next."""

from clients import Connection


def test_requests_of_any_two_lengths_follow_each_other(net, agent, upstream):
    agent.start(f"--upstream api={upstream.address} --retries 1")
    connection = Connection(net.local, upstream.address)
    lengths = [length for other in range(10, 31) for length in (20, other)]

    assert {connection.get("/" * length).status for length in lengths} == {200}

    assert agent.circuit("api")["relay"]["requests"] == len(lengths)
