//! What every selection produces and every statistic reads.

use crate::column::{Id, NO_ROW};

/// The step of a result that has fewer candidates than `min_samples`.
pub const STARVED: u32 = 0;

/// How the set of chosen rows changes, starting from nothing.
///
/// In each step one row enters and one leaves; either may be [`NO_ROW`]. Only the sets at the
/// steps in `results` mean anything: between them a row may leave before it has entered.
#[derive(Clone, Debug, Default)]
pub struct Moves {
    pub entering: Vec<Id>,
    pub leaving: Vec<Id>,
    /// For each result, the last step that it includes.
    pub results: Vec<u32>,
    /// No running total over the steps ever has more terms than this.
    pub most_terms: usize,
    /// The size of the set after the last finished step.
    pub(super) chosen: usize,
    pub(super) finished: usize,
}

impl Moves {
    pub fn restart(&mut self) {
        // Step 0 is `STARVED`; step 1 is the empty set.
        for side in [&mut self.entering, &mut self.leaving] {
            side.clear();
            side.extend([NO_ROW; 2]);
        }
        self.results.clear();
        (self.most_terms, self.chosen, self.finished) = (1, 0, 2);
    }

    pub fn steps(&self) -> usize {
        self.finished
    }

    pub fn iter(&self) -> impl Iterator<Item = (Id, Id)> {
        self.entering.iter().copied().zip(self.leaving.iter().copied())
    }

    #[inline(always)]
    pub fn enter(&mut self, id: Id) {
        self.entering.push(id);
    }

    #[inline(always)]
    pub fn leave(&mut self, id: Id) {
        self.leaving.push(id);
    }

    /// Pairs up the rows that have entered and left into steps, and returns the last step.
    #[inline(always)]
    pub fn finish_steps(&mut self) -> u32 {
        let (entered, left) = (self.entering.len(), self.leaving.len());
        self.most_terms = self.most_terms.max(self.chosen + entered + left - 2 * self.finished);
        self.finished = entered;
        if entered != left {
            self.chosen = self.chosen + entered - left;
            self.finished = entered.max(left);
            self.entering.resize(self.finished, NO_ROW);
            self.leaving.resize(self.finished, NO_ROW);
        }
        (self.finished - 1) as u32
    }

    /// Makes the present set the next result.
    #[inline(always)]
    pub fn finish_result(&mut self) {
        let step = self.finish_steps();
        self.results.push(step);
    }

    /// Forgets all steps from `step` on, before which the set was empty.
    pub(super) fn rewind(&mut self, step: usize) {
        self.entering.truncate(step);
        self.leaving.truncate(step);
        (self.chosen, self.finished) = (0, step);
    }

    /// Empties the set, which was empty before `step` and holds only ids from `first_id` on.
    pub(super) fn release(&mut self, step: usize, first_id: Id, chosen: &mut [bool]) {
        chosen.fill(false);
        for &id in self.entering[step..].iter().chain(&self.leaving[step..]) {
            // `NO_ROW` lands in the spare first slot.
            chosen[id.saturating_sub(first_id - 1) as usize] ^= true;
        }
        let ids = (first_id..).zip(&chosen[1..]);
        self.leaving.extend(ids.filter_map(|(id, &chosen)| chosen.then_some(id)));
        self.finish_steps();
        self.chosen = 0;
    }

    /// Writes into `condensed` the fewest moves that reach the sets at `steps`, which rise.
    pub fn condense(&self, steps: &[u32], ids: usize, condensed: &mut Self) {
        condensed.restart();
        let mut balance = vec![0_i8; ids];
        let mut next = 0;
        for &step in steps {
            let span = next..step as usize + 1;
            next = span.end;
            let (entering, leaving) = (&self.entering[span.clone()], &self.leaving[span]);
            for (&entered, &left) in entering.iter().zip(leaving) {
                balance[entered as usize] = balance[entered as usize].wrapping_add(1);
                balance[left as usize] = balance[left as usize].wrapping_sub(1);
            }
            balance[NO_ROW as usize] = 0;
            for (moved, into, sign) in
                [(entering, &mut condensed.entering, 1), (leaving, &mut condensed.leaving, -1)]
            {
                for &id in moved {
                    if balance[id as usize] == sign {
                        balance[id as usize] = 0;
                        into.push(id);
                    }
                }
            }
            condensed.finish_result();
        }
    }
}
