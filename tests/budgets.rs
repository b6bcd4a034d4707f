//! A cap holds at any concurrency, and prices that come late fill in what was unknown.

use std::time::Duration;

use axum::Json;
use serde_json::{Value, json};

use crate::judges::scored_by;
use crate::support::{MockModel, Project, Reply, Request};

/// At these, a token costs a tenth of a cent.
pub const PRICES: &str = "--prices.input 1000 --prices.output 1000";
/// Long enough for every call that is let through to be in flight with the others.
const LATENCY: Duration = Duration::from_millis(20);

fn completion(message: Value, input: usize, output: usize) -> Reply {
    let usage = json!({"prompt_tokens": input, "completion_tokens": output});
    let choice = json!({"index": 0, "message": message, "finish_reason": "stop"});
    Reply::raw(Json(json!({"choices": [choice], "usage": usage})))
}

/// A reply that reports so many tokens.
pub fn using(text: &str, input: usize, output: usize) -> Reply {
    completion(json!({"role": "assistant", "content": text}), input, output)
}

/// Calls a tool that does not exist, so that the agent takes another turn.
pub fn costly_tool_call(tokens_each_way: usize) -> Reply {
    let function = json!({"name": "missing", "arguments": "{}"});
    let calls = json!([{"id": "call_0", "type": "function", "function": function}]);
    completion(json!({"role": "assistant", "tool_calls": calls}), tokens_each_way, tokens_each_way)
}

#[track_caller]
fn assert_spent_about(project: &Project, cap: f64) {
    let spent = project.value("SELECT sum(cost) FROM calls").as_f64().unwrap();
    assert!((0.999 * cap..=1.1 * cap).contains(&spent), "${spent} of ${cap}");
}

#[test]
fn a_cap_holds_at_the_default_concurrency_and_across_resumes() {
    let model = MockModel::start(|_| using("0", 40, 50).after(LATENCY));
    let project = Project::with_sums(500);
    let eval = format!("eval sums.jsonl {} {PRICES} --max-cost 1", model.flags());
    project.run(eval).exits(3).reports("max_cost");
    assert_eq!(model.count(), 12);
    project.run("resume --max-cost 20").exits(3);
    assert_spent_about(&project, 20.0);
    project.run("resume --max-cost None --max-run-tokens 25000").exits(3).reports("max_run_tokens");
    assert_spent_about(&project, 25.0);
}

#[test]
fn a_cap_holds_when_the_short_replies_come_first() {
    let model = MockModel::start(|request| match request.number {
        ..8 => using("0", 5, 5),
        _ => using("0", 5, 195).after(LATENCY),
    });
    let project = Project::with_sums(500);
    project.run(format!("eval sums.jsonl {} {PRICES} --max-cost 10", model.flags())).exits(3);
    assert_spent_about(&project, 10.0);
}

#[test]
fn a_cap_holds_when_short_replies_keep_overtaking_long_ones() {
    let model = MockModel::start(|request| match request.number % 10 {
        9 => using("0", 5, 4000).after(25 * LATENCY),
        _ => using("0", 5, 5),
    });
    let project = Project::with_sums(500);
    project.run(format!("eval sums.jsonl {} {PRICES} --max-cost 100", model.flags())).exits(3);
    assert_spent_about(&project, 100.0);
}

#[test]
fn a_cap_holds_when_a_rare_reply_runs_on() {
    let model = MockModel::start(|request| match request.number % 100 {
        99 => using("0", 0, 30_000).after(150 * LATENCY),
        _ => using("0", 50, 50),
    });
    let project = Project::with_sums(1000);
    project.run(format!("eval sums.jsonl {} {PRICES} --max-cost 60", model.flags())).exits(3);
    let long_replies = project.value("SELECT count(*) FROM calls WHERE cost = 30");
    assert_eq!(long_replies, 2, "the second takes it past the cap");
}

#[test]
fn max_tokens_bounds_replies_that_are_like_none_before() {
    let model = MockModel::start(|request| match request.number {
        ..100 => using("0", 1, 1),
        _ => using("0", 1, 999).after(LATENCY),
    });
    let project = Project::with_sums(500);
    let limits = "--max-cost 20 --sampling.max-tokens 1000";
    project.run(format!("eval sums.jsonl {} {PRICES} {limits}", model.flags())).exits(3);
    assert_spent_about(&project, 20.0);
}

#[test]
fn a_distant_cap_holds_back_only_the_first_call() {
    let model = MockModel::start(|request| match request.number {
        0 => request.solved(),
        _ => Reply::never(),
    });
    let project = Project::with_sums(200);
    let _running =
        project.spawn(format!("eval sums.jsonl {} {PRICES} --max-cost 100000", model.flags()));
    model.wait_for(1 + 128);
}

#[test]
fn a_small_budget_buys_whole_episodes() {
    let model = MockModel::start(|request| match request.turn() {
        ..4 => costly_tool_call(50),
        _ => using("0", 50, 50),
    });
    let project = Project::with_sums(200);
    project.run(format!("eval sums.jsonl {} {PRICES} --max-cost 5", model.flags())).exits(3);
    assert_spent_about(&project, 5.0);
    let episodes = project.value("SELECT count(*) FROM episodes").as_u64().unwrap();
    assert!(episodes >= 7, "50 calls finished only {episodes} episodes of 5 calls");
}

#[test]
fn a_cap_holds_for_the_judges_of_a_replay() {
    let model = MockModel::start(|request| match request.model() {
        "judge" => using("yes", 50, 50).after(LATENCY),
        _ => using("0", 0, 1),
    });
    let project = scored_by(200, "rewards.right.type = 'numeric'");
    project.run(format!("eval . {} {PRICES}", model.flags())).ok();
    let judge = "rewards.right = { type = 'reference', model = 'judge', \
                 prices = { input = 1000, output = 1000 } }";
    crate::judges::write_taskset(&project, judge);
    project.run("replay --max-cost 2").exits(3).reports("max_cost");
    assert_spent_about(&project, 2.0);
}

#[test]
fn a_cap_holds_over_all_the_runs_of_a_search() {
    let model = MockModel::start(|_| using("```\nBe exact.\n```", 50, 50).after(LATENCY));
    let project = Project::with_sums(200);
    let search =
        "--initial-prompt Add. --num-train 20 --num-val 150 --reflection-minibatch-size 20";
    let gepa = format!("gepa sums.jsonl {} {PRICES} {search} --max-cost 15.5", model.flags());
    project.run(gepa).exits(3).reports("max_cost");
    assert!((155..=163).contains(&model.count()), "{}", model.count());
}

#[test]
fn a_cap_holds_for_a_recorded_script_that_calls_in_parallel() {
    let script = r#"
import json, os, threading, urllib.request

def ask(number):
    body = {"model": "m", "messages": [{"role": "user", "content": str(number)}]}
    url, key = os.environ["OPENAI_BASE_URL"], os.environ["OPENAI_API_KEY"]
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    urllib.request.urlopen(urllib.request.Request(f"{url}/chat/completions", json.dumps(body).encode(), headers))

for number in range(40):
    threading.Thread(target=ask, args=[number]).start()
"#;
    let model = MockModel::start(|_| using("0", 50, 55).after(LATENCY));
    let project = Project::new();
    project.write("s.py", script);
    let _ = project
        .run(format!("record --base-url {} {PRICES} --max-cost 1 -- python3 s.py", model.url()));
    assert_eq!(model.count(), 10);
}

fn costs(project: &Project) -> Value {
    project.rows(
        "SELECT (SELECT round(sum(cost), 6) FROM calls), (SELECT round(sum(cost), 6) FROM episodes)",
    )
}

#[test]
fn prices_given_to_resume_fill_in_unknown_costs_and_count_against_the_cap() {
    let model = MockModel::start(|request| match request.turn() {
        0 => Reply::tool_calls(&[("missing", json!({}))]),
        _ => request.solved(),
    });
    let project = Project::with_sums(4);
    // This leaves the second episode between its two calls.
    project.run(format!("eval sums.jsonl {} -c 1 --max-run-tokens 45", model.flags())).exits(3);
    assert_eq!(costs(&project), json!([[null, null]]));

    project.run(format!("resume {PRICES} --max-run-tokens None --max-cost 0.04")).exits(3);
    assert_eq!((costs(&project), model.count()), (json!([[0.045, 0.03]]), 3));
    project.run("resume --max-cost None").ok();
    assert_eq!(costs(&project), json!([[0.12, 0.12]]));

    project.run("resume --prices.input 1 --prices.output 1").ok();
    assert_eq!(costs(&project), json!([[0.12, 0.12]]));
}

#[test]
fn prices_given_to_replay_reach_only_the_calls_of_their_model() {
    let model = MockModel::start(|request: &Request| match request.model() {
        "judge" => Reply::text("yes"),
        _ => request.solved(),
    });
    let project = scored_by(2, "rewards.right = { type = 'reference', model = 'judge' }");
    project.run(format!("eval . {}", model.flags())).ok();
    let summary = project.run(format!("replay {PRICES} --json")).ok().json();
    assert_eq!((&summary["cost"], &summary["unpriced_calls"]), (&json!(0.03), &json!(2)));

    let judge = "--env.taskset.task.rewards.right.prices";
    project.run(format!("replay {judge}.input 100 {judge}.output 0")).ok();
    assert_eq!((costs(&project), model.count()), (json!([[0.032, 0.032]]), 4));
}
