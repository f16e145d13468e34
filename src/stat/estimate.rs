//! The fast way to a moment: pairs of floats, with a proof for each result that it is right.
//!
//! Each term is cut into two parts on fixed grids, so that running totals of the parts are exact
//! and a row that leaves takes away just what it brought. A bound on the bits below the second grid
//! is carried through the formula. Where all values within the bound round alike, that is the
//! rounding of the exact quantity (Ziv, 1991). Other steps are marked [`DOUBT`].

use fearless_simd::{Level, dispatch, prelude::*};

use super::arithmetic::{Arithmetic, Rounded};
use super::moment::{Moment, specialise};
use super::tile::{Operands, STEPS_PER_TILE, Side, Tile, tiles};
use crate::operand::{Operand, leading_bit, power_of_two};
use crate::select::Moves;
use crate::simd::{fuses, load, running_total, store};

/// The NaN that marks a result which needs exact arithmetic.
pub const DOUBT: f64 = f64::from_bits(0x7FFA_0000_0000_0000);

/// Within this many powers of two of 1, no fourth power overflows or loses bits to underflow.
const SAFE_EXPONENTS: std::ops::Range<i32> = -100..100;

/// The relative error of one rounding.
const ROUNDING: f64 = f64::EPSILON / 2.0;

/// Writes the result of every step, or returns false if these operands are out of reach.
pub fn run(
    level: Level,
    moment: Moment,
    moves: &Moves,
    operands: Operands,
    tile: &mut Tile,
    results: &mut [f64],
) -> bool {
    let frame = |operand| Frame::of(operand, moment.is_central());
    let (Some(x), Some(y)) = (frame(operands.x), frame(operands.y.unwrap_or(operands.x))) else {
        return false;
    };
    let headroom = moves.most_terms.next_power_of_two().max(4) as f64;
    let layout = Layout { frames: [x, y], headroom };
    dispatch!(level, simd => specialise!(moment => fold(simd, moment, layout, moves, operands, tile, results)))
}

#[inline(always)]
fn fold<S: Simd>(
    simd: S,
    moment: Moment,
    layout: Layout,
    moves: &Moves,
    operands: Operands,
    tile: &mut Tile,
    results: &mut [f64],
) -> bool {
    if !fuses::<S>() && !matches!(moment, Moment::Sum | Moment::Avg) {
        return false;
    }
    let zero = S::f64s::splat(simd, 0.0);
    let (mut counted, mut totals) = (zero, [[zero; 2]; 5]);
    let mut halfway = [[0.0; STEPS_PER_TILE]; 4];
    for steps in tiles(moves) {
        tile.gather(moves, steps.clone(), operands);
        // Three short loops run faster than one, whose long chain would fill the scheduler.
        let [counts, a, b, c] = &mut halfway;
        let vectors = (0..steps.len()).step_by(S::f64s::LEN);
        for step in vectors.clone() {
            let [entering, leaving] = tile.sides(simd, step, moment.is_paired());
            store(
                running_total(simd, entering.count() - leaving.count(), &mut counted),
                counts,
                step,
            );
        }
        for step in vectors.clone() {
            let (sides, n) = (tile.sides(simd, step, moment.is_paired()), load(simd, counts, step));
            let mut estimates = Estimates { layout, sides, n, totals: &mut totals, next_total: 0 };
            let quantities = moment.quantities(&mut estimates);
            Estimate::round(quantities[0], n, a, step);
            Estimate::round(quantities[1], n, b, step);
            Estimate::round(quantities[2], n, c, step);
        }
        for step in vectors {
            let n: S::f64s = load(simd, counts, step);
            let [a, b, c]: [S::f64s; 3] =
                [load(simd, a, step), load(simd, b, step), load(simd, c, step)];
            let result = moment
                .finish::<S, false>(n, [Rounded::plain(a), Rounded::plain(b), Rounded::plain(c)]);
            let doubtful = (a + b + c).is_nan() & n.simd_ge(f64::from(moment.fewest_values()));
            store(
                doubtful.select(S::f64s::splat(simd, DOUBT), result),
                results,
                steps.start + step,
            );
        }
    }
    true
}

/// Where an operand's values lie.
#[derive(Clone, Copy)]
struct Frame {
    /// Subtracted from each value, which is exact.
    centre: f64,
    /// A power of two that exceeds every centred value.
    radius: f64,
    /// Every centred value is a multiple of this, unless it is zero.
    quantum: f64,
}

impl Frame {
    fn of(operand: &Operand, central: bool) -> Option<Self> {
        let extent = operand.extent;
        let nearest = extent.least.abs().min(extent.greatest.abs());
        // Floats within a factor of two of each other subtract exactly (Sterbenz's lemma).
        let centred = central
            && (extent.least > 0.0 || extent.greatest < 0.0)
            && extent.magnitude() <= 2.0 * nearest;
        let centre = if centred { extent.least / 2.0 + extent.greatest / 2.0 } else { 0.0 };
        let exponent =
            leading_bit((extent.greatest - centre).abs().max((extent.least - centre).abs())) + 1;
        (operand.wide.is_empty() && SAFE_EXPONENTS.contains(&exponent)).then(|| Self {
            centre,
            radius: power_of_two(exponent),
            quantum: if centred || extent.lowest_bit < -500 {
                0.0
            } else {
                power_of_two(extent.lowest_bit)
            },
        })
    }
}

#[derive(Clone, Copy)]
struct Layout {
    frames: [Frame; 2],
    /// A power of two that no total has more terms than.
    headroom: f64,
}

/// `high + low`, and bounds that are each to be multiplied by `n^degree`.
#[derive(Clone, Copy)]
struct Estimate<S: Simd> {
    high: S::f64s,
    /// Absent for counts and constants.
    low: Option<S::f64s>,
    degree: u32,
    most_high: f64,
    most_low: f64,
    most_error: f64,
}

impl<S: Simd> Estimate<S> {
    #[inline(always)]
    fn exact(high: S::f64s, degree: u32, most_high: f64) -> Self {
        Self { high, low: None, degree, most_high, most_low: 0.0, most_error: 0.0 }
    }

    /// Writes the rounded quantity, or NaN where the bound leaves that open.
    #[inline(always)]
    fn round(estimate: Option<Self>, n: S::f64s, into: &mut [f64], step: usize) {
        let Some(Self { high, low: Some(low), degree, most_low, most_error, .. }) = estimate else {
            return;
        };
        if degree == 1 && most_error == 0.0 {
            return store(high + low, into, step);
        }
        let mut margin = n * (1.001 * most_error + 2.0 * ROUNDING * most_low);
        for _ in 1..degree {
            margin *= n;
        }
        let (upper, lower) = (high + (low + margin), high + (low - margin));
        store(upper.simd_eq(lower).select(upper, S::f64s::splat(n.token(), f64::NAN)), into, step);
    }
}

struct Estimates<'a, S: Simd> {
    layout: Layout,
    sides: [Side<S>; 2],
    n: S::f64s,
    /// The running totals, in the order in which the formula asks for them.
    totals: &'a mut [[S::f64s; 2]; 5],
    next_total: usize,
}

impl<S: Simd> Estimates<'_, S> {
    /// One side's term in two parts. Adding a `magnet` rounds to its grid; the second stays in.
    #[inline(always)]
    fn term(&self, side: usize, powers: [usize; 2], magnets: [f64; 2]) -> [S::f64s; 2] {
        let [first, last] = [usize::from(powers[0] == 0), usize::from(powers[1] > 0)];
        let a = self.sides[side].value(first, self.layout.frames[first].centre);
        let b = self.sides[side].value(last, self.layout.frames[last].centre);
        let order = powers[0] + powers[1];
        if order == 1 {
            let high = (a + magnets[0]) - magnets[0];
            return [high, (a - high) + magnets[1]];
        }
        let square = a * a;
        let (left, right) = match order {
            2 => (a, b),
            3 => (square, a),
            _ => (square, square),
        };
        let high = left.mul_add_precise(right, magnets[0]) - magnets[0];
        let mut low = left.mul_sub_precise(right, high);
        if order > 2 {
            let square_error = a.mul_sub_precise(a, square);
            low = square_error.mul_add_precise(if order == 3 { a } else { square + square }, low);
        }
        [high, low + magnets[1]]
    }
}

impl<S: Simd> Arithmetic for Estimates<'_, S> {
    type Number = Estimate<S>;

    #[inline(always)]
    fn count(&mut self) -> Estimate<S> {
        Estimate::exact(self.n, 1, 1.0)
    }

    #[inline(always)]
    fn constant(&mut self, value: f64) -> Estimate<S> {
        Estimate::exact(S::f64s::splat(self.n.token(), value), 0, value.abs())
    }

    #[inline(always)]
    fn total(&mut self, x_power: usize, y_power: usize) -> Estimate<S> {
        let (Layout { frames, headroom }, powers) = (self.layout, [x_power, y_power]);
        let (mut most_high, mut quantum) = (1.0, 1.0);
        for factor in 0..x_power + y_power {
            let frame = frames[usize::from(factor >= x_power)];
            (most_high, quantum) = (most_high * frame.radius, quantum * frame.quantum);
        }
        // On each grid, the difference of any two totals has at most 53 bits.
        let coarse_grid = most_high * headroom * f64::EPSILON;
        let fine_grid = coarse_grid * headroom * f64::EPSILON;
        let magnets = [1.5 * headroom * most_high, 1.5 * headroom * coarse_grid];
        let (entering, leaving) = (self.term(0, powers, magnets), self.term(1, powers, magnets));
        let (simd, [high, low]) = (self.n.token(), &mut self.totals[self.next_total]);
        self.next_total += 1;
        Estimate {
            high: running_total(simd, entering[0] - leaving[0], high),
            low: Some(running_total(simd, entering[1] - leaving[1], low)),
            degree: 1,
            most_high,
            most_low: coarse_grid,
            most_error: if x_power + y_power <= 2 && quantum >= fine_grid {
                0.0
            } else {
                fine_grid
            },
        }
    }

    #[inline(always)]
    fn product(&mut self, a: Estimate<S>, b: Estimate<S>) -> Estimate<S> {
        let high = a.high * b.high;
        let mut low = a.high.mul_sub_precise(b.high, high);
        if let Some(a_low) = a.low {
            low = a_low.mul_add_precise(b.high, low);
        }
        if let Some(b_low) = b.low {
            low = a.high.mul_add_precise(b_low, low);
        }
        let most_high = a.most_high * b.most_high;
        let most_low = ROUNDING * most_high + a.most_low * b.most_high + a.most_high * b.most_low;
        let inherited = a.most_error * (b.most_high + b.most_low + b.most_error)
            + b.most_error * (a.most_high + a.most_low);
        let most_error = inherited + a.most_low * b.most_low + 2.0 * ROUNDING * most_low;
        Estimate {
            high,
            low: Some(low),
            degree: a.degree + b.degree,
            most_high,
            most_low,
            most_error,
        }
    }

    #[inline(always)]
    fn cross(&mut self, [a, b]: [Estimate<S>; 2], [c, d]: [Estimate<S>; 2]) -> Estimate<S> {
        let (left, right) = (self.product(a, b), self.product(c, d));
        // Knuth's two-sum recovers what the subtraction rounds away.
        let high = left.high - right.high;
        let taken = left.high - high;
        let mut low = (left.high - (high + taken)) + (taken - right.high);
        if let (Some(left), Some(right)) = (left.low, right.low) {
            low += left - right;
        }
        let most_high = left.most_high + right.most_high;
        let most_low = ROUNDING * most_high + left.most_low + right.most_low;
        let most_error = left.most_error + right.most_error + 2.0 * ROUNDING * most_low;
        Estimate { high, low: Some(low), degree: left.degree, most_high, most_low, most_error }
    }
}
