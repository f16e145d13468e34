"""The folder that lets a shard, or a client, start again where it was.

`manifest` names the current generation, a folder with a snapshot of each shard and one entry for
each batch since. An entry is a zip of each stage's rows as Arrow IPC and, if the batch is
committed, of the client's own state. Entry 0 has only that state.
"""

from __future__ import annotations

import io
import json
import shutil
import uuid
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from polars_topn._live.files import write_atomically

VERSION = 1
_PREFIX = "generation-"


@dataclass(frozen=True)
class Generation:
    folder: Path

    @classmethod
    def create(cls, root: Path) -> Generation:
        folder = root / f"{_PREFIX}{uuid.uuid4().hex}"
        folder.mkdir(parents=True)
        return cls(folder)

    def snapshot(self, stage: int, shard: int) -> Path:
        return self.folder / f"{stage}-{shard}.snapshot"

    def write(self, entry: int, members: Mapping[str, bytes]) -> None:
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, contents in members.items():
                archive.writestr(name, contents)
        write_atomically(self._entry(entry), buffer.getvalue())

    def read(self, entry: int, member: str) -> bytes | None:
        try:
            with zipfile.ZipFile(self._entry(entry)) as archive:
                return archive.read(member) if member in archive.namelist() else None
        except zipfile.BadZipFile as error:
            raise ValueError(
                f"{self._entry(entry)} is damaged ({error}); restore the folder from a copy"
            ) from None

    def entries(self) -> list[int]:
        return sorted(int(path.stem) for path in self.folder.glob("*.entry"))

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def publish(self, settings: Mapping[str, Any]) -> None:
        """Makes this the generation to resume from, and removes the others."""
        manifest = {"version": VERSION, "generation": self.folder.name, **settings}
        write_atomically(self.folder.parent / "manifest", json.dumps(manifest).encode())
        for folder in self.folder.parent.glob(f"{_PREFIX}{'[0-9a-f]' * 32}"):
            if folder != self.folder:
                Generation(folder).remove()

    def _entry(self, entry: int) -> Path:
        return self.folder / f"{entry}.entry"


def read_manifest(root: Path) -> dict[str, Any] | None:
    if not (root / "manifest").exists():
        return None
    try:
        manifest: dict[str, Any] = json.loads((root / "manifest").read_bytes())
        version = int(manifest["version"])
    except (ValueError, KeyError, TypeError):
        raise ValueError(
            f"{root / 'manifest'} is damaged, or no checkpoint; "
            "choose another folder for `checkpoints`"
        ) from None
    if version > VERSION:
        raise ValueError(
            f"`checkpoints` ({root}) has format version {version}, "
            f"newer than this release's {VERSION}; upgrade polars-topn"
        )
    return manifest


def to_bytes(frame: pl.DataFrame) -> bytes:
    return frame.write_ipc(None, compat_level=pl.CompatLevel.oldest()).getvalue()
