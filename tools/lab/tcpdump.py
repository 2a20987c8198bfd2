"""Records a lab host's traffic with tcpdump."""

import os
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

from .host import Command, Host, stop, words
from .wait import wait_for

DISCARD_PORT = 9
LAST_WORDS = b"the capture is complete"


@contextmanager
def recording(host: Host, peer_ip: str, path: Path, options: Command = "-i eth0") -> Iterator[Path]:
    """All that passes during the `with` is in the file afterwards, and then a datagram or more to
    the peer: they show that tcpdump has caught up."""
    tcpdump = host.spawn(["tcpdump", "-Z", "root", "-B", 256 << 10, "-U",
                          "-w", path, *words(options)], stderr=subprocess.PIPE)
    assert tcpdump.stderr
    if not any("listening on" in line for line in tcpdump.stderr):
        raise RuntimeError(f"tcpdump {options} did not start")
    yield path
    sock = host.socket(kind=socket.SOCK_DGRAM)

    def has_caught_up() -> bool:
        sock.sendto(LAST_WORDS, (peer_ip, DISCARD_PORT))
        with path.open("rb") as capture:
            capture.seek(max(0, capture.seek(0, os.SEEK_END) - (1 << 16)))
            return LAST_WORDS in capture.read()

    wait_for(has_caught_up, "tcpdump to write the last packet", timeout_s=30)
    stop(tcpdump)
    if "\n0 packets dropped by kernel" not in tcpdump.stderr.read():
        raise RuntimeError("tcpdump could not keep up")
