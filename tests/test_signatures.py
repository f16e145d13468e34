"""The methods are generated from one table, and a type checker sees them."""

import re
from pathlib import Path

import write_methods
from mypy import api as mypy

ROOT = Path(__file__).parent.parent

PROGRAM = """\
from polars_topn import topn

topn("x").mprod(["a", "b"], 20, None, skip=(1, 0.1), ascending=[True, False])
topn("x").stats("a", 0.5, stats=["prod"], skip=1)
topn("x").mprod("a", 20, 5, skip="1")
topn("x").tmmax("t", "a", "1d", 5, ties="first")
topn("x").cumage(1, by="a")
topn("x").mage(20, 1, ascending=[True])
topn("x").count("a")
"""


def test_the_checked_in_methods_are_fresh():
    modules = write_methods.modules().items()
    stale = [path.name for path, source in modules if path.read_text(encoding="utf-8") != source]
    assert not stale, "run `python scripts/write_methods.py`"


def test_strict_mypy_catches_wrong_arguments(monkeypatch):
    monkeypatch.chdir(ROOT)
    options = ["--strict", "--config-file=", "--follow-imports=silent"]
    report, _, _ = mypy.run([*options, "-c", PROGRAM])
    assert re.findall(r"<string>:(\d+): error.*\[(.*)\]", report) == [
        ("5", "arg-type"),
        ("6", "arg-type"),
        ("7", "call-arg"),
        ("8", "arg-type"),
        ("9", "call-arg"),
    ]
