//! The latest rows of one column for each key, shared by every window that reads it.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Codec, NULL_WORD, Reach, Schedule, Track, Word, Words};
use crate::keys::Slot;
use crate::stat::Scalar;
use crate::vector::{Type, Vector};

/// Rings have lengths that are powers of two, so keys that tick together would all use the same
/// sets of the cache, and all reach a new line in the same round. Each starts this much further on.
const STAGGER: u64 = 9;

const KEYS_AHEAD: usize = 12;

/// One key's rows, each known by its number.
#[derive(Default)]
pub struct Ring {
    words: Box<[Word]>,
    offset: u64,
    #[expect(clippy::box_collection, reason = "most rings have none, and are half the size so")]
    spilled: Option<Box<BTreeMap<u64, Box<[u8]>>>>,
}

impl Ring {
    #[inline(always)]
    fn index(&self, row: u64) -> usize {
        row.wrapping_add(self.offset) as usize & self.words.len().wrapping_sub(1)
    }

    #[inline(always)]
    pub fn word(&self, row: u64) -> Word {
        self.words[self.index(row)]
    }

    /// Its words, unless it has none. A row's is at its number plus the offset, modulo their count.
    #[inline(always)]
    pub fn raw(&self) -> Option<(&[Word], usize)> {
        (!self.words.is_empty()).then_some((&self.words, self.offset as usize))
    }

    /// The words of some rows, the older and then the newer.
    #[inline(always)]
    pub fn halves(&self, rows: Range<u64>) -> [&[Word]; 2] {
        let (start, count) = (self.index(rows.start), (rows.end - rows.start) as usize);
        let older = count.min(self.words.len().saturating_sub(start));
        if count == 0 {
            [&[], &[]]
        } else {
            [&self.words[start..][..older], &self.words[..count - older]]
        }
    }

    pub fn spilled(&self, row: u64) -> &[u8] {
        &self.spilled.as_ref().expect("the word says that it is spilled")[&row]
    }

    #[inline(always)]
    pub fn prefetch(&self, row: u64) {
        prefetch_index::prefetch_index(&self.words, self.index(row));
    }

    /// Makes the room suit `room` rows, and keeps `rows`.
    #[cold]
    fn refit(&mut self, slot: Slot, rows: Range<u64>, room: u64) {
        let words = vec![NULL_WORD; (room as usize).next_power_of_two()].into_boxed_slice();
        let mut ring =
            Self { words, offset: u64::from(slot) * STAGGER, spilled: self.spilled.take() };
        let [older, newer] = self.halves(rows.clone());
        ring.write(rows.start, older);
        ring.write(rows.start + older.len() as u64, newer);
        *self = ring;
        self.drop_spilled(rows.start);
    }

    #[inline(always)]
    fn write(&mut self, first: u64, words: &[Word]) {
        let start = self.index(first);
        let (older, newer) = words.split_at(words.len().min(self.words.len() - start));
        self.words[start..][..older.len()].copy_from_slice(older);
        self.words[..newer.len()].copy_from_slice(newer);
    }

    fn drop_spilled(&mut self, first_kept: u64) {
        while let Some(entry) = self.spilled.as_mut().and_then(|spilled| spilled.first_entry())
            && *entry.key() < first_kept
        {
            entry.remove();
        }
    }

    /// Copies the bytes of those of some rows that are spilled.
    fn spill(&mut self, first: u64, words: &Words, places: impl Iterator<Item = usize>) {
        for (row, place) in (first..).zip(places) {
            if words.codec.is_spilled(words.words[place]) {
                self.spilled.get_or_insert_default().insert(row, words.spilled(place).into());
            }
        }
    }
}

pub struct History {
    pub ty: Type,
    pub codec: Codec,
    pub reach: Reach,
    /// Whether it has ever had a value that is spilled, or a number that no finite float is.
    pub is_irregular: bool,
    rings: Vec<Ring>,
    arriving: Words,
}

impl History {
    pub fn new(ty: Type) -> Self {
        let codec = Codec::of(&ty);
        Self {
            ty,
            codec,
            reach: Reach::default(),
            is_irregular: false,
            rings: Vec::new(),
            arriving: Words::new(codec),
        }
    }

    #[inline(always)]
    pub fn ring(&self, slot: Slot) -> &Ring {
        &self.rings[slot as usize]
    }

    /// The words of this batch, by row.
    #[inline(always)]
    pub fn arriving(&self) -> &[Word] {
        &self.arriving.words
    }

    /// The rings of the keys from `first` on.
    #[inline(always)]
    pub fn rings(&self, first: usize) -> &[Ring] {
        &self.rings[first..]
    }

    #[inline(always)]
    pub fn scalar(&self, ring: &Ring, row: u64) -> Option<Scalar> {
        let word = ring.word(row);
        (word != NULL_WORD).then(|| self.codec.scalar(word, || ring.spilled(row)))
    }

    /// An integer that sorts as a time does.
    #[inline(always)]
    pub fn time(&self, ring: &Ring, row: u64) -> i128 {
        match self.scalar(ring, row) {
            Some(Scalar::Integer(time)) => {
                time.as_i128() ^ if self.ty.unsigned { i128::MIN } else { 0 }
            }
            _ => i128::MIN,
        }
    }

    /// Equal for equal values, and in their order.
    #[inline(always)]
    pub fn sort_key<'a>(&self, ring: &'a Ring, row: u64) -> (Word, Option<&'a [u8]>) {
        let word = ring.word(row);
        (*self.codec.equals(word).end(), self.codec.is_spilled(word).then(|| ring.spilled(row)))
    }

    pub fn grow(&mut self, slots: usize) {
        self.rings.resize_with(slots.max(self.rings.len()), Ring::default);
    }

    /// Adds a batch, which `track` has counted.
    #[inline(always)]
    pub fn record(&mut self, values: &Vector, schedule: &Schedule, track: &Track) {
        self.arriving.blank(values.rows());
        self.arriving.encode(0, values, 0..values.rows());
        self.is_irregular |= self.codec.is_any_irregular(&self.arriving.words);
        let (words, seen) = (&self.arriving.words[..], &track.seen.now[..]);
        let (is_simple, mut done) =
            (self.reach.starts.is_empty() && !self.arriving.has_spilled(), 0);
        if is_simple && schedule.runs.len() == words.len() {
            // The usual round: one row for each key, and room for it.
            for (run, &row) in schedule.runs.iter().zip(&schedule.rows) {
                let (ring, end) = (&mut self.rings[run.slot as usize], seen[run.slot as usize]);
                if end - track.seen.committed[run.slot as usize].saturating_sub(self.reach.rows)
                    > ring.words.len() as u64
                {
                    break;
                }
                ring.words[ring.index(end - 1)] = words[row as usize];
                done += 1;
            }
        }
        for (place, run) in schedule.runs.iter().enumerate().skip(done) {
            if let Some(later) = schedule.runs.get(place + KEYS_AHEAD) {
                self.rings[later.slot as usize].prefetch(seen[later.slot as usize].wrapping_sub(1));
            }
            let (ring, end) = (&mut self.rings[run.slot as usize], seen[run.slot as usize]);
            let (first, kept) =
                (end - u64::from(run.rows), track.first_kept(&self.reach, run.slot));
            if end - kept > ring.words.len() as u64 {
                // Growing fourfold at first spares most of the early copies.
                let room = (4 * (end - kept)).min(self.reach.rows.saturating_add(1).min(256));
                ring.refit(run.slot, kept..first, room.max(end - kept));
            }
            if run.rows == 1 {
                ring.words[ring.index(first)] = words[schedule.rows[run.start as usize] as usize];
            } else if schedule.shuffle().is_none() {
                ring.write(first, &words[run.places()]);
            } else {
                for (row, &place) in (first..).zip(&schedule.rows[run.places()]) {
                    ring.words[ring.index(row)] = words[place as usize];
                }
            }
            if self.arriving.has_spilled() {
                ring.drop_spilled(kept);
                let places = schedule.rows[run.places()].iter().map(|&place| place as usize);
                ring.spill(first, &self.arriving, places);
            }
        }
    }

    /// After a commit, gives back the room of each key that has over `factor` times what it needs.
    pub fn trim(&mut self, slots: &[Slot], track: &Track, factor: u64) {
        for &slot in slots {
            let rows = track.first_kept(&self.reach, slot)..track.seen.committed[slot as usize];
            let (ring, room) = (&mut self.rings[slot as usize], rows.end - rows.start + 1);
            if ring.words.len() as u64 > factor * room.next_power_of_two().max(16) {
                ring.refit(slot, rows, room);
            }
        }
    }

    /// Makes some of `words` the whole history of a key, ending before the row `end`.
    pub fn replace(&mut self, slot: Slot, end: u64, words: &Words, places: Range<usize>) {
        let (ring, first) = (&mut self.rings[slot as usize], end - places.len() as u64);
        self.is_irregular |= self.codec.is_any_irregular(&words.words[places.clone()]);
        *ring = Ring::default();
        ring.refit(slot, first..first, places.len() as u64 + 1);
        ring.write(first, &words.words[places.clone()]);
        if words.has_spilled() {
            ring.spill(first, words, places);
        }
    }

    pub fn free(&mut self, slot: Slot) {
        self.rings[slot as usize] = Ring::default();
    }

    /// Appends consecutive rows of a key.
    pub fn read(&self, slot: Slot, rows: Range<u64>, into: &mut Words) {
        let ring = self.ring(slot);
        if ring.spilled.is_some() {
            return self.read_each(slot, rows, into);
        }
        ring.halves(rows).into_iter().for_each(|half| into.words.extend_from_slice(half));
    }

    pub fn read_each(&self, slot: Slot, rows: impl Iterator<Item = u64>, into: &mut Words) {
        let ring = self.ring(slot);
        for row in rows {
            into.words.push(NULL_WORD);
            into.set(into.words.len() - 1, ring.word(row), || ring.spilled(row));
        }
    }

    pub fn heap_bytes(&self) -> usize {
        let spilled = |ring: &Ring| {
            ring.spilled
                .iter()
                .flat_map(|all| all.values())
                .map(|bytes| 32 + bytes.len())
                .sum::<usize>()
        };
        self.rings
            .iter()
            .map(|ring| size_of_val(ring) + size_of_val(&*ring.words) + spilled(ring))
            .sum()
    }
}
