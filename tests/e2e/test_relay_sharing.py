"""`cache`, `stale`, `coalesce` and `idempotency-keys`; above all, that no answer crosses users."""

import threading
from concurrent.futures import wait
from email.utils import formatdate

import pytest
from clients import Connection, in_background
from counters import counts
from lab import wait_for
from layouts import add_addresses
from relayed import (allow_descriptors, ask, message, numbered, relay_pid, resident_mb, start,
                     tally, wait_for_tally)
from servers import close, hang, reply, reset

EVERYTHING = "--cache 1min --stale 1min --coalesce on --breaker off"
NEVER_SHARED = [
    "Cache-Control: private", "cache-control: max-age=60, No-Store", "Cache-Control: no-cache",
    'Cache-Control: private="a, b"', "Cache-Control: public\r\nCache-Control: private",
    "Pragma: no-cache", "Set-Cookie: id=1", "Vary: *", "Vary: Accept, X-Request-Id"]


def test_stale_answers_stand_in_for_each_kind_of_trouble(agent, net, upstream):
    start(agent, upstream, "--stale 1min --timeout 300ms --breaker off")
    upstream.answer = numbered(upstream, "Age: 7", "X-Kept: yes")
    assert [ask(net.local, upstream).body for _ in range(2)] == [b"1", b"2"]
    for upstream.answer, status in (reply(500), 500), (hang, 504), (close, 502), (reset, 502):
        stale = ask(net.local, upstream)
        assert (stale.status, stale.body, stale.headers["x-kept"]) == (200, b"2", "yes")
        assert stale.headers["cache-status"] == \
            f"shunt; fwd=stale; fwd-status={status}; detail=stale"
        assert 7 <= int(stale.headers["age"]) < 60
        assert ask(net.local, upstream, "/other").status == status
    upstream.stop()
    assert ask(net.local, upstream).body == b"2"
    assert ask(net.local, upstream, "/other").reason == "unreachable"
    agent.run("trip it")
    assert ask(net.local, upstream).headers["cache-status"] == "shunt; hit; detail=stale"
    assert tally(agent) == {"requests": 13, "stale": 6}


def test_answers_are_given_only_up_to_their_age(agent, net, upstream):
    upstream.answer = numbered(upstream)
    start(agent, upstream, "--cache 200ms --stale 400ms --breaker off")
    wait_for(lambda: ask(net.local, upstream).body == b"2", "the cache to run out")
    upstream.answer = reply(500)
    wait_for(lambda: ask(net.local, upstream).status == 500, "the stale answer to run out")


def test_a_hit_is_marked_and_keeps_the_connection(agent, net, upstream):
    start(agent, upstream, "--cache 1min")
    upstream.answer = lambda peer, request: peer.send(
        b"HTTP/1.1 200 OK\r\nConnection: X-Hop\r\nX-Hop: 1\r\nTransfer-Encoding: chunked\r\n\r\n"
        b"2\r\nab\r\n1\r\nc\r\n0\r\n\r\n")
    ask(net.local, upstream)
    wait_for(lambda: upstream.peers[0].ended, "the first connection to close")
    with Connection(net.local, upstream.address) as connection:
        connection.send(message() * 3)
        for hit in [connection.read() for _ in range(3)]:
            assert hit.body == b"abc"
            assert set(hit.headers) == {"age", "cache-status", "content-length"}
            assert hit.headers["cache-status"] == "shunt; hit"
    assert counts(agent, "it") == (1, 1, 0)


def test_requests_that_differ_in_anything_but_harmless_fields_share_nothing(agent, net, upstream):
    other_address, = add_addresses(net.local, 1, upstream.address.family)
    upstream.answer = numbered(upstream)
    start(agent, upstream, EVERYTHING)
    users = [((), {}), ((), {"source": other_address}), ((), {"host": "other"}), (("/?a",), {})]
    users += [(("/", f"{name}: {user}"), {}) for user in ("alice", "bob", "")
              for name in ("Authorization", "Cookie", "X-Api-Key", "X-Unheard-Of", "Accept")]
    users += [(("/", "X-Api-Key: alice", "X-Api-Key: bob"), {})]
    for _ in range(2):
        assert [int(ask(net.local, upstream, *parts, **options).body) for parts, options in users] \
            == list(range(1, len(users) + 1))
    assert ask(net.local, upstream, "/", "X-Request-Id: 9", "traceparent: 00-1").body == b"1"
    agent.run("trip it")
    assert ask(net.local, upstream, "/", "X-Api-Key: eve").status == 503


def test_answers_for_one_request_are_not_cached_coalesced_or_stale(agent, net, upstream):
    start(agent, upstream, EVERYTHING)
    for n, field in enumerate(NEVER_SHARED):
        gate, path, before = threading.Event(), f"/{n}", tally(agent).get("requests", 0)
        upstream.answer = numbered(upstream, field, gate=gate)
        together = in_background(lambda: ask(net.local, upstream, path).body, 3)
        wait_for_tally(agent, "requests", before + 3)
        gate.set()
        assert len({*(each.result() for each in together), ask(net.local, upstream, path).body}) \
            == 4, field
        upstream.answer = reply(500)
        assert ask(net.local, upstream, path).status == 500, field


def test_the_servers_own_lifetimes_bound_cache_and_stale(agent, net, upstream):
    start(agent, upstream, EVERYTHING)
    for n, (fields, is_cached, may_be_stale) in enumerate([
            (["Cache-Control: max-age=60, must-revalidate"], True, True),
            (["Cache-Control: max-age=0"], False, True),
            (["Cache-Control: max-age=60", "Age: 60"], False, True),
            ([f"Expires: {formatdate(0, usegmt=True)}"], False, True),
            (["Cache-Control: max-age=0, must-revalidate"], False, False),
            (["Cache-Control: max-age=0, proxy-revalidate"], False, False),
            (["Cache-Control: max-age=60, s-maxage=0"], False, False),
            (["Cache-Control: max-age=0, stale-if-error=5", "Age: 5"], False, False)]):
        upstream.answer = numbered(upstream, *fields)
        first, second = (ask(net.local, upstream, f"/{n}").body for _ in range(2))
        upstream.answer = reply(500)
        assert (first == second, ask(net.local, upstream, f"/{n}").status == 200) \
            == (is_cached, may_be_stale), fields


def test_a_request_can_refuse_old_answers(agent, net, upstream):
    start(agent, upstream, EVERYTHING)
    upstream.answer = numbered(upstream)
    ask(net.local, upstream, "/", "Cache-Control: no-store")
    assert ask(net.local, upstream).body == b"2"
    upstream.answer = reply(500)
    for field in "Cache-Control: no-cache", "Pragma: no-cache", "Cache-Control: max-age=0", \
            "Cache-Control: no-store":
        assert ask(net.local, upstream, "/", field).status == 500


def test_a_connection_that_has_logged_in_shares_nothing(agent, net, upstream):
    upstream.answer = numbered(upstream)
    start(agent, upstream, EVERYTHING)
    with Connection(net.local, upstream.address) as connection:
        connection.send(message("/login", "Authorization: NTLM abc"))
        assert [connection.read().body, connection.get().body] == [b"1", b"2"]
        assert [ask(net.local, upstream).body, connection.get().body] == [b"3", b"4"]


@pytest.mark.parametrize("newer", [reply(403), reply(302), reply(200, bytes(2 << 20))],
                         ids=["forbidden", "moved", "too-large"])
def test_a_newer_answer_that_is_not_kept_ends_the_older(agent, net, upstream, newer):
    start(agent, upstream, "--stale 1min")
    for upstream.answer in reply(200), newer, reply(500):
        last = ask(net.local, upstream)
    assert last.status == 500


def test_unsafe_methods_invalidate_for_every_user(agent, net, upstream):
    start(agent, upstream, EVERYTHING)

    def survivors(status, method, path, *fields):
        upstream.answer = numbered(upstream)
        before = {each: ask(net.local, upstream, each, "Cookie: a").body for each in ("/a", "/b")}
        upstream.answer = numbered(upstream, *fields, status=status)
        ask(net.local, upstream, path, "Cookie: b", method=method, host="TEST:80")
        upstream.answer = numbered(upstream)
        return [each for each in before
                if ask(net.local, upstream, each, "Cookie: a").body == before[each]]

    for method in "POST", "PUT", "PATCH", "DELETE":
        assert survivors(200, method, "/a") == ["/b"]
    assert survivors(201, "POST", "/c", "Location: http://test/b") == ["/a"]
    assert survivors(200, "POST", "/c", "Content-Location: /a") == ["/b"]
    assert survivors(201, "POST", "/c", "Location: http://elsewhere/b") == ["/a", "/b"]
    assert survivors(403, "POST", "/a") == survivors(200, "OPTIONS", "/a") == ["/a", "/b"]


def test_a_get_that_a_write_overtook_is_neither_kept_nor_joined(agent, net, upstream):
    gate = threading.Event()
    upstream.answer = numbered(upstream, gate=gate)
    start(agent, upstream, EVERYTHING)
    slow, = in_background(lambda: ask(net.local, upstream).body)
    upstream.wait_for_requests(1)
    upstream.answer = numbered(upstream)
    ask(net.local, upstream, method="PUT")
    assert ask(net.local, upstream).body == b"3"
    gate.set()
    assert [slow.result(), ask(net.local, upstream).body] == [b"1", b"3"]


@pytest.mark.alone
def test_a_thousand_identical_gets_make_one_call(agent, net, upstream):
    gate = threading.Event()
    upstream.answer = numbered(upstream, gate=gate)
    start(agent, upstream, "--coalesce on --protocol http")
    allow_descriptors(4096)
    connections = []
    for _ in range(1000):
        connections.append(Connection(net.local, upstream.address))
        connections[-1].send(message())
    wait_for_tally(agent, "requests", 1000)
    gate.set()
    assert {connection.read().body for connection in connections} == {b"1"}
    assert counts(agent, "it") == (1, 1, 0)
    assert tally(agent)["coalesced"] == 999
    assert connections[0].get().body == b"2"


def test_a_shared_call_outlives_its_first_caller_and_shares_its_failure(agent, net, upstream):
    gate = threading.Event()
    upstream.answer = numbered(upstream, status=500, gate=gate)
    start(agent, upstream, "--coalesce on")
    with Connection(net.local, upstream.address) as first:
        first.send(message())
        upstream.wait_for_requests(1)
        others = in_background(lambda: ask(net.local, upstream), 3)
        wait_for_tally(agent, "requests", 4)
    gate.set()
    assert {(each.result().status, each.result().body) for each in others} == {(500, b"1")}


def test_a_call_that_hangs_is_not_joined_for_ever_and_keeps_its_followers(agent, net, upstream):
    old, new = threading.Event(), threading.Event()
    upstream.answer = numbered(upstream, gate=old)
    start(agent, upstream, "--coalesce on")
    connections = []

    def is_called_again():
        connections.append(Connection(net.local, upstream.address))
        connections[-1].send(message())
        wait_for_tally(agent, "requests", len(connections))
        upstream.wait_for_requests(1)
        upstream.answer = numbered(upstream, gate=new)
        return old.wait(0.5) or len(upstream.requests) == 2

    wait_for(is_called_again, "a second call", timeout_s=20)
    old.set()
    assert [connection.read().body for connection in connections[:2]] == [b"1"] * 2
    new.set()
    assert connections[-1].read().body == b"2"


def test_an_endless_answer_does_not_hold_up_others(agent, net, upstream):
    upstream.answer = lambda peer, request: (peer.send(b"HTTP/1.1 200 OK\r\n\r\n"),
                                             hang(peer, request))
    start(agent, upstream, "--coalesce on")
    with Connection(net.local, upstream.address) as first:
        assert [first.get().status, ask(net.local, upstream).status] == [200, 200]


@pytest.mark.alone
def test_the_cache_has_a_fixed_size(agent, net, upstream):
    upstream.answer = reply(200, bytes(1 << 20))
    start(agent, upstream, "--cache 1min")
    with Connection(net.local, upstream.address) as connection:
        for n in range(200):
            connection.get(f"/{n}")
        assert ["age" in connection.get(f"/{n}").headers for n in (199, 150, 0)] == [1, 1, 0]
    assert resident_mb(relay_pid(agent)) < 100


def pay(net, upstream, key="k", body=b"10", *fields, **options):
    return ask(net.local, upstream, "/pay", f"Idempotency-Key: {key}", *fields, method="POST",
               body=body, **options)


def test_a_repeated_key_gets_the_first_answer_and_is_not_run(agent, net, upstream):
    other_address, = add_addresses(net.local, 1, upstream.address.family)
    upstream.answer = numbered(upstream, "Cache-Control: no-store", status=201)
    start(agent, upstream, "--idempotency-keys 1min")
    first, again = pay(net, upstream), pay(net, upstream)
    assert (again.status, again.body, again.headers["idempotent-replayed"]) == (201, b"1", "true")
    assert "idempotent-replayed" not in first.headers
    assert [pay(net, upstream, "k", body).status for body in (b"11", b"1000", b"")] == [422] * 3
    assert [pay(net, upstream, "other").body, pay(net, upstream, source=other_address).body,
            pay(net, upstream, "k", b"10", "X-Api-Key: bob").body] == [b"2", b"3", b"4"]
    large = bytes(3 << 20)
    assert [pay(net, upstream, "large", large + end).status for end in (b"a", b"a", b"b")] \
        == [201, 201, 422]
    assert len(upstream.requests) == 5


def test_a_key_runs_once_though_its_caller_gives_up_and_asks_again(agent, net, upstream):
    gate = threading.Event()
    upstream.answer = numbered(upstream, gate=gate)
    start(agent, upstream, "--idempotency-keys 1min")
    with Connection(net.local, upstream.address) as first:
        first.send(message("/pay", "Idempotency-Key: k", method="POST", body=b"10"))
        upstream.wait_for_requests(1)
    repeats = in_background(lambda: pay(net, upstream).body, 5)
    wait_for_tally(agent, "requests", 6)
    assert not wait(repeats, 0).done
    gate.set()
    assert {each.result() for each in repeats} == {b"1"}


def test_a_key_is_spent_once_its_request_may_have_run(agent, net, upstream):
    start(agent, upstream, "--idempotency-keys 1min --timeout 300ms")
    agent.run("trip it")
    assert pay(net, upstream).status == 503
    agent.run("reset it")
    assert pay(net, upstream).status == 200
    for key, upstream.answer, statuses in [("slow", hang, [504, 504]), ("cut", close, [502, 502]),
                                           ("large", reply(200, bytes(2 << 20)), [200, 409])]:
        assert [pay(net, upstream, key).status for _ in range(2)] == statuses
    assert len(upstream.requests) == 4
    agent.run("set it --idempotency-keys 50ms")
    upstream.answer = numbered(upstream)
    wait_for(lambda: pay(net, upstream, "brief").body == b"6", "the key to be forgotten")
