"""Debian's Redis and its clients: which errors are failures, and what a refusal looks like."""

import signal
import subprocess
import time

import pytest
import redis
from counters import assert_opened, counts, refusals
from lab import wait_for
from operations import warned
from stock import Redis, certificate


@pytest.fixture
def cache(lab, net):
    return Redis(lab, net.remote)


def client(host, cache, **options):
    """One connection, made now."""
    with host.entered():
        return redis.Redis(cache.address.ip, single_connection_client=True, **options)


def test_redis_out_of_memory_trips_and_recovers(net, agent, cache):
    agent.start(f"--upstream cache={cache.address} --open-for 1s")
    assert cache.cli(net.local, "set", "k", "v") == "OK"
    assert agent.circuit("cache")["sees"] == "requests"
    cache.admin.config_set("maxmemory", 1)

    said = cache.cli(net.local, input="set k v\n" * 6).split("\n\n")

    assert [line[:11] for line in said] == ["OOM command"] * 5 + ["ERR refused"]
    assert "Connection refused" in cache.cli(net.local, "get", "k")
    assert_opened(agent, "cache", "5 failures in a row, last: Redis OOM")
    cache.admin.config_set("maxmemory", 0)
    agent.wait_for_state("cache", "half-open")
    assert [cache.cli(net.local, "set", "k", "v") for _ in range(4)] == ["OK"] * 4
    assert agent.circuit("cache")["state"] == "closed"


def says(cache, word):
    try:
        cache.admin.get("k")
    except redis.RedisError as error:
        return word in str(error)


def start_slowly(cache, *command):
    cache.host.spawn(["redis-cli", "-s", cache.folder / "sock", *command],
                     stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def load(cache):
    cache.admin.execute_command("debug", "populate", 10_000)
    cache.admin.config_set("key-load-delay", 3000, "loading-process-events-interval-bytes", 1024)
    start_slowly(cache, "debug", "reload")
    wait_for(lambda: says(cache, "loading"), "Redis to start loading")


def spin(cache):
    cache.admin.config_set("busy-reply-threshold", 1)
    start_slowly(cache, "eval", "while true do end", 0)
    wait_for(lambda: says(cache, "BUSY"), "the script to run")


def lose_master(cache):
    cache.admin.config_set("replica-serve-stale-data", "no")
    cache.admin.replicaof("127.0.0.1", 1)


def fail_to_save(cache):
    (cache.folder / "dump.rdb").mkdir()
    cache.admin.config_set("save", "1 1")
    cache.admin.bgsave()
    wait_for(lambda: cache.admin.info()["rdb_last_bgsave_status"] == "err", "the save to fail")


@pytest.mark.parametrize("cause, options, sicken", [
    ("LOADING", [], load),
    ("BUSY", [], spin),
    ("MASTERDOWN", [], lose_master),
    ("MISCONF", [], fail_to_save),
    ("CLUSTERDOWN", ["--cluster-enabled", "yes"], lambda cache: None),
    ("has too many clients", ["--maxclients", 1], lambda cache: cache.admin.ping()),
])
def test_each_error_about_the_server_is_a_failure(lab, net, agent, cause, options, sicken):
    cache = Redis(lab, net.remote, *options)
    agent.start(f"--upstream cache={cache.address} --failures 3 --open-for 1min")
    sicken(cache)

    for _ in range(4):
        cache.cli(net.local, *(["get", "k"] if cause == "MASTERDOWN" else ["set", "k", "v"]))

    assert_opened(agent, "cache", f"Redis {cause}")
    assert counts(agent, "cache") == (3, 0, 3)


@pytest.mark.parametrize("protocol", ["-2", "-3"])
def test_callers_errors_and_values_that_look_like_errors_are_successes(net, agent, cache, protocol):
    agent.start(f"--upstream cache={cache.address} --failures 1")
    cache.admin.set("fake", "x" * 70_000 + "\r\n-OOM command not allowed\r\n" * 10_000)
    commands = ["nonsense", "get", "lpush fake 1", "xgroup create s g 0 mkstream",
                "xgroup create s g 0", "evalsha ff 0", "get fake", "mget fake none fake",
                "eval \"return {{err='OOM command not allowed'}}\" 0", "hgetall none", "auth no"]

    said = cache.cli(net.local, protocol, input="\n".join(commands) + "\n")

    assert all(word in said for word in ("unknown command", "WRONGTYPE", "BUSYGROUP", "NOSCRIPT"))
    assert counts(agent, "cache")[1:] == (len(commands) - 1, 0)  # AUTH proves nothing


def test_a_pipeline_is_followed_through_values_of_every_length(net, agent, cache):
    agent.start(f"--upstream cache={cache.address} --breaker off")
    sizes = [0, 9, 10, 99, 100, 987, 1000, 1234, 9999, 10_000]
    with net.local.entered(), redis.Redis(cache.address.ip).pipeline(transaction=False) as pipeline:
        for size in sizes:
            pipeline.echo("-" * size).eval("return {err='OOM command not allowed'}", 0)
        pipeline.execute(raise_on_error=False)
    assert counts(agent, "cache") == (20, 10, 10)


def test_moved_and_ask_are_successes(lab, net, agent):
    here = Redis(lab, net.remote, "--cluster-enabled", "yes",
                 "--cluster-require-full-coverage", "no")
    there = Redis(lab, net.local, "--cluster-enabled", "yes")
    for node, slots in (here, (0, 8191)), (there, (8192, 16383)):
        node.admin.execute_command("cluster addslotsrange", *slots)
    here.admin.execute_command("cluster meet", *there.address)
    agent.start(f"--upstream cache={here.address} --failures 1")
    wait_for(lambda: here.admin.execute_command("cluster info")["cluster_slots_ok"] == "16384",
             "the cluster to form")
    wait_for(lambda: not says(here, "CLUSTERDOWN"), "the cluster to serve")
    here.admin.execute_command("cluster setslot", 3300, "migrating",
                               there.admin.execute_command("cluster myid"))

    assert here.cli(net.local, "get", "a").startswith("MOVED")
    assert here.cli(net.local, "get", "b").startswith("ASK")
    assert counts(agent, "cache") == (2, 2, 0)


def test_blocking_reads_and_subscriptions_outlast_a_timeout(net, agent, cache):
    agent.start(f"--upstream cache={cache.address} --timeout 500ms --failures 1")
    listener = net.local.spawn(["redis-cli", "-h", cache.address.ip, "subscribe", "news"],
                               stdout=subprocess.PIPE)
    wait_for(cache.admin.pubsub_channels, "the subscription")

    waits = "blpop list 0.8\nxread block 800 streams s $\n"
    assert cache.cli(net.local, input=waits + "ping\n") == "PONG"
    cache.admin.publish("news", "-OOM command not allowed")

    assert "-OOM command not allowed\n" in [listener.stdout.readline() for _ in range(6)]
    assert counts(agent, "cache")[2] == 0


def test_a_refused_command_gets_an_error_and_is_never_run(net, agent, cache):
    agent.start(f"--upstream cache={cache.address} --rate 1/min --burst 2 --protocol redis")
    connection = client(net.local, cache)

    assert [connection.incr("n"), connection.incr("n")] == [1, 2]
    with pytest.raises(redis.ResponseError, match=r"refused by shunt, retry after \d+ s \(rate\)"):
        connection.set("n", bytes(1_000_000))

    assert cache.admin.get("n") == b"2"
    assert refusals(agent, "cache") == {"rate": 1}


def test_timeout_releases_the_caller_of_a_frozen_redis(net, agent, cache):
    agent.start(f"--upstream cache={cache.address} --timeout 200ms --failures 1 --open-for 1min")
    cache.process.send_signal(signal.SIGSTOP)
    assert "reset by peer" in cache.cli(net.local, "get", "k")
    assert_opened(agent, "cache", "timeout")


@pytest.mark.parametrize("options", ["-c 10", "-c 4 -P 50", "-c 2 -P 8 -d 100000 -n 200", "-k 0"])
def test_redis_benchmark_has_no_failure(lab, layout, options):
    cache = Redis(lab, layout.server_host)
    agent = layout.start(cache, "--failures 1")

    layout.caller.run(f"redis-benchmark -h {cache.address.ip} -q -n 500 -t ping,set,get,mset,hset,"
                      f"lpush,lpop,spop {options}")

    _, succeeded, failed = counts(agent, "it")
    assert failed == 0 and succeeded > 1500


def test_short_answers_over_tls_never_time_out(lab, net, agent):
    cert, key = certificate(lab.folder)
    cache = Redis(lab, net.remote, "--port", 0, "--tls-port", 6379, "--tls-cert-file", cert,
                  "--tls-key-file", key, "--tls-auth-clients", "no")
    agent.start(f"--upstream cache={cache.address} --timeout 500ms --failures 1")
    connections = [client(net.local, cache, ssl=True, ssl_cert_reqs=None) for _ in range(12)]

    for size, connection in enumerate(connections):  # one answer has the size of an HTTP/2 ping
        for _ in range(2):
            connection.set("key", "v" * size)
            assert connection.get("key") == b"v" * size
    time.sleep(1.2)

    assert all(connection.get("none") is None for connection in connections)
    admitted, succeeded, failed = counts(agent, "cache")
    assert (admitted, failed) == (60, 0) and succeeded >= 58  # all but those two


def test_a_setting_for_http_is_pointed_out(net, agent, cache):
    agent.start(f"--upstream cache={cache.address} --fail-on 500 --max-inflight 5")
    cache.cli(net.local, "ping")
    assert warned(agent, "has no effect") == [
        f"cache: fail-on has no effect on {cache.address}: it needs plain HTTP/1"]
