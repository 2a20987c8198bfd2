"""What a crash leaves in the kernel: seeing it, removing it, adopting it and replacing it."""

import subprocess

import pytest
from clients import REFUSED, call
from hooks import SHUNT_ALL, SHUNT_TC, pins, programs
from lab import wait_for
from layouts import add_addresses
from operations import config_file


def bpftool(*arguments):
    subprocess.run(["bpftool", *arguments], check=True)


def same_instance(lab, agent, host):
    twin = lab.agent(host)
    twin.instance, twin.env, twin.run_folder = agent.instance, agent.env, agent.run_folder
    return twin


@pytest.mark.parametrize("tc", ["tcx", "clsact"])
def test_status_lists_what_a_crash_left_and_detach_removes_it(net, agent, upstream, tc):
    agent.start(f"--tc {tc} --xdp native --upstream api={upstream.address} --rate 50/s "
                "--upstream pool=10.9.0.0/16:80 --connect-rate 7/s "
                "--upstream watched=10.8.0.1:80 --rate 9/s --mode observe").run("trip api")
    agent.kill()

    status = agent.run("status", check=False)
    assert status.returncode == 1
    listing = status.stdout + status.stderr
    for line in (f"eth0: programs attached (tc: {tc}, xdp: native)", "api: rate 50/s",
                 f"api: {upstream.address} is forced-open", "pool: connect-rate 7/s"):
        assert line in listing
    assert "watched" not in listing
    assert call(net.local, upstream.address) == REFUSED

    agent.run("detach")
    assert programs(net.local) == {}
    assert not pins(agent).exists()
    assert call(net.local, upstream.address) == 200
    agent.run("detach")


def test_detach_leaves_a_running_daemon_alone(net, agent):
    agent.start("--upstream api=192.0.2.2:80")
    assert agent.run("detach", check=False).returncode == 1
    assert programs(net.local) == SHUNT_TC


@pytest.mark.parametrize("tc", ["tcx", "clsact"])
def test_restarts_leave_one_program_per_hook_and_the_trip_in_force(net, agent, upstream, tc):
    options = f"--tc {tc} --xdp generic --upstream api={upstream.address}"
    agent.start(options).run("trip api")
    for _ in range(3):
        agent.kill()
        agent.start(options)
    assert programs(net.local) == SHUNT_ALL
    assert call(net.local, upstream.address) == REFUSED


@pytest.mark.parametrize("first, second", [("clsact", "tcx"), ("tcx", "clsact")])
def test_restart_takes_down_what_it_no_longer_wants(net, agent, first, second):
    agent.start(f"--tc {first} --xdp native -i '*' --upstream api=192.0.2.2:80").kill()
    agent.start(f"--tc {second} --upstream api=192.0.2.2:80")
    assert programs(net.local) == SHUNT_TC
    assert programs(net.local, "lo") == {}


def test_adoption_keeps_prefixes_and_lists_of_callers(net, agent, upstream, family):
    exempt, other = add_addresses(net.local, 2, family)
    prefix = "192.0.2.0/24" if "." in exempt else "[2001:db8:1::]/64"
    options = f"--upstream api={prefix}:{upstream.address.port} --exempt {exempt}"
    agent.start(options).run("trip api")
    agent.kill()
    agent.start(options)
    assert call(net.local, upstream.address, source=exempt) == 200
    assert call(net.local, upstream.address, source=other) == REFUSED

    agent.run(f"set api --exempt {other}")
    assert call(net.local, upstream.address, source=exempt) == REFUSED
    assert call(net.local, upstream.address, source=other) == 200
    dump = ["bpftool", "--json", "map", "dump", "pinned", pins(agent) / "shunt_callers"]
    wait_for(lambda: subprocess.check_output(dump).count(b'"formatted"') == 1, "one list alone")


def swap_a_map(agent):
    (pins(agent) / "shunt_flows").unlink()
    bpftool("map", "create", pins(agent) / "shunt_flows", "type", "array", "key", "4", "value", "8",
            "entries", "1", "name", "shunt_flows")


def lose_a_map(agent):
    (pins(agent) / "shunt_tables").unlink()


@pytest.mark.parametrize("damage, options", [(swap_a_map, ""), (lose_a_map, ""),
                                             (lambda agent: None, "--max-flows 1000")],
                         ids=["layout", "missing", "size"])
def test_pins_that_do_not_fit_are_replaced_with_a_log_line(net, agent, upstream, damage, options):
    agent.start(f"--xdp native --upstream api={upstream.address}").kill()
    damage(agent)
    agent.start(f"{options} --xdp native --upstream api={upstream.address}")
    assert "replacing the pins" in agent.log()
    assert programs(net.local) == SHUNT_ALL
    agent.run("trip api")
    assert call(net.local, upstream.address) == REFUSED


def test_programs_in_another_namespace_are_neither_adopted_nor_harmed(lab, net, agent, upstream):
    agent.start(f"--upstream api={upstream.address}").run("trip api")
    agent.kill()
    result = same_instance(lab, agent, net.remote).run("run", check=False)
    assert result.returncode == 1
    assert "another network namespace" in result.stderr
    assert call(net.local, upstream.address) == REFUSED


def test_pins_of_a_namespace_that_is_gone_are_replaced(lab, net, upstream):
    gone = lab.host("gone")
    crashed = lab.agent(gone).start(f"-i lo --upstream api={upstream.address}")
    crashed.run("trip api")
    crashed.kill()
    gone.close()
    crashed.host = net.local
    crashed.start(f"--upstream api={upstream.address}")
    assert "from another network namespace" in crashed.log()
    assert programs(net.local) == SHUNT_TC


def test_list_of_callers_near_the_limit_can_be_replaced_again_and_again(lab, net, agent, upstream):
    def write(round, *extra):
        listed = [f"10.{round}.{n // 256}.{n % 256}" for n in range(60000)]
        return config_file(lab, {"api": {"targets": upstream.target, "exempt": [*listed, *extra]}})

    agent.start(f"-c {write(0)}").run("trip api")
    agent.kill()
    agent.start(f"-c {write(1)}")
    for round in 2, 3:
        write(round, net.local.ip())
        agent.run("reload")
    assert call(net.local, upstream.address) == 200


def test_a_runtime_change_whose_file_or_fleet_is_gone_does_not_stop_the_next_start(lab, agent):
    circuits = "--upstream a=192.0.2.2:81 --upstream b=192.0.2.2:82 --upstream c=192.0.2.2:83"
    file = lab.folder / "answer.json"
    file.write_text("{}")
    agent.start(f"--fleet unix://{lab.folder}/redis.sock {circuits}")
    for change in f"a --fallback-file {file}", "b --fleet-rate 10/s", "c --rate 10/s":
        agent.run(f"set {change}")
    agent.kill()
    file.unlink()

    agent.start(circuits)

    assert agent.status()["drift"] == ["c: rate is 10/s, not the default"]
    assert all(f"dropped the runtime change to {name}:" in agent.log() for name in "ab")
