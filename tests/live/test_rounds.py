"""Full rounds of many keys have paths of their own, and must get the bits of long runs."""

from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from feeding import restored
from polars import col
from table import assert_same_bits

from polars_topn import Engine, stream, topn

KEYS, ROUNDS = 600, 150
COLUMNS = ("walk", "sticky", "wild", "gappy", "odd", "whole")


def panel(seed):
    rng, shape = np.random.default_rng(seed), (ROUNDS, KEYS)

    def sprinkled(values):
        usual = rng.integers(-3, 4, shape) / 3
        return np.where(rng.random(shape) < 0.03, rng.choice(values, shape), usual)

    columns = {
        "walk": (100 * np.exp(np.cumsum(rng.normal(0, 0.01, shape), 0))).round(2),
        "sticky": np.cumsum(rng.random(shape) < 0.15, 0) / 7,
        "wild": rng.normal(size=shape) * 10.0 ** rng.integers(-9, 9, shape),
        "gappy": sprinkled([np.nan, -0.0]),
        "odd": sprinkled([np.nan, np.inf, -np.inf, 1e200]),
        "whole": rng.choice([-(2**63), -1, 0, 0, 1, 2**60, 2**60 + 1, 2**63 - 1], shape),
    }
    rows = np.arange(ROUNDS * KEYS)
    frame = pl.DataFrame({name: values.ravel() for name, values in columns.items()})
    return frame.with_columns(col("gappy").fill_nan(None), ts=rows // KEYS, key=rows % KEYS)


def factors(x, y, size):
    yield from (x.rolling_mean(size), x.rolling_std(size), x.rolling_min(size, min_samples=2))
    yield from (x.rolling_max(size), x.rolling_rank(size, min_samples=1), x.shift(size))
    yield from (x.rolling_skew(size + 1), pl.rolling_cov(x, y, window_size=size))
    yield pl.rolling_corr(y, x, window_size=size + 1)
    yield x.cast(pl.Float64).rolling_mean(size, weights=list(range(1, size + 1))).fill_nan(y)
    yield x.ewm_mean(span=size, adjust=False, min_samples=2)
    for ascending, ties in [(True, "oldest"), (False, "latest")]:
        yield topn(x).mage(size, 1, ascending=ascending, ties=ties, min_samples=2)


@pytest.mark.parametrize("size", [3, 20])
@pytest.mark.parametrize("name", COLUMNS)
def test_rounds_give_the_bits_of_long_runs(name, size):
    # One key misses a round, which puts its neighbours out of step for a while.
    feed = panel(size).filter((col("ts") != 40) | (col("key") != 70))
    other = col("sticky" if name == "walk" else "walk")
    named = (f.over("key").alias(f"f{n}") for n, f in enumerate(factors(col(name), other, size)))
    query = ["ts", "key", *named]
    query = [col(each) if isinstance(each, str) else each for each in query]
    by_key = stream(feed.sort("key", "ts"), query).collect().sort("ts", "key")

    engine = Engine(query, feed.schema)
    assert_same_bits(pl.concat(map(engine.push, feed.partition_by("ts"))), by_key)
    assert_same_bits(stream(feed, query).collect(), by_key)
    assert_same_bits(feed.select(query[-2:]), by_key[:, -2:])


@pytest.mark.parametrize("keys", [12, 65, 72, 200])
@pytest.mark.parametrize("name", ["walk", "gappy", "odd"])
def test_several_rounds_at_once_give_the_bits_of_single_rounds(name, keys):
    rounds = pl.concat(panel(seed).with_columns(col("ts") + seed * ROUNDS) for seed in range(5))
    # The last keys are listed late, and the first goes silent.
    is_listed = (col("key") < keys - 2) | (col("ts") > 300) & (col("key") < keys)
    feed = rounds.filter(is_listed, (col("key") > 0) | (col("ts") < 700))
    x, y = col(name), col("sticky")

    def query(frame):
        own = [*factors(x, y, 7), topn(x).mstd(y, 30, 4), topn(x).tmavg("ts", y, 9, 3)]
        own += [x.rolling_median(10), x.cum_sum(), x.shift(40)]
        frame = frame.with_columns(**{f"f{n}": f.over("key") for n, f in enumerate(own)})
        frame = frame.with_columns(rank=col("f0").rank().over("ts"))
        return frame.with_columns(steady=col("rank").rolling_mean(5).over("key"))

    engine = Engine(query, feed.schema, time="ts")
    expected = pl.concat([*map(engine.push, feed.partition_by("ts")), engine.flush()])
    assert_same_bits(stream(feed, query, time="ts").collect(), expected)
    engine = Engine(query, feed.schema, time="ts")
    found = [*map(engine.push, feed.iter_slices(37 * keys + 5)), engine.flush()]
    assert_same_bits(pl.concat(found), expected)


@pytest.mark.parametrize("name", ["walk", "sticky", "wild"])
@pytest.mark.parametrize("weights", [[1, 2, 3, 4, 5], [7, -3, 0, 900], [0.1, 0.7, 0.2]])
def test_weighted_sums_are_rounded_once(name, weights):
    feed = panel(0).head(40 * KEYS)
    factor = col(name).rolling_sum(len(weights), weights=weights).over("key")
    engine = Engine(factor, feed.schema)
    found = [engine.push(rows) for rows in feed.iter_slices(KEYS)][-1][name]
    windows = feed[name].to_numpy().reshape(-1, KEYS)[-len(weights) :].T
    sums = (
        sum(Fraction(value) * Fraction(weight) for value, weight in zip(row, weights, strict=True))
        for row in windows
    )
    assert found.to_list() == [*map(float, sums)]


def test_cross_sections_whose_groups_come_and_go():
    rng, rows = np.random.default_rng(0), 3000
    feed = pl.DataFrame(
        {
            "ts": np.sort(rng.integers(100, size=rows)),
            "sector": rng.integers(25, size=rows),
            "x": pl.Series(rng.integers(6, size=rows) / 2).scatter(range(0, rows, 7), None),
        }
    )
    ranks = [col("x").rank(method) for method in ("average", "min", "max", "dense", "ordinal")]
    query = [
        factor.over(keys).alias(f"f{n}{len(keys)}")
        for n, factor in enumerate([*ranks, col("x").count(), col("x").max()])
        for keys in (["ts"], ["ts", "sector"])
    ]
    engine = Engine(query, feed.schema, time="ts")
    found = [*map(engine.push, feed.partition_by("ts")), engine.flush()]
    assert_same_bits(pl.concat(found), feed.with_columns(query))


@pytest.mark.parametrize("adjust", [False, True])
def test_means_in_step_survive_refusals_snapshots_and_gaps(adjust):
    rng, keys = np.random.default_rng(0), np.arange(70)
    mean = col("x").ewm_mean(span=3, adjust=adjust, min_samples=4).over("key").alias("mean")
    query = [mean, mean.ewm_mean(alpha=0.5).over("key").alias("twice"), col("n").cast(pl.Int8)]

    def rows(keys):
        return pl.DataFrame({"key": keys, "x": rng.normal(size=len(keys)), "n": 0})

    unusual = {30: keys[1:], 50: np.tile(keys, 2), 170: np.arange(71)}
    batches = [rows(unusual.get(number, keys)) for number in range(180)]
    engine, results = Engine(query, batches[0].schema), []
    for number, batch in enumerate(batches):
        if number % 7 == 6:
            with pytest.raises(pl.exceptions.InvalidOperationError):
                engine.push(rows(keys).with_columns(n=pl.lit(1000, pl.Int32)))
        if number % 11 == 10:
            engine.peek(rows(keys))
        engine = restored(engine, query) if number % 40 == 20 else engine
        results.append(engine.push(batch))
    feed, found = pl.concat(batches), pl.concat(results)
    for key in (0, 5, 69):
        assert_same_bits(found.filter(key=key), stream(feed.filter(key=key), query).collect())


def test_columns_cross_many_filters():
    def query(frame):
        for step in range(2, 12):
            kept = frame.filter(col("ts") % (step * 7) != col("key") % 5)
            frame = kept.with_columns((col("walk") + step).cum_max().over("key").alias(f"f{step}"))
        return frame.with_columns(last=col("f3") - col("f7"))

    feed = panel(0).select("ts", "key", "walk").filter(col("key") < 20)
    assert_same_bits(stream(feed, query).collect(), query(feed))
