//! What a release has shown its users stays: its database opens, and its interface only gains.
//!
//! `ROLLBOOK_RECORD=1 cargo test compatibility` adds what is new to the records in `released/`. It
//! never takes anything out of them, and neither may you.

mod interface;
mod specimen;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{MockModel, PUBLIC_VIEWS, Project};

fn released(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/compatibility/released").join(name)
}

fn is_recording() -> bool {
    std::env::var_os("ROLLBOOK_RECORD").is_some()
}

fn texts(project: &Project, sql: &str) -> Vec<String> {
    let rows: Vec<[String; 1]> = serde_json::from_value(project.rows(sql)).unwrap();
    rows.into_flattened()
}

fn columns(project: &Project, table: &str) -> Vec<String> {
    texts(project, &format!("SELECT name FROM pragma_table_info('{table}')"))
}

/// Every row of these columns of a view, as lines in a fixed order.
fn contents(project: &Project, view: &str, columns: &[String]) -> Vec<String> {
    let rows = project.rows(&format!("SELECT {} FROM {view}", columns.join(", ")));
    let mut rows: Vec<_> = rows.as_array().unwrap().iter().map(Value::to_string).collect();
    rows.sort();
    rows
}

/// A copy of each released format's database, with the rows that its views then had.
fn released_databases() -> Vec<(Project, Value)> {
    let files = (1..).map(|format| released(&format!("format-{format}.sqlite")));
    let copies = files.take_while(|file| file.exists()).map(|file| {
        let project = Project::new();
        project.write("rollbook.db", fs::read(&file).unwrap());
        (project, serde_json::from_slice(&fs::read(file.with_extension("json")).unwrap()).unwrap())
    });
    let copies: Vec<_> = copies.collect();
    assert!(!copies.is_empty());
    copies
}

#[test]
fn the_current_format_has_a_specimen_that_fills_every_column() {
    let project = specimen::make();
    let tables = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'";
    let mut empty = Vec::new();
    for table in texts(&project, tables) {
        let is_empty =
            |column: &String| project.value(&format!("SELECT count({column}) FROM {table}")) == 0;
        let columns = columns(&project, &table).into_iter();
        empty.extend(columns.filter(is_empty).map(|column| format!("{table}.{column}")));
    }
    assert_eq!(empty, [] as [String; 0], "give `specimen::make` a record that has these");

    let file = released(&format!("format-{}.sqlite", project.value("PRAGMA user_version")));
    if is_recording() && !file.exists() {
        project.run("backup specimen.db").ok();
        fs::copy(project.path("specimen.db"), &file).unwrap();
        let views = texts(&project, PUBLIC_VIEWS);
        let views = views.into_iter().map(|view| {
            let columns = columns(&project, &view);
            let rows = contents(&project, &view, &columns);
            (view, json!({"columns": columns, "rows": rows}))
        });
        fs::write(file.with_extension("json"), format!("{:#}\n", Value::from_iter(views))).unwrap();
    }
    assert!(file.exists(), "record the new format: ROLLBOOK_RECORD=1 cargo test compatibility");
}

#[test]
fn a_released_database_opens_whole() {
    for (project, views) in released_databases() {
        project.run("check").ok();
        for (view, then) in views.as_object().unwrap() {
            let columns: Vec<String> = serde_json::from_value(then["columns"].clone()).unwrap();
            assert_eq!(json!(contents(&project, view, &columns)), then["rows"], "{view}");
        }
        for episode in texts(&project, "SELECT DISTINCT episode_id FROM calls") {
            project.run(format!("show {episode}")).ok();
        }
        project.run("export --all --format verifiers -o traces.jsonl").ok();
        let samples = project.run("export tokens --view samples --format json").ok().json();
        assert_eq!(samples[0]["token_ids"], json!([1, 2, 3]));
        assert_eq!(project.run("show agent --json").ok().json()["reward"]["mean"], 1.0);
    }
}

#[test]
fn a_released_run_is_resumed_replayed_and_merged_with_no_call_sent_twice() {
    for (project, _) in released_databases() {
        let model = MockModel::start(specimen::script);
        let resume = format!("resume killed --base-url {} --json", model.url());
        assert_eq!(project.run(resume).ok().json()["reward"]["mean"], 1.0);
        let turns: Vec<_> = model.requests().iter().map(|request| request.turn()).collect();
        assert_eq!(turns, [1]);

        let replay = "replay sharded --env.taskset.task.rewards.correct.weight 2 --json";
        assert_eq!(project.run(replay).ok().json()["reward"]["max"], 2.0);
        project.run("merge rollbook.db --db copy.db").ok();
        project.run("check --db copy.db").ok();
    }
}
