"""The parts of a query that Polars itself evaluates, so that no bit depends on the batch."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from polars_topn import _tree
from polars_topn._live.schemas import cast_without_loss
from polars_topn._methods import topn
from polars_topn._tree import Term

_DIVISIONS = frozenset(("TrueDivide", "Divide", "RustDivide", "FloorDivide", "Modulus"))
_QUOTED_PLACEHOLDER = re.compile(r"""(?<=['"])_\d+(?=['"])""")
_EVERY_ROW = 2**62


def placeholder(place: int) -> str:
    return f"_{place}"


def _minds_scalars(term: Term) -> bool:
    """Whether Polars goes another way with a column of one row, which it takes for a scalar."""
    if term.name in ("Plus", "Minus"):
        return any(inner.name == "Literal" and inner.options["value"] == 0 for inner in term.inputs)
    return term.name in _DIVISIONS or term.name.endswith(".Slice")


@dataclass
class InPolars:
    """Evaluates a term of placeholder columns."""

    expr: pl.Expr
    # Each placeholder, with the name that the user knows it by.
    names: dict[str, str]
    dtype: pl.DataType
    # If so, a single row, or section, is evaluated beside a copy of itself.
    minds_scalars: bool
    # The placeholder for the time, if the term is a cross-section.
    time: str | None

    @classmethod
    def of(
        cls, term: Term, dtype: pl.DataType, names: dict[str, str], time: str | None
    ) -> InPolars:
        minds_scalars = any(map(_minds_scalars, term.walk()))
        return cls(term.to_expr().alias("result"), names, dtype, minds_scalars, time)

    def __call__(self, columns: list[pl.Series], rows: int) -> pl.Series:
        named = dict(zip(self.names, columns, strict=True))
        times = None if self.time is None else named[self.time]
        if self.minds_scalars and (rows == 1 if times is None else times[0] == times[-1]):
            copies = named if times is None else named | {str(self.time): times.clear(rows)}
            named = {name: pl.concat([named[name], copies[name]]) for name in named}
        frame = pl.DataFrame([column.rechunk().alias(name) for name, column in named.items()])
        try:
            result = frame.select(self.expr).to_series()
        except pl.exceptions.PolarsError as error:
            message = _QUOTED_PLACEHOLDER.sub(
                lambda name: self.names.get(name[0], name[0]), str(error)
            )
            raise type(error)(message) from error.__cause__
        if len(result) != frame.height:
            raise pl.exceptions.ShapeError(
                f"`{self.expr}` gave {len(result)} rows for {frame.height}; "
                "an element-wise function must give one value for each row"
            )
        return cast_without_loss(result.head(rows), self.dtype)


def with_exact_sums(term: Term, schema: pl.Schema) -> Term:
    """Float sums, means and variances as TopN statistics of every row.

    Polars adds in an order that depends on how a batch is laid out; these never vary.
    """
    if term.name in ("Eval", "StructEval"):
        return term.with_inputs([with_exact_sums(term.inputs[0], schema), *term.inputs[1:]])
    term = term.with_inputs([with_exact_sums(inner, schema) for inner in term.inputs])
    statistic = {"Agg.Sum": "sum", "Agg.Mean": "avg", "Agg.Var": "var", "Agg.Std": "std"}.get(
        term.name
    )
    if statistic is None:
        return term
    given, result = dtype_of(term.inputs[0], schema), dtype_of(term, schema)
    if not result.is_float() or not (given.is_numeric() or given == pl.Boolean):
        return term
    ddof = term.options["value"][1] if statistic in ("var", "std") else 1
    if ddof > 1:
        return term
    exact = getattr(topn("a"), statistic + "p" * (ddof == 0))(pl.lit(0), _EVERY_ROW)
    exact = exact.fill_null(0) if statistic == "sum" else exact
    return _tree.read(exact.cast(result)).substitute({"a": term.inputs[0]})


def dtype_of(term: Term, schema: pl.Schema) -> pl.DataType:
    return pl.LazyFrame(schema=schema).select(term.to_expr()).collect_schema().dtypes()[0]


def true_dtype_of(term: Term, schema: pl.Schema) -> pl.DataType:
    """For a few operations, Polars announces another type than it gives."""
    announced = dtype_of(term, schema)
    if term.name == "Callback":
        return announced
    try:
        given = schema.to_frame().select(term.to_expr()).dtypes[0]
    except pl.exceptions.PolarsError:
        return announced
    if announced == pl.Unknown and given == pl.Boolean:
        # Polars 1.44 settles a float literal beside a Boolean only when it has rows.
        return pl.Float64()
    # With no rows to go by, a list may have lost the type of its items.
    return announced if given.is_nested() or given == pl.Null else given


def schema_of(dtypes: Sequence[pl.DataType]) -> pl.Schema:
    return pl.Schema({placeholder(place): dtype for place, dtype in enumerate(dtypes)})
