"""What the relay's tests share: requests and answers with any fields, and the relay's status."""

import re
import resource
from pathlib import Path

from clients import Connection
from lab import wait_for


def lines(fields):
    return "".join(f"{field}\r\n" for field in fields)


def message(path="/", *fields, method="GET", body=b"", host="test"):
    length = [f"Content-Length: {len(body)}"] if body else []
    head = lines([f"{method} {path} HTTP/1.1", f"Host: {host}", *fields, *length, ""])
    return head.encode() + body


def ask(caller, server, *parts, source=None, **options):
    """The response to one `message` on a new connection."""
    with Connection(caller, server.address, source) as connection:
        connection.send(message(*parts, **options))
        return connection.read()


def numbered(server, *fields, status=200, gate=None):
    """An answer whose body is the number of its request. It waits for the event `gate`."""
    def answer(peer, request):
        body = str(next(n for n, each in enumerate(server.requests, 1) if each is request))
        if gate:
            gate.wait(30)
        peer.send(f"HTTP/1.1 {status} Status\r\n{lines(fields)}"
                  f"Content-Length: {len(body)}\r\n\r\n{body}".encode())
    return answer


def relay_pid(agent):
    return wait_for(lambda: (agent.status()["relay"] or {}).get("pid"), "the relay to be ready")


def start(agent, server, settings):
    """Starts one upstream, named `it`."""
    agent.start(f"--upstream it={server.target} {settings}")
    relay_pid(agent)


def tally(agent):
    """The relay's counts, without those that are 0."""
    return {name: count for name, count in agent.circuit("it")["relay"].items() if count}


def wait_for_tally(agent, name, count):
    wait_for(lambda: tally(agent).get(name, 0) >= count, f"the relay to count {count} {name}")


def resident_mb(pid):
    """The most memory that the process has had."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def allow_descriptors(count):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, count), hard))
