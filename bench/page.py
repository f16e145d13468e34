"""Writes tables into the benchmarks page, and reads them back."""

from __future__ import annotations

import re
from pathlib import Path

from measure import Table

PAGE = Path(__file__).resolve().parent.parent / "docs" / "benchmarks.md"


def cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}" if value >= 1 else f"{value:.2g}"


def markdown(table: Table) -> str:
    names = list({name: None for row in table for name in row})
    rules = ["---" if isinstance(table[0].get(name), str) else "--:" for name in names]
    lines = [names, rules, *([cell(row.get(name, "")) for name in names] for row in table)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _block(name: str) -> re.Match[str]:
    found = re.search(f"<!-- {name} -->(.*?)<!-- end -->", PAGE.read_text(), flags=re.S)
    if found is None:
        raise LookupError(f"{PAGE} has no place for {name}")
    return found


def write(name: str, *paragraphs: str) -> None:
    block = _block(name)
    before, after = block.string[: block.start(1)], block.string[block.end(1) :]
    PAGE.write_text("\n\n".join([before, *paragraphs, after]))


def read(name: str) -> Table:
    """Cells that are aligned to the right are numbers, and empty ones are left out."""
    lines = [line for line in _block(name)[1].splitlines() if line.startswith("|")]
    names, rules, *rows = ([text.strip() for text in line[1:-1].split("|")] for line in lines)
    return [
        {
            name: float(text.replace(",", "")) if rule.endswith(":") else text
            for name, rule, text in zip(names, rules, row, strict=True)
            if text
        }
        for row in rows
    ]
