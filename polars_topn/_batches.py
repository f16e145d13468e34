"""Frames of any size as batches in row order, and back."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import polars as pl
from polars.io.plugins import register_io_source

ROWS_PER_BATCH = 1 << 17


def batches(
    frame: pl.DataFrame | pl.LazyFrame, columns: Sequence[str] | None = None
) -> Iterator[pl.DataFrame]:
    """With `columns`, reads only those; or, if there are none, one to count the rows by."""
    if columns is not None:
        frame = frame.select(pl.selectors.by_name(columns) if columns else pl.first())
    if isinstance(frame, pl.DataFrame):
        return frame.iter_slices(ROWS_PER_BATCH)
    return iter(frame.collect_batches(chunk_size=ROWS_PER_BATCH, maintain_order=True))


def lazy_source(
    schema: pl.Schema, produce: Callable[[list[str]], Iterator[pl.DataFrame]]
) -> pl.LazyFrame:
    """A LazyFrame that, each time it is collected, calls `produce` with the columns it needs."""

    def source(
        columns: list[str] | None, predicate: pl.Expr | None, rows: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        columns = schema.names() if columns is None else columns
        needed = {*columns, *([] if predicate is None else predicate.meta.root_names())}
        for batch in produce([name for name in schema if name in needed] or schema.names()[:1]):
            # The limit counts rows before the predicate.
            if rows is not None:
                batch, rows = batch.head(rows), max(0, rows - batch.height)
            batch = batch if predicate is None else batch.filter(predicate)
            yield batch[columns] if columns else batch.drop(batch.columns)
            if rows == 0:
                return

    return register_io_source(source, schema=schema)
