"""An index of where rows lie in files, from which a task learns what to read and in which order.

It has a row for each block of a file: its `file`, `offset` and `rows`, its `shard`, and the `low`,
the `high` and a `sample` of the column that orders the rows.
"""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import polars as pl


class Piece(NamedTuple):
    """Consecutive rows of one file, which is known by its number."""

    file: int
    offset: int
    rows: int


class Stretch(NamedTuple):
    """The rows of some pieces from `start` on and before `end`. None is no bound."""

    pieces: list[Piece]
    start: int | None = None
    end: int | None = None

    def bounds(self, column: str, dtype: pl.DataType) -> list[pl.Expr]:
        order = pl.selectors.by_name(column).to_physical()
        physical = pl.Series(dtype=dtype).to_physical().dtype
        start = [] if self.start is None else [order >= pl.lit(self.start, physical)]
        return start + ([] if self.end is None else [order < pl.lit(self.end, physical)])


def index(order: pl.Series, rows_per_block: int, piece: Piece, shard: int = 0) -> pl.DataFrame:
    """The blocks of a piece whose ordering column this is."""
    values = order.to_physical()
    blocks = []
    for start in range(0, piece.rows, rows_per_block):
        block = values.slice(start, rows_per_block)
        # Spread over the block, so that samples are fair whether or not it is sorted.
        sample = block[hash((piece.file, shard, start, piece.rows)) % len(block)]
        low, high = (None, None) if block.has_nulls() else (block.min(), block.max())
        blocks.append((piece.file, piece.offset + start, len(block), shard, low, high, sample))
    places = dict.fromkeys(("file", "offset", "rows", "shard"), pl.Int64())
    schema = places | dict.fromkeys(("low", "high", "sample"), values.dtype)
    return pl.DataFrame(blocks, schema, orient="row")


def stretches(blocks: pl.DataFrame, rows: int) -> list[Stretch]:
    """In order, with about so many rows each. Rows of one time are never parted."""
    found = []
    for start, end in pairwise([None, *_starts(blocks, rows), None]):
        within = blocks if start is None else blocks.filter(blocks["high"] >= start)
        within = within if end is None else within.filter(within["low"] < end)
        if within.height:
            # A bound that no row lies beyond need not be checked.
            is_inside = start is None or within["low"].min() >= start
            ends_inside = end is None or within["high"].max() < end
            bounds = (None if is_inside else start, None if ends_inside else end)
            found.append(Stretch(_pieces(within), *bounds))
    return found


def _starts(blocks: pl.DataFrame, rows: int) -> pl.Series:
    """Of all stretches but the first. A file that starts nearby is cheaper to read whole."""
    before = pl.col("rows").cum_sum() - pl.col("rows")
    by_sample = blocks.sort("sample").select("sample", before=before)
    even = by_sample.filter((pl.col("before") // rows).diff() > 0)
    lows = blocks.group_by("file").agg(pl.col("low").min())["low"].sort()
    places = by_sample["sample"].search_sorted(lows, side="left")
    files = pl.DataFrame([lows, by_sample["before"].gather(places)]).filter(pl.col("before") > 0)
    starts = even.join_asof(files, on="before", strategy="nearest", tolerance=rows // 2)
    return starts["low"].fill_null(starts["sample"]).unique().sort()


def _pieces(blocks: pl.DataFrame) -> list[Piece]:
    """Neighbours are read together."""
    pieces: list[Piece] = []
    for file, offset, rows in blocks.select("file", "offset", "rows").sort("file", "offset").rows():
        if pieces and (last := pieces[-1]).file == file and last.offset + last.rows == offset:
            pieces[-1] = last._replace(rows=last.rows + rows)
        else:
            pieces.append(Piece(file, offset, rows))
    return pieces
