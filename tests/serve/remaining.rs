//! What a page says of the episodes that a run lacks, and the commands that it offers.

use std::path::Path;
use std::process::Command;

use regex::Regex;

use crate::support::{MockModel, Project, Reply, Running, Viewer, wait_until};

/// Pastes the page's first command into a shell that is somewhere else.
fn paste_command_of(page: &str) {
    let offered = Regex::new(r#"class="command"><code>([^<]*)"#).unwrap();
    let command = offered.captures(page).unwrap_or_else(|| panic!("{page}"))[1].to_owned();
    let command = command.replace("&#39;", "'").replace("&#34;", "\"").replace("&#38;", "&");
    let elsewhere = Project::new();
    let programs = Path::new(env!("CARGO_BIN_EXE_rollbook")).parent().unwrap();
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &command]).current_dir(elsewhere.path(""));
    shell.env_clear().env("HOME", elsewhere.path("")).env("PATH", programs);
    Running::start(&mut shell).wait().ok();
}

#[test]
fn episodes_that_wait_for_their_first_reply_are_counted() {
    let model = MockModel::start(|_| Reply::never());
    let project = Project::with_sums(40);
    let eval = project.spawn(format!("eval sums.jsonl --name live -c 25 {}", model.flags()));
    model.wait_for(25);
    let viewer = Viewer::start(&project, "");
    let counted = r#"In progress <span class="dim">25 episodes"#;
    wait_until("all are counted", || viewer.page("/runs/live").contains(counted));
    eval.kill();
    assert!(!viewer.page("/runs/live").contains("25 episodes"));
}

#[test]
fn the_first_command_and_resume_work_in_any_folder() {
    let project = Project::with_sums(1);
    let db = "--db 'my evals.db'";
    let viewer = Viewer::start(&project, db);
    paste_command_of(&viewer.page("/"));
    assert_eq!(viewer.get("/api/runs/last").json()["status"], "finished");

    let model = MockModel::start(|request| match request.number {
        0 => Reply::error(400, "no such thing"),
        _ => request.solved(),
    });
    project
        .run(format!(r#"eval sums.jsonl --name "it's $5 & up" {db} {}"#, model.flags()))
        .exits(3);
    paste_command_of(&viewer.page("/runs/last"));
    assert_eq!(viewer.get("/api/runs/last").json()["status"], "finished");
}

#[test]
fn a_run_that_lacks_a_shard_is_offered_merge() {
    let project = Project::new();
    for shard in 0..2 {
        project.run(format!("eval arithmetic -m sim/demo -n 8 --name all --shard {shard}/2")).ok();
    }
    project.run("merge rollbook.0-of-2.db").ok();
    let viewer = Viewer::start(&project, "");
    let page = viewer.page("/runs/all");
    assert!(page.contains("shard 1 of 2") && !page.contains("rollbook resume"), "{page}");
    paste_command_of(&page);
    assert_eq!(viewer.get("/api/runs/all").json()["status"], "finished");
}
