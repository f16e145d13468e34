//! Takes whole columns through the engine, in batches whose working memory is bounded.

use hashbrown::HashMap;
use polars::prelude::*;
use pyo3::prelude::*;
use pyo3_polars::PySeries;

use super::Machine;
use super::query::to_wire;
use crate::pipeline::{Ending, Pipeline};
use crate::plugin::{raise, vectors};
use crate::vector::Vector;

enum Source {
    Engine,
    Input(usize),
    /// An earlier output.
    Copy(usize),
}

/// Spares columns that only pass through their way into the engine and back.
pub struct Routes {
    is_read: Vec<bool>,
    sources: Vec<Source>,
}

impl Routes {
    pub fn of(pipeline: &Pipeline, inputs: usize) -> Self {
        let (engine, is_direct) = (pipeline.last(), pipeline.is_direct());
        let mut first = HashMap::new();
        let source = |(output, &node)| match (
            engine.input_behind(output).filter(|_| is_direct),
            *first.entry(node).or_insert(output),
        ) {
            (Some(input), _) => Source::Input(input),
            (_, first) if first < output => Source::Copy(first),
            _ => Source::Engine,
        };
        let sources = engine.plan.outputs.iter().enumerate().map(source).collect();
        Self { is_read: if is_direct { engine.reads() } else { vec![true; inputs] }, sources }
    }
}

impl Machine {
    pub(super) fn push_columns(
        &mut self,
        columns: &[Series],
        rows: usize,
        ending: Ending,
    ) -> PyResult<PySeries> {
        let query = self.query.clone();
        let mut results: Vec<Option<Series>> = vec![None; query.names.len()];
        let mut add = |output: usize, part: PolarsResult<Series>| match &mut results[output] {
            Some(earlier) => earlier.append_owned(part?).map(drop),
            empty => part.map(|part| *empty = Some(part)),
        };
        let (owed, mut height) = (self.engine.take_owed(), 0);
        for (output, values) in owed.into_iter().enumerate() {
            height = values.rows();
            add(output, vectors::to_series(values, query.dtype(query.plan.outputs[output])))
                .map_err(raise)?;
        }
        let mut next = Some(0);
        while let Some(start) = next {
            let end = start + self.engine.first().rows_at_once(rows - start);
            next = (end < rows).then_some(end);
            let slice = |input: usize| {
                if end - start == rows {
                    columns[input].clone()
                } else {
                    columns[input].slice(start as i64, end - start)
                }
            };
            for input in (0..columns.len()).filter(|&input| self.routes.is_read[input]) {
                vectors::read(&slice(input), self.engine.input(input)).map_err(raise)?;
            }
            let given = self.run(start..end, if end == rows { ending } else { Ending::Nothing })?;
            if given > 0 && self.engine.settings().wants_results {
                height += given;
                let mut parts: Vec<Series> = Vec::with_capacity(query.names.len());
                for (output, source) in self.routes.sources.iter().enumerate() {
                    parts.push(match *source {
                        Source::Input(input) => slice(input),
                        Source::Copy(earlier) => parts[earlier].clone(),
                        Source::Engine => {
                            let values = self.engine.output(output);
                            let values = std::mem::replace(values, Vector::new(values.kind()));
                            vectors::to_series(values, query.dtype(query.plan.outputs[output]))
                                .map_err(raise)?
                        }
                    });
                }
                parts
                    .into_iter()
                    .enumerate()
                    .try_for_each(|(output, part)| add(output, Ok(part)))
                    .map_err(raise)?;
            }
            if end < rows {
                Python::attach(|py| py.check_signals())?;
            }
            if !self.engine.settings().is_durable {
                self.engine.commit();
            }
        }
        let column = |(output, result): (usize, Option<Series>)| {
            let result = result.unwrap_or_else(|| {
                Series::new_empty(PlSmallStr::EMPTY, query.dtype(query.plan.outputs[output]))
            });
            to_wire(result).0.with_name(query.names[output].clone())
        };
        let columns: Vec<_> = results.into_iter().enumerate().map(column).collect();
        Ok(PySeries(
            StructChunked::from_series(PlSmallStr::EMPTY, height, columns.iter())
                .map_err(raise)?
                .into_series(),
        ))
    }
}
