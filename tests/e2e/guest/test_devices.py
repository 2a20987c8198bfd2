"""The core behaviours on Debian's kernels, over each kind of device.

An emulated verifier is slow, so the tests of one device share an agent."""

import os
import random
from contextlib import contextmanager

import links
import pytest
from clients import REFUSED, SILENCE, Connection, call, calls, exchange, request
from counters import counts, refusals
from hooks import attached
from lab import IPV4, IPV6, Lab, wait_for
from layouts import Layout
from servers import UdpServer, hang, reply, response

RELEASE = tuple(map(int, os.uname().release.split(".")[:2]))

# How to make the link, the agent's options, and its hooks on the hosts' first interface.
DEFAULT_TC = "tcx" if RELEASE >= (6, 6) else "clsact"
DEVICES = {
    "veth": (Lab.pair, "--tc clsact --xdp native", {"tc": "clsact", "xdp": "native"}),
    "loopback": (links.loopback, "", {"tc": DEFAULT_TC, "xdp": "off"}),
    "vlan": (links.vlan, "", {"tc": DEFAULT_TC}),
    "under-two-vlans": (links.two_vlans, "-i eth0 --xdp generic", None),
    "bond": (links.bond, "", {"tc": DEFAULT_TC}),
    "wireguard": (links.wireguard, "", {"tc": DEFAULT_TC, "xdp": "off"}),
    "virtio": (links.virtio, "--xdp native", {"tc": DEFAULT_TC, "xdp": "native"}),
}


@pytest.fixture(scope="module", params=DEVICES)
def site(request):
    """The hosts, and an agent that runs on the local one."""
    link, options, hooks = DEVICES[request.param]
    with Lab() as lab:
        net = link(lab)
        agent = lab.agent(net.local).start(f"{options} --service spare=:1")
        if hooks:
            assert attached(agent)[net.local.interfaces[0].name].items() >= hooks.items()
        yield net, agent
        assert agent.stop() == 0


@pytest.fixture(params=["upstream", "service"])
def layout(request, site, family):
    net, agent = site
    caller, server = net if request.param == "upstream" else net[::-1]
    yield Layout(caller, server, server.ip(family), agent, request.param)
    print(agent.log())


@contextmanager
def circuit(agent, kind, name, target, settings):
    agent.run(f"add {kind} {name} {target} {settings}")
    try:
        yield
    finally:
        agent.run(f"remove {name}")


def test_calls_pass_fail_time_out_and_are_refused(layout, server, serve, family):
    agent, caller, body = layout.agent, layout.caller, random.randbytes(50_000)
    udp = serve(layout.server_host, UdpServer, ip=layout.server_ip)
    server.routes = {"/echo": lambda peer, request: peer.send(response(200, request.body)),
                     "/fail": reply(500), "/hang": hang}
    with (circuit(agent, layout.kind, "it", server.target,
                  "--breaker on --failures 3 --open-for 60s --timeout 1s --rate 1/h --burst 7"),
          circuit(agent, layout.kind, "udp", udp.target, "--rate 1/h --burst 2")):
        kept_alive = Connection(caller, server.address)
        kept_alive.send(request("/echo", "POST", body))
        assert kept_alive.read().body == body

        assert call(caller, server.address, "/hang") == 504
        assert calls(3, caller, server.address, "/fail") == [500, 500, REFUSED]
        assert kept_alive.get("/refused").reason == "open"
        wait_for(lambda: [peer.ended for peer in server.peers[:2]] == ["reset"] * 2,
                 "the server's ends to be reset")
        agent.run("reset it")
        assert calls(4, caller, server.address) == [200, 200, 200, 429]
        assert [exchange(caller, udp.address, timeout_s=1) for _ in range(3)] == [
            b"ping", b"ping", REFUSED if layout.kind == "upstream" else SILENCE]

        assert b"/refused" not in server.received
        assert counts(agent, "it") == (7, 4, 3)
        assert refusals(agent, "it") == {"open": 2, "rate": 1}
        assert refusals(agent, "udp") == {"rate": 1}


def test_calls_are_steered_to_the_relay(site, serve):
    (net, agent), body = site, random.randbytes(50_000)
    servers = [serve(net.remote, ip=net.remote.ip(family)) for family in (IPV4, IPV6)]
    targets = " ".join(server.target for server in servers)
    with circuit(agent, "upstream", "it", targets, "--cache 1min"):
        wait_for(lambda: agent.status()["relay"]["pid"], "the relay")
        for server in servers:
            server.answer = reply(200, body)

            assert [Connection(net.local, server.address).get().body for _ in "12"] == [body] * 2

            assert len(server.requests) == 1


def test_tc_does_the_work_on_a_bond_that_refuses_xdp_and_through_a_crash(lab, serve):
    net = links.bond(lab, "broadcast")
    server = serve(net.local)
    options = f"-i top --xdp native --service it={server.target}"
    agent = lab.agent(net.local).start(options)
    assert "kernel refused native XDP" in attached(agent)["top"]["xdp_reason"]
    assert call(net.remote, server.address) == 200
    agent.run("trip it")

    agent.kill()
    assert call(net.remote, server.address) == REFUSED
    agent.start(options)
    assert agent.circuit("it")["state"] == "forced-open"

    assert agent.stop() == 0
    assert call(net.remote, server.address) == 200
