"""What a step of bars or a join says, beyond the columns that it gives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from polars_topn._tree import Term


@dataclass(frozen=True)
class Windows:
    """The arguments of `group_by_dynamic`."""

    index: str
    # `every`, `period` and `offset`, as Polars duration strings.
    lengths: tuple[str, str, str]
    closed: str
    label: str
    include_boundaries: bool
    start_by: str = "window"


@dataclass(frozen=True)
class Grouping:
    keys: Mapping[str, Term]
    windows: Windows | None


@dataclass(frozen=True, eq=False)
class Join:
    how: str
    # The keys of the feed, and those of the table. For an as-of join, the last is the ordered one.
    left: Sequence[Term]
    right: Sequence[Term]
    table: pl.DataFrame
    # The table's column for each new one.
    added: Mapping[str, str]
    nulls_equal: bool = False
    # For an as-of join.
    takes_equal: bool | None = None
    tolerance: Any = None
