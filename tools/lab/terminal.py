"""A real terminal, held by a tmux server of its own, that can be typed at and read."""

import shlex

from .agent import Agent
from .host import Command, words
from .wait import wait_for


class Terminal:
    """Runs `command` on the agent's host, with its instance. Use it in a `with` statement."""

    def __init__(self, agent: Agent, command: Command, size: tuple[int, int] = (80, 24)) -> None:
        self._agent = agent
        self._tmux("new-session", "-d", "-x", size[0], "-y", size[1], shlex.join(words(command)))

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *exception: object) -> None:
        self._tmux("kill-server", check=False)

    def _tmux(self, *arguments: object, check: bool = True) -> str:
        agent = self._agent
        command = ["tmux", "-u", "-f", "/dev/null", "-S", agent.run_folder / "tmux", *arguments]
        return agent.host.run(command, check, env={**agent.env, "LC_ALL": "C.UTF-8"}).stdout

    def text(self, colours: bool = False) -> str:
        """What the screen shows; nothing once the command has ended."""
        return self._tmux("capture-pane", "-peN" if colours else "-p", check=False)

    def wait_for(self, text: str) -> str:
        wait_for(lambda: text in self.text(), f"the terminal to show {text!r}")
        return self.text()

    def press(self, *keys: str) -> None:
        self._tmux("send-keys", *keys)

    def resize(self, columns: int, lines: int) -> None:
        self._tmux("resize-window", "-x", columns, "-y", lines)
