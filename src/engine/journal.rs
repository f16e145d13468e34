//! Undoes a batch that was refused after an operator had seen it.
//!
//! The journal holds an older copy of the operator and its inputs since. Undoing runs those again,
//! so operators need no code for it. A new copy is made once the inputs outweigh the state, which
//! keeps the cost constant for each row.

use super::vector::Vector;
use super::{Operator, Slot};

/// So that a tiny state is not copied at every row.
const FEWEST_ROWS: usize = 1024;

#[derive(Default)]
pub struct Journal {
    copy: Option<Box<dyn Operator>>,
    capacity: usize,
    slots: Vec<Slot>,
    inputs: Vec<Vector>,
    /// Keys that were forgotten, each lot after so many rows.
    forgotten: Vec<(usize, Vec<Slot>)>,
    committed: usize,
    is_open: bool,
    is_full: bool,
}

impl Journal {
    /// Call before the operator runs on this batch.
    pub fn record(&mut self, operator: &dyn Operator, slots: &[Slot], inputs: &[&Vector]) {
        if self.copy.is_none() {
            let inputs = inputs.iter().map(|input| Vector::new(input.kind())).collect();
            *self = Self {
                copy: Some(operator.duplicate()),
                capacity: FEWEST_ROWS + operator.weight(),
                inputs,
                ..Self::default()
            };
        }
        self.is_open = true;
        self.is_full = self.slots.len() + slots.len() > self.capacity;
        if !self.is_full {
            self.slots.extend_from_slice(slots);
            for (logged, input) in self.inputs.iter_mut().zip(inputs) {
                logged.extend(input, 0..slots.len());
            }
        }
    }

    pub fn record_forgetting(&mut self, slots: &[Slot]) {
        if self.copy.is_some() && !slots.is_empty() {
            self.forgotten.push((self.committed, slots.to_vec()));
        }
    }

    pub fn commit(&mut self) {
        if self.is_full {
            *self = Self::default();
        }
        (self.committed, self.is_open) = (self.slots.len(), false);
    }

    /// The operator as it was at the last commit, if it has run since.
    pub fn roll_back(&mut self, slots: usize) -> Option<Box<dyn Operator>> {
        if !self.is_open {
            return None;
        }
        let journal = std::mem::take(self);
        let (mut operator, mut start) = (journal.copy?, 0);
        operator.grow(slots);
        for (end, forgotten) in
            journal.forgotten.into_iter().chain([(journal.committed, Vec::new())])
        {
            let inputs: Vec<_> =
                journal.inputs.iter().map(|input| input.gather(start..end)).collect();
            operator.rerun(&journal.slots[start..end], &inputs.iter().collect::<Vec<_>>());
            operator.forget(&forgotten);
            start = end;
        }
        Some(operator)
    }
}
