"""Whole factor sets, against qweave and KunQuant."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import factor_sets
import numpy as np
import polars as pl
import set_peers
from factor_sets import SETS, panel
from measure import Table, by_name, on_threads, seconds
from table import assert_same_bits
from turns import medians, pushing, stepping

from polars_topn import Engine, stream

LIVE_SYMBOLS, LIVE_ROUNDS = 4000, 50
BATCH_SYMBOLS, BATCH_ROUNDS = 1000, 1000
CHECKED_SYMBOLS = 200
NAMES = {"alpha158": "Alpha158", "wq101": "WorldQuant's 101"}
# The rounds after which every window is full.
HISTORY = {"alpha158": 65, "wq101": 270}


def agreeing(ours: pl.DataFrame, theirs: Mapping[str, Any]) -> list[str]:
    """The factors that agree on 99% of rows. In the rest of the rows, rounding decides."""

    def share(name: str) -> float:
        pair = (np.asarray(values, float) for values in (ours[name], theirs[name]))
        left, right = (np.where(np.isfinite(values), values, np.nan) for values in pair)
        return np.isclose(left, right, rtol=1e-6, atol=1e-7, equal_nan=True).mean()

    return [name for name in theirs if name in ours.columns and share(name) >= 0.99]


def check_kunquant(name: str, ours: pl.DataFrame, theirs: Mapping[str, Any]) -> int:
    """Some of its formulas differ, so this only shows that it was given the right rows."""
    count = len(agreeing(ours, theirs))
    assert count >= len(theirs) / 3, f"only {count} factors of {name} agree with KunQuant"
    return count


def check_history(name: str, bars: pl.DataFrame, expected: pl.DataFrame) -> None:
    """`expected` is the last rounds of `stream` on all the bars."""
    query, first = factor_sets.query(name), expected["ts"][0]
    for start in (0, 7 * CHECKED_SYMBOLS + 13, (first - HISTORY[name]) * CHECKED_SYMBOLS):
        later = bars[start:]
        assert_same_bits(stream(later, query, time="ts").collect().tail(expected.height), expected)
        engine = Engine(query, bars.schema, time="ts", section_size=CHECKED_SYMBOLS)
        engine.warm_up(later.head(-expected.height))
        rounds = later.tail(expected.height).iter_slices(CHECKED_SYMBOLS)
        assert_same_bits(pl.concat(map(engine.push, rounds)), expected)


def compare_with_peers(name: str, bars: pl.DataFrame, ours: pl.DataFrame) -> dict[str, str]:
    """`ours` is the last rounds of `stream`."""
    qweave = set_peers.with_qweave(name, bars)().sort("ts", "symbol").tail(ours.height)
    factors = qweave.drop("ts", "symbol").to_dict()
    agreed = agreeing(ours, factors)
    if name == "alpha158":
        assert len(agreed) == 158, f"{factors.keys() - set(agreed)} differ from qweave"
    assert len(agreed) >= 0.75 * len(factors), f"only {len(agreed)} factors agree with qweave"
    blocks = set_peers.with_kunquant(name, bars)()
    kunquant = {n: rows.transpose(1, 0, 2).ravel()[-ours.height :] for n, rows in blocks.items()}
    return {
        "agree with qweave": f"{len(agreed)} of {len(factors)}",
        "agree with KunQuant": f"{check_kunquant(name, ours, kunquant)} of {len(kunquant)}",
    }


def checked_rows(name: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A small panel, and our results for its last rounds, in which every window is full."""
    bars = panel(CHECKED_SYMBOLS, HISTORY[name] + 60)
    results = stream(bars, factor_sets.query(name), time="ts").collect()
    return bars, results.tail(20 * CHECKED_SYMBOLS)


def set_checks() -> Table:
    table = []
    for name in SETS:
        bars, ours = checked_rows(name)
        check_history(name, bars, ours)
        table.append({"set": NAMES[name], **compare_with_peers(name, bars, ours)})
    return table


def time_rounds(name: str, symbols: int, rounds: int) -> dict[str, float]:
    warm_up, peer = HISTORY[name], set_peers.kunquant(name, "STREAM")
    bars = panel(symbols, warm_up + rounds)
    arrays = list(zip(*set_peers.arrays_of(bars).values(), strict=True))
    rivals = {
        "ours": pushing(factor_sets.query(name), bars, warm_up, time="ts", section_size=symbols),
        "KunQuant": stepping(peer.stream(symbols), arrays, warm_up),
    }

    def check(results: dict[str, Any]) -> None:
        theirs = dict(zip(peer.outputs, results["KunQuant"], strict=True))
        check_kunquant(name, results["ours"], theirs)

    return medians(rivals, check)


def time_streams(name: str, symbols: int, rounds: int) -> dict[str, float]:
    compare_with_peers(name, *checked_rows(name))
    bars = panel(symbols, rounds)
    work = {
        "ours": stream(bars, factor_sets.query(name), time="ts").collect,
        "qweave": set_peers.with_qweave(name, bars),
        "KunQuant": set_peers.with_kunquant(name, bars),
    }
    return seconds(work, 2)


def race(function: str, symbols: int, rounds: int) -> Table:
    table = []
    for threads in (1, 2):
        for name in SETS:
            times = on_threads(threads, function, [name, symbols, rounds])
            ours, *peers = times.values()
            labels = {"set": NAMES[name], "threads": str(threads)}
            table.append({**labels, **times, "speed-up": min(peers) / ours})
    return table


def set_rounds() -> Table:
    return race("sets.time_rounds", LIVE_SYMBOLS, LIVE_ROUNDS)


def set_streams() -> Table:
    return race("sets.time_streams", BATCH_SYMBOLS, BATCH_ROUNDS)


TABLES = by_name(set_checks, set_rounds, set_streams)
