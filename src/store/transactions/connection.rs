//! The sqlx connection and its transactions.
//!
//! sqlx's futures are deeply nested, and the compiler walks through them again for every caller
//! that must be `Send`. So each function here returns a boxed future, and none is generic.

use std::fs::File;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use libsqlite3_sys as ffi;
use sqlx::query::Query;
use sqlx::sqlite::{SqliteArguments, SqliteConnectOptions, SqliteConnection, SqliteRow};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Sqlite};

use crate::store::StoreError;
use crate::store::file::location::{BUSY_TIMEOUT, FIRST_READ, Location};
use crate::store::file::writing::OpenFiles;
use crate::store::open::{LATEST, migration_from};
use crate::store::pragmas::{self, Durability};
use crate::store::value::SqlValue;

type StoreFuture<'a, T> = BoxFuture<'a, Result<T, StoreError>>;

#[derive(Debug)]
pub struct AsyncConnection {
    connection: SqliteConnection,
    files: OpenFiles,
    /// Keeps other processes from migrating the file while this one writes to it.
    _schema_lock: File,
}

/// Holds SQLite's write lock from the start. Dropping it without a commit rolls it back.
pub(super) struct Transaction<'c>(sqlx::Transaction<'c, Sqlite>, &'c OpenFiles);

impl AsyncConnection {
    /// Creates the file if there is none, and brings its schema up to date. The caller holds the
    /// lock on opening.
    pub fn open(location: &Arc<Location>, durability: Durability) -> StoreFuture<'_, Self> {
        Box::pin(async move {
            let (locks, version) = (location.locks(), location.version()?);
            let exclusive = (version < LATEST).then(|| locks.change_schema()).transpose()?;
            let mut connection =
                connect(location).await.map_err(|error| location.explain_lock_error(error))?;
            if version == 0 {
                run_script(&mut connection, pragmas::NEW_FILE).await?;
            }
            run_script(&mut connection, &pragmas::writing(durability)).await?;
            run_script(&mut connection, FIRST_READ).await?;
            location.check_in_place()?;
            location.protect_unlocked_readers()?;
            let files = OpenFiles::note(location.clone());
            if version < LATEST {
                tracing::debug!(from = version, to = LATEST, "migrating the database");
                migrate(&mut connection, &files, version).await?;
            }
            if (1..LATEST).contains(&version) {
                let path = location.path().display();
                tracing::info!("Upgraded {path} to format {LATEST}, which earlier releases refuse");
            }
            drop(exclusive);
            run_script(&mut connection, pragmas::PATIENT).await?;
            Ok(Self { connection, files, _schema_lock: locks.keep_schema()? })
        })
    }

    pub fn files(&self) -> &OpenFiles {
        &self.files
    }

    pub fn close(self) -> StoreFuture<'static, ()> {
        Box::pin(async move {
            let Self { connection, _schema_lock, .. } = self;
            Ok(connection.close().await?)
        })
    }

    pub(super) fn begin(&mut self) -> StoreFuture<'_, Transaction<'_>> {
        begin(&mut self.connection, &self.files)
    }
}

impl<'c> Transaction<'c> {
    /// Runs one statement, and returns its rows. `sql` must hold nothing that a user wrote.
    pub fn execute<'a>(
        &'a mut self,
        sql: &'a str,
        parameters: &'a [SqlValue],
    ) -> StoreFuture<'a, Vec<SqliteRow>> {
        let connection: &mut SqliteConnection = &mut self.0;
        Box::pin(async move { Ok(bind(sql, parameters).fetch_all(connection).await?) })
    }

    pub fn commit(self) -> StoreFuture<'c, ()> {
        Box::pin(async move {
            let Self(transaction, files) = self;
            transaction.commit().await?;
            files.check_in_place()
        })
    }
}

/// The row of a statement that always gives exactly one.
pub(super) fn only_row(mut rows: Vec<SqliteRow>) -> Result<SqliteRow, StoreError> {
    Ok(rows.pop().ok_or(sqlx::Error::RowNotFound)?)
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        let (code, message) = match error.as_database_error() {
            Some(error) => {
                (error.code().and_then(|code| code.parse().ok()), error.message().into())
            }
            None => (None, error.to_string()),
        };
        Self::Sqlite { code: code.unwrap_or(ffi::SQLITE_ERROR), message }
    }
}

fn connect(location: &Location) -> StoreFuture<'static, SqliteConnection> {
    let options = SqliteConnectOptions::new()
        .filename(location.real_path())
        .vfs(location.vfs())
        .create_if_missing(true)
        .busy_timeout(location.first_timeout())
        .disable_statement_logging();
    Box::pin(async move {
        let mut connection = options.connect().await?;
        // The first read takes the first lock, which has a timeout of its own.
        let timeout_ms = BUSY_TIMEOUT.as_millis();
        let script = format!("{FIRST_READ}; PRAGMA busy_timeout = {timeout_ms}");
        run_script(&mut connection, &script).await?;
        Ok(connection)
    })
}

/// All in one transaction, so that a kill leaves either the old format or the new one.
async fn migrate(
    connection: &mut SqliteConnection,
    files: &OpenFiles,
    from: u32,
) -> Result<(), StoreError> {
    run_script(connection, pragmas::MIGRATING).await?;
    let mut transaction = begin(connection, files).await?;
    run_script(&mut transaction.0, &migration_from(from)).await?;
    transaction.commit().await
}

fn begin<'c>(
    connection: &'c mut SqliteConnection,
    files: &'c OpenFiles,
) -> StoreFuture<'c, Transaction<'c>> {
    Box::pin(async move {
        let mut beginning = Box::pin(connection.begin_with("BEGIN IMMEDIATE"));
        let transaction = loop {
            match tokio::time::timeout(BUSY_TIMEOUT, &mut beginning).await {
                Ok(begun) => break begun?,
                Err(_) => tracing::warn!("still waiting for another program to end its write"),
            }
        };
        files.check_in_place()?;
        Ok(Transaction(transaction, files))
    })
}

/// Runs any number of statements that have no parameters.
fn run_script<'a>(connection: &'a mut SqliteConnection, sql: &str) -> StoreFuture<'a, ()> {
    let script = sqlx::raw_sql(AssertSqlSafe(sql.to_owned()));
    Box::pin(async move {
        script.execute(connection).await?;
        Ok(())
    })
}

fn bind(sql: &str, parameters: &[SqlValue]) -> Query<'static, Sqlite, SqliteArguments> {
    let mut query = sqlx::query(AssertSqlSafe(sql.to_owned()));
    for parameter in parameters {
        query = match parameter.clone().masked() {
            SqlValue::Null => query.bind(None::<i64>),
            SqlValue::Integer(number) => query.bind(number),
            SqlValue::Real(number) => query.bind(number),
            SqlValue::Text(text) => query.bind(text),
            SqlValue::Blob(blob) => query.bind(blob),
        };
    }
    query
}
