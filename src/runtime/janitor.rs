//! Removes what runtimes leave behind.
//!
//! A process keeps a locked folder, with a [`Site`] in it for each runtime. A site records what was
//! started before it is started. The kernel drops the lock however the process ends, so any folder
//! that can be locked is a dead run's, and its records say what to remove.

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
use uuid::Uuid;

use super::tasks::blocking;
use super::{cleanup, guest};

/// How long a sandbox's launcher has to exit once the sandbox is cut off, before it is killed.
const LAUNCHER_GRACE: Duration = Duration::from_secs(10);

/// One per process. It touches nothing until a runtime starts or it is asked to sweep.
#[derive(Clone, Default)]
pub struct Janitor(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// Stands in for the system's temporary folder.
    temp: Option<PathBuf>,
    home: Mutex<Option<Arc<Home>>>,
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
        self.0.home.lock().take();
    }

    #[cfg(test)]
    pub(super) fn within(temp: &Path) -> Self {
        Self(Arc::new(Shared { temp: Some(temp.to_owned()), ..Shared::default() }))
    }

    pub(super) async fn site(&self) -> io::Result<Site> {
        self.0.swept.get_or_init(|| self.sweep()).await;
        let mut slot = self.0.home.lock();
        let home = match &*slot {
            Some(home) => home.clone(),
            None => slot.insert(Arc::new(Home::create(&self.root())?)).clone(),
        };
        let name = format!("rollbook-{:016x}", Uuid::new_v4().as_u64_pair().1);
        let dir = home.dir.join(&name);
        fs::create_dir(&dir)?;
        Ok(Site {
            name,
            dir,
            teardowns: self.0.teardowns.clone(),
            held: Mutex::new(Some(Held { home, launcher: None })),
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
pub(super) struct Site {
    /// Unique on the machine.
    pub name: String,
    pub dir: PathBuf,
    pub closing: CancellationToken,
    closed: CancellationToken,
    teardowns: TaskTracker,
    held: Mutex<Option<Held>>,
}

struct Held {
    home: Arc<Home>,
    launcher: Option<tokio::process::Child>,
}

impl Site {
    /// The guest program, as a file that can be mounted.
    pub fn guest(&self) -> io::Result<PathBuf> {
        let home = self.held.lock().as_ref().map(|held| held.home.clone());
        home.ok_or(io::ErrorKind::NotFound)?.guest()
    }

    /// Takes charge of the program that holds a sandbox open, and exits with it.
    pub fn keep(&self, launcher: tokio::process::Child) {
        if let Some(held) = &mut *self.held.lock() {
            held.launcher = Some(launcher);
        }
    }

    /// Runs blocking work that [`Janitor::finish`] waits for. It can be called from `drop`.
    pub fn chore(&self, work: impl FnOnce() + Send + 'static) {
        match tokio::runtime::Handle::try_current() {
            Ok(handle) => drop(self.teardowns.spawn_blocking_on(work, &handle)),
            Err(_) => work(),
        }
    }

    /// Starts the teardown.
    pub fn close(&self) {
        self.closing.cancel();
        let Some(Held { home, launcher }) = self.held.lock().take() else { return };
        let (dir, closed) = (self.dir.clone(), self.closed.clone().drop_guard());
        let Ok(handle) = tokio::runtime::Handle::try_current() else {
            return cleanup::remove_runtime(&dir);
        };
        let teardown = async move {
            if let Some(mut launcher) = launcher {
                match tokio::time::timeout(LAUNCHER_GRACE, launcher.wait()).await {
                    Ok(Ok(status)) if status.success() => cleanup::forget_container(&dir),
                    _ => drop(launcher.kill().await),
                }
            }
            let _ = blocking(move || {
                cleanup::remove_runtime(&dir);
                drop(home);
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

impl Drop for Site {
    fn drop(&mut self) {
        self.close();
    }
}

struct Home {
    dir: PathBuf,
    guest: OnceLock<Result<PathBuf, String>>,
    _lock: File,
}

impl Home {
    fn create(root: &Path) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(root)?;
        check_private(root)?;
        loop {
            let dir = root.join(format!("{:016x}", Uuid::new_v4().as_u64_pair().1));
            fs::create_dir(&dir)?;
            // Until it is locked, another process's sweep may take it for a dead run's.
            let locked = File::open(&dir).and_then(|file| file.lock().map(|()| file));
            if dir.exists() {
                return Ok(Self { dir, guest: OnceLock::new(), _lock: locked? });
            }
        }
    }

    fn guest(&self) -> io::Result<PathBuf> {
        let write = || {
            let path = self.dir.join(GUEST);
            fs::write(&path, guest::PROGRAM)?;
            fs::set_permissions(&path, Permissions::from_mode(0o755)).map(|()| path)
        };
        let written = self.guest.get_or_init(|| write().map_err(|error| error.to_string()));
        written.clone().map_err(io::Error::other)
    }
}

const GUEST: &str = "guest";

impl Drop for Home {
    fn drop(&mut self) {
        remove_if_clear(&self.dir);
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
    let folders = |dir: &Path| {
        let entries = fs::read_dir(dir).into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).filter(|path| path.is_dir())
    };
    for home in folders(root).take_while(|_| check_private(root).is_ok()) {
        if let Ok(lock) = File::open(&home)
            && lock.try_lock().is_ok()
        {
            folders(&home).for_each(|site| cleanup::remove_runtime(&site));
            remove_if_clear(&home);
        }
    }
}

/// A site that could not be cleared stays, for the next sweep.
fn remove_if_clear(home: &Path) {
    let _ = fs::remove_file(home.join(GUEST));
    let _ = fs::remove_dir(home);
}
