"""Unmodified clients and servers: curl, Python's urllib and nginx."""

import urllib.error
import urllib.request

import pytest
from clients import calls
from counters import counts
from lab import IPV4, IPV6
from lab.nginx import Nginx
from servers import reply

SICK_WHILE_FLAGGED = "if (-f $document_root/sick) { return 502; } return 200 ok;"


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
