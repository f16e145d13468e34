//! The bytes of those of one key's rows that a word cannot hold.

/// The bytes end with so many more, so that a [`Spilled::hint`] is one read.
const PADDING: usize = size_of::<u128>();

#[derive(Default)]
pub struct Spilled {
    /// The row that starts at the first edge.
    first: u64,
    /// Where each row's bytes start, and where the last one's end. A row that is not spilled has none.
    edges: Vec<usize>,
    bytes: Vec<u8>,
}

impl Spilled {
    pub fn is_empty(&self) -> bool {
        self.edges.is_empty()
    }

    #[inline(always)]
    fn span(&self, row: u64) -> (usize, usize) {
        let place = (row - self.first) as usize;
        (self.edges[place], self.edges[place + 1])
    }

    #[inline(always)]
    pub fn get(&self, row: u64) -> &[u8] {
        let (start, end) = self.span(row);
        &self.bytes[start..end]
    }

    /// Never inverts rows that agree in the `skipped` bytes. Only [vague](is_vague) ones tie falsely.
    #[inline(always)]
    pub fn hint(&self, row: u64, skipped: usize) -> u128 {
        let (start, end) = self.span(row);
        let (start, length) = (start + skipped, (end - start - skipped).min(PADDING));
        let ahead = u128::from_be_bytes(*self.bytes[start..].first_chunk().expect("it is padded"));
        ahead & !(u128::MAX >> (8 * length.min(PADDING - 1))) | length as u128
    }

    /// Any later rows are forgotten, since they have been rolled back.
    #[inline(always)]
    pub fn put(&mut self, row: u64, bytes: &[u8]) {
        if self.is_empty() || row < self.first {
            (self.first, self.edges) = (row, vec![0]);
        }
        let place = (row - self.first) as usize;
        let start = self.edges[place.min(self.edges.len() - 1)];
        self.edges.resize(place + 1, start);
        self.edges.push(start + bytes.len());
        self.bytes.truncate(start);
        self.bytes.extend_from_slice(bytes);
        self.bytes.extend_from_slice(&[0; PADDING]);
    }

    /// Moves the rest up only once as many rows have gone.
    pub fn drop_before(&mut self, row: u64) {
        let gone = row.saturating_sub(self.first);
        if gone + 1 >= self.edges.len() as u64 {
            *self = Self::default();
        } else if 2 * gone >= self.edges.len() as u64 {
            let start = self.edges[gone as usize];
            self.edges.drain(..gone as usize);
            self.edges.iter_mut().for_each(|edge| *edge -= start);
            self.bytes.drain(..start);
            self.first = row;
        }
    }

    pub fn shrink(&mut self) {
        self.edges.shrink_to_fit();
        self.bytes.shrink_to_fit();
    }

    pub fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.edges.capacity() * size_of::<usize>() + self.bytes.capacity()
    }
}

#[inline(always)]
pub fn is_vague(hint: u128) -> bool {
    hint as u8 == PADDING as u8
}
