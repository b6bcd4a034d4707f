//! `rollbook search`, and its disposable index.

use std::fs;

use serde_json::{Value, json};

use crate::sql::{add_tool_calls, connect, run_sums, two_runs};
use crate::support::Project;

fn hits(project: &Project, arguments: &str) -> Vec<Value> {
    let outcome = project.run(format!("search --json -n 99 {arguments}"));
    assert_eq!(outcome.ok().stderr, "");
    outcome.json().as_array().unwrap().clone()
}

#[test]
fn a_hit_names_its_episode_and_marks_the_match() {
    let project = two_runs();
    let hit = &hits(&project, "perhaps CANNOT")[0];
    assert_eq!(hit["snippet"], "I cannot say. Perhaps 99?");
    assert_eq!(hit["matches"], json!([[2, 8], [14, 21]]));
    let id = hit["episode_id"].as_str().unwrap();
    let stored = project
        .rows(&format!("SELECT run, trace_id, reward FROM traces WHERE episode_id = '{id}'"));
    assert_eq!(stored, json!([[hit["run"], hit["trace_id"], hit["reward"]]]));
    project
        .run("search cannot -n 1")
        .ok()
        .prints(id)
        .prints("I cannot say.")
        .reports("-n shows more");
}

#[test]
fn terms_and_filters_narrow_the_hits() {
    let project = two_runs();
    for (arguments, count) in [
        ("cannot", 6),
        ("canno", 0),
        ("canno*", 6),
        ("--substring anno", 6),
        ("'\"cannot say\"'", 6),
        ("'\"say cannot\"'", 0),
        ("cannot --run tuned", 0),
        ("what --run tuned", 12),
        ("is --role assistant", 16),
        ("is --role assistant --run baseline --run tuned --max-reward 0", 2),
        ("what --run baseline --min-reward 0.5", 4),
        ("+ --run tuned", 12),
        ("'NEAR( \"x AND * -'", 0),
    ] {
        assert_eq!(hits(&project, arguments).len(), count, "{arguments}");
    }
    project.run("search ' '").exits(2).reports("give some text");
    project.run("search x --run nope").exits(2).reports("no run `nope`");
}

#[test]
fn tool_calls_and_reasoning_are_searched() {
    let project = two_runs();
    add_tool_calls(&project);
    connect(&project)
        .execute_batch("UPDATE message SET reasoning = 'Hmm, 答案是七' WHERE content = 'It is 7.'")
        .unwrap();
    let call = &hits(&project, "bash ls CAFÉ")[0];
    assert_eq!(call["part"], "tool_call");
    assert_eq!(call["snippet"], r#"bash {"command": "cd / ls café"}"#);
    assert_eq!(hits(&project, "答案")[0]["part"], "reasoning");
}

#[test]
fn the_index_is_made_on_demand_and_follows_the_database() {
    let project = Project::with_sums(2);
    run_sums(&project, "a", "", |_| Some("apple".into()));
    assert!(!project.path("rollbook.db.search").exists());
    project.run("backup old.db").ok();
    assert_eq!(hits(&project, "apple").len(), 2);
    run_sums(&project, "b", "", |_| Some("banana".into()));
    assert_eq!(hits(&project, "banana").len(), 2);

    // The restored file gives the same row ids to other text.
    fs::rename(project.path("old.db"), project.path("rollbook.db")).unwrap();
    run_sums(&project, "c", "", |_| Some("cherry".into()));
    assert_eq!([hits(&project, "banana").len(), hits(&project, "cherry").len()], [0, 2]);

    project.write("rollbook.db.search", "not an index, and long enough to be read as one");
    assert_eq!(hits(&project, "cherry").len(), 2);

    project.run("rm c --yes").ok();
    assert!(!project.path("rollbook.db.search").exists());
    assert_eq!([hits(&project, "cherry").len(), hits(&project, "apple").len()], [0, 2]);
}

#[test]
fn searches_can_race_and_need_no_index() {
    let project = two_runs();
    let racing: Vec<_> = (0..4).map(|_| project.spawn("search cannot --json")).collect();
    for search in racing {
        assert_eq!(search.wait().ok().json().as_array().unwrap().len(), 6);
    }
    fs::remove_file(project.path("rollbook.db.search")).unwrap();
    fs::create_dir(project.path("rollbook.db.search")).unwrap();
    let unindexed = project.run("search cannot --json");
    assert_eq!(unindexed.ok().reports("without an index").json().as_array().unwrap().len(), 6);
}
