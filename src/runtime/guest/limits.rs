//! Enforces a sandbox's limits by killing only the largest command or process.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};

use crate::processes::{self, Process, Signal};
use crate::sys;

pub struct Limits {
    /// In bytes.
    pub memory: Option<u64>,
    /// Threads count too, as they do for the kernel.
    pub processes: Option<u64>,
}

impl Limits {
    pub fn enforce(&self) {
        let all = processes::all();
        if let Some(limit) = self.processes
            && threads(&all) > limit
        {
            kill_largest_command(&all, limit);
        } else if let Some(limit) = self.memory {
            kill_largest_processes(&all, limit);
        }
    }
}

fn kill_largest_command(all: &[Process], limit: u64) {
    let supervisors = all.iter().filter(|process| process.parent == 1);
    let size = |pid| threads(&processes::with_descendants(all, |process| process.parent == pid));
    let Some(supervisor) = supervisors.max_by_key(|process| size(process.pid)) else { return };
    let is_root = |process: &Process| process.parent == supervisor.pid;
    if let Some(first) = all.iter().find(|process| is_root(process) && !process.is_zombie) {
        report_kill(first.pid, &format!("the sandbox's limit of {limit} processes"));
    }
    processes::kill(is_root, sys::signal);
}

fn kill_largest_processes(all: &[Process], limit: u64) {
    let resident = |pid| bytes(pid, "status", ["RssAnon:", "RssShmem:"]).unwrap_or(0);
    if all.iter().map(|process| resident(process.pid)).sum::<u64>() <= limit {
        return;
    }
    // That sum is quick, but counts a page once for each process that shares it.
    let share = |pid| bytes(pid, "smaps_rollup", ["Pss_Anon:", "Pss_Shmem:"]);
    let size = |pid| (share(pid).unwrap_or_else(|| resident(pid)), pid);
    let mut sizes: Vec<_> = all.iter().map(|process| size(process.pid)).collect();
    sizes.sort_unstable();
    let mut total = 0;
    for (size, pid) in sizes {
        total += size;
        if total > limit {
            report_kill(pid, &format!("the sandbox's memory limit of {} MB", limit >> 20));
            sys::signal(pid, Signal::Kill);
        }
    }
}

fn threads(processes: &[Process]) -> u64 {
    processes.iter().map(|process| process.threads).sum()
}

fn bytes(pid: i32, file: &str, keys: [&str; 2]) -> Option<u64> {
    let text = fs::read(format!("/proc/{pid}/{file}")).ok()?;
    let text = String::from_utf8_lossy(&text);
    let kilobytes = |key: &str| {
        let line = text.lines().find_map(|line| line.strip_prefix(key))?;
        line.split_whitespace().next()?.parse::<u64>().ok()
    };
    Some((kilobytes(keys[0])? + kilobytes(keys[1])?) << 10)
}

/// Says why on the process's stderr, where whoever ran it will look.
fn report_kill(pid: i32, limit: &str) {
    let path = format!("/proc/{pid}/fd/2");
    if fs::metadata(&path).is_ok_and(|stderr| stderr.file_type().is_fifo())
        && let Ok(mut stderr) = File::options().write(true).custom_flags(sys::O_NONBLOCK).open(path)
    {
        let _ = stderr.write_all(format!("killed: over {limit}\n").as_bytes());
    }
}
