"""The command line: its errors, its help and what it prints."""

import re
import signal

import pytest
from clients import calls
from lab.agent import SHUNT
from servers import reply

MISTAKES = [
    ("stauts", 'did you mean "status"?'),
    ("status --jsn", 'did you mean "--json"?'),
    ("status a b", 'unexpected "b"'),
    ("--instance ../x", "bad instance name"),
    ("run --rate 5/s", "after --upstream or --service"),
    ("run --upstream api", "NAME=TARGET"),
    ("run --upstream api=192.0.2.2", "has no port"),
    ("run --upstream api=192.0.2.2:80 --falures 3", 'did you mean "--failures"?'),
    ("run --upstream api=192.0.2.2:80 --open-for 10", "write 10s or 10ms"),
    ("run --upstream api=192.0.2.2:80 --failures", "needs a value"),
    ("run --upstream api=192.0.2.2:80 --failures 1 --failures=2", "given twice"),
    ("run --upstream a=192.0.2.2:80 --upstream b=192.0.2.2:80", 'already belongs to "a"'),
    ("run --xdp fast", "auto|native|generic|off"),
    ("run -c /no/such/file", "cannot read /no/such/file"),
    ("add client api 192.0.2.2:80", "upstream or service"),
    ("add upstream a\033[2Jb 192.0.2.2:80", r"a\x1b[2Jb"),
    ("set api", "nothing to set"),
    ("set api rate=5/s", "a SETTING is --key value"),
    ("set api --targets 192.0.2.2:80", "does not change targets"),
    ("set api --metrics :9464", "for the whole agent"),
    ("set api --fleet-quorum 1", "use 2 to 100000 hosts, a share such as 30%"),
    ("run --upstream api=192.0.2.2:80 --fleet-rate 5/s", "needs a server"),
    ("run --fleet redis://h --service api=:80 --fleet-quorum 2", "is for upstreams"),
    ("stop", "SIGTERM stops the agent"),
    ("help open-fro", 'did you mean "open-for"?'),
    ("trip", "usage: shunt trip NAME"),
    ("trip api --for 5", "write 5s or 5ms"),
    ("bypass api --all", 'unexpected "api"'),
    ("why 192.0.2.2", "port"),
    ("top", "needs a terminal"),
]


def test_each_mistake_gets_one_line_with_the_remedy_and_status_2(agent):
    for command, words in MISTAKES:
        result = agent.run(command, check=False)
        assert (result.returncode, result.stdout) == (2, ""), command
        assert words in result.stderr and result.stderr.count("\n") == 1, result.stderr


def test_every_command_has_help_with_an_example_in_80_columns(agent):
    overview = agent.run("--help").stdout
    commands = re.findall(r"^  (\w+)  +[A-Z]", overview, re.M)
    assert {"run", "status", "top", "detach"} <= set(commands)
    for command in commands:
        text = agent.run([command, "--help"]).stdout
        assert text == agent.run(["help", command]).stdout
        assert "\n  shunt" in text
        assert max(map(len, (overview + text).splitlines())) <= 80
    assert agent.run("help open-for").stdout.split()[:2] == ["--open-for", "TIME"]
    assert re.fullmatch(r"shunt \d+\.\d+\.\d+\n", agent.run("--version").stdout)


@pytest.mark.parametrize("command", ["", "status --json", "trip api", "events", "config"])
def test_missing_daemon_is_status_1(agent, command):
    result = agent.run(command, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert "is not running" in result.stderr


def test_frozen_daemon_is_a_timeout_not_a_hang(agent):
    agent.start()
    agent.process.send_signal(signal.SIGSTOP)
    result = agent.run("status", check=False, timeout=20)
    assert result.returncode == 1 and "timed out" in result.stderr


def test_settings_go_to_the_circuit_before_them_and_lists_add_up(agent):
    agent.start("--upstream a=192.0.2.2:80,192.0.2.2:81 --failures=2 --xdp off -ieth0 "
                "--service b=:80 --exempt 192.0.2.7 --exempt 2001:db8::/32 --rate '5 / MIN'")
    a, b = (agent.circuit(name)["settings"] for name in "ab")
    assert (a["failures"], b["failures"], b["rate"]) == ("2", "5", "5/min")
    assert b["exempt"] == "192.0.2.7,2001:db8::/32" and "exempt" not in a
    by_flag = agent.run(["--instance", agent.instance, "b"], env={"PATH": agent.env["PATH"]})
    assert re.search(r"^rate +5/min", by_flag.stdout, re.M)


def test_status_shows_counts_and_the_cause_with_no_colour_in_a_pipe(net, agent, upstream):
    agent.start(f"--upstream api={upstream.address} --failures 2 --open-for 1min --max-inflight 4")
    upstream.answer = reply(503)
    calls(5, net.local, upstream.address)
    agent.wait_for_state("api", "open")
    table, detail = agent.run("").stdout, agent.run("status api").stdout
    assert table.splitlines()[1].split()[:6] == ["api", "upstream", "open", "2", "2", "3"]
    assert "2 failures in a row, last: HTTP 503" in table and "\033" not in table
    assert "3 (open 3)" in detail and "0 of 4" in detail


def test_status_after_a_crash_lists_what_is_enforced_until_detach(agent):
    agent.start("--upstream api=192.0.2.2:80 --rate 5/s")
    assert "SIGTERM" in agent.run("detach", check=False).stderr
    agent.kill()
    result = agent.run("status", check=False)
    assert result.returncode == 1 and "eth0" in result.stdout and "shunt detach" in result.stderr
    agent.run("detach")
    assert agent.run("status", check=False).stdout == ""


def test_output_that_cannot_be_written_is_a_failure(net):
    result = net.local.run(["sh", "-c", '"$0" --help > /dev/full', SHUNT], check=False)
    assert result.returncode == 1 and "No space left" in result.stderr
