"""Inputs and outputs printed in DolphinDB's manual."""

import json
from pathlib import Path

import polars as pl
import pytest
from table import call

VECTORS = json.loads((Path(__file__).parent / "data" / "vectors.json").read_text())


@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: vector["id"])
def test_published_result(vector):
    arguments = dict(vector["args"])
    columns = {name: arguments.pop(name) for name in ("by", "other", "time") if name in arguments}
    frame = pl.DataFrame({"x": vector["x"], **columns}, strict=False)
    if vector["method"] == "min":
        expr = call("stats", stats=["min"], other=None, **arguments).struct.field("min")
    else:
        expr = call(vector["method"], **arguments)
    found = frame.select(expr).to_series().to_list()
    found = [found[row] for row in vector.get("rows", range(len(found)))]
    for value, expected in zip(found, vector["expected"], strict=True):
        assert value == pytest.approx(expected, abs=vector["abs_tol"])
