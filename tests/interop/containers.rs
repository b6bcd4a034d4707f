//! Podman and Docker in a folder of a test's own, until it is dropped.

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::stdout_of;

pub struct Engines(TempDir);

impl Engines {
    pub fn start() -> Self {
        let engines = Self(TempDir::new_in("/tmp").unwrap());
        stdout_of(&mut engines.script("up"));
        engines
    }

    pub fn bin(&self) -> PathBuf {
        self.0.path().join("bin")
    }

    /// A `PATH` that finds these engines first.
    pub fn path(&self) -> String {
        format!("{}:{}", self.bin().display(), std::env::var("PATH").unwrap())
    }

    fn script(&self, verb: &str) -> Command {
        let mut script = Command::new("sh");
        script.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop/containers.sh"));
        script.arg(verb).arg(self.0.path());
        script
    }
}

impl Drop for Engines {
    fn drop(&mut self) {
        let _ = self.script("down").output();
    }
}
