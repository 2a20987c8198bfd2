"""Living beside other tools' XDP, TCX and tc programs."""

import socket

import pytest
from clients import REFUSED, call, connect
from hooks import (PROGRAM_XDP, SHUNT_TC, TC_NEXT, TC_PASS, XDP_PASS, Neighbour, attached,
                   programs)
from lab import wait_for
from servers import UdpServer


def assert_enforces(agent, caller, server):
    assert call(caller, server.address) == 200
    agent.run("trip it")
    assert call(caller, server.address) == REFUSED
    agent.run("reset it")


@pytest.mark.parametrize("tc", ["tcx", "clsact"])
def test_it_runs_before_a_program_that_ends_the_chain_which_stays(lab, net, agent, upstream, tc):
    for hook in "ingress", "egress":
        getattr(Neighbour(lab, TC_PASS), f"attach_{tc}")(net.local, hook)
    before = programs(net.local)

    for end in agent.kill, agent.stop, agent.stop:
        agent.start(f"--tc {tc} --upstream it={upstream.address}")
        assert programs(net.local) == {hook: SHUNT_TC[hook] + ["neighbour"] for hook in SHUNT_TC}
        assert_enforces(agent, net.local, upstream)
        end()
    assert programs(net.local) == before


@pytest.mark.parametrize("ours, theirs", [("tcx", "tcx"), ("tcx", "clsact"), ("clsact", "clsact")])
def test_later_programs_see_every_packet_that_it_passes(lab, net, agent, serve, ours, theirs):
    echo = serve(net.remote, UdpServer)
    neighbours = [getattr(Neighbour(lab, TC_NEXT), f"attach_{theirs}")(net.local, hook)
                  for hook in ("ingress", "egress")]
    agent.start(f"--tc {ours} --upstream it={echo.target} --rate 1000/s")
    before = [neighbour.packets for neighbour in neighbours]
    with connect(net.local, echo.address, socket.SOCK_DGRAM) as sock:
        for _ in range(200):
            sock.send(b"ping")
            sock.recv(4)
    assert agent.circuit("it")["admitted"] == 200
    for neighbour, count in zip(neighbours, before):
        assert neighbour.packets - count >= 200


def test_another_tool_can_add_its_usual_filter_later(lab, net, agent, upstream):
    agent.start(f"--tc clsact --upstream it={upstream.address}")
    Neighbour(lab, TC_NEXT).attach_clsact(net.local, "egress")
    assert_enforces(agent, net.local, upstream)
    agent.stop()
    assert programs(net.local) == {"egress": ["neighbour"]}


def test_filter_of_another_kind_keeps_the_first_priority_with_a_warning(net, agent, upstream):
    def filters():
        return net.local.run("tc filter show dev eth0 egress").stdout

    net.local.run("tc qdisc add dev eth0 clsact")
    net.local.run("tc filter add dev eth0 egress pref 1 protocol ip bpf bytecode '1,6 0 0 0'")
    before = filters()
    agent.start(f"--tc clsact --upstream it={upstream.address}")
    assert any("priority 1" in warning for warning in agent.status()["warnings"])
    assert_enforces(agent, net.local, upstream)
    agent.stop()
    assert filters() == before


def test_device_that_refuses_is_reported_and_taken_once_it_can_be(net, agent):
    net.local.run("tc qdisc add dev eth0 ingress")
    agent.start("--tc clsact --service web=:80")
    assert attached(agent)["eth0"]["tc"] == "off"
    assert any("ingress qdisc" in warning for warning in agent.status()["warnings"])
    net.local.run("tc qdisc delete dev eth0 ingress")
    wait_for(lambda: attached(agent)["eth0"]["tc"] == "clsact", "the device to be taken")


@pytest.mark.parametrize("mode, words", [("native", "already attached"),
                                         ("generic", "can't be active at the same time")])
def test_taken_xdp_hook_is_left_alone_and_tc_does_the_work(lab, net, agent, service, mode, words):
    neighbour = Neighbour(lab, XDP_PASS, PROGRAM_XDP).attach_xdp(net.local)
    agent.start(f"--xdp {mode} --service it={service.address}")
    assert attached(agent)["eth0"]["xdp"] == "off"
    assert words in attached(agent)["eth0"]["xdp_reason"]
    assert_enforces(agent, net.remote, service)
    agent.stop()
    assert programs(net.local) == {"xdp": ["neighbour"]}
    assert neighbour.packets > 0


def test_driver_that_refuses_native_xdp_is_quoted_and_tc_does_the_work(net, agent, serve):
    net.local.configure("link add br0 type bridge", "address flush dev eth0",
                        "link set eth0 master br0", "address add 192.0.2.1/24 dev br0",
                        "link set br0 up")
    server = serve(net.local)
    agent.start(f"-i br0 --xdp native --service it={server.address}")
    assert attached(agent)["br0"]["xdp"] == "off"
    assert "does not support XDP in native mode" in attached(agent)["br0"]["xdp_reason"]
    assert_enforces(agent, net.remote, server)


@pytest.mark.parametrize("tc", ["tcx", "clsact"])
def test_two_instances_share_a_device(lab, net, serve, tc):
    servers = [serve(net.remote), serve(net.remote)]
    first, second = (lab.agent(net.local).start(f"--tc {tc} --upstream it={server.address}")
                     for server in servers)
    assert_enforces(first, net.local, servers[0])
    first.kill()
    first.run("detach")
    assert programs(net.local) == SHUNT_TC
    assert_enforces(second, net.local, servers[1])
