//! Looks after the file: copies it, checks it, and renames and tags its runs.

mod check;

use std::path::Path;

pub use check::Finding;

use super::query::Cancellation;
use super::rows::to_json;
use super::{Run, Store, StoreError, Writer, check_run_name};
use crate::config::Invalid;

const MAX_TAG_CHARS: usize = 200;
/// What each file of a database adds to its name.
const SUFFIXES: [&str; 6] = ["", "-wal", "-shm", "-journal", ".locks", ".search"];

impl Store {
    /// Copies one state of the database into `empty`, which must be an absolute path. Writers carry
    /// on meanwhile. Blocks.
    pub fn copy_into(&self, empty: &Path, cancellation: &Cancellation) -> Result<(), StoreError> {
        let mut connection = self.location().connect_reader()?;
        cancellation.interrupt_when_due(&mut connection)?;
        connection.execute_batch("PRAGMA query_only = OFF")?;
        let name = empty.as_os_str().as_encoded_bytes();
        connection.execute("VACUUM INTO CAST(? AS TEXT)", [name])?;
        Ok(())
    }

    /// Whether `path`, with its links resolved, is the database or one of its side files.
    pub fn is_own_file(&self, path: &Path) -> bool {
        SUFFIXES.iter().any(|suffix| path.starts_with(self.beside(suffix)))
    }

    /// The size of the database on disk, with its side files.
    pub fn bytes(&self) -> u64 {
        let files = SUFFIXES.iter().filter_map(|suffix| self.beside(suffix).metadata().ok());
        files.filter(|file| file.is_file()).map(|file| file.len()).sum()
    }
}

impl Writer {
    /// Refuses while another process owns either name.
    pub async fn rename_run(&self, run: &Run, name: &str) -> Result<(), StoreError> {
        check_run_name(name)?;
        if run.name == name {
            return Ok(());
        }
        let _owned = (self.store().own(&run.name).await?, self.store().own(name).await?);
        self.sweep_hidden_runs(name).await?;
        let rename = async |db: &mut sqlx::SqliteConnection| {
            let taken = sqlx::query("SELECT 1 FROM run WHERE name = ?").bind(name);
            if taken.fetch_optional(&mut *db).await?.is_some() {
                let problem = format!("there is already a run `{name}`; choose another name");
                return Err(Invalid::new(problem).into());
            }
            let update = sqlx::query("UPDATE run SET name = ? WHERE id = ? AND name = ?");
            let updated = update.bind(name).bind(run.id.0).bind(&run.name).execute(db).await?;
            if updated.rows_affected() == 0 { Err(StoreError::run_gone(&run.name)) } else { Ok(()) }
        };
        self.transaction(rename).await
    }

    /// Returns the tags that the run ends up with, sorted. A run can be tagged while it is played.
    pub async fn tag_run(
        &self,
        run: &Run,
        add: &[String],
        remove: &[String],
    ) -> Result<Vec<String>, StoreError> {
        add.iter().try_for_each(|tag| check_tag(tag))?;
        let retag = async |db: &mut sqlx::SqliteConnection| {
            let select = sqlx::query_scalar("SELECT tags FROM run WHERE id = ?").bind(run.id.0);
            let stored: String = select
                .fetch_optional(&mut *db)
                .await?
                .ok_or_else(|| StoreError::run_gone(&run.name))?;
            let mut tags: Vec<String> = serde_json::from_str(&stored)?;
            if let Some(absent) = remove.iter().find(|tag| !tags.contains(tag)) {
                let problem = format!("run `{}` has no tag `{absent}`; it has {stored}", run.name);
                return Err(Invalid::new(problem).into());
            }
            tags.retain(|tag| !remove.contains(tag));
            tags.extend_from_slice(add);
            tags.sort();
            tags.dedup();
            let update = sqlx::query("UPDATE run SET tags = ? WHERE id = ?");
            update.bind(to_json(&tags)).bind(run.id.0).execute(db).await?;
            Ok(tags)
        };
        self.transaction(retag).await
    }
}

fn check_tag(tag: &str) -> Result<(), Invalid> {
    let problem = match tag {
        _ if tag.trim().is_empty() => "is empty".into(),
        _ if tag.contains(char::is_control) => "holds a control character".into(),
        _ if tag.chars().count() > MAX_TAG_CHARS => format!("is over {MAX_TAG_CHARS} characters"),
        _ => return Ok(()),
    };
    Err(Invalid::new(format!("the tag {tag:?} {problem}; choose another")))
}
