"""The LazyFrame methods that are steps of a query, against Polars."""

from datetime import date

import polars as pl
import polars.selectors as cs
import pytest
from feeding import feed, in_batch
from polars.testing import assert_frame_equal

from polars_topn import Engine, stream

NAN = float("nan")
FRAME = pl.DataFrame(
    {
        "i": [1, None, 3, 300, None, 6],
        "pair": [{"u": 1, "v": "a"}, None, {"u": None, "v": "c"}] * 2,
        "x": [NAN, 2.0, None, 4.5, 5.0, None],
        "y": pl.Series([1.0, NAN, 3.0, None, 5.0, 6.0], dtype=pl.Float32),
        "s": ["1", "b", None, "4", "5", None],
        "p": [True, None, False, True, False, None],
        "day": [None, *[date(2024, 1, 2)] * 5],
    }
)
i, x = pl.col("i"), pl.col("x")
STEPS = [
    lambda f: f.unnest("pair"),
    lambda f: f.unnest(),
    lambda f: f.unnest([]),
    lambda f: f.with_columns(again="pair").unnest("again", cs.by_name("pair"), separator="."),
    lambda f: f.drop_nulls(),
    lambda f: f.drop_nulls("i"),
    lambda f: f.drop_nulls(["s", "pair"]),
    lambda f: f.drop_nulls(cs.float()),
    lambda f: f.drop_nulls("^[xy]$"),
    lambda f: f.drop_nulls(cs.binary()),
    lambda f: f.drop_nulls([]),
    lambda f: f.drop_nans(),
    lambda f: f.drop_nans("x"),
    lambda f: f.drop_nans(["i", "y"]),
    lambda f: f.fill_null(0),
    lambda f: f.fill_null(0.5),
    lambda f: f.fill_null(0, matches_supertype=False),
    lambda f: f.fill_null("none"),
    lambda f: f.fill_null(False),
    lambda f: f.fill_null(date(2000, 1, 1)),
    lambda f: f.select("i", "x").fill_null(i * 2),
    lambda f: f.drop("pair").fill_null(strategy="forward"),
    lambda f: f.drop("pair").fill_null(strategy="forward", limit=1),
    lambda f: f.select(cs.numeric()).fill_null(strategy="zero"),
    lambda f: f.fill_nan(0),
    lambda f: f.fill_nan(None),
    lambda f: f.fill_nan(i),
    lambda f: f.cast({"i": pl.Float32, "day": pl.String}),
    lambda f: f.cast({"i": pl.Int8, "s": int}, strict=False),
    lambda f: f.cast({cs.float(): pl.String, pl.Date: pl.Datetime("ms")}),
    lambda f: f.cast({(pl.Int64, pl.Float32): pl.Float64}),
    lambda f: f.select("i", "p").cast(pl.Float64),
    lambda f: f.remove(i > 2),
    lambda f: f.remove("p"),
    lambda f: f.remove([i > 2, x > 0], p=True),
    lambda f: f.remove(False),
    lambda f: f.remove(True),
    lambda f: f.remove(),
    lambda f: f.with_row_index(),
    lambda f: f.drop_nulls("i").with_row_index("row", offset=7).filter(pl.col("row") > 7),
]


@pytest.mark.parametrize("step", STEPS)
def test_a_step_gives_what_polars_does(step):
    expected = in_batch(FRAME, step)
    assert_frame_equal(feed(FRAME, step, [1, 4], reload_at=[4]), expected)
    assert_frame_equal(stream(FRAME.lazy(), step).collect(), expected)


@pytest.mark.parametrize(
    ("step", "error", "message"),
    [
        (lambda f: f.with_columns(u=1).unnest("pair"), pl.exceptions.DuplicateError, "'u'"),
        (lambda f: f.with_row_index("x"), pl.exceptions.DuplicateError, "'x'"),
        (lambda f: f.with_row_index(offset=-1), ValueError, "`offset`"),
        (lambda f: f.unnest("x"), pl.exceptions.PolarsError, "(?i)struct"),
        (lambda f: f.drop_nulls("z"), pl.exceptions.ColumnNotFoundError, "z"),
        (lambda f: f.cast({"z": int}), pl.exceptions.ColumnNotFoundError, "z"),
        (lambda f: f.fill_null(strategy="backward"), ValueError, "cannot run live"),
        (lambda f: f.select("x").fill_null(strategy="mean"), ValueError, "cannot run live"),
        (lambda f: f.sort("x"), ValueError, "sort the feed or the result"),
        (lambda f: f.head(), ValueError, "use `with_row_index` and `filter`"),
        (lambda f: f.no_such_method(), ValueError, "a query is made of"),
    ],
)
def test_a_bad_step_is_refused(step, error, message):
    with pytest.raises(error, match=message):
        Engine(step, FRAME.schema)
