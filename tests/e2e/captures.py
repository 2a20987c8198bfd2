"""Scripts traffic on a clock of its own, writes it as a capture, and replays that."""

import json
import socket
import struct
import subprocess
from typing import NamedTuple

from clients import request
from lab import IPV4, IPV6, Address
from lab.agent import SHUNT
from lab.host import words
from packets import ACK, ETHERTYPES, FIN, RST, SYN, Segment, ip_packet
from servers import response

START_S = 1_700_000_000  # 2023-11-14T22:13:20Z
SERVERS = {IPV4: Address("192.0.2.7", 80), IPV6: Address("2001:db8::7", 80)}
CALLERS = {IPV4: "198.51.100.1", IPV6: "2001:db8:1::1"}
MACS = bytes(12)


def ethertype(packet):
    return struct.pack("!H", ETHERTYPES[IPV4 if packet[0] >> 4 == 4 else IPV6])


def ppp_protocol(packet):
    return b"\x00\x21" if packet[0] >> 4 == 4 else b"\x00\x57"


# Each one's number, and the header that it puts before an IP packet.
LINKS = {
    "ethernet": (1, lambda ip: MACS + ethertype(ip)),
    "three-vlans": (1, lambda ip: MACS + bytes.fromhex("9100000188a8000281000003") + ethertype(ip)),
    "pppoe": (1, lambda ip: MACS + bytes.fromhex("8864 11000001 0000") + ppp_protocol(ip)),
    "mpls": (1, lambda ip: MACS + bytes.fromhex("8847 00001040 00002140")),
    "cooked": (113, lambda ip: struct.pack("!HHH8x", 4, 1, 6) + ethertype(ip)),
    "cooked2": (276, lambda ip: ethertype(ip) + struct.pack("!2xIHBB8x", 2, 1, 4, 6)),
    "raw": (101, lambda ip: b""),
    "bsd-loopback": (0, lambda ip: struct.pack("<I", 2 if ip[0] >> 4 == 4 else 30)),
    "openbsd-loopback": (108, lambda ip: struct.pack("!I", 2 if ip[0] >> 4 == 4 else 24)),
    "ppp": (9, lambda ip: b"\xff\x03" + ppp_protocol(ip)),
}


class Seen(NamedTuple):
    at_s: float
    packet: bytes


class Script:
    """Packets in the order in which they are added. Each takes a millisecond of `now_s`."""

    def __init__(self, family=IPV4):
        self.server, self.caller_ip = SERVERS[family], CALLERS[family]
        self.now_s = START_S
        self.seen = []
        self._ports = iter(range(1024, 65536))

    def add(self, packet):
        self.seen.append(Seen(self.now_s, packet))
        self.now_s += 0.001

    def new_caller(self, ip=None):
        return Address(ip or self.caller_ip, next(self._ports))

    def talk(self, server=None, caller_ip=None):
        return Talk(self, self.new_caller(caller_ip), server or self.server)

    def call(self, status=200, **ends):
        self.talk(**ends).connect().ask().answer(status).close()

    def datagram(self, source, destination, payload):
        header = struct.pack("!HHH2x", source.port, destination.port, 8 + len(payload))
        self.add(ip_packet(source, destination, socket.IPPROTO_UDP, header + payload))

    def pcap(self, link="ethernet", snap=1 << 18, order="<", nano=False):
        number, header = LINKS[link]
        unit = 10**9 if nano else 10**6
        parts = [struct.pack(order + "IHH8xII", 0xa1b23c4d if nano else 0xa1b2c3d4, 2, 4, snap,
                             number)]
        for at_s, packet in self.seen:
            frame = header(packet) + packet
            parts += [struct.pack(order + "IIII", *divmod(round(at_s * unit), unit),
                                  len(frame[:snap]), len(frame)), frame[:snap]]
        return b"".join(parts)

    def pcapng(self):
        def block(kind, body):
            body += bytes(-len(body) % 4)
            return struct.pack(f"<II{len(body)}sI", kind, len(body) + 12, body, len(body) + 12)

        return b"".join([
            block(0x0a0d0d0a, struct.pack("<IHHq", 0x1a2b3c4d, 1, 0, -1)),
            block(1, struct.pack("<H2xI", LINKS["raw"][0], 0)),
            *(block(6, struct.pack("<5I", 0, *divmod(round(at_s * 1e6), 1 << 32), len(packet),
                                   len(packet)) + packet) for at_s, packet in self.seen)])


class Talk:
    """One TCP connection of a script."""

    def __init__(self, script, caller, server):
        self.script, self.caller, self.server = script, caller, server
        self._next = {caller: 1000 * caller.port, server: 2**32 - 20}

    def send(self, source, flags, data=b""):
        destination = self.server if source == self.caller else self.caller
        self.script.add(Segment(source, destination, flags, self._next[source],
                                self._next[destination] if flags & ACK else 0, data).packet())
        self._next[source] += len(data) + bool(flags & (SYN | FIN))
        return self

    def connect(self):
        return self.send(self.caller, SYN).send(self.server, SYN | ACK).send(self.caller, ACK)

    def be_refused(self):
        return self.send(self.caller, SYN).send(self.server, RST | ACK)

    def ask(self, path="/"):
        return self.send(self.caller, ACK, request(path))

    def answer(self, status=200, body=b"ok"):
        return self.send(self.server, ACK, response(status, body)).send(self.caller, ACK)

    def close(self):
        return self.send(self.caller, FIN | ACK).send(self.server, FIN | ACK).send(self.caller, ACK)


def run_replay(capture, options=""):
    """`capture` is a path, or bytes for stdin."""
    piped = isinstance(capture, bytes)
    result = subprocess.run([SHUNT, "replay", "-" if piped else capture, *words(options)],
                            input=capture if piped else None, capture_output=True, timeout=60)
    result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
    return result


def replay(capture, options=""):
    result = run_replay(capture, [*words(options), "--json"])
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def outcomes(results):
    """(succeeded, failed) of the one circuit."""
    circuit, = results["circuits"]
    return circuit["succeeded"], circuit["failed"]


def refusals(results):
    circuit, = results["circuits"]
    return {reason: count for reason, count in circuit["refused"].items() if count}


def states(results):
    return [event["to"] for event in results["events"] if event["type"] == "state"]
