"""What runs in Rust has the types and bits of Polars, on the values where that is hardest."""

import itertools
import math
from datetime import datetime, time, timedelta, timezone
from decimal import Decimal

import polars as pl
import pytest
from feeding import feed, in_batch
from polars.testing import assert_frame_equal
from table import assert_same_bits

from polars_topn import Engine, topn

a, b, c = pl.col("a"), pl.col("b"), pl.col("c")
INTEGERS = [pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32]
FLOATS = [0.0, -0.0, 1.0, -1.0, 0.1, -7.5, 3.0, 49.0, 1e300, 5e-324, math.inf, -math.inf, math.nan]
LETTERS = pl.Enum(["z", "a", "", "m"])


def edges(dtype):
    if dtype.is_integer():
        low, high = (pl.select(end).item() for end in (dtype.min(), dtype.max()))
        values = [v for v in (low, high, 0, 1, -1, 3, -7, 49, high - 1) if low <= v <= high]
    elif dtype.is_float():
        values = FLOATS
    elif dtype.is_temporal():
        ticks = [0, 1, 3, 49, 3] if dtype == pl.Time else [0, 1, -1, 3, -7, 49, 3]
        return pl.Series([*ticks, None]).cast(dtype)
    elif dtype == pl.Boolean:
        values = [True, False]
    elif dtype.is_decimal():
        values = [Decimal("1.5"), Decimal("-0.25"), Decimal(0), Decimal(3)]
    else:
        values = ["a", "z", "", "m"]
    return pl.Series([*values, None], dtype=dtype)


def crossed(*dtypes):
    columns = (edges(dtype).to_frame(name) for name, dtype in zip("abc", dtypes, strict=False))
    frame, *others = columns
    for other in others:
        frame = frame.join(other, how="cross", maintain_order="left_right")
    return frame


def check(frame, exprs, *, in_rust=True, same=assert_same_bits, **options):
    """With `in_rust=False`, either may compute them. Where Polars fails, the engine must too."""
    for expr in exprs:
        query = expr.alias("result")
        if in_rust:
            assert "Runs in Polars\n  nothing" in Engine(query, frame.schema, **options).explain()
        try:
            expected = in_batch(frame, query)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
            with pytest.raises((ValueError, pl.exceptions.PolarsError)):
                feed(frame, query, **options)
        else:
            found = feed(frame, query, [1], **options)
            same(*(each.select(pl.col("result").alias(str(expr))) for each in (found, expected)))


# Clocks change at midnight in some, by half an hour in one, and one skipped a day.
ZONES = "UTC America/New_York America/Havana America/Sao_Paulo Australia/Lord_Howe".split()
ZONES += ["Asia/Kathmandu", "Pacific/Apia", None]
DAYS = """1700-02-28 1883-11-18 1918-10-27 1969-12-31 1985-12-31 2000-02-29 2011-12-30 2018-02-17
2018-11-04 2021-01-03 2024-03-10 2024-04-06 2024-10-05 2024-11-03 2024-12-30 2100-03-14
2200-07-01"""
DATE_PARTS = """century day days_in_month is_leap_year iso_year millennium month ordinal_day quarter
week weekday year""".split()
TIME_PARTS = "hour minute second millisecond microsecond nanosecond".split()


def moments(unit, zone):
    starts = (datetime.fromisoformat(day).replace(tzinfo=timezone.utc) for day in DAYS.split())
    steps = [timedelta(minutes=30 * n, microseconds=n % 3 * -1001) for n in range(60)]
    column = pl.Series("a", [None, *(start + step for start in starts for step in steps)])
    return column.cast(pl.Datetime(unit, "UTC")).cast(pl.Datetime(unit, zone)).to_frame()


def parts(*names):
    return [getattr(a.dt, name)() for name in names]


@pytest.mark.parametrize(("zone", "unit"), list(zip(ZONES, itertools.cycle(["ns", "us", "ms"]))))
def test_parts_and_truncations_of_times(zone, unit):
    spans = "1ms 7s 1m 45m 1h 2h 5h 24h 1d 3d 1w 2w 1mo 5mo 1q 1y 3y".split()
    exprs = [*parts(*DATE_PARTS, *TIME_PARTS, "date", "time"), *map(a.dt.truncate, spans)]
    frame = moments(unit, zone)
    check(frame, exprs)
    # Some of those fail, as a midnight of 1986 was skipped in one zone.
    check(frame.filter(a.dt.year() > 1986), exprs[-len(spans) :])


def test_parts_and_truncations_of_dates_and_times_of_day():
    dates = moments("us", None).select(a.dt.date())
    check(dates, [*parts(*DATE_PARTS), *map(a.dt.truncate, "1d 3d 1w 3w 1mo 7mo 1q 1y".split())])
    check(dates, map(a.dt.truncate, "1h 24h 48h 36h 0d -1d".split()), in_rust=False)
    check(moments("ms", None), map(a.dt.truncate, "1ns 1000us 1500us 1d2h".split()), in_rust=False)
    check(pl.DataFrame({"a": [time.min, time.max, time(12, 1, 2, 3), None]}), parts(*TIME_PARTS))


def test_times_beyond_the_calendar():
    """Polars has no parts for a time whose date it cannot name."""
    far = pl.DataFrame({"a": [0, 10**15, -(10**15), -(62 * 10**12 + 2 * 10**11), 2**62, -(2**62)]})
    for dtype in (pl.Datetime("ms"), pl.Datetime("us")):
        check(far.cast(dtype), parts(*DATE_PARTS, *TIME_PARTS, "date", "time"), in_rust=False)
    # Polars' weekday overflows on the least few dates.
    days = pl.DataFrame({"a": [0, -719163, -800000, 10**7, 2**31 - 1, 7 - 2**31]}).cast(pl.Date)
    check(days, parts(*DATE_PARTS), in_rust=False)


@pytest.mark.parametrize("dtype", [*INTEGERS, pl.Float64])
def test_remainders_and_floored_quotients(dtype):
    literals = [0, 1, 3, 49, 0.1, -7.5, 49.0, math.inf, *[-1, -7] * dtype.is_signed_integer()]
    for other in (dtype, pl.Int64, pl.Float64):
        check(crossed(dtype, other), [a % b, a // b])
    pairs = [pair for value in literals for pair in ((a, pl.lit(value)), (pl.lit(value), a))]
    check(crossed(dtype), [expr for x, y in pairs for expr in (x % y, x // y)])
    check(crossed(dtype, pl.Boolean), [a % b, a // b, b % a, a % None, a % -1], in_rust=False)


TEMPORAL = [pl.Date, pl.Datetime("ms", "UTC"), pl.Duration("ns"), pl.Time]
TEXT = [pl.String, pl.Categorical, LETTERS]
EVERY_TYPE = [*INTEGERS, pl.UInt64, pl.Int128, pl.Float32, pl.Float64, pl.Boolean, pl.Decimal(9, 2)]
EVERY_TYPE += [*TEMPORAL, *TEXT]


@pytest.mark.parametrize("dtype", EVERY_TYPE, ids=str)
def test_is_in(dtype):
    values = edges(dtype)
    sets = [values[::2], values[1::2], values[-1:], values[:0]]
    both = (True, False)
    check(crossed(dtype), [a.is_in(s.implode(), nulls_equal=n) for s in sets for n in both])
    others = [[], [None], [1, 300, -1, None], [1.0, 0.1], ["a", "new"], [True], [2**63]]
    check(crossed(dtype), [a.is_in(s, nulls_equal=n) for s in others for n in both], in_rust=False)


@pytest.mark.parametrize("dtype", [pl.Int8, pl.UInt32, pl.Float64, pl.Boolean, *TEMPORAL], ids=str)
def test_is_between(dtype):
    null, ends = pl.lit(None, dtype), ("both", "left", "right", "none")
    bounds = [(b, c), (null, c), (b, null), (null, null)]
    check(crossed(dtype, dtype, dtype), [a.is_between(*pair, e) for pair in bounds for e in ends])
    bounds = [(b, c), (None, c), (b, None), (0, None), (c, 0.5), (-1, 300)]
    check(crossed(dtype, pl.Int64, pl.Float64), [a.is_between(*p) for p in bounds], in_rust=False)


@pytest.mark.parametrize("dtype", EVERY_TYPE, ids=str)
def test_structs_and_lists(dtype):
    pair = pl.struct("a", "b")
    frame = crossed(dtype, pl.Int8).with_columns(
        pair=pl.when(b != 3).then(pair),
        items=pl.when(b != 3).then(pl.concat_list(a, a.shift(9), a.reverse()).list.head(b % 4)),
        fixed=pl.when(b != 3).then(pl.concat_arr(a, a.reverse())),
    )
    # Polars 1.44 reads the items under a null array, so they are made null too.
    frame = frame.with_columns(pl.col("fixed").arr.to_list().list.to_array(2))
    items, fixed, stored = pl.col("items").list, pl.col("fixed").arr, pl.col("pair").struct
    exprs = [pair, pl.struct(pair, "pair", "items", one=1), pair.struct.field("a"), stored["a"]]
    exprs += [stored["b"], items.first(), items.last(), items.len(), fixed.first(), fixed.last()]
    exprs += [x.get(n, null_on_oob=True) for x in (items, fixed) for n in (1, -2, 2, -3, 9)]
    check(frame, exprs)


@pytest.mark.parametrize("dtype", TEXT, ids=str)
def test_text_comparisons(dtype):
    check(crossed(dtype), [a == "a", a != "", a.cast(pl.String), a.cast(pl.String) == "new"])
    exprs = [a == "new", a != "new", pl.lit("m") == a, a < "m", a == pl.lit(None, pl.String)]
    check(crossed(dtype), [*exprs, a.fill_null("m"), a.fill_null("new")], in_rust=False)
    for other in TEXT:
        exprs = [a == b, a != b, a < b, a.fill_null(b), pl.when(a.is_null()).then(b).otherwise(a)]
        check(crossed(dtype, other), exprs, in_rust=False)


def sections(dtype, values=None):
    """Sections of 1 to 14 rows, with ties, and one of nulls."""
    values = edges(dtype) if values is None else values
    sizes = [1, 1, 1, 2, 2, 2, 3, 3, 4, 5, 7, 11, 14] * 2
    ts = [number for number, size in enumerate(sizes) for _ in range(size)]
    places = [row * row * 31 % 101 % len(values) for row in range(len(ts))]
    frame = pl.DataFrame({"ts": ts, "a": values.gather(places)})
    row = pl.int_range(pl.len())
    return frame.with_columns(pl.when(pl.col("ts") != 7).then(a), b=row * 7 % 5, sector=row % 3 > 0)


def over_sections(exprs):
    return [expr.over(*keys) for expr in exprs for keys in (["ts"], ["sector", "ts"])]


def nearly_same(found, expected):
    tolerance = 1e-5 if expected.dtypes == [pl.Float32] else 1e-12
    assert_frame_equal(found, expected, rel_tol=tolerance, abs_tol=tolerance)


def same_but_for_zeros(found, expected):
    """Which of 0.0 and -0.0 Polars takes depends on how it lays the rows out."""
    assert_frame_equal(found, expected, check_exact=True)


@pytest.mark.parametrize("dtype", EVERY_TYPE, ids=str)
def test_cross_sections(dtype):
    is_plain = dtype in (*INTEGERS, pl.Float32, pl.Float64, pl.Boolean)
    is_ordered = is_plain or dtype.is_temporal()
    frame, methods = sections(dtype), ("average", "min", "max", "dense", "ordinal")
    counts = [pl.len(), a.len(), a.count(), a.null_count(), a.first(), a.last()]
    check(frame, over_sections(counts), time="ts")
    ranks = [a.rank(method, descending=down) for method in methods for down in (False, True)]
    check(frame, over_sections(ranks), in_rust=is_ordered, time="ts")
    options = {"time": "ts", "same": same_but_for_zeros}
    check(frame, over_sections([a.min(), a.max()]), in_rust=is_ordered, **options)
    if is_plain and dtype != pl.Boolean:
        methods = ("nearest", "higher", "lower", "midpoint", "equiprobable")
        exprs = [a.median(), *(a.quantile(q, m) for m in methods for q in (0, 0.3, 0.5, 1))]
        check(frame, over_sections(exprs), **options)
        # Polars' own releases round an interpolation differently.
        same = same_but_for_zeros if pl.__version__ >= "2" else nearly_same
        check(frame, over_sections([a.quantile(0.3, "linear")]), same=same, time="ts")


@pytest.mark.parametrize("dtype", [*INTEGERS, pl.Float32, pl.Float64, pl.Boolean], ids=str)
def test_sums_and_moments_of_cross_sections(dtype):
    values = pl.Series([0, 1, 3, 3, 49, 100, 7, None]).cast(dtype)
    if dtype.is_float():
        values = pl.concat([values / 7, values, pl.Series([math.nan, math.inf], dtype=dtype)])
    exprs = [a.sum(), a.mean(), *(f(ddof) for f in (a.std, a.var) for ddof in (0, 1, 2))]
    exprs += [a.skew(bias=bias) for bias in (True, False)]
    exprs += [a.kurtosis(fisher=f, bias=bias) for f in (True, False) for bias in (True, False)]
    check(sections(dtype, values), over_sections(exprs), same=nearly_same, time="ts")
    if dtype.is_integer():
        check(sections(dtype), over_sections([a.sum()]), time="ts")


@pytest.mark.parametrize("dtype", [pl.Int8, pl.UInt64, pl.Float64, pl.Decimal(9, 2)], ids=str)
def test_topn_of_cross_sections(dtype):
    x = topn(a)
    exprs = [x.sum(b, 2), x.avg(b, 0.5, ties="all"), x.std([b, a], 3), x.corr(b, b, None, skip=1)]
    exprs += [x.max(b, 0.6, weight=b), x.percentile(b, 4, percent=30), x.age(2), x.prod(b, 2)]
    exprs += [x.values(b, 2), x.index(2), x.stats(b, 3, stats=["first", "count", "skew"])]
    check(sections(dtype), over_sections(exprs), time="ts")


def test_powers_of_two_columns_and_filled_nans():
    frame = crossed(pl.Float64, pl.Float64)
    check(frame, [a**b, b**a, (a + 1) ** b.abs(), a.fill_nan(b), a.fill_nan(None), a.fill_nan(2)])
