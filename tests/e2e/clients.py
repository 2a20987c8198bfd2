"""Callers with plain sockets, which report exactly what came back."""

import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from servers import read_headers

# How a call can end without an HTTP status.
REFUSED, RESET, CLOSED, SILENCE = "refused", "reset", "closed", "silence"


@dataclass
class Response:
    status: int
    headers: dict
    body: bytes

    @property
    def reason(self):
        """Why shunt refused the request; None if the answer is not shunt's."""
        return self.headers.get("shunt-reason")


def request(path="/", method="GET", body=b""):
    length = f"Content-Length: {len(body)}\r\n" if body else ""
    return f"{method} {path} HTTP/1.1\r\nHost: test\r\n{length}\r\n".encode() + body


def connect(host, address, kind=socket.SOCK_STREAM, source=None, timeout_s=5):
    sock = host.socket(address.family, kind)
    sock.settimeout(timeout_s)
    if source:
        sock.bind((source, 0))
    sock.connect(address)
    return sock


class Connection:
    """A kept-alive HTTP/1.1 connection from `host`."""

    def __init__(self, host, address, source=None, timeout_s=5):
        self.sock = connect(host, address, source=source, timeout_s=timeout_s)
        self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.stream = self.sock.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        self.stream.close()
        self.sock.close()

    def send(self, data):
        self.sock.sendall(data)

    def read(self):
        """The next response, interim ones included. Raises EOFError unless it is whole."""
        line = self.stream.readline()
        if not line:
            raise EOFError
        assert line.startswith(b"HTTP/1.1 "), line
        headers = read_headers(self.stream)
        length = int(headers.get("content-length", 0))
        body = self.stream.read(length)
        if len(body) < length:
            raise EOFError
        return Response(int(line.split()[1]), headers, body)

    def get(self, path="/"):
        self.send(request(path))
        return self.read()


def outcome(action):
    """What `action()` returns, or the name of the way in which it failed."""
    try:
        return action()
    except ConnectionRefusedError:
        return REFUSED
    except ConnectionError:
        return RESET
    except EOFError:
        return CLOSED
    except TimeoutError:
        return SILENCE


def call(host, address, path="/", **options):
    """One GET on a new connection: its status, or REFUSED, RESET, CLOSED or SILENCE."""
    def get():
        with Connection(host, address, **options) as connection:
            return connection.get(path).status
    return outcome(get)


def calls(count, host, address, path="/", **options):
    """The outcomes of `count` calls, one after another."""
    return [call(host, address, path, **options) for _ in range(count)]


def exchange(host, address, datagram=b"ping", **options):
    """One datagram from a connected socket: the reply, or REFUSED or SILENCE."""
    with connect(host, address, socket.SOCK_DGRAM, **options) as sock:
        return outcome(lambda: sock.send(datagram) and sock.recv(65535))


def in_background(action, count=1):
    """Starts `count` threads that each run `action()`, and returns their futures."""
    pool = ThreadPoolExecutor(count)
    futures = [pool.submit(action) for _ in range(count)]
    pool.shutdown(wait=False)
    return futures
