"""Makes a column of Python values by its type, so that nothing is guessed or lost."""

from __future__ import annotations

import dataclasses
import math
import reprlib
import struct
from collections.abc import Collection, Mapping, Sequence, Set
from decimal import Decimal
from fractions import Fraction
from typing import Any, NoReturn

import polars as pl

from polars_topn._live import row_values
from polars_topn._live.dtypes import entry_type, is_map
from polars_topn._live.schemas import cast_without_loss, require

_FLOAT_CODES: dict[Any, str] = {pl.Float16: "<e", pl.Float32: "<f", pl.Float64: "<d"}
_BYTES = (bytes, bytearray, memoryview)
# No type holds a number with a decimal exponent beyond this.
_MOST_EXPONENT = 400


class _Unfit(Exception):
    pass


def row_to_frame(row: Mapping[str, Any], schema: pl.Schema) -> pl.DataFrame:
    require(row.keys(), schema)
    columns = []
    for name, dtype in schema.items():
        try:
            columns.append(_column([row[name]], dtype).alias(name))
        except (_Unfit, TypeError, ValueError, OverflowError, pl.exceptions.PolarsError) as error:
            cause = (
                error if isinstance(error, _Unfit) else f"{reprlib.repr(row[name])} does not fit"
            )
            raise pl.exceptions.SchemaError(
                f"column {name!r} must have type {dtype}, but {cause}; "
                "convert it yourself, or build the engine with another type"
            ) from None
    return pl.DataFrame(columns) if columns else pl.select(0)


def _column(values: Sequence[Any], dtype: Any) -> pl.Series:
    if isinstance(dtype, pl.BaseExtension):
        return _column(values, dtype.ext_storage()).ext.to(dtype)
    if dtype == pl.Object:
        return pl.Series(values, dtype=dtype)
    values = [_plain(value) for value in values]
    if all(value is None for value in values):
        return pl.Series(dtype=dtype).clear(len(values))
    if dtype == pl.Struct:
        return _structs(values, dtype)
    if dtype.is_nested():
        return pl.concat(_list(value, dtype) for value in values).rechunk()
    if dtype.is_temporal():
        counts = _each(values, dtype, row_values.to_integer(dtype))
        return pl.Series(counts, dtype=pl.Int64).cast(dtype)
    scalars = _each(values, dtype, lambda value: _scalar(value, dtype))
    if dtype in (pl.Categorical, pl.Enum) or dtype.is_decimal():
        return pl.Series(scalars, dtype=pl.String).cast(dtype)
    return pl.Series(scalars, dtype=dtype)


def _plain(value: Any) -> Any:
    """NumPy's scalars as Python's, but for its times, which would lose their nanoseconds."""
    if getattr(value, "shape", None) == () and not row_values.is_missing(value):
        value = value[()] if type(value).__name__ == "ndarray" else value
        if getattr(getattr(value, "dtype", None), "kind", "?") in "biufSU":
            value = value.item()
    return None if row_values.is_missing(value) else value


def _each(values: Sequence[Any], dtype: pl.DataType, convert: Any) -> list[Any]:
    results = [None if value is None else convert(value) for value in values]
    if ... in results:
        _refuse(values[results.index(...)], dtype)
    return results


def _structs(values: Sequence[Any], dtype: pl.Struct) -> pl.Series:
    records = [_record(value, dtype) for value in values if value is not None]
    fields = {
        field.name: _column([record[field.name] for record in records], field.dtype)
        for field in dtype.fields
    }
    present = pl.Series([value is not None for value in values])
    places = pl.select(pl.when(present).then(present.cum_sum().cast(pl.Int64) - 1)).to_series()
    return pl.DataFrame(fields, height=len(records)).to_struct().gather(places)


def _record(value: Any, dtype: pl.Struct) -> Mapping[str, Any]:
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    if not isinstance(value, Mapping) or set(value) != {field.name for field in dtype.fields}:
        _refuse(value, dtype)
    return value


def _list(value: Any, dtype: Any) -> pl.Series:
    """A column of one List, Array or Map."""
    if value is None:
        return pl.Series(dtype=dtype).clear(1)
    if is_map(dtype):
        if not isinstance(value, Mapping):
            _refuse(value, dtype)
        entries = [{"key": key, "value": item} for key, item in value.items()]
        return _column(entries, entry_type(dtype)).implode().list.to_map()
    if not isinstance(value, Collection | pl.Series) or isinstance(
        value, (str, Mapping, Set, *_BYTES)
    ):
        _refuse(value, dtype)
    if isinstance(value, pl.Series):
        items = cast_without_loss(value, dtype.inner)
    else:
        items = _column(list(value), dtype.inner)
    return items.alias("").implode().cast(dtype)


def _scalar(value: Any, dtype: pl.DataType) -> Any:
    """What Polars reads exactly as the type, or `...` if the value would change."""
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return str.__str__(value) if isinstance(value, str) else ...
    if dtype == pl.Binary:
        return bytes(value) if isinstance(value, _BYTES) else ...
    if not isinstance(value, int | float | Decimal) or dtype == pl.Null:
        return ...
    if isinstance(value, Decimal) and value and abs(value.adjusted()) > _MOST_EXPONENT:
        return ...
    if dtype.is_float():
        return _float(value, _FLOAT_CODES[dtype.base_type()])
    if isinstance(dtype, pl.Decimal):
        # A float stands for the decimal that is written for it.
        exact = Decimal(float.__repr__(value) if isinstance(value, float) else value)
        count = row_values.to_integer(dtype)(exact)  # type: ignore[misc]
        return count if count is ... else format(Decimal(f"{count}e-{dtype.scale}"), "f")
    whole = bool(value) if dtype == pl.Boolean else int(value)
    return whole if whole == value else ...


def _float(value: float | Decimal, code: str) -> Any:
    nearest: float = struct.unpack(code, struct.pack(code, float(value)))[0]
    # Python has one kind of float, so for a narrower column it stands for the nearest value.
    if isinstance(value, float) or not Decimal(value).is_finite():
        return nearest
    last_digit = Fraction(10) ** min(0, int(Decimal(value).as_tuple().exponent))
    keeps_digits = (
        math.isfinite(nearest) and abs(Fraction(nearest) - Fraction(value)) * 2 < last_digit
    )
    return nearest if keeps_digits else ...


def _refuse(value: object, dtype: pl.DataType) -> NoReturn:
    raise _Unfit(f"{reprlib.repr(value)} does not convert to {dtype} without loss")
