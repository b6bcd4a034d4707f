//! Child processes that cannot outlive rollbook.

use std::io;
use std::process::Stdio;

use tokio::process::{Child, Command};

/// Dropping this kills the process and all else in its group. So does the end of rollbook, even by
/// `kill -9`.
///
/// A shell leads the group, and kills it when a pipe that only rollbook holds is closed. The child
/// cannot be trusted to notice that itself: it may be busy in a C extension. A terminal's Ctrl-C
/// does not reach the group.
pub struct ProcessGroup {
    _guard: Child,
}

impl ProcessGroup {
    pub fn spawn(command: &mut Command) -> io::Result<(Child, Self)> {
        let guard = Command::new("/bin/sh")
            .args(["-c", "trap '' HUP INT TERM; read _; kill -s KILL 0"])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let group = guard.id().and_then(|id| i32::try_from(id).ok());
        let group = group.ok_or_else(|| io::Error::other("/bin/sh exited at once"))?;
        let child = command.process_group(group).kill_on_drop(true).spawn()?;
        Ok((child, Self { _guard: guard }))
    }
}
