"""Scriptable servers that record all that reaches them. They run in threads of the test."""

import socket
import struct
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

from lab import Address, wait_for


@dataclass
class Request:
    method: str
    path: str
    body: bytes


def response(status, body=b"ok"):
    return b"HTTP/1.1 %d Status\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body)


def read_headers(stream):
    """Reads up to the blank line; names come back in lower case."""
    headers = {}
    while line := stream.readline().strip():
        name, _, value = line.decode("latin-1").partition(":")
        headers[name.lower()] = value.strip()
    return headers


def abort(sock):
    """Closes with a reset."""
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    sock.close()


class Peer:
    """The server's end of one connection."""

    def __init__(self, sock, address):
        self.sock = sock
        self.address = Address(*address[:2])
        self.received = bytearray()
        self.ended = None  # "closed" or "reset" once the other end has gone
        self._taken = 0

    def send(self, data):
        self.sock.sendall(data)

    def receive(self):
        """The next bytes to arrive; none at the end."""
        data = self.sock.recv(1 << 18)
        self.received += data
        if not data:
            self.ended = "closed"
        return data

    def read(self, count):
        while len(self.received) < self._taken + count:
            if not self.receive():
                raise EOFError
        self._taken += count
        return bytes(self.received[self._taken - count:self._taken])

    def readline(self):
        while (end := self.received.find(b"\n", self._taken)) < 0:
            if not self.receive():
                raise EOFError
        return self.read(end + 1 - self._taken)


# What an HttpServer can do with a request. Any function of (peer, request) will serve.

def reply(status, body=b"ok", after_s=0):
    def answer(peer, request):
        time.sleep(after_s)
        peer.send(response(status, body))
    return answer


def reply_when(event, status=200):
    """Holds each answer back until the threading.Event is set."""
    def answer(peer, request):
        event.wait(30)
        peer.send(response(status))
    return answer


def hang(peer, request):
    while peer.receive():
        pass


def close(peer, request):
    peer.sock.close()


def reset(peer, request):
    abort(peer.sock)


class Server:
    """A bound socket and the thread that reads it, for a `with` statement."""

    def __init__(self, host, ip, port, kind):
        self._sock = host.socket(Address(ip, port).family, kind)
        self._sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._sock.bind((ip, port))
        self.host = host
        self.address = Address(ip, self._sock.getsockname()[1])
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self.stop()

    def _run(self):
        with suppress(OSError):
            self.serve()

    def stop(self):
        """Frees the port, so that later callers are refused."""
        with suppress(OSError):
            self._sock.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._sock.close()


class TcpServer(Server):
    """Echoes, unless `talk` is replaced by another function of the peer."""

    def __init__(self, host, ip, port):
        super().__init__(host, ip, port, socket.SOCK_STREAM)
        self._sock.listen(1024)
        self.target = str(self.address)
        self.peers = []

    @property
    def received(self):
        return b"".join(peer.received for peer in self.peers)

    def serve(self):
        while True:
            peer = Peer(*self._sock.accept())
            self.peers.append(peer)
            threading.Thread(target=self._converse, args=[peer], daemon=True).start()

    def _converse(self, peer):
        with peer.sock, suppress(EOFError, OSError):
            peer.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            try:
                self.talk(peer)
            except ConnectionError:
                peer.ended = "reset"

    def talk(self, peer):
        while data := peer.receive():
            peer.send(data)

    def stop(self):
        super().stop()
        for peer in self.peers:
            with suppress(OSError):
                peer.sock.shutdown(socket.SHUT_RDWR)


class HttpServer(TcpServer):
    """Gives each request to `routes[path]`, or else to `answer`: `server.answer = reply(500)`."""

    def __init__(self, host, ip, port):
        super().__init__(host, ip, port)
        self.url = f"http://{self.address}/"
        self.answer = reply(200)
        self.routes = {}
        self.requests = []

    def talk(self, peer):
        while True:
            method, path, _ = peer.readline().decode("latin-1").split()
            headers = read_headers(peer)
            if headers.get("expect") == "100-continue":
                peer.send(b"HTTP/1.1 100 Continue\r\n\r\n")
            request = Request(method, path, peer.read(int(headers.get("content-length", 0))))
            answer = self.routes.get(path, self.answer)
            self.requests.append(request)
            answer(peer, request)

    def wait_for_requests(self, count):
        wait_for(lambda: len(self.requests) >= count, f"{count} requests to reach the server")


class UdpServer(Server):
    """Echoes datagrams and keeps them."""

    def __init__(self, host, ip, port):
        super().__init__(host, ip, port, socket.SOCK_DGRAM)
        self.target = f"{self.address}/udp"
        self.datagrams = []

    def serve(self):
        while True:
            datagram, sender = self._sock.recvfrom(65535)
            if not sender:
                return
            self.datagrams.append(datagram)
            self._sock.sendto(datagram, sender)
