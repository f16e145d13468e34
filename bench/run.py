"""Runs the benchmarks, and writes their tables into the docs and their chart for the README.

Name suites to run only those: `python bench/run.py moving live`.
"""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path

import matplotlib.pyplot as plt
from measure import Table, in_new_process

SUITES = ["moving", "groups", "live", "cluster"]
ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "benchmarks.md"


def cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}" if value >= 1 else f"{value:.2g}"


def markdown(table: Table) -> str:
    names = list({name: None for row in table for name in row})
    rules = ["---" if isinstance(table[0].get(name), str) else "--:" for name in names]
    lines = [names, rules, *([cell(row.get(name, "")) for name in names] for row in table)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def draw(grid: Table) -> None:
    rows = [row for row in grid if row["keys"] == "random"]
    series = {
        "mavg": ("polars-topn mavg", "#0b6e4f"),
        "Numba": ("hand-written Numba", "#e09f3e"),
        "DuckDB": ("DuckDB", "#9e2a2b"),
        "Polars": ("Polars rolling().agg", "#335c81"),
    }
    figure, axes = plt.subplots(figsize=(9, 3.8), layout="constrained")
    for offset, (name, (label, colour)) in enumerate(series.items()):
        points = [
            (place + (offset - 1.5) * 0.21, row[name])
            for place, row in enumerate(rows)
            if name in row
        ]
        bars = axes.bar(*zip(*points, strict=True), width=0.2, label=label, color=colour)
        if offset < 2:
            colours = {"color": "black" if offset else "white", "fontsize": 7}
            axes.bar_label(
                bars,
                fmt=lambda time: f"{time:.{int(time < 9.9)}f}",
                padding=1 if offset else -11,
                **colours,
            )
    floor = [row["rolling_mean"] for row in rows]
    axes.hlines(
        floor,
        [n - 0.45 for n in range(len(rows))],
        [n + 0.45 for n in range(len(rows))],
        "black",
        "dotted",
        label="plain rolling_mean",
    )
    axes.set_xticks(range(len(rows)), [row["window, top"] for row in rows])
    axes.set(
        yscale="log",
        ylim=(1, None),
        xlabel="window, top",
        ylabel="nanoseconds a row (lower is faster)",
    )
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(ncols=3, frameon=False, loc="upper left", fontsize=9)
    figure.savefig(ROOT / "docs" / "speed.png", dpi=110)


def main() -> None:
    suites = sys.argv[1:] or SUITES
    if unknown := set(suites) - set(SUITES):
        sys.exit(f"there is no suite {unknown.pop()!r}; choose from {SUITES}")
    environment = os.environ | {"POLARS_MAX_THREADS": "1", "PYTHONPATH": str(ROOT / "tests")}
    for suite in suites:
        for name, table in in_new_process(f"{suite}.tables", environment=environment).items():
            print(f"\n{name}\n{markdown(table)}", flush=True)
            block = f"<!-- {name} -->\n\n{markdown(table)}\n\n<!-- end -->"
            page, found = re.subn(
                f"<!-- {name} -->.*?<!-- end -->", block, PAGE.read_text(), flags=re.S
            )
            assert found == 1, f"{PAGE} has no place for {name}"
            PAGE.write_text(page)
            if name == "grid":
                draw(table)


if __name__ == "__main__":
    main()
