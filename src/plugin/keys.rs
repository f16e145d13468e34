//! A key of any accepted type as numbers that sort as it does.

use polars::prelude::*;
use polars_arrow::array::{Array, BinaryViewArray, View};

use super::columns::Numbers;
use crate::select::{rank_distinct, rank_if_few, text_keys};

/// The numbers for text are comparable only within one Series.
pub fn numbers(key: &Series) -> PolarsResult<Numbers> {
    match key.dtype() {
        DataType::String => numbers(&key.str()?.as_binary().into_series()),
        DataType::Binary => {
            let texts = key.binary()?.rechunk();
            let texts = texts.downcast_as_array();
            integers(of_texts(texts), texts)
        }
        DataType::Categorical(_, mapping) => {
            let codes = key.to_physical_repr().cast(&DataType::UInt32)?.rechunk();
            let codes = codes.u32()?.downcast_as_array();
            let ranks =
                rank_distinct(codes.values().iter().copied(), |code| mapping.cat_to_str(code));
            integers(ranks, codes)
        }
        DataType::Enum(..) => Numbers::new(&key.to_physical_repr()),
        _ => Numbers::new(key),
    }
}

fn integers(keys: Vec<i64>, source: &dyn Array) -> PolarsResult<Numbers> {
    let validity = source.validity().cloned();
    Numbers::new(&Int64Chunked::from_vec_validity(PlSmallStr::EMPTY, keys, validity).into_series())
}

/// A short text lies within its view. Its bytes, then its length, sort as it does.
#[inline(always)]
pub fn of_short_text(view: &View) -> u128 {
    (view.as_u128() >> 32).swap_bytes() | u128::from(view.length)
}

fn of_texts(texts: &BinaryViewArray) -> Vec<i64> {
    let views = &texts.views()[..];
    let keys = match views.iter().map(|view| view.length).max().unwrap_or(0) {
        ..7 => {
            let key = |view: &View| (of_short_text(view) >> 77) as i64 | i64::from(view.length);
            Some(views.iter().map(key).collect())
        }
        7..=View::MAX_INLINE_SIZE => rank_if_few(views.len(), |row| of_short_text(&views[row])),
        _ => None,
    };
    keys.unwrap_or_else(|| text_keys(texts.len(), |row| texts.value(row)))
}
