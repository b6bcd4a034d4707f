//! A suite under `rename`, `rm`, `backup` and `merge`.

use serde_json::json;

use super::listed;
use crate::support::Project;

/// The suite `s` of the runs `a` and `b`.
fn with_suite(db: &str, project: &Project) {
    for (run, model) in [("a", "demo"), ("b", "echo")] {
        project.run(format!("eval sums.jsonl -m sim/{model} --name {run} --db {db}")).ok();
    }
    project.run(format!("suite --name s --add a b --db {db}")).ok();
}

#[test]
fn a_name_is_that_of_a_run_or_of_a_suite_and_never_both() {
    let project = Project::with_sums(2);
    with_suite("rollbook.db", &project);
    project.run("suite --name a --add b").exits(2).reports("already a run `a`");
    project.run("rename s a").exits(2).reports("already a run `a`");
    project.run("rename a s").exits(2).reports("already a suite `s`");
    project.run("eval sums.jsonl -m sim/demo --name s").exits(2).reports("already a suite `s`");
    project.run("suite --name last --add a").exits(2).reports("the suite name");
    project.run("compare s a").exits(2).reports("`s` is a suite");

    project.run("eval sums.jsonl -m sim/demo --name s --db other.db").ok();
    project.run("merge other.db").ok().prints("s-2");
    project.run("merge rollbook.db --db other.db").ok().reports("as `s-2`");
    assert_eq!(listed(&project, "other.db"), json!(["s-2 sums sim/demo a", "s-2 sums sim/echo b"]));
}

#[test]
fn a_suite_follows_its_runs_and_is_removed_with_or_without_them() {
    let project = Project::with_sums(2);
    with_suite("rollbook.db", &project);
    project.run("rename a first").ok();
    project.run("rename s forgotten").ok();
    project.run("suite --name t --add forgotten").ok();
    project.run("suite --name t --remove b").ok();
    project.run("rm forgotten --with-runs -y").ok();
    assert_eq!(listed(&project, "rollbook.db"), json!(["t sums sim/demo first"]));
    assert_eq!(project.rows("SELECT run FROM runs"), json!([["first"]]));
    let bytes = std::fs::read(project.path("rollbook.db")).unwrap();
    assert!(!String::from_utf8_lossy(&bytes).contains("forgotten"));

    project.run("suite --name u --add first").ok();
    project.run("rm t -y").ok().prints("but not 1 run");
    project.run("suite").ok().prints("u      finished");
    project.run("rm first -y").ok();
    assert_eq!(listed(&project, "rollbook.db"), json!([]));
    project.run("check").ok();
}

#[test]
fn what_is_named_twice_is_removed_once() {
    let project = Project::with_sums(2);
    with_suite("rollbook.db", &project);
    project.run("suite --name s --remove b last").ok();
    assert_eq!(listed(&project, "rollbook.db"), json!(["s sums sim/demo a"]));
    assert_eq!(project.run("rm s s -y --json").ok().json()["removed"], json!(["s"]));
}

#[test]
fn a_suite_survives_backup_and_merge_and_is_kept_apart_from_its_namesake() {
    let project = Project::with_sums(2);
    with_suite("rollbook.db", &project);
    let whole = listed(&project, "rollbook.db");
    let exported = project.run("export s --view suite_runs --format json").ok().json();
    assert_eq!(super::each(&exported, "/run"), json!(["a", "b"]));
    project.run("backup whole.db --run s").ok();
    assert_eq!(listed(&project, "whole.db"), whole);
    for run in ["a", "b"] {
        project.run(format!("backup {run}.db --run {run}")).ok();
    }
    project.run("merge a.db b.db whole.db --db joined.db").ok();
    assert_eq!(listed(&project, "joined.db"), whole);

    with_suite("other.db", &project);
    project.run("merge other.db").ok().reports("suite `s` in other.db is kept apart");
    project.run("merge other.db").ok();
    let apart = ["s-2 sums sim/demo a-2", "s-2 sums sim/echo b-2"];
    assert_eq!(listed(&project, "rollbook.db"), json!([whole[0], whole[1], apart[0], apart[1]]));
}
