"""Limits for each source address."""

import socket
import time

import pytest
from clients import REFUSED, SILENCE, Connection, call, calls, connect, exchange
from counters import refusals
from lab import IPV4, IPV6, wait_for
from lab.load import Flood
from layouts import add_addresses, count_arrivals
from servers import UdpServer

# By IP version: how nftables names a source, and where the clients of a crowd are.
SOURCE = {IPV4: "ip saddr", IPV6: "ip6 saddr"}
POLITE = {IPV4: "203.0.113.0/24", IPV6: "2001:db8:ffff::/48"}
FIRST_STRANGER = {IPV4: "10.0.0.1", IPV6: "2001:db8:1000::1"}


@pytest.mark.parametrize("limit, refusal", [("client-", 429), ("client-connect-", REFUSED)])
def test_each_client_has_its_own_calls_and_connects(layout, server, family, limit, refusal):
    agent = layout.start(server, f"--{limit}rate 1/min --{limit}burst 3")

    for source in add_addresses(layout.caller, 2, family):
        assert calls(5, layout.caller, server.address, source=source) == [200] * 3 + [refusal] * 2

    assert refusals(agent, "it") == {f"{limit}rate": 4}


@pytest.mark.parametrize("limit, settings", [
    ("client-packet-rate", "1/min --client-packet-burst 3"),
    ("client-byte-rate", "1B/s --client-byte-burst 3kB"),
])
def test_each_client_has_its_own_packets_and_bytes(layout, serve, family, limit, settings):
    server, datagram = serve(layout.server_host, UdpServer), bytes(1000)
    agent = layout.start(server, f"--{limit} {settings}")

    for source in add_addresses(layout.caller, 2, family):
        for _ in range(3):
            assert exchange(layout.caller, server.address, datagram, source=source) == datagram
        assert exchange(layout.caller, server.address, source=source, timeout_s=0.1) == SILENCE

    assert refusals(agent, "it") == {limit: 2}


def test_each_client_has_its_own_connections(layout, server, family):
    agent = layout.start(server, "--client-max-connections 2")
    greedy, other = add_addresses(layout.caller, 2, family)
    held = [Connection(layout.caller, server.address, greedy) for _ in range(2)]

    assert call(layout.caller, server.address, source=greedy) == REFUSED
    assert call(layout.caller, server.address, source=other) == 200
    assert refusals(agent, "it") == {"client-max-connections": 1}

    held[0].close()
    wait_for(lambda: call(layout.caller, server.address, source=greedy) == 200, "a free slot")


def test_an_ipv6_client_is_a_whole_64(net, agent, serve):
    service = serve(net.local, ip=net.local.ip(IPV6))
    neighbours = ["2001:db8:f::1", "2001:db8:f::2"]
    net.remote.configure(*(f"address add {ip} dev lo nodad" for ip in neighbours))
    for ip in neighbours:
        net.remote.wait_for_address(ip)
    agent.start(f"--service web={service.address} --client-rate 1/min --client-burst 2")

    outcomes = [call(net.remote, service.address, source=ip) for ip in neighbours * 2]

    assert outcomes == [200, 200, 429, 429]


def test_a_refused_client_spends_none_of_the_shared_rate(net, agent, service):
    agent.start(f"--service web={service.address} --rate 1/min --burst 4 "
                "--client-rate 1/min --client-burst 2")
    abuser, polite = add_addresses(net.remote, 2, IPV4)

    assert calls(20, net.remote, service.address, source=abuser).count(200) == 2
    assert calls(2, net.remote, service.address, source=polite) == [200, 200]


def test_proxies_skip_client_limits_but_not_shared_ones(net, agent, service, family):
    proxy, client = add_addresses(net.remote, 2, family)
    agent.start(f"--service web={service.address} --proxies {proxy} --rate 1/min --burst 6 "
                "--client-rate 1/min --client-burst 1")

    assert calls(2, net.remote, service.address, source=client) == [200, 429]
    assert calls(6, net.remote, service.address, source=proxy) == [200] * 5 + [429]
    assert refusals(agent, "web") == {"client-rate": 1, "rate": 1}


def test_status_lists_the_most_refused_sources(net, agent, service):
    agent.start(f"--service web={service.address} --client-rate 1/min --client-burst 1")
    polite, pushy, abuser = add_addresses(net.remote, 3, IPV4)

    for source, count in (polite, 1), (pushy, 3), (abuser, 10):
        calls(count, net.remote, service.address, source=source)

    assert agent.circuit("web")["most_refused"] == [{"source": abuser, "refused": 9},
                                                    {"source": pushy, "refused": 2}]
    assert abuser in agent.run("status web").stdout


@pytest.mark.alone
@pytest.mark.parametrize("version, xdp", [(IPV4, "native"), (IPV6, "off")])
def test_an_abuser_and_a_million_sources_cost_polite_clients_nothing(net, agent, version, xdp):
    rate, address = 100, net.local.address(53, version)
    polite = [connect(net.remote, address, socket.SOCK_DGRAM, source)
              for source in add_addresses(net.remote, 100, version)]
    from_polite = count_arrivals(net.local, f"udp dport 53 {SOURCE[version]} {POLITE[version]}",
                                 "drop")
    from_abuser = count_arrivals(
        net.local, f"udp dport 53 {SOURCE[version]} {net.remote.ip(version)}", "drop")
    from_strangers = count_arrivals(net.local, "udp dport 53", "drop")
    agent.start(f"--xdp {xdp} --service dns={address}/udp --client-rate {rate}/s")

    strangers = Flood(net.remote, address, 60, source=FIRST_STRANGER[version], sources=10**6,
                      packets=10**6, cpus=1)
    abuser, sent = Flood(net.remote, address, 3, cpus=1), 0
    while strangers.is_running() or abuser.is_running():
        sent += sum(sock.send(b"?") for sock in polite)
        time.sleep(2 / rate)

    assert strangers.wait().packets == 10**6
    assert from_strangers() > 0.9 * 10**6
    assert from_polite() >= 0.99 * sent
    assert from_abuser() == pytest.approx(rate * abuser.wait().seconds + rate, rel=0.05)


@pytest.mark.alone
def test_the_total_holds_with_far_more_sources_than_the_table(net, agent):
    address = net.local.address(53)
    arrived = count_arrivals(net.local, "udp dport 53", "drop")
    agent.start(f"--service dns={address}/udp --client-rate 10/s --rate 10000/s")

    flood = Flood(net.remote, address, 2, source=FIRST_STRANGER[IPV4], sources=10**7).wait()

    assert arrived() == pytest.approx(10_000 * flood.seconds + 10_000, rel=0.01)
