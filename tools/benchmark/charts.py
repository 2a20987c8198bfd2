"""Draws the charts of a report with matplotlib."""

from pathlib import Path
from typing import Any

import matplotlib  # type: ignore[import]
from matplotlib.figure import Figure  # type: ignore[import]

from .report import Bars, Chart, Timeline, number

SHUNT_COLOUR, PEER_COLOUR = "#0072b2", "#a6a6a6"
LINE_COLOURS = ["#7f7f7f", "#d55e00", "#e69f00", "#009e73"]
WIDTH_IN = 8.5
STYLE = {"font.size": 9, "axes.spines.top": False, "axes.spines.right": False,
         "svg.fonttype": "none", "svg.hashsalt": "shunt"}  # the same results give the same file


def draw_bars(chart: Bars) -> Any:
    heights = [len(bars) + 1 for bars in chart.groups.values()]
    page = Figure((WIDTH_IN, 0.9 + 0.27 * sum(heights)), layout="constrained")
    plots = page.subplots(len(heights), sharex=True, squeeze=False,
                          gridspec_kw={"height_ratios": [height - 1 for height in heights]})[:, 0]
    for plot, (group, bars) in zip(plots, chart.groups.items()):
        for row, (label, series) in enumerate(bars.items()):
            plot.barh(row, series.median, 0.75,
                      color=SHUNT_COLOUR if label.startswith("shunt") else PEER_COLOUR)
            plot.plot(series.quartiles, [row, row], color="black", linewidth=1)
            plot.annotate(number(series.median), (max(0, series.quartiles[1]), row), (4, 0),
                          textcoords="offset points", va="center")
        plot.set_yticks(range(len(bars)), bars)
        plot.set_ylim(len(bars) - 0.5, -0.5)
        plot.set_title(group, loc="left", fontsize=9, fontweight="bold")
        plot.margins(x=0.08)
        plot.tick_params(left=False, bottom=plot is plots[-1])
        plot.spines["bottom"].set_visible(plot is plots[-1])
    plots[-1].set_xlabel(chart.unit)
    return page


def draw_timeline(chart: Timeline) -> Any:
    page = Figure((WIDTH_IN, 0.9 + 2.3 * len(chart.panels)), layout="constrained")
    plots = page.subplots(len(chart.panels), sharex=True, squeeze=False)[:, 0]
    for plot, panel in zip(plots, chart.panels):
        colours = iter(LINE_COLOURS)
        for label, values in panel.lines.items():
            ours = label.startswith("shunt")
            plot.plot(chart.times_s, values, label=label, linewidth=2.2 if ours else 1.3,
                      color=SHUNT_COLOUR if ours else next(colours))
        label, values = panel.guide
        plot.step(chart.times_s, values, "k--", where="mid", linewidth=0.8, label=label)
        if panel.logarithmic:
            plot.set_yscale("log")
            plot.yaxis.set_major_formatter("{x:g}")
        for start_s in chart.phases.values():
            plot.axvline(start_s, color="#dddddd", zorder=0)
        plot.set_ylabel(panel.unit)
        plot.margins(x=0)
        plot.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    for phase, start_s in chart.phases.items():
        plots[0].annotate(phase, (start_s, 1), (2, 4), xycoords=("data", "axes fraction"),
                          textcoords="offset points", fontsize=8)
    plots[-1].set_xlabel("seconds")
    return page


def draw(chart: Chart, path: Path) -> None:
    with matplotlib.rc_context(STYLE):
        page = draw_bars(chart) if isinstance(chart, Bars) else draw_timeline(chart)
        page.suptitle(chart.title)
        page.savefig(path, metadata={"Date": None})
