"""Writes the modules of `polars_topn/_methods` from `method_table.py`.

The results in the examples come from the tests' reference, so the doctests check the plugin.
"""

from __future__ import annotations

import json
import runpy
import textwrap
from dataclasses import replace
from pathlib import Path

import method_table as table
from method_table import Family, Parameter, Statistic

ROOT = Path(__file__).resolve().parent.parent
WIDTH = 100
COLUMNS = {"t": [1, 2, 3, 6], "x": [1, 2, 4, 8], "y": [2, 1, 5, 3], "s": [3, 1, 2, 0]}
COLUMN_OF = {"time": "t", "other": "y", "by": "s"}

evaluate = runpy.run_path(str(ROOT / "tests" / "reference.py"))["evaluate"]


def positionals(family: Family, statistic: Statistic) -> list[Parameter]:
    other = [table.OTHER] if statistic.paired else []
    by = [] if statistic.is_own_key else [table.BY]
    return [*family.time, *other, *by, *family.window, table.TOP]


def keywords(family: Family, statistic: Statistic) -> list[Parameter]:
    ascending = table.ASCENDING if statistic.is_own_key else table.EACH_ASCENDING
    ties = replace(table.TIES, default=json.dumps(statistic.ties.get(family.prefix, family.ties)))
    return [*statistic.keywords, table.SKIP, ascending, ties, table.MIN_SAMPLES, table.WEIGHT]


def declaration(parameter: Parameter) -> str:
    default = f" = {parameter.default}" if parameter.default else ""
    return f"{parameter.name}: {parameter.annotation}{default}"


def example_results(family: Family, statistic: Statistic, options: dict) -> list:
    inputs = {name: COLUMNS[column] for name, column in COLUMN_OF.items()} | options
    if fields := inputs.pop("stats", None):
        results = [evaluate(family.prefix + name, COLUMNS["x"], **inputs) for name in fields]
        return [dict(zip(fields, row, strict=True)) for row in zip(*results, strict=True)]
    return evaluate(family.prefix + statistic.name, COLUMNS["x"], **inputs)


def example(family: Family, statistic: Statistic) -> list[str]:
    subject = "s" if statistic.is_own_key else "x"
    columns = [COLUMN_OF[p.name] for p in positionals(family, statistic) if p.name in COLUMN_OF]
    options = ({"window": 3} if family.window else {}) | {"top": 2} | statistic.example
    arguments = [json.dumps(column) for column in columns]
    arguments += [f"{name}={json.dumps(value)}" for name, value in options.items()]
    data = ", ".join(f"{name}={COLUMNS[name]}" for name in COLUMNS if name in (subject, *columns))

    results = example_results(family, statistic, options)
    rounded = [round(value, 3) if isinstance(value, float) else value for value in results]
    return [
        f">>> df = pl.DataFrame(dict({data}))",
        f'>>> expr = pl.col("{subject}").topn.{family.prefix}{statistic.name}'
        f"({', '.join(arguments)})",
        f'>>> df.select(expr)["{subject}"]{"" if rounded == results else ".round(3)"}.to_list()',
        repr(rounded),
    ]


def docstring(family: Family, statistic: Statistic) -> list[str]:
    width = WIDTH - 8
    notes = [statistic.note, statistic.notes.get(family.prefix, "")]
    lines = [f'"""{statistic.summary} the best rows {family.rows}.', ""]
    lines += textwrap.wrap(
        " ".join(["The smallest keys win unless `ascending=False`.", *notes]), width
    )
    lines += ["", "Parameters", "----------"]
    for parameter in positionals(family, statistic) + keywords(family, statistic):
        lines += [parameter.name, *indented(textwrap.wrap(parameter.description, width - 4))]
    return [*lines, "", "Examples", "--------", *example(family, statistic), '"""']


def method(family: Family, statistic: Statistic) -> list[str]:
    leading, named = positionals(family, statistic), keywords(family, statistic)
    parameters = ["self", *map(declaration, leading), "*", *map(declaration, named)]
    arguments = [json.dumps(statistic.name), family.window_code]
    arguments += [
        f"{parameter.name}={parameter.name}"
        for parameter in leading + named
        if parameter not in family.time + family.window
    ]
    if statistic.is_own_key:
        arguments.insert(2, "by=self._expr")
    body = [*docstring(family, statistic), "return self._call(", *listed(arguments), ")"]
    name = family.prefix + statistic.name
    return [f"def {name}(", *listed(parameters), ") -> pl.Expr:", *indented(body)]


def module(family: Family) -> str:
    types = ["Interpolation", "IntoColumn", "Skip", *["Span"] * len(family.time), "Stat", "Ties"]
    gateway = "Methods, Window" if family.window else f"{family.window_code}, Methods"
    lines = [
        "# Written by scripts/write_methods.py. Edit scripts/method_table.py, and run that again.",
        f'"""{family.summary}"""',
        "",
        "from __future__ import annotations",
        "",
        "from collections.abc import Sequence",
        "",
        "import polars as pl",
        "",
        f"from polars_topn._arguments import {', '.join(types)}",
        f"from polars_topn._plugin import {gateway}",
        "",
        "",
        f"class {family.class_name}(Methods):",
    ]
    for statistic in table.STATISTICS:
        lines += [*indented(method(family, statistic)), ""]
    return "\n".join(lines)


def indented(lines: list[str]) -> list[str]:
    return [line and f"    {line}" for line in lines]


def listed(items: list[str]) -> list[str]:
    return indented([f"{item}," for item in items])


def modules() -> dict[Path, str]:
    folder = ROOT / "polars_topn" / "_methods"
    return {folder / f"{family.module}.py": module(family) for family in table.FAMILIES}


if __name__ == "__main__":
    for path, source in modules().items():
        path.write_text(source, encoding="utf-8", newline="\n")
