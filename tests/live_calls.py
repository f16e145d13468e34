"""Calls of Polars' operators with each of their keywords, and a frame to make them on.

The calls are text, so that they have the same names on every Polars. Two spaces part them.
"""

import re
import warnings
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from math import inf, nan

import numpy as np
import polars as pl

from polars_topn import topn

IS_POLARS_1 = pl.__version__.startswith("1.")
SIDES = pl.Enum(["buy", "sell", "a b"])


def frame(rows=70):
    rng = np.random.default_rng(0)

    def some(*values, dtype=None):
        return pl.Series([values[at] for at in rng.integers(len(values), size=rows)], dtype=dtype)

    def floats(count):
        return (rng.normal(size=count) * 3).tolist()

    def lists(*sizes):
        return [floats(size) for size in sizes]

    days = [datetime(2024, 1, 31, 7, 8, 9, 123456), datetime(1999, 12, 25), datetime(2024, 3, 29)]
    return pl.DataFrame(
        {
            "now": np.arange(rows) // 5,
            "x": some(None, None, 0.0, -0.0, 1.0, *floats(20)),
            "y": some(None, 0.0, 0.5, 1.0, 2.0, 3.0, 5.0, -1.0, *floats(4)),
            "w": floats(rows),
            "odd": some(None, nan, inf, -inf, 0.0, -0.0, 1.5),
            "f": some(None, 0.0, -0.0, *floats(20), dtype=pl.Float32),
            "i": some(None, 0, 1, -1, 7, 100, -128, 3),
            "n": some(1, 2, 3),
            "d": some(None, *map(Decimal, ("1.25", "-7.10", "0.03")), dtype=pl.Decimal(10, 2)),
            "p": some(True, False, None),
            "q": some(True, False, None),
            "s": some(None, "", "a b", " A.b aa", "ab,a", "Ünï code ﬁ, and longer than twelve"),
            "part": some(None, "a", "b", "."),
            "digits": some(None, "1", "101", "-11"),
            "day": some(None, "2024-01-02 03:04", "1999-12-31 23:59"),
            "json": some(None, '{"a": 1}', '{"a": null, "b": "c"}'),
            "b": some(None, b"", b"ab", b"12345678", b"\xff\x00ab"),
            "c": some(None, "buy", "sell", "a b", dtype=pl.Categorical),
            "e": some(None, "buy", "sell", "a b", dtype=SIDES),
            "t": some(None, *days),
            "z": some(None, *days).dt.replace_time_zone("Europe/Paris"),
            "on": some(None, date(2024, 2, 29), date(2024, 3, 4), date(2024, 1, 5)),
            "at": some(None, time(9, 30), time(23, 0, 1)),
            "span": some(None, timedelta(1, 7, 11), timedelta(-3), timedelta(0, 4001)),
            "l": some(None, [], [1, 2, 9], [None], [3, None, 1, 3], [2]),
            "lx": some(None, [], [0.1, None, 0.7], [-0.0], [0.0, -0.0], *lists(2, 3, 9, 20, 150)),
            "lp": some(None, [], [True], [True, None], [False, True]),
            "ls": some(None, [], ["a", None], ["b", "a"]),
            "r": some(None, [1, 2, 1], [0, None, 5], [3, 2, 1], dtype=pl.Array(pl.Int64, 3)),
            "rx": some(
                None, [None, *floats(19)], *lists(20, 20, 20), dtype=pl.Array(pl.Float64, 20)
            ),
            "rp": some(None, [True, None], [False, True], dtype=pl.Array(pl.Boolean, 2)),
            "rs": some(None, ["a", None], ["b", "a"], dtype=pl.Array(pl.String, 2)),
            "st": some(None, {"u": 1, "v": "a"}, {"u": None, "v": "b"}, {"u": 4, "v": None}),
        }
    )


FRAME = frame()
_NAMES = {name: pl.col(name) for name in FRAME.columns} | {
    "pl": pl, "el": pl.element(), "topn": topn, "inf": inf, "nan": nan, "SIDES": SIDES,
    "date": date, "datetime": datetime, "time": time, "timedelta": timedelta, "Decimal": Decimal,
    "WEEK": [True, False] * 3 + [True], "HOLIDAYS": [date(2024, 3, 4), date(2024, 3, 1)],
}  # fmt: skip
if not IS_POLARS_1:
    _NAMES["m"] = pl.concat_list(pl.struct(key=pl.col("i").fill_null(2), value="x")).list.to_map()


def build(call):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return eval(call, dict(_NAMES))


def calls(text):
    return re.split(r"\s{2,}|\n", text.strip())


LITERALS = calls(r"""
i + 1  i + 1.0  i + pl.lit(1, pl.Int8)  i + pl.lit(1, pl.Int64)  i + pl.lit(1, pl.UInt64)  x * 0.0
x * -0.0  x * 0.1  x * pl.lit(0.1, pl.Float32)  x * pl.lit(0.1, pl.Float64)  x * 1e-300  x + inf
x + -inf  x + nan  f + pl.lit(inf, pl.Float32)  x + None  x + pl.lit(None, pl.Float32)
i + pl.lit(2**100, pl.Int128)  i + 2**63  f + pl.lit(0.1, pl.Float16)  p & True  p & False
d * Decimal("0.01")  d * Decimal("0.001")  d * Decimal("0.010")  d + pl.lit(1, pl.Decimal(5, 1))
s == "a b"  b == b"a b"  e == pl.lit("buy", SIDES)  c == pl.lit("buy", pl.Categorical)
on > date(2024, 2, 1)  at > time(10)  t > datetime(2024, 2, 1)  span > timedelta(1)
t > pl.lit(datetime(2024, 2, 1), pl.Datetime("ms"))  span > pl.lit(timedelta(1), pl.Duration("ns"))
z > pl.lit(datetime(2024, 2, 1), pl.Datetime("us", "Europe/Paris"))  l == [2]  l == [2, None]
l == []  l == pl.lit([2], pl.List(pl.Int8))  lx == [inf]  lx == [nan]
r == pl.lit([3, 2, 1], pl.Array(pl.Int64, 3))  st == pl.lit({"u": 1, "v": "a"})
i.is_in(pl.Series([[1, 7]]))  i.is_in(list(range(40)))  i.is_in([*range(20), *range(21, 41)])
odd.is_in([nan, 1.5])  odd.is_in([inf, 1.5])  odd.is_in([None, 1.5])  s.is_in(["a b", ""])
on.is_in(HOLIDAYS)  d.cast(pl.Decimal(38, 2)).is_in([Decimal("1.25")])
e.is_in(pl.Series([["buy"]], dtype=pl.List(SIDES)))
c.is_in(pl.Series([["buy"]], dtype=pl.List(pl.Categorical)))  i + pl.Series([4])  b.is_in([b"ab"])
z.is_in(pl.Series([[0]]).cast(pl.List(pl.Datetime("us", "Europe/Paris"))))
""")

CASTS = calls(r"""
i.cast(pl.Float64)  i.cast(pl.Float32)  x.cast(pl.Float16)  i.cast(pl.UInt8, strict=False)
i.cast(pl.UInt8, wrap_numerical=True)  i.cast(pl.Int128)  n.cast(pl.UInt128)  x.cast(pl.String)
x.cast(pl.Decimal(12, 3))  x.cast(pl.Decimal(12, 4))  x.cast(pl.Decimal(scale=4))
d.cast(pl.Float64)  i.cast(pl.Boolean)  s.cast(pl.Binary)  i.cast(pl.Date)  n.cast(pl.Time)
i.cast(pl.Duration("ms"))  t.cast(pl.Datetime("ns"))  t.cast(pl.Datetime("ms", "Asia/Tokyo"))
s.cast(pl.Categorical)  s.cast(pl.Categorical(pl.Categories("named", "space", pl.UInt16)))
c.cast(SIDES)  e.cast(pl.String)  part.cast(pl.Enum(["a", "b", "."]))
part.cast(pl.Enum(["b", "a", "."]))  l.cast(pl.List(pl.Float32))  r.cast(pl.Array(pl.Int16, 3))
st.cast(pl.Struct({"u": pl.Float64, "v": pl.Categorical}))  ls.cast(pl.List(pl.Enum(["a", "b"])))
digits.cast(pl.Int64)  e.to_physical()  t.to_physical()  i.reinterpret(signed=False)
i.reinterpret(dtype=pl.Float64)
""")

NUMBERS = calls(r"""
pl.when(p).then(i.replace([1, 7], None))
x + y  x - y  x * y  x / y  x // y  x % y  x**y  -x  x / 7  x // 7  x % 7  x**3  x**0.5  2**x  7 / x
f / 7  f**3  f + 0  0 - f  f**f  i // n  i % n  i / n  i**n  i / 7  d / 7  d * d  d / d  span / 7
span * y  x == y  x != y  x < y  x <= y  x > y  x >= y  x.eq_missing(y)  x.ne_missing(y)  p & q
p | q  p ^ q  ~p  x.add(1)  x.sub(1)  x.mul(2)  x.truediv(3)  x.floordiv(3)  x.mod(3)  x.pow(2)
x.neg()  i.not_()  x.eq(1)  x.ne(1)  x.lt(1)  x.le(1)  x.gt(1)  x.ge(1)  p.and_(q, q)  p.or_(q, q)
i.xor(n)  x.abs()  x.sign()  x.sqrt()  x.cbrt()  x.exp()  x.log()  x.log(base=2)  x.log(y)
x.log10()  x.log1p()  x.sin()  x.cos()  x.tan()  x.cot()  x.sinh()  x.cosh()  x.tanh()  x.arcsin()
x.arccos()  x.arctan()  x.arcsinh()  x.arccosh()  x.arctanh()  x.degrees()  x.radians()
pl.arctan2(x, y)  x.floor()  x.ceil()  x.round()  x.round(decimals=2)
y.round(mode="half_away_from_zero")  x.round_sig_figs(2)  x.truncate()  x.truncate(decimals=1)
x.clip(lower_bound=0)  x.clip(upper_bound=0)  x.clip(-1, 1)  x.clip(y)  odd.is_nan()
odd.is_not_nan()  odd.is_finite()  odd.is_infinite()  x.is_null()  x.is_not_null()  odd.fill_nan(0)
x.fill_null(value=y)  x.fill_null(strategy="zero")  x.fill_null(strategy="one")  i.is_between(0, 7)
i.is_between(0, 7, closed="left")  x.is_between(y, 2)  i.is_between(0, 7, closed="right")
i.is_between(0, 7, closed="none")  x.is_close(y)  x.is_close(y, abs_tol=1.0)
x.is_close(y, rel_tol=0.5)  odd.is_close(odd, nans_equal=True)  i.is_in([1, None])
i.is_in([1, None], nulls_equal=True)  i.is_in(l)  i.repeat_by(n)  i.replace(1, new=2)
i.replace({1: 2, 7: None})  odd.replace([inf, -inf], None)  odd.replace(nan, 0.0)
odd.replace({inf: 1.0, -inf: -1.0})  odd.replace([0.0, 1.5], [inf, nan])
n.replace_strict([1, 2, 3], new=[4, 5, 6])  i.replace_strict({1: "a"}, default=s)
i.replace_strict({1: 2}, default=0, return_dtype=pl.Float32)
n.replace_strict({1: "buy"}, default=None, return_dtype=SIDES)  x.cut([0, 1])
x.cut([0, 1], labels=["a", "b", "c"])  x.cut([0, 1], left_closed=True)
x.cut([0, 1], include_breaks=True)  i.bitwise_count_ones()  i.bitwise_count_zeros()
i.bitwise_leading_ones()  i.bitwise_leading_zeros()  i.bitwise_trailing_ones()
i.bitwise_trailing_zeros()  pl.when(p).then(x)  pl.when(p, q).then(x).when(q).then(i).otherwise(0)
pl.coalesce(x, y, 0)  pl.all_horizontal(p, q)  pl.any_horizontal(p, q)  pl.max_horizontal(x, y)
pl.min_horizontal(x, y)  pl.sum_horizontal(x, y, w, f)  pl.sum_horizontal(x, y, ignore_nulls=False)
pl.mean_horizontal(x, y, w)  pl.mean_horizontal(x, y, ignore_nulls=False)  pl.int_ranges(n)
pl.int_ranges(start=n, end=9, step=n)  pl.int_ranges(n, dtype=pl.Int8)  pl.linear_spaces(x, y, n)
pl.linear_spaces(x, y, 3, closed="left")  pl.linear_spaces(w, 9, 3, as_array=True)
i.map_elements(str, return_dtype=pl.String)  i.map_elements(str, pl.String, skip_nulls=False)
i.map_elements(repr, pl.String, pass_name=True)  i.map_elements(abs, pl.Int64, strategy="threading")
x.map_batches(lambda v: -v, return_dtype=pl.Float64, is_elementwise=True, returns_scalar=False)
pl.map_batches([x, y], lambda v: v[0] + v[1], return_dtype=pl.Float64, is_elementwise=True)
""")

TEXT = calls(r"""
s + part  s.str.contains("a.")  s.str.contains(part, literal=True)
s.str.contains("(", strict=False)  s.str.contains_any(["a", "c"])
s.str.contains_any(["A"], ascii_case_insensitive=True)  s.str.count_matches(part)
s.str.count_matches(".", literal=True)  s.str.encode("hex")  s.str.encode("base64")
s.str.encode("hex").str.decode("hex")  s.str.decode("base64", strict=False)  s.str.ends_with(part)
s.str.starts_with(part)  s.str.escape_regex()  s.str.extract("(a)(.)")
s.str.extract("(a)(.)", group_index=2)  s.str.extract_all(part)
s.str.extract_groups("(?<first>a)(.)")  s.str.extract_many(["a", "ab"])
s.str.extract_many(["a"], ascii_case_insensitive=True)
s.str.extract_many(["a", "ab"], overlapping=True)  s.str.extract_many(["ab", "a"], leftmost=True)
s.str.find(part)  s.str.find(".", literal=True)  s.str.find("a", strict=False)
s.str.find_many(["a", "ab"])  s.str.find_many(["a", "ab"], overlapping=True)
s.str.find_many(["a"], ascii_case_insensitive=True)  s.str.find_many(["ab", "a"], leftmost=True)
s.str.head(n)  s.str.tail(n)  s.str.slice(n)  s.str.slice(-2, length=n)  s.str.len_bytes()
s.str.len_chars()  json.str.json_decode(pl.Struct({"a": pl.Int64}))  json.str.json_path_match("$.a")
s.str.normalize()  s.str.normalize(form="NFKD")  s.str.pad_end(n)  s.str.pad_end(5, fill_char="?")
s.str.pad_start(n)  s.str.pad_start(5, fill_char="?")  s.str.replace("a.", part)
s.str.replace(".", "-", literal=True)  s.str.replace("a", "-", n=2)  s.str.replace_all("a.", "-")
s.str.replace_all(".", "-", literal=True)  s.str.replace_many({"a": "b"})
s.str.replace_many(["a"], replace_with=["c"], ascii_case_insensitive=True)
s.str.replace_many(["ab", "a"], ["1", "2"], leftmost=True)  s.str.reverse()  s.str.split(part)
s.str.split("a", inclusive=True)  s.str.split("a.", literal=False)
s.str.split("a.", literal=False, inclusive=True, strict=False)  s.str.split_exact(part, 1)
s.str.split_exact("a", 2, inclusive=True)  s.str.splitn(part, 2)  s.str.strip_chars()
s.str.strip_chars(characters=part)  s.str.strip_chars_end(characters=part)
s.str.strip_chars_start(characters=part)  s.str.strip_prefix(part)  s.str.strip_suffix(part)
day.str.strptime(pl.Datetime("ms"), format="%F %R", cache=False, ambiguous="null")
day.str.strptime(pl.Date, "%F", strict=False, exact=False)
day.str.to_date(format="%F %R", cache=False)  day.str.to_date("%F", strict=False)
day.str.to_date("%F", exact=False)  day.str.to_datetime(format="%F %R")
day.str.to_datetime("%F %R", time_unit="ns", time_zone="UTC", ambiguous="earliest", cache=False)
day.str.to_datetime("%F", strict=False, exact=False)
day.str.to_time(format="%F %R", strict=False, cache=False)  digits.str.to_decimal(scale=2)
digits.str.to_integer()  digits.str.to_integer(base=n + 1, dtype=pl.Int16)
s.str.to_integer(strict=False)  s.str.to_lowercase()  s.str.to_uppercase()  s.str.to_titlecase()
digits.str.zfill(n)  pl.format("{}-{}", s, i)  pl.format("-{}{}", s, i)  pl.concat_str(s, i)
pl.concat_str(s, i, separator="?")  pl.concat_str(s, i, ignore_nulls=True)  b.bin.contains(b"ab")
b.bin.starts_with(b"a")  b.bin.ends_with(b"b")  b.bin.encode("hex")  b.bin.encode("base64")
b.bin.decode("hex", strict=False)  b.bin.decode("base64", strict=False)
b.bin.get(n, null_on_oob=True)  b.bin.head(n=n)  b.bin.tail(n=n)  b.bin.slice(n)
b.bin.slice(1, length=n)  b.bin.reinterpret(dtype=pl.Int64)
b.bin.reinterpret(dtype=pl.Int64, endianness="big")  b.bin.size()  b.bin.size(unit="kb")
c.cat.starts_with("b")  c.cat.ends_with("b")  c.cat.len_bytes()  e.cat.len_chars()  c.cat.slice(1)
c.cat.slice(1, length=2)  e.cat.physical()  (n - 1).cast(pl.UInt8).cat.to(SIDES)
n.cast(pl.UInt8).cat.to(SIDES, strict=False)
""")

TIMES = calls(r"""
t - t  t + span  z.dt.base_utc_offset()  z.dt.dst_offset()  t.dt.cast_time_unit("ms")
t.dt.century()  t.dt.millennium()  t.dt.year()  t.dt.iso_year()  t.dt.is_leap_year()  t.dt.quarter()
t.dt.month()  t.dt.week()  t.dt.weekday()  t.dt.day()  t.dt.days_in_month()  t.dt.ordinal_day()
z.dt.hour()  t.dt.minute()  t.dt.second()  t.dt.second(fractional=True)  t.dt.millisecond()
t.dt.microsecond()  t.dt.nanosecond()  z.dt.date()  z.dt.time()  t.dt.month_start()
t.dt.month_end()  on.dt.combine(at)  on.dt.combine(time(1), time_unit="ms")
z.dt.convert_time_zone("Asia/Tokyo")  t.dt.epoch()  t.dt.epoch(time_unit="s")  t.dt.epoch("d")
t.dt.timestamp(time_unit="ns")  z.dt.offset_by("1mo")  z.dt.offset_by(pl.format("{}d", n))
z.dt.round("1h")  z.dt.truncate("1d")  t.dt.truncate(pl.format("{}h", n))
t.dt.round(pl.format("{}d", n))  t.dt.replace(year=2000, month=n, day=n)
z.dt.replace(hour=n + 5, minute=1, second=2, microsecond=3, ambiguous="latest")
z.dt.replace_time_zone(None)
t.dt.replace_time_zone("Asia/Tokyo", ambiguous="null", non_existent="null")  t.dt.strftime("%H")
t.dt.to_string()  span.dt.to_string(format="polars")  span.dt.total_days()  span.dt.total_hours()
span.dt.total_minutes()  span.dt.total_seconds()  span.dt.total_milliseconds()
span.dt.total_microseconds()  span.dt.total_nanoseconds()  span.dt.total_days(fractional=True)
span.dt.total_hours(fractional=True)  span.dt.total_minutes(fractional=True)
span.dt.total_seconds(fractional=True)  span.dt.total_milliseconds(fractional=True)
span.dt.total_microseconds(fractional=True)  span.dt.total_nanoseconds(fractional=True)
on.dt.add_business_days(n)
on.dt.add_business_days(n, week_mask=WEEK, holidays=HOLIDAYS, roll="forward")
on.dt.is_business_day()  on.dt.is_business_day(week_mask=WEEK, holidays=HOLIDAYS)
pl.business_day_count(on, date(2024, 4, 1))
pl.business_day_count(on, date(2024, 4, 1), week_mask=WEEK, holidays=HOLIDAYS)  pl.date(2024, n, n)
pl.datetime(2024, n, n, hour=n, minute=n, second=n, microsecond=n)
pl.time(hour=n, minute=n, second=n, microsecond=n)
pl.datetime(2024, n, 1, time_unit="ms", time_zone="Asia/Tokyo", ambiguous="null")
pl.from_epoch(i, time_unit="ms")
pl.duration(weeks=n, days=i, hours=n, minutes=n, seconds=x)
pl.duration(milliseconds=n, microseconds=n, nanoseconds=n)
pl.duration(days=n, time_unit="ms")  pl.date_ranges(on, date(2024, 3, 9))
pl.date_ranges(on, date(2024, 3, 9), interval="1w", closed="left")  pl.datetime_ranges(t, t + span)
pl.datetime_ranges(t, t + span, interval="7h", closed="none", time_unit="ms", time_zone="UTC")
pl.time_ranges(start=at, end=time(23, 30), interval="5h", closed="right")
""")

NESTED = calls(r"""
lx.list.agg(el.sum())  lx.list.agg(el.mean())  lx.list.agg(el.std())  lx.list.eval(el / 7)
lx.list.eval(el.rank(), parallel=True)  lx.list.eval(el - el.mean())  lx.list.eval(el**el)
lx.list.filter(el > 0)  lp.list.all()  lp.list.all(ignore_nulls=False)  lp.list.any()
lp.list.any(ignore_nulls=False)  lx.list.arg_max()  lx.list.arg_min()  l.list.concat(n)
l.list.contains(i)  l.list.contains(i, nulls_equal=False)  l.list.count_matches(1)  l.list.diff()
l.list.diff(n=2, null_behavior="drop")  l.list.drop_nulls()  l.list.first()  l.list.last()
l.list.gather([0, 2], null_on_oob=True)  l.list.gather(l, null_on_oob=True)  l.list.gather_every(n)
l.list.gather_every(2, offset=n)  l.list.get(n, null_on_oob=True)  l.list.head(n=n)
l.list.tail(n=n)  l.list.head(1).list.item(allow_empty=True)  ls.list.join(part)
ls.list.join("-", ignore_nulls=False)  l.list.len()  lx.list.max()  lx.list.min()  lx.list.mean()
l.list.mean()  lx.list.median()  lx.list.sum()  l.list.sum()  lp.list.sum()  lx.list.std()
lx.list.std(ddof=0)  lx.list.var()  lx.list.var(ddof=0)  l.list.n_unique()  l.list.reverse()
l.list.set_difference([1])  l.list.set_union([1])  l.list.set_intersection(l)
l.list.set_symmetric_difference([1])  l.list.shift(n=n)  l.list.slice(n)  l.list.slice(1, length=n)
l.list.sort()  l.list.sort(descending=True)  l.list.sort(nulls_last=True)
r.arr.to_list().list.to_array(3)  l.list.to_struct(fields=["u", "v"])  l.list.unique().list.sort()
l.list.unique(maintain_order=True)  lx / 7  lx * y  rx / 7  rx / y  rx.arr.agg(el.sum())
rx.arr.eval(el / 7)  r.arr.eval(el.drop_nulls(), as_list=True)  rp.arr.all()
rp.arr.all(ignore_nulls=False)  rp.arr.any()  rp.arr.any(ignore_nulls=False)  rx.arr.arg_max()
rx.arr.arg_min()  r.arr.contains(i)  r.arr.contains(i, nulls_equal=False)  r.arr.count_matches(1)
r.arr.first()  r.arr.last()  r.arr.get(n, null_on_oob=True)  r.arr.head(n=n)
pl.concat_arr(i, n, i).arr.head(2, as_array=True)  r.arr.tail(n=n)
pl.concat_arr(i, n, i).arr.tail(2, as_array=True)  rs.arr.join(part)
rs.arr.join("-", ignore_nulls=False)  r.arr.len()  rx.arr.max()  rx.arr.min()  rx.arr.mean()
rx.arr.median()  rx.arr.sum()  rx.arr.std()  rx.arr.std(ddof=0)  rx.arr.var()  rx.arr.var(ddof=0)
r.arr.n_unique()  r.arr.reverse()  r.arr.shift(n=n)  r.arr.slice(n)  rx.arr.dot(rx)
pl.concat_arr(i, n, i).arr.slice(1, length=2, as_array=True)  r.arr.sort()
r.arr.sort(descending=True, nulls_last=True)  r.arr.to_struct()
r.arr.to_struct(fields=["u", "v", "w"])  r.arr.unique().list.sort()
r.arr.unique(maintain_order=True)  pl.concat_list(l, n)  pl.concat_arr(r, n)  pl.list(i, n)
pl.struct(x, k=i)  pl.struct(x, j=i)  pl.struct(x, i, schema={"x": pl.Float32, "i": pl.Int64})
st.struct.field("u")  st.struct.drop(["u"])  st.struct.drop(["k"], strict=False)
st.struct.json_encode()  st.struct.rename_fields(["j", "k"])
st.struct.with_fields(k=pl.field("u") / y)  st.name.prefix_fields("k")  st.name.suffix_fields("k")
st.name.map_fields(str.upper)  pl.struct(x.name.prefix("k"))  pl.struct(x.name.suffix("k"))
pl.struct(x.alias("k").name.keep())  pl.struct(x.name.to_uppercase())
pl.struct(x.name.to_lowercase())  pl.struct(x.name.map(str.upper))
pl.struct(x.name.replace(".", "k", literal=True))  now.set_sorted(descending=False, nulls_last=True)
x.ext.to(pl.Extension("a.b", pl.Float64))  x.ext.to(pl.Extension("a.b", pl.Float64)).ext.storage()
""")

STATEFUL = calls(r"""
x.shift()  x.shift(n=2, fill_value=7)  x.diff()  x.diff(n=2, null_behavior="ignore")  w.pct_change()
w.pct_change(n=2)  x.forward_fill()  x.forward_fill(limit=1)
x.fill_null(strategy="forward", limit=2)  x.first()  x.first(ignore_nulls=False)
x.cum_sum(reverse=False)  x.cum_min(reverse=False)  x.cum_max(reverse=False)
x.cum_count(reverse=False)  x.ewm_mean(com=2)  x.ewm_mean(span=3, adjust=False)
x.ewm_mean(half_life=1, min_samples=3)  x.ewm_mean(alpha=0.25, ignore_nulls=True)
x.ewm_std(com=2, bias=True)  x.ewm_std(span=3, adjust=False)  x.ewm_std(half_life=1, min_samples=3)
x.ewm_std(alpha=0.25, ignore_nulls=True)  x.ewm_var(com=2, bias=True)
x.ewm_var(span=3, adjust=False)  x.ewm_var(half_life=1, min_samples=3)
x.ewm_var(alpha=0.25, ignore_nulls=True)  x.rolling_sum(3)
x.rolling_sum(3, min_samples=1, center=False)  w.rolling_sum(2, weights=[1, 3])  x.rolling_mean(3)
x.rolling_mean(3, min_samples=1, center=False)  w.rolling_mean(2, weights=[1, 3])
x.rolling_std(3, weights=None, center=False)  x.rolling_std(4, min_samples=2, ddof=0)
x.rolling_var(3, weights=None, center=False)  x.rolling_var(4, min_samples=3, ddof=2)
x.rolling_min(3, weights=None, min_samples=1, center=False)
x.rolling_max(3, weights=None, min_samples=1, center=False)  i.rolling_rank(4)
i.rolling_rank(4, method="min", min_samples=1)  i.rolling_rank(4, method="max", center=False)
i.rolling_rank(4, method="dense", seed=1)  pl.rolling_cov(x, w, window_size=5)
pl.rolling_cov(x, w, window_size=5, min_samples=3, ddof=0)
pl.rolling_corr(x, w, window_size=9, min_samples=5)  x.shift().over(partition_by="n")
x.shift().over("n", "p", mapping_strategy="group_to_rows")  x.shift().over("n", order_by="now")
x.shift().over("n", order_by=-now, descending=True)
x.shift().over("n", order_by="now", nulls_last=True)  x.shift().over("n", order_by=["n", "now"])
x.shift().over("n", order_by=["n", "now"], nulls_last=True)
x.shift().over("n", order_by=[n, -now], descending=True)  x.shift().over(order_by="now")
w.rolling_std(3, weights=[1, 2, 4])  w.rolling_var(3, weights=[1, 0, 4], min_samples=1)
w.rolling_min(2, weights=[1, -2])  w.rolling_max(2, weights=[1, -2])  x.rolling_median(4)
x.rolling_median(4, min_samples=1, center=False)  w.rolling_median(3, weights=[1, 2, 4])
x.rolling_quantile(0.3)  x.rolling_quantile(0.3, interpolation="linear", window_size=5)
x.rolling_quantile(0.8, min_samples=1, center=False)  w.rolling_quantile(0.3, weights=[3, 1])
x.rolling_skew(4)  x.rolling_skew(5, bias=False, min_samples=2, center=False)  x.rolling_kurtosis(5)
x.rolling_kurtosis(6, fisher=False, bias=False, min_samples=2, center=False)
x.rolling_sum_by(now, "2i", min_samples=6, closed="left")
x.rolling_mean_by(now, "2i", min_samples=6, closed="both")
x.rolling_min_by(now, "2i", min_samples=5, closed="none")
x.rolling_max_by(now, "2i", min_samples=6, closed="right")
x.rolling_std_by(now, "2i", min_samples=6, closed="left", ddof=0)
x.rolling_var_by(now, "2i", min_samples=6, closed="both", ddof=2)
x.rolling_median_by(now, "2i", min_samples=6, closed="left")
x.rolling_quantile_by(now, "2i", quantile=0.3, interpolation="lower", min_samples=6, closed="both")
n.rolling_rank_by(now, "2i", method="dense", seed=1, min_samples=6, closed="both")  x.ewm_sum(com=2)
x.ewm_sum(span=3)  x.ewm_sum(half_life=1, min_samples=3)  x.ewm_sum(alpha=0.25, ignore_nulls=True)
x.ewm_mean_by(now, half_life="2i")  x.ewm_sum_by(now, half_life="2i")  w.cum_prod(reverse=False)
odd.rle_id()  odd.is_first_distinct()  pl.int_range(pl.len())  pl.row_index(name="k").over("n")
pl.arange(5, pl.len() + 5, dtype=pl.Int16)  pl.cum_sum("x")  pl.cum_count("x")  pl.first("x")
topn(x).mavg(y, 5, 2)  topn(x).tmsum(now, y, 3, 0.5, ties="all")
""")

SECTIONS = [
    f"({call}).over('now')"
    for call in calls(r"""
x.sum()  x.mean()  x.std()  x.var(ddof=0)  x.var(ddof=2)  x.median()  odd.min()  odd.max()
odd.nan_max()  odd.nan_min()  x.count()  x.len()  pl.len()  x.null_count()  x.n_unique()  x.first()
x.last()  x.first(ignore_nulls=True)  x.last(ignore_nulls=True)  x.product()  x.quantile(0.3)
x.quantile(0.3, "linear")  x.skew()  x.kurtosis(fisher=False)  x.rank()
x.rank("dense", descending=True)  x.rank("ordinal")  x.arg_max()  x.arg_min()
x.arg_sort(nulls_last=True)  x.sort(descending=True)  x.sort_by(w)
x.sort_by(n, w, descending=[True, False])  x.reverse()  x.filter(p).sum()  x.top_k(2).mean()
x.top_k_by(w, 2).mean()  x.bottom_k(2).mean()  x.max_by(w)  x.get(0)  x.gather([0, 1]).sum()
x.head(2).sum()  x.tail(2).sum()  x.slice(1, 2).sum()  x.drop_nulls().first()  x.drop_nans().first()
i.unique(maintain_order=True).last()  i.unique().sum()  i.mode().min()  i.implode()  p.any()
p.all(ignore_nulls=False)  i.is_duplicated()  i.is_unique()  i.is_first_distinct()
i.is_last_distinct()  w.qcut(2, labels=["a", "b"])
w.qcut([0.5], labels=["a", "b"], left_closed=True)  x.cum_prod()  x.cum_sum(reverse=True)
x.backward_fill()  x.fill_null(strategy="mean")  x.interpolate()  x.shift(-1)
x.rolling_median(3, center=True)  pl.corr(x, w)  pl.corr(x, w, method="spearman")
pl.cov(x, w, ddof=0)  x.dot(w)  n.entropy()  pl.int_range(pl.len())  s.str.join("-")
l.explode(empty_as_null=False).sum()  i.rle_id()  x.cumulative_eval(el.max())  w / w.sum()
x - x.mean()  topn(x).avg(w, 2)  i.bitwise_or()  w.peak_max()  i.index_of(1)  x.has_nulls()
pl.fold(0, lambda a, b: a + b, [n, i])  x.map_batches(lambda v: v.reverse(), pl.Float64)
w.rolling_map(sum, 2)  w.rolling_mean_by(n, "2i")  w.rolling_quantile(0.5, window_size=2)
i.append(n).sum()
""")
] + calls(r"""
x.cum_sum().over("now", order_by=[n, w], descending=True, nulls_last=True)
x.cum_sum().over("now", order_by=[i, w])  x.cum_sum().over("now", "p", order_by=w)
""")

ROW_WISE = LITERALS + CASTS + NUMBERS + TEXT + TIMES + NESTED
ON_EVERY_POLARS = ROW_WISE + STATEFUL + SECTIONS
ON_THIS_POLARS = calls(
    r"""
i.hash()  i.hash(seed=1, seed_1=2, seed_2=3, seed_3=4)  z.dt.datetime()  t.dt.with_time_unit("ms")
i.replace(1, 2, default=0, return_dtype=pl.Int8)  pl.arctan2d(x, y)
json.str.json_decode(pl.Struct({"a": pl.Int64}), infer_schema_length=1)
l.list.to_struct(n_field_strategy="max_width", fields=lambda at: f"u{at}", upper_bound=2)
r.arr.to_struct(lambda at: f"u{at}")  i.map_elements(str, pl.String, returns_scalar=False)
x.map_batches(lambda v: -v, pl.Float64, agg_list=False, is_elementwise=True)
"""
    if IS_POLARS_1
    else r"""
i.hash()  i.hash(seed=1)  x.erf()  x.erfc()  x.truncdiv(y)  x.x_log_y(y)  x.x_log_y(y, base=2)
(n + 64).cast(pl.UInt32).str.from_code_point()  b.bin.find(b"b")
b.bin.find_many([b"a", b"ab"], overlapping=True)
b.bin.find_many([b"A"], ascii_case_insensitive=True, leftmost=True)
st.struct.eval(k=pl.field("u") + n)
pl.struct(now.name.strip_prefix("n"), span.name.strip_suffix("n"))
pl.date_diff(on, date(2025, 1, 1), "month")  x.bin_intervals([0, 1], labels=False)
x.bin_intervals([0], labels=["a", "b"], include_intervals=True, right_closed=True)  m.map.len()
m.map.get(n)  m.map.contains_key(n)  m.map.keys()  m.map.values()  m.map.entries()
pl.concat_list(pl.struct(key=n, value=x)).list.to_map()  pl.cum_sum_horizontal(n, i)
"""
)
