//! Selection for any window and top: sort a segment once, then move a cut through its live ranks.

use std::hint::select_unpredictable;

use super::moves::Moves;
use super::rank_set::{Cursor, RankSet};
use super::rule::Top;
use super::segment::{Observer, Segment, Shape};
use super::sort::Ranking;
use crate::column::NO_ROW;

/// Chooses exactly `top` rows for each result.
#[inline(always)]
pub fn select(
    segment: Segment,
    ranking: &Ranking,
    top: Top,
    cursor: &mut Cursor,
    moves: &mut Moves,
) {
    cursor.reset(segment.keys.len());
    let (ranks, positions) = (&ranking.ranks[..], &ranking.positions[..]);
    segment.slide(&mut Selection {
        segment,
        ranks,
        positions,
        quota: Quota::new(top),
        cursor,
        moves,
    });
}

/// As `select`, where the window and the top are fixed. One row then arrives and one expires at each
/// step, if rows that are no candidates and a window of rows before the first are counted, last.
#[inline(always)]
pub fn select_fixed(
    segment: Segment,
    ranking: &mut Ranking,
    shape: Shape,
    live: &mut RankSet,
    moves: &mut Moves,
) {
    let (Shape { window, top }, rows) = (shape, segment.keys.len());
    let Ranking { ranks, positions: ids, .. } = ranking;
    let candidates = ids.partition_point(|&position| segment.is_candidate(position as usize));
    ids.truncate(candidates);
    ids.iter_mut().for_each(|position| *position += segment.first_id);
    ids.resize(rows + window, NO_ROW);
    ranks.splice(..0, rows as u32..(rows + window) as u32);
    live.reset(rows + window);
    (rows..rows + window).for_each(|rank| live.insert(rank));

    let (first_step, first_result) = (moves.steps(), moves.results.len());
    moves.results.resize(first_result + rows, 0);
    let [entering, leaving] =
        [&mut moves.entering, &mut moves.leaving].map(|side| &mut side.spare(rows)[..rows]);
    let (mut last, mut steps, ids) = (rows + top - 1, 0, &ids[..]);
    for ((&arriving, &expiring), result) in
        ranks[window..].iter().zip(&ranks[..]).zip(&mut moves.results[first_result..])
    {
        let (arriving, expiring) = (arriving as usize, expiring as usize);
        live.insert(arriving);
        live.remove(expiring);
        let (enters, leaves) = (arriving < last, expiring <= last);
        let next = live.neighbour(last, leaves & !enters, enters & (expiring >= last));
        entering[steps] = ids[select_unpredictable(enters, arriving, next)];
        leaving[steps] = ids[select_unpredictable(leaves, expiring, last)];
        steps += usize::from(enters | leaves);
        (last, *result) = (next, (first_step + steps - 1) as u32);
    }
    moves.keep_steps(steps, rows.min(steps + 1), top);
    moves.results.drain(first_result..first_result + segment.history);
}

struct Selection<'a> {
    segment: Segment<'a>,
    ranks: &'a [u32],
    positions: &'a [u32],
    quota: Quota,
    cursor: &'a mut Cursor,
    moves: &'a mut Moves,
}

impl Observer for Selection<'_> {
    #[inline(always)]
    fn arrive(&mut self, position: usize) {
        let chosen = self.cursor.insert(self.ranks[position] as usize);
        self.moves.enter_if(chosen, self.segment.id(position));
    }

    #[inline(always)]
    fn expire(&mut self, position: usize) {
        let chosen = self.cursor.remove(self.ranks[position] as usize);
        self.moves.leave_if(chosen, self.segment.id(position));
    }

    #[inline(always)]
    fn settle(&mut self) {
        self.cursor.seek(
            self.quota.of(self.cursor.size),
            #[inline(always)]
            |rank, entered, left| {
                let id = self.segment.id(self.positions[rank] as usize);
                self.moves.enter_if(entered, id);
                self.moves.leave_if(left, id);
            },
        );
        self.moves.finish_result();
    }
}

/// [`Top::of`], which divides only when the number of candidates changes.
pub struct Quota {
    top: Top,
    candidates: usize,
    count: usize,
}

impl Quota {
    pub fn new(top: Top) -> Self {
        Self { top, candidates: 0, count: 0 }
    }

    #[inline(always)]
    pub fn of(&mut self, candidates: usize) -> usize {
        if matches!(self.top, Top::Count(_)) || candidates != self.candidates {
            (self.candidates, self.count) = (candidates, self.top.of(candidates));
        }
        self.count
    }
}
