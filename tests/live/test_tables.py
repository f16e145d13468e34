import numpy as np
import polars as pl
import pytest
from feeding import feed, in_batch, restored
from polars import col

from polars_topn import Engine

RNG = np.random.default_rng(0)
FEED = pl.DataFrame(
    {
        "ts": pl.Series(RNG.integers(0, 4, 300).cumsum() * 1000).cast(pl.Datetime("ms")),
        "symbol": RNG.choice(["a", "b", "c", None], 300).tolist(),
        "x": RNG.integers(0, 9, 300),
    }
)
SECTORS = pl.LazyFrame({"symbol": ["b", "a", None], "sector": ["oil", None, "?"], "x": [1, 2, 3]})
RATES = FEED.gather_every(9, 4).with_columns(rate=pl.row_index() / 8).lazy()


@pytest.mark.parametrize("how", ["left", "inner", "semi", "anti"])
@pytest.mark.parametrize(
    "options",
    [
        {"on": "symbol"},
        {"on": ["symbol", "x"], "nulls_equal": True},
        {"left_on": col("x") % 3, "right_on": "x", "suffix": "2"},
        {"on": "symbol", "coalesce": False},
    ],
)
def test_join(how, options):
    def query(frame):
        joined = frame.join(SECTORS, how=how, maintain_order="left", **options)
        return joined.with_columns(total=col("x").cum_sum().over("symbol"))

    assert feed(FEED, query, [1, 2, 90], reload_at=[90]).equals(in_batch(FEED, query))


@pytest.mark.parametrize(
    "options",
    [{}, {"by": "symbol"}, {"by": "symbol", "tolerance": "20s"}, {"allow_exact_matches": False}],
)
def test_join_asof(options):
    def query(frame):
        return frame.join_asof(RATES, on="ts", check_sortedness=False, **options)

    assert feed(FEED, query, [1, 2, 90]).equals(in_batch(FEED, query))


def test_a_newer_table_keeps_all_state_and_two_tables_stay_apart():
    def totals(weight):
        ones, others = (pl.LazyFrame({"symbol": ["a"], "w": [w]}) for w in (1, weight))
        return lambda frame: (
            frame.join(ones, on="symbol")
            .join(others, on="symbol")
            .select(col("w", "w_right").cum_sum())
        )

    engine = Engine(totals(10), {"symbol": pl.String})
    engine.push_row({"symbol": "a"})
    assert restored(engine, totals(100)).push_row({"symbol": "a"}) == [{"w": 2, "w_right": 110}]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (lambda f: f.join(pl.concat([SECTORS, SECTORS]), on="symbol"), r"unique keys.*\('b',\)"),
        (lambda f: f.join(SECTORS, on="symbol", how="full"), '"left", "inner"'),
        (lambda f: f.join(f, on="symbol"), "fixed table"),
        (lambda f: f.join_asof(RATES, on="ts", strategy="forward"), "backward"),
    ],
)
def test_refusals(query, message):
    with pytest.raises(ValueError, match=message):
        Engine(query, FEED.schema)
