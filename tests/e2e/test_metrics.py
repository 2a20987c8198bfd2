"""Prometheus metrics, the example rules and dashboard, and an agent with 10,000 endpoints."""

import json
import re
import socket
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode

import pytest
from clients import REFUSED, call, calls, connect
from lab import Address, wait_for
from operations import config_file, large_config
from servers import abort, reply

METRICS = Address("127.0.0.1", 9464)
PROMETHEUS = Address("127.0.0.1", 9090)
EXAMPLES = Path(__file__).parents[2] / "docs/examples"


def fetch(host, address, path, method="GET"):
    http = HTTPConnection(*address)
    with connect(host, address) as http.sock:
        http.request(method, path)
        response = http.getresponse()
        return response.status, response.read().decode()


def scrape(host):
    status, text = fetch(host, METRICS, "/metrics")
    assert status == 200
    return text


def samples(text):
    lines = (line.rpartition(" ") for line in text.splitlines() if not line.startswith("#"))
    return {series: float(value) for series, _, value in lines}


@pytest.fixture
def tripped(net, agent, upstream):
    """An agent whose circuit has had 2 successes, 5 failures and 1 refusal."""
    agent.start(f"--metrics {METRICS} --upstream api={upstream.target} --open-for 1min "
                "--max-inflight 9 --max-connections 9")
    calls(2, net.local, upstream.address)
    upstream.answer = reply(500)
    calls(6, net.local, upstream.address)
    return agent


def test_metrics_pass_promtool_and_count_the_calls(net, tripped, upstream):
    text = scrape(net.local)
    net.local.run("promtool check metrics", input=text)
    assert samples(text).items() >= {
        'shunt_admitted_total{circuit="api"}': 7,
        'shunt_failed_total{circuit="api"}': 5,
        'shunt_refused_total{circuit="api",reason="open"}': 1,
        'shunt_breaker_openings_total{circuit="api"}': 1,
        'shunt_latency_seconds_count{circuit="api"}': 7,
        'shunt_endpoints{circuit="api",state="open"}': 1,
        f'shunt_endpoint_state{{circuit="api",endpoint="{upstream.target}",state="open"}}': 1,
    }.items()


@pytest.mark.usefixtures("tripped")
def test_prometheus_scrapes_them_and_runs_the_examples(lab, net):
    config = lab.folder / "prometheus.yml"
    config.write_text(json.dumps({
        "global": {"scrape_interval": "250ms", "evaluation_interval": "250ms"},
        "rule_files": [str(EXAMPLES / "alerts.yml")],
        "scrape_configs": [{"job_name": "shunt", "static_configs": [{"targets": [str(METRICS)]}]}],
    }))
    net.local.spawn(f"prometheus --config.file={config} --storage.tsdb.path={lab.folder}/data "
                    f"--web.listen-address={PROMETHEUS} --log.level=error")

    def query(expression):
        path = "/api/v1/query?" + urlencode({"query": expression})
        status, text = fetch(net.local, PROMETHEUS, path)
        assert status in (200, 503), text
        return json.loads(text)["data"]["result"] if status == 200 else []

    wait_for(lambda: net.local.is_listening(PROMETHEUS.port), "Prometheus to listen", timeout_s=30)
    wait_for(lambda: query('ALERTS{alertname="ShuntBreakerOpen",circuit="api"}'), "the alert",
             timeout_s=30)
    wait_for(lambda: query("rate(shunt_admitted_total[1m])"), "a second scrape")
    dashboard = json.loads((EXAMPLES / "dashboard.json").read_text())
    for panel in dashboard["panels"]:
        expressions = [re.sub(r"\$(instance|circuit)", ".*", target["expr"])
                       .replace("$__rate_interval", "1m") for target in panel["targets"]]
        assert [found for expression in expressions for found in query(expression)], panel["title"]


def test_examples_and_manual_name_only_metrics_that_exist(net, tripped):
    families = set(re.findall(r"# TYPE (\w+)", scrape(net.local)))
    for path in EXAMPLES / "alerts.yml", EXAMPLES / "dashboard.json":
        used = re.findall(r"\b(shunt_\w+?)(?:_bucket)?\b", path.read_text())
        assert used and set(used) <= families
    manual = (EXAMPLES.parent / "monitoring.md").read_text()
    assert set(re.findall(r"`(shunt_\w+)`", manual)) - {"shunt_status"} == families


def test_nothing_listens_by_default_and_a_taken_port_fails_the_start(net, agent):
    with net.local.socket() as holder:
        holder.bind(METRICS)
        holder.listen()
        failed = agent.run(f"run --metrics {METRICS}", check=False)
    assert failed.returncode == 1 and f"cannot serve metrics on {METRICS}" in failed.stderr
    agent.start()
    assert not net.local.run("ss --no-header --listening --tcp").stdout


@pytest.mark.usefixtures("tripped")
def test_metrics_are_all_that_is_served(net):
    assert fetch(net.local, METRICS, "/status")[0] == 404
    assert fetch(net.local, METRICS, "/metrics", "POST")[0] in (405, 501)
    assert fetch(net.local, METRICS, "/metrics?" + "x" * 10_000)[0] in (400, 413)


def test_stalled_scrapers_hold_up_neither_breakers_nor_other_scrapers(lab, net, agent, upstream):
    upstreams = {"api": {"targets": [upstream.target]}, **large_config(1, 3000)}
    net.local.sysctl("net.ipv4.tcp_wmem", "4096 16384 16384")
    agent.start(["-c", config_file(lab, upstreams), "--metrics", METRICS])
    stalled = [connect(net.local, METRICS) for _ in range(60)]
    starts = [b"GET /metrics HTTP/1.1\r\n\r\n", b"GET /met", b"\0\xff"]
    for sock, start in zip(stalled, 20 * starts):
        sock.sendall(start)
    for sock in stalled[::3]:
        sock.recv(1)

    upstream.answer = reply(500)
    assert calls(6, net.local, upstream.address) == [500] * 5 + [REFUSED]
    assert samples(scrape(net.local))['shunt_endpoints{circuit="api",state="open"}'] == 1
    for sock in stalled:
        abort(sock)
    assert scrape(net.local)


def test_crowd_of_connections_leaves_descriptors_for_commands(net, agent):
    agent.start(f"--metrics {METRICS} --upstream api=192.0.2.2:1", wrapper="prlimit --nofile=560")
    crowd = [connect(net.local, METRICS, socket.SOCK_STREAM) for _ in range(580)]
    agent.run("trip api")
    assert "forced-open" in (agent.run_folder / "state.json").read_text()
    for sock in crowd:
        sock.close()
    assert scrape(net.local)


@pytest.mark.parametrize("circuits", [1, 1000])
def test_ten_thousand_endpoints_are_all_shown_and_one_more_still_trips(lab, net, agent, upstream,
                                                                       circuits):
    upstreams = large_config(circuits, 10_000 // circuits)
    upstreams["c0"]["targets"].append(upstream.target)
    options = ["-c", config_file(lab, upstreams), "--metrics", METRICS]
    agent.start(options)
    agent.run("set c0 --failures 2 --open-for 1min")
    upstream.answer = reply(500)
    assert calls(3, net.local, upstream.address) == [500, 500, REFUSED]
    assert agent.circuit("c0")["endpoint_states"]["open"] == 1
    agent.kill()
    agent.start(options)
    agent.run("reload")

    targets = {target for circuit in upstreams.values() for target in circuit["targets"]}
    assert {item["address"] for circuit in agent.status()["circuits"]
            for item in circuit["endpoints"]} == targets
    scraped = re.findall(r'shunt_endpoint_state{.*endpoint="(.*?)"', scrape(net.local))
    assert set(scraped) == targets
    assert call(net.local, upstream.address) == REFUSED
