"""One panel of bars for each measure, each on a scale of its own from zero."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

COLUMNS = 4
OURS, OTHERS = "#0b7285", "#adb5bd"


def draw(figures: Mapping[str, Mapping[str, float]], path: Path) -> None:
    rows = -(-len(figures) // COLUMNS)
    chart = Figure(figsize=(2.9 * COLUMNS, 1.7 * rows + 0.3), layout="constrained")
    chart.suptitle("What each gateway costs; less is better", fontweight="bold")
    for place, (measure, by_gateway) in enumerate(figures.items(), 1):
        panel = chart.add_subplot(rows, COLUMNS, place)
        colours = [OURS if name == "toolweir" else OTHERS for name in by_gateway]
        bars = panel.barh(list(by_gateway), list(by_gateway.values()), color=colours)
        panel.bar_label(bars, fmt="%.1f", padding=3)
        panel.set_title(measure.replace(", ", ",\n", 1), fontsize=10, loc="left")
        panel.invert_yaxis()
        panel.margins(x=0.25)
        panel.set_xticks([])
        panel.tick_params(left=False)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    path.parent.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "toolweir"}):
        chart.savefig(path, metadata={"Date": None, "Creator": None})
