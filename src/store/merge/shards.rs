//! Which part of a sharded run a file holds.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::store::read::columns::Columns;
use crate::store::{Reader, StoreError};
use crate::types::RunId;

/// How many ranges of shards a message lists.
const RANGES_SHOWN: usize = 50;

/// `run.share`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShardSet {
    pub count: u32,
    /// One shard, or those that have been merged.
    pub held: BTreeSet<u32>,
    /// How many tasks all the shards have together.
    pub tasks: u64,
}

/// `run.places`: a bit for each task of the whole run, set for those that this shard has. A shard
/// numbers its own tasks from 0, so this is how a merge restores their order.
#[derive(Debug, Default)]
pub struct TaskPositions(pub(super) Vec<u8>);

impl ShardSet {
    pub fn missing(&self) -> Vec<u32> {
        (0..self.count).filter(|index| !self.held.contains(index)).collect()
    }

    /// As in `shards 1, 4-6 of 8`; `None` if none is missing.
    pub fn describe_missing(&self) -> Option<String> {
        let missing = self.missing();
        if missing.is_empty() { None } else { Some(self.describe(&missing)) }
    }

    fn describe(&self, shards: &[u32]) -> String {
        let ranges = shards.chunk_by(|a, b| a + 1 == *b).enumerate().take(RANGES_SHOWN + 1);
        let ranges = ranges.map(|(at, range)| match range {
            _ if at == RANGES_SHOWN => "...".to_owned(),
            [first, _, .., last] => format!("{first}-{last}"),
            few => few.iter().map(u32::to_string).collect::<Vec<_>>().join(", "),
        });
        let noun = if shards.len() == 1 { "shard" } else { "shards" };
        format!("{noun} {} of {}", ranges.collect::<Vec<_>>().join(", "), self.count)
    }
}

impl fmt::Display for ShardSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe(&Vec::from_iter(self.held.iter().copied())))
    }
}

impl TaskPositions {
    pub fn insert(&mut self, position: u64) {
        let byte = (position / 8) as usize;
        self.0.resize(self.0.len().max(byte + 1), 0);
        self.0[byte] |= 1 << (position % 8);
    }

    pub(in crate::store) fn to_blob(&self) -> Vec<u8> {
        self.0.clone()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = i64> {
        let bits = 0..self.0.len() as i64 * 8;
        bits.filter(|position| self.0[(position / 8) as usize] >> (position % 8) & 1 == 1)
    }
}

impl Reader {
    /// `None` unless the run is a shard, or was merged from shards.
    pub fn shard_set(&self, run: RunId) -> Result<Option<ShardSet>, StoreError> {
        self.one("SELECT share FROM run WHERE id = ?", [run], |row| Columns::of(row).json())
    }

    /// Whether the run is a single shard that ran in this file, and not a merge of shards.
    pub fn is_shard(&self, run: RunId) -> Result<bool, StoreError> {
        self.one("SELECT places IS NOT NULL FROM run WHERE id = ?", [run], |row| Ok(row.get(0)?))
    }
}
