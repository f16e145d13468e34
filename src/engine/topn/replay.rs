//! For long runs of one key: its rows in the running and its new rows go through the batch kernels.

use super::results::Job;
use super::rows::{Queue, Role, Table};
use super::{Batch, Plan, Span, TopN};
use crate::engine::vector::Vector;
use crate::engine::{Refusal, Slot};
use crate::select::{Leaders, Top};
use crate::window::Window;

/// Replaying a row costs about a tenth of following one.
const HISTORY_PER_ROW: usize = 8;

/// Below this, the fixed cost of the batch kernels is not earned back.
const FEWEST_ROWS: usize = 32;

const ROWS_PER_JOB: usize = 1 << 13;

impl TopN {
    /// The batch's keys in order of first appearance, each with its number of rows, if replay pays.
    pub(super) fn runs_to_replay(
        &mut self,
        slots: &[Slot],
        regardless: bool,
    ) -> Option<Vec<(Slot, usize)>> {
        if slots.len() < FEWEST_ROWS && !regardless {
            return None;
        }
        let (mut runs, mut cost) = (Vec::new(), 0);
        for &slot in slots {
            let run = &mut self.run_of_slot[slot as usize];
            if *run == u32::MAX {
                *run = runs.len() as u32;
                runs.push((slot, 0));
                // Each key costs as much as a few rows, whatever it holds.
                cost += 4 + self.keys[slot as usize].rows.numbers.len();
                if cost > HISTORY_PER_ROW * slots.len() && !regardless {
                    self.forget_runs(&runs);
                    return None;
                }
            }
            runs[*run as usize].1 += 1;
        }
        Some(runs)
    }

    fn forget_runs(&mut self, runs: &[(Slot, usize)]) {
        runs.iter().for_each(|&(slot, _)| self.run_of_slot[slot as usize] = u32::MAX);
    }

    /// Without `outputs`, only the state moves on.
    pub(super) fn replay(
        &mut self,
        batch: &Batch,
        runs: &[(Slot, usize)],
        mut outputs: Option<&mut Vec<Vector>>,
    ) -> Result<(), Refusal> {
        let mut next: Vec<_> = runs
            .iter()
            .scan(0, |end, &(_, rows)| Some(std::mem::replace(end, *end + rows)))
            .collect();
        let mut by_key = vec![0; batch.slots.len()];
        for (&slot, row) in batch.slots.iter().zip(0..) {
            let place = &mut next[self.run_of_slot[slot as usize] as usize];
            by_key[*place] = row;
            *place += 1;
        }
        self.forget_runs(runs);

        // Lists are put together in one go; statistics a few keys at a time, within the cache.
        let most_rows = if self.plan.statistics().is_empty() { usize::MAX } else { ROWS_PER_JOB };
        let (mut runs, mut by_key) = (runs, &by_key[..]);
        while !runs.is_empty() {
            let (mut keys, mut rows) = (0, 0);
            while keys < runs.len() && rows < most_rows {
                (keys, rows) = (keys + 1, rows + runs[keys].1);
            }
            self.replay_keys(batch, &runs[..keys], &by_key[..rows], outputs.as_deref_mut())?;
            (runs, by_key) = (&runs[keys..], &by_key[rows..]);
        }
        Ok(())
    }

    /// `rows` are the batch's rows of these runs, key by key.
    fn replay_keys(
        &mut self,
        batch: &Batch,
        runs: &[(Slot, usize)],
        rows: &[u32],
        outputs: Option<&mut Vec<Vector>>,
    ) -> Result<(), Refusal> {
        let (plan, stride, table) = (&self.plan, self.plan.layout.stride, &mut self.table);
        let (mut offsets, mut muted, mut picks) =
            (vec![0], Vec::new(), Vec::with_capacity(rows.len()));
        table.clear();
        for &(slot, count) in runs {
            self.keys[slot as usize].rows.copy_into(table, stride);
            let (start, rows) = (table.words.len() / stride, &rows[picks.len()..][..count]);
            table.words.resize((start + count) * stride, 0);
            for (words, &row) in table.words[start * stride..].chunks_exact_mut(stride).zip(rows) {
                super::copy_words(&batch.packed[row as usize * stride..][..stride], words);
            }
            if let Some(blobs) = batch.blobs {
                table.blobs.extend(rows.iter().map(|&row| blobs.bytes(row as usize).to_vec()));
            }
            picks.extend(rows.iter().copied().zip(start as u32..u32::MAX));
            muted.resize(start, true);
            muted.resize(start + count, false);
            offsets.push(start + count);
        }

        let reaches = if let Span::Time(_) = plan.span {
            reaches(plan, table, &offsets, &picks, batch)
        } else {
            Vec::new()
        };
        let window = match plan.span {
            Span::Rows(length) => Window::Rows(length),
            Span::Time(_) => Window::Time(&reaches),
            Span::Cumulative => Window::Cumulative,
        };
        if let Some(outputs) = outputs {
            if plan.statistics().is_empty() {
                picks.sort_unstable();
            }
            let job = Job {
                table,
                offsets: &offsets,
                window,
                rule: plan.rule,
                is_weighted: true,
                muted: &muted,
                picks: &picks,
            };
            job.run(plan, &mut self.records, outputs)
                .map_err(|fault| batch.refusal(plan, fault))?;
        }

        for (&(slot, _), ends) in runs.iter().zip(offsets.windows(2)) {
            let kept = ends[1].saturating_sub(window.reach(ends[1] - 1)).max(ends[0])..ends[1];
            let key = &mut self.keys[slot as usize];
            (key.rows, key.follower) = (in_the_running(plan, table, kept), None);
        }
        Ok(())
    }
}

/// Rows of the history see all that is before them.
fn reaches(
    plan: &Plan,
    table: &Table,
    offsets: &[usize],
    picks: &[(u32, u32)],
    batch: &Batch,
) -> Vec<u32> {
    let field = plan.layout.field(Role::Time).expect("a time window has times");
    let times: Vec<_> =
        table.words.chunks_exact(plan.layout.stride).map(|row| field.order(row)).collect();
    let mut horizons = vec![None; times.len()];
    for &(row, place) in picks {
        horizons[place as usize] = batch.horizons[row as usize];
    }
    let mut reaches = Vec::with_capacity(times.len());
    for ends in offsets.windows(2) {
        let mut start = ends[0];
        reaches.extend((ends[0]..ends[1]).map(|row| {
            while start < row && times[start] <= horizons[row] {
                start += 1;
            }
            (row + 1 - start) as u32
        }));
    }
    reaches
}

/// Those of `rows` that can still be chosen, and enough more to count for `min_samples`.
pub(super) fn in_the_running(plan: &Plan, table: &Table, rows: std::ops::Range<usize>) -> Queue {
    let (stride, mut kept) = (plan.layout.stride, Table::default());
    if let (Span::Cumulative, Top::Count(count)) = (&plan.span, plan.rule.top) {
        let mut leaders = Leaders::new(count, plan.rule.ties);
        let mut candidates = Vec::new();
        for row in rows {
            let Some((key, _)) = plan.entry(&table.words[row * stride..][..stride], 0) else {
                continue;
            };
            if candidates.len() < plan.rule.min_samples && plan.rule.min_samples > count {
                candidates.push(row);
            }
            if leaders.admits(&key) {
                leaders.admit(key, row, |_| {});
            }
        }
        candidates.extend(leaders.iter().map(|(row, _)| row));
        candidates.sort_unstable();
        candidates.dedup();
        candidates.into_iter().for_each(|row| kept.extend(table, row..row + 1, stride));
    } else {
        kept.extend(table, rows, stride);
    }
    Queue::new(kept, stride)
}
