//! Ranks 64-bit keys: a radix sort on their leading bits, then a repair of the few false ties.

use fearless_simd::{Level, dispatch};

use super::keys::NO_KEY;

/// Below this many keys, clearing the radix counters costs more than comparing.
const FEWEST_FOR_RADIX: usize = 40;

const FEWEST_TO_REFINE: usize = 256;

/// As the bits of a float, this is sixteen powers of two.
const RESOLVED_MAGNITUDES: i64 = 16 << 52;

#[derive(Default)]
pub struct Ranking {
    /// The position that has each rank. Rows that are no candidates come last.
    pub positions: Vec<u32>,
    /// The rank of each position.
    pub ranks: Vec<u32>,
    /// A coarse key in the high half and a position in the low half.
    words: Vec<u64>,
    spare: Vec<u64>,
    counters: Vec<u32>,
}

impl Ranking {
    pub fn sort(&mut self, level: Level, keys: &[i64], latest_first: bool) {
        self.words.resize(keys.len(), 0);
        let (passes, digit_bits) = match keys.len() {
            ..FEWEST_FOR_RADIX => (0, 0),
            rows @ ..65_536 => (2, rows.ilog2().clamp(6, 11)),
            _ => (3, 10),
        };
        let words = &mut self.words;
        let coarse = dispatch!(level, _ => coarsen(keys, passes * digit_bits, words));
        if latest_first {
            self.words.reverse();
        }
        for shift in (0..coarse.bits).step_by(digit_bits.max(1) as usize) {
            self.distribute(32 + shift, digit_bits);
        }
        if !coarse.is_exact {
            mend(level, keys, &mut self.words);
        }
        self.positions.clear();
        self.positions.extend(self.words.iter().map(|&word| word as u32));
        self.ranks.resize(keys.len(), 0);
        for (&position, rank) in self.positions.iter().zip(0..) {
            self.ranks[position as usize] = rank;
        }
    }

    /// One stable pass, on the digit at `shift`.
    fn distribute(&mut self, shift: u32, digit_bits: u32) {
        self.counters.clear();
        self.counters.resize(1 << digit_bits, 0);
        let (counters, mask) = (&mut self.counters[..], (1 << digit_bits) - 1);
        for &word in &self.words {
            counters[(word >> shift) as usize & mask] += 1;
        }
        let mut total = 0;
        for counter in counters.iter_mut() {
            (*counter, total) = (total, total + *counter);
        }
        self.spare.resize(self.words.len(), 0);
        let sorted = &mut self.spare[..];
        for &word in &self.words {
            let counter = &mut counters[(word >> shift) as usize & mask];
            sorted[*counter as usize] = word;
            *counter += 1;
        }
        std::mem::swap(&mut self.words, &mut self.spare);
    }
}

struct Coarse {
    bits: u32,
    is_exact: bool,
}

/// Maps keys to at most `most_bits` bits without inverting any pair.
#[inline(always)]
fn coarsen(keys: &[i64], most_bits: u32, words: &mut [u64]) -> Coarse {
    let (mut least, mut greatest) = (NO_KEY, i64::MIN + 1);
    for &key in keys {
        least = least.min(key);
        greatest = greatest.max(if key == NO_KEY { i64::MIN } else { key });
    }
    least = least.min(greatest);
    // Floats of both signs, or with a zero, would spend most bits on tiny magnitudes that never occur.
    let floor = (greatest.max(-least) - RESOLVED_MAGNITUDES).max(0);
    let squeeze = |key: i64| key - key.clamp(-floor, floor);
    // One more than the range leaves a value for `NO_KEY`.
    let (origin, last) = (squeeze(least), squeeze(greatest).abs_diff(squeeze(least)) + 1);
    let needed_bits = last.ilog2() + 1;
    let shift = needed_bits.saturating_sub(most_bits);
    for (position, (word, &key)) in words.iter_mut().zip(keys).enumerate() {
        let offset = (squeeze(key).wrapping_sub(origin) as u64).min(last);
        *word = (offset >> shift) << 32 | position as u64;
    }
    Coarse { bits: needed_bits - shift, is_exact: shift == 0 && floor == 0 }
}

/// Sorts by the whole key each run of equal coarse keys that is out of order.
fn mend(level: Level, keys: &[i64], words: &mut [u64]) {
    let key = |word: &u64| keys[*word as u32 as usize];
    let (mut at, mut previous) = (0, i64::MIN);
    while let Some(word) = words.get(at) {
        if key(word) < previous {
            let coarse = word >> 32;
            let in_run = |word: &&u64| *word >> 32 == coarse;
            let start = at - words[..at].iter().rev().take_while(in_run).count();
            at += words[at + 1..].iter().take_while(in_run).count();
            let run = &mut words[start..=at];
            if run.len() < FEWEST_TO_REFINE {
                run.sort_by_key(key);
            } else {
                // An outlier can leave most keys in one run. Each level resolves 16 more bits.
                let (mut finer, unsorted) = (Ranking::default(), run.to_vec());
                finer.sort(level, &run.iter().map(key).collect::<Vec<_>>(), false);
                run.iter_mut()
                    .zip(finer.positions)
                    .for_each(|(word, from)| *word = unsorted[from as usize]);
            }
        }
        previous = key(&words[at]);
        at += 1;
    }
}
