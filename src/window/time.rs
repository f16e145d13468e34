//! Turns times into the number of rows that each row sees.

use std::ops::Range;

use crate::error::{Fault, Result};

/// Rows whose reach is found by one strategy before the choice is made again.
const RUN: usize = 128;

/// Irregular times are compared with the horizons of this many rows at once.
const BATCH: usize = 8;

/// Writes the reach of each row of one group, and checks that its times never step back.
///
/// `horizon` gives the latest time that is outside the window ending at a time, if there is one.
/// It may itself step back, as months do: a row that has left still never returns.
#[inline(always)]
pub fn reaches<T: Copy + Ord>(
    times: &[T],
    group: Range<usize>,
    mut horizon: impl FnMut(T) -> Option<T>,
    reaches: &mut [u32],
) -> Result<()> {
    let (times, reaches) = (&times[group.clone()], &mut reaches[group.clone()]);
    if u32::try_from(times.len()).is_err() {
        return Err(Fault::WindowTooLarge);
    }
    let (mut start, mut is_even, mut steady) = (0, false, true);
    for first in (0..times.len()).step_by(RUN) {
        let run = first..times.len().min(first + RUN);
        // A batch looks beyond its own rows.
        let checked = times.len().min(run.end + 2 * BATCH);
        let earlier = &times[first.saturating_sub(1)..checked];
        if earlier
            .iter()
            .zip(&earlier[1..])
            .fold(false, |any, (before, time)| any | (time < before))
        {
            let row =
                (first.max(1)..checked).find(|&row| times[row] < times[row - 1]).unwrap_or(first);
            return Err(Fault::TimeStepsBack { row: group.start + row });
        }
        // Evenly spaced times keep the reach that they had, which is quick to confirm.
        if is_even && start + 1 < first {
            let (gone, kept) = (&times[start..], &times[start + 1..]);
            let ends = times[run.clone()].iter().zip(gone.iter().zip(kept));
            if ends.fold(true, |all, (&time, (&gone, &kept))| {
                all & horizon(time).is_some_and(|horizon| (gone <= horizon) & (horizon < kept))
            }) {
                reaches[run.clone()].fill((first - start) as u32);
                start += run.len();
                continue;
            }
        }
        let mut next = first;
        while !steady
            && next + BATCH <= run.end
            && let Some(gone) = expire_batch(&times[..checked], start, next, &mut horizon)
        {
            for ((reach, gone), row) in reaches[next..next + BATCH].iter_mut().zip(gone).zip(next..)
            {
                *reach = (row + 1 - gone) as u32;
            }
            start = gone[BATCH - 1];
            next += BATCH;
        }
        for row in next..run.end {
            if let Some(horizon) = horizon(times[row]) {
                start = first_after(|at| times[..row].get(at).copied(), start, horizon);
            }
            reaches[row] = (row + 1 - start) as u32;
        }
        let changes = reaches[run].windows(2).filter(|pair| pair[0] != pair[1]).count();
        (is_even, steady) = (changes == 0, changes < RUN / 8);
    }
    Ok(())
}

/// The first row from `start` on that has not left the window. `time` knows only earlier rows.
#[inline(always)]
pub fn first_after<T: Copy + Ord>(
    time: impl Fn(usize) -> Option<T>,
    mut start: usize,
    horizon: T,
) -> usize {
    while time(start).is_some_and(|time| time <= horizon) {
        start += 1;
    }
    start
}

/// As `first_after` for a batch of rows, where each exit from that loop would be mispredicted.
/// Gives nothing near the end of the times, or unless the horizons rise and are behind their rows.
#[inline(always)]
fn expire_batch<T: Copy + Ord>(
    times: &[T],
    start: usize,
    first_row: usize,
    horizon: &mut impl FnMut(T) -> Option<T>,
) -> Option<[usize; BATCH]> {
    let batch: &[T; BATCH] = times[first_row..].first_chunk()?;
    let mut horizons = *batch;
    for time in &mut horizons {
        *time = horizon(*time)?;
    }
    let mut is_orderly = horizons[0] < batch[0];
    for at in 1..BATCH {
        is_orderly &= (horizons[at - 1] <= horizons[at]) & (horizons[at] < batch[at]);
    }
    let (latest, mut gone) = (is_orderly.then_some(horizons[BATCH - 1])?, [start; BATCH]);
    for next in times[start..].as_chunks::<{ 2 * BATCH }>().0 {
        for &time in next {
            for (gone, &horizon) in gone.iter_mut().zip(&horizons) {
                *gone += usize::from(time <= horizon);
            }
        }
        if next[2 * BATCH - 1] > latest {
            return Some(gone);
        }
    }
    None
}
