"""Keys that one word cannot hold keep their bytes beside it, and must sort by all of them."""

import numpy as np
import polars as pl
import pytest
from feeding import restored
from polars import col
from table import assert_same_bits

from polars_topn import Engine, stream, topn

SYMBOLS, ROUNDS = 70, 260
KEYS = {
    "shared beginning": "name",
    "beginnings that change": "drifting",
    "now and then long": "mixed",
    "two integers": ["few", "whole"],
    "a price and a float": ["price", "x"],
    "a null among them": ["few", "gappy", "name"],
    "wide integers": "wide",
}


def feed():
    rng, rows = np.random.default_rng(0), SYMBOLS * ROUNDS
    frame = pl.DataFrame(
        {
            "ts": np.arange(rows) // SYMBOLS,
            "symbol": np.arange(rows) % SYMBOLS,
            "x": rng.normal(size=rows),
            "few": rng.integers(3, size=rows),
            "whole": rng.integers(-40, 40, size=rows),
        }
    )
    name = pl.format("Listed company number {} of the exchange {}", "few", "whole")
    beginning = pl.when(col("ts") // 50 % 2 == 0).then(name).otherwise(name.str.slice(7))
    return frame.with_columns(
        name=name,
        drifting=beginning.str.head(9 + col("whole").abs()),
        mixed=pl.when(col("x") > 1.5).then(name).when(col("x") > -2).then(col("whole").cast(str)),
        price=(100 + col("x")).round(1),
        gappy=pl.when(col("whole") % 7 > 0).then(col("whole") // 9),
        wide=col("whole").cast(pl.Int128) * pl.lit(10**18, pl.Int128) + col("few"),
    )


@pytest.mark.parametrize("ties", [["oldest"], ["latest"], ["oldest", "latest", "all"]], ids=str)
@pytest.mark.parametrize("by", KEYS.values(), ids=KEYS)
def test_rounds_runs_and_rows_have_the_bits_of_a_query(by, ties):
    rows, x = feed(), topn(col("x"))
    calls = [x.msum(by, 30, 4, ties=rule) for rule in ties]
    calls += [x.tmsum("ts", by, 12, 3, ascending=False), x.cumsum(by, 3), x.cumsum(by, 0.2)]
    query = [call.over("symbol").alias(f"f{number}") for number, call in enumerate(calls)]
    expected = rows.with_columns(query)
    assert_same_bits(stream(rows, query).collect(), expected)

    engine, found = Engine(query, rows.schema), []
    sizes = [SYMBOLS] * 60 + [1, 5, SYMBOLS - 6, 130 * SYMBOLS] + [SYMBOLS] * 69
    for number, (start, size) in enumerate(zip(np.cumsum([0, *sizes]), sizes, strict=False)):
        if number % 9 == 4:
            engine.peek(rows.slice(start, 2 * SYMBOLS).with_columns(col("name", "mixed").reverse()))
        engine = restored(engine, query) if number % 50 == 45 else engine
        found.append(engine.push(rows.slice(start, size)))
    assert_same_bits(pl.concat(found), expected)
