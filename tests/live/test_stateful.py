"""Polars' own stateful operators: its results to rounding, and the same bits for any split."""

from fractions import Fraction
from math import inf, nan

import factors
import numpy as np
import polars as pl
import pytest
from feeding import feed, in_batch, uneven_cuts
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from table import assert_same_bits, call, sample

from polars_topn import stream

x, y = pl.col("x"), pl.col("other")
QUANTILES = ["nearest", "lower", "higher", "midpoint", "linear", "equiprobable"]
ANY_NUMBER = [
    x.shift(), x.shift(0), x.shift(3, fill_value=1), x.forward_fill(), x.forward_fill(1), x.first(),
    x.cum_sum(), x.cum_min(), x.cum_max(), x.cum_count(), x.diff(), x.diff(2), x.pct_change(),
    pl.row_index(), pl.int_range(3, 2 * pl.len() + 3, 2, dtype=pl.Int16),
]  # fmt: skip
WINDOWS = [
    *(getattr(x, f"rolling_{name}")(size, min_samples=fewest)
      for name in ("sum", "mean", "std", "var", "min", "max", "rank")
      for size, fewest in [(1, None), (3, None), (40, 2), (4, 0)]),
    *(x.rolling_quantile(share, method, size, min_samples=1)
      for method in QUANTILES for share, size in [(0, 2), (0.5, 4), (0.8, 41), (1, 3)]),
    x.rolling_median(3), pl.rolling_cov(x, pl.int_range(pl.len()), window_size=5),
    x.rolling_var(5, ddof=0, min_samples=1), x.rolling_std(5, ddof=2, min_samples=1),
    *(x.rolling_rank(size, method=method, min_samples=1)
      for method in ("min", "max", "dense") for size in (5, 50)),
    *(getattr(x, f"ewm_{name}")(span=4, adjust=adjust, ignore_nulls=ignore, min_samples=2)
      for name in ("mean", "std", "var") for adjust in (True, False) for ignore in (True, False)),
    x.ewm_var(alpha=0.3, bias=True), x.ewm_mean(alpha=1), x.ewm_var(half_life=2),
    x.fill_null(0).rolling_sum(3, weights=[1, 10, 100], min_samples=1),
    x.fill_null(0).rolling_mean(3, weights=[1, 2, 3], min_samples=2),
    pl.rolling_cov(x, y, window_size=6, min_samples=3), pl.rolling_cov(x, y, window_size=4, ddof=0),
    pl.rolling_corr(x, y, window_size=9, min_samples=5),
]  # fmt: skip


def check(frame, exprs, tolerance=1e-9):
    query = [expr.over("group").alias(f"{place} {expr}") for place, expr in enumerate(exprs)]
    whole, cuts = stream(frame, query).collect(), uneven_cuts(frame.height)
    assert_frame_equal(whole, in_batch(frame, query), rel_tol=tolerance, abs_tol=tolerance)
    assert_same_bits(feed(frame, query, cuts, reload_at=cuts[4:5]), whole)


@pytest.mark.parametrize(
    "dtype", [pl.Float64, pl.Int64, pl.Int32, pl.Int8, pl.UInt8, pl.UInt32, pl.UInt64], ids=str
)
def test_types(dtype):
    check(sample(300).with_columns((x * 70 % 127).cast(dtype)), ANY_NUMBER + WINDOWS)


def test_float32():
    check(sample(300).cast({"x": pl.Float32}), ANY_NUMBER + WINDOWS, tolerance=1e-4)


@pytest.mark.parametrize("dtype", [pl.Decimal(20, 2), pl.Int128], ids=str)
def test_wide_types(dtype):
    exprs = [expr for expr in ANY_NUMBER if "shift_and_fill" not in str(expr)]
    check(sample(100).with_columns((x + 1).cast(dtype)), exprs)


@pytest.mark.parametrize("dtype", [pl.Date, pl.Datetime("ms", "UTC"), pl.Duration("us")], ids=str)
def test_temporal_types(dtype):
    frame = sample(100).with_columns((x * 100).cast(pl.Int64).cast(dtype))
    check(frame, [x.shift(), x.diff(), x.cum_max(), x.cum_count(), x.rolling_min(3)])


def test_nan_and_infinities():
    frame = sample(300)
    odd = frame["x"].scatter([150, 200, 230, 236], [nan, inf, -inf, inf])
    check(frame.with_columns(odd), ANY_NUMBER + WINDOWS[:-3])


def test_where_polars_has_no_answer():
    frame = pl.DataFrame({"x": [0.1, 0.1, 0.1, None, 2.0, 4.0], "other": [1.0, 2, 4, 3, 5, 9]})
    query = [
        pl.rolling_corr(x, y, window_size=3),
        x.rolling_sum(2, weights=[1, 2], min_samples=1).alias("w"),
    ]
    found = stream(frame, query).collect()
    assert np.isnan(found[2, "x"])
    assert found["w"].to_list() == pytest.approx([0.2, 0.3, 0.3, None, None, 10.0])


def test_a_huge_value_leaves_no_trace():
    rng = np.random.default_rng(2)
    values = 1e6 + rng.normal(size=3000).cumsum() * 1e-3
    values[[100, 900, 1500, 1501]] = [1e70, -1e12, 1.7e308, 1.7e308]
    values[2000:2100] = 0.0
    query = [x.rolling_sum(8).alias("sum"), x.rolling_var(8).alias("var")]
    found = stream(pl.DataFrame({"x": values}), query).collect()
    for row in [*range(7, 1500, 7), *range(1509, 3000, 3)]:
        window = [Fraction(value) for value in values[row - 7 : row + 1]]
        variance = sum((value - sum(window) / 8) ** 2 for value in window) / 7
        assert found[row, "sum"] == pytest.approx(float(sum(window)), rel=1e-15, abs=0)
        assert found[row, "var"] == pytest.approx(float(variance), rel=1e-11, abs=0)


@pytest.mark.parametrize(
    "query",
    [factors.one_factor, factors.twenty_factors, factors.busiest_minutes, factors.alpha_001],
)
def test_factors(query):
    frame = factors.ticks(symbols=9, rounds=220)
    whole, cuts = stream(frame.lazy(), query, time="ts").collect(), uneven_cuts(frame.height)
    assert_frame_equal(whole, in_batch(frame, query), rel_tol=1e-8)
    assert_same_bits(feed(frame, query, cuts, reload_at=cuts[::20], time="ts"), whole)


def test_running_ohlc(weather):
    trades = weather.sort("ts", maintain_order=True).select(
        "ts", symbol="station", price_e4=(pl.col("temp") * 10_000).cast(pl.Int64), size="wind_dir"
    )
    found = feed(trades, factors.running_ohlc, uneven_cuts(trades.height), time="ts")
    assert_same_bits(found, in_batch(trades, factors.running_ohlc))


def grown(inner):
    """Expressions whose every operator has the bits of Polars."""
    unary = [
        lambda a: a.shift(2), lambda a: a.forward_fill(), lambda a: a.cum_max(), lambda a: a.diff(),
        lambda a: a.rolling_min(3, min_samples=1), lambda a: a / 7, lambda a: a.abs().sqrt(),
        lambda a: a % 3,
    ]  # fmt: skip
    binary = [
        lambda a, b: a + b, lambda a, b: a * b, lambda a, b: a.fill_null(b), lambda a,
        b: pl.when(a > b).then(a), lambda a, b: call("mavg", x=a, by=b, window=5), lambda a,
        b: call("cumstd", x=a, by=b, top=0.5), lambda a, b: call("tmwsum", x=a, other=b, window=4),
    ]  # fmt: skip
    return st.builds(lambda f, a: f(a), st.sampled_from(unary), inner) | st.builds(
        lambda f, a, b: f(a, b), st.sampled_from(binary), inner, inner
    )


EXPRS = st.recursive(st.sampled_from([x, y]), grown, max_leaves=5)
KEYED = st.builds(
    lambda expr, keys: expr.over(keys) if keys else expr,
    EXPRS,
    st.sampled_from([[], ["group"], ["group", "by"], [pl.col("time") // 9]]),
)
STEPS = st.one_of(
    KEYED.map(lambda expr: lambda frame: frame.with_columns(x=expr)),
    st.tuples(KEYED, KEYED).map(
        lambda two: lambda frame: frame.with_columns(x=two[0], other=two[1])
    ),
    KEYED.map(lambda expr: lambda frame: frame.filter(expr.fill_null(1) > -2)),
    st.just(lambda frame: frame.with_columns(other=x.rank().over("time"))),
)


@pytest.mark.parametrize("seed", range(6))
@given(steps=st.lists(STEPS, min_size=1, max_size=4))
def test_generated_queries(seed, steps):
    def query(frame):
        for step in steps:
            frame = step(frame)
        return frame

    frame, cuts = sample(120 + seed), uneven_cuts(120, seed)
    whole = stream(frame, query, time="time").collect()
    assert_same_bits(whole, in_batch(frame, query))
    assert_same_bits(feed(frame, query, cuts, reload_at=cuts[2:3], time="time"), whole)


@pytest.mark.parametrize(("fill", "dtype"), [(2.5, pl.Float64), (-1, pl.Int16), (300, pl.UInt16)])
def test_a_fill_value_widens_the_type(fill, dtype):
    frame = pl.DataFrame({"x": [1, 2]}, {"x": pl.UInt8})
    result = feed(frame, x.shift(1, fill_value=fill), [1])["x"]
    assert (result.dtype, result.to_list()) == (dtype, [fill, 1])
