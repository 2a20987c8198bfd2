"""The results file: each part's raw samples and targets, and where and when they were taken."""

import json
import os
import platform
import re
import subprocess
from dataclasses import asdict, dataclass
from datetime import date
from pathlib import Path

from .report import Report

PEER_PACKAGES = ["xdp-tools", "nftables", "iptables", "haproxy", "nginx", "wrk", "iperf3"]


@dataclass
class Result:
    quick: bool
    seconds: float
    conditions: dict[str, str]
    targets: list[dict[str, object]]
    samples: dict[str, list[float]]


def output_of(*command: str) -> str:
    """Empty if the command fails or is missing: a release archive has no git, say."""
    return subprocess.run(["env", "LC_ALL=C", *command], cwd=Path(__file__).parent,
                          capture_output=True, text=True).stdout.strip()


def commit() -> str:
    # Without this option, git would rewrite the user's index as root.
    changed = output_of("git", "--no-optional-locks", "status", "--short", "--", "../../bpf",
                        "../../user")
    name = output_of("git", "rev-parse", "--short", "HEAD") or "unknown"
    return name + (", with changes" if changed else "")


def conditions() -> dict[str, str]:
    cpus = dict(re.findall(r"^(.+?):\s+(.+)$", output_of("lscpu"), re.M))
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return {
        "Date": date.today().isoformat(),
        "Commit": commit(),
        "Machine": f"{cpus.get('Model name', 'unknown')}, {os.cpu_count()} CPUs, "
                   f"{memory_gib:.0f} GiB, hypervisor: {cpus.get('Hypervisor vendor', 'none')}",
        "Kernel": f"Linux {platform.release().split('-')[0]}, {platform.machine()}",
        "Packages": output_of("dpkg-query", "--show", "--showformat",
                              "${Package} ${source:Upstream-Version}, ",
                              *PEER_PACKAGES).rstrip(","),
    }


def judged(report: Report) -> list[dict[str, object]]:
    return [{"what": target.what, "median": target.measured.median,
             "at_least" if target.at_least else "at_most": target.bound,
             "unit": target.unit.strip(), "met": target.met} for target in report.targets]


def load(path: Path) -> dict[str, Result]:
    if not path.exists():
        return {}
    try:
        return {part: Result(**result) for part, result in json.loads(path.read_text()).items()}
    except (ValueError, TypeError, AttributeError) as error:
        raise RuntimeError(f"{path} is not a results file ({error}): remove it") from error


def store(path: Path, part: str, result: Result | None) -> None:
    """Replaces or removes one part's result, and keeps the others."""
    kept = {name: asdict(each) for name, each in {**load(path), part: result}.items() if each}
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".new")
    draft.write_text(json.dumps(kept, indent=1) + "\n")
    draft.replace(path)
