"""The configuration file: what loads, what it means, and where its mistakes are."""

import pytest

PLAIN = """\
upstreams:
  api:
    targets: ["192.0.2.2:80"]
    rate: 5/min
    breaker: off
services:
"""
SPELLINGS = {
    "crlf": PLAIN.replace("\n", "\r\n").encode(),
    "bom": PLAIN.encode("utf-8-sig"),
    "utf-16": PLAIN.encode("utf-16"),
    "one target": PLAIN.replace('["192.0.2.2:80"]', "192.0.2.2:80").encode(),
    "spaces": PLAIN.replace("5/min", "5 / min").encode(),
    "capitals": PLAIN.replace("5/min", "5/MIN").encode(),
    "boolean": PLAIN.replace("off", "false").encode(),
    "markers": f"---\n{PLAIN}---\n".encode(),
    "merges": PLAIN.replace("rate: 5/min", "<<: [{rate: 5/min}, {rate: 1/s, breaker: on}]").encode()
}

API = "upstreams:\n  api:\n    targets: 192.0.2.2:80\n"
MISTAKES = [
    (API + "    failure_rte: 5%", "4:5", 'in upstream "api"; did you mean "failure-rate"?'),
    (API + "    rate: 5/s\n    rate: 6/s", "5:5", "line 4"),
    (API + "    timeout: 30", "4:14", "write 30s or 30ms"),
    (API + "    timeout:", "4:5", "takes one value"),
    (API + "    rate:5/s\n", "4:5", "space after the colon"),
    (API + "    burst: 5", "4:5", "without rate"),
    (API + "    exempt:\n    - 192.0.2.1\n    - 192.0.2.1/24", "6:7", "192.0.2.0/24"),
    (API + '    rate: "5/s\\0"', "4:11", "NUL"),
    (API + "  rate: 5/s", "4:3", "indent it under"),
    (API + "  web:\n    targets: 192.0.2.2:80", "4:3", 'already belongs to "api"'),
    (API + "services:\n  api:\n    targets: :80", "5:3", "already exists"),
    (API + "---\nservices:", "5:1", "second document"),
    ("upstreams:\n  api:\n", "2:3", "no targets"),
    ("upstreams:\n\tapi:", "2:1", "not tabs"),
    ("upstreams:\n  - api", "2:3", "no dash"),
    ("services:\n  web:\n    targets: [:80]", "3:15", "quotes"),
    ("upstream:", "1:1", 'did you mean "upstreams"?'),
    ("upstreams: &a {<<: *a}", "1:20", "alias *a"),
]


def circuits(count, targets_each):
    def targets(port):
        return ", ".join(f"192.0.2.{i + 2}:{port}" for i in range(targets_each))
    return "upstreams:\n" + "".join(f"  c{n}: {{targets: [{targets(n + 1)}]}}\n"
                                    for n in range(count))


def doubling_aliases():
    return "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.fixture
def file(lab):
    return lab.folder / "shunt.yaml"


def test_spellings_of_one_file_all_mean_the_same(agent, file):
    file.write_text("")
    agent.start(["-c", file])
    for name, content in SPELLINGS.items():
        file.write_bytes(content)
        agent.run("reload")
        assert agent.run("config").stdout == PLAIN, name


def test_each_mistake_gets_its_line_column_and_remedy(agent, file):
    for text, place, words in MISTAKES:
        file.write_text(text)
        result = agent.run(["check", file], check=False)
        assert result.returncode == 2, text
        assert result.stderr.startswith(f"{file}:{place}: ") and words in result.stderr, text


@pytest.mark.parametrize("make, words", [
    (lambda: "#" * (5 << 20), "4 MiB"),
    (lambda: "[" * 1_000_000, "16 levels"),
    (doubling_aliases, "aliases expand"),
    (lambda: "".join(f"- &a{n} x\n" for n in range(100_000)), "1000 anchors"),
    (lambda: "- &a x\n" + "- *a\n" * 100_000, "10000 aliases"),
    (lambda: circuits(2001, 1), "2000 circuits"),
    (lambda: circuits(1001, 16), "16000 targets"),
], ids=["size", "nesting", "expansion", "anchors", "aliases", "circuits", "targets"])
def test_file_past_a_limit_is_refused_by_name(agent, file, make, words):
    file.write_text(make())
    result = agent.run(["check", file], check=False, timeout=10)
    assert result.returncode == 2 and words in result.stderr


def test_file_at_the_limits_loads(agent, file):
    file.write_text(circuits(2000, 8))
    assert "2000 circuits with 16000 targets" in agent.run(["check", file], timeout=10).stdout


def test_printed_config_loads_as_the_same_settings(agent, file):
    agent.start("-i 'eth*' --xdp off --upstream null=[2001:db8:1::]/64:80,192.0.2.2:53/udp "
                "--byte-rate 1Gbit/s --failures off --fail-on 429,5xx --callers ::1 "
                "--service 80=:80,:81,:82,:83 --exempt-paths /a:b,/health --slow-after 1.5s")
    agent.run("set 80 --slow-rate 12.5%")
    printed, before = agent.run("config").stdout, agent.status()["circuits"]
    agent.stop()
    file.write_text(printed)
    agent.start(["-c", file])
    assert agent.run("config").stdout == printed
    for old, new in zip(before, agent.status()["circuits"], strict=True):
        assert (old["targets"], old["settings"]) == (new["targets"], new["settings"])
