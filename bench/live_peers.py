"""Other streaming libraries, on the factors that all of them can express.

Each takes arrays with a row for each round and a column for each symbol.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import Any

import csp
import numpy as np
import screamer
from compiled import BLOCK, Compiled
from KunQuant import ops
from turns import Rival, Turn, spans, stepping

INPUTS = ("high", "low", "close", "value", "volume")
Arrays = Mapping[str, np.ndarray]


def six_windows(
    high: Any,
    low: Any,
    close: Any,
    value: Any,
    volume: Any,
    *,
    slope: Any,
    corr: Any,
    cov: Any,
    least: Any,
    mean: Any,
) -> list[Any]:
    """Factors 1, 2, 4, 5, 7 and 9 of `twenty_factors`."""
    return [
        slope(high, volume, 8),
        corr(low, high, 11),
        slope(high, value, 63),
        cov(low, value, 71),
        least(high, 15),
        slope(mean(close, 14), volume, 63),
    ]


def nested_ema(close: Any, ema: Any) -> list[Any]:
    fast, slow = ema(close, 20), ema(close, 40)
    gap = (fast - slow) * 1000.0 / (fast + slow)
    return [ema(gap, 10) - ema(gap, 20)]


def with_screamer(arrays: Arrays, workload: str, warm_up: int) -> Rival | None:
    """Its objects keep state for one series each. Its EMA has no `adjust=False`."""
    if workload != "six windows":
        return None

    def symbol() -> Callable[..., tuple[float, ...]]:
        fast, slow, smooth = (
            screamer.RollingBeta(8),
            screamer.RollingBeta(63),
            screamer.RollingBeta(63),
        )
        corr, cov = screamer.RollingCorr(11), screamer.RollingCov(71)
        least, mean = screamer.RollingMin(15), screamer.RollingMean(14)
        return lambda high, low, close, value, volume: (
            fast(high, volume),
            corr(low, high),
            slow(high, value),
            cov(low, value),
            least(high),
            smooth(mean(close), volume),
        )

    rounds = np.stack([arrays[name] for name in INPUTS], axis=2).tolist()
    symbols = [symbol() for _ in rounds[0]]

    def step(rows: list[list[float]]) -> list[tuple[float, ...]]:
        return [factors(*row) for factors, row in zip(symbols, rows, strict=True)]

    return stepping(step, rounds, warm_up)


def with_csp(arrays: Arrays, workload: str, warm_up: int) -> Rival:
    """Its graph cannot pause, so each turn replays the earlier rounds, untimed."""
    for start, end in spans(len(arrays["close"]), warm_up):
        times, factors = _replay({name: rows[:end] for name, rows in arrays.items()}, workload)
        yield Turn(times[start - end :], factors)


def _replay(arrays: Arrays, workload: str) -> Turn:
    """All symbols go in one array; one symbol goes as plain floats, which is faster."""
    stats, start, (rounds, symbols) = csp.stats, datetime(2020, 1, 1), arrays["close"].shape
    moments: list[float] = []
    latest: list[Any] = []

    @csp.node
    def receive(factors: list[csp.ts[object]]) -> None:
        latest[:] = factors.validvalues()
        moments.append(time.perf_counter())

    def series(name: str) -> Any:
        kind, rows = (
            (float, arrays[name][:, 0].tolist()) if symbols == 1 else (np.ndarray, arrays[name])
        )
        return csp.curve(kind, [(start + timedelta(seconds=n), row) for n, row in enumerate(rows)])

    def graph() -> None:
        if workload == "six windows":
            factors = six_windows(
                *map(series, INPUTS),
                slope=lambda y, x, size: (
                    stats.cov(y, x, size, min_window=1) / stats.var(x, size, min_window=1)
                ),
                corr=stats.corr,
                cov=stats.cov,
                least=stats.min,
                mean=lambda x, size: stats.mean(x, size, min_window=1),
            )
        else:
            factors = nested_ema(
                series("close"),
                lambda x, span: stats.ema(x, span=span, adjust=False, ignore_na=True),
            )
        receive(factors)

    csp.run(graph, starttime=start, endtime=timedelta(seconds=rounds))
    return Turn(np.diff(moments).tolist(), latest)


def with_kunquant(arrays: Arrays, workload: str, warm_up: int) -> Rival | None:
    """Compiles C++ for bars that all arrive together, in blocks of symbols."""
    symbols = arrays["close"].shape[1]
    if symbols % BLOCK:
        return None
    names = INPUTS if workload == "six windows" else ("close",)

    def build(**inputs: Any) -> dict[str, Any]:
        if workload == "six windows":
            factors = six_windows(
                **inputs,
                slope=lambda y, x, size: (
                    ops.WindowedCovariance(y, size, x) / ops.WindowedVar(x, size)
                ),
                corr=lambda x, y, size: ops.WindowedCorrelation(x, size, y),
                cov=lambda x, y, size: ops.WindowedCovariance(x, size, y),
                least=ops.WindowedMin,
                mean=ops.WindowedAvg,
            )
        else:
            factors = nested_ema(inputs["close"], ops.ExpMovingAvg)
        return {f"f{place}": factor for place, factor in enumerate(factors)}

    rounds = list(zip(*(arrays[name] for name in names), strict=True))
    return stepping(Compiled(names, build, "STREAM").stream(symbols), rounds, warm_up)
