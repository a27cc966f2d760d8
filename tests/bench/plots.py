"""The pictures of docs/benchmarks.md."""

import matplotlib.pyplot as plt
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator
from report import quantity

OURS, PEER, MISSED = "#1b6ca8", "#b0b0b0", "#c8553d"
SCALE_COLOURS = ["#5aa9d6", "#1b6ca8", "#d98324"]


def label(result):
    return f"{result['name']} ({result['versus']})"


def bar_chart(results):
    figure, axes = plt.subplots(figsize=(5, 0.22 * len(results) + 0.8))
    axes.set_yticks(range(len(results)), list(map(label, results)), parse_math=False)
    axes.set_ylim(len(results) - 0.4, -0.6)
    return figure, axes


def traffic(results):
    results = [r for r in results if r["benchmark"].startswith("quality.") and r["ratio"]]
    figure, axes = bar_chart(results)
    for side, who, colour, shift in [("ours", "meshplan", OURS, -0.2), ("peer", "peer", PEER, 0.2)]:
        places = [row + shift for row in range(len(results))]
        bars = axes.barh(places, [r[side] for r in results], 0.4, color=colour, label=who)
        axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=6)
    axes.set_xlabel("data moved, as a multiple of the floor")
    axes.legend(frameon=False, loc="lower right")
    return figure


def speed(results):
    """The rows whose goal is to be several times faster than a peer."""
    results = [r for r in results if r["unit"] in ("s", "/s") and r.get("times_better", 0) >= 2]
    results.sort(key=lambda result: -result["ratio"])
    figure, axes = bar_chart(results)
    rows, ratios = range(len(results)), [result["ratio"] for result in results]
    colours = [OURS if result["met"] else MISSED for result in results]
    axes.barh(rows, [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.scatter([result["times_better"] for result in results], rows, marker="|", color="black")
    for row, result in enumerate(results):
        end = max(result["ratio"], result["times_better"])
        axes.text(1.15 * end, row, quantity(result["ratio"], "x"), va="center", fontsize=7)
    axes.set_xscale("log")
    axes.set_xlim(left=min(1, *ratios))
    axes.set_xlabel("times faster than the peer; the mark is the goal")
    return figure


def matrix(results):
    cells = [result for result in results if "door" in result]
    kinds, states, doors, scales, orders = (
        list(dict.fromkeys(cell[key] for cell in cells))
        for key in ("kind", "state", "door", "ranks", "order")
    )
    figure, panels = plt.subplots(
        len(kinds), len(states), figsize=(9, 10), sharex=True, sharey=True, layout="constrained"
    )
    for cell in cells:
        axes = panels[kinds.index(cell["kind"]), states.index(cell["state"])]
        scale, order = scales.index(cell["ranks"]), orders.index(cell["order"])
        place = doors.index(cell["door"]) + 0.135 * (2 * scale + order - 2.5)
        colour = SCALE_COLOURS[scale]
        axes.plot(
            [cell["ours"], cell["worst"]],
            [place, place],
            color=colour,
            lw=0.8,
            marker="o",
            markevery=[0],
            ms=3,
            mfc="white" if order else colour,
        )
        if cell["p99"]:
            axes.plot(cell["p99"], place, "|", color=colour, ms=3)
        axes.set_title(f"{cell['kind']}, {cell['state']}", loc="left", fontsize=9)
    axes.set_xscale("log")
    axes.set_yticks(range(len(doors)), doors)
    axes.set_ylim(len(doors) - 0.5, -0.5)
    axes.xaxis.set_major_locator(LogLocator(numticks=12))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda time, _: quantity(1.0001 * time, "s")))
    for axes in panels.flat:
        axes.grid(axis="x", color="#e8e8e8")
        axes.set_axisbelow(True)
    keys = [
        Line2D([], [], color=colour, marker="o", ms=4, label=f"{ranks} ranks")
        for ranks, colour in zip(scales, SCALE_COLOURS, strict=True)
    ]
    keys.append(Line2D([], [], color="gray", marker="o", ms=4, mfc="white", label=orders[1]))
    title = "From the median (dot) past the p99 (tick) to the slowest request"
    figure.legend(handles=keys, loc="outside upper center", ncols=4, frameon=False, title=title)
    return figure


def draw_all(results, directory):
    plt.rcParams |= {"font.size": 8, "axes.spines.top": False, "axes.spines.right": False}
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "meshplan"}
    for plot in (traffic, speed, matrix):
        path = directory / f"benchmark-{plot.__name__}.svg"
        plot(results).savefig(path, bbox_inches="tight", metadata={"Date": None})
