"""The source of `run` as single files. Polars finds them, so that it is read by Polars' rules."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import polars as pl

PathLike = str | os.PathLike[str]

_PATH = "__topn_path__"
_LONGEST_NAME = 255


class _NoFiles(pl.exceptions.ComputeError, FileNotFoundError):
    """Polars' error for a glob or a folder with no files, which is also what Python calls it."""


class File(NamedTuple):
    path: str
    listed_rows: int
    # One row, with the columns that its hive folders give.
    hive_values: pl.DataFrame

    def count_rows(self) -> int:
        return int(pl.scan_parquet(self.path, glob=False).select(pl.len()).collect().item())

    def repeats(self, rows: int) -> int:
        if not rows or self.listed_rows % rows:
            raise OSError(f"{self.path} changed while `source` was read; run again")
        return self.listed_rows // rows

    def read(
        self, schema: pl.Schema, columns: Sequence[str], offset: int, rows: int
    ) -> pl.DataFrame:
        scan = pl.scan_parquet(self.path, glob=False, schema=schema).slice(offset, rows)
        constants = (pl.lit(column).first() for column in self.hive_values)
        with _blaming(self.path):
            return scan.with_columns(constants).select(pl.selectors.by_name(columns)).collect()


class Source:
    def __init__(self, source: PathLike | Sequence[PathLike]) -> None:
        given = [source] if isinstance(source, str | os.PathLike) else source
        self._paths = [os.path.expanduser(path) for path in given]
        if any("://" in path for path in self._paths):
            raise ValueError(f"`source` must be on a shared file system, but is {source!r}")
        self._patterns = [path for path in self._paths if not os.path.isfile(path)]
        with _blaming("`source`"):
            self._scan = pl.scan_parquet(
                self._paths, glob=bool(self._patterns), include_file_paths=_PATH
            )
            self.schema = self._scan.drop(_PATH).collect_schema()

    def files(self) -> list[File]:
        """Those with rows, in order. This reads only their footers."""
        files = self._runs(_PATH)
        if files.is_empty():
            return []
        names = self._hive_columns(files["value"][0])
        hive = pl.DataFrame({name: self._values_at(name, files["end"]) for name in names})
        return [
            File(os.path.abspath(path), rows, hive.slice(place, 1))
            for place, (path, rows) in enumerate(files.select("value", "len").iter_rows())
        ]

    def check_order(self, files: Sequence[File]) -> None:
        """Files that are listed one by one are in the order that their user chose."""
        stems = [os.path.abspath(re.split(r"[*?\[]", path)[0]) for path in self._patterns]
        for first, second in pairwise(file.path for file in files):
            is_found = any(first.startswith(stem) and second.startswith(stem) for stem in stems)
            if is_found and first < second and _pad_numbers(first) > _pad_numbers(second):
                raise ValueError(
                    f"the order of `source` is ambiguous: {first!r} is before {second!r} as text, "
                    "but after it by number; give `time`, or a list of the files in order"
                )

    def _runs(self, column: str) -> pl.DataFrame:
        """The `value`, `len` and `end` of each run of equal values."""
        with _blaming("`source`"):
            query = self._scan.select(pl.selectors.by_name(column).rle())
            runs = query.collect(engine="streaming").to_series().struct.unnest()
        return runs.with_columns(end=pl.col("len").cast(pl.Int64).cum_sum())

    def _values_at(self, column: str, ends: pl.Series) -> pl.Series:
        runs = self._runs(column)
        return runs["value"][runs["end"].search_sorted(ends)]

    def _hive_columns(self, path: str) -> list[str]:
        """Polars reads `key=value` folders only below a lone folder."""
        if len(self._paths) > 1 or not os.path.isdir(self._paths[0]):
            return []
        folders = Path(os.path.relpath(path, self._paths[0])).parent.parts
        keys = [unquote(folder.partition("=")[0]) for folder in folders if "=" in folder]
        return [name for name in self.schema if name in keys]


def _pad_numbers(path: str) -> str:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(_LONGEST_NAME), path)


@contextmanager
def _blaming(culprit: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, FileNotFoundError) as error:
        kind = _NoFiles if "expanded paths were empty" in str(error) else type(error)
        raise kind(f"{culprit}: {error}") from None
