//! Gathers one transaction's rows by table, and inserts many with each statement.

use std::collections::HashMap;
use std::time::Duration;

use rusqlite::Connection;
use rusqlite::types::{ToSql, ToSqlOutput, ValueRef};

use crate::types::{CallId, Digest, MessageId, RunId, ScoringId, TaskId};

/// How many recent prompts and tool lists the writer can recognise, at least.
const SHARED_ROWS: usize = 1 << 14;

/// How many rows one statement can insert. With so few shapes, all of them stay prepared.
const SHAPES: [usize; 3] = [16, 4, 1];

/// The start of an `INSERT` of `N` columns.
pub struct Table<const N: usize>(&'static str);

impl<const N: usize> Table<N> {
    pub const fn new(insert: &'static str) -> Self {
        Self(insert)
    }
}

/// What the writer remembers from one transaction to the next.
#[derive(Debug, Default)]
pub struct Memory {
    statements: HashMap<(&'static str, usize), String>,
    /// Rows by content, in two generations. An index on the hash would scatter every commit over
    /// the file, and the rollouts that share a prompt are played close together anyway.
    shared: [HashMap<(RunId, Digest), i64>; 2],
}

impl Memory {
    pub fn forget_shared_rows(&mut self) {
        self.shared = Default::default();
    }
}

pub struct Batch<'m> {
    memory: &'m mut Memory,
    last_ids: Vec<(String, i64)>,
    tables: Vec<Rows>,
    bytes: usize,
}

struct Rows {
    insert: &'static str,
    width: usize,
    cells: Vec<Cell>,
}

impl<'m> Batch<'m> {
    /// Call it inside the write transaction, where no other process can take an id.
    pub fn begin(db: &Connection, memory: &'m mut Memory) -> rusqlite::Result<Self> {
        let mut sequences = db.prepare_cached("SELECT name, seq FROM sqlite_sequence")?;
        let last_ids = sequences.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
        Ok(Self { memory, last_ids, tables: Vec::new(), bytes: 0 })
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

    pub fn insert<const N: usize>(&mut self, table: &Table<N>, row: [Cell; N]) {
        self.bytes += row.iter().map(Cell::bytes).sum::<usize>();
        match self.tables.iter_mut().find(|rows| rows.insert == table.0) {
            Some(rows) => rows.cells.extend(row),
            None => self.tables.push(Rows { insert: table.0, width: N, cells: row.into() }),
        }
    }

    /// The id of a recent row of `run` with this content, else of the row that `insert` adds.
    pub fn shared(
        &mut self,
        run: RunId,
        content: Digest,
        insert: impl FnOnce(&mut Self) -> i64,
    ) -> i64 {
        let known = self.memory.shared.iter().find_map(|rows| rows.get(&(run, content)).copied());
        let id = known.unwrap_or_else(|| insert(self));
        let [new, old] = &mut self.memory.shared;
        if new.len() >= SHARED_ROWS {
            std::mem::swap(new, old);
            new.clear();
        }
        new.insert((run, content), id);
        id
    }

    pub fn flush(self, db: &Connection) -> rusqlite::Result<()> {
        for Rows { insert, width, cells } in self.tables {
            let mut waiting = &cells[..];
            while let Some(&rows) = SHAPES.iter().find(|&rows| rows * width <= waiting.len()) {
                let sql = self.memory.statements.entry((insert, rows)).or_insert_with(|| {
                    let row = format!("({})", vec!["?"; width].join(","));
                    format!("{insert} VALUES {}", vec![row; rows].join(","))
                });
                let now;
                (now, waiting) = waiting.split_at(rows * width);
                db.prepare_cached(sql)?.execute(rusqlite::params_from_iter(now))?;
            }
        }
        Ok(())
    }
}

#[derive(Debug)]
pub enum Cell {
    Null,
    Integer(i64),
    Real(f64),
    Text(String),
    Blob(Vec<u8>),
}

impl Cell {
    fn bytes(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Blob(blob) => blob.len(),
            _ => size_of::<Self>(),
        }
    }
}

impl ToSql for Cell {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(match self {
            Self::Null => ValueRef::Null,
            Self::Integer(number) => ValueRef::Integer(*number),
            Self::Real(number) => ValueRef::Real(*number),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
            Self::Blob(blob) => ValueRef::Blob(blob),
        }))
    }
}

macro_rules! cell_from {
    ($($value:ident: $type:ty => $cell:expr,)*) => {$(
        impl From<$type> for Cell {
            fn from($value: $type) -> Self {
                $cell
            }
        }
    )*};
}

cell_from! {
    number: i64 => Self::Integer(number),
    number: i32 => Self::Integer(number.into()),
    number: u16 => Self::Integer(number.into()),
    number: u32 => Self::Integer(number.into()),
    number: u64 => Self::Integer(number.try_into().unwrap_or(i64::MAX)),
    number: usize => (number as u64).into(),
    flag: bool => Self::Integer(flag.into()),
    number: f64 => Self::Real(number),
    text: String => Self::Text(text),
    text: &str => Self::Text(text.to_owned()),
    blob: Vec<u8> => Self::Blob(blob),
    span: Duration => (span.as_millis() as u64).into(),
    id: RunId => Self::Integer(id.0),
    id: TaskId => Self::Integer(id.0),
    id: ScoringId => Self::Integer(id.0),
    id: MessageId => Self::Integer(id.0),
    id: CallId => Self::Integer(id.0),
}

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// An array of [`Cell`]s, each converted from its expression.
macro_rules! row {
    ($($value:expr),* $(,)?) => { [$($crate::store::write::batch::Cell::from($value)),*] };
}
pub(in crate::store) use row;
