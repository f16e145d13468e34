//! The Rust half of `top_rows`: it says which rows to keep, and Python keeps them.

use polars::prelude::*;
use polars_core::chunked_array::ops::row_encode::_get_rows_encoded_arr;
use pyo3::prelude::*;
use pyo3_polars::PySeries;

use super::{raise, vectors};
use crate::column::Number;
use crate::engine::keys::KeyTable;
use crate::engine::vector::{Data, Kind, Numeric};
use crate::select::{NO_KEY, Ties};
use crate::top_rows::TopRows;

/// Keys and groups are read this many rows at a time, so that they stay in the cache.
const ROWS_PER_SLICE: usize = 1 << 12;

#[pyclass(module = "polars_topn._core")]
pub struct Leaderboard {
    descending: Vec<bool>,
    groups: KeyTable,
    /// A single number is its own key; anything else is ranked by Polars' row encoding.
    by_number: TopRows<i64>,
    by_bytes: TopRows<Vec<u8>>,
    is_by_number: bool,
}

#[pymethods]
impl Leaderboard {
    #[new]
    fn new(top: usize, descending: Vec<bool>, ties: &str) -> PyResult<Self> {
        let ties: Ties = serde_json::from_value(ties.into())
            .map_err(|error| raise(polars_core::error::to_compute_err(error)))?;
        Ok(Self {
            descending,
            groups: KeyTable::default(),
            by_number: TopRows::new(top, ties),
            by_bytes: TopRows::new(top, ties),
            is_by_number: true,
        })
    }

    /// Returns the rows of this batch to add to the store.
    fn offer(
        &mut self,
        py: Python,
        by: Vec<PySeries>,
        groups: Vec<PySeries>,
    ) -> PyResult<PySeries> {
        let mut admitted = Vec::new();
        py.detach(|| {
            for start in (0..by[0].0.len()).step_by(ROWS_PER_SLICE) {
                let slices = |columns: &[PySeries]| {
                    columns
                        .iter()
                        .map(|column| column.0.slice(start as i64, ROWS_PER_SLICE))
                        .collect::<Vec<_>>()
                };
                admitted.extend(
                    self.offer_slice(&slices(&by), &slices(&groups))?
                        .into_iter()
                        .map(|row| row + start as u32),
                );
            }
            Ok(())
        })
        .map_err(raise)?;
        Ok(PySeries(UInt32Chunked::from_vec(PlSmallStr::EMPTY, admitted).into_series()))
    }

    /// How many stored rows are beaten, and how many lead.
    fn standing(&self) -> (usize, usize) {
        if self.is_by_number {
            self.by_number.beaten_and_leading()
        } else {
            self.by_bytes.beaten_and_leading()
        }
    }

    /// The stored rows that lead, in their final order. The store is to keep just those.
    fn compact(&mut self, py: Python) -> PySeries {
        let rows = py.detach(|| {
            if self.is_by_number { self.by_number.compact() } else { self.by_bytes.compact() }
        });
        PySeries(
            UInt64Chunked::from_vec(
                PlSmallStr::EMPTY,
                rows.into_iter().map(|row| row as u64).collect(),
            )
            .into_series(),
        )
    }
}

impl Leaderboard {
    fn offer_slice(&mut self, by: &[Series], groups: &[Series]) -> PolarsResult<Vec<u32>> {
        let (rows, mut slots) = (by[0].len(), Vec::new());
        let groups = groups.iter().map(vectors::to_vector).collect::<PolarsResult<Vec<_>>>()?;
        self.groups.assign(&groups.iter().collect::<Vec<_>>(), rows, &mut slots);
        self.groups.commit();
        let count = self.groups.slots();

        self.is_by_number =
            by.len() == 1 && matches!(vectors::kind_of(by[0].dtype()), Kind::Float | Kind::Int);
        if self.is_by_number {
            let (keys, flip) = (vectors::to_vector(&by[0])?, -i64::from(self.descending[0]));
            let (hints, is_float): (Vec<_>, _) = match &keys.data {
                Data::Float(values) => {
                    (values.iter().map(|value| value.sort_key(flip)).collect(), true)
                }
                _ => (i64::slice(&keys).iter().map(|value| value ^ flip).collect(), false),
            };
            let key = |row: usize| {
                (keys.valid[row] && !(is_float && hints[row] == NO_KEY)).then(|| hints[row])
            };
            return Ok(self.by_number.offer::<i64, _>(&slots, count, &hints, key, |&key| key));
        }

        let mut is_candidate = vec![true; rows];
        for column in by {
            let present =
                if column.dtype().is_float() { column.is_not_nan()? } else { column.is_not_null() };
            is_candidate
                .iter_mut()
                .zip(present.iter())
                .for_each(|(all, present)| *all &= present == Some(true));
        }
        let columns: Vec<_> = by.iter().cloned().map(Column::from).collect();
        let encoded =
            _get_rows_encoded_arr(&columns, &self.descending, &vec![false; by.len()], false)?;
        let hints: Vec<_> = encoded.values_iter().map(leading_bytes).collect();
        let key = |row: usize| is_candidate[row].then(|| encoded.value(row));
        Ok(self.by_bytes.offer::<[u8], _>(&slots, count, &hints, key, |key| leading_bytes(key)))
    }
}

/// An integer that never sorts two keys the wrong way round.
fn leading_bytes(key: &[u8]) -> i64 {
    let mut bytes = [0; 8];
    bytes.iter_mut().zip(key).for_each(|(slot, &byte)| *slot = byte);
    i64::from_be_bytes(bytes) ^ i64::MIN
}
