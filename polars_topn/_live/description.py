"""What a snapshot says of its query and schema, in terms that no Polars release owns."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl

from polars_topn._live.dtypes import describe_type, read_type
from polars_topn._live.query import Step
from polars_topn._tree import Term


def describe(steps: Sequence[Step], schema: pl.Schema, time: str | None) -> dict[str, Any]:
    types = [[name, describe_type(dtype)] for name, dtype in schema.items()]
    return {"schema": types, "time": time, "query": describe_query(steps)}


class Saved(NamedTuple):
    schema: pl.Schema
    time: str | None
    section_size: int | None
    query: dict[str, Any]


def read(text: str) -> Saved:
    try:
        saved = json.loads(text)
        schema = pl.Schema({name: read_type(dtype) for name, dtype in saved["schema"]})
        operations = [[a, dict(b), c] for a, b, c in saved["query"]["operations"]]
        query = {"operations": operations, "steps": saved["query"]["steps"]}
        return Saved(schema, saved["time"], saved["section_size"], query)
    except (ValueError, LookupError, TypeError, pl.exceptions.PolarsError) as error:
        raise ValueError(f"is damaged, or has a type that this Polars lacks: {error!r}") from None


def describe_query(steps: Sequence[Step]) -> dict[str, Any]:
    """Each distinct operation once, with its options and the places of its inputs."""
    places: dict[str, int] = {}

    def place(term: Term) -> int:
        operation: list[object]
        if not term.reads_frame and not any(t.name in ("Element", "Field") for t in term.walk()):
            value = term.value
            plain = value.cast(pl.String) if value.dtype in (pl.Categorical, pl.Enum) else value
            operation = ["Literal", {"value": repr(plain.to_physical().to_list())}, []]
        else:
            name = "AsStruct" if term.name == "RowEncode" else term.name
            options = {key: value for key, value in term.options.items() if key != "wide_index"}
            operation = [name, options, [place(inner) for inner in term.inputs]]
        return places.setdefault(json.dumps(operation), len(places))

    outputs = [[list(step.columns or ()), [place(term) for term in step.terms()]] for step in steps]
    return {"operations": [json.loads(text) for text in places], "steps": outputs}


def first_difference(saved: dict[str, Any], given: dict[str, Any]) -> str | None:
    """An option that only one Polars release has is no difference."""
    for old, new in zip(saved["operations"], given["operations"], strict=False):
        options = [key for key in old[1] if key in new[1] and old[1][key] != new[1][key]]
        if old[0] != new[0] or old[2] != new[2]:
            return f"it has {old[0]} where this one has {new[0]} or other inputs"
        if options:
            key = options[0]
            return f"its {old[0]} has {key}={old[1][key]} where this one has {new[1][key]}"
    if saved["steps"] != given["steps"] or len(saved["operations"]) != len(given["operations"]):
        return "its steps or column names differ"
    return None
