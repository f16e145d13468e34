"""A snapshot goes on under an edited query, as an engine of that query that was never stopped."""

import polars as pl
import pytest
from feeding import feed
from polars import col
from table import assert_same_bits

from polars_topn import Engine, topn

VENUES = ["N", "B", "Q"]
row = pl.int_range(240)
FEED = pl.select(
    ts=row // 4,
    s=pl.format("S{}", (row + row // 24) % 5),
    venue=(row * 7 % 3).replace_strict(dict(enumerate(VENUES))).cast(pl.Enum(VENUES)),
    x=pl.when(row % 13 > 0).then((row * 7919 % 101) / 7 - 5),
    n=row * 31 % 17,
)
CUT = 150
x, n, best = col("x"), col("n"), topn("x")
SAVED = {
    "avg": best.mavg(n, 8, 3).over("s"),
    "recent": best.tmsum("ts", n, 9, 2).over("s"),
    "ever": best.cumsum(n, 4).over("s"),
    "mean": x.rolling_mean(6, min_samples=1).over("s"),
    "total": n.cum_sum().over("s", "venue"),
    "decayed": x.ewm_mean(alpha=0.3).over("s"),
}


@pytest.fixture(params=[False, True], ids=["no held rows", "held rows"])
def staged(request):
    """Makes a query of some steps; with a cross-section after them, for held rows."""

    def make(*steps):
        def query(frame):
            for step in steps:
                frame = step(frame) if callable(step) else frame.with_columns(**step)
            return frame.with_columns(place=n.rank().over("ts")) if request.param else frame

        return query

    return make


@pytest.fixture
def edit(tmp_path):
    """Checks the results after `CUT` rows of one query, and the rest of another."""

    def run(before, after, *, earlier=FEED, later=FEED, **options):
        engine = Engine(before, earlier.schema, time="ts")
        given = engine.push(earlier[:CUT]).height
        engine.save(tmp_path / "state")
        engine = Engine.load(tmp_path / "state", after, **options)
        assert engine.rows_seen == CUT
        # What was rebuilt must be saved too.
        engine.save(tmp_path / "state")
        engine = Engine.load(tmp_path / "state", after)
        found = pl.concat([engine.push(later[CUT:]), engine.flush()])
        assert_same_bits(found, feed(later, after, time="ts")[given:])

    return run


@pytest.mark.parametrize(
    "steps",
    [
        [{name.upper(): expr for name, expr in reversed(SAVED.items())}],
        [{name: expr} for name, expr in SAVED.items()],
        [{"avg": SAVED["avg"] * 2 + SAVED["total"], "odd": x.arctan()}],
        [{"total": n.cum_sum().over("venue", "s")}],
        [lambda f: f.rename({"x": "y", "s": "k"}), {"a": topn("y").mavg(n, 8, 3).over("k")}],
        [{"x": n, "y": x}, {"a": topn("y").mavg(x, 8, 3).over("s")}],
    ],
)
def test_names_places_and_steps_do_not_matter(edit, staged, steps):
    edit(staged(SAVED), staged(*steps))


# Each can be built from the rows that `SAVED` keeps.
DERIVED = [
    best.mstd(n, 8, 3),
    best.mavg(n, 8, 5, ascending=False),
    best.mavg(n, 5, 0.5),
    best.mavg(n, 8, 2, skip=1),
    best.mstats(n, 7, 2, stats=["max", "count"]),
    topn(n).msum(x, 8, 2),
    topn(x * 2).msum(n, 8, 2),
    best.tmavg("ts", n, 5, 3),
    best.cumavg(n, 2),
    x.rolling_std(6),
    x.shift(3),
]


@pytest.mark.parametrize("new", DERIVED, ids=lambda expr: "")
def test_a_new_part_is_built_from_the_stored_rows(edit, staged, new):
    edit(staged(SAVED), staged(SAVED | {"new": new.over("s")}))


UNKNOWN = [
    best.mavg(n, 20, 3).over("s"),
    best.mavg(n, 8, 3).over("venue"),
    best.tmsum("ts", n, 20, 2).over("s"),
    best.cumsum(n, 9).over("s"),
    best.cumsum(n, 4, ascending=False).over("s"),
    x.ewm_mean(alpha=0.4).over("s"),
    n.cum_sum().over("s"),
    n.cast(pl.Int8).cum_sum().over("s", "venue"),
]


@pytest.mark.parametrize("new", UNKNOWN, ids=lambda expr: "")
def test_any_other_new_part_needs_history(edit, staged, new):
    before, after = staged(SAVED), staged(SAVED | {"new": new})
    with pytest.raises(ValueError, match=r"lacks the state for \['new'\].*`history`"):
        edit(before, after)
    edit(before, after, history=FEED[:CUT])
    edit(before, after, history=FEED.lazy().head(CUT))


def test_a_new_filter_takes_no_state_from_before_it(edit, staged):
    with pytest.raises(ValueError, match="lacks the state"):
        edit(staged(SAVED), staged(lambda frame: frame.filter(n > 1), SAVED))


def test_a_short_history_serves_only_the_new_parts(edit, staged):
    after = staged(SAVED | {"new": x.rolling_sum(4, min_samples=1).over("venue")})
    edit(staged(SAVED), after, history=FEED[CUT - 20 : CUT])


@pytest.mark.parametrize("empty", [FEED.clear(), pl.DataFrame(), FEED.lazy().head(0)])
def test_an_empty_history_starts_the_new_parts_cold(tmp_path, staged, empty):
    new, engine = n.cum_sum().over("s"), Engine(staged(SAVED), FEED.schema, time="ts")
    given = engine.push(FEED[:CUT]).height
    engine.save(tmp_path / "state")
    engine = Engine.load(tmp_path / "state", staged(SAVED | {"new": new}), history=empty)
    found = pl.concat([engine.push(FEED[CUT:]), engine.flush()])
    assert_same_bits(found.drop("new"), feed(FEED, staged(SAVED), time="ts")[given:])
    assert_same_bits(found.select("new"), FEED[given:].select(new=new))


@pytest.mark.parametrize(
    "history",
    [FEED[: CUT + 9], FEED[: CUT - 9], FEED[:CUT].reverse(), FEED[:CUT].drop("n"), [1]],
    ids=["ahead", "behind", "reversed", "lacks a column", "no frame"],
)
def test_a_wrong_history_is_refused(edit, staged, history):
    with pytest.raises((ValueError, TypeError, pl.exceptions.PolarsError), match=r"history|ts|'n'"):
        edit(staged(SAVED), staged(SAVED | {"new": n.cum_sum()}), history=history)


def test_a_new_column(edit, staged):
    wider = FEED.with_columns(fee=pl.when(row >= CUT).then(n))
    for schema in (wider.schema, {"fee": pl.Int64}):
        after = staged(SAVED | {"paid": col("fee").cum_sum().over("s")})
        edit(staged(SAVED), after, later=wider, schema=schema, history=wider[:CUT])
        edit(staged(SAVED), after, later=wider, schema=schema, history=wider.clear())
        edit(staged(SAVED), staged(SAVED), later=wider, schema=schema, history=wider.clear())


@pytest.mark.parametrize("venues", [[*VENUES, "Z"], ["N", "Z", "B", "Q"], ["Z", "Q", "B", "N"]])
def test_new_categories(edit, staged, venues):
    venue = pl.when(row % 50 == 49, row > CUT).then(pl.lit("Z")).otherwise(col("venue").cast(str))
    wider = FEED.with_columns(venue=venue.cast(pl.Enum(venues)))
    kept = {
        "last": col("venue").shift().over("s"),
        "seen": topn("venue").mvalues(n, 4, 2).over("s"),
        "at_n": (col("venue") == "N").cum_sum(),
    }
    edit(staged(SAVED | kept), staged(SAVED | kept), later=wider, schema=wider.schema)

    in_order = staged({"a": best.msum("venue", 9, 2).over("s")})
    if venues[:3] == VENUES:
        edit(in_order, in_order, later=wider, schema=wider.schema)
    else:
        edit(in_order, in_order, later=wider, schema=wider.schema, history=wider[:CUT])


@pytest.mark.parametrize("change", [{"n": pl.Int32}, {"venue": pl.Enum(["N", "B"])}])
def test_a_schema_may_only_grow(edit, staged, change):
    with pytest.raises(ValueError, match="`schema` changes column"):
        edit(staged(SAVED), staged(SAVED), schema=change)


def test_options_and_position(tmp_path):
    query, path = n.rank().over("ts"), tmp_path / "state"
    engine = Engine(query, FEED.schema, time="ts", section_size=4)
    assert engine.position is None
    engine.push(FEED[:2])
    engine.save(path, position={"topic": [2**70, None, "é"]})
    assert Engine.load(path, query).position == engine.position == {"topic": [2**70, None, "é"]}
    assert Engine.load(path, query, time="ts").push(FEED[2:4]).height == 4
    assert Engine.load(path, query, section_size=3).push(FEED[2:3]).height == 3
    assert Engine.load(path, query, section_size=None).push(FEED[2:4]).height == 0
    with pytest.raises(ValueError, match="`time` cannot change"):
        Engine.load(path, query, time="n")
    with pytest.raises(TypeError, match="no option 'size'"):
        Engine.load(path, query, size=3)
    for position in ({1: 2}, {3}):
        with pytest.raises(TypeError, match="`position` must be a JSON value"):
            engine.save(path, position)
    assert Engine.load(path, query).position == engine.position


def foreign_columns():
    yield pytest.param(n.ext.to(pl.Extension("unit.lots", pl.Int64)), id="extension")
    if hasattr(pl, "Map"):
        yield pytest.param(pl.concat_list(pl.struct(key="s", value="x")).list.to_map(), id="map")


@pytest.mark.parametrize("column", list(foreign_columns()))
def test_columns_that_rust_has_no_type_for(edit, staged, column):
    frame, odd = FEED.with_columns(odd=column), col("odd")
    query = staged({"last": odd.shift().over("s"), "both": pl.struct(odd, n), "no": odd.is_null()})
    edit(query, query, earlier=frame, later=frame)
    assert_same_bits(feed(frame, query, [7], time="ts"), query(frame.lazy()).collect())


def test_state_keyed_by_a_hash_is_tied_to_the_polars_release(edit, monkeypatch, tmp_path):
    query = n.cum_sum().over(col("s").hash() % 3).alias("total")
    edit(query, query)
    monkeypatch.setattr(pl, "__version__", "0.1.0")
    with pytest.raises(ValueError, match=r"lacks the state for \['total'\]"):
        Engine.load(tmp_path / "state", query)


def test_a_lag_of_a_window_by_time_needs_history(tmp_path):
    rows = pl.select(t=pl.int_range(40) // 2, x=pl.int_range(40) * 1.5)
    mean = pl.col("x").rolling_mean_by("t", "3i")
    engine = Engine(mean, rows.schema, time="t")
    engine.warm_up(rows[:20])
    engine.save(tmp_path / "state")
    with pytest.raises(ValueError, match="give `history`"):
        Engine.load(tmp_path / "state", mean.shift())
    engine = Engine.load(tmp_path / "state", mean.shift(), history=rows[:20])
    found = pl.concat([engine.push(rows[20:]), engine.flush()])
    assert_same_bits(found, rows.with_columns(mean.shift())[20:])


@pytest.mark.parametrize("start", [0, 60])
def test_a_new_cumulative_age_or_index_counts_from_the_start_of_its_history(start, tmp_path):
    old = [x.rolling_mean(6, min_samples=1).over("s"), topn(x).cumage(3).over("s").alias("kept")]
    added = [topn(n).cumage(2).over("s").alias("age"), topn(n).cumindex(2).over("s").alias("index")]
    engine = Engine(old, FEED.schema)
    engine.warm_up(FEED[:CUT])
    engine.save(tmp_path / "state")
    engine = Engine.load(tmp_path / "state", old + added, history=FEED[start:CUT])
    first = engine.push(FEED[CUT:200])
    engine.save(tmp_path / "state")
    found = pl.concat([first, Engine.load(tmp_path / "state", old + added).push(FEED[200:])])
    assert_same_bits(found.select("age", "index"), FEED[start:].select(added)[CUT - start :])
    assert_same_bits(found.select("kept"), FEED.select(old[1])[CUT:])
