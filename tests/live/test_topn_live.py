"""Every moving method has, live, the bits that it has in batch."""

import numpy as np
import polars as pl
import pytest
import reference
import strategies
from feeding import feed, in_batch, uneven_cuts
from hypothesis import given
from hypothesis import strategies as st
from table import METHODS, assert_same_bits, call, sample
from test_types import ANY, BASE

from polars_topn import stream

MOVING = [method for method in METHODS if reference.split(method)[0]]


@pytest.mark.parametrize("method", MOVING)
@given(frame=strategies.frames(most_rows=45), data=st.data())
def test_any_split(method, frame, data):
    query = call(method, **data.draw(strategies.options(method))).over(pl.col("time") % 2)
    cuts = data.draw(st.lists(st.integers(0, frame.height), max_size=4))
    assert_same_bits(feed(frame, query, cuts, reload_at=cuts[:1]), in_batch(frame, query))


def long_frame(keys, rows=2500):
    rng = np.random.default_rng(3)
    by = {
        "random": rng.normal(size=rows),
        "tied": rng.integers(0, 4, rows),
        "rising": np.arange(rows),
        "falling": -np.arange(rows) // 2,
    }[keys]
    x = pl.Series(rng.normal(size=rows) * 10.0 ** rng.integers(-3, 9, rows))
    x = x.scatter([70, 1300, 1301], [np.nan, np.inf, -np.inf]).scatter(range(5, rows, 31), None)
    return sample(rows).with_columns(x=x, by=pl.Series(by).scatter(range(3, rows, 17), None))


@pytest.mark.parametrize("family", ["m", "tm", "cum"])
@pytest.mark.parametrize("keys", ["random", "tied", "rising", "falling"])
@pytest.mark.parametrize("ties", ["oldest", "latest", "all"])
def test_long_feeds(family, keys, ties):
    frame = long_frame(keys)
    frame = frame.with_columns(exact=(pl.col("other") * 10**20).cast(pl.Decimal(38, 2)))
    shapes = [
        {"window": 60, "top": 3, "min_samples": 20},
        {"window": 400, "top": 130},
        {"window": 400, "top": 0.4},
        {"window": 300, "top": 0.6, "weight": "weight"},
    ]
    calls = [("stats", "x"), ("stats", "exact"), ("percentile", "x"), ("percentile", "exact")]
    query = [
        call(family + name, x=x, ties=ties, **shape)
        .over(pl.col("group") == 0)
        .alias(f"{name} {x} {place}")
        for place, shape in enumerate(shapes)
        for name, x in calls
    ]
    query.append(call(family + "index", window=60, top=3, ties=ties).list.sum().over("group"))
    expected, cuts = in_batch(frame, query), uneven_cuts(frame.height)
    assert_same_bits(feed(frame, query, cuts, reload_at=cuts[9::25]), expected)
    assert_same_bits(stream(frame, query).collect(), expected)


@pytest.mark.parametrize("family", ["m", "tm", "cum"])
@pytest.mark.parametrize("by", ["text", "enum", "category", ["by", "text"], ["enum", "other", "x"]])
def test_skips_and_keys_of_any_kind(family, by):
    texts = ["b", "", "a text of many bytes", "a text of many bytez", "a", "Z"]
    text = pl.col("by").replace_strict(dict(enumerate(texts)))
    frame = sample(700).with_columns(
        x=pl.col("x") / 2 + 0.2,
        text=text,
        enum=text.cast(pl.Enum(texts)),
        category=text.cast(pl.Categorical),
    )
    ascending = False if isinstance(by, str) else [False, True, False][: len(by)]
    shapes = [{"top": None}, {"top": None, "skip": (0.1, 2)}, {"top": 3, "skip": 2}]
    query = [
        call(family + name, by=by, ascending=ascending, window=40, **shape)
        .over("group")
        .alias(f"{name} {shape}")
        for shape in shapes
        for name in ("stats", "prod", "percentile", *(["age"] if isinstance(by, str) else []))
    ]
    expected, cuts = in_batch(frame, query), uneven_cuts(frame.height)
    assert_same_bits(feed(frame, query, cuts, reload_at=cuts[3::15]), expected)
    assert_same_bits(stream(frame, query).collect(), expected)


@pytest.mark.parametrize("values", ANY, ids=lambda values: str(values.dtype))
def test_any_type_is_kept_between_batches(values):
    frame, x = BASE.with_columns(x=values), pl.col("x")
    query = [
        call("mvalues"),
        x.shift(2).alias("shifted"),
        x.forward_fill().alias("filled"),
        x.first().alias("first"),
        pl.col("by").cum_count().over("x").alias("as key"),
        pl.len().over("time").alias("held"),
    ]
    found = feed(frame, query, [1, 2, 4], reload_at=[2], time="time")
    assert_same_bits(found, in_batch(frame, query))


@pytest.mark.parametrize("window", ["1d", "1mo", "5h"])
def test_calendar_windows(window, weather):
    query = call("tmavg", x="temp", by="wind_speed", time="ts", window=window, top=4).over(
        "station"
    )
    frame = weather.sort("ts", maintain_order=True).tail(5000)
    assert_same_bits(feed(frame, query, uneven_cuts(5000)), in_batch(frame, query))


@pytest.mark.parametrize("ties", ["oldest", "latest"])
@pytest.mark.parametrize("drift", [-1, 0, 1])
def test_a_time_window_that_swells_and_empties(ties, drift):
    rng, rows = np.random.default_rng(drift + 1), 6000
    gaps = rng.choice([0, 1, 300, 990, 5000], rows, p=[0.5, 0.496, 0.002, 0.0015, 0.0005])
    keys = rng.integers(0, 300, rows) + drift * np.arange(rows)
    frame = pl.DataFrame({"t": gaps.cumsum(), "x": rng.normal(size=rows), "by": keys})
    frame = frame.with_columns(by=pl.when(pl.col("x") < 1).then("by"))
    query = pl.col("x").topn.tmavg("t", "by", 1000, 3, ties=ties, min_samples=2)
    assert_same_bits(feed(frame, query, range(rows)), in_batch(frame, query))
