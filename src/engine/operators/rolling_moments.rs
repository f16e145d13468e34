//! Rolling variance, covariance and correlation.
//!
//! Sums about a centre are updated row by row, beside a bound on their error. When that passes
//! about 1e-12 of the variance, they are taken afresh about the window's mean. This takes a few
//! nanoseconds a row; the exact totals of the TopN statistics take a hundred times as long.

use serde::{Deserialize, Serialize};

use super::Rolling;
use super::per_key::Step;
use super::ring::Ring;
use crate::column::Number;
use crate::operand::{NULL, is_null};

/// The error may reach this many roundings of the result, or eight for each row of a long window.
const ROUNDINGS: usize = 1 << 13;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Comoment {
    Variance,
    Covariance,
    Correlation,
}

#[derive(Clone)]
pub struct Moments<const COLUMNS: usize> {
    pub window: Rolling,
    pub ddof: u8,
    pub result: Comoment,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Side {
    centre: f64,
    sum: f64,
    squares: f64,
    /// Times 2^-53, about the most that `squares` can be off.
    drift: f64,
    /// The latest value, and how many values in a row have equalled it.
    latest: f64,
    repeats: u64,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(bound(serialize = "[f64; N]: Serialize, [Side; N]: Serialize"))]
#[serde(bound(deserialize = "[f64; N]: Deserialize<'de>, [Side; N]: Deserialize<'de>"))]
pub struct Sums<const N: usize> {
    /// A row with a null is null in its first column.
    rows: Ring<[f64; N]>,
    sides: [Side; N],
    products: f64,
    count: i64,
    non_finite: i64,
}

impl<const N: usize> Default for Sums<N> {
    fn default() -> Self {
        Self {
            rows: Ring::default(),
            sides: [Side::default(); N],
            products: 0.0,
            count: 0,
            non_finite: 0,
        }
    }
}

impl<const N: usize> Sums<N> {
    /// Takes one row in and lets one go. A row with a null counts for nothing.
    #[inline(always)]
    fn exchange(&mut self, arriving: [f64; N], expiring: [f64; N]) {
        let [mut new, mut old] = [arriving, expiring];
        for (column, side) in self.sides.iter().enumerate() {
            (new[column], old[column]) = (new[column] - side.centre, old[column] - side.centre);
        }
        if !(new[0] + new[N - 1] + old[0] + old[N - 1]).is_finite() {
            for (row, deviations, sign) in [(arriving, &mut new, 1), (expiring, &mut old, -1)] {
                self.count += sign * i64::from(!is_null(row[0]));
                if !row.iter().all(|value| value.is_finite()) {
                    self.non_finite += sign * i64::from(!is_null(row[0]));
                    *deviations = [0.0; N];
                }
            }
        }
        for (column, side) in self.sides.iter_mut().enumerate() {
            side.drift += side.squares.abs();
            side.sum += new[column] - old[column];
            side.squares += new[column] * new[column] - old[column] * old[column];
        }
        if N == 2 {
            self.products += new[0] * new[N - 1] - old[0] * old[N - 1];
        }
    }

    /// For a window of finite values.
    #[cold]
    fn start_afresh(&mut self) {
        let rows = std::mem::take(&mut self.rows);
        let present = rows.values().iter().filter(|row| !is_null(row[0]));
        for (column, side) in self.sides.iter_mut().enumerate() {
            let centre = present.clone().map(|row| row[column] - side.latest).sum::<f64>()
                / self.count as f64
                + side.latest;
            *side = Side { centre, latest: side.latest, repeats: side.repeats, ..Side::default() };
        }
        (self.products, self.count) = (0.0, 0);
        present.for_each(|&row| self.exchange(row, [NULL; N]));
        self.rows = rows;
    }

    /// Each column's sum of squared deviations from its mean: exactly zero if it is flat.
    #[inline(always)]
    fn spreads(&self, reciprocal: f64) -> [f64; N] {
        self.sides.map(|side| {
            if self.is_flat(side) { 0.0 } else { side.squares - side.sum * side.sum * reciprocal }
        })
    }

    #[inline(always)]
    fn is_flat(&self, side: Side) -> bool {
        side.repeats >= self.count as u64
    }
}

impl<const N: usize> Step for Moments<N>
where
    Sums<N>: Serialize + for<'de> Deserialize<'de>,
{
    type State = Sums<N>;
    type Input = (Option<f64>, Option<f64>);
    type Output = f64;

    #[inline(always)]
    fn step(&self, sums: &mut Sums<N>, (x, y): Self::Input) -> Option<f64> {
        let row = x
            .zip(y)
            .map_or([NULL; N], |(x, y)| std::array::from_fn(|column| [x, y][column].float()));
        let expired = sums.rows.push(row, self.window.size);
        sums.exchange(row, expired.unwrap_or([NULL; N]));
        if !is_null(row[0]) {
            for (side, value) in sums.sides.iter_mut().zip(row) {
                (side.latest, side.repeats) =
                    (value, 1 + side.repeats * u64::from(value == side.latest));
            }
        }

        let fewest =
            if self.result == Comoment::Covariance { 1 } else { usize::from(self.ddof) + 1 };
        if sums.count < self.window.min_samples.max(fewest) as i64 {
            return None;
        }
        if sums.non_finite > 0 {
            return Some(f64::NAN);
        }
        let (n, tolerance) =
            (sums.count as f64, ROUNDINGS.max(self.window.size.saturating_mul(8)) as i64 as f64);
        let reciprocal = 1.0 / n;
        let mut spreads = sums.spreads(reciprocal);
        let is_sound = |(&side, spread): (&Side, f64)| {
            sums.is_flat(side) || side.drift + side.squares <= tolerance * spread
        };
        if !sums.sides.iter().zip(spreads).all(is_sound) {
            sums.start_afresh();
            spreads = sums.spreads(reciprocal);
        }
        let is_flat = sums.sides.iter().any(|&side| sums.is_flat(side));
        let together = if is_flat {
            0.0
        } else {
            sums.products - sums.sides[0].sum * sums.sides[N - 1].sum * reciprocal
        };
        Some(match self.result {
            Comoment::Variance => spreads[0] / (n - f64::from(self.ddof)),
            Comoment::Covariance => together / (n - f64::from(self.ddof)),
            Comoment::Correlation => {
                (together / (spreads[0].sqrt() * spreads[N - 1].sqrt())).clamp(-1.0, 1.0)
            }
        })
    }

    #[inline(always)]
    fn prefetch(sums: &Sums<N>) {
        sums.rows.prefetch();
    }

    fn accepts(&self, sums: &Self::State) -> bool {
        sums.rows.fits(self.window.size)
    }

    fn weight(sums: &Sums<N>) -> usize {
        sums.rows.values().len()
    }
}
