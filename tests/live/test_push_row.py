"""Single rows of Python values."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from polars.exceptions import ComputeError, SchemaError

from polars_topn import Engine
from polars_topn._live.schemas import row_to_frame

x = pl.col("x")
ROW_TYPES = [
    *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Int128, pl.UInt8, pl.UInt32, pl.UInt64, pl.UInt128),
    *(pl.Float32, pl.Float64, pl.Decimal(5, 2), pl.Decimal(38, 0), pl.Boolean),
    *(pl.Time, pl.Duration("ms"), pl.Duration("ns"), pl.Date, pl.Datetime("ms")),
    *(pl.String, pl.Categorical, pl.Enum(["a", "b"])),
]
ROW_VALUES = [
    *(None, True, 0, -1, 127, 128, 256, 2**24 + 1, 2**32, 2**53 + 1, 2**63, 2**64, np.int16(3)),
    *(0.1, -0.0, 2.0, 1e300, float("nan"), "a", "c"),
    *map(Decimal, ("0", "1.5", "-999.99", "1000", "0.001", "1e30")),
    *(time(9, 30, 0, 7), timedelta(-1, 0, 1000), timedelta(0, 0, 1), datetime(1969, 1, 2, 3)),
    date(1969, 12, 31),
]


@pytest.mark.parametrize("dtype", ROW_TYPES, ids=str)
def test_push_row_agrees_with_a_frame_of_one_row(dtype):
    schema = pl.DataFrame(schema={"x": dtype}).schema
    by_row, by_frame = (Engine(x.shift().alias("before"), schema) for _ in range(2))
    for value in ROW_VALUES:
        try:
            expected = by_frame.push(row_to_frame({"x": value}, schema)).to_dicts()
        except SchemaError:
            with pytest.raises(SchemaError, match="column 'x' must have type"):
                by_row.push_row({"x": value})
        else:
            assert repr(by_row.push_row({"x": value})) == repr(expected)
    assert by_row.rows_seen == by_frame.rows_seen > 1


def test_push_row_takes_and_gives_python_values():
    zone = ZoneInfo("America/New_York")
    row = {
        "f": 1.5, "i": 2, "b": True, "s": "é", "d": date(2024, 2, 29),
        "n": datetime(1960, 1, 1, 1, 2, 3, 4),
        "z": datetime(2024, 11, 3, 1, 30, fold=1, tzinfo=zone), "span": timedelta(3),
        "list": [1, None], "money": Decimal("1.25"), "record": {"a": 1},
    }  # fmt: skip
    for names in (list(row)[:7], list(row)):
        given = {name: row[name] for name in names}
        schema = pl.DataFrame([given]).cast({"z": pl.Datetime("ns", zone.key)}).schema
        engine, nulls = Engine(pl.all().shift(), schema), dict.fromkeys(names)
        assert engine.push_row(given) == [nulls]
        assert repr(engine.push_row(nulls | {"f": 7, "extra": object()})) == repr([given])
        assert engine.push_row(given) == [nulls | {"f": 7.0}]
        for name, value in [("i", 0.5), ("f", "1"), ("z", datetime(2024, 1, 1)), ("f", 2**60 + 1)]:
            with pytest.raises(SchemaError, match=f"column '{name}'"):
                engine.push_row(given | {name: value})
        with pytest.raises(SchemaError, match="needs the columns"):
            engine.push_row({})
        assert engine.rows_seen == 3


@pytest.mark.parametrize(
    ("dtype", "value"), [(pl.UInt64, 2**64 - 1), (pl.Decimal(38, 0), Decimal("9e37"))], ids=str
)
def test_push_row_refuses_a_sum_that_does_not_fit(dtype, value):
    engine, row = Engine(x.topn.cumsum("x", 5), {"x": dtype}), {"x": value}
    assert engine.push_row(row) == [row]
    with pytest.raises(ComputeError, match="fit"):
        engine.push_row(row)
    assert engine.push_row({"x": 0}) == [row]
