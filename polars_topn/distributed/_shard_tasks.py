"""What workers do for `ShardedEngine`.

A worker keeps each shard's engine with the mark of the last batch that it took. If that is not the
mark that the client expects, then the worker is new, or the task is a retry, or another shard
refused that batch. In each case the engine is rebuilt from the checkpoints.
"""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import distributed
import polars as pl

from polars_topn._live.files import write_atomically
from polars_topn._live.machine import Machine
from polars_topn.distributed._checkpoints import Generation
from polars_topn.distributed._stages import SHARD, Stage

_ENGINES: dict[tuple[Path, int, int], tuple[str, Machine]] = {}


class Order(NamedTuple):
    shard: int
    expected_mark: str
    rows: pl.DataFrame | None


@dataclass
class Shards:
    """One stage's shards, as of `entries` batches after a generation's snapshots."""

    root: Path
    number: int
    # Pickled, because it is needed only to rebuild a shard and is slow to send as objects.
    stage: bytes
    has_sections: bool
    generation: Generation | None
    entries: int

    def advance(
        self, orders: Sequence[Order], mark: str, save_to: Generation | None
    ) -> tuple[str, list[pl.DataFrame]]:
        """Returns this worker's address, and the results."""
        results = []
        for shard, expected_mark, rows in orders:
            key = (self.root, self.number, shard)
            found_mark, machine = _ENGINES.pop(key, ("", None))
            if machine is None or found_mark != expected_mark:
                machine = self._rebuild(shard)
            if rows is not None:
                results.append(machine.push(rows, closes=self.has_sections))
            if save_to is not None:
                write_atomically(save_to.snapshot(self.number, shard), machine.core.save(""))
            _ENGINES[key] = (mark, machine)
        return distributed.get_worker().address, results

    def _rebuild(self, shard: int) -> Machine:
        stage: Stage = pickle.loads(self.stage)
        if self.generation is None:
            return stage.machine()
        path = self.generation.snapshot(self.number, shard)
        try:
            machine = stage.machine(path.read_bytes())
        except ValueError as error:
            raise ValueError(f"{path} {error}") from None
        for entry in range(1, self.entries + 1):
            if logged := self.generation.read(entry, f"stage {self.number}"):
                machine.push(
                    pl.read_ipc(logged).filter(pl.col(SHARD) == shard),
                    closes=self.has_sections,
                )
        return machine


def release(root: Path) -> None:
    for key in [key for key in list(_ENGINES) if key[0] == root]:
        _ENGINES.pop(key, None)
