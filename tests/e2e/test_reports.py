"""`shunt report`, and the socket that allows nothing else."""

import json
import shutil
import socket
import time

import pytest
from clients import REFUSED, call, calls
from counters import assert_opened, counts
from lab.agent import SHUNT
from operations import states

GROUP = 54321


def test_reports_open_and_close_a_breaker(net, agent, upstream):
    agent.start(f"--upstream api={upstream.target} --failures 3 --open-for 1s --probes 2")
    for report in "failed --count 2", "ok", "failed", "failed":
        agent.run(f"report api {report}")
    assert call(net.local, upstream.address) == 200

    agent.run("report api failed")

    assert call(net.local, upstream.address) == REFUSED
    assert_opened(agent, "api", "3 failures reported in a row")
    assert counts(agent, "api") == (1, 2, 5)
    agent.wait_for_state("api", "half-open")
    agent.run("report api failed")
    assert_opened(agent, "api", "a probe was reported to have failed")
    agent.wait_for_state("api", "half-open")
    agent.run("report api ok --count 2")
    assert agent.circuit("api")["state"] == "closed"


def test_calls_that_look_healthy_do_not_dilute_reports(net, agent, upstream):
    agent.start(f"--upstream api={upstream.target} --failures off --open-for 1min")
    calls(50, net.local, upstream.address)
    agent.run("report api ok --count 10")
    agent.run("report api failed --count 9")
    assert agent.circuit("api")["state"] == "closed"
    agent.run("report api failed")
    assert_opened(agent, "api", "10 of 20 calls reported within 10s failed")


def test_failures_reported_far_apart_are_not_in_a_row(agent):
    agent.start("--upstream api=192.0.2.2:1 --window 100ms")
    agent.run("report api failed --count 4")
    time.sleep(0.2)
    agent.run("report api failed --count 4")
    assert agent.circuit("api")["state"] == "closed"


def test_a_report_goes_to_the_endpoint_named_or_else_to_all(agent):
    agent.start("--upstream api=192.0.2.2:1,[2001:db8:1::2]:1,192.0.2.2:2/udp --open-for 1min")
    agent.run("report api failed --count 5 --endpoint 192.0.2.2:2/udp")
    assert states(agent, "api") == {"192.0.2.2:1": "closed", "192.0.2.2:2/udp": "open",
                                    "[2001:db8:1::2]:1": "closed"}
    agent.run("report api failed --count 5")
    assert (agent.circuit("api")["state"], counts(agent, "api")) == ("open", (0, 0, 10))


@pytest.mark.parametrize("settings, command, state", [
    ("--breaker off", "status", "closed"), ("--max-open 50%", "status", "closed"),
    ("", "bypass api", "forced-closed")])
def test_reports_open_nothing_that_failures_would_not(agent, settings, command, state):
    agent.start(f"--upstream api=192.0.2.2:1 {settings}").run(command)
    agent.run("report api failed --count 100")
    assert agent.circuit("api")["state"] == state


def test_mistakes_are_explained_and_count_nothing(agent):
    agent.start("--upstream api=192.0.2.2:1 --upstream other=192.0.2.2:2")
    for report, words in [("api broken", "ok or failed"), ("api ok --count 0", "from 1 to"),
                          ("api ok --count -1", "from 1 to"), ("apj ok", 'did you mean "api"'),
                          ("api ok --endpoint 192.0.2.2:2", "has no endpoint 192.0.2.2:2"),
                          ("api ok --endpoint 192.0.2.2", "--endpoint")]:
        result = agent.run(f"report {report}", check=False)
        assert result.returncode != 0 and words in result.stderr
    assert counts(agent, "api") == counts(agent, "other") == (0, 0, 0)


def test_the_report_group_may_report_and_do_nothing_else(lab, agent):
    agent.start(f"--report-group {GROUP} --upstream api=192.0.2.2:1")
    lab.folder.chmod(0o711)
    shunt = shutil.copy(SHUNT, lab.folder)

    def run_as(group, command):
        return agent.host.run(f"setpriv --reuid 65534 --regid {group} --clear-groups "
                              f"{shunt} {command}", check=False, env=agent.env)

    assert run_as(GROUP, "report api failed").returncode == 0
    assert "permission denied" in run_as(GROUP, "trip api").stderr
    assert "join the daemon's report-group" in run_as(GROUP + 1, "report api failed").stderr
    assert (agent.circuit("api")["state"], counts(agent, "api")) == ("closed", (0, 0, 1))


def test_the_report_socket_takes_reports_alone(agent):
    agent.start("--upstream api=192.0.2.2:1")
    path = agent.run_folder / "report.sock"

    def send(request, end=b"\n"):
        with agent.host.socket(socket.AF_UNIX) as sock, sock.makefile("rb") as stream:
            sock.connect(str(path))
            sock.sendall(json.dumps({"name": "api", **request}).encode() + end)
            return json.loads(stream.readline())

    assert path.stat().st_mode & 0o777 == 0o600
    for command in "status", "config", "events", "trip", "remove", "reload":
        assert "reports alone" in send({"command": command})["error"]
    assert "over 1 KiB" in send({"command": "report"}, b" " * 2000)["error"]
    assert "count" in send({"command": "report", "outcome": "ok", "count": 1 << 40})["error"]
    assert send({"command": "report", "outcome": "ok", "count": 7}) == {"result": None}
    assert (agent.circuit("api")["state"], counts(agent, "api")) == ("closed", (0, 7, 0))


def test_a_pools_reports_stay_counted_after_a_crash(agent):
    options = "--upstream api=192.0.2.2:81,192.0.2.2:82"
    agent.start(options).run("report api ok --count 7")
    agent.run("reset api")  # which saves the state before it returns
    agent.kill()

    agent.start(options)

    assert agent.circuit("api")["succeeded"] == 7
    assert "has never matched" in agent.status()["warnings"][0]
