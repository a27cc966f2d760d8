"""Writes a run's table and plots into docs/benchmarks.md."""

import os
import re
from pathlib import Path

import matplotlib.pyplot as plt
import report
from support.programs import ROOT

PAGE = ROOT / "docs/benchmarks.md"
OURS, PEER, MISSED = "#1b6ca8", "#b0b0b0", "#c8553d"


def save(figure, name):
    """Returns the Markdown that shows it."""
    figure.savefig(PAGE.parent / f"img/{name}.svg", bbox_inches="tight", metadata={"Date": None})
    return f"![{figure.axes[0].get_xlabel()}](img/{name}.svg)"


def bar_chart(results):
    figure, axes = plt.subplots(figsize=(6, 0.28 * len(results) + 0.6))
    labels = [f"{result['name']} ({result['versus']})" for result in results]
    axes.set_yticks(range(len(results)), labels, parse_math=False)
    axes.set_ylim(len(results) - 0.4, -0.6)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def plot_traffic(results):
    figure, axes = bar_chart(results)
    for side, label, colour, shift in [
        ("ours", "meshplan", OURS, -0.2),
        ("peer", "peer", PEER, 0.2),
    ]:
        places = [row + shift for row in range(len(results))]
        bars = axes.barh(places, [r[side] for r in results], 0.4, color=colour, label=label)
        axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=7)
    axes.set_xlabel("data moved, as a multiple of the floor")
    axes.legend(frameon=False)
    return save(figure, "benchmark-traffic")


def plot_ratios(results):
    figure, axes = bar_chart(results)
    colours = [MISSED if result["met"] is False else OURS for result in results]
    bars = axes.barh(range(len(results)), [r["ratio"] - 1 for r in results], left=1, color=colours)
    axes.bar_label(bars, [report.quantity(r["ratio"], "x") for r in results], padding=2, fontsize=7)
    axes.set_xscale("log")
    axes.set_xlim(left=min(1, *(result["ratio"] for result in results)) / 4)  # room for a label
    axes.set_xlabel("times faster than the peer (red: short of the goal)")
    return save(figure, "benchmark-speed")


def publish(results, seed, quick):
    plt.rcParams.update({"font.size": 8, "svg.fonttype": "none", "svg.hashsalt": "meshplan"})
    traffic = plot_traffic(
        [r for r in results if r["benchmark"].startswith("quality.") and r["ratio"]]
    )
    speed = plot_ratios([r for r in results if r["unit"] in ("s", "/s") and r["ratio"]])

    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    machine = f"{os.cpu_count()} cores" + (f" of {processor[1]}" if processor else "")
    size = "quick" if quick else "full"
    origin = f"A {size} run with seed {seed} on {machine}."
    text = "\n\n".join([origin, traffic, speed, report.table(results)])
    start, end = "<!-- results -->", "<!-- end of results -->"
    page = PAGE.read_text()
    PAGE.write_text(f"{page[: page.index(start)]}{start}\n{text}\n\n{page[page.index(end) :]}")
