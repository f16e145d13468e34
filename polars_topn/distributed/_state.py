"""All that a call changes on the client, so that refusing one is keeping the old state."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import polars as pl

from polars_topn.distributed import _packing
from polars_topn.distributed._checkpoints import Generation
from polars_topn.distributed._shard import Mark


class Forget(NamedTuple):
    """Keys that wait, after so many steps of bars, for the rows up to a mark."""

    level: int
    mark: Mark
    keys: pl.DataFrame


@dataclass(frozen=True)
class State:
    # The snapshot of the first stage, with the rows that wait in it.
    gate: bytes | None = None
    rows_seen: int = 0
    # As JSON, since it may hold anything.
    position: str = "null"
    results: pl.DataFrame | None = None
    # Whether the last rows were pushed for their results.
    is_pushed: bool = False
    forgets: Sequence[Forget] = ()
    # Formats 1 and 2 held rows before the first stage with cross-sections, and not at the gate.
    carried: pl.DataFrame | None = None

    generation: Generation | None = None
    entries: int = 0
    logged_rows: int = 0
    # For each stage and shard, the token of the last task that it took.
    tokens: Mapping[tuple[int, int], str] = field(default_factory=dict)
    # For each stage with bars, the last promise that it had.
    promises: Mapping[int, int | None] = field(default_factory=dict)
    # Generations that this one replaced. They stay until its call can no longer be undone.
    replaced: Sequence[Generation] = ()

    def logged(self, members: Mapping[str, bytes], rows: int) -> State:
        """Writes the next entry, which counts once the head has moved to it or beyond."""
        assert self.generation is not None
        self.generation.write(self.entries + 1, members)
        return replace(self, entries=self.entries + 1, logged_rows=self.logged_rows + rows)

    def members(self) -> dict[str, bytes]:
        stored = ("rows_seen", "position", "results", "is_pushed", "forgets", "carried")
        values = {name: getattr(self, name) for name in stored}
        return {"gate": self.gate or b"", **_packing.pack("state", values)}

    @classmethod
    def read(cls, generation: Generation, entries: int) -> State:
        values: dict[str, Any] = generation.unpack(entries, "state")
        values["forgets"] = [Forget(*forget) for forget in values["forgets"]]
        gate = generation.read(entries, "gate")
        return cls(gate, **values, generation=generation, entries=entries)
