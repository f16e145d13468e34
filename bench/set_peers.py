"""The factor sets in qweave and KunQuant. KunQuant has its own formulas, and 82 of the 101."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import qweave
from compiled import BLOCK, Compiled
from factor_sets import SETS
from KunQuant.predefined import Alpha101, Alpha158

INPUTS = ("open", "close", "high", "low", "volume", "amount")


def with_qweave(name: str, panel: pl.DataFrame) -> Callable[[], pl.DataFrame]:
    """Its rows come sorted by symbol, with NaN for null."""
    return partial(qweave.compute_alphas, panel, "symbol", "ts", SETS[name]({}))


def _wq101(**inputs: Any) -> dict[str, Any]:
    data = Alpha101.AllData(**inputs)
    # qweave's names have no leading zeros.
    return {f"alpha{int(alpha.__name__[5:])}": alpha(data) for alpha in Alpha101.all_alpha}


def _alpha158(**inputs: Any) -> dict[str, Any]:
    data = Alpha158.AllData(**inputs)
    prices = [(name.upper(), getattr(data, name)) for name in ("open", "high", "low", "vwap")]
    parts = {"kbar": {}, "price": {"windows": [0], "feature": prices}}
    factors, names = data.build(parts | {"rolling": {"windows": [5, 10, 20, 30, 60]}})
    return dict(zip(names, factors, strict=True))


def kunquant(name: str, layout: str) -> Compiled:
    return Compiled(INPUTS, {"alpha158": _alpha158, "wq101": _wq101}[name], layout)


def arrays_of(panel: pl.DataFrame) -> dict[str, np.ndarray]:
    """KunQuant's inputs, with a row for each round and a column for each symbol."""
    panel = panel.with_columns(amount=pl.col("vwap") * pl.col("volume"))
    rounds = panel["ts"].n_unique()
    return {name: panel[name].to_numpy().reshape(rounds, -1).copy() for name in INPUTS}


def with_kunquant(name: str, panel: pl.DataFrame) -> Callable[[], dict[str, np.ndarray]]:
    """Takes and gives its own layout: blocks of symbols, then rounds, then a block's symbols."""
    rounds = panel["ts"].n_unique()
    blocks = {
        column: array.reshape(rounds, -1, BLOCK).transpose(1, 0, 2).copy()
        for column, array in arrays_of(panel).items()
    }
    return partial(kunquant(name, "STs").run, blocks, rounds)
