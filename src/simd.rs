//! The choice of instruction set, and lane shuffles that work at any vector width.
//!
//! Everything that takes a vector is `inline(always)`: only code inlined into a `dispatch!` is
//! compiled for the chosen instruction set.

use fearless_simd::{Level, prelude::*};

/// The most 64-bit lanes that any instruction set has.
pub const MOST_LANES: usize = 8;

/// The instruction sets that this CPU can run, with their names, best first.
pub fn levels() -> Vec<(&'static str, Level)> {
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    let extensions = [
        best.as_avx512().map(|token| ("avx512", Level::Avx512(token))),
        best.as_avx2().map(|token| ("avx2", Level::Avx2(token))),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    let extensions = [Some(("native", best))];
    extensions.into_iter().flatten().chain([("baseline", Level::baseline())]).collect()
}

/// How many 64-bit lanes a vector of this level has.
pub fn lanes(level: Level) -> usize {
    #[inline(always)]
    fn of<S: Simd>(_: S) -> usize {
        S::i64s::LEN
    }
    fearless_simd::dispatch!(level, simd => of(simd))
}

/// Whether the level multiplies and adds with one rounding, in hardware.
#[inline(always)]
pub fn fuses<S: Simd>() -> bool {
    cfg!(target_arch = "aarch64") || S::f64s::LEN >= 4
}

/// As `Iterator::any`, in a loop that vector instructions can do.
#[inline(always)]
pub fn any(tests: impl Iterator<Item = bool>) -> bool {
    let mut count = 0;
    for passes in tests {
        count += u64::from(passes);
    }
    count > 0
}

/// Adds to each lane the lanes before it and `carry`, then moves the last total into `carry`.
#[inline(always)]
pub fn running_total<S: Simd, V: SimdBase<S>>(simd: S, terms: V, carry: &mut V) -> V {
    let zero = V::Element::default();
    let mut totals = terms + terms.shift_elements_right::<1>(zero);
    if V::LEN > 2 {
        totals += totals.shift_elements_right::<2>(zero);
    }
    if V::LEN > 4 {
        totals += totals.shift_elements_right::<4>(zero);
    }
    if V::LEN > 8 {
        totals += totals.shift_elements_right::<8>(zero);
    }
    let before = *carry;
    *carry += V::splat(simd, totals[V::LEN - 1]);
    totals + before
}

/// Transposes the square made of the first `V::LEN` vectors.
#[inline(always)]
pub fn transpose<S: Simd, V: SimdBase<S>, const ROOM: usize>(square: &mut [V; ROOM]) {
    let half = V::LEN / 2;
    for _ in 0..V::LEN.ilog2() {
        let before = *square;
        for pair in 0..half {
            (square[2 * pair], square[2 * pair + 1]) = before[pair].interleave(before[pair + half]);
        }
    }
}

#[inline(always)]
pub fn load<S: Simd, V: SimdBase<S>>(simd: S, from: &[V::Element], at: usize) -> V {
    V::from_slice(simd, &from[at..at + V::LEN])
}

#[inline(always)]
pub fn store<S: Simd, V: SimdBase<S>>(vector: V, into: &mut [V::Element], at: usize) {
    vector.store_slice(&mut into[at..at + V::LEN]);
}
