//! Polars' own stateful operators, each as a step from one row of a key to the next.

mod cumulative;
mod ewm;
mod in_order;
mod per_key;
mod ring;
mod rolling_moments;
mod rolling_order;
mod rolling_sum;

use std::marker::PhantomData;

use per_key::per_key;
use serde::Deserialize;

use super::Operator;
use super::vector::{Kind, with_kind};

/// The last so many rows, of which `min_samples` must have a value.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Rolling {
    size: usize,
    min_samples: usize,
}

#[derive(Clone, Debug, Deserialize)]
pub enum Stateful {
    /// The second input fills the first rows.
    Shift {
        rows: usize,
    },
    ForwardFill {
        limit: Option<u64>,
    },
    First,
    CumSum,
    CumExtreme {
        greatest: bool,
    },
    CumCount,
    EwmMean(ewm::Decay),
    EwmVar {
        decay: ewm::Decay,
        bias: bool,
    },
    RollingSum {
        window: Rolling,
        mean: bool,
    },
    RollingWeighted {
        window: Rolling,
        mean: bool,
        weights: Vec<f64>,
    },
    RollingVar {
        window: Rolling,
        ddof: u8,
    },
    RollingCov {
        window: Rolling,
        ddof: u8,
    },
    RollingCorr {
        window: Rolling,
    },
    RollingExtreme {
        window: Rolling,
        greatest: bool,
    },
    RollingRank {
        window: Rolling,
        method: rolling_order::RankMethod,
    },
    /// Gives nothing; refuses rows that are out of order by its inputs.
    InOrder(in_order::Direction),
}

impl Stateful {
    /// `kind` is that of the first input. Returns nothing if the operator cannot take it.
    pub fn build(self, kind: Kind) -> Option<Box<dyn Operator>> {
        use rolling_moments::{Comoment, Moments};
        Some(match self {
            Self::Shift { rows } => {
                with_kind!(kind, T => per_key(cumulative::Shift::<T>(rows, PhantomData)))
            }
            Self::ForwardFill { limit } => {
                with_kind!(kind, T => per_key(cumulative::ForwardFill::<T>(limit, PhantomData)))
            }
            Self::First => with_kind!(kind, T => per_key(cumulative::First::<T>(PhantomData))),
            Self::CumSum => {
                with_kind!(kind, T => per_key(cumulative::Sum::<T>(PhantomData)), None?)
            }
            Self::CumExtreme { greatest } => {
                with_kind!(kind, T => per_key(cumulative::Extreme::<T>(greatest, PhantomData)), None?)
            }
            Self::CumCount => per_key(cumulative::Count),
            Self::EwmMean(decay) => per_key(ewm::Mean(decay)),
            Self::EwmVar { decay, bias } => per_key(ewm::Variance { decay, bias }),
            Self::RollingSum { window, mean } if kind == Kind::Float => {
                per_key(rolling_sum::FloatSum { window, mean })
            }
            Self::RollingSum { window, .. } => {
                with_kind!(kind, T => per_key(rolling_sum::IntegerSum::<T>(window, PhantomData)), None?)
            }
            Self::RollingWeighted { window, mean, weights } => {
                per_key(rolling_sum::Weighted { window, mean, weights })
            }
            Self::RollingVar { window, ddof } => {
                per_key(Moments::<1> { window, ddof, result: Comoment::Variance })
            }
            Self::RollingCov { window, ddof } => {
                per_key(Moments::<2> { window, ddof, result: Comoment::Covariance })
            }
            Self::RollingCorr { window } => {
                per_key(Moments::<2> { window, ddof: 1, result: Comoment::Correlation })
            }
            Self::RollingExtreme { window, greatest } => {
                with_kind!(kind, T => per_key(rolling_order::Extreme::<T> { window, greatest, values: PhantomData }), None?)
            }
            Self::RollingRank { window, method } => {
                with_kind!(kind, T => per_key(rolling_order::Rank::<T> { window, method, values: PhantomData }), None?)
            }
            Self::InOrder(direction) => per_key(direction),
        })
    }
}
