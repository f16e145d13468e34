"""What a term computes, as text that is the same for every supported Polars release.

Snapshots keep state under this text, so it must not change for a term that can run today.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import polars as pl

from polars_topn import _tree
from polars_topn._live import options
from polars_topn._live.dtypes import describe_type, is_map
from polars_topn._tree import Term

_WITHOUT_EFFECT = frozenset("cache check_lengths is_deterministic multithreaded wide_index".split())
# Options that one release lacks, with the value that means what that release does.
_IMPLIED: dict[str, dict[str, Any]] = {
    "ArrayExpr.ToStruct": {"fields": None},
    "Over": {"may_reorder": False, "limit": None},
    "StringExpr.Format": {"specs": []},
    "StructEval": {"variant": "WithFields"},
}
# JSON holds a literal of these types whole.
_PLAIN = frozenset(
    """Binary Boolean Date Datetime Decimal Duration Float Float16 Float32 Float64 Int Int8 Int16
    Int32 Int64 Int128 Str String Time UInt8 UInt16 UInt32 UInt64 UInt128""".split()
)


def canonical(term: Term) -> str:
    """Differs for terms that can give different values. The code of a callback is left out."""
    return _text(term, names_show=False)


def _text(term: Term, names_show: bool) -> str:
    if term.name == "Column":
        return f"col({json.dumps(term.options['name'])})"
    if term.name in ("Literal", "Series"):
        return _literal(term, names_show)
    if term.name in _tree.RENAMES and not names_show:
        return _text(term.inputs[0], names_show)

    implied = _IMPLIED.get(term.name, {})
    settings = {
        name: value
        for name, value in options.named(term).items()
        if name not in _WITHOUT_EFFECT and (name not in implied or value != implied[name])
    }
    if term.name == "Over":
        return _over(term, settings, names_show)
    names_show = term.reads_names or (names_show and term.name != "Alias")
    inputs = [_text(inner, names_show) for inner in term.inputs]

    if term.name == "Hash":
        settings["polars"] = pl.__version__
    elif term.name in ("Callback", "Plugin"):
        for name in ("function", "lib", "flags"):
            settings.pop(name, None)
        settings["row_wise"] = term.options["row_wise"]
        settings["returns_scalar"] = "RETURNS_SCALAR" in term.settings["flags"]
        if term.name == "Callback":
            settings["returns"] = _return_type(term)
    elif term.name == "RollingExpr.CorrCov" and settings["is_corr"]:
        settings["ddof"] = 1
    elif term.name == "Quantile" and term.inputs[1].name == "Literal":
        # Polars 2 gives this literal a type, and Polars 1 leaves it dynamic.
        share = term.inputs[1].options
        if share["type"] in ("Float", "Float64", "Int"):
            inputs[1] = f"lit(Float64, {float(share['value'])})"
    elif term.name.startswith("Business.") and term.inputs[-1].name == "Series":
        # The holidays are a list, or in Polars 1 a column of one list.
        holidays = term.inputs[-1].value
        inputs[-1] = f"lit({_column(holidays)})"
    elif term.name == "ArrayExpr.ToStruct" and _are_names(settings.get("fields")):
        # Polars 1 names the fields in a second step.
        names = {"names": settings.pop("fields")}
        return _call("StructExpr.RenameFields", [_call(term.name, inputs, settings)], names)
    return _call(term.name, inputs, settings)


def _over(term: Term, settings: dict[str, Any], names_show: bool) -> str:
    over = term.over
    keys, order = (", ".join(map(canonical, terms)) for terms in (over.partition, over.order))
    settings.pop("maintain_order", None)
    if over.order:
        settings |= {"descending": over.descending, "nulls_last": over.nulls_last}
        if term.inputs[-1].name == "RowEncode" and options.objection(term.inputs[-1]):
            order = canonical(term.inputs[-1])
    return _call("Over", [_text(over.function, names_show), f"[{keys}]", f"[{order}]"], settings)


def _call(name: str, inputs: list[str], settings: Mapping[str, Any]) -> str:
    spelled = (f"{key}={json.dumps(_plain(settings[key], key))}" for key in sorted(settings))
    return f"{name}({', '.join([*inputs, *spelled])})"


def _literal(term: Term, names_show: bool) -> str:
    if term.name == "Series":
        name = f"{json.dumps(term.value.name)}, " if names_show else ""
        return f"series({name}{_column(term.value)})"
    kind, value = term.options["type"], term.options["value"]
    if kind == "Null":
        return f"lit(Null, {json.dumps(_plain(value, 'dtype'))})"
    if kind in _PLAIN:
        # A dynamic literal has a type of its own, such as Int.
        return f"lit({kind}, {json.dumps(_plain(value))})"
    return f"lit({_column(term.value)})"


def _plain(value: Any, name: str = "") -> Any:
    """A setting as JSON, with types and columns in our terms."""
    is_type = name.endswith("dtype") or (isinstance(value, dict) and list(value) == ["Literal"])
    if name == "kwargs":
        return _python(value)
    if is_type and (dtype := _tree.read_dtype(value)) is not None:
        return describe_type(dtype)
    if isinstance(value, dict):
        if list(value) == ["inner"]:
            return value["inner"]
        return {key: _plain(value[key], key) for key in sorted(value)}
    if not isinstance(value, list):
        return value
    content = _tree.read_bytes(value) if name else None
    if content is None:
        return [_plain(item) for item in value]
    return _column(content) if isinstance(content, pl.Series) else "callback"


def _python(value: object) -> object:
    """A plugin's argument, whatever the order of its sets and dicts."""
    if isinstance(value, Mapping):
        return {
            "dict": sorted(([repr(key), _python(item)] for key, item in value.items()), key=repr)
        }
    if isinstance(value, set | frozenset):
        return {"set": sorted(map(_python, value), key=repr)}
    return list(map(_python, value)) if isinstance(value, list | tuple) else repr(value)


def _column(column: pl.Series) -> str:
    return f"{json.dumps(describe_type(column.dtype))}, {json.dumps(_values(column))}"


def _values(column: pl.Series) -> list[Any]:
    """Exactly, where Python's own values would lose nanoseconds."""
    dtype = column.dtype
    if isinstance(dtype, pl.BaseExtension):
        return _values(column.ext.storage())
    if dtype == pl.Struct:
        return [column.is_null().to_list(), *map(_values, column.drop_nulls().struct.unnest())]
    if dtype == pl.List:
        items = column.explode(empty_as_null=False, keep_nulls=False)
        return [column.list.len().to_list(), _values(items)]
    if dtype.is_nested():
        return _values(column.map.entries() if is_map(dtype) else column.arr.to_list())
    if dtype == pl.Binary:
        return column.bin.encode("hex").to_list()
    return (column if dtype in (pl.Categorical, pl.Enum) else column.to_physical()).to_list()


def _return_type(callback: Term) -> list[Any] | None:
    """Only Polars can read it. One that follows the type of the input counts as none."""
    blank = callback.with_inputs([Term.column("a")] * len(callback.inputs))
    try:
        schema = pl.LazyFrame(schema={"a": pl.Null}).select(blank.to_expr()).collect_schema()
    except (Exception, pl.exceptions.PanicException):
        return None
    dtype = schema.dtypes()[0]
    return None if dtype in (pl.Null, pl.Unknown) else describe_type(dtype)


def _are_names(fields: Any) -> bool:
    return isinstance(fields, list) and all(isinstance(name, str) for name in fields)
