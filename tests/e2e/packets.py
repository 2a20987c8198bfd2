"""Builds and captures packets, for the cases that no ordinary socket produces."""

import socket
import struct
from dataclasses import dataclass

from lab import IPV4, IPV6, Address

FIN, SYN, RST, PSH, ACK = 1, 2, 4, 8, 16
ETHERTYPES = {IPV4: 0x0800, IPV6: 0x86dd}
ETH_P_ALL, ETH_P_8021Q = 3, 0x8100
SOL_PACKET, PACKET_AUXDATA, TP_STATUS_VLAN_VALID = 263, 8, 16


def checksum(data):
    total = int.from_bytes(data + bytes(len(data) % 2), "big") % 0xffff
    return struct.pack("!H", 0xffff - total)


def addresses(source, destination):
    return b"".join(socket.inet_pton(end.family, end.ip) for end in (source, destination))


def with_checksum(source, destination, protocol, segment, offset):
    pseudo_header = addresses(source, destination) + struct.pack("!HH", protocol, len(segment))
    return segment[:offset] + checksum(pseudo_header + segment) + segment[offset + 2:]


def ip_packet(source, destination, protocol, payload, fragment=None):
    """`fragment` is (identity, offset in bytes, whether more follow)."""
    identity, offset, more = fragment or (0, 0, False)
    both = addresses(source, destination)
    if source.family == IPV4:
        header = struct.pack("!BxHHHBB", 0x45, 20 + len(payload), identity,
                             more << 13 | offset // 8, 64, protocol)
        return header + checksum(header + both) + both + payload
    if fragment:
        payload = struct.pack("!BxHI", protocol, offset | more, identity) + payload
        protocol = socket.IPPROTO_FRAGMENT
    return struct.pack("!IHBB", 6 << 28, len(payload), protocol, 64) + both + payload


def udp_fragments(source, destination, payload, identity, size=800):
    header = struct.pack("!HHHH", source.port, destination.port, 8 + len(payload), 0)
    datagram = with_checksum(source, destination, socket.IPPROTO_UDP, header + payload, 6)
    return [ip_packet(source, destination, socket.IPPROTO_UDP, datagram[at:at + size],
                      (identity, at, at + size < len(datagram)))
            for at in range(0, len(datagram), size)]


@dataclass
class Segment:
    source: Address
    destination: Address
    flags: int
    seq: int = 0
    ack: int = 0
    data: bytes = b""
    vlans: tuple = ()

    def packet(self):
        header = struct.pack("!HHIIBBH4x", self.source.port, self.destination.port,
                             self.seq % 2**32, self.ack % 2**32, 5 << 4, self.flags, 0xffff)
        ends = self.source, self.destination, socket.IPPROTO_TCP
        return ip_packet(*ends, with_checksum(*ends, header + self.data, 16))

    @classmethod
    def parse(cls, frame, vlans):
        """None unless the frame holds TCP."""
        ethertype, packet = int.from_bytes(frame[12:14], "big"), frame[14:]
        while ethertype == ETH_P_8021Q:
            vlan, ethertype = struct.unpack_from("!HH", packet)
            vlans, packet = (*vlans, vlan), packet[4:]
        if ethertype == ETHERTYPES[IPV4] and packet[9] == socket.IPPROTO_TCP:
            ips = [socket.inet_ntop(IPV4, packet[at:at + 4]) for at in (12, 16)]
            tcp = packet[(packet[0] & 15) * 4:int.from_bytes(packet[2:4], "big")]
        elif ethertype == ETHERTYPES[IPV6] and packet[6] == socket.IPPROTO_TCP:
            ips = [socket.inet_ntop(IPV6, packet[at:at + 16]) for at in (8, 24)]
            tcp = packet[40:40 + int.from_bytes(packet[4:6], "big")]
        else:
            return None
        *ports, seq, ack, words, flags = struct.unpack_from("!HHIIBB", tcp)
        return cls(*map(Address, ips, ports), flags, seq, ack, tcp[(words >> 4) * 4:], vlans)


def ethernet_address(interface):
    with interface.host.socket(socket.AF_PACKET, socket.SOCK_RAW) as sock:
        sock.bind((interface.name, 0))
        return sock.getsockname()[4]


class Wire:
    """The link between a pair of hosts, tapped at the remote end."""

    def __init__(self, net):
        near, far = net.local.interfaces[0], net.remote.interfaces[0]
        self._macs = ethernet_address(near) + ethernet_address(far)
        self._sock = net.remote.socket(socket.AF_PACKET, socket.SOCK_RAW)
        self._sock.setsockopt(SOL_PACKET, PACKET_AUXDATA, 1)
        self._sock.bind((far.name, ETH_P_ALL))
        self._sock.settimeout(5)

    def send(self, packet, vlans=(), padding=0):
        """Sends an IP packet to the local host."""
        tags = b"".join(struct.pack("!HH", ETH_P_8021Q, vlan) for vlan in vlans)
        ethertype = struct.pack("!H", ETHERTYPES[IPV4 if packet[0] >> 4 == 4 else IPV6])
        self._sock.send(self._macs + tags + ethertype + packet + b"\xaa" * padding)

    def receive(self, wanted=lambda segment: True):
        """The next such TCP segment that the local host sent."""
        while True:
            frame, [(_, _, details)], _, sender = self._sock.recvmsg(1 << 17, 64)
            status, outer_vlan = struct.unpack_from("I12xH", details)
            segment = Segment.parse(frame, (outer_vlan,) if status & TP_STATUS_VLAN_VALID else ())
            if sender[2] != socket.PACKET_OUTGOING and segment and wanted(segment):
                return segment
