"""The live engine, spread over a cluster."""

from __future__ import annotations

import json
import os
import pickle
import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import distributed
import polars as pl

from polars_topn import _arguments
from polars_topn._batches import batches
from polars_topn._live import format1, schemas
from polars_topn._live.canonical import canonical
from polars_topn._live.dtypes import describe_type
from polars_topn._live.query import Query, record
from polars_topn.distributed import _checkpoints, _cluster, _shard_tasks, _stages
from polars_topn.distributed._checkpoints import Generation
from polars_topn.distributed._head import Head, Position
from polars_topn.distributed._shard_tasks import Order, Shards
from polars_topn.distributed._stages import ROW, SHARD, TIME

T = TypeVar("T")

# Snapshots are taken after this many batches or rows, which bounds what a lost shard replays.
BATCHES_PER_GENERATION = 256
ROWS_PER_GENERATION = 1 << 22


@dataclass(frozen=True)
class _State:
    """All that a batch changes on the client, so that refusing one is keeping the old state."""

    # The snapshot of an engine that only reads times.
    clock: bytes
    rows_seen: int = 0
    held: pl.DataFrame | None = None
    generation: Generation | None = None
    entries: int = 0
    logged_rows: int = 0
    # For each stage and shard, the mark of the last batch that it took.
    marks: Mapping[tuple[int, int], str] = field(default_factory=dict)
    # Generations that this one replaced. They stay until its call can no longer be undone.
    replaced: Sequence[Generation] = ()

    @property
    def position(self) -> Position:
        return Position(self.generation, self.entries)


class ShardedEngine:
    """An `Engine` whose keys are spread over a cluster's workers.

    Every accepted batch is on disk before `push` returns. A lost worker's shards are rebuilt
    from there, and an engine made on the same `checkpoints` takes over where the last one stopped.
    A call that raises has changed nothing.

    Parameters
    ----------
    query, schema, time
        As for `Engine`. Within a step, every key must have a column in common.
    client
        A `dask.distributed.Client`.
    shards
        How many engines the keys are spread over. It cannot change once there are checkpoints.
    checkpoints
        A directory that the client and all workers see at the same path.
    """

    def __init__(
        self,
        query: Query,
        schema: Mapping[str, Any],
        *,
        client: distributed.Client,
        shards: int,
        checkpoints: str | os.PathLike[str],
        time: str | None = None,
        **options: object,
    ) -> None:
        for name in options:
            raise TypeError(
                f"`ShardedEngine` has no option {name!r}; `section_size`, `lateness`, `max_jump`, "
                "`on_late` and `idle` work only in `Engine`"
            )
        _cluster.check_client(client)
        if _arguments.positive_integer("shards", shards) > 1 << 16:
            raise ValueError(f"`shards` must be at most 65,536, but is {shards}")
        schema = schemas.as_schema(schema)
        steps = record(query, schema)
        self._client, self._shards, self._time = client, int(shards), time
        self._root, self._lock = Path(checkpoints).expanduser().resolve(), threading.Lock()
        self._stages = _stages.split(steps, schema, time)
        needed = _stages.prune(self._stages, hidden=[ROW])
        self._inputs = pl.Schema(
            {name: dtype for name, dtype in schema.items() if name in needed or name == time}
        )
        # Rows wait for their section to close before the first stage that has cross-sections.
        self._holding_stage = next(
            (n for n, stage in enumerate(self._stages) if stage.has_sections), None
        )
        self._clock_stage, self._steps, self._schema = _stages.clock(self._stages), steps, schema
        self._settings: dict[str, Any] = {
            "schema": [[name, describe_type(dtype)] for name, dtype in schema.items()],
            "time": time,
            "shards": self._shards,
            "query": [
                [step.adds, [*step.columns], [*map(canonical, step.terms())]] for step in steps
            ],
        }
        self._pickled_stages = [pickle.dumps(stage) for stage in self._stages]
        self._owners: dict[int, str] = {}
        self._head = Head(self._root)
        try:
            self._state = self._resume(self._head.take_over(self._check_settings))
            self._is_midway = False
            self._transact(self._renew)
        except BaseException:
            self._head.give_back()
            raise
        self._remove_replaced()

    @property
    def rows_seen(self) -> int:
        """How many rows have been accepted: where to resume a feed."""
        with self._lock:
            return self._state.rows_seen

    def warm_up(self, history: pl.DataFrame | pl.LazyFrame) -> None:
        """Builds state from earlier rows, and closes their last cross-section."""
        schemas.require(schemas.lazy("history", history).collect_schema(), self._inputs)

        def warm(state: _State) -> tuple[_State, None]:
            if state.held is not None and state.held.height:
                raise ValueError(
                    f"`warm_up` gives no results, and {state.held.height:,} pushed rows still wait "
                    "for theirs; call `flush` first"
                )
            for batch in batches(history, self._inputs.names()):
                state, _ = self._advance(state, batch, closes=False, commits=False)
            state, _ = self._advance(state, self._inputs.to_frame(), closes=True, commits=False)
            return self._renew(state)

        with self._lock:
            self._transact(warm)

    def push(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Takes the next rows, and returns the results that are ready, in input order."""
        return self._commit(schemas.eager("frame", frame), closes=False)

    def flush(self) -> pl.DataFrame:
        """Closes the open timestamp, and returns its results."""
        return self._commit(self._inputs.to_frame(), closes=True)

    def close(self) -> None:
        """Frees the workers' memory. The checkpoints stay."""
        with self._lock:
            self._remove_replaced()
        self._client.run(_shard_tasks.release, self._root, on_error="ignore")

    def _commit(self, frame: pl.DataFrame, *, closes: bool) -> pl.DataFrame:
        def take(state: _State) -> tuple[_State, pl.DataFrame]:
            state, results = self._advance(state, frame, closes=closes, commits=True)
            return state, results.drop(ROW)

        with self._lock:
            state = self._state
            if state.entries >= BATCHES_PER_GENERATION or state.logged_rows >= ROWS_PER_GENERATION:
                self._transact(self._renew)
            return self._transact(take)

    def _transact(self, change: Callable[[_State], tuple[_State, T]]) -> T:
        """Commits the state that `change` has written; or, whatever raises, keeps the old one."""
        self._remove_replaced()
        before = self._state
        if self._is_midway:
            # Here and not in the handler below, which a second Ctrl-C could cut short.
            self._head.move(before.position)
            self._start_machines(before.clock)
        if not self._head.is_owned:
            raise self._taken_over()
        try:
            self._is_midway = True
            after, result = change(before)
            if self._head.move(after.position):
                self._state, self._is_midway = after, False
                return result
        except BaseException as error:
            self._state, self._is_midway = before, True
            # An engine that was taken over may fail in any way, as its files are removed.
            if self._head.move(before.position) or not isinstance(error, Exception):
                raise
        raise self._taken_over()

    def _taken_over(self) -> RuntimeError:
        return RuntimeError(
            f"another engine has taken over `checkpoints` ({self._root}), "
            "or they were removed; use that engine"
        )

    def _remove_replaced(self) -> None:
        for generation in self._state.replaced:
            generation.remove()
        self._state = replace(self._state, replaced=())

    def _advance(
        self, state: _State, frame: pl.DataFrame, *, closes: bool, commits: bool
    ) -> tuple[_State, pl.DataFrame]:
        rows = schemas.conform(frame, self._inputs)
        rows_seen = state.rows_seen + rows.height
        rows = rows.with_columns(
            pl.int_range(state.rows_seen, rows_seen, dtype=pl.Int64, eager=True).alias(ROW)
        )
        if self._time is not None:
            rows = rows.with_columns(rows[self._time].alias(TIME))
        rows = self._machines[0].push(rows)
        try:
            self._clock.push(rows, closes=closes)
        except pl.exceptions.ComputeError as error:
            raise pl.exceptions.ComputeError(str(error).replace(TIME, str(self._time))) from None
        latest = rows[TIME].tail(1) if self._time is not None else None

        held, marks, log = state.held, dict(state.marks), {}
        for number, stage in enumerate(self._stages[1:], 1):
            if number == self._holding_stage and latest is not None:
                rows = rows if held is None else pl.concat([held, rows], rechunk=True)
                ready = rows.height if closes else rows[TIME].search_sorted(latest).sum()
                rows, held = rows.head(int(ready)), rows.slice(int(ready))
            if stage.routing and rows.height:
                rows = rows.with_columns(stage.shard_of(rows, self._shards))
                log[f"stage {number}"] = _checkpoints.to_bytes(rows)
                parts = rows.partition_by(SHARD, as_dict=True, include_key=False)
                rows = pl.concat(
                    self._send(
                        state, number, {shard: part for (shard,), part in parts.items()}, marks
                    )
                ).sort(ROW)
            else:
                rows = self._machines[number].push(rows, closes=stage.has_sections)

        state = replace(
            state,
            clock=self._clock.core.save(""),
            rows_seen=rows_seen,
            held=held,
            marks=marks,
            entries=state.entries + 1,
            logged_rows=state.logged_rows + frame.height,
        )
        assert state.generation is not None
        state.generation.write(state.entries, log | (_members(state) if commits else {}))
        return state, rows

    def _send(
        self,
        state: _State,
        number: int,
        parts: Mapping[int, pl.DataFrame | None],
        marks: dict[tuple[int, int], str],
        save_to: Generation | None = None,
    ) -> list[pl.DataFrame]:
        """One task for each worker. If a worker is lost, Dask runs its task on another."""
        orders, mark = defaultdict(list), uuid.uuid4().hex
        for shard, rows in parts.items():
            orders[self._owners[shard]].append(Order(shard, marks.get((number, shard), mark), rows))
            marks[number, shard] = mark
        stage = self._pickled_stages[number], self._stages[number].has_sections
        shards = Shards(self._root, number, *stage, state.generation, state.entries)
        futures = [
            _cluster.submit(self._client, shards.advance, each, mark, save_to, worker=worker)
            for worker, each in orders.items()
        ]
        for future in futures:
            # Waits, so that no task still runs when one's error is raised.
            future.exception()  # type: ignore[no-untyped-call]
        outcomes = self._client.gather(futures)  # type: ignore[no-untyped-call]
        results = []
        for each, (address, frames) in zip(orders.values(), outcomes, strict=True):
            self._owners.update((order.shard, address) for order in each)
            results += frames
        return results

    def _renew(self, state: _State) -> tuple[_State, None]:
        """Saves the shards as a new generation, and spreads them over the present workers."""
        if workers := sorted(_cluster.workers(self._client)):
            self._owners = {shard: workers[shard % len(workers)] for shard in range(self._shards)}
        generation, marks = Generation.create(self._root), dict(state.marks)
        try:
            _cluster.check_shared(self._client, generation.folder)
            for number, stage in enumerate(self._stages):
                if stage.routing:
                    self._send(state, number, dict.fromkeys(range(self._shards)), marks, generation)
            generation.write(0, _members(state) | {"settings": json.dumps(self._settings).encode()})
        except BaseException:
            generation.remove()
            raise
        # Listed before the commit, so that if it succeeds, none of these is a later owner's.
        replaced = generation.others()
        saved = replace(state, generation=generation, entries=0, logged_rows=0)
        return replace(saved, marks=marks, replaced=replaced), None

    def _check_settings(self, generation: Generation) -> None:
        saved = generation.settings()
        differences = [
            name for name in ("schema", "time", "shards") if saved[name] != self._settings[name]
        ]
        is_format_1 = isinstance(saved["query"], dict)
        if (
            format1.difference(saved["query"], self._steps, self._schema)
            if is_format_1
            else saved["query"] != self._settings["query"]
        ):
            differences.append("query")
        if differences:
            raise ValueError(
                f"`checkpoints` ({self._root}) were made with a different `{differences[0]}`; "
                "give the same, or choose another folder"
            )

    def _resume(self, position: Position) -> _State:
        generation, entries = position
        if generation is None:
            self._start_machines(None)
            return _State(self._clock.core.save(""))
        try:
            clock, held, seen = (
                generation.read(entries, name) for name in ("clock", "held", "seen")
            )
        except FileNotFoundError:
            is_lost = self._head.is_owned
            raise _checkpoints.lost_files(self._root) if is_lost else self._taken_over() from None
        assert clock is not None, "the head only moves to an entry that has the client's state"
        self._start_machines(clock)
        rows = pl.read_ipc(held) if held else None
        # In format 1 the clock saw every row.
        rows_seen = int(seen or self._clock.core.rows_seen())
        return _State(self._clock.core.save(""), rows_seen, rows, generation, entries)

    def _start_machines(self, clock: bytes | None) -> None:
        """The stages that run here keep nothing from one closed section to the next."""
        self._machines = [stage.machine() for stage in self._stages]
        self._clock = self._clock_stage.machine(clock)


def _members(state: _State) -> dict[str, bytes]:
    held = {} if state.held is None else {"held": _checkpoints.to_bytes(state.held)}
    return {"clock": state.clock, "seen": b"%d" % state.rows_seen, **held}
