//! Turns times into the number of rows that each row sees.

use std::ops::Range;

use crate::error::{Fault, Result};

/// Rows whose reach is found by one strategy before the choice is made again.
const RUN: usize = 128;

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
        let earlier = &times[first.saturating_sub(1)..run.end];
        if earlier
            .iter()
            .zip(&earlier[1..])
            .fold(false, |any, (before, time)| any | (time < before))
        {
            let row =
                (first.max(1)..run.end).find(|&row| times[row] < times[row - 1]).unwrap_or(first);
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
        for row in run.clone() {
            if let Some(horizon) = horizon(times[row]) {
                start = if steady {
                    first_after(|at| times[..row].get(at).copied(), start, horizon)
                } else {
                    first_after_branchless(&times[..row], start, horizon)
                };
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

/// As `first_after`, for irregular times, where each exit from that loop would be mispredicted.
#[inline(always)]
fn first_after_branchless<T: Copy + Ord>(times: &[T], mut start: usize, horizon: T) -> usize {
    while let Some(next) = times[start..].first_chunk::<4>() {
        let expired = next.iter().map(|&time| usize::from(time <= horizon)).sum::<usize>();
        start += expired;
        if expired < next.len() {
            return start;
        }
    }
    first_after(|at| times.get(at).copied(), start, horizon)
}
