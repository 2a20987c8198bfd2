"""Ethernet frames of a flood: a small UDP datagram, or a TCP SYN."""

import ipaddress
import socket
import struct

from lab import IPV6, Address

TO_MAC, FROM_MAC = "02:00:00:00:00:01", "02:00:00:00:00:02"
SOURCE_AT, DESTINATION_AT = 26, 30  # in an IPv4 frame
FROM_PORT = 40000
PAYLOAD = bytes(22)  # makes an IPv4 datagram's frame 64 bytes


def nth_address(first: str, number: int) -> str:
    return str(ipaddress.ip_address(first) + number)


def with_checksum(data: bytes, at: int, pseudo_header: bytes = b"") -> bytes:
    # Modulo 0xffff, a number equals the one's complement sum of its 16-bit words.
    checksum = 0xffff - int.from_bytes(pseudo_header + data, "big") % 0xffff
    return data[:at] + struct.pack("!H", checksum) + data[at + 2:]


def frame(source: str, to: Address, syn: bool = False) -> bytes:
    if syn:
        transport, checksum_at = socket.IPPROTO_TCP, 16
        body = struct.pack("!HHIIBBH4x", FROM_PORT, to.port, 1, 0, 5 << 4, 0x02, 0xffff)
    else:
        transport, checksum_at = socket.IPPROTO_UDP, 6
        body = struct.pack("!HHH2x", FROM_PORT, to.port, 8 + len(PAYLOAD)) + PAYLOAD
    addresses = socket.inet_pton(to.family, source) + socket.inet_pton(to.family, to.ip)
    body = with_checksum(body, checksum_at, addresses + struct.pack("!HH", transport, len(body)))
    if to.family == IPV6:
        kind, header = 0x86dd, struct.pack("!IHBB", 6 << 28, len(body), transport, 64) + addresses
    else:
        kind, header = 0x0800, with_checksum(
            struct.pack("!BxH4xBB2x", 0x45, 20 + len(body), 64, transport) + addresses, 10)
    ethernet = bytes.fromhex((TO_MAC + FROM_MAC).replace(":", "")) + struct.pack("!H", kind)
    return (ethernet + header + body).ljust(64, b"\0")
