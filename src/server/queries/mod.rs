//! Runs each of the users' queries in a process of its own.
//!
//! SQLite limits memory only for a whole process, so in the server a query that reached the limit
//! would fail the writes beside it. A process can also be stopped inside a function call.

mod job;
pub mod preview;

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::Semaphore;

use self::job::Failure;
pub use self::job::{ChosenRun, Job, Runs, Tabular};
use super::problem::Problem;
use crate::store::Store;
use crate::store::query::Cancellation;

/// A query that runs out of the first amount starts again with the second, one at a time.
const USUAL_MEMORY: u64 = 128 << 20;
const MAX_MEMORY: u64 = 1 << 30;
const USUAL_AT_ONCE: usize = 4;
/// As text, a result can be many times the size of its values.
const MAX_OUTPUT_BYTES: u64 = 1 << 30;
/// How long past its time limit a query is waited for.
const GRACE: Duration = Duration::from_secs(1);
const CHUNK_BYTES: usize = 64 << 10;
/// Linux's name for the running program, which holds even once its file has been replaced.
const OWN_PROGRAM: &str = "/proc/self/exe";

pub struct Queries {
    db: PathBuf,
    usual: Semaphore,
    large: Semaphore,
}

/// What a worker reads from its stdin.
#[derive(Serialize, Deserialize)]
struct Order {
    job: Job,
    memory: u64,
}

impl Queries {
    pub fn new(db: &Path) -> Self {
        Self { db: db.to_owned(), usual: Semaphore::new(USUAL_AT_ONCE), large: Semaphore::new(1) }
    }

    /// The job's whole output, in a temporary file. Dropping the future stops the job.
    pub async fn run(&self, job: Job) -> Result<File, Problem> {
        for (turns, memory) in [(&self.usual, USUAL_MEMORY), (&self.large, MAX_MEMORY)] {
            let _turn = turns.acquire().await.map_err(Problem::internal)?;
            let order = Order { job: job.clone(), memory };
            let working = Box::pin(exchange(self.start_worker()?, &order));
            let outcome = tokio::time::timeout(job.max_time() + GRACE, working).await;
            match outcome.map_err(|_| Cancellation::too_slow(job.max_time()))? {
                Ok(output) => return Ok(output),
                Err(Failure::OutOfMemory) => {}
                Err(Failure::Problem { status, message }) => {
                    let status = StatusCode::from_u16(status).map_err(Problem::internal)?;
                    return Err(Problem::new(status, message));
                }
            }
        }
        Err(Problem::invalid(format!(
            "the query needs over {} GiB of memory for what it sorts, groups or builds; narrow \
             it, or use `rollbook sql`, which has no limit",
            MAX_MEMORY >> 30
        )))
    }

    fn start_worker(&self) -> io::Result<Child> {
        let own = Path::new(OWN_PROGRAM);
        let program = if own.exists() { own.to_owned() } else { std::env::current_exe()? };
        let mut command = Command::new(program);
        command.arg0("rollbook").args(["serve", "--query-worker"]).env("ROLLBOOK_DB", &self.db);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.kill_on_drop(true).spawn()
    }
}

/// The server's side of [`work`].
async fn exchange(mut worker: Child, order: &Order) -> Result<File, Failure> {
    let (Some(mut stdin), Some(stdout)) = (worker.stdin.take(), worker.stdout.take()) else {
        return Err(Problem::internal("the query's process has no pipes").into());
    };
    stdin.write_all(&serde_json::to_vec(order).map_err(io::Error::from)?).await?;
    drop(stdin);
    let mut file = File::from_std(tempfile::tempfile()?);
    let copying = async {
        let mut output = BufReader::with_capacity(CHUNK_BYTES, stdout).take(MAX_OUTPUT_BYTES + 1);
        if tokio::io::copy_buf(&mut output, &mut file).await? > MAX_OUTPUT_BYTES {
            return Err(Failure::from(Problem::invalid(format!(
                "the result is over {} GiB in this format; narrow it, or use `rollbook sql -o`, \
                 which has no limit",
                MAX_OUTPUT_BYTES >> 30
            ))));
        }
        Ok::<(), Failure>(())
    };
    let ending = async { worker.wait_with_output().await.map_err(Failure::from) };
    let ((), ended) = tokio::try_join!(copying, ending)?;

    let log = String::from_utf8_lossy(&ended.stderr);
    let last = log.lines().last().unwrap_or_default();
    let outcome: Result<(), Failure> = serde_json::from_str(last).map_err(|_| {
        Problem::internal(format!("the query's process failed ({}): {last}", ended.status))
    })?;
    outcome?;
    file.rewind().await?;
    Ok(file)
}

/// Does the job that `input` holds. Its result goes to `output`, and its outcome, as the last
/// line, to `log`.
pub async fn work(
    db: &Path,
    input: impl Read,
    mut output: impl Write + Send + 'static,
    mut log: impl Write,
) -> io::Result<()> {
    let Order { job, memory } = serde_json::from_reader(input)?;
    let outcome = match Box::pin(Store::open(db)).await {
        Ok(store) => {
            let running = tokio::task::spawn_blocking(move || -> Result<(), Failure> {
                job.run(&store, memory, &mut output)?;
                Ok(output.flush()?)
            });
            running.await?
        }
        Err(error) => Err(Problem::missing(error).into()),
    };
    writeln!(log, "\n{}", serde_json::to_string(&outcome)?)
}
