"""Inputs, timing and tables that all suites share."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import psutil

ROWS = 1_000_000
SHAPES = [(5, 3), (10, 4), (20, 5), (100, 10), (240, 48), (1000, 10), (1000, 100), (10000, 1000)]
KEY_ORDERS = ["random", "walk", "tied", "rising", "falling"]
GROUP_COUNTS = [30, 2500, 80_000]

Table = list[dict[str, Any]]


def columns(rows: int = ROWS) -> pl.DataFrame:
    """Values `x` and `y`, weights `w`, even and uneven times, and a key in each order."""
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "x": rng.normal(size=rows),
            "y": rng.normal(size=rows),
            "w": rng.integers(1, 1000, rows),
            "even": np.arange(rows),
            "uneven": rng.integers(0, 3, rows).cumsum(),
            "random": rng.normal(size=rows),
            "walk": rng.normal(size=rows).cumsum(),
            "tied": rng.integers(0, 10, rows).astype(float),
            "rising": np.arange(rows, dtype=float),
            "falling": -np.arange(rows, dtype=float),
        }
    )


def seconds(work: Mapping[str, Callable[[], object]], repeats: int = 9) -> dict[str, float]:
    """The best time of each. They take turns, so that a busy moment hits all alike."""
    best = dict.fromkeys(work, float("inf"))
    for _ in range(repeats):
        for name, run in work.items():
            start = time.perf_counter()
            run()
            best[name] = min(best[name], time.perf_counter() - start)
    return best


def per_row(
    rows: int, work: Mapping[str, Callable[[], object]], repeats: int = 9
) -> dict[str, float]:
    return {name: best / rows * 1e9 for name, best in seconds(work, repeats).items()}


def selecting(
    frame: pl.DataFrame, exprs: Mapping[str, pl.Expr], repeats: int = 9
) -> dict[str, float]:
    """Nanoseconds a row for each expression."""
    work = {name: lambda expr=expr: frame.select(expr) for name, expr in exprs.items()}
    return per_row(frame.height, work, repeats)


def assert_agree(ours: Any, theirs: Any) -> None:
    np.testing.assert_allclose(
        np.asarray(ours, float), np.asarray(theirs, float), rtol=1e-6, atol=1e-7
    )


def in_new_process(
    function: str, arguments: Sequence[object] = (), environment: Mapping[str, str] | None = None
) -> Any:
    """Calls `module.function`. Threads, SIMD level and peak memory belong to a whole process."""
    script = (
        f"import json, {function.split('.')[0]}; "
        f"print(); print(json.dumps({function}(*json.loads({json.dumps(arguments)!r}))))"
    )
    command = [sys.executable, "-c", script]
    output = subprocess.check_output(command, cwd=Path(__file__).parent, env=environment, text=True)
    return json.loads(output.splitlines()[-1])


def on_threads(threads: int, function: str, arguments: Sequence[object] = ()) -> Any:
    """As `in_new_process`. qweave follows the second variable."""
    counts = dict.fromkeys(("POLARS_MAX_THREADS", "RAYON_NUM_THREADS"), str(threads))
    return in_new_process(function, arguments, os.environ | counts)


def by_name(*tables: Callable[[], Table]) -> dict[str, Callable[[], Table]]:
    return {table.__name__: table for table in tables}


def tables(choice: str) -> dict[str, Table]:
    """Measures the `TABLES` of a suite, or with "suite.table" one of them."""
    suite, _, name = choice.partition(".")
    known = import_module(suite).TABLES
    if name and name not in known:
        sys.exit(f"{suite} has no table {name!r}; choose from {list(known)}")
    return {name: known[name]() for name in ([name] if name else known)}


def private_megabytes() -> float:
    """Mapped files are the system's to evict, so they do not count."""
    memory = psutil.Process().memory_info()
    return (memory.rss - getattr(memory, "shared", 0)) / 1e6


def peak_megabytes(work: Callable[[], object]) -> float:
    """The most private memory seen while `work` runs."""
    peak = private_megabytes()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        while not running.done():
            peak = max(peak, private_megabytes())
            time.sleep(0.002)
        running.result()
    return peak
