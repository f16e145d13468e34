"""Every option that we know of Polars' operators. An operator with any other is refused."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from polars_topn._tree import Term

_SORT = "descending nulls_last limit maintain_order multithreaded"
_WINDOW = "window_size min_samples weights center"
_MANY = "ascii_case_insensitive overlapping leftmost"
_TOTALS = "Days Hours Microseconds Milliseconds Minutes Nanoseconds Seconds".split()

# Options that Polars gives without names take the first names here. An operator that is not
# listed has no option.
_BY_FAMILY = {
    "": {
        "Alias": "name",
        "Bin": "method labels include_intervals",
        "Callback": "function flags check_lengths",
        "Cast": "mode dtype",
        "Clip": "has_min has_max",
        "Column": "name",
        "CumCount CumMax CumMin CumProd CumSum": "reverse",
        "Cut": "breaks labels left_closed include_breaks",
        "Diff": "null_behavior",
        "Eval StructEval": "variant",
        "EwmMean EwmStd EwmSum EwmVar": "alpha adjust bias min_samples ignore_nulls",
        "EwmMeanBy EwmSumBy": "half_life",
        "Explode": "empty_as_null keep_nulls",
        "Extension": "method",
        "Field": "names",
        "FillNullWithStrategy.Forward": "limit",
        "Hash": "seed",
        "Kurtosis": "fisher bias",
        "Literal Series": "value",
        "MapExpr": "method",
        "CumSumHorizontal MeanHorizontal SumHorizontal": "ignore_nulls",
        "Over": f"mapping may_reorder {_SORT}",
        "Plugin": "symbol kwargs lib flags check_lengths is_deterministic",
        "Quantile": "method",
        "Rank": "method descending seed",
        "Reinterpret": "signed dtype",
        "RenameAlias": "function",
        "ReplaceStrict": "return_dtype",
        "RollingExprBy": "function_by window_size min_samples closed_window ddof prob method seed",
        "Round": "decimals mode",
        "RoundSF": "digits",
        "RowEncode": "variant output encode_nulls propagate_nulls",
        "SetSortedFlag": "descending nulls_last",
        "Skew": "bias",
        "Sort": _SORT,
        "Truncate": "decimals",
        "XLogY": "base",
    },
    "Agg.": {
        "Count": "include_nulls",
        "Implode": "maintain_order",
        "Max Min": "propagate_nans",
        "Std Var": "ddof",
    },
    "ArrayExpr.": {
        "Contains": "nulls_equal",
        "Get": "null_on_oob",
        "Join": "ignore_nulls",
        "Slice": "offset length",
        "Sort": _SORT,
        "Std Var": "ddof",
        "ToStruct": "fields",
    },
    "BinaryExpr.": {
        "Base64Decode HexDecode": "strict",
        "FindMany": _MANY,
        "Get": "null_on_oob",
        "Reinterpret": "dtype little_endian",
    },
    "Boolean.": {
        "IsBetween": "closed",
        "IsClose": "abs_tol rel_tol nans_equal",
        "IsIn": "nulls_equal",
    },
    "Business.": {
        "AddBusinessDay": "week_mask roll",
        "BusinessDayCount IsBusinessDay": "week_mask",
    },
    "Categorical.": {"EndsWith StartsWith": "text", "Slice": "offset length", "To": "dtype strict"},
    "ListExpr.": {
        "Contains": "nulls_equal",
        "Diff": "n null_behavior",
        "Gather Get": "null_on_oob",
        "Join": "ignore_nulls",
        "SetOperation": "operation",
        "Sort": _SORT,
        "Std Var": "ddof",
        "ToArray": "width",
        "ToStruct": "fields",
    },
    "Range.": {
        "DateRanges": "interval closed arg_type",
        "DatetimeRanges": "interval closed time_unit time_zone arg_type",
        "IntRange": "step dtype",
        "IntRanges": "dtype",
        "LinearSpaces": "closed array_width",
        "TimeRanges": "interval closed",
    },
    "RollingExpr.": {
        "CorrCov": f"{_WINDOW} ddof is_corr",
        "Kurtosis": f"{_WINDOW} fisher bias",
        "Max Mean Min Sum": _WINDOW,
        "Quantile": f"{_WINDOW} prob method",
        "Rank": f"{_WINDOW} method seed",
        "Skew": f"{_WINDOW} bias",
        "Std Var": f"{_WINDOW} ddof",
    },
    "StringExpr.": {
        "Base64Decode HexDecode": "strict",
        "ConcatHorizontal": "delimiter ignore_nulls",
        "Contains Find": "literal strict",
        "ContainsAny ExtractMany FindMany ReplaceMany": _MANY,
        "CountMatches": "literal",
        "Extract": "group_index",
        "ExtractGroups": "dtype pat",
        "Format": "format insertions specs",
        "JsonDecode": "dtype",
        "Normalize": "form",
        "PadEnd PadStart": "fill_char",
        "Replace": "n literal",
        "Split": "inclusive",
        "SplitExact": "n inclusive",
        "SplitN": "n",
        "SplitRegex": "inclusive strict",
        "Strptime": "dtype format strict exact cache",
        "ToDecimal": "scale",
        "ToInteger": "dtype strict",
    },
    "StructExpr.": {
        "Drop": "names strict",
        "FieldByName": "name",
        "MapFieldNames": "function",
        "PrefixFields SuffixFields": "text",
        "RenameFields": "names",
    },
    "TemporalExpr.": {
        "CastTimeUnit Combine Duration TimeStamp WithTimeUnit": "time_unit",
        "ConvertTimeZone": "time_zone",
        "DateDiff": "unit",
        "DatetimeFunction": "time_unit time_zone",
        "ReplaceTimeZone": "time_zone non_existent",
        "ToString": "format",
        " ".join(f"Total{unit}" for unit in _TOTALS): "fractional",
    },
}
_KNOWN = {
    family + operator: names.split()
    for family, members in _BY_FAMILY.items()
    for operators, names in members.items()
    for operator in operators.split()
}

_ENDS = ["Both", "Left", "Right", "None"]
_BY_TIME = "Max Mean Min Quantile Rank Std Sum Var".split()
_RANKS = ["Average", "Min", "Max", "Dense", "Random"]
_QUANTILES = ["Nearest", "Lower", "Higher", "Midpoint", "Linear", "Equiprobable"]
_DIRECTIONS = [
    {"Ordered": {"descending": [descending], "nulls_last": [nulls_last]}}
    for descending in (False, True)
    for nulls_last in (False, True)
]
# The values that we know, where the engine and not Polars acts on an option.
_VALUES: dict[tuple[str, str], list[Any]] = {
    ("Boolean.IsBetween", "closed"): _ENDS,
    ("Cast", "mode"): ["Strict", "NonStrict", "Overflowing"],
    ("Diff", "null_behavior"): ["Ignore", "Drop"],
    ("Eval", "variant"): [
        *("List", "ListAgg", "ArrayAgg"),
        *({"Array": {"as_list": as_list}} for as_list in (False, True)),
    ],
    ("MapExpr", "method"): ["ContainsKey", "Entries", "Get", "Keys", "Length", "Values"],
    ("Over", "limit"): [None],
    ("Over", "mapping"): ["GroupsToRows", "Explode", "Join"],
    ("Over", "may_reorder"): [False],
    ("Quantile", "method"): _QUANTILES,
    ("Rank", "method"): [*_RANKS, "Ordinal"],
    ("RollingExpr.Quantile", "method"): _QUANTILES,
    ("RollingExpr.Rank", "method"): _RANKS,
    ("RollingExprBy", "closed_window"): _ENDS,
    ("RollingExprBy", "function_by"): [f"{name}By" for name in _BY_TIME],
    ("RollingExprBy", "method"): _QUANTILES + _RANKS,
    ("RowEncode", "encode_nulls"): [None],
    ("RowEncode", "output"): ["AlwaysBinaryOffset"],
    ("RowEncode", "propagate_nulls"): [False],
    ("RowEncode", "variant"): _DIRECTIONS,
    ("Sort", "limit"): [None],
    ("StructEval", "variant"): ["WithFields", "Select"],
}
_COUNTS = frozenset(("ddof", "limit", "min_samples", "window_size"))
_DURATION = {"months", "weeks", "days", "nsecs", "negative", "parsed_int"}


def named(term: Term) -> Mapping[str, Any]:
    """All the options of the operation, each under its name."""
    settings, names = dict(term.settings), _KNOWN.get(term.name)
    if "value" not in settings or not names:
        return settings
    value = settings.pop("value")
    free = [name for name in names if name not in settings]
    values = value if len(free) > 1 and isinstance(value, list) else [value]
    free += [f"option {place + 1}" for place in range(len(free), len(values))]
    return settings | dict(zip(free, values, strict=False))


def objection(term: Term) -> str | None:
    """Why the operation, its inputs aside, may not mean what we take it to; or None."""
    if term.name == "TopN":
        return None
    for name, value in named(term).items():
        is_known = name in _KNOWN.get(term.name, ())
        is_known &= value in _VALUES.get((term.name, name), [value])
        if name == "half_life" or (term.name, name) == ("RollingExprBy", "window_size"):
            is_known &= isinstance(value, dict) and value.keys() == _DURATION
        elif name in _COUNTS:
            is_known &= isinstance(value, int | None)
        if not is_known:
            return (
                f"`{term.name}` has the option `{name}={value!r}`, which this release of "
                "polars-topn does not know; leave it out, or upgrade polars-topn"
            )
    if term.name == "Over" and term.over.order and term.inputs[-1].name == "RowEncode":
        return objection(term.inputs[-1])
    return None
