"""On a cluster of processes on this machine, results have the bits of `stream`."""

import os
import runpy
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import factors
import polars as pl
import pytest
from distributed import Client, LocalCluster
from feeding import uneven_cuts
from polars.exceptions import ComputeError, PanicException, PolarsError
from table import assert_same_bits

from polars_topn import Engine, _core, stream
from polars_topn.distributed import ShardedEngine, _run, _sharded, run
from polars_topn.distributed._checkpoints import Generation
from polars_topn.distributed._head import Head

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


TOTAL = volume.cum_sum().over("symbol").alias("total")
FEW = TICKS.head(48).select("ts", "symbol", "volume")


def write_tree(folder, files):
    for name, frame in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        frame.write_parquet(folder / name)


@pytest.mark.parametrize(
    "source",
    [
        "nested",
        "hive",
        "hive/day=2024-01-02",
        "hive/**/*.parquet",
        "stored",
        ["hive"],
        "in[1]",
        ["nested/z.parquet", "nested/z.parquet", "nested/b"],
        ["p/10.parquet", "p/2.parquet"],
    ],
    ids=str,
)
def test_run_reads_what_polars_reads(client, tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    a, b, c = FEW.iter_slices(16)
    files = {
        "nested/a.parquet": a,
        "nested/b/c/d.parquet": b,
        "nested/b/empty.parquet": a.clear(),
        "nested/z.parquet": c,
        "hive/day=2024-01-01/venue=a%2Fb/0.parquet": a,
        "hive/day=2024-01-02/venue=__HIVE_DEFAULT_PARTITION__/0.parquet": b,
        "hive/day=2024-01-02/venue=c/0.parquet": c,
        "in[1]/0.parquet": a,
        "p/10.parquet": a,
        "p/2.parquet": b,
    }
    write_tree(tmp_path, files)
    (tmp_path / "nested" / "_SUCCESS").touch()
    FEW.write_parquet("stored", partition_by="ts")
    run(TOTAL, source, "out", client=client)
    expected = pl.scan_parquet(source).with_columns(TOTAL).collect()
    found = pl.read_parquet("out")
    assert_same_bits(*(each.sort("symbol", maintain_order=True) for each in (found, expected)))


def test_hive_folders_can_be_the_key_and_the_time(client, tmp_path):
    files = {f"in/k={k}/t={t}/0.parquet": pl.select(v=t) for k in "ab" for t in (2, 10)}
    write_tree(tmp_path, files)
    query = pl.col("v").cum_sum().over("k")
    run(query, tmp_path / "in", tmp_path / "out", client=client, time="t")
    found = pl.read_parquet(tmp_path / "out").sort("k", "t").rows()
    assert found == [(2, "a", 2), (12, "a", 10), (2, "b", 2), (12, "b", 10)]
    with pytest.raises(ValueError, match=r"ambiguous.*`time`"):
        run(query, tmp_path / "in", tmp_path / "other", client=client)


@pytest.mark.parametrize("pattern", ["", "part.*.parquet"])
def test_names_whose_order_is_ambiguous_are_refused(client, tmp_path, pattern):
    write_tree(tmp_path, {"in/part.2.parquet": FEW[:24], "in/part.10.parquet": FEW[24:]})
    with pytest.raises(ValueError, match=r"ambiguous.*part\.10.*part\.2"):
        run(TOTAL, tmp_path / "in" / pattern, tmp_path / "out", client=client)


@pytest.mark.parametrize(
    "later",
    [FEW.with_columns(extra=1), FEW.drop("volume"), FEW.cast({"volume": pl.Int32})],
    ids=["extra", "missing", "type"],
)
def test_run_refuses_what_polars_refuses(client, tmp_path, later):
    write_tree(tmp_path, {"in/1.parquet": FEW, "in/2.parquet": later})
    with pytest.raises(PolarsError) as expected:
        pl.scan_parquet(tmp_path / "in").collect()
    with pytest.raises(expected.type, match=str(expected.value)[:25]):
        run(TOTAL, tmp_path / "in", tmp_path / "out", client=client)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_paths_with_a_tilde_or_brackets(client, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_tree(tmp_path, {"in[1].parquet": FEW})
    run(TOTAL, "~/in[1].parquet", "~/out[1]/a=b", client=client)
    parts = (tmp_path / "out[1]" / "a=b").iterdir()
    assert sum(pl.read_parquet(part.read_bytes()).height for part in parts) == FEW.height
    sharded(TOTAL, client, "~/state[1]").push(TICKS[:5])
    assert sharded(TOTAL, client, tmp_path / "state[1]").rows_seen == 5


def test_in_a_notebook_with_a_client_that_is_not_the_default(client, tmp_path):
    script = f"""
import sys, distributed, polars as pl
from polars_topn.distributed import ShardedEngine, run
sys.modules["ipywidgets"] = None
sys.modules["distributed.diagnostics.progressbar"].is_kernel = lambda: True
rows, query = pl.select(k=1, x=2), pl.col("x").cum_sum().over("k")
rows.write_parquet("in.parquet")
with distributed.Client({client.scheduler.address!r}, set_as_default=False) as client:
    run(query, "in.parquet", "out", client=client)
    engine = ShardedEngine(query, rows.schema, client=client, shards=2, checkpoints="state")
    assert engine.push(rows).equals(pl.read_parquet("out"))
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, timeout=120)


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
    live = sharded(factors.one_factor, client, tmp_path)
    live.push(TICKS.head(5))
    with pytest.raises(ValueError, match="different `shards`"):
        sharded(factors.one_factor, client, tmp_path, shards=2)
    with pytest.raises(ValueError, match="different `query`"):
        sharded(factors.busiest_minutes, client, tmp_path)
    live.push(TICKS[5:9])
    assert sharded(factors.one_factor, client, tmp_path).rows_seen == 9


def assert_goes_on_from(engine, row):
    assert engine.rows_seen == row
    assert_same_bits(engine.push(TICKS[row:]), TICKS.with_columns(TOTAL)[row:])


@pytest.mark.parametrize("pushes", [1, 7, 10])
def test_a_takeover_has_every_row_that_a_pushing_engine_accepted(client, tmp_path, pushes):
    old, has_pushed = sharded(TOTAL, client, tmp_path), threading.Semaphore(0)

    def feed():
        for row in TICKS.iter_slices(1):
            old.push(row)
            has_pushed.release()

    with ThreadPoolExecutor(1) as pool:
        feeding = pool.submit(feed)
        assert all(has_pushed.acquire(timeout=60) for _ in range(pushes))
        new = sharded(TOTAL, client, tmp_path)
        with pytest.raises(RuntimeError, match="taken over"):
            feeding.result()
    assert_goes_on_from(new, old.rows_seen)


def at_first_call(monkeypatch, owner, name, action, *, after=False):
    original = getattr(owner, name)

    def interposed(*arguments):
        monkeypatch.setattr(owner, name, original)
        result = original(*arguments) if after else None
        action()
        return result if after else original(*arguments)

    monkeypatch.setattr(owner, name, interposed)


MOMENTS = [(Generation, "create"), (Generation, "write"), (Generation, "others"), (Head, "move")]


@pytest.mark.parametrize(("owner", "name"), [*MOMENTS, (Generation, "settings")])
@pytest.mark.parametrize("method", ["push", "warm_up"])
def test_the_old_engine_acts_during_a_takeover(client, tmp_path, monkeypatch, owner, name, method):
    old = sharded(TOTAL, client, tmp_path)
    old.push(TICKS[:24])

    def act():
        with suppress(RuntimeError):
            getattr(old, method)(TICKS[24:48])
        old.close()

    at_first_call(monkeypatch, owner, name, act)
    new = sharded(TOTAL, client, tmp_path)
    # Settings are read before the old engine is stopped.
    assert new.rows_seen == old.rows_seen == (48 if name == "settings" else 24)
    assert_goes_on_from(sharded(TOTAL, client, tmp_path), new.rows_seen)
    assert len(list(tmp_path.glob("generation-*"))) == 1


@pytest.mark.parametrize(("owner", "name"), MOMENTS)
@pytest.mark.parametrize("after", [False, True])
def test_a_takeover_during_a_checkpoint(client, tmp_path, monkeypatch, owner, name, after):
    old, new = sharded(TOTAL, client, tmp_path), []
    old.push(TICKS[:24])
    at_first_call(
        monkeypatch, owner, name, lambda: new.append(sharded(TOTAL, client, tmp_path)), after=after
    )
    with suppress(RuntimeError):
        old.warm_up(TICKS[24:48])
    old.close()
    assert old.rows_seen == (48 if (name, after) == ("move", True) else 24)
    assert_goes_on_from(new[0], old.rows_seen)


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize(("owner", "name"), [(Generation, "write"), (Head, "move")])
@pytest.mark.parametrize("method", ["push", "warm_up", "takeover"])
@pytest.mark.parametrize("resumes", [False, True])
def test_ctrl_c_changes_nothing(client, tmp_path, monkeypatch, owner, name, method, resumes):
    engine = sharded(TOTAL, client, tmp_path)
    engine.push(TICKS[:24])
    call = getattr(engine, method, lambda _: sharded(TOTAL, client, tmp_path))
    at_first_call(monkeypatch, owner, name, interrupt, after=True)
    with pytest.raises(KeyboardInterrupt):
        call(TICKS[24:48])
    assert_goes_on_from(sharded(TOTAL, client, tmp_path) if resumes else engine, 24)


def test_a_history_that_dies_changes_nothing(client, tmp_path):
    engine = sharded(TOTAL, client, tmp_path)
    panics = pl.when(close < 0).then(close).rolling_mean(2, weights=[1, 2])
    with pytest.raises((ComputeError, PanicException)):
        engine.warm_up(TICKS.lazy().with_columns(close=panics))
    assert_goes_on_from(engine, 0)


def test_warm_up_is_refused_while_rows_are_held(client, tmp_path):
    engine = sharded(volume.rank().over("ts"), client, tmp_path)
    engine.push(TICKS[:12])
    with pytest.raises(ValueError, match="`flush`"):
        engine.warm_up(TICKS[12:24])
    assert engine.flush().height == 12
    engine.warm_up(TICKS[12:24])
    assert engine.rows_seen == 24


@pytest.mark.parametrize("lost", ["head", "generation-*"])
def test_checkpoints_that_have_lost_files_are_refused(client, tmp_path, lost):
    sharded(TOTAL, client, tmp_path).push(TICKS[:24])
    shutil.rmtree(next(tmp_path.glob(lost)))
    with pytest.raises(ValueError, match="lost files"):
        sharded(TOTAL, client, tmp_path)


def test_checkpoints_of_format_1(client, tmp_path):
    stored = Path(__file__).parent / "data" / "stored_v1"
    made = runpy.run_path(stored / "queries.py")
    query, feed, cut = made["QUERIES"]["stages"], made["FEED"], made["CUT"]
    options = {"client": client, "checkpoints": tmp_path, "time": "ts"}
    shutil.copytree(stored / "checkpoints", tmp_path, dirs_exist_ok=True)
    with pytest.raises(ValueError, match="different `shards`"):
        ShardedEngine(query, feed.schema, shards=2, **options)
    single = Engine(query, feed.schema, time="ts")
    single.push(feed[:cut])
    for rows in (feed[cut:900], feed[900:]):
        engine = ShardedEngine(query, feed.schema, shards=3, **options)
        assert engine.rows_seen == single.rows_seen
        assert_same_bits(engine.push(rows), single.push(rows))


def test_checkpoints_of_format_2(client, tmp_path):
    data = Path(__file__).parent / "data"
    made = runpy.run_path(data / "stored_v1" / "queries.py")
    query = runpy.run_path(data / "checkpoint_queries.py")["changing_keys"]
    feed, cut = made["FEED"], made["CUT"]
    shutil.copytree(data / "stored_v2" / "checkpoints", tmp_path, dirs_exist_ok=True)
    single = Engine(query, feed.schema, time="ts")
    single.push(feed[:cut])
    for rows in (feed[cut:900], feed[900:]):
        engine = ShardedEngine(
            query, feed.schema, client=client, shards=3, checkpoints=tmp_path, time="ts"
        )
        assert engine.rows_seen == single.rows_seen
        assert_same_bits(engine.push(rows), single.push(rows))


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
