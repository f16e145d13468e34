"""The descriptions of the parameters, written once and added to each method's docstring."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T", bound=type)

_DESCRIPTIONS = {
    "time": "An integer, Date, Datetime, Time or Duration column that never steps back.",
    "other": "The second column. A row counts only where both columns have a value.",
    "by": "The key that ranks the rows. A row whose key is null or NaN is never chosen.",
    "top": "An integer is a count of rows. A float between 0 and 1 is a share of the candidates.",
    "percent": "From 0 to 100.",
    "interpolation": "What to give when the percentile falls between two values.",
    "stats": "The struct's fields: any statistic but percentile; min, max, first, last, count.",
    "biased": "If False, correct for the size of the sample.",
    "ascending": "If False, the largest keys win.",
    "ties": 'Which equal keys are chosen at the cut. "all" can choose more than `top`.',
    "min_samples": "A window with fewer candidates than this gives null.",
    "weight": "Makes `top` a share of the candidates' total of this column.",
}


def describe_parameters(**descriptions: str) -> Callable[[T], T]:
    """A class decorator; its arguments describe the parameters particular to that class."""
    descriptions |= _DESCRIPTIONS

    def decorate(methods: T) -> T:
        for method in vars(methods).values():
            if callable(method) and "Examples\n" in (method.__doc__ or ""):
                summary, examples = method.__doc__.split("Examples\n")
                names = [name for name in method.__annotations__ if name != "return"]
                lines = ["Parameters", "----------"]
                lines += [line for name in names for line in (name, f"    {descriptions[name]}")]
                newline = summary[summary.rindex("\n") :]
                method.__doc__ = f"{summary}{newline.join(lines)}\n{newline}Examples\n{examples}"
        return methods

    return decorate
