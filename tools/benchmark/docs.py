"""Writes results into a page, between `<!-- bench NAME -->` and `<!-- end -->`."""

import re
from pathlib import Path

from .charts import draw
from .parts import PARTS
from .report import Chart, Table, target_table
from .results import Result
from .samples import Samples

BLOCK = re.compile(r"<!-- bench (\S+) -->\n.*?<!-- end -->", re.S)
CHART_FOLDER = "charts"


def conditions_table(results: dict[str, Result]) -> Table:
    """Parts may have been run at different times: then each value says whose it is."""
    parts_by_value: dict[str, dict[str, list[str]]] = {}
    for part in PARTS:
        for name, value in results[part].conditions.items():
            parts_by_value.setdefault(name, {}).setdefault(value, []).append(part)
    return Table("The figures on this page were measured with", ["What", "Which"], [
        [name, "; ".join(value if len(values) == 1 else f"{value} ({', '.join(parts)})"
                         for value, parts in values.items())]
        for name, values in parts_by_value.items()])


def update(page: Path, results: dict[str, Result]) -> None:
    if lacking := [part for part in PARTS if part not in results or results[part].quick]:
        raise RuntimeError("the docs take only full runs: run "
                           f'`sudo make bench PARTS="{" ".join(lacking)}"` first')
    blocks, targets = {"conditions": conditions_table(results).markdown()}, []
    charts: dict[str, Chart] = {}
    for name, part in PARTS.items():
        report = part.report(Samples(results[name].samples))
        targets += report.targets
        charts |= report.charts
        blocks |= {name: table.markdown() for name, table in report.tables.items()}
    met = sum(target.met for target in targets)
    blocks["targets"] = target_table(f"{met} of {len(targets)} targets are met", targets).markdown()
    blocks |= {f"{name}.svg": f"![{chart.title}]({CHART_FOLDER}/{name}.svg)"
               for name, chart in charts.items()}

    text = page.read_text()
    if unmatched := set(BLOCK.findall(text)) ^ set(blocks):
        raise RuntimeError(f"{page} needs a `<!-- bench NAME -->` block for each table and chart, "
                           f"and no other: add or remove {', '.join(sorted(unmatched))}")
    (page.parent / CHART_FOLDER).mkdir(exist_ok=True)
    for name, chart in charts.items():
        draw(chart, page.parent / CHART_FOLDER / f"{name}.svg")
    page.write_text(BLOCK.sub(
        lambda found: f"<!-- bench {found[1]} -->\n{blocks[found[1]]}\n\n<!-- end -->", text))
