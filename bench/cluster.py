"""`run` and `ShardedEngine`, on worker processes of this machine with one thread each."""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from unittest.mock import patch

import factors
import numpy as np
import polars as pl
import psutil
from distributed import Client, LocalCluster
from measure import Table, seconds

from polars_topn import Engine, stream
from polars_topn.distributed import ShardedEngine, _run, _sink, run

SYMBOLS, FILES, REPEATS = 500, 20, 4
MODEL_ROWS, MODEL_WORKERS = 10**10, 64


@contextmanager
def workers(count: int) -> Iterator[Client]:
    options = {"processes": True, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=count, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        client.run(exec, "import polars_topn.distributed")
        yield client


def hold_to(cores: set[int]) -> None:
    for thread in psutil.Process().threads():
        with suppress(ProcessLookupError):
            os.sched_setaffinity(thread.id, cores)


def fingerprint(source: Path) -> int:
    return pl.scan_parquet(source).select(pl.struct(pl.all()).hash().bitwise_xor()).collect().item()


def write_sources(folder: Path, rows: int, columns: list[str]) -> None:
    """The same rows as a file for each stretch of time, and as a file for each set of symbols."""
    rounds = rows // FILES // SYMBOLS
    day = factors.ticks(SYMBOLS, rounds).select("ts", "symbol", *columns)
    for name in ("days", "symbols"):
        (folder / name).mkdir()
    for number in range(FILES):
        shifted = day.with_columns(pl.col("ts") + number * rounds, pl.col("close").shuffle(number))
        shifted.write_parquet(folder / "days" / f"{number:02}.parquet")
    group = pl.col("symbol").str.slice(1).cast(int) % FILES
    for (number,), own in pl.read_parquet(folder / "days").group_by(group):
        own.write_parquet(folder / "symbols" / f"{number:02}.parquet")


def batch(name: str, rows: int, columns: list[str], folder: Path) -> Table:
    query, sinks = getattr(factors, name), (folder / f"out{number}" for number in range(99))
    write_sources(folder, rows, columns)

    def streamed(level: int | None = _sink.ZSTD_LEVEL) -> None:
        plain = stream(pl.scan_parquet(folder / "days"), query, time="ts")
        plain.sink_parquet(next(sinks) / "all.parquet", compression_level=level, mkdir=True)

    def on_one_core() -> None:
        """Even with one thread, Polars reads and writes beside the engine, on a second core."""
        cores = os.sched_getaffinity(0)
        hold_to({min(cores)})
        streamed()
        hold_to(cores)

    def on_cluster(source: str, most_reads: float = _run.MOST_READS) -> None:
        with patch.object(_run, "MOST_READS", most_reads):
            run(query, folder / source, next(sinks), client=client, time="ts")

    with workers(2) as client:
        work = {
            "`stream`, one thread, default sink": partial(streamed, None),
            "`stream`, with `run`'s zstd level": streamed,
            "the same, held to one core": on_one_core,
            "2 workers, files by day": partial(on_cluster, "days"),
            "2 workers, files by symbol": partial(on_cluster, "symbols"),
            # What a cluster of more than four threads does with files by day.
            "2 workers, through scratch": partial(on_cluster, "days", 0),
        }
        rounds = []
        for _ in range(REPEATS):
            rounds.append(seconds(work, 1))
            written = list(folder.glob("out*"))
            assert len(rounds) > 1 or len({*map(fingerprint, written)}) == 1
            for sink in written:
                shutil.rmtree(sink)
    times = {way: min(each[way] for each in rounds) for way in work}
    default, _, one_core, *_ = times.values()
    table: Table = [
        {
            "": way,
            "seconds": own,
            "over the default": default / own,
            "over one core": one_core / own,
        }
        for way, own in times.items()
    ]
    for row in table[4:]:
        # Each worker is taken to be as fast as each of the two here.
        row["model, seconds"] = 2 * row["seconds"] / rows * MODEL_ROWS / MODEL_WORKERS
    return table


def live(folder: Path) -> Table:
    ticks, query = factors.ticks(4000, 400), factors.twenty_factors
    history, rounds = ticks.head(400_000), list(ticks.slice(400_000).iter_slices(4000))
    table, last = [], []
    with workers(2) as client:
        engines = {
            "`Engine`": Engine(query, ticks.schema),
            "`ShardedEngine`, 2 shards": ShardedEngine(
                query, ticks.schema, client=client, shards=2, checkpoints=folder / "state"
            ),
        }
        for name, engine in engines.items():
            engine.warm_up(history)
            moments = [time.perf_counter()]
            for rows in rounds:
                results = engine.push(rows)
                moments.append(time.perf_counter())
            last.append(results)
            median, p99 = np.percentile(np.diff(moments) * 1e3, [50, 99])
            table.append({"": name, "median": median, "p99": p99})
    assert last[0].equals(last[1])
    return table


def in_new_folder(table: Callable[[Path], Table]) -> Table:
    with tempfile.TemporaryDirectory() as folder:
        return table(Path(folder))


TABLES = {
    "cluster_batch": partial(
        in_new_folder, partial(batch, "busiest_minutes", 50_000_000, ["close", "volume"])
    ),
    "cluster_wide": partial(
        in_new_folder, partial(batch, "many_topn", 2_000_000, ["close", "value"])
    ),
    "cluster_live": partial(in_new_folder, live),
}
