//! An ordered set with a cut through it.

use std::collections::BTreeSet;

/// A key and a tie-breaker, which is never `u64::MAX`.
pub type Entry = (i128, u64);

pub const FIRST: Entry = (i128::MIN, 0);
pub const BEYOND: Entry = (i128::MAX, u64::MAX);

pub fn after((key, order): Entry) -> Entry {
    (key, order + 1)
}

#[derive(Clone)]
pub struct Ranked {
    pub entries: BTreeSet<Entry>,
    pub cut: Entry,
    /// How many entries are less than `cut`.
    pub below: usize,
}

impl Default for Ranked {
    fn default() -> Self {
        Self { entries: BTreeSet::new(), cut: FIRST, below: 0 }
    }
}

impl Ranked {
    /// Adds an entry if `sign` is 1, and removes it if -1.
    #[inline(always)]
    pub fn update(&mut self, entry: Entry, sign: i64) {
        if sign > 0 {
            self.entries.insert(entry)
        } else {
            self.entries.remove(&entry)
        };
        self.below = self.below.wrapping_add_signed(sign as isize * isize::from(entry < self.cut));
    }

    pub fn previous(&self) -> Option<Entry> {
        self.entries.range(..self.cut).next_back().copied()
    }

    pub fn next(&self) -> Option<Entry> {
        self.entries.range(self.cut..).next().copied()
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
}
