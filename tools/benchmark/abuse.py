"""An abuser and a million strangers beside a hundred polite clients, under a per-client limit."""

import re
import socket
import time

from lab import Lab
from lab.load import Flood

from .frames import nth_address
from .samples import Samples, expect

CLIENT_RATE, POLITE_CLIENTS, STRANGERS = 100, 100, 10**6
FIRST_POLITE, FIRST_STRANGER = "203.0.113.1", "10.0.0.1"
ABUSE_S = 5
# Counts what shunt let in. No socket could keep up with the strangers.
COUNTERS = """table ip bench {{ chain input {{
    type filter hook input priority 0;
    ip saddr 203.0.113.0/24 udp dport {port} counter drop
    ip saddr {abuser} udp dport {port} counter drop
    udp dport {port} counter drop
}}; }}"""


def measure_round(samples: Samples) -> None:
    with Lab() as lab:
        server, callers = lab.pair()
        address = server.address(5300)
        sources = [nth_address(FIRST_POLITE, n) for n in range(POLITE_CLIENTS)]
        callers.configure(*(f"address add {source} dev lo" for source in sources))
        polite = [callers.socket(kind=socket.SOCK_DGRAM) for _ in sources]
        for client, source in zip(polite, sources):
            client.bind((source, 0))
        server.nft(COUNTERS.format(port=address.port, abuser=callers.ip()))
        lab.agent(server).start(
            f"--xdp native --service busy={address}/udp --client-rate {CLIENT_RATE}/s")

        strangers = Flood(callers, address, 60, source=FIRST_STRANGER, sources=STRANGERS,
                          packets=STRANGERS, cpus=1)
        abuser, sent = Flood(callers, address, ABUSE_S, cpus=1), 0
        while strangers.is_running() or abuser.is_running():
            for client in polite:
                client.sendto(b"?", address)
            sent += len(polite)
            time.sleep(2 / CLIENT_RATE)

        expect(strangers.wait().packets == STRANGERS, "the strangers ran out of time")
        abuse = abuser.wait()
        from_polite, from_abuser, from_strangers = map(
            int, re.findall(r"packets (\d+)", server.run("nft list table ip bench").stdout))
        samples.add("polite", sent=sent, allowed=sent, received=from_polite)
        samples.add("abuser", sent=abuse.packets, allowed=int(CLIENT_RATE * (abuse.seconds + 1)),
                    received=from_abuser)
        samples.add("strangers", sent=STRANGERS, allowed=STRANGERS, received=from_strangers)
