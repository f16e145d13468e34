"""Every method against the exact reference."""

import math
import os
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import strategies
from hypothesis import given
from hypothesis import strategies as st
from table import FAMILIES, FIELDS, METHODS, assert_same_bits, call, check, sample

import polars_topn


def test_the_table_lists_every_method():
    assert {name for name in dir(polars_topn.TopN) if not name.startswith("_")} == set(METHODS)


@pytest.mark.parametrize("method", METHODS)
@given(frame=strategies.frames(), data=st.data())
def test_agrees_with_the_reference(method, frame, data):
    check(method, frame, **data.draw(strategies.options(method)))


@pytest.mark.parametrize("method", METHODS)
def test_defaults_are_the_documented_ones(method):
    check(method, sample(), window=9, top=4)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("ties", ["oldest", "latest", "all"])
def test_each_field_of_stats_has_the_bits_of_its_method(family, ties):
    options, frame = {"window": 20, "top": 6, "ties": ties}, sample(300)
    fields = frame.select(call(family + "stats", **options)).unnest("result")
    singles = frame.select(call(family + name, **options).alias(name) for name in FIELDS)
    assert_same_bits(fields, singles)


@pytest.mark.parametrize(("share", "rows", "chosen"), [(0.7, 90, 63), (1 / 3, 9, 3), (1e-12, 5, 1)])
def test_a_share_is_read_as_a_fraction(share, rows, chosen):
    frame = pl.DataFrame({"x": [1] * rows, "by": range(rows)})
    assert frame.select(call("sum", top=share)).item() == chosen


def long_frame(rows):
    rng = np.random.default_rng(5)
    return pl.DataFrame(
        {
            "x": 100 + rng.normal(size=rows).cumsum(),
            "other": rng.standard_cauchy(rows),
            "by": rng.normal(size=rows).round(2),
            "time": rng.integers(0, 3, rows).cumsum(),
            "group": rng.integers(0, 40, rows) ** 3 // 500,
        }
    )


@pytest.mark.parametrize(("window", "top"), [(5, 3), (100, 10), (240, 48), (1000, 0.1)])
@pytest.mark.parametrize("family", ["m", "tm"])
def test_long_columns_agree_with_the_reference(family, window, top):
    rows = [0, 999, 2399, 2400, 35_001, 69_999]
    check(family + "stats", long_frame(70_000), window=window, top=top, rows=rows)


@pytest.mark.parametrize(
    ("window", "top", "skip"),
    [(20, 1, 0), (20, 5, 2), (20, None, (0.1, 0.1)), (100, None, 0), (500, 0.5, (30, 0.1))],
)
@pytest.mark.parametrize("method", ["mstats", "tmstats", "mage"])
def test_long_columns_with_rows_skipped(method, window, top, skip):
    rows = [0, 999, 2399, 2400, 35_001, 69_999]
    check(method, long_frame(70_000), window=window, top=top, skip=skip, rows=rows)


@pytest.mark.parametrize("distinct", [5, 3000, 10**12])
@pytest.mark.parametrize(
    "pattern", ["{}", "é{}.XS", "a shared beginning {}", "{} and a long ending"]
)
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical], ids=str)
def test_many_texts_rank_as_polars_ranks_them(distinct, pattern, dtype):
    numbers = pl.Series(np.random.default_rng(1).integers(0, distinct, 30_000))
    text = pl.when(pl.col("other") > -5).then(pl.format(pattern, numbers))
    frame = long_frame(30_000).with_columns(text=text.cast(dtype), rank=text.rank("dense"))
    for keys, ranks in [("text", "rank"), (["text", "other"], ["rank", "other"])]:
        found, expected = (
            frame.select(call("values", by=by, top=None, ascending=False)) for by in (keys, ranks)
        )
        assert_same_bits(found, expected)


@pytest.mark.parametrize(
    "keys", [["by", "other"], ["few", "few", "by"], ["short"], ["long", "by"], ["few", "short"]]
)
@pytest.mark.parametrize(
    "options",
    [{"ties": "latest"}, {"ties": "all"}, {"ties": "oldest", "skip": (2, 3), "min_samples": 9}],
    ids=str,
)
@pytest.mark.parametrize("method", ["cumvalues", "values"])
def test_a_small_top_of_dear_keys_is_that_of_their_ranks(method, options, keys):
    key = pl.when(pl.col("other").abs() < 5).then("by")
    frame = long_frame(12_000).with_columns(
        by=key, few=key.round(), short=key.cast(str), long=pl.format("a long beginning {}", key)
    )
    for ascending in (True, False):
        later = [pl.col(name).rank("dense", descending=not ascending) for name in keys]
        rank = pl.struct(expr.fill_null(10**6).alias(str(n)) for n, expr in enumerate(later))
        ranked = frame.with_columns(rank=pl.when(key.is_not_null()).then(rank.rank("dense")))
        groups = ranked.group_by(pl.col("time") // 4000, maintain_order=True)
        found = groups.agg(call(method, by=keys, top=4, ascending=ascending, **options))
        assert_same_bits(found, groups.agg(call(method, by="rank", top=4, **options)))


@pytest.mark.parametrize("shared", [0, 9, 28, 31, 32, 45])
def test_a_small_top_of_texts_of_any_length_is_that_of_their_ranks(shared):
    rng = np.random.default_rng(shared)
    endings = ("".join(rng.choice([*"\0aé"], length)) for length in rng.integers(0, 15, 9000))
    texts = pl.Series(["a" * shared + ending for ending in endings]).scatter([0, 77, 8999], None)
    frame = pl.DataFrame({"x": range(9000), "by": texts, "rank": texts.rank("dense")})
    for ascending in (True, False):
        options = {"top": 30, "ties": "latest", "ascending": ascending}
        found, expected = (frame.select(call("cumsum", by=by, **options)) for by in ("by", "rank"))
        assert_same_bits(found, expected)


@pytest.mark.parametrize("odd", [0.0, 1e300, np.inf, None])
@pytest.mark.parametrize("method", ["sum", "avg", "std"])
def test_a_share_of_a_long_column_has_the_bits_of_the_last_cumulative_one(method, odd):
    best = pl.col("by") == pl.col("by").min()
    frame = long_frame(20_000).with_columns(x=pl.when(best).then(odd).otherwise("other"))
    whole, growing = (call(name, top=0.4, ties="oldest") for name in (method, "cum" + method))
    assert_same_bits(frame.select(whole), frame.select(growing).tail(1))


@pytest.mark.parametrize("decades", [0, 12, 200])
@pytest.mark.parametrize("rows", [20, 2047, 9000])
def test_the_sum_of_a_whole_group_is_rounded_once(rows, decades):
    rng = np.random.default_rng(rows)
    values = rng.normal(size=3 * rows) * 10.0 ** rng.integers(-decades, decades + 1, 3 * rows)
    frame = pl.DataFrame({"x": values, "by": rng.random(3 * rows), "g": np.arange(3 * rows) % 3})
    groups = frame.with_columns(pl.when(pl.row_index() % 11 > 0).then("x")).group_by("g")
    found = groups.agg(call("sum", top=0.5), chosen=pl.col("x").bottom_k_by("by", rows // 2))
    assert found["result"].to_list() == [math.fsum(own.drop_nulls()) for own in found["chosen"]]


@pytest.mark.parametrize(
    ("values", "product"),
    [
        ([2, 3, 7], 42),
        ([-0.5, 0.1, 2.0], -0.1),
        ([1e300, 1e300, 2.0**-1000, 2.0**-1000], (1e300 * 2.0**-1000) ** 2),
        ([1e300, -1e300], -np.inf),
        ([5e-324, 3.0], 1.5e-323),
        ([sys.float_info.max], sys.float_info.max),
        ([Decimal("1.25"), Decimal("0.80"), Decimal("6.00")], 6),
        ([2**62 + 1, 0], 0),
    ],
)
def test_products_are_exact_where_they_can_be(values, product):
    assert (
        pl.DataFrame({"x": values}).select(call("prod", by=pl.lit(0), top=None)).item() == product
    )


def test_a_literal_key_gives_a_plain_rolling_statistic():
    frame = sample()
    found = frame.select(call("mmax", by=pl.lit(0), window=5, top=None).over("group"))
    assert_same_bits(
        found, frame.select(result=pl.col("x").rolling_max(5, min_samples=1).over("group"))
    )


def write_results(path):
    exprs = [
        call(family + "stats", window=window, top=top).alias(f"{family} {window}")
        for family in ("m", "tm", "cum")
        for window, top in [(20, 5), (500, 0.3)]
    ]
    exprs += [
        call("mstats", by=["by", "other"], window=20, top=None, skip=(2, 0.1)).alias("trimmed"),
        call("mage", window=50, top=1).alias("age"),
    ]
    exprs += [expr.over("group").name.suffix(" over") for expr in exprs[:2]]
    long_frame(150_000).select(exprs).write_ipc(path)


def test_every_simd_level_and_thread_count_gives_the_same_bits(tmp_path):
    levels = {"avx512": ["avx2", "baseline"], "avx2": ["baseline"]}.get(
        polars_topn.simd_level(), []
    )
    write_results(tmp_path / "here")
    for level, threads in zip(["", *levels], ["1", "3", "4"], strict=False):
        settings = {"POLARS_TOPN_SIMD": level, "POLARS_MAX_THREADS": threads}
        script = f"import test_properties as t; t.write_results({str(tmp_path / threads)!r})"
        environment = os.environ | settings | {"PYTHONPATH": str(Path(__file__).parent.parent)}
        subprocess.run(
            [sys.executable, "-c", script], check=True, env=environment, cwd=Path(__file__).parent
        )
        assert_same_bits(pl.read_ipc(tmp_path / threads), pl.read_ipc(tmp_path / "here"))
