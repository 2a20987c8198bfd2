"""Real connections: what healthy traffic pays, and what a refusal costs the caller and server."""

import os
import statistics
import time
from contextlib import ExitStack
from pathlib import Path

from lab import Address, Host, Lab
from lab.nginx import Nginx

from ..report import Bars, Report, Table, Target
from ..rig import CALLER_CPU, HELPERS, SERVER_CPU, on_cpu, sharing_cpu
from ..samples import Effort, Samples, Series, expect, lowest
from ..turns import LONGEST_S, Contender, shuffled, take_turns
from ..web import Load, iperf_command, start_haproxy, start_iperf, wrk, wrk_command, wrk_load

ROUNDS, HEALTHY_ROUNDS, CONNECTIONS = 5, 13, 64
WEB_PORT, BULK_PORT = 8080, 5201
LIMITS = "--rate 10000000/s --max-connections 1000"

DIRECT, UNMATCHED, HAPROXY = "direct", "shunt, not matched", "HAProxy"
BREAKER, EVERYTHING = "shunt, breaker", "shunt, breaker + rate + bulkheads"
CIRCUITS = {
    UNMATCHED: "--upstream other={ip}:9",
    BREAKER: "--upstream web={ip}:{web}",
    EVERYTHING: f"--upstream web={{ip}}:{{web}} {LIMITS} --max-inflight 1000 "
                f"--upstream bulk={{ip}}:{{bulk}} {LIMITS}",
}
FOR_REQUESTS = [DIRECT, BREAKER, EVERYTHING, HAPROXY]
FOR_CONNECTIONS = [DIRECT, UNMATCHED, EVERYTHING]

SHUNT_RESET, HAPROXY_503, HAPROXY_CLOSE = "shunt, tripped", "HAProxy, 503", "HAProxy, closing"
SHUNT_RATE, NGINX_RATE = "shunt rate", "nginx limit_req"
FLOOD_RATE = 100
CLIENTS = {"Clients that reconnect": True, "Clients that keep alive": False}


def start_nginx(lab: Lab, host: Host, http: str = "") -> Address:
    # `return` would answer before limit_req is asked.
    nginx = Nginx(lab, host, host.address(WEB_PORT), "location / { empty_gif; }",
                  f"keepalive_requests 100000000; {http}", log=False)
    return nginx.address


class Route:
    """A caller and its servers, with one contender between them."""

    def __init__(self, lab: Lab, label: str) -> None:
        self.label, self.answers = label, 0
        self.caller, server = lab.pair()
        self.server = server
        self.web, self.bulk = start_nginx(lab, server), server.address(BULK_PORT)
        start_iperf(server, self.bulk)
        if label == HAPROXY:
            self.web = start_haproxy(lab, self.caller, WEB_PORT, f"server web {self.web}")
        if label in CIRCUITS:
            self.agent = lab.agent(self.caller).start(
                CIRCUITS[label].format(ip=server.ip(), web=WEB_PORT, bulk=BULK_PORT))

    def contender(self, figure: str) -> Contender:
        """The server's kernel counts the progress: each answer is one segment."""
        command, counter = {
            "requests": (wrk_command(self.web, CONNECTIONS, False, LONGEST_S),
                         "TcpExtTCPOrigDataSent"),
            "connections": (wrk_command(self.web, CONNECTIONS, True, LONGEST_S), "TcpPassiveOpens"),
            "bytes": (iperf_command(self.bulk, LONGEST_S), "IpExtInOctets"),
        }[figure]
        return Contender(self.caller, command, lambda: self.server.counter(counter))

    def load(self, connections: int) -> Load:
        return self.checked(wrk(self.caller, self.web, connections))

    def checked(self, load: Load) -> Load:
        expect(load.answers and not load.bad_statuses and not load.errors,
               f"{self.label}: healthy calls failed: {load}")
        self.answers += load.answers
        return load

    def check_was_judged(self) -> None:
        circuit = self.agent.circuit("web")
        expect(circuit["succeeded"] >= self.answers and not circuit["untracked"],
               f"{self.label}: wrk had {self.answers} answers, but shunt saw "
               f"{circuit['succeeded']}, and left {circuit['untracked']} connections unwatched")


def measure_healthy(samples: Samples) -> None:
    """Two set-ups that are alike still differ by a few percent, so each round has new ones."""
    with ExitStack() as labs:
        routes = {label: Route(labs.enter_context(Lab()), label)
                  for label in shuffled([DIRECT, *CIRCUITS, HAPROXY])}
        for figure, labels in [("requests", FOR_REQUESTS), ("connections", FOR_CONNECTIONS),
                               ("bytes", FOR_CONNECTIONS)]:
            contenders = {label: routes[label].contender(figure) for label in shuffled(labels)}
            for label, per_second in take_turns(contenders).items():
                samples.add(label, **{figure: per_second})
            for label, contender in contenders.items():
                output = contender.finish()
                if figure != "bytes":
                    routes[label].checked(wrk_load(output))
        for label in shuffled(FOR_REQUESTS):
            load = routes[label].load(1)
            samples.add(label, mean_us=1e6 / load.per_second, p99_us=load.p99_us)
        for label in BREAKER, EVERYTHING:
            routes[label].check_was_judged()


def measure_time_to_refuse(samples: Samples, effort: Effort) -> None:
    with Lab() as lab:
        caller, server = lab.pair()
        tripped = start_nginx(lab, server)
        lab.agent(caller).start(f"--upstream web={tripped}").run("trip web")
        refusers = {
            SHUNT_RESET: (tripped, {"refused"}),
            HAPROXY_503: (start_haproxy(lab, caller, 8001, "http-request return status 503"),
                          {"503"}),
            HAPROXY_CLOSE: (start_haproxy(lab, caller, 8002, "tcp-request connection reject"),
                            {"reset", "closed"}),
        }
        for label, (address, right) in effort.interleave(3 * ROUNDS, refusers.items()):
            output = caller.run(on_cpu(CALLER_CPU, [HELPERS / "knock", *address, 1000])).stdout
            times_us, outcomes = zip(*map(str.split, output.splitlines()))
            expect(set(outcomes) <= right, f"{label}: callers got {set(outcomes)}")
            samples.add(label, us=statistics.median(map(float, times_us)))


def receive_on(host: Host, cpu: int) -> None:
    """Otherwise a veth does the receiver's work on the sender's CPU."""
    script = ("mount -t sysfs sysfs /sys && "  # this namespace's devices, seen by this shell alone
              f"echo {1 << cpu:x} | tee /sys/class/net/eth0/queues/rx-*/rps_cpus")
    host.run(["unshare", "--mount", "sh", "-c", script])


def server_idle_s() -> float:
    """The kernel times idleness exactly, where it only samples the kinds of work."""
    line, = (line.split() for line in Path("/proc/stat").read_text().splitlines()
             if line.startswith(f"cpu{SERVER_CPU} "))
    return (int(line[4]) + int(line[5])) / os.sysconf("SC_CLK_TCK")


def start_limited(lab: Lab, label: str) -> tuple[Host, Address]:
    server, caller = lab.pair()
    receive_on(server, SERVER_CPU)
    receive_on(caller, CALLER_CPU)
    if label == NGINX_RATE:
        return caller, start_nginx(
            lab, server, f"limit_req_zone $server_port zone=all:1m rate={FLOOD_RATE}r/s; "
                         f"limit_req zone=all burst={FLOOD_RATE} nodelay; error_log stderr crit;")
    address = start_nginx(lab, server)
    lab.agent(server).start(f"--service web={address} --protocol http --rate {FLOOD_RATE}/s")
    return caller, address


def measure_request_flood(samples: Samples, effort: Effort) -> None:
    with ExitStack() as labs:
        with sharing_cpu(SERVER_CPU):
            servers = {label: start_limited(labs.enter_context(Lab()), label)
                       for label in (SHUNT_RATE, NGINX_RATE)}
        for clients, reconnect in CLIENTS.items():
            for label, (caller, address) in effort.interleave(ROUNDS, servers.items()):
                before_s = time.monotonic() - server_idle_s()
                load = wrk(caller, address, CONNECTIONS, reconnect)
                busy_s = time.monotonic() - server_idle_s() - before_s
                served = load.answers - load.bad_statuses
                expect(0 < served <= FLOOD_RATE * (load.seconds + 1.1) < load.bad_statuses,
                       f"{label} did not hold a flood to {FLOOD_RATE}/s: {load}")
                samples.add(label, clients, cpu_us=1e6 * busy_s / load.bad_statuses,
                            refusals=load.bad_statuses / load.seconds)


def measure(samples: Samples, effort: Effort) -> None:
    with sharing_cpu(CALLER_CPU):
        for _ in effort.rounds(HEALTHY_ROUNDS):
            measure_healthy(samples)
    measure_time_to_refuse(samples, effort)
    measure_request_flood(samples, effort)


def report(samples: Samples) -> Report:
    get = samples.get

    def share(label: str, figure: str) -> Series:
        return get(label, figure) / get(DIRECT, figure) * 100

    def added_us(label: str) -> Series:
        return get(label, "mean_us") - get(DIRECT, "mean_us")

    def of_direct(what: str, label: str, figure: str, bound: int) -> Target:
        return Target(f"{what}, of direct", share(label, figure), bound, "%", at_least=True)

    return Report(
        [of_direct("HTTP throughput, breaker alone", BREAKER, "requests", 95),
         of_direct("HTTP throughput, with rate and bulkheads", EVERYTHING, "requests", 97),
         Target("Latency that those add, to HAProxy's", added_us(EVERYTHING) / added_us(HAPROXY),
                0.1),
         *(of_direct(f"{what}, {how}", label, figure, 97)
           for what, figure in [("Bulk TCP", "bytes"), ("New connections", "connections")]
           for how, label in [("not matched", UNMATCHED), ("matched", EVERYTHING)]),
         Target("Time to refuse a new connection, to HAProxy's best",
                get(SHUNT_RESET, "us") / lowest(get(HAPROXY_503, "us"), get(HAPROXY_CLOSE, "us")),
                0.5),
         *(Target(f"Server CPU per refusal, {clients.lower()}, to nginx",
                  get(SHUNT_RATE, clients, "cpu_us") / get(NGINX_RATE, clients, "cpu_us"), 1)
           for clients in CLIENTS)],
        {"requests": Table(
            f"Healthy HTTP: throughput on {CONNECTIONS} connections, latency on one",
            ["Path", "Requests/s", "% of direct", "Mean, µs", "Added, µs", "p99, µs"],
            [[label, get(label, "requests"), share(label, "requests"), get(label, "mean_us"),
              added_us(label), get(label, "p99_us")] for label in FOR_REQUESTS]),
         "connections": Table(
             "Bulk TCP, and one request on each connection",
             ["Path", "Gbit/s", "% of direct", "Connections/s", "% of direct"],
             [[label, get(label, "bytes") * 8e-9, share(label, "bytes"), get(label, "connections"),
               share(label, "connections")] for label in FOR_CONNECTIONS]),
         "time-to-refuse": Table(
             "From connect() until the caller knows", ["Refused by", "µs"],
             [[label, get(label, "us")] for label in (SHUNT_RESET, HAPROXY_503, HAPROXY_CLOSE)]),
         "request-flood": Table(
             f"A service held to {FLOOD_RATE} requests a second",
             ["Flood", "Limiter", "Server CPU per refusal, µs", "Refusals/s"],
             [[clients, label, get(label, clients, "cpu_us"), get(label, clients, "refusals")]
              for clients in CLIENTS for label in (SHUNT_RATE, NGINX_RATE)])},
        {"requests": Bars("Healthy HTTP, wrk to nginx", "requests a second (more is better)",
                          {f"{CONNECTIONS} connections":
                           {label: get(label, "requests") for label in FOR_REQUESTS}})})
