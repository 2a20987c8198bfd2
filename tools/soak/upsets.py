"""What goes wrong. Each upset checks that it took effect, and ends with everything well again."""

import random
import signal
import socket
import time
from contextlib import ExitStack, suppress

from lab import Address, wait_for
from lab.load import Flood

from .scene import MAX_FLOWS, METRICS, Scene
from .traffic import PATIENCE_S

CLIENTS, SOURCES = 65_536, 200_000  # what the table of clients holds, and what is sent to it


def wait_until_refusing(scene: Scene, name: str) -> None:
    before = int(scene.agent.circuit(name)["refused"]["open"])
    wait_for(lambda: int(scene.agent.circuit(name)["refused"]["open"]) > before,
             f"the breaker of {name} to open", PATIENCE_S)


def wait_until_well(scene: Scene, name: str) -> None:
    before = scene.count(name, "200")
    wait_for(lambda: scene.count(name, "200") > before + 20
             and str(scene.agent.circuit(name)["state"]) == "closed",
             f"the breaker of {name} to close", PATIENCE_S)


def flap(scene: Scene, dice: random.Random) -> None:
    name = dice.choice(["flapping", "shielded"])
    server, sickness = scene.servers[name], dice.choice(["500", "hang", "close", "mute"])
    if sickness == "mute":
        scene.remote.nft(f"""table inet mute {{ chain input {{
            type filter hook input priority 0; tcp dport {server.address.port} drop; }}; }}""")
    else:
        server.sickness = sickness
    wait_until_refusing(scene, name)
    if dice.random() < 0.3:
        reload(scene, dice)
    time.sleep(dice.uniform(0, 2))
    server.sickness = ""
    scene.remote.nft("flush ruleset")
    wait_until_well(scene, name)


def reload(scene: Scene, dice: random.Random) -> None:
    for n in range(10):
        scene.agent.run(f"add upstream passing{n} 203.0.113.{n}:{dice.randrange(1, 8000)}")
        scene.agent.run(f"set web --exempt 203.0.113.{dice.randrange(256)}")
    scene.agent.run("trip passing0")
    scene.agent.run("remove passing1")
    scene.upstreams["healthy"]["max-inflight"] = dice.choice([50, 100, "off"])
    scene.services["web"]["rate"] = f"{dice.randrange(5000, 9000)}/s"
    scene.write_config()
    scene.agent.run("reload")
    scene.agent.process.send_signal(signal.SIGHUP)
    wait_for(lambda: not scene.agent.status()["drift"], "the changes to end")


def unplug(scene: Scene, dice: random.Random) -> None:
    scene.local.configure("link delete far")
    time.sleep(dice.choice([0, 2]))
    scene.plug_in()
    wait_until_well(scene, "far")
    scene.agent.run("trip far --for 500ms")
    wait_until_refusing(scene, "far")
    wait_until_well(scene, "far")


def fill_flows(scene: Scene, dice: random.Random) -> None:
    for name, host in ("healthy", scene.local), ("web", scene.remote):
        before = int(scene.agent.circuit(name)["untracked"])
        with ExitStack() as crowd, host.entered():
            for _ in range(2 * MAX_FLOWS):
                crowd.enter_context(socket.create_connection(scene.at[name], PATIENCE_S))
            wait_for(lambda: int(scene.agent.circuit(name)["untracked"]) > before, "a full table")
            time.sleep(dice.uniform(0, 2))


def fill_clients(scene: Scene, dice: random.Random) -> None:
    before = scene.agent.circuit("flooded")["admitted"]
    Flood(scene.remote, Address(scene.flooded.ip4, 9), PATIENCE_S, kind=dice.choice(["udp", "syn"]),
          source="10.0.0.0", sources=SOURCES, packets=SOURCES, cpus=1).wait()
    if scene.agent.circuit("flooded")["admitted"] < before + CLIENTS:
        raise RuntimeError("too little of the flood arrived to fill the table")


def fill_endpoints(scene: Scene, dice: random.Random) -> None:
    with scene.local.entered(), socket.socket(type=socket.SOCK_DGRAM) as sock:
        for third in dice.sample(range(256), 100):
            for fourth in range(200):
                with suppress(OSError):
                    sock.sendto(b"", Address(f"198.18.{third}.{fourth}", 9))
            time.sleep(0.02)
    if scene.agent.circuit("scanned")["endpoint_count"] < 1000:
        raise RuntimeError("the scan made few endpoints")


def watch(scene: Scene, dice: random.Random) -> None:
    for command in "status", "status --json", "events", "config", f"why {scene.at['healthy']}":
        scene.agent.run(command)
    scene.local.run(f"curl --fail --silent --noproxy * http://{METRICS}/metrics")


def freeze(scene: Scene, dice: random.Random) -> None:
    scene.agent.process.send_signal(signal.SIGSTOP)
    time.sleep(dice.uniform(0, 3))
    scene.agent.process.send_signal(signal.SIGCONT)


def kill(scene: Scene, dice: random.Random) -> None:
    """With a breaker open, which must end whether or not a daemon comes back in time."""
    scene.servers["flapping"].sickness = "500"
    wait_until_refusing(scene, "flapping")
    scene.agent.kill()
    scene.servers["flapping"].sickness = ""
    if dice.random() < 0.5:
        before = scene.count("flapping", "200")
        wait_for(lambda: scene.count("flapping", "200") > before + 20,
                 "calls to pass with no daemon", PATIENCE_S)
    scene.start_agent()
    wait_until_well(scene, "flapping")


UPSETS = [flap, flap, reload, unplug, fill_flows, fill_clients, fill_endpoints, watch, freeze]
