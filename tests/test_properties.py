"""Every method against the exact reference."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import strategies
from hypothesis import given
from hypothesis import strategies as st
from table import FAMILIES, METHODS, MOMENTS, assert_same_bits, call, check, sample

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
    fields = frame.select(call(family + "stats", **options)).unnest("result").select(MOMENTS)
    singles = frame.select(call(family + name, **options).alias(name) for name in MOMENTS)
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


def write_results(path):
    exprs = [
        call(family + "stats", window=window, top=top).alias(f"{family} {window}")
        for family in ("m", "tm", "cum")
        for window, top in [(20, 5), (500, 0.3)]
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
