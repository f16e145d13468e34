"""Reads an expression in which windows repeat, each of them once.

A rank or a `fill_nan` repeats its input, so ten nested windows can make a million operations.
"""

from __future__ import annotations

import json
from typing import Any

import polars as pl

from polars_topn._tree import MOST_DEPTH, Term, Unreadable, _map_inputs, _term, _variant

_MOST_TERMS = 5_000_000


def read(expr: pl.Expr) -> Term:
    """As `_tree.read`, but equal windows are one object, so the term must not be walked whole."""
    _check_size(expr)
    return _read(json.loads(expr.meta.serialize(format="json")), expr, {})


def _read(root: Any, whole: pl.Expr, known: dict[object, Term]) -> Term:
    windows: dict[str, Term] = {}

    def without_windows(node: Any, expr: pl.Expr) -> Any:
        if node is root or _variant(node)[0] != "Over":
            inputs = expr.meta.pop()
            return _map_inputs(node, lambda inner: without_windows(inner, inputs.pop()))
        if expr.meta not in known:
            known[expr.meta] = _read(node, expr, known)
        name = f"\0{len(windows)}"
        windows[name] = known[expr.meta]
        return {"Column": name}

    return _term(without_windows(root, whole), whole).substitute(windows)


def _check_size(expr: pl.Expr) -> None:
    waiting = [(expr, 0)]
    for _ in range(_MOST_TERMS):
        outer, depth = waiting.pop()
        waiting += [(inner, depth + 1) for inner in outer.meta.pop()]
        if depth >= MOST_DEPTH:
            break
        if not waiting:
            return
    raise Unreadable(
        f"it is over {MOST_DEPTH} operations deep, or has over {_MOST_TERMS:,} counting repeats; "
        "give its parts names in an earlier `staged`"
    )
