"""`make install`, the Debian package and the systemd unit, used from outside the checkout."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from clients import REFUSED, call, calls
from lab import wait_for
from lab.agent import SHUNT
from relayed import relay_pid
from servers import hang, reply

# One worker runs them all, so the package is built once and by one `make` at a time.
pytestmark = pytest.mark.alone

CHECKOUT = Path(__file__).parents[2]


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def make(*arguments):
    env = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    run("make", "-C", CHECKOUT, f"BUILD={os.path.relpath(SHUNT.parent, CHECKOUT)}", *arguments,
        env=env)


@pytest.fixture(scope="module")
def deb():
    make("deb")
    return max(SHUNT.parent.glob("shunt_*.deb"), key=os.path.getmtime)


@pytest.fixture(scope="module")
def unpacked(deb, tmp_path_factory):
    root = tmp_path_factory.mktemp("deb")
    run("dpkg-deb", "--raw-extract", deb, root)
    return root


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    make("install", f"PREFIX={prefix}")
    return prefix


@pytest.fixture
def use(monkeypatch):
    """`use(binary)` makes agents run that binary, from the root directory."""
    monkeypatch.chdir("/")
    return lambda binary: monkeypatch.setattr("lab.agent.SHUNT", binary)


def files(root):
    return {str(path.relative_to(root)) for path in root.rglob("*") if not path.is_dir()}


def assert_main_job(agent, upstream, config):
    upstream.answer = reply(500)
    agent.start(f"-c {config} --upstream api={upstream.address} --failures 5")
    assert calls(6, agent.host, upstream.address) == [500] * 5 + [REFUSED]
    assert [circuit["name"] for circuit in agent.status()["circuits"]] == ["api"]


def test_packaged_binary_trips_a_breaker(unpacked, use, agent, upstream):
    use(unpacked / "usr/bin/shunt")
    assert_main_job(agent, upstream, unpacked / "etc/shunt/shunt.yaml")


def test_installed_binary_trips_a_breaker(prefix, use, agent, upstream):
    use(prefix / "bin/shunt")
    assert_main_job(agent, upstream, prefix / "etc/shunt/shunt.yaml")


def test_lintian_finds_no_error(deb):
    assert not re.search("^E:", run("lintian", "--fail-on", "error", deb), re.MULTILINE)


def test_package_has_the_unit_manuals_completions_and_example(unpacked):
    assert files(unpacked) >= {
        "lib/systemd/system/shunt.service", "etc/shunt/shunt.yaml", "usr/share/man/man8/shunt.8.gz",
        "usr/share/man/man5/shunt.yaml.5.gz", "usr/share/bash-completion/completions/shunt",
        "usr/share/zsh/vendor-completions/_shunt"}
    assert "libbpf1" in (unpacked / "DEBIAN/control").read_text()


def test_installing_the_package_starts_and_enables_nothing(unpacked, tmp_path):
    for tool in "systemctl", "deb-systemd-invoke", "deb-systemd-helper":
        (tmp_path / tool).write_text(f'#!/bin/sh\necho {tool} "$@"\n')
        (tmp_path / tool).chmod(0o755)
    as_if_under_systemd = 'mount -t tmpfs none /run && mkdir -p /run/systemd/system && "$@"'
    said = run("unshare", "--mount", "sh", "-c", as_if_under_systemd, "sh",
               unpacked / "DEBIAN/postinst", "configure", "",
               env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    assert said == "systemctl --system daemon-reload\n"
    assert not any(".wants" in name for name in files(unpacked))


def test_destdir_holds_everything_and_an_edited_config_is_kept(tmp_path):
    config = tmp_path / "etc/shunt/shunt.yaml"
    make("install", f"DESTDIR={tmp_path}")
    unit = (tmp_path / "usr/local/lib/systemd/system/shunt.service").read_text()
    assert "ExecStart=/usr/local/bin/shunt run -c /etc/shunt/shunt.yaml" in unit
    config.write_text("# mine\n")
    make("install", f"DESTDIR={tmp_path}")
    make("uninstall", f"DESTDIR={tmp_path}")
    assert files(tmp_path) == {"etc/shunt/shunt.yaml"}
    assert config.read_text() == "# mine\n"


def test_systemd_accepts_the_unit(prefix):
    assert run("systemd-analyze", "verify", prefix / "lib/systemd/system/shunt.service",
               env={**os.environ, "MANPATH": str(prefix / "share/man")}) == ""


@pytest.mark.parametrize("tc", ["tcx", "clsact"])
def test_units_capabilities_and_mounts_suffice_through_a_crash(prefix, lab, net, serve, tc):
    upstream, relayed = serve(net.remote), serve(net.remote)
    unit = (prefix / "lib/systemd/system/shunt.service").read_text()
    names = re.search("^CapabilityBoundingSet=(.*)", unit, re.MULTILINE)[1].lower().split()
    confined = ["unshare", "--mount", "sh", "-c", 'mount -o remount,bind,ro /sys && exec "$@"',
                "sh", "setpriv", "--no-new-privs",
                "--bounding-set=-all," + ",".join(name.replace("cap_", "+") for name in names)]
    options = (f"--tc {tc} --xdp native --socket-group daemon "
               f"--upstream api={upstream.address} --timeout 100ms "
               f"--upstream relayed={relayed.address} --cache 1min")
    lab.agent(net.remote).start().stop()  # mounts bpffs, as systemd does at boot

    agent = lab.agent(net.local).start(options, wrapper=confined)
    upstream.answer = hang
    assert call(net.local, upstream.address) == 504
    agent.run("trip api")
    agent.kill()
    assert call(net.local, upstream.address) == REFUSED
    agent.start(options, wrapper=confined)
    assert agent.circuit("api")["failed"] == 1
    frozen = relay_pid(agent)
    os.kill(frozen, signal.SIGSTOP)
    wait_for(lambda: relay_pid(agent) != frozen and not Path(f"/proc/{frozen}").exists(),
             "the relay to be replaced")
    assert (calls(2, net.local, relayed.address), len(relayed.requests)) == ([200] * 2, 1)
    assert agent.stop() == 0
    upstream.answer = reply(200)
    assert call(net.local, upstream.address) == 200
