"""`stream` gives a real LazyFrame."""

import polars as pl
import pytest
from feeding import in_batch
from polars.io.plugins import register_io_source
from table import assert_same_bits, call, sample

from polars_topn import stream

QUERY = [call("msum", window=5).over("group"), pl.col("weight").cum_sum().alias("total")]
FRAME = sample(300_000)


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
@pytest.mark.parametrize(
    "later",
    [
        lambda frame: frame,
        lambda frame: frame.filter(pl.col("group") == 1).select("result"),
        lambda frame: frame.filter(pl.col("result") > 5).head(7),
        lambda frame: frame.head(50).filter(pl.col("result") > 5),
        lambda frame: frame.slice(200_000, 5).select("total", "x"),
        lambda frame: frame.tail(3),
        lambda frame: frame.head(0),
        lambda frame: frame.select(pl.len()),
        lambda frame: frame.filter(pl.col("by") == 1).select(pl.len()),
        lambda frame: pl.concat([frame.head(2), frame.tail(2)]),
    ],
)
def test_later_steps_never_change_a_window(later, engine):
    lazy, expected = later(stream(FRAME.lazy(), QUERY)), later(in_batch(FRAME, QUERY))
    assert_same_bits(lazy.collect(engine=engine), expected)
    assert_same_bits(lazy.collect(engine=engine), expected)


def test_parquet_to_parquet_with_progress(tmp_path):
    FRAME.write_parquet(tmp_path / "in.parquet", row_group_size=50_000)
    counts = []
    stream(pl.scan_parquet(tmp_path / "in.parquet"), QUERY, progress=counts.append).sink_parquet(
        tmp_path / "out.parquet"
    )
    assert_same_bits(pl.read_parquet(tmp_path / "out.parquet"), in_batch(FRAME, QUERY))
    assert sum(counts) == FRAME.height


def test_reads_only_what_it_needs():
    asked, served = [], []

    def source(columns, *_):
        asked.append(columns)
        for _ in range(500):
            served.append(1)
            yield FRAME.select(columns)

    lazy = stream(register_io_source(source, schema=FRAME.schema), QUERY)
    assert lazy.select("total").head(3).collect()["total"].to_list() == [0, 1, 3]
    assert asked == [["weight"]]
    assert len(served) < 100


def test_no_rows():
    assert stream(FRAME.clear(), QUERY).collect().schema == in_batch(FRAME.clear(), QUERY).schema


def test_a_fault_in_the_data_reaches_the_caller():
    with pytest.raises(pl.exceptions.ComputeError, match="steps back at position 2"):
        stream(FRAME.reverse(), QUERY, time="time").collect()
