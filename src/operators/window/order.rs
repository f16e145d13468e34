//! Each key's window sorted by one column, for every top, both directions, ranks and extremes.
//!
//! Nulls are left out, and NaNs come last. Equal keys are in row order in one *view*, and in the
//! reverse in the other; read from either end, the two give both rules for ties in both directions.

use std::ops::Range;

use super::quantile::plain;
use super::sorted::{Rows, Sorted};
use super::tree::Entry;
use super::wave::{NONE, Wave};
use super::{Measure, RankMethod, Rolling};
use crate::keys::Slot;
use crate::select::{Rule, Ties};
use crate::stat::{LANES, lanes_of};
use crate::state::{Codec, History, NULL_WORD, Words};

/// The place of a row that is no candidate.
pub const NOWHERE: u32 = u32::MAX;

const KEYS_AHEAD: usize = 3;

/// How a rule reads an order, best first.
#[derive(Clone, Copy, Default)]
pub struct Reading {
    pub view: usize,
    pub from_end: bool,
}

impl Reading {
    pub fn of(rule: &Rule) -> Self {
        Self {
            view: usize::from(rule.ascending == (rule.ties == Ties::Latest)),
            from_end: !rule.ascending,
        }
    }

    /// Turns a place among so many candidates in its view into one in this reading, and back.
    #[inline(always)]
    pub fn turn(self, place: usize, candidates: usize) -> usize {
        if self.from_end { candidates - 1 - place } else { place }
    }
}

/// What one step did to one key.
#[derive(Clone, Copy, Default)]
pub struct Change {
    /// By view and then end: the place that a row left, and the place that one now has.
    places: [[[u32; 2]; 2]; 2],
    /// The candidates before and after.
    pub candidates: [u32; 2],
}

impl Change {
    #[inline(always)]
    pub fn places(&self, reading: Reading) -> [u32; 2] {
        self.places[reading.view & 1][usize::from(reading.from_end)]
    }
}

pub struct Order<S> {
    pub by: usize,
    pub weight: Option<usize>,
    /// Which views are read. The first that is, is searched.
    views: Range<usize>,
    sorted: [Vec<S>; 2],
    nans: Vec<u32>,
    pub changes: [Change; LANES],
    entries: Vec<Entry>,
}

/// One key's order.
pub struct Key<'a, S> {
    by: &'a History,
    rows: Rows<'a>,
    sorted: &'a S,
    pub candidates: usize,
}

impl<S: Sorted> Order<S> {
    pub fn new(
        by: usize,
        weight: Option<usize>,
        readings: impl Iterator<Item = Reading> + Clone,
    ) -> Self {
        let views = readings.map(|reading| reading.view);
        let views = views.clone().min().unwrap_or(0)..views.max().unwrap_or(0) + 1;
        let (sorted, nans, entries) = Default::default();
        Self { by, weight, views, sorted, nans, changes: [Change::default(); LANES], entries }
    }

    pub fn grow(&mut self, slots: usize) {
        self.sorted[self.views.clone()]
            .iter_mut()
            .for_each(|sorted| sorted.resize_with(slots, S::default));
        self.nans.resize(slots, 0);
    }

    pub fn free(&mut self, slot: Slot) {
        self.sorted[self.views.clone()]
            .iter_mut()
            .for_each(|sorted| sorted[slot as usize] = S::default());
    }

    pub fn heap_bytes(&self) -> usize {
        self.sorted.iter().flatten().map(|sorted| size_of::<S>() + sorted.heap_bytes()).sum()
    }

    #[inline(always)]
    pub fn key<'a>(
        &'a self,
        histories: &'a [History],
        slot: Slot,
        newest: u64,
        view: usize,
    ) -> Key<'a, S> {
        let (by, sorted) = (&histories[self.by], &self.sorted[view & 1][slot as usize]);
        let candidates = sorted.size() - self.nans[slot as usize] as usize;
        Key { by, rows: Rows { ring: by.ring(slot), newest }, sorted, candidates }
    }

    #[inline(always)]
    fn holds(&self, histories: &[History], slot: Slot, row: u64) -> bool {
        row != NONE
            && histories[self.by].ring(slot).word(row) != NULL_WORD
            && self.weight.is_none_or(|weights| {
                let weight = histories[weights].ring(slot).word(row);
                weight != NULL_WORD && !histories[weights].codec.is_nan(weight)
            })
    }

    pub fn rebuild(&mut self, histories: &[History], slot: Slot, window: Range<u64>) {
        let (by, mut entries) = (&histories[self.by], std::mem::take(&mut self.entries));
        let ring = by.ring(slot);
        entries.clear();
        entries.extend(
            window
                .filter(|&row| self.holds(histories, slot, row))
                .map(|row| (by.sort_key(ring, row).0, row)),
        );
        let key =
            |&(word, row): &Entry| (word, by.codec.is_spilled(word).then(|| ring.spilled(row)));
        if entries.iter().any(|&(word, _)| by.codec.is_spilled(word)) {
            entries.sort_by_key(key);
        } else {
            entries.sort_unstable();
        }
        self.nans[slot as usize] =
            entries.iter().rev().take_while(|(word, _)| by.codec.is_nan(*word)).count() as u32;
        for view in self.views.clone() {
            if view == 1 {
                entries
                    .chunk_by_mut(|a, b| a.0 == b.0 && key(a) == key(b))
                    .for_each(<[_]>::reverse);
            }
            self.sorted[view][slot as usize] = S::of(&entries);
        }
        if entries.len() < 1 << 16 {
            self.entries = entries;
        }
    }

    /// Lets the expiring row of each lane of `mask` go and, if one `arrives`, takes in its latest.
    pub fn step(&mut self, histories: &[History], wave: &Wave, mask: u64, arrives: bool) {
        let by = &histories[self.by];
        let mut later = lanes_of(mask).skip(KEYS_AHEAD);
        for lane in lanes_of(mask) {
            if let Some(lane) = later.next() {
                let (slot, newest) = (wave.slot(lane), wave.rows[lane]);
                let rows = Rows { ring: by.ring(slot), newest };
                for view in self.views.clone() {
                    let start = if view == self.views.start { wave.expiring[lane] } else { NONE };
                    self.sorted[view & 1][slot as usize].prefetch(rows, start);
                }
            }
            let (slot, row, expiring) = (wave.slot(lane), wave.rows[lane], wave.expiring[lane]);
            let key = self.key(histories, slot, row, self.views.start);
            let (ring, before) = (key.rows.ring, key.candidates);
            let removed = self.holds(histories, slot, expiring).then(|| key.equals(expiring, 1));
            let inserted =
                (arrives && self.holds(histories, slot, row)).then(|| key.equals(row, 0));
            let word = ring.word(row);
            let leaves = removed.as_ref().is_some_and(|equals| equals.start < before);
            let enters = inserted.is_some() && !by.codec.is_nan(word);
            let after = before + usize::from(enters) - usize::from(leaves);
            if (leaves, enters) != (removed.is_some(), inserted.is_some()) {
                let nans = &mut self.nans[slot as usize];
                *nans = *nans + u32::from(inserted.is_some() && !enters)
                    - u32::from(removed.is_some() && !leaves);
            }
            let change = &mut self.changes[lane];
            change.candidates = [before as u32, after as u32];
            for view in self.views.clone() {
                // The row that expires is the oldest of its equals, and the one that arrives the latest.
                let from = removed
                    .as_ref()
                    .map(|equals| if view == 0 { equals.start } else { equals.end - 1 });
                let to = inserted
                    .as_ref()
                    .map(|equals| if view == 0 { equals.end } else { equals.start });
                let to = to.map(|to| to - usize::from(from.is_some_and(|from| from < to)));
                self.sorted[view & 1][slot as usize].replace(from, to, (word, row));
                let (from, to) = (from.filter(|_| leaves), to.filter(|_| enters));
                let place = |place: Option<usize>| place.map_or(NOWHERE, |place| place as u32);
                change.places[view & 1] = [
                    [place(from), place(to)],
                    [place(from.map(|from| before - 1 - from)), place(to.map(|to| after - 1 - to))],
                ];
            }
        }
    }

    /// Writes one of Polars' statistics of the order itself.
    pub fn finish(
        &self,
        histories: &[History],
        wave: &Wave,
        mask: u64,
        measure: &Measure,
        results: &mut Words,
    ) {
        let Measure::Rolling { statistic, min_samples } = measure else { return };
        for lane in lanes_of(mask) {
            let (key, place) = (
                self.key(histories, wave.slot(lane), wave.rows[lane], self.views.start),
                wave.place(lane),
            );
            let (ring, values) = (key.rows.ring, key.sorted.size());
            match *statistic {
                _ if (values as u64) < (*min_samples).max(1) => results.set_null(place),
                Rolling::Extreme { greatest } => {
                    let ends = if greatest || key.candidates < values { values - 1 } else { 0 };
                    let row = key.latest_equal(ends, self.views.start);
                    results.set(place, ring.word(row), || ring.spilled(row));
                }
                Rolling::Rank(method) if ring.word(wave.rows[lane]) != NULL_WORD => {
                    results.set_float(place, key.rank(method));
                }
                Rolling::Quantile(quantile) => {
                    let value = |at| ring.word(key.latest_equal(at, self.views.start));
                    let value = quantile.of(values, |at| Codec::Float.float(value(at)));
                    results.set_float(place, plain(value));
                }
                _ => results.set_null(place),
            }
        }
    }
}

impl<S: Sorted> Key<'_, S> {
    /// The row at a place of the view.
    #[inline(always)]
    pub fn row(&self, place: usize) -> u64 {
        self.sorted.row(self.rows, place)
    }

    /// The places of the rows whose key equals that of `row`. There are at least `fewest`.
    #[inline(always)]
    pub fn equals(&self, row: u64, fewest: usize) -> Range<usize> {
        let word = self.rows.ring.word(row);
        let (least, greatest) = self.by.codec.equals(word).into_inner();
        let start = self.sorted.partition_point(self.rows, |word| word < least);
        let mut end = start + fewest;
        if end < self.sorted.size() && self.sorted.word(self.rows, end) <= greatest {
            end = self.sorted.partition_point(self.rows, |word| word <= greatest);
        }
        if self.by.codec.is_spilled(word) { self.equal_bytes(row, start..end) } else { start..end }
    }

    #[cold]
    fn equal_bytes(&self, row: u64, places: Range<usize>) -> Range<usize> {
        let first_not = |before: fn(std::cmp::Ordering) -> bool| {
            let (mut start, mut end) = (places.start, places.end);
            while start < end {
                let middle = start.midpoint(end);
                let order =
                    self.rows.ring.spilled(self.row(middle)).cmp(self.rows.ring.spilled(row));
                (start, end) = if before(order) { (middle + 1, end) } else { (start, middle) };
            }
            start
        };
        first_not(|order| order.is_lt())..first_not(|order| order.is_le())
    }

    /// The latest row whose key equals that at a place. Only zeros and NaNs can show which it is.
    #[inline(always)]
    fn latest_equal(&self, place: usize, view: usize) -> u64 {
        let word = self.sorted.word(self.rows, place);
        if self.by.codec.equals(word) == (word..=word) {
            return self.row(place);
        }
        let equals = self.equals(self.row(place), 1);
        self.row(if view == 0 { equals.end - 1 } else { equals.start })
    }

    /// Of the newest row.
    fn rank(&self, method: RankMethod) -> f64 {
        let equals = self.equals(self.rows.newest, 1);
        let distinct_below = || unreachable!("dense ranks have a summary of their own");
        method.of(equals.start, equals.len() - 1, equals.len(), distinct_below)
    }

    /// Whether two rows have equal keys.
    pub fn ties(&self, a: u64, b: u64) -> bool {
        self.by.sort_key(self.rows.ring, a) == self.by.sort_key(self.rows.ring, b)
    }
}
