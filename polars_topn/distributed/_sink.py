"""Where `run` writes: its results, and the scratch files that carry rows from stage to stage.

A part has the same name and rows at every attempt, and appears whole, so a retry adds no row.
"""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import distributed
import obstore
import polars as pl

from polars_topn._live.files import sync_folder
from polars_topn.distributed._cluster import check_shared
from polars_topn.distributed._source import PathLike, cloud_arguments, local_path

# On ticks and factors, files are as small as at Polars' default of 3, and far quicker to write.
ZSTD_LEVEL = 1
# Of `storage_options`, Polars takes these for itself, and the next are for the HTTP client.
_OF_POLARS = ("file_cache_ttl", "max_retries", "retry_")
_OF_CLIENT = tuple(
    """allow_http allow_invalid_certificates connect_timeout default_content_type http1_only http2_
    pool_ proxy_ randomize_addresses timeout user_agent""".split()
)


def open_sink(sink: PathLike, options: Mapping[str, Any] | None) -> Folder | ObjectStore:
    path = local_path(sink)
    return ObjectStore(os.fspath(sink), options) if path is None else Folder(Path(path).resolve())


def _holds_data(sink: object) -> FileExistsError:
    return FileExistsError(f"`sink` ({sink}) already holds data; remove it, or choose another")


class Folder:
    """All is written to a hidden folder beside it, a part of which becomes the sink at once."""

    compression: Literal["uncompressed"] = "uncompressed"

    def __init__(self, target: Path) -> None:
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise _holds_data(target)
        self.arguments: dict[str, Any] = {}
        self._target = target
        self._hidden = target.with_name(f".{target.name}.{uuid.uuid4().hex}.unfinished")

    def begin(self, client: distributed.Client) -> None:
        (self._hidden / "finished").mkdir(parents=True)
        check_shared(client, self._hidden)

    def scratch(self, name: str) -> str:
        return str(self._hidden / name)

    def remove_scratch(self, prefix: str) -> None:
        for path in self._hidden.glob(f"{prefix}*"):
            path.unlink(missing_ok=True)

    def write(self, frame: pl.DataFrame, name: str) -> str:
        """Returns what `settle` needs."""
        draft = self.scratch(f"{name}.{uuid.uuid4().hex}")
        frame.write_parquet(draft, compression_level=ZSTD_LEVEL)
        return draft

    def settle(self, draft: str) -> str:
        """Waits for the disk, and returns the part's name."""
        with open(draft, "rb+") as file:
            os.fsync(file.fileno())
        return Path(draft).replace(self._hidden / "finished" / f"{Path(draft).stem}.parquet").name

    def publish(self) -> None:
        sync_folder(self._hidden / "finished")
        if self._target.exists():
            # This fails, and so loses nothing, if files have appeared there since the start.
            self._target.rmdir()
        (self._hidden / "finished").rename(self._target)
        sync_folder(self._target.parent)
        self.abandon()

    def abandon(self) -> None:
        shutil.rmtree(self._hidden, ignore_errors=True)


class ObjectStore:
    """Polars reads and writes the rows. It cannot list or delete, so obstore does."""

    compression: Literal["lz4"] = "lz4"

    def __init__(self, url: str, options: Mapping[str, Any] | None) -> None:
        self.arguments = cloud_arguments(options)
        self._url, self._options, self._run = url.rstrip("/"), options or {}, uuid.uuid4().hex
        scheme, _, rest = self._url.partition("://")
        bucket, _, self._prefix = rest.partition("/")
        self._root = f"{scheme}://{bucket}"
        if self._objects():
            raise _holds_data(url)

    def begin(self, client: distributed.Client) -> None:
        """An object store has no folders to make."""

    def scratch(self, name: str) -> str:
        return f"{self._url}/_scratch-{self._run}/{name}"

    def remove_scratch(self, prefix: str) -> None:
        self._remove(f"_scratch-{self._run}/{prefix}")

    def write(self, frame: pl.DataFrame, name: str) -> str:
        url = f"{self._url}/{name}-{self._run}.parquet"
        frame.write_parquet(url, compression_level=ZSTD_LEVEL, **self.arguments)
        return url

    def settle(self, draft: str) -> str:
        """An object is whole and durable once it is written."""
        return draft

    def publish(self) -> None:
        self.remove_scratch("")
        if any(self._run not in path for path in self._objects()):
            raise _holds_data(self._url)
        self._store().put(f"{self._prefix}/_SUCCESS".lstrip("/"), b"")

    def abandon(self) -> None:
        self._remove(self._run)

    def _remove(self, part_of_name: str) -> None:
        if paths := [path for path in self._objects() if part_of_name in path]:
            self._store().delete(paths)

    def _objects(self) -> list[str]:
        return [found["path"] for found in self._store().list(self._prefix or None).collect()]

    def _store(self) -> Any:
        config: Any = {}
        client: Any = {"allow_http": True}
        for key, value in self._options.items():
            bare = key.lower().removeprefix("aws_").removeprefix("azure_").removeprefix("google_")
            if bare.startswith(_OF_CLIENT):
                client[bare] = value
            elif not bare.startswith(_OF_POLARS):
                config[key] = value
        return obstore.store.from_url(self._root, config=config, client_options=client)
