//! Messages for faults in the data.

use polars::prelude::*;

use super::spec::Role;
use crate::select::MOST_ROWS_IN_PLAY;

const KEEP_EQUAL_TIMES: &str = "order the rows with `over(..., order_by=time)` or `sort(..., maintain_order=True)`; \
    a plain `sort` shuffles equal times and changes results";

pub fn null_time(time: &str, position: u64) -> PolarsError {
    polars_err!(ComputeError: "{} is null at position {position} of its group; drop or fill such rows, then {KEEP_EQUAL_TIMES}", Role::Time.describe(time))
}

pub fn time_steps_back(
    time: &str,
    position: u64,
    before: &AnyValue,
    after: &AnyValue,
) -> PolarsError {
    polars_err!(
        ComputeError: "{} steps back at position {position} of its group, from {before} to {after}; {KEEP_EQUAL_TIMES}",
        Role::Time.describe(time)
    )
}

pub fn bad_weight(weight: &str, position: u64, value: &AnyValue) -> PolarsError {
    polars_err!(
        ComputeError: "{} is {value} at position {position} of its group, but weights must be finite and not negative; make it null to skip the row",
        Role::Weight.describe(weight)
    )
}

/// `place` says which result it is.
pub fn sum_overflow(values: &str, place: &str) -> PolarsError {
    polars_err!(
        ComputeError: "overflow: the sum of {} {place} does not fit its type; cast the column to a wider type, such as Int128 or Float64",
        Role::Value.describe(values)
    )
}

pub fn window_too_large() -> PolarsError {
    polars_err!(ComputeError: "over {MOST_ROWS_IN_PLAY} rows would have to be ranked at once; use a shorter `window`, a count for `top`, or smaller groups")
}

pub fn past_the_index() -> PolarsError {
    polars_err!(ComputeError: "a position would not fit in 32 bits; work on fewer rows at a time")
}

pub fn lists_too_large(items: u64, most: u64) -> PolarsError {
    polars_err!(
        ComputeError: "the lists would hold {items} items, but at most {most} fit here; use a smaller `top`, a built-in statistic, \
        or `polars_topn.stream`, which works in batches"
    )
}
