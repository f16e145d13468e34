//! The best rows of each group of an input that comes in batches.

use std::borrow::Borrow;

use crate::select::{Leaders, Ties};

/// Rows are known by their place in the caller's store, to which it adds each row that is admitted.
pub struct TopRows<K> {
    count: usize,
    ties: Ties,
    groups: Vec<Leaders<K>>,
    /// For each group, the hint of its worst key: most rows are turned away by this alone.
    bars: Vec<i64>,
    stored: usize,
    leading: usize,
}

impl<K: Ord + Clone> TopRows<K> {
    pub fn new(count: usize, ties: Ties) -> Self {
        Self { count, ties, groups: Vec::new(), bars: Vec::new(), stored: 0, leading: 0 }
    }

    /// Offers a batch, and returns the rows of it to store. A `hint` never inverts two keys.
    #[inline(always)]
    pub fn offer<'a, Q>(
        &mut self,
        groups: &[u32],
        group_count: usize,
        keys: impl Iterator<Item = Option<impl Borrow<Q> + 'a>>,
        hint: impl Fn(&Q) -> i64,
    ) -> Vec<u32>
    where
        Q: Ord + ToOwned<Owned = K> + ?Sized,
        K: Borrow<Q>,
    {
        self.groups.resize_with(group_count, || Leaders::new(self.count, self.ties));
        self.bars.resize(group_count, i64::MAX);
        let mut admitted = Vec::new();
        for ((&group, key), row) in groups.iter().zip(keys).zip(0..) {
            let (bar, key) = (&mut self.bars[group as usize], key.as_ref().map(Borrow::borrow));
            let Some(key) = key.filter(|key| hint(key) <= *bar) else { continue };
            let leaders = &mut self.groups[group as usize];
            if leaders.admits(key) {
                self.leading += 1;
                leaders.admit(key.to_owned(), self.stored + admitted.len(), |_| self.leading -= 1);
                admitted.push(row);
                *bar = leaders.worst().map_or(i64::MAX, |worst| hint(worst.borrow()));
            }
        }
        self.stored += admitted.len();
        admitted
    }

    /// How many stored rows are no longer in the running, and how many are.
    pub fn beaten_and_leading(&self) -> (usize, usize) {
        (self.stored - self.leading, self.leading)
    }

    /// The stored rows that lead: by group, then best key first, then in row order. From now on the
    /// store is to hold just those rows, in that order.
    pub fn compact(&mut self) -> Vec<usize> {
        let (mut rows, mut sorted) = (Vec::with_capacity(self.leading), Vec::new());
        for leaders in &mut self.groups {
            sorted.extend(leaders.iter().map(|(row, key)| (key.clone(), row)));
            sorted.sort_unstable();
            leaders.clear();
            for (key, row) in sorted.drain(..) {
                leaders.admit(key, rows.len(), |_| {});
                rows.push(row);
            }
        }
        self.stored = rows.len();
        rows
    }
}
