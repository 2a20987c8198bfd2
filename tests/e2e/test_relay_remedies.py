"""`queue`, `retries`, `fallback` and `fallback-file`."""

import json
import threading
import time

from clients import Connection, call, calls, in_background
from counters import counts, refusals
from relayed import ask, message, numbered, relay_pid, start, tally, wait_for_tally
from servers import close, hang, reply, reply_when, reset


def in_turn(*answers):
    """Gives each of the answers once, and the last from then on."""
    left = list(answers)
    return lambda peer, request: (left.pop(0) if left[1:] else left[0])(peer, request)


def test_waiting_calls_get_their_places_in_order(agent, net, upstream):
    gate = threading.Event()
    upstream.answer = reply_when(gate)
    start(agent, upstream, "--max-inflight 1 --queue 30s")
    waiting = []
    for n in range(8):
        waiting += in_background(lambda n=n: call(net.local, upstream.address, f"/{n}"))
        wait_for_tally(agent, "requests", n + 1)
    upstream.wait_for_requests(1)
    assert len(upstream.requests) == 1
    gate.set()
    assert [each.result() for each in waiting] == [200] * 8
    assert [request.path for request in upstream.requests] == [f"/{n}" for n in range(8)]
    assert (counts(agent, "it"), refusals(agent, "it")) == ((8, 8, 0), {})


def test_the_pool_is_full_and_never_overfull(agent, net, upstream):
    busy, peaks = [], []

    def work(peer, request):
        busy.append(peer)
        time.sleep(0.01)
        peaks.append(len(busy))
        busy.remove(peer)
        reply(200)(peer, request)

    upstream.answer = work
    start(agent, upstream, "--max-inflight 3 --queue 30s")
    workers = in_background(lambda: calls(5, net.local, upstream.address), 20)
    assert [worker.result() for worker in workers] == [[200] * 5] * 20
    assert max(peaks) == 3


def test_a_call_that_waits_too_long_or_gives_up_is_never_sent(agent, net, upstream):
    gate = threading.Event()
    upstream.answer = reply_when(gate)
    agent.start(f"--upstream it={upstream.target} --max-inflight 1")
    direct, = in_background(lambda: call(net.local, upstream.address))
    upstream.wait_for_requests(1)
    agent.run("set it --queue 100ms")
    relay_pid(agent)
    began = time.monotonic()
    refusal = ask(net.local, upstream)
    assert time.monotonic() - began >= 0.1
    assert (refusal.status, refusal.reason, refusal.headers["retry-after"]) \
        == (503, "max-inflight", "1")
    agent.run("set it --queue 30s")
    with Connection(net.local, upstream.address) as impatient:
        impatient.send(message())
        wait_for_tally(agent, "queued", 2)
    patient, = in_background(lambda: call(net.local, upstream.address))
    wait_for_tally(agent, "queued", 3)
    gate.set()
    assert [direct.result(), patient.result()] == [200, 200]
    assert (len(upstream.requests), refusals(agent, "it")) == (2, {"max-inflight": 2})


def test_failures_are_retried_with_growing_pauses(agent, net, upstream):
    times = []
    script = in_turn(reply(500), reset, hang, reply(503), reply(200))
    upstream.answer = lambda peer, request: (times.append(time.monotonic()), script(peer, request))
    start(agent, upstream, "--retries 4 --timeout 300ms")
    assert ask(net.local, upstream, method="PUT", body=b"x" * 200_000).status == 200
    assert [request.body for request in upstream.requests] == [b"x" * 200_000] * 5
    assert all(times[n + 1] - times[n] >= 0.0125 * 2 ** n for n in range(4))
    assert (counts(agent, "it"), tally(agent)) == ((5, 1, 4), {"requests": 1, "retried": 4})


def test_a_post_without_a_key_is_never_sent_twice(agent, net, upstream, serve):
    standby = serve(net.remote)
    start(agent, upstream,
          f"--retries 10 --timeout 300ms --breaker off --fallback {standby.target}")

    def as_if_refused(peer, request):
        peer.send(b"HTTP/1.1 503 No\r\nShunt-Reason: open\r\nContent-Length: 0\r\n\r\n")

    troubles = {reply(500): 500, as_if_refused: 503, hang: 504, close: 502, reset: 502}
    with Connection(net.local, upstream.address) as connection:
        for method in "POST", "PATCH":
            for trouble, status in troubles.items():
                upstream.answer = in_turn(reply(200), trouble)
                assert connection.get().status == 200
                connection.send(message(method=method, body=b"once"))
                assert connection.read().status == status
    assert (upstream.received.count(b"once"), standby.peers) == (2 * len(troubles), [])
    upstream.answer = in_turn(reply(500), reply(200))
    assert ask(net.local, upstream, "/", "Idempotency-Key: k", method="POST").status == 200


def test_a_body_too_large_to_keep_is_not_retried(agent, net, upstream):
    upstream.answer = reply(500)
    start(agent, upstream, "--retries 3")
    assert ask(net.local, upstream, method="PUT", body=bytes(4 << 20)).status == 500
    assert len(upstream.requests) == 1


def test_retries_add_at_most_the_budget(agent, net, upstream):
    upstream.answer = reply(500, b"the server's words")
    start(agent, upstream, "--retries 3 --breaker off")
    workers = in_background(lambda: [ask(net.local, upstream).body for _ in range(20)], 10)
    assert {body for worker in workers for body in worker.result()} == {b"the server's words"}
    assert 230 <= len(upstream.requests) <= 240


def test_nothing_is_retried_at_an_open_breaker_a_limit_or_a_plea(agent, net, upstream):
    upstream.answer = numbered(upstream, "Retry-After: 5", status=503)
    start(agent, upstream, "--retries 10 --failures 3 --open-for 1min")
    assert ask(net.local, upstream).body == b"1"
    upstream.answer = reply(500)
    assert [call(net.local, upstream.address), ask(net.local, upstream).reason] == [500, "open"]
    assert (len(upstream.requests), refusals(agent, "it")) == (3, {"open": 1})
    agent.run("reset it")
    agent.run("set it --rate 1/min")
    upstream.answer = reply(200)
    assert calls(2, net.local, upstream.address) == [200, 429]
    assert tally(agent)["retried"] == 1


def test_a_retry_goes_to_another_endpoint(agent, net, upstream, serve):
    healthy, dead = serve(net.remote), serve(net.remote)
    dead.stop()
    upstream.answer = reply(500)
    agent.start(f"--upstream it={upstream.target},{healthy.target} --retries 1 --failures 1 "
                "--open-for 1min")
    relay_pid(agent)
    assert call(net.local, upstream.address) == 200
    assert [ask(net.local, upstream, method="POST").status for _ in range(10)] == [200] * 10
    assert (len(upstream.requests), len(healthy.requests)) == (1, 11)
    agent.run("remove it")
    agent.run(f"add upstream it {dead.target} {healthy.target} --retries 1")
    relay_pid(agent)
    assert ask(net.local, dead, method="POST").status == 200


def test_a_get_survives_a_server_that_closes_a_kept_connection_under_it(agent, net, upstream):
    upstream.answer = in_turn(reply(200), close, reply(200))
    start(agent, upstream, "--coalesce on")
    with Connection(net.local, upstream.address) as connection:
        assert [connection.get().status for _ in range(2)] == [200, 200]


def test_fallbacks_come_in_order(agent, net, upstream, serve, lab):
    standby, file = serve(net.remote), lab.folder / "empty.json"
    standby.answer = reply(200, b"standby")
    file.write_text("[]")
    start(agent, upstream, f"--stale 1min --timeout 300ms --fallback {standby.target} "
                           f"--fallback-file {file}")
    assert ask(net.local, upstream, "/known").body == b"ok"
    upstream.answer = reply(500)
    assert ask(net.local, upstream, "/known").body == b"ok"
    assert ask(net.local, upstream).headers["shunt-fallback"] == "server"
    agent.run("trip it")
    assert ask(net.local, upstream, method="POST", body=b"unsent").body == b"standby"
    assert standby.requests[-1].body == b"unsent"
    for standby.answer in reply(500), hang, reset:
        fixed = ask(net.local, upstream)
        assert (fixed.status, fixed.body, fixed.headers["content-type"],
                fixed.headers["shunt-fallback"]) == (200, b"[]", "application/json", "file")
    assert ask(net.local, upstream, method="POST").reason == "open"
    assert tally(agent) == {"requests": 8, "stale": 1, "fallback": 5}
    file.write_text("{}")
    agent.run("reload")
    assert ask(net.local, upstream).body == b"{}"


def test_a_failure_that_never_ends_does_not_hold_back_its_remedy(agent, net, upstream):
    start(agent, upstream, "--stale 1min")
    call(net.local, upstream.address)
    upstream.answer = lambda peer, request: (peer.send(b"HTTP/1.1 500 No\r\n\r\n"),
                                             hang(peer, request))
    assert ask(net.local, upstream).body == b"ok"


def test_settings_that_cannot_work_are_refused_and_change_nothing(agent, upstream, lab):
    large, private = lab.folder / "large", lab.folder / "private"
    large.write_bytes(bytes((1 << 20) + 1))
    private.touch(0o600)
    agent.start(f"--socket-group daemon --upstream it={upstream.target} --service web=:80")
    for command, words in {
            "set web --cache 1s": "cache is for upstreams only",
            "set it --queue 1s": "set max-inflight too",
            "set it --retry-budget 5%": "set retries too",
            "set it --stale 1s --protocol tls": "stale needs plain HTTP/1",
            "set it --stale 1s --refuse drop": "set refuse to reject",
            f"set it --fallback {upstream.target}": "one of the circuit's own targets",
            "set it --fallback :80": "the standby's address",
            "set it --fallback-file empty.json": "not a full path",
            "set it --fallback-file /no/such": "No such file",
            f"set it --fallback-file {lab.folder}": "not a regular file",
            f"set it --fallback-file {large}": "up to 1MiB",
            f"set it --fallback-file {private}": "chmod o+r"}.items():
        result = agent.run(command, check=False)
        assert (result.returncode, words in result.stderr) == (2, True), result.stderr
    assert (agent.status()["relay"], agent.status()["drift"]) == (None, [])


def test_status_metrics_and_why_tell_of_the_relay(agent, net, upstream):
    agent.start(f"--metrics 127.0.0.1:9464 --upstream it={upstream.target} "
                "--cache 1min --retries 2")
    relay_pid(agent)
    calls(3, net.local, upstream.address)
    assert "relay:        3 requests (cached 2)\n" in agent.run("status it").stdout
    assert 'shunt_relay_total{circuit="it",event="cached"} 2\n' in net.local.run(
        "curl --silent --noproxy * http://127.0.0.1:9464/metrics").stdout
    stages = json.loads(agent.run(f"why {upstream.target} --json").stdout)["stages"]
    assert [stage["stage"] for stage in stages] == ["open", "cache", "retries"]


def test_the_socket_group_reads_no_private_file_as_a_fallback(lab, agent, upstream):
    start(agent, upstream, "--stale 1s --socket-group nogroup")
    folder, link = lab.folder / "private", lab.folder / "link"
    folder.mkdir()
    (folder / "key").write_text("secret")
    link.symlink_to(folder / "key")
    lab.folder.chmod(0o755)

    for folder_mode, file_mode, refused in (0o700, 0o644, True), (0o755, 0o600, True), \
            (0o711, 0o644, False):
        folder.chmod(folder_mode)
        link.chmod(file_mode)
        result = agent.run(f"set it --fallback-file {link}", check=False)
        assert (result.returncode, "readable by all" in result.stderr) == (2 * refused, refused)
