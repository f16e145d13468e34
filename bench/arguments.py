"""What `skip`, several keys, text keys and `top=None` cost, against the plainest call like each."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl
from measure import ROWS, SHAPES, Table, assert_agree, by_name, columns, per_row, selecting

from polars_topn import Engine, stream, topn

x = pl.col("x")
WINDOWS = [20, 250, 5000]
LIVE_SYMBOLS = 500
KEYS = {
    "one integer of 62 bits": "wide",
    "two integers": ["w", "uneven"],
    "two random floats": ["random", "y"],
    "ten values, then a float": ["tied", "y"],
    "a price, then an integer": ["price", "w"],
    "a price, then a float": ["price", "y"],
    "4,000 texts of up to 5 bytes": "symbol",
    "4,000 texts of 11 bytes": "ticker",
    "4,000 texts of up to 26 bytes": "name",
    "distinct texts of 18 bytes": "order",
    "4,000 categories": "category",
}


def against(frame: pl.DataFrame, ours: pl.Expr, plain: pl.Expr) -> dict[str, float]:
    times = selecting(frame, {"time": ours, "against": plain})
    return {**times, "ratio": times["time"] / times["against"]}


def skips() -> Table:
    """Against the same `top` with nothing skipped."""
    frame, table = columns(), []
    shapes = [(window, top, skip) for window, top in SHAPES[2:] for skip in (1, top)]
    shapes += [(window, top, (0.1, 0.1)) for top in (0.2, None) for window in WINDOWS]
    for window, top, skip in shapes:
        exprs = [topn(x).mavg("random", window, top, skip=n) for n in (skip, 0)]
        table.append(
            {"call": f"`mavg` {window}, {top}", "skip": str(skip), **against(frame, *exprs)}
        )
    for top, skip in [(10, 1), (10, (1, 1)), (0.2, (0.1, 0.1)), (None, (0.1, 0.1))]:
        exprs = [topn(x).cumavg("random", top, skip=n) for n in (skip, 0)]
        table.append({"call": f"`cumavg` {top}", "skip": str(skip), **against(frame, *exprs)})
    return table


def keyed_columns() -> pl.DataFrame:
    rng = np.random.default_rng(1)
    few, many = (pl.lit(pl.Series(rng.integers(0, most, ROWS))) for most in (4000, 10**12))
    return columns().with_columns(
        price=(100 + pl.col("walk") / 50).round(2),
        wide=many * 4_000_000,
        symbol=pl.format("A{}", few),
        ticker=pl.format("{}.XSHG", few + 600_000),
        name=pl.format("Listed company number {}", few),
        order=pl.format("order-{}", many),
        category=pl.format("A{}", few).cast(pl.Categorical),
    )


def keys() -> Table:
    """Against one random float as the key."""
    frame = keyed_columns()
    calls = {
        "`mavg` 100, 10": partial(topn(x).mavg, window=100, top=10),
        "`mavg` 1000, 100": partial(topn(x).mavg, window=1000, top=100),
        "`cumavg` 10": partial(topn(x).cumavg, top=10),
        "`avg` 10": partial(topn(x).avg, top=10),
    }
    table = []
    for label, by in KEYS.items():
        ranked = frame.with_columns(pl.struct(by).rank("dense").alias("rank"))
        for name, call in calls.items():
            ours, plain, expected = (call(key) for key in (by, "random", "rank"))
            assert_agree(frame.select(ours), ranked.select(expected))
            table.append({"keys": label, "call": name, **against(frame, ours, plain)})
    return table


def live_keys() -> Table:
    """`mavg` 100, 10 over 500 symbols, against one random float as the key."""
    row = pl.int_range(pl.len())
    frame, table = keyed_columns().with_columns(g=row % LIVE_SYMBOLS), []
    history, rounds = frame.head(ROWS // 2), [*frame.tail(ROWS // 2).iter_slices(LIVE_SYMBOLS)]

    def query_by(by: str | list[str], rows: pl.LazyFrame) -> pl.LazyFrame:
        return rows.select(topn(x).mavg(by, 100, 10).over("g"))

    def pushing(query: Callable[..., pl.LazyFrame]) -> Callable[[], object]:
        engine = Engine(query, frame.schema)
        engine.warm_up(history)
        return lambda: [*map(engine.push, rounds)]

    for label, by in KEYS.items():
        queries = {"time": partial(query_by, by), "against": partial(query_by, "random")}
        assert_agree(stream(frame, queries["time"]).collect(), queries["time"](frame))
        streams = {key: stream(frame, query).collect for key, query in queries.items()}
        pushes = {key: pushing(query) for key, query in queries.items()}
        for call, rows, work in [("`stream`", ROWS, streams), ("`push`", ROWS // 2, pushes)]:
            time, plain = per_row(rows, work, 3).values()
            table.append(
                {"keys": label, "call": call, "time": time, "against": plain, "ratio": time / plain}
            )
    return table


def plain_windows() -> Table:
    """Against `rolling_max` and `rolling_median`."""
    frame, table = columns(), []
    for order in ("random", "walk", "rising"):
        key = pl.col(order)
        for window in WINDOWS:
            high = key.rolling_max(window, min_samples=1)
            median = key.rolling_median(window, min_samples=1)
            cases = {
                "`mmax`": (topn(key).mmax(key, window, 1, ascending=False), high),
                "`mage`": (topn(key).mage(window, 1, ascending=False), high),
                "`mpercentile`": (topn(key).mpercentile(key, window, None, percent=50), median),
            }
            for name, (ours, theirs) in cases.items():
                value = key.gather(pl.row_index() - ours.cast(int)) if name == "`mage`" else ours
                assert_agree(frame.select(value), frame.select(theirs))
                labels = {"method": name, "keys": order, "window": str(window)}
                table.append({**labels, **against(frame, ours, theirs)})
    return sorted(table, key=lambda row: row["method"])


TABLES = by_name(skips, keys, live_keys, plain_windows)
