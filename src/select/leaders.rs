//! The best rows so far, when no row ever expires.

use std::collections::BinaryHeap;

use super::keys::NO_KEY;
use super::rule::Ties;

/// The best `count` of the rows offered, in row order, and under `Ties::All` their equals.
pub struct Leaders {
    count: usize,
    ties: Ties,
    /// Keys with their tie-breakers; the worst is on top.
    heap: BinaryHeap<(i64, usize)>,
    /// Rows beyond `count` whose key equals the worst.
    equals: Vec<usize>,
    bar: i64,
}

impl Leaders {
    pub fn new(count: usize, ties: Ties) -> Self {
        Self { count, ties, heap: BinaryHeap::new(), equals: Vec::new(), bar: NO_KEY }
    }

    pub fn clear(&mut self) {
        self.heap.clear();
        self.equals.clear();
        self.bar = NO_KEY;
    }

    pub fn size(&self) -> usize {
        self.heap.len() + self.equals.len()
    }

    /// The next row joins if and only if its key is less than this.
    #[inline(always)]
    pub fn bar(&self) -> i64 {
        self.bar
    }

    /// Turns a row into its tie-breaker, and back.
    #[inline(always)]
    fn flip(&self) -> usize {
        if self.ties == Ties::Latest { usize::MAX } else { 0 }
    }

    /// Adds a row whose key is under the bar, and reports the rows that it pushes out.
    #[inline(always)]
    pub fn admit(&mut self, key: i64, row: usize, mut evict: impl FnMut(usize)) {
        let (flip, all) = (self.flip(), self.ties == Ties::All);
        if self.heap.len() < self.count {
            self.heap.push((key, row ^ flip));
            if self.heap.len() < self.count {
                return;
            }
        } else if all && key == self.worst() {
            self.equals.push(row);
        } else {
            let top = self.heap.peek_mut();
            let (key, order) =
                std::mem::replace(&mut *top.expect("count is positive"), (key, row ^ flip));
            if all && key == self.worst() {
                self.equals.push(order);
            } else {
                evict(order ^ flip);
                self.equals.drain(..).for_each(evict);
            }
        }
        self.bar = self.worst() + i64::from(self.ties != Ties::Oldest);
    }

    #[inline(always)]
    fn worst(&self) -> i64 {
        self.heap.peek().map_or(NO_KEY, |&(key, _)| key)
    }

    /// The leaders' rows and keys, in no order.
    pub fn iter(&self) -> impl Iterator<Item = (usize, i64)> {
        let ranked = self.heap.iter().map(|&(key, order)| (order ^ self.flip(), key));
        ranked.chain(self.equals.iter().map(|&row| (row, self.worst())))
    }
}
