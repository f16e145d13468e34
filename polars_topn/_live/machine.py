"""A planned query, handed to Rust."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Sequence

import polars as pl

from polars_topn import _core
from polars_topn._batches import batches
from polars_topn._live import row_values, schemas
from polars_topn._live.dtypes import is_foreign
from polars_topn._live.graph import Node
from polars_topn._live.planner import Planner
from polars_topn._live.query import Step

_MOST_ROWS_PER_BATCH = 1 << 20


def plan(steps: Sequence[Step], schema: pl.Schema, time: str | None) -> Planner:
    if time is not None:
        schemas.check_time(time, schema)
    planner = Planner(schema, time)
    for step in steps:
        planner.add(step)
    return planner


class Machine:
    """Gives the columns `outputs` of a query. Unless `durable`, a refused batch ruins it."""

    def __init__(
        self,
        planner: Planner,
        *,
        outputs: Collection[str] | None = None,
        section_size: int | None = None,
        durable: bool = False,
    ) -> None:
        time = [planner.graph.inputs[planner.time]] if planner.time else []
        wanted = {
            name: node
            for name, node in planner.columns.items()
            if outputs is None or name in outputs
        }
        self.nodes, columns = planner.graph.finish(wanted, [*planner.checks, *time])
        self.inputs = pl.Schema(
            {node.name: node.dtype for node in self.nodes if node.op == "Input"}
        )
        self.outputs = pl.Schema({name: node.dtype for name, node in columns.items()})
        if objects := [node.name for node in self.nodes if node.dtype.is_object()]:
            raise ValueError(
                f"column {objects[0]!r} has type Object, which cannot run live; cast or drop it"
            )

        places = {node: place for place, node in enumerate(self.nodes)}
        evaluated = [node for node in self.nodes if node.evaluator]
        nodes = [
            {
                "op": {"Polars": evaluated.index(node)} if node.evaluator else node.op,
                "inputs": [places[source] for source in node.inputs],
                "epoch": node.epoch,
            }
            for node in self.nodes
        ]
        program = {
            "nodes": nodes,
            "outputs": [(name, places[node]) for name, node in columns.items()],
            "time": places[time[0]] if time else None,
            "section_size": section_size,
            "is_durable": durable,
        }
        self.core = _core.Machine(
            json.dumps(program),
            [_sample(node) for node in self.nodes],
            [node.evaluator for node in evaluated],
            [(name, row_values.to_integer(dtype)) for name, dtype in self.inputs.items()],
            [(name, row_values.from_integer(dtype)) for name, dtype in self.outputs.items()],
        )

    def push(self, frame: pl.DataFrame, *, closes: bool = False) -> pl.DataFrame:
        is_plain = not any(map(is_foreign, frame.dtypes))
        result = self.core.push(frame.to_struct(), closes) if is_plain else None
        if result is None:
            result = self.core.push(schemas.conform(frame, self.inputs).to_struct(), closes)
        assert result is not None, "the frame was made to conform"
        return result.struct.unnest()

    def batches(self, frame: pl.DataFrame | pl.LazyFrame) -> Iterator[pl.DataFrame]:
        """The inputs, in batches that grow with the state so that it is seldom gone over again."""
        waiting: list[pl.DataFrame] = []
        for batch in batches(frame, self.inputs.names()):
            waiting.append(batch)
            if sum(map(len, waiting)) >= min(2 * self.core.history(), _MOST_ROWS_PER_BATCH):
                yield pl.concat(waiting)
                waiting.clear()
        if waiting:
            yield pl.concat(waiting)

    def flush(self) -> pl.DataFrame:
        return self.push(self.inputs.to_frame(), closes=True)


def _sample(node: Node) -> pl.Series:
    return node.constant.value if node.constant else pl.Series(node.name, dtype=node.dtype)
