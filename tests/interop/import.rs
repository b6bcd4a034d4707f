//! What verifiers and Inspect really wrote, and verifiers' own loaders on what rollbook writes.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::{installed, shared, stdout_of};
use crate::support::Project;

const TOTALS: [(&str, &str); 11] = [
    ("tasks", "count(*) FROM tasks WHERE prompt IS NOT NULL AND answer IS NOT NULL"),
    ("episodes", "count(*) FROM episodes"),
    ("ok_episodes", "total(ok) FROM episodes"),
    ("traces", "count(*) FROM traces"),
    ("reward_sum", "total(reward) FROM traces"),
    ("input_tokens", "total(input_tokens) FROM episodes"),
    ("input_tokens", "total(input_tokens) FROM calls"),
    ("output_tokens", "total(output_tokens) FROM episodes"),
    ("output_tokens", "total(output_tokens) FROM calls"),
    ("turns", "total(turns) FROM episodes"),
    ("tool_results", "count(result) FROM tool_calls"),
];

const LOAD: &str = "
import json, sys
from verifiers.v1.episode import WireEpisode
episodes = [WireEpisode.model_validate_json(line) for line in open(sys.argv[1], 'rb')]
traces = [trace for episode in episodes for trace in episode.traces]
print(json.dumps([[
    len(episodes),
    sum(episode.ok for episode in episodes),
    sum(len(trace.nodes) for trace in traces),
    float(sum(trace.reward for trace in traces if trace.ok)),
    sum(call.usage.completion_tokens for trace in traces for call in trace.calls if call.usage),
]]))
";

fn importing_everything() -> Project {
    let project = Project::new();
    project.run(format!("import {:?}", shared("data/imports"))).ok();
    project
}

#[test]
fn shared_every_folder_imports_to_its_peers_totals() {
    let pattern = shared("data/imports").join("*/*/expected.json");
    let cases: Vec<_> = glob::glob(pattern.to_str().unwrap()).unwrap().flatten().collect();
    assert_eq!(cases.len(), 25);
    for case in cases {
        let expected: Value = fs::read_to_string(&case).unwrap().parse().unwrap();
        let (project, import) = (Project::new(), format!("import {:?}", case.parent().unwrap()));
        project.run(&import).ok();
        project.run(&import).ok().prints("added 0 episodes");
        for (key, query) in TOTALS {
            let found = project.value(&format!("SELECT {query}"));
            assert_eq!(found.as_f64(), expected[key].as_f64(), "{key} of {}", case.display());
        }
    }
}

#[test]
fn shared_every_peer_gives_a_task_the_same_prompt_and_answer() {
    let variety = "SELECT count(DISTINCT run), count(DISTINCT prompt), count(DISTINCT answer)
                   FROM tasks WHERE idx = 1";
    assert_eq!(importing_everything().rows(variety), json!([[25, 1, 1]]));
}

#[test]
fn shared_both_versions_of_verifiers_load_an_export() {
    let project = importing_everything();
    // Columns with verifiers' own names, and types that it would refuse.
    let row = json!({"question": "1 + 1?", "answer": "2", "id": 7, "timeout": 5, "name": [1]});
    project.write("rows.jsonl", row.to_string()).run("eval rows.jsonl -m sim/demo -r 2").ok();
    let runs = project.value("SELECT group_concat(quote(run), ' ') FROM runs");
    let runs = runs.as_str().unwrap();
    project.run(format!("export {runs} --format verifiers -o traces.jsonl")).ok();
    let expected = project.rows(
        "SELECT count(*), sum(ok), (SELECT count(*) FROM messages),
                (SELECT total(reward) FROM traces), sum(output_tokens) FROM episodes",
    );
    for version in ["0.2.2.dev60", "0.4.0"] {
        let mut python = Command::new(installed(&format!("peers/verifiers-{version}/bin/python")));
        python.env_clear().env("HOME", project.path("home"));
        python.envs([
            ("PRIME_RUNS_MODE", "disabled"),
            ("DO_NOT_TRACK", "1"),
            ("HF_HUB_OFFLINE", "1"),
        ]);
        let loaded = stdout_of(python.args(["-c", LOAD]).arg(project.path("traces.jsonl")));
        assert_eq!(loaded.parse::<Value>().unwrap(), expected, "verifiers {version}");
    }
}

#[test]
fn shared_every_config_that_verifiers_saved_is_accepted() {
    let found =
        ["*/*/config.toml", "*/*/configs/resolved/eval.json"].into_iter().flat_map(|name| {
            glob::glob(shared("data/imports").join(name).to_str().unwrap()).unwrap().flatten()
        });
    let configs: Vec<_> = found.collect();
    assert_eq!(configs.len(), 13);
    for config in configs {
        Project::new().run(format!("eval @ {config:?} --env.taskset.id arithmetic --dry-run")).ok();
    }
}
