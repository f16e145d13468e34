//! The Rust half of `top_rows`: it says which rows to keep, and Python keeps them.

use polars::prelude::*;
use polars_arrow::array::BinaryArray;
use polars_core::chunked_array::ops::row_encode::_get_rows_encoded_arr;
use polars_core::runtime::RAYON;
use pyo3::prelude::*;
use pyo3_polars::PySeries;
use rayon::prelude::*;

use super::{raise, vectors};
use crate::column::Number;
use crate::keys::{KeyTable, Slot};
use crate::select::{NO_KEY, Ties};
use crate::top_rows::TopRows;
use crate::vector::{Data, Kind, Vector};

/// Keys and groups are read this many rows at a time, so that they stay in the cache.
const ROWS_PER_SLICE: usize = 1 << 12;

#[pyclass(module = "polars_topn._core")]
pub struct Leaderboard {
    descending: Vec<bool>,
    groups: KeyTable,
    /// A single number is its own key; anything else is ranked by Polars' row encoding.
    is_by_number: bool,
    by_number: TopRows<i64>,
    by_bytes: TopRows<Vec<u8>>,
}

/// Some rows, and those of them that the standings at the time did not rule out.
struct Slice {
    start: usize,
    groups: Vec<Vector>,
    slots: Vec<Slot>,
    is_candidate: Vec<bool>,
    hints: Vec<i64>,
    encoded: Option<BinaryArray<i64>>,
    contenders: Vec<u32>,
}

#[pymethods]
impl Leaderboard {
    #[new]
    fn new(top: usize, descending: Vec<bool>, ties: &str) -> PyResult<Self> {
        let ties: Ties = serde_json::from_value(ties.into())
            .map_err(|error| raise(polars_core::error::to_compute_err(error)))?;
        let (by_number, by_bytes) = (TopRows::new(top, ties), TopRows::new(top, ties));
        Ok(Self {
            descending,
            groups: KeyTable::default(),
            is_by_number: true,
            by_number,
            by_bytes,
        })
    }

    /// Returns the rows of this batch to add to the store.
    fn offer(
        &mut self,
        py: Python,
        by: Vec<PySeries>,
        groups: Vec<PySeries>,
    ) -> PyResult<PySeries> {
        self.is_by_number =
            by.len() == 1 && matches!(vectors::kind_of(by[0].0.dtype()), Kind::Float | Kind::Int);
        let starts: Vec<_> = (0..by[0].0.len()).step_by(ROWS_PER_SLICE).collect();
        let mut admitted = Vec::new();
        // Threads sift against standings that are a batch old, so the first batch goes alone.
        let sifted: PolarsResult<()> = py.detach(|| {
            if self.groups.slots() > 0 && RAYON.current_num_threads() > 1 {
                let slices = RAYON.install(|| {
                    starts
                        .par_iter()
                        .map(|&start| self.sift(&by, &groups, start))
                        .collect::<PolarsResult<Vec<_>>>()
                })?;
                slices.into_iter().flatten().for_each(|slice| self.admit(slice, &mut admitted));
                return Ok(());
            }
            for start in starts {
                self.sift(&by, &groups, start)?
                    .into_iter()
                    .for_each(|slice| self.admit(slice, &mut admitted));
            }
            Ok(())
        });
        sifted.map_err(raise)?;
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
    /// Returns nothing if no row is a contender.
    fn sift(
        &self,
        by: &[PySeries],
        groups: &[PySeries],
        start: usize,
    ) -> PolarsResult<Option<Slice>> {
        let slice = |column: &PySeries| column.0.slice(start as i64, ROWS_PER_SLICE);
        let by: Vec<_> = by.iter().map(slice).collect();
        let (is_candidate, hints, encoded) =
            if self.is_by_number { self.numbers(&by[0])? } else { self.bytes(&by)? };
        let groups = groups
            .iter()
            .map(|column| vectors::to_key(&slice(column)))
            .collect::<PolarsResult<Vec<_>>>()?;
        let mut slots = Vec::new();
        self.groups.find(&groups.iter().collect::<Vec<_>>(), hints.len(), &mut slots);
        let contenders = if self.is_by_number {
            self.by_number.contenders(&slots, &hints)
        } else {
            self.by_bytes.contenders(&slots, &hints)
        };
        Ok((!contenders.is_empty()).then_some(Slice {
            start,
            groups,
            slots,
            is_candidate,
            hints,
            encoded,
            contenders,
        }))
    }

    fn admit(&mut self, slice: Slice, admitted: &mut Vec<u32>) {
        let Slice { start, groups, mut slots, is_candidate, hints, encoded, contenders: mut rows } =
            slice;
        self.groups.add_unknown(&groups.iter().collect::<Vec<_>>(), &mut slots);
        self.groups.commit();
        if let Some(encoded) = encoded {
            self.by_bytes.grow(self.groups.slots());
            let key = |row: usize| is_candidate[row].then(|| encoded.value(row));
            self.by_bytes.offer::<[u8], _>(&mut rows, &slots, key, |key| leading_bytes(key));
        } else {
            self.by_number.grow(self.groups.slots());
            self.by_number.offer::<i64, _>(
                &mut rows,
                &slots,
                |row| is_candidate[row].then(|| hints[row]),
                |&key| key,
            );
        }
        admitted.extend(rows.into_iter().map(|row| row + start as u32));
    }

    fn numbers(&self, by: &Series) -> PolarsResult<Keys> {
        let (Vector { data, mut valid }, flip) =
            (vectors::to_vector(by)?, -i64::from(self.descending[0]));
        let keys = fearless_simd::dispatch!(super::simd()?.1, _ => match data {
            Data::Float(values) => {
                let mut keys: Vec<i64> = bytemuck::cast_vec(values);
                for (key, valid) in keys.iter_mut().zip(&mut valid) {
                    *key = f64::from_bits(*key as u64).sort_key(flip);
                    *valid &= *key != NO_KEY;
                }
                keys
            }
            Data::Int(values) => values.into_iter().map(|value| value ^ flip).collect(),
            _ => unreachable!("the key is one number"),
        });
        Ok((valid, keys, None))
    }

    fn bytes(&self, by: &[Series]) -> PolarsResult<Keys> {
        let first = &by[0];
        let present =
            if first.dtype().is_float() { first.is_not_nan()? } else { first.is_not_null() };
        let is_candidate = present.iter().map(|present| present == Some(true)).collect();
        let nulls_last: Vec<_> = (0..by.len()).map(|place| place > 0).collect();
        let columns: Vec<_> = by.iter().cloned().map(Column::from).collect();
        let encoded = _get_rows_encoded_arr(&columns, &self.descending, &nulls_last, false)?;
        Ok((is_candidate, encoded.values_iter().map(leading_bytes).collect(), Some(encoded)))
    }
}

/// Whether each row is a candidate, its hint, and its whole key unless that is the hint.
type Keys = (Vec<bool>, Vec<i64>, Option<BinaryArray<i64>>);

/// An integer that never sorts two keys the wrong way round.
fn leading_bytes(key: &[u8]) -> i64 {
    let mut bytes = [0; 8];
    bytes.iter_mut().zip(key).for_each(|(slot, &byte)| *slot = byte);
    i64::from_be_bytes(bytes) ^ i64::MIN
}
