//! The values of one stretch as floats that lose nothing, with the range of bits that they use.

use ethnum::I256;
use fearless_simd::{Level, dispatch};

use crate::column::{Column, Conversion, Id, Number, Rows};

/// The NaN that stands for null, here and in results. Loading respells every other NaN.
pub const NULL_BITS: u64 = 0x7FFC_0000_0000_0000;
pub const NULL: f64 = f64::from_bits(NULL_BITS);

/// From here on, not every integer is a float.
pub const FIRST_WIDE_INTEGER: f64 = (1_u64 << 53) as f64;

#[inline(always)]
pub fn is_null(value: f64) -> bool {
    value.to_bits() == NULL_BITS
}

/// `2^exponent`, for an exponent of a normal float.
#[inline(always)]
pub fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// The place of the leading bit of a positive float.
pub fn leading_bit(value: f64) -> i32 {
    match (value.to_bits() >> 52) as i32 {
        0 => value.to_bits().max(1).ilog2() as i32 - 1074,
        biased => biased - 1023,
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    pub least: f64,
    pub greatest: f64,
    /// Every value is a multiple of two to this power.
    pub lowest_bit: i32,
}

impl Extent {
    pub fn magnitude(&self) -> f64 {
        self.least.abs().max(self.greatest.abs())
    }

    /// Every value is less than two to this power, in units of the lowest bit.
    pub fn bits(&self) -> u32 {
        (leading_bit(self.magnitude()) + 1 - self.lowest_bit).max(1) as u32
    }
}

/// Buffers indexed by id.
#[derive(Default)]
pub struct Operand {
    /// The nearest floats, with [`NULL`] for null and zero for NaN and infinities.
    pub finite: Vec<f64>,
    /// The same with NaN and infinities left in. Empty if there are none.
    pub non_finite: Vec<f64>,
    /// Each integer as three floats that add up to it. Empty if `finite` is exact.
    pub wide: Vec<[f64; 3]>,
    pub extent: Extent,
}

impl Operand {
    pub fn load(&mut self, level: Level, column: &Column, rows: &Rows) {
        self.non_finite.clear();
        self.wide.clear();
        let finite = &mut self.finite;
        dispatch!(level, _ => column.load(rows, ToFloat, finite));
        self.extent = dispatch!(level, _ => measure(finite));
        if !self.extent.magnitude().is_finite() || self.extent.greatest.is_nan() {
            self.non_finite.clone_from(finite);
            for value in finite.iter_mut() {
                *value = if value.is_finite() || is_null(*value) { *value } else { 0.0 };
            }
            self.extent = dispatch!(level, _ => measure(finite));
        }
        if !column.is_float() && self.extent.magnitude() >= FIRST_WIDE_INTEGER {
            column.load(rows, ToParts, &mut self.wide);
            self.extent.lowest_bit = 0;
        }
    }

    /// The nearest float, or [`NULL`].
    #[inline(always)]
    pub fn float(&self, id: Id) -> f64 {
        *self.non_finite.get(id as usize).unwrap_or(&self.finite[id as usize])
    }

    /// Floats of one sign that add up to a finite value exactly.
    #[inline(always)]
    pub fn parts(&self, id: Id) -> [f64; 3] {
        *self.wide.get(id as usize).unwrap_or(&[self.finite[id as usize], 0.0, 0.0])
    }
}

#[derive(Clone, Copy)]
struct ToFloat;

impl Conversion for ToFloat {
    type Output = f64;
    const NULL: f64 = NULL;

    #[inline(always)]
    fn convert(self, value: impl Number) -> f64 {
        value.float()
    }
}

#[derive(Clone, Copy)]
struct ToParts;

impl Conversion for ToParts {
    type Output = [f64; 3];
    const NULL: [f64; 3] = [NULL, 0.0, 0.0];

    #[inline(always)]
    fn convert(self, value: impl Number) -> [f64; 3] {
        parts_of(value.integer())
    }
}

/// An integer of up to 128 bits as floats of one sign that add up to it.
#[inline(always)]
pub fn parts_of(value: I256) -> [f64; 3] {
    const BITS: i32 = 43;
    let (sign, magnitude) = (if value < 0 { -1.0 } else { 1.0 }, value.unsigned_abs().as_u128());
    [2 * BITS, BITS, 0].map(|shift| {
        (magnitude >> shift & ((1 << BITS) - 1)) as i64 as f64 * sign * power_of_two(shift)
    })
}

/// Works on bits, because integer minima vectorise and float ones do not.
#[inline(always)]
fn measure(values: &[f64]) -> Extent {
    let ordered = |bits: i64| bits ^ ((bits >> 63) & i64::MAX);
    let (mut least, mut greatest, mut lowest) = (i64::MAX, i64::MIN, u64::MAX);
    for &value in values {
        let key = ordered(value.to_bits() as i64);
        least = least.min(key);
        greatest = greatest.max(if is_null(value) { i64::MIN } else { key });
        let magnitude = value.abs().to_bits();
        let lowest_bit = value.abs() - f64::from_bits(magnitude & magnitude.wrapping_sub(1));
        // Subtracting one sends zero, which has no lowest bit, to the far end.
        lowest = lowest.min(lowest_bit.to_bits().wrapping_sub(1));
    }
    if greatest == i64::MIN {
        return Extent::default();
    }
    let lowest = f64::from_bits(lowest.wrapping_add(1));
    Extent {
        least: f64::from_bits(ordered(least) as u64),
        greatest: f64::from_bits(ordered(greatest) as u64),
        lowest_bit: if lowest > 0.0 { leading_bit(lowest) } else { 0 },
    }
}
