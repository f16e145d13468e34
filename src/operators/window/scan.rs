//! Results that are read straight from a history: shifts, weighted sums, and short windows' orders.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};

use super::weighted::Weighted;
use super::{Measure, Member, RankMethod, Rolling, Start};
use crate::operand::NULL;
use crate::operators::{Batch, Operator, Refusal};
use crate::stat::LANES;
use crate::state::{Codec, History, NULL_WORD, Ring, Rings, Word, Words};
use crate::vector::Vector;

/// Up to this many rows, reading a whole window is cheaper than keeping it sorted.
pub const MOST_ROWS: u64 = 32;

const KEYS_AHEAD: usize = 8;
const LINES_AT_ONCE: usize = 5;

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

/// Some rows of the batch.
enum Rows<'a> {
    /// By its place, with its ring and its number.
    One(usize, Ring<'a>, u64),
    /// One for each of [`LANES`] keys, whose full windows are side by side and end before a line.
    Level { first_place: usize, rings: &'a Rings, line: usize, ends: &'a [u64; LANES] },
}

/// Shows `visit` all the rows of the batch, whose windows have so many `rows`.
#[inline(always)]
fn each_row<'a>(batch: &Batch<'a>, x: &'a History, rows: u64, mut visit: impl FnMut(Rows<'a>)) {
    let (schedule, seen) = (&batch.partition.schedule, &batch.track.seen.now);
    let (round, mut runs) = (schedule.round().unwrap_or(0..0), &schedule.runs[..]);
    while let Some(run) = runs.first() {
        let slot = run.slot as usize;
        if slot.is_multiple_of(LANES)
            && slot + LANES <= round.end
            && let (Some(ends), rings) = (seen[slot..].first_chunk(), x.rings(slot))
            && let Some(line) = rings.line_of(ends)
            && ends.iter().all(|&end| end >= rows)
        {
            (1..=rows.min(MOST_ROWS) as usize)
                .for_each(|back| x.prefetch_next(slot, line.wrapping_sub(back)));
            visit(Rows::Level { first_place: run.start as usize, rings, line, ends });
            runs = &runs[LANES..];
            continue;
        }
        if let Some(later) = runs.get(KEYS_AHEAD) {
            let first = seen[later.slot as usize] - u64::from(later.rows);
            x.ring(later.slot).prefetch((first + 1).wrapping_sub(rows));
        }
        for (place, row) in run.places().zip(seen[slot] - u64::from(run.rows)..) {
            visit(Rows::One(place, x.ring(run.slot), row));
        }
        runs = &runs[1..];
    }
}

impl<'a> Rows<'a> {
    /// Shows `visit` each of them as [`Self::One`] has it.
    #[inline(always)]
    fn for_each(self, mut visit: impl FnMut(usize, Ring<'a>, u64)) {
        match self {
            Self::One(place, ring, row) => visit(place, ring, row),
            Self::Level { first_place, rings, ends, .. } => {
                for (lane, end) in ends.iter().enumerate() {
                    visit(first_place + lane, rings.ring(lane), end - 1);
                }
            }
        }
    }
}

/// Shows `finish` each row with three numbers, which `step` makes of the words in its window of
/// `rows`. `step` is also shown the least and greatest words that equal the row's own, and passes
/// over nulls.
#[inline(always)]
fn fold_windows<'a>(
    (batch, x, rows): (&Batch<'a>, &'a History, u64),
    start: [i64; 3],
    step: impl Fn([i64; 3], Word, [Word; 2]) -> [i64; 3],
    mut finish: impl FnMut(usize, Ring<'a>, u64, [i64; 3]),
) {
    each_row(
        batch,
        x,
        rows,
        #[inline(always)]
        |some| match some {
            Rows::One(place, ring, row) => {
                let (own, mut found) = (x.codec.equals(ring.word(row)).into_inner().into(), start);
                for row in (row + 1).saturating_sub(rows)..row + 1 {
                    found = step(found, ring.word(row), own);
                }
                finish(place, ring, row, found);
            }
            Rows::Level { first_place, rings, line, ends } => {
                let mut found = [[0; LANES]; 3];
                // The loop over keys is the one that is vectorised, so it has few rows within it.
                let (mut least, mut greatest) = ([0; LANES], [0; LANES]);
                for (lane, &word) in rings.line(line.wrapping_sub(1)).iter().enumerate() {
                    (least[lane], greatest[lane]) = x.codec.equals(word).into_inner();
                    [found[0][lane], found[1][lane], found[2][lane]] = start;
                }
                for back in (1..=rows as usize).step_by(LINES_AT_ONCE) {
                    let mut lines = [&[NULL_WORD; LANES]; LINES_AT_ONCE];
                    for (words, back) in lines.iter_mut().zip(back..=rows as usize) {
                        *words = rings.line(line.wrapping_sub(back));
                    }
                    for lane in 0..LANES {
                        let mut own = [found[0][lane], found[1][lane], found[2][lane]];
                        for words in lines {
                            own = step(own, words[lane], [least[lane], greatest[lane]]);
                        }
                        [found[0][lane], found[1][lane], found[2][lane]] = own;
                    }
                }
                for (lane, end) in ends.iter().enumerate() {
                    let found = [found[0][lane], found[1][lane], found[2][lane]];
                    finish(first_place + lane, rings.ring(lane), end - 1, found);
                }
            }
        },
    );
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
                rows.saturating_add(1),
                #[inline(always)]
                |some| match some {
                    Rows::Level { first_place, rings, line, .. } if !x.is_irregular => {
                        let words = rings.line(line.wrapping_sub(*rows as usize + 1));
                        results.words[first_place..][..LANES].copy_from_slice(words);
                    }
                    _ => some.for_each(
                        #[inline(always)]
                        |place, ring, row| match row.checked_sub(*rows) {
                            Some(row) => results.set(place, ring.word(row), || ring.spilled(row)),
                            None => results.set(place, fill.words[0], || fill.spilled(0)),
                        },
                    ),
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
                |[values, above, from], word, [least, greatest]| {
                    [
                        values + i64::from(word != NULL_WORD),
                        above + i64::from(word > greatest),
                        from + i64::from(word >= least),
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
                    *rows,
                    #[inline(always)]
                    |some| match some {
                        Rows::Level { first_place, rings, line, ends } if sums.is_safe => {
                            sums.add_level(simd, first_place, (rings, line), ends, results);
                        }
                        _ => some.for_each(
                            #[inline(always)]
                            |place, ring, row| sums.add(simd, place, ring, window(row), results),
                        ),
                    },
                );
                sums.finish(simd, results);
            }
            Rolling::Weighed { of, ref weights } => {
                let mut values = Vec::new();
                each_row(batch, x, *rows, |some| {
                    some.for_each(|place, ring, row| {
                        values.clear();
                        values.extend(window(row).map(|row| Codec::Float.float(ring.word(row))));
                        let has_enough = values.len() >= fewest;
                        results.set_float(
                            place,
                            if has_enough { of.of(&values, weights) } else { NULL },
                        );
                    })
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
    let [values, above, from] = [counts[0] as usize, counts[1] as usize, counts[2] as usize];
    if word == NULL_WORD || values < fewest {
        return NULL;
    }
    let keys = window.filter(|&row| ring.word(row) != NULL_WORD).map(|row| x.sort_key(ring, row));
    let lower = keys.clone().filter(|&key| key < x.sort_key(ring, row));
    let (below, equal) = if x.codec.is_spilled(word) {
        (lower.clone().count(), keys.filter(|&key| key == x.sort_key(ring, row)).count())
    } else {
        (values - from, from - above)
    };
    method.of(below, equal - 1, equal, || lower.collect::<std::collections::BTreeSet<_>>().len())
}
