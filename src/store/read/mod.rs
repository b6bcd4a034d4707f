//! Blocking reads. Each file adds the queries for one kind of thing to [`Reader`].

mod answers;
pub(super) mod columns;
pub(super) mod episode;
pub(super) mod journal;
mod measure;
pub(super) mod parallel;
pub(super) mod plan;
mod run;
mod suites;
pub(super) mod unscored;

use rusqlite::config::DbConfig;
use rusqlite::{CachedStatement, Params, Row};

use self::columns::Columns;
use super::file::reading::ReadConnection;
use super::{Store, StoreError};

/// One consistent snapshot of the database.
#[derive(Debug)]
pub struct Reader {
    store: Store,
    /// Taken only on drop.
    connection: Option<ReadConnection>,
}

impl Store {
    /// A snapshot for blocking code. Drop it soon: while it lives, the WAL cannot be reset.
    pub fn reader(&self) -> Result<Reader, StoreError> {
        let connection = self.take_connection()?;
        // Otherwise a statement whose plan could depend on a parameter is compiled on every use.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        connection.begin()?;
        Ok(Reader { store: self.clone(), connection: Some(connection) })
    }

    /// Runs `query` on one snapshot, off the async threads.
    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Reader) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (store, (send, outcome)) = (self.clone(), tokio::sync::oneshot::channel());
        // Boxed, or Tokio's task machinery would be compiled again for every query.
        let job: Box<dyn FnOnce() + Send> = Box::new(move || {
            let _ = send.send(store.reader().and_then(|reader| query(&reader)));
        });
        drop(tokio::task::spawn_blocking(job));
        outcome.await.map_err(|_| StoreError::Closed)?
    }
}

impl Reader {
    pub(super) fn store(&self) -> &Store {
        &self.store
    }

    pub(super) fn prepare(&self, sql: &str) -> Result<CachedStatement<'_>, StoreError> {
        self.check_unchanged()?;
        Ok(self.connection.as_ref().ok_or(StoreError::Closed)?.prepare_cached(sql)?)
    }

    /// Fails if what has been read may not be one state of the file.
    pub(super) fn check_unchanged(&self) -> Result<(), StoreError> {
        self.connection.as_ref().ok_or(StoreError::Closed)?.check_unchanged()
    }

    /// Every row of a query, as `read` converts it.
    pub(super) fn all<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnMut(&Row<'_>) -> Result<T, StoreError>,
    ) -> Result<Vec<T>, StoreError> {
        let rows = self.prepare(sql)?.query_and_then(parameters, read)?.collect();
        self.check_unchanged().and(rows)
    }

    /// Hands each row of a query to `visit`, keeping none.
    pub(super) fn each(
        &self,
        sql: &str,
        parameters: impl Params,
        mut visit: impl FnMut(Columns<'_>) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        self.all(sql, parameters, |row| visit(Columns::of(row)))?;
        Ok(())
    }

    /// The first row of a query, if it has one.
    pub(super) fn first<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnMut(&Row<'_>) -> Result<T, StoreError>,
    ) -> Result<Option<T>, StoreError> {
        let row = self.prepare(sql)?.query_and_then(parameters, read)?.next().transpose();
        self.check_unchanged().and(row)
    }

    /// The first row of a query that has one unless the file is damaged.
    pub(super) fn one<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnMut(&Row<'_>) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        self.first(sql, parameters, read)?
            .ok_or_else(|| rusqlite::Error::QueryReturnedNoRows.into())
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take()
            && connection.execute_batch("COMMIT").is_ok()
        {
            self.store.keep_idle(connection);
        }
    }
}
