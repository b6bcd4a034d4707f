//! The file itself: who may open it, who shares it, and what it keeps.

mod copies;
mod crowd;
mod erase;
mod long_text;
mod moves;
mod readers;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::{MockModel, Project, Request, Viewer};

const EVAL: &str = "eval sums.jsonl -m sim/echo";

fn set_mode(project: &Project, name: &str, mode: u32) {
    fs::set_permissions(project.path(name), Permissions::from_mode(mode)).unwrap();
}

fn mode_of(project: &Project, name: &str) -> u32 {
    project.path(name).metadata().unwrap().permissions().mode() & 0o777
}

/// The number that `rollbook sql` gives for `SELECT count(*) FROM {rows}`.
#[track_caller]
fn count(project: &Project, db: &str, rows: &str) -> Value {
    let counted = project.run(format!("sql --db {db} --json \"SELECT count(*) n FROM {rows}\""));
    counted.ok().json()[0]["n"].clone()
}

/// An episode in the format of verifiers.
fn episode(id: &str) -> String {
    let task = json!({"type": "Task", "data": {"idx": 0, "prompt": "Go."}});
    let node =
        json!({"parent": null, "sampled": false, "message": {"role": "user", "content": id}});
    let trace = json!({"id": format!("trace-{id}"), "task": task, "ok": true, "is_completed": true,
                       "nodes": [node]});
    json!({"id": id, "ok": true, "task": task, "traces": [trace]}).to_string()
}

/// Posts an episode to a server whose token is `secret`, and returns the status.
fn post(server: &Viewer, run: &str, id: &str) -> u16 {
    let line = format!("POST /api/runs/{run}/episodes");
    server.send(&line, &["Authorization: Bearer secret"], &episode(id)).status
}

fn folder(project: &Project) -> Vec<(std::ffi::OsString, Vec<u8>)> {
    let entries = fs::read_dir(project.path(".")).unwrap().map(Result::unwrap);
    let mut files: Vec<_> =
        entries.map(|file| (file.file_name(), fs::read(file.path()).unwrap_or_default())).collect();
    files.sort();
    files
}

fn execute(project: &Project, file: &str, sql: &str) {
    rusqlite::Connection::open(project.path(file)).unwrap().execute_batch(sql).unwrap();
}

#[test]
fn files_that_are_foreign_or_newer_are_refused_untouched() {
    let project = Project::with_sums(1);
    project.write(
        "notes.db",
        "These are somebody's notes, and long enough to have a header.\n".repeat(9),
    );
    execute(&project, "other.db", "PRAGMA journal_mode = WAL; CREATE TABLE runs (x)");
    project.run("eval sums.jsonl -m sim/echo --db newer.db").ok();
    execute(&project, "newer.db", "PRAGMA user_version = 999");
    let before = folder(&project);
    for command in ["eval sums.jsonl -m sim/echo", "resume", "runs"] {
        project.run(format!("{command} --db notes.db")).exits(2).reports("not a rollbook database");
        project.run(format!("{command} --db other.db")).exits(2).reports("not a rollbook database");
        project.run(format!("{command} --db newer.db")).exits(1).reports("newer rollbook");
    }
    assert_eq!(folder(&project), before);
}

#[test]
fn reading_commands_never_create_the_database() {
    let project = Project::new();
    for command in ["runs", "show", "resume"] {
        project.run(command).exits(2).reports("there is no database at rollbook.db");
    }
    assert_eq!(folder(&project), []);
}

#[test]
fn the_flag_beats_the_variable_in_naming_the_database() {
    let project = Project::with_sums(1).env("ROLLBOOK_DB", "from env?.db");
    project.run("eval sums.jsonl -m sim/echo").ok();
    project.run("--db flag.db eval sums.jsonl -m sim/echo").ok();
    let exists = ["from env?.db", "flag.db", "rollbook.db"].map(|name| project.path(name).exists());
    assert_eq!(exists, [true, true, false]);
}

#[test]
fn four_processes_can_create_and_share_one_file() {
    let model = MockModel::start(Request::solved);
    let project = Project::with_sums(50);
    let eval =
        |name| project.spawn(format!("eval sums.jsonl {} -c 4 --name {name}", model.flags()));
    for running in ["a", "b", "c", "d"].map(eval) {
        running.wait().ok();
    }
    let totals = project.rows("SELECT run, sum(reward) FROM episodes GROUP BY 1");
    assert_eq!(totals, json!([["a", 50.0], ["b", 50.0], ["c", 50.0], ["d", 50.0]]));
    assert_eq!(project.rows("PRAGMA foreign_key_check"), json!([]));
}

#[test]
fn a_prompt_that_rollouts_share_is_stored_once() {
    let model = MockModel::start(Request::solved);
    let project = Project::with_sums(5);
    project.write("system.txt", "Be brief.");
    project
        .run(format!(
            "eval sums.jsonl {} -r 4 --env.taskset.system-prompt system.txt",
            model.flags()
        ))
        .ok();
    assert_eq!(project.value("SELECT count(*) FROM messages"), 20 * 3);
    assert_eq!(project.value("SELECT count(*) FROM message"), 1 + 5 + 20);
}

#[test]
fn a_truncated_file_is_reported_with_a_next_step() {
    let project = Project::with_sums(200);
    project.run("eval sums.jsonl -m sim/echo").ok();
    let whole = fs::read(project.path("rollbook.db")).unwrap();
    project.write("rollbook.db", &whole[..whole.len() / 2]);
    for command in ["show", "resume", "eval sums.jsonl -m sim/echo"] {
        project.run(command).exits(1).reports("rollbook.db").reports("backup");
    }
}
