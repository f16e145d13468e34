"""Times live rounds. Rivals take turns of a few rounds, so that a busy moment hits all alike."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_topn import Engine

ROUNDS_A_TURN = 25


class Turn(NamedTuple):
    # For each round, from having the last round's results to having this one's.
    seconds: list[float]
    last: Any


# The first turn is the warm-up. Its last results are checked, and its times are not used.
Rival = Iterator[Turn]


def spans(rounds: int, warm_up: int) -> Iterator[tuple[int, int]]:
    return pairwise([0, *range(warm_up, rounds, ROUNDS_A_TURN), rounds])


def timed(step: Callable[[Any], Any], rounds: Iterable[Any]) -> Turn:
    moments = [time.perf_counter()]
    for rows in rounds:
        last = step(rows)
        moments.append(time.perf_counter())
    return Turn(np.diff(moments).tolist(), last)


def stepping(step: Callable[[Any], Any], rounds: Sequence[Any], warm_up: int) -> Rival:
    return (timed(step, rounds[start:end]) for start, end in spans(len(rounds), warm_up))


def rounds_of(feed: pl.DataFrame) -> list[pl.DataFrame]:
    return feed.partition_by("ts")


def pushing(query: Any, feed: pl.DataFrame, warm_up: int, **options: Any) -> Rival:
    """A push for each `ts`. Rounds of one row go through `push_row`."""
    engine, rounds = Engine(query, feed.schema, **options), rounds_of(feed)
    engine.warm_up(pl.concat(rounds[: warm_up - 1]))
    if len(rounds) == feed.height:
        return stepping(engine.push_row, feed[warm_up - 1 :].to_dicts(), 1)
    return stepping(engine.push, rounds[warm_up - 1 :], 1)


def in_turn(
    rivals: Mapping[str, Rival], check: Callable[[dict[str, Any]], object]
) -> dict[str, np.ndarray]:
    """The milliseconds of each round, once `check` has passed the results of the warm-up."""
    check({name: next(rival).last for name, rival in rivals.items()})
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for turns in zip(*rivals.values(), strict=True):
        for name, turn in zip(rivals, turns, strict=True):
            times[name] += turn.seconds
    return {name: np.array(seconds) * 1e3 for name, seconds in times.items()}


def medians(
    rivals: Mapping[str, Rival], check: Callable[[dict[str, Any]], object]
) -> dict[str, float]:
    return {name: float(np.median(times)) for name, times in in_turn(rivals, check).items()}
