//! NaN and infinities are kept out of the totals and counted, so they leave no trace.

use super::moment::Moment;
use super::tile::Operands;
use crate::column::Id;
use crate::operand::{NULL, is_null};
use crate::select::Moves;

/// How many chosen rows are of each kind.
#[derive(Clone, Copy, Default)]
struct Tally {
    values: i32,
    /// Rows whose term is NaN or positive infinity, and NaN or negative infinity.
    up: i32,
    down: i32,
    bad_weights: i32,
}

impl Tally {
    #[inline(always)]
    fn add(&mut self, operands: Operands, id: Id, sign: i32) {
        let (x, y) = (operands.x.float(id), operands.y.map_or(1.0, |y| y.float(id)));
        let sign = if is_null(x) | is_null(y) { 0 } else { sign };
        self.values += sign;
        if !(x.is_finite() & y.is_finite()) & (sign != 0) {
            let term = x * y;
            self.up += sign * i32::from(term != f64::NEG_INFINITY);
            self.down += sign * i32::from(term != f64::INFINITY);
            self.bad_weights += sign * i32::from(!y.is_finite());
        }
    }
}

/// Overwrites the result of each step at which such a value is chosen. `weight_sums` has the
/// sum of the finite weights at each step, for `Moment::Wavg`.
pub fn overrule(
    moment: Moment,
    moves: &Moves,
    operands: Operands,
    weight_sums: &[f64],
    results: &mut [f64],
) {
    let mut tally = Tally::default();
    for (step, ((entering, leaving), result)) in moves.iter().zip(results).enumerate() {
        tally.add(operands, entering, 1);
        tally.add(operands, leaving, -1);
        let sum = match (tally.up > 0, tally.down > 0) {
            (false, false) => continue,
            (true, false) => f64::INFINITY,
            (false, true) => f64::NEG_INFINITY,
            (true, true) => f64::NAN,
        };
        *result = match moment {
            _ if tally.values < moment.fewest_values() as i32 => NULL,
            Moment::Sum | Moment::Avg | Moment::Wsum => sum,
            Moment::Wavg if tally.bad_weights > 0 => f64::NAN,
            Moment::Wavg if weight_sums[step] == 0.0 => NULL,
            Moment::Wavg if weight_sums[step] < 0.0 && !sum.is_nan() => -sum,
            Moment::Wavg => sum,
            _ => f64::NAN,
        };
    }
}
