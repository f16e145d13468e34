"""Damaged plans, and damaged snapshots with a right checksum, are refused or else run."""

import json
import random
import runpy
from contextlib import suppress
from pathlib import Path

import polars as pl
import pytest
import xxhash

from polars_topn import Engine, _core

HERE = Path(__file__).parent
FORMAT1, FORMAT2 = (runpy.run_path(HERE / f"test_format{number}.py") for number in (1, 2))
FEED, CUT, CASES = FORMAT2["FEED"], FORMAT2["CUT"], FORMAT2["CASES"]
SAMPLES = {f"stored_v1/{name}": query for name, query in FORMAT1["QUERIES"].items()}
SAMPLES |= {f"stored_v2/{name}": query for name, (query, _) in CASES.items()}
REFUSALS = (ValueError, pl.exceptions.PolarsError)


def goes_on(build, rows):
    """A panic is no refusal, and fails the test."""
    try:
        engine = build()
    except REFUSALS:
        return False
    with suppress(*REFUSALS):
        engine.push(rows)
        engine.flush()
    return True


@pytest.mark.parametrize("name", SAMPLES)
def test_snapshots(name, tmp_path):
    rng, path, outcomes = random.Random(name), tmp_path / "state", []
    whole = (HERE.parent / "data" / f"{name}.snapshot").read_bytes()[:-8]

    for _ in range(12):
        place = rng.randrange(12, len(whole))
        number = b"\xff" * rng.choice([0, 0, 4, 9]) + bytes([rng.randrange(2)])
        body = whole[:place] + number + whole[place + 1 :]
        path.write_bytes(body + xxhash.xxh3_64_intdigest(body).to_bytes(8, "little"))
        outcomes.append(goes_on(lambda: Engine.load(path, SAMPLES[name]), FEED[CUT : CUT + 40]))
    assert not all(outcomes)


@pytest.mark.parametrize("name", CASES)
def test_plans(name, monkeypatch):
    rng, calls, machine = random.Random(name), [], _core.Machine
    monkeypatch.setattr(_core, "Machine", lambda *given: calls.append(given) or machine(*given))
    query, options = CASES[name]
    engine = Engine(query, FEED.schema, time="ts", **options)
    text, *rest = calls[0]

    def damaged():
        plan = json.loads(text)
        node, other = rng.choices([node for node in plan["nodes"] if node["inputs"]], k=2)
        field = rng.choice(["op", "inputs", "scope", "ty"])
        node[field] = rng.choice([other[field], [10**6] if field == "inputs" else 10**6])
        engine._machine.core = machine(json.dumps(plan), *rest)
        return engine

    outcomes = [goes_on(damaged, FEED[:40]) for _ in range(100)]
    assert not all(outcomes)
