//! `merge`: shards become one run that reads like a single one, and nothing is lost or doubled.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::agents::{ON_HOST, bash};
use crate::judges::scored_by;
use crate::shard::query;
use crate::support::{MockModel, Outcome, Project, Reply, Request, wait_until};

const GRADED: &str = "rewards.correct.type = 'numeric'";

/// Every public view, without ids and times, and in the order in which it comes.
const VIEWS: [&str; 9] = [
    "run, taskset, env, model, source, planned, tasks, rollouts, scoring FROM runs",
    "* FROM tasks",
    "task_key, rollout, attempt, ok, reward, turns, input_tokens FROM episodes",
    "task_key, rollout, attempt, ok, error_type FROM attempts",
    "task_key, rollout, reward, stop_condition, last_reply FROM traces",
    "task_key, rollout, scoring, name, score FROM score_history ORDER BY 1, 2, 3, 4",
    "task_key, idx, parent, role, content, sampled FROM messages ORDER BY 1, 2, 5",
    "task_key, idx, name, arguments, result FROM tool_calls ORDER BY 1, 2",
    "task_key, rollout, attempt, seq, purpose, scoring, model, error FROM calls ORDER BY 1, 2, 3, 6, 4",
];

#[track_caller]
fn assert_reads_like(project: &Project, single: &str) {
    let sql = "SELECT task_key, rollout, resumed FROM episodes";
    assert_eq!(query(project, "rollbook.db", sql), query(project, single, sql));
    assert_same_results(project, single);
}

/// What holds even if a shard was killed and resumed.
#[track_caller]
pub fn assert_same_results(project: &Project, single: &str) {
    for view in VIEWS {
        let sql = format!("SELECT {view}");
        assert_eq!(query(project, "rollbook.db", &sql), query(project, single, &sql), "{sql}");
    }
    project.run("check").ok();
}

/// Runs `command` on `single.db` and on each of `count` shards, `0.db` and so on.
fn everywhere(project: &Project, count: u32, command: &str) -> Vec<Outcome> {
    let shard = |index| match command.starts_with("eval") {
        true => format!("{command} --name r --shard {index}/{count} --db {index}.db"),
        false => format!("{command} --db {index}.db"),
    };
    let name = if command.starts_with("eval") { "--name r" } else { "" };
    let single = format!("{command} {name} --db single.db");
    (0..count).map(shard).chain([single]).map(|line| project.run(line)).collect()
}

fn all_ok(outcomes: Vec<Outcome>) {
    for outcome in outcomes {
        outcome.ok();
    }
}

/// Fails every call for an odd task until it is fixed.
fn flaky() -> (MockModel, Arc<AtomicBool>) {
    let is_fixed = Arc::new(AtomicBool::new(false));
    let seen = is_fixed.clone();
    let model = MockModel::start(move |request| match request.turn() {
        0 => bash(format!("echo {}", request.task())),
        _ if request.task() % 2 == 1 && !seen.load(Ordering::SeqCst) => Reply::error(400, "no"),
        _ => request.solved(),
    });
    (model, is_fixed)
}

fn with_tools(model: &MockModel) -> String {
    format!("eval . {} --env.agent.harness.id bash {ON_HOST}", model.flags())
}

/// The rows of every table, private ones too, without the columns that a merge renumbers.
fn contents(project: &Project, db: &str) -> Vec<(String, Vec<String>)> {
    let db = rusqlite::Connection::open(project.path(db)).unwrap();
    let texts = |sql: &str| -> Vec<String> {
        let mut statement = db.prepare(sql).unwrap();
        statement.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    };
    let rows = |table: String| {
        let columns = texts(&format!(
            r#"SELECT 'quote(' || name || ')' FROM pragma_table_info('{table}')
               WHERE name NOT IN ('id', 'sent', 'merged', 'summary', 'former_summary', 'completed_at')
                 AND name NOT IN (SELECT "from" FROM pragma_foreign_key_list('{table}'))"#
        ));
        let row =
            ["''".to_owned()].into_iter().chain(columns).collect::<Vec<_>>().join(" || ',' || ");
        let rows = texts(&format!("SELECT {row} FROM {table} ORDER BY 1"));
        (table, rows)
    };
    let tables = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'";
    texts(tables).into_iter().map(rows).collect()
}

#[test]
fn every_row_and_column_is_kept() {
    let (model, _) = flaky();
    let picture = "images = ['data:image/png;base64,iVBORw0KGgo=']";
    let project = scored_by(4, &format!("{picture}\n{GRADED}"));
    let model_sees_parts = MockModel::start(|_| Reply::text("2"));
    project.run(format!("eval . {} --name pictures --db a.db", model_sees_parts.flags())).ok();
    crate::judges::write_taskset(&project, GRADED);
    project.run(format!("{} --name tools --db a.db", with_tools(&model))).exits(3);
    project.run("replay pictures --db a.db --env.taskset.task.rewards.correct.weight 2").ok();
    project.run("tag tools nightly --db a.db").ok();

    let before = std::fs::read(project.path("a.db")).unwrap();
    project.run("merge a.db").ok().prints("tools: added 4 episodes from a.db");
    project.run("merge a.db rollbook.db").ok().prints("tools: added 0 episodes");
    assert!(before == std::fs::read(project.path("a.db")).unwrap());
    let merged = contents(&project, "rollbook.db");
    assert!(merged.iter().any(|(table, rows)| table == "attachment" && rows.len() == 1));
    assert_eq!(merged, contents(&project, "a.db"));
    project.run("check").ok();
}

#[test]
fn shards_in_any_order_read_like_one_run_which_can_grow() {
    let (model, project) = (MockModel::start(Request::solved), scored_by(700, GRADED));
    all_ok(everywhere(&project, 2, &format!("eval . {} -s -n 600", model.flags())));
    let partial = project.run("merge 1.db --json");
    let standing = &partial.ok().reports("missing shard 0 of 2").json()[0];
    assert_eq!(json!([standing["status"], standing["missing_shards"]]), json!(["incomplete", [0]]));
    project.run("resume r").exits(2).reports("is missing shard 0 of 2");
    project.run("show r").ok().prints("rollbook merge rollbook.*-of-2.db  (1 shard missing)");
    assert_eq!(project.run("merge 0.db --json").ok().json()[0]["status"], "finished");
    assert_reads_like(&project, "single.db");

    let sent = model.count();
    project.run(format!("eval . {} -s -n 600 --name r", model.flags())).ok();
    project.run("resume r -n 610").ok();
    assert_eq!(model.count(), sent + 10);
    project.run("merge 0.db 1.db").ok().prints("added 0 episodes");
    project.run("resume r -n 610 --db single.db").ok();
    assert_reads_like(&project, "single.db");
}

#[test]
fn empty_shards_and_merges_of_merges_are_fine() {
    let project = scored_by(2, GRADED);
    all_ok(everywhere(&project, 5, "eval . -m sim/echo"));
    project.run("merge 4.db 0.db --db a.db").ok().reports("missing shards 1-3 of 5");
    project.run("merge 1.db 2.db 3.db --db b.db").ok();
    project.run("merge a.db b.db").ok();
    assert_reads_like(&project, "single.db");
}

#[test]
fn merging_again_picks_up_what_the_shards_have_gained() {
    let ((model, is_fixed), project) = (flaky(), scored_by(8, GRADED));
    project.run("eval . -m sim/echo --name earlier").ok();
    project.run("rm earlier --yes").ok();
    everywhere(&project, 2, &format!("{} -r 2", with_tools(&model)));
    project.run("merge 0.db 1.db").ok().prints("8 ok and 8 errored of 16");
    project.run("backup old.db --db 0.db").ok();
    is_fixed.store(true, Ordering::SeqCst);
    all_ok(everywhere(&project, 2, "resume r"));
    project.run("merge 1.db 0.db").ok().prints("added 8 episodes").prints("16 ok and 0 errored");
    project.run("merge old.db").ok().prints("added 0 episodes");
    assert_reads_like(&project, "single.db");

    let replay = "replay r --env.taskset.task.rewards.correct.weight 3";
    project.run(format!("{replay} --db 0.db")).ok();
    project.run("merge 0.db").ok().reports("scoring 2 of run `r` does not cover every episode");
    assert_eq!(project.value("SELECT avg(reward) FROM episodes"), 1.0);
    project.run(format!("{replay} --db 1.db")).ok();
    project.run(format!("{replay} --db single.db")).ok();
    project.run("merge 1.db").ok();
    assert_reads_like(&project, "single.db");
}

#[test]
fn a_replay_made_here_stays_current_until_episodes_are_added() {
    let project = scored_by(2, GRADED);
    project.run("eval . -m sim/echo --name r --db a.db").ok();
    project.run("merge a.db").ok();
    let replay = "replay r --env.taskset.task.rewards.correct.weight 2";
    project.run(replay).ok();
    project.run("tag r seen --db a.db").ok();
    project.run("merge a.db").ok();
    let standing = || project.rows("SELECT scoring, (SELECT count(*) FROM episodes) FROM runs");
    assert_eq!(standing(), json!([[2, 2]]));
    project.run("resume r -r 2 --db a.db").ok();
    project.run("merge a.db").ok().reports("does not cover every episode");
    assert_eq!(standing(), json!([[1, 4]]));
    project.run(replay).ok();
    assert_eq!(standing()[0][1], 4);
    project.run("check").ok();
}

#[test]
fn a_killed_shards_journal_is_resumed_after_the_merge() {
    let model = MockModel::start(|request| match request.turn() {
        _ if request.number == 2 => Reply::never(),
        0 | 1 => bash("date +%N"),
        _ => request.solved(),
    });
    let project = scored_by(1, GRADED);
    project.run("eval . -m sim/echo -r 3 --name other").ok();
    let shard = project.spawn(format!("{} --name r --shard 0/1 --db 0.db", with_tools(&model)));
    model.wait_for(3);
    project.run("merge 0.db").ok().prints("0 ok and 0 errored of 1");
    shard.kill();
    project.run("resume r").ok();
    let requests = model.requests();
    assert_eq!((requests.len(), &requests[3].body), (4, &requests[2].body));

    // Both have now finished the same attempt, each in its own way.
    project.run("resume r --db 0.db").ok();
    project.run("merge 0.db").exits(2).reports("merge into a new file");
    project.run("check").ok();
}

#[test]
fn a_run_that_went_on_in_both_files_is_refused_and_the_rest_merged() {
    let ((model, is_fixed), project) = (flaky(), scored_by(2, GRADED));
    project.run(format!("{} --name r --db a.db", with_tools(&model))).exits(3);
    project.run("merge a.db").ok();
    is_fixed.store(true, Ordering::SeqCst);
    project.run("resume r").ok();
    project.run("resume r --db a.db").ok();
    project.run("eval . -m sim/echo --name s --db a.db").ok();
    project.write("notes.db", "not a database, but long enough to be looked at as one");
    let outcome = project.run("merge notes.db a.db");
    outcome
        .exits(2)
        .reports("merge into a new file")
        .reports("notes.db")
        .prints("s: added 2 episodes");
    project.run("merge absent.db").exits(2).reports("there is no file absent.db");
    project.run("check").ok();
}

#[test]
fn different_runs_of_one_name_are_kept_apart() {
    let project = scored_by(6, GRADED);
    let eval = |flags: &str| _ = project.run(format!("eval . -m sim/echo --name r {flags}")).ok();
    eval("--shard 0/2 --db a.db");
    eval("--shard 1/2 --db b.db --sampling.temperature 1");
    eval("--shard 0/2 --db c.db");
    eval("--db d.db");
    eval("--shard 1/2 --db e.db");
    let outcome = project.run("merge a.db b.db c.db d.db e.db --json");
    outcome
        .ok()
        .reports("differ in `sampling.temperature`")
        .reports("another version of that shard");
    let runs = outcome.json();
    let runs =
        runs.as_array().unwrap().iter().map(|run| json!([run["run"], run["missing_shards"]]));
    let expected = json!([["r", []], ["r-2", [0]], ["r-3", [1]], ["r-4", []]]);
    assert_eq!(runs.collect::<Value>(), expected);
    project.run("merge e.db --db a.db").exits(2).reports("holds a shard of that name");
    project.run("backup copy.db --db d.db").ok();
    project.run("merge copy.db --db d.db").ok().prints("r: added 0 episodes");
}

#[test]
fn a_merge_that_is_killed_is_finished_by_the_next() {
    let project = scored_by(1500, "");
    for shard in 0..2 {
        project.run(format!("eval . -m sim/echo --name r --shard {shard}/2 --db {shard}.db")).ok();
    }
    // Enough for more than one transaction.
    let pad = "UPDATE task SET answer = hex(zeroblob(70000))";
    rusqlite::Connection::open(project.path("1.db")).unwrap().execute(pad, []).unwrap();
    project.run("merge 0.db").ok();
    let held = project.value("SELECT count(*) FROM task");
    let mut merge = project.spawn("merge 1.db");
    wait_until("tasks arrive", || {
        merge.has_ended() || project.value("SELECT count(*) FROM task") != held
    });
    merge.kill();
    let counts = "SELECT (SELECT count(*) FROM episodes), (SELECT count(*) FROM traces),
                         (SELECT count(*) FROM calls), (SELECT count(*) FROM messages) / 2";
    let midway = project.rows(counts);
    assert!(midway[0].as_array().unwrap().iter().all(|count| *count == midway[0][0]), "{midway}");
    project.run("merge 0.db 1.db").ok();
    assert_eq!(project.rows(counts), json!([[1500, 1500, 1500, 1500]]));
    project.run("check").ok();
}
