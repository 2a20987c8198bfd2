"""Circuits with many endpoints: lists, prefixes, the host's own addresses, and discovery."""

from clients import REFUSED, call, calls
from counters import counts
from lab import Address, wait_for
from operations import states, warned
from servers import reply


def pool(net, serve, count):
    """Servers on port 80 of as many addresses of the remote host."""
    ips = [f"192.0.2.{10 + i}" for i in range(count)]
    net.remote.configure(*(f"address add {ip}/24 dev eth0" for ip in ips))
    return [serve(net.remote, ip=ip, port=80) for ip in ips]


def test_each_called_address_of_a_prefix_has_its_own_breaker(net, agent, serve):
    sick, well = pool(net, serve, 2)
    sick.answer = reply(500)
    agent.start("--upstream api=192.0.2.0/24:80 --open-for 1min")
    assert states(agent, "api") == {}
    assert calls(6, net.local, sick.address) == [500] * 5 + [REFUSED]
    assert call(net.local, well.address) == 200
    assert states(agent, "api") == {sick.target: "open", well.target: "closed"}
    assert agent.circuit("api")["state"] == "degraded"


def test_the_most_specific_target_wins_as_targets_come_and_go(net, agent, serve):
    server, = pool(net, serve, 1)
    agent.start("--upstream wide=192.0.2.0/24:80")
    steps = ["add upstream narrow 192.0.2.8/29:80", f"add upstream exact {server.target}",
             "remove exact", "remove narrow"]
    call(net.local, server.address)
    for step, owner in zip(steps, ["narrow", "exact", "narrow", "wide"]):
        agent.run(step)
        assert call(net.local, server.address) == 200
        assert [circuit["name"] for circuit in agent.status()["circuits"]
                if circuit["endpoints"]] == [owner]
    assert counts(agent, "wide") == (2, 2, 0)


def test_trip_covers_addresses_that_are_first_called_later(net, agent, serve):
    server, = pool(net, serve, 1)
    agent.start("--upstream api=192.0.2.0/24:80")
    agent.run("trip api")
    assert agent.circuit("api")["state"] == "forced-open"
    assert call(net.local, server.address) == REFUSED
    agent.run("reset api")
    assert call(net.local, server.address) == 200


def test_idle_endpoint_is_forgotten_and_its_counts_are_kept(net, agent, serve):
    server, = pool(net, serve, 1)
    agent.start("--upstream api=192.0.2.0/24:80 --window 100ms --max-open-for 100ms "
                "--connect-timeout 100ms")
    calls(3, net.local, server.address)
    assert list(states(agent, "api")) == [server.target]
    wait_for(lambda: not states(agent, "api"), "the endpoint to be forgotten")
    assert counts(agent, "api") == (3, 3, 0)
    assert not warned(agent, "never matched")
    call(net.local, server.address)
    assert counts(agent, "api") == (4, 4, 0)


def test_max_open_keeps_the_last_endpoints_in_service_and_says_so(net, agent, serve):
    first, second = pool(net, serve, 2)
    first.answer = second.answer = reply(500)
    agent.start(f"--upstream api={first.target},{second.target} --max-open 50% --open-for 1min")
    calls(5, net.local, first.address)
    assert states(agent, "api")[first.target] == "open"
    assert calls(30, net.local, second.address) == [500] * 30
    assert second.target in warned(agent, "max-open")[0]
    agent.run("set api --max-open 100%")
    agent.wait_for_state("api", "open")


def test_port_target_follows_the_hosts_addresses(net, agent, serve):
    agent.start("--service web=:80")
    agent.run("trip web")
    assert {"127.0.0.1:80", "[::1]:80", "192.0.2.1:80"} <= set(states(agent, "web"))

    net.local.run("ip address add 192.0.2.50/24 dev eth0")
    server = serve(net.local, ip="192.0.2.50", port=80)
    wait_for(lambda: server.target in states(agent, "web"), "the new address to be covered")
    assert call(net.remote, server.address) == REFUSED
    net.local.run("ip address del 192.0.2.50/24 dev eth0")
    wait_for(lambda: server.target not in states(agent, "web"), "the address to go")


def test_discovery_lists_what_the_host_calls_and_refuses_nothing(net, agent, upstream, service):
    agent.start()
    upstream.answer = reply(500)
    assert calls(30, net.local, upstream.address) == [500] * 30
    assert call(net.remote, service.address) == 200

    status = agent.status()
    found, = status["circuits"][0]["endpoints"]
    assert status["discovery"]
    assert (found["address"], found["failed"], found["sees"]) == (upstream.target, 30, "requests")
    assert found["p50_ms"] > 0


def test_discovery_stops_at_its_limit_and_says_so(net, agent):
    agent.start()
    ports = iter(range(1, 60_000))

    def full():
        for _ in range(100):
            with net.local.socket() as sock:
                assert sock.connect_ex(Address(net.remote.ip(), next(ports)))
        return warned(agent, "limit of 1000")

    wait_for(full, "discovery to fill up")
    full()
    assert agent.circuit("discovered")["endpoint_count"] == 1000


def test_first_circuit_ends_discovery(net, agent, upstream, serve):
    other = serve(net.remote)
    agent.start()
    call(net.local, upstream.address)
    agent.run(f"add upstream api {upstream.target}")
    call(net.local, upstream.address)
    call(net.local, other.address)
    status = agent.status()
    assert not status["discovery"]
    assert [(item["name"], item["admitted"]) for item in status["circuits"]] == [("api", 1)]
