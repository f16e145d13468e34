"""The one gateway from the methods to the Rust plugin."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from polars.plugins import register_plugin_function

from polars_topn import _arguments, _core, _tree
from polars_topn._arguments import Interpolation, IntoColumn, Span, Stat, Ties

LIBRARY = Path(_core.__file__)
_PAIRED = frozenset(("covar", "covarp", "corr", "beta", "wsum", "wavg"))


@dataclass(frozen=True)
class Window:
    spec: str | dict[str, object]
    time: pl.Expr | None = None

    @classmethod
    def of_rows(cls, window: int) -> Window:
        return cls({"rows": _arguments.size("window", window)})

    @classmethod
    def of_time(cls, time: IntoColumn, window: Span) -> Window:
        return cls({"time": _arguments.span(window)}, _arguments.column("time", time))


CUMULATIVE = Window("cumulative")
GROUP = Window("group")


class Methods:
    """What the four families of methods share."""

    def __init__(self, expr: pl.Expr) -> None:
        self._expr = expr

    def _call(
        self,
        statistic: str,
        window: Window,
        by: IntoColumn,
        top: float,
        ascending: bool,
        ties: Ties,
        min_samples: int,
        weight: IntoColumn | None,
        *,
        other: IntoColumn | None = None,
        biased: bool = True,
        percentile: tuple[float, Interpolation] | None = None,
        stats: Sequence[Stat] = (),
    ) -> pl.Expr:
        inputs = {} if statistic == "index" else {"value": self._expr}
        inputs["by"] = _arguments.column("by", by)
        if other is not None or statistic in _PAIRED:
            inputs["other"] = _arguments.column("other", other)
        if weight is not None:
            inputs["weight"] = _arguments.column("weight", weight)
        if window.time is not None:
            inputs["time"] = window.time

        spec = {
            "statistic": statistic,
            "window": window.spec,
            "top": _arguments.top(top, weighted=weight is not None),
            "ascending": _arguments.flag("ascending", ascending),
            "ties": _arguments.choice("ties", ties, Ties),
            "roles": list(inputs),
            "min_samples": _arguments.size("min_samples", min_samples),
            "scalars": [role for role, expr in inputs.items() if _tree.is_scalar(expr)],
            "fields": _arguments.stats(stats, other is not None) if statistic == "stats" else [],
            "biased": _arguments.flag("biased", biased),
            "percentile": percentile and _arguments.percentile(*percentile),
            "wide_index": pl.get_index_type() == pl.UInt64,
        }

        # As a function of lists, the plugin is called once for all groups and not once for each.
        result = register_plugin_function(
            plugin_path=LIBRARY,
            function_name="topn",
            args=[expr.implode() for expr in inputs.values()],
            kwargs={"spec": json.dumps(spec)},
            is_elementwise=True,
        )
        if window is GROUP:
            # Without `first`, Polars 1.44 broadcasts the lists and not the result, to every row.
            return result.first()
        return result.explode(empty_as_null=False, keep_nulls=False)
