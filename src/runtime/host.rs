//! Finds programs on the host, and runs short commands there.

use std::ffi::OsStr;
use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use wait_timeout::ChildExt;

/// A container engine whose daemon is stuck never answers.
const TIMEOUT: Duration = Duration::from_secs(60);

pub fn find(name: &str, search_path: &OsStr) -> io::Result<PathBuf> {
    which::which_in(name, Some(search_path), ".")
        .map_err(|_| io::Error::other(format!("`{name}` is not on PATH")))
}

/// Blocks, and gives the program's stdout. If it fails, the error is its stderr.
pub fn output(command: &mut Command) -> io::Result<String> {
    // Files, because a daemon that the program starts may inherit them, and would hold a pipe open.
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let mut child = command.process_group(0).spawn()?;
    // The wait relies on SIGCHLD, which whoever started rollbook may have blocked.
    let Some(status) = child.wait_timeout(TIMEOUT)?.or(child.try_wait()?) else {
        child.kill()?;
        child.wait()?;
        return Err(io::Error::other(format!("no answer in {} s", TIMEOUT.as_secs())));
    };
    let mut file = if status.success() { stdout } else { stderr };
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes).trim().to_owned();
    if status.success() {
        Ok(text)
    } else if text.is_empty() {
        Err(io::Error::other(status.to_string()))
    } else {
        Err(io::Error::other(text))
    }
}
