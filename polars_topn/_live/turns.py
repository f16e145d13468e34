"""Lets the calls of one engine take turns."""

from __future__ import annotations

import threading
from contextlib import AbstractContextManager
from dataclasses import dataclass

import polars as pl

from polars_topn._live.feed import OnLate


class Turns:
    def __init__(self) -> None:
        self._plain = threading.Lock()
        # Each call holds it. It is swapped and not wrapped, so that other calls pay nothing.
        self.lock: AbstractContextManager[object] = self._plain

    def guarded(self, on_late: OnLate | None) -> OnLate | None:
        """The same function, whose calls to the engine raise where they would wait for ever."""
        if on_late is None:
            return None

        def report(rows: pl.DataFrame) -> None:
            try:
                self.lock = _ForOthers(self._plain, threading.get_ident())
                on_late(rows)
            finally:
                self.lock = self._plain

        return report


@dataclass
class _ForOthers:
    """A lock that one thread holds already."""

    lock: threading.Lock
    holder: int

    def __enter__(self) -> None:
        if threading.get_ident() == self.holder and self.lock.locked():
            raise RuntimeError(
                "`on_late` cannot use its own engine, which is in the middle of a call; "
                "keep the rows, and use the engine once that call has returned"
            )
        self.lock.acquire()

    def __exit__(self, *_: object) -> None:
        self.lock.release()
