//! Gives each distinct key a small number, which is reused once the key is forgotten.

use hashbrown::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::Slot;
use super::vector::{Data, Vector, frames};

pub const UNKNOWN: Slot = Slot::MAX;

const SMALL_INTEGERS: u128 = 1 << 20;

/// A key is its parts, each framed. Most fit in sixteen bytes, which compare in one go.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Vec<Option<Vec<u8>>>", into = "Vec<Option<Vec<u8>>>")]
pub struct KeyTable {
    short: HashMap<[u64; 2], Slot>,
    long: HashMap<Vec<u8>, Slot>,
    /// Slots by value, where the key is one small integer.
    small: Vec<Slot>,
    keys: Vec<Option<Key>>,
    free: Vec<Slot>,
    /// The slots given out since the last commit, and how many slots there were then.
    recent: Vec<Slot>,
    committed: usize,
}

#[derive(Clone)]
enum Key {
    /// Padded with zeros, which read as nulls.
    Short([u8; 16]),
    Long(Vec<u8>),
}

impl Key {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Short(bytes) => bytes,
            Self::Long(bytes) => bytes,
        }
    }
}

impl KeyTable {
    /// One more than the greatest slot.
    pub fn slots(&self) -> usize {
        self.keys.len()
    }

    /// Looks up the key of each row, adding those that are new.
    pub fn assign(&mut self, parts: &[&Vector], rows: usize, slots: &mut Vec<Slot>) {
        self.find(parts, rows, slots);
        self.add_unknown(parts, slots);
    }

    /// Gives the slot of each row's key, or [`UNKNOWN`].
    pub fn find(&self, parts: &[&Vector], rows: usize, slots: &mut Vec<Slot>) {
        let mut key = Vec::new();
        let mut framed = |row| self.slot(frame_parts(parts, row, &mut key));
        slots.resize(rows, UNKNOWN);
        // The two common keys are framed in registers.
        match parts {
            [] => slots.fill(self.slot(&[])),
            [Vector { data: Data::Int(values), valid }] => {
                for ((slot, &value), &valid) in slots.iter_mut().zip(values).zip(valid) {
                    *slot = match self.small.get(value as usize) {
                        Some(&slot) if valid => slot,
                        _ => self.short_slot(if valid {
                            u128::from(value as u64) << 8 | 9
                        } else {
                            0
                        }),
                    };
                }
            }
            [Vector { data: Data::Bytes { ends, bytes }, valid }] => {
                let mut start = 0;
                for (row, ((slot, &end), &valid)) in
                    slots.iter_mut().zip(ends).zip(valid).enumerate()
                {
                    let length = end - start;
                    *slot = match bytes[start..].first_chunk() {
                        Some(&ahead) if valid && length < 16 => {
                            let contents = u128::from_le_bytes(ahead) & ((1 << (8 * length)) - 1);
                            self.short_slot(contents << 8 | (length as u128 + 1))
                        }
                        _ => framed(row),
                    };
                    start = end;
                }
            }
            _ => slots.iter_mut().enumerate().for_each(|(row, slot)| *slot = framed(row)),
        }
    }

    /// Completes what `find` gave, at any time since.
    pub fn add_unknown(&mut self, parts: &[&Vector], slots: &mut [Slot]) {
        if !slots.contains(&UNKNOWN) {
            return;
        }
        let mut key = Vec::new();
        for (row, slot) in slots.iter_mut().enumerate().filter(|(_, slot)| **slot == UNKNOWN) {
            *slot = match self.slot(frame_parts(parts, row, &mut key)) {
                UNKNOWN => self.add(&key),
                slot => slot,
            };
        }
    }

    #[inline(always)]
    fn short_slot(&self, key: u128) -> Slot {
        *self.short.get(&[key as u64, (key >> 64) as u64]).unwrap_or(&UNKNOWN)
    }

    #[inline(always)]
    fn slot(&self, key: &[u8]) -> Slot {
        match padded(key) {
            Some(short) => self.short_slot(u128::from_le_bytes(short)),
            None => *self.long.get(key).unwrap_or(&UNKNOWN),
        }
    }

    /// Keeps `small` in step, if the key is what a small integer would be.
    fn set_small(&mut self, key: [u8; 16], slot: Slot) {
        if key[0] == 9
            && let value @ ..SMALL_INTEGERS = u128::from_le_bytes(key) >> 8
        {
            self.small.resize(self.small.len().max(value as usize + 1), UNKNOWN);
            self.small[value as usize] = slot;
        }
    }

    fn add(&mut self, key: &[u8]) -> Slot {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.keys.push(None);
            Slot::try_from(self.keys.len() - 1).expect("memory runs out before four billion keys")
        });
        self.place(key, slot);
        self.recent.push(slot);
        slot
    }

    fn place(&mut self, key: &[u8], slot: Slot) {
        self.keys[slot as usize] = Some(match padded(key) {
            Some(short) => {
                self.short.insert(words(short), slot);
                self.set_small(short, slot);
                Key::Short(short)
            }
            None => {
                self.long.insert(key.to_vec(), slot);
                Key::Long(key.to_vec())
            }
        });
    }

    fn remove(&mut self, slot: Slot) {
        match self.keys[slot as usize].take() {
            Some(Key::Short(short)) => {
                self.set_small(short, UNKNOWN);
                self.short.remove(&words(short))
            }
            Some(Key::Long(key)) => self.long.remove(&key),
            None => return,
        };
        self.free.push(slot);
    }

    pub fn commit(&mut self) {
        self.recent.clear();
        self.committed = self.keys.len();
    }

    /// Removes the keys added since the last commit.
    pub fn roll_back(&mut self) {
        while let Some(slot) = self.recent.pop() {
            self.remove(slot);
            if slot as usize >= self.committed {
                self.free.pop();
            }
        }
        self.keys.truncate(self.committed);
    }

    /// Removes the keys for which `doomed` holds of their parts, and returns their slots.
    pub fn remove_where(
        &mut self,
        mut doomed: impl FnMut(&mut dyn Iterator<Item = Option<&[u8]>>) -> bool,
    ) -> Vec<Slot> {
        let slots =
            self.keys.iter().zip(0..).filter(|(key, _)| {
                key.as_ref().is_some_and(|key| doomed(&mut frames(key.bytes())))
            });
        let slots: Vec<_> = slots.map(|(_, slot)| slot).collect();
        slots.iter().for_each(|&slot| self.remove(slot));
        slots
    }

    /// Removes each key that agrees with some row in all of the parts that are given.
    pub fn remove_matching(&mut self, parts: &[Option<Vector>], rows: usize) -> Vec<Slot> {
        let (given, mut slots) = (parts.iter().flatten().collect::<Vec<_>>(), Vec::new());
        if given.len() == parts.len() {
            self.find(&given, rows, &mut slots);
            slots.retain(|&slot| slot != UNKNOWN);
            slots.iter().for_each(|&slot| self.remove(slot));
            return slots;
        }
        let given: Vec<_> =
            (0..rows).map(|row| frame_parts(&given, row, &mut Vec::new()).to_vec()).collect();
        let given: HashSet<Vec<_>> = given.iter().map(|key| frames(key).collect()).collect();
        self.remove_where(|key| {
            let key: Vec<_> = key
                .zip(parts)
                .filter(|(_, part)| part.is_some())
                .map(|(contents, _)| contents)
                .collect();
            given.contains(&key)
        })
    }
}

#[inline(always)]
fn frame_parts<'a>(parts: &[&Vector], row: usize, key: &'a mut Vec<u8>) -> &'a [u8] {
    key.clear();
    parts.iter().for_each(|part| part.frame_key(row, key));
    key
}

#[inline(always)]
fn padded(key: &[u8]) -> Option<[u8; 16]> {
    let mut short = [0; 16];
    short.get_mut(..key.len())?.copy_from_slice(key);
    Some(short)
}

fn words(short: [u8; 16]) -> [u64; 2] {
    let key = u128::from_le_bytes(short);
    [key as u64, (key >> 64) as u64]
}

impl From<Vec<Option<Vec<u8>>>> for KeyTable {
    fn from(keys: Vec<Option<Vec<u8>>>) -> Self {
        let mut table =
            Self { keys: vec![None; keys.len()], committed: keys.len(), ..Self::default() };
        for (key, slot) in keys.iter().zip(0..) {
            match key {
                Some(key) => table.place(key, slot),
                None => table.free.push(slot),
            }
        }
        table
    }
}

impl From<KeyTable> for Vec<Option<Vec<u8>>> {
    fn from(table: KeyTable) -> Self {
        table.keys.iter().map(|key| key.as_ref().map(|key| key.bytes().to_vec())).collect()
    }
}

/// For each row, which of `shards` its key belongs to: the same on every machine and release.
pub fn shards(parts: &[&Vector], rows: usize, shards: u32) -> Vec<u32> {
    let mut key = Vec::new();
    let shard = |row| {
        let hash = xxhash_rust::xxh3::xxh3_64(frame_parts(parts, row, &mut key));
        (((hash >> 32) * u64::from(shards)) >> 32) as u32
    };
    (0..rows).map(shard).collect()
}
