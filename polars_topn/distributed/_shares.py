"""Shares out the source among the engines of the first keyed stage, so that no row is moved.

Pieces that share no key with others go to an engine of their own. A larger group has several
readers, each of which keeps only its keys.
"""

from __future__ import annotations

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from polars_topn import _core
from polars_topn.distributed._blocks import Stretch

# Keys are counted by a hash with so many values. Two that share one are only kept together.
HASHES = (1 << 32) - 1
# The readers of one group of files share out so many ranges of that hash.
SLOTS = 1 << 10
_MOST_KEYS_COUNTED = 1 << 16

Counts = Mapping[int, int]


class Share(NamedTuple):
    """The rows that one engine takes, in order."""

    stretches: list[Stretch]
    # For each slot, whether its keys are this engine's. None is all.
    slots: bytes | None = None

    def owns(self, keys: Sequence[pl.Series]) -> pl.Series:
        assert self.slots is not None
        return _core.are_in_shards(keys, self.slots)


class Group(NamedTuple):
    # Places among the pieces.
    pieces: list[int]
    # The rows of each hash, in some or all of them.
    counts: Counts


def count(parts: Sequence[pl.Series], is_probe: bool) -> Counts | None:
    """The rows of each key's hash, among all or in a sample; None if keys are many."""
    keys = pl.DataFrame([part.alias(str(place)) for place, part in enumerate(parts)])
    if is_probe and keys.height > _MOST_KEYS_COUNTED:
        keys = keys.sample(_MOST_KEYS_COUNTED, with_replacement=True, seed=0)
    counted = keys.group_by(keys.columns).len()
    if counted.height > _MOST_KEYS_COUNTED:
        return None
    return dict(zip(_core.shards(counted.get_columns()[:-1], HASHES), counted["len"], strict=True))


def groups(counts: Sequence[Counts | None]) -> list[Group]:
    """Pieces are in one group if a chain of shared keys joins them, or if some were not counted."""
    if any(each is None for each in counts):
        return [Group(list(range(len(counts))), {})]
    parents = list(range(len(counts)))

    def root(piece: int) -> int:
        while parents[piece] != piece:
            parents[piece] = parents[parents[piece]]
            piece = parents[piece]
        return piece

    first_with: dict[int, int] = {}
    for piece, each in enumerate(counts):
        for other in {first_with.setdefault(key, piece) for key in each or ()}:
            parents[root(other)] = root(piece)
    members: dict[int, list[int]] = defaultdict(list)
    totals: dict[int, Counter[int]] = defaultdict(Counter)
    for piece, each in enumerate(counts):
        members[root(piece)].append(piece)
        totals[root(piece)].update(each)
    return [Group(pieces, totals[group]) for group, pieces in members.items()]


def slots_of_readers(counts: Counts, threads: float) -> list[bytes | None]:
    """The fullest slot goes to the least busy reader. `threads` is the group's fair share."""
    readers = math.ceil(threads - 0.25)
    if readers <= 1:
        return [None]
    # Keys that were not counted may lie in any slot.
    rows = [(1 + sum(counts.values())) / SLOTS / 64] * SLOTS
    for key, own in counts.items():
        rows[(key * SLOTS) >> 32] += own
    loads, owners = [(0.0, reader) for reader in range(readers)], [0] * SLOTS
    for slot in sorted(range(SLOTS), key=lambda slot: -rows[slot]):
        load, owners[slot] = loads[0]
        heapq.heapreplace(loads, (load + rows[slot], owners[slot]))
    return [bytes(owner == reader for owner in owners) for reader in range(readers)]
