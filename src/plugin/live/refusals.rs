//! Messages for refused batches and unreadable snapshots.

use polars::prelude::*;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::engine::Refusal;
use crate::engine::clock::Untimely;
use crate::engine::snapshot::{Damage, VERSION};
use crate::engine::vector::Vector;
use crate::plugin::faults;
use crate::plugin::spec::Spec;
use crate::plugin::vectors::{show, to_series};

fn value_at(vector: &Vector, row: usize, dtype: &DataType) -> AnyValue<'static> {
    to_series(&vector.gather(row..row + 1), dtype)
        .and_then(|series| Ok(series.get(0)?.into_static()))
        .unwrap_or_default()
}

pub fn untimely(
    untimely: Untimely,
    time: &Field,
    times: &Vector,
    row: usize,
    rows_seen: u64,
) -> PolarsError {
    let (name, position, value) =
        (&time.name, rows_seen + row as u64, value_at(times, row, &time.dtype));
    let cause = match untimely {
        Untimely::Null => format!("is null at position {position}; drop or fill such rows"),
        Untimely::StepsBack { from } => format!(
            "steps back at position {position}, from {} to {value}, so the row is late; \
            drop it, or order the rows with `sort(..., maintain_order=True)`",
            show(from, &time.dtype)
        ),
        Untimely::SectionClosed => format!(
            "is {value} at position {position}, but that section has closed, so the row is late; \
            drop it, raise `section_size`, or call `flush` later"
        ),
    };
    polars_err!(ComputeError: "`time` (column {:?}) {cause}", name.as_str())
}

/// `fields` and `vectors` are the operator's inputs.
pub fn refused(
    refusal: Refusal,
    spec: Option<&Spec>,
    fields: &[&Field],
    vectors: &[&Vector],
) -> PolarsError {
    let error = match refusal {
        Refusal::Message(message) => PolarsError::ComputeError(message.into()),
        Refusal::OutOfOrder { row } => polars_err!(
            ComputeError: "`order_by` (column {:?}) steps back within a key at row {row} of the batch, to {}; \
            rows cannot be reordered live, so put them in order first",
            fields[0].name.as_str(), value_at(vectors[0], row, &fields[0].dtype)
        ),
        Refusal::Data { fault, position, earlier } => {
            let (role, row) = faults::culprit(fault);
            let input = spec
                .and_then(|spec| spec.roles.iter().position(|&known| known == role))
                .unwrap_or(0);
            let Field { name, dtype, .. } = fields[input];
            let values = [show(earlier, dtype), value_at(vectors[input], row, dtype)];
            faults::explain(fault, &role.describe(name), &faults::position(position), &values)
        }
    };
    match spec {
        Some(spec) => spec.blame(error),
        None => error,
    }
}

pub fn damaged(damage: Damage) -> PyErr {
    PyValueError::new_err(match damage {
        Damage::NotASnapshot => {
            "is no engine snapshot; give a file that `Engine.save` wrote".to_owned()
        }
        Damage::CutOrChanged => {
            "is cut short or damaged; restore another copy, or rebuild the state with `warm_up`"
                .to_owned()
        }
        Damage::Newer { version } => format!(
            "has format version {version}, newer than this release's {VERSION}; upgrade polars-topn"
        ),
    })
}
