//! The rows of one key that are in the running, packed side by side.

use ethnum::I256;
use serde::{Deserialize, Serialize};

use crate::column::{Column, Number, Validity, Values};
use crate::engine::vector::{Data, Kind, Vector};
use crate::stat::Scalar;

/// What an input is for. The number is its bit in a row's nulls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Value,
    Other,
    By,
    /// A key after the first, counted from 0.
    Then(usize),
    Weight,
    Time,
}

impl Role {
    fn place(self) -> usize {
        match self {
            Self::Value => 0,
            Self::Other => 1,
            Self::By | Self::Then(_) => 2,
            Self::Weight => 3,
            Self::Time => 4,
        }
    }
}

const ROLES: usize = 5;

/// A row's first word is its position among its key's rows, above this many bits of nulls.
const NULL_BITS: u32 = 8;

#[derive(Clone, Copy, Debug)]
pub struct Format {
    pub kind: Kind,
    /// For `Kind::Wide`: whether all 128 bits are magnitude.
    pub unsigned: bool,
    pub scale: u8,
}

impl Format {
    pub fn words(self) -> usize {
        match self.kind {
            Kind::Float | Kind::Int => 1,
            Kind::Wide => 2,
            Kind::Bytes => 0,
        }
    }
}

/// Where one input lies in a row.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub role: Role,
    pub format: Format,
    /// Its place among the operator's inputs.
    pub input: usize,
    word: usize,
}

impl Field {
    #[inline(always)]
    pub fn is_valid(&self, row: &[u64]) -> bool {
        row[0] >> self.role.place() & 1 == 0
    }

    #[inline(always)]
    pub fn words<'a>(&self, row: &'a [u64]) -> &'a [u64] {
        &row[self.word..self.word + self.format.words()]
    }

    #[inline(always)]
    fn wide(&self, row: &[u64]) -> i128 {
        i128::from(row[self.word + 1]) << 64 | i128::from(row[self.word])
    }

    /// An integer that sorts as the value does; nothing for null and NaN.
    #[inline(always)]
    pub fn order(&self, row: &[u64]) -> Option<i128> {
        let word = *row.get(self.word).filter(|_| self.is_valid(row))?;
        match self.format.kind {
            Kind::Float => Some(f64::from_bits(word))
                .filter(|value| !value.is_nan())
                .map(|value| value.sort_key(0).into()),
            Kind::Wide => Some(self.wide(row) ^ if self.format.unsigned { i128::MIN } else { 0 }),
            _ => Some((word as i64).into()),
        }
    }

    pub fn scalar(&self, row: &[u64]) -> Option<Scalar> {
        self.is_valid(row).then(|| match self.format.kind {
            Kind::Float => Scalar::Float(f64::from_bits(row[self.word]).float()),
            Kind::Wide if self.format.unsigned => {
                Scalar::Integer(I256::from(self.wide(row) as u128))
            }
            Kind::Wide => Scalar::Integer(self.wide(row).into()),
            _ => Scalar::Integer((row[self.word] as i64).into()),
        })
    }

    /// This field of each of some packed rows.
    pub fn unpack(&self, rows: &[u64], stride: usize) -> Vector {
        let rows = rows.chunks_exact(stride);
        let data = match self.format.kind {
            Kind::Float => {
                Data::Float(rows.clone().map(|row| f64::from_bits(row[self.word])).collect())
            }
            Kind::Wide => Data::Wide(rows.clone().map(|row| self.wide(row)).collect()),
            _ => Data::Int(rows.clone().map(|row| row[self.word] as i64).collect()),
        };
        Vector { data, valid: rows.map(|row| self.is_valid(row)).collect() }
    }
}

/// An unpacked field, ready for the batch kernels.
pub struct Unpacked {
    vector: Vector,
    bitmap: Option<Vec<u8>>,
    format: Format,
}

impl Unpacked {
    pub fn new(field: &Field, rows: &[u64], stride: usize) -> Self {
        let vector = field.unpack(rows, stride);
        Self { bitmap: crate::column::bitmap(&vector.valid, true), vector, format: field.format }
    }

    pub fn column(&self) -> Column<'_> {
        let values = match &self.vector.data {
            Data::Float(values) => Values::F64(values),
            Data::Int(values) => Values::I64(values),
            Data::Wide(values) if self.format.unsigned => {
                Values::U128(bytemuck::cast_slice(values))
            }
            Data::Wide(values) => Values::I128(values),
            Data::Bytes { .. } => unreachable!("bytes are not packed"),
        };
        Column {
            values,
            validity: self.bitmap.as_deref().map(|bytes| Validity { bytes, offset: 0 }),
            scale: self.format.scale,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Layout {
    fields: [Option<Field>; ROLES],
    pub stride: usize,
}

impl Layout {
    pub fn new(inputs: &[(Role, Format)]) -> Self {
        let mut layout = Self { fields: [None; ROLES], stride: 1 };
        for (input, &(role, format)) in inputs.iter().enumerate() {
            layout.fields[role.place()] = Some(Field { role, format, input, word: layout.stride });
            layout.stride += format.words();
        }
        layout
    }

    #[inline(always)]
    pub fn field(&self, role: Role) -> Option<&Field> {
        self.fields[role.place()].as_ref()
    }

    /// The input whose values are kept beside the rows, if they are no numbers.
    pub fn blob_input(&self) -> Option<usize> {
        self.field(Role::Value)
            .filter(|field| field.format.kind == Kind::Bytes)
            .map(|field| field.input)
    }

    #[inline(always)]
    pub fn has_bad_weight(&self, row: &[u64]) -> bool {
        let weight = self.field(Role::Weight).and_then(|field| field.scalar(row));
        weight.is_some_and(|weight| weight.float() < 0.0 || weight.float() == f64::INFINITY)
    }

    /// Whether a stored table could have come from this layout.
    pub fn fits(&self, Table { words, blobs }: &Table) -> bool {
        let mut rows = words.chunks_exact(self.stride);
        let blob_count = if self.blob_input().is_some() { rows.len() } else { 0 };
        rows.remainder().is_empty()
            && blobs.len() == blob_count
            && !rows.any(|row| self.has_bad_weight(row))
    }

    /// Packs a batch, with every position zero.
    pub fn pack(&self, inputs: &[&Vector], packed: &mut Vec<u64>) {
        packed.clear();
        packed.resize(inputs[0].rows() * self.stride, 0);
        for field in self.fields.iter().flatten() {
            let Vector { data, valid } = inputs[field.input];
            for (at, (row, &valid)) in packed.chunks_exact_mut(self.stride).zip(valid).enumerate() {
                match data {
                    _ if !valid => row[0] |= 1 << field.role.place(),
                    Data::Float(values) => row[field.word] = values[at].to_bits(),
                    Data::Int(values) => row[field.word] = values[at] as u64,
                    Data::Wide(values) => row[field.word..][..2]
                        .copy_from_slice(&[values[at] as u64, (values[at] >> 64) as u64]),
                    Data::Bytes { .. } => {}
                }
            }
        }
    }
}

#[inline(always)]
pub fn position(row: &[u64]) -> u64 {
    row[0] >> NULL_BITS
}

#[inline(always)]
pub fn set_position(row: &mut [u64], position: u64) {
    row[0] |= position << NULL_BITS;
}

/// Packed rows in row order, each with its value's bytes if the layout keeps those apart.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Table {
    pub words: Vec<u64>,
    pub blobs: Vec<Vec<u8>>,
}

impl Table {
    pub fn clear(&mut self) {
        self.words.clear();
        self.blobs.clear();
    }

    #[inline(always)]
    pub fn push(&mut self, row: &[u64], blob: Option<&[u8]>) {
        match *row {
            // The usual length, for which a call to `memcpy` costs more than the copy.
            [a, b, c] => self.words.extend([a, b, c]),
            _ => self.words.extend_from_slice(row),
        }
        if let Some(blob) = blob {
            self.blobs.push(blob.to_vec());
        }
    }

    pub fn extend(&mut self, source: &Self, rows: std::ops::Range<usize>, stride: usize) {
        self.words.extend_from_slice(&source.words[rows.start * stride..rows.end * stride]);
        self.blobs.extend_from_slice(source.blobs.get(rows).unwrap_or_default());
    }
}

/// A queue of rows, each known by a number that rises by one from row to row.
#[derive(Clone, Default)]
pub struct Queue {
    table: Table,
    /// The number of the table's first row, which may have left.
    base: usize,
    pub numbers: std::ops::Range<usize>,
}

impl Queue {
    pub fn new(table: Table, stride: usize) -> Self {
        Self { numbers: 0..table.words.len() / stride, base: 0, table }
    }

    #[inline(always)]
    pub fn row(&self, number: usize, stride: usize) -> &[u64] {
        &self.table.words[(number - self.base) * stride..][..stride]
    }

    #[inline(always)]
    pub fn blob(&self, number: usize) -> Option<&[u8]> {
        self.table.blobs.get(number - self.base).map(Vec::as_slice)
    }

    #[inline(always)]
    pub fn prefetch(&self, number: usize, stride: usize) {
        prefetch_index::prefetch_index(&self.table.words, (number - self.base + 1) * stride - 1);
    }

    pub fn copy_into(&self, into: &mut Table, stride: usize) {
        into.extend(
            &self.table,
            self.numbers.start - self.base..self.numbers.end - self.base,
            stride,
        );
    }

    #[inline(always)]
    pub fn push(&mut self, row: &[u64], blob: Option<&[u8]>) {
        let gone = self.numbers.start - self.base;
        let is_full = self.table.words.len() + row.len() > self.table.words.capacity();
        if is_full && 4 * gone > self.numbers.len() {
            self.table.words.drain(..gone * row.len());
            self.table.blobs.drain(..gone.min(self.table.blobs.len()));
            self.base = self.numbers.start;
        }
        self.table.push(row, blob);
        self.numbers.end += 1;
    }
}
