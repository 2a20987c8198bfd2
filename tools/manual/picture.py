"""Captures `shunt top` under real traffic, in private namespaces, and prints it as SVG."""

import html
import re
import socket
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Callable, Iterator

from lab import Address, Host, Lab
from lab.agent import SHUNT
from lab.terminal import Terminal

COLUMNS, LINES = 88, 10
SECONDS = 30
CELL_WIDTH, CELL_HEIGHT, MARGIN = 9, 20, 14
INK, PAPER = "#d4d8de", "#171b21"
COLOURS = {31: "#f47067", 32: "#6bc46d", 33: "#e0b341", 35: "#dcbdfb"}
BOLD, DIM, UNDERLINE, REVERSE, DEFAULT_COLOUR = 1, 2, 4, 7, 39
BARS = "▁▂▃▄▅▆▇█"

# A function of the seconds since the start.
Script = Callable[[float], float]


def serve(host: Host, port: int, delay_s: float, fails: Script, started: float) -> Address:
    class Handler(BaseHTTPRequestHandler):
        def handle(self) -> None:
            with suppress(ConnectionResetError):  # how a refused request looks from here
                super().handle()

        def do_GET(self) -> None:
            time.sleep(delay_s)
            self.send_response_only(503 if fails(time.monotonic() - started) else 204)
            self.end_headers()

    with host.entered():
        server = ThreadingTCPServer(host.address(port), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return host.address(port)


def keep_calling(host: Host, address: Address, per_second: Script, started: float) -> None:
    with host.entered():
        while (elapsed := time.monotonic() - started) < SECONDS + 1:
            with suppress(OSError), socket.create_connection(address, timeout=1) as sock:
                sock.sendall(b"GET / HTTP/1.1\r\nHost: example\r\n\r\n")
                sock.recv(1024)
            time.sleep(1 / per_second(elapsed))


def capture(lab: Lab) -> str:
    here, there = lab.pair()
    started = time.monotonic()
    payments = serve(there, 8001, 0.012, lambda t: t > 19, started)
    search = serve(there, 8002, 0.004, lambda t: 9 < t < 12, started)
    accounts = serve(there, 8003, 0.002, lambda t: False, started)
    web = serve(here, 80, 0.001, lambda t: False, started)
    agent = lab.agent(here).start(
        f"--upstream payments={payments} --upstream search={search} --open-for 3s "
        f"--upstream accounts={accounts} --service web=:80 --rate 150/s --burst 10")
    traffic: list[tuple[Host, Address, Script]] = [
        (here, payments, lambda t: 40), (here, search, lambda t: 50 + 8 * (t % 7)),
        (here, accounts, lambda t: 20 + 3 * t), (there, web, lambda t: 60 if t < 17 else 400)]
    callers = [threading.Thread(target=keep_calling, args=[*each, started]) for each in traffic]
    with Terminal(agent, [SHUNT, "top"], (COLUMNS, LINES)) as terminal:
        for caller in callers:
            caller.start()
        time.sleep(SECONDS - (time.monotonic() - started))
        screen = terminal.text(colours=True)
    for caller in callers:
        caller.join()
    return screen


def runs(screen: str) -> Iterator[tuple[int, int, str, set[int]]]:
    """Each word and each gap on the screen: its column, line, text and SGR attributes."""
    look: set[int] = set()
    for line, text in enumerate(screen.splitlines()):
        column = 0
        for codes, run in re.findall(rf"\033\[([\d;]*)m|( +|[{BARS}]|[^\033 {BARS}]+)", text):
            for code in map(int, codes.split(";") if codes else []):
                if code == 0:
                    look = set()
                elif code == DEFAULT_COLOUR or code in COLOURS:
                    look -= set(COLOURS)
                look.add(code)
            if run:
                yield column, line, run, look
            column += len(run)


def shapes(column: int, line: int, text: str, look: set[int]) -> Iterator[str]:
    x, y, width = MARGIN + column * CELL_WIDTH, MARGIN + line * CELL_HEIGHT, len(text) * CELL_WIDTH
    ink = next((COLOURS[code] for code in look if code in COLOURS), INK)
    if REVERSE in look:
        yield f'<rect x="{x}" y="{y}" width="{width}" height="{CELL_HEIGHT}" fill="{ink}"/>'
        ink = PAPER
    if text in BARS:
        height = 2 * (BARS.index(text) + 1)
        yield (f'<rect x="{x}" y="{y + CELL_HEIGHT - 2 - height}" width="{width - 1}" '
               f'height="{height}" fill="{ink}"/>')
    elif text.strip():
        styles = {BOLD: ' font-weight="bold"', DIM: ' opacity=".6"',
                  UNDERLINE: ' text-decoration="underline"'}
        style = "".join(words for code, words in styles.items() if code in look)
        yield f'<text x="{x}" y="{y + 15}" fill="{ink}"{style}>{html.escape(text)}</text>'


def main() -> None:
    with Lab() as lab:
        screen = capture(lab)
    width, height = COLUMNS * CELL_WIDTH + 2 * MARGIN, LINES * CELL_HEIGHT + 2 * MARGIN
    print(f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
          'font-family="DejaVu Sans Mono, Menlo, monospace" font-size="15" '
          'shape-rendering="crispEdges">')
    print(f'<rect width="{width}" height="{height}" rx="8" fill="{PAPER}"/>')
    for run in runs(screen):
        for shape in shapes(*run):
            print(shape)
    print("</svg>")


if __name__ == "__main__":
    main()
