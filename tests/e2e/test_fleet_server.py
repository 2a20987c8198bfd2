"""Reaching the fleet's server: logins, sockets, names, failures, and keeping fleets apart."""

import json
import re
import signal
from pathlib import Path
from urllib.parse import quote

import pytest
from fleets import members, share, standing, wait_for_shares, wait_until_joined
from lab import Address, wait_for
from lab.redis import Redis
from operations import config_file, warned, why
from servers import TcpServer, hang
from test_metrics import METRICS, samples, scrape

PASSWORD = "s3cret @/:#%word"
PAY = {"pay": {"targets": ["192.0.2.9:80"], "fleet-rate": "100/s"}}
PAY_FLAGS = "--upstream pay=192.0.2.9:80 --fleet-rate 100/s"
DOCS = Path(__file__).parents[2] / "docs/fleet.md"


@pytest.fixture
def redis(lab, net, ip_version):
    return Redis(lab, net.remote, net.remote.address(6379, ip_version)).start()


def wait_for_warning(agent, words):
    return wait_for(lambda: warned(agent, words), f'a warning with "{words}"')


def test_no_key_means_no_connection_and_a_reload_joins_and_leaves(lab, net, agent, redis, family):
    agent.start(["-c", config_file(lab, {"pay": {"targets": ["192.0.2.9:80"]}})])
    assert agent.status()["fleet"] is None and not net.local.run("ss -Htan").stdout
    for command in "status --fleet", "trip pay --fleet", "set pay --fleet-rate 5/s":
        result = agent.run(command, check=False)
        assert result.returncode == 2 and "fleet: redis://" in result.stderr

    config_file(lab, PAY, fleet=redis.url)
    agent.run("reload")
    wait_for_shares([agent], [100])
    wait_for(lambda: "100 of 100 tokens left; this host has 100/s"
             in str(why(agent, "192.0.2.9:80")), "a full bucket")
    config_file(lab, {"pay": {"targets": ["192.0.2.9:80"]}})
    agent.run("reload")
    wait_for(lambda: redis.ask("zcard shunt:seen") == "0", "the agent to leave", timeout_s=2)
    assert "tokens" not in str(why(agent, "192.0.2.9:80"))


def test_check_points_at_a_setting_that_lacks_its_server(lab, agent):
    file = lab.folder / "shunt.yaml"
    file.write_text("upstreams:\n  pay:\n    targets: 192.0.2.9:80\n    fleet-rate: 5/s\n")
    assert agent.run(["check", file], check=False).stderr.startswith(f"{file}:4:5: upstream")
    file.write_text(file.read_text() + "fleet: redis://cache\n")
    agent.run(["check", file])


def test_a_login_works_with_the_documented_acl_and_is_never_shown(lab, net, agent, redis):
    acl = re.search(r"ACL SETUSER shunt on >PASSWORD (.*)", DOCS.read_text())[1]
    assert redis.ask(["acl", "setuser", "shunt", "on", f">{PASSWORD}", *acl.split()]) == "OK"
    url = f"redis://shunt:{quote(PASSWORD, safe='')}@{redis.address}/3"
    agent.start(["-c", config_file(lab, PAY, fleet=url, metrics=str(METRICS))])
    wait_for_shares([agent], [100])
    agent.run("trip pay --fleet")
    assert len(members(agent)) == 1 and redis.ask("acl log") == ""
    assert redis.ask("-n 3 zcard shunt:seen") == "1"

    redis.ask("acl setuser shunt resetpass >other")
    redis.ask("client kill user shunt")
    wait_for_warning(agent, "refuses the user or password")
    config_file(lab, PAY, fleet=url + "x")
    shown = [agent.run(command, check=False) for command in
             ("reload", "config", "status", "status --json", "status --fleet", "events", url)]
    text = "".join(each.stdout + each.stderr for each in shown) + agent.log() + scrape(net.local)
    assert "s3cret" not in text + (agent.run_folder / "state.json").read_text()
    assert f'fleet: "redis://shunt:@{redis.address}/3" # the password is left out' in text


def test_a_password_file_is_read_as_editors_save_it_and_again_when_it_changes(lab, agent, redis):
    file = lab.folder / "password"
    options = ["--fleet", f"unix://{redis.socket}", "--fleet-password-file", file,
               *PAY_FLAGS.split()]
    missing = agent.run(["run", *options], check=False)
    assert missing.returncode == 2 and f"cannot read {file}" in missing.stderr

    redis.ask(["config", "set", "requirepass", PASSWORD])
    file.write_text("old\n")
    agent.start(options)
    wait_for_warning(agent, "refuses the user or password")
    file.write_bytes(f"\ufeff{PASSWORD}\r\n".encode())
    wait_until_joined([agent], 1)
    assert not warned(agent, "server")


def test_a_server_that_quotes_the_login_does_not_get_it_logged(lab, net, agent):
    redis = Redis(lab, net.remote, net.remote.address(6379)).start(["--rename-command", "AUTH", ""])
    assert "s3cret" in redis.ask("auth s3cret")
    agent.start(f"--fleet redis://:s3cret@{redis.address} {PAY_FLAGS}")
    assert "s3cret" not in wait_for_warning(agent, "refuses the login")[0] + agent.log()


def test_each_trouble_is_named_and_ends_by_itself(net, agent, redis):
    agent.start(f"--fleet {redis.url} --metrics {METRICS} {PAY_FLAGS}")
    wait_for_shares([agent], [100])
    for start, words, end in [
            (lambda: redis.process.send_signal(signal.SIGSTOP), "no answer within 1s",
             lambda: redis.process.send_signal(signal.SIGCONT)),
            (lambda: redis.ask("replicaof 127.0.0.1 1"), "read-only replica",
             lambda: redis.ask("replicaof no one")),
            (lambda: redis.ask("config set maxmemory 1"), "OOM",
             lambda: redis.ask("config set maxmemory 0")),
            (redis.kill, "Connection refused", redis.start)]:
        start()
        wait_for_warning(agent, words)
        assert samples(scrape(net.local)).items() >= {
            "shunt_fleet_connected": 0, 'shunt_fleet_share{circuit="pay"}': 100}.items()
        refused = agent.run("bypass pay --fleet --for 1ms", check=False)
        assert refused.returncode == 1 and "cannot use the fleet's server" in refused.stderr
        end()
        wait_until_joined([agent], 1)
    net.local.run("promtool check metrics", input=scrape(net.local))
    assert samples(scrape(net.local))["shunt_fleet_connected"] == 1
    assert agent.log().count("cannot use") == 4


def test_a_name_with_two_addresses_follows_a_failover(lab, net, agent):
    old, new = (Redis(lab, net.remote, Address(ip, 6379)) for ip in ("192.0.2.2", "192.0.2.3"))
    net.remote.configure("address add 192.0.2.3/24 dev eth0")
    old.start("--bind 192.0.2.2 --repl-diskless-sync-delay 0")
    new.start("--bind 192.0.2.3 --replicaof 192.0.2.2 6379")
    hosts = lab.folder / "hosts"
    hosts.write_text("192.0.2.2 cache\n192.0.2.3 cache\n")
    agent.start(f"--fleet redis://cache {PAY_FLAGS}", wrapper=[
        "unshare", "--mount", "sh", "-c", f'mount --bind {hosts} /etc/hosts && exec "$@"', "-"])
    agent.run("trip pay --fleet")
    wait_for(lambda: new.ask("hexists shunt:orders pay") == "1", "the replica to catch up")
    new.ask("replicaof no one")
    old.ask("replicaof 192.0.2.3 6379")
    wait_for(lambda: agent.log().count("joined") == 2, "the agent to rejoin")
    agent.run("reset pay --fleet")
    assert "closed" in new.ask("hget shunt:orders pay") and share(agent) == 100


def test_a_server_of_another_protocol_is_named_as_that(net, agent, serve):
    class Ssh(TcpServer):
        def talk(self, peer):
            peer.send(b"SSH-2.0-test\r\n")
            hang(peer, None)

    agent.start(f"--fleet redis://{serve(net.remote, Ssh).address} {PAY_FLAGS}")
    wait_for_warning(agent, "does not speak plain Redis")
    assert standing(agent)["shares"]["pay"] == {"rate": 5, "demand": 0, "leased": False}


def test_keys_that_something_else_has_overwritten_harm_nothing(agent, redis):
    agent.start(f"--fleet {redis.url} {PAY_FLAGS}")
    wait_for_shares([agent], [100])
    order = {"id": "00000000000000a1", "state": "open", "host": "\x1b[2J", "for_ms": -1, "at": 0}
    for damage in ["flushall", "set shunt:state x", "set shunt:orders x", "set shunt:seen x",
                   "hset shunt:state p:pay []", "hset shunt:state fleet 7",
                   ["hset", "shunt:orders", "pay", json.dumps(order), "*", "{"],
                   ["hset", "shunt:reports", "00000000000000a1", '{"host": "\\u001b[2J"}']]:
        redis.ask(damage)
        agent.run("add upstream spare 192.0.2.9:81")  # which has it ask for the orders
        wait_for(lambda: [len(each["circuits"]) for each in members(agent)] == [2], "its report")
        agent.run("remove spare")
        wait_for(lambda: [len(each["circuits"]) for each in members(agent)] == [1], "its report")
        assert share(agent) == 100 and agent.circuit("pay")["state"] == "closed"


def test_fleets_of_other_names_or_databases_share_nothing(lab, net, redis):
    agents = [lab.agent(net.local).start(f"--fleet {redis.url}{which} {PAY_FLAGS}")
              for which in ("", "/1", " --fleet-name other")]
    wait_for_shares(agents, [100] * 3)
    agents[0].run("trip pay --fleet")
    for agent in agents[1:]:
        assert [each["circuits"][0]["state"] for each in members(agent)] == ["closed"]
        assert agent.circuit("pay")["state"] == "closed"


def test_a_frozen_hosts_share_is_kept_for_20s_and_it_rejoins(lab, net, redis):
    agents = awake, frozen = [lab.agent(net.local).start(f"--fleet {redis.url} {PAY_FLAGS}")
                              for _ in range(2)]
    wait_for_shares(agents, [50, 50])
    member = standing(frozen)["id"]
    frozen.process.send_signal(signal.SIGSTOP)
    wait_for(lambda: "silent for" in awake.run("status --fleet").stdout, "its silence to show")
    redis.ask(f"zincrby shunt:seen -14000 {member}")
    wait_for(lambda: max(each["silent_ms"] for each in members(awake)) > 16_000, "16 s of silence")
    assert share(awake) == 50
    wait_for_shares([awake], [100])
    frozen.process.send_signal(signal.SIGCONT)
    wait_for_shares(agents, [50, 50])


def test_status_lists_a_fleet_that_takes_several_pages(agent, redis):
    agent.start(f"--fleet {redis.url} {PAY_FLAGS}")
    wait_until_joined([agent], 1)
    hosts = [f"web{number}" for number in range(1000)]
    redis.ask(["hset", "shunt:reports", *(word for number, host in enumerate(hosts) for word in (
        f"{number:016x}", json.dumps({"host": host, "instance": "big", "states": {}})))])
    assert [each["host"] for each in members(agent) if each["instance"] == "big"] == hosts


def test_a_rate_that_one_host_only_observes_cuts_no_other(lab, net, redis):
    agents = [lab.agent(net.local).start(f"--fleet {redis.url} {PAY_FLAGS}") for _ in range(2)]
    agents[0].run("set pay --fleet-rate 10/s")
    wait_for_shares(agents, [5, 5])
    agents[0].run("set pay --mode observe")
    wait_for_shares(agents, [5, 50])
    agents[1].run("set pay --mode observe")
    wait_for_shares(agents, [5, 50])


def test_where_hosts_rates_differ_the_lowest_holds_with_a_warning(lab, net, redis):
    agents = [lab.agent(net.local).start(f"--fleet {redis.url} {PAY_FLAGS}") for _ in range(2)]
    agents[0].run("set pay --fleet-rate 400/s")
    for agent in agents:
        wait_for_warning(agent, "differs, from 100/s to 400/s")
    wait_for_shares(agents, [50, 50])
    agents[1].run("set pay --fleet-rate 400/s")
    wait_for_shares(agents, [200, 200])
    assert not warned(agents[0], "differs")
