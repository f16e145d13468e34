"""Cuts a query into stages, each of which can be split one way: by key or by time."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import polars as pl

from polars_topn import _core
from polars_topn._live import format1
from polars_topn._live.lowering import Key, Lowering, lower
from polars_topn._live.machine import Machine
from polars_topn._live.query import Step, record
from polars_topn._tree import Term

# Columns that go through every stage, to route rows and to put them back in order.
TIME, ROW, SHARD = "__topn_time__", "__topn_row__", "__topn_shard__"


@dataclass
class Stage:
    """Steps that are split by `keys` or, without keys, see whole timestamps or single rows."""

    schema: pl.Schema
    steps: list[Step]
    keys: list[Key] = field(default_factory=list)
    has_sections: bool = False
    # Set once all stages are known: the keys as expressions, and the columns that are needed later.
    routing: list[Term] = field(default_factory=list)
    outputs: list[str] | None = None
    is_clock: bool = False

    def machine(self, snapshot: bytes | None = None) -> Machine:
        is_timed = self.routing or self.has_sections or self.is_clock
        time = TIME if TIME in self.schema and is_timed else None
        machine = Machine(lower(self.steps, self.schema, time), outputs=self.outputs)
        if snapshot is not None:
            if _core.describe_snapshot(snapshot)[0] == 1:
                snapshot = format1.migrate(
                    snapshot, self.steps, self.schema, time, outputs=self.outputs
                )
            machine.core.load(snapshot, None)
        return machine

    def shard_of(self, frame: pl.DataFrame, shards: int) -> pl.Series:
        """A stable hash of each row's key; or 0, if the stage is not split by key."""
        keys = [key.to_expr().alias(str(place)) for place, key in enumerate(self.routing)]
        if not keys:
            return pl.zeros(frame.height, pl.UInt32, eager=True).alias(SHARD)
        return _core.shards(frame.select(keys).get_columns(), shards).alias(SHARD)


def split(steps: Sequence[Step], schema: pl.Schema, time: str | None) -> list[Stage]:
    """The first stage is row-wise. It takes the feed's columns, `ROW`, and perhaps `TIME`."""
    lowered = lower([], schema, time)
    hidden = {ROW: pl.Int64()} | ({TIME: schema[time]} if time else {})
    stages = [_start(lowered, hidden)]
    for step in steps:
        if step.grouping or step.join:
            raise ValueError(
                f"`{step.method}` cannot run on a cluster, which has no bars or tables; "
                "use `Engine` or `stream`, or take that step before or after"
            )
        fresh = _start(lowered, hidden)
        lowered.add(step)
        if partitions := lowered.partitions[-1]:
            fresh.keys, fresh.has_sections = _common_keys(partitions, lowered)
            last = stages[-1]
            shared = [
                key for key in last.keys if any(key.node is other.node for other in fresh.keys)
            ]
            if shared and (last.has_sections or not fresh.has_sections):
                last.keys = shared
            elif fresh.keys or last.keys or not last.has_sections:
                stages.append(fresh)
        if not step.predicate:
            # The hidden columns stay last.
            columns = {name: Term.column(name) for name in [*lowered.columns, *hidden]}
            step = Step("select", columns | {**step.columns})
        stages[-1].steps.append(step)
    lowered.refuse_keys_of_codes()
    if len(stages) == 1:
        raise ValueError(
            "the query cannot be split, because it has no key; use `.over(...)`, or `stream`"
        )

    for stage in stages:
        # Dates come and go, so they only split a stage that has no other key.
        lasting = [key for key in stage.keys if not lowered.rises(key.node)]
        stage.routing, stage.keys = [key.term for key in lasting or stage.keys], []
    return stages


def clock(stages: Sequence[Stage]) -> Stage:
    """A stage that only checks the times of the rows that the first has let through."""
    schema = pl.Schema(
        {name: stages[0].schema[name] for name in (ROW, TIME) if name in stages[0].schema}
    )
    has_sections = any(stage.has_sections for stage in stages)
    steps = record(pl.col(TIME).first().over(TIME), schema) if has_sections else []
    return Stage(schema, steps, outputs=schema.names()[-1:], is_clock=True)


def prune(stages: Sequence[Stage], hidden: Collection[str]) -> pl.Schema:
    """Limits each stage to the columns that later ones read; returns those that the first reads.

    The last stage gives the query's columns and `hidden`.
    """
    needed = [
        name for name in stages[-1].machine().outputs if name in hidden or name not in (TIME, ROW)
    ]
    for place, stage in reversed(list(enumerate(stages))):
        stage.outputs = needed
        inputs = stage.machine().inputs
        # Rows that were split by key are put back in order by these.
        merges = (TIME, ROW) if place > 1 else (TIME,)
        routed = (name for key in stage.routing for name in key.columns())
        needed = list({*inputs, *routed, *(name for name in merges if name in stage.schema)})
    return pl.Schema({name: dtype for name, dtype in stages[0].schema.items() if name in needed})


def in_order(frame: pl.DataFrame) -> pl.DataFrame:
    """By time, and then in the order of the input."""
    by = [name for name in (TIME, ROW) if name in frame.columns]
    return (
        frame
        if not by or (len(by) == 1 and frame[by[0]].is_sorted())
        else frame.sort(by, maintain_order=True)
    )


def _start(lowered: Lowering, hidden: dict[str, pl.DataType]) -> Stage:
    """A stage that starts from the lowered's columns, and knows which of them are the time."""
    schema = pl.Schema({name: node.dtype for name, node in lowered.columns.items()} | hidden)
    columns = {name: Term.column(name) for name in schema}
    for name, node in lowered.columns.items():
        if lowered.is_time(node):
            columns[name] = Term.column(TIME)
        elif node.constant:
            columns[name] = node.constant
    return Stage(schema, [Step("select", columns)])


def _common_keys(partitions: Sequence[Sequence[Key]], lowered: Lowering) -> tuple[list[Key], bool]:
    """The keys that split a step, or none if time does; and whether it has cross-sections."""
    is_section = [any(lowered.is_time(key.node) for key in keys) for keys in partitions]
    if all(is_section):
        return [], True
    common = [
        key
        for key in partitions[0]
        if (key.term.name == "Column" or key.node.formula) and not key.node.constant
        if all(any(key.node is other.node for other in keys) for keys in partitions)
    ]
    if common:
        return common, any(is_section)
    if not all(partitions):
        raise ValueError(
            "the query cannot be split, because a step looks at earlier rows with no key; "
            "give each such expression `.over(...)`, or use `stream`"
        )
    keys = sorted({tuple(str(key.term) for key in keys) for keys in partitions})
    raise ValueError(
        f"the query cannot be split, because one step's keys, {keys}, have no column in common; "
        "give each key its own `with_columns`"
    )
