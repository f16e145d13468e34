//! Rolling sums and means.

use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use super::Rolling;
use super::per_key::Step;
use super::ring::Ring;
use crate::column::Number;
use crate::engine::vector::Numeric;
use crate::operand::{NULL, is_null};

#[derive(Clone)]
pub struct FloatSum {
    pub window: Rolling,
    pub mean: bool,
}

/// A compensated sum that knows how far off it may be.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Sum {
    sum: f64,
    compensation: f64,
    /// Times 2^-53, a bound on the error.
    drift: f64,
    count: i64,
    /// Values that are NaN or positive infinity, and NaN or negative infinity.
    up: i32,
    down: i32,
}

impl Sum {
    #[inline(always)]
    fn add(&mut self, value: f64, sign: i8) {
        if value.is_finite() {
            let term = value * f64::from(sign);
            let sum = self.sum + term;
            let taken = sum - self.sum;
            self.compensation += (self.sum - (sum - taken)) + (term - taken);
            self.drift += self.compensation.abs();
            self.sum = sum;
        } else if is_null(value) {
            return;
        } else {
            self.up += i32::from(sign) * i32::from(value != f64::NEG_INFINITY);
            self.down += i32::from(sign) * i32::from(value != f64::INFINITY);
        }
        self.count += i64::from(sign);
    }

    #[cold]
    fn of(values: &[f64]) -> Self {
        let mut sum = Self::default();
        values.iter().for_each(|&value| sum.add(value, 1));
        sum
    }

    #[inline(always)]
    fn value(&self) -> f64 {
        match (self.up > 0, self.down > 0) {
            (false, false) if self.sum.is_finite() => self.sum + self.compensation,
            (false, false) => self.sum,
            (true, false) => f64::INFINITY,
            (false, true) => f64::NEG_INFINITY,
            (true, true) => f64::NAN,
        }
    }
}

impl Step for FloatSum {
    type State = (Ring<f64>, Sum);
    type Input = Option<f64>;
    type Output = f64;

    #[inline(always)]
    fn step(&self, (ring, stored): &mut Self::State, value: Option<f64>) -> Option<f64> {
        let value = value.map_or(NULL, Number::float);
        let expired = ring.push(value, self.window.size).unwrap_or(NULL);
        let mut sum = *stored;
        sum.add(expired, -1);
        sum.add(value, 1);
        // Starting afresh is what lets a huge value, or an overflow, leave no trace.
        let is_sound = sum.drift <= 4.0 * (sum.sum + sum.compensation).abs();
        if !is_sound {
            sum = Sum::of(ring.values());
        }
        *stored = sum;
        if sum.count < self.window.min_samples.max(self.mean.into()) as i64 {
            return None;
        }
        Some(if self.mean { sum.value() / sum.count as f64 } else { sum.value() })
    }

    #[inline(always)]
    fn prefetch((ring, _): &Self::State) {
        ring.prefetch();
    }

    fn accepts(&self, (ring, _): &Self::State) -> bool {
        ring.fits(self.window.size)
    }

    fn weight((ring, _): &Self::State) -> usize {
        ring.values().len()
    }
}

#[derive(Clone)]
pub struct IntegerSum<T>(pub Rolling, pub PhantomData<T>);

impl<T: Numeric> Step for IntegerSum<T> {
    type State = (Ring<Option<T>>, T, usize);
    type Input = Option<T>;
    type Output = T;

    #[inline(always)]
    fn step(&self, (ring, sum, count): &mut Self::State, value: Option<T>) -> Option<T> {
        let expired = ring.push(value, self.0.size).flatten();
        *sum = sum.plus(value.unwrap_or_default()).minus(expired.unwrap_or_default());
        *count = *count + usize::from(value.is_some()) - usize::from(expired.is_some());
        (*count >= self.0.min_samples).then_some(*sum)
    }

    fn accepts(&self, (ring, ..): &Self::State) -> bool {
        ring.fits(self.0.size)
    }

    fn weight((ring, ..): &Self::State) -> usize {
        ring.values().len()
    }
}

/// A window that is not yet full takes the last weights. One that holds a null is null.
#[derive(Clone)]
pub struct Weighted {
    pub window: Rolling,
    pub mean: bool,
    pub weights: Vec<f64>,
}

impl Step for Weighted {
    /// The values, and how many of them are null.
    type State = (Ring<f64>, usize);
    type Input = Option<f64>;
    type Output = f64;

    #[inline(always)]
    fn step(&self, (ring, nulls): &mut Self::State, value: Option<f64>) -> Option<f64> {
        let expired = ring.push(value.map_or(NULL, Number::float), self.window.size);
        *nulls = *nulls + usize::from(value.is_none()) - usize::from(expired.is_some_and(is_null));
        if *nulls > 0 || ring.values().len() < self.window.min_samples {
            return None;
        }
        let mut weights = self.weights[self.weights.len() - ring.values().len()..].iter();
        let (mut sum, mut total_weight) = (0.0, 0.0);
        for half in ring.halves() {
            for (value, weight) in half.iter().zip(&mut weights) {
                (sum, total_weight) = (sum + value * weight, total_weight + weight);
            }
        }
        Some(match total_weight {
            _ if !self.mean => sum,
            0.0 => 0.0,
            _ => sum / total_weight,
        })
    }

    #[inline(always)]
    fn prefetch((ring, _): &Self::State) {
        ring.prefetch();
    }

    fn accepts(&self, (ring, _): &Self::State) -> bool {
        ring.fits(self.window.size)
    }

    fn weight((ring, _): &Self::State) -> usize {
        ring.values().len()
    }
}
