"""The moving methods on one column."""

from __future__ import annotations

import os
from functools import partial
from statistics import geometric_mean

import peers
import polars as pl
from measure import (
    KEY_ORDERS,
    ROWS,
    SHAPES,
    Table,
    assert_agree,
    columns,
    in_new_process,
    per_row,
    selecting,
)

import polars_topn
from polars_topn import topn

x = pl.col("x")
KERNELS = (peers.sorted_window, peers.rescan_on_expiry)


def ours_only(rows: int = ROWS) -> list[float]:
    """`mavg` on every cell of the grid, for another instruction set or thread count."""
    frame = columns(rows)
    cells = [topn(x).mavg(keys, *shape) for shape in SHAPES for keys in KEY_ORDERS]
    return [selecting(frame, {"": expr})[""] for expr in cells]


def grid() -> Table:
    narrower = {"POLARS_TOPN_SIMD": "avx2"} if polars_topn.simd_level() == "avx512" else {}
    avx2 = iter(in_new_process("moving.ours_only", environment=os.environ | narrower))
    every, table = columns(), []
    for window, top in SHAPES:
        for keys in KEY_ORDERS:
            frame = every.select("x", s=keys)
            mavg = topn(x).mavg("s", window, top)
            exprs = {"mavg": mavg, "msum": topn(x).msum("s", window, top)}
            times = selecting(
                frame, exprs | {"rolling_mean": x.rolling_mean(window, min_samples=1)}
            )
            times["mavg, AVX2"] = next(avx2)

            head = frame.head(200_000 if window < 10_000 else 50_000)
            for kernel in KERNELS:
                assert_agree(
                    head.select(mavg).to_series(), peers.with_numba(kernel, head, window, top)
                )
            numba = {k.__name__: partial(peers.with_numba, k, head, window, top) for k in KERNELS}
            times["Numba"] = min(per_row(head.height, numba, 3).values())

            # These two have no rule for ties, so they average the keys themselves.
            head = frame.head(max(10_000, window + window // 5)).with_columns(x="s")
            others = {"Polars": peers.with_polars} | (
                {"DuckDB": peers.with_duckdb} if top < 1000 else {}
            )
            for name, peer in others.items():
                results = []
                work = {name: lambda: results.append(peer(head, window, top))}  # noqa: B023
                times |= per_row(head.height, work, 1 if top >= 48 else 2)
                assert_agree(head.select(mavg).to_series(), results[0])
            table.append({"window, top": f"{window}, {top}", "keys": keys, **times})
    return table


def summary(table: Table) -> Table:
    def ratios(peer: str, rows: Table) -> list[float]:
        return [row[peer] / row[ours] for row in rows for ours in ("mavg", "msum") if peer in row]

    unsorted = [row for row in table if row["keys"] not in ("rising", "falling")]
    small = [row for row in table if int(row["window, top"].split()[1]) <= 16]
    comparisons = {
        "Numba, all keys": ratios("Numba", table),
        "Numba, unsorted keys": ratios("Numba", unsorted),
        "Polars' `rolling().agg`": ratios("Polars", table),
        "DuckDB": ratios("DuckDB", table),
        "`rolling_mean`, top up to 16": ratios("rolling_mean", small),
        "`rolling_mean`, any top": ratios("rolling_mean", table),
    }
    return [
        {
            "times as fast as": name,
            "geometric mean": geometric_mean(values),
            "worst cell": min(values),
        }
        for name, values in comparisons.items()
    ]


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
        one, two = (
            in_new_process("moving.at_size", [rows], os.environ | {"POLARS_MAX_THREADS": n})
            for n in "12"
        )
        table.append(
            {"rows": f"{rows:,}", "one thread": one, "two threads": two, "speed-up": one / two}
        )
    return table


def lists() -> Table:
    """Polars is timed on the first 20,000 rows."""
    frame = columns().with_row_index()
    head, key, y, w = frame.head(20_000), pl.col("random"), pl.col("y"), pl.col("w")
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
        peer = partial(head.rolling("index", period="100i").agg, result=theirs)
        results = head.select(ours).to_series(), peer()["result"]
        assert_agree(
            *(result.list.sum() if result.dtype.is_nested() else result for result in results)
        )
        times = selecting(frame, {"ours": ours}, 5) | per_row(
            head.height, {"`rolling().agg`": peer}, 3
        )
        table.append(
            {"at 100, 10": name, **times, "ratio": times["`rolling().agg`"] / times["ours"]}
        )

    fields = ["sum", "avg", "std", "min", "max"]
    apart = [topn(x).mstats(key, 100, 10, stats=[field]).alias(field) for field in fields]
    together = topn(x).mstats(key, 100, 10, stats=fields)
    times = per_row(
        ROWS, {"ours": partial(frame.select, together), "five calls": partial(frame.select, apart)}
    )
    return [
        *table,
        {"at 100, 10": "`mstats` of five", **times, "ratio": times["five calls"] / times["ours"]},
    ]


def tables() -> dict[str, Table]:
    cells = grid()
    others = {
        table.__name__: table() for table in (statistics, rules, cumulative, types, scaling, lists)
    }
    return {"summary": summary(cells), "grid": cells, **others}
