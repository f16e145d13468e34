"""The moving methods on one column."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from itertools import product

import peers
import polars as pl
from measure import (
    KEY_ORDERS,
    ROWS,
    SHAPES,
    Table,
    assert_agree,
    by_name,
    columns,
    in_new_process,
    on_threads,
    per_row,
    seconds,
    selecting,
)

from polars_topn import simd_level, topn

x = pl.col("x")
KERNELS = (peers.sorted_window, peers.rescan_on_expiry)


def faster_kernel(frame: pl.DataFrame, window: int, top: int) -> Callable[..., None]:
    """Compiles and checks both Numba kernels, and tries them on the first rows."""
    head = frame.head(50_000)
    work = {kernel: partial(peers.with_numba, kernel, head, window, top) for kernel in KERNELS}
    for run in work.values():
        assert_agree(head.select(topn(x).mavg("s", window, top)).to_series(), run())
    times = seconds(work, 3)
    return min(times, key=times.get)


def grid() -> Table:
    every, table = columns(), []
    for (window, top), keys in product(SHAPES, KEY_ORDERS):
        frame = every.select("x", s=keys)
        kernel = faster_kernel(frame, window, top)
        work = {
            "mavg": partial(frame.select, topn(x).mavg("s", window, top)),
            "msum": partial(frame.select, topn(x).msum("s", window, top)),
            "rolling_mean": partial(frame.select, x.rolling_mean(window, min_samples=1)),
            "Numba": partial(peers.with_numba, kernel, frame, window, top),
        }
        table.append({"window, top": f"{window}, {top}", "keys": keys, **per_row(ROWS, work, 5)})
    return table


def grid_avx2() -> Table:
    """What most desks have. Polars and Numba keep the best instructions of this CPU."""
    lower = {"POLARS_TOPN_SIMD": "avx2"} if simd_level() == "avx512" else {}
    return in_new_process("moving.grid", environment=os.environ | lower)


def queries() -> Table:
    """Against peers that take too long for a million rows, or for a top of 1,000."""
    every, table = columns(), []
    for (window, top), keys in product([shape for shape in SHAPES if shape[1] < 1000], KEY_ORDERS):
        # These peers have no rule for ties, so they average the keys themselves.
        frame = every.select(x=keys, s=keys).head(200_000 if window <= 100 else 50_000)
        work = {
            "mavg": partial(frame.select, topn(x).mavg("s", window, top)),
            "Polars": partial(peers.with_polars, frame, window, top),
            "DuckDB": peers.prepare_duckdb(frame, window, top),
        }
        ours, *theirs = (run() for run in work.values())
        for result in theirs:
            assert_agree(ours.to_series(), result)
        labels = {"window, top": f"{window}, {top}", "keys": keys, "rows": f"{frame.height:,}"}
        table.append(labels | per_row(frame.height, work, 3))
    return table


def market_keys() -> Table:
    """Keys that tie, or nearly."""
    price = (100 + pl.col("walk") / 50).round(2)
    keys = {
        "prices in cents": price,
        "their changes": price.diff().fill_null(0),
        "volumes": (pl.col("random") + 12).exp().round(),
    }
    every, table = columns(), []
    for (window, top), (name, key) in product(SHAPES[:-1], keys.items()):
        frame = every.select("x", s=key)
        kernel = faster_kernel(frame, window, top)
        work = {
            "mavg": partial(frame.select, topn(x).mavg("s", window, top)),
            "Numba": partial(peers.with_numba, kernel, frame, window, top),
        }
        ours, theirs = (times := per_row(ROWS, work, 5)).values()
        labels = {"window, top": f"{window}, {top}", "keys": name}
        table.append({**labels, **times, "ratio": theirs / ours})
    return table


def statistics() -> Table:
    frame, table = columns(), []
    names = ["avg", "std", "var", "covar", "beta", "wsum", "corr", "skew", "kurtosis"]
    for window, top in SHAPES:
        for keys in ("random", "rising"):
            exprs = {
                name: getattr(topn(x), f"m{name}")(
                    *["y"] * (name in ("covar", "beta", "wsum", "corr")), keys, window, top
                )
                for name in names
            }
            table.append(
                {"window, top": f"{window}, {top}", "keys": keys, **selecting(frame, exprs, 5)}
            )
    return table


def rules() -> Table:
    frame = columns()
    return [
        {"window, top": f"{window}, {top}"}
        | selecting(
            frame,
            {
                "`rolling_mean`": x.rolling_mean(window, min_samples=1),
                "latest, tied keys": topn(x).mavg("tied", window, top, ties="latest"),
                "all, random keys": topn(x).mavg("random", window, top, ties="all"),
                "all, tied keys": topn(x).mavg("tied", window, top, ties="all"),
                "as a share": topn(x).mavg("random", window, top / window),
                "share of 0.5": topn(x).mavg("random", window, 0.5),
                "`rolling_mean_by`, even": x.rolling_mean_by("even", f"{window}i"),
                "`tmavg`, even": topn(x).tmavg("even", "random", window, top),
                "`rolling_mean_by`, uneven": x.rolling_mean_by("uneven", f"{window}i"),
                "`tmavg`, uneven": topn(x).tmavg("uneven", "random", window, top),
            },
            5,
        )
        for window, top in SHAPES
    ]


def calendars() -> Table:
    table = []
    for (name, step), spacing in product([("minute", 60), ("hour", 3600)], ("even", "uneven")):
        time = pl.from_epoch(pl.col(spacing) * step, "s").dt.convert_time_zone("America/New_York")
        exprs = {f'`"{span}"`': topn(x).tmavg("time", "random", span, 7) for span in ("9d", "216h")}
        days, hours = (times := selecting(columns().with_columns(time=time), exprs, 5)).values()
        table.append({"a row each": name, "times": spacing, **times, "ratio": days / hours})
    return table


def swings() -> Table:
    """Half of the rows tie on each side of the cut, which crosses one half at every other row."""
    table = []
    for rows in (10**4, 10**5, 10**6):
        frame = columns(rows).with_columns(
            swinging=pl.col("even") % 4 // 2 ^ pl.col("even").clip(0, 1)
        )
        exprs = {keys: topn(x).cumavg(keys, 0.5, ties="all") for keys in ("tied", "swinging")}
        table.append({"rows": f"{rows:,}", **selecting(frame, exprs, 3)})
    return table


def cumulative() -> Table:
    frame = columns()
    return [
        {"top": str(top)}
        | selecting(
            frame,
            {"`cum_sum`": x.cum_sum()} | {keys: topn(x).cumavg(keys, top) for keys in KEY_ORDERS},
            5,
        )
        for top in (10, 100, 1000, 0.1)
    ]


def types() -> Table:
    clean = columns().select("x", s="random", w="w", y="y")
    frames = {
        "Float64": clean,
        "5% nulls": clean.select(
            pl.when(pl.col("w") > 50).then("x"), pl.when(pl.col("y") > -1.645).then("s")
        ),
        "Int64": clean.select((pl.col("x", "s") * 1e6).cast(pl.Int64)),
        "Float32": clean.cast(pl.Float32),
        "Decimal": clean.select(pl.col("x", "s").cast(pl.Decimal(18, 6))),
        "1,000 chunks": pl.concat(clean.iter_slices(1000), rechunk=False),
    }
    table = []
    for method in ("mavg", "msum", "mstd"):
        expr = getattr(topn(x), method)("s", 100, 10)
        work = {name: partial(frame.select, expr) for name, frame in frames.items()}
        table.append({"method": f"`{method}`", **per_row(ROWS, work)})
    return table


def at_size(rows: int) -> float:
    number = pl.int_range(rows, dtype=pl.UInt64)
    frame = pl.select(x=number.hash(1) / 2.0**64, s=number.hash(2) / 2.0**64).rechunk()
    return selecting(frame, {"": topn(x).mavg("s", 100, 10)}, 5 + 10**8 // rows // 3)[""]


def scaling() -> Table:
    table = []
    for rows in (10**6, 10**7, 10**8):
        one, two = (on_threads(threads, "moving.at_size", [rows]) for threads in (1, 2))
        table.append(
            {"rows": f"{rows:,}", "one thread": one, "two threads": two, "speed-up": one / two}
        )
    return [row | {"over a million": row["one thread"] / table[0]["one thread"]} for row in table]


def lists() -> Table:
    frame = columns(100_000).with_row_index()
    key, y, w = pl.col("random"), pl.col("y"), pl.col("w")
    weights = w.sort_by(key)
    within = (weights.cum_sum() * 5 <= weights.sum()) | (pl.int_range(pl.len()) == 0)
    weighted = (x * w).sort_by(key).filter(within).sum() / weights.filter(within).sum()
    cases = {
        "median of `mvalues`": (
            topn(x + y).mvalues(key, 100, 10).list.median(),
            (x + y).bottom_k_by(key, 10).median(),
        ),
        "`mpercentile`": (
            topn(x).mpercentile(key, 100, 10, percent=40),
            x.bottom_k_by(key, 10).quantile(0.4, "linear"),
        ),
        "`mindex`": (topn(key).mindex(100, 10), pl.col("index").bottom_k_by(key, 10)),
        "`mwavg` with `weight=`": (topn(x).mwavg(w, key, 100, 0.2, weight=w), weighted),
    }
    table = []
    for name, (ours, theirs) in cases.items():
        peer = partial(frame.rolling("index", period="100i").agg, result=theirs)
        results = frame.select(ours).to_series(), peer()["result"]
        assert_agree(
            *(result.list.sum() if result.dtype.is_nested() else result for result in results)
        )
        work = {"ours": partial(frame.select, ours), "`rolling().agg`": peer}
        times = per_row(frame.height, work, 3)
        table.append(
            {"at 100, 10": name, **times, "ratio": times["`rolling().agg`"] / times["ours"]}
        )

    fields = ["sum", "avg", "std", "min", "max"]
    apart = [topn(x).mstats(key, 100, 10, stats=[field]).alias(field) for field in fields]
    together = topn(x).mstats(key, 100, 10, stats=fields)
    times = per_row(
        frame.height,
        {"ours": partial(frame.select, together), "five calls": partial(frame.select, apart)},
    )
    return [
        *table,
        {"at 100, 10": "`mstats` of five", **times, "ratio": times["five calls"] / times["ours"]},
    ]


TABLES = by_name(
    grid,
    grid_avx2,
    market_keys,
    queries,
    statistics,
    rules,
    calendars,
    cumulative,
    swings,
    types,
    scaling,
    lists,
)
