"""Qlib's Alpha158 and WorldQuant's 101 as Polars queries, with one step for each level of windows.

The formulas are read from the `qweave` package, so that both sides do the same work.
"""

import ast
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
import qweave
from polars import col

from polars_topn import topn

SETS = {"alpha158": qweave.qlib_alpha158, "wq101": qweave.worldquant_alpha101}
FLOAT, NAN = pl.Float64, float("nan")


def panel(symbols: int, rounds: int, seed: int = 0) -> pl.DataFrame:
    """Random-walk bars in cents, one for each symbol and round, in time order."""
    rng, shape = np.random.default_rng(seed), (rounds, symbols)
    close = np.exp(np.cumsum(rng.standard_t(4, shape) * 0.015, 0)) * rng.uniform(5, 200, symbols)
    open_ = close * np.exp(rng.normal(0, 0.008, shape))
    high = np.maximum(open_, close) * np.exp(abs(rng.normal(0, 0.006, shape)))
    low = np.minimum(open_, close) * np.exp(-abs(rng.normal(0, 0.006, shape)))
    prices = {"open": open_, "high": high, "low": low, "close": close}
    symbol = np.tile(np.arange(symbols), rounds)
    return pl.DataFrame(
        {
            "ts": np.repeat(np.arange(rounds), symbols),
            "symbol": pl.Series([f"S{i:05}" for i in range(symbols)]).gather(symbol),
            **{name: values.round(2).ravel() for name, values in prices.items()},
            "volume": rng.lognormal(13, 0.7, shape).round().ravel(),
            "vwap": (sum(prices.values()) / 4).ravel(),
            "cap": close.ravel() * 1e6,
            "sector": symbol % 11,
            "industry": symbol % 60,
            "subindustry": symbol % 150,
        }
    )


_ROW_WISE: dict[str, Callable[..., pl.Expr]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
    "power": lambda a, b: a**b,
    "signed_power": lambda a, b: a.sign() * a.abs() ** b,
    "abs": pl.Expr.abs,
    "log": pl.Expr.log,
    "sign": pl.Expr.sign,
    "max": pl.max_horizontal,
    "min": pl.min_horizontal,
    "lt": lambda a, b: (a < b).cast(FLOAT),
    "le": lambda a, b: (a <= b).cast(FLOAT),
    "gt": lambda a, b: (a > b).cast(FLOAT),
    "ge": lambda a, b: (a >= b).cast(FLOAT),
    "where": lambda test, a, b: pl.when(test > 0).then(a).otherwise(b),
}
_row = pl.int_range(pl.len()).cast(FLOAT)


def _slope(x: pl.Expr, w: int) -> pl.Expr:
    return pl.rolling_cov(x, _row, window_size=w) / (w * (w + 1) / 12)


_WINDOWS: dict[str, Callable[..., pl.Expr]] = {
    "delay": pl.Expr.shift,
    "delta": pl.Expr.diff,
    "ts_sum": pl.Expr.rolling_sum,
    "ts_mean": pl.Expr.rolling_mean,
    "ts_std": pl.Expr.rolling_std,
    "ts_min": pl.Expr.rolling_min,
    "ts_max": pl.Expr.rolling_max,
    "ts_rank": lambda x, w: x.rolling_rank(w) / w,
    "quantile": lambda x, w, q: x.rolling_quantile(q, "linear", w),
    "correlation": lambda x, y, w: pl.rolling_corr(x, y, window_size=w).fill_nan(None),
    "covariance": lambda x, y, w: pl.rolling_cov(x, y, window_size=w),
    "decay_linear": lambda x, w: (
        x.fill_null(NAN).rolling_mean(w, weights=list(range(1, w + 1))).fill_nan(None)
    ),
    "product": lambda x, w: topn(x).mprod(x, w, None, min_samples=w),
    "ts_arg_max": lambda x, w: w - 1 - topn(x).mage(w, 1, ascending=False, min_samples=w),
    "ts_arg_min": lambda x, w: w - 1 - topn(x).mage(w, 1, min_samples=w),
    "slope": _slope,
    "rsquare": lambda x, w: pl.rolling_corr(x, _row, window_size=w) ** 2,
    "resi": lambda x, w: x - x.rolling_mean(w) - _slope(x, w) * (w - 1) / 2,
}
_SECTIONS: dict[str, Callable[..., pl.Expr]] = {
    "rank": lambda x: (x.rank() / x.count()).over("ts"),
    "scale": lambda x, total: (x / x.abs().sum() * total).over("ts"),
    "group_neutralize": lambda x, group: (x - x.mean()).over("ts", group),
}


def query(name: str) -> Callable[[pl.LazyFrame], pl.LazyFrame]:
    steps: dict[int, dict[str, pl.Expr]] = {}
    known: dict[str, tuple[Any, int]] = {}

    def spell(node: Any) -> tuple[Any, int]:
        """The node as an expression or a number, and the first step that can read it."""
        if not isinstance(node, ast.Call):
            return ast.literal_eval(node), 0
        if node.func.id == "col":
            return col(node.args[0].id), 0
        if (key := ast.dump(node)) not in known:
            args, levels = zip(*map(spell, node.args), strict=True)
            known[key] = apply(node.func.id, args, max(levels))
        return known[key]

    def apply(operator: str, args: tuple[Any, ...], level: int) -> tuple[pl.Expr, int]:
        if operator in _ROW_WISE:
            exprs = (a if isinstance(a, pl.Expr) else pl.lit(float(a)) for a in args)
            return _ROW_WISE[operator](*exprs), level
        column = f"_{len(known)}"
        steps.setdefault(level, {})[column] = (
            _SECTIONS[operator](args[0].fill_nan(None), *args[1:])
            if operator in _SECTIONS
            else _WINDOWS[operator](*args).over("symbol")
        )
        return col(column), level + 1

    formulas = {a.output_name(): re.findall(r"expr=(.*)\)$", str(a))[0] for a in SETS[name]({})}
    outputs = {n: spell(ast.parse(text, mode="eval").body)[0] for n, text in formulas.items()}

    def factors(frame: pl.LazyFrame) -> pl.LazyFrame:
        for level in sorted(steps):
            frame = frame.with_columns(**steps[level])
        return frame.select("ts", "symbol", **outputs)

    return factors
