//! A query's graph, as Python plans it, and the state of each node.

use std::sync::Arc;

use polars::prelude::*;
use pyo3::prelude::*;
use serde::Deserialize;

use crate::engine::Operator;
use crate::engine::clock::Periods;
use crate::engine::journal::Journal;
use crate::engine::keys::KeyTable;
use crate::engine::operators::Stateful;
use crate::engine::row_wise::RowWise;
use crate::engine::topn::{self, Format, Layout, Plan, TopN};
use crate::engine::vector::Vector;
use crate::plugin::span::{Horizons, Span};
use crate::plugin::spec::{Product, Role, Spec, WindowSpec};
use crate::plugin::vectors::{kind_of, to_vector};
use crate::plugin::{results, simd};

#[derive(Deserialize)]
pub struct Program {
    pub nodes: Vec<PlannedNode>,
    pub outputs: Vec<(String, usize)>,
    pub time: Option<usize>,
    pub section_size: Option<u64>,
    /// Whether a refused batch must leave the state as it was.
    pub is_durable: bool,
}

#[derive(Deserialize)]
pub struct PlannedNode {
    op: PlannedOp,
    inputs: Vec<usize>,
    epoch: usize,
}

#[derive(Deserialize)]
enum PlannedOp {
    Input,
    Constant,
    RowWise(RowWise),
    /// Its place among the callables.
    Polars(usize),
    Keys {
        period: Option<usize>,
    },
    Stateful(Stateful),
    TopN(Spec),
    Filter,
    Carry,
    Hold,
}

/// Nodes come after their inputs. Those of one epoch have the same rows; a filter or a hold
/// starts the next.
pub struct Node {
    pub op: Op,
    pub inputs: Vec<usize>,
    pub epoch: usize,
    pub field: Field,
    /// The nodes that nothing reads after this one.
    pub releases: Vec<usize>,
}

pub enum Op {
    Input,
    Constant(Vector),
    RowWise(RowWise),
    Polars(Py<PyAny>),
    /// Gives each row's slot. The input at `period` rises with time.
    Keys {
        table: KeyTable,
        periods: Periods,
        period: Option<usize>,
    },
    /// The first input is its keys.
    Stateful {
        operator: Box<dyn Operator>,
        journal: Option<Journal>,
        spec: Option<Spec>,
    },
    /// Gives the rows where its input is true.
    Filter,
    /// The first input at the rows that the second gives.
    Carry,
    /// Gives the rows of closed sections, and keeps the rest. The first of an epoch holds the times.
    Hold {
        held: Vector,
        committed: usize,
        released: usize,
    },
}

impl Op {
    fn can_refuse(&self) -> bool {
        match self {
            Self::Stateful { operator, .. } => operator.can_refuse(),
            op => matches!(op, Self::Polars(_)),
        }
    }
}

/// `samples` has each node's name and type, and each constant's value.
pub fn build(
    program: &mut Program,
    samples: &[Series],
    callables: &[Py<PyAny>],
) -> PolarsResult<Vec<Node>> {
    let mut nodes = Vec::new();
    for (PlannedNode { op, inputs, epoch }, sample) in program.nodes.drain(..).zip(samples) {
        let op = match op {
            PlannedOp::Input => Op::Input,
            PlannedOp::Constant => Op::Constant(to_vector(sample)?),
            PlannedOp::RowWise(op) => Op::RowWise(op),
            PlannedOp::Polars(index) => {
                Op::Polars(Python::attach(|py| callables[index].clone_ref(py)))
            }
            PlannedOp::Keys { period } => {
                Op::Keys { table: KeyTable::default(), periods: Periods::default(), period }
            }
            PlannedOp::Stateful(stateful) => {
                let dtype = samples[inputs[1]].dtype();
                let operator = stateful.build(kind_of(dtype)).ok_or_else(
                    || polars_err!(InvalidOperation: "an operator cannot take type {dtype}"),
                )?;
                Op::Stateful { operator, journal: None, spec: None }
            }
            PlannedOp::TopN(spec) => {
                let dtypes: Vec<_> =
                    inputs[1..].iter().map(|&input| samples[input].dtype()).collect();
                Op::Stateful {
                    operator: Box::new(TopN::new(plan(&spec, &dtypes)?)),
                    journal: None,
                    spec: Some(spec),
                }
            }
            PlannedOp::Filter => Op::Filter,
            PlannedOp::Carry => Op::Carry,
            PlannedOp::Hold => {
                Op::Hold { held: Vector::new(kind_of(sample.dtype())), committed: 0, released: 0 }
            }
        };
        nodes.push(Node {
            op,
            inputs,
            epoch,
            field: sample.field().into_owned(),
            releases: Vec::new(),
        });
    }

    // A running total of these types can turn out too large when it is handed back.
    let may_outgrow = |node: &Node| {
        matches!(node.op, Op::Stateful { .. })
            && matches!(node.field.dtype, DataType::Decimal(..) | DataType::UInt32)
    };
    let mut may_be_undone = nodes.iter().any(may_outgrow);
    let mut is_read_later = vec![false; nodes.len()];
    program.outputs.iter().for_each(|&(_, output)| is_read_later[output] = true);
    for node in nodes.iter_mut().rev() {
        may_be_undone |= node.op.can_refuse();
        if let Op::Stateful { journal, .. } = &mut node.op {
            *journal = (program.is_durable && may_be_undone).then(Journal::default);
        }
        node.releases = node
            .inputs
            .iter()
            .copied()
            .filter(|&input| !std::mem::replace(&mut is_read_later[input], true))
            .collect();
    }
    Ok(nodes)
}

fn plan(spec: &Spec, dtypes: &[&DataType]) -> PolarsResult<Plan> {
    let format = |dtype: &DataType| Format {
        kind: kind_of(dtype),
        unsigned: *dtype == DataType::UInt128,
        scale: if let DataType::Decimal(_, scale) = dtype { *scale as u8 } else { 0 },
    };
    let inputs = spec.roles.iter().copied().zip(dtypes.iter().copied());
    let span = match (&spec.window, inputs.clone().find(|(role, _)| *role == Role::Time)) {
        (WindowSpec::Rows(length), _) => topn::Span::Rows(*length),
        (WindowSpec::Time(span), Some((_, dtype))) => {
            let horizon = Span::parse(span)?.horizon(dtype)?;
            topn::Span::Time(Arc::new(move |times| {
                let mut horizons = Horizons::new(horizon);
                times
                    .iter()
                    .map(|&time| horizons.of(time).map_err(|error| error.to_string()))
                    .collect()
            }))
        }
        (WindowSpec::Cumulative, _) => topn::Span::Cumulative,
        _ => polars_bail!(InvalidOperation: "a whole-group method cannot run live"),
    };
    let product = match spec.product(dtypes[0])? {
        Product::Statistics(fields) => {
            topn::Product::Statistics(fields.into_iter().map(|(statistic, _)| statistic).collect())
        }
        Product::Values | Product::Index => topn::Product::Lists,
    };
    Ok(Plan {
        span,
        rule: spec.rule(),
        product,
        layout: Layout::new(&inputs.map(|(role, dtype)| (role, format(dtype))).collect::<Vec<_>>()),
        level: simd()?.1,
        most_list_items: results::most_list_items(size_of::<i128>()),
    })
}
