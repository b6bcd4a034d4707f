//! What every request shares: the database, and the limits on how many use it at once.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore, oneshot};
use tokio_util::task::TaskTracker;

use super::guard::Guard;
use super::indexer::Indexer;
use super::memo::Memo;
use super::problem::Problem;
use crate::engine::TrainingServer;
use crate::report::{self, Summary, TaskGroups};
use crate::store::query::{Cancellation, Limits};
use crate::store::reporting::FoundEpisode;
use crate::store::search::IndexProgress;
use crate::store::{Durability, Reader, Run, Store, StoreError, Writer};

/// Searches have a limit apart from pages, so that slow ones cannot keep a page from loading.
const READS_AT_ONCE: usize = 8;
const QUERIES_AT_ONCE: usize = 4;
/// How long past its time limit a query is waited for.
const GRACE: Duration = Duration::from_secs(1);

pub struct App {
    pub guard: Arc<Guard>,
    /// The env that trainers can ask for episodes of.
    pub training: Option<Arc<TrainingServer>>,
    path: PathBuf,
    /// Whatever file `path` led to when it was last used.
    store: Mutex<Option<Store>>,
    writer: Mutex<Option<Writer>>,
    writes: TaskTracker,
    indexer: Indexer,
    memo: Memo,
    reads: Arc<Semaphore>,
    queries: Arc<Semaphore>,
}

/// One state of the database, with the cache of results computed from it.
#[derive(Clone, Copy)]
pub struct Snapshot<'a> {
    pub reader: &'a Reader,
    memo: &'a Memo,
}

impl App {
    pub async fn open(
        path: &Path,
        guard: Guard,
        training: Option<TrainingServer>,
    ) -> Result<Arc<Self>, StoreError> {
        let app = Self {
            guard: Arc::new(guard),
            training: training.map(Arc::new),
            path: path.to_owned(),
            store: Mutex::default(),
            writer: Mutex::default(),
            writes: TaskTracker::new(),
            indexer: Indexer::default(),
            memo: Memo::default(),
            reads: Arc::new(Semaphore::new(READS_AT_ONCE)),
            queries: Arc::new(Semaphore::new(QUERIES_AT_ONCE)),
        };
        if app.has_database() {
            app.store().await?.close_idle();
        } else {
            tracing::info!("there is no database at {} yet; its runs will appear", path.display());
        }
        Ok(Arc::new(app))
    }

    /// The database's whole path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn has_database(&self) -> bool {
        self.path.metadata().is_ok_and(|file| file.len() > 0)
    }

    /// Runs `work` on one snapshot, off the async threads.
    pub async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(Snapshot<'_>) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let (app, store) = (self.clone(), self.store().await.map_err(Problem::missing)?);
        let read = move || {
            let reader = store.reader()?;
            let outcome = work(Snapshot { reader: &reader, memo: &app.memo });
            drop(reader);
            // Between requests a viewer has nothing open, so the file can be moved or replaced.
            store.close_idle();
            outcome
        };
        run_blocking(acquire(&self.reads).await?, read).await
    }

    /// Runs work whose size the user chose, other than their own SQL. It is cancelled if the client goes away.
    pub async fn query<T: Send + 'static>(
        &self,
        limits: Limits,
        work: impl FnOnce(&Store, Limits) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let store = self.store().await.map_err(Problem::missing)?;
        let _cancel = limits.cancel.clone().drop_guard();
        let time = limits.time.unwrap_or(Duration::MAX);
        let permit = acquire(&self.queries).await?;
        // SQLite cannot be interrupted inside a function call. The client then gets its error on
        // time, while the query keeps its permit until it ends.
        let working = run_blocking(permit, move || {
            let outcome = work(&store, limits);
            store.close_idle();
            outcome
        });
        let outcome = tokio::time::timeout(time.saturating_add(GRACE), working).await;
        outcome.unwrap_or_else(|_| Err(Problem::invalid(Cancellation::too_slow(time))))
    }

    /// How far the search index is, unless a search can go ahead.
    pub async fn indexing(&self) -> Result<Option<IndexProgress>, Problem> {
        Ok(self.indexer.catch_up(self.store().await.map_err(Problem::missing)?).await)
    }

    /// Runs one write at a time, each to its end even if the client goes away.
    pub async fn write<T: Send + 'static, F: Future<Output = Result<T, Problem>> + Send>(
        self: &Arc<Self>,
        work: impl FnOnce(Writer) -> F + Send + 'static,
    ) -> Result<T, Problem> {
        let app = self.clone();
        let writing = self.writes.spawn(async move {
            let mut shared = app.writer.lock().await;
            if let Some(moved) = shared.take_if(|writer| !writer.is_at_its_path()) {
                // This fails, as every write to a file that has moved does.
                let _ = moved.close().await;
            }
            let writer = match shared.clone() {
                Some(writer) => writer,
                None => shared.insert(app.start_writer().await?).clone(),
            };
            work(writer).await
        });
        writing.await.map_err(Problem::internal)?
    }

    pub async fn close(&self) -> Result<(), StoreError> {
        self.indexer.stop().await;
        self.writes.close();
        self.writes.wait().await;
        match self.writer.lock().await.take() {
            Some(writer) => match writer.close().await {
                // No request that was acknowledged is affected.
                Err(StoreError::Moved { .. }) => Ok(()),
                outcome => outcome,
            },
            None => Ok(()),
        }
    }

    /// Boxed, as is [`Self::start_writer`], so that the compiler does not go through the database
    /// library's futures again for every handler.
    fn store(&self) -> BoxFuture<'_, Result<Store, StoreError>> {
        Box::pin(async move {
            let mut shared = self.store.lock().await;
            match shared.take().filter(Store::is_at_its_path) {
                Some(store) => Ok(shared.insert(store).clone()),
                None => Ok(shared.insert(Store::open(&self.path).await?).clone()),
            }
        })
    }

    fn start_writer(&self) -> BoxFuture<'_, Result<Writer, StoreError>> {
        Box::pin(async move {
            let (store, writer) = Store::create(&self.path, Durability::Full).await?;
            *self.store.lock().await = Some(store);
            Ok(writer)
        })
    }
}

impl Snapshot<'_> {
    /// The run that a URL names, read through the scoring that it names or else the current one.
    pub fn run(self, reference: &str, scoring: Option<u32>) -> Result<Run, Problem> {
        let run = self.reader.run(reference).map_err(Problem::missing)?;
        self.with_scoring(run, scoring)
    }

    /// A log that was imported twice has its ids in two runs, and `within` says which is meant.
    /// It is only a hint, as the run may have been renamed since the link was made.
    pub fn episode(
        self,
        id: &str,
        within: Option<&str>,
        scoring: Option<u32>,
    ) -> Result<(Run, FoundEpisode), Problem> {
        let mut found = None;
        if let Some(run) = within.and_then(|run| self.reader.run(run).ok()) {
            found = report::find_episode(self.reader, id, Some(&run))?;
        }
        if found.is_none() {
            found = report::find_episode(self.reader, id, None)?;
        }
        let found =
            found.ok_or_else(|| Problem::not_found(format!("there is no episode `{id}`")))?;
        Ok((self.with_scoring(self.reader.run_by_id(found.run)?, scoring)?, found))
    }

    /// The figures may lag as [`Memo`] says, but the status never does.
    pub fn summary(self, run: &Run) -> Result<Summary, StoreError> {
        let known = self.cached(&[run], (), || report::summary(self.reader, run))?;
        Ok(Summary { status: self.reader.status(run, known.pending), ..Summary::clone(&known) })
    }

    /// A field that no task has is the user's mistake.
    pub fn task_groups(self, run: &Run, field: &str) -> Result<Arc<TaskGroups>, StoreError> {
        // With the size in the key, the groups never lag behind the run's tasks.
        self.cached(&[run], (field, run.size.tasks), || TaskGroups::of(self.reader, run, field))
    }

    /// The result of `compute`, which must depend only on `runs` and `key`.
    pub fn cached<T: Send + Sync + 'static>(
        self,
        runs: &[&Run],
        key: impl std::fmt::Debug,
        compute: impl FnOnce() -> Result<T, StoreError>,
    ) -> Result<Arc<T>, StoreError> {
        let revisions = runs.iter().map(|run| self.reader.revision(run));
        let scorings: Vec<_> = runs.iter().map(|run| run.scoring.id).collect();
        let key = format!("{scorings:?} {key:?}");
        // A run's summary is stored when its owner is done. Its last figures must not lag.
        let is_settled =
            |run: &&Run| matches!(self.reader.cached_summary(run.scoring.id), Ok(Some(_)));
        let is_changing = || !runs.iter().all(is_settled);
        self.memo.get_or_compute(key, revisions.collect::<Result<_, _>>()?, is_changing, compute)
    }

    fn with_scoring(self, run: Run, scoring: Option<u32>) -> Result<Run, Problem> {
        let Some(number) = scoring else { return Ok(run) };
        let scored = report::with_scoring(self.reader, &run, number);
        scored.map_err(|why| Problem::missing(why).blaming(&["scoring"]))
    }
}

async fn acquire(permits: &Arc<Semaphore>) -> Result<OwnedSemaphorePermit, Problem> {
    permits.clone().acquire_owned().await.map_err(Problem::internal)
}

/// Runs `work` on a blocking thread, which holds `permit` even if this future is dropped.
async fn run_blocking<T: Send + 'static>(
    permit: OwnedSemaphorePermit,
    work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    let (sender, receiver) = oneshot::channel();
    // With one type of job, Tokio's task code is compiled once and not for every handler.
    let job: Box<dyn FnOnce() + Send> = Box::new(move || {
        let _permit = permit;
        // Sending fails only if the client has gone away.
        let _ = sender.send(work());
    });
    tokio::task::spawn_blocking(job).await.map_err(Problem::internal)?;
    receiver.await.map_err(Problem::internal)?
}
