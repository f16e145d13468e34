"""A query from Parquet to Parquet, on a cluster."""

from __future__ import annotations

import os
import shutil
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import distributed
import polars as pl

from polars_topn._live.query import Query, record
from polars_topn.distributed import _stages
from polars_topn.distributed._cluster import check_client, check_shared, submit
from polars_topn.distributed._run_tasks import Job, Part, Piece
from polars_topn.distributed._source import File, PathLike, Source

T = TypeVar("T")

# A worker thread holds one piece, or one shard's part of a bucket, or one bucket of cross-sections.
ROWS_PER_PIECE = 1 << 21
_SHARDS_PER_THREAD = 4
_MOST_PIECES_PER_BUCKET = 8
_SAMPLES_PER_BUCKET = 64


def run(
    query: Query,
    source: PathLike | Sequence[PathLike],
    sink: PathLike,
    *,
    client: distributed.Client,
    time: str | None = None,
) -> None:
    """Writes the rows that `stream` would give, on the input stably sorted by `time`.

    Parameters
    ----------
    query
        As for `stream`. Within a step, every key must have a column in common.
    source
        A Parquet file, a folder, a glob or a list, read as `pl.scan_parquet` reads it. Without
        `time`, the names in a folder or a glob must sort alike as text and by their numbers.
    sink
        A directory that does not exist yet, or is empty. It appears whole or not at all. Its file
        names sort so that each key's rows read back in order.
    client
        Its workers must see `source`, and the parent of `sink`, at the same paths.
    time
        The name of the time column.
    """
    threads = check_client(client)
    parquet, target = Source(source), _new_directory(sink)
    schema = parquet.schema
    stages = _stages.split(record(query, schema), schema, time)
    if stages[-1].routing and sum(bool(stage.routing) for stage in stages) > 1:
        # Only rows that are merged again are in order for the earlier keys too.
        stages.append(_stages.Stage(stages[-1].machine().outputs, []))
    inputs = _stages.prune(stages, hidden=())
    files = parquet.files()
    if time is None:
        parquet.check_order(files)

    folder = target.with_name(f".{target.name}.{uuid.uuid4().hex}.unfinished")
    folder.mkdir(parents=True)
    try:
        check_shared(client, folder)
        job = Job(stages, schema, inputs, time, _SHARDS_PER_THREAD * threads, folder)
        _publish(job, _compute(client, job, files), target)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _compute(client: distributed.Client, job: Job, files: Sequence[File]) -> list[Part]:
    pieces = _pieces(files, _map(client, File.count_rows, [(file,) for file in files]))
    starts = None
    if job.time is not None and pieces:
        rows_per_bucket = ROWS_PER_PIECE * min(1 + job.shards // 8, _MOST_PIECES_PER_BUCKET)
        share = _SAMPLES_PER_BUCKET / rows_per_bucket
        times = pl.concat(_map(client, job.sample_times, [(piece, share) for piece in pieces]))
        starts = (
            times.sort()
            .gather_every(_SAMPLES_PER_BUCKET, _SAMPLES_PER_BUCKET)
            .unique(maintain_order=True)
        )
    written = _map(client, job.scatter, [(piece, starts) for piece in pieces])

    for number, stage in enumerate(job.stages[1:], 1):
        # An engine goes through all buckets of its shard; cross-sections need no earlier bucket.
        tasks: dict[tuple[int, int], dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
        consumed = [part for parts in written for part in parts]
        for bucket, shard, name in consumed:
            tasks[shard, 0 if stage.routing else bucket][bucket].append(name)
        arguments = [
            (number, sorted(buckets.items()), shard) for (shard, _), buckets in tasks.items()
        ]
        written = _map(client, job.advance, arguments)
        for part in consumed:
            (job.folder / part.name).unlink()
    return [part for parts in written for part in parts]


def _map(
    client: distributed.Client, function: Callable[..., T], arguments: Sequence[tuple[Any, ...]]
) -> list[T]:
    futures = [submit(client, function, *each) for each in arguments]
    try:
        if futures:
            # As text, since a notebook may have no widgets.
            address = client.scheduler.address  # type: ignore[union-attr]
            distributed.progress(futures, notebook=False, scheduler=address)  # type: ignore[no-untyped-call]
        return [future.result() for future in futures]
    finally:
        client.cancel(futures)  # type: ignore[no-untyped-call]


def _pieces(files: Sequence[File], counts: Sequence[int]) -> list[Piece]:
    pieces: list[Piece] = []
    rows_before = 0
    for file, count in zip(files, counts, strict=True):
        # A file that is named twice in a row is listed once, with twice its rows.
        for offset in [*range(0, count, ROWS_PER_PIECE)] * file.repeats(count):
            rows = min(ROWS_PER_PIECE, count - offset)
            pieces.append(Piece(len(pieces), file, offset, rows, rows_before))
            rows_before += rows
    return pieces


def _publish(job: Job, parts: Sequence[Part], target: Path) -> None:
    """Names the files in a folder of their own, then renames that, which cannot be half done."""
    finished = job.folder / "finished"
    finished.mkdir()
    for bucket, shard, name in parts:
        (job.folder / name).rename(finished / f"part-{bucket:08}-{shard:06}.parquet")
    if not parts:
        job.stages[-1].machine().outputs.to_frame().write_parquet(finished / "part-empty.parquet")
    if target.exists():
        # This fails, and so loses nothing, if files have appeared there since the start.
        target.rmdir()
    finished.rename(target)


def _new_directory(sink: PathLike) -> Path:
    if "://" in os.fspath(sink):
        raise ValueError(f"`sink` must be a directory on a shared file system, but is {sink!r}")
    target = Path(sink).expanduser().resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise FileExistsError(f"`sink` ({target}) already holds data; remove it, or choose another")
    return target
