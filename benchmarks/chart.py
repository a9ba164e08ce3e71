"""Draws the chart in docs/performance.md from its table."""

import re
from operator import itemgetter
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

_DOCS = Path(__file__).parents[1] / "docs"


def main() -> None:
    manual = (_DOCS / "performance.md").read_text()
    table = manual[manual.index("| Work") :].split("\n\n")[0].splitlines()[2:]
    rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in table]
    names = [f"{row[0]} (to {row[1]})".replace("`", "") for row in rows]
    figures = [list(map(float, re.findall(r"[\d.]+", row[2]))) for row in rows]
    ratios, lows, highs = ([pick(own) for own in figures] for pick in (itemgetter(0), min, max))

    figure = Figure((9, 0.3 * len(rows) + 0.8), layout="constrained")
    axes = figure.subplots()
    axes.barh(
        names, ratios, color=["#89c2d9" if "float32" in name else "#2a6f97" for name in names]
    )
    axes.hlines(names, lows, highs, color="black", linewidth=1)
    axes.axvline(1, color="#c1121f", linewidth=1)
    axes.set_xlabel("Speed, where the peer at its best settings is 1")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "chart"}):
        figure.savefig(_DOCS / "performance.svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
