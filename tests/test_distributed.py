"""On a cluster of processes on this machine, results have the bits of `stream`."""

import os
import subprocess
import sys
from pathlib import Path

import factors
import polars as pl
import pytest
from distributed import Client, LocalCluster
from feeding import uneven_cuts
from polars.exceptions import ComputeError

from polars_topn import Engine, _core, stream
from polars_topn.distributed import ShardedEngine, _run, _sharded, run

TICKS = factors.ticks(symbols=12, rounds=150).with_columns(sector=pl.col("symbol").str.len_chars())
close, volume = pl.col("close"), pl.col("volume")


def several_stages(frame):
    return (
        frame.filter(volume > 10)
        .rename({"ts": "at"})
        .with_columns(lot=7, gain=close.pct_change().over("symbol", pl.col("at") // 40))
        .with_columns(z=(pl.col("gain") - pl.col("gain").mean()).over("at"))
        .filter(pl.col("z").fill_null(0) < 5)
        .with_columns(
            best=pl.col("z").topn.mindex(9, 2).over("symbol"), per_lot=close / pl.col("lot")
        )
        .with_columns(total=close.cum_sum().over("sector"), place=close.rank().over("at", "sector"))
        .select("symbol", "z", "best", "per_lot", "total", "place")
    )


QUERIES = [factors.twenty_factors, factors.busiest_minutes, factors.alpha_001, several_stages]


@pytest.fixture(scope="module")
def cluster():
    options = {"processes": True, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def client(cluster, monkeypatch):
    monkeypatch.setattr(_run, "ROWS_PER_PIECE", 170)
    monkeypatch.setattr(_sharded, "BATCHES_PER_GENERATION", 7)
    cluster.wait_for_workers(2, timeout=60)
    return cluster


def write_files(folder, layout):
    folder.mkdir()
    key = pl.col("symbol") if layout == "symbol" else pl.col("ts") // 50
    for number, part in enumerate(
        TICKS.with_columns(key=key).partition_by("key", include_key=False)
    ):
        part.write_parquet(folder / f"{number:02}.parquet")
    return folder / "*.parquet"


def assert_sink_equals_stream(sink, source, query, time="ts"):
    ordered = pl.scan_parquet(source).sort("ts", maintain_order=True)
    expected = stream(ordered, query, time=time).collect().sort("symbol", maintain_order=True)
    found = pl.concat(pl.read_parquet(path) for path in sorted(sink.iterdir()))
    assert found.schema == expected.schema
    assert found.sort("symbol", maintain_order=True).equals(expected)


@pytest.mark.parametrize("layout", ["day", "symbol"])
@pytest.mark.parametrize("query", QUERIES)
def test_run(client, tmp_path, layout, query):
    source = write_files(tmp_path / "in", layout)
    run(query, source, tmp_path / "out", client=client, time="ts")
    assert_sink_equals_stream(tmp_path / "out", source, query)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out"]


def test_run_without_time_keeps_the_order_of_the_files(client, tmp_path):
    source = write_files(tmp_path / "in", "day")
    query = [close.cum_sum().over("symbol"), volume.shift().over("symbol", "sector")]
    run(query, sorted(source.parent.iterdir()), tmp_path / "out", client=client)
    assert_sink_equals_stream(tmp_path / "out", source, query, time=None)


def dying_once(marker):
    """Alpha 1, with a step that kills the first worker that gets halfway."""
    parent = os.getpid()

    def die(times):
        if os.getpid() != parent and len(times) and times.max() > 70 and not marker.exists():
            marker.touch()
            os._exit(1)
        return times

    def query(frame):
        counted = pl.col("ts").cum_max().over("symbol")
        fatal = counted.map_batches(die, return_dtype=pl.Int64, is_elementwise=True)
        return factors.alpha_001(frame.with_columns(close=close + 0 * fatal))

    return query


@pytest.mark.parametrize("layout", ["day", "symbol"])
def test_run_survives_a_lost_worker(client, tmp_path, layout):
    source = write_files(tmp_path / "in", layout)
    run(dying_once(tmp_path / "died"), source, tmp_path / "out", client=client, time="ts")
    assert (tmp_path / "died").exists()
    assert_sink_equals_stream(tmp_path / "out", source, factors.alpha_001)


def test_a_failed_run_leaves_nothing_and_data_is_never_overwritten(client, tmp_path):
    source = write_files(tmp_path / "in", "day")
    overflows = (volume * 2**56).topn.cumsum("close", 99).over("symbol")
    with pytest.raises(ComputeError, match="overflow"):
        run(overflows, source, tmp_path / "out", client=client)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
    with pytest.raises(FileExistsError, match="`sink`"):
        run(factors.one_factor, source, tmp_path / "in", client=client)
    with pytest.raises(FileNotFoundError, match="`source`"):
        run(factors.one_factor, tmp_path / "*.none", tmp_path / "out", client=client)


def test_a_run_of_no_rows_has_a_schema(client, tmp_path):
    TICKS.clear().write_parquet(tmp_path / "in.parquet")
    run(factors.alpha_001, tmp_path / "in.parquet", tmp_path / "out", client=client, time="ts")
    assert pl.read_parquet(tmp_path / "out").columns == ["ts", "symbol", "alpha"]


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        (close.cum_sum(), "no key"),
        (close + 1, "no key"),
        ([close.shift().over("symbol"), volume.shift().over("sector")], "no column in common"),
        ([close.shift().over("symbol"), volume.rank().over("ts")], "no column in common"),
    ],
)
def test_a_query_that_cannot_be_split_is_refused(client, tmp_path, query, reason):
    with pytest.raises(ValueError, match=reason):
        ShardedEngine(query, TICKS.schema, client=client, shards=2, checkpoints=tmp_path, time="ts")


def sharded(query, client, folder, shards=3):
    return ShardedEngine(
        query, TICKS.schema, client=client, shards=shards, checkpoints=folder, time="ts"
    )


@pytest.mark.parametrize("query", QUERIES)
def test_each_push_equals_that_of_one_engine_across_clients(client, tmp_path, query):
    engine, single = sharded(query, client, tmp_path), Engine(query, TICKS.schema, time="ts")
    for each in (engine, single):
        each.warm_up(TICKS.head(1200).lazy())
    for number, end in enumerate(
        [*(1200 + cut for cut in uneven_cuts(600, seed=4)[:24]), TICKS.height]
    ):
        if number % 10 == 9:
            old, engine = engine, sharded(query, client, tmp_path)
            with pytest.raises(RuntimeError, match="taken over"):
                old.flush()
        batch = TICKS[engine.rows_seen : end]
        assert engine.push(batch).equals(single.push(batch))
    assert engine.flush().equals(single.flush())
    assert engine.rows_seen == TICKS.height
    engine.close()


def test_a_lost_worker_loses_no_row(client, tmp_path):
    engine = sharded(dying_once(tmp_path / "died"), client, tmp_path / "state")
    results = [engine.push(batch) for batch in TICKS.iter_slices(95)]
    assert (tmp_path / "died").exists()
    assert pl.concat([*results, engine.flush()]).equals(
        stream(TICKS, factors.alpha_001, time="ts").collect()
    )


@pytest.mark.parametrize("method", ["push", "warm_up"])
@pytest.mark.parametrize("resumes", [False, True])
def test_a_batch_that_one_shard_refuses_changes_no_shard(client, tmp_path, method, resumes):
    query = volume.topn.msum("close", 3, 3).over("symbol")
    engine = sharded(query, client, tmp_path)
    first = engine.push(TICKS.head(24))
    huge = pl.when(pl.col("symbol") == "A5").then(2**62).otherwise(volume).alias("volume")
    for bad, message in [(TICKS[24:48].with_columns(huge), "overflow"), (TICKS[:1], "late")]:
        with pytest.raises(ComputeError, match=message):
            getattr(engine, method)(bad)
    assert engine.rows_seen == 24
    engine = sharded(query, client, tmp_path) if resumes else engine
    assert pl.concat([first, engine.push(TICKS[24:])]).equals(stream(TICKS, query).collect())


def test_checkpoints_of_other_settings_are_refused(client, tmp_path):
    sharded(factors.one_factor, client, tmp_path).push(TICKS.head(5))
    with pytest.raises(ValueError, match="different `shards`"):
        sharded(factors.one_factor, client, tmp_path, shards=2)
    with pytest.raises(ValueError, match="different `query`"):
        sharded(factors.busiest_minutes, client, tmp_path)
    assert sharded(factors.one_factor, client, tmp_path).rows_seen == 5


def test_the_shard_of_a_key_never_changes():
    keys = [pl.Series(["IBM", "BAC", None, "AIG"]), pl.Series([1, 2, 3, None], dtype=pl.Int8)]
    assert _core.shards(keys, 1000).to_list() == [796, 451, 259, 552]


def test_without_dask_the_error_names_the_extra():
    script = "import sys, polars_topn; sys.modules['distributed'] = None; polars_topn.distributed"
    outcome = subprocess.run(
        [sys.executable, "-c", script],
        capture_output=True,
        text=True,
        cwd=Path(__file__).parent.parent,
    )
    assert "polars-topn[dask]" in outcome.stderr
