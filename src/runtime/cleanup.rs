//! Removes what one runtime left on the host: its processes, its container and its folder.
//!
//! It goes only by the records in that folder, so it works for the runtimes of a killed run too.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use super::guest::tar;
use super::{host, process_tree};

/// Holds the path of the engine that may have a container named after the runtime's folder.
const CONTAINER_RECORD: &str = "container";

/// Blocks. What cannot be removed stays, with a warning, for the next sweep.
pub fn remove_runtime(runtime_dir: &Path) {
    process_tree::kill_recorded(runtime_dir);
    let name = runtime_dir.file_name().unwrap_or_default();
    match remove_container(runtime_dir).and_then(|()| remove_tree(runtime_dir)) {
        Ok(()) => tracing::debug!(runtime = %name.display(), "runtime stopped"),
        Err(error) => tracing::warn!("cannot clean up {}: {error}", runtime_dir.display()),
    }
}

/// Call this before the container starts, so that no crash can leave it unrecorded.
pub fn record_container(runtime_dir: &Path, engine: &Path) -> io::Result<()> {
    fs::write(runtime_dir.join(CONTAINER_RECORD), engine.as_os_str().as_encoded_bytes())
}

/// Notes that the container is gone: `--rm` removes it when the launcher exits normally.
pub fn forget_container(runtime_dir: &Path) {
    let _ = fs::remove_file(runtime_dir.join(CONTAINER_RECORD));
}

fn remove_container(runtime_dir: &Path) -> io::Result<()> {
    let Ok(engine) = fs::read(runtime_dir.join(CONTAINER_RECORD)) else { return Ok(()) };
    let name = runtime_dir.file_name().unwrap_or_default();
    let mut remove = Command::new(tar::path_of(&engine));
    remove.args(["rm", "--force", "--volumes"]).arg(name);
    let Err(error) = host::output(&mut remove) else { return Ok(()) };
    let reason = error.to_string().to_lowercase();
    let is_gone = error.kind() == io::ErrorKind::NotFound
        || reason.contains("no such container")
        || reason.contains("already in progress");
    if is_gone { Ok(()) } else { Err(error) }
}

/// Some tools leave folders that even their owner cannot write to.
fn remove_tree(dir: &Path) -> io::Result<()> {
    if fs::remove_dir_all(dir).is_ok() || !dir.exists() {
        return Ok(());
    }
    let mut waiting = vec![dir.to_owned()];
    while let Some(folder) = waiting.pop() {
        fs::set_permissions(&folder, Permissions::from_mode(0o700))?;
        let entries = fs::read_dir(folder)?.flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        waiting.extend(folders.map(|entry| entry.path()));
    }
    fs::remove_dir_all(dir)
}
