"""`over`, `agg` and `top_rows`, on interleaved groups."""

from __future__ import annotations

import statistics
import tempfile
import timeit
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
from measure import (
    GROUP_COUNTS,
    Table,
    assert_agree,
    columns,
    in_new_process,
    on_threads,
    peak_megabytes,
    per_row,
    selecting,
)

from polars_topn import top_rows, topn

x = pl.col("x")


def grouped(groups: int, rows: int) -> pl.DataFrame:
    symbols = pl.Series(np.random.default_rng(1).permutation(np.arange(rows) % groups))
    return columns(rows).select("x", s="random", g=symbols, symbol=pl.format("A{}", symbols))


def over() -> Table:
    table = []
    for groups in GROUP_COUNTS:
        for key in ("g", "symbol"):
            exprs = {
                "`mavg`": topn(x).mavg("s", 100, 10),
                "`rolling_mean`": x.rolling_mean(100, min_samples=1),
            }
            times = selecting(
                grouped(groups, 10**6), {name: expr.over(key) for name, expr in exprs.items()}
            )
            table.append(
                {"groups": f"{groups:,}", "key": "integer" if key == "g" else "text", **times}
            )
    return table


def small() -> Table:
    frame = grouped(5, 605)
    exprs = {
        "`mavg`": topn(x).mavg("s", 10, 4),
        "`rolling_mean`": x.rolling_mean(10, min_samples=1),
    }
    calls = {name: partial(frame.select, expr.over("symbol")) for name, expr in exprs.items()}
    rounds = [
        {name: timeit.timeit(call, number=50) / 50 for name, call in calls.items()}
        for _ in range(60)
    ]
    times = {name: statistics.median(times[name] for times in rounds) * 1e6 for name in calls}
    return [{**times, "ratio": times["`mavg`"] / times["`rolling_mean`"]}]


def aggregates() -> Table:
    table = []
    for groups in GROUP_COUNTS:
        frame = grouped(groups, 10**6)
        for top in (3, 100):
            exprs = {
                "`avg`": topn(x).avg("s", top, ascending=False),
                "`top_k_by().mean()`": x.top_k_by("s", top).mean(),
            }
            work = {name: partial(frame.group_by("g").agg, expr) for name, expr in exprs.items()}
            assert_agree(*(run().sort("g")["x"] for run in work.values()))
            ours, theirs = (times := per_row(frame.height, work, 5)).values()
            table.append(
                {"groups": f"{groups:,}", "top": str(top), **times, "ratio": theirs / ours}
            )
    return table


def shares() -> Table:
    s, table = pl.col("s"), []
    exprs = {"`avg`": topn(x).avg(s, 0.4), "filter": x.filter(s <= s.quantile(0.4, "lower")).mean()}
    for groups in (1, 25, 2500, 50_000):
        frame = grouped(groups, 10**6)
        query = frame.group_by("g").agg if groups > 1 else frame.select
        work = {name: partial(query, expr) for name, expr in exprs.items()}
        assert_agree(*(run()["x"].sort() for run in work.values()))
        ours, theirs = (times := per_row(frame.height, work)).values()
        table.append({"groups": f"{groups:,}", **times, "ratio": theirs / ours})
    return table


def records() -> Table:
    table = []
    for groups in GROUP_COUNTS:
        frame = grouped(groups, 4 * 10**6)
        connection = duckdb.connect(config={"threads": pl.thread_pool_size()})
        connection.register("source", frame.to_arrow())
        connection.execute("create table t as from source")
        for key in ("g", "symbol"):
            rows = frame.select(key, "s", "x")
            query = f"select {key}, arg_max(x, s, 7) x from t group by {key}"
            work = {
                "`top_rows`": partial(top_rows, rows, "s", 7, ascending=False, group_by=key),
                "Polars": partial(rows.group_by(key).agg, x.top_k_by("s", 7)),
                "DuckDB": lambda query=query, connection=connection: connection.sql(query).pl(),
            }
            ours, *theirs = (run().get_column("x") for run in work.values())
            for lists in theirs:
                assert_agree(ours.sort(), lists.explode(empty_as_null=False).sort())
            ours, *theirs = (times := per_row(frame.height, work, 7)).values()
            labels = {
                "threads": str(pl.thread_pool_size()),
                "groups": f"{groups:,}",
                "key": "integer" if key == "g" else "text",
            }
            table.append({**labels, **times, "ratio": min(theirs) / ours})
    return table


def memory_of_top_rows(paths: list[str]) -> float:
    return peak_megabytes(
        top_rows(pl.scan_parquet(paths), "s", 3, ascending=False, group_by="g").collect
    )


def records_memory() -> Table:
    table = []
    with tempfile.TemporaryDirectory() as folder:
        for groups in GROUP_COUNTS:
            paths = [str(Path(folder, f"{part}.parquet")) for part in range(10)]
            frame = grouped(groups, 5 * 10**6).drop("symbol")
            for part, path in enumerate(paths):
                frame.with_columns(pl.col("s").shuffle(part)).write_parquet(path, compression="lz4")
            few, many = (
                in_new_process("groups.memory_of_top_rows", [paths[:count]]) for count in (1, 10)
            )
            table.append(
                {
                    "groups": f"{groups:,}",
                    "5 million rows": few,
                    "50 million rows": many,
                    "ratio": many / few,
                }
            )
    return table


TABLES = {
    **{name: partial(on_threads, 2, f"groups.{name}") for name in ("over", "small", "aggregates")},
    "shares": shares,
    "records": lambda: records() + on_threads(2, "groups.records"),
    "records_memory": records_memory,
}
