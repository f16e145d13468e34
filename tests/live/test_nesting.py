"""A cross-section and a window on another key may not be nested."""

import polars as pl
import pytest
from feeding import feed, in_batch
from polars.testing import assert_frame_equal

from polars_topn import Engine, topn

FRAME = pl.DataFrame(
    {
        "ts": [row // 4 for row in range(24)],
        "symbol": list("abcd") * 6,
        "sector": list("uuvv") * 6,
        "x": [float(row * 7 % 11) for row in range(24)],
    }
)
x = pl.col("x")


@pytest.mark.parametrize(
    "expr",
    [
        x.diff().over("symbol").rank().over("ts"),
        x.diff().over("sector").rank().over("ts", "sector"),
        (x / x.first().over("symbol")).mean().over("ts"),
        topn(x).mavg(x, 3, 2).over("symbol").rank().over("ts"),
        x.rank().over("ts").rolling_mean(2).over("symbol"),
        (x.shift() - x.mean().over("ts", "sector")).over("symbol"),
        topn(x).mavg(x.mean().over("ts"), 3, 2).over("symbol"),
    ],
)
def test_nesting_is_refused(expr):
    with pytest.raises(ValueError, match=r"polars_topn\.staged"):
        Engine(expr, FRAME.schema, time="ts")


@pytest.mark.parametrize(
    "expr",
    [
        x.mean().over("ts", x.diff().over("symbol") > 0),
        x.cum_sum().over("ts", order_by=x.cum_sum().over("symbol") * 4 + x / 100),
        x.cum_sum().over(x > x.mean().over("ts")),
        x.diff().over("symbol") - x.mean().over("ts"),
        (x - x.mean().over("sector")).rank().over("ts"),
        (x - x.mean().over("ts", "sector")).rank().over("ts"),
        x.mean().over("ts", "sector").cum_sum().over("sector"),
    ],
)
def test_other_combinations_run(expr):
    assert_frame_equal(feed(FRAME, expr, [3, 9], time="ts"), in_batch(FRAME, expr))
