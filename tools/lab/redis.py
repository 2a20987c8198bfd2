"""A real Redis server on a lab host, which keeps nothing on disk."""

import secrets
import subprocess

from .host import Address, Command, Host, Process, words
from .network import Lab
from .wait import wait_for


class Redis:
    """It listens on every address of its host, and on a unix socket."""

    process: Process

    def __init__(self, lab: Lab, host: Host, address: Address) -> None:
        self.host, self.address, self._folder = host, address, lab.folder
        self.url = f"redis://{address}"
        self.socket = lab.folder / f"redis-{secrets.token_hex(4)}.sock"

    def start(self, options: Command = "", wrapper: Command = "") -> "Redis":
        self.socket.unlink(missing_ok=True)
        self.process = self.host.spawn(
            [*words(wrapper), "redis-server", "--port", self.address.port, "--protected-mode", "no",
             "--unixsocket", self.socket, "--save", "", "--dir", self._folder,
             "--dbfilename", f"{secrets.token_hex(4)}.rdb", *words(options)],
            stdout=subprocess.DEVNULL)
        wait_for(self.socket.exists, "Redis to listen")
        return self

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def ask(self, command: Command) -> str:
        return self.host.run(["redis-cli", "-s", self.socket, *words(command)]).stdout.strip()

    def info(self) -> dict[str, str]:
        lines = self.ask("info everything").splitlines()
        return dict(line.split(":", 1) for line in lines if ":" in line)
