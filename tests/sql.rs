//! `rollbook sql`, the views, and their page of the manual.

use rusqlite::{Connection, StatementStatus};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{MockModel, Outcome, PUBLIC_VIEWS, Project, Reply, Running, wait_until};

pub const ENDLESS: &str = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)";

/// Two runs of six tasks. `baseline` misses the odd ones and errs on task 4; `tuned` misses task 0.
pub fn two_runs() -> Project {
    let project = Project::with_sums(6);
    let baseline = MockModel::start(|request| match request.task() {
        4 => Reply::error(400, "bad request"),
        task if task % 2 == 1 => Reply::text("I cannot say.\nPerhaps 99?"),
        _ => request.solved(),
    });
    project.run(format!("eval sums.jsonl -r 2 --name baseline {}", baseline.flags())).exits(3);
    run_sums(&project, "tuned", "-r 2", |task| (task == 0).then(|| "It is 7.".into()));
    project
}

/// Runs `sums.jsonl`. The model answers correctly wherever `reply` gives `None`.
pub fn run_sums(project: &Project, name: &str, flags: &str, reply: fn(u32) -> Option<String>) {
    let model = MockModel::start(move |request| {
        reply(request.task()).map_or_else(|| request.solved(), Reply::text)
    });
    project.run(format!("eval sums.jsonl --name {} {flags} {}", quoted(name), model.flags())).ok();
}

pub fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap().into_owned()
}

/// The database, open for a test to change behind the program's back.
pub fn connect(project: &Project) -> Connection {
    let db = Connection::open(project.path("rollbook.db")).unwrap();
    db.execute_batch("PRAGMA foreign_keys = OFF").unwrap();
    db
}

/// Gives the replies to task 2 a tool call.
pub fn add_tool_calls(project: &Project) {
    let sql = r#"INSERT INTO tool_call SELECT id, 0, 'call_0', 'bash', '{"command": "cd /\nls caf\u00e9"}'
                 FROM message WHERE content = 'It is 4.'"#;
    assert!(connect(project).execute(sql, []).unwrap() > 0);
}

/// The fenced blocks of one language on a page of the manual.
pub fn examples(page: &str, language: &str) -> Vec<String> {
    let fence = format!("```{language}\n");
    let blocks = page.split(&fence).skip(1);
    let blocks: Vec<_> = blocks.map(|rest| rest.split("```").next().unwrap().to_owned()).collect();
    assert!(!blocks.is_empty(), "no {language} examples");
    blocks
}

/// Runs each line of a page's shell examples.
pub fn run_commands(project: &Project, page: &str) {
    for line in examples(page, "sh").concat().lines() {
        project.run(line.strip_prefix("rollbook ").unwrap()).ok();
    }
}

fn sql(project: &Project, query: &str) -> Outcome {
    project.run(format!("sql --json {}", quoted(query)))
}

fn one_run() -> Project {
    let project = Project::with_sums(2);
    run_sums(&project, "demo", "", |_| None);
    project
}

#[test]
fn results_print_as_a_table_as_json_and_as_csv() {
    let project = two_runs();
    let query =
        "'SELECT run, count(*) AS n, avg(reward) AS mean FROM episodes GROUP BY 1 ORDER BY 1'";
    let table = project.run(format!("sql {query}"));
    let expected = "run        n                mean\n\
                    baseline  12                 0.4\n\
                    tuned     12  0.8333333333333334\n";
    assert_eq!(table.ok().stdout, expected);
    let json = project.run(format!("sql --json {query}")).ok().json();
    assert_eq!(json[0], json!({"run": "baseline", "n": 12, "mean": 0.4}));
    let csv = project.run(format!("sql --csv {query}"));
    assert_eq!(csv.ok().stdout, "run,n,mean\nbaseline,12,0.4\ntuned,12,0.8333333333333334\n");
    assert_eq!(sql(&project, "SELECT 1 WHERE 0").ok().json(), json!([]));

    project.write("query.sql", "-- how many\nSELECT count(*) AS n FROM runs; -- done\n");
    let stdin = std::fs::File::open(project.path("query.sql")).unwrap();
    let piped = Running::start(project.command("sql --json").stdin(stdin)).wait();
    assert_eq!(piped.ok().json(), json!([{"n": 2}]));
}

#[test]
fn every_column_and_odd_value_survives_in_json() {
    let query =
        "SELECT 1 a, 2 a, 3 A, 4 a_2, x'00ff' b, 9e999 c, CAST(x'ff' AS TEXT) d, char(27, 155) e";
    let outcome = sql(&one_run(), query);
    let expected = json!([{"a": 1, "a_2": 2, "A_3": 3, "a_2_2": 4, "b": "00ff", "c": "Infinity",
                           "d": "\u{fffd}", "e": "\u{1b}\u{9b}"}]);
    assert_eq!(outcome.ok().json(), expected);
    assert!(outcome.stdout.contains(r"\u001b\u009b"));
}

#[test]
fn a_table_cuts_long_values_and_cannot_drive_the_terminal() {
    let (project, query) = (one_run(), "\"SELECT char(27) || '[2J' a, hex(zeroblob(90)) b\"");
    let table = project.run(format!("sql {query}"));
    table.ok().prints(r"\u{1b}[2J").prints("0…").reports("--full");
    project.run(format!("sql --full {query}")).ok().prints(r"\u{1b}[2J").prints(&"0".repeat(180));
}

#[test]
fn only_one_statement_that_reads_is_run() {
    let project = one_run();
    let before = std::fs::read(project.path("rollbook.db")).unwrap();
    for refused in [
        "DELETE FROM run",
        "DELETE FROM episodes",
        "WITH x AS (SELECT 1) UPDATE run SET name = 'x' RETURNING name",
        "DROP VIEW runs",
        "CREATE TEMP TABLE t AS SELECT 1",
        "ATTACH 'other.db' AS other",
        "VACUUM",
        "VACUUM INTO 'other.db'",
        "PRAGMA query_only = OFF",
        "PRAGMA user_version = 9",
        "PRAGMA wal_checkpoint",
        "SELECT * FROM pragma_optimize",
        "ANALYZE",
        "COMMIT",
    ] {
        sql(&project, refused).exits(2).reports("read-only");
    }
    sql(&project, "SELECT load_extension('x')").exits(2);
    sql(&project, "SELECT 1; DELETE FROM run").exits(2).reports("one at a time");
    sql(&project, &"SELECT 1;".repeat(10_000)).exits(2).reports("one at a time");
    sql(&project, "-- nothing").exits(2).reports("empty");
    sql(&project, "SELECT :run").exits(2).reports("parameter");
    assert!(!project.path("other.db").exists());
    assert!(std::fs::read(project.path("rollbook.db")).unwrap() == before);

    for allowed in [
        "PRAGMA table_info(episodes)",
        "SELECT name FROM pragma_table_info('runs')",
        "SELECT j.key FROM tasks, json_each(data) j",
        "EXPLAIN QUERY PLAN SELECT * FROM traces",
        "VALUES (1)",
    ] {
        assert_ne!(sql(&project, allowed).ok().json(), json!([]), "{allowed}");
    }
}

#[test]
fn a_mistake_is_shown_with_what_was_meant() {
    let project = one_run();
    let outcome = sql(&project, "SELECT run,\n  rewrd FROM episodes");
    outcome.exits(2).reports("did you mean `reward`?\n  2 |   rewrd FROM episodes\n        ^");
    outcome.reports("episodes has: run, episode_id, task_key");
    assert_eq!(outcome.stdout, "");
    sql(&project, r#"SELECT "rewrd" FROM episodes"#).exits(2).reports("did you mean `reward`?");
    sql(&project, "SELECT e.prompt FROM episodes e")
        .exits(2)
        .reports("is a column of: results, tasks");
    sql(&project, "SELECT * FROM epsodes").exits(2).reports("did you mean `episodes`?");
    sql(&project, "SELECT stdev(1)").exits(2).reports("did you mean `stddev`?");
    sql(&project, "SELECT 1 >").exits(2).reports("stops short");
    sql(&project, "SELECT json('{')").exits(2).reports("malformed JSON");

    let empty = Project::new();
    sql(&empty, "SELECT 1").exits(2).reports("no database");
    assert!(!empty.path("rollbook.db").exists());
}

#[test]
fn added_functions_give_the_textbook_values() {
    let project = one_run();
    let of = |call: &str| {
        let values = "WITH t(x) AS (VALUES (0), (0), (NULL), (1), (3), (11))";
        sql(&project, &format!("{values} SELECT {call} AS v FROM t"))
    };
    for (call, expected) in [
        ("median(x)", 1.0),
        ("percentile(x, 90)", 7.8),
        ("variance(x)", 21.5),
        ("stddev(x)", 4.636809),
        ("stderr(x)", 2.073644),
        ("pass_at_k(10, 3, 2)", 0.533333),
        ("pass_hat_k(10, 3, 2)", 0.066667),
        ("pass_at_k(x, 2)", 0.9),
        ("pass_at_k(4, 0, 4)", 0.0),
        ("wilson_low(10, 3)", 0.107791),
        ("wilson_high(10, 3)", 0.603222),
        ("wilson_low(x)", 0.230724),
        ("wilson_high(x)", 0.882379),
        ("sqrt('16') + pow(2, 3) + log(100) + log(2, 8) + ln(exp(1)) + floor(1.5)", 19.0),
        ("'a1' REGEXP '^a\\d$'", 1.0),
        ("regexp_extract('is 42.', 'is (\\d+)') + 0", 42.0),
    ] {
        let value = of(call).ok().json()[0]["v"].as_f64().unwrap();
        assert!((value - expected).abs() < 1e-6, "{call} is {value}");
    }
    for unknown in ["pass_at_k(2, 0, 3)", "stddev(nullif(x = 3, 0))", "median(NULL)", "ln(0)"] {
        assert_eq!(of(unknown).ok().json()[0]["v"], Value::Null, "{unknown}");
    }
    of("percentile(x, 101)").exits(2).reports("0 to 100");
    of("pass_at_k(2, 3, 1)").exits(2).reports("c <= n");
    of("wilson_low(3, 10)").exits(2).reports("c <= n");
    assert_eq!(of("wilson_high(0, 0)").ok().json()[0]["v"], Value::Null);
    of("median('many')").exits(2).reports("only numbers");
    of("'a' REGEXP '('").exits(2).reports("unclosed group");
}

#[test]
fn ctrl_c_stops_an_endless_query() {
    let project = one_run();
    let running = project.spawn(format!("sql --csv '{ENDLESS} SELECT i FROM n WHERE i < 50000'"));
    wait_until("rows are printed", || !running.stdout().is_empty());
    running.signal(Signal::INT).exits(130);
}

#[test]
fn a_live_run_can_be_queried() {
    let project = Project::with_sums(3);
    let model = MockModel::start(|ask| if ask.task() == 2 { Reply::never() } else { ask.solved() });
    let mut run = project.spawn(format!("eval sums.jsonl {}", model.flags()));
    model.wait_for(3);
    let committed = || sql(&project, "SELECT count(*) n FROM episodes").ok().json()[0]["n"] == 2;
    wait_until("two episodes show", committed);
    assert!(!run.has_ended());
}

#[test]
fn the_catalogue_matches_the_views_and_the_manual() {
    let project = two_runs();
    add_tool_calls(&project);
    project.run("suite --name table --add last").ok();
    let episode = project.value("SELECT episode_id FROM episodes");
    project.run(format!("label {episode} correct 1")).ok();
    project.run(format!("correct {episode} --exclude --reason Unclear")).ok();
    let manual = include_str!("../docs/database.md");
    let catalogue = Project::new().run("sql --schema --json").ok().json();
    let catalogue = catalogue.as_array().unwrap();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut names: Vec<_> = catalogue.iter().map(|view| [text(&view["view"])]).collect();
    names.sort();
    let views = project.rows(PUBLIC_VIEWS);
    assert_eq!(views, json!(names));
    for view in catalogue {
        let (name, columns) = (text(&view["view"]), view["columns"].as_array().unwrap());
        let names: Value = columns.iter().map(|column| json!([column["name"]])).collect();
        assert_eq!(project.rows(&format!("SELECT name FROM pragma_table_info('{name}')")), names);
        let mut section =
            format!("### `{name}`\n\nOne row per {}.\n\n", text(&view["one_row_per"]));
        section += "| Column | Type | Meaning |\n|---|---|---|\n";
        for column in columns {
            let [c, kind, meaning] = ["name", "type", "meaning"].map(|key| text(&column[key]));
            section += &format!("| `{c}` | {kind} | {meaning} |\n");
            let fits = match kind.as_str() {
                "boolean" => format!("{c} IN (0, 1)"),
                "json" => format!("json_valid({c})"),
                "timestamp" => format!("{c} IS strftime('%Y-%m-%dT%H:%M:%fZ', {c})"),
                stored => format!("typeof({c}) = '{stored}'"),
            };
            let misfits = format!("SELECT sum({c} NOTNULL AND NOT {fits}) FROM {name}");
            assert_eq!(project.value(&misfits), 0, "{name}.{c}");
        }
        assert!(manual.contains(&section), "docs/database.md should have:\n{section}");
    }
    let described = project.run("sql --schema");
    let functions = described.ok().stdout.split("Functions").nth(1).unwrap().lines().skip(1);
    for call in functions.map(|line| line.trim().split_inclusive(')').next().unwrap()) {
        assert!(include_str!("../docs/sql.md").contains(&format!("`{call}`")), "{call}");
    }
}

#[test]
fn every_question_in_the_manual_has_an_answer() {
    let (project, page) = (two_runs(), include_str!("../docs/sql.md"));
    add_tool_calls(&project);
    let answers: Vec<_> =
        examples(page, "sql").iter().map(|query| sql(&project, query).ok().json()).collect();
    assert!(answers.len() >= 10 && !answers.contains(&json!([])), "{answers:#?}");
    let regressions = json!([{"prompt": "What is 0 + 0?", "baseline": 1.0, "tuned": 0.0}]);
    assert!(answers.contains(&regressions), "{answers:#?}");
    run_commands(&project, page);
}

fn views_with(db: &Connection, columns: &str) -> Vec<String> {
    let mut views = db.prepare(PUBLIC_VIEWS).unwrap();
    let views = views.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap);
    views
        .filter(|view: &String| db.prepare(&format!("SELECT {columns} FROM {view}")).is_ok())
        .collect()
}

#[test]
fn a_filter_on_a_run_or_an_id_scans_nothing() {
    let project = one_run();
    for column in ["run", "episode_id", "trace_id"] {
        for view in views_with(&connect(&project), column) {
            let plan = project
                .rows(&format!("EXPLAIN QUERY PLAN SELECT * FROM {view} WHERE {column} = 'x'"));
            let plan = plan.to_string();
            // A correlated subquery may scan the few rows that it has grouped.
            let plan = plan.replace("SCAN (subquery", "");
            let is_indexed = !plan.contains("SCAN") && !plan.contains("AUTOMATIC");
            assert!(is_indexed, "{view}.{column}: {plan}");
            assert!(!plan.contains("autoindex_task_2"), "{view} is read out of order: {plan}");
        }
    }
}

/// Counts SQLite's own steps, which do not depend on the machine.
#[test]
fn joins_between_views_are_linear_and_stay_within_their_run() {
    let with_runs = |sizes: [u32; 2]| {
        let project = Project::with_sums(64);
        run_sums(&project, "a", &format!("-r 2 -n {}", sizes[0]), |_| None);
        run_sums(&project, "b", &format!("-r 2 -n {}", sizes[1]), |_| None);
        (connect(&project), project)
    };
    let [small, large, crowded] = [[16, 16], [64, 64], [16, 64]].map(with_runs);
    let steps = |(db, _): &(Connection, Project), query: &str| {
        let mut statement = db.prepare(query).unwrap();
        statement.query_map([], |_| Ok(())).unwrap().for_each(Result::unwrap);
        statement.get_status(StatementStatus::VmStep)
    };
    let mut faults = Vec::new();
    for keys in
        ["trace_id", "episode_id", "task_key", "run, task_key", "run, episode_id", "run, trace_id"]
    {
        let views = views_with(&small.0, &format!("run, {keys}"));
        for (a, b) in views.iter().flat_map(|a| views.iter().map(move |b| (a, b))) {
            for (join, filter) in
                ["JOIN", "LEFT JOIN"].map(|join| [(join, ""), (join, "WHERE a.run = 'a'")]).concat()
            {
                let query = format!("SELECT * FROM {a} a {join} {b} b USING ({keys}) {filter}");
                let base = steps(&small, &query);
                if steps(&large, &query) > 5 * base {
                    faults.push(format!("not linear: {query}"));
                }
                let is_confined = keys == "run, task_key" && join == "JOIN" && !filter.is_empty();
                if is_confined && steps(&crowded, &query) > base + base / 10 {
                    faults.push(format!("reads another run: {query}"));
                }
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
