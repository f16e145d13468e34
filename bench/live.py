"""The live engine, and `stream`."""

from __future__ import annotations

import tempfile
import time
from functools import partial
from pathlib import Path

import factors
import live_peers
import numpy as np
import polars as pl
from live_peers import INPUTS, WARM_UP
from measure import Table, assert_agree, in_new_process, peak_megabytes, per_row, seconds

from polars_topn import Engine, stream


def rounds_of(query: object, ticks: pl.DataFrame, symbols: int) -> tuple[np.ndarray, pl.DataFrame]:
    """The milliseconds that each round takes after the warm-up, and the last round's results."""
    engine, times = Engine(query, ticks.schema), []
    engine.warm_up(ticks.head(WARM_UP * symbols))
    rest = ticks.slice(WARM_UP * symbols)
    push, rounds = (
        (engine.push_row, rest.to_dicts())
        if symbols == 1
        else (engine.push, list(rest.iter_slices(symbols)))
    )
    for rows in rounds:
        start = time.perf_counter()
        results = push(rows)
        times.append(time.perf_counter() - start)
    return np.array(times) * 1e3, pl.DataFrame(results)


def latency() -> Table:
    table = []
    for query, symbols in [
        (factors.twenty_factors, 4000),
        (factors.twenty_factors, 200),
        (factors.one_factor, 4000),
        (factors.twenty_factors, 1),
        (factors.busiest_minutes, 4000),
    ]:
        ticks = factors.ticks(symbols, WARM_UP + 500)
        times, last = rounds_of(query, ticks, symbols)
        assert_agree(
            last.drop("symbol"), query(ticks.lazy()).collect().tail(symbols).drop("symbol")
        )
        recent = ticks.tail(WARM_UP * symbols).lazy()
        baseline = seconds({"": partial(query(recent).collect, engine="in-memory")}, 3)[""] * 1e3
        median, p99 = np.percentile(times, [50, 99])
        shuffled = ticks.sample(fraction=1, shuffle=True, seed=0).sort("ts", maintain_order=True)
        labels = {"query": f"`{query.__name__}`", "symbols": f"{symbols:,}"}
        table.append(
            {
                **labels,
                "median": median,
                "p99": p99,
                "Polars recomputing": baseline,
                "ratio": baseline / median,
                "median, shuffled": np.median(rounds_of(query, shuffled, symbols)[0]),
            }
        )
    return table


def six_windows(frame: pl.LazyFrame) -> pl.LazyFrame:
    exprs = live_peers.six_windows(
        *(pl.col(name) for name in INPUTS),
        slope=factors.slope,
        corr=lambda x, y, size: pl.rolling_corr(x, y, window_size=size),
        cov=lambda x, y, size: pl.rolling_cov(x, y, window_size=size),
        least=pl.Expr.rolling_min,
        mean=pl.Expr.rolling_mean,
    )
    return frame.select(
        "symbol", *(expr.over("symbol").alias(f"f{n}") for n, expr in enumerate(exprs))
    )


def libraries() -> Table:
    peers = {
        "screamer": live_peers.with_screamer,
        "csp": live_peers.with_csp,
        "KunQuant": live_peers.with_kunquant,
    }
    table = []
    for workload, query in {"six windows": six_windows, "`one_factor`": factors.one_factor}.items():
        for symbols in (4000, 200, 1):
            ticks = factors.ticks(symbols, WARM_UP + 300).cast({"volume": pl.Float64})
            arrays = {name: ticks[name].to_numpy().reshape(-1, symbols).copy() for name in INPUTS}
            times, last = rounds_of(query, ticks, symbols)
            row = {"factors": workload, "symbols": f"{symbols:,}", "ours": float(np.median(times))}
            for name, peer in peers.items():
                if outcome := peer(arrays, workload):
                    assert_agree(last.drop("symbol").to_numpy().T, outcome[1])
                    row[name] = outcome[0] * 1e3
            table.append(row)
    return table


def factor_only(frame: pl.LazyFrame) -> pl.LazyFrame:
    return factors.busiest_minutes(frame).select("symbol", "factor")


def memory_of_stream(paths: list[str]) -> float:
    return peak_megabytes(
        stream(pl.scan_parquet(paths), factor_only).select(pl.col("factor").sum()).collect
    )


def streaming() -> Table:
    table, rows = [], 10**7
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "ticks.parquet"))
        for symbols in (50, 4000):
            factors.ticks(symbols, rows // symbols).select(
                "symbol", "close", "volume"
            ).write_parquet(path)
            scan = pl.scan_parquet(path)
            for name, query in {
                "busiest_minutes": factor_only,
                "one_factor": factors.one_factor,
            }.items():
                work = {
                    "`stream`": stream(scan, query).collect,
                    "in memory": partial(query(scan).collect, engine="in-memory"),
                }
                assert_agree(*(run()["factor"].tail(10_000) for run in work.values()))
                row = {"query": f"`{name}`", "symbols": f"{symbols:,}", **per_row(rows, work, 2)}
                if query is factor_only:
                    for copies in (1, 10):
                        row[f"MB at {10 * copies} million rows"] = in_new_process(
                            "live.memory_of_stream", [[path] * copies]
                        )
                table.append(row)
    return table


def tables() -> dict[str, Table]:
    return {table.__name__: table() for table in (latency, libraries, streaming)}
