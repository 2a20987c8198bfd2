"""Starting and stopping: what is attached and pinned, and what a failed start says."""

import json
import subprocess

import pytest
from clients import REFUSED, call, calls
from hooks import SHUNT_ALL, SHUNT_TC, attached, pins, programs
from lab import wait_for
from lab.agent import SHUNT

TARGET = "--upstream api=192.0.2.2:80"


def failed_start(agent, options, wrapper=()):
    """The exit status and the one line of a start that must fail and leave nothing."""
    result = agent.host.run([*wrapper, SHUNT, "run", *options.split()], check=False, env=agent.env)
    lines = [line for line in result.stderr.splitlines() if "attached with" not in line]
    assert len(lines) == 1, result.stderr
    assert programs(agent.host) == {}
    assert not pins(agent).exists()
    return result.returncode, lines[0]


@pytest.mark.parametrize("xdp", ["native", "generic"])
@pytest.mark.parametrize("tc", ["tcx", "clsact"])
def test_programs_enforce_until_a_clean_stop_removes_them(net, agent, upstream, tc, xdp):
    agent.start(f"--tc {tc} --xdp {xdp} --upstream api={upstream.address}")
    assert programs(net.local) == SHUNT_ALL
    assert attached(agent)["eth0"].items() >= {"tc": tc, "xdp": xdp}.items()
    assert call(net.local, upstream.address) == 200
    agent.run("trip api")
    assert call(net.local, upstream.address) == REFUSED

    assert agent.stop() == 0
    assert programs(net.local) == {}
    assert not pins(agent).exists()
    assert call(net.local, upstream.address) == 200


def test_bpftool_shows_each_endpoint_in_the_pinned_maps(net, agent, upstream):
    def records():
        dump = subprocess.run(["bpftool", "map", "dump", "pinned", pins(agent) / "shunt_status"],
                              capture_output=True, check=True)
        return {item["key"]["endpoint"]: item["value"] for item in json.loads(dump.stdout)}

    agent.start(f"--upstream api={upstream.address}")
    assert all(pin.name.startswith("shunt_") for pin in pins(agent).iterdir() if pin.is_file())
    calls(3, net.local, upstream.address)
    wait_for(lambda: records()[str(upstream.address)]["succeeded"] == 3, "the record")
    assert records()[str(upstream.address)].items() >= {"circuit": "api", "state": "closed"}.items()
    agent.run("add upstream other 192.0.2.9:80")
    agent.run("remove api")
    assert str(upstream.address) not in records()


def test_misspelt_interface_gets_a_suggestion(agent):
    status, line = failed_start(agent, f"-i eht0 {TARGET}")
    assert status == 2
    assert 'did you mean "eth0"' in line


@pytest.mark.parametrize("dropped, named", [
    ("-bpf,-sys_admin", "CAP_BPF"), ("-perfmon,-sys_admin", "CAP_PERFMON"),
    ("-net_admin", "CAP_NET_ADMIN"), ("-net_raw", "CAP_NET_RAW")])
def test_missing_capability_is_named(agent, dropped, named):
    status, line = failed_start(agent, TARGET, ["setpriv", f"--bounding-set={dropped}"])
    assert status == 1
    assert f"({named})" in line and "sudo" in line


def test_old_kernel_is_named(agent):
    status, line = failed_start(agent, TARGET, ["setarch", "--uname-2.6"])
    assert status == 1
    assert "Linux 2.6" in line and "6.1 or later" in line


def test_named_device_that_refuses_undoes_the_whole_start(net, agent):
    net.local.run("tc qdisc add dev eth0 ingress")
    status, line = failed_start(agent, f"--tc clsact -i lo -i eth0 {TARGET}")
    assert status == 1
    assert "cannot attach to eth0" in line and "ingress qdisc" in line
    assert programs(net.local, "lo") == {}
    assert "qdisc ingress" in net.local.run("tc qdisc show dev eth0").stdout


def test_without_bpffs_it_enforces_and_warns(net, agent, upstream):
    hide_bpffs = ["unshare", "--mount", "sh", "-c",
                  'mount -t tmpfs -o ro none /sys/fs && exec "$@"', "sh"]
    agent.start(f"--upstream api={upstream.address}", wrapper=hide_bpffs)
    agent.run("trip api")
    assert call(net.local, upstream.address) == REFUSED
    assert any("not outlive a crash" in warning for warning in agent.status()["warnings"])
    agent.kill()
    wait_for(lambda: call(net.local, upstream.address) == 200, "the unpinned links to go")


def test_auto_xdp_follows_the_circuits_and_says_why(net, agent):
    def reason(device):
        assert attached(agent)[device]["xdp"] == "off"
        return attached(agent)[device]["xdp_reason"]

    agent.start("--service web=:80")
    assert "no circuit drops" in reason("eth0")
    agent.run("set web --packet-rate 1000/s")
    assert "veth" in reason("eth0")
    assert "loopback" in reason("lo")
    assert programs(net.local) == SHUNT_TC
    assert programs(net.local, "lo") == {"egress": ["shunt_egress"]}


def test_auto_xdp_comes_and_goes_on_a_driver_that_takes_it(net, agent):
    net.local.configure("tuntap add tap0 mode tap", "link set tap0 up")
    agent.start("--service web=:80")
    agent.run("set web --refuse drop")
    assert programs(net.local, "tap0") == SHUNT_ALL
    assert attached(agent)["tap0"]["xdp"] == "native"
    agent.run("set web --mode observe")
    assert programs(net.local, "tap0") == SHUNT_TC
