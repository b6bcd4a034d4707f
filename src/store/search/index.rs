//! The search index, a side file that can be deleted at any time: which messages hold a word, and
//! which traces have each message.
//!
//! Row ids grow with each commit and are never reused, so the last trace and the last message that
//! were indexed say how far it has got.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::ops::ControlFlow;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use libsqlite3_sys as ffi;
use rusqlite::{Connection, OpenFlags};

use super::terms::words;
use super::text_filter::comparable;
use crate::store::query::Cancellation;
use crate::store::{Reader, Store, StoreError};
use crate::types::RunId;

/// Raise it whenever the schema or the splitting into words changes.
const VERSION: i32 = 2;
/// How many rows one transaction, and one snapshot of the database, takes on.
const ROWS_AT_ONCE: i64 = 20_000;

/// The text arrives already split and folded, and `ascii` leaves it so.
const SCHEMA: &str = "
    CREATE VIRTUAL TABLE word USING fts5(
        text, content = '', detail = none, columnsize = 0, tokenize = ascii);
    CREATE TABLE place (message, trace, idx, PRIMARY KEY (message, trace, idx)) WITHOUT ROWID;
    CREATE TABLE run (id INTEGER PRIMARY KEY, uid);
    CREATE TABLE mark (trace, trace_uid, message);
    INSERT INTO mark VALUES (0, NULL, 0)";

/// One search at a time has the file.
pub struct Index {
    db: Connection,
    _lock: File,
}

/// One place where a trace has a message. A shared prompt has many.
#[derive(Debug, Clone, Copy)]
pub struct Occurrence {
    pub message: i64,
    pub trace: i64,
    pub idx: u32,
}

/// In traces, of which those that were removed count too.
#[derive(Debug, Clone, Copy, Default)]
pub struct IndexProgress {
    pub indexed: u64,
    pub traces: u64,
}

impl Occurrence {
    /// Newer than any that is stored.
    pub const START: Self = Self { message: i64::MAX, trace: i64::MAX, idx: 0 };

    /// Reads what [`Occurrence::key`] wrote.
    pub fn from_key(key: &str) -> Option<Self> {
        let (message, rest) = key.split_once('.')?;
        let (trace, idx) = rest.split_once('.')?;
        Some(Self {
            message: message.parse().ok()?,
            trace: trace.parse().ok()?,
            idx: idx.parse().ok()?,
        })
    }

    pub fn key(self) -> String {
        format!("{}.{}.{}", self.message, self.trace, self.idx)
    }

    pub fn read(row: &rusqlite::Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self { message: row.get(0)?, trace: row.get(1)?, idx: row.get(2)? })
    }
}

impl Index {
    pub fn open_and_update(
        store: &Store,
        cancellation: &Cancellation,
        tell: &dyn Fn(IndexProgress),
    ) -> Result<Self, StoreError> {
        // An index that another user made would be in the owner's way.
        store.location().check_writable()?;
        store.match_side_file_permissions();
        let (lock, path) = (lock(store, cancellation)?, store.beside(".search"));
        let db = match reuse(&path, &store.reader()?)? {
            Some(db) => db,
            None => create(store, &path)?,
        };
        let mut index = Self { db, _lock: lock };
        // A live run adds traces all the while; they can wait for the next search.
        let last = "SELECT coalesce(max(id), 0) FROM trace";
        let last: i64 = store.reader()?.one(last, [], |row| Ok(row.get(0)?))?;
        let mut indexed: i64 =
            index.db.query_row("SELECT trace FROM mark", [], |row| row.get(0))?;
        if last - indexed > ROWS_AT_ONCE {
            tracing::info!("indexing the episodes added since the last search");
        }
        loop {
            tell(IndexProgress { indexed: indexed.min(last) as u64, traces: last as u64 });
            match index.advance(&store.reader()?, last, cancellation)? {
                Some(reached) => indexed = reached,
                None => return Ok(index),
            }
        }
    }

    /// Passes `consider` each occurrence of a message that has `words`, the newest message first,
    /// starting with the one that follows `after`.
    pub fn occurrences(
        &self,
        words: &str,
        runs: &[RunId],
        after: Occurrence,
        mut consider: impl FnMut(Occurrence) -> Result<ControlFlow<()>, StoreError>,
    ) -> Result<(), StoreError> {
        let runs: Vec<_> = runs.iter().map(|&run| run_word(run)).collect();
        let among =
            if runs.is_empty() { "".into() } else { format!(" AND ({})", runs.join(" OR ")) };
        let mut messages =
            self.db.prepare("SELECT rowid FROM word(?) WHERE rowid <= ? ORDER BY rowid DESC")?;
        let mut places = self.db.prepare(
            "SELECT message, trace, idx FROM place WHERE message = ? AND (trace, idx) < (?, ?)
             ORDER BY trace DESC, idx DESC",
        )?;
        for message in messages
            .query_map((format!("{words}{among}"), after.message), |row| row.get::<_, i64>(0))?
        {
            let message = message?;
            let from = if message == after.message { after } else { Occurrence::START };
            for place in places.query_map((message, from.trace, from.idx), Occurrence::read)? {
                if consider(place?)?.is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Indexes the next traces up to `last`, and the messages up to the newest that they use.
    /// Returns the last of those traces, if there were any.
    fn advance(
        &mut self,
        reader: &Reader,
        last: i64,
        cancellation: &Cancellation,
    ) -> Result<Option<i64>, StoreError> {
        let db = self.db.transaction()?;
        let (from, indexed): (i64, i64) =
            db.query_row("SELECT trace, message FROM mark", [], |row| row.try_into())?;
        let sql = "SELECT id, uid FROM trace WHERE id = (
                       SELECT max(trace) FROM (
                           SELECT trace FROM node WHERE trace > ? AND trace <= ? ORDER BY trace LIMIT ?))";
        let end = reader.first(sql, (from, last, ROWS_AT_ONCE), |row| Ok(row.try_into()?))?;
        let Some((to, uid)): Option<(i64, String)> = end else { return Ok(None) };

        let mut newest = indexed;
        let sql = "SELECT message, trace, idx FROM node WHERE trace > ? AND trace <= ?";
        for place in reader.prepare(sql)?.query_map((from, to), Occurrence::read)? {
            let Occurrence { message, trace, idx } = place?;
            db.prepare_cached("INSERT INTO place VALUES (?, ?, ?)")?
                .execute((message, trace, idx))?;
            newest = newest.max(message);
        }
        let sql = "SELECT id FROM message WHERE id > ? AND id <= ?";
        for message in reader.prepare(sql)?.query_map((indexed, newest), |row| row.get(0))? {
            cancellation.check()?;
            let message = message?;
            let Some((run, _, parts)) = reader.searchable(message, |_, _| true)? else { continue };
            let mut text = run_word(run);
            for (_, part) in &parts {
                text.extend(words(&comparable(part)).flat_map(|word| [" ", word]));
            }
            db.prepare_cached("INSERT INTO word (rowid, text) VALUES (?, ?)")?
                .execute((message, text))?;
        }
        for run in runs(reader)? {
            db.prepare_cached("INSERT OR IGNORE INTO run VALUES (?, ?)")?.execute(run)?;
        }
        db.execute("UPDATE mark SET trace = ?, trace_uid = ?, message = ?", (to, uid, newest))?;
        db.commit()?;
        Ok(Some(to))
    }
}

pub fn discard(store: &Store, cancellation: &Cancellation) -> Result<(), StoreError> {
    let _lock = lock(store, cancellation)?;
    remove(&store.beside(".search"))
}

/// A word that no text can hold.
fn run_word(run: RunId) -> String {
    format!("§{}", run.0)
}

fn runs(reader: &Reader) -> Result<Vec<(i64, String)>, StoreError> {
    reader.all("SELECT id, uid FROM run ORDER BY id", [], |row| Ok(row.try_into()?))
}

/// The existing index, unless it is damaged, has a removed run, or was made from another database,
/// as it is once a backup has been restored.
fn reuse(path: &Path, reader: &Reader) -> Result<Option<Connection>, StoreError> {
    let fits = |db: &Connection| {
        let sql = "SELECT user_version, trace, trace_uid FROM mark, pragma_user_version";
        let (version, trace, uid): (i32, i64, Option<String>) =
            db.query_row(sql, [], |row| row.try_into())?;
        let at_mark =
            reader.first("SELECT uid FROM trace WHERE id = ?", [trace], |row| Ok(row.get(0)?))?;
        let (present, mut indexed) = (runs(reader)?, db.prepare("SELECT id, uid FROM run")?);
        let indexed: Vec<(i64, String)> =
            indexed.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
        let has_every_run = indexed.iter().all(|run| present.binary_search(run).is_ok());
        Ok::<_, StoreError>(version == VERSION && at_mark == uid && has_every_run)
    };
    if !path.exists() {
        return Ok(None);
    }
    match connect(path).and_then(|db| Ok(fits(&db)?.then_some(db))) {
        Err(error)
            if matches!(
                error.code(),
                Some(ffi::SQLITE_CORRUPT | ffi::SQLITE_NOTADB | ffi::SQLITE_ERROR)
            ) =>
        {
            Ok(None)
        }
        outcome => outcome,
    }
}

fn create(store: &Store, path: &Path) -> Result<Connection, StoreError> {
    remove(path)?;
    // It holds the words of the transcripts, so it is as private as they are.
    let created = File::options().write(true).create_new(true).mode(0o600).open(path);
    created.map_err(StoreError::io(path))?;
    store.match_side_file_permissions();
    let db = connect(path)?;
    db.execute_batch(&format!("BEGIN; {SCHEMA}; PRAGMA user_version = {VERSION}; COMMIT"))?;
    Ok(db)
}

fn connect(path: &Path) -> Result<Connection, StoreError> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    Ok(Connection::open_with_flags(path, flags)?)
}

fn remove(path: &Path) -> Result<(), StoreError> {
    for path in [path.to_owned(), path.with_extension("search-journal")] {
        match fs::remove_file(&path) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                return Err(StoreError::io(&path)(error));
            }
            _ => {}
        }
    }
    Ok(())
}

fn lock(store: &Store, cancellation: &Cancellation) -> Result<File, StoreError> {
    let file = store.locks().file("search")?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => cancellation.check()?,
            Err(TryLockError::Error(error)) => return Err(StoreError::io(store.path())(error)),
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}
