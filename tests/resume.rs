//! A run survives being stopped in any way, and nothing that was used is sent twice.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Dice, MockModel, Project, Reply, Request, wait_until};

/// What a run found, without ids and times.
fn findings(project: &Project) -> Value {
    project.rows(
        "SELECT e.task_key, e.rollout, e.attempt, e.ok, e.reward, e.input_tokens, m.idx, m.content
         FROM episodes e JOIN traces USING (episode_id) JOIN messages m USING (trace_id)
         ORDER BY 1, 2, m.idx",
    )
}

/// A model that fails task 1 until the returned switch is set.
fn failing_task_one(failure: fn() -> Reply) -> (MockModel, Arc<AtomicBool>) {
    let fixed = Arc::new(AtomicBool::new(false));
    let is_fixed = fixed.clone();
    let model = MockModel::start(move |request| match request.task() {
        1 if !is_fixed.load(Ordering::SeqCst) => failure(),
        _ => request.solved(),
    });
    (model, fixed)
}

#[test]
fn kills_at_random_points_change_nothing_and_repeat_only_calls_in_flight() {
    const KILLS: usize = 24;
    const TASKS: u32 = 300;
    let script = |request: &Request| {
        let reply =
            if request.task().is_multiple_of(3) { Reply::text("1") } else { request.solved() };
        reply.after(Duration::from_millis(u64::from(request.task() % 5)))
    };
    let (clean, model) = (Project::with_sums(TASKS), MockModel::start(script));
    clean.run(format!("eval sums.jsonl {} -r 2", model.flags())).ok();

    let (project, model) = (Project::with_sums(TASKS), MockModel::start(script));
    let eval = format!("eval sums.jsonl {} -r 2 --name killed -c 4", model.flags());
    let mut dice = Dice::default();
    let mut in_flight = 0;
    for kill in 0..KILLS {
        // The first few die while they start up or plan, and every third later one as it starts.
        let has_run = model.count() > 0;
        let concurrency = if has_run { 1 + dice.below(6) } else { 4 };
        let line = if has_run { format!("resume killed -c {concurrency}") } else { eval.clone() };
        let running = project.spawn(line);
        if kill < 4 || kill % 3 == 0 {
            std::thread::sleep(Duration::from_micros(dice.below(60_000) as u64));
        } else {
            model.wait_for(model.count() + 1 + dice.below(20));
        }
        running.kill();
        in_flight += concurrency;
        let runs = project.run("runs --json");
        if runs.code == Some(0) && runs.json() != json!([]) {
            assert_eq!(project.value("SELECT count(*) FROM tasks"), TASKS);
            assert_eq!(project.run("show --json").json()["status"], "incomplete");
        }
    }
    std::fs::remove_file(project.path("sums.jsonl")).unwrap();
    project.run("resume -c 16").ok();

    assert_eq!(findings(&project), findings(&clean));
    assert_eq!(project.value("PRAGMA integrity_check"), "ok");
    assert_eq!(project.rows("PRAGMA foreign_key_check"), json!([]));
    assert_eq!(project.value("SELECT count(*) FROM calls"), 2 * TASKS);
    let repeats = model.count() - 2 * TASKS as usize;
    assert!(repeats <= in_flight, "{repeats} repeats, with at most {in_flight} calls in flight");
}

#[test]
fn a_kill_during_planning_leaves_no_run_and_nothing_behind() {
    let model = MockModel::start(|_| Reply::never());
    let project = Project::with_sums(1);
    project.run("eval sums.jsonl -m sim/echo --name first").ok();
    let row =
        |i| format!("{}\n", json!({"question": format!("{i} {}", "x".repeat(1000)), "answer": 1}));
    project.write("many.jsonl", (0..20_000).map(row).collect::<String>());
    let running = project.spawn(format!("eval many.jsonl {} --name second", model.flags()));
    wait_until("some tasks are stored", || project.value("SELECT count(*) FROM task") != 1);
    running.kill();
    assert_eq!(
        project.rows("SELECT run, (SELECT count(*) FROM tasks) FROM runs"),
        json!([["first", 1]])
    );

    project.run("eval sums.jsonl -m sim/echo --name third").ok();
    assert_eq!(project.value("SELECT count(*) FROM task"), 2);
}

#[test]
fn a_signal_stops_cleanly_and_says_how_to_go_on() {
    for signal in [Signal::INT, Signal::TERM] {
        let (model, fixed) = failing_task_one(Reply::never);
        let project = Project::with_sums(3);
        let running = project.spawn(format!(
            "eval sums.jsonl {} -c 1 --name 'my run' --drain-timeout 0",
            model.flags()
        ));
        model.wait_for(2);
        assert_eq!(project.run("show --json").json()["status"], "running");
        project.run("resume").exits(2).reports("in use");
        running.signal(signal).exits(130).reports("rollbook resume 'my run'");
        assert!(!project.path("rollbook.db-wal").exists());

        fixed.store(true, Ordering::SeqCst);
        project.run("eval --resume 'my run'").ok();
        assert_eq!(model.requests().iter().map(Request::task).collect::<Vec<_>>(), [0, 1, 1, 2]);
    }
}

#[test]
fn resume_tries_errors_again_and_keeps_the_failed_attempt() {
    let (model, fixed) = failing_task_one(|| Reply::error(400, "not today"));
    let project = Project::with_sums(3);
    project.run(format!("eval sums.jsonl {}", model.flags())).exits(3).prints("not today");
    fixed.store(true, Ordering::SeqCst);
    project.run("resume").ok();
    project.run("resume").ok();
    assert_eq!(model.count(), 4);
    let attempts = "SELECT attempt, ok, reward FROM attempts JOIN tasks USING (task_key)
                    WHERE idx = 1 ORDER BY 1";
    assert_eq!(project.rows(attempts), json!([[1, 0, null], [2, 1, 1.0]]));
    assert_eq!(project.value("SELECT count(*) FROM episodes WHERE ok"), 3);
}

#[test]
fn a_slot_past_max_attempts_is_no_longer_pending() {
    let (model, _) = failing_task_one(|| Reply::error(400, "never"));
    let project = Project::with_sums(2);
    project.run(format!("eval sums.jsonl {} --max-attempts 2", model.flags())).exits(3);
    let summary = project.run("resume --json").ok().json();
    assert_eq!((&summary["status"], &summary["errored"]), (&json!("finished"), &json!(1)));
    project.run("resume").ok();
    assert_eq!(model.count(), 3);
    project.run("resume --max-attempts 3").ok();
    assert_eq!(model.count(), 4);
}

#[test]
fn giving_up_closes_a_run_without_a_call() {
    let (model, _) = failing_task_one(|| Reply::error(400, "never"));
    let project = Project::with_sums(4);
    project.run(format!("eval sums.jsonl {} -c 1 --max-run-tokens 30", model.flags())).exits(3);
    let calls = model.count();
    assert_eq!(project.run("resume --give-up --json").ok().json()["status"], "finished");
    project.run("resume --max-run-tokens None").ok();
    assert_eq!(model.count(), calls);
    let errors = "SELECT error_type FROM episodes JOIN tasks USING (task_key) ORDER BY idx";
    assert_eq!(project.rows(errors), json!([[null], ["ProviderError"], [null], ["Abandoned"]]));
}

#[test]
fn a_budget_holds_across_resumes() {
    let model = MockModel::start(Request::solved);
    let project = Project::with_sums(10);
    let eval = format!("eval sums.jsonl {} -c 1 --max-run-tokens 45", model.flags());
    project.run(eval).exits(3).reports("max_run_tokens");
    project.run("resume").exits(3);
    assert_eq!(model.count(), 3);
    assert_eq!(project.value("SELECT count(*) FROM episodes WHERE NOT ok"), 0);
    assert_eq!(project.run("resume --max-run-tokens 150 --json").ok().json()["input_tokens"], 100);
}

#[test]
fn a_cost_cap_that_cannot_see_costs_stops_the_run() {
    let model = MockModel::start(Request::solved);
    let project = Project::with_sums(10);
    project
        .run(format!("eval sums.jsonl {} -c 1 --max-cost 5", model.flags()))
        .exits(3)
        .reports("prices");
    assert_eq!(model.count(), 1);
}

#[test]
fn eval_with_the_same_name_resumes_only_the_same_fingerprint() {
    let (model, moved) = (MockModel::start(Request::solved), MockModel::start(Request::solved));
    let project = Project::with_sums(3);
    let eval =
        |model: &MockModel, more| format!("eval sums.jsonl {} --name x {more}", model.flags());
    project.run(eval(&model, "--sampling.temperature 1")).ok();
    project.run(eval(&moved, "--sampling.temperature 1.0 -c 2 -r 1 --client.max-retries 0")).ok();
    project.run(eval(&model, "--sampling.temperature 0")).exits(2).reports("sampling.temperature");
    project.run("resume x --sampling.top-p 0.5").exits(2).reports("sampling.top_p");
    project.run(eval(&model, "--sampling.temperature 1 -n 2")).exits(2).reports("select.limit");
    project.write("sums.jsonl", project.read("sums.jsonl").replace("2 + 2", "2 +  2"));
    project.run(eval(&model, "--sampling.temperature 1")).exits(2).reports("data has changed");
    assert_eq!((model.count(), moved.count()), (3, 0));
}

#[test]
fn tasks_and_rollouts_can_be_raised_but_not_lowered() {
    let model = MockModel::start(Request::solved);
    let project = Project::with_sums(8);
    project.run(format!("eval sums.jsonl {} -s -n 3", model.flags())).ok();
    assert_eq!(project.run("resume -n 5 -r 2 --json").ok().json()["ok"], 10);
    assert_eq!(model.count(), 10);
    project.run("resume -n 4").exits(2).reports("only be raised");
    project.run("resume -r 1").exits(2).reports("only be raised");
    project.write("sums.jsonl", project.read("sums.jsonl").replace("What", "How much"));
    project.run("resume -n 6").exits(2).reports("data has changed");
    assert_eq!(project.run("resume -r 3 --json").ok().json()["planned"], 15);
}

#[test]
fn a_stored_dry_run_key_does_not_stop_a_resume_and_a_resume_cannot_be_dry() {
    let model = MockModel::start(|request| request.solved());
    let project = Project::with_sums(2);
    project.write("eval.toml", "dry_run = false");
    project.run(format!("eval sums.jsonl @ eval.toml {}", model.flags())).ok();
    for command in ["resume -r 2 --dry-run", "replay --dry-run"] {
        project
            .run(command)
            .exits(2)
            .reports("only a new `eval`, `suite` or `gepa` can be a dry run");
    }
    assert_eq!(model.count(), 2);
    assert_eq!(project.run("resume -r 2 --json").ok().json()["ok"], 4);
}

#[test]
fn a_run_keeps_its_raised_size_when_an_earlier_scoring_is_made_current() {
    let model = MockModel::start(|request| request.solved());
    let project = Project::with_sums(4);
    let eval = format!("eval sums.jsonl {} --name a", model.flags());
    project.run(format!("{eval} -n 2")).ok();
    project.run("replay --env.taskset.task.rewards.correct.type exact").ok();
    project.run("resume -n 3 -r 2").ok();
    project.run("replay --use 1").ok();
    let size = "SELECT config ->> '$.select.limit', config ->> '$.num_rollouts' FROM runs";
    assert_eq!(project.rows(size), json!([[3, 2]]));

    let summary = project.run("resume --json").ok().json();
    assert_eq!(
        json!([summary["planned"], summary["ok"], summary["reward"]["mean"]]),
        json!([6, 6, 1.0])
    );
    project.run(format!("{eval} -n 3 -r 2")).ok();
    assert_eq!(model.count(), 6);
}
