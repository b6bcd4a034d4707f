//! What the runs of a suite share: the budget, each endpoint's limits, and a signal's drain.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use axum::http::StatusCode;
use rustix::process::Signal;
use serde_json::json;

use super::{each, script, two_tasksets};
use crate::support::{Gate, MockModel, Reply, wait_until};

const BOTH: &str = "suite sums.jsonl more.jsonl --name s";

#[test]
fn one_cap_holds_for_all_cells_and_across_resumes() {
    let (project, model) = (two_tasksets(20), MockModel::start(script));
    // Each call uses 15 tokens.
    let command = format!("{BOTH} --base-url {} -m m2 -m m4 --max-run-tokens 450", model.url());
    project.run(&command).exits(3).reports("the suite has used");
    let sent = model.count();
    assert!((30..=32).contains(&sent), "{sent} calls");
    project.run(&command).exits(3);
    project.run(format!("{command} -m m5")).exits(3);
    project.run("resume s").exits(3);
    let unfinished = project.value("SELECT run FROM runs WHERE pending > 0 AND model != 'm5'");
    for alone in ["resume".to_owned(), format!("resume {unfinished}")] {
        project.run(alone).exits(3).reports("the suite has used");
    }
    assert_eq!(model.count(), sent);
    project.run("resume s --max-run-tokens None").ok();
    assert_eq!(model.count(), 120);
}

#[test]
fn concurrency_is_shared_by_endpoint_and_one_signal_drains_every_cell() {
    let gate = Gate::default();
    let start = || {
        let gate = gate.clone();
        MockModel::start(move |request| script(request).behind(&gate))
    };
    let (project, near, far) = (two_tasksets(20), start(), start());
    let item = |name, at: &MockModel| format!("{{model = '{name}', base_url = '{}'}}", at.url());
    let models = [item("m2", &near), item("m3", &near), item("m4", &far)].join(", ");
    project.write("suite.toml", format!("models = [{models}]"));
    let running = project.spawn(format!("{BOTH} @ suite.toml -c 6 --json"));
    near.wait_for(6);
    far.wait_for(6);
    running.send(Signal::TERM);
    wait_until("the suite drains", || running.stderr().contains("Stopping"));
    gate.open();
    let outcome = running.wait();
    assert_eq!(outcome.exits(130).reports("rollbook resume s").json()["status"], "incomplete");
    assert_eq!(outcome.stderr.matches("Stopping").count(), 1);
    assert_eq!((near.count(), far.count()), (6, 6));
    project.run("resume s").ok();
    assert_eq!((near.count(), far.count()), (80, 40));
}

#[test]
fn a_model_that_hangs_holds_up_no_other_at_its_endpoint_or_under_its_cap() {
    let model = MockModel::start(|request| match request.model() {
        "m2" => Reply::never(),
        _ => script(request),
    });
    let project = two_tasksets(20);
    let flags = "-m m2 -m m4 -c 4 --max-run-tokens 100000";
    let running = project.spawn(format!("{BOTH} --base-url {} {flags}", model.url()));
    model.wait_for(40);
    wait_until("the other finishes", || project.value("SELECT count(*) FROM episodes") == 40);
    assert_eq!(project.run("show s --json").ok().json()["status"], "running");
    running.kill();
    let table = project.run("resume s --give-up --json").ok().json();
    assert_eq!(each(&table["cells"], "/errored"), json!([20, 0, 20, 0]));
}

#[test]
fn a_rate_limit_counts_the_calls_of_every_cell() {
    let (project, model) = (two_tasksets(1), MockModel::start(script));
    let limit = "-m m2 -m m3 --client.requests-per-minute 1 -v";
    let running = project.spawn(format!("{BOTH} --base-url {} {limit}", model.url()));
    // Each cell has one call, which a limit of its own would not hold back.
    wait_until("a call waits", || running.stderr().contains("per-minute"));
    model.wait_for(1);
    assert_eq!(model.count(), 1);
}

#[test]
fn a_model_that_is_told_to_wait_holds_up_no_other_at_its_endpoint() {
    let refusal = |status, seconds: &'static str| {
        Reply::raw((status, [("retry-after", seconds)], "Not now."))
    };
    let has_failed = AtomicBool::new(false);
    // The refusal of `m2` finds nothing in flight, as `m4` is waiting to try again.
    let model = MockModel::start(move |request| match request.model() {
        "m2" => refusal(StatusCode::TOO_MANY_REQUESTS, "59").after(Duration::from_millis(300)),
        _ if !has_failed.swap(true, SeqCst) => refusal(StatusCode::INTERNAL_SERVER_ERROR, "1"),
        _ => script(request),
    });
    let (project, flags) = (two_tasksets(8), "--name s -m m2 -m m4 -c 2");
    let running = project.spawn(format!("suite sums.jsonl --base-url {} {flags}", model.url()));
    model.wait_for(10);
    running.kill();
    assert_eq!(model.requests().iter().filter(|request| request.model() == "m2").count(), 1);
}

#[test]
fn an_outage_holds_every_cell_of_the_model_and_fails_no_episode() {
    let is_back = Arc::new(AtomicBool::new(false));
    let back = is_back.clone();
    let model = MockModel::start(move |request| match request.number {
        4.. if !back.load(SeqCst) => Reply::error(503, "Restarting."),
        _ => script(request),
    });
    let project = two_tasksets(10);
    let running = project.spawn(format!("{BOTH} --base-url {} -m m2 -c 2 --json", model.url()));
    wait_until("the outage is told", || running.stderr().contains("has stopped answering"));
    is_back.store(true, SeqCst);
    let outcome = running.wait();
    assert_eq!(each(&outcome.ok().json()["cells"], "/ok"), json!([10, 10]));
    assert_eq!(outcome.stderr.matches("has stopped answering").count(), 1);
}

#[test]
fn a_limit_on_the_whole_server_fails_no_episode_of_any_model() {
    let model = MockModel::with_three_slots(Duration::from_millis(20), script);
    let command = format!("{BOTH} --base-url {} -m m2 -m m3 -m m4 --json", model.url());
    let table = two_tasksets(20).run(command).ok().json();
    assert_eq!(each(&table["cells"], "/ok"), json!(([20; 6])));
}
