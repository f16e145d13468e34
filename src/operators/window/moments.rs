//! The moments of each key's chosen rows: estimated where that is sure, and exact elsewhere.

use fearless_simd::Level;
use hashbrown::HashMap;

use super::summaries::{Finish, Summary};
use super::wave::{Moves, NONE, Wave};
use super::{Measure, Rolling};
use crate::keys::Slot;
use crate::operand::{NULL, is_null};
use crate::operators::Refusal;
use crate::stat::{LANES, LaneTotals, Lanes, Moment, Sides, Statistic, Tally, Totals, lanes_of};
use crate::state::{History, Words};

/// A moment, and Polars' rules for it if it is one of Polars' own.
struct Wanted {
    output: usize,
    moment: Moment,
    min_samples: u64,
    filler: Option<(f64, u32)>,
}

pub struct Moments {
    /// The histories of `x` and, if the moments are paired, `y`.
    operands: Vec<usize>,
    wanted: Vec<Wanted>,
    totals: LaneTotals,
    sides: Box<Sides>,
    results: Box<Lanes>,
    /// For keys with a chosen value that is not finite, which have their bits set in `irregular`.
    tallies: HashMap<Slot, Tally>,
    irregular: Vec<u64>,
    /// For keys that were in doubt even with a fresh frame, with how many more moves to follow.
    exact: HashMap<Slot, (Totals, usize)>,
    rows: Vec<u64>,
    values: [Vec<f64>; 2],
}

impl Moments {
    pub fn new(
        operands: Vec<usize>,
        measures: &[(usize, &Measure, Moment)],
        terms: usize,
        level: Level,
    ) -> Self {
        let wanted = measures.iter().map(|&(output, measure, moment)| match *measure {
            Measure::Rolling { min_samples, .. } => Wanted {
                output,
                moment,
                min_samples,
                filler: Rolling::filler(Statistic::Moment(moment)),
            },
            _ => Wanted { output, moment, min_samples: 0, filler: None },
        });
        let moments: Vec<_> = measures.iter().map(|&(.., moment)| moment).collect();
        let (tallies, irregular, exact, rows, values) = Default::default();
        Self {
            operands,
            wanted: wanted.collect(),
            totals: LaneTotals::new(&moments, terms, level),
            sides: Box::new([[Lanes([NULL; LANES]); 2]; 2]),
            results: Box::new(Lanes([NULL; LANES])),
            tallies,
            irregular,
            exact,
            rows,
            values,
        }
    }

    /// The operands of a row, unless one is null. Where there is no `y`, it is 1.
    #[inline(always)]
    fn read(&self, histories: &[History], slot: Slot, row: u64) -> Option<[f64; 2]> {
        let mut values = [1.0; 2];
        for (value, &history) in values.iter_mut().zip(&self.operands) {
            *value = histories[history].codec.float(histories[history].ring(slot).word(row));
        }
        (!is_null(values[0]) & !is_null(values[1])).then_some(values)
    }

    fn tally(&mut self, slot: Slot, [x, y]: [f64; 2], sign: i64) {
        let tally = self.tallies.entry(slot).or_default();
        tally.add(x, y, sign);
        let (bits, bit) =
            (&mut self.irregular[slot as usize / LANES], 1 << (slot as usize % LANES));
        *bits |= bit;
        if tally.is_all_finite() {
            *bits &= !bit;
            self.tallies.remove(&slot);
        }
    }

    /// For a side in which some operand is null or not finite.
    #[cold]
    fn put_irregular(&mut self, histories: &[History], slot: Slot, row: u64, side: usize) {
        let Some(values) = self.read(histories, slot, row) else { return };
        self.tally(slot, values, [1, -1][side]);
        for (operand, value) in values.into_iter().enumerate().take(self.operands.len()) {
            let value =
                if value.is_finite() { value } else { self.totals.centre(slot as usize, operand) };
            self.sides[side][operand].0[slot as usize % LANES] = value;
        }
    }

    #[inline(always)]
    fn gather<const OPERANDS: usize>(&mut self, histories: &[History], wave: &Wave, moves: &Moves) {
        let operands: [_; OPERANDS] = std::array::from_fn(|operand| {
            let history = &histories[self.operands[operand]];
            (history.codec, history.rings(wave.first))
        });
        for lane in lanes_of(moves.mask) {
            for (side, row) in [moves.entering[lane], moves.leaving[lane]].into_iter().enumerate() {
                if row == NONE {
                    continue;
                }
                let values = operands.map(|(codec, rings)| codec.float(rings[lane].word(row)));
                if values.iter().all(|value| value.is_finite()) {
                    (0..OPERANDS)
                        .for_each(|operand| self.sides[side][operand].0[lane] = values[operand]);
                } else {
                    self.put_irregular(histories, wave.slot(lane), row, side);
                }
            }
        }
    }

    fn start_afresh(&mut self, histories: &[History], slot: Slot, rows: &[u64]) {
        self.forget_tally(slot);
        self.values.iter_mut().for_each(Vec::clear);
        for &row in rows {
            let Some(values) = self.read(histories, slot, row) else { continue };
            if !(values[0].is_finite() & values[1].is_finite()) {
                self.tally(slot, values, 1);
            }
            (0..2).for_each(|operand| self.values[operand].push(values[operand]));
        }
        self.totals.start_afresh(slot as usize, &mut self.values);
        if rows.len() > 1 << 16 {
            self.values = Default::default();
        }
    }

    fn forget_tally(&mut self, slot: Slot) {
        if !self.tallies.is_empty() {
            self.irregular[slot as usize / LANES] &= !(1 << (slot as usize % LANES));
            self.tallies.remove(&slot);
        }
    }

    /// Mends the results of the lanes that are in doubt, or that have a value that is not finite.
    #[cold]
    fn settle(&mut self, finish: &Finish, moment: Moment, mut doubts: u64) {
        let (Finish { histories, wave, .. }, mut rows) = (finish, std::mem::take(&mut self.rows));
        let irregular = self.irregular[wave.first / LANES] & finish.mask;
        // The verdict on a weighted mean needs the exact sign of its weights.
        let verdicts = if moment == Moment::Wavg { 0 } else { irregular };
        doubts &= !irregular;
        let mut fresh = 0;
        for lane in lanes_of(doubts)
            .filter(|&lane| !self.exact.contains_key(&wave.slot(lane)))
            .collect::<Vec<_>>()
        {
            finish.chosen.list(lane, &mut rows);
            self.start_afresh(histories, wave.slot(lane), &rows);
            fresh |= 1 << lane;
        }
        if fresh != 0 {
            let mut results = Lanes([NULL; LANES]);
            doubts = doubts & !fresh | self.totals.finish(moment, wave.first, fresh, &mut results);
            lanes_of(fresh).for_each(|lane| self.results.0[lane] = results.0[lane]);
        }
        for lane in lanes_of(doubts | irregular & !verdicts) {
            let slot = wave.slot(lane);
            let (totals, _) = self.exact.entry(slot).or_insert_with(|| {
                let mut totals = Totals::new(self.wanted.iter().map(|wanted| wanted.moment));
                finish.chosen.list(lane, &mut rows);
                rows.iter()
                    .for_each(|&row| update(&mut totals, histories, &self.operands, slot, row, 1));
                (totals, rows.len())
            });
            self.results.0[lane] = totals.moment(moment);
        }
        for lane in lanes_of(verdicts) {
            let mut tally = self.tallies[&wave.slot(lane)];
            tally.values = self.totals.count(wave.first + lane) as i64;
            self.results.0[lane] = tally.verdict(moment, || 0.0).unwrap_or(NULL);
        }
        self.rows = rows;
    }

    /// Applies Polars' rules for short and flat windows.
    #[inline(always)]
    fn follow_polars(&mut self, wanted: usize, first: usize, mask: u64) {
        let Wanted { min_samples, filler, moment, .. } = self.wanted[wanted];
        if let Some((filler, fewest)) = filler {
            let nulls = lanes_of(mask)
                .fold(0, |nulls, lane| nulls | u64::from(is_null(self.results.0[lane])) << lane);
            if nulls != 0 {
                lanes_of(self.totals.with_at_least(fewest.into(), first, nulls))
                    .for_each(|lane| self.results.0[lane] = filler);
            }
        }
        if min_samples > 0 && (filler.is_some() || min_samples > moment.fewest_values().into()) {
            let short = mask & !self.totals.with_at_least(min_samples as f64, first, mask);
            lanes_of(short).for_each(|lane| self.results.0[lane] = NULL);
        }
    }
}

fn update(
    totals: &mut Totals,
    histories: &[History],
    operands: &[usize],
    slot: Slot,
    row: u64,
    sign: i64,
) {
    let mut values = operands
        .iter()
        .map(|&history| histories[history].scalar(histories[history].ring(slot), row));
    match (values.next(), values.next()) {
        (Some(Some(x)), None) => totals.update(x, None, sign),
        (Some(Some(x)), Some(Some(y))) => totals.update(x, Some(y), sign),
        _ => {}
    }
}

impl Summary for Moments {
    fn grow(&mut self, slots: usize) {
        self.totals.grow(slots);
        self.irregular.resize(slots.div_ceil(LANES), 0);
    }

    fn rebuild(&mut self, histories: &[History], slot: Slot, rows: &[u64]) {
        self.free(slot);
        self.start_afresh(histories, slot, rows);
    }

    fn apply(&mut self, histories: &[History], wave: &Wave, moves: &Moves) {
        if self.operands.len() == 1 {
            self.gather::<1>(histories, wave, moves);
        } else {
            self.gather::<2>(histories, wave, moves);
        }
        self.totals.update(wave.first, moves.mask, &mut self.sides);
        if !self.exact.is_empty() {
            moves.for_each(|lane, row, sign| {
                let slot = wave.slot(lane);
                let Some((totals, moves_left)) = self.exact.get_mut(&slot) else { return };
                // By then, following has cost as much as starting again would.
                match moves_left.checked_sub(1) {
                    Some(left) => *moves_left = left,
                    None => return drop(self.exact.remove(&slot)),
                }
                update(totals, histories, &self.operands, slot, row, sign);
            });
        }
    }

    fn finish(&mut self, finish: &Finish, results: &mut [Words]) -> Result<(), Refusal> {
        let (&Finish { histories, wave, mask, .. }, operands) = (finish, self.operands.len());
        let scales = [0, operands - 1].map(|operand| histories[self.operands[operand]].ty.scale);
        for wanted in 0..self.wanted.len() {
            let Wanted { output, moment, .. } = self.wanted[wanted];
            let doubts = self.totals.finish(moment, wave.first, mask, &mut self.results);
            if doubts | self.irregular[wave.first / LANES] & mask != 0 {
                self.settle(finish, moment, doubts);
            }
            self.follow_polars(wanted, wave.first, mask);
            let words: &mut [u64] = bytemuck::cast_slice_mut(&mut self.results.0);
            if scales != [0, 0] {
                Statistic::Moment(moment).place_decimal_point(scales, words);
            }
            let into: &mut [u64] = bytemuck::cast_slice_mut(&mut results[output].words);
            if mask == u64::MAX && wave.place(LANES - 1) - wave.place(0) == LANES - 1 {
                into[wave.place(0)..][..LANES].copy_from_slice(words);
            } else {
                lanes_of(mask).for_each(|lane| into[wave.place(lane)] = words[lane]);
            }
        }
        Ok(())
    }

    fn begin_batch(&mut self) {
        if self.rows.capacity() > 1 << 16 {
            self.rows = Vec::new();
        }
    }

    fn free(&mut self, slot: Slot) {
        self.forget_tally(slot);
        self.sides
            .as_flattened_mut()
            .iter_mut()
            .for_each(|side| side.0[slot as usize % LANES] = NULL);
        if !self.exact.is_empty() {
            self.exact.remove(&slot);
        }
    }

    fn heap_bytes(&self) -> usize {
        self.totals.heap_bytes()
    }
}
