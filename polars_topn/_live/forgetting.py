"""Works out which keys a frame given to `Engine.forget` names."""

from __future__ import annotations

import polars as pl

from polars_topn._live import schemas
from polars_topn._live.machine import Machine
from polars_topn._live.planner import Key, Planner


def parts_to_forget(
    planner: Planner, machine: Machine, frame: pl.DataFrame
) -> list[tuple[int, list[pl.Series | None]]]:
    """For each table of keys that the frame speaks of, the values of the parts that it gives.

    A frame of symbols names every (symbol, date). A frame of (symbol, venue) names no (symbol,
    date), since state that other venues share would go too.
    """
    schemas.eager("keys", frame)
    tables = {
        place: [_columns(key, frame) for key in planner.key_tables[node]]
        for place, node in enumerate(machine.nodes)
        if planner.key_tables.get(node)
    }
    used = {place: {name for names in parts for name in names} for place, parts in tables.items()}
    given = set().union(*used.values())
    places = [p for p, parts in tables.items() if given and (all(parts) or used[p] == given)]
    if not places:
        known = [[str(key.term) for key in keys] for keys in planner.key_tables.values() if keys]
        raise ValueError(
            f"`keys` has the columns {frame.columns}, but the query's keys are {known}"
        )
    return [
        (place, [_values(key, frame, planner) for key in planner.key_tables[machine.nodes[place]]])
        for place in places
    ]


def _columns(key: Key, frame: pl.DataFrame) -> list[str]:
    """The columns of the frame that give this part of a key, if any do."""
    if key.term.name == "Column" and key.term.options["name"] in frame.columns:
        return key.term.columns()
    names = key.node.formula.columns() if key.node.formula else []
    return names if set(names) <= set(frame.columns) else []


def _values(key: Key, frame: pl.DataFrame, planner: Planner) -> pl.Series | None:
    names = _columns(key, frame)
    if key.term.name == "Column" and names == key.term.columns():
        return schemas.cast_without_loss(frame[names[0]], key.node.dtype)
    if not names or key.node.formula is None:
        return None
    inputs = pl.Schema({name: planner.graph.inputs[name].dtype for name in names})
    return schemas.conform(frame, inputs).select(key.node.formula.to_expr()).to_series()
