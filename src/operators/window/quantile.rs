//! Polars' quantiles, whose places are found in floating point.

use serde::{Deserialize, Serialize};

use crate::operators::Written;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Method {
    Nearest,
    Lower,
    Higher,
    Midpoint,
    Linear,
    Equiprobable,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Quantile {
    pub share: Written,
    pub method: Method,
}

impl Quantile {
    /// Of one or more values in sorted order, with NaNs last.
    #[inline(always)]
    pub fn of(self, count: usize, value: impl Fn(usize) -> f64) -> f64 {
        // Casts round down without a call, which `floor` needs on the baseline CPU.
        let split = |position: f64| (position as i64 as usize, position - position as i64 as f64);
        let (place, past) = split((count as i64 - 1) as f64 * self.share.0);
        match self.method {
            Method::Equiprobable => {
                let (place, past) = split(count as f64 * self.share.0);
                value(place.saturating_sub(usize::from(past == 0.0)))
            }
            Method::Lower => value(place),
            _ if past == 0.0 => value(place),
            Method::Higher => value(place + 1),
            Method::Nearest => value(place + usize::from(past >= 0.5)),
            Method::Midpoint => (value(place) + value(place + 1)) / 2.0,
            Method::Linear => {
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
