//! For a row or two of each key: follow its chosen rows, and compute only when they change.

use prefetch_index::prefetch_index;

use super::chooser::Chooser;
use super::ranked::BEYOND;
use super::replay::in_the_running;
use super::results::{Job, Records};
use super::rows::{Queue, Role, Table};
use super::summary::Summary;
use super::{Batch, Key, Plan, Product, Span, TopN, copy_words};
use crate::engine::vector::Vector;
use crate::engine::{Refusal, Slot, prefetch_whole};
use crate::error::Fault;
use crate::select::{Rule, Ties, Top};
use crate::stat::Statistic;
use crate::window::Window;

/// Up to this many chosen rows are read afresh at each change; more are kept in a summary.
const MOST_ROWS_TO_READ: usize = 96;

const ROWS_AHEAD: usize = 4;

/// What can be rebuilt from a key's rows, and so is in no snapshot.
#[derive(Clone)]
pub struct Follower {
    chooser: Chooser,
    summary: Option<Box<Summary>>,
    latest: Latest,
    was_starved: bool,
    record: Vec<u64>,
}

/// Where the result of a key's latest row is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Latest {
    Unknown,
    InRecord,
    /// In this batch's job.
    Pending(u32),
}

/// Sets of chosen rows whose results the batch kernels are to find.
#[derive(Default)]
struct Pending {
    offsets: Vec<usize>,
    starved: Vec<bool>,
    picks: Vec<(u32, u32)>,
    /// For each set, its key and the first row of the batch that takes it.
    owners: Vec<(Slot, usize)>,
    numbers: Vec<usize>,
}

impl TopN {
    pub(super) fn follow(
        &mut self,
        batch: &Batch,
        outputs: &mut Vec<Vector>,
    ) -> Result<(), Refusal> {
        let Self { plan, keys, table, records, .. } = self;
        let is_list = !matches!(plan.product, Product::Statistics(_));
        let needs_row_order = is_list
            || !plan.statistics().iter().all(|statistic| matches!(statistic, Statistic::Moment(_)));
        let mut pending = Pending { offsets: vec![0], ..Pending::default() };
        table.clear();
        for (row, (&slot, words)) in
            batch.slots.iter().zip(batch.packed.chunks_exact(plan.layout.stride)).enumerate()
        {
            prefetch(plan, keys, batch, row);
            let (rows, follower) = keys[slot as usize].advance(
                plan,
                words,
                batch.blob(row),
                batch.horizons.get(row).copied().flatten(),
            );
            let starved =
                plan.rule.min_samples > 1 && follower.chooser.candidates < plan.rule.min_samples;
            if is_list || starved != std::mem::replace(&mut follower.was_starved, starved) {
                follower.latest = Latest::Unknown;
            }
            if follower.latest == Latest::Unknown {
                if !is_list && !starved && follower.chooser.chosen > MOST_ROWS_TO_READ {
                    follower
                        .summarise(plan, rows, records.record(row).len())
                        .ok_or_else(|| batch.refusal(plan, Fault::SumOverflow { output: row }))?;
                } else {
                    follower.latest = Latest::Pending(pending.starved.len() as u32);
                    pending.numbers.extend(
                        follower
                            .chooser
                            .best(plan, if starved { 0 } else { follower.chooser.chosen }),
                    );
                    pending.add(rows, plan.layout.stride, needs_row_order, table);
                    pending.starved.push(starved);
                    pending.owners.push((slot, row));
                }
            }
            match follower.latest {
                Latest::Pending(result) => pending.picks.push((row as u32, result)),
                _ => copy_words(&follower.record, records.record(row)),
            }
        }
        pending
            .resolve(plan, table, keys, records, outputs)
            .map_err(|fault| batch.refusal(plan, fault))
    }
}

/// Asks for what later rows will need. Each step reads what an earlier call asked for.
#[inline(always)]
fn prefetch(plan: &Plan, keys: &[Key], batch: &Batch, row: usize) {
    let Some(&far) = batch.slots.get(row + 4 * ROWS_AHEAD) else { return };
    prefetch_whole(keys, far as usize);

    let slot = batch.slots[row + 3 * ROWS_AHEAD];
    let (stride, Key { rows, follower }) = (plan.layout.stride, &keys[slot as usize]);
    rows.prefetch(rows.numbers.start, stride);
    rows.prefetch(rows.numbers.end, stride);
    follower.iter().for_each(|follower| prefetch_index(&follower.record, 0));

    for (row, is_near) in [(row + 2 * ROWS_AHEAD, false), (row + ROWS_AHEAD, true)] {
        if let Key { rows, follower: Some(follower) } = &keys[batch.slots[row] as usize]
            && !rows.numbers.is_empty()
        {
            let arriving = plan.entry(&batch.packed[row * stride..], rows.numbers.end);
            let expiring = plan.entry(rows.row(rows.numbers.start, stride), rows.numbers.start);
            let (entry, chooser) =
                (arriving.unwrap_or(BEYOND).min(expiring.unwrap_or(BEYOND)), &follower.chooser);
            if !is_near {
                chooser.prefetch(entry);
            } else if entry < chooser.edge && chooser.chosen <= MOST_ROWS_TO_READ {
                chooser
                    .best(plan, chooser.chosen + 1)
                    .for_each(|number| rows.prefetch(number, stride));
            }
        }
    }
}

impl Pending {
    /// Makes a set of the rows in `numbers`.
    #[inline(always)]
    fn add(&mut self, rows: &Queue, stride: usize, in_row_order: bool, table: &mut Table) {
        if in_row_order {
            self.numbers.sort_unstable();
        }
        self.offsets.push(self.offsets[self.offsets.len() - 1] + self.numbers.len());
        for number in self.numbers.drain(..) {
            table.push(rows.row(number, stride), rows.blob(number));
        }
    }

    fn resolve(
        &self,
        plan: &Plan,
        table: &Table,
        keys: &mut [Key],
        records: &mut Records,
        outputs: &mut Vec<Vector>,
    ) -> Result<(), Fault> {
        if self.owners.is_empty() && !plan.statistics().is_empty() {
            return Ok(());
        }
        let rule =
            Rule { top: Top::Count(usize::MAX), ties: Ties::Oldest, min_samples: 1, ..plan.rule };
        let job = Job {
            table,
            offsets: &self.offsets,
            window: Window::Group,
            rule,
            is_weighted: false,
            muted: &self.starved,
            picks: &self.picks,
        };
        job.run(plan, records, outputs)?;
        for (&(slot, row), result) in self.owners.iter().zip(0..) {
            if let Some(follower) = &mut keys[slot as usize].follower
                && follower.latest == Latest::Pending(result)
            {
                follower.record.clear();
                follower.record.extend_from_slice(records.record(row));
                follower.latest = Latest::InRecord;
            }
        }
        Ok(())
    }
}

impl Key {
    /// Takes in one row, and lets go of those that expire.
    #[inline(always)]
    fn advance(
        &mut self,
        plan: &Plan,
        row: &[u64],
        blob: Option<&[u8]>,
        horizon: Option<i128>,
    ) -> (&Queue, &mut Follower) {
        let stride = plan.layout.stride;
        let keeps_only_leaders =
            matches!((&plan.span, plan.rule.top), (Span::Cumulative, Top::Count(_)));
        if keeps_only_leaders {
            self.drop_beaten_rows(plan);
        }
        let rows = &mut self.rows;
        let follower = self.follower.get_or_insert_with(|| Follower::new(plan, rows));
        let Follower { chooser, summary, latest, .. } = follower;
        if keeps_only_leaders
            && chooser.candidates >= plan.rule.top.of(usize::MAX).max(plan.rule.min_samples)
            && plan.entry(row, rows.numbers.end).is_none_or(|entry| entry >= chooser.edge)
        {
            return (rows, follower);
        }

        rows.push(row, blob);
        let mut moved = |rows: &Queue, number, sign| {
            *latest = Latest::Unknown;
            if let Some(summary) = summary {
                summary.update(plan, rows, number, sign);
            }
        };
        chooser
            .update(plan, rows, rows.numbers.end - 1, 1, |number, sign| moved(rows, number, sign));
        while match plan.span {
            Span::Rows(length) => rows.numbers.len() > length,
            Span::Time(_) => {
                rows.numbers.len() > 1
                    && plan.layout.field(Role::Time).is_some_and(|time| {
                        time.order(rows.row(rows.numbers.start, stride)) <= horizon
                    })
            }
            Span::Cumulative => false,
        } {
            chooser.update(plan, rows, rows.numbers.start, -1, |number, sign| {
                moved(rows, number, sign)
            });
            rows.numbers.start += 1;
        }
        chooser.settle(plan, rows, |number, sign| moved(rows, number, sign));
        (rows, follower)
    }

    /// Once most of the rows are beaten for good.
    #[inline(always)]
    fn drop_beaten_rows(&mut self, plan: &Plan) {
        let needed =
            |follower: &Follower| follower.chooser.chosen.saturating_add(plan.rule.min_samples);
        if self.follower.as_ref().is_some_and(|follower| {
            self.rows.numbers.len() / 3 > needed(follower).saturating_add(8)
        }) {
            let mut table = Table::default();
            self.rows.copy_into(&mut table, plan.layout.stride);
            (self.rows, self.follower) =
                (in_the_running(plan, &table, 0..self.rows.numbers.len()), None);
        }
    }
}

impl Follower {
    #[cold]
    fn new(plan: &Plan, rows: &Queue) -> Self {
        let mut chooser = Chooser::new(plan, rows);
        chooser.settle(plan, rows, |_, _| {});
        Self {
            chooser,
            summary: None,
            latest: Latest::Unknown,
            was_starved: false,
            record: Vec::new(),
        }
    }

    /// Brings `record` up to date from the summary. Returns nothing on overflow.
    fn summarise(&mut self, plan: &Plan, rows: &Queue, record_words: usize) -> Option<()> {
        let summary = self.summary.get_or_insert_with(|| {
            let mut summary = Box::new(Summary::new(plan.statistics()));
            self.chooser
                .best(plan, self.chooser.chosen)
                .for_each(|number| summary.update(plan, rows, number, 1));
            summary
        });
        self.record.clear();
        self.record.resize(record_words, 0);
        for (statistic, index, words) in plan.record_fields() {
            let has_value = summary.write(plan, rows, statistic, &mut self.record[words])?;
            self.record[0] |= u64::from(!has_value) << index;
        }
        self.latest = Latest::InRecord;
        Some(())
    }
}
