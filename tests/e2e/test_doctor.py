"""`shunt doctor` tells what the host can do, and changes nothing."""

import re

from hooks import PROGRAM_XDP, TC_NEXT, XDP_PASS, Neighbour, pins, programs
from lab.agent import SHUNT


def test_doctor_names_drivers_and_other_programs_and_changes_nothing(lab, net, agent):
    net.local.run("ip link add br0 type bridge")
    Neighbour(lab, XDP_PASS, PROGRAM_XDP).attach_xdp(net.local)
    Neighbour(lab, TC_NEXT).attach_tcx(net.local, "ingress")
    Neighbour(lab, TC_NEXT).attach_clsact(net.local, "egress")
    before = programs(net.local)

    report = agent.run("doctor").stdout
    for finding in ("kernel.*Linux", "privileges", "verifier accepts", "bpffs",
                    "eth0.*has native XDP", "br0.*has no native XDP",
                    'xdp has another native program, "neighbour"',
                    'ingress has another tcx program, "neighbour"',
                    "egress has another tc filter at priority 1"):
        assert re.search(finding, report), report
    assert programs(net.local) == before
    assert not pins(agent).exists() and not agent.run_folder.exists()


def test_doctor_knows_the_instances_own_programs(agent):
    agent.start("--xdp native --upstream api=192.0.2.2:80")
    report = agent.run("doctor").stdout
    assert len(re.findall("has this instance's", report)) == 3
    assert "another" not in report


def test_doctor_fails_without_privileges(net, agent):
    result = net.local.run(["setpriv", "--bounding-set=-all", SHUNT, "doctor"], check=False,
                           env=agent.env)
    assert result.returncode == 1
    assert "CAP_BPF" in result.stdout


def test_doctor_warns_of_what_the_relay_would_lack(net, agent):
    result = net.local.run(["setpriv", "--bounding-set=-setuid", SHUNT, "doctor"], env=agent.env)
    assert "the relay also needs CAP_SETUID" in result.stdout
    assert "CAP_SETUID" not in agent.run("doctor").stdout
