"""Which operations look at one row only. Anything that is not listed is refused."""

from __future__ import annotations

import polars as pl

from polars_topn import _tree
from polars_topn._live import options, reasons
from polars_topn._tree import Term

_MEMBERS = {
    "": """Abs Alias And AsList AsStruct Atan2 Bin Cast Ceil Clip Coalesce CumSumHorizontal Cut
        Divide Eq EqValidity Erf Erfc Exp Extension Field FillNull Floor FloorDivide Gt GtEq Hash
        KeepName Literal Log Log1p LogicalAnd LogicalOr Lt LtEq MapExpr MaxHorizontal MeanHorizontal
        MinHorizontal Minus Modulus Multiply Negate NotEq NotEqValidity Or Plus Reinterpret
        RenameAlias RepeatBy Replace ReplaceStrict Round RoundSF RustDivide SetSortedFlag Sign
        StructEval SumHorizontal Ternary ToPhysical TrueDivide Truncate TruncDivide XLogY Xor""",
    "ArrayExpr.": """ArgMax ArgMin Concat Contains CountMatches Dot Get Join Length Max Mean Median
        Min Shift Slice Sort Std Sum ToList ToStruct Var""",
    "BinaryExpr.": """Base64Decode Base64Encode Contains EndsWith Find FindMany Get Head HexDecode
        HexEncode Reinterpret Size Slice StartsWith Tail""",
    "Bitwise.": "CountOnes CountZeros LeadingOnes LeadingZeros TrailingOnes TrailingZeros",
    "Boolean.": """AllHorizontal AnyHorizontal IsBetween IsClose IsFinite IsIn IsInfinite IsNan
        IsNotNan IsNotNull IsNull Not""",
    "Business.": "AddBusinessDay BusinessDayCount IsBusinessDay",
    "Categorical.": "EndsWith LenBytes LenChars Physical Slice StartsWith To",
    "FillNullWithStrategy.": "One Zero",
    "ListExpr.": """ArgMax ArgMin Concat Contains CountMatches Diff DropNulls Gather GatherEvery Get
        Join Length Max Mean Median Min SetOperation Shift Slice Sort Std Sum ToArray ToMap
        ToStruct Var""",
    "Pow.": "Cbrt Generic Sqrt",
    "Range.": "DateRanges DatetimeRanges IntRanges LinearSpaces TimeRanges",
    "StringExpr.": """Base64Decode Base64Encode ConcatHorizontal Contains ContainsAny CountMatches
        EndsWith EscapeRegex Extract ExtractAll ExtractGroups ExtractMany Find FindMany Format
        FromCodePoint Head HexDecode HexEncode JsonDecode JsonPathMatch LenBytes LenChars Lowercase
        Normalize PadEnd PadStart Replace ReplaceMany Reverse Slice Split SplitExact SplitN
        SplitRegex StartsWith StripChars StripCharsEnd StripCharsStart StripPrefix StripSuffix
        Strptime Tail Titlecase ToDecimal ToInteger Uppercase ZFill""",
    "StructExpr.": """Drop FieldByName JsonEncode MapFieldNames PrefixFields RenameFields
        SuffixFields""",
    "TemporalExpr.": """BaseUtcOffset CastTimeUnit Century Combine ConvertTimeZone DSTOffset Date
        DateDiff Datetime DatetimeFunction Day DaysInMonth Duration Hour IsLeapYear IsoYear
        Microsecond Millennium Millisecond Minute Month MonthEnd MonthStart Nanosecond OffsetBy
        OrdinalDay Quarter Replace ReplaceTimeZone Round Second Time TimeStamp ToString TotalDays
        TotalHours TotalMicroseconds TotalMilliseconds TotalMinutes TotalNanoseconds TotalSeconds
        Truncate Week WeekDay WithTimeUnit Year""",
    "Trigonometry.": """ArcCos ArcCosh ArcSin ArcSinh ArcTan ArcTanh Cos Cosh Cot Degrees Radians
        Sin Sinh Tan Tanh""",
}
_NAMES = frozenset(family + name for family, names in _MEMBERS.items() for name in names.split())

# Polars reads a whole column as the set, or the table, of these.
_TAKE_A_SET = frozenset(
    """BinaryExpr.FindMany Replace ReplaceStrict StringExpr.ContainsAny StringExpr.ExtractMany
    StringExpr.FindMany StringExpr.ReplaceMany""".split()
)
_GUESSES = "it would guess the format anew for each batch; give the format"


def objection(term: Term) -> str | None:
    """Why the operation, its inputs aside, is not row-wise; or None if it is."""
    if term.copies_a_type:
        return "it takes a type from another column; name the type"
    if term.name in ("Callback", "Plugin"):
        if term.options["row_wise"]:
            return options.objection(term)
        return "it may look at other rows; use `map_elements`, or say `is_elementwise=True`"
    if term.name == "Eval" and "Cumulative" not in term.settings["variant"]:
        return options.objection(term) or random_objection(term)
    if term.name == "Bin" and "Breaks" not in term.options:
        return "it finds its bins from the whole column; give the breaks"
    if _guesses_format(term):
        return _GUESSES
    if term.name in _TAKE_A_SET and any(inner.reads_frame for inner in term.inputs[1:3]):
        return "it reads a whole column as its table; give literal values"
    if term.name in _NAMES:
        return options.objection(term)
    return reasons.why_not(term)


def is_row_wise(term: Term) -> bool:
    """Whether all that reads the frame in it is row-wise."""
    parts = (part for part in term.walk() if part.reads_frame and part.name != "Column")
    return not any(map(objection, parts))


def random_objection(term: Term) -> str | None:
    """Why a term that Polars evaluates whole might give two results for the same rows."""
    for inner in term.walk():
        if inner.name in ("Random", "ListExpr.Sample") or inner.options.get("method") == "Random":
            return reasons.RANDOM
        if _guesses_format(inner):
            return _GUESSES
    return None


def with_tables_as_lists(term: Term) -> Term:
    """A set or table that is a literal column, such as `pl.Series([1, 2])`, as one list."""
    if term.name not in _TAKE_A_SET and term.name != "Boolean.IsIn":
        return term
    inputs = list(term.inputs)
    for place, table in enumerate(inputs[1:3], start=1):
        if not table.reads_frame and len(table.value) != 1 and table.value.dtype != pl.List:
            inputs[place] = _tree.read(pl.col("a").implode()).with_inputs([table])
    return term.with_inputs(inputs)


def _guesses_format(term: Term) -> bool:
    if term.name != "StringExpr.Strptime" or term.options["format"] is not None:
        return False
    return any(inner.name in ("Column", "Element", "Field") for inner in term.inputs[0].walk())
