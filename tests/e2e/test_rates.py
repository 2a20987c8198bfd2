"""Token buckets on calls, connections, packets and bytes."""

import time

import pytest
from clients import REFUSED, Connection, call, calls, connect, exchange, outcome
from counters import refusals
from lab import wait_for
from servers import TcpServer, UdpServer, hang


def test_new_and_kept_alive_requests_share_one_bucket(layout, server, family):
    agent = layout.start(server, "--rate 1/min --burst 5")
    kept_alive = Connection(layout.caller, server.address)

    assert [kept_alive.get().status for _ in range(3)] == [200] * 3
    assert calls(3, layout.caller, server.address) == [200, 200, 429]
    assert kept_alive.get().status == 429

    assert len(server.requests) == 5
    assert refusals(agent, "it") == {"rate": 2}


@pytest.mark.alone
def test_the_burst_is_a_seconds_worth_and_then_the_bucket_refills(layout, server):
    layout.start(server, "--rate 20/s")
    start_s, admitted = time.monotonic(), 0

    while (elapsed_s := time.monotonic() - start_s) < 1:
        admitted += call(layout.caller, server.address) == 200
        time.sleep(0.002)

    assert admitted == pytest.approx(20 + 20 * elapsed_s, abs=2)


def test_connect_rate_spares_open_connections(layout, server, family):
    agent = layout.start(server, "--connect-rate 1/min --connect-burst 2")
    pool = [Connection(layout.caller, server.address) for _ in range(2)]

    assert calls(3, layout.caller, server.address) == [REFUSED] * 3

    assert [connection.get().status for connection in pool * 5] == [200] * 10
    assert refusals(agent, "it") == {"connect-rate": 3}


def test_rate_counts_connections_where_requests_cannot_be_seen(layout, serve):
    def talk():
        sock = connect(layout.caller, server.address)
        return [sock.send(b"\0\1binary") and sock.recv(100) for _ in range(3)]

    server = serve(layout.server_host, TcpServer)
    layout.start(server, "--rate 1/min --burst 2")

    assert [outcome(talk) for _ in range(3)] == [[b"\0\1binary"] * 3] * 2 + [REFUSED]


def test_limits_belong_to_the_circuit_and_not_to_its_endpoints(net, agent, serve):
    pool = [serve(net.remote), serve(net.remote)]
    agent.start(f"--upstream api={pool[0].address},{pool[1].address} --rate 1/min --burst 3")

    assert [call(net.local, server.address) for server in pool * 3] == [200] * 3 + [429] * 3


def test_a_packet_larger_than_the_burst_is_not_starved(layout, serve):
    server, datagram = serve(layout.server_host, UdpServer), bytes(1200)
    agent = layout.start(server, "--byte-rate 4kB/s --byte-burst 100B")
    start_s = time.monotonic()

    while len(server.datagrams) < 4 and time.monotonic() < start_s + 5:
        exchange(layout.caller, server.address, datagram, timeout_s=0.02)

    assert len(server.datagrams) == 4
    assert time.monotonic() - start_s > (3 * len(datagram) - 100) / 4000
    assert set(refusals(agent, "it")) == {"byte-rate"}


@pytest.mark.alone
@pytest.mark.parametrize("offloads", [True, False], ids=["offloads", "no-offloads"])
def test_bulk_tcp_gets_most_of_a_byte_rate_and_no_more(layout, serve, offloads):
    rate, burst, largest_packet = 10e6, 10e6, 70_000
    for host in layout.caller, layout.server_host:
        host.interfaces[0].set_offloads(offloads)
    server = serve(layout.server_host, TcpServer)
    server.talk = lambda peer: hang(peer, None)
    layout.start(server, "--byte-rate 10MB/s")
    sock, total = connect(layout.caller, server.address, timeout_s=20), 35_000_000
    start_s = time.monotonic()

    sock.sendall(bytes(total))
    wait_for(lambda: len(server.peers[0].received) == total, "the last byte")

    earned = rate * (time.monotonic() - start_s)
    assert 0.8 * earned < total - burst < earned + largest_packet
