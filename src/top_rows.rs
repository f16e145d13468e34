//! The best rows of each group of an input that comes in batches.

use std::borrow::Borrow;

use prefetch_index::prefetch_index;

use crate::select::{Leaders, Ties};

const ROWS_AHEAD: usize = 8;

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

    /// The rows that may be admitted, by their hints: integers that never invert two keys. A group
    /// may be one that is not known yet.
    pub fn contenders(&self, groups: &[u32], hints: &[i64]) -> Vec<u32> {
        let (mut rows, mut count) = (vec![0; groups.len()], 0);
        for ((&group, &hint), row) in groups.iter().zip(hints).zip(0..) {
            rows[count] = row;
            count += usize::from(hint <= *self.bars.get(group as usize).unwrap_or(&i64::MAX));
        }
        rows.truncate(count);
        rows
    }

    pub fn grow(&mut self, groups: usize) {
        self.groups.resize_with(groups, || Leaders::new(self.count, self.ties));
        self.bars.resize(groups, i64::MAX);
    }

    /// Offers `rows`, and keeps those that are to be stored. `key` gives nothing for a row that is
    /// no candidate.
    #[inline(always)]
    pub fn offer<Q, B>(
        &mut self,
        rows: &mut Vec<u32>,
        groups: &[u32],
        key: impl Fn(usize) -> Option<B>,
        hint: impl Fn(&K) -> i64,
    ) where
        Q: Ord + ToOwned<Owned = K> + ?Sized,
        B: Borrow<Q>,
        K: Borrow<Q>,
    {
        let mut admitted = 0;
        for place in 0..rows.len() {
            let group_at = |ahead: usize| {
                rows.get(place + ahead).map_or(0, |&row| groups[row as usize] as usize)
            };
            prefetch_index(&self.groups, group_at(2 * ROWS_AHEAD));
            self.groups[group_at(ROWS_AHEAD)].prefetch();
            let (row, group) = (rows[place], group_at(0));
            let leaders = &mut self.groups[group];
            if let Some(key) = key(row as usize).filter(|key| leaders.admits(key.borrow())) {
                self.leading += 1;
                leaders
                    .admit(key.borrow().to_owned(), self.stored + admitted, |_| self.leading -= 1);
                self.bars[group] = leaders.worst().map_or(i64::MAX, &hint);
                rows[admitted] = row;
                admitted += 1;
            }
        }
        self.stored += admitted;
        rows.truncate(admitted);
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
