//! `run.merged`: which runs of other files a run was made from, and where their rows went.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::Incoming;
use super::source::Witness;
use crate::store::read::columns::Columns;
use crate::store::{Reader, StoreError};
use crate::types::RunId;

#[derive(Debug, Serialize, Deserialize)]
pub struct MergeHistory {
    /// What the run is called in its sources, whatever it is called here.
    pub name: String,
    /// From a task's place in the whole run, plus one, to its id. So ids follow the order of play
    /// in whatever order the shards come.
    pub tasks: Blocks,
    pub pieces: Vec<Piece>,
}

/// One run of another file.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Piece {
    pub uid: String,
    /// The shards that it brings.
    pub held: BTreeSet<u32>,
    /// By table.
    pub ids: BTreeMap<String, Blocks>,
    /// From the numbers of its scorings to their numbers here.
    pub scorings: BTreeMap<u32, u32>,
    /// By their numbers here: its complete scorings, and its current one.
    pub complete: BTreeSet<u32>,
    pub current: Option<u32>,
    pub last_call: Option<Witness>,
    pub episodes: i64,
    /// Of the source as it was last copied; `None` from the start of a copy to its end.
    pub stamp: Option<String>,
}

/// A mapping of ids that keeps their order.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Blocks(Vec<Block>);

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Block {
    first: i64,
    last: i64,
    shift: i64,
}

impl Reader {
    pub(super) fn merge_history(&self, run: RunId) -> Result<Option<MergeHistory>, StoreError> {
        let sql = "SELECT merged FROM run WHERE id = ?";
        Ok(self.first(sql, [run], |row| Columns::of(row).json::<Option<MergeHistory>>())?.flatten())
    }
}

impl MergeHistory {
    pub fn of(incoming: &Incoming<'_>) -> Self {
        Self { name: incoming.run.name.clone(), tasks: Blocks::default(), pieces: Vec::new() }
    }

    /// Sets ids aside for whatever `incoming` has that is new. Returns the position of its piece.
    pub fn admit(&mut self, db: &Connection, incoming: &Incoming<'_>) -> Result<usize, StoreError> {
        let uid = &incoming.run.uid;
        let at = self.pieces.iter().position(|piece| piece.uid == *uid).unwrap_or_else(|| {
            self.pieces.push(Piece { uid: uid.clone(), ..Piece::default() });
            self.pieces.len() - 1
        });
        self.tasks.cover(db, "task", 1, incoming.whole_size().tasks as i64)?;
        let piece = &mut self.pieces[at];
        for (&table, extent) in &incoming.extents {
            let blocks = piece.ids.entry(table.to_owned()).or_default();
            blocks.cover(db, table, extent.first, extent.last)?;
        }
        piece.held = incoming.share.iter().flat_map(|share| &share.held).copied().collect();
        (piece.last_call, piece.stamp) = (incoming.last_call.clone(), None);
        Ok(at)
    }
}

impl Piece {
    /// Notes that all of `incoming` is here, and says whether it had new episodes.
    pub fn finish(&mut self, incoming: &Incoming<'_>) -> bool {
        let here = |number| self.scorings.get(&number).copied();
        let complete = incoming.scorings.iter().filter(|entry| entry.is_complete);
        self.complete = complete.filter_map(|entry| here(entry.scoring.number)).collect();
        self.current = here(incoming.run.scoring.number);
        self.stamp = Some(incoming.stamp.clone());
        let episodes = incoming.extents["episode"].rows;
        std::mem::replace(&mut self.episodes, episodes) < episodes
    }
}

impl Blocks {
    pub fn map(&self, id: i64) -> Option<i64> {
        let block = self.0.get(self.0.partition_point(|block| block.last < id))?;
        (block.first <= id).then(|| id + block.shift)
    }

    /// The first and last id of each block, in the target.
    pub fn taken(&self) -> impl Iterator<Item = (i64, i64)> {
        self.0.iter().map(|block| (block.first + block.shift, block.last + block.shift))
    }

    /// Takes ids from the table's sequence for those of `first..=last` that have none.
    fn cover(
        &mut self,
        db: &Connection,
        table: &str,
        first: i64,
        last: i64,
    ) -> Result<(), StoreError> {
        let first = self.0.last().map_or(first.max(1), |block| block.last + 1);
        if first <= last {
            let start = "INSERT INTO sqlite_sequence SELECT ?1, 0
                         WHERE ?1 NOT IN (SELECT name FROM sqlite_sequence)";
            db.execute(start, [table])?;
            let take = "UPDATE sqlite_sequence SET seq = seq + ? WHERE name = ? RETURNING seq";
            let end: i64 = db.query_row(take, (last - first + 1, table), |row| row.get(0))?;
            self.0.push(Block { first, last, shift: end - last });
        }
        Ok(())
    }
}
