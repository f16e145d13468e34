//! Gives each distinct key a small number, which is reused once the key is forgotten.

use hashbrown::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::Slot;
use super::vector::{Data, Vector, frames};

const UNKNOWN: Slot = Slot::MAX;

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
        slots.clear();
        let mut key = Vec::new();
        let mut framed = |table: &mut Self, row| {
            key.clear();
            parts.iter().for_each(|part| part.frame_key(row, &mut key));
            table.slot(&key)
        };
        // The two common keys are framed in registers.
        match parts {
            [] if rows > 0 => slots.resize(rows, self.slot(&[])),
            [Vector { data: Data::Int(values), valid }] => {
                slots.resize(rows, 0);
                for ((slot, &value), &valid) in slots.iter_mut().zip(values).zip(valid) {
                    *slot = match self.small.get(value as usize) {
                        Some(&slot) if valid && slot != UNKNOWN => slot,
                        _ => self.integer_slot(valid.then_some(value)),
                    };
                }
            }
            [Vector { data: Data::Bytes { ends, bytes }, valid }] => {
                let mut start = 0;
                slots.extend(ends.iter().zip(valid).enumerate().map(|(row, (&end, &valid))| {
                    let (length, ahead) = (end - start, bytes[start..].first_chunk());
                    start = end;
                    match ahead {
                        Some(&ahead) if valid && length < 16 => {
                            let contents = u128::from_le_bytes(ahead) & ((1 << (8 * length)) - 1);
                            self.short_slot(contents << 8 | (length as u128 + 1))
                        }
                        _ => framed(self, row),
                    }
                }));
            }
            _ => slots.extend((0..rows).map(|row| framed(self, row))),
        }
    }

    #[inline(always)]
    fn integer_slot(&mut self, value: Option<i64>) -> Slot {
        let slot = self.short_slot(value.map_or(0, |value| u128::from(value as u64) << 8 | 9));
        if let Some(value) = value
            .and_then(|value| usize::try_from(value).ok())
            .filter(|&value| value < 8 * self.keys.len() + 4096)
        {
            self.small.resize(self.small.len().max(value + 1), UNKNOWN);
            self.small[value] = slot;
        }
        slot
    }

    #[inline(always)]
    fn short_slot(&mut self, key: u128) -> Slot {
        match self.short.get(&[key as u64, (key >> 64) as u64]) {
            Some(&slot) => slot,
            None => self.add(&key.to_le_bytes()),
        }
    }

    #[inline(always)]
    fn slot(&mut self, key: &[u8]) -> Slot {
        match padded(key) {
            Some(short) => self.short_slot(u128::from_le_bytes(short)),
            None => self.long.get(key).copied().unwrap_or_else(|| self.add(key)),
        }
    }

    #[inline(never)]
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
            Some(Key::Short(short)) => self.short.remove(&words(short)),
            Some(Key::Long(key)) => self.long.remove(&key),
            None => return,
        };
        self.small.clear();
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
        let given = (0..rows).map(|row| {
            let mut key = Vec::new();
            parts.iter().flatten().for_each(|part| part.frame_key(row, &mut key));
            key
        });
        if parts.iter().all(Option::is_some) {
            let find = |key: Vec<u8>| {
                padded(&key)
                    .map_or_else(|| self.long.get(&key), |short| self.short.get(&words(short)))
                    .copied()
            };
            let slots: Vec<_> = given.filter_map(find).collect();
            slots.iter().for_each(|&slot| self.remove(slot));
            return slots;
        }
        let given: Vec<_> = given.collect();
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
        key.clear();
        parts.iter().for_each(|part| part.frame_key(row, &mut key));
        (((xxhash_rust::xxh3::xxh3_64(&key) >> 32) * u64::from(shards)) >> 32) as u32
    };
    (0..rows).map(shard).collect()
}
