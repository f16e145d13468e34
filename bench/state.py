"""What the live engine's state costs: its size, stalls, and the time to plan and load."""

from __future__ import annotations

import tempfile
from functools import partial
from pathlib import Path

import factors
import numpy as np
import polars as pl
from measure import Table, by_name, in_new_process, private_megabytes, seconds
from table import assert_same_bits
from turns import rounds_of, timed

from polars_topn import Engine

SYMBOLS, WARM_UP, ROUNDS = 4000, 125, 2000
STEPS = (250, 1000)
# The windows of `many_topn` hold three Float64 columns of 120 rows.
BYTES_A_SYMBOL = 3 * 8 * 120


def warmed(query: object, history: pl.DataFrame) -> Engine:
    engine = Engine(query, history.schema)
    engine.warm_up(history)
    return engine


def memory_of_engine(symbols: int) -> float:
    """How much the process grows while an engine fills its windows."""
    rounds = rounds_of(factors.ticks(symbols, 1)) * 2 * WARM_UP
    rng, before = np.random.default_rng(0), private_megabytes()
    engine = Engine(factors.many_topn, rounds[0].schema)
    # Rows are made as they are needed, so that the engine cannot reuse a freed feed's memory.
    for rows in rounds:
        engine.push(
            rows.with_columns(close=rng.uniform(1, 100, symbols), value=rng.random(symbols))
        )
    return private_megabytes() - before


def sizes() -> Table:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "state")
        warmed(factors.many_topn, factors.ticks(SYMBOLS, WARM_UP)).save(path)
        snapshot = path.stat().st_size / 1e6
    rows = BYTES_A_SYMBOL * SYMBOLS / 1e6
    memory = in_new_process("state.memory_of_engine", [SYMBOLS])
    return [
        {"": name, "megabytes": size, "over the rows": size / rows}
        for name, size in {"rows in windows": rows, "snapshot": snapshot, "memory": memory}.items()
    ]


def stalls() -> Table:
    ticks, table = factors.ticks(SYMBOLS, WARM_UP + ROUNDS), []
    history, rounds = ticks.head(WARM_UP * SYMBOLS), rounds_of(ticks[WARM_UP * SYMBOLS :])
    for query in (factors.many_topn, factors.twenty_factors):
        with tempfile.TemporaryDirectory() as folder:
            warmed(query, history).save(path := Path(folder, "state"))
            after_load = timed(Engine.load(path, query).push, rounds[:1])
        engine = warmed(query, history)
        after_warm_up = timed(engine.push, rounds[:1])
        assert_same_bits(after_load.last, after_warm_up.last)
        median, rare = np.percentile(timed(engine.push, rounds[1:]).seconds, [50, 99.9])
        table.append(
            {
                "query": f"`{query.__name__}`",
                "median, ms": median * 1e3,
                "first after `warm_up`": after_warm_up.seconds[0] / median,
                "first after `load`": after_load.seconds[0] / median,
                "p99.9": rare / median,
            }
        )
    return table


def many_steps(steps: int, frame: pl.LazyFrame) -> pl.LazyFrame:
    """Each step adds a window on a column of its own."""
    for step in range(steps):
        factor = (pl.col("close") + step).rolling_mean(2 + step % 20).over("symbol")
        frame = frame.with_columns(factor.alias(f"f{step}"))
    return frame


def planning() -> Table:
    ticks, table = factors.ticks(10, 30), []
    for steps in STEPS:
        query = partial(many_steps, steps)
        with tempfile.TemporaryDirectory() as folder:
            engine = warmed(query, ticks)
            engine.save(path := Path(folder, "state"))
            assert_same_bits(Engine.load(path, query).push(ticks), engine.push(ticks))
            work = {
                "`Engine`": partial(Engine, query, ticks.schema),
                "`load`": partial(Engine.load, path, query),
            }
            table.append({"steps": f"{steps:,}", **seconds(work, 2)})
    return table


TABLES = by_name(sizes, stalls, planning)
