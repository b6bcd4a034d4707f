//! Finds and ends process trees through `/proc`. Where there is none, it finds nothing.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::time::Duration;

/// How often a tree is searched again for new members, and for members that have yet to die.
const ROUNDS: usize = 500;

#[derive(Debug, Clone, Copy)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    pub group: i32,
    pub threads: u64,
    /// In clock ticks since boot. Ids are reused, but no two processes share an id and this.
    pub started: u64,
    pub is_zombie: bool,
}

#[derive(Debug, Clone, Copy)]
pub enum Signal {
    Stop,
    Kill,
}

impl Process {
    pub fn find(pid: i32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The name comes first, in brackets, and may hold anything.
        let after_name = stat.rsplit(|&byte| byte == b')').next()?;
        let fields: Vec<_> = str::from_utf8(after_name).ok()?.split_whitespace().collect();
        Some(Self {
            pid,
            parent: fields.get(1)?.parse().ok()?,
            group: fields.get(2)?.parse().ok()?,
            threads: fields.get(17)?.parse().ok()?,
            started: fields.get(19)?.parse().ok()?,
            is_zombie: fields[0] == "Z",
        })
    }

    fn is_running(&self) -> bool {
        let is_alive = |now: Self| !now.is_zombie || now.threads > 1;
        Self::find(self.pid).is_some_and(|now| now.started == self.started && is_alive(now))
    }
}

pub fn all() -> Vec<Process> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Process::find(entry.file_name().to_str()?.parse().ok()?)).collect()
}

/// The roots, with their children and the groups that they lead, and so on down.
pub fn with_descendants(all: &[Process], is_root: impl Fn(&Process) -> bool) -> Vec<Process> {
    let mut children_and_members = HashMap::<i32, Vec<Process>>::new();
    for process in all {
        children_and_members.entry(process.parent).or_default().push(*process);
        children_and_members.entry(process.group).or_default().push(*process);
    }
    let mut waiting: Vec<_> = all.iter().copied().filter(is_root).collect();
    let (mut seen, mut members) = (HashSet::new(), Vec::new());
    while let Some(process) = waiting.pop() {
        if seen.insert(process.pid) {
            waiting.extend(children_and_members.remove(&process.pid).unwrap_or_default());
            members.push(process);
        }
    }
    members
}

/// Kills the roots and their descendants, and waits until they are dead. All are stopped first:
/// otherwise each death would orphan children, and let a fork loop start another process.
pub fn kill(is_root: impl Fn(&Process) -> bool, send: impl Fn(i32, Signal)) {
    let mut stopped = HashMap::new();
    for _ in 0..ROUNDS {
        let before = stopped.len();
        for member in
            with_descendants(&all(), |found| stopped.contains_key(&found.pid) || is_root(found))
        {
            if stopped.insert(member.pid, member).is_none() {
                send(member.pid, Signal::Stop);
            }
        }
        if stopped.len() == before {
            break;
        }
    }
    for &pid in stopped.keys() {
        send(pid, Signal::Kill);
    }
    for _ in 0..ROUNDS {
        stopped.retain(|_, member| member.is_running());
        if stopped.is_empty() {
            break;
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}
