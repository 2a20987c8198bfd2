"""Unmodified clients and servers: curl, Python, Node, Java, Go's hey and nginx."""

import re
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from clients import calls
from counters import counts
from lab import IPV4, IPV6
from lab.nginx import Nginx
from servers import hang, reply
from stock import TlsGateway

SICK_WHILE_FLAGGED = "if (-f $document_root/sick) { return 502; } return 200 ok;"
CALLERS = Path(__file__).with_name("callers")
NODE = ["node", CALLERS / "caller.js"]
JAVA = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", CALLERS / "Caller.java"]


def curl(host, *arguments):
    """The status of each URL; 0 where there was none."""
    result = host.run(["curl", "--disable", "--silent", "--noproxy", "*", "--max-time", 10,
                       "--write-out", "%{stderr}%{http_code} ", *arguments], check=False)
    return [int(status) for status in result.stderr.split()]


def test_curl_fails_fast_while_nginx_is_sick_and_gets_through_once_it_heals(lab, net, agent,
                                                                            family):
    nginx = Nginx(lab, net.remote, net.remote.address(80, family), SICK_WHILE_FLAGGED)
    agent.start(f"--upstream payments={nginx.address} --failures 5 --open-for 2s")
    (nginx.root / "sick").touch()

    assert curl(net.local, *[nginx.url] * 7) == [502] * 5 + [503, 0]
    assert nginx.statuses() == [502] * 5

    (nginx.root / "sick").unlink()
    agent.wait_for_state("payments", "half-open")
    assert curl(net.local, *[nginx.url] * 7) == [200] * 7


@pytest.mark.parametrize("expect", ["Expect:", "Expect: 100-continue"])
def test_curl_reads_the_refusal_of_a_large_upload(lab, layout, server, expect):
    upload = lab.folder / "upload"
    upload.write_bytes(bytes(8_000_000))
    layout.start(server, "--rate 1/min --burst 1")

    statuses = curl(layout.caller, "--header", expect, "--data-binary", f"@{upload}",
                    server.url, server.url)

    assert statuses == [200, 429]
    assert len(server.received) < 8_001_000


def test_curl_retries_when_retry_after_says(net, agent, upstream):
    agent.start(f"--upstream api={upstream.address} --rate 40/min --burst 1")
    assert curl(net.local, upstream.url) == [200]

    assert curl(net.local, "--retry", 1, upstream.url) == [200]

    assert agent.circuit("api")["refused"]["rate"] == 1


def test_curl_moves_on_to_the_next_address(net, agent, serve):
    tripped, spare = (serve(net.remote, ip=net.remote.ip(each), port=80) for each in (IPV6, IPV4))
    agent.start(f"--upstream api={tripped.address}").run("trip api")

    assert curl(net.local, "--resolve", f"api.test:80:[{tripped.address.ip}],{spare.address.ip}",
                "http://api.test/") == [200]

    assert (len(tripped.peers), len(spare.peers)) == (0, 1)


def test_urllib_raises_its_usual_errors(net, agent, upstream):
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    agent.start(f"--upstream api={upstream.address} --rate 1/min --burst 1")

    with net.local.entered():
        assert fetch(upstream.url, timeout=5).read() == b"ok"
        with pytest.raises(urllib.error.HTTPError, match="429"):
            fetch(upstream.url, bytes(100_000), timeout=5)
        agent.run("trip api")
        with pytest.raises(urllib.error.URLError, match="Connection refused"):
            fetch(upstream.url, timeout=5)


def test_files_from_nginx_count_as_successes_in_every_form(lab, net, agent):
    nginx = Nginx(lab, net.local, net.local.address(80), "sendfile on; tcp_nopush on; gzip on;")
    (nginx.root / "big.html").write_bytes(b"HTTP/1.1 500 No\r\n\r\n" * 100_000)
    agent.start("--service web=:80 --breaker on --failures 1")
    urls = [f"{nginx.url}big.html"] * 3

    assert curl(net.remote, *urls) == [200] * 3
    assert curl(net.remote, "--head", *urls) == [200] * 3
    assert curl(net.remote, "--compressed", *urls) == [200] * 3
    assert curl(net.remote, "--http1.0", *urls) == [200] * 3
    assert curl(net.remote, "--range", "19-1000", *urls) == [206] * 3

    assert counts(agent, "web") == (15, 15, 0)


def test_nginx_as_a_proxy_goes_round_a_sick_backend(lab, net, agent, serve):
    sick, healthy = serve(net.remote), serve(net.remote)
    sick.answer = reply(500)
    backends = f"server {sick.address} max_fails=0; server {healthy.address};"
    proxy = Nginx(lab, net.local, net.local.address(80), "location / { proxy_pass http://pool; }",
                  f"upstream pool {{ {backends} }}")
    agent.start(f"--upstream pool={sick.address},{healthy.address} --failures 3 --open-for 60s")

    statuses = calls(30, net.remote, proxy.address)

    assert (statuses.count(500), statuses.count(200)) == (3, 27)


def test_nginx_as_a_proxy_passes_a_refusal_on_and_recovers(lab, net, agent, upstream):
    proxy = Nginx(lab, net.local, net.local.address(80), """location / {
                  proxy_pass http://pool; proxy_http_version 1.1;
                  proxy_set_header Connection ""; }""",
                  f"upstream pool {{ server {upstream.address}; keepalive 4; }}")
    agent.start(f"--upstream api={upstream.address}")
    assert calls(2, net.remote, proxy.address) == [200] * 2

    agent.run("trip api")
    assert calls(2, net.remote, proxy.address) == [503, 502]

    agent.run("reset api")
    assert calls(2, net.remote, proxy.address) == [200] * 2
    assert len(upstream.requests) == 4


def start_caller(host, command):
    """Starts one of the programs in callers/, and returns a function that has it make a call."""
    process = host.spawn(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def ask(url, method="GET"):
        print(method, url, file=process.stdin, flush=True)
        return process.stdout.readline().strip()
    return ask


@pytest.mark.parametrize("command, refused", [
    pytest.param([sys.executable, CALLERS / "caller.py"], "ConnectionError", id="python-requests"),
    pytest.param([*NODE, "http"], "ECONNREFUSED", id="node"),
    pytest.param([*JAVA, "HttpClient"], "ConnectException", id="java-HttpClient"),
    pytest.param([*JAVA, "HttpURLConnection"], "ConnectException", id="java-HttpURLConnection"),
])
def test_a_pooling_client_reads_each_refusal_and_recovers(net, agent, upstream, command, refused):
    agent.start(f"--upstream api={upstream.address}")
    ask = start_caller(net.local, command)
    upstream.routes["/hang"] = hang

    for method in "GET", "POST":
        assert ask(upstream.url, method) == "200"
        agent.run("trip api")
        assert [ask(upstream.url, method) for _ in range(2)] == ["503 open 60", refused]
        agent.run("reset api")

    agent.run("set api --rate 1/min --burst 1")
    assert ask(upstream.url) == "200"
    assert re.fullmatch(r"429 rate \d+", ask(upstream.url, "POST"))

    agent.run("set api --rate off --timeout 1s")
    assert [ask(upstream.url + "hang"), ask(upstream.url)] == ["504 timeout", "200"]
    assert len(upstream.requests) == 5


def hey(host, url, *options):
    """How many calls got each status, and how many were refused a connection."""
    report = host.run(["hey", *options, url], env={"PATH": "/usr/bin"}).stdout
    found = {int(status): int(count)
             for status, count in re.findall(r"\[(\d+)\]\t(\d+) responses", report)}
    return found, sum(map(int, re.findall(r"\[(\d+)\]\t.*connection refused", report)))


def test_go_reads_each_refusal_and_recovers(net, agent, upstream):
    agent.start(f"--upstream api={upstream.address} --open-for 1min")
    upstream.answer = reply(500)
    assert hey(net.local, upstream.url, "-n", 20, "-c", 1) == ({500: 5, 503: 1}, 14)

    upstream.answer = reply(200)
    agent.run("reset api")
    agent.run("set api --rate 1/min --burst 10")
    assert hey(net.local, upstream.url, "-n", 40, "-c", 4, "-m", "POST", "-d", "x" * 10_000) == (
        {200: 10, 429: 30}, 0)


def test_node_is_released_from_a_hung_http2_stream_and_recovers(lab, net, agent, upstream):
    front = TlsGateway(lab, net.remote, upstream)
    agent.start(f"--upstream api={front.target} --timeout 1s --failures 1 --open-for 1min")
    ask, url = start_caller(net.local, [*NODE, "http2"]), f"https://{front.address}/"
    upstream.routes["/hang"] = hang

    assert [ask(url), ask(url)] == ["200"] * 2
    assert [ask(url + "hang"), ask(url)] == ["ECONNRESET", "ECONNREFUSED"]

    agent.run("reset api")
    assert ask(url) == "200"


def test_gos_http2_window_updates_are_no_requests(lab, net, agent, upstream):
    front = TlsGateway(lab, net.remote, upstream)
    agent.start(f"--upstream api={front.target} --timeout 500ms --failures 1")
    upstream.answer = reply(200, bytes(1 << 16))

    statuses, _ = hey(net.local, f"https://{front.address}/", "-h2", "-n", 3, "-c", 1, "-q", 1)

    assert (statuses, counts(agent, "api")[2]) == ({200: 3}, 0)


@pytest.mark.parametrize("suite", ["TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384"])
def test_javas_padded_tls_records_are_read_like_any_others(lab, net, agent, upstream, suite):
    front = TlsGateway(lab, net.remote, upstream, f"ssl_conf_command Ciphersuites {suite};")
    agent.start(f"--upstream api={front.target} --timeout 500ms --failures 1 --open-for 1min")
    store, url = lab.folder / "store", f"https://{front.address}/"
    net.local.run(f"keytool -importcert -noprompt -file {front.cert} -keystore {store} "
                  "-storepass secret")
    ask = start_caller(net.local, [
        JAVA[0], f"-Djavax.net.ssl.trustStore={store}", "-Djavax.net.ssl.trustStorePassword=secret",
        "-Djdk.internal.httpclient.disableHostnameVerification", *JAVA[1:], "HttpClient"])
    upstream.routes["/hang"] = hang

    assert ask(url) == "200"
    time.sleep(0.7)
    assert counts(agent, "api")[2] == 0

    assert "Exception" in ask(url + "hang")
    assert counts(agent, "api")[2] == 1
