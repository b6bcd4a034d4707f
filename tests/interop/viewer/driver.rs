//! Runs a scenario: a script in this folder that imports `driver.mjs`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use crate::interop::installed;
use crate::support::Viewer;

/// Plays `SCENARIO.mjs` against `viewer`, and fails if it throws or Chromium finds a problem.
pub fn browse(scenario: &str, viewer: &Viewer, args: &[&str]) {
    browse_with_cues(scenario, &viewer.url, args, |cue| panic!("nobody expects the cue {cue:?}"));
}

/// As [`browse`]. The scenario's `await cue("words")` ends once `on_cue("words")` has returned.
pub fn browse_with_cues(scenario: &str, url: &str, args: &[&str], mut on_cue: impl FnMut(&str)) {
    let script = format!("{}/tests/interop/viewer/{scenario}.mjs", env!("CARGO_MANIFEST_DIR"));
    let mut node = Command::new("node");
    node.arg(script).arg(installed("node")).arg(url).args(args);
    let mut node = node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut replies, mut printed) = (node.stdin.take().unwrap(), Vec::new());
    for line in BufReader::new(node.stdout.take().unwrap()).lines().map(Result::unwrap) {
        if let Some(cue) = line.strip_prefix("cue: ") {
            on_cue(cue);
            writeln!(replies).unwrap();
        } else {
            printed.push(line);
        }
    }
    let status = node.wait().unwrap();
    assert!(status.success() && printed == ["no problems"], "{scenario}:\n{}", printed.join("\n"));
}
