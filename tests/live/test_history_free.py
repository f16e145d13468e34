"""Polars' rolling sums and moments depend only on the rows in their window."""

import math
import statistics
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from feeding import feed, uneven_cuts
from polars import col
from table import assert_same_bits

from polars_topn import stream

x, y, WINDOW = col("x"), col("y"), 5
rng = np.random.default_rng(3)
# Rare huge values would leave a residue in a running sum.
FRAME = pl.DataFrame(
    {
        "k": rng.integers(3, size=600),
        "x": rng.normal(size=600) * rng.choice([1, 1e15, 1e-9], 600, p=[0.9, 0.05, 0.05]),
        "y": rng.integers(40, size=600) / 10,
    }
)


def covariance(a, b):
    return (sum(p * q for p, q in zip(a, b, strict=True)) - sum(a) * sum(b) / len(a)) / (len(a) - 1)


def correlation(a, b):
    square = covariance(a, b) ** 2 / (covariance(a, a) * covariance(b, b))
    return math.copysign(math.sqrt(square), covariance(a, b))


CASES = {
    "sum": (x.rolling_sum(WINDOW), lambda a, _: sum(a), 0),
    "mean": (x.rolling_mean(WINDOW), lambda a, _: statistics.mean(a), 1e-15),
    "var": (x.rolling_var(WINDOW), lambda a, _: statistics.variance(a), 1e-14),
    "std": (x.rolling_std(WINDOW), lambda a, _: math.sqrt(statistics.variance(a)), 1e-14),
    "cov": (pl.rolling_cov(x, y, window_size=WINDOW), covariance, 1e-13),
    "corr": (pl.rolling_corr(x, y, window_size=WINDOW), correlation, 1e-13),
}


@pytest.mark.parametrize(("expr", "exact", "tolerance"), CASES.values(), ids=CASES)
def test_against_fractions_and_a_later_start(expr, exact, tolerance):
    query = expr.over("k").alias("result")
    whole = feed(FRAME, query, uneven_cuts(FRAME.height))
    for rows in whole.partition_by("k"):
        a, b = ([*map(Fraction, rows[name])] for name in "xy")
        for end in range(WINDOW, rows.height + 1):
            right = float(exact(a[end - WINDOW : end], b[end - WINDOW : end]))
            assert math.isclose(rows["result"][end - 1], right, rel_tol=tolerance)
    assert_same_bits(stream(FRAME[137:], query).collect().tail(400), whole.tail(400))


def test_equal_windows_tie_in_a_cross_section():
    def query(frame):
        ranks = frame.with_columns(col("x", "y").rank().over("ts") / 7)
        paired = ranks.with_columns(cov=pl.rolling_cov(x, y, window_size=WINDOW).over("k"))
        return paired.select(col("cov").rank().over("ts"))

    row = pl.int_range(6000)
    # The keys hardly change places, so many windows are equal.
    frame = pl.select(ts=row // 6, k=row % 6).with_columns(
        (col("k") + pl.Series(rng.normal(0, 0.3, 6000))).alias(name) for name in "xy"
    )
    whole, later = (stream(frame[start:], query, time="ts").collect() for start in (0, 1200))
    assert (whole["cov"] % 1 == 0.5).any()
    assert_same_bits(later.tail(4700), whole.tail(4700))
