"""Draws the chart in docs/performance.md from the table below it."""

import re
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

_DOCS = Path(__file__).parents[1] / "docs"


def main() -> None:
    manual = (_DOCS / "performance.md").read_text()
    table = manual[manual.index("| Work") :].split("\n\n")[0].splitlines()[2:]
    rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in table]
    names = [row[0] for row in rows]
    ratios, lows, highs = zip(*(map(float, re.findall(r"[\d.]+", r[1])) for r in rows), strict=True)

    figure = Figure((8, 0.3 * len(rows) + 0.8), layout="constrained")
    axes = figure.subplots()
    axes.barh(names, ratios, color=["#2a6f97" if "int8" in name else "#89c2d9" for name in names])
    axes.hlines(names, lows, highs, color="black", linewidth=1)
    axes.axvline(1, color="#c1121f", linewidth=1)
    axes.set_xlabel("Speed, where CTranslate2 at its best settings is 1")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "chart"}):
        figure.savefig(_DOCS / "performance.svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
