"""What both `run` and `ShardedEngine` ask of Dask."""

from __future__ import annotations

import os
from collections.abc import Callable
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
    seen = client.run(os.path.isdir, str(folder), on_error="ignore")
    if blind := [address for address, is_seen in seen.items() if not is_seen]:
        raise OSError(
            f"worker {blind[0]} cannot see {folder.parent}; "
            "put it on storage that all workers share"
        )


def submit(
    client: distributed.Client,
    function: Callable[..., T],
    *arguments: Any,
    worker: str | None = None,
) -> distributed.Future[T]:
    """The arguments are bound first, so that Dask does not look for tasks in them."""
    future: distributed.Future[T] = client.submit(
        partial(function, *arguments),
        pure=False,
        workers=worker,
        allow_other_workers=worker is not None,
    )
    return future
