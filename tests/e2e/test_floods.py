"""Floods from both CPUs, counted at the receiver."""

import time

import pytest
from clients import Connection, call
from counters import refusals
from lab import IPV4, IPV6
from lab.load import Flood, Sink
from layouts import count_arrivals

pytestmark = pytest.mark.alone

SECONDS = 1.5
REPLY_RATE, REPLY_BURST = 10_000, 2000


def assert_held_to(received, flood, rate, burst):
    allowed = rate * flood.seconds + burst
    assert flood.packets > 1.1 * allowed, "the flood was too weak to test the limit"
    assert received == pytest.approx(allowed, abs=0.01 * allowed + 1)  # tokens are whole


@pytest.mark.parametrize("xdp", ["off", "native"])
@pytest.mark.parametrize("rate, version", [(10, IPV4), (1000, IPV6), (100_000, IPV4)])
def test_a_service_gets_rate_times_time_plus_burst(net, agent, xdp, rate, version):
    sink = Sink(net.local, net.local.address(53, version))
    agent.start(f"--xdp {xdp} --service dns={sink.target} --rate {rate}/s --burst {rate // 2}")

    flood = Flood(net.remote, sink.address, SECONDS).wait()

    assert_held_to(sink.count(), flood, rate, rate // 2)
    assert agent.circuit("dns")["admitted"] == sink.count()
    refused = refusals(agent, "dns")["rate"]
    assert refused + sink.count() == pytest.approx(flood.packets, rel=0.01)
    if xdp == "native":
        assert net.local.interfaces[0].xdp_drops() > 0.9 * refused


def test_an_upstream_gets_rate_times_time_plus_burst(net, agent):
    sink = Sink(net.remote, net.remote.address(53))
    agent.start(f"--upstream dns={sink.target} --rate 20000/s")

    flood = Flood(net.local, sink.address, SECONDS).wait()

    assert_held_to(sink.count(), flood, 20_000, 20_000)


@pytest.mark.parametrize("xdp, limit", [("generic", "--packet-rate 5000/s"),
                                        ("native", "--byte-rate 1MB/s"),
                                        ("off", "--byte-rate 8Mbit/s")])
def test_packet_and_byte_rates_hold(net, agent, xdp, limit):
    sink = Sink(net.local, net.local.address(53))
    agent.start(f"--xdp {xdp} --service dns={sink.target} {limit}")

    flood = Flood(net.remote, sink.address, SECONDS, size=200).wait()

    assert_held_to(sink.count(), flood, 5000, 5000)


@pytest.mark.parametrize("xdp, version", [("off", IPV6), ("native", IPV4)])
def test_a_syn_flood_is_held_to_connect_rate_and_not_mirrored(net, agent, serve, xdp, version):
    service = serve(net.local, ip=net.local.ip(version))
    arrived = count_arrivals(net.local, "tcp flags == syn", "drop")
    mirrored = count_arrivals(net.remote, "meta l4proto tcp", "drop")
    agent.start(f"--xdp {xdp} --service web={service.address} --connect-rate 1000/s")

    flood = Flood(net.remote, service.address, SECONDS, kind="syn").wait()

    assert_held_to(arrived(), flood, 1000, 1000)
    assert REPLY_BURST < mirrored() < 1.01 * (REPLY_RATE * flood.seconds + REPLY_BURST)


def test_forged_syns_fill_no_bulkhead(net, agent, service):
    agent.start(f"--service web={service.address} --max-connections 3 --max-inflight 3 "
                "--client-max-connections 3")

    Flood(net.remote, service.address, 10, kind="syn", source="10.0.0.1", sources=50_000,
          packets=50_000).wait()

    assert agent.circuit("web")["connections"] == 0
    pool = [Connection(net.remote, service.address) for _ in range(3)]
    assert [connection.get().status for connection in pool] == [200] * 3
    assert call(net.remote, service.address) != 200


def test_changing_settings_under_load_does_not_refill_a_bucket(net, agent):
    sink = Sink(net.local, net.local.address(53))
    agent.start(f"--service dns={sink.target} --rate 1000/s")
    flood, changes = Flood(net.remote, sink.address, SECONDS, cpus=1), 0

    while flood.is_running():
        changes += 1
        agent.run(f"set dns --rate {1000 + changes % 2}/s --packet-rate {10**7 + changes}/s")
        time.sleep(0.002)

    assert changes > 20
    assert_held_to(sink.count(), flood.wait(), 1000, 1000)
