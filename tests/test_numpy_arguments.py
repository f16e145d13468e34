"""A NumPy scalar means what the Python value that it prints as means."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from table import call

from polars_topn import replay, top_rows


@pytest.mark.parametrize(
    ("method", "name", "given", "plain"),
    [
        ("msum", "top", np.float32(0.7), 0.7),
        ("msum", "top", np.float16(0.1), 0.1),
        ("msum", "top", np.float64(0.3), 0.3),
        ("msum", "top", np.longdouble(0.3), 0.3),
        ("msum", "top", np.uint8(3), 3),
        ("msum", "min_samples", np.int16(2), 2),
        ("msum", "ascending", np.False_, False),
        ("msum", "ties", np.str_("all"), "all"),
        ("msum", "by", np.str_("other"), "other"),
        ("skew", "biased", np.False_, False),
        ("stats", "stats", [np.str_("sum")], ["sum"]),
        ("percentile", "percent", np.float32(33.3), 33.3),
        ("percentile", "percent", np.int8(40), 40),
        ("tmsum", "window", np.uint64(5), 5),
        ("tmsum", "window", np.str_("5m"), "5m"),
        ("tmsum", "window", np.timedelta64(2, "W"), timedelta(weeks=2)),
        ("tmsum", "window", np.timedelta64(2, "D"), timedelta(days=2)),
        ("tmsum", "window", np.timedelta64(36, "h"), timedelta(hours=36)),
        ("tmsum", "window", np.timedelta64(3, "m"), timedelta(minutes=3)),
        ("tmsum", "window", np.timedelta64(3, "s"), timedelta(seconds=3)),
        ("tmsum", "window", np.timedelta64(3, "25ms"), timedelta(milliseconds=75)),
        ("tmsum", "window", np.timedelta64(3, "us"), timedelta(microseconds=3)),
        ("tmsum", "window", np.timedelta64(1450, "ns"), "1us450ns"),
        ("tmsum", "window", np.timedelta64(2, "M"), "2mo"),
        ("tmsum", "window", np.timedelta64(2, "Y"), "24mo"),
    ],
)
def test_the_expression_is_the_same(method, name, given, plain):
    found, expected = (call(method, **{name: value}).meta.serialize() for value in (given, plain))
    assert found == expected


@pytest.mark.parametrize(
    ("method", "name", "given", "error"),
    [
        ("msum", "window", np.timedelta64(5, "ns"), TypeError),
        ("msum", "top", np.timedelta64(5, "ns"), TypeError),
        ("msum", "top", np.True_, TypeError),
        ("msum", "top", np.float32("nan"), ValueError),
        ("msum", "ascending", np.int8(1), TypeError),
        ("percentile", "percent", np.timedelta64(5, "ns"), TypeError),
        ("tmsum", "window", np.timedelta64("NaT", "s"), ValueError),
        ("tmsum", "window", np.timedelta64(0, "s"), ValueError),
        ("tmsum", "window", np.timedelta64(5, "ps"), ValueError),
    ],
)
def test_a_scalar_of_the_wrong_kind_is_refused(method, name, given, error):
    with pytest.raises(error, match=f"`{name}`"):
        call(method, **{name: given})


@pytest.mark.parametrize("ascending", [np.False_, [np.False_]])
def test_top_rows(ascending):
    frame = pl.DataFrame({"g": [1, 1, 2], "x": [1, 3, 2]})
    by, group = np.array(["x", "g"])
    found = top_rows(frame, by, np.int8(1), ascending=ascending, group_by=group)
    assert found.rows() == [(1, 3), (2, 2)]


@pytest.mark.parametrize("speed", [np.float16(60_000), np.float32("inf"), np.int64(10**9)])
def test_replay(speed):
    frame = pl.DataFrame({"t": [datetime(2024, 1, 1, 0, 0, second) for second in (0, 0, 1)]})
    assert [len(rows) for rows in replay(frame, np.str_("t"), speed=speed)] == [2, 1]
