"""Takes the rows that the gate lets through from stage to stage, and logs what each is given."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import polars as pl

from polars_topn.distributed._shard import Mark, Reply, Shard, Turn, last_mark
from polars_topn.distributed._shard_pool import ShardPool
from polars_topn.distributed._stages import SHARD, TIME
from polars_topn.distributed._state import Forget, State


class Arrival(NamedTuple):
    rows: pl.DataFrame
    # No later row has an earlier time.
    promise: int | None = None
    # "timestamp", "flush" or "discard".
    ending: str | None = None
    # Rows that wait for their timestamp to close. One engine would have run, and so checked, them.
    trial: pl.DataFrame | None = None


class Outcome(NamedTuple):
    state: State
    results: pl.DataFrame
    log: dict[str, bytes]
    discarded: int


class Driver:
    def __init__(self, pool: ShardPool) -> None:
        self._pool, self._layout, self._stages = pool, pool.layout, pool.layout.stages
        self.restart()

    def restart(self) -> None:
        """The stages that run here keep nothing from one closed section to the next."""
        local = (n for n, stage in enumerate(self._stages) if n and not stage.keeps_state)
        self._local = {number: Shard(self._layout, number) for number in local}

    def run(self, state: State, arrival: Arrival) -> Outcome:
        rows, promise, ending, trial = arrival
        log: dict[str, bytes] = {}
        level = discarded = 0
        state, carried = self._release_carried(state, arrival)
        order = self._stages[0].results_order
        reached = max(last_mark(each, order) for each in (rows, carried) if each is not None)
        state, forgets = _due(state, level, reached, ending is not None)
        for number, stage in enumerate(self._stages[1:], 1):
            if carried is not None and stage.has_sections:
                discarded += carried.height if ending == "discard" else 0
                rows, carried = pl.concat([carried.select(rows.columns), rows]), None
            if number == self._layout.holding_stage:
                rows, trial = rows.clear() if ending == "discard" else rows, None
            turn = Turn(rows, forgets if stage.keeps_state else ())
            if stage.has_bars:
                turn = turn._replace(ending=None if ending == "timestamp" else ending)
                if rows.height or turn.is_for_all or promise != state.promises.get(number):
                    turn = turn._replace(promise=promise)
                    state = replace(state, promises={**state.promises, number: promise})
            state, replies = self._send(state, number, turn, trial, log)
            rows = self._merged(number, [reply.results for reply in replies])
            if trial is not None:
                trial = self._merged(number, [r.tried for r in replies if r.tried is not None])
            if stage.has_bars:
                level, discarded = level + 1, discarded + sum(r.discarded for r in replies)
                promises = [reply.promise for reply in replies if reply.promise is not None]
                promise = min(promises) if promises and len(promises) == len(replies) else None
                state = _postponed(state, level, forgets, replies)
                reached = last_mark(rows, stage.results_order[:1])
                state, forgets = _due(state, level, reached, turn.ending is not None)
        return Outcome(
            state, rows.select(pl.selectors.by_name(self._layout.outputs)), log, discarded
        )

    def first_open_time(self, state: State) -> tuple[State, int | None]:
        """After bars were closed early, the first time that belongs to none of them."""
        first: int | None = None
        if any(stage.has_bars for stage in self._stages):
            for number in reversed(range(1, len(self._stages))):
                ask = partial(Shard.first_open_time, later=first)
                if number in self._local:
                    times = [ask(self._local[number])]
                else:
                    state, times = self._pool.ask_all(state, number, ask)
                first = max((time for time in times if time is not None), default=None)
        return state, first

    def has_open_bars(self, state: State) -> tuple[State, bool]:
        answers: list[bool] = []
        for number in (n for n, stage in enumerate(self._stages) if stage.has_bars):
            state, own = self._pool.ask_all(state, number, Shard.has_open_bars)
            answers += own
        return state, any(answers)

    def _release_carried(self, state: State, arrival: Arrival) -> tuple[State, pl.DataFrame | None]:
        if state.carried is None:
            return state, None
        (time,) = last_mark(state.carried, [TIME])
        is_past = arrival.promise is not None and arrival.promise > time
        if is_past or arrival.ending or arrival.rows.height or not self._layout.holding_stage:
            return replace(state, carried=None), state.carried
        return state, None

    def _send(
        self,
        state: State,
        number: int,
        turn: Turn,
        trial: pl.DataFrame | None,
        log: dict[str, bytes],
    ) -> tuple[State, list[Reply]]:
        if number in self._local:
            return state, [self._local[number].take(turn, trial)]
        routed, parts = self._dealt(number, turn.rows)
        _, trials = (None, {}) if trial is None else self._dealt(number, trial)
        if parts or turn.is_for_all:
            log |= turn._replace(rows=routed).members(number)
        nothing = turn.rows.clear()
        takes = {
            place: partial(
                Shard.take,
                turn=turn._replace(rows=parts.get(place, nothing)),
                trial=trials.get(place),
            )
            for place in (self._pool.places(number) if turn.is_for_all else {*parts, *trials})
        }
        return self._pool.ask(state, number, takes)

    def _dealt(
        self, number: int, rows: pl.DataFrame
    ) -> tuple[pl.DataFrame, dict[int, pl.DataFrame]]:
        routed = rows.with_columns(self._stages[number].shard_of(rows, self._pool.shards))
        parts = routed.partition_by(SHARD, as_dict=True, include_key=False)
        return routed, {place: part for (place,), part in parts.items()}

    def _merged(self, number: int, frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
        if not frames:
            return self._layout.schemas[number].to_frame()
        if number in self._local:
            return frames[0]
        return pl.concat(frames).sort(self._stages[number].results_order)


def _due(
    state: State, level: int, reached: Mark, ends: bool
) -> tuple[State, list[tuple[Mark, pl.DataFrame]]]:
    """Takes out the forgets of a level whose rows have all come."""
    due, waiting = [], []
    for forget in sorted(state.forgets, key=lambda forget: forget.mark):
        if forget.level == level and (ends or forget.mark <= reached):
            due.append((forget.mark, forget.keys))
        else:
            waiting.append(forget)
    return replace(state, forgets=waiting), due


def _postponed(
    state: State, level: int, forgets: Sequence[tuple[Mark, pl.DataFrame]], replies: Sequence[Reply]
) -> State:
    """After bars, keys are forgotten once the bars that were open have gone on."""
    later = []
    for place, (_, keys) in enumerate(forgets):
        rows = defaultdict(list)
        for row, marks in enumerate(zip(*(r.marks[place] for r in replies), strict=True)):
            rows[tuple(max(marks))].append(row)
        later += [Forget(level, [*mark], keys[own]) for mark, own in rows.items()]
    return replace(state, forgets=[*state.forgets, *later])
