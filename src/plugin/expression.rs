//! The one plugin function behind every method.

use polars::prelude::*;
use polars_core::runtime::RAYON;
use pyo3_polars::derive::polars_expr;

use super::columns::Numbers;
use super::inputs::Aligned;
use super::span::Span;
use super::spec::{Product, Role, Spec, WindowSpec};
use super::{faults, results, simd};
use crate::batch::{self, ROWS_PER_THREAD};
use crate::error::Fault;
use crate::select::Selection;
use crate::stat::{Inputs, Statistic};
use crate::window::{Groups, Window};

/// A list item costs its position and its value, and Polars may copy the value once more.
const BYTES_PER_POSITION: u64 = 4;
const COPIES_OF_A_VALUE: u64 = 2;

/// JSON, because Polars hands this over several times a query and a pickle is slow to read.
#[derive(serde::Deserialize)]
struct Kwargs {
    spec: String,
}

impl Kwargs {
    fn parse(&self) -> PolarsResult<Spec> {
        serde_json::from_str(&self.spec).map_err(polars_core::error::to_compute_err)
    }
}

fn output_field(inputs: &[Field], kwargs: Kwargs) -> PolarsResult<Field> {
    let spec = kwargs.parse()?;
    let inner = |field: &Field| field.dtype().inner_dtype().unwrap_or(field.dtype()).clone();
    let checked = spec
        .roles
        .iter()
        .zip(inputs)
        .try_for_each(|(&role, field)| spec.check(role, field.name(), &inner(field)));
    let dtype = checked
        .and_then(|()| spec.result_type(&inner(&inputs[0])))
        .map_err(|error| in_method(&spec, error))?;
    Ok(Field::new(
        inputs[0].name().clone(),
        if spec.window == WindowSpec::Group { dtype } else { dtype.implode() },
    ))
}

/// Takes one list for each group. Gives one result for each group, or a list of its rows' results.
#[polars_expr(output_type_func_with_kwargs = output_field)]
fn topn(inputs: &[Series], kwargs: Kwargs) -> PolarsResult<Series> {
    let spec = kwargs.parse()?;
    evaluate(&spec, inputs).map_err(|error| in_method(&spec, error))
}

fn in_method(spec: &Spec, error: PolarsError) -> PolarsError {
    // The message crosses to Polars as a C string.
    error.wrap_msg(|message| format!("{}: {message}", spec.method()).replace('\0', "\\0"))
}

fn evaluate(spec: &Spec, inputs: &[Series]) -> PolarsResult<Series> {
    let aligned = Aligned::new(spec, inputs)?;
    let call = Call { spec, aligned: &aligned, groups: Groups(&aligned.offsets) };
    let pieces = call.groups.total_rows() / ROWS_PER_THREAD;
    let threads = if pieces > 1 { RAYON.current_num_threads().min(pieces) } else { 1 };
    let flat = if threads > 1 { RAYON.install(|| call.run(threads))? } else { call.run(1)? };
    let flat = flat.with_name(inputs[0].name().clone());
    if spec.window == WindowSpec::Group {
        return Ok(flat);
    }
    results::lists(&flat, aligned.offsets.iter().map(|&offset| offset as i64).collect(), None)
}

struct Call<'a> {
    spec: &'a Spec,
    aligned: &'a Aligned,
    groups: Groups<'a>,
}

impl Call<'_> {
    fn input(&self, role: Role) -> PolarsResult<&Series> {
        self.aligned
            .get(role)
            .ok_or_else(|| polars_err!(InvalidOperation: "the input {role:?} is missing"))
    }

    fn numbers(&self, role: Role) -> PolarsResult<Option<Numbers>> {
        self.aligned.get(role).map(Numbers::new).transpose()
    }

    fn run(&self, pieces: usize) -> PolarsResult<Series> {
        let reaches;
        let window = match &self.spec.window {
            WindowSpec::Rows(length) => Window::Rows(*length),
            WindowSpec::Time(span) => {
                reaches = self.reaches(span)?;
                Window::Time(&reaches)
            }
            WindowSpec::Cumulative => Window::Cumulative,
            WindowSpec::Group => Window::Group,
        };
        let (by, weights) = (Numbers::new(self.input(Role::By)?)?, self.numbers(Role::Weight)?);
        let mut selection =
            Selection::new(self.groups, window, self.spec.rule(), by.column()?, simd()?.1);
        selection.weights = weights.as_ref().map(Numbers::column).transpose()?;
        match self.spec.product(self.aligned.first().dtype())? {
            Product::Statistics(statistics) => self.statistics(&selection, &statistics, pieces),
            Product::Values => self.lists(&selection, &by, Some(self.aligned.first()), pieces),
            Product::Index => self.lists(&selection, &by, None, pieces),
        }
    }

    fn reaches(&self, span: &str) -> PolarsResult<Vec<u32>> {
        let times = self.input(Role::Time)?;
        let numbers = Numbers::new(times)?;
        let column = numbers.column()?;
        if column.validity.is_some()
            && let Some(row) = (0..times.len()).find(|&row| !column.is_valid(row))
        {
            return Err(self.explain(Fault::NullTime { row }));
        }
        Span::parse(span)?
            .horizon(times.dtype())?
            .reaches(&column, self.groups)?
            .map_err(|fault| self.explain(fault))
    }

    fn statistics(
        &self,
        selection: &Selection,
        fields: &[(Statistic, Field)],
        pieces: usize,
    ) -> PolarsResult<Series> {
        let values = self.aligned.first();
        let (x, y) = (Numbers::new(values)?, self.numbers(Role::Other)?);
        let statistics: Vec<_> = fields.iter().map(|(statistic, _)| *statistic).collect();
        if statistics.iter().any(|statistic| matches!(statistic, Statistic::Extreme(_))) {
            self.ensure_indexable()?;
        }
        let inputs = Inputs::new(
            x.column()?,
            y.as_ref().map(Numbers::column).transpose()?,
            &statistics,
            selection.level,
        );
        let outputs = batch::evaluate(selection, &inputs, &statistics, pieces)
            .map_err(|fault| self.explain(fault))?;
        let columns = fields
            .iter()
            .zip(outputs)
            .map(|((statistic, field), output)| results::series(*statistic, field, output, values));
        let mut columns = columns.collect::<PolarsResult<Vec<_>>>()?;
        if self.spec.is_struct() {
            return Ok(StructChunked::from_series(
                PlSmallStr::EMPTY,
                selection.outputs(),
                columns.iter(),
            )?
            .into_series());
        }
        Ok(columns.remove(0))
    }

    /// Lists of `values`, or else of positions. A first pass finds their size before any is built.
    fn lists(
        &self,
        selection: &Selection,
        by: &Numbers,
        values: Option<&Series>,
        pieces: usize,
    ) -> PolarsResult<Series> {
        self.ensure_indexable()?;
        let inputs = Inputs::new(by.column()?, None, &[], selection.level);
        let lengths = batch::evaluate(selection, &inputs, &[Statistic::Length], pieces)
            .map_err(|fault| self.explain(fault))?
            .remove(0);
        let (mut items, mut offsets) = (0, Vec::with_capacity(selection.outputs() + 1));
        offsets.push(0);
        // A null's word has no low bits.
        offsets.extend(lengths.words.into_iter().map(|length| {
            items += u64::from(length as u32);
            items as i64
        }));
        let value_bytes =
            values.map_or(0, |values| values.estimated_size().div_ceil(values.len().max(1))) as u64;
        let most = polars_utils::sys::total_memory()
            / 2
            / (BYTES_PER_POSITION + COPIES_OF_A_VALUE * value_bytes);
        let most = most.min(u64::from(IdxSize::MAX - 1));
        if items > most {
            return Err(faults::lists_too_large(items, most));
        }

        let mut rows =
            batch::chosen_rows(selection, &offsets, pieces).map_err(|fault| self.explain(fault))?;
        let items = match values {
            Some(values) => values.take(&IdxCa::from_vec(PlSmallStr::EMPTY, rows))?,
            None => {
                for (index, group) in self.groups.iter().enumerate().skip(1) {
                    let results = if self.spec.window == WindowSpec::Group {
                        index..index + 1
                    } else {
                        group.clone()
                    };
                    let items = offsets[results.start] as usize..offsets[results.end] as usize;
                    rows[items].iter_mut().for_each(|row| *row -= group.start as u32);
                }
                UInt32Chunked::from_vec(PlSmallStr::EMPTY, rows).cast(&self.spec.index_type())?
            }
        };
        results::lists(&items, offsets, results::validity(&lengths.nulls))
    }

    fn ensure_indexable(&self) -> PolarsResult<()> {
        IdxSize::try_from(self.groups.total_rows()).map(drop).map_err(|_| faults::past_the_index())
    }

    fn explain(&self, fault: Fault) -> PolarsError {
        let position = |row| (row - self.groups.rows(self.groups.containing(row)).start) as u64;
        let explained = || {
            Ok(match fault {
                Fault::NullTime { row } => {
                    faults::null_time(self.input(Role::Time)?.name(), position(row))
                }
                Fault::TimeStepsBack { row } => {
                    let times = self.input(Role::Time)?;
                    faults::time_steps_back(
                        times.name(),
                        position(row),
                        &times.get(row - 1)?,
                        &times.get(row)?,
                    )
                }
                Fault::NegativeOrInfiniteWeight { row } => {
                    let weights = self.input(Role::Weight)?;
                    faults::bad_weight(weights.name(), position(row), &weights.get(row)?)
                }
                Fault::SumOverflow { output } if self.spec.window == WindowSpec::Group => {
                    faults::sum_overflow(self.aligned.first().name(), &format!("in group {output}"))
                }
                Fault::SumOverflow { output } => faults::sum_overflow(
                    self.aligned.first().name(),
                    &format!("at position {} of its group", position(output)),
                ),
                Fault::WindowTooLarge => faults::window_too_large(),
            })
        };
        explained().unwrap_or_else(|error: PolarsError| error)
    }
}
