"""The hosts, the agent with its circuits, and the traffic that crosses them."""

import json
import time
from typing import Any

from lab import IPV6, Address, Lab

from .traffic import Caller, HttpCaller, RelayedCaller, Server, UdpCaller

MAX_FLOWS = 256
METRICS = Address("127.0.0.1", 9464)
FAR = Address("172.16.0.2", 8080)  # behind the device that vanishes
SCANNED = "198.18.0.0/16"

WELL = {"200"}
SICK = {"200", "500", "502", "503", "504", "refused", "broken", "silence"}
GUARDED = {"max-inflight": 50, "max-connections": 5000, "timeout": "20s", "rate": "5000/s"}
TOUCHY = {"timeout": "300ms", "connect-timeout": "300ms", "open-for": "200ms",
          "max-open-for": "1s", "max-inflight": 50}
RELAYED = {"queue": "1s", "retries": 1, "coalesce": "on"}


def circuit(*targets: object, **settings: Any) -> dict[str, Any]:
    return {"targets": [str(target) for target in targets], **settings}


class Scene:
    """shunt runs on `local`, which calls `remote` and is called by it."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.local, self.remote = local, remote = lab.pair()
        self.agent = lab.agent(local)
        self.file = lab.folder / "shunt.yaml"
        remote.configure(f"address add {FAR.ip}/32 dev lo")
        self.plug_in()
        # Floods have a link of their own: on a full one, any packet may be lost.
        self.flooded, other_end = lab.link(local, remote)
        local.configure(f"route add {SCANNED} via {other_end.ip4}",
                        f"route add 10.0.0.0/8 via {other_end.ip4}")

        self.servers = {name: Server(host, address) for name, host, address in [
            ("healthy", remote, remote.address(8001)),
            ("healthy6", remote, remote.address(8001, IPV6)),
            ("loopback", local, Address("127.0.0.1", 8002)),
            ("flapping", remote, remote.address(8003)),
            ("limited", remote, remote.address(8004)),
            ("relayed", remote, remote.address(8006)),
            ("shielded", remote, remote.address(8007)),
            ("far", remote, FAR),
            ("web", local, local.address(80)),
            ("web6", local, local.address(80, IPV6))]}
        self.at = at = {name: server.address for name, server in self.servers.items()}
        datagrams = remote.address(8005)
        self.upstreams = {
            "healthy": circuit(at["healthy"], at["healthy6"], at["loopback"], **GUARDED),
            "datagrams": circuit(f"{datagrams}/udp"),
            "flapping": circuit(at["flapping"], **TOUCHY),
            "limited": circuit(at["limited"], rate="10/s"),
            "relayed": circuit(at["relayed"], **GUARDED, **RELAYED, cache="1s"),
            "shielded": circuit(at["shielded"], **TOUCHY, **RELAYED, stale="60s"),
            "far": circuit(FAR, **TOUCHY),
            "scanned": circuit(f"{SCANNED}:9/udp", window="1s", **{"max-open-for": "1s"})}
        self.services = {
            "web": circuit(":80", **GUARDED, **{"client-rate": "1000/s"}),
            "flooded": circuit(":9", ":9/udp", **{"client-packet-rate": "10/s"})}
        self.callers: list[Caller] = [
            *(HttpCaller(name, local, at[name], WELL)
              for name in ("healthy", "healthy6", "loopback")),
            *(HttpCaller(name, remote, at[name], WELL) for name in ("web", "web6")),
            *(HttpCaller(name, local, at[name], SICK, 1) for name in ("flapping", "far") * 2),
            HttpCaller("limited", local, at["limited"], {"200", "429", "refused"}),
            RelayedCaller("relayed", local, at["relayed"], WELL),
            RelayedCaller("shielded", local, at["shielded"], SICK, 1),
            UdpCaller("datagrams", local, remote, datagrams)]

        self.write_config()
        self.start_agent()
        self.started_s = time.monotonic()
        for caller in self.callers:
            caller.start()

    def plug_in(self) -> None:
        """Makes the device through which FAR is reached."""
        self.local.configure(f"link add far type veth peer name far netns {self.remote.path}",
                             "address add 172.16.0.1/24 dev far", "link set far up")
        self.remote.configure("link set far up", "route add 172.16.0.1 dev far")

    def write_config(self) -> None:
        self.file.write_text(json.dumps({
            "xdp": "native", "max-flows": MAX_FLOWS, "metrics": str(METRICS),
            "upstreams": self.upstreams, "services": self.services}))

    def start_agent(self) -> None:
        self.agent.start(["-c", self.file])

    def stop_traffic(self) -> None:
        for caller in self.callers:
            caller.stopping.set()
        for caller in self.callers:
            caller.join()

    def count(self, name: str, outcome: str) -> int:
        return sum(caller.outcomes[outcome] for caller in self.callers if caller.name == name)
