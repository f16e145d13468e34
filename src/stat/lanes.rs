//! [`bounded`](super::bounded) running totals of many keys, a vector of keys at a time.
//!
//! Each key has a *frame*: a centre that is subtracted from its values, exactly, and a power of two
//! that scales them to less than 1. A value outside the frame turns the key's totals to NaN, which
//! like any result that the bound leaves open is a doubt for the caller to settle.

use fearless_simd::{Level, dispatch, prelude::*};

use super::arithmetic::{Arithmetic, Rounded};
use super::bounded::{Estimate, Grids, SAFE_EXPONENTS, difference};
use super::moment::{Moment, specialise};
use super::totals::Totals;
use crate::operand::{NULL, leading_bit, power_of_two};
use crate::simd::{MOST_LANES, load, store};

/// So many consecutive keys are worked on together. A mask has a bit for each.
pub const LANES: usize = 64;

/// Beyond this many terms, the plain sum could not be had exactly from the centred one.
const MOST_CENTRED_TERMS: f64 = (1 << 24) as f64;

/// A new frame is so many powers of two wider than its values, so that it lasts.
const SPARE_BITS: i32 = 2;

/// A frame of equal values is this many powers of two narrower than they are large.
const FLAT_BITS: i32 = 8;

/// The fields of a key: its count, then three for each operand, then two for each total.
const COUNT: usize = 0;
const CENTRE: usize = 1;
const RADIUS: usize = 2;
/// No centred value has had a lower bit than this. It is infinite while all have been zero.
const QUANTUM: usize = 3;
const OPERAND_FIELDS: usize = 3;

#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Lanes(pub [f64; LANES]);

/// The values that enter and that leave, by operand. Each is finite, or NaN for no value.
pub type Sides = [[Lanes; 2]; 2];

/// One field of as many keys as the widest vector has.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Block([f64; MOST_LANES]);

/// The lanes in a mask.
#[inline(always)]
pub fn lanes_of(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % LANES)?;
        mask &= mask - 1;
        Some(lane)
    })
}

/// The first lane of each vector that has some lane of a mask.
#[inline(always)]
fn vectors_of<S: Simd>(mut mask: u64) -> impl Iterator<Item = usize> {
    for step in 0..S::f64s::LEN.ilog2() {
        mask |= mask >> (1 << step);
    }
    lanes_of(mask & (u64::MAX / ((1 << S::f64s::LEN) - 1))).map(|lane| lane & !(S::f64s::LEN - 1))
}

pub struct LaneTotals {
    level: Level,
    operands: usize,
    is_centred: bool,
    /// The powers of `x` and `y` in each total, and the first field of the total with some powers.
    powers: Vec<[usize; 2]>,
    field_of: [[usize; 3]; 5],
    fields: usize,
    /// A power of two that no key has more values than.
    headroom: f64,
    blocks: Vec<Block>,
}

impl LaneTotals {
    /// Whether one set of totals can serve both moments.
    pub fn can_share(a: Moment, b: Moment) -> bool {
        a.is_paired() == b.is_paired() && (!a.is_paired() || a.is_central() == b.is_central())
    }

    /// `terms` is a first guess of the most values that a key will have.
    pub fn new(moments: &[Moment], terms: usize, level: Level) -> Self {
        let powers: Vec<_> = Totals::new(moments.iter().copied()).powers().collect();
        let operands = 1 + usize::from(moments[0].is_paired());
        let (mut field_of, mut fields) = ([[0; 3]; 5], 1 + OPERAND_FIELDS * operands);
        for &[x, y] in &powers {
            (field_of[x][y], fields) = (fields, fields + 2);
        }
        let is_centred = moments.iter().any(|moment| moment.is_central());
        let headroom = terms.next_power_of_two().max(4) as f64;
        Self { level, operands, is_centred, powers, field_of, fields, headroom, blocks: Vec::new() }
    }

    pub fn grow(&mut self, slots: usize) {
        self.blocks.resize(slots.div_ceil(MOST_LANES) * self.fields, Block::default());
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(&self.blocks[..])
    }

    #[inline(always)]
    fn field(&self, slot: usize, field: usize) -> f64 {
        self.blocks[slot / MOST_LANES * self.fields + field].0[slot % MOST_LANES]
    }

    fn set_field(&mut self, slot: usize, field: usize, value: f64) {
        self.blocks[slot / MOST_LANES * self.fields + field].0[slot % MOST_LANES] = value;
    }

    /// How many values a key has.
    pub fn count(&self, slot: usize) -> f64 {
        self.field(slot, COUNT)
    }

    /// What to give in place of a value that must add nothing.
    pub fn centre(&self, slot: usize, operand: usize) -> f64 {
        self.field(slot, CENTRE + OPERAND_FIELDS * operand)
    }

    /// Takes in `sides` for the keys of a mask, whose lane 0 is the slot `first`. Leaves them null.
    pub fn update(&mut self, first: usize, mask: u64, sides: &mut Sides) {
        let most = if self.operands == 1 {
            dispatch!(self.level, simd => self.update_in::<_, 1>(simd, first, mask, sides))
        } else {
            dispatch!(self.level, simd => self.update_in::<_, 2>(simd, first, mask, sides))
        };
        self.make_headroom(most);
    }

    #[inline(always)]
    fn update_in<S: Simd, const OPERANDS: usize>(
        &mut self,
        simd: S,
        first: usize,
        mask: u64,
        sides: &mut Sides,
    ) -> f64 {
        let (grids, zero) = (Grids::new(1.0, self.headroom), S::f64s::splat(simd, 0.0));
        let mut most = zero;
        for lane in vectors_of::<S>(mask) {
            let (at, start) = (lane % MOST_LANES, (first + lane) / MOST_LANES * self.fields);
            let fields = &mut self.blocks[start..][..self.fields];
            let (mut values, mut present) = ([[zero; 2]; 2], [zero.simd_eq(zero); 2]);
            for side in 0..2 {
                for operand in 0..OPERANDS {
                    let value: S::f64s = load(simd, &sides[side][operand].0, lane);
                    store(S::f64s::splat(simd, NULL), &mut sides[side][operand].0, lane);
                    (values[side][operand], present[side]) =
                        (value, present[side] & value.simd_eq(value));
                }
            }
            let count = load::<S, S::f64s>(simd, &fields[COUNT].0, at)
                + (present[0].select(zero + 1.0, zero) - present[1].select(zero + 1.0, zero));
            store(count, &mut fields[COUNT].0, at);
            most = most.max(count);
            for operand in 0..OPERANDS {
                let frame = &mut fields[OPERAND_FIELDS * operand..];
                let centre: S::f64s = load(simd, &frame[CENTRE].0, at);
                let scale = reciprocal::<S>(load(simd, &frame[RADIUS].0, at));
                let entering = present[0].select(values[0][operand] - centre, zero);
                let leaving = present[1].select(values[1][operand] - centre, zero);
                let quantum =
                    lowest_bit::<S>(entering).min(load::<S, S::f64s>(simd, &frame[QUANTUM].0, at));
                store(quantum, &mut frame[QUANTUM].0, at);
                let entering = entering * scale;
                values[0][operand] = entering.abs().simd_lt(1.0).select(entering, zero + f64::NAN);
                values[1][operand] = leaving * scale;
            }
            let totals = fields[1 + OPERAND_FIELDS * OPERANDS..].as_chunks_mut::<2>().0;
            for (total, &powers) in totals.iter_mut().zip(&self.powers) {
                let entering = term::<S>(&grids, powers, values[0], OPERANDS);
                let leaving = term::<S>(&grids, powers, values[1], OPERANDS);
                for part in 0..2 {
                    let sum: S::f64s = load(simd, &total[part].0, at);
                    store(sum + (entering[part] - leaving[part]), &mut total[part].0, at);
                }
            }
        }
        most.reduce_max()
    }

    /// Wider grids leave every key's totals in doubt.
    #[inline(always)]
    fn make_headroom(&mut self, terms: f64) {
        if terms > self.headroom {
            self.headroom = 2.0 * (terms as u64).next_power_of_two() as f64;
            for fields in self.blocks.chunks_exact_mut(self.fields) {
                fields[1 + OPERAND_FIELDS * self.operands..].fill(Block([f64::NAN; MOST_LANES]));
            }
        }
    }

    /// Gives a key a frame that suits these values, and their totals. One that is not finite counts,
    /// but adds nothing. `values` is used up.
    pub fn start_afresh(&mut self, slot: usize, values: &mut [Vec<f64>; 2]) {
        self.make_headroom(values[0].len() as f64);
        self.set_field(slot, COUNT, values[0].len() as f64);
        dispatch!(self.level, simd => self.start_afresh_in(simd, slot, values));
    }

    #[inline(always)]
    fn start_afresh_in<S: Simd>(&mut self, simd: S, slot: usize, values: &mut [Vec<f64>; 2]) {
        let (grids, zero) = (Grids::new(1.0, self.headroom), S::f64s::splat(simd, 0.0));
        let padded = values[0].len().next_multiple_of(S::f64s::LEN);
        for (operand, values) in values.iter_mut().enumerate().take(self.operands) {
            values.resize(padded, NULL);
            let (mut least, mut greatest) = (zero + f64::INFINITY, zero - f64::INFINITY);
            for at in (0..padded).step_by(S::f64s::LEN) {
                let value: S::f64s = load(simd, values, at);
                least = value.is_finite().select(value.min(least), least);
                greatest = value.is_finite().select(value.max(greatest), greatest);
            }
            let [centre, radius] = self.frame(least.reduce_min(), greatest.reduce_max());
            let mut quantum = zero + if radius.is_nan() { 0.0 } else { f64::INFINITY };
            for at in (0..padded).step_by(S::f64s::LEN) {
                let value: S::f64s = load(simd, values, at);
                let centred = value.is_finite().select(value - centre, zero);
                quantum = quantum.min(lowest_bit::<S>(centred));
                store(centred * (1.0 / radius), values, at);
            }
            for (field, value) in
                [(CENTRE, centre), (RADIUS, radius), (QUANTUM, quantum.reduce_min())]
            {
                self.set_field(slot, field + OPERAND_FIELDS * operand, value);
            }
        }
        for total in 0..self.powers.len() {
            let (powers, mut sums) = (self.powers[total], [zero; 2]);
            for at in (0..padded).step_by(S::f64s::LEN) {
                let row = [load(simd, &values[0], at), load(simd, &values[self.operands - 1], at)];
                let [high, low] = term::<S>(&grids, powers, row, self.operands);
                sums = [sums[0] + high, sums[1] + (low - grids.magnets[1])];
            }
            let field = self.field_of[powers[0]][powers[1]];
            self.set_field(slot, field, sums[0].reduce_sum());
            self.set_field(slot, field + 1, sums[1].reduce_sum());
        }
    }

    /// The centre and the radius, which is NaN if the values are out of reach.
    fn frame(&self, least: f64, greatest: f64) -> [f64; 2] {
        let magnitude = least.abs().max(greatest.abs());
        if least > greatest || magnitude == 0.0 {
            return [0.0, 1.0];
        }
        let centre = least / 2.0 + greatest / 2.0;
        let spread = (greatest - centre).max(centre - least);
        // Floats within a factor of two of each other subtract exactly (Sterbenz's lemma).
        let widest = leading_bit(centre.abs()) - 1;
        let needed = leading_bit(spread) + 1;
        let [centre, exponent] = match spread {
            _ if !self.is_centred || self.headroom > MOST_CENTRED_TERMS || needed > widest => {
                [0.0, (leading_bit(magnitude) + 1 + SPARE_BITS).into()]
            }
            0.0 => [centre, (widest - FLAT_BITS).into()],
            _ => [centre, widest.min(needed + SPARE_BITS).into()],
        };
        let is_safe = SAFE_EXPONENTS.contains(&(exponent as i32));
        [centre, if is_safe { power_of_two(exponent as i32) } else { f64::NAN }]
    }

    /// Writes a moment for the keys of a mask, with [`NULL`] for null. Returns those in doubt.
    pub fn finish(&self, moment: Moment, first: usize, mask: u64, results: &mut Lanes) -> u64 {
        dispatch!(self.level, simd => specialise!(moment => self.finish_in(simd, moment, first, mask, results)))
    }

    #[inline(always)]
    fn finish_in<S: Simd>(
        &self,
        simd: S,
        moment: Moment,
        first: usize,
        mask: u64,
        results: &mut Lanes,
    ) -> u64 {
        let (grids, mut doubts) = (Grids::new(1.0, self.headroom), 0);
        for lane in vectors_of::<S>(mask) {
            let fields = &self.blocks[(first + lane) / MOST_LANES * self.fields..][..self.fields];
            let mut keys =
                Keys { simd, fields, at: lane % MOST_LANES, field_of: &self.field_of, grids };
            let (n, quantities) = (keys.field(COUNT), moment.quantities(&mut keys));
            let a = keys.round(moment, quantities[0]);
            let (b, c) = (keys.round(moment, quantities[1]), keys.round(moment, quantities[2]));
            let rounded = [Rounded::plain(a), Rounded::plain(b), Rounded::plain(c)];
            store(moment.finish::<S, false>(n, rounded), &mut results.0, lane);
            let doubtful = (a + b + c).is_nan() & n.simd_ge(f64::from(moment.fewest_values()));
            doubts |= doubtful.to_bitmask() << lane;
        }
        doubts & mask
    }

    /// The keys of a mask that have at least so many values.
    pub fn with_at_least(&self, values: f64, first: usize, mask: u64) -> u64 {
        dispatch!(self.level, simd => self.with_at_least_in(simd, values, first, mask))
    }

    #[inline(always)]
    fn with_at_least_in<S: Simd>(&self, simd: S, values: f64, first: usize, mask: u64) -> u64 {
        let mut enough = 0;
        for lane in vectors_of::<S>(mask) {
            let counts = &self.blocks[(first + lane) / MOST_LANES * self.fields + COUNT].0;
            enough |=
                load::<S, S::f64s>(simd, counts, lane % MOST_LANES).simd_ge(values).to_bitmask()
                    << lane;
        }
        enough & mask
    }
}

#[inline(always)]
fn term<S: Simd>(
    grids: &Grids,
    powers: [usize; 2],
    [x, y]: [S::f64s; 2],
    operands: usize,
) -> [S::f64s; 2] {
    match powers {
        [1, 0] => grids.term::<S>(1, x, x),
        [2, 0] => grids.term::<S>(2, x, x),
        [3, _] if operands == 1 => grids.term::<S>(3, x, x),
        _ if operands == 1 => grids.term::<S>(4, x, x),
        [0, 1] => grids.term::<S>(1, y, y),
        [0, _] => grids.term::<S>(2, y, y),
        _ => grids.term::<S>(2, x, y),
    }
}

/// Of a power of two.
#[inline(always)]
fn reciprocal<S: Simd>(power: S::f64s) -> S::f64s {
    S::f64s::from_bits(
        S::f64s::splat(power.token(), power_of_two(1023)).to_bits() - power.to_bits(),
    )
}

/// No more than a value's lowest bit; infinite for zero.
#[inline(always)]
fn lowest_bit<S: Simd>(value: S::f64s) -> S::f64s {
    let (magnitude, infinity) = (value.abs(), S::f64s::splat(value.token(), f64::INFINITY));
    let rest = S::f64s::from_bits(magnitude.to_bits() & (magnitude.to_bits() - 1));
    magnitude.simd_eq(0.0).select(infinity, magnitude - rest)
}

/// The totals of one vector of keys.
struct Keys<'a, S: Simd> {
    simd: S,
    fields: &'a [Block],
    at: usize,
    field_of: &'a [[usize; 3]; 5],
    grids: Grids,
}

/// A quantity of the scaled values, with the powers of `x` and `y` in its unit.
type Scaled<S> = (Estimate<S>, [usize; 2]);

impl<S: Simd> Keys<'_, S> {
    #[inline(always)]
    fn field(&self, field: usize) -> S::f64s {
        load(self.simd, &self.fields[field].0, self.at)
    }

    /// The quantity of the values themselves, or NaN where it is in doubt.
    #[inline(always)]
    fn round(&self, moment: Moment, quantity: Option<Scaled<S>>) -> S::f64s {
        let (n, zero) = (self.field(COUNT), S::f64s::splat(self.simd, 0.0));
        let Some((mut estimate, powers)) = quantity else { return zero };
        let (mut unit, mut quantum, mut is_flat) = (zero + 1.0, zero + 1.0, zero.simd_ne(zero));
        for factor in 0..powers[0] + powers[1] {
            let frame = OPERAND_FIELDS * usize::from(factor >= powers[0]);
            unit *= self.field(frame + RADIUS);
            quantum *= self.field(frame + QUANTUM) * reciprocal::<S>(self.field(frame + RADIUS));
            is_flat |= self.field(frame + QUANTUM).simd_eq(f64::INFINITY);
        }
        if moment.is_central() {
            return is_flat.select(zero, estimate.round(n) * unit);
        }
        let mut low = estimate.low.unwrap_or(zero);
        if !moment.is_paired() {
            // About a centre, all these parts are multiples of half its last bit, and add exactly.
            let centre = self.field(CENTRE) * reciprocal::<S>(unit);
            let centres = n * centre;
            let [high, rest] = difference::<S>(estimate.high, -centres);
            low += rest + n.mul_sub_precise(centre, centres);
            (estimate.high, estimate.low) = (high, Some(low));
        }
        quantum.simd_ge(self.grids.fine).select(estimate.high + low, estimate.round(n)) * unit
    }
}

impl<S: Simd> Arithmetic for Keys<'_, S> {
    type Number = Scaled<S>;

    #[inline(always)]
    fn count(&mut self) -> Scaled<S> {
        (Estimate::count(self.field(COUNT)), [0, 0])
    }

    #[inline(always)]
    fn total(&mut self, x_power: usize, y_power: usize) -> Scaled<S> {
        let field = self.field_of[x_power][y_power];
        (self.grids.total([self.field(field), self.field(field + 1)], false), [x_power, y_power])
    }

    #[inline(always)]
    fn constant(&mut self, value: f64) -> Scaled<S> {
        (Estimate::constant(self.simd, value), [0, 0])
    }

    #[inline(always)]
    fn product(&mut self, a: Scaled<S>, b: Scaled<S>) -> Scaled<S> {
        (Estimate::product(a.0, b.0), [a.1[0] + b.1[0], a.1[1] + b.1[1]])
    }

    #[inline(always)]
    fn cross(&mut self, [a, b]: [Scaled<S>; 2], [c, d]: [Scaled<S>; 2]) -> Scaled<S> {
        (Estimate::cross([a.0, b.0], [c.0, d.0]), [a.1[0] + b.1[0], a.1[1] + b.1[1]])
    }
}
