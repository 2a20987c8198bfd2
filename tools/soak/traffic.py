"""Servers and callers that check every byte. What they find wrong goes on a list of faults."""

import hashlib
import itertools
import random
import select
import socket
import threading
from collections import Counter
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from lab import Address, Host

PATIENCE_S = 30
PAUSE_S = 0.04
SIZES = [0, 1, 100, 1400, 1500, 9000] * 4 + [70_000, 300_000]

faults: list[str] = []
history = ["the start"]  # the upsets so far
_call_ids = itertools.count()


def body_of(seed: str, size: int) -> bytes:
    return hashlib.shake_128(seed.encode()).digest(size)


def is_readable(sock: socket.socket) -> bool:
    poll = select.poll()
    poll.register(sock, select.POLLIN)
    return bool(poll.poll(0))


class Handler(BaseHTTPRequestHandler):
    """A path is /ID/SIZE. It determines the request's body, and the answer's of that size."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Server"

    def do_POST(self) -> None:
        self.server.paths.append(self.path)
        size, sickness = int(self.headers.get("Content-Length", 0)), self.server.sickness
        body = self.rfile.read(size)
        if body != body_of(self.path, size)[:len(body)]:
            faults.append(f"the body of {self.path} reached {self.server.address} corrupt")
        if sickness == "hang":
            self.rfile.read()
        if sickness in ("hang", "close") or len(body) < size:
            self.close_connection = True
            return
        answer = body_of(f"answer to {self.path}", int(self.path.split("/")[2]))
        self.send_response(500 if sickness == "500" else 200)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_POST

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *ignored: Any) -> None:
        pass

    def log_error(self, format: str, *values: Any) -> None:
        faults.append(f"{self.server.address} could not read a request: {format % values}")


class Server(ThreadingHTTPServer):
    """Serves until the process ends. `sickness` is "", "500", "hang" or "close"."""

    request_queue_size = 1024

    def __init__(self, host: Host, address: Address) -> None:
        self.address, self.address_family = address, address.family
        self.sickness = ""
        self.paths: list[str] = []
        with host.entered():
            super().__init__(address, Handler)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def server_bind(self) -> None:
        self.socket.bind(self.server_address)  # and not the look-up of its name that is usual


class Caller(threading.Thread):
    """Calls until it is stopped. Any outcome but those `allowed` is a fault."""

    def __init__(self, name: str, host: Host, to: Address, allowed: set[str]) -> None:
        super().__init__(name=name, daemon=True)
        self.host, self.to, self.allowed = host, to, allowed
        self.outcomes: Counter[str] = Counter()
        self.stopping = threading.Event()

    def call(self) -> str:
        raise NotImplementedError

    def run(self) -> None:
        with self.host.entered():
            while not self.stopping.wait(random.uniform(0, 2 * PAUSE_S)):
                upset, outcome = history[-1], self.call()
                self.outcomes[outcome] += 1
                if outcome not in self.allowed:
                    faults.append(f"a call to {self.name}, begun in {upset}, ended in: {outcome}")


class HttpCaller(Caller):
    """Keeps a connection for ten calls or so."""

    def __init__(self, name: str, host: Host, to: Address, allowed: set[str],
                 patience_s: float = PATIENCE_S) -> None:
        super().__init__(name, host, to, allowed)
        self.http = HTTPConnection(*to, timeout=patience_s)
        self.refused_paths: set[str] = set()

    def next_path(self) -> str:
        return f"/{next(_call_ids)}/{random.choice(SIZES)}"

    def call(self) -> str:
        path = self.next_path()
        try:
            outcome = self.exchange(path)
        except (OSError, HTTPException) as error:
            outcome = ("refused" if isinstance(error, ConnectionRefusedError) else
                       "silence" if isinstance(error, TimeoutError) else "broken")
        if outcome in ("429", "503"):
            self.refused_paths.add(path)
        if outcome != "200" or random.random() < 0.1:
            self.http.close()
        return outcome

    def exchange(self, path: str) -> str:
        body = body_of(path, random.choice(SIZES)) if random.random() < 0.5 else None
        if not self.http.sock:
            self.http.connect()
        with suppress(ConnectionError):  # a refusal may come before the whole body has left
            self.http.request("POST" if body else "GET", path, body or None)
        answer = self.http.getresponse()
        received, wanted = answer.read(), body_of(f"answer to {path}", int(path.split("/")[2]))
        if answer.status in (200, 500) and received != wanted:
            return "a corrupt answer"
        return str(answer.status)


class RelayedCaller(HttpCaller):
    """Repeats its paths, so that stored answers are used."""

    def next_path(self) -> str:
        return f"/{random.randrange(3)}/{random.choice(SIZES)}"

    def call(self) -> str:
        # A relay that is about to end closes its idle connections, as any server may.
        if self.http.sock and is_readable(self.http.sock):
            self.http.close()
        outcome = super().call()
        self.refused_paths.clear()
        return outcome


class UdpCaller(Caller):
    """Sends datagrams, some of them in fragments, to an echo server of its own."""

    def __init__(self, name: str, host: Host, server_host: Host, to: Address) -> None:
        super().__init__(name, host, to, {"echoed"})
        self.sock = host.socket(to.family, socket.SOCK_DGRAM)
        self.sock.connect(to)
        self.echo = server_host.socket(to.family, socket.SOCK_DGRAM)
        self.echo.bind(to)
        for sock in self.sock, self.echo:
            sock.settimeout(5)

    def call(self) -> str:
        datagram = random.randbytes(random.choice([1, 100, 1400, 4000]))
        try:
            self.sock.send(datagram)
            self.echo.sendto(*self.echo.recvfrom(65535))
            return "echoed" if self.sock.recv(65535) == datagram else "a corrupt datagram"
        except OSError as error:
            return str(error)
