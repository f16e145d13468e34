//! How many rows to take at once.

use std::ops::Range;

use super::Engine;
use super::program::Program;
use crate::state::Reach;

/// The columns of one batch should take about this much room, between these numbers of rows.
const BYTES_PER_BATCH: usize = 48 << 20;
const ROWS_PER_BATCH: Range<usize> = 1 << 13..1 << 17;

/// A feed of rounds is fastest round by round, if they have so many keys, unless a batch has room
/// for so many rounds.
const FEWEST_KEYS_IN_A_ROUND: usize = 512;
const FEWEST_ROUNDS_IN_A_RUN: usize = 64;

/// How many rows of one key make it cheap to go over its windows again.
pub fn long_run(program: &Program) -> usize {
    let rows = |reach: &Reach| if reach.starts.is_empty() { reach.rows } else { u64::MAX };
    let reach = program.histories.iter().map(|history| rows(&history.reach)).max().unwrap_or(0);
    (reach as usize).saturating_mul(16).max(64)
}

impl Engine {
    /// How many of the rows that are `left` to take next: the rest of a round, or else the fewest
    /// that give each key a long run, since fewer stay in the cache.
    pub fn rows_at_once(&self, left: usize) -> usize {
        let Program { partitions, partition_plans, .. } = &self.program;
        let lasting =
            partitions.iter().zip(partition_plans).filter(|(_, plan)| plan.keys.is_some());
        let widest =
            lasting.map(|(partition, _)| partition).rev().max_by_key(|it| it.table.slots());
        let (keys, most) = (widest.map_or(0, |it| it.table.slots()), self.rows_per_batch());
        if keys >= FEWEST_KEYS_IN_A_ROUND
            && most < keys * FEWEST_ROUNDS_IN_A_RUN
            && left > keys
            && let Some(rest) = widest
                .filter(|partition| partition.schedule.slots.len() == self.heights[0])
                .and_then(|partition| partition.schedule.rest_of_round(keys))
        {
            return rest.min(left).min(most);
        }
        let size = keys.saturating_mul(self.long_run).clamp(ROWS_PER_BATCH.start, most);
        left / left.div_ceil(size).max(1)
    }

    /// So many rows keep a batch's columns within a bounded size.
    pub fn rows_per_batch(&self) -> usize {
        let columns =
            self.registers.len() + self.program.outputs.len() + 2 * self.program.histories.len();
        (BYTES_PER_BATCH / (size_of::<u64>() * columns.max(1)))
            .clamp(ROWS_PER_BATCH.start, ROWS_PER_BATCH.end)
    }
}
