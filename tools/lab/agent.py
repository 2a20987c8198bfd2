"""One instance of shunt on a lab host, driven through its command line."""

import json
import os
import secrets
import shutil
from pathlib import Path
from typing import Any

from .host import Command, Host, Process, Result, stop, words
from .wait import wait_for

SHUNT = Path(os.environ.get("SHUNT", Path(__file__).parents[2] / "build/shunt")).resolve()

Json = dict[str, Any]


class Agent:
    process: Process

    def __init__(self, host: Host, folder: Path) -> None:
        self.host = host
        self.instance = f"lab-{secrets.token_hex(4)}"
        self.env = {**os.environ, "SHUNT_INSTANCE": self.instance}
        self.run_folder = Path("/run/shunt", self.instance)
        self._log = folder / f"{self.instance}.log"
        self._log.touch()

    def start(self, options: Command = "", wrapper: Command = "") -> "Agent":
        """Starts `[wrapper] shunt run options`, and waits until it is in force."""
        with self._log.open("a") as log:
            self.process = self.host.spawn([*words(wrapper), SHUNT, "run", *words(options)],
                                           env=self.env, stdout=log, stderr=log)
        wait_for(self._is_ready, "shunt to start", timeout_s=30)
        return self

    def _is_ready(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"shunt run exited with {self.process.returncode}:\n{self.log()}")
        return self.run("status", check=False).returncode == 0

    def stop(self) -> int:
        """Stops it cleanly and returns its exit status."""
        return stop(self.process)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def close(self) -> None:
        """Removes all that the instance left, even after a crash."""
        if not hasattr(self, "process") or self.stop() != 0:
            self.run("detach", check=False)
        shutil.rmtree(self.run_folder, ignore_errors=True)

    def run(self, command: Command, check: bool = True, **options: Any) -> Result:
        """Runs `shunt command` against this instance."""
        options.setdefault("env", self.env)
        return self.host.run([SHUNT, *words(command)], check, **options)

    def log(self) -> str:
        """What the daemon has printed, over all its starts."""
        return self._log.read_text(errors="replace")

    def status(self) -> Json:
        status: Json = json.loads(self.run("status --json").stdout)
        return status

    def circuit(self, name: str) -> Json:
        circuit: Json = json.loads(self.run(["status", name, "--json"]).stdout)["circuits"][0]
        return circuit

    def wait_for_state(self, name: str, state: str) -> None:
        wait_for(lambda: str(self.circuit(name)["state"]) == state, f"{name} to be {state}")
