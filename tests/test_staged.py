"""`staged` against the same steps written by hand."""

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from distributed import Client, LocalCluster
from feeding import feed, in_batch
from polars import col
from polars.testing import assert_frame_equal
from table import assert_same_bits

from polars_topn import Engine, staged, stream, topn
from polars_topn.distributed import ShardedEngine, run

rng = np.random.default_rng(0)
FRAME = pl.DataFrame(
    {
        "ts": np.arange(180) // 6,
        "symbol": list("abcdef") * 30,
        "sector": list("uuvvvu") * 30,
        "x": rng.normal(size=180),
        "y": rng.normal(size=180),
    }
)
x, y, a, b = map(col, "xyab")
change = x.diff().over("symbol")
SMOOTH_RANK = change.rank().over("ts").rolling_mean(5).over("symbol")


def by_hand(*steps):
    """Each step gives columns by name, and "a" and "b" are temporary."""

    def query(frame):
        for step in steps:
            frame = frame.with_columns(**step)
        return frame.drop("a", "b", strict=False)

    return query


RANKED = [{"a": change}, {"a": a.rank().over("ts")}]
CASES = {
    "three levels": (
        staged(SMOOTH_RANK),
        by_hand(*RANKED, {"x": a.rolling_mean(5).over("symbol")}),
    ),
    "outputs read the inputs, not each other": (
        staged(x=change.rank().over("ts"), z=x + y.mean().over("ts"), w=change, one=1, copy="x"),
        by_hand(
            *RANKED,
            {"b": y.mean().over("ts")},
            {"x": a, "z": x + b, "w": change, "one": 1, "copy": x},
        ),
    ),
    "TopN": (
        staged(z=topn(topn(y).mavg(x, 4, 2).over("symbol")).avg(change, 2).over("ts", "sector")),
        by_hand(
            {"a": change, "b": topn(y).mavg(x, 4, 2).over("symbol")},
            {"z": topn(b).avg(a, 2).over("ts", "sector")},
        ),
    ),
    "windows in keys and in the order": (
        staged(z=y.cum_sum().over("ts", change > 0, order_by=[y.shift().over("symbol"), x])),
        by_hand(
            {"a": change, "b": y.shift().over("symbol")},
            {"z": y.cum_sum().over("ts", a > 0, order_by=[b, x])},
        ),
    ),
    "selectors": (
        staged(cs.float().diff().over("symbol").rank().over("ts").name.suffix("_r"), -cs.float()),
        by_hand(
            {"a": change, "b": y.diff().over("symbol")},
            {"x_r": a.rank().over("ts"), "y_r": b.rank().over("ts")},
            {"x": -x, "y": -y},
        ),
    ),
    "names": (
        staged(
            (1 + change).name.keep(),
            change.name.prefix("d"),
            pair=pl.struct(change, (1 + y.shift().over("symbol")).name.keep()),
        ),
        by_hand(
            {"a": change, "b": y.shift().over("symbol")},
            {"x": 1 + a, "dx": a, "pair": pl.struct(x=a, y=1 + b)},
        ),
    ),
    "literals that JSON lacks": (
        staged(z=change.fill_null(float("inf")).rank().over("ts")),
        by_hand({"a": change}, {"z": a.fill_null(float("inf")).rank().over("ts")}),
    ),
}


@pytest.mark.parametrize(("query", "plain"), CASES.values(), ids=CASES)
def test_it_equals_the_steps(query, plain):
    assert_same_bits(FRAME.pipe(query), plain(FRAME))
    assert_same_bits(in_batch(FRAME, query), plain(FRAME))
    expected = stream(FRAME, plain, time="ts").collect()
    assert_same_bits(stream(FRAME, query, time="ts").collect(), expected)
    assert_same_bits(feed(FRAME, query, [1, 8, 50], reload_at=[50], time="ts"), expected)


@pytest.mark.parametrize(
    "exprs",
    [
        [],
        [x - x.mean(), y.filter(x > 0).sum(), pl.len()],
        [pl.Series("z", range(180)), pl.sum_horizontal(cs.float()).alias("total")],
        [pl.struct(u=x, v=y).struct.unnest()],
        [pl.concat_list(pl.struct(x, y)).list.agg(pl.element().struct.field("y").sum())],
        [x.over("ts", mapping_strategy="join").list.eval(pl.element().rank())],
        [x.map_batches(lambda values: values * 2, pl.Float64).over("symbol")],
        [change.name.map(str.upper)],
    ],
)
def test_without_nesting_it_is_with_columns(exprs):
    query = staged(iter(exprs))
    for _ in range(2):
        assert_frame_equal(FRAME.pipe(query), FRAME.with_columns(exprs))


def test_inside_another_query_with_the_names_that_it_would_use():
    def around(inner):
        return lambda frame: (
            frame.filter(y > -1).with_columns(__staged_0=y).pipe(inner).pipe(inner).drop("sector")
        )

    query = around(staged(change.rank().over("ts") / 2, __staged__0=y))
    plain = around(by_hand(*RANKED, {"x": a / 2, "__staged__0": y}))
    assert_same_bits(query(FRAME), plain(FRAME))
    assert_same_bits(feed(FRAME, query, [7], time="ts"), plain(FRAME))


def test_a_shared_window_is_computed_once():
    query = staged(p=SMOOTH_RANK, q=change * change, r=change.rank().over("ts"))
    plan = query(FRAME.lazy()).explain(optimizations=pl.QueryOptFlags.none())
    assert (plan.count(".diff("), plan.count(".rank("), plan.count(".over(")) == (1, 1, 3)


def test_deep_expressions_with_many_repeats():
    def rank(value):
        return (value.rank() / value.count() + value.fill_nan(0) * 0).over("ts")

    def chain(value):
        for step in range(72):
            value = (value + step).abs() if step % 4 == 0 else value - 1
        return value.rolling_mean(2).over("symbol")

    nested, steps = chain(x), [{"a": chain(x)}]
    for _ in range(4):
        nested = rank(nested).shift().over("symbol")
        steps += [{"a": rank(a)}, {"a": a.shift().over("symbol")}]
    query, plain = staged(z=nested), by_hand(*steps, {"z": a})
    assert_same_bits(query(FRAME), plain(FRAME))
    assert_same_bits(feed(FRAME, query, time="ts"), feed(FRAME, plain, time="ts"))


def test_errors():
    with pytest.raises(pl.exceptions.ColumnNotFoundError, match="missing"):
        FRAME.pipe(staged(col("missing").diff().over("symbol")))
    with pytest.raises(pl.exceptions.PolarsError, match=r"(?i)duplicate|multiple|more than"):
        FRAME.pipe(staged(x, change))
    with pytest.raises(ValueError, match="cannot be staged: it is over 150 operations deep"):
        staged(sum([x] * 200))


def test_on_a_cluster(tmp_path):
    query = staged(z=SMOOTH_RANK + y.rank().over("ts") + y.cum_sum().over("sector"))
    expected = stream(FRAME, query, time="ts").collect()
    FRAME.write_parquet(source := tmp_path / "in.parquet")
    options = {"processes": True, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, **options) as cluster, Client(cluster) as client:
        run(query, source, tmp_path / "out", client=client, time="ts")
        engine = ShardedEngine(
            query, FRAME.schema, client=client, shards=2, time="ts", checkpoints=tmp_path / "state"
        )
        assert_same_bits(pl.concat([engine.push(FRAME), engine.flush()]), expected)
    assert_same_bits(pl.read_parquet(tmp_path / "out").sort("ts", "symbol"), expected)


def test_a_snapshot_of_the_steps_loads_under_staged(tmp_path):
    query, plain = CASES["three levels"]
    engine = Engine(plain, FRAME.schema, time="ts")
    engine.warm_up(FRAME[:60])
    engine.save(tmp_path / "state")
    loaded = Engine.load(tmp_path / "state", query)
    assert_same_bits(loaded.push(FRAME[60:]), engine.push(FRAME[60:]))
