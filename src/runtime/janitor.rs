//! Removes what runtimes leave behind.
//!
//! Each rollbook process keeps a locked folder, with a [`RuntimeDir`] in it for each runtime, where
//! the runtime records its processes or its container. The kernel drops the lock however the process
//! ends, so a folder that can be locked belongs to a dead run, and its records say what to remove.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::tasks::blocking;
use super::{cleanup, guest};

/// How long a sandbox's launcher has to exit once the sandbox is cut off, before it is killed.
const LAUNCHER_GRACE: Duration = Duration::from_secs(10);

/// One per process. It touches nothing until a runtime starts or it is asked to sweep.
#[derive(Clone, Default)]
pub struct Janitor(Arc<JanitorState>);

#[derive(Default)]
struct JanitorState {
    /// Replaces the system's temporary folder, in tests.
    temp: Option<PathBuf>,
    process_dir: Mutex<Option<Arc<ProcessDir>>>,
    swept: OnceCell<()>,
    teardowns: TaskTracker,
}

impl Janitor {
    /// Removes the processes, containers and files of runs that were killed. Those of a live process
    /// are never touched.
    pub async fn sweep(&self) {
        let root = self.root();
        if root.exists() {
            let _ = self.0.teardowns.spawn_blocking(move || sweep(&root)).await;
        }
    }

    /// Waits until every workspace that was dropped is torn down.
    pub async fn finish(&self) {
        self.0.teardowns.close();
        self.0.teardowns.wait().await;
        self.0.process_dir.lock().take();
    }

    #[cfg(test)]
    pub(super) fn in_folder(temp: &Path) -> Self {
        Self(Arc::new(JanitorState { temp: Some(temp.to_owned()), ..JanitorState::default() }))
    }

    pub(super) async fn create_runtime_dir(&self) -> io::Result<RuntimeDir> {
        self.0.swept.get_or_init(|| self.sweep()).await;
        let mut slot = self.0.process_dir.lock();
        let process_dir = match &*slot {
            Some(process_dir) => process_dir.clone(),
            None => slot.insert(Arc::new(ProcessDir::create(&self.root())?)).clone(),
        };
        let name = format!("rollbook-{:016x}", fastrand::u64(..));
        let path = process_dir.path.join(&name);
        fs::create_dir(&path)?;
        Ok(RuntimeDir {
            name,
            path,
            teardowns: self.0.teardowns.clone(),
            handles: Mutex::new(Some(TeardownHandles { process_dir, launcher: None })),
            closing: CancellationToken::new(),
            closed: CancellationToken::new(),
        })
    }

    fn root(&self) -> PathBuf {
        let temp = self.0.temp.clone().unwrap_or_else(std::env::temp_dir);
        let temp = temp.canonicalize().unwrap_or(temp);
        temp.join(format!("rollbook-{}", rustix::process::geteuid().as_raw()))
    }
}

/// One runtime's folder on the host. Dropping it tears the runtime down, however far it had got.
pub(super) struct RuntimeDir {
    /// Unique on the machine.
    pub name: String,
    pub path: PathBuf,
    /// Cancelled when the teardown starts.
    pub closing: CancellationToken,
    /// Cancelled when the teardown has ended.
    closed: CancellationToken,
    teardowns: TaskTracker,
    handles: Mutex<Option<TeardownHandles>>,
}

/// What a runtime holds until its teardown takes them.
struct TeardownHandles {
    process_dir: Arc<ProcessDir>,
    launcher: Option<tokio::process::Child>,
}

impl RuntimeDir {
    /// The guest program, as a file that can be mounted.
    pub fn guest(&self) -> io::Result<PathBuf> {
        let process_dir = match &*self.handles.lock() {
            Some(handles) => handles.process_dir.clone(),
            None => return Err(io::ErrorKind::NotFound.into()),
        };
        process_dir.guest()
    }

    /// Takes over the program that launched the sandbox, so that the teardown waits for its exit.
    pub fn hold_launcher(&self, launcher: tokio::process::Child) {
        if let Some(handles) = &mut *self.handles.lock() {
            handles.launcher = Some(launcher);
        }
    }

    /// Runs blocking work that [`Janitor::finish`] waits for. It can be called from `drop`.
    pub fn spawn_cleanup(&self, work: impl FnOnce() + Send + 'static) {
        match tokio::runtime::Handle::try_current() {
            Ok(handle) => drop(self.teardowns.spawn_blocking_on(work, &handle)),
            Err(_) => work(),
        }
    }

    /// Starts the teardown.
    pub fn close(&self) {
        self.closing.cancel();
        let Some(TeardownHandles { process_dir, launcher }) = self.handles.lock().take() else {
            return;
        };
        let (path, closed) = (self.path.clone(), self.closed.clone().drop_guard());
        let Ok(handle) = tokio::runtime::Handle::try_current() else {
            return cleanup::remove_runtime(&path);
        };
        let teardown = async move {
            if let Some(mut launcher) = launcher {
                match tokio::time::timeout(LAUNCHER_GRACE, launcher.wait()).await {
                    Ok(Ok(status)) if status.success() => cleanup::forget_container(&path),
                    _ => drop(launcher.kill().await),
                }
            }
            let _ = blocking(move || {
                cleanup::remove_runtime(&path);
                drop(process_dir);
                Ok(())
            })
            .await;
            drop(closed);
        };
        self.teardowns.spawn_on(teardown, &handle);
    }

    pub async fn closed(&self) {
        self.closed.cancelled().await;
    }
}

impl Drop for RuntimeDir {
    fn drop(&mut self) {
        self.close();
    }
}

/// The folder of one rollbook process, which is locked for as long as the process lives.
struct ProcessDir {
    path: PathBuf,
    guest: OnceLock<io::Result<PathBuf>>,
    _lock: File,
}

impl ProcessDir {
    fn create(root: &Path) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(root)?;
        check_private(root)?;
        loop {
            let path = root.join(format!("{:016x}", fastrand::u64(..)));
            fs::create_dir(&path)?;
            // Until it is locked, another process's sweep may take it for a dead run's.
            let locked = File::open(&path).and_then(|file| file.lock().map(|()| file));
            if path.exists() {
                return Ok(Self { path, guest: OnceLock::new(), _lock: locked? });
            }
        }
    }

    fn guest(&self) -> io::Result<PathBuf> {
        let write = || {
            let path = self.path.join(GUEST_FILE);
            fs::write(&path, guest::PROGRAM)?;
            fs::set_permissions(&path, Permissions::from_mode(0o755)).map(|()| path)
        };
        match self.guest.get_or_init(write) {
            Ok(path) => Ok(path.clone()),
            Err(error) => Err(io::Error::other(error.to_string())),
        }
    }
}

const GUEST_FILE: &str = "guest";

impl Drop for ProcessDir {
    fn drop(&mut self) {
        remove_if_empty(&self.path);
    }
}

/// The records in it decide what is killed, so nobody else may be able to write them.
fn check_private(root: &Path) -> io::Result<()> {
    let found = fs::symlink_metadata(root)?;
    let is_ours = found.uid() == rustix::process::geteuid().as_raw();
    if found.is_dir() && is_ours && found.mode() & 0o077 == 0 {
        return Ok(());
    }
    let root = root.display();
    Err(io::Error::other(format!("{root} is not private to you; remove it or set TMPDIR")))
}

fn sweep(root: &Path) {
    let folders = |path: &Path| {
        let entries = fs::read_dir(path).into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).filter(|path| path.is_dir())
    };
    for process_dir in folders(root) {
        if check_private(root).is_err() {
            return;
        }
        if let Ok(lock) = File::open(&process_dir)
            && lock.try_lock().is_ok()
        {
            for runtime_dir in folders(&process_dir) {
                cleanup::remove_runtime(&runtime_dir);
            }
            remove_if_empty(&process_dir);
        }
    }
}

/// A runtime's folder that could not be removed stays, for the next sweep.
fn remove_if_empty(process_dir: &Path) {
    let _ = fs::remove_file(process_dir.join(GUEST_FILE));
    let _ = fs::remove_dir(process_dir);
}
