//! Single rows as Python values, without the cost of a frame.

use polars::prelude::*;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyString};
use pyo3_polars::PySeries;

use super::Machine;
use super::graph::Op;
use crate::engine::vector::{Data, Kind, Numeric, Vector};
use crate::plugin::{raise, vectors};

/// A column of rows, with the Python function, if any, between its values and plain integers.
#[derive(FromPyObject)]
pub struct RowColumn(pub Py<PyString>, pub Option<Py<PyAny>>);

impl Machine {
    /// Returns false if some value is missing or needs Polars to convert it.
    pub(super) fn read_row(&mut self, row: &Bound<PyDict>) -> PyResult<bool> {
        let inputs = self.nodes.iter().enumerate().filter(|(_, node)| matches!(node.op, Op::Input));
        for ((index, node), RowColumn(name, convert)) in inputs.zip(&self.row_inputs) {
            let Some(mut value) = row.get_item(name)? else { return Ok(false) };
            let mut dtype = &node.field.dtype;
            if let Some(convert) = convert.as_ref().filter(|_| !value.is_none()) {
                value = convert.bind(row.py()).call1((value,))?;
                dtype = if dtype.is_decimal() { &DataType::Int128 } else { &DataType::Int64 };
            }
            let mut vector = self.values.buffer();
            if read_value(&value, dtype, &mut vector).is_none() {
                return Ok(false);
            }
            self.values.nodes[index].vector = Some(vector);
        }
        Ok(true)
    }

    pub(super) fn write_rows<'py>(
        &mut self,
        py: Python<'py>,
        height: usize,
    ) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let rows: Vec<_> = (0..height).map(|_| PyDict::new(py)).collect();
        for (&(_, node), RowColumn(name, convert)) in
            self.program.outputs.iter().zip(&self.row_outputs).filter(|_| height > 0)
        {
            let dtype = &self.nodes[node].field.dtype;
            let is_plain = match vectors::kind_of(dtype) {
                Kind::Float | Kind::Int => !dtype.is_temporal(),
                Kind::Wide => *dtype != DataType::UInt128,
                Kind::Bytes => is_text(dtype),
            };
            if !(is_plain || convert.is_some()) {
                let values = PySeries(self.values.series(node, dtype).map_err(raise)?)
                    .into_pyobject(py)?
                    .call_method0("to_list")?;
                rows.iter()
                    .zip(values.try_iter()?)
                    .try_for_each(|(row, value)| row.set_item(name, value?))?;
                continue;
            }
            if vectors::kind_of(dtype) == Kind::Wide {
                // Refuses a result that does not fit, as a frame would.
                _ = self.values.series(node, dtype).map_err(raise)?;
            }
            self.values.prepare(&[node]).map_err(raise)?;
            let vector = self.values.vector(node);
            for (at, row) in rows.iter().enumerate() {
                let value = match (&vector.data, convert) {
                    _ if !vector.valid[at] => py.None(),
                    (Data::Float(values), _) => values[at].into_py_any(py)?,
                    (Data::Int(values), Some(convert)) => convert.call1(py, (values[at],))?,
                    (Data::Int(values), _) if dtype.is_bool() => {
                        (values[at] != 0).into_py_any(py)?
                    }
                    (Data::Int(values), _) => values[at].into_py_any(py)?,
                    (Data::Wide(values), Some(convert)) => convert.call1(py, (values[at],))?,
                    (Data::Wide(values), _) => values[at].into_py_any(py)?,
                    _ => String::from_utf8_lossy(vector.bytes(at)).into_py_any(py)?,
                };
                row.set_item(name, value)?;
            }
        }
        Ok(rows)
    }
}

/// Returns nothing unless the value plainly has this type.
fn read_value(value: &Bound<PyAny>, dtype: &DataType, vector: &mut Vector) -> Option<()> {
    fn put<T: Numeric>(value: T, vector: &mut Vector) {
        let (values, valid) = T::blank(vector, 1);
        (values[0], valid[0]) = (value, true);
    }
    // NumPy's integers count too.
    let integer = || value.extract::<i64>().ok().filter(|_| !value.is_instance_of::<PyBool>());
    let float = |digits: u32| match value.cast::<PyFloat>() {
        Ok(float) => Some(float.value()),
        Err(_) => Some(integer().filter(|integer| integer.unsigned_abs() <= 1 << digits)? as f64),
    };
    match dtype {
        _ if value.is_none() => {
            *vector = Vector::new(vectors::kind_of(dtype));
            vector.push_bytes(None);
        }
        DataType::Float64 => put(float(f64::MANTISSA_DIGITS)?, vector),
        DataType::Float32 => put(f64::from(float(f32::MANTISSA_DIGITS)? as f32), vector),
        DataType::Int64 => put(integer()?, vector),
        DataType::Int128 => put(value.cast_exact::<PyInt>().ok()?.extract::<i128>().ok()?, vector),
        DataType::UInt64 | DataType::UInt128 => {
            put(i128::from(value.cast_exact::<PyInt>().ok()?.extract::<u64>().ok()?), vector)
        }
        _ if dtype.is_integer() => {
            put(integer().filter(|&integer| dtype.value_within_range(integer.into()))?, vector)
        }
        DataType::Boolean => put(i64::from(value.cast::<PyBool>().ok()?.is_true()), vector),
        _ if is_text(dtype) => {
            let text = value.cast::<PyString>().ok()?.to_str().ok()?;
            if let DataType::Enum(_, categories) = dtype {
                categories.get_cat(text)?;
            }
            *vector = Vector::new(Kind::Bytes);
            vector.push_bytes(Some(text.as_bytes()));
        }
        _ => return None,
    }
    Some(())
}

fn is_text(dtype: &DataType) -> bool {
    matches!(dtype, DataType::String | DataType::Categorical(..) | DataType::Enum(..))
}
