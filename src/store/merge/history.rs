//! `run.merged`: which runs of other files a run was made from, and where their rows went.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::Incoming;
use super::source::CallMark;
use crate::store::read::columns::Columns;
use crate::store::{Reader, StoreError};
use crate::types::RunId;

#[derive(Debug, Serialize, Deserialize)]
pub struct MergeHistory {
    /// What the run is called in its sources, whatever it is called here.
    pub name: String,
    /// Maps a task's position in the whole run, plus one, to its id. So ids follow the order of the
    /// tasks, in whatever order the shards are merged.
    pub tasks: IdMap,
    #[serde(rename = "pieces")]
    pub sources: Vec<SourceRun>,
}

/// One run of another file.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct SourceRun {
    pub uid: String,
    /// The shards that it holds.
    pub held: BTreeSet<u32>,
    /// For each table, maps the source's ids to those here.
    pub ids: BTreeMap<String, IdMap>,
    /// From the numbers of its scorings to their numbers here.
    pub scorings: BTreeMap<u32, u32>,
    /// The numbers here of its complete scorings.
    pub complete: BTreeSet<u32>,
    /// The number here of its current scoring.
    pub current: Option<u32>,
    pub last_call: Option<CallMark>,
    pub episodes: i64,
    /// A digest of the source's state when it was last copied. `None` while a copy is under way,
    /// and after one was interrupted.
    pub stamp: Option<String>,
}

/// A mapping of ids that keeps their order.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct IdMap(Vec<Block>);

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
        Self { name: incoming.run.name.clone(), tasks: IdMap::default(), sources: Vec::new() }
    }

    /// Reserves ids for whatever `incoming` has that is new. Returns its index in `sources`.
    pub fn reserve_ids(
        &mut self,
        db: &Connection,
        incoming: &Incoming<'_>,
    ) -> Result<usize, StoreError> {
        let uid = &incoming.run.uid;
        let at = self.sources.iter().position(|source| source.uid == *uid).unwrap_or_else(|| {
            self.sources.push(SourceRun { uid: uid.clone(), ..SourceRun::default() });
            self.sources.len() - 1
        });
        self.tasks.reserve(db, "task", 1, incoming.whole_size().tasks as i64)?;
        let source = &mut self.sources[at];
        for (&table, id_range) in &incoming.id_ranges {
            let blocks = source.ids.entry(table.to_owned()).or_default();
            blocks.reserve(db, table, id_range.first, id_range.last)?;
        }
        source.held = incoming.share.iter().flat_map(|share| &share.held).copied().collect();
        source.last_call = incoming.last_call.clone();
        source.stamp = None;
        Ok(at)
    }
}

impl SourceRun {
    /// Notes that all of `incoming` is here, and says whether it had new episodes.
    pub fn finish(&mut self, incoming: &Incoming<'_>) -> bool {
        let here = |number| self.scorings.get(&number).copied();
        let complete = incoming.scorings.iter().filter(|entry| entry.is_complete);
        self.complete = complete.filter_map(|entry| here(entry.scoring.number)).collect();
        self.current = here(incoming.run.scoring.number);
        self.stamp = Some(incoming.stamp.clone());
        let episodes = incoming.id_ranges["episode"].rows;
        let has_grown = episodes > self.episodes;
        self.episodes = episodes;
        has_grown
    }
}

impl IdMap {
    pub fn map(&self, id: i64) -> Option<i64> {
        let block = self.0.get(self.0.partition_point(|block| block.last < id))?;
        (block.first <= id).then(|| id + block.shift)
    }

    /// The first and last id of each block, in the target.
    pub fn taken(&self) -> impl Iterator<Item = (i64, i64)> {
        self.0.iter().map(|block| (block.first + block.shift, block.last + block.shift))
    }

    /// Takes ids from the table's sequence for those of `first..=last` that have none.
    fn reserve(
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
