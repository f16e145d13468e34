"""A query over more rows than fit in memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import polars as pl

from polars_topn._batches import lazy_source
from polars_topn._live import schemas
from polars_topn._live.lowering import lower
from polars_topn._live.machine import Machine
from polars_topn._live.query import Query, record


def stream(
    frame: pl.DataFrame | pl.LazyFrame,
    query: Query,
    *,
    time: str | None = None,
    progress: Callable[[int], object] | None = None,
) -> pl.LazyFrame:
    """The rows of `query(frame)`, in memory that follows the state and not the input.

    Parameters
    ----------
    frame
        Usually a scan.
    query
        A function from LazyFrame to LazyFrame, an expression, or a list of expressions.
    time
        A column that never steps back across the whole frame. It makes `.over(time)` a
        cross-section, and frees the state of past dates.
    progress
        Called with the number of input rows in each finished batch.

    Examples
    --------
    >>> frame = pl.LazyFrame({"x": [1, 2, 4, 8], "s": [3, 1, 2, 0]})
    >>> stream(frame, pl.col("x").topn.msum("s", 3, 2)).collect()["x"].to_list()
    [1, 3, 6, 10]
    """
    schema = schemas.lazy("frame", frame).collect_schema()
    if progress is not None and not callable(progress):
        raise TypeError(f"`progress` must be a function of a number of rows, but is {progress!r}")
    lowered = lower(record(query, schema), schema, time)

    def results(columns: list[str]) -> Iterator[pl.DataFrame]:
        fresh = Machine(lowered, outputs=columns)
        for batch in fresh.batches(frame):
            result = fresh.push(batch)
            if progress is not None:
                progress(batch.height)
            yield result
        yield fresh.flush()

    return lazy_source(Machine(lowered).outputs, results)
