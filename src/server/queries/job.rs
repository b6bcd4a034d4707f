//! What a query's process can be asked for, and within which limits.

use std::io::{self, Write};
use std::time::Duration;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::preview::Preview;
use crate::report;
use crate::server::problem::Problem;
use crate::store::browse::EpisodeFilter;
use crate::store::query::{Limits, Selection, Session, View};
use crate::store::{Store, StoreError};
use crate::transfer::TransferError;
use crate::transfer::export::{self, Format, Table};

const PREVIEW_TIME: Duration = Duration::from_secs(10);
const PREVIEW_ROWS: u64 = 500;
const PREVIEW_BYTES: u64 = 64 << 20;
const MAX_TIME: Duration = Duration::from_secs(30);
const MAX_ROWS: u64 = 2_000_000;
const MAX_BYTES: u64 = 512 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub enum Job {
    /// Its output is a [`Preview`], as JSON.
    Preview {
        sql: String,
    },
    Query {
        sql: String,
        format: Tabular,
    },
    View {
        name: String,
        runs: Runs,
        filter: Option<String>,
        format: Tabular,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Runs {
    All,
    /// Each by its name, the start of its id, or `last`.
    Several(Vec<String>),
    One(ChosenRun),
}

/// The run whose rows are wanted.
#[derive(Clone, Serialize, Deserialize)]
pub struct ChosenRun {
    pub name: String,
    pub scoring: u32,
    pub episodes: Box<EpisodeFilter>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tabular {
    Json,
    Jsonl,
    Csv,
    Arrow,
    Parquet,
}

#[derive(Serialize, Deserialize)]
pub enum Failure {
    OutOfMemory,
    Problem { status: u16, message: String },
}

impl Job {
    pub fn max_time(&self) -> Duration {
        if matches!(self, Self::Preview { .. }) { PREVIEW_TIME } else { MAX_TIME }
    }

    /// Limits the memory of the whole process from then on.
    pub(super) fn run(
        self,
        store: &Store,
        memory: u64,
        output: impl Write + Send,
    ) -> Result<(), Failure> {
        let limits = Limits {
            time: Some(self.max_time()),
            rows: Some(MAX_ROWS),
            bytes: Some(MAX_BYTES),
            memory: Some(memory),
            ..Limits::default()
        };
        match self {
            Self::Preview { sql } => {
                let limits =
                    Limits { rows: Some(PREVIEW_ROWS), bytes: Some(PREVIEW_BYTES), ..limits };
                let preview = Preview::of(store, limits, &sql)?;
                Ok(serde_json::to_writer(output, &preview).map_err(io::Error::from)?)
            }
            Self::Query { sql, format } => {
                let session = store.session(limits)?;
                write(session.query(&sql)?.into(), format, output)
            }
            Self::View { name, runs, filter, format } => {
                let view = View::named(&name).map_err(Problem::not_found)?;
                let names = runs.names(store).map_err(Problem::missing)?;
                let session = match runs {
                    Runs::One(run) => run.session(store, limits)?,
                    Runs::All | Runs::Several(_) => store.session(limits)?,
                };
                let selection = Selection { view, runs: &names, filter: filter.as_deref() };
                write(Table::of_view(&session, selection)?, format, output)
            }
        }
    }
}

impl Runs {
    /// Each once.
    fn names(&self, store: &Store) -> Result<Vec<String>, StoreError> {
        let runs = match self {
            Self::One(run) => return Ok(vec![run.name.clone()]),
            Self::All => store.reader()?.runs()?,
            Self::Several(typed) => {
                let reader = store.reader()?;
                typed.iter().map(|run| reader.run(run)).collect::<Result<_, _>>()?
            }
        };
        Ok(Vec::from_iter(runs.into_iter().map(|run| run.name).collect::<IndexSet<_>>()))
    }
}

impl ChosenRun {
    pub fn is_filtered(&self) -> bool {
        *self.episodes != EpisodeFilter::default()
    }

    fn session(&self, store: &Store, limits: Limits) -> Result<Session, StoreError> {
        let reader = store.reader()?;
        let run = report::with_scoring(&reader, &reader.run(&self.name)?, self.scoring)?;
        let slots =
            self.is_filtered().then(|| report::filtered_slots(&reader, &run, &self.episodes));
        drop(reader);
        store.close_idle();
        store.session_of(limits, &run, slots.transpose()?.as_deref())
    }
}

fn write(table: Table<'_>, tabular: Tabular, output: impl Write + Send) -> Result<(), Failure> {
    let format = match tabular {
        Tabular::Json => Format::Json,
        Tabular::Jsonl => Format::Jsonl,
        Tabular::Csv => Format::Csv,
        Tabular::Arrow => Format::ArrowStream,
        Tabular::Parquet => Format::Parquet,
    };
    if export::write(table, format, output)?.truncated {
        let problem = Problem::invalid(format!(
            "the result is over {MAX_ROWS} rows or {} MiB; narrow it, or use `rollbook sql -o`, \
             which has no limit",
            MAX_BYTES >> 20
        ));
        return Err(problem.into());
    }
    Ok(())
}

impl From<Problem> for Failure {
    fn from(Problem { status, message, .. }: Problem) -> Self {
        Self::Problem { status: status.as_u16(), message }
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        if error.is_out_of_memory() { Self::OutOfMemory } else { Problem::from(error).into() }
    }
}

impl From<TransferError> for Failure {
    fn from(error: TransferError) -> Self {
        match error {
            TransferError::Store(error) => error.into(),
            other => Problem::from(other).into(),
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Problem::from(error).into()
    }
}
