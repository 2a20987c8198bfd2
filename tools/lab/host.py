"""A host: one network namespace, with the commands and sockets that run in it.

The namespace has no name. A descriptor holds it, so it cannot collide with another run's and the
kernel removes it, with its devices and programs, however this process ends.
"""

import ctypes
import os
import re
import shlex
import signal
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterator, NamedTuple, Sequence

from .wait import wait_for

IPV4, IPV6 = socket.AF_INET, socket.AF_INET6
CLONE_NEWNET = 0x40000000
CURRENT_NAMESPACE = "/proc/thread-self/ns/net"

# A string is split as a shell would split it; the items of a list are taken as they are.
Command = str | Sequence[object]
Process = subprocess.Popen[str]
Result = subprocess.CompletedProcess[str]

_libc = ctypes.CDLL(None, use_errno=True)


def _check(returned: int) -> None:
    if returned:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextmanager
def _returning_to_this_namespace() -> Iterator[None]:
    with open(CURRENT_NAMESPACE) as home:
        try:
            yield
        finally:
            _check(_libc.setns(home.fileno(), CLONE_NEWNET))


def words(command: Command) -> list[str]:
    return shlex.split(command) if isinstance(command, str) else [str(word) for word in command]


def stop(process: Process) -> int:
    """Ends a process, even a frozen or deaf one, and returns its exit status."""
    process.terminate()
    process.send_signal(signal.SIGCONT)
    try:
        return process.wait(10)
    except subprocess.TimeoutExpired:
        process.kill()
        return process.wait()


class Address(NamedTuple):
    """Sockets take it as it is, and it prints as a target."""

    ip: str
    port: int

    @property
    def family(self) -> socket.AddressFamily:
        return IPV6 if ":" in self.ip else IPV4

    def __str__(self) -> str:
        return f"[{self.ip}]:{self.port}" if self.family == IPV6 else f"{self.ip}:{self.port}"


@dataclass
class Interface:
    host: "Host"
    name: str
    ip4: str
    ip6: str

    def ip(self, family: int = IPV4) -> str:
        return self.ip6 if family == IPV6 else self.ip4

    def set_offloads(self, on: bool) -> None:
        """With offloads off, a veth carries real checksums in MTU-sized packets and checks them."""
        state = "on" if on else "off"
        features = " ".join(f"{name} {state}" for name in ("rx", "tx", "sg", "tso", "gso", "gro"))
        self.host.run(f"ethtool -K {self.name} {features}")

    def xdp_drops(self) -> int:
        """Packets that a native XDP program dropped here, by the driver's own count."""
        counters = self.host.run(f"ethtool -S {self.name}").stdout
        return sum(map(int, re.findall(r"rx_queue_\d+_xdp_drops: (\d+)", counters)))


class Host:
    def __init__(self, name: str) -> None:
        self.name = name
        self.interfaces: list[Interface] = []
        self._cleanup = ExitStack()
        with _returning_to_this_namespace():
            _check(_libc.unshare(CLONE_NEWNET))
            self._namespace = self._cleanup.enter_context(open(CURRENT_NAMESPACE))
        self.path = f"/proc/{os.getpid()}/fd/{self._namespace.fileno()}"
        # Addresses work at once, and forged sources need no route back.
        for devices in ("all", "default"):
            self.sysctl(f"net.ipv6.conf.{devices}.accept_dad", 0)
            self.sysctl(f"net.ipv4.conf.{devices}.rp_filter", 0)
        self.run("ip link set lo up")

    def close(self) -> None:
        """Ends what `spawn` started, closes what `socket` opened and lets the namespace go."""
        self._cleanup.close()

    def ip(self, family: int = IPV4) -> str:
        """The address of the first interface."""
        return self.interfaces[0].ip(family)

    def address(self, port: int, family: int = IPV4) -> Address:
        return Address(self.ip(family), port)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Moves the calling thread here. Sockets opened meanwhile stay here for good."""
        with _returning_to_this_namespace():
            _check(_libc.setns(self._namespace.fileno(), CLONE_NEWNET))
            yield

    def socket(self, family: int = IPV4, kind: int = socket.SOCK_STREAM,
               protocol: int = 0) -> socket.socket:
        with self.entered():
            return self._cleanup.enter_context(socket.socket(family, kind, protocol))

    def argv(self, command: Command) -> list[str]:
        """The command line that runs `command` here."""
        return ["nsenter", f"--net={self.path}", *words(command)]

    def run(self, command: Command, check: bool = True, timeout: float = 60,
            **options: Any) -> Result:
        """Runs a command to its end and captures its output. `options` go to subprocess.run."""
        result = subprocess.run(self.argv(command), capture_output=True, text=True,
                                timeout=timeout, **options)
        if check and result.returncode:
            raise RuntimeError(f"`{shlex.join(words(command))}` on {self.name} exited with "
                               f"{result.returncode}: {result.stderr.strip()}")
        return result

    def spawn(self, command: Command, **options: Any) -> Process:
        """Starts a command that ends with this host, or with the thread that started it."""
        argv = ["setpriv", "--pdeathsig", "TERM", *self.argv(command)]
        process = subprocess.Popen(argv, text=True, start_new_session=True, **options)
        self._cleanup.enter_context(process)
        self._cleanup.callback(stop, process)
        return process

    def configure(self, *commands: str) -> None:
        """Runs `ip` commands, given without the `ip`, in one process."""
        self.run("ip -batch -", input="\n".join(commands) + "\n")

    def wait_for_address(self, ip: str) -> None:
        """The kernel takes up an IPv6 address some time after it is added and has a carrier."""
        wait_for(lambda: self.run(f"ip route get {ip}", check=False).stdout.startswith("local"),
                 f"{self.name} to take up {ip}")

    def nft(self, rules: str) -> None:
        self.run("nft -f -", input=rules + "\n")

    def sysctl(self, name: str, value: object) -> None:
        with self.entered():
            Path("/proc/sys", name.replace(".", "/")).write_text(str(value))

    def counter(self, name: str) -> int:
        """One of the network stack's counters, by its name in nstat: TcpRetransSegs, say."""
        return int(self.run(f"nstat --ignore --noupdate --zeros {name}").stdout.split()[2])

    def is_listening(self, port: int) -> bool:
        return bool(self.run(f"ss --no-header --listening --tcp --udp sport = {port}").stdout)
