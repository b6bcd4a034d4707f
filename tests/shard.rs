//! `eval --shard`, and the mode for network filesystems.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{MockModel, Project, Reply, Request};

/// The rows of a query on another file than `rollbook.db`.
#[track_caller]
pub fn query(project: &Project, db: &str, sql: &str) -> Value {
    project.run(format!("sql {} --db {db} --json", shlex::try_quote(sql).unwrap())).ok().json()
}

fn keys(project: &Project, flags: &str) -> BTreeSet<String> {
    let eval = format!("eval sums.jsonl -m sim/echo --name r --dry-run --json {flags}");
    let tasks = project.run(eval).ok().json()["first_tasks"].take();
    tasks.as_array().unwrap().iter().map(|task| task["task_key"].to_string()).collect()
}

#[test]
fn shards_divide_the_selection_by_key() {
    let project = Project::with_sums(20);
    let shards = [0, 1, 2].map(|index| keys(&project, &format!("-s -n 12 --shard {index}/3")));
    assert_eq!(shards.iter().map(BTreeSet::len).sum::<usize>(), 12);
    assert_eq!(
        shards.iter().flatten().cloned().collect::<BTreeSet<_>>(),
        keys(&project, "-s -n 12")
    );
    let unshuffled = keys(&project, "--shard 1/3");
    assert!(!shards[1].is_empty() && shards[1].is_subset(&unshuffled) && unshuffled.len() < 20);
}

#[test]
fn auto_reads_slurm_and_kubernetes() {
    let slurm = |variables: &str| variables.replace("S_", "SLURM_ARRAY_TASK_");
    for (variables, shard, outcome) in [
        (slurm("S_ID=2 S_MIN=0 S_MAX=3 S_COUNT=4"), "auto", Ok("2-of-4")),
        (slurm("S_ID=4 S_MIN=1 S_MAX=4 S_COUNT=4"), "auto", Ok("3-of-4")),
        (slurm("S_ID=20 S_MIN=10 S_MAX=30 S_STEP=10 S_COUNT=3"), "auto", Ok("1-of-3")),
        (slurm("S_ID=2 S_MIN=2 S_MAX=2 S_COUNT=1"), "auto/4", Ok("2-of-4")),
        (slurm("S_ID=2 S_MIN=2 S_MAX=2 S_COUNT=1"), "auto", Err("part of a larger one")),
        (slurm("S_ID=1 S_MIN=0 S_MAX=7 S_COUNT=3"), "auto", Err("part of a larger one")),
        ("JOB_COMPLETION_INDEX=1 JOB_COMPLETIONS=5".into(), "auto", Ok("1-of-5")),
        ("JOB_COMPLETION_INDEX=1".into(), "auto", Err("write auto/N")),
        (String::new(), "auto", Err("found neither")),
        (String::new(), "4/4", Err("numbered 0 to 3")),
        (String::new(), "0/0", Err("from 1 to 100000")),
        (String::new(), "1", Err("must be I/N")),
    ] {
        let variables = variables.split(' ').filter_map(|pair| pair.split_once('='));
        let project =
            variables.fold(Project::with_sums(2), |it, (name, value)| it.env(name, value));
        let ran = project.run(format!("eval sums.jsonl -m sim/echo --name r --shard {shard}"));
        match outcome {
            Ok(part) => assert!(project.path(&format!("rollbook.{part}.db")).exists(), "{ran:?}"),
            Err(words) => _ = ran.exits(2).reports(words),
        }
    }
}

#[test]
fn a_shard_needs_a_name_and_a_file_and_stays_like_the_others() {
    let project = Project::with_sums(8);
    let eval = |flags: &str| project.run(format!("eval sums.jsonl -m sim/echo -n 6 {flags}"));
    eval("--shard 0/2").exits(2).reports("--shard needs --name");
    eval("--shard 0/2 --name r --db rollbook.db").ok();
    eval("--shard 1/2 --name r --db rollbook.db").exits(2).reports("is shard 0 of 2, and this is");
    eval("--name r").exits(2).reports("this is a whole run");
    project.run("resume r -n 8").exits(2).reports("raise -n or -r after `merge`");
    project.run("resume r").ok();
}

#[test]
fn in_exclusive_mode_one_process_has_the_file_and_a_kill_loses_nothing() {
    let model = MockModel::start(|request: &Request| match request.number {
        3 => Reply::never(),
        _ => request.solved(),
    });
    let project = Project::with_sums(6).env("ROLLBOOK_EXCLUSIVE", "1");
    let eval = format!("eval sums.jsonl {} -c 1 --name r --db a.db --json", model.flags());
    let first = project.spawn(&eval);
    model.wait_for(4);
    assert!(project.path("a.db-wal").exists() && !project.path("a.db-shm").exists());
    for second in [&eval, "runs --db a.db", "merge a.db"] {
        project.run(second).exits(2).reports("a.db is in use by another process");
    }
    first.kill();

    let files = || ["a.db", "a.db-wal"].map(|name| std::fs::read(project.path(name)).unwrap());
    let before = files();
    project.run("merge a.db").ok();
    assert!(before == files(), "the merge changed its source");
    assert_eq!(project.value("SELECT count(*) FROM calls"), 3);

    assert_eq!(project.run(&eval).ok().json()["ok"], 6);
    assert_eq!(model.count(), 7);
    assert!(!project.path("a.db-wal").exists() && !project.path("a.db-shm").exists());
    for command in ["replay r", "search It", "export r -o out.csv", "backup b.db", "check"] {
        project.run(format!("{command} --db a.db")).ok();
    }
    assert_eq!(query(&project, "b.db", "SELECT sum(ok) AS ok FROM episodes"), json!([{"ok": 6}]));
}
