"""Lowers a step of bars. Rust summarises each bar, and keeps rows only for what Polars must see."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import polars as pl

from polars_topn import _tree
from polars_topn._live import row_wise, stateful, steady
from polars_topn._live.canonical import canonical
from polars_topn._live.evaluators import InPolars, placeholder, refusing, with_exact_sums
from polars_topn._live.graph import Node
from polars_topn._live.query import refuse
from polars_topn._live.schemas import cast_without_loss
from polars_topn._live.steps import Grouping, Windows
from polars_topn._tree import Term

if TYPE_CHECKING:
    from polars_topn._live.lowering import Context, Lowering

_BAR = "bar"
_WIDE = (pl.UInt64, pl.Int128, pl.Decimal)


class Bars:
    """`columns` are those of the keys and the window, and `time` is the one that is the time."""

    def __init__(
        self, lowering: Lowering, context: Context, grouping: Grouping, keys: Mapping[str, Node]
    ) -> None:
        self._lowering, self._graph = lowering, lowering.graph
        self.columns: dict[str, Node] = {}
        self.time: str | None = None
        parts = list({key: None for key in keys.values() if not key.constant})
        if grouping.windows:
            self._by_windows(grouping.windows, context.columns[grouping.windows.index], parts)
        elif periods := [name for name, key in keys.items() if lowering.rises(key)]:
            self.time = min(periods, key=lambda name: "Year" in str(keys[name].formula).title())
            parts.remove(keys[self.time])
            self.node = self._graph.add("Bars", "Period", [keys[self.time], *parts], pl.Null)
        else:
            always = self._graph.literal(0, pl.Int64)
            self.node = self._graph.add("Bars", "Never", [always, *parts], pl.Null)
        self.columns |= {name: self._section("First", key) for name, key in keys.items()}
        self._context = replace(context, groups=self.node)

    def _by_windows(self, windows: Windows, index: Node, parts: list[Node]) -> None:
        if not self._lowering.is_time(index):
            refuse(
                f"group_by_dynamic({windows.index!r})",
                "its column must be the feed's time, or after bars theirs; give it as `time`",
            )
        grid = {
            "lengths": windows.lengths,
            "closed": [windows.closed in (side, "both") for side in ("left", "right")],
            "labels_end": windows.label == "right",
        }
        self.node = self._graph.add("Grid", grid, [index, *parts], pl.Null)

        def bound(part: str) -> Node:
            return self._graph.add("Bar", part, [self.node], index.dtype)

        if windows.include_boundaries:
            self.columns = {"_lower_boundary": bound("Start"), "_upper_boundary": bound("End")}
        if windows.label == "datapoint":
            self.columns[windows.index] = self._section("First", index)
            # The first rows of windows that overlap are not in order.
            if windows.lengths[0] != windows.lengths[1] or windows.closed == "both":
                return
        else:
            self.columns[windows.index] = bound("End" if windows.label == "right" else "Start")
        self.time = windows.index

    def _section(self, op: object, x: Node, dtype: pl.DataType | None = None) -> Node:
        return self._graph.add("Section", op, [self.node, x], dtype or x.dtype)

    def aggregate(self, term: Term) -> Node:
        """One value for each bar."""
        if term.name in ("Alias", "KeepName", "RenameAlias"):
            return self.aggregate(term.inputs[0])
        if reason := row_wise.random_objection(term):
            refuse(term, reason)
        if not term.is_scalar:
            return self._in_polars(term)
        if not term.reads_frame:
            return self._lowering.lower(term, self._context)
        if row_wise.objection(term) is None and term.name not in ("Eval", "StructEval"):
            return self._of_aggregates(term)
        inputs = term.topn_inputs() if term.topn_spec() else term.inputs
        parts = (part for each in inputs for part in each.walk() if part.reads_frame)
        is_plain = all(part.name == "Column" or not row_wise.objection(part) for part in parts)
        return (self._summarised(term) if is_plain else None) or self._in_polars(term)

    def _of_aggregates(self, term: Term) -> Node:
        nodes: dict[str, Node] = {}

        def stand_in(inner: Term) -> Term:
            if not inner.reads_frame:
                return inner
            nodes[name := placeholder(len(nodes))] = self.aggregate(inner)
            return _tree.read(pl.col(name).alias(inner.output_name()))

        outer = term.with_inputs([stand_in(inner) for inner in term.inputs])
        return self._lowering.lower(outer, replace(self._context, columns=nodes, groups=None))

    def _summarised(self, term: Term) -> Node | None:
        if node := self._lowering.aggregate(term, self._context):
            return node
        if term.name not in ("Agg.Sum", "Agg.Min", "Agg.Max"):
            return None
        x = self._lowering.lower(term.inputs[0], self._context)
        if x.dtype not in _WIDE:
            return None
        if term.name != "Agg.Sum":
            return self._section({"Extreme": {"greatest": term.name == "Agg.Max"}}, x)
        dtype = pl.Schema({"x": x.dtype}).to_frame().select(pl.sum("x")).dtypes[0]
        measure = {"Rolling": {"statistic": stateful.integer_sum(x.dtype), "min_samples": 0}}
        whole = {"Whole": stateful.call("All", measure, 1)}
        total = self._section(whole, x, dtype if dtype == pl.Decimal else pl.Int128())
        return stateful.narrowed(self._graph, total, dtype)

    def _in_polars(self, term: Term) -> Node:
        read = {name: self._context.columns[name] for name in term.columns()}
        names = {placeholder(place): name for place, name in enumerate(read)}
        sources = list(read.values()) or [self.node.inputs[0]]
        named = any(inner.reads_names for inner in term.walk())
        columns = {
            name: _tree.read(pl.col(own).alias(name)) if named else Term.column(own)
            for own, name in names.items()
        }
        own, names = term.substitute(columns), names or {placeholder(0): _BAR}
        schema = pl.Schema({name: node.dtype for name, node in zip(names, sources, strict=True)})
        with refusing(term, passing=ValueError):
            groups = pl.LazyFrame(schema=schema | {_BAR: pl.UInt32()}).group_by(_BAR)
            dtype = groups.agg(result=own.to_expr()).collect_schema()["result"]
            expr = steady.steadied(with_exact_sums(own, schema)).to_expr().alias("result")
        lists = [self._graph.add("Bar", "List", [self.node, x], pl.List(x.dtype)) for x in sources]
        op = {"meaning": f"of a bar: {canonical(own)}", "is_section": False}
        node = self._graph.add("Host", op, lists, dtype, identity=own.identity)
        node.evaluator = node.evaluator or _OfLists(expr, names, dtype, False, False, None)
        return node


@dataclass
class _OfLists(InPolars):
    """Evaluates an aggregate, given a list of each bar's rows for each column."""

    def __call__(self, columns: list[pl.Series], rows: int) -> pl.Series:
        bars = pl.DataFrame(dict(zip(self.names, columns, strict=True))).with_row_index(_BAR)
        lengths = [pl.col(name).list.len() for name in self.names]
        # A column that started cold lacks some rows of the bars that were open.
        bars = bars.filter(pl.min_horizontal(lengths) == pl.max_horizontal(*lengths, 1))
        if bars.height == 1:
            # Polars takes a lone value for a scalar.
            bars = bars.vstack(bars.with_columns(pl.col(_BAR) + rows))
        groups = bars.explode(*self.names, empty_as_null=False).group_by(_BAR, maintain_order=True)
        with self.in_own_terms():
            results = groups.agg(self.expr)
        values = cast_without_loss(results["result"], self.dtype)
        places = pl.int_range(rows, eager=True).replace_strict(
            results[_BAR].cast(pl.Int64), pl.int_range(results.height, eager=True), default=None
        )
        return values.gather(places.cast(pl.Int64))
