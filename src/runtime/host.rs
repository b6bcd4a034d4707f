//! Finds the host's programs and asks them short questions.

use std::ffi::OsStr;
use std::io::{self, Read, Seek};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// A container engine whose daemon is stuck never answers.
const PATIENCE: Duration = Duration::from_secs(60);

/// The program that a shell in `dir` would run for `name`.
pub fn find(name: &str, path: &OsStr, dir: &Path) -> Option<PathBuf> {
    let is_program =
        |found: std::fs::Metadata| found.is_file() && found.permissions().mode() & 0o111 != 0;
    let mut candidates = std::env::split_paths(path).map(|folder| dir.join(folder).join(name));
    candidates.find(|candidate| candidate.metadata().is_ok_and(is_program))
}

/// Blocks, and gives the program's stdout. If it fails, the error is its stderr.
pub fn output(command: &mut Command) -> io::Result<String> {
    // A daemon that the program starts may inherit these, and would hold a pipe open.
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let (mut child, started) = (command.process_group(0).spawn()?, Instant::now());
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        if started.elapsed() > PATIENCE {
            child.kill()?;
            child.wait()?;
            return Err(io::Error::other(format!("no answer in {} s", PATIENCE.as_secs())));
        }
        std::thread::sleep(Duration::from_millis(2));
    };
    let (mut file, mut bytes) = (if status.success() { stdout } else { stderr }, Vec::new());
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    match String::from_utf8_lossy(&bytes).trim().to_owned() {
        text if status.success() => Ok(text),
        text if text.is_empty() => Err(io::Error::other(status.to_string())),
        text => Err(io::Error::other(text)),
    }
}
