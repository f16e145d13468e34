"""The comparison that the other tests rely on."""

from math import nan

import polars as pl
import pytest
from table import assert_same_bits


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ([0.0], [-0.0]),
        ([1], [1.0]),
        ([nan], [None]),
        ([nan, 1.0], [None, 1.0]),
        ([[{"a": 0.0}]], [[{"a": -0.0}]]),
        ([[1], []], [[], [1]]),
        ([[1], []], [[1], None]),
        ([{"a": 1}, {"a": None}], [{"a": 1}, None]),
        tuple(pl.Series([[zero]], dtype=pl.Array(pl.Float32, 1)) for zero in (0.0, -0.0)),
        tuple(pl.Series([count], dtype=pl.Datetime("ns")) for count in (1, 2)),
    ],
)
def test_frames_that_differ(left, right):
    left, right = pl.DataFrame({"x": left}), pl.DataFrame({"x": right})
    assert_same_bits(left, left.clone())
    with pytest.raises(AssertionError):
        assert_same_bits(left, right)


def test_all_nans_count_as_one():
    assert_same_bits(pl.DataFrame({"x": [[nan]]}), pl.DataFrame({"x": [[-nan]]}))
