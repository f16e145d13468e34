"""Turns the steps of a query into a graph, and refuses what cannot run live."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from polars_topn import _tree
from polars_topn._live import native, options, row_wise, stateful
from polars_topn._live.evaluators import (
    InPolars,
    dtype_of,
    placeholder,
    refusing,
    schema_of,
    true_dtype_of,
    with_exact_sums,
)
from polars_topn._live.graph import Graph, Node
from polars_topn._live.query import Step, refuse
from polars_topn._tree import Term

_RENAMES = ("Alias", "KeepName", "RenameAlias")
# These name their result's parts after their inputs.
_READ_NAMES = ("AsStruct", "StructEval")
# These never fall as their first input rises.
_RISING = frozenset(
    """FloorDivide TemporalExpr.CastTimeUnit TemporalExpr.ConvertTimeZone TemporalExpr.Date
    TemporalExpr.IsoYear TemporalExpr.Truncate TemporalExpr.Year""".split()
)


@dataclass(frozen=True)
class Key:
    term: Term
    node: Node

    def is_same(self, other: Key) -> bool:
        return self.node.origin is other.node.origin


@dataclass(frozen=True, eq=False)
class Scope:
    columns: Mapping[str, Node]
    keys: tuple[Key, ...] = ()


class Planner:
    def __init__(self, schema: pl.Schema, time: str | None) -> None:
        self.graph = Graph(schema)
        self.time = time
        self.columns: Mapping[str, Node] = self.graph.inputs
        # Nodes that give nothing but can refuse rows.
        self.checks: list[Node] = []
        self.key_tables: dict[Node, tuple[Key, ...]] = {}
        # For each step, the keys of each part of it that looks at other rows.
        self.partitions: list[list[tuple[Key, ...]]] = []
        # By the very term, and by what it does to which nodes.
        self._nodes: dict[tuple[Term, Scope], Node] = {}
        self._planned: dict[object, Node] = {}

    def add(self, step: Step) -> None:
        scope = Scope(self.columns)
        self.partitions.append([])
        windows = (inner for term in step.terms() for inner in term.walk() if inner.name == "Over")
        if self.time and any(self._time_key(window, scope) for window in windows):
            self.graph.hold_sections(self.graph.inputs[self.time])
        if step.predicate:
            predicate = self._plan(step.predicate, scope)
            if predicate.dtype not in (pl.Boolean, pl.Null):
                refuse(step.predicate, f"a filter must be Boolean, not {predicate.dtype}")
            self.graph.filter(self._apply(pl.col("a").cast(pl.Boolean), predicate))
        else:
            planned = {name: self._plan(term, scope) for name, term in (step.columns or {}).items()}
            self.columns = {name: self._as_column(node) for name, node in planned.items()}

    def is_time(self, node: Node) -> bool:
        return self._is_time_column(node.formula)

    def _is_time_column(self, term: Term | None) -> bool:
        return term is not None and term.name == "Column" and term.options["name"] == self.time

    def _plan(self, term: Term, scope: Scope) -> Node:
        if (term, scope) not in self._nodes:
            with refusing(term):
                self._nodes[term, scope] = self._plan_afresh(term, scope)
        return self._nodes[term, scope]

    def _plan_afresh(self, term: Term, scope: Scope) -> Node:
        if term.name == "Column":
            return scope.columns[term.options["name"]]
        if term.name in _RENAMES:
            return self._plan(term.inputs[0], scope)
        if not term.reads_frame:
            if reason := row_wise.random_objection(term):
                refuse(term, reason)
            if len(term.value) != 1:
                refuse(term, "it is a column of fixed length; make it a column of the feed")
            return self.graph.constant(term)
        if (term.name == "Over" or term.name in stateful.NAMES) and (
            reason := options.objection(term)
        ):
            refuse(term, reason)
        if term.name == "Over":
            return self._over(term, scope)
        if spec := term.topn_spec():
            return self._topn(term, spec, scope)
        if term.name in stateful.NAMES:
            return self._stateful(term, scope)
        if reason := row_wise.objection(term):
            refuse(term, reason)
        node = self._row_wise(row_wise.with_tables_as_lists(term), scope)
        return self._guarded(term, scope, node) if term.name == "Ternary" else node

    def _guarded(self, term: Term, scope: Scope, planned: Node) -> Node:
        """Polars spares a branch the rows that do not take it, so one that may fail stays whole."""
        nodes: list[Node] = []
        may_fail = False

        def cut(inner: Term) -> Term:
            nonlocal may_fail
            node = planned if inner is term else self._plan(inner, scope)
            if node.constant:
                return node.constant
            if inner.name in _READ_NAMES or inner.name == "Eval" or row_wise.objection(inner):
                nodes.append(node)
                return Term.column(placeholder(len(nodes) - 1))
            may_fail |= node.evaluator is not None
            return inner.with_inputs(
                [cut(part) for part in row_wise.with_tables_as_lists(inner).inputs]
            )

        whole = cut(term)
        try:
            node = self._in_polars(whole, nodes, planned.dtype) if may_fail else planned
        except _tree.Unreadable:
            # A very long chain of conditions can only be evaluated in parts.
            return planned
        node.formula = planned.formula
        return node

    def _row_wise(self, term: Term, scope: Scope) -> Node:
        # What `eval` and `with_fields` do to each element stays whole.
        outer = 1 if term.name in ("Eval", "StructEval") else len(term.inputs)
        inputs = [self._plan(inner, scope) for inner in term.inputs[:outer]]
        if term.name == "Boolean.IsIn" and not (inputs[1].constant or inputs[1].dtype.is_nested()):
            refuse(term, "it reads a whole column as its set; give literal values or a list column")
        for inner in (part for rest in term.inputs[outer:] for part in rest.walk()):
            is_leaf = not inner.inputs and inner.name != "Len"
            if term.name == "StructEval" and not is_leaf and (reason := row_wise.objection(inner)):
                refuse(term, reason)
        names = [name for rest in term.inputs[outer:] for name in rest.columns()]
        nodes = [*inputs, *(scope.columns[name] for name in names)]
        shallow = self._on_placeholders(term, inputs, names)

        key = (shallow.identity, *nodes, self.graph.epoch)
        by_scalar = term.name == "TrueDivide" and term.inputs[1].is_scalar and not scope.keys
        if (key, by_scalar) not in self._planned:
            self._planned[key, by_scalar] = self._evaluate(term, shallow, nodes, by_scalar)
        return self._planned[key, by_scalar]

    def _evaluate(self, term: Term, shallow: Term, nodes: list[Node], by_scalar: bool) -> Node:
        formulas = {placeholder(place): node.formula for place, node in enumerate(nodes)}
        known = {name: formula for name, formula in formulas.items() if formula}
        formula = shallow.substitute(known) if len(known) == len(nodes) else None
        if formula and all(node.constant for node in nodes):
            return self.graph.constant(formula)
        dtype = true_dtype_of(shallow, schema_of([node.dtype for node in nodes]))
        node = native.plan(self.graph, term, nodes, dtype, by_scalar)
        node = node or self._in_polars(shallow, nodes, dtype)
        node.formula = node.formula or formula
        return node

    def _on_placeholders(
        self, term: Term, inputs: Sequence[Node], names: Sequence[str] = ()
    ) -> Term:
        """The operation on placeholders for `inputs` and the columns `names`. Literals stay."""
        columns = [Term.column(placeholder(place)) for place in range(len(inputs) + len(names))]
        outer = [node.constant or column for node, column in zip(inputs, columns, strict=False)]
        if term.name in ("AsStruct", "Callback"):
            outer = [
                _named(inner, _output_name(given))
                for inner, given in zip(outer, term.inputs, strict=True)
            ]
        named = {
            name: _named(column, name)
            for name, column in zip(names, columns[len(inputs) :], strict=True)
        }
        return term.with_inputs(
            [*outer, *(rest.substitute(named) for rest in term.inputs[len(inputs) :])]
        )

    def _in_polars(
        self, term: Term, nodes: Sequence[Node], dtype: pl.DataType, time: str | None = None
    ) -> Node:
        read = {placeholder(place): node for place, node in enumerate(nodes)}
        read = {name: read[name] for name in term.columns()}
        node = self.graph.add("Polars", list(read.values()), dtype, identity=term.identity)
        node.evaluator = node.evaluator or InPolars.of(
            term, dtype, {name: source.name for name, source in read.items()}, time
        )
        return node

    def _apply(self, expr: pl.Expr, *nodes: Node) -> Node:
        """A row-wise expression of the columns "a" and "b"."""
        return self._plan(_tree.read(expr), Scope(dict(zip("ab", nodes, strict=False))))

    def _as_column(self, node: Node) -> Node:
        """As a column, a literal no longer adapts its type to what it meets."""
        if node.constant is None or node.constant.name == "Cast":
            return node
        return self._apply(pl.col("a").cast(node.dtype), node)

    def _key_table(self, scope: Scope) -> Node:
        self.partitions[-1].append(scope.keys)
        keys = tuple({key.node: key for key in scope.keys if not key.node.constant}.values())
        period = next((place for place, key in enumerate(keys) if self.rises(key.node)), None)
        table = self.graph.add({"Keys": {"period": period}}, [key.node for key in keys], pl.Null)
        self.key_tables.setdefault(table, keys)
        return table

    def rises(self, node: Node) -> bool:
        """Whether the node rises with the feed's time, so that its old values cannot recur."""
        term = node.formula
        while term and term.inputs and not any(inner.reads_frame for inner in term.inputs[1:]):
            is_date = term.name == "Cast" and term.options["dtype"] == {"Literal": "Date"}
            falls = term.name == "FloorDivide" and not (term.inputs[1].value > 0).all()
            if falls or not (is_date or term.name in _RISING):
                return False
            term = term.inputs[0]
        is_ordered = node.dtype.is_temporal() or native.is_integer(node.dtype)
        return is_ordered and self._is_time_column(term)

    def _stateful(self, term: Term, scope: Scope) -> Node:
        if term.name != "Agg.First" and term.inputs[0].is_scalar:
            refuse(term, "its input is one value, not a column; name that in an earlier step")
        inputs = [self._plan(inner, scope) for inner in term.inputs]
        if term.name != "RollingExpr.CorrCov" and not all(node.constant for node in inputs[1:]):
            refuse(term, "its distance and fill value must be literals")
        stateful.check_options(term)
        schema = schema_of([node.dtype for node in inputs])
        # A fill value may widen the type, which Polars 1.44 does not announce.
        find_dtype = true_dtype_of if term.name == "ShiftAndFill" else dtype_of
        dtype = find_dtype(self._on_placeholders(term, inputs), schema)
        operation = stateful.Stateful(self.graph, term, self._key_table(scope), dtype, self._apply)
        return operation.plan(inputs)

    def _topn(self, term: Term, spec: dict[str, object], scope: Scope) -> Node:
        if spec["window"] == "group" or term.is_scalar:
            refuse(
                term,
                "it needs the whole group, future rows included; use its `m`, `tm` or `cum` form",
            )
        inputs = [self._plan(inner, scope) for inner in term.topn_inputs()]
        call = term.inputs[0]
        lists = [
            imploded.with_inputs([Term.column(placeholder(i))])
            for i, imploded in enumerate(call.inputs)
        ]
        dtype = dtype_of(
            term.with_inputs([call.with_inputs(lists)]), schema_of([n.dtype for n in inputs])
        )
        return self.graph.add({"TopN": spec}, [self._key_table(scope), *inputs], dtype)

    def _time_key(self, window: Term, scope: Scope) -> str | None:
        """The column that makes this window a cross-section, if one does."""
        names = (key.options["name"] for key in _partition(window) if key.name == "Column")
        return next((name for name in names if self.is_time(scope.columns[name])), None)

    def _over(self, term: Term, scope: Scope) -> Node:
        if term.options["mapping"] != "GroupsToRows":
            refuse(term, "it changes the rows; use the default `mapping_strategy`")
        keys = (*scope.keys, *(Key(key, self._plan(key, scope)) for key in _partition(term)))
        if time := self._time_key(term, scope):
            return self._section(term, Scope(scope.columns, keys), time)
        inner = Scope(scope.columns, keys)
        for order in term.inputs[1 + len(_partition(term)) :]:
            parts = order.inputs if order.name in ("AsStruct", "RowEncode") else [order]
            self._check_order(term, [self._plan(part, scope) for part in parts], inner)
        return self._plan(term.inputs[0], inner)

    def _check_order(self, term: Term, parts: list[Node], scope: Scope) -> None:
        if any(part.dtype.is_nested() or part.dtype == pl.UInt128 for part in parts):
            refuse(term, "`order_by` must be numbers, times or text")
        parts = [
            self._apply(pl.col("a").to_physical(), p) if p.dtype == pl.Enum else p for p in parts
        ]
        # With several columns, Polars 2 keeps the direction beside them.
        encoded = term.inputs[-1].options if len(parts) > 1 else {}
        direction = {
            name: term.options[name] or any(encoded.get(name) or ())
            for name in ("descending", "nulls_last")
        }
        op = {"Stateful": {"InOrder": direction}}
        self.checks.append(self.graph.add(op, [self._key_table(scope), *parts], pl.Int64))

    def _section(self, term: Term, scope: Scope, time: str) -> Node:
        """Polars evaluates a cross-section whole, once its rows are all there."""
        if reason := row_wise.random_objection(term):
            refuse(term, reason)
        self.partitions[-1].append(scope.keys)
        outer_keys = scope.keys[: -len(_partition(term))]
        names = term.columns()
        nodes = [*(scope.columns[name] for name in names), *(key.node for key in outer_keys)]
        columns = [Term.column(placeholder(place)) for place in range(len(nodes))]
        has_structs = any(inner.name in _READ_NAMES for inner in term.walk())
        named = zip(names, columns, strict=False)
        section = term.substitute(
            {name: _named(c, name) if has_structs else c for name, c in named}
        )
        if outer_keys:
            outer = pl.col("a").over(
                [placeholder(place) for place in range(len(names), len(nodes))]
            )
            section = _tree.read(outer).substitute({"a": section})
        schema = schema_of([node.dtype for node in nodes])
        dtype = dtype_of(section, schema)
        return self._in_polars(
            with_exact_sums(section, schema), nodes, dtype, placeholder(names.index(time))
        )


def _partition(window: Term) -> Sequence[Term]:
    return window.inputs[1 : 1 + len(window.options["partition_by"])]


def _named(term: Term, name: str) -> Term:
    return _tree.read(pl.col("a").alias(name)).with_inputs([term])


def _output_name(term: Term) -> str:
    return term.output_name()
