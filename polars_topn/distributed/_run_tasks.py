"""What workers do for `run`. Rows go from task to task through files in a shared folder.

Every attempt at a task writes files of its own and returns their names. Only returned names are
ever read, so a task that is retried writes no row twice.
"""

from __future__ import annotations

import random
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import polars as pl

from polars_topn._batches import batches
from polars_topn.distributed._source import File
from polars_topn.distributed._stages import ROW, SHARD, TIME, Stage, in_order

_BUCKET = "__topn_bucket__"


class Piece(NamedTuple):
    """Consecutive rows of one input file."""

    number: int
    file: File
    offset: int
    rows: int
    rows_before: int

    def read(self, schema: pl.Schema, columns: Sequence[str]) -> pl.DataFrame:
        return self.file.read(schema, columns, self.offset, self.rows)


class Part(NamedTuple):
    """A file of one bucket and one shard. Buckets are in order of time, or of the input."""

    bucket: int
    shard: int
    name: str


@dataclass
class Job:
    stages: Sequence[Stage]
    source_schema: pl.Schema
    inputs: pl.Schema
    time: str | None
    shards: int
    folder: Path

    def sample_times(self, piece: Piece, share: float) -> pl.Series:
        assert self.time is not None
        times = piece.read(self.source_schema, [self.time]).to_series().drop_nulls()
        count = min(len(times), int(piece.rows * share + random.Random(piece.number).random()))
        return times.sample(count, seed=piece.number)

    def scatter(self, piece: Piece, bucket_starts: pl.Series | None) -> list[Part]:
        """Runs the first stage, and deals its rows out to the second."""
        stored = {str(self.time) if name == TIME else name for name in self.inputs}
        # With no column at all, the rows could not be counted.
        columns = [name for name in self.source_schema if name in stored]
        frame = piece.read(self.source_schema, columns or self.source_schema.names()[:1])
        if self.time is not None:
            frame = frame.with_columns(frame[self.time].alias(TIME))
        if ROW in self.inputs:
            frame = frame.with_columns(
                (pl.int_range(pl.len(), dtype=pl.Int64) + piece.rows_before).alias(ROW)
            )
        first = self.stages[0].machine()
        frame = pl.concat(map(first.push, batches(frame)))
        if self.time is not None and frame[TIME].has_nulls():
            raise pl.exceptions.ComputeError(
                f"`time` (column {self.time!r}) is null in {piece.file.path}; "
                "drop or fill such rows"
            )
        if bucket_starts is None or frame.is_empty():
            return list(self._write(frame, 1, piece.number))
        buckets = bucket_starts.search_sorted(frame[TIME], side="right").alias(_BUCKET)
        if buckets.min() == buckets.max():
            return list(self._write(frame, 1, buckets[0]))
        frames = frame.with_columns(buckets).partition_by(_BUCKET, as_dict=True, include_key=False)
        return [part for (bucket,), rows in frames.items() for part in self._write(rows, 1, bucket)]

    def advance(
        self, stage: int, buckets: Sequence[tuple[int, Sequence[str]]], shard: int
    ) -> list[Part]:
        """Takes one engine through some buckets, with only one of them in memory at a time."""
        machine = self.stages[stage].machine()
        parts: list[Part] = []
        for bucket, names in buckets:
            scans = (pl.scan_ipc(self.folder / name, glob=False) for name in names)
            rows = in_order(pl.concat(scan.collect() for scan in scans))
            results = pl.concat([*map(machine.push, machine.batches(rows)), machine.flush()])
            if stage + 1 < len(self.stages):
                parts += self._write(results, stage + 1, bucket)
            elif results.height:
                parts.append(Part(bucket, shard, uuid.uuid4().hex))
                results.write_parquet(self.folder / parts[-1].name)
        return parts

    def _write(self, frame: pl.DataFrame, stage: int, bucket: int) -> Iterator[Part]:
        routed = frame.with_columns(self.stages[stage].shard_of(frame, self.shards))
        for (shard,), rows in routed.partition_by(SHARD, as_dict=True, include_key=False).items():
            name = uuid.uuid4().hex
            rows.write_ipc(self.folder / name)
            yield Part(bucket, shard, name)
