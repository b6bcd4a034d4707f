//! Holds the manual to the keys that the code reads.

use std::collections::BTreeSet;

use regex::Regex;
use serde_json::json;

use super::RunConfig;
use crate::config::{Config, Layer};
use crate::types::Object;

/// The pages that document the keys under a table. The first pattern that matches decides.
const PAGES: [(&str, &[&str]); 13] = [
    (r"(^|\.)(client|sampling|prices)(\.|$)", &["models"]),
    (r"\.(agent|reference|rubric)\.(base_url|api_key_var|headers|headers_from_env)$", &["models"]),
    (r"\.rewards\.(reference|rubric)\.", &["judges", "graders"]),
    (r"\.rewards\.command\.", &["agents", "graders"]),
    (r"\.rewards\.", &["graders"]),
    (r"\.task\.(setup|finalize|cleanup|validate|stops)", &["hooks", "agents"]),
    (r"\.task\.(judges|metrics)", &["judges", "graders"]),
    (r"^env\.taskset\.tools", &["tools"]),
    (r"^(env\.taskset|select)\.", &["tasksets"]),
    (r"^env\.agent\.runtime\.", &["sandboxes"]),
    (r"^env\.agent\.|^env\.retries\.", &["agents", "envs"]),
    (r"^env\.", &["envs"]),
    ("", &["config"]),
];

/// A module asks for all its keys whether or not they are set, so building one of everything lists
/// them all. Tables are left out, as their keys are there.
fn keys_of_everything() -> Vec<String> {
    let rules = ["exact", "contains", "regex", "numeric", "math", "choice", "json", "similarity"];
    let mut rewards = Object::new();
    for kind in
        rules.into_iter().chain(["short_answer", "ifeval", "reference", "command", "rubric"])
    {
        rewards.insert(kind.to_owned(), json!({"type": kind}));
    }
    rewards["command"]["command"] = json!("true");
    rewards["rubric"]["criteria"] = json!([{"name": "a", "text": "b"}]);
    let taskset = json!({
        "data": {"path": "rows.csv"},
        "task": {"rewards": rewards, "setup": {"command": "true"}},
        "tools": {"local": {"command": ["true"]}, "remote": {"url": "http://127.0.0.1:9/mcp"}},
    });
    let agent = json!({"harness": {"id": "bash"}, "retries": {"rules": [{"max_retries": 1}]}});
    let tree = json!({"model": "sim/echo", "env": {"taskset": taskset, "agent": agent}});
    let config = RunConfig::from_keys(Config::new(vec![Layer::derived("test", tree)])).unwrap();
    let keys = config.keys.keys_asked_for();
    let is_table = |key: &String| keys.iter().any(|other| other.starts_with(&format!("{key}.")));
    keys.iter().filter(|key| !is_table(key)).cloned().collect()
}

/// What stands in backticks on a page, up to any ` = VALUE`.
fn code_spans(page: &str) -> BTreeSet<String> {
    let path = format!("{}/docs/{page}.md", env!("CARGO_MANIFEST_DIR"));
    let text = std::fs::read_to_string(path).unwrap();
    let span = Regex::new(r"`\[?([\w.]+)\]?( = [^`\n]*)?`").unwrap();
    span.captures_iter(&text).map(|found| found[1].to_owned()).collect()
}

/// Whether the key's own page names it: in full, or by its end, as a page about one table does.
fn is_documented(key: &str) -> bool {
    let is_match = |(pattern, _): &&(&str, _)| Regex::new(pattern).unwrap().is_match(key);
    let (_, pages) = PAGES.iter().find(is_match).unwrap();
    let dotted = format!(".{key}");
    let mut spans = pages.iter().flat_map(|page| code_spans(page));
    spans.any(|span| {
        dotted.ends_with(&format!(".{}", span.replace("ROLE", "agent").replace(".NAME", "")))
    })
}

#[test]
fn every_config_key_is_on_the_page_of_its_table() {
    let mut missing = keys_of_everything();
    assert!(missing.contains(&"client.timeout.read".to_owned()));
    missing.retain(|key| !is_documented(key));
    assert_eq!(missing, [] as [String; 0]);
}

#[test]
fn a_name_that_is_documented_for_another_table_does_not_count() {
    assert!(is_documented("env.taskset.task.rewards.numeric.tolerance"));
    assert!(!is_documented("env.agent.runtime.tolerance"));
    assert!(!is_documented("client.tolerance"));
}
