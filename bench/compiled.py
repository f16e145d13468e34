"""Compiles and runs KunQuant's factors, for the best instruction set that this CPU has."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from KunQuant.Driver import KunCompilerConfig
from KunQuant.jit import cfake
from KunQuant.Op import Builder, Input, Output
from KunQuant.runner import KunRunner
from KunQuant.Stage import Function

from polars_topn import simd_level

# A whole set is slow to compile, so libraries are kept between processes.
FOLDER = Path(__file__).resolve().parent.parent / "target" / "kunquant"
# The symbols that one instruction takes.
BLOCK = 8 if simd_level() == "avx512" else 4


class Compiled:
    def __init__(
        self, inputs: Sequence[str], build: Callable[..., Mapping[str, Any]], layout: str
    ) -> None:
        """`build` takes the inputs by name. `layout` is "STREAM", or one for whole arrays."""
        with (builder := Builder()):
            factors = build(**{name: Input(name) for name in inputs})
            for name, factor in factors.items():
                Output(factor, name)
        self.inputs, self.outputs = inputs, list(factors)
        config = KunCompilerConfig(
            partition_factor=8 if layout == "STREAM" else 3,
            dtype="double",
            blocking_len=BLOCK,
            input_layout=layout,
            output_layout=layout,
            # Its running sums are faster, but it has them only for whole arrays.
            options={} if layout == "STREAM" else {"no_fast_stat": "no_warn"},
        )
        self._library = _library(Function(builder.ops), config)
        self._module = self._library.getModule("factors")
        threads = pl.thread_pool_size()
        self._executor = (
            KunRunner.createSingleThreadExecutor()
            if threads == 1
            else KunRunner.createMultiThreadExecutor(threads)
        )

    def stream(self, symbols: int) -> Callable[[Sequence[np.ndarray]], list[np.ndarray]]:
        """A function from one round of each input to that round of each factor."""
        context = KunRunner.StreamContext(self._executor, self._module, symbols)
        sources = [context.queryBufferHandle(name) for name in self.inputs]
        results = [context.queryBufferHandle(name) for name in self.outputs]

        # The default keeps the library loaded.
        def step(rows: Sequence[np.ndarray], _: Compiled = self) -> list[np.ndarray]:
            for handle, row in zip(sources, rows, strict=True):
                context.pushData(handle, row)
            context.run()
            return [context.getCurrentBuffer(handle).copy() for handle in results]

        return step

    def run(self, arrays: Mapping[str, np.ndarray], rounds: int) -> dict[str, np.ndarray]:
        return KunRunner.runGraph(self._executor, self._module, dict(arrays), 0, rounds)


def _library(function: Function, config: KunCompilerConfig) -> Any:
    recipe = f"{version('KunQuant')} {config} {function}"
    name = hashlib.sha256(recipe.encode()).hexdigest()[:16]
    compiler = cfake.CppCompilerConfig(machine=cfake.NativeCPUFlags())
    path = FOLDER / name / f"{name}.{compiler.dll_ext}"
    if not path.exists():
        modules = [("factors", function, config)]
        cfake.compileit(modules, name, compiler, str(FOLDER), keep_files=True, load=False)
    return KunRunner.Library.load(str(path))
