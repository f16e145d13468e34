"""Operating an engine: sections, refusals, keys and rows."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import factors
import polars as pl
import pytest
from feeding import feed, in_batch, snapshot, uneven_cuts
from polars.exceptions import ComputeError, PolarsError, SchemaError
from polars.testing import assert_frame_equal
from table import assert_same_bits, call, sample

from polars_topn import Engine, replay, stream

x = pl.col("x")
SCHEMA = {"t": pl.Int64, "k": pl.String, "x": pl.Int64}


def rows(*records):
    return pl.DataFrame(records, schema=SCHEMA, orient="row")


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        (x.shift(-1), r"shift.*future rows"),
        (x.diff(-2), "future rows"),
        (x.shift(fill_value=x.first()), "must be literals"),
        (x.rolling_mean(3, center=True), r"rolling_mean.*future rows"),
        (x.cum_sum(reverse=True), "future rows"),
        (x - x.mean(), r"mean\(\)` cannot run live: it needs the whole column"),
        (x.mean().over("group"), "whole column"),
        (pl.len().over("group"), "whole column"),
        (x.rank().over("time"), "whole column"),
        (call("avg").over("group"), r"topn.avg.*whole group"),
        (x.map_batches(lambda column: column, return_dtype=pl.Float64), "may look at other rows"),
        (x.cast(pl.String).str.to_date(), "give the format"),
        (x.first().cum_sum(), "one value"),
        (x.cast(pl.dtype_of("by")), "name the type"),
        (x.shift().over("group", mapping_strategy="join"), "changes the rows"),
        (pl.lit(pl.Series([1, 2])), "fixed length"),
        (lambda frame: frame.sort("x"), "`sort` cannot run live"),
        (lambda frame: frame.select(x.first()), "one row for the whole feed"),
    ],
)
def test_what_cannot_run_live_is_refused_when_built(query, reason):
    with pytest.raises(ValueError, match=reason):
        Engine(query, sample().schema)


def test_the_limit_on_depth():
    def nested(depth):
        expr = x
        for level in range(depth):
            expr = expr.shift(level % 2) if level % 3 else expr + 1
        return expr

    frame = sample(200)
    assert feed(frame, nested(145), [9], reload_at=[9]).equals(in_batch(frame, nested(145)))
    doubled = x
    for _ in range(40):
        doubled = doubled + doubled
    for query in (nested(200), doubled):
        with pytest.raises(ValueError, match="over 150 operations deep"):
            Engine(query, frame.schema)
    with pytest.raises(ValueError, match="about 30 operations deep"):
        Engine(nested(100).over("time"), frame.schema, time="time")


def test_shared_parts_are_computed_once():
    schema = factors.ticks(1, 1).schema
    assert "4 accumulators" in Engine(factors.one_factor, schema).explain()
    text = Engine(factors.many_topn, schema).explain()
    assert (text.count("history of"), text.count("order by")) == (3, 6)


def test_a_section_is_held_until_it_closes():
    engine = Engine(x.sum().over("t"), SCHEMA, time="t", section_size=3)
    assert engine.push(rows((1, "a", 1), (1, "b", 2))).is_empty()
    assert engine.push(rows((2, "a", 4)))["x"].to_list() == [3, 3]
    assert engine.push_row({"t": 2, "k": "b", "x": 8}) == []
    assert [row["x"] for row in engine.push_row({"t": 2, "k": "c", "x": 16})] == [28] * 3
    with pytest.raises(ComputeError, match=r"position 5.*section has closed"):
        engine.push(rows((2, "d", 1)))
    assert engine.push(rows((3, "a", 5))).is_empty()
    assert engine.flush().rows() == [(3, "a", 5)]
    with pytest.raises(ComputeError, match="late"):
        engine.push(rows((3, "b", 1)))


def test_sections_feed_steps_per_key_with_the_same_bits_for_any_split():
    def query(frame):
        close = pl.col("close")
        return (
            frame.filter(pl.col("volume") > 20)
            .rename({"ts": "at"})
            .with_columns(
                z=((close - close.mean()) / close.std()).over("at"),
                share=(close / close.sum() / 7).over("at", pl.col("volume") % 2),
                best=close.topn.avg("volume", 3).over("at"),
                spread=close.filter(close > 50).var(ddof=0).over("at"),
            )
            .with_columns(pl.col("z").rolling_mean(3).over("symbol"))
        )

    frame = factors.ticks(symbols=150, rounds=8)
    whole, cuts = stream(frame, query, time="ts").collect(), uneven_cuts(frame.height)
    assert_frame_equal(whole, in_batch(frame, query), rel_tol=1e-10)
    assert_same_bits(feed(frame, query, cuts, reload_at=cuts[::9], time="ts"), whole)


def test_warm_up_builds_state_and_closes_its_last_section():
    frame = factors.ticks(symbols=4, rounds=40)
    engine = Engine(factors.alpha_001, frame.schema, time="ts")
    assert engine.warm_up(frame.head(120).lazy()) is None
    assert engine.rows_seen == 120
    found = pl.concat([engine.push(frame.tail(40)), engine.flush()])
    assert found.equals(stream(frame, factors.alpha_001, time="ts").collect().tail(40))


def fragile(frame):
    return (
        frame.with_columns(total=x.rolling_sum(3).over("k"), best=x.topn.msum("t", 2, 2).over("k"))
        .with_columns(rank=x.rank().over("t"))
        .with_columns(small=(x % 1000).cast(pl.Int8).cum_sum().over("k"))
    )


@pytest.mark.parametrize(
    ("bad", "error", "message"),
    [
        (
            rows((50, "new", 1), (49, "a", 1)),
            ComputeError,
            "steps back at position .*from 50 to 49",
        ),
        (rows((50, "new", 1), (None, "a", 1)), ComputeError, "is null"),
        (rows((50, "new", 2**62), (51, "new", 2**62)), ComputeError, "overflow.*position 1"),
        (rows((50, "new", 500), (51, "a", 1)), PolarsError, "i8"),
        (rows((50, "a", 1)).drop("k"), SchemaError, r"needs the columns \['k'\]"),
        (
            rows((50, "a", 1)).with_columns(x=0.5),
            SchemaError,
            "'x' must have type Int64.*would change",
        ),
        (rows((50, "a", 1)).cast({"x": pl.String}), SchemaError, "does not convert"),
    ],
)
@pytest.mark.parametrize("method", ["push", "warm_up"])
def test_a_refused_batch_leaves_no_trace(bad, error, message, method):
    good = rows(*((row // 100, "abc"[row % 3], row % 50) for row in range(4000)))
    ends = [good.slice(3500, 30), good.slice(3530)] if method == "push" else [good.slice(3500)]
    engine, twin = (Engine(fragile, SCHEMA, time="t") for _ in range(2))
    for batch in [*good.head(3500).iter_slices(700), *ends]:
        assert engine.push(batch).equals(twin.push(batch))
        for either in (engine, twin):
            either.forget(pl.DataFrame({"k": ["b"]}))
            if method == "warm_up":
                either.flush()
        before = snapshot(engine)
        with pytest.raises(error, match=message):
            getattr(engine, method)(bad)
        assert snapshot(engine) == before == snapshot(twin)


def test_times_and_order_are_checked_for_each_key():
    engine = Engine(x.topn.tmsum("t", "x", 5, 2).over("k"), SCHEMA)
    engine.push(rows((5, "a", 1), (1, "b", 1)))
    with pytest.raises(ComputeError, match=r"tmsum.*position 1 of its group, from 5 to 4"):
        engine.push(rows((4, "a", 1)))
    for order in (
        {"order_by": "t"},
        {"order_by": ["k", "t"]},
        {"order_by": -pl.col("t"), "descending": True},
    ):
        engine = Engine(x.cum_sum().over("k", **order), SCHEMA)
        assert engine.push(rows((5, "a", 1), (1, "b", 2), (5, "a", 4)))["x"].to_list() == [1, 2, 5]
        with pytest.raises(ComputeError, match=r"`order_by`.*steps back"):
            engine.push(rows((4, "a", 1)))


def test_columns_in_any_order_extra_or_cast_without_loss():
    frame = rows((1, "a", 3), (2, None, None))
    loose = frame.select(
        x.cast(pl.Float32), pl.col("k").cast(pl.Categorical), pl.col("t").cast(pl.UInt8)
    )
    loose = loose.with_columns(pl.Series("extra", [object(), object()], dtype=pl.Object))
    query = x.cum_sum().over("k")
    assert Engine(query, SCHEMA).push(loose).equals(in_batch(frame, query))


def test_forget():
    query = [
        x.cum_sum().over("k").alias("by key"),
        x.cum_sum().over("k", pl.col("t") // 10).alias("by decade"),
    ]
    engine = Engine([*query, x.cum_sum().alias("overall")], SCHEMA)
    both = rows((1, "a", 1), (1, "b", 1))
    engine.push(both)
    engine.forget(pl.DataFrame({"k": ["a", "unknown"]}))
    assert engine.push(both).drop(SCHEMA).rows() == [(1, 1, 3), (2, 2, 4)]
    with pytest.raises(ValueError, match="the query's keys are"):
        engine.forget(pl.DataFrame({"symbol": ["a"]}))


def test_the_room_of_forgotten_keys_is_used_again():
    engine, sizes = Engine(x.topn.mavg("x", 50, 3).over("k"), SCHEMA), []
    for lot in range(10, 40):
        batch = pl.select(t=0, k=pl.format(f"a long key {lot} of {{}}", pl.int_range(500)), x=1)
        engine.push(batch)
        sizes.append(len(snapshot(engine)))
        engine.forget(batch.select("k"))
    assert max(sizes) <= sizes[0] + 8


def test_past_days_are_freed():
    query = x.cum_sum().over("k", pl.col("t").dt.truncate("1d"))
    engine, sizes = Engine(query, SCHEMA | {"t": pl.Datetime("ms")}, time="t"), []
    for day in range(30):
        engine.push(
            pl.select(
                t=datetime(2024, 1, 1) + timedelta(day), k=pl.int_range(200).cast(pl.String), x=1
            )
        )
        sizes.append(len(snapshot(engine)))
    assert max(sizes) < sizes[3] * 1.01


def test_two_threads():
    engine = Engine(x.cum_sum().map_elements(lambda n: n, return_dtype=pl.Int64), SCHEMA)
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(
            lambda _: engine.push(rows((1, "a", 1), (1, "a", 1)))["x"].to_list(), range(300)
        )
    assert sorted(results) == [[count, count + 1] for count in range(1, 600, 2)]


def test_replay():
    frame = pl.select(t=(pl.int_range(300_000) // 70_000 * 100).cast(pl.Duration("ms")))
    assert [len(batch) for batch in replay(frame.lazy(), "t")] == [70_000] * 4 + [20_000]
    assert list(replay(frame.clear(), "t")) == []
    start = time.monotonic()
    assert pl.concat(replay(frame, "t", speed=4)).equals(frame)
    assert time.monotonic() - start >= 0.1
    with pytest.raises(ComputeError, match="steps back"):
        list(replay(frame.reverse(), "t"))
    with pytest.raises(ValueError, match="`speed`"):
        replay(frame, "t", speed=0)
