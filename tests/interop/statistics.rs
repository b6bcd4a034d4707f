//! The statistics against SciPy, and against the published GSM8K results.

use serde_json::{Map, Value, json};

use super::{Gsm8kServer, python, stdout_of};
use crate::show::{assert_near, run_scripted};
use crate::support::Project;

#[track_caller]
fn assert_scipy_agrees(project: &Project) {
    let (show, compare) = (project.run("show a --json"), project.run("compare a b --json"));
    let ours = json!({"show": show.ok().json(), "compare": compare.ok().json()});
    let script = ["-c", include_str!("scipy_figures.py")];
    let theirs = stdout_of(python().args(script).arg(project.path("rollbook.db")));
    for (place, theirs) in serde_json::from_str::<Map<String, Value>>(&theirs).unwrap() {
        let (ours, theirs) =
            (ours.pointer(&place).unwrap().as_f64().unwrap(), theirs.as_f64().unwrap());
        assert!((ours - theirs).abs() <= 1e-7 * theirs.abs(), "{place}: {ours}, not {theirs}");
    }
}

#[test]
fn intervals_and_tests_agree_with_scipy() {
    for (tasks, rollouts) in [(3, 3), (30, 1), (200, 4), (1100, 2)] {
        let project = Project::with_sums(tasks);
        for (name, period) in [("a", 7), ("b", 11)] {
            let outcome = |task: u32, rollout| {
                if (task * task + task * rollout) % period < 3 { '1' } else { '0' }
            };
            let task = |task| (0..rollouts).map(|rollout| outcome(task, rollout)).collect();
            let script: Vec<String> = (0..tasks).map(task).collect();
            run_scripted(
                &project,
                name,
                &script.iter().map(String::as_str).collect::<Vec<_>>(),
                "sums.jsonl",
            );
        }
        assert_scipy_agrees(&project);
    }
}

#[test]
fn shared_gsm8k_gives_the_published_difference() {
    let (server, project) = (Gsm8kServer::start(), Project::new());
    project.write("gsm8k.toml", Gsm8kServer::taskset());
    for (name, model) in [("a", "175b_finetuning"), ("b", "175b_verification")] {
        project
            .run(format!("eval gsm8k.toml -m {model} --base-url {} --name {name}", server.url()))
            .ok();
    }
    let reward = &project.run("show b --json").ok().json()["reward"];
    assert_near(&reward["mean"], 0.5625);
    assert_near(&reward["stderr"], 0.0137);
    let comparison = project.run("compare a b --json").ok().json();
    assert_eq!(json!([comparison["better"], comparison["worse"]]), json!([360, 76]));
    assert_near(&comparison["difference"]["mean"], 0.2153);
    assert_near(&comparison["difference"]["stderr"], 0.0147);
    assert_scipy_agrees(&project);
}
