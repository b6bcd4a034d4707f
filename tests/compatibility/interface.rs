//! The commands, flags, view columns, JSON keys and routes, a line for each.

use std::collections::BTreeSet;
use std::fs;

use regex::Regex;
use serde_json::Value;

use super::{is_recording, released, released_databases};
use crate::import::episode;
use crate::support::{Project, Viewer};

type Lines = BTreeSet<String>;

/// Run in this order on the first released database, each with `--json`.
const COMMANDS: [&str; 24] = [
    "runs",
    "show agent --by answer",
    "show abandoned",
    "show EPISODE",
    "compare sharded abandoned",
    "compare sharded abandoned agent",
    "search Noted",
    "sql --schema",
    "export agent -o episodes.csv",
    "export agent -o folder/",
    "backup copy.db",
    "check",
    "tag agent more",
    "rename shard part",
    "rm part --yes",
    "merge copy.db --db merged.db",
    "import traces.jsonl",
    "init new",
    "validate new",
    "eval new -m sim/demo --dry-run",
    "eval arithmetic -n 4 -r 2 -m sim/echo --name demo",
    "resume demo",
    "replay demo --env.taskset.task.rewards.correct.type exact",
    "gepa arithmetic -n 8 -m sim/echo --num-train 4 --num-val 4 --max-total-rollouts 16 --initial-prompt Add.",
];

/// Each prints JSON lines.
const EXPORTS: [&str; 3] = [
    "export agent --format verifiers",
    "export agent --format chat",
    "export tokens --view samples",
];

const ROUTES: [&str; 19] = [
    "/",
    "/runs/agent?outcome=passed&sort=tokens&by=answer&scoring=1&page=1&q=is",
    "/episodes/EPISODE",
    "/episodes/EPISODE/text?at=0",
    "/compare?a=sharded&b=abandoned",
    "/sql?q=SELECT+1",
    "/search?q=Noted",
    "/api/health",
    "/api/runs",
    "/api/runs/agent",
    "/api/runs/agent/episodes?limit=1",
    "/api/episodes/EPISODE",
    "/api/compare?a=sharded&b=abandoned",
    "/api/search?q=Noted",
    "/api/sql?q=SELECT+1+AS+one",
    "/api/views/runs?format=json",
    "/api/views/episodes?run=agent&format=arrow",
    "/api/openapi.json",
    "/attachments/DIGEST",
];

#[track_caller]
fn assert_only_gains(record: &str, now: &Lines) {
    let file = released(record);
    let mut then: Lines =
        fs::read_to_string(&file).unwrap_or_default().lines().map(str::to_owned).collect();
    if is_recording() {
        then.extend(now.iter().cloned());
        fs::write(&file, then.iter().flat_map(|line| [line, "\n"]).collect::<String>()).unwrap();
    }
    let (lost, new) = (Vec::from_iter(then.difference(now)), Vec::from_iter(now.difference(&then)));
    assert!(lost.is_empty(), "a release had these, so they must stay: {lost:#?}");
    assert!(new.is_empty(), "add these with ROLLBOOK_RECORD=1 cargo test compatibility: {new:#?}");
}

/// Adds the path of each key in `value`. A config's keys are the user's, and are left out.
fn add_keys(lines: &mut Lines, path: &str, value: &Value) {
    match value {
        Value::Array(items) => {
            items.iter().for_each(|item| add_keys(lines, &format!("{path}[]"), item));
        }
        Value::Object(members) if !path.ends_with(".config") => {
            for (key, member) in members {
                let path = format!("{path}.{key}");
                add_keys(lines, &path, member);
                lines.insert(path);
            }
        }
        _ => {}
    }
}

fn first_release() -> (Project, String) {
    let (project, _) = released_databases().remove(0);
    let episode = project.value("SELECT max(episode_id) FROM episodes WHERE run = 'agent'");
    (project, episode.as_str().unwrap().to_owned())
}

#[test]
fn commands_and_flags_only_gain() {
    let (project, mut lines) = (Project::new(), Lines::new());
    let flag = Regex::new(r"(?m)^ {2,6}(-\w)?(?:, )?(--[\w-]+)?").unwrap();
    for command in project.command_names() {
        let help = project.run(format!("{command} --help")).ok().stdout.clone();
        let flags = flag.captures_iter(&help).flat_map(|found| [found.get(1), found.get(2)]);
        lines.extend(flags.flatten().map(|flag| format!("{command} {}", flag.as_str())));
    }
    assert_only_gains("flags.txt", &lines);
}

#[test]
fn the_columns_of_views_only_gain_and_keep_their_types() {
    let (project, mut lines) = (first_release().0, Lines::new());
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    for view in project.run("sql --schema --json").ok().json().as_array().unwrap() {
        for column in view["columns"].as_array().unwrap() {
            let (name, kind) = (text(&column["name"]), text(&column["type"]));
            lines.insert(format!("{}.{name} {kind}", text(&view["view"])));
        }
    }
    assert_only_gains("views.txt", &lines);
}

#[test]
fn json_keys_only_gain() {
    let ((project, id), mut lines) = (first_release(), Lines::new());
    project.write("traces.jsonl", format!("{}\n", episode("new", 5, 1.0)));
    for command in EXPORTS {
        for line in project.run(command).ok().stdout.lines() {
            add_keys(&mut lines, &format!("{command}: "), &serde_json::from_str(line).unwrap());
        }
    }
    for command in COMMANDS {
        let printed = project.run(format!("{} --json", command.replace("EPISODE", &id)));
        let name: Vec<_> = command.split(' ').take(2).collect();
        add_keys(&mut lines, &format!("{}: ", name.join(" ")), &printed.ok().json());
    }
    assert_only_gains("json.txt", &lines);
}

#[test]
fn routes_and_their_keys_only_gain() {
    let ((project, id), mut lines) = (first_release(), Lines::new());
    let digest = project.value("SELECT digest FROM attachment");
    let viewer = Viewer::start(&project, "");
    for route in ROUTES {
        let answer =
            viewer.get(&route.replace("EPISODE", &id).replace("DIGEST", digest.as_str().unwrap()));
        assert_eq!(answer.status, 200, "{route}: {}", answer.text());
        let path = route.split('?').next().unwrap();
        lines.insert(format!("GET {path}"));
        if path == "/api/openapi.json" {
            for (path, methods) in answer.json()["paths"].as_object().unwrap() {
                let methods = methods.as_object().unwrap().keys();
                lines.extend(methods.map(|method| format!("openapi: {method} {path}")));
            }
        } else if answer.head.contains("application/json") {
            add_keys(&mut lines, &format!("GET {path}: "), &answer.json());
        }
    }
    add_keys(&mut lines, "an error: ", &viewer.get("/api/runs/absent").json());
    assert_only_gains("routes.txt", &lines);
}
