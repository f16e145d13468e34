"""Checks of the frames and rows that users push, and the casts that lose nothing."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import polars as pl


def lazy(name: str, frame: object) -> pl.LazyFrame:
    if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
        raise TypeError(
            f"`{name}` must be a Polars DataFrame or LazyFrame, not {type(frame).__name__}"
        )
    return frame.lazy()


def eager(name: str, frame: object) -> pl.DataFrame:
    if not isinstance(frame, pl.DataFrame):
        raise TypeError(f"`{name}` must be a Polars DataFrame, not {type(frame).__name__}")
    return frame


def as_schema(schema: Mapping[str, Any]) -> pl.Schema:
    if not isinstance(schema, Mapping):
        raise TypeError(
            f"`schema` must map names to types, as `frame.schema` does, not {type(schema).__name__}"
        )
    return pl.DataFrame(schema=schema).schema


def check_time(time: str, schema: pl.Schema) -> None:
    if not isinstance(time, str) or time not in schema:
        raise ValueError(f"`time` must name one of the columns {schema.names()}, but is {time!r}")
    if not (schema[time].is_integer() or schema[time].is_temporal()) or schema[time] == pl.UInt128:
        raise ValueError(
            f"`time` (column {time!r}) has type {schema[time]}, but must be an integer, Date, "
            "Datetime, Time or Duration; cast it"
        )


def require(names: Collection[str], schema: pl.Schema) -> None:
    if missing := [name for name in schema if name not in names]:
        raise pl.exceptions.SchemaError(
            f"the query needs the columns {missing}, but was given only {list(names)}; add them"
        )


def conform(frame: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """Just the columns of `schema`, with its types."""
    require(frame.columns, schema)
    columns = [cast_without_loss(frame[name], dtype) for name, dtype in schema.items()]
    return pl.DataFrame(columns) if columns else frame.select(pl.int_range(pl.len()))


def row_to_frame(row: Mapping[str, Any], schema: pl.Schema) -> pl.DataFrame:
    require(row.keys(), schema)
    columns = []
    for name, dtype in schema.items():
        # Python has one kind of float, so for a narrower column it stands for the nearest value.
        is_float = dtype.is_float() and isinstance(row[name], float)
        try:
            columns.append(pl.Series(name, [row[name]], dtype if is_float else None))
        except (TypeError, OverflowError) as error:
            raise pl.exceptions.SchemaError(
                f"column {name!r} must have type {dtype}: {error}"
            ) from None
    return conform(pl.DataFrame(columns), schema) if columns else pl.select(0)


def cast_without_loss(column: pl.Series, dtype: pl.DataType) -> pl.Series:
    if column.dtype == dtype:
        return column
    if column.null_count() == len(column):
        return pl.Series(column.name, dtype=dtype).clear(len(column))
    cause = "which does not convert"
    if _family(column.dtype) == _family(dtype):
        cause = "and some value would change"
        try:
            converted = column.cast(dtype)
            if converted.cast(column.dtype).equals(column):
                return converted
        except (pl.exceptions.InvalidOperationError, pl.exceptions.ComputeError):
            pass
    raise pl.exceptions.SchemaError(
        f"column {column.name!r} must have type {dtype}, but has {column.dtype}, {cause}; "
        "cast it yourself, or build the engine with that type"
    )


def _family(dtype: Any) -> object:
    """Types of one family mean the same by the same value."""
    if dtype.is_numeric() or dtype == pl.Boolean:
        return "number"
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return "text"
    if dtype in (pl.Date, pl.Datetime):
        return "instant" if getattr(dtype, "time_zone", None) else "calendar"
    if dtype in (pl.List, pl.Array):
        return ("list", _family(dtype.inner))
    if dtype == pl.Struct:
        return {field.name: _family(field.dtype) for field in dtype.fields}
    return dtype.base_type()
