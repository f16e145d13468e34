//! Exponentially weighted means and variances.

use serde::{Deserialize, Serialize};

use super::per_key::Step;

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Decay {
    alpha: f64,
    adjust: bool,
    min_samples: u64,
    ignore_nulls: bool,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Average {
    mean: f64,
    /// The weight of the past, against 1 or `alpha` for a new value.
    weight: f64,
    count: u64,
}

impl Decay {
    /// Takes in a row. If it has a value, returns that value's share of all weight.
    #[inline(always)]
    fn advance(&self, average: &mut Average, value: Option<f64>) -> Option<f64> {
        if value.is_some() || !self.ignore_nulls {
            average.weight *= 1.0 - self.alpha;
        }
        let value = value?;
        average.count += 1;
        if average.count == 1 {
            (average.mean, average.weight) = (value, 1.0);
            return Some(1.0);
        }
        let new_weight = if self.adjust { 1.0 } else { self.alpha };
        let share = new_weight / (average.weight + new_weight);
        average.mean += (value - average.mean) * share;
        average.weight = if self.adjust { average.weight + 1.0 } else { 1.0 };
        Some(share)
    }
}

#[derive(Clone)]
pub struct Mean(pub Decay);

impl Step for Mean {
    type State = Average;
    type Input = Option<f64>;
    type Output = f64;

    #[inline(always)]
    fn step(&self, average: &mut Average, value: Option<f64>) -> Option<f64> {
        self.0.advance(average, value)?;
        (average.count >= self.0.min_samples).then_some(average.mean)
    }
}

#[derive(Clone)]
pub struct Variance {
    pub decay: Decay,
    pub bias: bool,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Spread {
    average: Average,
    variance: f64,
    /// One less the sum of the squares of all values' shares.
    freedom: f64,
}

impl Step for Variance {
    type State = Spread;
    type Input = Option<f64>;
    type Output = f64;

    #[inline(always)]
    fn step(&self, spread: &mut Spread, value: Option<f64>) -> Option<f64> {
        let mean = spread.average.mean;
        let share = self.decay.advance(&mut spread.average, value)?;
        if spread.average.count > 1 {
            let (deviation, rest) = (value? - mean, 1.0 - share);
            let square = if deviation.is_finite() { deviation * deviation } else { f64::NAN };
            spread.variance = rest * (spread.variance + share * square);
            spread.freedom = rest * (rest * spread.freedom + 2.0 * share);
        }
        let variance = if self.bias {
            spread.variance
        } else {
            (spread.freedom > 0.0).then(|| spread.variance / spread.freedom)?
        };
        (spread.average.count >= self.decay.min_samples).then_some(variance)
    }
}
