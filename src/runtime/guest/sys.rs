//! The system calls that the standard library lacks. The guest has no other unsafe code.

use std::ffi::{c_int, c_short, c_ulong};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::processes::Signal;

pub const READABLE: c_short = 0x1;
pub const WRITABLE: c_short = 0x4;
pub const HUNG_UP: c_short = 0x2000;
pub const O_NONBLOCK: c_int = 0o4000;

const O_CLOEXEC: c_int = 0o2000000;
const F_SETFL: c_int = 4;
const SIGKILL: c_int = 9;
const SIGCONT: c_int = 18;
const SIGSTOP: c_int = 19;
const SIG_SETMASK: c_int = 2;
const WNOHANG: c_int = 1;
const WUNTRACED: c_int = 2;
const RLIMIT_CORE: c_int = 4;
const RLIMIT_NPROC: c_int = 6;
const PR_SET_DUMPABLE: c_int = 4;
const PR_SET_CHILD_SUBREAPER: c_int = 36;

type Signals = [u64; 16];

mod c {
    use super::{PollFd, Signals, c_int, c_ulong};

    unsafe extern "C" {
        pub fn fork() -> c_int;
        pub fn poll(fds: *mut PollFd, count: c_ulong, timeout_ms: c_int) -> c_int;
        pub fn waitpid(pid: c_int, status: *mut c_int, options: c_int) -> c_int;
        pub fn sigprocmask(how: c_int, set: *const Signals, old: *mut Signals) -> c_int;
        pub fn signalfd(fd: c_int, set: *const Signals, flags: c_int) -> c_int;
        pub fn setrlimit(resource: c_int, limits: *const [c_ulong; 2]) -> c_int;
        pub fn setgroups(count: usize, groups: *const u32) -> c_int;
        pub fn prctl(option: c_int, ...) -> c_int;
        pub fn fcntl(fd: c_int, command: c_int, ...) -> c_int;
        pub safe fn kill(pid: c_int, signal: c_int) -> c_int;
        pub safe fn setsid() -> c_int;
        pub safe fn setgid(gid: u32) -> c_int;
        pub safe fn setuid(uid: u32) -> c_int;
    }
}

/// C's `struct pollfd`.
#[repr(C)]
pub struct PollFd {
    fd: c_int,
    wanted: c_short,
    pub seen: c_short,
}

impl PollFd {
    pub fn new(file: Option<&impl AsRawFd>, wanted: c_short) -> Self {
        Self { fd: file.map_or(-1, AsRawFd::as_raw_fd), wanted, seen: 0 }
    }

    pub fn is_ready(&self) -> bool {
        self.seen != 0
    }
}

pub fn poll(fds: &mut [PollFd], timeout_ms: Option<c_int>) {
    // SAFETY: the pointer and the count describe one slice.
    unsafe { c::poll(fds.as_mut_ptr(), fds.len() as c_ulong, timeout_ms.unwrap_or(-1)) };
}

/// The child's id, or `None` in the child.
pub fn fork() -> io::Result<Option<i32>> {
    // SAFETY: only the first process forks, and it never starts a thread.
    check(unsafe { c::fork() }).map(|pid| (pid != 0).then_some(pid))
}

pub enum Reaped {
    Exited { pid: i32, status: i32 },
    NoneYet,
    NoChildren,
}

pub fn reap() -> Reaped {
    wait(WNOHANG)
}

/// As [`reap`], and resumes any child that something has stopped.
pub fn reap_and_resume() -> Reaped {
    loop {
        match wait(WNOHANG | WUNTRACED) {
            Reaped::Exited { pid, status } if status & 0xff == 0x7f => c::kill(pid, SIGCONT),
            other => return other,
        };
    }
}

fn wait(options: c_int) -> Reaped {
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    match unsafe { c::waitpid(-1, &mut status, options) } {
        0 => Reaped::NoneYet,
        ..0 => Reaped::NoChildren,
        pid => Reaped::Exited { pid, status },
    }
}

/// A negative id names a group.
pub fn signal(pid: i32, signal: Signal) {
    c::kill(pid, if matches!(signal, Signal::Stop) { SIGSTOP } else { SIGKILL });
}

/// Blocks every signal, so that a command's `pkill` spares the guest. The file is readable while
/// one is pending, as after a child's exit.
pub fn catch_signals() -> io::Result<File> {
    let all = [u64::MAX; 16];
    // SAFETY: the set outlives both calls, and nothing else owns the new descriptor.
    unsafe {
        check(c::sigprocmask(SIG_SETMASK, &all, std::ptr::null_mut()))?;
        Ok(File::from_raw_fd(check(c::signalfd(-1, &all, O_NONBLOCK | O_CLOEXEC))?))
    }
}

pub fn clear_signals(mut signals: &File) {
    while signals.read(&mut [0; 1024]).is_ok() {}
}

/// Gives the command its own session, the usual signals, no core dumps and a process limit.
pub fn prepare(command: &mut Command, max_processes: Option<u64>) {
    let in_child = move || {
        c::setsid();
        // SAFETY: each pointer is to a value that outlives its call.
        unsafe {
            c::setrlimit(RLIMIT_CORE, &[0; 2]);
            if let Some(limit) = max_processes {
                c::setrlimit(RLIMIT_NPROC, &[limit as c_ulong; 2]);
            }
            check(c::sigprocmask(SIG_SETMASK, &[0; 16], std::ptr::null_mut())).map(drop)
        }
    };
    // SAFETY: the closure makes only system calls, which are safe after a fork.
    unsafe { command.pre_exec(in_child) };
}

pub fn become_user(id: u32) -> io::Result<()> {
    // SAFETY: an empty list is never read.
    check(unsafe { c::setgroups(0, std::ptr::null()) })?;
    check(c::setgid(id))?;
    check(c::setuid(id)).map(drop)
}

/// Keeps commands from tracing this process or opening its descriptors.
pub fn forbid_tracing() {
    // SAFETY: this option takes one integer.
    unsafe { c::prctl(PR_SET_DUMPABLE, 0 as c_ulong) };
}

/// Makes this process the parent of any descendant whose own parent exits.
pub fn adopt_orphans() {
    // SAFETY: this option takes one integer.
    unsafe { c::prctl(PR_SET_CHILD_SUBREAPER, 1 as c_ulong) };
}

pub fn set_nonblocking(file: &File) {
    // SAFETY: this command takes one integer.
    unsafe { c::fcntl(file.as_raw_fd(), F_SETFL, O_NONBLOCK) };
}

fn check(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
