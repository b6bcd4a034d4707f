//! Tests that need outside programs or data. `.ci/interop` installs them; a test fails if one is
//! missing.
//!
//! The name of a test that reads the folder `ROLLBOOK_SHARED` starts with `shared_`. Without that
//! folder, `.ci/interop` leaves those tests out and lists them.

mod agents;
mod bridge;
mod cluster;
mod confinement;
mod containers;
mod corrections;
mod envs;
mod export;
mod graders;
mod harbor;
mod import;
mod mcp;
mod outage;
mod python;
mod replay;
mod sandbox;
mod sdks;
mod statistics;
mod suite;
mod training;
mod viewer;

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::Value;

fn folder_named_by(variable: &str) -> PathBuf {
    let folder = std::env::var_os(variable);
    folder
        .unwrap_or_else(|| panic!("{variable} is not set; run these tests with .ci/interop"))
        .into()
}

/// A file in the folder of other people's data and tools. Only a test named `shared_*` may call this.
pub fn shared(path: &str) -> PathBuf {
    let path = folder_named_by("ROLLBOOK_SHARED").join(path);
    assert!(path.exists(), "{} is missing", path.display());
    path
}

/// A file in the folder where `.ci/interop` installs programs.
pub fn installed(path: &str) -> PathBuf {
    let path = folder_named_by("ROLLBOOK_INTEROP").join(path);
    assert!(path.exists(), "{} is missing; .ci/interop installs it", path.display());
    path
}

/// A Python that has pyarrow, polars, pandas, DuckDB, SciPy and the providers' SDKs.
pub fn python() -> Command {
    Command::new(installed("python/bin/python"))
}

/// The stdout of a program that must succeed.
pub fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}:\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The server that replays four real models' solutions to GSM8K, and counts calls.
pub struct Gsm8kServer {
    process: Child,
    port: u16,
}

impl Gsm8kServer {
    pub fn start() -> Self {
        let mut process = Command::new("node")
            .arg(shared("tools/model-server.mjs"))
            .arg("--solutions")
            .arg(shared("data/gsm8k/solutions.jsonl"))
            .stdout(Stdio::piped())
            .spawn()
            .expect("node is installed");
        let mut port = String::new();
        BufReader::new(process.stdout.take().unwrap()).read_line(&mut port).unwrap();
        Self { process, port: port.trim().parse().unwrap() }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/v1", self.port)
    }

    pub fn stats(&self) -> Value {
        let url = format!("http://127.0.0.1:{}/stats", self.port);
        let body = stdout_of(Command::new("curl").args(["-sSf", "--noproxy", "*", &url]));
        serde_json::from_str(&body).unwrap()
    }

    /// A `taskset.toml` for the whole test set.
    pub fn taskset() -> String {
        format!(
            r#"name = "gsm8k"
data.path = {:?}
task.prompt = "{{{{ question }}}}"
task.answer = "{{{{ answer | split('####') | last | trim }}}}"
task.rewards.correct.type = "numeric"
"#,
            shared("data/gsm8k/test.jsonl")
        )
    }
}

impl Drop for Gsm8kServer {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
