//! `backup`, `check`, `rm`, `rename` and `tag`.

use std::fs;

use serde_json::json;

use crate::sql::{connect, run_commands, run_sums, two_runs};
use crate::support::{MockModel, Project, Reply, wait_until};

#[test]
fn a_live_run_can_be_backed_up_and_tagged_but_not_removed_or_renamed() {
    let project = Project::with_sums(3);
    run_sums(&project, "done", "", |_| None);
    let model = MockModel::start(|ask| if ask.task() == 2 { Reply::never() } else { ask.solved() });
    let _live = project.spawn(format!("eval sums.jsonl --name live {}", model.flags()));
    wait_until("two more are committed", || project.value("SELECT count(*) FROM episodes") == 5);

    project.run("backup copies/b.db").ok();
    assert_eq!(fs::read_dir(project.path("copies")).unwrap().count(), 1);
    let copied = project.run("sql --db copies/b.db --json 'SELECT count(*) n FROM episodes'");
    assert_eq!(copied.ok().json(), json!([{"n": 5}]));
    project.run("check --db copies/b.db").ok();
    project.run("check").ok();
    project.run("tag live slow").ok();

    project.run("rm done live --yes").exits(2).reports("in use");
    project.run("rename live other").exits(2).reports("in use");
    assert_eq!(project.rows("SELECT run FROM runs ORDER BY run"), json!([["done"], ["live"]]));
}

#[test]
fn a_backup_replaces_only_what_it_is_told_to() {
    let project = two_runs();
    project.write("b.db", "precious");
    project.run("backup b.db").exits(2).reports("--force");
    assert_eq!(project.read("b.db"), "precious");
    project.run("backup rollbook.db --force").exits(2).reports("part of the database");
    project.run("backup b.db --force").ok();
    project.run("rm baseline --yes --db b.db").ok();
    project.write("b.db-wal", "");
    project.run("backup b.db --force").exits(2).reports("may be in use");
}

#[test]
fn check_finds_each_kind_of_damage() {
    let project = two_runs();
    assert_eq!(project.run("check --json").ok().json()["ok"], true);
    let sound = fs::read(project.path("rollbook.db")).unwrap();
    for (damage, check) in [
        ("DELETE FROM message WHERE role = 'user'", "every reference"),
        ("UPDATE run SET tasks = 7", "each run has all its tasks"),
        ("UPDATE run SET scoring = 1", "each run's current scoring"),
        ("DELETE FROM result WHERE rollout = 1", "each slot with an episode"),
        ("UPDATE result SET episode = 1", "each result belongs"),
        ("UPDATE result SET reward = 0 WHERE NOT ok", "each reward follows"),
        ("UPDATE score SET score = 0.5", "each reward follows"),
        ("DELETE FROM trace", "each episode has all its traces"),
        ("DELETE FROM node WHERE idx = 0", "each trace has all its messages"),
        ("DELETE FROM node", "each trace has all its messages"),
        ("UPDATE task SET data = '{'", "stored JSON"),
        ("DROP VIEW calls", "every view"),
    ] {
        connect(&project).execute_batch(damage).unwrap();
        project.run("check").exits(1).prints(&format!("FAILED  {check}"));
        project.write("rollbook.db", &sound);
    }
    let page = project.value("SELECT (rootpage - 1) * page_size FROM sqlite_schema, pragma_page_size WHERE name = 'trace_by_uid'");
    let mut torn = sound;
    torn[page.as_u64().unwrap() as usize..][..64].fill(0xff);
    project.write("rollbook.db", torn);
    project.run("check").exits(1).prints("FAILED  pages");
}

#[test]
fn check_finds_a_damaged_long_text_and_a_new_run_is_not_sent_it() {
    let (project, model) = (Project::with_sums(1), MockModel::start(|_| Reply::text("1")));
    let question = "Is this long? ".repeat(100);
    project.write("long.jsonl", json!({"question": question, "answer": "1"}).to_string());
    let eval = format!("eval long.jsonl {}", model.flags());
    project.run(&eval).ok();
    let sound = fs::read(project.path("rollbook.db")).unwrap();
    for (damage, check) in [
        ("DELETE FROM long_text_use", "each run has all its long texts"),
        ("DELETE FROM piece WHERE part = 'data' AND position = 0", "each run has all its long"),
        ("UPDATE long_text SET body = upper(body)", "each long text is as it was written"),
    ] {
        project.write("rollbook.db", &sound);
        project.run("check").ok();
        connect(&project).execute_batch(damage).unwrap();
        project.run("check").exits(1).prints(&format!("FAILED  {check}"));
    }
    project.run(&eval).ok();
    let requests = model.requests();
    assert_eq!(requests[1].body, requests[0].body);
    project.run("check").ok();
}

#[test]
fn rm_needs_consent_and_gives_the_space_back() {
    let project = Project::with_sums(20);
    run_sums(&project, "kept", "", |_| None);
    let size = || project.path("rollbook.db").metadata().unwrap().len();
    let (before, kept) = (size(), project.rows("SELECT * FROM traces"));
    run_sums(&project, "wordy", "", |_| Some("word ".repeat(50_000)));
    assert!(size() > before + 5_000_000);

    project.run("rm wordy").exits(2).reports("--yes").reports("20 episodes");
    project.run("rm wordy nope --yes").exits(2);
    assert_eq!(project.value("SELECT count(*) FROM runs"), 2);
    assert_eq!(project.run("rm wordy last --yes --json").ok().json()["removed"], json!(["wordy"]));
    assert!(size() < before + 100_000, "{} from {before}", size());
    assert_eq!(project.rows("SELECT * FROM traces"), kept);
    project.run("check").ok();

    project.run("rm kept -y").ok();
    let tables = project
        .rows("SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'");
    for table in tables.as_array().unwrap() {
        assert_eq!(project.value(&format!("SELECT count(*) FROM {}", table[0])), 0, "{table}");
    }
}

#[test]
fn a_renamed_run_keeps_its_id_and_can_be_resumed() {
    let project = two_runs();
    let id = project.value("SELECT run_id FROM runs WHERE run = 'baseline'");
    project.run("rename baseline tuned").exits(2).reports("already a run `tuned`");
    project.run("rename baseline last").exits(2).reports("choose another");
    project.run("rename baseline \"it's old\"").ok();
    assert_eq!(project.value("SELECT run_id FROM runs WHERE run = 'it''s old'"), id);
    let model = MockModel::start(|request| request.solved());
    let resumed = project.run(format!("resume \"it's old\" --json --base-url {}", model.url()));
    assert_eq!(resumed.ok().json()["run"], "it's old");
    assert_eq!(model.count(), 2);
}

#[test]
fn tags_are_a_sorted_set() {
    let project = two_runs();
    assert_eq!(project.run("tag tuned v2 best v2").ok().stdout, "best\nv2\n");
    project.run("tag tuned x --remove nope").exits(2).reports("no tag `nope`");
    project.run("tag tuned ''").exits(2).reports("is empty");
    project.run("tag tuned paper --remove best").ok();
    assert_eq!(project.run("tag tuned --json").ok().json()["tags"], json!(["paper", "v2"]));
    assert_eq!(
        project.rows("SELECT tags FROM runs ORDER BY run"),
        json!([["[]"], [r#"["paper","v2"]"#]])
    );
}

#[test]
fn the_manuals_commands_run() {
    let project = two_runs();
    run_commands(&project, include_str!("../docs/database.md"));
    assert_eq!(project.rows("SELECT run FROM runs"), json!([["tuned-v2"]]));
}
