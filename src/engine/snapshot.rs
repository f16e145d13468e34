//! The file that holds an engine's state.
//!
//! It is the eight bytes of `MAGIC`, a 32-bit version, a [`Snapshot`] in postcard's wire format,
//! and the 64-bit XXH3 of all that. Numbers are little-endian. A change to any type in it, or to any
//! operator's state, needs a new version and a migration from this one.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use xxhash_rust::xxh3::xxh3_64;

use super::clock::{Clock, Periods};
use super::keys::KeyTable;
use super::vector::Vector;

const MAGIC: &[u8; 8] = b"PLTOPN\r\n";
pub const VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Damage {
    NotASnapshot,
    Newer { version: u32 },
    CutOrChanged,
}

/// Each list is in the order of the query's graph.
#[derive(Default, Serialize, Deserialize)]
pub struct Snapshot {
    /// What the state is the state of; for the caller to compare.
    pub description: String,
    pub rows_seen: u64,
    pub clock: Clock,
    pub key_tables: Vec<(KeyTable, Periods)>,
    pub operators: Vec<Vec<u8>>,
    /// The columns of the rows whose section is open.
    pub held: Vec<Vector>,
}

impl Snapshot {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = [&MAGIC[..], &VERSION.to_le_bytes(), &encode(self)].concat();
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        bytes
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Damage> {
        if !MAGIC.iter().zip(bytes).all(|(expected, found)| expected == found) {
            return Err(Damage::NotASnapshot);
        }
        let (version, _) = bytes
            .get(MAGIC.len()..)
            .and_then(<[u8]>::split_first_chunk)
            .ok_or(Damage::CutOrChanged)?;
        let version = u32::from_le_bytes(*version);
        if version > VERSION {
            return Err(Damage::Newer { version });
        }
        match bytes.split_last_chunk() {
            Some((covered, checksum)) if xxh3_64(covered) == u64::from_le_bytes(*checksum) => {
                decode(covered.get(MAGIC.len() + size_of::<u32>()..).ok_or(Damage::CutOrChanged)?)
            }
            _ => Err(Damage::CutOrChanged),
        }
    }
}

pub fn encode(value: &(impl Serialize + ?Sized)) -> Vec<u8> {
    postcard::to_stdvec(value).expect("state has no type that postcard lacks")
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Damage> {
    match postcard::take_from_bytes(bytes) {
        Ok((value, [])) => Ok(value),
        _ => Err(Damage::CutOrChanged),
    }
}
