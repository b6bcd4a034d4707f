//! The examples with Python or tools, and `init`. The scripted models solve them from what they see.

use serde_json::{Value, json};

use crate::support::{MockModel, Project, Reply, Request};
use crate::tools::HttpServer;

fn mean_reward(example: &str, script: fn(&Request) -> Reply) -> (Project, Value) {
    let (project, model) = (Project::new(), MockModel::start(script));
    let summary = project.run(format!("eval {example} {} --json", model.flags())).ok().json();
    (project, summary["reward"]["mean"].clone())
}

#[test]
fn reverse_text_rewards_the_reversal_and_not_an_echo() {
    let (project, mean) = mean_reward("reverse-text", |request| {
        let reversed: String = request.prompt().chars().rev().collect();
        Reply::text(format!("<reversed>{reversed}</reversed>"))
    });
    assert_eq!(mean, 1.0);
    assert_eq!(project.value("SELECT count(DISTINCT prompt) FROM tasks"), 20);
    let echo = project.run("eval reverse-text -m sim/echo -n 3 --json").ok().json();
    assert_eq!(echo["reward"]["mean"], 0.0);
}

#[test]
fn glossary_explains_its_words() {
    let (project, mean) = mean_reward("glossary -n 1", |request| match request.turn() {
        0 => Reply::tool_calls(&[("glossary_lookup", json!({"word": "brindles"}))]),
        1 => {
            let hint = request.texts("tool")[0].rsplit(' ').next();
            Reply::tool_calls(&[("glossary_lookup", json!({"word": hint}))])
        }
        _ => {
            let mut words = request.texts("tool")[1].split(' ');
            let jars: u32 = words.find_map(|word| word.parse().ok()).unwrap_or(0);
            Reply::text(format!("Answer: {}", 3 * jars))
        }
    });
    assert_eq!(mean, 1.0);
    assert_eq!(project.value("SELECT score FROM scores WHERE name = 'lookups'"), 2.0);
}

#[test]
fn scratchpad_keeps_each_rollouts_notes_apart() {
    let (_, mean) = mean_reward("scratchpad -r 3", |request| {
        let titles: Vec<_> = request.prompt().split('`').skip(1).step_by(2).collect();
        let read = |at: usize| ("scratchpad_read", json!({"title": titles[at]}));
        let write = |at: usize| {
            let text = request.texts("tool")[1 - at];
            ("scratchpad_write", json!({"title": titles[at], "text": text}))
        };
        match request.turn() {
            0 => Reply::tool_calls(&[read(0), read(1)]),
            1 => Reply::tool_calls(&[write(0), write(1)]),
            _ => Reply::text("Done."),
        }
    });
    assert_eq!(mean, 1.0);
    assert_eq!(mean_reward("scratchpad", |_| Reply::text("Done.")).1, 0.0);
}

#[test]
fn wiki_search_finds_the_page_with_the_answer() {
    let (_, mean) = mean_reward("wiki-search -n 1", |request| {
        let seen = request.texts("tool").pop().unwrap_or_default();
        match request.turn() {
            0 => Reply::tool_calls(&[("wiki_search", json!({"query": request.prompt()}))]),
            1 => Reply::tool_calls(&[("wiki_read", json!({"title": seen.lines().next()}))]),
            _ => Reply::text(seen),
        }
    });
    assert_eq!(mean, 1.0);
}

#[test]
fn remote_mcp_uses_the_server_that_it_is_pointed_at() {
    let server = HttpServer::start();
    let example = format!("remote-mcp -n 1 --env.taskset.tools.docs.url {}", server.url());
    let (_, mean) = mean_reward(&example, |request| match request.texts("tool").pop() {
        None => Reply::tool_calls(&[("docs_echo", json!({"text": "RIPGREP_CONFIG_PATH"}))]),
        Some(found) => Reply::text(found),
    });
    assert_eq!(mean, 1.0);
}

#[test]
fn init_writes_a_taskset_that_runs_and_replaces_nothing() {
    let project = Project::new();
    project.run("init 'my set'").ok().prints("rollbook eval 'my set' -m sim/demo");
    assert_eq!(project.run("eval 'my set' -m sim/demo --json").ok().json()["ok"], 5);
    assert_eq!(project.value("SELECT taskset FROM runs"), "my set");

    project.write("taken/hooks.py", "mine");
    project.run("init taken --hook").exits(2).reports("taken/hooks.py already exists");
    assert_eq!(project.read("taken/hooks.py"), "mine");
    assert!(!project.path("taken/taskset.toml").exists());
}

#[test]
fn init_can_add_a_hook_and_a_tool() {
    let model = MockModel::start(|request| match request.texts("tool").pop() {
        None => Reply::tool_calls(&[("calculator_multiply", json!({"a": 6, "b": 7}))]),
        Some(product) => Reply::text(format!("Answer: {product}")),
    });
    let project = Project::new();
    let written = project.run("init set --hook --tool --json").ok().json();
    assert_eq!(written["files"].as_array().unwrap().len(), 4);
    project.run(format!("eval set -n 1 {}", model.flags())).ok();
    let scores = project.rows("SELECT name, score FROM scores ORDER BY name");
    assert_eq!(scores, json!([["concise", 1.0], ["correct", 1.0]]));
}
