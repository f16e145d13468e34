"""How columns cross to Rust and back, for the types that cannot cross as they are."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import polars as pl

from polars_topn._live import schemas
from polars_topn._live.dtypes import entry_type, is_foreign, is_map

Convert = Callable[[pl.Series], pl.Series]


class Crossing(NamedTuple):
    # Also casts a column to its type, or refuses it.
    to_rust: Convert
    from_rust: Convert


def crossing(dtype: pl.DataType) -> Crossing | None:
    if isinstance(dtype, pl.Enum):
        return _as_codes(dtype)
    if not is_foreign(dtype):
        return None
    stored = stored_type(dtype)
    return Crossing(
        lambda column: _convert(schemas.cast_without_loss(column, dtype), stored),
        lambda column: _convert(column, dtype),
    )


def stored_type(dtype: Any) -> Any:
    """The type that Rust sees, which has no Map and no extension."""
    if not is_foreign(dtype):
        return dtype
    if isinstance(dtype, pl.BaseExtension):
        return stored_type(dtype.ext_storage())
    if is_map(dtype):
        return stored_type(pl.List(entry_type(dtype)))
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: stored_type(field.dtype) for field in dtype.fields})
    if isinstance(dtype, pl.Array):
        return pl.Array(stored_type(dtype.inner), dtype.size)
    return pl.List(stored_type(dtype.inner))


def _convert(column: pl.Series, dtype: Any) -> pl.Series:
    return pl.select(_converted(pl.lit(column), column.dtype, dtype)).to_series()


def _converted(expr: Any, source: Any, target: Any) -> Any:
    """Between a type and its stored type, either way."""
    if source == target:
        return expr
    if isinstance(source, pl.BaseExtension):
        return _converted(expr.ext.storage(), source.ext_storage(), target)
    if isinstance(target, pl.BaseExtension):
        return _converted(expr, source, target.ext_storage()).ext.to(target)
    if is_map(source):
        return _converted(expr.map.entries(), pl.List(entry_type(source)), target)
    if is_map(target):
        return _converted(expr, source, pl.List(entry_type(target))).list.to_map()
    if isinstance(source, pl.Struct):
        pairs = zip(source.fields, target.fields, strict=True)
        return expr.struct.with_fields(
            _converted(pl.field(a.name), a.dtype, b.dtype) for a, b in pairs
        )
    items = _converted(pl.element(), source.inner, target.inner)
    return (expr.arr if isinstance(source, pl.Array) else expr.list).eval(items)


def _as_codes(dtype: pl.Enum) -> Crossing:
    """An Enum's type takes as long to cross, or to show in Python, as all its categories."""
    every = dtype.categories.cast(dtype)
    none = every.clear()
    physical = every.to_physical()
    codes = {name: code for code, name in enumerate(dtype.categories)}

    def to_rust(column: pl.Series) -> pl.Series:
        try:
            # This compares the types within Polars.
            column = none.clone().append(column)
        except pl.exceptions.PolarsError:
            column = schemas.cast_without_loss(column, dtype)
        # `to_physical` runs a query, which takes longer than the whole push of one row.
        code = codes.get(column.item()) if len(column) == 1 else None
        return column.to_physical() if code is None else physical.slice(code, 1)

    return Crossing(to_rust, lambda column: every.gather(column).alias(column.name))
