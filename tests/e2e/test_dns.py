"""Targets given by name, against a dnsmasq and a hosts file of the test's own."""

import signal
import socket

import pytest
from clients import REFUSED, call, calls
from lab import wait_for
from lab.host import stop
from operations import open_control, states, warned
from servers import reply


class Names:
    def __init__(self, lab, host):
        self.hosts = lab.folder / "hosts"
        self.hosts.write_text("")
        self._zone = lab.folder / "zone"
        self._zone.write_text("")
        resolv_conf = lab.folder / "resolv.conf"
        resolv_conf.write_text("nameserver 127.0.0.1\nsearch test\noptions timeout:1 attempts:1\n")
        self.wrapper = ["unshare", "--mount", "sh", "-c",
                        f"mount --bind {resolv_conf} /etc/resolv.conf && "
                        f'mount --bind {self.hosts} /etc/hosts && exec "$@"', "sh"]
        self.server = host.spawn(
            "dnsmasq --keep-in-foreground --conf-file=/dev/null --pid-file= --user=root "
            "--log-facility=/dev/null --no-resolv --no-hosts --local=/#/ --local-ttl=1 "
            f"--addn-hosts={self._zone}")
        wait_for(lambda: host.is_listening(53), "dnsmasq to listen")
        self._host = host

    def serve(self, name, *ips):
        self._zone.write_text("".join(f"{ip} {name}\n" for ip in ips))
        self.server.send_signal(signal.SIGHUP)
        wait_for(lambda: socket.inet_aton(ips[0]) in self._query(name), "dnsmasq to reload")

    def _query(self, name):
        labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
        with self._host.socket(kind=socket.SOCK_DGRAM) as sock:
            sock.sendto(b"id\1\0\0\1" + bytes(6) + labels + b"\0\0\1\0\1", ("127.0.0.1", 53))
            return sock.recv(512)


@pytest.fixture
def names(lab, net):
    return Names(lab, net.local)


def test_name_is_in_force_when_start_and_add_return(agent, names):
    names.serve("db.test", "192.0.2.2", "192.0.2.3", "2001:db8:1::2")
    agent.start("--upstream db=db.test:5432", names.wrapper)
    assert set(states(agent, "db")) == {"192.0.2.2:5432", "192.0.2.3:5432", "[2001:db8:1::2]:5432"}
    names.serve("cache.test", "192.0.2.4")
    agent.run("add upstream cache cache:6379")
    assert list(states(agent, "cache")) == ["192.0.2.4:6379"]


def test_endpoints_follow_the_name_and_keep_their_breakers(net, agent, names, serve):
    sick = serve(net.remote, port=80)
    sick.answer = reply(500)
    names.serve("api.test", "192.0.2.2", "192.0.2.3", "2001:db8:1::3")
    agent.start("--upstream api=api.test:80 --open-for 1min", names.wrapper)
    calls(5, net.local, sick.address)
    names.serve("api.test", "192.0.2.4", "192.0.2.2")
    wait_for(lambda: states(agent, "api") == {"192.0.2.2:80": "open", "192.0.2.4:80": "closed"},
             "the new answer")


def test_last_good_answer_outlasts_the_server_and_a_crash(net, agent, names, serve):
    server = serve(net.remote, port=80)
    names.serve("api.test", "192.0.2.2")
    agent.start("--upstream api=api.test:80", names.wrapper)
    agent.run("trip api")
    stop(names.server)
    wait_for(lambda: warned(agent, "api.test no longer resolves"), "the warning")
    assert call(net.local, server.address) == REFUSED

    agent.kill()
    agent.start("--upstream api=api.test:80", names.wrapper)
    assert call(net.local, server.address) == REFUSED


def test_unknown_name_is_a_warning_until_it_appears(agent, names):
    agent.start("--upstream api=late.test:80", names.wrapper)
    assert warned(agent, "late.test has no address")
    names.serve("late.test", "192.0.2.2")
    wait_for(lambda: states(agent, "api"), "the name to resolve")
    assert not warned(agent, "late.test")


def test_hosts_file_comes_first_and_is_followed(agent, names):
    names.serve("api.test", "192.0.2.2")
    names.hosts.write_text("# 192.0.2.6 api.test\n192.0.2.7\tother API.test # api\n")
    agent.start("--upstream api=api.test:80", names.wrapper)
    assert list(states(agent, "api")) == ["192.0.2.7:80"]
    names.hosts.write_text("192.0.2.8 api.test\n")
    wait_for(lambda: list(states(agent, "api")) == ["192.0.2.8:80"], "the edit to be seen")


def test_written_address_beats_a_name_that_resolves_to_it(agent, names):
    names.serve("api.test", "192.0.2.2", "192.0.2.3")
    agent.start("--upstream api=api.test:80 --upstream one=192.0.2.2:80", names.wrapper)
    assert list(states(agent, "api")) == ["192.0.2.3:80"]
    agent.run("remove one")
    assert list(states(agent, "api")) == ["192.0.2.2:80", "192.0.2.3:80"]


def test_silent_server_delays_only_the_command_that_needs_it(net, agent, names, upstream):
    agent.start(f"--upstream api={upstream.target}", names.wrapper)
    names.server.send_signal(signal.SIGSTOP)
    with open_control(agent) as adding:
        adding.sendall(b'{"command": "add", "kind": "upstream", "name": "slow", '
                       b'"targets": ["slow.test:80"]}\n')
        agent.run("trip api")
        assert call(net.local, upstream.address) == REFUSED
        assert adding.recv(100) == b'{"result":null}\n'
    assert warned(agent, "slow.test has no address")
    assert agent.circuit("api")["state"] == "forced-open"
