//! The last so many values, in memory that follows the values and not the limit.

use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct Ring<T> {
    values: Vec<T>,
    oldest: usize,
}

impl<T> Default for Ring<T> {
    fn default() -> Self {
        Self { values: Vec::new(), oldest: 0 }
    }
}

impl<T> Ring<T> {
    /// Adds a value, and returns the oldest if there were already `size`, which is positive.
    #[inline(always)]
    pub fn push(&mut self, value: T, size: usize) -> Option<T> {
        if self.values.len() < size {
            if self.values.len() == self.values.capacity() {
                self.grow(size);
            }
            self.values.push(value);
            return None;
        }
        let expired = std::mem::replace(&mut self.values[self.oldest], value);
        self.oldest = if self.oldest + 1 == size { 0 } else { self.oldest + 1 };
        Some(expired)
    }

    #[cold]
    fn grow(&mut self, size: usize) {
        let len = self.values.len();
        self.values.reserve_exact(len.max(8).min(size - len));
    }

    #[inline(always)]
    pub fn prefetch(&self) {
        prefetch_index::prefetch_index(&self.values, self.oldest);
    }

    /// Whether pushes with this size could have left it so.
    pub fn fits(&self, size: usize) -> bool {
        if self.values.len() == size {
            self.oldest < size
        } else {
            self.values.len() < size && self.oldest == 0
        }
    }

    /// In no order.
    #[inline(always)]
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// The older values and then the newer.
    #[inline(always)]
    pub fn halves(&self) -> [&[T]; 2] {
        let (newer, older) = self.values.split_at(self.oldest);
        [older, newer]
    }
}
