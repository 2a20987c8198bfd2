"""What is on a device's hooks, and stand-ins for other tools' programs."""

import ctypes
import json
import os
import socket
import struct
import subprocess
import tempfile
from pathlib import Path

PROGRAM_TC, PROGRAM_XDP, MAP_ARRAY = 3, 6, 2
TCX = {"ingress": 46, "egress": 47}
TC_NEXT, TC_PASS, XDP_PASS = -1, 0, 2

libbpf = ctypes.CDLL("libbpf.so.1")


def checked(result):
    if result < 0:
        raise OSError(-result, os.strerror(-result))
    return result


def pins(agent):
    return Path("/sys/fs/bpf/shunt", agent.instance)


def tcx_ids(host, device, hook):
    ids, count = (ctypes.c_uint32 * 64)(), ctypes.c_uint32(64)
    with host.entered():
        checked(libbpf.bpf_prog_query(socket.if_nametoindex(device), TCX[hook], 0, None, ids,
                                      ctypes.byref(count)))
    return ids[:count.value]


def program_name(program_id):
    shown = subprocess.run(["bpftool", "--json", "prog", "show", "id", str(program_id)],
                           capture_output=True)
    return json.loads(shown.stdout).get("name", "one that has just gone")


def programs(host, device="eth0"):
    """{hook: names of its programs, in the order in which they run}, without empty hooks."""
    link, = json.loads(host.run(f"ip -json link show dev {device}").stdout)
    found = {"xdp": [program_name(link["xdp"]["prog"]["id"])] if "xdp" in link else []}
    for hook in TCX:
        filters = json.loads(host.run(f"tc -json filter show dev {device} {hook}").stdout)
        found[hook] = [program_name(program_id) for program_id in tcx_ids(host, device, hook)]
        found[hook] += [item["options"]["prog"]["name"] for item in filters
                        if "prog" in item.get("options", {})]
    return {hook: names for hook, names in found.items() if names}


SHUNT_TC = {"ingress": ["shunt_ingress"], "egress": ["shunt_egress"]}
SHUNT_ALL = {"xdp": ["shunt_xdp"], **SHUNT_TC}


def attached(agent):
    """{device: its record in status}"""
    return {interface["name"]: interface for interface in agent.status()["interfaces"]}


class Neighbour:
    """Another tool's program, named `neighbour`: it counts packets and returns one verdict."""

    def __init__(self, lab, verdict, kind=PROGRAM_TC):
        self._lab = lab
        self._map = self._own(libbpf.bpf_map_create(MAP_ARRAY, b"packets", 4, 8, 1, None))
        code = b"".join(struct.pack("<BBhi", *instruction) for instruction in [
            (0x18, 0x21, 0, self._map), (0, 0, 0, 0),  # r1 = the address of the map's value
            (0xb7, 0x02, 0, 1),  # r2 = 1
            (0xdb, 0x21, 0, 0),  # *r1 += r2
            (0xb7, 0x00, 0, verdict),  # r0 = verdict
            (0x95, 0x00, 0, 0)])  # return r0
        self._program = self._own(libbpf.bpf_prog_load(
            kind, b"neighbour", b"MIT", code, ctypes.c_size_t(len(code) // 8), None))

    def _own(self, fd):
        self._lab.callback(os.close, checked(fd))
        return fd

    def _run_pinned(self, host, command):
        """iproute2 takes a loaded program only by its pin."""
        with tempfile.TemporaryDirectory(dir=self._lab.folder) as folder:
            subprocess.run(["mount", "-t", "bpf", "bpf", folder], check=True)
            try:
                checked(libbpf.bpf_obj_pin(self._program, f"{folder}/program".encode()))
                host.run(f"{command} pinned {folder}/program")
            finally:
                subprocess.run(["umount", "--lazy", folder], check=True)
        return self

    @property
    def packets(self):
        count = ctypes.c_uint64()
        checked(libbpf.bpf_map_lookup_elem(self._map, bytes(4), ctypes.byref(count)))
        return count.value

    def attach_tcx(self, host, hook):
        with host.entered():
            self._own(libbpf.bpf_link_create(self._program, socket.if_nametoindex("eth0"),
                                             TCX[hook], None))
        return self

    def attach_clsact(self, host, hook):
        host.run("tc qdisc replace dev eth0 clsact")
        return self._run_pinned(host, f"tc filter add dev eth0 {hook} pref 1 handle 1 bpf da")

    def attach_xdp(self, host):
        return self._run_pinned(host, "ip link set dev eth0 xdpdrv")
