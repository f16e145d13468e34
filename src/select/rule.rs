//! How many rows are chosen, and who wins a tie.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ties {
    Oldest,
    Latest,
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Top {
    Count(usize),
    /// A numerator and a denominator.
    Share(u32, u32),
}

impl Top {
    /// How many of so many candidates are chosen, before ties.
    #[inline(always)]
    pub fn of(self, candidates: usize) -> usize {
        match self {
            Self::Count(count) => count.min(candidates),
            Self::Share(numerator, denominator) => {
                let share = candidates as u64 * u64::from(numerator) / u64::from(denominator);
                (share as usize).max(1).min(candidates)
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rule {
    pub top: Top,
    pub ascending: bool,
    pub ties: Ties,
    pub min_samples: usize,
}

impl Rule {
    /// The places of the chosen rows among so many candidates, best first, before ties.
    #[inline(always)]
    pub fn places(&self, candidates: usize) -> std::ops::Range<usize> {
        0..self.top.of(candidates)
    }
}
