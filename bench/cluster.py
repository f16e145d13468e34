"""`run` and `ShardedEngine`, on worker processes of this machine with one thread each."""

from __future__ import annotations

import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import factors
import numpy as np
import polars as pl
from distributed import Client, LocalCluster
from measure import Table, seconds

from polars_topn import Engine, stream
from polars_topn.distributed import ShardedEngine, run

FILES, SYMBOLS, ROUNDS_PER_FILE = 25, 500, 4000
ROWS = FILES * SYMBOLS * ROUNDS_PER_FILE


@contextmanager
def workers(count: int) -> Iterator[Client]:
    options = {"processes": True, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=count, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def fingerprint(source: Path) -> int:
    return pl.scan_parquet(source).select(pl.struct(pl.all()).hash().bitwise_xor()).collect().item()


def batch(folder: Path) -> Table:
    source = folder / "in"
    source.mkdir()
    day = factors.ticks(SYMBOLS, ROUNDS_PER_FILE).select("ts", "symbol", "close", "volume")
    for number in range(FILES):
        shifted = day.with_columns(
            pl.col("ts") + number * ROUNDS_PER_FILE, pl.col("close").shuffle(number)
        )
        shifted.write_parquet(source / f"{number:02}.parquet")

    plain = stream(pl.scan_parquet(source), factors.busiest_minutes, time="ts")
    times = seconds({"`stream`": partial(plain.sink_parquet, folder / "plain.parquet")}, 1)
    for count in (1, 2):
        with workers(count) as client:
            client.run(exec, "import polars_topn.distributed")
            work = partial(
                run, factors.busiest_minutes, source, folder / "out", client=client, time="ts"
            )
            times |= seconds({f"{count} worker{'s' * (count > 1)}": work}, 1)
        assert fingerprint(folder / "out") == fingerprint(folder / "plain.parquet")
        shutil.rmtree(folder / "out")

    plain_time, one, two = times.values()
    table = [
        {"": name, "seconds": time, "times `stream`": time / plain_time, "speed-up": one / time}
        for name, time in times.items()
    ]
    # Each worker is taken to be as fast as each of the two here.
    return [
        *table,
        {"": "model: 10 billion rows, 64 workers", "seconds": 2 * two / ROWS * 1e10 / 64},
    ]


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
    "cluster_batch": partial(in_new_folder, batch),
    "cluster_live": partial(in_new_folder, live),
}
