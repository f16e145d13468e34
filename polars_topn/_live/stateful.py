"""Plans Polars' own stateful operations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from polars_topn._live import native
from polars_topn._live.graph import Graph, Node
from polars_topn._live.native import FLOAT, INT
from polars_topn._live.query import refuse
from polars_topn._tree import Term

_ROLLING = "Sum Mean Std Var Min Max Rank CorrCov".split()
NAMES = frozenset(
    [
        *"Shift ShiftAndFill Diff PctChange FillNullWithStrategy.Forward Agg.First".split(),
        *"CumSum CumMin CumMax CumCount EwmMean EwmStd EwmVar".split(),
        *(f"RollingExpr.{name}" for name in _ROLLING),
    ]
)


def check_options(term: Term) -> None:
    options = term.options
    if options.get("reverse") or options.get("center"):
        refuse(term, "it needs future rows; leave out `center` and `reverse`")
    if options.get("method") == "Random":
        refuse(term, "its result is random")
    if "window_size" in options and not options["min_samples"] <= options["window_size"] > 0:
        refuse(term, "`window_size` must be at least 1, and at least `min_samples`")
    if (weights := options.get("weights")) is not None:
        takes_weights = term.name in ("RollingExpr.Sum", "RollingExpr.Mean")
        if not takes_weights or len(weights) != options["window_size"] or None in weights:
            refuse(term, "only a sum or mean takes weights, one finite number for each row")


@dataclass
class Stateful:
    graph: Graph
    term: Term
    keys: Node
    dtype: pl.DataType
    # Plans a row-wise expression of the columns "a" and "b".
    row_wise: Callable[..., Node]

    def plan(self, inputs: Sequence[Node]) -> Node:
        name, options, x = self.term.name, self.term.options, inputs[0]
        if name in ("Shift", "ShiftAndFill", "Diff", "PctChange"):
            return self._look_back(inputs)
        if name == "FillNullWithStrategy.Forward":
            return self._add({"ForwardFill": {"limit": options["value"]}}, self.dtype, x)
        if name == "Agg.First":
            return self._add("First", self.dtype, x)
        if name == "CumCount":
            counts = self._add("CumCount", self.dtype if self.dtype == pl.UInt32 else INT, x)
            return self._cast(counts, self.dtype)
        if name == "CumSum":
            if isinstance(self.dtype, pl.Decimal):
                self.dtype = pl.Decimal(38, self.dtype.scale)
            return self._in_own_type("CumSum", x)
        if name in ("CumMin", "CumMax"):
            return self._in_own_type({"CumExtreme": {"greatest": name == "CumMax"}}, x)
        if name.startswith("Ewm"):
            decay = {
                key: options[key] for key in ("alpha", "adjust", "min_samples", "ignore_nulls")
            }
            if name == "EwmMean":
                return self._in_floats({name: decay}, x)
            return self._in_floats({"EwmVar": {"decay": decay, "bias": options["bias"]}}, x)
        return self._rolling(name.removeprefix("RollingExpr."), inputs)

    def _look_back(self, inputs: Sequence[Node]) -> Node:
        name, x, (rows, *fill) = self.term.name, inputs[0], inputs[1:]
        distance = rows.constant and rows.constant.value.item()
        if not isinstance(distance, int) or distance < 0:
            refuse(self.term, f"a distance of {distance} needs future rows; give one of 0 or more")
        if self.term.options.get("value") == "Drop":
            refuse(self.term, "it drops rows from one column; filter the frame instead")
        if name != "Diff" or self.dtype.is_integer():
            x = self._cast(x, self.dtype)
        fill_value = self._cast(fill[0], x.dtype) if fill else self.graph.literal(None, x.dtype)
        earlier = (
            self._add({"Shift": {"rows": distance}}, x.dtype, x, fill_value) if distance else x
        )
        if name.startswith("Shift"):
            return earlier
        change = pl.col("a") - pl.col("b")
        return self.row_wise(change if name == "Diff" else change / pl.col("b"), x, earlier)

    def _rolling(self, name: str, inputs: Sequence[Node]) -> Node:
        options, x = self.term.options, inputs[0]
        size, weights = options["window_size"], options["weights"]
        window = {"window": {"size": size, "min_samples": options["min_samples"]}}
        if weights is not None:
            # Polars announces an integer sum here, but gives floats.
            self.dtype = FLOAT if self.dtype.is_integer() else self.dtype
            return self._in_floats(
                {"RollingWeighted": window | {"mean": name == "Mean", "weights": weights}}, x
            )
        if name == "Sum":
            return self._in_own_type({"RollingSum": window | {"mean": False}}, x)
        if name == "Mean":
            return self._in_floats({"RollingSum": window | {"mean": True}}, x)
        if name in ("Min", "Max"):
            return self._in_own_type({"RollingExtreme": window | {"greatest": name == "Max"}}, x)
        if name in ("Var", "Std"):
            return self._in_floats({"RollingVar": window | {"ddof": options.get("ddof", 1)}}, x)
        if name == "CorrCov" and options["is_corr"]:
            return self._in_floats({"RollingCorr": window}, *inputs)
        if name == "CorrCov":
            return self._in_floats({"RollingCov": window | {"ddof": options["ddof"]}}, *inputs)
        ranks = self._add(
            {"RollingRank": window | {"method": options["method"]}}, FLOAT, self._number(x)
        )
        if self.dtype == pl.UInt32:
            return self.graph.add({"RowWise": "ToInt"}, [ranks], self.dtype)
        return self._cast(ranks, self.dtype)

    def _in_floats(self, op: object, *inputs: Node) -> Node:
        if not self.dtype.is_float():
            refuse(self.term, f"it gives {self.dtype}; cast its input to a number first")
        result = self._add(op, FLOAT, *(self._cast(node, FLOAT) for node in inputs))
        if self.term.name.endswith("Std"):
            result = self.row_wise(pl.col("a").sqrt(), result)
        return self._cast(result, self.dtype)

    def _in_own_type(self, op: object, x: Node) -> Node:
        if self.dtype.is_float():
            return self._in_floats(op, x)
        result = self._add(op, self.dtype, self._number(self._cast(x, self.dtype)))
        wraps = self.dtype.is_integer() and self.dtype != pl.Int128 and "Sum" in self.term.name
        return native.wrap(self.graph, result, self.dtype) if wraps else result

    def _number(self, x: Node) -> Node:
        is_number = x.dtype.is_numeric() or x.dtype.is_temporal() or x.dtype == pl.Boolean
        if not is_number or x.dtype == pl.UInt128:
            refuse(self.term, f"it cannot take {x.dtype}; cast its input to another numeric type")
        return x

    def _cast(self, node: Node, dtype: pl.DataType) -> Node:
        return node if node.dtype == dtype else self.row_wise(pl.col("a").cast(dtype), node)

    def _add(self, op: object, dtype: pl.DataType, *inputs: Node) -> Node:
        return self.graph.add({"Stateful": op}, [self.keys, *inputs], dtype)
