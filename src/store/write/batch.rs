//! Gathers one transaction's rows by table, and inserts many with each statement.

use std::collections::HashMap;

use rusqlite::Connection;

use crate::store::value::SqlValue;
use crate::types::{Digest, RunId};

/// How many recent prompts and tool lists the writer can recognise, at least.
const SHARED_ROWS: usize = 1 << 14;

/// How many rows one statement can insert. With so few sizes, every statement stays prepared.
const ROWS_PER_STATEMENT: [usize; 3] = [16, 4, 1];

/// An `INSERT` of `N` columns: what comes before its `VALUES`, and what follows them.
pub struct Table<const N: usize>(&'static str, &'static str);

impl<const N: usize> Table<N> {
    pub const fn new(insert: &'static str) -> Self {
        Self(insert, "")
    }

    pub const fn with_upsert(insert: &'static str, upsert: &'static str) -> Self {
        Self(insert, upsert)
    }
}

/// What the writer remembers from one transaction to the next.
#[derive(Debug, Default)]
pub struct Cache {
    statements: HashMap<(&'static str, usize), String>,
    /// Row ids by content, in a newer and an older generation. An index on the hash would scatter
    /// every commit over the file, and rollouts that share a prompt run close together anyway.
    shared: [HashMap<(RunId, Digest), i64>; 2],
}

impl Cache {
    pub fn forget_shared_rows(&mut self) {
        self.shared = Default::default();
    }
}

pub struct Batch<'m> {
    cache: &'m mut Cache,
    last_ids: Vec<(String, i64)>,
    tables: Vec<Rows>,
    bytes: usize,
}

struct Rows {
    insert: &'static str,
    upsert: &'static str,
    width: usize,
    values: Vec<SqlValue>,
}

impl<'m> Batch<'m> {
    /// Call it inside the write transaction, where no other process can take an id.
    pub fn begin(db: &Connection, cache: &'m mut Cache) -> rusqlite::Result<Self> {
        let mut sequences = db.prepare_cached("SELECT name, seq FROM sqlite_sequence")?;
        let last_ids = sequences.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
        Ok(Self { cache, last_ids, tables: Vec::new(), bytes: 0 })
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn next_id(&mut self, table: &str) -> i64 {
        match self.last_ids.iter_mut().find(|(name, _)| name == table) {
            Some((_, last)) => {
                *last += 1;
                *last
            }
            None => {
                self.last_ids.push((table.to_owned(), 1));
                1
            }
        }
    }

    pub fn insert<const N: usize>(&mut self, table: &Table<N>, row: [SqlValue; N]) {
        let row = row.map(SqlValue::masked);
        self.bytes += row.iter().map(SqlValue::bytes).sum::<usize>();
        let &Table(insert, upsert) = table;
        match self.tables.iter_mut().find(|rows| rows.insert == insert) {
            Some(rows) => rows.values.extend(row),
            None => self.tables.push(Rows { insert, upsert, width: N, values: row.into() }),
        }
    }

    /// The id of a recent row of `run` with this content, else of the row that `insert` adds.
    pub fn shared(
        &mut self,
        run: RunId,
        content: Digest,
        insert: impl FnOnce(&mut Self) -> i64,
    ) -> i64 {
        let known = self.cache.shared.iter().find_map(|rows| rows.get(&(run, content)).copied());
        let id = known.unwrap_or_else(|| insert(self));
        let [new, old] = &mut self.cache.shared;
        if new.len() >= SHARED_ROWS {
            std::mem::swap(new, old);
            new.clear();
        }
        new.insert((run, content), id);
        id
    }

    pub fn flush(self, db: &Connection) -> rusqlite::Result<()> {
        for Rows { insert, upsert, width, values } in self.tables {
            let mut waiting = &values[..];
            while let Some(&rows) =
                ROWS_PER_STATEMENT.iter().find(|&rows| rows * width <= waiting.len())
            {
                let sql = self.cache.statements.entry((insert, rows)).or_insert_with(|| {
                    let row = format!("({})", vec!["?"; width].join(","));
                    format!("{insert} VALUES {} {upsert}", vec![row; rows].join(","))
                });
                let now;
                (now, waiting) = waiting.split_at(rows * width);
                db.prepare_cached(sql)?.execute(rusqlite::params_from_iter(now))?;
            }
        }
        Ok(())
    }
}
