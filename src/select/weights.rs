//! Cuts at a share of the candidates' total weight, found in exact integer arithmetic.

use std::ops::{AddAssign, Mul, Shl, SubAssign};

use num_bigint::BigInt;
use num_traits::{Zero, float::FloatCore};

use super::rank_set::RankSet;
use super::segment::{Observer, Segment};
use super::sort::Ranking;
use crate::operand::Operand;

trait Exact:
    Clone
    + Ord
    + Zero
    + From<u64>
    + Mul<Output = Self>
    + Shl<u32, Output = Self>
    + for<'a> AddAssign<&'a Self>
    + for<'a> SubAssign<&'a Self>
{
}

impl Exact for i128 {}
impl Exact for BigInt {}

/// As [`super::ranks::cuts`], for the share `numerator / denominator` of the weight.
pub fn cuts(
    segment: Segment,
    ranking: &Ranking,
    weights: &Operand,
    share: (u32, u32),
    live: &mut RankSet,
) -> Vec<u32> {
    let bits = weights.extent.bits() + segment.keys.len().ilog2() + share.1.ilog2() + 2;
    if bits < i128::BITS {
        cuts_in::<i128>(segment, ranking, weights, share, live)
    } else {
        cuts_in::<BigInt>(segment, ranking, weights, share, live)
    }
}

fn cuts_in<T: Exact>(
    segment: Segment,
    ranking: &Ranking,
    weights: &Operand,
    share: (u32, u32),
    live: &mut RankSet,
) -> Vec<u32> {
    let rows = segment.keys.len();
    live.reset(rows);
    let units = (0..rows).map(|position| {
        let parts = weights.parts(segment.id(position)).into_iter().filter(|&part| part > 0.0);
        parts.fold(T::zero(), |sum, part| sum + in_units(part, weights.extent.lowest_bit))
    });
    let mut scales = Scales {
        ranks: &ranking.ranks,
        units: units.collect(),
        numerator: T::from(share.0.into()),
        denominator: T::from(share.1.into()),
        tree: vec![T::zero(); rows.next_power_of_two() + 1],
        budget: T::zero(),
        live,
        cuts: Vec::with_capacity(segment.outputs().len()),
    };
    segment.slide(&mut scales);
    scales.cuts
}

fn in_units<T: Exact>(weight: f64, lowest_bit: i32) -> T {
    let (mantissa, exponent, _) = weight.integer_decode();
    let zeros = mantissa.trailing_zeros();
    T::from(mantissa >> zeros) << (i32::from(exponent) + zeros as i32 - lowest_bit) as u32
}

struct Scales<'a, T> {
    ranks: &'a [u32],
    units: Vec<T>,
    numerator: T,
    denominator: T,
    /// A Fenwick tree, by rank, of the live weights times the denominator.
    tree: Vec<T>,
    /// The total live weight times the numerator.
    budget: T,
    live: &'a mut RankSet,
    cuts: Vec<u32>,
}

impl<T: Exact> Scales<'_, T> {
    #[inline(always)]
    fn update(&mut self, position: usize, apply: impl Fn(&mut T, &T)) {
        let units = &self.units[position];
        apply(&mut self.budget, &(units.clone() * self.numerator.clone()));
        let weight = units.clone() * self.denominator.clone();
        let mut node = self.ranks[position] as usize + 1;
        while let Some(sum) = self.tree.get_mut(node) {
            apply(sum, &weight);
            node += 1 << node.trailing_zeros();
        }
    }
}

impl<T: Exact> Observer for Scales<'_, T> {
    fn arrive(&mut self, position: usize) {
        self.live.insert(self.ranks[position] as usize);
        self.update(position, |sum, weight| *sum += weight);
    }

    fn expire(&mut self, position: usize) {
        self.live.remove(self.ranks[position] as usize);
        self.update(position, |sum, weight| *sum -= weight);
    }

    fn settle(&mut self) {
        let (mut within, mut left) = (0, self.budget.clone());
        let (mut stride, zero) = (self.tree.len() - 1, T::zero());
        if self.tree[stride] <= left {
            (within, stride) = (self.ranks.len(), 0);
        }
        while stride > 1 {
            stride /= 2;
            let weight = &self.tree[within + stride];
            let fits = *weight <= left;
            left -= std::hint::select_unpredictable(fits, weight, &zero);
            within += stride * usize::from(fits);
        }
        let last = self.live.last_before(within).or_else(|| self.live.first_from(0));
        self.cuts.push(last.map_or(0, |rank| rank as u32 + 1));
    }
}
