"""For `push_row`: Python's dates, times and decimals to and from the integers that store them."""

from __future__ import annotations

from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

_NANOSECONDS = {"ms": 10**6, "us": 10**3, "ns": 1}
_MICROSECOND = timedelta(microseconds=1)
_EPOCH = datetime(1970, 1, 1)
_EPOCH_UTC = _EPOCH.replace(tzinfo=timezone.utc)
_MOST_DIGITS = 38


def to_integer(dtype: pl.DataType) -> Callable[[Any], object] | None:
    """The function gives `...` for a value that Polars must decide on."""
    if isinstance(dtype, pl.Decimal):
        unit, limit = 10**dtype.scale, 10 ** (dtype.precision or _MOST_DIGITS)
        return lambda value: _scaled(value, unit, limit) if type(value) is Decimal else ...
    if dtype == pl.Date:
        return lambda value: (value - _EPOCH.date()).days if type(value) is date else ...
    if dtype == pl.Time:
        return lambda value: (
            _count(datetime.combine(_EPOCH, value) - _EPOCH, "ns")
            if type(value) is time and value.tzinfo is None
            else ...
        )
    if isinstance(dtype, pl.Duration):
        return lambda value: _count(value, dtype.time_unit) if type(value) is timedelta else ...
    if isinstance(dtype, pl.Datetime):
        epoch = _EPOCH_UTC if dtype.time_zone else _EPOCH
        return lambda value: (
            _count(value - epoch, dtype.time_unit)
            if type(value) is datetime and (value.tzinfo is None) == (epoch.tzinfo is None)
            else ...
        )
    return None


def from_integer(dtype: pl.DataType) -> Callable[[int], object] | None:
    if isinstance(dtype, pl.Decimal):
        return lambda count: Decimal(f"{count}e-{dtype.scale}")
    if dtype == pl.Date:
        return lambda days: _EPOCH.date() + timedelta(days)
    if dtype == pl.Time:
        return lambda count: (_EPOCH + _elapsed(count, "ns")).time()
    if not isinstance(dtype, pl.Datetime):
        return None
    unit, zone = dtype.time_unit, dtype.time_zone
    if zone is None:
        return lambda count: _EPOCH + _elapsed(count, unit)
    return lambda count: (_EPOCH_UTC + _elapsed(count, unit)).astimezone(ZoneInfo(zone))


def _count(elapsed: timedelta, unit: str) -> object:
    whole, rest = divmod(elapsed // _MICROSECOND * 1000, _NANOSECONDS[unit])
    return ... if rest else whole


def _elapsed(count: int, unit: str) -> timedelta:
    return count * _NANOSECONDS[unit] // 1000 * _MICROSECOND


def _scaled(value: Decimal, unit: int, limit: int) -> object:
    if not value.is_finite() or abs(value.adjusted()) > _MOST_DIGITS:
        return ...
    numerator, denominator = value.as_integer_ratio()
    whole, rest = divmod(numerator * unit, denominator)
    return ... if rest or abs(whole) >= limit else whole
