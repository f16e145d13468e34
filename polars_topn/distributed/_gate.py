"""The first stage, which also judges each row's time as one engine would."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import polars as pl

from polars_topn import _batches, _tree
from polars_topn._live import feed
from polars_topn._live.description import Description, checked_section_size
from polars_topn._live.lowering import lower
from polars_topn._live.machine import Machine
from polars_topn._live.steps import Step
from polars_topn.distributed._layout import Layout
from polars_topn.distributed._stages import ROW, TIME

# A cross-section that nothing reads, so that rows wait here until their timestamp closes.
WAITING = "__topn_waiting__"


def describe(
    schema: pl.Schema,
    time: str | None,
    on_late: feed.OnLate | None,
    spans: Mapping[str, Any],
    section_size: int | None = None,
) -> Description:
    """Checks the options."""
    lower([], schema, time)
    feed.check_on_late(on_late, time, schema)
    section_size = checked_section_size(section_size, time)
    return Description(schema, time, section_size, spans=feed.spans(time, schema, **spans))


def machine(
    layout: Layout, on_late: feed.OnLate | None, outputs: Collection[str], *, holds: bool
) -> Machine:
    """It is durable. With `holds`, it gives only whole timestamps, and the column `WAITING`."""
    stage, described = layout.stages[0], layout.description
    waiting = [Step("with_columns", {WAITING: _tree.read(pl.len().over(TIME))})] if holds else []
    return Machine(
        lower([*stage.steps, *waiting], stage.schema, described.time),
        outputs=[*outputs, WAITING],
        section_size=described.section_size,
        durable=True,
        enum_order=described.enum_order,
        spans=feed.Spans(described.spans.lateness, described.spans.max_jump),
        on_late=on_late,
    )


def waiting(gate: Machine) -> pl.DataFrame:
    """The rows that it will give, in order. The next call undoes this one."""
    return gate.peek(gate.nothing).drop(WAITING, strict=False)


def batches(gate: Machine, frame: pl.DataFrame | pl.LazyFrame) -> Iterator[pl.DataFrame]:
    """As `Machine.batches`, of rows that are still to be numbered."""
    columns = None if gate.on_late else [name for name in gate.inputs if name != ROW]
    return _batches.batches(frame, columns)


def numbered(frame: pl.DataFrame, first: int) -> pl.DataFrame:
    rows = pl.int_range(first, first + frame.height, dtype=pl.Int64, eager=True)
    return frame.with_columns(rows.alias(ROW))
