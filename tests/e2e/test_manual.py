"""What is generated from the tables: docs, manual pages, completion and the example file."""

import re
import subprocess
from pathlib import Path

import pytest
from lab.agent import SHUNT
from lab.terminal import Terminal

DOCS = Path(__file__).parents[2] / "docs"
SHARE = SHUNT.parent / "share"
SHELLS = {
    "bash": ("bash --norc", ". /usr/share/bash-completion/bash_completion; "
                            f". {SHARE}/bash-completion/completions/shunt"),
    "zsh": ("zsh -f", f"fpath=({SHARE}/zsh/vendor-completions $fpath); "
                      "autoload compinit; compinit -uD"),
}


@pytest.mark.parametrize("page", ["settings.md", "commands.md"])
def test_docs_are_as_make_docs_would_write_them(page):
    text = (DOCS / page).read_text()
    assert "end of generated" in text
    assert subprocess.check_output(SHUNT.parent / "tools/manual/generate", input=text,
                                   text=True) == text


@pytest.mark.parametrize("page, words", [("man8/shunt.8", "bypass NAME|--all"),
                                         ("man5/shunt.yaml.5", "client-byte-burst: SIZE")])
def test_manual_pages_format_without_warnings(net, page, words):
    result = net.local.run(["man", "--warnings", "--local-file", SHARE / "man" / page])
    assert result.stderr == "" and words in result.stdout


def test_examples_are_valid_and_the_installed_one_enforces_nothing(lab, agent):
    installed, file = SHARE / "shunt/shunt.yaml", lab.folder / "example.yaml"
    assert "0 circuits" in agent.run(["check", installed]).stdout
    uncommented = re.sub(r"^#(?=\w|  )", "", installed.read_text(), flags=re.M)
    in_docs = re.search(r"```yaml\n(.*?)```", (DOCS / "configuration.md").read_text(), re.S)[1]
    for text in uncommented, in_docs:
        file.write_text(text)
        result = agent.run(["check", file])
        assert "3 circuits" in result.stdout and result.stderr == ""


@pytest.mark.parametrize("shell", SHELLS)
def test_shell_completes_commands_circuits_flags_and_choices(agent, shell):
    command, set_up = SHELLS[shell]
    agent.start("--upstream payments=192.0.2.9:80")
    with Terminal(agent, f"env HISTFILE=/dev/null {command}", size=(200, 24)) as terminal:
        terminal.press(f"PATH={SHUNT.parent}:$PATH; {set_up}; echo ready-$((1+1))", "Enter")
        terminal.wait_for("ready-2")
        terminal.press("shunt se", "Tab", "pay", "Tab", "--mod", "Tab", "ob", "Tab")
        terminal.wait_for("shunt set payments --mode observe")
