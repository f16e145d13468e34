"""Workers and clients are killed at random moments, and no row is lost or counted twice."""

import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import cluster_cases as cases
import numpy as np
import polars as pl
import psutil
import pytest
from table import assert_same_bits

from polars_topn import stream
from polars_topn.distributed import ShardedEngine, run

FEED, QUERY = cases.trades(1200), cases.bars_to_ranks
EXPECTED = stream(FEED, QUERY, time="ts").collect()
# CLUSTER_SEEDS=50 asks for a long run.
SEEDS = range(int(os.environ.get("CLUSTER_SEEDS", "1")))


def write_source(folder):
    (folder / "in").mkdir()
    for number, rows in enumerate(FEED.iter_slices(300)):
        rows.write_parquet(folder / "in" / f"{number}.parquet")
    return folder / "in"


def assert_is_whole(sink):
    assert_same_bits(pl.read_parquet(sink).sort(pl.all()), EXPECTED.sort(pl.all()))


@contextmanager
def killing_a_worker(client, rng):
    """Yields an event that is set once one is dead."""
    victim, is_dead = (
        psutil.Process(rng.choice([*client.run(os.getpid).values()]).item()),
        threading.Event(),
    )
    timer = threading.Timer(rng.uniform(0.05, 0.8), lambda: (victim.kill(), is_dead.set()))
    timer.start()
    try:
        yield is_dead
    finally:
        timer.join()


@pytest.mark.parametrize("seed", SEEDS)
def test_run_when_a_worker_is_killed(client, tmp_path, seed):
    source, runs = write_source(tmp_path), 0
    with killing_a_worker(client, np.random.default_rng(seed)) as is_dead:
        while not (runs and is_dead.is_set()):
            runs += 1
            run(QUERY, source, tmp_path / f"out{runs}", client=client, time="ts")
    assert_is_whole(tmp_path / f"out{runs}")
    assert len([*tmp_path.iterdir()]) == 1 + runs


@pytest.mark.parametrize("seed", SEEDS)
def test_a_sharded_engine_when_a_worker_is_killed(client, tmp_path, seed):
    options = {"client": client, "checkpoints": tmp_path, "time": "ts"}
    results = []
    with killing_a_worker(client, np.random.default_rng(seed)):
        for shards, part in enumerate(FEED.iter_slices(400), 2):
            engine = ShardedEngine(QUERY, FEED.schema, shards=shards, **options)
            results += map(engine.push, part.iter_slices(40))
    assert_same_bits(pl.concat([*results, engine.flush()]), EXPECTED)


PROLOGUE = """
import os, sys, distributed, polars as pl, cluster_cases as cases
from polars_topn.distributed import ShardedEngine, _run, _sharded, run
_run.ROWS_PER_PIECE, _sharded.BATCHES_PER_GENERATION = 170, 3
options = {"client": distributed.Client(sys.argv[1]), "time": "ts"}
feed, query = cases.trades(1200), cases.bars_to_ranks
print("ready", flush=True)
"""
CONSUMER = """
def deliver(results, end):
    results.write_parquet("draft")
    os.replace("draft", f"{end:04}.parquet")

shards = int(sys.argv[2])
engine = ShardedEngine(query, feed.schema, shards=shards, checkpoints="state", **options)
if engine.position:
    deliver(engine.last_results, engine.position)
for start in range(engine.position or 0, feed.height, 40):
    deliver(engine.push(feed.slice(start, 40), position=start + 40), start + 40)
if engine.position == feed.height:
    deliver(engine.flush(position=9999), 9999)
"""


def run_client(client, folder, script, seconds, *arguments):
    """Kills it so long after it has connected, unless that is None."""
    command = [sys.executable, "-c", PROLOGUE + script, client.scheduler.address, *arguments]
    path = os.pathsep.join([str(Path(__file__).parents[n]) for n in (1, 2)])
    environment = os.environ | {"PYTHONPATH": path}
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().strip() == b"ready"
        if seconds is not None:
            time.sleep(seconds)
            process.kill()
        process.communicate(timeout=120)
    assert seconds is not None or process.returncode == 0


@pytest.mark.parametrize("seed", SEEDS)
def test_run_when_the_client_is_killed(client, tmp_path, seed):
    source, sink = write_source(tmp_path), tmp_path / "out"
    seconds = np.random.default_rng(seed).uniform(0, 1.5)
    run_client(client, tmp_path, "run(query, 'in', 'out', **options)", seconds)
    if not sink.exists():
        run(QUERY, source, sink, client=client, time="ts")
    assert_is_whole(sink)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_sharded_engine_when_the_client_is_killed(client, tmp_path, seed):
    rng = np.random.default_rng(seed)
    for seconds in [*rng.uniform(0.1, 1.5, 2), None]:
        run_client(client, tmp_path, CONSUMER, seconds, str(rng.integers(2, 4)))
    assert_same_bits(pl.read_parquet(tmp_path / "*.parquet"), EXPECTED)
