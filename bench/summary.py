"""The summary at the top of the benchmarks page, worked out from the tables beneath it."""

from __future__ import annotations

from collections.abc import Callable
from statistics import geometric_mean
from typing import Any

import page
from measure import Table

Row = dict[str, Any]
SORTED = ("rising", "falling")


def ratios(
    table: str, over: str, under: str | None = None, where: Callable[[Row], bool] = bool
) -> list[float]:
    """One column of a table, or that over another."""
    rows = [row for row in page.read(table) if where(row)]
    return [row[over] / (row[under] if under else 1) for row in rows]


def having(column: str, *texts: str) -> Callable[[Row], bool]:
    return lambda row: any(text in row[column] for text in texts)


def is_unsorted(row: Row) -> bool:
    return row["keys"] not in SORTED


def is_plain_key(row: Row) -> bool:
    return "categories" not in row["keys"]


def has_small_top(row: Row) -> bool:
    return int(row["window, top"].split()[1]) <= 16


def lines(heading: str, worst: Callable[..., float], figures: dict[str, list[float]]) -> Table:
    return [
        {heading: name, "typical": geometric_mean(values), "worst": worst(values)}
        for name, values in figures.items()
    ]


def summary_gains() -> Table:
    figures = {
        "`mavg` against hand-written Numba, unsorted keys": ratios(
            "grid", "Numba", "mavg", is_unsorted
        ),
        "The same, held to AVX2": ratios("grid_avx2", "Numba", "mavg", is_unsorted),
        "On prices, their changes and volumes": ratios("market_keys", "ratio"),
        "On sorted keys": ratios("grid", "Numba", "mavg", having("keys", *SORTED)),
        "`mavg` against DuckDB": ratios("queries", "DuckDB", "mavg"),
        "`mavg` against Polars' `rolling().agg`": ratios("queries", "Polars", "mavg"),
        "A count in `group_by`, against `top_k_by`": ratios("aggregates", "ratio"),
        "A share in `group_by`, against a filter on `quantile`": ratios(
            "shares", "ratio", where=lambda row: row["groups"] != "1"
        ),
        "The same for a whole column": ratios(
            "shares", "ratio", where=lambda row: row["groups"] == "1"
        ),
        "`top_rows` against the faster of Polars and DuckDB": ratios("records", "ratio"),
    }
    return lines("times as fast", min, figures)


def summary_costs() -> Table:
    figures = {
        "`mavg` with a top up to 16, over `rolling_mean`": ratios(
            "grid", "mavg", "rolling_mean", has_small_top
        ),
        "The same, held to AVX2": ratios("grid_avx2", "mavg", "rolling_mean", has_small_top),
        "With any top": ratios("grid", "mavg", "rolling_mean"),
        'With `ties="all"` on tied keys': ratios("rules", "all, tied keys", "`rolling_mean`"),
        "In `.over`": ratios("over", "`mavg`", "`rolling_mean`"),
        "`tmavg` on uneven times, over `rolling_mean_by`": ratios(
            "rules", "`tmavg`, uneven", "`rolling_mean_by`, uneven"
        ),
        "Days in a time zone, over hours": ratios("calendars", "ratio"),
        "`skip`, over the same call without": ratios("skips", "ratio"),
        "Several keys or text, over one number": ratios("keys", "ratio", where=is_plain_key),
        "The same in `stream` and live": ratios("live_keys", "ratio", where=is_plain_key),
        "A Categorical, over one number": ratios("keys", "ratio", where=having("keys", "categ")),
        "`mmax` and `mage` with a top of 1, over `rolling_max`": ratios(
            "plain_windows", "ratio", where=having("method", "mmax", "mage")
        ),
        "A row among ten million or more, over one among a million": ratios(
            "scaling", "over a million", where=lambda row: row["rows"] != "1,000,000"
        ),
    }
    return lines("times as long", max, figures)


def summary_live() -> Table:
    """On one thread."""

    def of_set(table: str, name: str) -> Row:
        return next(row for row in page.read(table) if row["set"] == name and row["threads"] == "1")

    rounds = {row["query"]: row["full round"] for row in page.read("rounds")}
    sets = [
        {
            "factors": name,
            "a live round, ms": of_set("set_rounds", name)["ours"],
            "times as fast as KunQuant": of_set("set_rounds", name)["speed-up"],
            "`stream`, times as fast as the faster peer": of_set("set_streams", name)["speed-up"],
        }
        for name in ("Alpha158", "WorldQuant's 101")
    ]
    return [
        *sets,
        {"factors": "96 TopN factors", "a live round, ms": rounds["`many_topn`"]},
        {"factors": "20 mixed factors", "a live round, ms": rounds["`twenty_factors`"]},
    ]


def write() -> None:
    for table in (summary_gains, summary_costs, summary_live):
        page.write(table.__name__, page.markdown(table()))


if __name__ == "__main__":
    write()
