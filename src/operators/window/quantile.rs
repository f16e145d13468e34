//! Polars' quantiles, whose places are found in floating point.

use serde::{Deserialize, Serialize};

use crate::operators::Written;
use crate::operators::section::QuantileMethod;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Quantile {
    pub share: Written,
    pub method: QuantileMethod,
}

impl Quantile {
    /// Of one or more values in sorted order, with NaNs last.
    #[inline(always)]
    pub fn of(self, count: usize, value: impl Fn(usize) -> f64) -> f64 {
        // Casts round down without a call, which `floor` needs on the baseline CPU.
        let split = |position: f64| (position as i64 as usize, position - position as i64 as f64);
        let (place, past) = split((count as i64 - 1) as f64 * self.share.0);
        match self.method {
            QuantileMethod::Equiprobable => {
                let (place, past) = split(count as f64 * self.share.0);
                value(place.saturating_sub(usize::from(past == 0.0)))
            }
            QuantileMethod::Lower => value(place),
            _ if past == 0.0 => value(place),
            QuantileMethod::Higher => value(place + 1),
            QuantileMethod::Nearest => value(place + usize::from(past >= 0.5)),
            QuantileMethod::Midpoint => (value(place) + value(place + 1)) / 2.0,
            QuantileMethod::Linear => {
                let low = value(place);
                past * (value(place + 1) - low) + low
            }
        }
    }
}

/// The NaN that arithmetic gives differs between processors.
#[inline(always)]
pub fn plain(value: f64) -> f64 {
    if value.is_nan() { f64::NAN } else { value }
}
