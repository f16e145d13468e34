//! Series of every type to and from the engine's vectors.

use polars::prelude::*;
use polars_arrow::array::PrimitiveArray;
use polars_arrow::bitmap::Bitmap;
use polars_arrow::types::NativeType;

use super::results;
use crate::column::bitmap;
use crate::engine::vector::{Data, Kind, Numeric, Vector, frames};

pub fn kind_of(dtype: &DataType) -> Kind {
    match dtype {
        DataType::UInt64 | DataType::Int128 | DataType::UInt128 | DataType::Decimal(..) => {
            Kind::Wide
        }
        _ if dtype.is_float() || dtype.is_null() => Kind::Float,
        _ if dtype.is_integer() || dtype.is_temporal() || dtype.is_bool() => Kind::Int,
        _ => Kind::Bytes,
    }
}

/// Replaces the contents of `vector`.
pub fn read(series: &Series, vector: &mut Vector) -> PolarsResult<()> {
    fn copy<P: PolarsNumericType, T: Numeric>(
        array: &ChunkedArray<P>,
        vector: &mut Vector,
        convert: impl Fn(P::Native) -> T,
    ) {
        let (mut values, mut valid) = T::blank(vector, array.len());
        for chunk in array.downcast_iter() {
            let room = values.split_off_mut(..chunk.len()).zip(valid.split_off_mut(..chunk.len()));
            let (values, valid) = room.expect("the chunks add up to the length");
            values
                .iter_mut()
                .zip(chunk.values().iter())
                .for_each(|(slot, &value)| *slot = convert(value));
            match chunk.validity() {
                Some(validity) => {
                    valid.iter_mut().zip(validity).for_each(|(slot, valid)| *slot = valid)
                }
                None => valid.fill(true),
            }
        }
    }
    match (series.dtype(), kind_of(series.dtype())) {
        (DataType::UInt128, _) => copy(series.u128()?, vector, |value| value as i128),
        (_, Kind::Float) => copy(series.cast(&DataType::Float64)?.f64()?, vector, |value| value),
        (_, Kind::Int) => {
            copy(series.to_physical_repr().cast(&DataType::Int64)?.i64()?, vector, |value| value)
        }
        (_, Kind::Wide) => {
            copy(series.to_physical_repr().cast(&DataType::Int128)?.i128()?, vector, |value| value)
        }
        (_, Kind::Bytes) => *vector = encode(series)?,
    }
    Ok(())
}

pub fn to_vector(series: &Series) -> PolarsResult<Vector> {
    let mut vector = Vector::default();
    read(series, &mut vector)?;
    Ok(vector)
}

/// The fields of a struct that stands for a frame.
pub fn fields(frame: &Series) -> PolarsResult<Vec<Series>> {
    Ok(frame.struct_()?.fields_as_series())
}

fn encode(series: &Series) -> PolarsResult<Vector> {
    let (mut vector, mut parts) = (Vector::new(Kind::Bytes), Vec::new());
    match series.dtype() {
        DataType::Binary => {
            let (mut ends, mut bytes) =
                (Vec::with_capacity(series.len()), Vec::with_capacity(8 * series.len()));
            for chunk in series.binary()?.downcast_iter() {
                for (row, view) in chunk.views().iter().enumerate() {
                    // A short string lies within its view, which can be copied whole.
                    let end = bytes.len() + view.length as usize;
                    if view.is_inline() {
                        bytes.extend((view.as_u128() >> 32).to_le_bytes());
                        bytes.truncate(end);
                    } else {
                        bytes.extend_from_slice(chunk.value(row));
                    }
                    ends.push(end);
                }
            }
            let valid = if series.has_nulls() {
                series.is_not_null().iter().flatten().collect()
            } else {
                vec![true; ends.len()]
            };
            vector = Vector { data: Data::Bytes { ends, bytes }, valid };
        }
        DataType::BinaryOffset => {
            series.binary_offset()?.iter().for_each(|value| vector.push_bytes(value))
        }
        DataType::String => return encode(&series.str()?.as_binary().into_series()),
        DataType::Categorical(..) | DataType::Enum(..) => {
            return encode(&series.cast(&DataType::String)?);
        }
        DataType::Array(inner, _) => return encode(&series.cast(&DataType::List(inner.clone()))?),
        DataType::List(_) => {
            let lists = series.list()?.rechunk();
            let (items, array) = (to_vector(&lists.get_inner())?, lists.downcast_as_array());
            for (row, valid) in series.is_not_null().iter().flatten().enumerate() {
                let (start, end) = array.offsets().start_end(row);
                parts.clear();
                (start..end).for_each(|item| items.frame(item, &mut parts));
                vector.push_bytes(valid.then_some(&parts));
            }
        }
        DataType::Struct(_) => {
            let fields = fields(series)?.iter().map(to_vector).collect::<PolarsResult<Vec<_>>>()?;
            for (row, valid) in series.is_not_null().iter().flatten().enumerate() {
                parts.clear();
                fields.iter().for_each(|field| field.frame(row, &mut parts));
                vector.push_bytes(valid.then_some(&parts));
            }
        }
        dtype => {
            polars_bail!(InvalidOperation: "values of type {dtype} cannot be kept between batches; cast or drop the column")
        }
    }
    Ok(vector)
}

fn validity(vector: &Vector) -> Option<Bitmap> {
    bitmap(&vector.valid, true).map(|bytes| Bitmap::from_u8_vec(bytes, vector.rows()))
}

/// Fails if a number does not fit the type.
pub fn to_series(vector: &Vector, dtype: &DataType) -> PolarsResult<Series> {
    fn primitive<T: NativeType>(values: Vec<T>, vector: &Vector) -> PolarsResult<Series> {
        Series::from_arrow(
            PlSmallStr::EMPTY,
            PrimitiveArray::from_vec(values).with_validity(validity(vector)).boxed(),
        )
    }
    let overflow = |_| polars_err!(ComputeError: "overflow: a result does not fit its type, {dtype}; cast the input to a wider type");
    match (&vector.data, dtype) {
        (_, DataType::Null) => Ok(Series::new_null(PlSmallStr::EMPTY, vector.rows())),
        (Data::Float(values), _) => primitive(values.clone(), vector)?.cast(dtype),
        (Data::Int(values), _) if dtype.is_temporal() => {
            primitive(values.clone(), vector)?.cast(&dtype.to_physical())?.cast(dtype)
        }
        (Data::Int(values), _) => {
            primitive(values.clone(), vector)?.strict_cast(dtype).map_err(overflow)
        }
        (Data::Wide(values), DataType::UInt128) => {
            primitive(values.iter().map(|&value| value as u128).collect(), vector)
        }
        (Data::Wide(values), &DataType::Decimal(precision, scale)) => {
            Ok(primitive(values.clone(), vector)?
                .i128()?
                .clone()
                .into_decimal(precision, scale)
                .map_err(overflow)?
                .into_series())
        }
        (Data::Wide(values), _) => {
            primitive(values.clone(), vector)?.strict_cast(dtype).map_err(overflow)
        }
        (Data::Bytes { .. }, _) => decode(vector, dtype),
    }
}

fn decode(vector: &Vector, dtype: &DataType) -> PolarsResult<Series> {
    let rows = (0..vector.rows()).map(|row| vector.valid[row].then(|| vector.bytes(row)));
    match dtype {
        DataType::List(inner) | DataType::Array(inner, _) => {
            let (mut items, mut offsets) = (Vector::new(kind_of(inner)), vec![0]);
            for row in rows {
                frames(row.unwrap_or_default()).for_each(|item| items.push_bytes(item));
                offsets.push(items.rows() as i64);
            }
            results::lists(&to_series(&items, inner)?, offsets, validity(vector))?.cast(dtype)
        }
        DataType::Struct(fields) => {
            let mut parts: Vec<_> =
                fields.iter().map(|field| Vector::new(kind_of(field.dtype()))).collect();
            for row in rows {
                let mut contents = frames(row.unwrap_or_default());
                parts.iter_mut().for_each(|part| part.push_bytes(contents.next().flatten()));
            }
            Ok(to_struct(&parts, fields, vector.rows())?
                .with_outer_validity(validity(vector))
                .into_series())
        }
        DataType::Binary => {
            Ok(BinaryChunked::from_iter_options(PlSmallStr::EMPTY, rows).into_series())
        }
        _ => BinaryChunked::from_iter_options(PlSmallStr::EMPTY, rows)
            .cast(&DataType::String)?
            .cast(dtype),
    }
}

pub fn to_struct(parts: &[Vector], fields: &[Field], rows: usize) -> PolarsResult<StructChunked> {
    let columns = parts
        .iter()
        .zip(fields)
        .map(|(part, field)| Ok(to_series(part, field.dtype())?.with_name(field.name.clone())));
    StructChunked::from_series(
        PlSmallStr::EMPTY,
        rows,
        columns.collect::<PolarsResult<Vec<_>>>()?.iter(),
    )
}

pub fn to_lists(lengths: &Vector, items: &Vector, inner: &DataType) -> PolarsResult<Series> {
    let ends = i64::slice(lengths).iter().scan(0, |end, length| {
        *end += length;
        Some(*end)
    });
    results::lists(
        &to_series(items, inner)?,
        std::iter::once(0).chain(ends).collect(),
        validity(lengths),
    )
}

/// Shows an integer as a value of a type, for a message.
pub fn show(value: i128, dtype: &DataType) -> AnyValue<'static> {
    let data = if kind_of(dtype) == Kind::Int {
        Data::Int(vec![value as i64])
    } else {
        Data::Wide(vec![value])
    };
    to_series(&Vector { data, valid: vec![true] }, dtype)
        .and_then(|series| Ok(series.get(0)?.into_static()))
        .unwrap_or_default()
}
