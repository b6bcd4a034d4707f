//! Runs commands on the host, in a fresh folder and with no isolation.

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fs, io};

use async_trait::async_trait;
use parking_lot::Mutex;
use rustix::process::{self as os, Pid};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::command::{self, Child, Command, Exit, Output, Sink, Streams};
use super::failures::{cannot, stopped};
use super::guest::processes::{self, Process};
use super::guest::{files, tar, wire};
use super::interface::Runtime;
use super::janitor::RuntimeDir;
use super::process_tree::{MARKER_VARIABLE, PidFile, ProcessTree};
use super::tasks::{blocking, within};
use crate::types::Failure;

/// The only variables that a command inherits. A list of those to withhold would miss some secret.
const INHERITED: [&str; 18] = [
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TMPDIR",
    "TZ",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "LD_LIBRARY_PATH",
    "PYTHONPATH",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "PYENV_ROOT",
    "PYENV_VERSION",
    "CUDA_VISIBLE_DEVICES",
    "SSL_CERT_FILE",
];
/// A pipe holds no more than this, so any further output comes from a background process.
const BYTES_AFTER_EXIT: usize = 1 << 20;

#[derive(Clone)]
pub struct Subprocess(Arc<SubprocessState>);

struct SubprocessState {
    runtime_dir: Arc<RuntimeDir>,
    workdir: String,
    env: Vec<(&'static str, OsString)>,
    max_output_bytes: usize,
    pids: PidFile,
    next_command: AtomicU64,
    /// Readers of the pipes that background processes still hold; without one they die of SIGPIPE.
    drains: Mutex<JoinSet<()>>,
}

impl Subprocess {
    pub fn start(runtime_dir: Arc<RuntimeDir>, max_output_bytes: usize) -> io::Result<Self> {
        let workdir = runtime_dir.path.join("app");
        fs::create_dir(&workdir)?;
        let inherit = |name| Some((name, std::env::var_os(name)?));
        Ok(Self(Arc::new(SubprocessState {
            pids: PidFile::create(&runtime_dir.path)?,
            runtime_dir,
            workdir: workdir.to_string_lossy().into_owned(),
            env: INHERITED.into_iter().filter_map(inherit).collect(),
            max_output_bytes,
            next_command: AtomicU64::new(0),
            drains: Mutex::default(),
        })))
    }

    async fn execute(self, command: Command, mut streams: Streams) -> Result<Exit, Failure> {
        let runtime_dir = &self.0.runtime_dir;
        let dir = self.resolve(command.cwd.as_deref().unwrap_or_default())?;
        let marker = format!(
            "{}/{}/",
            runtime_dir.name,
            self.0.next_command.fetch_add(1, Ordering::Relaxed)
        );
        let mut child = match self.launch(&command, &dir, &marker, streams.stdin.is_some()) {
            Ok(child) => child,
            Err(error) if is_out_of_resources(&error) => {
                return Err(cannot("start", "a command")(error));
            }
            Err(error) => {
                let program = command.argv.first().map_or("", String::as_str);
                let (code, message) = wire::not_started(program, &dir, &error);
                let _ = streams.stderr.write_all(message.as_bytes()).await;
                return Ok(Exit::Code(code));
            }
        };
        let pid = child.id().and_then(|id| Pid::from_raw(id as i32)).ok_or_else(stopped)?;
        self.0.pids.record(Process::find(pid.as_raw_pid()));
        let (stdin, stdout, stderr) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let mut running =
            KillOnDrop { runtime_dir, tree: Some(ProcessTree { child, pid, marker }) };

        let exited = CancellationToken::new();
        let feed = exited.run_until_cancelled(async {
            if let (Some(mut from), Some(mut to)) = (streams.stdin, stdin) {
                let _ = tokio::io::copy(&mut from, &mut to).await;
            }
        });
        let wait = async {
            let _exited = exited.drop_guard_ref();
            running.wait(command.timeout).await
        };
        let stdout = self.forward(stdout, streams.stdout, &exited);
        let stderr = self.forward(stderr, streams.stderr, &exited);
        let (exit, ..) = tokio::join!(wait, feed, stdout, stderr);
        if os::test_kill_process_group(pid).is_ok() {
            let left_running =
                processes::all().into_iter().filter(|it| it.group == pid.as_raw_pid());
            self.0.pids.record(left_running);
        }
        if runtime_dir.closing.is_cancelled() {
            return Err(stopped());
        }
        exit.map_err(cannot("wait for", "a command"))
    }

    fn launch(
        &self,
        command: &Command,
        dir: &Path,
        marker: &str,
        has_stdin: bool,
    ) -> io::Result<tokio::process::Child> {
        let (name, arguments) = command.argv.split_first().ok_or(io::ErrorKind::NotFound)?;
        let path = match command.env.iter().rfind(|(name, _)| name == "PATH") {
            Some((_, path)) => OsString::from(path),
            None => std::env::var_os("PATH").unwrap_or_default(),
        };
        // Given a bare name and a changed PATH, std would fork this whole process to search it.
        let program = if name.contains('/') {
            dir.join(name)
        } else {
            which::which_in(name, Some(path), dir).map_err(|_| io::ErrorKind::NotFound)?
        };
        let mut process = tokio::process::Command::new(program);
        process.args(arguments).current_dir(dir).process_group(0);
        process.env_clear().envs(self.0.env.iter().cloned()).envs(command.env.iter().cloned());
        process.env(MARKER_VARIABLE, marker);
        process.stdin(if has_stdin { Stdio::piped() } else { Stdio::null() });
        process.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()
    }

    /// Copies what the command printed, and no more once it has exited.
    async fn forward(
        &self,
        pipe: Option<impl AsyncRead + AsFd + Send + Unpin + 'static>,
        mut sink: Sink,
        exited: &CancellationToken,
    ) {
        let Some(mut pipe) = pipe else { return };
        let mut chunk = vec![0; 16 << 10];
        while let Some(read) = exited.run_until_cancelled(pipe.read(&mut chunk)).await {
            let Ok(count @ 1..) = read else { return };
            let _ = sink.write_all(&chunk[..count]).await;
        }
        for _ in 0..BYTES_AFTER_EXIT / chunk.len() {
            // tokio may not have heard yet that the pipe is readable.
            match rustix::io::read(&pipe, &mut chunk[..]) {
                Ok(0) => return,
                Ok(count) => drop(sink.write_all(&chunk[..count]).await),
                Err(_) => break,
            }
        }
        let mut drains = self.0.drains.lock();
        while drains.try_join_next().is_some() {}
        drains.spawn(async move { drop(tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await) });
    }

    fn resolve(&self, path: &str) -> Result<PathBuf, Failure> {
        if self.0.runtime_dir.closing.is_cancelled() {
            return Err(stopped());
        }
        Ok(Path::new(&self.0.workdir).join(path))
    }
}

#[async_trait]
impl Runtime for Subprocess {
    fn workdir(&self) -> &str {
        &self.0.workdir
    }

    fn is_isolated(&self) -> bool {
        false
    }

    async fn run(&self, command: Command) -> Result<Output, Failure> {
        let execute = |command, streams| self.clone().execute(command, streams);
        command::run(command, self.0.max_output_bytes, execute).await
    }

    async fn spawn(&self, command: Command) -> Result<Child, Failure> {
        Ok(command::spawn(command, |command, streams| self.clone().execute(command, streams)))
    }

    async fn read(&self, path: &str, limit: usize) -> Result<Option<Vec<u8>>, Failure> {
        let file = self.resolve(path)?;
        blocking(move || files::read(&file, limit)).await.map_err(cannot("read", path))
    }

    async fn write(&self, path: &str, bytes: &[u8]) -> Result<(), Failure> {
        let (file, bytes) = (self.resolve(path)?, bytes.to_owned());
        blocking(move || files::write(&file, &bytes)).await.map_err(cannot("write", path))
    }

    async fn archive(
        &self,
        path: &str,
        exclude: &[String],
        limit: usize,
    ) -> Result<Option<Vec<u8>>, Failure> {
        let (source, exclude) = (self.resolve(path)?, exclude.to_owned());
        let archive = move || {
            tar::archive(&source, &exclude.iter().map(String::as_bytes).collect::<Vec<_>>(), limit)
        };
        blocking(archive).await.map_err(cannot("archive", path))
    }

    async fn extract(&self, dir: &str, archive: &[u8]) -> Result<(), Failure> {
        let (target, archive) = (self.resolve(dir)?, archive.to_owned());
        blocking(move || tar::extract(&target, &archive)).await.map_err(cannot("extract into", dir))
    }

    async fn expose_host_port(&self, host_port: u16) -> Result<String, Failure> {
        Ok(format!("http://127.0.0.1:{host_port}"))
    }

    async fn stop(&self) {
        self.0.runtime_dir.close();
        self.0.runtime_dir.closed().await;
    }
}

/// Kills its command's tree if it is dropped before the command exits.
struct KillOnDrop<'a> {
    runtime_dir: &'a RuntimeDir,
    tree: Option<ProcessTree>,
}

impl KillOnDrop<'_> {
    async fn wait(&mut self, timeout: Option<std::time::Duration>) -> io::Result<Exit> {
        let child = &mut self.tree.as_mut().ok_or(io::ErrorKind::NotFound)?.child;
        let status =
            within(timeout, self.runtime_dir.closing.run_until_cancelled(child.wait())).await;
        match (status.flatten(), self.tree.take()) {
            (Some(status), _) => status.map(Exit::from),
            (None, tree) => {
                tokio::task::spawn_blocking(|| tree.map(ProcessTree::kill)).await?;
                Ok(Exit::TimedOut)
            }
        }
    }
}

impl Drop for KillOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(tree) = self.tree.take() {
            self.runtime_dir.spawn_cleanup(|| tree.kill());
        }
    }
}

/// Whether the host is out of processes, memory or descriptors. That is a failure of the runtime,
/// and must not be reported as the command's exit code.
fn is_out_of_resources(error: &io::Error) -> bool {
    use rustix::io::Errno;
    let errno = Errno::from_io_error(error);
    matches!(errno, Some(Errno::AGAIN | Errno::NOMEM | Errno::MFILE | Errno::NFILE))
}
