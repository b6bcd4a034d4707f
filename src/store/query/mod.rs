//! Runs the user's own SQL: one statement at a time, which can only read, within limits.

mod catalogue;
mod functions;
mod guard;
mod mistakes;
mod narrowed;
mod origins;
mod user_table;

use std::collections::HashSet;

use rusqlite::Statement;
use rusqlite::fallible_iterator::FallibleIterator;

pub use catalogue::{ColumnType, VIEWS, View};
pub use functions::FUNCTIONS;
pub use guard::{Cancellation, Limits, MAX_SQL_BYTES};
pub use rusqlite::types::{Value as OwnedCell, ValueRef as Cell};
pub use user_table::UserTable;

use super::file::reading::ReadConnection;
use super::{Run, Slot, Store, StoreError};
use crate::config::Invalid;

/// A connection of its own for untrusted SQL. All its queries see one state of the file, so drop
/// it soon: while it lives, the WAL cannot be reset. Every method blocks.
pub struct Session {
    connection: ReadConnection,
    limits: Limits,
    cancellation: Cancellation,
    /// The statements that made the user's own tables.
    user_tables: String,
}

/// A statement that is ready to run.
pub struct Query<'s> {
    session: &'s Session,
    statement: Statement<'s>,
    /// The part of the statement that the user wrote, for error messages.
    typed: String,
    columns: Vec<Column>,
    has_fixed_types: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Column {
    /// Unique in its query, even ignoring case.
    pub name: String,
    /// What the values should be. Only [`Query::has_fixed_types`] promises that they are.
    pub kind: Option<ColumnType>,
    /// Set if it is a column of a view.
    pub meaning: Option<&'static str>,
}

pub struct Row<'r> {
    row: &'r rusqlite::Row<'r>,
    width: usize,
}

/// How much of a result was delivered.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ResultSize {
    pub rows: u64,
    /// Whether the limit on rows or bytes left some out.
    pub truncated: bool,
}

/// Which rows of a view to read.
#[derive(Debug, Clone, Copy)]
pub struct Selection<'a> {
    pub view: &'static View,
    pub runs: &'a [String],
    /// The user's SQL condition on the view's columns.
    pub filter: Option<&'a str>,
}

impl Store {
    /// The session's time limit starts now.
    pub fn session(&self, limits: Limits) -> Result<Session, StoreError> {
        self.session_with(limits, Vec::new())
    }

    /// A session whose queries can also read `tables`, which last only as long as it does.
    pub fn session_with(
        &self,
        limits: Limits,
        tables: Vec<UserTable<'_>>,
    ) -> Result<Session, StoreError> {
        self.prepared_session(limits, |db, cancellation| {
            tables.into_iter().map(|table| table.load(db, cancellation)).collect()
        })
    }

    /// A session whose views hold only `run`, as it reads through its scoring. Those that are built
    /// on `episodes` hold only the episodes of `slots`, if that is given.
    pub fn session_of(
        &self,
        limits: Limits,
        run: &Run,
        slots: Option<&[Slot]>,
    ) -> Result<Session, StoreError> {
        self.prepared_session(limits, |db, _| {
            narrowed::narrow(db, run, slots).map(|()| String::new())
        })
    }

    /// `prepare` may add temporary things, and returns the statements that made the user's tables.
    fn prepared_session(
        &self,
        limits: Limits,
        prepare: impl FnOnce(&rusqlite::Connection, &Cancellation) -> Result<String, StoreError>,
    ) -> Result<Session, StoreError> {
        let (mut connection, cancellation) = (self.connect()?, limits.start());
        functions::register(&connection)?;
        let user_tables = prepare(&connection, &cancellation)?;
        connection.begin()?;
        guard::restrict(&mut connection, &limits, &cancellation)?;
        Ok(Session { connection, limits, cancellation, user_tables })
    }
}

impl Session {
    pub fn query(&self, sql: &str) -> Result<Query<'_>, StoreError> {
        let statement = self.prepare(sql, sql)?;
        let origins = origins::of_columns(sql, &self.user_tables)?;
        let (mut taken, mut columns) = (UniqueNames::default(), Vec::new());
        for (at, column) in statement.columns().enumerate() {
            let origin = origins.get(at).copied().flatten();
            let declared = column.decl_type().and_then(ColumnType::declared);
            columns.push(Column {
                name: taken.unique(column.name()),
                kind: origin.map(|field| field.kind).or(declared),
                meaning: origin.map(|field| field.meaning),
            });
        }
        Ok(Query { session: self, statement, typed: sql.into(), columns, has_fixed_types: false })
    }

    /// The selected rows, a run at a time, with those of the view's columns that `keep` accepts.
    pub fn select(
        &self,
        Selection { view, runs, filter }: Selection<'_>,
        keep: impl Fn(&str) -> bool,
    ) -> Result<Query<'_>, StoreError> {
        let fields = || view.fields().filter(|field| keep(field.name));
        let names = fields().map(|field| field.name).collect::<Vec<_>>().join(", ");
        let filter = filter.unwrap_or("1");
        // Only a whole condition parses both bare and in brackets, so none can escape its brackets.
        self.prepare(&format!("SELECT 1 FROM {} WHERE {filter}\n", view.name), filter)?;
        let mut of_runs = format!("run IN ({})", literals(runs));
        if view.names().all(|name| name != "run") {
            of_runs = format!("task_key IN (SELECT task_key FROM tasks WHERE {of_runs})");
        }
        let sql = format!("SELECT {names} FROM {} WHERE {of_runs} AND ({filter}\n)", view.name);
        let statement = self.prepare(&sql, filter)?;
        let columns = fields().map(|field| Column {
            name: field.name.into(),
            kind: Some(field.kind),
            meaning: Some(field.meaning),
        });
        let columns = columns.collect();
        Ok(Query { session: self, statement, typed: filter.into(), columns, has_fixed_types: true })
    }

    /// The names in the `scores` column of these runs' `results`: rewards first, and each in order.
    pub fn score_names(&self, runs: &[String]) -> Result<Vec<String>, StoreError> {
        let sql = format!(
            "SELECT name FROM (
                 SELECT DISTINCT s.kind, s.name FROM run r
                 CROSS JOIN score s ON s.scoring = r.scoring CROSS JOIN trace c ON c.id = s.trace
                 WHERE r.name IN ({}) AND c.trainable)
             GROUP BY name ORDER BY max(kind) DESC, name",
            literals(runs)
        );
        let mut statement = self.prepare(&sql, "")?;
        let names = statement.raw_query().map(|row| row.get(0)).collect();
        names.map_err(|error| self.explain(error, "", ""))
    }

    fn prepare(&self, sql: &str, typed: &str) -> Result<Statement<'_>, StoreError> {
        let refuse = |problem: &str| Err(Invalid::new(problem).into());
        if sql.len() > MAX_SQL_BYTES {
            return refuse(&format!("the query is longer than {MAX_SQL_BYTES} bytes"));
        }
        if sql.contains('\0') {
            return refuse("the query holds a NUL character; write char(0) for one");
        }
        // `Connection::prepare` would recurse once for each further statement.
        let mut statements = rusqlite::Batch::new(&self.connection, sql);
        let first = statements.next().map_err(|error| self.explain(error, sql, typed))?;
        let Some(statement) = first else {
            return refuse("the query is empty; try `SELECT * FROM runs`");
        };
        if !statement.readonly() || statement.column_count() == 0 {
            return refuse(mistakes::READ_ONLY);
        }
        if !matches!(statements.next(), Ok(None)) {
            return refuse("there is more than one statement; send one at a time");
        }
        if statement.parameter_count() > 0 {
            return refuse("the query has a parameter; write its value there, text in 'quotes'");
        }
        Ok(statement)
    }

    fn explain(&self, error: rusqlite::Error, sql: &str, typed: &str) -> StoreError {
        match self.cancellation.check().and(self.connection.check_unchanged()) {
            Err(stopped) => stopped,
            Ok(()) => mistakes::explain(error, sql, typed),
        }
    }

    /// For long work on a result, which must stop when the query would have been stopped.
    pub fn cancellation(&self) -> &Cancellation {
        &self.cancellation
    }
}

impl<'s> Query<'s> {
    pub fn session(&self) -> &'s Session {
        self.session
    }

    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    pub fn has_fixed_types(&self) -> bool {
        self.has_fixed_types
    }

    /// Hands over each row as SQLite finds it, until the rows or the session's limits run out.
    pub fn for_each<E: From<StoreError>>(
        mut self,
        mut take: impl FnMut(Row<'_>) -> Result<(), E>,
    ) -> Result<ResultSize, E> {
        let Session { limits, cancellation, .. } = self.session;
        let (mut count, mut bytes, width) = (0, 0, self.columns.len());
        let mut rows = self.statement.raw_query();
        let explain = |error| self.session.explain(error, &self.typed, &self.typed);
        while let Some(row) = rows.next().map_err(explain)? {
            cancellation.check()?;
            let row = Row { row, width };
            if limits.bytes.is_some() {
                bytes += row.cells().map(size).sum::<usize>() as u64;
            }
            let is_too_large = limits.bytes.is_some_and(|most| bytes > most);
            if is_too_large || limits.rows == Some(count) {
                self.session.connection.check_unchanged()?;
                return Ok(ResultSize { rows: count, truncated: true });
            }
            take(row)?;
            count += 1;
        }
        self.session.connection.check_unchanged()?;
        Ok(ResultSize { rows: count, truncated: false })
    }
}

impl<'r> Row<'r> {
    pub fn cells(&self) -> impl Iterator<Item = Cell<'r>> + use<'r> {
        let row = self.row;
        (0..self.width).map(move |at| row.get_ref(at).unwrap_or(Cell::Null))
    }
}

/// Roughly the memory that a value takes.
pub fn size(cell: Cell<'_>) -> usize {
    8 + cell.as_bytes().map_or(0, <[u8]>::len)
}

/// `texts` as a list for `IN`.
fn literals(texts: &[String]) -> String {
    let quoted = texts.iter().map(|text| format!("'{}'", text.replace('\'', "''")));
    quoted.collect::<Vec<_>>().join(", ")
}

/// Gives out names that differ from each other by more than case.
#[derive(Default)]
pub struct UniqueNames(HashSet<String>);

impl UniqueNames {
    /// `name`, else the first of `name_2`, `name_3`, ... that is free.
    pub fn unique(&mut self, name: &str) -> String {
        let numbered = (2..).map(|number| format!("{name}_{number}"));
        let mut candidates = std::iter::once(name.to_owned()).chain(numbered);
        candidates.find(|candidate| self.0.insert(candidate.to_lowercase())).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::store::Durability;

    const ENDLESS: &str = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)";

    async fn result_size(limits: Limits, select: &str) -> Result<ResultSize, StoreError> {
        let dir = tempfile::tempdir().unwrap();
        let (store, _writer) = Store::create(&dir.path().join("db"), Durability::Normal).await?;
        store.session(limits)?.query(&format!("{ENDLESS} {select}"))?.for_each(|_| Ok(()))
    }

    #[tokio::test]
    async fn limits_on_rows_and_bytes_say_when_they_cut() {
        let rows = || Limits { rows: Some(3), ..Limits::default() };
        let cut = result_size(rows(), "SELECT i FROM n").await.unwrap();
        assert_eq!(cut, ResultSize { rows: 3, truncated: true });
        let whole = result_size(rows(), "SELECT i FROM n LIMIT 3").await.unwrap();
        assert_eq!(whole, ResultSize { rows: 3, truncated: false });

        let bytes = || Limits { bytes: Some(10_000), ..Limits::default() };
        let cut = result_size(bytes(), "SELECT zeroblob(4000) FROM n").await.unwrap();
        assert_eq!(cut, ResultSize { rows: 2, truncated: true });
        let huge = result_size(bytes(), "SELECT length(hex(zeroblob(9000000)))").await.unwrap_err();
        assert!(matches!(huge, StoreError::Invalid(_)), "{huge}");
    }

    #[tokio::test]
    async fn a_query_that_yields_no_row_still_stops() {
        let timed = Limits { time: Some(Duration::from_millis(20)), ..Limits::default() };
        let error = result_size(timed, "SELECT count(*) FROM n").await.unwrap_err();
        assert!(error.to_string().contains("longer than 0.02 s"), "{error}");

        let cancelled = Limits::default();
        cancelled.cancel.cancel();
        let error = result_size(cancelled, "SELECT count(*) FROM n").await.unwrap_err();
        assert!(error.to_string().contains("cancelled"), "{error}");
    }
}
