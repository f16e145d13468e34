//! Rolling minima, maxima and ranks.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use super::Rolling;
use super::per_key::Step;
use super::ring::Ring;
use crate::engine::vector::Numeric;

/// NaN while the window holds one.
#[derive(Clone)]
pub struct Extreme<T> {
    pub window: Rolling,
    pub greatest: bool,
    pub values: PhantomData<T>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Contenders<T> {
    /// The rows that no later row beats, with their values; the first is the best.
    queue: VecDeque<(usize, T)>,
    /// The rows of the window that are null.
    nulls: VecDeque<usize>,
    rows: usize,
}

impl<T: Numeric> Step for Extreme<T> {
    type State = Contenders<T>;
    type Input = Option<T>;
    type Output = T;

    #[inline(always)]
    fn step(
        &self,
        Contenders { queue, nulls, rows }: &mut Self::State,
        value: Option<T>,
    ) -> Option<T> {
        let has_expired = |row: usize| *rows - row >= self.window.size;
        queue.pop_front_if(|&mut (row, _)| has_expired(row));
        nulls.pop_front_if(|&mut row| has_expired(row));
        match value {
            None => nulls.push_back(*rows),
            Some(value) => {
                let is_beaten = |earlier: T| {
                    value.is_nan()
                        || if self.greatest { earlier <= value } else { earlier >= value }
                };
                while queue.pop_back_if(|&mut (_, earlier)| is_beaten(earlier)).is_some() {}
                queue.push_back((*rows, value));
            }
        }
        *rows += 1;
        let count = self.window.size.min(*rows) - nulls.len();
        queue.front().filter(|_| count >= self.window.min_samples).map(|&(_, best)| best)
    }

    fn weight(state: &Self::State) -> usize {
        state.queue.len() + state.nulls.len()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum RankMethod {
    Average,
    Min,
    Max,
    Dense,
}

/// The rank of the latest value, from 1.
#[derive(Clone)]
pub struct Rank<T> {
    pub window: Rolling,
    pub method: RankMethod,
    pub values: PhantomData<T>,
}

/// Windows up to this long are scanned; longer ones are also kept sorted.
const LONGEST_SCAN: usize = 32;

impl<T> Rank<T> {
    fn scans(&self) -> bool {
        self.window.size <= LONGEST_SCAN && self.method != RankMethod::Dense
    }
}

impl<T: Numeric> Step for Rank<T> {
    type State = (Ring<Option<T>>, Vec<T>);
    type Input = Option<T>;
    type Output = f64;

    #[inline(always)]
    fn step(&self, (ring, sorted): &mut Self::State, value: Option<T>) -> Option<f64> {
        let expired = ring.push(value, self.window.size).flatten();
        let (mut count, mut below, mut above) = (0, 0, 0);
        if self.scans() {
            let value = value?;
            for other in ring.values() {
                let (is_present, other) = (other.is_some(), other.unwrap_or(value));
                count += usize::from(is_present);
                below += usize::from(other.precedes(value));
                above += usize::from(value.precedes(other));
            }
        } else {
            if let Some(expired) = expired {
                sorted.remove(sorted.partition_point(|other| other.precedes(expired)));
            }
            let value = value?;
            below = sorted.partition_point(|other| other.precedes(value));
            sorted.insert(below, value);
            count = sorted.len();
            above = count - sorted.partition_point(|&other| !value.precedes(other));
        }
        let rank = match self.method {
            RankMethod::Average => (below + 1 + count - above) as f64 / 2.0,
            RankMethod::Min => (below + 1) as f64,
            RankMethod::Max => (count - above) as f64,
            RankMethod::Dense => sorted[..=below].chunk_by(|a, &b| !a.precedes(b)).count() as f64,
        };
        (count >= self.window.min_samples).then_some(rank)
    }

    fn accepts(&self, (ring, sorted): &Self::State) -> bool {
        let mut values: Vec<_> = ring.values().iter().flatten().filter(|_| !self.scans()).collect();
        values.sort_by(|a, b| {
            a.is_nan().cmp(&b.is_nan()).then(a.partial_cmp(b).unwrap_or(Ordering::Equal))
        });
        let are_equal = |(&a, &b): (&T, &T)| !(a.precedes(b) || b.precedes(a));
        ring.fits(self.window.size)
            && values.len() == sorted.len()
            && values.into_iter().zip(sorted).all(are_equal)
    }

    fn weight((ring, sorted): &Self::State) -> usize {
        ring.values().len() + sorted.len()
    }
}
