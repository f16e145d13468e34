//! The short way to extremes and ages, where no more than one row is ever chosen.

use crate::column::{NO_ROW, Validity};
use crate::operand::NULL_BITS;
use crate::select::Stretch;

/// Writes the chosen row at each step, or null if there is none that is valid. Gives up at the
/// first step with more rows than one.
pub fn find_rows(stretch: Stretch, validity: Option<Validity>, by_step: &mut Vec<u64>) -> bool {
    by_step.resize(stretch.moves.steps(), NULL_BITS);
    let (mut count, mut sole, ids) = (0, NO_ROW, 1..=stretch.rows.count());
    for ((entering, leaving), slot) in stretch.moves.iter().zip(by_step) {
        count += i32::from(entering != NO_ROW) - i32::from(leaving != NO_ROW);
        if count > 1 {
            return false;
        }
        sole ^= entering ^ leaving;
        // Between results, `sole` may be no id at all.
        let row = ids.contains(&(sole as usize)).then(|| stretch.rows.row(sole));
        let row = row.filter(|&row| validity.is_none_or(|validity| validity.is_valid(row)));
        *slot = row.map_or(NULL_BITS, |row| row as u64);
    }
    true
}
