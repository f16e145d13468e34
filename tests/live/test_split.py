"""Steps that Polars evaluates give the same bits, whichever rows share their batch."""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from live_calls import build, calls
from table import assert_same_bits

from polars_topn import Engine

# Polars changes its ways with the size of a section or a list.
SIZES = [1, 1, 5, 1, 2, 3000, 1, 3, 300, *[1] * 30]


def sections(sizes, dtype):
    rng, rows = np.random.default_rng(3), sum(sizes)

    def numbers(count, nulls=0.0):
        values = np.where(rng.random(count) < 0.3, [0.0], rng.normal(size=count))
        signed = (values * rng.choice([-1, 1], count)).tolist()
        return [None if rng.random() < nulls else value for value in signed]

    # Lists are only made for the first rows, which are all that row-wise steps are given.
    lengths = [*rng.choice([0, 1, 1, 3, 17, 900], 40), *[2] * rows][:rows]
    return pl.DataFrame(
        {
            "now": np.repeat(np.arange(len(sizes)), sizes),
            "x": pl.Series(numbers(rows, 0.05), dtype=dtype),
            "y": pl.Series(rng.choice([None, 0.5, 3.0, 5.0], rows).tolist(), dtype=dtype),
            "n": rng.integers(1, 4, rows),
            "p": rng.random(rows) < 0.5,
            "q": rng.random(rows) < 0.5,
            "lx": pl.Series([numbers(n, 0.002) for n in lengths], dtype=pl.List(dtype)),
            "rx": pl.Series([numbers(20, 0.01) for _ in range(rows)], dtype=pl.Array(dtype, 20)),
        }
    )


def pieces(frame, cuts):
    """Built anew, since a slice still holds the nulls of its neighbours."""
    return [
        pl.DataFrame(frame[start:end].to_dict(as_series=False), frame.schema)
        for start, end in pairwise([*cuts, frame.height])
    ]


@pytest.fixture(scope="module", params=[pl.Float64, pl.Float32], ids=str)
def rows(request):
    frame = sections([40], request.param)
    return [pieces(frame, range(0, 40, size)) for size in (40, 1, 2, 3)]


@pytest.fixture(scope="module")
def times():
    frame, starts = sections(SIZES, pl.Float64), np.cumsum([0, *SIZES[:-1]]).tolist()
    return [pieces(frame, cuts) for cuts in ([0], starts, starts[::3])]


def check(expr, splits):
    def run(batches):
        engine = Engine(lambda rows: rows.select("n", result=expr), batches[0].schema, time="now")
        is_section = ".over(" in str(expr)
        results = [(engine.push(b), engine.flush() if is_section else None) for b in batches]
        return pl.concat(part for both in results for part in both if part is not None)

    whole, *others = map(run, splits)
    for other in others:
        assert_same_bits(other, whole)


@pytest.mark.parametrize(
    "call",
    calls("""
    x.abs()**y  x % y  x // y  lx.list.sum()  lx.list.mean()  lx.list.std()  lx.list.max()
    lx.list.min()  rx.arr.sum()  rx.arr.mean()  rx.arr.max()  rx.arr.dot(rx)  lx / y  lx.list.sort()
    lx.list.agg(el.sum() / 7)  lx.list.eval(el + 0)  lx.list.eval(el / 7)
    lx.list.eval(el / el.sum())  lx.list.eval(el / pl.len())  lx.list.eval(el - el.first())
    rx.arr.eval(el / el.max())  pl.when(p).then(x.abs()**y)
    pl.when(q).then(x.cbrt() / pl.when(p).then(7).otherwise(3))
    pl.when(q).then(x.cbrt() / pl.coalesce(y, 7))  pl.when(q).then(x.cbrt() / y.fill_null(7))
    pl.struct(x).struct.with_fields(k=pl.field("x") / -pl.when(p).then(7).otherwise(3))
    pl.struct(x).struct.with_fields(pl.when(p).then(0).otherwise(3) - pl.field("x"))
    pl.duration(weeks=n * 99, seconds=x, microseconds=n, nanoseconds=n)
    """),
)
def test_row_wise(call, rows):
    check(build(call), rows)


@pytest.mark.parametrize(
    "call",
    calls("""
    x / x.sum()  x / y.first()  x / pl.len()  x - x.first()  (x - x.mean()) / x.std()  x.first() - x
    x.abs()**y.first()  x / (x.sum() / y.sum())  x.filter(p).sum() / 7
    (x.filter(p) / y.max()).first()  (x * 0).max()  (x * 0).min()  (x * 0).sort().first()
    x.sort_by(n)  lx.list.mean()  x / pl.when(p).then(7).otherwise(3)  pl.struct(x.sum() / y, n)
    x.cum_sum()  x.median()
    """),
)
def test_cross_sections(call, times):
    check(build(call).over("now"), times)
