"""The live engine."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from polars_topn import _arguments, _core
from polars_topn._live import description, forgetting, machine, schemas
from polars_topn._live.files import write_atomically
from polars_topn._live.machine import Machine
from polars_topn._live.query import Query, record
from polars_topn._live.row_columns import row_to_frame


class Engine:
    """Runs a query on a feed, with the results that it has in batch.

    A batch that is refused leaves the state as it was. Calls from several threads take turns.

    Parameters
    ----------
    query
        A function from LazyFrame to LazyFrame, an expression, or a list of expressions.
    schema
        The names and types of the feed's columns.
    time
        A column that never steps back across the whole feed. It makes `.over(time)` a
        cross-section, whose rows are held until it closes.
    section_size
        Closes a cross-section as soon as this many rows have come.

    Examples
    --------
    >>> factor = pl.col("x").topn.msum("s", 3, 2).over("symbol").alias("factor")
    >>> engine = Engine(factor, {"symbol": pl.String, "x": pl.Int64, "s": pl.Int64})
    >>> engine.warm_up(pl.DataFrame({"symbol": ["a", "b"], "x": [1, 2], "s": [3, 1]}))
    >>> engine.push_row({"symbol": "a", "x": 4, "s": 2})
    [{'symbol': 'a', 'x': 4, 's': 2, 'factor': 5}]
    """

    def __init__(
        self,
        query: Query,
        schema: Mapping[str, Any],
        *,
        time: str | None = None,
        section_size: int | None = None,
    ) -> None:
        if section_size is not None:
            section_size = _arguments.size("section_size", section_size)
            if time is None:
                raise ValueError("`section_size` counts the rows of one timestamp; give `time` too")
        self._schema = schemas.as_schema(schema)
        self._steps = record(query, self._schema)
        self._planner = machine.plan(self._steps, self._schema, time)
        self._section_size = section_size
        self._machine = self._new_machine()
        self._lock = threading.Lock()

    @property
    def rows_seen(self) -> int:
        """How many rows have been accepted: where to resume a feed."""
        with self._lock:
            return self._machine.core.rows_seen

    def warm_up(self, history: pl.DataFrame | pl.LazyFrame) -> None:
        """Builds state from earlier rows, and closes their last cross-section."""
        inputs = self._machine.inputs
        schemas.require(schemas.lazy("history", history).collect_schema(), inputs)
        with self._lock:
            # The old state stays in place until every batch has been accepted.
            warmed = self._new_machine(self._machine.core.save(""))
            for batch in warmed.batches(history):
                warmed.push(batch)
            warmed.flush()
            self._machine = warmed

    def push(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Takes the next rows, and returns the results that are ready."""
        with self._lock:
            return self._machine.push(schemas.eager("frame", frame))

    def push_row(self, mapping: Mapping[str, Any]) -> list[dict[str, Any]]:
        """As `push`, for one row. The list is empty if the row was filtered out or is held."""
        if type(mapping) is not dict:
            if not isinstance(mapping, Mapping):
                raise TypeError(f"`mapping` must map names to values, not {type(mapping).__name__}")
            mapping = dict(mapping)
        with self._lock:
            rows = self._machine.core.push_row(mapping)
            if rows is None:
                rows = self._machine.push(row_to_frame(mapping, self._machine.inputs)).to_dicts()
            return rows

    def flush(self) -> pl.DataFrame:
        """Closes the open timestamp, and returns its results."""
        with self._lock:
            return self._machine.flush()

    def forget(self, keys: pl.DataFrame) -> None:
        """Frees the state of the keys in this frame. If they come again, they start afresh."""
        with self._lock:
            tables = forgetting.parts_to_forget(self._planner, self._machine, keys)
            self._machine.core.forget(tables, keys.height)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a snapshot. If that fails midway, a file that was there is untouched."""
        write_atomically(Path(path), self._to_bytes())

    @classmethod
    def load(cls, path: str | os.PathLike[str], query: Query) -> Engine:
        """Restores an engine from a snapshot that was saved with the same query."""
        return cls._from_bytes(Path(path).read_bytes(), query, repr(os.fspath(path)))

    @cached_property
    def _description(self) -> str:
        described = description.describe(self._steps, self._schema, self._planner.time)
        return json.dumps(described | {"section_size": self._section_size})

    def _to_bytes(self) -> bytes:
        described = self._description
        with self._lock:
            return self._machine.core.save(described)

    @classmethod
    def _from_bytes(cls, snapshot: bytes, query: Query, name: str) -> Engine:
        try:
            saved = description.read(_core.describe_snapshot(snapshot))
        except ValueError as error:
            raise ValueError(f"{name} {error}") from None
        different = f"{name} was saved with a different query"
        remedy = "load it with that query, or build a new engine and use `warm_up`"
        try:
            engine = cls(query, saved.schema, time=saved.time, section_size=saved.section_size)
        except pl.exceptions.PolarsError as error:
            raise ValueError(f"{different}: this one does not fit its columns; {remedy}") from error
        given = description.describe_query(engine._steps)
        if difference := description.first_difference(saved.query, given):
            raise ValueError(f"{different}: {difference}; {remedy}")
        try:
            engine._machine.core.load(snapshot)
        except ValueError as error:
            raise ValueError(f"{name} {error}") from None
        return engine

    def _new_machine(self, snapshot: bytes | None = None) -> Machine:
        new = Machine(self._planner, section_size=self._section_size, durable=True)
        if snapshot is not None:
            new.core.load(snapshot)
        return new
