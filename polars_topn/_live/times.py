"""The parts and truncations of times that Rust computes, and the keys that rise with time."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import polars as pl

from polars_topn._live import options
from polars_topn._live.graph import Node
from polars_topn._tree import Term

NANOSECONDS_PER_DAY = 86_400 * 10**9

_OF_DATES = frozenset(
    """Century Day DaysInMonth IsLeapYear IsoYear Millennium Month OrdinalDay Quarter Week WeekDay
    Year""".split()
)
_OF_TIMES = frozenset("Hour Microsecond Millisecond Minute Nanosecond Second".split())
_EVERY = re.compile(r"(\d{1,6})([a-z]+)")
_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9}
_NANOSECONDS |= {"d": NANOSECONDS_PER_DAY}
_MONTHS = {"mo": 1, "q": 3, "y": 12}
# These never fall as their first input rises, but for the clocks of a zone going back.
_RISING = frozenset(
    """FloorDivide TemporalExpr.CastTimeUnit TemporalExpr.ConvertTimeZone TemporalExpr.Date
    TemporalExpr.IsoYear TemporalExpr.Truncate TemporalExpr.Year""".split()
)


def nanoseconds_per_tick(dtype: pl.DataType) -> int:
    """An integer counts as nanoseconds, as it does in Polars."""
    return _NANOSECONDS["d" if dtype == pl.Date else getattr(dtype, "time_unit", "ns")]


def ticks_per_second(dtype: pl.DataType) -> int:
    """It is 0 for a Date."""
    return 10**9 // nanoseconds_per_tick(dtype)


def calendar(term: Term, inputs: Sequence[Node]) -> dict[str, Any] | None:
    """The core's operator for this operation, if it has one."""
    dtype, name = inputs[0].dtype, term.name.removeprefix("TemporalExpr.")
    if name == term.name or dtype not in (pl.Date, pl.Datetime, pl.Time):
        return None
    rate = ticks_per_second(dtype)
    part: object
    if name == "Truncate" and dtype != pl.Time and inputs[1].constant:
        part = _truncation(inputs[1].constant.value.item(), nanoseconds_per_tick(dtype))
    elif name in _OF_DATES:
        part = dtype != pl.Time and name
    elif name in _OF_TIMES:
        part = dtype != pl.Date and name
    else:
        part = dtype == pl.Datetime and name in ("Date", "Time") and name
    zone = getattr(dtype, "time_zone", None)
    known = {"part": part, "ticks_per_second": rate, "zone": None if zone == "UTC" else zone}
    return known if part else None


def _truncation(every: object, tick: int) -> dict[str, int] | None:
    found = _EVERY.fullmatch(every) if isinstance(every, str) else None
    if not found or not (count := int(found[1])):
        return None
    if found[2] in _MONTHS:
        return {"TruncateToMonths": count * _MONTHS[found[2]]}
    if found[2] == "w":
        return {"TruncateToWeeks": count}
    length = count * _NANOSECONDS.get(found[2], 0)
    ticks, rest = divmod(length, tick)
    return {"TruncateToTicks": ticks} if 0 < length < 2**63 and not rest else None


def zones_if_rising(node: Node, time: Node | None) -> list[str] | None:
    """If the node rises with the feed's time, the zones in whose local time it does."""
    term, zones = node.formula, [getattr(time and time.dtype, "time_zone", None)]
    while term and term.inputs and not any(inner.reads_frame for inner in term.inputs[1:]):
        is_date = term.name == "Cast" and term.options["dtype"] == {"Literal": "Date"}
        falls = term.name == "FloorDivide" and not (term.inputs[1].value > 0).all()
        if falls or not (is_date or term.name in _RISING):
            return None
        if term.name == "TemporalExpr.ConvertTimeZone":
            zones.append(options.named(term)["time_zone"]["inner"])
        term = term.inputs[0]
    is_narrow = node.dtype.is_integer() and node.dtype not in (pl.UInt64, pl.Int128, pl.UInt128)
    if not (node.dtype.is_temporal() or is_narrow) or not is_column(term, time):
        return None
    return [zone for zone in zones if zone]


def is_column(term: Term | None, column: Node | None) -> bool:
    """Whether a formula is just this column of the feed."""
    return bool(term and column and term.name == "Column" and term.options["name"] == column.name)
