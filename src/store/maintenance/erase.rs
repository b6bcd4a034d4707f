//! Removes runs so that no byte of them is left, and finishes a removal that was cut short.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::store::file::checkpoint;
use crate::store::file::identity::FileId;
use crate::store::query::Limits;
use crate::store::rows::to_json;
use crate::store::{Durability, Reader, Run, Store, StoreError, Suite, Writer, pragmas};

/// How long to wait for readers of a state that still has the runs.
const PATIENCE: Duration = Duration::from_secs(5);

/// What the user asked to have removed.
#[derive(Debug, Default)]
pub struct Removal {
    /// Each once, the oldest first.
    pub runs: Vec<Run>,
    /// Each once. Their runs stay, unless they are among `runs`.
    pub suites: Vec<Suite>,
    /// The names of the runs that an earlier `rm` has already hidden.
    pub unfinished: BTreeSet<String>,
    /// The id of the run that `last` meant.
    last: Option<String>,
}

/// Why the bytes of removed runs may still be on the disk.
#[derive(Debug)]
pub enum Remains {
    /// The processes that are in a transaction, as far as the system tells.
    Readers(Vec<String>),
    NoRoom,
}

/// A run whose bytes may still be there. It is noted outside the database, which must forget it.
#[derive(Debug, Serialize, Deserialize)]
struct Pending {
    name: String,
    uid: String,
    /// If `rm last` is killed, repeating it must not go on to the run before.
    is_last: bool,
}

impl Reader {
    /// Finds the runs and suites that `references` mean, also among those whose removal is unfinished.
    pub fn removal(&self, references: &[String]) -> Result<Removal, StoreError> {
        let (mut removal, mut runs) = (Removal::default(), HashMap::new());
        let pending = pending_in(self.store());
        for reference in references {
            if let Some(suite) = self.suite_named(reference)? {
                if removal.suites.iter().all(|other| other.name != suite.name) {
                    removal.suites.push(suite);
                }
                continue;
            }
            let is_last = reference == "last";
            let begun = pending.iter().rfind(|run| {
                let has_id = !reference.is_empty() && run.uid.starts_with(reference);
                if is_last { run.is_last } else { run.name == *reference || has_id }
            });
            let found = match begun {
                Some(begun) if is_last => self.run(&begun.uid),
                _ => self.run(reference),
            };
            match (found, begun) {
                (Ok(run), _) => {
                    if is_last {
                        removal.last = Some(run.uid.clone());
                    }
                    runs.insert(run.id, run);
                }
                (Err(StoreError::Invalid(_)), Some(begun)) => {
                    removal.unfinished.insert(begun.name.clone());
                }
                (Err(StoreError::Invalid(_)), None) if self.is_abandoned(reference)? => {
                    removal.unfinished.insert(reference.clone());
                }
                (Err(error), _) => return Err(error),
            }
        }
        removal.runs = runs.into_values().collect();
        removal.runs.sort_by_key(|run| run.id);
        Ok(removal)
    }

    /// Adds the runs of the removal's suites, but for those that some other suite lists too.
    pub fn include_runs_of_suites(&self, removal: &mut Removal) -> Result<(), StoreError> {
        let is_removed = |name: &String| removal.suites.iter().any(|suite| suite.name == *name);
        for cell in removal.suites.iter().flat_map(|suite| &suite.cells) {
            if self.suites_of(cell.run.id)?.iter().all(is_removed) {
                removal.runs.push(cell.run.clone());
            }
        }
        removal.runs.sort_by_key(|run| run.id);
        removal.runs.dedup_by_key(|run| run.id);
        Ok(())
    }

    /// Whether a process was killed while it was planning or removing a run of this name.
    fn is_abandoned(&self, name: &str) -> Result<bool, StoreError> {
        let sql = "SELECT 1 FROM run WHERE name = ? AND scoring IS NULL";
        let is_hidden = self.first(sql, [name], |_| Ok(()))?.is_some();
        Ok(is_hidden && !self.store().locks().is_owned(name))
    }
}

impl Writer {
    /// Removes all of the runs, or none if another process owns one. Then erases their bytes, and
    /// those of any removal before it that was left unfinished.
    pub async fn erase(&self, removal: &Removal) -> Result<Option<Remains>, StoreError> {
        let store = self.store();
        let list = store.locks().removing().await?;
        let mut pending = pending_in(store);
        let earlier = pending.len();
        pending.extend(removal.runs.iter().map(|run| Pending {
            name: run.name.clone(),
            uid: run.uid.clone(),
            is_last: removal.last.as_ref() == Some(&run.uid),
        }));
        save(store, &list, &pending)?;
        if let Err(error) = self.discard_runs(&removal.runs).await {
            save(store, &list, &pending[..earlier])?;
            return Err(error);
        }
        for suite in &removal.suites {
            self.remove_suite(&suite.name).await?;
        }
        self.sweep_hidden_runs("").await?;

        let remains = tokio::task::block_in_place(|| store.erase_deleted_bytes())?;
        self.files().check_in_place()?;
        if remains.is_none() {
            pending.clear();
        }
        for run in &mut pending {
            run.is_last = false;
        }
        save(store, &list, &pending)?;
        Ok(remains)
    }
}

impl Store {
    /// Overwriting the deleted rows would not do. Whenever SQLite has moved a row to another page,
    /// it may have left a copy in the unused part of the old one.
    fn erase_deleted_bytes(&self) -> Result<Option<Remains>, StoreError> {
        self.drop_search_index(&Limits::default().start())?;
        let db = self.location().connect_bulk(Durability::Full)?;
        db.execute_batch(pragmas::PATIENT)?;
        // First give the free pages back, which takes little room and makes some for the rest.
        let rewritten = db.pragma_query(None, "incremental_vacuum", |_| Ok(())).and_then(|()| {
            checkpoint::empty_wal(&db, Duration::ZERO)?;
            db.execute_batch(pragmas::PATIENT)?;
            db.execute_batch(pragmas::REWRITING)?;
            db.execute_batch("VACUUM")
        });
        let emptied = checkpoint::empty_wal(&db, PATIENCE);
        match rewritten.and(emptied).map_err(StoreError::from) {
            Ok(true) => Ok(None),
            Ok(false) => Ok(Some(Remains::Readers(processes_in_transaction(&self.beside("-shm"))))),
            Err(error) if error.is_refused_by_disk() => Ok(Some(Remains::NoRoom)),
            Err(error) => Err(error),
        }
    }
}

/// A kill can leave the list with a broken line, which is passed over.
fn pending_in(store: &Store) -> Vec<Pending> {
    store.locks().removals().lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

fn save(store: &Store, list: &File, pending: &[Pending]) -> Result<(), StoreError> {
    let lines: String = pending.iter().map(|run| to_json(run) + "\n").collect();
    let written = list.write_all_at(lines.as_bytes(), 0);
    written.and_then(|()| list.set_len(lines.len() as u64)).map_err(StoreError::io(store.path()))
}

/// As in `python3 (process 4711)`. Only Linux lists who holds which lock.
fn processes_in_transaction(wal_index: &Path) -> Vec<String> {
    /// Every connection locks this byte of the index. Transactions lock those before it.
    const OPEN_BYTE: &str = "128";
    let Some(index) = FileId::of(wal_index) else { return Vec::new() };
    let (inode, mut processes) = (format!(":{}", index.inode), BTreeSet::new());
    for lock in fs::read_to_string("/proc/locks").unwrap_or_default().lines() {
        if let [.., id, file, first_byte, _] = lock.split_whitespace().collect::<Vec<_>>()[..]
            && file.ends_with(&inode)
            && first_byte != OPEN_BYTE
            && let Ok(name) = fs::read_to_string(format!("/proc/{id}/comm"))
        {
            processes.insert(format!("{} (process {id})", name.trim()));
        }
    }
    processes.into_iter().collect()
}
