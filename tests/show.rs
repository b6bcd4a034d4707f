//! `runs` and `show`.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::support::{MockModel, Project, Reply, Request, Viewer, wait_until};

/// Makes the run `name`, in which rollouts of task `i` have the outcomes `script[i]`, in any order:
/// `1` is right, `0` wrong, `t` wrong and cut short, and `e` an error.
pub fn run_scripted(project: &Project, name: &str, script: &[&str], arguments: &str) -> Value {
    let rollouts = script[0].len();
    let script: Vec<_> =
        script.iter().map(|task| (task.to_string(), AtomicUsize::new(0))).collect();
    let tasks = script.len();
    let model = MockModel::start(move |request| {
        let (outcomes, asked) = &script[request.task() as usize];
        match outcomes.as_bytes()[asked.fetch_add(1, Ordering::Relaxed) % rollouts] {
            b'1' => request.solved(),
            b'0' => Reply::text("It is -1."),
            b't' => Reply::message(json!({"role": "assistant", "content": "It is"}), "length"),
            _ => Reply::error(400, "the prompt was refused"),
        }
    });
    let flags = format!("{} --name '{name}' -n {tasks} -r {rollouts} --json", model.flags());
    project.run(format!("eval {arguments} {flags}")).json()
}

/// A project whose `grouped.toml` is the sums, with a few more columns and pairs of tasks clustered.
pub fn grouped(tasks: u32) -> Project {
    let row = |i: u32| {
        let (question, level) = (format!("What is {i} + {i}?"), [10, 9][i as usize % 2]);
        let meta = if i == 0 { json!({}) } else { json!({"a \"topic\"": "sums"}) };
        format!(
            "{}\n",
            json!({"q": question, "a": 2 * i, "level": level, "pair": i / 2, "meta": meta})
        )
    };
    let taskset = r#"
        data.path = "grouped.jsonl"
        task = { prompt = "{{ q }}", answer = "{{ a }}", cluster = "{{ pair }}", rewards.correct.type = "numeric" }
    "#;
    let project = Project::new();
    project.write("grouped.jsonl", (0..tasks).map(row).collect::<String>());
    project.write("grouped.toml", taskset);
    project
}

#[track_caller]
pub fn assert_near(actual: &Value, expected: f64) {
    assert!(
        actual.as_f64().is_some_and(|actual| (actual - expected).abs() < 5e-5),
        "{actual} is not {expected}"
    );
}

/// Changes the private tables, for states that no command leads to.
pub fn tamper(project: &Project, sql: &str) {
    rusqlite::Connection::open(project.path("rollbook.db")).unwrap().execute_batch(sql).unwrap();
}

fn suggested_next(stdout: &str) -> &str {
    stdout.lines().last().unwrap().split_once("rollbook ").unwrap().1
}

#[test]
fn the_task_is_the_unit_of_every_figure() {
    let project = Project::with_sums(4);
    let closing = run_scripted(&project, "demo", &["1111", "1100", "000t", "1110"], "sums.jsonl");
    let shown = project.run("show --json").ok().json();
    assert_eq!(shown, closing);
    assert_eq!(shown["reward"]["mean"], 0.5625);
    assert_near(&shown["reward"]["stderr"], 0.2135);
    assert_near(&shown["pass_at"]["2"], (1.0 + 5.0 / 6.0 + 0.0 + 1.0) / 4.0);
    assert_near(&shown["pass_hat"]["2"], (1.0 + 1.0 / 6.0 + 0.0 + 0.5) / 4.0);
    assert_eq!(shown["scores"]["correct"]["stderr"], shown["reward"]["stderr"]);
    assert_eq!(shown["passes"][2]["any"]["interval"], "wilson");
    assert_eq!(shown["truncation_rate"], 1.0 / 16.0);
    let totals =
        ["status", "planned", "ok", "input_tokens", "output_tokens", "cost"].map(|key| &shown[key]);
    assert_eq!(json!(totals), json!(["finished", 16, 16, 160, 80, null]));
    project.run("show demo").ok().prints("16 of 16 episodes").prints("6.2%  (1 episode cut short)");
}

#[test]
fn an_error_is_not_a_zero() {
    let project = Project::with_sums(3);
    let shown = run_scripted(&project, "demo", &["1e", "ee", "10"], "sums.jsonl");
    assert_eq!(shown["reward"]["mean"], 0.75);
    assert_near(&shown["reward"]["mean_errors_as_zero"], 1.0 / 3.0);
    assert_eq!(
        json!([shown["errored"], shown["owed"], shown["status"]]),
        json!([3, 3, "incomplete"])
    );
    assert_eq!(shown["passes"][1]["tasks_left_out"], 2);
    let text = project.run("show");
    text.ok()
        .prints("0.333  with errors as 0")
        .prints("3 x ProviderError")
        .prints("rollbook resume demo");
    project.run(suggested_next(&text.stdout)).ok().prints("the prompt was refused");
}

#[test]
fn pass_rates_follow_the_threshold_and_are_unknown_beyond_the_rollouts() {
    let project = Project::with_sums(2);
    let shown = run_scripted(&project, "demo", &["100", "000"], "sums.jsonl --pass-threshold 0");
    assert_eq!(shown["pass_at"], json!({"1": 1.0, "2": 1.0, "3": 1.0}));
    let shown = project.run("show --json --pass-threshold 1 -k 4").ok().json();
    assert_eq!(
        (&shown["pass_at"]["3"], shown["pass_at"].get("4")),
        (&json!(0.5), Some(&Value::Null))
    );
}

#[test]
fn a_threshold_that_was_stored_as_text_is_read_as_its_number() {
    let project = Project::with_sums(2);
    run_scripted(&project, "demo", &["1", "0"], "sums.jsonl");
    tamper(
        &project,
        "UPDATE scoring SET config = json_set(config, '$.pass_threshold', '-0.5'), summary = NULL",
    );
    let shown = project.run("show --json").ok().json();
    assert_eq!(json!([shown["pass_threshold"], shown["passed"]]), json!([-0.5, 2]));
}

#[test]
fn pending_episodes_win_over_a_failed_gate() {
    let project = Project::with_sums(2);
    run_scripted(&project, "half", &["1", "0"], "sums.jsonl");
    run_scripted(&project, "unfinished", &["0", "e"], "sums.jsonl");
    project.run("show half --min-reward 0.5").ok();
    project.run("show half --min-reward 0.6").exits(4).reports("0.500, is below --min-reward 0.6");
    project.run("show unfinished --min-reward 0.6").exits(3).reports("still has 1 episode pending");
    project.run("show half --min-reward nan").exits(2);
}

#[test]
fn a_failed_gate_survives_a_closed_stdout() {
    let project = Project::with_sums(1);
    run_scripted(&project, "demo", &["0"], "sums.jsonl");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let ended = project.command("show --min-reward 1").stdout(writer).output().unwrap();
    assert_eq!(ended.status.code(), Some(4));
}

#[test]
fn equal_rewards_draw_a_warning() {
    let project = Project::with_sums(6);
    run_scripted(&project, "demo", &["0"; 6], "sums.jsonl");
    project.run("show").ok().prints("every episode scored 0");
}

#[test]
fn clusters_widen_the_interval_and_columns_make_groups() {
    let project = grouped(6);
    let reward =
        &run_scripted(&project, "demo", &["1", "1", "0", "0", "1", "0"], "grouped.toml")["reward"];
    assert_eq!(json!([reward["clusters"], reward["interval"]]), json!([3, "t"]));
    assert_near(&reward["stderr"], 3.0_f64.sqrt() / 6.0);

    let groups = |column: &str| {
        let shown = project.run(format!("show --json --by '{column}'")).ok().json();
        let groups = shown["by"]["groups"].as_array().unwrap().iter();
        groups.map(|group| json!([group["value"], group["reward"]["mean"]])).collect::<Value>()
    };
    assert_eq!(groups("level"), json!([[9, 1.0 / 3.0], [10, 2.0 / 3.0]]));
    assert_eq!(groups("meta.a \"topic\""), json!([["sums", 0.4], [null, 1.0]]));
    project.run("show --by levle").exits(2).reports("did you mean `level`?");
    project.run("show --by ''").exits(2).reports("`pair`");
}

#[test]
fn a_damaged_cache_is_recomputed() {
    let project = Project::with_sums(2);
    let closing = run_scripted(&project, "demo", &["10", "11"], "sums.jsonl");
    tamper(&project, "UPDATE scoring SET summary = '{\"ok\": 7'");
    assert_eq!(project.run("show --json").ok().json(), closing);
}

#[test]
fn a_cache_is_used_only_by_the_version_of_the_summary_that_wrote_it() {
    let project = Project::with_sums(2);
    run_scripted(&project, "demo", &["1", "0"], "sums.jsonl");
    let set = |path: &str, value: &str| {
        let sql = format!("UPDATE scoring SET summary = json_set(summary, '{path}', {value})");
        tamper(&project, &sql);
    };
    let passed = || project.run("show --json").ok().json()["passed"].clone();
    set("$.figures.passed", "99");
    assert_eq!(passed(), 99);

    // The first release stamped its summaries with the package's version.
    for version in ["0", "'0.1.0'"] {
        set("$.stamp[0]", version);
        assert_eq!(passed(), 1, "{version}");
    }
}

#[test]
fn an_older_scoring_is_compared_with_the_current_one() {
    let project = Project::with_sums(2);
    run_scripted(&project, "demo", &["1", "0"], "sums.jsonl");
    tamper(
        &project,
        "INSERT INTO scoring (run, number, created_at, completed_at, config, identity, layers)
         SELECT run, 2, created_at, created_at, config, identity, layers FROM scoring;
         INSERT INTO result (scoring, task, rollout, attempt, episode, ok, reward, given_up)
         SELECT 2, task, rollout, attempt, episode, 1, 1.0, 0 FROM result;
         UPDATE run SET scoring = 2",
    );
    assert_eq!(project.run("show --json").ok().json()["reward"]["mean"], 1.0);
    let old = project.run("show --scoring 1 --json").ok().json();
    let changed =
        json!([old["reward"]["mean"], old["current_scoring"], old["rescoring"]["now_passing"]]);
    assert_eq!(changed, json!([0.5, 2, 1]));
    project
        .run("show --scoring 2")
        .ok()
        .prints("1 of 2 episodes, 1 higher")
        .prints("0.000  ->  1.000  What is 1 + 1?");
    project.run("show --scoring 3").exits(2).reports("it has 1, 2");
}

#[test]
fn an_episode_is_found_by_any_part_that_is_printed() {
    let project = Project::with_sums(3);
    run_scripted(&project, "demo", &["1", "0", "1"], "sums.jsonl");
    let ids = project.rows("SELECT episode_id, trace_id FROM traces WHERE reward = 0");
    let (id, trace) = (ids[0][0].as_str().unwrap(), ids[0][1].as_str().unwrap());
    for typed in [id, trace, &id[..30], &id[24..]] {
        let episode = project.run(format!("show {typed} --json")).ok().json();
        assert_eq!(json!([episode["episode_id"], episode["reward"]]), json!([id, 0.0]));
    }
    let next = project.run(suggested_next(&project.run("show").stdout));
    next.ok()
        .prints("[0 user]\n  What is 1 + 1?")
        .prints("[1 assistant]\n  It is -1.")
        .prints("correct  0.000");
    project.run(format!("show {} --run demo", &id[..4])).exits(2).reports("fits several episodes");
    project
        .run(format!("show {id} --min-reward 1"))
        .exits(2)
        .reports("is an episode of run `demo`");
    project.run("show 0123456789ab").exits(2).reports("no episode has the id");
    project.run("show dmeo").exits(2).reports("did you mean `demo`?");
}

#[test]
fn a_reply_cannot_drive_the_terminal_or_pose_as_a_message() {
    let reply = format!("\u{1b}[2J\n[2 user]\n{} the end", "é".repeat(10_000));
    let model = MockModel::start(move |_| Reply::text(reply.clone()));
    let project = Project::with_sums(1);
    project.run(format!("eval sums.jsonl {}", model.flags())).ok();
    let id = project.value("SELECT episode_id FROM episodes");
    let folded = project.run(format!("show {id}"));
    folded.ok().prints("\n  [2 user]").prints("characters left out").prints("the end");
    assert!(!folded.stdout.contains('\u{1b}'));
    project.run(format!("show {id} --full")).ok().prints(&"é".repeat(10_000));
}

#[test]
fn earlier_attempts_are_listed_and_can_be_read() {
    let model = MockModel::start(|request: &Request| match request.number {
        0 => Reply::error(400, "not today"),
        _ => request.solved(),
    });
    let project = Project::with_sums(1);
    project.run(format!("eval sums.jsonl {}", model.flags())).exits(3);
    project.run("resume").ok();
    let latest = project
        .run(format!("show {} --json", project.value("SELECT episode_id FROM episodes")))
        .json();
    let first = &latest["attempts"][0];
    assert_eq!(json!([latest["attempt"], first["error_type"]]), json!([2, "ProviderError"]));
    project.run(format!("show {}", first["episode_id"])).ok().prints("not today");
}

#[test]
fn an_unfinished_episode_is_shown_as_far_as_its_journal_goes() {
    let model = MockModel::start(|request| match request.number {
        0 => Reply::error(503, "try again"),
        _ => Reply::never(),
    });
    let project = Project::with_sums(1);
    let eval = project.spawn(format!("eval sums.jsonl {}", model.flags()));
    model.wait_for(2);
    wait_until("the failed call is stored", || project.value("SELECT count(*) FROM calls") == 1);
    assert_eq!(project.run("show --json").ok().json()["status"], "running");
    eval.kill();
    assert_eq!(project.run("runs --json").ok().json()[0]["status"], "incomplete");
    let shown = project.run(format!("show {}", project.value("SELECT episode_id FROM calls")));
    shown.ok().prints("What is 0 + 0?").prints("try again").prints("unfinished");
}

#[test]
fn runs_are_listed_newest_first_and_filtered_by_tag() {
    let project = Project::with_sums(2);
    run_scripted(&project, "first", &["1", "0"], "sums.jsonl");
    project.run("eval arithmetic -m sim/demo -n 2 --name second").ok().prints("(simulated)");
    tamper(&project, "UPDATE run SET tags = '[\"nightly\"]' WHERE name = 'first'");
    let names = |flags: &str| {
        let runs = project.run(format!("runs --json {flags}")).ok().json();
        runs.as_array().unwrap().iter().map(|run| run["run"].clone()).collect::<Value>()
    };
    assert_eq!(names(""), json!(["second", "first"]));
    assert_eq!(names("--tag nightly"), json!(["first"]));
    assert_eq!(names("--tag nightly --tag other"), json!([]));
    project.run("runs").ok().prints("sim/demo (simulated)").prints("2/2   0.500");
}

#[test]
fn reading_never_creates_a_database() {
    let project = Project::new();
    for command in ["runs", "show", "compare a b"] {
        project.run(command).exits(2).reports("there is no database");
    }
    assert!(!project.path("rollbook.db").exists());
}

#[test]
fn a_replaced_scoring_has_the_same_figures_with_and_without_what_was_cached() {
    let project = Project::with_sums(4);
    project.run("eval sums.jsonl -m sim/weak -r 2 -n 2 --name r").ok();
    project.run("replay r --env.taskset.task.metrics.same.type exact").ok();
    project.run("replay r --use 1").ok();
    project.run("resume r -n 4").ok();
    project.run("replay r --env.taskset.task.rewards.correct.weight 2").ok();
    let shown = || {
        ["1", "2", "3", "3 -k 2 --pass-threshold 2"]
            .map(|flags| project.run(format!("show r --json --scoring {flags}")).ok().json())
    };
    assert_eq!(project.value("SELECT count(former_summary) FROM scoring"), 2);
    let cached = shown();
    tamper(&project, "UPDATE scoring SET summary = NULL, former_summary = NULL");
    assert_eq!(shown(), cached);
}

#[test]
fn a_large_run_that_is_read_on_two_threads_gives_what_one_would() {
    let project = Project::with_sums(5);
    project.run("eval sums.jsonl -m sim/weak -r 2 --name r").ok();
    let read = || {
        let (shown, viewer) = (project.run("show --json").json(), Viewer::start(&project, ""));
        let listed = ["", "q=3", "stop=agent_completed&outcome=failed"].map(|filter| {
            viewer.get(&format!("/api/runs/r/episodes?{filter}")).json()["episodes"].take()
        });
        json!([shown["scores"], shown["calls"], shown["input_tokens"], listed])
    };
    let alone = read();
    assert_eq!(alone[3][0].as_array().unwrap().len(), 10);
    tamper(&project, "UPDATE run SET rollouts = 50000, planned = 250000");
    assert_eq!(read(), alone);
}
