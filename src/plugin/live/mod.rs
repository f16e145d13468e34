//! The engine as Python sees it. Frames cross as one struct Series, which is the cheapest way.

mod graph;
mod python_rows;
mod refusals;
mod run;
mod values;

use fearless_simd::Level;
use graph::{Node, Op, Program};
use polars::prelude::*;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use pyo3_polars::PySeries;
use python_rows::RowColumn;
use values::Values;

use super::{raise, simd, vectors};
use crate::engine::clock::{Clock, Periods};
use crate::engine::keys;
use crate::engine::snapshot::{Damage, Snapshot};
use crate::engine::vector::Vector;

#[pyclass(module = "polars_topn._core")]
pub struct Machine {
    program: Program,
    nodes: Vec<Node>,
    has_sections: bool,
    level: Level,
    row_inputs: Vec<RowColumn>,
    row_outputs: Vec<RowColumn>,
    clock: Clock,
    #[pyo3(get)]
    rows_seen: u64,
    values: Values,
    outputs: Vec<Vector>,
    /// What the present batch makes of each key table's periods, once it is accepted.
    advanced_periods: Vec<(usize, Periods)>,
}

#[pymethods]
impl Machine {
    #[new]
    fn new(
        program: &str,
        samples: Vec<PySeries>,
        callables: Vec<Py<PyAny>>,
        row_inputs: Vec<RowColumn>,
        row_outputs: Vec<RowColumn>,
    ) -> PyResult<Self> {
        let mut program = serde_json::from_str(program)
            .map_err(|error| raise(polars_core::error::to_compute_err(error)))?;
        let samples: Vec<_> = samples.into_iter().map(|sample| sample.0).collect();
        let nodes = graph::build(&mut program, &samples, &callables).map_err(raise)?;
        let (mut values, outputs, advanced_periods, clock): (Values, _, _, _) = Default::default();
        values.nodes.resize_with(nodes.len(), Default::default);
        let has_sections = nodes.iter().any(|node| matches!(node.op, Op::Hold { .. }));
        let level = simd().map_err(raise)?.1;
        Ok(Self {
            program,
            nodes,
            has_sections,
            level,
            row_inputs,
            row_outputs,
            clock,
            rows_seen: 0,
            values,
            outputs,
            advanced_periods,
        })
    }

    /// Returns nothing, and does nothing, unless the frame has each input with its exact type.
    fn push(&mut self, py: Python, frame: PySeries, closes: bool) -> PyResult<Option<PySeries>> {
        py.detach(|| {
            let columns = vectors::fields(&frame.0).map_err(raise)?;
            let inputs =
                self.nodes.iter().enumerate().filter(|(_, node)| matches!(node.op, Op::Input));
            let inputs = inputs.map(|(index, Node { field, .. })| {
                Some((
                    index,
                    columns.iter().find(|column| {
                        column.name() == field.name() && column.dtype() == field.dtype()
                    })?,
                ))
            });
            let Some(inputs) = inputs.collect::<Option<Vec<_>>>() else { return Ok(None) };
            for (index, column) in inputs {
                self.values.nodes[index].series = Some(column.clone());
            }
            self.transact(frame.0.len(), closes, |machine, height| {
                machine.export(height).map_err(raise)
            })
            .map(Some)
        })
    }

    /// Returns nothing, and does nothing, unless each input is a plain value of its type.
    fn push_row<'py>(
        &mut self,
        row: &Bound<'py, PyDict>,
    ) -> PyResult<Option<Vec<Bound<'py, PyDict>>>> {
        let is_read = self.read_row(row);
        if !matches!(is_read, Ok(true)) {
            (0..self.nodes.len()).for_each(|node| self.values.release(node));
            return is_read.map(|_| None);
        }
        self.transact(1, false, |machine, height| machine.write_rows(row.py(), height)).map(Some)
    }

    /// For each node of keys, some of its parts; each key that agrees with a row of them is freed.
    fn forget(&mut self, tables: Vec<(usize, Vec<Option<PySeries>>)>, rows: usize) -> PyResult<()> {
        for (node, parts) in tables {
            let parts = parts
                .iter()
                .map(|part| part.as_ref().map(|part| vectors::to_vector(&part.0)).transpose());
            let parts = parts.collect::<PolarsResult<Vec<_>>>().map_err(raise)?;
            if let Op::Keys { table, .. } = &mut self.nodes[node].op {
                let slots = table.remove_matching(&parts, rows);
                self.forget_slots(node, &slots);
            }
        }
        Ok(())
    }

    /// A batch much longer than this costs least for each row.
    fn history(&self) -> usize {
        let histories = self.nodes.iter().map(|node| {
            if let Op::Stateful { operator, .. } = &node.op { operator.history() } else { 0 }
        });
        histories.max().unwrap_or(0)
    }

    fn save<'py>(&mut self, py: Python<'py>, description: String) -> Bound<'py, PyBytes> {
        let bytes = py.detach(|| {
            let mut snapshot = Snapshot {
                description,
                rows_seen: self.rows_seen,
                clock: self.clock,
                ..Snapshot::default()
            };
            let slots: Vec<_> = self.nodes.iter().map(run::slots_of).collect();
            for node in &mut self.nodes {
                match &mut node.op {
                    Op::Keys { table, periods, .. } => {
                        snapshot.key_tables.push((table.clone(), *periods))
                    }
                    Op::Stateful { operator, .. } => {
                        snapshot.operators.push(operator.save(slots[node.inputs[0]]))
                    }
                    Op::Hold { held, .. } => snapshot.held.push(held.clone()),
                    _ => {}
                }
            }
            snapshot.to_bytes()
        });
        PyBytes::new(py, &bytes)
    }

    /// For a machine that has seen nothing, built for the query that the snapshot describes.
    fn load(&mut self, py: Python, bytes: &[u8]) -> PyResult<()> {
        py.detach(|| self.restore(Snapshot::from_bytes(bytes)?)).map_err(refusals::damaged)
    }
}

impl Machine {
    fn export(&mut self, height: usize) -> PolarsResult<PySeries> {
        let columns = self.program.outputs.iter().map(|(name, node)| {
            Ok(self.values.series(*node, &self.nodes[*node].field.dtype)?.with_name(name.into()))
        });
        let columns = columns.collect::<PolarsResult<Vec<_>>>()?;
        Ok(PySeries(
            StructChunked::from_series(PlSmallStr::EMPTY, height, columns.iter())?.into_series(),
        ))
    }

    fn restore(&mut self, snapshot: Snapshot) -> Result<(), Damage> {
        fn next<T>(items: &mut impl Iterator<Item = T>) -> Result<T, Damage> {
            items.next().ok_or(Damage::CutOrChanged)
        }
        if !snapshot
            .held
            .iter()
            .all(|held| held.is_whole() && held.rows() == snapshot.held[0].rows())
        {
            return Err(Damage::CutOrChanged);
        }
        (self.rows_seen, self.clock) = (snapshot.rows_seen, snapshot.clock);
        let (mut tables, mut operators, mut columns) = (
            snapshot.key_tables.into_iter(),
            snapshot.operators.into_iter(),
            snapshot.held.into_iter(),
        );
        for node in &mut self.nodes {
            match &mut node.op {
                Op::Keys { table, periods, .. } => (*table, *periods) = next(&mut tables)?,
                Op::Stateful { operator, .. } => operator.load(&next(&mut operators)?)?,
                Op::Hold { held, committed, .. } => {
                    *held = next(
                        &mut columns.by_ref().take(1).filter(|stored| stored.kind() == held.kind()),
                    )?;
                    *committed = held.rows();
                }
                _ => {}
            }
        }
        if tables.len() + operators.len() + columns.len() == 0 {
            Ok(())
        } else {
            Err(Damage::CutOrChanged)
        }
    }
}

/// The description that a snapshot was saved with.
#[pyfunction]
pub fn describe_snapshot(bytes: &[u8]) -> PyResult<String> {
    Ok(Snapshot::from_bytes(bytes).map_err(refusals::damaged)?.description)
}

/// Which of `count` shards each row's key belongs to.
#[pyfunction]
pub fn shards(py: Python, keys: Vec<PySeries>, count: u32) -> PyResult<PySeries> {
    py.detach(|| {
        let parts = keys
            .iter()
            .map(|key| vectors::to_vector(&key.0))
            .collect::<PolarsResult<Vec<_>>>()
            .map_err(raise)?;
        let shards = keys::shards(
            &parts.iter().collect::<Vec<_>>(),
            parts.first().map_or(0, Vector::rows),
            count,
        );
        Ok(PySeries(UInt32Chunked::from_vec("shard".into(), shards).into_series()))
    })
}
