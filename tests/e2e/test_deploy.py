"""The layouts of docs/deploy.md, built from bridges, routes and NAT rules."""

from types import SimpleNamespace

import pytest
from clients import REFUSED, Connection, call, calls
from hooks import attached
from lab import Address, Interface, wait_for
from servers import reply

CLUSTER_IP = Address("10.96.0.10", 80)


def plug(lab, node, name, ip):
    """A container whose eth0 is the other end of the node's device `name`."""
    container = lab.host(name)
    container.interfaces.append(Interface(container, "eth0", ip, ""))
    node.configure(f"link add name {name} type veth peer name eth0 netns {container.path}",
                   f"link set dev {name} up")
    container.configure(f"address add {ip}/24 dev eth0", "link set eth0 up")
    wait_for(lambda: "fe80" in container.run("ip -6 address show eth0").stdout, f"{name} to be up")
    return container


def bridged(lab, node, name, ip):
    container = plug(lab, node, name, ip)
    node.run(f"ip link set dev {name} master docker0")
    container.run("ip route add default via 172.17.0.1")
    return container


def routed(lab, node, name, ip):
    """A pod as Calico makes them: no bridge, a route to each, and proxy ARP."""
    pod = plug(lab, node, name, ip)
    node.sysctl(f"net.ipv4.conf.{name}.proxy_arp", 1)
    node.sysctl(f"net.ipv4.neigh.{name}.proxy_delay", 0)
    node.run(f"ip route add {ip} dev {name}")
    pod.run("ip route add default dev eth0")
    return pod


def translate(node, pods, dnat):
    node.sysctl("net.ipv4.ip_forward", 1)
    node.nft(f"""table ip nat {{
        chain in {{ type nat hook prerouting priority dstnat; {dnat}; }}
        chain local {{ type nat hook output priority -100; {dnat}; }}
        chain out {{ type nat hook postrouting priority srcnat;
                     ip saddr {pods} oifname eth0 masquerade; }}
    }}""")


@pytest.fixture
def docker(lab, net, serve):
    """`net.local` runs two containers, and publishes the second's port 80 as 8080."""
    net.local.configure("link add docker0 type bridge", "address add 172.17.0.1/24 dev docker0",
                        "link set docker0 up")
    app, web = (bridged(lab, net.local, f"veth{n}", f"172.17.0.{n}") for n in (2, 3))
    translate(net.local, "172.17.0.0/24", "ip daddr 192.0.2.1 tcp dport 8080 dnat to 172.17.0.3:80")
    return SimpleNamespace(app=app, web=serve(web, port=80), published=net.local.address(8080))


@pytest.fixture
def cluster(lab, net, serve):
    """`net.local` is a node with a calling pod, and a Service with a pod here and one afar."""
    caller, pod = (routed(lab, net.local, f"cali{n}", f"10.244.0.{n}") for n in (2, 3))
    net.remote.run("ip address add 10.244.1.3/32 dev lo")
    translate(net.local, "10.244.0.0/24 ip daddr != 10.244.0.0/16",
              f"ip daddr {CLUSTER_IP.ip} tcp dport 80 dnat to numgen inc mod 2 "
              "map { 0: 10.244.0.3, 1: 10.244.1.3 } : 8080")
    return SimpleNamespace(caller=caller, near=serve(pod, port=8080),
                           far=serve(net.remote, ip="10.244.1.3", port=8080))


def assert_breaker_works(agent, caller, server, dialled=None):
    """Three failures reach the server, once each; then new and open connections are refused."""
    dialled = dialled or server.address
    with Connection(caller, dialled) as kept:
        assert kept.get().status == 200
        server.answer = reply(500)
        assert calls(5, caller, dialled) == [500] * 3 + [REFUSED] * 2
        assert kept.get().reason == "open"
    assert len(server.requests) == 4
    circuit = agent.circuit("it")
    assert (circuit["admitted"], circuit["succeeded"], circuit["failed"]) == (4, 1, 3)


def never_matched(agent):
    return any("never matched" in warning for warning in agent.status()["warnings"])


@pytest.mark.parametrize("masquerade", [False, True], ids=["routing", "masquerading"])
def test_gateway_protects_the_hosts_behind_it(lab, gateway, serve, masquerade):
    if masquerade:
        gateway.masquerade()
    server = serve(gateway.server)
    agent = lab.agent(gateway.router).start(f"--upstream it={server.address} --failures 3")
    assert_breaker_works(agent, gateway.client, server)


def test_container_calls_out_through_masquerade(agent, docker, upstream):
    agent.start(f"--upstream it={upstream.address} --failures 3")
    assert_breaker_works(agent, docker.app, upstream)


def test_callers_can_tell_containers_apart_on_the_bridge(net, agent, docker, upstream):
    agent.start(f"-i docker0 --upstream it={upstream.address} --callers 172.17.0.2").run("trip it")
    assert call(docker.app, upstream.address) == REFUSED
    assert call(docker.web.host, upstream.address) == 200


def test_container_calls_its_neighbour_on_the_bridge(agent, docker):
    agent.start(f"--upstream it={docker.web.address} --failures 3")
    assert set(attached(agent)) == {"docker0", "veth2", "veth3"}
    assert_breaker_works(agent, docker.app, docker.web)


def test_host_calls_a_container_and_is_charged_once(net, agent, docker):
    agent.start(f"--upstream it={docker.web.address} --failures 3")
    assert_breaker_works(agent, net.local, docker.web, docker.published)


def test_published_port_is_a_service_at_the_hosts_address(net, agent, docker):
    agent.start("--service it=:8080 --rate 1/min --burst 2")
    assert calls(3, net.remote, docker.published) == [200, 200, 429]
    assert len(docker.web.requests) == 2


def test_container_that_starts_later_is_covered(lab, net, agent, docker, serve):
    agent.start("--upstream it=172.17.0.0/24:80 --failures 3")
    late = serve(bridged(lab, net.local, "veth4", "172.17.0.4"), port=80)
    wait_for(lambda: "veth4" in attached(agent), "the new port")
    assert_breaker_works(agent, docker.app, late)


def test_pod_addresses_give_each_pod_behind_a_service_its_breaker(agent, cluster):
    agent.start("--upstream it=10.244.0.0/16:8080 --failures 3")
    cluster.near.answer = reply(500)
    assert calls(10, cluster.caller, CLUSTER_IP) == [500, 200] * 3 + [REFUSED, 200] * 2
    assert {endpoint["address"]: endpoint["state"] for endpoint in agent.circuit("it")["endpoints"]
            if "/" not in endpoint["address"]} == {"10.244.0.3:8080": "open",
                                                   "10.244.1.3:8080": "closed"}


def test_cluster_ip_never_matches_after_nat_and_status_says_so(agent, cluster):
    agent.start(f"--upstream it={CLUSTER_IP}").run("trip it")
    assert calls(2, cluster.caller, CLUSTER_IP) == [200, 200]
    wait_for(lambda: never_matched(agent), "the warning")


def test_cluster_ip_matches_on_the_pods_own_devices(agent, cluster):
    agent.start(f"-i 'cali*' --upstream it={CLUSTER_IP} --failures 3")
    cluster.near.answer = cluster.far.answer = reply(500)
    assert calls(5, cluster.caller, CLUSTER_IP) == [500] * 3 + [REFUSED] * 2
    assert not never_matched(agent)
