//! Turns a cut for each result into moves, when the cut may jump over many rows at once.
//!
//! Ties that are all chosen, or one heavy weight, can swing the cut over much of the window at every
//! row. Results need not be reached in row order, though. Each is a point in the plane of rows and
//! ranks, the moves are the length of a tour of those points, and a tour along a space-filling
//! curve is within a logarithm of the shortest (Platzman and Bartholdi, 1989).

use std::ops::Range;

use super::moves::Moves;
use super::rank_set::RankSet;
use super::segment::Segment;
use super::sort::Ranking;

/// Row order is given up once it has cost this many steps for each row of the segment.
const STEPS_PER_ROW: usize = 16;

/// For each result, chooses the rows of its window whose rank is less than its cut.
pub fn select(
    segment: Segment,
    ranking: &Ranking,
    cuts: &[u32],
    live: &mut RankSet,
    moves: &mut Moves,
) {
    let (first_step, first_result) = (moves.steps(), moves.results.len());
    moves.results.resize(first_result + cuts.len(), 0);
    let window = |result: usize| {
        let position = segment.history + result;
        segment.start(position)..position + 1
    };

    let mut walker = Walker::new(segment, ranking, live);
    let budget = first_step + STEPS_PER_ROW * segment.keys.len();
    let within_budget = cuts.iter().enumerate().all(|(result, &cut)| {
        moves.results[first_result + result] = walker.go(window(result), cut as usize, moves);
        moves.steps() <= budget
    });
    if within_budget {
        return;
    }

    moves.rewind(first_step);
    let mut tour: Vec<_> = (0..cuts.len()).collect();
    tour.sort_by_cached_key(|&result| {
        let rows = window(result);
        fast_hilbert::xy2h((rows.start + rows.end) as u32, cuts[result], 32)
    });
    let mut walker = Walker::new(segment, ranking, live);
    for result in tour {
        moves.results[first_result + result] =
            walker.go(window(result), cuts[result] as usize, moves);
    }
}

struct Walker<'a> {
    segment: Segment<'a>,
    ranking: &'a Ranking,
    /// The ranks of `rows`. No cut passes a row that is no candidate, so those may be here too.
    live: &'a mut RankSet,
    rows: Range<usize>,
    cut: usize,
}

impl<'a> Walker<'a> {
    fn new(segment: Segment<'a>, ranking: &'a Ranking, live: &'a mut RankSet) -> Self {
        live.reset(segment.keys.len());
        Self { segment, ranking, live, rows: 0..0, cut: 0 }
    }

    #[inline(always)]
    fn go(&mut self, rows: Range<usize>, cut: usize, moves: &mut Moves) -> u32 {
        for position in (self.rows.end..rows.end).chain(rows.start..self.rows.start) {
            let rank = self.ranking.ranks[position] as usize;
            self.live.insert(rank);
            if rank < self.cut {
                moves.enter(self.segment.id(position));
            }
        }
        for position in (self.rows.start..rows.start).chain(rows.end..self.rows.end) {
            let rank = self.ranking.ranks[position] as usize;
            self.live.remove(rank);
            if rank < self.cut {
                moves.leave(self.segment.id(position));
            }
        }
        let (mut from, to) = (cut.min(self.cut), cut.max(self.cut));
        while from < to
            && let Some(rank) = self.live.first_from(from).filter(|&rank| rank < to)
        {
            let id = self.segment.id(self.ranking.positions[rank] as usize);
            if cut > self.cut {
                moves.enter(id)
            } else {
                moves.leave(id)
            }
            from = rank + 1;
        }
        (self.rows, self.cut) = (rows, cut);
        moves.finish_steps()
    }
}
