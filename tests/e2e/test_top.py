"""`shunt top`, and colour, in a real terminal."""

import re

import pytest
from clients import call
from lab import wait_for
from lab.agent import SHUNT
from lab.terminal import Terminal

COLOUR = re.compile("\033\\[[0-9;]*3[1-5]m")


def names(terminal):
    return [line.split()[0] for line in terminal.text().splitlines()[2:-2] if line.strip()]


def test_top_shows_live_rates_and_sorts_them(net, agent, upstream):
    agent.start(f"--upstream busy={upstream.address} --upstream tripped=192.0.2.9:80")
    agent.run("trip tripped")
    with Terminal(agent, [SHUNT, "top"]) as terminal:
        terminal.wait_for("forced-open")
        assert names(terminal) == ["tripped", "busy"]
        wait_for(lambda: call(net.local, upstream.address)
                 and re.search(r"busy +closed +[1-9].*s +█", terminal.text()), "a rate and its bar")
        terminal.press("Left")
        wait_for(lambda: names(terminal) == ["busy", "tripped"], "the order of names")
        terminal.press("r")
        wait_for(lambda: names(terminal) == ["tripped", "busy"], "the reverse order")
        terminal.press("e")
        terminal.wait_for(f"{upstream.address} busy")
        terminal.press("q")
        wait_for(lambda: not terminal.text(), "top to end")


def test_top_fits_80_columns_and_follows_a_resize(agent):
    long_name = "a" * 60
    agent.start(f"--upstream {long_name}=192.0.2.9:80 "
                + " ".join(f"--upstream c{n}=192.0.2.9:{n + 1}" for n in range(29)))
    with Terminal(agent, [SHUNT, "top"]) as terminal:
        lines = terminal.wait_for("rows 1-20 of 30").splitlines()
        assert "TREND" in lines[1] and re.match(r"a+\+ closed", lines[2])
        terminal.press("End")
        terminal.wait_for("rows 11-30 of 30")
        terminal.resize(10, 3)
        terminal.wait_for("CIRCUIT")
        terminal.resize(140, 40)
        assert f"{long_name} closed" in terminal.wait_for("rows 1-30 of 30")


def test_top_shows_discovered_upstreams_and_outlives_the_daemon(net, agent, upstream):
    agent.start()
    call(net.local, upstream.address)
    with Terminal(agent, [SHUNT, "top"]) as terminal:
        terminal.wait_for(str(upstream.address))
        agent.kill()
        terminal.wait_for("is not running")
        agent.start("--upstream api=192.0.2.9:80")
        terminal.wait_for("192.0.2.9:80")


@pytest.mark.parametrize("command", ["top", "status"])
@pytest.mark.parametrize("no_color", ["", "1"])
def test_terminal_gets_colour_unless_no_color_is_set(agent, command, no_color):
    agent.start("--upstream api=192.0.2.9:80")
    script = f'NO_COLOR={no_color} "$0" {command}; read line'
    with Terminal(agent, ["sh", "-c", script, SHUNT]) as terminal:
        terminal.wait_for("closed")
        assert bool(COLOUR.search(terminal.text(colours=True))) == (not no_color)
