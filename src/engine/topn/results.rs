//! A batch's results, and the running of the batch kernels on a table of rows to find them.

use super::rows::{Role, Table, Unpacked, position};
use super::{Plan, Product};
use crate::batch;
use crate::engine::vector::{Data, Kind, Value, Vector};
use crate::error::{Fault, Result};
use crate::select::{Rule, Selection};
use crate::stat::{Inputs, Statistic};
use crate::window::{Groups, Window};

/// One record for each row of a batch: a word with a bit for each null, then each statistic's words.
#[derive(Clone, Default)]
pub struct Records {
    words: Vec<u64>,
    stride: usize,
}

impl Plan {
    pub(super) fn statistics(&self) -> &[Statistic] {
        match &self.product {
            Product::Statistics(statistics) => statistics,
            _ => &[],
        }
    }

    /// Each statistic with its place among the statistics and its words in a record.
    pub(super) fn record_fields(
        &self,
    ) -> impl Iterator<Item = (Statistic, usize, std::ops::Range<usize>)> {
        self.statistics().iter().enumerate().scan(1, |word, (index, &statistic)| {
            let start = *word;
            *word += if let Statistic::Extreme(_) = statistic {
                self.values().format.words()
            } else {
                statistic.words()
            };
            Some((statistic, index, start..*word))
        })
    }
}

impl Records {
    pub fn reset(&mut self, plan: &Plan, rows: usize) {
        self.stride = plan.record_fields().last().map_or(1, |(_, _, words)| words.end);
        self.words.clear();
        self.words.resize(rows * self.stride, 0);
    }

    #[inline(always)]
    pub fn record(&mut self, row: usize) -> &mut [u64] {
        &mut self.words[row * self.stride..][..self.stride]
    }

    pub fn unpack(&self, plan: &Plan, outputs: &mut Vec<Vector>) {
        outputs.resize_with(plan.statistics().len(), Vector::default);
        let rows = self.words.len() / self.stride;
        for ((statistic, index, words), output) in plan.record_fields().zip(outputs) {
            let fields = self
                .words
                .chunks_exact(self.stride)
                .map(|record| (record[0] >> index & 1 == 0).then(|| &record[words.clone()]));
            let kind = match statistic {
                Statistic::Moment(_) | Statistic::Percentile(_) => Kind::Float,
                Statistic::Extreme(_) => plan.values().format.kind,
                Statistic::IntegerSum(sum_type) if sum_type != crate::stat::SumType::I64 => {
                    Kind::Wide
                }
                _ => Kind::Int,
            };
            match kind {
                Kind::Float => {
                    f64::write(output, rows, fields.map(|words| Some(f64::from_bits(words?[0]))))
                }
                Kind::Wide => i128::write(
                    output,
                    rows,
                    fields.map(|words| {
                        Some(words?.iter().rfold(0, |high, &low| high << 64 | i128::from(low)))
                    }),
                ),
                _ => i64::write(output, rows, fields.map(|words| Some(words?[0] as i64))),
            }
        }
    }
}

/// Rows of several keys end to end, and what to select from them.
pub struct Job<'a> {
    pub table: &'a Table,
    pub offsets: &'a [usize],
    pub window: Window<'a>,
    pub rule: Rule,
    pub is_weighted: bool,
    pub muted: &'a [bool],
    /// Pairs of a row of the batch and the job's result that it takes.
    pub picks: &'a [(u32, u32)],
}

impl Job<'_> {
    /// Statistics go to `records`. Lists go to `outputs`, as their lengths and their items, and
    /// need a pick for every row, in row order. An overflow is reported at its row of the batch.
    pub fn run(&self, plan: &Plan, records: &mut Records, outputs: &mut Vec<Vector>) -> Result<()> {
        let unpack = |role| {
            plan.layout
                .field(role)
                .map(|field| Unpacked::new(field, &self.table.words, plan.layout.stride))
        };
        let (by, weights) = (
            unpack(Role::By).expect("every method has a key"),
            self.is_weighted.then(|| unpack(Role::Weight)).flatten(),
        );
        let mut selection =
            Selection::new(Groups(self.offsets), self.window, self.rule, by.column(), plan.level);
        (selection.weights, selection.muted) =
            (weights.as_ref().map(Unpacked::column), Some(self.muted));
        let Product::Statistics(statistics) = &plan.product else {
            return self.lists(plan, &selection, outputs);
        };

        let (x, y) = (unpack(Role::Value).expect("a statistic has values"), unpack(Role::Other));
        let inputs =
            Inputs::new(x.column(), y.as_ref().map(Unpacked::column), statistics, plan.level);
        let results =
            batch::evaluate(&selection, &inputs, statistics, 1).map_err(|fault| match fault {
                Fault::SumOverflow { output } => {
                    let pick = self.picks.iter().find(|pick| pick.1 as usize == output);
                    Fault::SumOverflow { output: pick.map_or(0, |pick| pick.0 as usize) }
                }
                fault => fault,
            })?;
        for ((statistic, index, words), results) in plan.record_fields().zip(results) {
            for &(row, result) in self.picks {
                let (record, result) = (records.record(row as usize), result as usize);
                match statistic {
                    _ if results.nulls[result] => record[0] |= 1 << index,
                    Statistic::Extreme(_) => record[words.clone()].copy_from_slice(
                        plan.values().words(self.row(plan, results.words[result] as usize)),
                    ),
                    _ if words.len() == 1 => record[words.start] = results.words[result],
                    _ => record[words.clone()].copy_from_slice(&results.words[2 * result..][..2]),
                }
            }
        }
        Ok(())
    }

    fn row(&self, plan: &Plan, row: usize) -> &[u64] {
        &self.table.words[row * plan.layout.stride..][..plan.layout.stride]
    }

    fn lists(&self, plan: &Plan, selection: &Selection, outputs: &mut Vec<Vector>) -> Result<()> {
        let batch::Lists { rows, offsets, nulls } =
            batch::lists(selection, plan.most_list_items, 1)?;
        let results = self.picks.iter().map(|pick| pick.1 as usize);
        let mut lengths = Vector::new(Kind::Int);
        i64::write(
            &mut lengths,
            self.picks.len(),
            results
                .clone()
                .map(|result| (!nulls[result]).then(|| offsets[result + 1] - offsets[result])),
        );
        let rows = results
            .flat_map(|result| &rows[offsets[result] as usize..offsets[result + 1] as usize])
            .map(|&row| row as usize);
        let items = match plan.layout.field(Role::Value) {
            None => {
                let positions: Vec<_> =
                    rows.map(|row| position(self.row(plan, row)) as i64).collect();
                Vector { valid: vec![true; positions.len()], data: Data::Int(positions) }
            }
            Some(field) if field.format.kind == Kind::Bytes => {
                let mut items = Vector::new(Kind::Bytes);
                rows.for_each(|row| {
                    items.push_bytes(
                        field.is_valid(self.row(plan, row)).then(|| &self.table.blobs[row][..]),
                    )
                });
                items
            }
            Some(field) => field.unpack(&self.table.words, plan.layout.stride).gather(rows),
        };
        *outputs = vec![lengths, items];
        Ok(())
    }
}
