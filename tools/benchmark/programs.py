"""The BPF programs and maps that a process holds: a running shunt's, or its peers'."""

import json
import re
import subprocess
import sysconfig
from contextlib import suppress
from pathlib import Path
from typing import Any

from lab import Host
from lab.host import words

from .rig import HELPERS

XDP_FILTER = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"), "bpf/xdpfilt_alw_ip.o")


def bpftool(*arguments: object) -> Any:
    result = subprocess.run(["/usr/sbin/bpftool", "--json", *words(arguments)],
                            capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"bpftool {' '.join(words(arguments))}: {result.stdout}{result.stderr}")
    return json.loads(result.stdout)


class Loaded:
    """Found through the process's descriptors, so another instance's are never taken for them."""

    def __init__(self, pid: int) -> None:
        descriptors = ""
        for path in Path(f"/proc/{pid}/fdinfo").iterdir():
            with suppress(FileNotFoundError):  # a client's socket may close meanwhile
                descriptors += path.read_text()

        def held(kind: str) -> list[Any]:
            ids = set(re.findall(rf"^{kind}_id:\s+(\d+)", descriptors, re.M))
            return [bpftool(kind, "show", "id", each) for each in ids]

        self.programs: dict[str, int] = {each["name"]: each["id"] for each in held("prog")}
        maps = held("map")
        self.maps: dict[str, int] = {each.get("name"): each["id"] for each in maps}
        self.map_bytes: int = sum(each["bytes_memlock"] for each in maps)

    def update(self, name: str, key: bytes, value: bytes) -> None:
        bpftool("map", "update", "id", self.maps[name], "key", *key, "value", *value)

    def lookup(self, name: str, key: bytes) -> Any:
        """The value, with its fields named."""
        return bpftool("map", "lookup", "id", self.maps[name], "key", *key)["formatted"]["value"]


def load_peers(host: Host) -> Loaded:
    """peers.bpf.c and xdp-filter's IP-only build, for as long as the host lasts."""
    holder = host.spawn([HELPERS / "hold", HELPERS / "peers.bpf.o", XDP_FILTER],
                        stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    if not (holder.stdout and holder.stdout.readline()):
        raise RuntimeError("the peers' programs did not load")
    return Loaded(holder.pid)
