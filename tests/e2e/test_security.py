"""The claims of docs/security.md that no other test covers."""

import random
import time
from pathlib import Path

import pytest
from clients import REFUSED, Connection, call, calls, connect, request
from counters import counts, refusals
from hooks import SHUNT_ALL, pins, programs
from lab import IPV6, Address, wait_for
from operations import as_nobody, config_file, events, large_config, run_as_nobody
from packets import ACK, PSH, SYN, Segment, Wire, udp_fragments
from servers import UdpServer, hang, reply

MARK = "\x1b[2J\"}planted"

# ---- A local user ----


@pytest.mark.parametrize("daemon", ["running", "killed"])
def test_a_local_user_can_run_no_command_and_learns_nothing(lab, net, agent, upstream, daemon):
    path = config_file(lab, {"api": {"targets": [upstream.target]}})
    agent.start(f"-c {path} --xdp native", wrapper=["sh", "-c", 'umask 0; exec "$@"', "sh"])
    agent.run("trip api")
    if daemon == "killed":
        agent.kill()

    for command in ["add upstream b 192.0.2.9:1", "set api --mode observe", "remove api",
                    "trip api --for 10ms", "bypass api", "bypass --all", "reset api", "reload",
                    "report api failed", "detach", "run", "status", "config", "events",
                    f"why {upstream.target}"]:
        result = run_as_nobody(agent, command)
        assert result.returncode == 1, command
        assert "root" in result.stderr or "sudo" in result.stderr, command
        assert upstream.target not in result.stdout + result.stderr, command

    assert programs(net.local) == SHUNT_ALL
    assert call(net.local, upstream.address) == REFUSED


def test_a_local_user_can_open_none_of_its_files(net, agent):
    agent.start("--upstream api=192.0.2.2:1", wrapper=["sh", "-c", 'umask 0; exec "$@"', "sh"])
    agent.run("trip api")
    folders = [agent.run_folder, pins(agent)]
    files = [path for folder in folders for path in folder.iterdir() if not path.is_symlink()]
    assert len(files) > 10

    def may(test, paths):
        return [path for path in paths
                if not net.local.run(as_nobody(f"test {test} {path}"), check=False).returncode]

    assert may("-r", files) == []
    assert may("-w", files + folders + [folder.parent for folder in folders]) == []


def test_a_local_user_cannot_touch_the_relay(net, agent):
    agent.start("--upstream api=192.0.2.2:80 --retries 1")
    pid = wait_for(lambda: agent.status()["relay"]["pid"], "the relay")

    for command in f"sh -c 'kill -0 {pid}'", f"test -r /proc/{pid}/mem", f"ls /proc/{pid}/fd":
        assert net.local.run(command).returncode == 0
        assert net.local.run(as_nobody(command), check=False).returncode, command


def test_a_lock_that_anyone_could_hold_does_not_delay_a_start(agent):
    no_bpffs_yet = ["unshare", "--mount", "sh", "-c", "mount -t tmpfs none /sys/fs && "
                    'mkdir /sys/fs/bpf && exec flock --no-fork /sys/fs "$@"', "sh"]

    agent.start("--upstream api=192.0.2.2:1", wrapper=no_bpffs_yet)

    assert "mounted bpffs" in agent.log()


def test_a_local_users_calls_count_like_any_other(net, agent, upstream):
    upstream.routes["/fail"] = reply(500)
    agent.start(f"--upstream api={upstream.target} --failures 1 --open-for 60s")

    net.local.run(as_nobody(f"curl --silent --noproxy '*' {upstream.url}fail"))

    assert call(net.local, upstream.address) == REFUSED


# ---- A stranger ----

@pytest.mark.parametrize("xdp", ["off", "native"])
def test_mangled_packets_fail_no_call_and_take_no_slot(net, agent, service, family, xdp):
    agent.start(f"--xdp {xdp} --service web={service.target} --breaker on --failures 1 "
                "--max-connections 2 --max-inflight 1")
    connection, wire, dice = Connection(net.remote, service.address), Wire(net), random.Random(1)
    length_of_ip_header = 40 if family == IPV6 else 20

    for port in range(1, 3000):
        packet = bytearray(Segment(net.remote.address(port, family), service.address,
                                   dice.choice([SYN, PSH | ACK, dice.randrange(256)]),
                                   dice.getrandbits(32), data=request()).packet())
        # Anything but the version and the addresses.
        for at in dice.sample([*range(1, 8), *range(length_of_ip_header + 4, len(packet))], 3):
            packet[at] = dice.randrange(256)
        wire.send(bytes(packet[:dice.randrange(length_of_ip_header, 2 * len(packet))]))

    assert connection.get().status == call(net.remote, service.address) == 200
    assert counts(agent, "web")[1:] == (2, 0)


def test_a_forged_exempt_source_is_believed(net, agent, serve):
    udp, wire = serve(net.local, UdpServer), Wire(net)
    agent.start(f"--service dns={udp.target} --exempt 203.0.113.1").run("trip dns")

    for source in "203.0.113.2", "203.0.113.1":
        wire.send(*udp_fragments(Address(source, 9), udp.address, source.encode(), 1))

    assert wait_for(lambda: udp.datagrams, "a datagram") == [b"203.0.113.1"]


def test_connections_to_a_service_take_no_room_from_upstreams(net, agent, service, upstream):
    agent.start(f"--max-flows 16 --service web={service.target} "
                f"--upstream api={upstream.target} --open-for 60s")
    crowd = [connect(net.remote, service.address) for _ in range(100)]
    assert len(crowd) > agent.circuit("web")["untracked"] > 0
    upstream.answer = reply(500)

    assert calls(6, net.local, upstream.address) == [500] * 5 + [REFUSED]


def test_max_connections_keeps_a_crowd_from_filling_the_table(net, agent, service):
    agent.start(f"--max-flows 256 --service web={service.target} --max-connections 10")
    crowd = [Connection(net.remote, service.address) for _ in range(10)]

    assert set(calls(500, net.remote, service.address)) == {REFUSED}

    assert [connection.get().status for connection in crowd] == [200] * 10
    assert agent.circuit("web")["untracked"] == 0


# ---- A stranger or a sick upstream ----

def test_no_byte_of_a_call_or_an_answer_reaches_the_operator(layout, server):
    server.answer = lambda peer, request: peer.send(
        f"HTTP/1.1 500 {MARK}\r\nRetry-After: {MARK}\r\nContent-Length: 0\r\n\r\n".encode())
    agent = layout.start(server, "--breaker on --failures 1 --open-for 60s")

    assert calls(2, layout.caller, server.address, f"/{MARK}") == [500, REFUSED]

    agent.wait_for_state("it", "open")
    shown = [agent.run(command).stdout for command in ("status it", "status --json", "events")]
    for text in *shown, agent.log():
        assert "HTTP 500" in text and "planted" not in text


def test_a_sick_upstream_harms_only_its_own_callers(net, agent, serve):
    def babble(peer, request):
        peer.send(b"HTTP/1.1 200 OK\r\nContent-Length: " + b"9" * 100_000 + b"\r\n\r\n")
        peer.send(b"HTTP/1.1 100 Continue\r\n\r\n" * 1000 + random.Random(1).randbytes(100_000))

    sick, healthy = serve(net.remote), serve(net.remote)
    sick.routes = {"/babble": babble, "/hang": hang, "/fail": reply(500)}
    agent.start(f"--upstream sick={sick.target} --open-for 60s --max-inflight 8 "
                f"--upstream healthy={healthy.target} --failures 1 --max-inflight 1")
    for path in ["/babble", "/hang"] * 3:
        connect(net.local, sick.address).send(request(path))
    wait_for(lambda: call(net.local, sick.address, "/fail") == REFUSED, "the breaker to open")

    assert calls(5, net.local, healthy.address) == [200] * 5

    assert (counts(agent, "healthy"), refusals(agent, "healthy")) == ((5, 5, 0), {})
    assert {event["circuit"] for event in events(agent) if "circuit" in event} == {"sick"}


def cpu_s(agent):
    return int(Path(f"/proc/{agent.process.pid}/schedstat").read_text().split()[0]) / 1e9


def test_an_endless_line_keeps_the_daemon_busy_neither_in_a_check_nor_at_the_metrics_port(
        lab, net, agent, upstream):
    upstream.answer = lambda peer, request: peer.send(bytes(100_000))
    api = {"targets": [upstream.target], "open-for": "200ms", "health-check": "/up"}
    metrics = net.local.address(9464)
    net.local.sysctl("net.ipv4.tcp_wmem", "4096 16384 16384")
    upstreams = {"api": api, **large_config(1, 1000)}
    agent.start(["-c", config_file(lab, upstreams), "--metrics", metrics])
    scraper = connect(net.remote, metrics)
    scraper.sendall(request("/metrics") + bytes(30_000))
    scraper.recv(1)
    agent.run("report api failed --count 5")
    upstream.wait_for_requests(1)
    before_s = cpu_s(agent)

    time.sleep(2)

    assert cpu_s(agent) - before_s < 0.2
