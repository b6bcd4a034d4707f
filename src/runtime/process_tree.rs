//! Finds and kills the processes that the `subprocess` runtime started.
//!
//! No namespace holds them together, so they are found in three ways: by descent and process group,
//! by a variable that they inherit, and by a file of process ids.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use rustix::process::{self as os, Pid};

use super::guest::processes::{self, Process, Signal};

/// Set for every command, to `RUNTIME/NUMBER/`. Its descendants inherit it.
pub const MARKER_VARIABLE: &str = "ROLLBOOK_COMMAND";
const PID_FILE: &str = "processes";

/// A running command and everything that it started.
pub struct ProcessTree {
    /// It is not reaped while it is held, so its id cannot pass to another process.
    pub child: tokio::process::Child,
    pub pid: Pid,
    /// The command's value of [`MARKER_VARIABLE`].
    pub marker: String,
}

impl ProcessTree {
    pub fn kill(mut self) {
        let _ = os::kill_process_group(self.pid, os::Signal::STOP);
        if let Some(first) = Process::find(self.pid.as_raw_pid()) {
            kill(&HashSet::from([(first.pid, first.started)]), &self.marker);
        }
        let _ = os::kill_process_group(self.pid, os::Signal::KILL);
        let _ = self.child.try_wait();
    }
}

/// Lists a runtime's processes on disk, so that they can be killed even after rollbook was.
pub struct PidFile(File);

impl PidFile {
    pub fn create(runtime_dir: &Path) -> io::Result<Self> {
        File::options().create(true).append(true).open(runtime_dir.join(PID_FILE)).map(Self)
    }

    pub fn record(&self, processes: impl IntoIterator<Item = Process>) {
        for Process { pid, started, .. } in processes {
            let _ = (&self.0).write_all(format!("{pid} {started}\n").as_bytes());
        }
    }
}

/// Kills everything that a runtime started. Does nothing if its folder has no [`PidFile`].
pub fn kill_recorded(runtime_dir: &Path) {
    let Ok(recorded) = fs::read_to_string(runtime_dir.join(PID_FILE)) else { return };
    let entry = |line: &str| {
        let (pid, started) = line.split_once(' ')?;
        Some((pid.parse().ok()?, started.parse().ok()?))
    };
    let name = runtime_dir.file_name().unwrap_or_default().to_string_lossy();
    kill(&recorded.lines().filter_map(entry).collect(), &format!("{name}/"));
}

/// Kills the `known` processes (each an id and a start time), those whose marker starts with
/// `marker`, and the descendants of both.
fn kill(known: &HashSet<(i32, u64)>, marker: &str) {
    let since = known.iter().map(|(_, started)| *started).min().unwrap_or(0);
    let prefix = format!("{MARKER_VARIABLE}={marker}");
    let is_marked = |pid| {
        let environ = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        environ.split(|&byte| byte == 0).any(|variable| variable.starts_with(prefix.as_bytes()))
    };
    let is_root = |it: &Process| {
        known.contains(&(it.pid, it.started)) || (it.started >= since && is_marked(it.pid))
    };
    processes::kill(is_root, |pid, signal| {
        let signal = match signal {
            Signal::Stop => os::Signal::STOP,
            Signal::Kill => os::Signal::KILL,
        };
        if let Some(pid) = Pid::from_raw(pid)
            && pid != os::getpid()
        {
            let _ = os::kill_process(pid, signal);
        }
    });
}
