//! Finds by the first key alone, of any type, which rows can ever be chosen.

use std::cmp::Reverse;

use fearless_simd::Level;
use polars::prelude::*;

use super::keys;
use crate::select::{Contenders, Keys};
use crate::window::Groups;

/// The rows that are ever among the best `count` of their group, unless there are many.
pub fn find(
    key: &Series,
    ascending: bool,
    groups: Groups,
    count: usize,
    level: Level,
) -> PolarsResult<Option<Vec<usize>>> {
    let texts = match key.dtype() {
        DataType::String => key.str()?.as_binary(),
        DataType::Binary => key.binary()?.clone(),
        _ => {
            let numbers = keys::numbers(key)?;
            let keys = Keys::new(numbers.column()?, ascending, level);
            return Ok(Contenders::of_numbers(groups, count, &keys));
        }
    };
    let texts = texts.rechunk();
    let texts = texts.downcast_as_array();
    let (views, validity) = (&texts.views()[..], texts.validity());
    let is_valid = |row| validity.is_none_or(|validity| validity.get_bit(row));
    Ok(if texts.data_buffers().is_empty() {
        let flip = if ascending { 0 } else { u128::MAX };
        let key = |row| keys::of_short_text(&views[row]) ^ flip;
        Contenders::find(groups, count, |row| is_valid(row).then(|| key(row)))
    } else if ascending {
        Contenders::find(groups, count, |row| is_valid(row).then(|| texts.value(row)))
    } else {
        Contenders::find(groups, count, |row| is_valid(row).then(|| Reverse(texts.value(row))))
    })
}
