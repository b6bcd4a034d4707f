//! `rollbook export`, and `rollbook sql -o`.

mod files;
mod report;
mod typed;

use std::fs::{self, File};

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, TimestampMicrosecondType};
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_schema::{DataType, Schema, TimeUnit};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::sql::{ENDLESS, quoted, run_commands, run_sums, two_runs};
use crate::support::{Project, wait_until};

fn read(project: &Project, name: &str) -> (Schema, Vec<RecordBatch>) {
    let file = File::open(project.path(name)).unwrap();
    if name.ends_with(".arrow") {
        let reader = FileReader::try_new(file, None).unwrap();
        return ((*reader.schema()).clone(), reader.map(Result::unwrap).collect());
    }
    let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
    ((**reader.schema()).clone(), reader.build().unwrap().map(Result::unwrap).collect())
}

fn rows(project: &Project, name: &str) -> usize {
    read(project, name).1.iter().map(RecordBatch::num_rows).sum()
}

fn types(schema: &Schema) -> Vec<DataType> {
    schema.fields().iter().map(|field| field.data_type().clone()).collect()
}

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn files(project: &Project, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(project.path(folder)).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn a_view_keeps_its_types_and_values_even_when_empty() {
    let project = two_runs();
    for name in ["e.arrow", "e.parquet"] {
        project.run(format!("export baseline -o {name}")).ok().reports("12 rows");
        let (schema, batches) = read(&project, name);
        let column = |name| batches[0].column_by_name(name).unwrap();
        let rewards: Vec<_> =
            column("reward").as_primitive::<Float64Type>().iter().step_by(2).collect();
        assert_eq!(rewards, [Some(1.0), Some(0.0), Some(1.0), Some(0.0), None, Some(0.0)]);
        assert_eq!(column("ok").as_boolean().true_count(), 10);
        let started = column("started_at").as_primitive::<TimestampMicrosecondType>();
        assert_eq!(started.timezone(), Some("UTC"));
        let stored = project.value("SELECT started_at FROM episodes WHERE run = 'baseline'");
        let stored: jiff::Timestamp = stored.as_str().unwrap().parse().unwrap();
        assert_eq!(started.value(0), stored.as_microsecond());
        assert_eq!(column("cost").data_type(), &DataType::Float64);

        project.run(format!("export --where 0 -o {name}")).ok();
        assert_eq!(read(&project, name), (schema, Vec::new()));
    }
    let stream = project.command("export baseline tuned last --format arrow").output().unwrap();
    let batches = StreamReader::try_new(&stream.stdout[..], None).unwrap();
    assert_eq!(batches.map(|batch| batch.unwrap().num_rows()).sum::<usize>(), 24);

    let errors = lines(&project.run("export --all --where 'NOT ok -- errors'").ok().stdout);
    assert_eq!(errors.len(), 2);
    assert_eq!((&errors[0]["ok"], &errors[0]["reward"]), (&json!(false), &Value::Null));
}

#[test]
fn a_querys_types_are_decided_by_all_its_rows() {
    let project = two_runs();
    let query = format!(
        "{ENDLESS} SELECT iif(i < 99999, NULL, 7), iif(i < 99999, i, 0.5), iif(i < 99999, i, 'x'),
                   iif(i < 99999, 0.5, 9007199254740993), x'00', NULL FROM n LIMIT 99999"
    );
    project.run(format!("sql -o q.arrow {}", quoted(&query))).ok();
    let (schema, batches) = read(&project, "q.arrow");
    use DataType::{Binary, Boolean, Float64, Int64, Timestamp, Utf8};
    assert_eq!(types(&schema), [Int64, Float64, Utf8, Utf8, Binary, Int64]);
    assert!(batches.len() > 1 && rows(&project, "q.arrow") == 99999);
    let exact = batches.last().unwrap().column(3).as_string::<i32>().iter().next_back();
    assert_eq!(exact, Some(Some("9007199254740993")));

    let query = "SELECT t.ok, cost, started_at, sum(t.truncated) AS truncated
                 FROM traces t JOIN episodes USING (episode_id) GROUP BY trace_id";
    project.run(format!("sql -o q.parquet {}", quoted(query))).ok();
    let time = Timestamp(TimeUnit::Microsecond, Some("UTC".into()));
    assert_eq!(types(&read(&project, "q.parquet").0), [Boolean, Float64, time, Int64]);
}

#[test]
fn csv_cells_never_become_formulas() {
    let project = Project::with_sums(6);
    const REPLIES: [&str; 6] = ["=1+1", "-5", "@x", "- a, \"b\"\nc", " +cmd", "a;=1"];
    run_sums(&project, "demo", "", |task| Some(REPLIES[task as usize].into()));
    project.run("export --view traces -o t.csv").ok();
    let mut csv = csv::Reader::from_path(project.path("t.csv")).unwrap();
    let at = csv.headers().unwrap().iter().position(|name| name == "last_reply").unwrap();
    let replies: Vec<_> = csv.records().map(|row| row.unwrap()[at].to_owned()).collect();
    assert_eq!(replies, ["'=1+1", "-5", "'@x", "'- a, \"b\"\nc", "' +cmd", "a;=1"]);
    let odd = project.run("sql --csv \"SELECT NULL AS '=a', '' b, -1 c\"");
    assert_eq!(odd.ok().stdout, "'=a,b,c\n,\"\",-1\n");
}

#[test]
fn a_folder_has_a_partition_for_each_view_and_run() {
    let project = two_runs();
    run_sums(&project, "../it's 100%=é", "-n 1", |_| None);
    project.run("export baseline -o out").ok();
    let views = project.run("sql --schema --json").ok().json().as_array().unwrap().len();
    assert_eq!(files(&project, "out").len(), views);
    assert_eq!(rows(&project, "out/tool_calls/run=baseline/part-0.parquet"), 0);

    let report = project.run("export tuned last -o out --json").ok().json();
    assert_eq!(report["views"]["episodes"], 13);
    let partitions = ["run=..%2Fit%27s%20100%25%3Dé", "run=baseline", "run=tuned"];
    assert_eq!(files(&project, "out/episodes"), partitions);
    assert_eq!(files(&project, "out").len(), views);
    let (schema, _) = read(&project, "out/episodes/run=tuned/part-0.parquet");
    assert_eq!(schema.field(0).name(), "episode_id");

    project.run("export -o new/ --view traces --where nope").exits(2).reports("traces has:");
    assert!(!project.path("new").exists());
}

#[test]
fn a_failed_interrupted_or_killed_export_leaves_the_old_file() {
    let project = two_runs();
    project.write("out/e.parquet", "old");
    let late_error = format!("{ENDLESS} SELECT json(iif(i < 9999, i, '{{')) FROM n");
    project.run(format!("sql -o out/e.parquet {}", quoted(&late_error))).exits(2);
    let endless = format!("export -o out/e.parquet --where '({ENDLESS} SELECT count(*) FROM n)'");
    let running = project.spawn(&endless);
    wait_until("the export begins", || files(&project, "out").len() == 2);
    running.signal(Signal::INT).exits(130);
    assert_eq!(files(&project, "out"), ["e.parquet"]);

    let running = project.spawn(endless);
    wait_until("the export begins", || files(&project, "out").len() == 2);
    running.kill();
    assert_eq!(project.read("out/e.parquet"), "old");
    project.run("export -o out/e.parquet").ok();
    assert_ne!(rows(&project, "out/e.parquet"), 0);
}

#[test]
fn bad_requests_are_refused_and_the_database_is_never_the_target() {
    let project = two_runs();
    std::os::unix::fs::symlink("rollbook.db", project.path("link.csv")).unwrap();
    for (request, advice) in [
        ("-o rollbook.db --format csv", "part of the database"),
        ("-o ./rollbook.db-wal --format csv", "part of the database"),
        ("-o link.csv", "part of the database"),
        ("-o e.xlsx", ".parquet"),
        ("--view trace", "did you mean `traces`?"),
        ("tunde", "did you mean `tuned`?"),
        ("--where 'rewrd = 1'", "did you mean `reward`?"),
        ("--where '1) OR (1'", "syntax error"),
        ("--where '1; DELETE FROM run'", "one at a time"),
        ("--where ok -o out/", "add --view"),
        ("--format chat --view traces", "drop --view"),
    ] {
        project.run(format!("export {request}")).exits(2).reports(advice);
    }
    assert_eq!(project.value("SELECT count(*) FROM episodes"), 24);
}

#[test]
fn transcripts_are_filtered_by_their_episodes() {
    let project = two_runs();
    project.run("export --all --format chat --where 'reward = 0' -o misses.jsonl").ok();
    let misses = lines(&project.read("misses.jsonl"));
    assert_eq!(misses.len(), 8);
    assert_eq!(misses[7]["messages"][1]["content"], "It is 7.");
    project.run("export baseline --format verifiers -o out").ok();
    assert_eq!(lines(&project.read("out/traces.jsonl")).len(), 12);
}

#[test]
fn a_closed_pipe_ends_an_export_quietly() {
    let project = two_runs();
    for format in ["arrow", "parquet", "csv", "json", "chat"] {
        let (reader, closed) = std::io::pipe().unwrap();
        drop(reader);
        let mut export = project.command(format!("export --format {format}"));
        let output = export.stdout(closed).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{format}: {output:?}");
    }
}

#[test]
fn the_manuals_exports_run() {
    let project = two_runs();
    run_commands(&project, include_str!("../docs/notebooks.md"));
    assert_eq!(rows(&project, "episodes.parquet"), 24);
}
