//! The few rows that a small top can ever choose, when no row expires. Keys that are dear to turn
//! into numbers need be turned for these alone.

use std::collections::BinaryHeap;

use super::keys::{Keys, NO_KEY};
use crate::column::Rows;
use crate::window::Groups;

/// Keys are converted this many at a time.
const KEYS_PER_LOAD: usize = 2048;

/// The search is given up once more rows contend than this, and a fifth of those seen.
const ROWS_OF_GRACE: usize = 1 << 13;

/// Finds the rows that are among the best `count` of their group so far, or tie with the last.
pub struct Contenders<K> {
    count: usize,
    /// The worst is on top.
    best: BinaryHeap<K>,
    /// The worst of the best, once there are enough.
    bar: Option<K>,
    rows: Vec<usize>,
}

impl<K: Ord + Copy> Contenders<K> {
    /// `key` gives nothing for a row that is no candidate. Gives up if many rows contend.
    #[inline(always)]
    pub fn find(
        groups: Groups,
        count: usize,
        mut key: impl FnMut(usize) -> Option<K>,
    ) -> Option<Vec<usize>> {
        let mut found = Self { count, best: BinaryHeap::new(), bar: None, rows: Vec::new() };
        for group in groups.iter() {
            found.best.clear();
            found.bar = None;
            for row in group {
                if let Some(key) = key(row).filter(|&key| found.bar.is_none_or(|bar| key <= bar)) {
                    found.admit(key, row)?;
                }
            }
        }
        Some(found.rows)
    }

    #[inline(never)]
    fn admit(&mut self, key: K, row: usize) -> Option<()> {
        self.rows.push(row);
        match self.bar {
            None => self.best.push(key),
            Some(bar) if key < bar => *self.best.peek_mut()? = key,
            Some(_) => {}
        }
        self.bar = self.best.peek().copied().filter(|_| self.best.len() == self.count);
        (self.rows.len() <= ROWS_OF_GRACE + row / 5).then_some(())
    }
}

impl Contenders<i128> {
    /// A second key keeps out most of the rows that tie in the first.
    pub fn of_numbers(
        groups: Groups,
        count: usize,
        first: &Keys,
        second: Option<&Keys>,
    ) -> Option<Vec<usize>> {
        let (mut high, mut low) = (Vec::new(), vec![0; 1 + KEYS_PER_LOAD]);
        Self::find(groups, count, |row| {
            if row % KEYS_PER_LOAD == 0 {
                std::hint::cold_path();
                let rows = Rows::Run(row..groups.total_rows().min(row + KEYS_PER_LOAD));
                first.load(&rows, &mut high);
                second.inspect(|second| second.load(&rows, &mut low));
            }
            let (high, low) = (high[1 + row % KEYS_PER_LOAD], low[1 + row % KEYS_PER_LOAD]);
            (high != NO_KEY).then_some(i128::from(high) << 64 | i128::from((low ^ i64::MIN) as u64))
        })
    }
}
