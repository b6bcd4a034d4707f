//! The official SDKs through interception, and the three dialects against a real model server.

use std::process::Command;

use serde_json::json;

use super::{installed, shared};
use crate::support::{Project, Running, wait_until};

const LLAMA_PORT: &str = "18082";

/// What the SDKs saw is what was recorded, and each conversation is one branch.
fn record_the_sdks(flags: &str) {
    let project = Project::new();
    project.write("sdks.py", include_str!("sdks.py"));
    let python = installed("python/bin/python");
    let seen = project.run(format!("record {flags} -- {python:?} sdks.py")).ok().json();

    let texts = project.rows("SELECT content FROM messages WHERE sampled ORDER BY idx");
    let counts = project.rows("SELECT input_tokens, output_tokens FROM calls ORDER BY seq");
    let recorded = (0..12).map(|at| json!([texts[at][0], counts[at][0], counts[at][1]]));
    assert_eq!(seen, recorded.collect::<serde_json::Value>());
    assert_eq!(project.rows("SELECT count(*), count(parent) FROM messages"), json!([[24, 18]]));
}

#[test]
fn the_sdks_accept_the_replies_that_rollbook_writes() {
    record_the_sdks("-m sim/echo");
}

#[test]
fn shared_every_dialect_works_against_llama_cpp() {
    let mut server =
        Running::start(Command::new(shared("tools/local-model/serve")).arg(LLAMA_PORT));
    let origin = format!("http://127.0.0.1:{LLAMA_PORT}");
    wait_until("llama.cpp is ready", || {
        assert!(!server.has_ended(), "llama.cpp did not start on port {LLAMA_PORT}");
        let health = ["-sf", "--noproxy", "*", &format!("{origin}/health")];
        Command::new("curl").args(health).output().unwrap().status.success()
    });
    let flags =
        format!("-m smol --base-url {origin}/v1 --sampling.max-tokens 6 --sampling.temperature 0");
    record_the_sdks(&flags);

    for dialect in ["chat", "responses", "messages"] {
        for stream in [false, true] {
            let project = Project::with_sums(1);
            let client = format!("--client.dialect {dialect} --client.stream {stream}");
            project.run(format!("eval sums.jsonl {flags} {client}")).ok();
            let counted = "SELECT input_tokens > 10 AND output_tokens BETWEEN 1 AND 6 FROM calls";
            assert_eq!(project.rows(counted), json!([[1]]), "{client}");
        }
    }
}
