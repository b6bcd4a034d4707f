//! A run has one agent, and can be continued as long as it does.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::json;

use super::changed_code::as_first_release;
use crate::agents::ON_HOST;
use crate::interception::CLIENT;
use crate::support::{MockModel, Project, Reply, Request};

const AGENT: &str = "from client import *\nchat(read('ROLLBOOK_PROMPT_FILE'))";

/// The project, and a command that gives the agent `files`.
fn with_agent(model: &MockModel, files: &str) -> (Project, String) {
    let project = Project::with_sums(4);
    project.write("client.py", CLIENT).write("agent.py", AGENT);
    let harness = format!("harness = {{ command = 'python3 agent.py', files = {files} }}");
    project.write("eval.toml", format!("[env.agent]\n{harness}"));
    (project, format!("eval sums.jsonl @ eval.toml {} {ON_HOST} --name r", model.flags()))
}

#[test]
fn a_run_of_the_first_release_can_be_given_what_its_sandbox_had() {
    let project = Project::with_sums(3);
    project.write("data/notes.txt", "").run("eval sums.jsonl -m sim/echo -n 1").ok();
    let access =
        "--env.agent.runtime.allow '[\"*\", \"mirror.example\"]' --env.agent.runtime.mounts data";
    project.run(format!("resume {access}")).exits(2).reports("changes results");
    as_first_release(&project, 0.0);
    project.run(format!("resume -n 2 {access}")).ok();
    project.run("resume -n 3").ok();
    assert!(project.value("SELECT config FROM runs").to_string().contains("mirror.example"));
    project.run("resume --env.agent.runtime.allow other.example").exits(2);
}

#[test]
fn an_edited_agent_does_not_pass_on_the_old_ones_episodes() {
    let model = MockModel::start(Request::solved);
    let (project, eval) = with_agent(&model, "['agent.py', 'client.py']");
    let gated = format!("{eval} -n 1 --min-reward 1");
    project.run(&gated).ok();
    project.run(&gated).ok();
    project.write("agent.py", "raise SystemExit(1)");
    project.run(&gated).exits(2).reports("`agent.py` in `env.agent.harness.files` has changed");
    project.run("resume r -n 2").exits(2).reports("`agent.py`");

    as_first_release(&project, 1.0);
    project.run(&gated).ok();
}

#[test]
fn the_database_and_logs_in_an_agents_folder_are_not_part_of_it() {
    let model = MockModel::start(Request::solved);
    let (project, eval) = with_agent(&model, "['agent.py', 'client.py', 'more']");
    let eval = format!("{eval} -n 1 --db more/results.db");
    project.write("more/notes.txt", "a").run(&eval).ok();
    project.write("more/run.log", "a").write("more/__pycache__/a.pyc", "a").run(&eval).ok();
    project.write("more/notes.txt", "b").run(&eval).exits(2).reports("`more` in");
}

#[test]
fn a_harnesss_variables_count_and_are_not_stored() {
    let (model, project) = (MockModel::start(Request::solved), Project::with_sums(1));
    let shell = format!("--env.agent.harness.id bash {ON_HOST}");
    let eval = |name: &str, value: &str| {
        let variable = format!("--env.agent.harness.env.MODE {value}");
        project.run(format!("eval sums.jsonl {} {shell} --name {name} {variable}", model.flags()))
    };
    for name in ["a", "a", "b"] {
        eval(name, "cautious").ok();
    }
    eval("a", "reckless").exits(2).reports("`env.agent.harness.env.MODE` has changed");
    project.run("resume a --env.agent.harness.env.MODE reckless").exits(2);
    project.run("resume a --env.agent.harness.env.MODE cautious").ok();

    let stored = "SELECT count(DISTINCT layers -> '$.harness.variables'),
                         sum(instr(layers || config || identity, 'cautious')) FROM scoring";
    assert_eq!(project.rows(stored), json!([[2, 0]]));
    assert_eq!(project.run("compare a b --json").ok().json()["config_differences"], json!([]));
}

#[test]
fn shards_of_other_agents_are_kept_apart() {
    let model = MockModel::start(Request::solved);
    let (project, eval) = with_agent(&model, "['agent.py', 'client.py']");
    for (db, shard, mode) in [("a", 0, "x"), ("b", 1, "x"), ("c", 1, "y")] {
        let variable = format!("--env.agent.harness.env.MODE {mode}");
        project.run(format!("{eval} --shard {shard}/2 --db {db}.db {variable}")).ok();
    }
    project.run("merge a.db c.db").ok().reports("they differ in `env.agent.harness.env.MODE`");
    assert_eq!(project.run("merge b.db --json").ok().json()[0]["status"], "finished");
}

#[test]
fn a_config_file_can_name_the_shard() {
    let project = Project::with_sums(8);
    project.write("eval.toml", "model = 'sim/echo'\nname = 'r'\nshard = '0/2'");
    project.run("eval sums.jsonl @ eval.toml").ok();
    project.run("eval sums.jsonl @ eval.toml --shard 1/2").ok();
    project.run("resume r @ eval.toml --db rollbook.0-of-2.db").ok();
    project.run("validate sums.jsonl @ eval.toml").ok();
    project.run("merge rollbook.0-of-2.db rollbook.1-of-2.db").ok();
    assert_eq!(project.value("SELECT count(*) FROM episodes"), 8);
}

#[test]
fn retries_during_an_outage_leave_attempts_for_resume() {
    let is_up = Arc::new(AtomicBool::new(false));
    let seen = is_up.clone();
    let model = MockModel::start(move |request| {
        if seen.load(SeqCst) { request.solved() } else { Reply::error(400, "down") }
    });
    let project = Project::with_sums(1);
    let retries = "--env.retries.max-retries 1 --max-attempts 2";
    project.run(format!("eval sums.jsonl {} {retries}", model.flags())).exits(3);
    assert_eq!(model.count(), 2);
    is_up.store(true, SeqCst);
    assert_eq!(project.run("resume --json").ok().json()["reward"]["mean"], 1.0);
}
