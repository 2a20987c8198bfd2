"""What an operator or a script does to a running agent, besides typing commands."""

import json
import socket

from lab.agent import SHUNT

NOBODY = 65534


def config_file(lab, upstreams=None, services=None, **top):
    """Writes the lab's configuration file, or writes it anew. JSON is YAML too."""
    path = lab.folder / "shunt.yaml"
    path.write_text(json.dumps({**top, "upstreams": upstreams or {}, "services": services or {}}))
    return path


def as_nobody(command, group=NOBODY):
    return f"setpriv --reuid {NOBODY} --regid {NOBODY} --groups {group} {command}"


def run_as_nobody(agent, command, group=NOBODY):
    """Runs `shunt command`. The binary goes by descriptor, as its folder may be closed."""
    with open(SHUNT, "rb") as binary:
        return agent.host.run(as_nobody(f"/proc/self/fd/{binary.fileno()} {command}", group),
                              check=False, env=agent.env, pass_fds=[binary.fileno()])


def open_control(agent):
    sock = agent.host.socket(socket.AF_UNIX)
    sock.connect(str(agent.run_folder / "control.sock"))
    sock.settimeout(10)
    return sock


def ask(agent, request):
    """Sends a line, or a request to encode as one, and returns the decoded answer."""
    line = request if isinstance(request, bytes) else json.dumps(request).encode()
    with open_control(agent) as sock, sock.makefile("rb") as stream:
        sock.sendall(line + b"\n")
        return json.loads(stream.readline())


def events(agent, kind=None):
    found = map(json.loads, agent.run("events --json").stdout.splitlines())
    return [event for event in found if kind in (None, event["type"])]


def why(agent, address):
    return ask(agent, {"command": "why", "address": str(address)})["result"]


def states(agent, name):
    """{address: state} of a circuit's endpoints."""
    return {item["address"]: item["state"] for item in agent.circuit(name)["endpoints"]}


def warned(agent, words):
    """The warnings that have these words."""
    return [warning for warning in agent.status()["warnings"] if words in warning]


def large_config(circuits, endpoints_each, **settings):
    """Upstreams for config_file(), at addresses in the range kept for benchmarks."""
    def target(number):
        return f"198.18.{number // 250}.{number % 250 + 1}:80"

    return {f"c{i}": {"targets": [target(i * endpoints_each + j) for j in range(endpoints_each)],
                      **settings}
            for i in range(circuits)}
