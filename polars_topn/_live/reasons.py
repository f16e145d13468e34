"""Refusals: why each of Polars' other operations cannot run live, and what to use instead."""

from __future__ import annotations

from typing import NoReturn

from polars_topn._tree import Term

_SECTION = "a cross-section: give `time=` and write `.over(time)`"
_WHOLE_COLUMN = (
    "it needs the whole column, future rows included; use a rolling or cumulative form, or "
    + _SECTION
)
RANDOM = "its result is random; make it a column of the feed, or use `hash`"

_BY_REASON = {
    _WHOLE_COLUMN: """ApproxQuantile ArgSort FillNullWithStrategy.Max FillNullWithStrategy.Mean
        FillNullWithStrategy.Min Gather QCut Rank Reverse SearchSorted Sort SortBy
        StringExpr.ConcatVertical""",
    f"it needs future rows; use `forward_fill`, or {_SECTION}": """FillNullWithStrategy.Backward
        Interpolate InterpolateBy""",
    f"it needs future rows; compare with `shift` or `rolling_max`, or use {_SECTION}": """PeakMax
        PeakMin""",
    f"it needs future rows; use `is_first_distinct`, or {_SECTION}": """Boolean.IsDuplicated
        Boolean.IsLastDistinct Boolean.IsUnique""",
    f"it changes the number of rows; `filter` the frame, or aggregate it in {_SECTION}": """Append
        ArgUnique ArgWhere ArrayExpr.Explode Categorical.GetCategories DropNans DropNulls Explode
        ExtendConstant Filter GatherEvery Hist Mode RLE Slice TopK TopKBy Unique UniqueCounts
        ValueCounts""",
    "it may move values between rows; use `pl.concat_arr`": "Reshape",
    "it makes a column of its own length; use `pl.lit`": "Repeat",
    "it makes a column of its own length; use its plural, which gives each row a list": """
        Range.DateRange Range.DatetimeRange Range.LinearSpace Range.TimeRange""",
    "it gives one value for the whole column; write its type's limit with `pl.lit`": """LowerBound
        UpperBound""",
    RANDOM: "ListExpr.Sample Random",
    "it evaluates each window afresh; use `rolling_sum_by` or another `rolling_*_by`, or "
    "`list.eval` on `topn.tmvalues`": "Rolling",
    "it calls Python on windows that Polars cuts; use `map_elements` on `topn.mvalues` with "
    "`top=None`": "RollingExpr.Map",
    "it evaluates all earlier rows afresh for each row; use `cum_sum` or another cumulative "
    "method": "Eval",
    "its function may look at other rows; use `pl.sum_horizontal`, or `pl.map_batches` with "
    "`is_elementwise=True`": """CumFoldHorizontal CumReduceHorizontal FoldHorizontal
        ReduceHorizontal""",
    "only Polars can see what it stands for; call the function yourself": "PipeWithDtype",
}
_REASONS = {name: reason for reason, names in _BY_REASON.items() for name in names.split()}


def refuse(what: object, reason: str) -> NoReturn:
    text = str(what)
    text = text if len(text) < 300 else f"{text[:150]} ... {text[-150:]}"
    raise ValueError(f"`{text}` cannot run live: {reason}")


def why_not(term: Term) -> str:
    """For an operation that is neither row-wise nor one of the engine's."""
    unknown = (
        f"`{term.name}` is not known to work row by row; see the list in the docs on streaming"
    )
    return _REASONS.get(term.name, _WHOLE_COLUMN if term.is_scalar else unknown)
