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

from polars_topn.distributed._run_tasks import SLOTS

Counts = Mapping[int, int]


class Group(NamedTuple):
    # Places among the pieces.
    pieces: list[int]
    # The rows of each hash, in some or all of them.
    counts: Counts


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
    for key, count in counts.items():
        rows[(key * SLOTS) >> 32] += count
    loads, owners = [(0.0, reader) for reader in range(readers)], [0] * SLOTS
    for slot in sorted(range(SLOTS), key=lambda slot: -rows[slot]):
        load, owners[slot] = loads[0]
        heapq.heapreplace(loads, (load + rows[slot], owners[slot]))
    return [bytes(owner == reader for owner in owners) for reader in range(readers)]
