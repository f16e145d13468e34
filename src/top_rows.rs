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

    /// Offers a batch, and returns the rows of it to store. Each row's hint never inverts two keys;
    /// `key` gives nothing for a row that is no candidate.
    #[inline(always)]
    pub fn offer<Q, B>(
        &mut self,
        groups: &[u32],
        group_count: usize,
        hints: &[i64],
        key: impl Fn(usize) -> Option<B>,
        hint: impl Fn(&K) -> i64,
    ) -> Vec<u32>
    where
        Q: Ord + ToOwned<Owned = K> + ?Sized,
        B: Borrow<Q>,
        K: Borrow<Q>,
    {
        self.groups.resize_with(group_count, || Leaders::new(self.count, self.ties));
        self.bars.resize(group_count, i64::MAX);
        // Two short loops without branches come first, so that the cache misses of many rows overlap.
        let (mut rows, mut count) = (vec![0; groups.len()], 0);
        for ((&group, &hint), row) in groups.iter().zip(hints).zip(0..) {
            rows[count] = row;
            count += usize::from(hint <= self.bars[group as usize]);
        }
        rows.truncate(count);
        let worst =
            rows.iter().filter_map(|&row| self.groups[groups[row as usize] as usize].worst());
        std::hint::black_box(worst.map(&hint).max());

        rows.retain(|&row| {
            let group = groups[row as usize] as usize;
            let leaders = &mut self.groups[group];
            let Some(key) = key(row as usize).filter(|key| leaders.admits(key.borrow())) else {
                return false;
            };
            self.leading += 1;
            leaders.admit(key.borrow().to_owned(), self.stored, |_| self.leading -= 1);
            self.stored += 1;
            self.bars[group] = leaders.worst().map_or(i64::MAX, &hint);
            true
        });
        rows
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
