//! An ordered set with a cut through it.

use std::collections::BTreeSet;

use either::Either::{self, Left, Right};

/// A key and a tie-breaker, which is never `u64::MAX`.
pub type Entry = (i128, u64);

pub const FIRST: Entry = (i128::MIN, 0);
pub const BEYOND: Entry = (i128::MAX, u64::MAX);

/// Up to this many entries, shifting an array is cheaper than walking a tree.
const MOST_IN_ARRAY: usize = 256;

pub fn after((key, order): Entry) -> Entry {
    (key, order + 1)
}

#[derive(Clone)]
pub struct Ranked {
    entries: Either<Vec<Entry>, BTreeSet<Entry>>,
    pub cut: Entry,
    /// How many entries are less than `cut`.
    pub below: usize,
}

impl Default for Ranked {
    fn default() -> Self {
        Self { entries: Left(Vec::new()), cut: FIRST, below: 0 }
    }
}

impl Ranked {
    pub fn size(&self) -> usize {
        either::for_both!(&self.entries, entries => entries.len())
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Entry> {
        self.entries.as_ref().into_iter().copied()
    }

    /// The entries from `start` up to `end`.
    pub fn between(&self, start: Entry, end: Entry) -> impl Iterator<Item = Entry> {
        let entries = match &self.entries {
            Left(array) => Left(array[array.partition_point(|&entry| entry < start)..].iter()),
            Right(tree) => Right(tree.range(start..)),
        };
        entries.copied().take_while(move |&entry| entry < end)
    }

    /// Adds an entry if `sign` is 1, and removes it if -1.
    pub fn update(&mut self, entry: Entry, sign: i64) {
        match &mut self.entries {
            Left(array) => {
                let place = array.partition_point(|&other| other < entry);
                if sign > 0 {
                    array.insert(place, entry)
                } else {
                    _ = array.remove(place)
                }
                if array.len() > MOST_IN_ARRAY {
                    self.entries = Right(array.drain(..).collect());
                }
            }
            Right(tree) => _ = if sign > 0 { tree.insert(entry) } else { tree.remove(&entry) },
        }
        self.below = self.below.wrapping_add_signed(sign as isize * isize::from(entry < self.cut));
    }

    /// Removes the last entry, which is not below the cut.
    pub fn pop(&mut self) -> Option<Entry> {
        self.entries.as_mut().either(Vec::pop, BTreeSet::pop_last)
    }

    pub fn previous(&self) -> Option<Entry> {
        match &self.entries {
            Left(array) => array[..self.below].last().copied(),
            Right(tree) => tree.range(..self.cut).next_back().copied(),
        }
    }

    pub fn next(&self) -> Option<Entry> {
        match &self.entries {
            Left(array) => array.get(self.below).copied(),
            Right(tree) => tree.range(self.cut..).next().copied(),
        }
    }

    /// Moves the cut down past one entry.
    pub fn fall(&mut self) -> Option<Entry> {
        (self.cut, self.below) = (self.previous()?, self.below - 1);
        Some(self.cut)
    }

    /// Moves the cut up past one entry.
    pub fn rise(&mut self) -> Option<Entry> {
        let next = self.next()?;
        (self.cut, self.below) = (after(next), self.below + 1);
        Some(next)
    }

    /// Moves the cut until `count` entries are below it, or all of them.
    pub fn seek(&mut self, count: usize) {
        while self.below > count && self.fall().is_some() {}
        while self.below < count && self.rise().is_some() {}
    }

    /// Asks for the first few cache lines of an array.
    #[inline(always)]
    pub fn prefetch(&self) {
        if let Left(array) = &self.entries {
            (0..24).step_by(2).for_each(|place| prefetch_index::prefetch_index(array, place));
        }
    }
}
