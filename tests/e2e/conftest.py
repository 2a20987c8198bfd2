"""Fixtures for every end-to-end test. Whatever they make is removed when the test ends."""

import os
import tempfile
from pathlib import Path

import pytest
from lab import IPV4, IPV6, Lab
from layouts import LAYOUTS
from servers import HttpServer


def pytest_sessionstart():
    if os.geteuid() != 0:
        raise pytest.UsageError("these tests make namespaces and load programs: run them as root")


@pytest.fixture(autouse=True)
def no_sanitizer_reports(monkeypatch):
    """Under `make test-sanitized`, a report from any process fails the test that started it."""
    with tempfile.TemporaryDirectory(prefix="shunt-reports-") as folder:
        os.chmod(folder, 0o1777)  # some processes are not root's
        log = f"log_path={folder}/report"
        # An allocator that reads the clock would call libfaketime while that is starting.
        monkeypatch.setenv("ASAN_OPTIONS", f"{log}:allocator_release_to_os_interval_ms=-1")
        monkeypatch.setenv("UBSAN_OPTIONS", f"{log}:print_stacktrace=1")
        yield
        if reports := [path.read_text() for path in Path(folder).iterdir()]:
            pytest.fail("\n".join(reports), pytrace=False)


@pytest.fixture
def lab():
    def show_logs():
        for agent in lab.agents:  # pytest shows this only if the test failed
            print(f"shunt on {agent.host.name} logged:\n{agent.log()}")
        # The relay has no environment, so its sanitizers report here.
        assert not any("Sanitizer" in agent.log() for agent in lab.agents)

    with Lab() as lab:
        lab.callback(show_logs)  # once the agents have stopped
        yield lab


@pytest.fixture
def net(lab):
    """Two linked hosts: `net.local` and `net.remote`."""
    return lab.pair()


@pytest.fixture
def gateway(lab):
    """Three hosts in a row: `gateway.client`, `gateway.router` and `gateway.server`."""
    return lab.gateway()


@pytest.fixture
def agent(lab, net):
    """An instance of shunt on `net.local`, not yet started."""
    return lab.agent(net.local)


@pytest.fixture(params=[IPV4, IPV6], ids=["ipv4", "ipv6"])
def family(request):
    """Runs the test once for each IP version."""
    return request.param


@pytest.fixture
def ip_version(request):
    """The test's `family` if it names one, and IPv4 otherwise."""
    return request.getfixturevalue("family") if "family" in request.fixturenames else IPV4


@pytest.fixture
def serve(lab, ip_version):
    """`serve(host)` starts an HTTP server on the host's first address, on a free port."""

    def serve(host, kind=HttpServer, ip=None, port=0):
        return lab.enter_context(kind(host, ip or host.ip(ip_version), port))

    return serve


@pytest.fixture
def upstream(net, serve):
    """An HTTP server on `net.remote`, for `net.local` to call."""
    return serve(net.remote)


@pytest.fixture
def service(net, serve):
    """An HTTP server on `net.local`, for `net.remote` to call."""
    return serve(net.local)


@pytest.fixture(params=["upstream", "service"])
def layout(request, lab, ip_version):
    """Runs the test with shunt on the caller's host, and again on the server's."""
    return LAYOUTS[request.param](lab, ip_version)


@pytest.fixture
def server(layout, serve):
    """An HTTP server for `layout.caller` to call."""
    return serve(layout.server_host, ip=layout.server_ip)
