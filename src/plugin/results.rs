//! The core's outputs as Series.

use polars::prelude::*;
use polars_arrow::array::{ListArray, PrimitiveArray};
use polars_arrow::bitmap::Bitmap;
use polars_arrow::offset::OffsetsBuffer;
use polars_arrow::types::NativeType;

use crate::batch::Output;
use crate::stat::{Statistic, SumType};

pub fn validity(nulls: &[bool]) -> Option<Bitmap> {
    let bytes: &[u8] = bytemuck::cast_slice(nulls);
    if bytes.iter().fold(0, |any, byte| any | byte) == 0 {
        return None;
    }
    // The product moves the low bit of each of eight bytes into the top byte.
    let pack = |flags: [u8; 8]| {
        !(u64::from_le_bytes(flags).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8
    };
    let (whole, rest) = bytes.as_chunks();
    let mut last = [0; 8];
    last[..rest.len()].copy_from_slice(rest);
    Some(Bitmap::from_u8_vec(whole.iter().copied().chain([last]).map(pack).collect(), nulls.len()))
}

/// `values` is the column that an extreme's rows point into.
pub fn series(
    statistic: Statistic,
    field: &Field,
    output: Output,
    values: &Series,
) -> PolarsResult<Series> {
    fn array<T: NativeType>(values: Vec<T>, nulls: &[bool]) -> PolarsResult<Series> {
        Series::from_arrow(
            PlSmallStr::EMPTY,
            PrimitiveArray::from_vec(values).with_validity(validity(nulls)).boxed(),
        )
    }
    let Output { words, nulls } = output;
    let wide =
        || words.as_chunks().0.iter().map(|&[low, high]| u128::from(high) << 64 | u128::from(low));
    let series = match statistic {
        Statistic::Moment(_) | Statistic::Percentile(_) => {
            array::<f64>(bytemuck::cast_vec(words), &nulls)?
        }
        Statistic::IntegerSum(SumType::I64) => array::<i64>(bytemuck::cast_vec(words), &nulls)?,
        Statistic::IntegerSum(SumType::U64) => array(words, &nulls)?,
        Statistic::IntegerSum(SumType::U128) => array(wide().collect(), &nulls)?,
        Statistic::IntegerSum(SumType::I128 | SumType::Decimal) => {
            let sums = array(wide().map(|sum| sum as i128).collect(), &nulls)?;
            match field.dtype {
                DataType::Decimal(precision, scale) => {
                    sums.i128()?.clone().into_decimal_unchecked(precision, scale).into_series()
                }
                _ => sums,
            }
        }
        Statistic::Count | Statistic::Length | Statistic::Extreme(_) => {
            // A null's word has no low bits, so it is a valid row too.
            let numbers = array(words.iter().map(|&word| word as IdxSize).collect(), &nulls)?;
            match statistic {
                Statistic::Extreme(_) => values.take(numbers.idx()?)?,
                _ => numbers.cast(&field.dtype)?,
            }
        }
    };
    Ok(series.with_name(field.name.clone()))
}

/// Cuts `items` into lists.
pub fn lists(items: &Series, offsets: Vec<i64>, validity: Option<Bitmap>) -> PolarsResult<Series> {
    let physical = items.to_physical_repr().rechunk();
    let values = physical.chunks()[0].clone();
    let dtype = ListArray::<i64>::default_datatype(values.dtype().clone());
    let array = ListArray::try_new(dtype, OffsetsBuffer::try_from(offsets)?, values, validity)?;
    let dtype = items.dtype().clone().implode();
    // SAFETY: the array is a list of the physical form of `items`, which is how Polars stores a
    // list of their logical type. Polars has no safe constructor that avoids a copy.
    Ok(unsafe {
        Series::from_chunks_and_dtype_unchecked(items.name().clone(), vec![array.boxed()], &dtype)
    })
}
