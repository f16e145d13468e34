//! State that lets a query go on from one batch of rows to the next.
//!
//! Every operator's results depend only on the sequence of each key's rows, never on how that
//! sequence was cut into batches.

pub mod clock;
pub mod journal;
pub mod keys;
pub mod operators;
pub mod row_wise;
pub mod snapshot;
pub mod topn;
pub mod vector;

use vector::Vector;

use crate::error::Fault;

/// A key's place in a [`keys::KeyTable`], and so in each operator's state.
pub type Slot = u32;

/// Why an operator refused a batch.
#[derive(Debug)]
pub enum Refusal {
    /// `fault` names a row of the batch, which is at `position` among its key's rows. If it is about
    /// time, `earlier` is the time before.
    Data {
        fault: Fault,
        position: u64,
        earlier: i128,
    },
    OutOfOrder {
        row: usize,
    },
    Message(String),
}

pub trait Operator: Send + Sync {
    /// Advances each row's key. After a refusal the state is unusable: see [`journal`].
    fn run(
        &mut self,
        slots: &[Slot],
        inputs: &[&Vector],
        outputs: &mut Vec<Vector>,
    ) -> Result<(), Refusal>;
    /// Advances over rows that were accepted before, for the state alone.
    fn rerun(&mut self, slots: &[Slot], inputs: &[&Vector]) {
        self.run(slots, inputs, &mut vec![Vector::default()])
            .expect("these rows were accepted before");
    }
    fn can_refuse(&self) -> bool;
    /// Makes room for this many keys.
    fn grow(&mut self, slots: usize);
    fn forget(&mut self, slots: &[Slot]);
    /// About how many values the state holds.
    fn weight(&self) -> usize;
    /// How many earlier rows a long batch is run together with.
    fn history(&self) -> usize {
        0
    }
    fn duplicate(&self) -> Box<dyn Operator>;
    /// The state of the first `slots` keys, in the form that snapshots store.
    fn save(&mut self, slots: usize) -> Vec<u8>;
    fn load(&mut self, bytes: &[u8]) -> Result<(), snapshot::Damage>;
}

/// Asks for every cache line of a key's state. Keys may come in any order, so the CPU cannot guess.
#[inline(always)]
fn prefetch_whole<T>(states: &[T], slot: usize) {
    // A prefetch reads nothing, so it may go any number of bytes from any slice of bytes.
    let origin: &[u8] = &[];
    let start = states.as_ptr().wrapping_add(slot).addr().wrapping_sub(origin.as_ptr().addr());
    for offset in (0..size_of::<T>()).step_by(64) {
        prefetch_index::prefetch_index(origin, start.wrapping_add(offset));
    }
    prefetch_index::prefetch_index(states, slot + 1);
}
