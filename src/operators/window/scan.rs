//! Results that are read straight from a history: shifts, weighted sums, and short windows' orders.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};

use super::{Measure, Member, RankMethod, Rolling, Start};
use crate::operand::NULL;
use crate::operators::{Batch, Operator, Refusal};
use crate::simd::{MOST_LANES, load, store};
use crate::stat::{LANES, Moment, Scalar, Totals, difference, round_within};
use crate::state::{Codec, History, NULL_WORD, Ring, Word, Words};
use crate::vector::Vector;

/// Up to this many rows, reading a whole window is cheaper than keeping it sorted.
pub const MOST_ROWS: u64 = 32;

const KEYS_AHEAD: usize = 8;

/// Within these magnitudes, a product and its error are both floats.
const SAFE_MAGNITUDES: Range<f64> = 1e-120..1e120;

pub struct Scan {
    rows: u64,
    member: Member,
    results: Words,
}

impl Scan {
    pub fn new(start: Start, member: Member) -> Self {
        let rows = if let Start::Rows(rows) = start { rows } else { 0 };
        Self { rows, member, results: Words::new(Codec::Statistic) }
    }
}

/// Shows `visit` each row of the batch by its place, with its ring and its number.
#[inline(always)]
fn each_row<'a>(
    batch: &Batch,
    x: &'a History,
    back: u64,
    mut visit: impl FnMut(usize, Ring<'a>, u64),
) {
    let (runs, seen) = (&batch.partition.schedule.runs, &batch.track.seen.now);
    for (index, run) in runs.iter().enumerate() {
        if let Some(later) = runs.get(index + KEYS_AHEAD) {
            let first = seen[later.slot as usize] - u64::from(later.rows);
            x.ring(later.slot).prefetch(first.wrapping_sub(back));
            x.ring(later.slot).prefetch(first.wrapping_sub(back / 2));
        }
        let (ring, first) = (x.ring(run.slot), seen[run.slot as usize] - u64::from(run.rows));
        for (place, row) in run.places().zip(first..) {
            visit(place, ring, row);
        }
    }
}

/// Shows `finish` each row with three numbers, which `step` makes of the words in its window of
/// `rows`. `step` is also shown the least and greatest words that equal the row's own.
#[inline(always)]
fn fold_windows<'a>(
    (batch, x, rows): (&Batch, &'a History, u64),
    start: [i64; 3],
    step: impl Fn([i64; 3], Word, [Word; 2]) -> [i64; 3],
    mut finish: impl FnMut(usize, Ring<'a>, u64, [i64; 3]),
) {
    let (schedule, seen) = (&batch.partition.schedule, &batch.track.seen.now);
    let (round, mut folded) = (schedule.round().unwrap_or(0..0), [[0; LANES]; 3]);
    let (mut equals, mut folded_slots) = ([[0; LANES]; 2], 0..0);
    for run in &schedule.runs {
        let (slot, ring) = (run.slot as usize, x.ring(run.slot));
        // Keys whose full windows are side by side are folded together.
        if slot.is_multiple_of(LANES)
            && slot + LANES <= round.end
            && let (Some(ends), rings) = (seen[slot..].first_chunk(), x.rings(slot))
            && let Some(end) = rings.line_of(ends)
            && ends.iter().all(|&end| end >= rows)
        {
            for (lane, &word) in rings.line(end.wrapping_sub(1)).iter().enumerate() {
                (equals[0][lane], equals[1][lane]) = x.codec.equals(word).into_inner();
                [folded[0][lane], folded[1][lane], folded[2][lane]] = start;
            }
            for line in (1..=rows as usize).map(|back| end.wrapping_sub(back)) {
                x.prefetch_next(slot, line);
                for (lane, &word) in rings.line(line).iter().enumerate() {
                    let ([a, b, c], own) = (&mut folded, [equals[0][lane], equals[1][lane]]);
                    [a[lane], b[lane], c[lane]] = step([a[lane], b[lane], c[lane]], word, own);
                }
            }
            folded_slots = slot..slot + LANES;
        }
        for (place, row) in run.places().zip(seen[slot] - u64::from(run.rows)..) {
            let mut found =
                [folded[0][slot % LANES], folded[1][slot % LANES], folded[2][slot % LANES]];
            if !folded_slots.contains(&slot) {
                let own = x.codec.equals(ring.word(row)).into_inner().into();
                found = start;
                for row in (row + 1).saturating_sub(rows)..row + 1 {
                    found = step(found, ring.word(row), own);
                }
            }
            finish(place, ring, row, found);
        }
    }
}

impl Operator for Scan {
    fn run(&mut self, batch: &Batch, outputs: &mut [Vector]) -> Result<(), Refusal> {
        self.results.codec = self.member.codec(batch.histories);
        self.results.blank(batch.rows);
        dispatch!(batch.level, simd => {
            self.scan(simd, batch);
            self.results.decode(batch.partition.schedule.shuffle(), &mut outputs[0]);
        });
        Ok(())
    }
}

impl Scan {
    #[inline(always)]
    fn scan<S: Simd>(&mut self, simd: S, batch: &Batch) {
        let Self { rows, member, results } = self;
        let Some(x) = member.histories.first().map(|&history| &batch.histories[history]) else {
            for run in &batch.partition.schedule.runs {
                let first = batch.track.seen.now[run.slot as usize] - u64::from(run.rows);
                run.places()
                    .zip(first..)
                    .for_each(|(place, row)| results.set_integer(place, row.into()));
            }
            return;
        };
        let window = |row: u64| (row + 1).saturating_sub(*rows)..row + 1;
        let Measure::Rolling { statistic, min_samples } = &member.call.measure else {
            let mut fill = Words::new(x.codec);
            fill.words.push(NULL_WORD);
            fill.encode(0, batch.input(0), 0..1);
            return each_row(
                batch,
                x,
                *rows,
                #[inline(always)]
                |place, ring, row| match row.checked_sub(*rows) {
                    Some(row) => results.set(place, ring.word(row), || ring.spilled(row)),
                    None => results.set(place, fill.words[0], || fill.spilled(0)),
                },
            );
        };
        let fewest = (*min_samples).max(1) as usize;
        match *statistic {
            Rolling::Extreme { greatest } => fold_windows(
                (batch, x, *rows),
                [i64::MAX, NULL_WORD, 0],
                // Less one, a null is the greatest.
                #[inline(always)]
                |[least, most, values], word, _| {
                    [
                        least.min(word.wrapping_sub(1)),
                        most.max(word),
                        values + i64::from(word != NULL_WORD),
                    ]
                },
                #[inline(always)]
                |place, ring, row, found| {
                    extreme(x, ring, window(row), found, (greatest, fewest), place, results);
                },
            ),
            Rolling::Rank(method) => fold_windows(
                (batch, x, *rows),
                [0; 3],
                #[inline(always)]
                |[nulls, below, up_to], word, [least, greatest]| {
                    [
                        nulls + i64::from(word == NULL_WORD),
                        below + i64::from(word < least),
                        up_to + i64::from(word <= greatest),
                    ]
                },
                #[inline(always)]
                |place, ring, row, counts| {
                    results.set_float(place, rank(x, ring, window(row), counts, method, fewest));
                },
            ),
            Rolling::Weighted { mean, ref weights } => {
                let weights: Vec<_> = weights.iter().map(|weight| weight.0).collect();
                let mut sums = Weighted::new(x, &weights, mean, *min_samples);
                each_row(
                    batch,
                    x,
                    *rows - 1,
                    #[inline(always)]
                    |place, ring, row| sums.add(simd, place, ring, window(row), results),
                );
                sums.finish(simd, results);
            }
            Rolling::Weighed { of, ref weights } => {
                let mut values = Vec::new();
                each_row(batch, x, *rows - 1, |place, ring, row| {
                    values.clear();
                    values.extend(window(row).map(|row| Codec::Float.float(ring.word(row))));
                    let has_enough = values.len() >= fewest;
                    results
                        .set_float(place, if has_enough { of.of(&values, weights) } else { NULL });
                });
            }
            _ => unreachable!("the others are followed, not scanned"),
        }
    }
}

#[inline(always)]
fn extreme(
    x: &History,
    ring: Ring,
    window: Range<u64>,
    [least, most, values]: [i64; 3],
    (greatest, fewest): (bool, usize),
    place: usize,
    results: &mut Words,
) {
    let word = if greatest || x.codec.is_nan(most) { most } else { least.wrapping_add(1) };
    let equals = x.codec.equals(word);
    if (values as usize) < fewest {
        results.set_null(place);
    } else if equals.start() == equals.end() && !x.codec.is_spilled(word) {
        results.words[place] = word;
    } else {
        // The word does not say all. Of equal values, the latest wins.
        let rows = window.filter(|&row| equals.contains(&ring.word(row)));
        let key = |&row: &u64| x.sort_key(ring, row);
        let row = if greatest { rows.max_by_key(key) } else { rows.rev().min_by_key(key) };
        row.into_iter().for_each(|row| results.set(place, ring.word(row), || ring.spilled(row)));
    }
}

/// Of the last row.
#[inline(always)]
fn rank(
    x: &History,
    ring: Ring,
    window: Range<u64>,
    counts: [i64; 3],
    method: RankMethod,
    fewest: usize,
) -> f64 {
    let (row, word) = (window.end - 1, ring.word(window.end - 1));
    let [nulls, below, up_to] = [counts[0] as usize, counts[1] as usize, counts[2] as usize];
    if word == NULL_WORD || (window.end - window.start) as usize - nulls < fewest {
        return NULL;
    }
    let keys = window.filter(|&row| ring.word(row) != NULL_WORD).map(|row| x.sort_key(ring, row));
    let lower = keys.clone().filter(|&key| key < x.sort_key(ring, row));
    let (below, equal) = if x.codec.is_spilled(word) {
        (lower.clone().count(), keys.filter(|&key| key == x.sort_key(ring, row)).count())
    } else {
        (below - nulls, up_to - below)
    };
    method.of(below, equal - 1, equal, || lower.collect::<std::collections::BTreeSet<_>>().len())
}

/// Exact sums of products, a vector of full windows at a time.
struct Weighted<'a> {
    x: &'a History,
    weights: &'a [f64],
    /// The rounded sum of the weights for a mean, and otherwise 1.
    divisor: f64,
    mean: bool,
    min_samples: u64,
    is_safe: bool,
    /// By row of the window, then by lane.
    values: Vec<f64>,
    waiting: Vec<(usize, Ring<'a>, u64)>,
}

impl<'a> Weighted<'a> {
    fn new(x: &'a History, weights: &'a [f64], mean: bool, min_samples: u64) -> Self {
        let divisor = if mean { rounded_sum(weights) } else { 1.0 };
        let is_safe = |weight: &f64| *weight == 0.0 || SAFE_MAGNITUDES.contains(&weight.abs());
        let (is_safe, values) =
            (weights.iter().all(is_safe) && divisor != 0.0, vec![0.0; weights.len() * MOST_LANES]);
        Self { x, weights, divisor, mean, min_samples, is_safe, values, waiting: Vec::new() }
    }

    #[inline(always)]
    fn add<S: Simd>(
        &mut self,
        simd: S,
        place: usize,
        ring: Ring<'a>,
        window: Range<u64>,
        results: &mut Words,
    ) {
        let rows = window.end - window.start;
        if rows < self.min_samples {
            return results.set_null(place);
        }
        if rows < self.weights.len() as u64 || !self.is_safe {
            return results.set_float(place, self.exactly(ring, window));
        }
        let slots = self.values[self.waiting.len()..].iter_mut().step_by(MOST_LANES);
        slots
            .zip(window.clone())
            .for_each(|(slot, row)| *slot = Codec::Float.float(ring.word(row)));
        self.waiting.push((place, ring, window.end));
        if self.waiting.len() == S::f64s::LEN {
            self.finish(simd, results);
        }
    }

    /// The sum is `high + low` and what `lost` bounds, which is mostly nothing.
    #[inline(always)]
    fn finish<S: Simd>(&mut self, simd: S, results: &mut Words) {
        let zero = S::f64s::splat(simd, 0.0);
        let (mut high, mut low, mut lost) = (zero, zero, zero);
        for (row, &weight) in self.weights.iter().enumerate() {
            let value: S::f64s = load(simd, &self.values, row * MOST_LANES);
            let is_safe = value.simd_eq(0.0)
                | (value.abs().simd_ge(SAFE_MAGNITUDES.start)
                    & value.abs().simd_lt(SAFE_MAGNITUDES.end));
            let product = value * weight;
            let [sum, rest] = difference::<S>(high, -product);
            let [error, first] = difference::<S>(rest, -value.mul_sub_precise(weight, product));
            let [errors, second] = difference::<S>(low, -error);
            (high, low) = (sum, errors);
            lost = is_safe.select(lost + (first.abs() + second.abs()), zero + f64::NAN);
        }
        let margin = lost.simd_eq(0.0).select(zero, (lost + low.abs() * f64::EPSILON) * 2.0);
        let mut sums = [0.0; MOST_LANES];
        store(round_within::<S>(high, low, margin) / self.divisor, &mut sums, 0);
        for (&(place, ring, end), sum) in self.waiting.iter().zip(sums) {
            results.set_float(
                place,
                if sum.is_nan() {
                    self.exactly(ring, end - self.weights.len() as u64..end)
                } else {
                    sum
                },
            );
        }
        self.waiting.clear();
    }

    #[cold]
    fn exactly(&self, ring: Ring, window: Range<u64>) -> f64 {
        if window.clone().any(|row| ring.word(row) == NULL_WORD) {
            return NULL;
        }
        let weights = &self.weights[self.weights.len() - (window.end - window.start) as usize..];
        let divisor = if self.mean { rounded_sum(weights) } else { 1.0 };
        let terms = window.filter_map(|row| self.x.scalar(ring, row)).zip(weights);
        let irregular: f64 = terms
            .clone()
            .filter(|(value, _)| !value.float().is_finite())
            .map(|(value, weight)| value.float() * weight)
            .sum();
        let sum = if irregular == 0.0 {
            let mut totals = Totals::new([Moment::Wsum].into_iter());
            terms.for_each(|(value, &weight)| totals.update(value, Some(Scalar::Float(weight)), 1));
            totals.moment(Moment::Wsum)
        } else {
            irregular
        };
        match sum / divisor {
            _ if divisor == 0.0 => 0.0,
            mean if mean.is_nan() => f64::NAN,
            mean => mean,
        }
    }
}

fn rounded_sum(weights: &[f64]) -> f64 {
    if weights.iter().all(|weight| weight.fract() == 0.0 && weight.abs() < 1e6) {
        return weights.iter().sum::<f64>() + 0.0;
    }
    let mut totals = Totals::new([Moment::Sum].into_iter());
    weights.iter().for_each(|&weight| totals.update(Scalar::Float(weight), None, 1));
    totals.moment(Moment::Sum)
}
