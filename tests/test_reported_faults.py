"""Kinds of fault that users have reported against other libraries."""

from datetime import datetime
from decimal import Decimal
from math import inf, nan

import polars as pl
import pytest
from table import agrees, call

FIVE = [1, 2, 4, 8, 16]
TIED = {"x": FIVE, "by": [100, 100, 300, 100, 100]}
NEW_YORK = pl.Series(
    [datetime(2025, 11, 1, 12, 30), datetime(2025, 11, 1, 18), datetime(2025, 11, 2, 12)]
).dt.replace_time_zone("America/New_York")
CLOCK_CHANGE = {"x": [1, 2, 4], "by": [9, 5, 1], "time": NEW_YORK}
HUGE = {"x": [2**62] * 3, "by": [1, 2, 3]}

CASES = {
    "variance recovers after a huge value leaves": (
        "mvar", {"x": [4e11, 0.5, 0.25, 0.75, 1.0, 0.5, 0.125], "by": [9, 3, 1, 4, 2, 5, 6]},
        {"window": 4, "top": 3},
        [None, 7.99999999998e22, 5.3333333333233336e22, 5.333333333316666e22, 0.0625, 0.0625,
         0.09895833333333333],
    ),
    "variance recovers after a huge value is outranked": (
        "cumvar", {"x": [4e11, 0.5, 0.25, 0.75, 1.0], "by": [1, 2, 3, 4, 5]}, {},
        [None, 7.99999999998e22, 0.03125, 0.125, 0.03125],
    ),
    "a sum keeps no residue": (
        "msum", {"x": [2.0, 1e70, 1e35, 3.0, 0.1, 0.0, 0.0, 0.0], "by": [1, 9, 8, 2, 3, 4, 5, 6]},
        {}, [2.0, 1e70, 1e70, 1e70, 1e35, 0.1, 0.0, 0.0],
    ),
    "an infinity spoils no later window": (
        "msum", {"x": [1.0, inf, 2.0, -inf, 3.0, 4.0, 5.0, 6.0], "by": [1, 9, 2, 8, 3, 4, 5, 6]},
        {}, [1.0, inf, inf, nan, -inf, -inf, 9.0, 11.0],
    ),
    "NaN beside a null": (
        "mavg", {"x": [None, 2.0, nan, 4.0, 6.0, 8.0, 10.0], "by": [1, 2, 9, 3, 4, 5, 6]}, {},
        [None, 2.0, nan, nan, nan, 7.0, 9.0],
    ),
    "skew recovers after an outlier": (
        "mskew", {"x": [9000.0, 0.25, -0.5, 0.125, 0.75, -0.25, 0.5], "by": [9, 1, 5, 3, 4, 2, 6]},
        {"window": 5, "top": 4},
        [None, 0.0, 0.7071067646141929, 1.1547005199657054, 1.154700493829383,
         0.4789333851985701, -0.4789333851985701],
    ),
    "correlation stays in range and is null for a flat side": (
        "mcorr",
        {"x": [1e9 + 1, 1e9 + 2, 1e9 + 4, 1e9 + 3, 7.1, 7.1, 7.1], "by": [1, 2, 3, 4, 5, 6, 7],
         "other": [3.0, 5.0, 9.0, 7.0, 1.0, 4.0, 2.0]},
        {"window": 4, "top": 3},
        [None, 1.0, 1.0, 1.0, 0.9707253436021636, 0.8660254037844386, None],
    ),
    "null and NaN keys are never chosen": (
        "msum", {"x": [10, 20, 30, 40, 50], "by": [None, 2.0, None, 1.0, nan]}, {},
        [None, 20, 20, 60, 40],
    ),
    "a null value keeps its slot": ("avg", {"x": [10, None, 30], "by": [1, 9, 5]}, {}, [30.0]),
    "oldest ties": ("msum", TIED, {"window": 4, "ties": "oldest"}, [1, 3, 5, 5, 6]),
    "latest ties": ("msum", TIED, {"window": 4, "ties": "latest"}, [1, 3, 6, 12, 20]),
    "all ties": ("msum", TIED, {"window": 4, "ties": "all"}, [1, 3, 7, 15, 30]),
    "no row sees a later row of its timestamp": (
        "tmsum", {"x": FIVE, "time": [0, 5, 5, 5, 10], "by": [3, 1, 7, 9, 2]}, {"window": 10},
        [1, 3, 5, 12, 12],
    ),
    "large integer keys do not tie": (
        "msum", {"x": [1, 2], "by": [2**53, 2**53 + 1]}, {"window": 2, "top": 1}, [1, 2],
    ),
    "a huge top": ("cumsum", {"x": [1, 2], "by": [2, 1]}, {"top": 10**12}, [1, 3]),
    "a huge window": ("msum", {"x": [1, 2], "by": [2, 1]}, {"window": 10**30}, [1, 3]),
    "small integers do not wrap": (
        "msum", {"x": pl.Series([100, 90, 120], dtype=pl.Int8), "by": [1, 2, 3]}, {"window": 2},
        [100, 190, 210],
    ),
    "the mean of large integers": ("mavg", HUGE, {"window": 2}, [2.0**62] * 3),
    "the variance of large integers": ("var", {"x": [2**60, 2**60 + 2], "by": [1, 2]}, {}, [2.0]),
    "a calendar day": ("tmsum", CLOCK_CHANGE, {"window": "1d"}, [1, 3, 3]),
    "24 hours": ("tmsum", CLOCK_CHANGE, {"window": "24h"}, [1, 3, 6]),
}  # fmt: skip


def run(method, columns, **options):
    return pl.DataFrame(columns).select(call(method, ascending=False, **options))["result"]


@pytest.mark.parametrize(("method", "columns", "options", "expected"), CASES.values(), ids=CASES)
def test_right_value(method, columns, options, expected):
    found = run(method, columns, **options).to_list()
    statistic = "sum" if method.endswith("sum") else "var"
    assert all(agrees(statistic, *pair) for pair in zip(found, expected, strict=True)), found


def test_float32_does_not_drift():
    x = pl.Series([0.0001, 70000, 0.0002, 0.0003, 0.0001, 0.0002], dtype=pl.Float32)
    found = run("mavg", {"x": x, "by": [1, 9, 2, 3, 4, 5]})
    assert found.tail(2).to_list() == [0.00020000000586151145, 0.00014999999621068127]


def test_a_decimal_sum_widens():
    x = pl.Series(["999.99", "999.99", "0.03", "0.10"]).cast(pl.Decimal(5, 2))
    query = pl.LazyFrame({"x": x, "by": [4, 3, 2, 1]}).select(call("msum", ascending=False))
    assert query.collect_schema()["result"] == query.collect()["result"].dtype == pl.Decimal(38, 2)
    expected = ["999.99", "1999.98", "1999.98", "1000.02"]
    assert query.collect()["result"].to_list() == [Decimal(text) for text in expected]


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (2**62, pl.Int64),
        (2**63, pl.UInt64),
        (2**126, pl.Int128),
        (2**127, pl.UInt128),
        (Decimal(9 * 10**37), pl.Decimal(38, 0)),
    ],
)
def test_a_sum_that_does_not_fit_is_an_error(value, dtype):
    with pytest.raises(pl.exceptions.ComputeError, match=r'overflow.*"x" at position 1.*cast'):
        run("msum", {"x": pl.Series([value] * 2, dtype=dtype), "by": [1, 2]})


def test_times_need_only_be_sorted_within_groups():
    frame = pl.DataFrame({"x": FIVE[:4], "time": [5, 1, 6, 2], "by": [1, 4, 2, 3], "g": [*"abab"]})
    assert frame.select(call("tmsum").over("g"))["result"].to_list() == [1, 2, 5, 10]


def test_chunks_and_slices_stay_aligned():
    x = pl.concat([pl.Series([99, None, 1]), pl.Series([None, 4, 8, 16])], rechunk=False)
    by = pl.concat([pl.Series([99, 9, 3, 7, None]), pl.Series([5, 6])], rechunk=False)
    assert run("msum", {"x": x.slice(2), "by": by.slice(2)}).to_list() == [1, 1, 1, 8, 24]


def test_results_have_the_shape_of_their_context():
    frame = pl.DataFrame({"x": FIVE, "by": [5, 1, 7, 3, 6], "g": [*"abaca"]})
    groups, total = frame.group_by("g", maintain_order=True), call("sum", ascending=False)
    assert groups.agg(total)["result"].to_list() == [20, 2, 8]
    assert frame.select(total.over("g"))["result"].to_list() == [20, 2, 20, 8, 20]
    moving = call("msum", window=2, top=1, ascending=False)
    assert groups.agg(moving)["result"].to_list() == [[1, 4, 4], [2], [8]]
