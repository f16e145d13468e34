"""What both `run` and `ShardedEngine` ask of Dask."""

from __future__ import annotations

import os
import time
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import distributed

T = TypeVar("T")


def check_client(client: distributed.Client) -> int:
    """Returns the number of worker threads."""
    if not isinstance(client, distributed.Client):
        raise TypeError(f"`client` must be a dask.distributed.Client, not {type(client).__name__}")
    threads: int = sum(workers(client).values())
    if not threads:
        raise ValueError("`client` has no workers; start some, and call `client.wait_for_workers`")
    return threads


def workers(client: distributed.Client) -> dict[str, int]:
    """The address of each worker, with its number of threads."""
    return dict(client.nthreads())  # type: ignore[no-untyped-call]


def check_shared(client: distributed.Client, folder: Path) -> None:
    seen = run_on_workers(client, os.path.isdir, str(folder))
    if blind := [address for address, is_seen in seen.items() if not is_seen]:
        raise OSError(
            f"worker {blind[0]} cannot see {folder.parent}; "
            "put it on storage that all workers share"
        )


def run_on_workers(client: distributed.Client, function: Callable[..., T], *arguments: Any) -> Any:
    """What it returns on each worker that answers, by address."""
    return client.run(function, *arguments, on_error="ignore")


def submit(
    client: distributed.Client,
    function: Callable[..., T],
    *arguments: Any,
    worker: str | None = None,
    key: str | None = None,
) -> distributed.Future[T]:
    """The arguments are bound first, so that Dask does not look for tasks in them."""
    future: distributed.Future[T] = client.submit(
        partial(function, *arguments),
        key=key,
        pure=False,
        workers=worker,
        allow_other_workers=worker is not None,
    )
    return future


def map_tasks(
    client: distributed.Client,
    function: Callable[..., T],
    arguments: Iterable[tuple[Any, ...]],
    *,
    shows_progress: bool = False,
) -> list[T]:
    """If it raises, none of its tasks still runs, so what they wrote can be removed."""
    prefix, futures = f"{function.__name__}-{uuid.uuid4().hex}", []
    try:
        for number, each in enumerate(arguments):
            futures.append(submit(client, function, *each, key=f"{prefix}-{number}"))
        if futures and shows_progress:
            # As text, since a notebook may have no widgets.
            address = client.scheduler.address  # type: ignore[union-attr]
            distributed.progress(futures, notebook=False, scheduler=address, interval="50ms")  # type: ignore[no-untyped-call]
        results: list[T] = client.gather(futures)  # type: ignore[no-untyped-call]
        return results
    except BaseException:
        client.cancel(futures)  # type: ignore[no-untyped-call]
        while any(run_on_workers(client, _has_task, prefix).values()):
            time.sleep(0.05)
        raise


def stop_if_cancelled() -> None:
    """Dask lets a cancelled task run to its end, which may be hours away."""
    worker = distributed.get_worker()
    if worker.state.tasks[worker.get_current_task()].state == "cancelled":
        raise CancelledError


def _has_task(prefix: str, dask_worker: distributed.Worker) -> bool:
    return any(str(key).startswith(prefix) for key in dask_worker.state.tasks)
