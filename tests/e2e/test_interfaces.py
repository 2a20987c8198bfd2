"""Finding the devices that the targets' traffic uses, and following them as they change."""

import signal

import pytest
from clients import REFUSED, call
from hooks import SHUNT_ALL, SHUNT_TC, attached, programs
from lab import IPV6, Address, wait_for


def add_devices(host, *names):
    """Veths that lead nowhere; the other ends stay down."""
    for name in names:
        host.configure(f"link add name {name} type veth peer name peer-{name}",
                       f"link set dev {name} up")


def wait_for_devices(agent, *names):
    wait_for(lambda: set(attached(agent)) == set(names), f"programs on exactly {names}")


@pytest.mark.parametrize("target, devices", [
    ("192.0.2.2:80", {"eth0"}), ("[2001:db8:9::1]:80", {"eth0"}), ("127.0.0.1:80", {"lo"}),
    ("192.0.2.1:80", {"lo"}), ("[::1]:80", {"lo"}), ("10.1.0.1:80", {"one"}),
    ("10.2.0.1:80", {"one", "two"}), ("10.3.0.1:80", {"eth0", "two"}),
    ("10.0.0.0/15:80", {"eth0", "one"})])
def test_upstream_gets_the_devices_of_its_routes(net, agent, target, devices):
    add_devices(net.local, "one", "two", "unused")
    net.local.configure("route add 10.1.0.0/16 dev one", "route add 10.3.0.0/16 dev two table 7",
                        "route add 10.2.0.0/16 nexthop dev one nexthop dev two")
    assert set(attached(agent.start(f"--upstream api={target}"))) == devices


@pytest.mark.parametrize("options", ["--service web=192.0.2.1:80", ""],
                         ids=["service", "discovery"])
def test_services_and_discovery_get_every_device_that_is_up(net, agent, options):
    assert set(attached(agent.start(options))) == {"lo", "eth0"}
    add_devices(net.local, "late")
    wait_for_devices(agent, "lo", "eth0", "late")
    net.local.run("ip link delete late")
    wait_for_devices(agent, "lo", "eth0")


def test_devices_change_with_the_circuits(net, agent):
    agent.start("--upstream api=192.0.2.2:80")
    agent.run("add upstream cache 127.0.0.1:6379")
    assert set(attached(agent)) == {"lo", "eth0"}
    agent.run("remove api")
    assert set(attached(agent)) == {"lo"}
    wait_for(lambda: programs(net.local) == {}, "the programs to go")


def test_dropping_for_an_upstream_adds_the_gateways_other_side(lab, gateway):
    agent = lab.agent(gateway.router).start(f"--upstream api={gateway.server.address(80)}")
    assert set(attached(agent)) == {"eth1"}
    agent.run("set api --refuse drop")
    assert set(attached(agent)) == {"eth0", "eth1"}


def test_trip_follows_a_route_to_another_device(lab, net, agent, serve, family):
    ip = "2001:db8:9::1" if family == IPV6 else "10.9.0.1"
    _, far = lab.link(*net)
    net.remote.run(f"ip address add {ip} dev lo")
    net.remote.wait_for_address(ip)
    server = serve(net.remote, ip=ip)
    agent.start(f"--upstream api={server.address}").run("trip api")

    net.local.run(f"ip route add {ip} via {far.ip(family)}")
    wait_for_devices(agent, "eth1")
    assert call(net.local, server.address) == REFUSED
    net.local.run("ip link set eth1 down")
    wait_for(lambda: "eth0" in attached(agent), "the default route to count again")
    assert call(net.local, server.address) == REFUSED


def test_target_with_no_route_is_pointed_out_until_it_has_one(lab):
    host = lab.host("alone")
    agent = lab.agent(host).start("--upstream api=10.9.0.1:80")
    assert any("no route" in warning for warning in agent.status()["warnings"])
    add_devices(host, "late")
    host.run("ip route add default dev late")
    wait_for_devices(agent, "late")
    assert not any("no route" in warning for warning in agent.status()["warnings"])


def test_glob_waits_for_its_devices(net, agent):
    agent.start("-i 'wan*' --upstream api=192.0.2.2:80")
    assert any('"wan*"' in warning for warning in agent.status()["warnings"])
    add_devices(net.local, "wan0", "lan0")
    wait_for_devices(agent, "wan0")
    net.local.configure("link set wan0 down", "link set wan0 name old0")
    wait_for_devices(agent)
    wait_for(lambda: programs(net.local, "old0") == {}, "the programs to go")


@pytest.mark.parametrize("tc", ["tcx", "clsact"])
def test_recreated_device_is_reattached_and_reported(lab, net, agent, tc):
    agent.start(f"--tc {tc} -i eth0 --upstream api=198.51.100.2:80").run("trip api")
    net.local.run("ip link delete eth0")
    for host in net:
        host.interfaces.clear()
    lab.link(*net)
    wait_for(lambda: attached(agent).get("eth0", {}).get("reattached") == 1, "the report")
    assert programs(net.local) == SHUNT_TC
    assert call(net.local, Address("198.51.100.2", 80)) == REFUSED
    assert agent.circuit("api")["refused"]["open"] == 1
    assert "eth0: the device was recreated" in agent.log()


def test_device_recreated_under_its_old_index_is_reattached(net, agent):
    create = "link add name wan0 index 77 type veth peer name wan0-peer"
    net.local.configure(create)
    agent.start("-i wan0 --xdp native --upstream api=192.0.2.2:80")
    agent.process.send_signal(signal.SIGSTOP)
    net.local.configure("link delete wan0", create)
    agent.process.send_signal(signal.SIGCONT)
    wait_for(lambda: attached(agent)["wan0"]["reattached"] == 1, "the report")
    assert programs(net.local, "wan0") == SHUNT_ALL


@pytest.mark.parametrize("deletion", ["qdisc delete dev eth0 clsact",
                                      "filter delete dev eth0 egress"])
def test_deleted_qdisc_or_filter_is_reattached_and_reported(net, agent, upstream, deletion):
    agent.start(f"--tc clsact --upstream api={upstream.address}").run("trip api")
    net.local.run(f"tc {deletion}")
    wait_for(lambda: attached(agent)["eth0"]["reattached"] == 1, "the report")
    assert programs(net.local) == SHUNT_TC
    assert call(net.local, upstream.address) == REFUSED
    assert "was deleted" in agent.log()


def test_change_is_found_although_its_notice_was_lost(net, agent):
    add_devices(net.local, "one")
    agent.start("--upstream api=10.9.0.1:80")
    agent.process.send_signal(signal.SIGSTOP)
    net.local.configure(*(f"route add 172.16.{n // 256}.{n % 256} dev eth0" for n in range(5000)),
                        "route add 10.9.0.1 dev one")
    agent.process.send_signal(signal.SIGCONT)
    wait_for_devices(agent, "one")
