//! Takes one batch through the graph, wholly or not at all.

use fearless_simd::dispatch;
use polars::prelude::*;
use pyo3::prelude::*;
use pyo3_polars::PySeries;

use super::graph::{Node, Op};
use super::values::Values;
use super::{Machine, refusals};
use crate::engine::Slot;
use crate::engine::clock::Clock;
use crate::engine::vector::{Value, Vector};
use crate::plugin::{raise, vectors};

impl Machine {
    /// The inputs are already in `self.values`. `export` reads the outputs, and may still refuse.
    pub(super) fn transact<T>(
        &mut self,
        rows: usize,
        closes: bool,
        export: impl FnOnce(&mut Self, usize) -> PyResult<T>,
    ) -> PyResult<T> {
        let outcome = self.tick(rows, closes).and_then(|clock| {
            let height = self.evaluate(rows, &clock)?;
            Ok((export(self, height)?, clock))
        });
        (0..self.nodes.len()).for_each(|node| self.values.release(node));
        match outcome {
            Ok((exported, clock)) => {
                (self.clock, self.rows_seen) = (clock, self.rows_seen + rows as u64);
                self.commit();
                Ok(exported)
            }
            Err(error) => {
                self.roll_back();
                Err(error)
            }
        }
    }

    fn tick(&mut self, rows: usize, closes: bool) -> PyResult<Clock> {
        let mut clock = self.clock;
        if let Some(time) = self.program.time.filter(|_| rows > 0) {
            self.values.prepare(&[time]).map_err(raise)?;
            let times = self.values.vector(time);
            clock.advance(times, self.has_sections, self.program.section_size).map_err(
                |(row, untimely)| {
                    raise(refusals::untimely(
                        untimely,
                        &self.nodes[time].field,
                        times,
                        row,
                        self.rows_seen,
                    ))
                },
            )?;
        }
        if closes {
            clock.close();
        }
        Ok(clock)
    }

    /// Returns the number of rows in the last epoch.
    fn evaluate(&mut self, mut height: usize, clock: &Clock) -> PyResult<usize> {
        let mut epoch = 0;
        self.advanced_periods.clear();
        for index in 0..self.nodes.len() {
            let (earlier, rest) = self.nodes.split_at_mut(index);
            let (node, values) = (&mut rest[0], &mut self.values);
            let starts_epoch = node.epoch != std::mem::replace(&mut epoch, node.epoch);
            let inputs = &node.inputs[..];
            match &mut node.op {
                Op::Input => {}
                Op::Hold { held, released, .. } => {
                    values.prepare(inputs).map_err(raise)?;
                    let arrived = values.vector(inputs[0]);
                    held.extend(arrived, 0..arrived.rows());
                    if starts_epoch {
                        height = clock.closed_rows(held);
                    }
                    *released = height;
                    values.nodes[index].vector = Some(held.gather(0..height));
                }
                _ if height == 0 => {
                    values.nodes[index].vector =
                        Some(Vector::new(vectors::kind_of(&node.field.dtype)));
                    values.nodes[index].numbers.clear();
                }
                Op::Constant(constant) => {
                    let mut vector = values.buffer();
                    vector.repeat(constant, height);
                    values.nodes[index].vector = Some(vector);
                }
                Op::RowWise(op) => {
                    values.prepare(inputs).map_err(raise)?;
                    let mut vector = values.buffer();
                    values.with_vectors(
                        inputs,
                        |inputs| dispatch!(self.level, _ => op.apply(inputs, &mut vector)),
                    );
                    values.nodes[index].vector = Some(vector);
                }
                Op::Polars(callable) => {
                    let columns = inputs.iter().map(|&input| {
                        values.series(input, &earlier[input].field.dtype).map(PySeries)
                    });
                    let columns = columns.collect::<PolarsResult<Vec<_>>>().map_err(raise)?;
                    let result: PySeries =
                        Python::attach(|py| callable.call1(py, (columns, height))?.extract(py))?;
                    values.nodes[index].series = Some(result.0);
                }
                Op::Keys { table, periods, period } => {
                    values.prepare(inputs).map_err(raise)?;
                    let mut slots = std::mem::take(&mut values.nodes[index].numbers);
                    values.with_vectors(inputs, |parts| table.assign(parts, height, &mut slots));
                    values.nodes[index].numbers = slots;
                    if let Some(period) = period {
                        let mut periods = *periods;
                        periods.advance(i64::read(values.vector(inputs[*period])));
                        self.advanced_periods.push((index, periods));
                    }
                }
                Op::Stateful { .. } => {
                    advance(node, index, earlier, values, &mut self.outputs, height)
                        .map_err(raise)?
                }
                Op::Filter => {
                    values.prepare(inputs).map_err(raise)?;
                    let passing = i64::read(values.vector(inputs[0]))
                        .zip(0..)
                        .filter(|(passes, _)| *passes == Some(1));
                    values.nodes[index].numbers = passing.map(|(_, row)| row).collect();
                    height = values.nodes[index].numbers.len();
                }
                Op::Carry => {
                    let (source, rows) =
                        (&values.nodes[inputs[0]], &values.nodes[inputs[1]].numbers);
                    match (&source.series, &source.vector) {
                        (Some(series), _) => {
                            values.nodes[index].series =
                                Some(series.take_slice(rows).map_err(raise)?)
                        }
                        (_, vector) => {
                            values.nodes[index].vector = vector
                                .as_ref()
                                .map(|vector| vector.gather(rows.iter().map(|&row| row as usize)))
                        }
                    }
                }
            }
            node.releases.iter().for_each(|&input| values.release(input));
        }
        Ok(height)
    }

    fn commit(&mut self) {
        for node in &mut self.nodes {
            match &mut node.op {
                Op::Keys { table, .. } => table.commit(),
                Op::Stateful { journal: Some(journal), .. } => journal.commit(),
                Op::Hold { held, committed, released } => {
                    if *released > 0 {
                        *held = held.gather(std::mem::take(released)..held.rows());
                    }
                    *committed = held.rows();
                }
                _ => {}
            }
        }
        while let Some((keys, advanced)) = self.advanced_periods.pop() {
            if let Op::Keys { table, periods, period: Some(part) } = &mut self.nodes[keys].op
                && std::mem::replace(periods, advanced) != advanced
            {
                let period =
                    |contents: Option<&[u8]>| contents?.try_into().ok().map(i64::from_le_bytes);
                let slots =
                    table.remove_where(|key| period(key.nth(*part).flatten()) < advanced.previous);
                self.forget_slots(keys, &slots);
            }
        }
    }

    fn roll_back(&mut self) {
        for index in 0..self.nodes.len() {
            let (earlier, rest) = self.nodes.split_at_mut(index);
            match &mut rest[0].op {
                Op::Keys { table, .. } => table.roll_back(),
                Op::Stateful { operator, journal: Some(journal), .. } => {
                    if let Some(restored) = journal.roll_back(slots_of(&earlier[rest[0].inputs[0]]))
                    {
                        *operator = restored;
                    }
                }
                Op::Hold { held, committed, released } => {
                    held.truncate(*committed);
                    *released = 0;
                }
                _ => {}
            }
        }
    }

    /// Frees slots of the node `keys` in every operator that uses it.
    pub(super) fn forget_slots(&mut self, keys: usize, slots: &[Slot]) {
        let room = slots_of(&self.nodes[keys]);
        for node in &mut self.nodes {
            if let Op::Stateful { operator, journal, .. } = &mut node.op
                && node.inputs[0] == keys
            {
                operator.grow(room);
                operator.forget(slots);
                journal.iter_mut().for_each(|journal| journal.record_forgetting(slots));
            }
        }
    }
}

pub fn slots_of(keys: &Node) -> usize {
    if let Op::Keys { table, .. } = &keys.op { table.slots() } else { 0 }
}

/// Runs a stateful node, with `outputs` as scratch space.
#[inline(always)]
fn advance(
    node: &mut Node,
    index: usize,
    earlier: &[Node],
    values: &mut Values,
    outputs: &mut Vec<Vector>,
    height: usize,
) -> PolarsResult<()> {
    let (Op::Stateful { operator, journal, spec }, [keys, inputs @ ..]) =
        (&mut node.op, &node.inputs[..])
    else {
        return Ok(());
    };
    values.prepare(inputs)?;
    outputs.clear();
    outputs.push(values.buffer());
    operator.grow(slots_of(&earlier[*keys]));
    values.with_vectors(inputs, |vectors| {
        let slots = &values.nodes[*keys].numbers;
        if let Some(journal) = journal {
            journal.record(operator.as_ref(), slots, vectors);
        }
        operator.run(slots, vectors, outputs).map_err(|refusal| {
            let fields: Vec<_> = inputs.iter().map(|&input| &earlier[input].field).collect();
            refusals::refused(refusal, spec.as_ref(), &fields, vectors)
        })
    })?;
    let value = &mut values.nodes[index];
    match (&node.field.dtype, spec) {
        (DataType::Struct(fields), Some(_)) => {
            value.series = Some(vectors::to_struct(outputs, fields, height)?.into_series())
        }
        (DataType::List(inner), Some(_)) => {
            value.series = Some(vectors::to_lists(&outputs[0], &outputs[1], inner)?)
        }
        _ => value.vector = outputs.pop(),
    }
    outputs.clear();
    Ok(())
}
