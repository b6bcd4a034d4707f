//! A file that is merged from, as one snapshot.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{ShardSet, TaskPositions};
use crate::config::Invalid;
use crate::store::read::columns::Columns;
use crate::store::reporting::ScoringEntry;
use crate::store::rows::to_json;
use crate::store::{Reader, Run, RunSize, Settings, Store, StoreError, Suite};
use crate::types::{Digest, RunId};

/// The ids of run `?` in each table whose rows are numbered, apart from tasks and messages.
pub(super) const IDS: [(&str, &str); 4] = [
    ("call", "FROM task t CROSS JOIN call x ON x.task = t.id WHERE t.run = ?"),
    ("episode", "FROM task t CROSS JOIN episode x ON x.task = t.id WHERE t.run = ?"),
    (
        "trace",
        "FROM task t CROSS JOIN episode e ON e.task = t.id CROSS JOIN trace x ON x.episode = e.id
         WHERE t.run = ?",
    ),
    ("toolset", "FROM toolset x WHERE x.run = ?"),
];

pub struct Source {
    pub(super) reader: Reader,
    /// By run. No index leads from a run to its messages, so all are found in one pass.
    pub(super) messages: HashMap<RunId, IdRange>,
}

/// A run in a [`Source`].
pub struct Incoming<'a> {
    pub run: Run,
    pub share: Option<ShardSet>,
    pub(super) reader: &'a Reader,
    pub(super) places: Option<TaskPositions>,
    /// Those of its first scoring.
    pub(super) settings: Settings,
    pub(super) scorings: Vec<ScoringEntry>,
    pub(super) id_ranges: BTreeMap<&'static str, IdRange>,
    pub(super) last_call: Option<CallMark>,
    /// Changes whenever the run does.
    pub(super) stamp: String,
}

/// The ids that a run has in a table.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub(super) struct IdRange {
    pub first: i64,
    pub last: i64,
    pub rows: i64,
}

/// Identifies one call. Two copies of a run that were resumed separately differ in it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct CallMark {
    pub id: i64,
    trace: String,
    started_ms: i64,
}

impl Source {
    /// Unlike [`Store::open`], this never upgrades the file.
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        let file = path.display();
        let refusal = |problem: &str| Err(Invalid::new(format!("{file} {problem}")).into());
        if !path.is_file() {
            return refusal(if path.exists() { "is not a file" } else { "does not exist" });
        }
        let store = Store::at(path)?;
        store.location().check_name()?;
        if store.location().version()? == 0 {
            return refusal("is empty, as it is when its job has stored nothing yet");
        }
        Self::of(&store)
    }

    pub(super) fn of(store: &Store) -> Result<Self, StoreError> {
        let reader = store.reader()?;
        let sql = "SELECT min(id), max(id), count(*), run FROM message GROUP BY run";
        let alone =
            "SELECT (SELECT min(id) FROM message), (SELECT max(id) FROM message), 0, id FROM run";
        let runs: i64 = reader.one("SELECT count(*) FROM run", [], |row| Ok(row.get(0)?))?;
        let messages = reader.all(if runs == 1 { alone } else { sql }, [], |row| {
            let mut row = Columns::of(row);
            let id_range = IdRange { rows: 0, ..row.id_range()? };
            Ok((row.get()?, id_range))
        })?;
        Ok(Self { reader, messages: messages.into_iter().collect() })
    }

    /// The oldest first.
    pub fn runs(&self) -> Result<Vec<Run>, StoreError> {
        Ok(self.reader.runs()?.into_iter().rev().collect())
    }

    /// The oldest first.
    pub fn suites(&self) -> Result<Vec<Suite>, StoreError> {
        self.reader.suite_names()?.iter().rev().map(|name| self.reader.suite(name)).collect()
    }

    pub fn incoming(&self, run: Run) -> Result<Incoming<'_>, StoreError> {
        let (reader, id) = (&self.reader, run.id);
        let messages = self.messages.get(&id).copied().unwrap_or_default();
        let mut id_ranges = BTreeMap::from([("message", messages)]);
        for (table, rows) in IDS {
            let sql = format!("SELECT min(x.id), max(x.id), count(*) {rows}");
            id_ranges.insert(table, reader.one(&sql, [id], |row| Columns::of(row).id_range())?);
        }
        let sql = "SELECT format('%d %s %d %s', number, completed_at,
                              (SELECT count(*) + total(given_up) FROM result WHERE scoring = s.id),
                              config)
                   FROM scoring s WHERE run = ?";
        let verdicts = reader.all(sql, [id], |row| Ok(row.get::<_, String>(0)?))?;
        let (share, size) = (reader.shard_set(id)?, &run.size);
        let state = (&id_ranges, verdicts, run.scoring.number, &run.tags, &share, size.planned);
        // A run with no step keeps the stamp that the first release gave it.
        let step = run.step.map(|step| step.to_string()).unwrap_or_default();
        let sql = "SELECT places FROM run WHERE id = ?";
        Ok(Incoming {
            stamp: Digest::of((to_json(&state) + &step).as_bytes()).to_string(),
            places: reader
                .one(sql, [id], |row| Ok(row.get::<_, Option<_>>(0)?))?
                .map(TaskPositions),
            settings: reader.first_settings(id)?,
            scorings: reader.scoring_entries(id)?,
            last_call: reader.call_mark(id_ranges["call"].last)?,
            run,
            share,
            reader,
            id_ranges,
        })
    }
}

impl Incoming<'_> {
    /// The size of the run that this is, or that it is a shard of.
    pub(super) fn whole_size(&self) -> RunSize {
        let size = self.run.size.clone();
        match &self.share {
            Some(ShardSet { tasks, .. }) if self.places.is_some() => {
                RunSize { tasks: *tasks, planned: tasks * u64::from(size.rollouts), ..size }
            }
            _ => size,
        }
    }
}

impl Reader {
    pub(super) fn first_settings(&self, run: RunId) -> Result<Settings, StoreError> {
        let sql = "SELECT id FROM scoring WHERE run = ? ORDER BY number";
        self.settings(self.one(sql, [run], |row| Ok(row.get(0)?))?)
    }

    pub(super) fn call_mark(&self, id: i64) -> Result<Option<CallMark>, StoreError> {
        self.first("SELECT trace, started_ms FROM call WHERE id = ?", [id], |row| {
            Ok(CallMark { id, trace: row.get(0)?, started_ms: row.get(1)? })
        })
    }
}

impl Columns<'_> {
    fn id_range(&mut self) -> Result<IdRange, StoreError> {
        let mut number = || self.get::<Option<i64>>().map(Option::unwrap_or_default);
        Ok(IdRange { first: number()?, last: number()?, rows: number()? })
    }
}
