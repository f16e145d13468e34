"""What types hold, and types as JSON in terms that no Polars release owns."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import polars as pl

_KINDS = {kind.__name__: kind for kind in vars(pl).values() if isinstance(kind, type(pl.Int8))}


def no_rows(schema: Mapping[str, pl.DataType]) -> pl.LazyFrame:
    """A frame to ask Polars about types. Making one takes longer than most questions."""
    return _no_rows(*schema.items())


@lru_cache(maxsize=64)
def _no_rows(*columns: tuple[str, pl.DataType]) -> pl.LazyFrame:
    return pl.LazyFrame(schema=dict(columns))


def describe_type(dtype: Any) -> list[Any]:
    """The name of the type, then its arguments."""
    if isinstance(dtype, pl.BaseExtension):
        storage = describe_type(dtype.ext_storage())
        return ["Extension", dtype.ext_name(), storage, dtype.ext_metadata()]
    name = dtype.base_type().__name__
    if isinstance(dtype, pl.Struct):
        return [name, [[field.name, describe_type(field.dtype)] for field in dtype.fields]]
    if isinstance(dtype, pl.List):
        return [name, describe_type(dtype.inner)]
    if isinstance(dtype, pl.Array):
        return [name, describe_type(dtype.inner), dtype.size]
    if is_map(dtype):
        return [name, describe_type(dtype.key), describe_type(dtype.value)]
    if isinstance(dtype, pl.Enum):
        return [name, dtype.categories.to_list()]
    if isinstance(dtype, pl.Categorical):
        categories = dtype.categories
        physical = describe_type(categories.physical())
        return [name, categories.name(), categories.namespace(), physical]
    arguments = ("precision", "scale", "time_unit", "time_zone")
    return [name, *(getattr(dtype, key) for key in arguments if hasattr(dtype, key))]


def read_type(description: list[Any]) -> pl.DataType:
    """Raises KeyError for a type that this Polars lacks."""
    name, *arguments = description
    if name == "Struct":
        return pl.Struct({field: read_type(dtype) for field, dtype in arguments[0]})
    if name == "Categorical":
        return pl.Categorical(pl.Categories(arguments[0], arguments[1], read_type(arguments[2])))
    for place in {"List": [0], "Array": [0], "Map": [0, 1], "Extension": [1]}.get(name, []):
        arguments[place] = read_type(arguments[place])
    dtype: pl.DataType = _KINDS[name](*arguments)
    return dtype


def is_map(dtype: Any) -> bool:
    """Polars 1 has no such type."""
    return bool(dtype.base_type().__name__ == "Map")


def entry_type(of_map: Any) -> pl.Struct:
    return pl.Struct({"key": of_map.key, "value": of_map.value})


def is_foreign(dtype: Any) -> bool:
    """Whether the type holds a Map, an extension or an Object, which our Rust cannot be given."""
    return any(
        isinstance(part, pl.BaseExtension | pl.Object) or is_map(part) for part in _parts(dtype)
    )


def holds(dtype: Any, kind: type[pl.DataType]) -> bool:
    """Whether the type, or any within it, is of this kind."""
    return any(isinstance(part, kind) for part in _parts(dtype))


def _parts(dtype: Any) -> Iterator[Any]:
    yield dtype
    if isinstance(dtype, pl.Struct):
        yield from (part for field in dtype.fields for part in _parts(field.dtype))
    elif isinstance(dtype, pl.List | pl.Array):
        yield from _parts(dtype.inner)


def meaning(dtype: Any) -> str:
    """Equal for types whose values mean the same, whatever else they have room for."""

    def plain(description: list[Any]) -> list[Any]:
        name, *arguments = description
        if name == "Struct":
            return [name, [[field, plain(inner)] for field, inner in arguments[0]]]
        if name in ("List", "Array"):
            return [name, plain(arguments[0]), *arguments[1:]]
        return {"Enum": [name], "Categorical": [name], "Decimal": [name, *arguments[1:]]}.get(
            name, description
        )

    return json.dumps(plain(describe_type(dtype)))
