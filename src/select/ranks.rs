//! Selection for any window and top: sort a segment once, then move a cut through its live ranks.

use super::moves::Moves;
use super::rank_set::Cursor;
use super::rule::Top;
use super::segment::{Observer, Segment};
use super::sort::Ranking;

/// Chooses exactly `top` rows for each result.
pub fn select(
    segment: Segment,
    ranking: &Ranking,
    top: Top,
    cursor: &mut Cursor,
    moves: &mut Moves,
) {
    struct Selection<'a> {
        segment: Segment<'a>,
        ranking: &'a Ranking,
        top: Top,
        cursor: &'a mut Cursor,
        moves: &'a mut Moves,
    }

    impl Observer for Selection<'_> {
        #[inline(always)]
        fn arrive(&mut self, position: usize) {
            if self.cursor.insert(self.ranking.ranks[position] as usize) {
                self.moves.enter(self.segment.id(position));
            }
        }

        #[inline(always)]
        fn expire(&mut self, position: usize) {
            if self.cursor.remove(self.ranking.ranks[position] as usize) {
                self.moves.leave(self.segment.id(position));
            }
        }

        #[inline(always)]
        fn settle(&mut self) {
            self.cursor.seek(self.top.of(self.cursor.size), |rank, chosen| {
                let id = self.segment.id(self.ranking.positions[rank] as usize);
                if chosen { self.moves.enter(id) } else { self.moves.leave(id) }
            });
            self.moves.finish_result();
        }
    }

    cursor.reset(segment.keys.len());
    segment.slide(&mut Selection { segment, ranking, top, cursor, moves });
}

/// For each result, one more than the rank of the last of its `top` rows; or 0 if it has none.
pub fn cuts(segment: Segment, ranking: &Ranking, top: Top, cursor: &mut Cursor) -> Vec<u32> {
    struct Cuts<'a> {
        ranks: &'a [u32],
        top: Top,
        cursor: &'a mut Cursor,
        cuts: Vec<u32>,
    }

    impl Observer for Cuts<'_> {
        #[inline(always)]
        fn arrive(&mut self, position: usize) {
            self.cursor.insert(self.ranks[position] as usize);
        }

        #[inline(always)]
        fn expire(&mut self, position: usize) {
            self.cursor.remove(self.ranks[position] as usize);
        }

        #[inline(always)]
        fn settle(&mut self) {
            self.cursor.seek(self.top.of(self.cursor.size), |_, _| {});
            let last = self.cursor.members.last_before(self.cursor.cut);
            self.cursor.cut = last.map_or(0, |rank| rank + 1);
            self.cuts.push(self.cursor.cut as u32);
        }
    }

    cursor.reset(segment.keys.len());
    let cuts = Vec::with_capacity(segment.outputs().len());
    let mut observer = Cuts { ranks: &ranking.ranks, top, cursor, cuts };
    segment.slide(&mut observer);
    observer.cuts
}

/// For each cut, the next one that does not divide equal keys; or nothing if no keys are equal.
pub fn cuts_after_ties(keys: &[i64], ranking: &Ranking) -> Option<Vec<u32>> {
    let mut after_ties = vec![0; keys.len() + 1];
    let (mut cut, mut next_key, mut any_ties) = (keys.len(), super::keys::NO_KEY, false);
    for (rank, &position) in ranking.positions.iter().enumerate().rev() {
        let key = keys[position as usize];
        any_ties |= key == next_key && key != super::keys::NO_KEY;
        cut = if key == next_key { cut } else { rank + 1 };
        (after_ties[rank + 1], next_key) = (cut as u32, key);
    }
    any_ties.then_some(after_ties)
}
