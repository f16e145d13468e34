"""Reads Polars expressions. Their JSON form is no stable format, so only this module knows it."""

from __future__ import annotations

import json
from typing import Any

import polars as pl

_REDUCTIONS = frozenset(
    """ApproxNUnique ArgMax ArgMin Bitwise.And Bitwise.Or Bitwise.Xor Boolean.All Boolean.Any
    Boolean.HasNulls Boolean.IsEmpty Boolean.IsSorted Correlation Entropy IndexOf Kurtosis
    LowerBound MaxBy MinBy NullCount Product Quantile Skew UpperBound""".split()
)


def is_scalar(expr: pl.Expr) -> bool:
    """Whether the expression gives one value for each group, which may then be broadcast."""
    if expr.meta.is_column():
        return False
    if expr.meta.is_literal():
        return True
    try:
        kind, body = _variant(json.loads(expr.meta.serialize(format="json")))
    except pl.exceptions.ComputeError:
        # A callback inside cannot be pickled.
        kind, body = "", None
    if kind in ("Agg", "Len") or (kind == "Gather" and body["returns_scalar"]):
        return True
    if kind == "Function" and not _REDUCTIONS.isdisjoint(_names(body["function"])):
        return True
    if kind == "AnonymousFunction" and "RETURNS_SCALAR" in body["options"]["flags"]:
        return True
    inputs = expr.meta.pop()
    if kind in ("Eval", "StructEval"):
        inputs = inputs[-1:]
    return bool(inputs) and all(map(is_scalar, inputs))


def _variant(node: Any) -> tuple[str, Any]:
    """The name and contents of a serialised Rust enum."""
    return (node, None) if isinstance(node, str) else next(iter(node.items()))


def _names(function: Any) -> list[str]:
    """A function's name, then its name within its family if it may have one."""
    name, options = _variant(function)
    if isinstance(options, str) or (isinstance(options, dict) and len(options) == 1):
        return [name, f"{name}.{_variant(options)[0]}"]
    return [name]
