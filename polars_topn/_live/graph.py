"""The graph that Rust runs. Equal nodes are made once."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from polars_topn import _tree
from polars_topn._tree import Term

Evaluator = Callable[[list[pl.Series], int], pl.Series]


@dataclass(eq=False)
class Node:
    op: Any
    inputs: tuple[Node, ...]
    dtype: pl.DataType
    # Nodes of one epoch have the same rows. A filter, or the holding of sections, starts the next.
    epoch: int
    # What messages call it.
    name: str
    # The same value as a row-wise expression of the feed's columns, if it is one.
    formula: Term | None = None
    evaluator: Evaluator | None = field(default=None, repr=False)

    @property
    def origin(self) -> Node:
        """The node that this one carries into a later epoch, or itself."""
        return self.inputs[0].origin if self.op in ("Carry", "Hold") else self

    @property
    def constant(self) -> Term | None:
        return self.formula if self.op == "Constant" else None


class Graph:
    def __init__(self, schema: pl.Schema) -> None:
        self._known: dict[object, Node] = {}
        # For each epoch after the first, the node that decides its rows.
        self._gates: list[Node] = []
        self.inputs = {
            name: self.add("Input", (), dtype, name=name, formula=Term.column(name), identity=name)
            for name, dtype in schema.items()
        }

    @property
    def epoch(self) -> int:
        return len(self._gates)

    def add(
        self,
        op: Any,
        inputs: Sequence[Node],
        dtype: pl.DataType | type[pl.DataType],
        *,
        name: str | None = None,
        formula: Term | None = None,
        identity: object = None,
    ) -> Node:
        inputs = tuple(self._at(node, self.epoch) for node in inputs)
        name = name or next(
            (node.name for node in reversed(inputs[:2]) if not node.constant), "literal"
        )
        return self._intern(Node(op, inputs, _instance(dtype), self.epoch, name, formula), identity)

    def constant(self, term: Term) -> Node:
        return self.add("Constant", (), term.value.dtype, formula=term, identity=term.identity)

    def literal(self, value: object, dtype: pl.DataType | type[pl.DataType]) -> Node:
        return self.constant(_tree.read(pl.lit(value).cast(dtype)))

    def filter(self, predicate: Node) -> None:
        self._open_epoch("Filter", predicate)

    def hold_sections(self, time: Node) -> None:
        if not any(gate.op == "Hold" for gate in self._gates):
            self._open_epoch("Hold", time)

    def _open_epoch(self, op: str, source: Node) -> None:
        source = self._at(source, self.epoch)
        gate = Node(op, (source,), source.dtype, self.epoch + 1, source.name, source.formula)
        self._gates.append(self._intern(gate))

    def _at(self, node: Node, epoch: int) -> Node:
        """The node's value on the rows of a later epoch."""
        while node.epoch < epoch:
            gate = self._gates[node.epoch]
            op, inputs = ("Hold", (node,)) if gate.op == "Hold" else ("Carry", (node, gate))
            if node.constant:
                constant = Node(node.op, (), node.dtype, epoch, node.name, node.formula)
                return self._intern(constant, node)
            node = self._intern(Node(op, inputs, node.dtype, gate.epoch, node.name, node.formula))
        return node

    def _intern(self, node: Node, identity: object = None) -> Node:
        key = (json.dumps(node.op), node.inputs, node.dtype, node.epoch, identity)
        return self._known.setdefault(key, node)

    def finish(
        self, outputs: Mapping[str, Node], kept: Iterable[Node]
    ) -> tuple[list[Node], dict[str, Node]]:
        """The nodes that `outputs` and `kept` need, in running order; and the final outputs."""
        outputs = {name: self._at(node, self.epoch) for name, node in outputs.items()}
        needed = {*outputs.values(), *kept, *self._gates}
        for node in reversed(self._known.values()):
            if node in needed:
                needed.update(node.inputs)
        nodes = [node for node in self._known.values() if node in needed]
        return sorted(nodes, key=lambda node: node.epoch), outputs


def _instance(dtype: pl.DataType | type[pl.DataType]) -> pl.DataType:
    return dtype() if isinstance(dtype, type) else dtype
