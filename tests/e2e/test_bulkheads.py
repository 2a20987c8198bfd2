"""`max-connections` and `max-inflight`: the count is exact, and a slot always comes back."""

import socket
import threading
import time

import pytest
from clients import REFUSED, Connection, call, in_background, request
from counters import refusals
from lab import Address, wait_for
from layouts import on_arrival
from servers import abort, hang, reply_when, response

BULKHEADS = "--max-connections {0} --max-inflight {0} --client-max-connections {0}"


def in_use(agent):
    circuit = agent.circuit("it")
    return circuit["connections"], circuit["inflight"]


def test_max_connections_refuses_the_next_until_one_closes(layout, server, family):
    agent = layout.start(server, "--max-connections 3")
    pool = [Connection(layout.caller, server.address) for _ in range(3)]

    assert call(layout.caller, server.address) == REFUSED
    assert [connection.get().status for connection in pool] == [200] * 3
    assert refusals(agent, "it") == {"max-connections": 1}

    pool[0].close()
    wait_for(lambda: call(layout.caller, server.address) == 200, "a free slot")


def test_max_inflight_counts_requests_and_not_idle_connections(layout, server, family):
    answer = threading.Event()
    server.routes["/held"] = reply_when(answer)
    agent = layout.start(server, "--max-inflight 2")
    pool = [Connection(layout.caller, server.address) for _ in range(6)]
    assert [connection.get().status for connection in pool] == [200] * 6

    for connection in pool[:2]:
        connection.send(request("/held"))
    refusal = pool[2].get()

    assert (refusal.status, refusal.reason) == (503, "max-inflight")
    assert agent.circuit("it")["inflight"] == 2
    answer.set()
    assert [connection.read().status for connection in pool[:2]] == [200] * 2
    assert pool[3].get().status == 200


def test_a_crowd_never_has_more_than_max_inflight_in_the_server(layout, server):
    working, most = [], []

    def work(peer, request):
        working.append(peer)
        most.append(len(working))
        time.sleep(0.002)
        working.remove(peer)
        peer.send(response(200))

    server.answer = work
    layout.start(server, "--max-inflight 4")

    callers = in_background(lambda: {call(layout.caller, server.address) for _ in range(40)}, 16)

    assert set().union(*(caller.result() for caller in callers)) == {200, 503}
    assert max(most) == 4


def test_a_killed_caller_gives_its_slots_back(layout, server):
    server.answer = reply_when(threading.Event())
    agent = layout.start(server, BULKHEADS.format(1))
    caller = layout.caller.spawn(["curl", "--silent", server.url])
    server.wait_for_requests(1)
    assert in_use(agent) == (1, 1)

    caller.kill()

    wait_for(lambda: in_use(agent) == (0, 0), "the slots")


def test_a_vanished_server_costs_its_slots_only_until_the_timeout(layout, server):
    server.answer = hang
    agent = layout.start(server, f"{BULKHEADS.format(1)} --timeout 1s")
    Connection(layout.caller, server.address).send(request())
    server.wait_for_requests(1)

    for host in layout.caller, layout.server_host:
        on_arrival(host, "meta l4proto tcp drop")

    assert in_use(agent) == (1, 1)
    wait_for(lambda: in_use(agent) == (0, 0), "the slots")


def test_a_vanished_peer_loses_its_slots_and_a_quiet_one_keeps_them(layout, server):
    answer = threading.Event()
    server.answer = reply_when(answer)
    agent = layout.start(server, BULKHEADS.format(2))
    quiet, vanished = (Connection(layout.caller, server.address) for _ in range(2))
    for connection in quiet, vanished:
        connection.send(request())
    server.wait_for_requests(2)

    port = vanished.sock.getsockname()[1]
    on_arrival(layout.caller, f"tcp dport {port} drop")
    on_arrival(layout.server_host, f"tcp sport {port} drop")

    wait_for(lambda: in_use(agent) == (1, 1), "the slots of the vanished peer", timeout_s=28)
    assert agent.circuit("it")["failed"] == 0
    answer.set()
    assert quiet.read().status == 200


def test_a_bulkhead_set_on_busy_connections_never_counts_below_zero(layout, server):
    answer = threading.Event()
    server.answer = reply_when(answer)
    agent = layout.start(server)
    callers = in_background(lambda: call(layout.caller, server.address), 5)
    server.wait_for_requests(5)

    agent.run(f"set it {BULKHEADS.format(2)}")
    answer.set()

    assert [caller.result() for caller in callers] == [200] * 5
    wait_for(lambda: in_use(agent) == (0, 0), "the slots")
    pool = [Connection(layout.caller, server.address) for _ in range(2)]
    assert call(layout.caller, server.address) == REFUSED
    assert [connection.get().status for connection in pool] == [200] * 2


# The ways in which a call can end, each as steps by the caller and by the server.
STEPS = {
    "ask": lambda caller, server: caller.send(request()) and server.recv(1000),
    "ask-twice": lambda caller, server: caller.send(request() * 2) and server.recv(1000),
    "mumble": lambda caller, server: caller.send(b"GE") and server.recv(1000),
    "binary": lambda caller, server: caller.send(b"\0\1\2\3" * 9) and server.recv(1000),
    "200": lambda caller, server: server.send(response(200)) and caller.recv(1000),
    "500": lambda caller, server: server.send(response(500)) and caller.recv(1000),
    "100": lambda caller, server: server.send(b"HTTP/1.1 100 Continue\r\n\r\n"),
    "101": lambda caller, server: server.send(b"HTTP/1.1 101 Switching\r\n\r\n"),
    "half": lambda caller, server: server.send(response(200, bytes(100))[:-50]),
    "shutdown": lambda caller, server: caller.shutdown(1),
    "close": lambda caller, server: caller.close(),
    "abort": lambda caller, server: abort(caller),
    "server-close": lambda caller, server: server.close(),
    "server-abort": lambda caller, server: abort(server),
}
ENDINGS = [
    "ask 200 close", "ask 500 server-close", "ask 200 ask 200 abort", "ask 200 server-abort",
    "ask close", "ask abort", "ask server-close", "ask server-abort", "ask shutdown 200",
    "ask 100 server-close", "ask 101 close", "ask half server-abort", "ask-twice 200 close",
    "mumble close", "binary server-close", "close", "abort", "server-close", "server-abort",
]


@pytest.mark.alone
def test_every_count_is_zero_after_100000_calls_that_end_in_every_way(layout):
    # Half of the calls go to an upstream and half to a service, in both IP versions.
    calls_wanted, slots = 50_000, 200
    listeners = []
    for ip in layout.server_host.interfaces[0].ip4, layout.server_host.interfaces[0].ip6:
        listeners.append(layout.server_host.socket(Address(ip, 80).family))
        listeners[-1].bind((ip, 80))
        listeners[-1].listen(slots)
    for host in layout.caller, layout.server_host:
        host.sysctl("net.ipv4.tcp_max_tw_buckets", 1000)  # so that ports are used again
    addresses = [Address(*listener.getsockname()[:2]) for listener in listeners]
    nobody = addresses[0]._replace(port=81)
    agent = layout.agent.start(
        f"--{layout.kind} it={addresses[0]},{addresses[1]},{nobody} {BULKHEADS.format(slots)} "
        "--breaker off --timeout 200ms")

    def open_pair(n):
        caller = socket.socket(addresses[n % 2].family)
        caller.settimeout(5)
        caller.connect(addresses[n % 2])
        server = listeners[n % 2].accept()[0]
        server.settimeout(5)
        return caller, server

    def play(n, steps):
        ends = open_pair(n)
        for step in steps.split():
            STEPS[step](*ends)
        return ends

    with layout.caller.entered():
        for _ in range(calls_wanted // 2500):
            unanswered = [play(n, "ask") for n in range(50)]
            for n in range(2400):
                for end in play(n, ENDINGS[n % len(ENDINGS)]):
                    end.close()
            assert {call(layout.caller, nobody) for _ in range(50)} == {REFUSED}
            for caller, server in unanswered:
                with caller, server:
                    assert caller.recv(1000).startswith(b"HTTP/1.1 504")

        wait_for(lambda: in_use(agent) == (0, 0), "every slot to come back")
        assert refusals(agent, "it") == {}
        # No count has gone below zero either: the bulkheads hold exactly as many as before.
        held = [play(0, "") for _ in range(slots)]
        assert call(layout.caller, addresses[0]) == REFUSED
        assert in_use(agent)[0] == len(held)
