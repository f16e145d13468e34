"""Other streaming libraries, on the factors that all of them can express.

Each takes arrays with a row for each round and a column for each symbol, and returns the seconds a
round takes after the warm-up, with the last round's factors.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import Any

import csp
import numpy as np
import screamer
from KunQuant import ops
from KunQuant.Driver import KunCompilerConfig
from KunQuant.jit import cfake
from KunQuant.Op import Builder, Input, Output
from KunQuant.runner import KunRunner
from KunQuant.Stage import Function

WARM_UP = 100
INPUTS = ("high", "low", "close", "value", "volume")
Arrays = Mapping[str, np.ndarray]
Outcome = tuple[float, np.ndarray]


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


def _rounds(step: Callable[[Any], Any], rounds: list[Any]) -> Outcome:
    times = []
    for inputs in rounds:
        start = time.perf_counter()
        factors = step(inputs)
        times.append(time.perf_counter() - start)
    return float(np.median(times[WARM_UP:])), np.array(factors)


def with_screamer(arrays: Arrays, workload: str) -> Outcome | None:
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
    seconds, factors = _rounds(
        lambda rows: [step(*row) for step, row in zip(symbols, rows, strict=True)], rounds
    )
    return seconds, factors.T


def with_csp(arrays: Arrays, workload: str) -> Outcome:
    """A replay with all symbols in one array; one symbol goes as plain floats, which is faster."""
    stats, start, (rounds, symbols) = csp.stats, datetime(2020, 1, 1), arrays["close"].shape
    moments: list[float] = []

    @csp.node
    def stopwatch(tick: csp.ts[object]) -> None:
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
        stopwatch(factors[-1])
        for place, factor in enumerate(factors):
            csp.add_graph_output(place, factor, tick_count=1)

    outputs = csp.run(graph, starttime=start, endtime=timedelta(seconds=rounds))
    factors = [np.atleast_1d(outputs[place][-1][1]) for place in sorted(outputs)]
    return float(np.median(np.diff(moments[WARM_UP:]))), np.array(factors)


def with_kunquant(arrays: Arrays, workload: str) -> Outcome | None:
    """Compiles C++ for bars that all arrive together, in blocks of four symbols."""
    symbols = arrays["close"].shape[1]
    if symbols % 4:
        return None
    names = INPUTS if workload == "six windows" else ("close",)
    builder = Builder()
    with builder:
        inputs = [Input(name) for name in names]
        if workload == "six windows":
            factors = six_windows(
                *inputs,
                slope=lambda y, x, size: (
                    ops.WindowedCovariance(y, size, x) / ops.WindowedVar(x, size)
                ),
                corr=lambda x, y, size: ops.WindowedCorrelation(x, size, y),
                cov=lambda x, y, size: ops.WindowedCovariance(x, size, y),
                least=ops.WindowedMin,
                mean=ops.WindowedAvg,
            )
        else:
            factors = nested_ema(inputs[0], ops.ExpMovingAvg)
        for place, factor in enumerate(factors):
            Output(factor, f"f{place}")
    config = KunCompilerConfig(dtype="double", input_layout="STREAM", output_layout="STREAM")
    library = cfake.compileit(
        [("factors", Function(builder.ops), config)], "factors", cfake.CppCompilerConfig()
    )
    stream = KunRunner.StreamContext(
        KunRunner.createSingleThreadExecutor(), library.getModule("factors"), symbols
    )
    sources = [stream.queryBufferHandle(name) for name in names]
    results = [stream.queryBufferHandle(f"f{place}") for place in range(len(factors))]

    def step(rows: tuple[np.ndarray, ...]) -> list[np.ndarray]:
        for handle, row in zip(sources, rows, strict=True):
            stream.pushData(handle, row)
        stream.run()
        return [stream.getCurrentBuffer(handle).copy() for handle in results]

    return _rounds(step, list(zip(*(arrays[name] for name in names), strict=True)))
