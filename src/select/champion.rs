//! Selection of the one best row of a fixed window.
//!
//! This is the sliding maximum that `blocks` builds on. With one row there is no list, and plain
//! code beats narrow vectors.

use std::hint::select_unpredictable;

use super::keys::NO_KEY;
use super::moves::Moves;
use super::segment::Segment;
use crate::column::{Id, NO_ROW};

/// A key and its row.
pub type Entry = (i64, Id);

const NOBODY: Entry = (NO_KEY, NO_ROW);

/// `suffixes` is any buffer.
pub fn select<const LATEST: bool>(
    segment: Segment,
    window: usize,
    suffixes: &mut Vec<Entry>,
    moves: &mut Moves,
) {
    let better = |earlier: Entry, later: Entry| {
        let later_wins = if LATEST { later.0 <= earlier.0 } else { later.0 < earlier.0 };
        (earlier.0.min(later.0), select_unpredictable(later_wins, later.1, earlier.1))
    };
    let (rows, first_step, first_result) = (segment.keys.len(), moves.steps(), moves.results.len());
    moves.results.resize(first_result + rows, 0);
    let [entering, leaving] =
        [&mut moves.entering, &mut moves.leaving].map(|side| &mut side.spare(rows)[..rows]);
    // For each row of a block, the best of the rows of the block before that are in its window.
    suffixes.clear();
    suffixes.resize(window, NOBODY);
    let (mut id, mut champion, mut steps) = (segment.first_id, NO_ROW, 0);
    let results = moves.results[first_result..].chunks_mut(window);
    for (keys, results) in segment.keys.chunks(window).zip(results) {
        let mut prefix = NOBODY;
        for ((&key, &suffix), result) in keys.iter().zip(&*suffixes).zip(results) {
            prefix = better(prefix, (key, id));
            let (key, best) = better(suffix, prefix);
            let best = select_unpredictable(key == NO_KEY, NO_ROW, best);
            (entering[steps], leaving[steps]) = (best, champion);
            steps += usize::from(best != champion);
            (*result, champion, id) = ((first_step + steps - 1) as u32, best, id + 1);
        }
        let (mut suffix, mut id) = (NOBODY, id);
        for (&key, slot) in keys.iter().zip(&mut *suffixes).rev() {
            id -= 1;
            (*slot, suffix) = (suffix, better((key, id), suffix));
        }
    }
    moves.keep_steps(steps, rows.min(steps + 1), 1);
    moves.results.drain(first_result..first_result + segment.history);
}
