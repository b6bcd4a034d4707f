//! Running, resuming and extending a suite.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::json;

use super::{each, listed, script, two_tasksets};
use crate::support::{MockModel, Reply, wait_until};

fn command(model: &MockModel, rest: &str) -> String {
    format!("suite sums.jsonl more.jsonl --name s --base-url {} {rest}", model.url())
}

#[test]
fn a_killed_suite_goes_on_and_takes_a_third_model_and_repeats_only_calls_in_flight() {
    let model = MockModel::start(|request| match request.number {
        10..14 => Reply::never(),
        _ => script(request),
    });
    let (project, two) = (two_tasksets(20), command(&model, "-m m2 -m m4 -c 4"));
    let running = project.spawn(&two);
    model.wait_for(14);
    wait_until("ten episodes are stored", || project.value("SELECT count(*) FROM episodes") == 10);
    running.kill();
    assert_eq!(project.run("show s --json").ok().json()["status"], "incomplete");

    project.run(&two).ok().reports("Suite s: 4 runs, 80 episodes, 10 of them done");
    assert_eq!(model.count(), 80 + 4);
    let table = project.run(format!("{two} -m m5 --json")).ok().json();
    assert_eq!(model.count(), 120 + 4);
    assert_eq!(each(&table["cells"], "/reward/mean"), json!([0.5, 0.75, 0.8, 0.5, 0.75, 0.8]));
    assert_eq!(each(&table["overall"], "/mean"), json!([0.5, 0.75, 0.8]));
    assert_eq!(table, project.run("show s --json").ok().json());
    assert_eq!(listed(&project, "rollbook.db")[0], "s more m2 s-more-m2");
}

#[test]
fn a_changed_cell_is_refused_before_anything_is_paid_for_or_stored() {
    let (project, model) = (two_tasksets(4), MockModel::start(script));
    let first = project.run(command(&model, "-m m2 -m m3"));
    assert_eq!(first.ok().stderr.matches("note: sums.jsonl").count(), 1, "{first:?}");
    project.run("rename s-sums-m2 mine").ok();
    for dry in ["", "--dry-run"] {
        let changed = command(&model, &format!("-m m4 -m m2 --sampling.temperature 1 {dry}"));
        project.run(changed).exits(2).reports("run `mine` exists, and `sampling.temperature`");
    }
    project.run(command(&model, "-m m4 -m m4")).exits(2).reports("twice");
    project.run(command(&model, "-m m4 absent.jsonl")).exits(2).reports("absent.jsonl");
    assert_eq!((model.count(), project.value("SELECT count(*) FROM runs")), (16, json!(4)));

    let prices = "--prices.input 1 --prices.output 1";
    let dry = project.run(command(&model, &format!("-m m2 -m m4 {prices} --dry-run --json")));
    let dry = dry.ok().json();
    assert_eq!(each(&dry["cells"], "/owed"), json!([0, 4, 0, 4]));
    assert_eq!(dry["estimate"]["calls"], 8);
    assert!(dry["estimate"]["cost"].as_f64().unwrap() > 0.0);

    // A replay and a higher -r need no command but the suite's name.
    project.run("replay mine --env.taskset.task.metrics.same.type exact").ok();
    project.run(command(&model, "-m m2")).ok();
    assert_eq!(model.count(), 16);
    project.run("resume s -r 2").ok();
    assert_eq!(model.count(), 32);
}

#[test]
fn a_failing_cell_stops_no_other_and_the_exit_code_tells() {
    let is_mended = Arc::new(AtomicBool::new(false));
    let mended = is_mended.clone();
    let model = MockModel::start(move |request| match request.model() {
        "m3" if !mended.load(SeqCst) => Reply::error(404, "The model `m3` does not exist."),
        _ => script(request),
    });
    let project = two_tasksets(30);
    let failed = project.run(command(&model, "-m m3 -m m2 -c 2 --min-reward 0.9 --json"));
    let table = failed.exits(3).reports("does not exist").json();
    assert_eq!(each(&table["cells"], "/ok"), json!([0, 30, 0, 30]));
    assert_eq!(each(&table["overall"], "/mean"), json!([null, 0.5]));

    is_mended.store(true, SeqCst);
    project.run("suite --name s --min-reward 0.6").exits(4).reports("`m2` on `sums`");
    project.run("suite --name s --max-drop 0.1").exits(4).reports("`s-sums-m2` is 0.167 below");
    project.run("suite --name s --max-drop 0.1 --baseline m2 --csv").ok().prints("s,sums,m3,");
    project.run("suite --name s --max-drop 0.1 --baseline m9").exits(2).reports("`m3`, `m2`");
}

#[test]
fn the_shards_of_a_suite_merge_into_the_whole() {
    let (project, model) = (two_tasksets(12), MockModel::start(script));
    for shard in 0..2 {
        let run = project.run(command(&model, &format!("-m m2 -m m4 --shard {shard}/2")));
        run.ok().prints(&format!("only shard {shard} of 2"));
    }
    project.run("merge rollbook.0-of-2.db").ok();
    project.run("show s").ok().prints("shards are missing");
    project.run("merge rollbook.1-of-2.db").ok();
    let table = project.run("show s --json").ok().json();
    assert_eq!((&table["status"], model.count()), (&json!("finished"), 48));
    assert_eq!(each(&table["overall"], "/mean"), json!([0.5, 0.75]));
    assert_eq!(each(&table["cells"], "/notes"), json!([[], [], [], []]));
}

#[test]
fn tasksets_of_one_name_and_a_renamed_suite_keep_their_own_runs() {
    let project = two_tasksets(2);
    project.write("a/test.jsonl", project.read("sums.jsonl"));
    project.write("b/test.jsonl", project.read("more.jsonl"));
    let both = "suite a/test.jsonl b/test.jsonl -m sim/demo --name s --json";
    assert_eq!(project.run(both).ok().json()["tasksets"], json!(["a/test.jsonl", "b/test.jsonl"]));
    project.run("suite b/test.jsonl -m sim/demo --name s").ok();
    assert_eq!(project.value("SELECT count(*) FROM runs"), 2);

    project.run("rename s old").ok();
    project.run(both).ok();
    assert_eq!(project.value("SELECT count(DISTINCT run) FROM suite_runs"), 4);
}

#[test]
fn a_model_that_lacks_its_key_stops_no_other_and_a_finished_one_needs_none() {
    let (project, model) = (two_tasksets(3), MockModel::start(script));
    let item = |name| format!("{{model = '{name}', api_key_var = 'KEY_OF_{name}'}}");
    project.write("suite.toml", format!("models = [{}, {}]", item("m2"), item("m3")));
    let both = command(&model, "@ suite.toml --json");
    project.run(&both).exits(2).reports("KEY_OF_");
    assert!(!project.path("rollbook.db").exists());

    let project = project.env("KEY_OF_m2", "the-first-secret");
    let first = project.run(&both);
    first.exits(3).reports("`s-sums-m3`, `s-more-m3` cannot run").reports("KEY_OF_m3");
    assert_eq!(each(&first.json()["cells"], "/ok"), json!([3, 0, 3, 0]));
    project.env("KEY_OF_m2", "").env("KEY_OF_m3", "the-second-secret").run(&both).ok();
    assert_eq!(model.count(), 12);
}

#[test]
fn models_that_would_judge_themselves_are_refused_before_they_are_paid_for() {
    let model = MockModel::start(|request| match request.model() {
        "judge" => Reply::text("yes"),
        _ => script(request),
    });
    let (project, judge) = (two_tasksets(2), "--env.taskset.task.rewards.correct");
    for dry in ["", "--dry-run"] {
        let refused =
            project.run(command(&model, &format!("-m m2 -m m3 {judge}.type reference {dry}")));
        refused.exits(2).reports("set `env.taskset.task.rewards.correct.model`");
    }
    assert_eq!(model.count(), 0);
    let named = format!("-m m2 -m m3 {judge}.type reference {judge}.model judge --json");
    let table = project.run(command(&model, &named)).ok().json();
    assert_eq!(each(&table["cells"], "/notes"), json!([[], [], [], []]));
}

#[test]
fn the_table_tells_of_a_later_correction_and_a_replay_of_the_suite_applies_it() {
    let (project, model) = (two_tasksets(4), MockModel::start(script));
    project.run(command(&model, "-m m2")).ok();
    let key = project.value("SELECT task_key FROM results WHERE prompt = 'What is 0 + 0?'");
    project.run(format!("correct {} --exclude --reason unclear", key.as_str().unwrap())).ok();
    project.run("show s").ok().prints("m2 on sums: lacks later corrections to 1 task");
    project.run(command(&model, "-m m2 -m m4")).ok().prints("rollbook replay s");

    project.run("replay s").ok();
    let table = project.run("show s --json").ok().json();
    assert_eq!(each(&table["cells"], "/notes"), json!([[], [], [], []]));
    assert_eq!(each(&table["cells"], "/reward/mean"), json!([2.0 / 3.0, 1.0, 0.5, 0.75]));
}

#[test]
fn each_step_has_its_own_row_and_each_spelling_of_a_path_the_same_column() {
    let (project, model) = (two_tasksets(2), MockModel::start(script));
    project.write("a/test.jsonl", project.read("sums.jsonl"));
    project.write("b/test.jsonl", project.read("more.jsonl"));
    let run = |start: &str, step: u32| {
        let rest = format!("-m m2 --step {step} --name s --base-url {} --json", model.url());
        project.run(format!("suite {start}a/test.jsonl {start}b/test.jsonl {rest}")).ok().json()
    };
    run("", 100);
    run("./", 100);
    let table = run(&project.path("").display().to_string(), 200);
    assert_eq!(table["tasksets"], json!(["a/test.jsonl", "b/test.jsonl"]));
    assert_eq!((&table["models"], model.count()), (&json!(["m2@100", "m2@200"]), 8));
}

#[test]
fn errors_earn_no_mark_and_a_missing_cell_passes_no_gate() {
    let model = MockModel::start(|request| match (request.model(), request.task()) {
        ("m1", 2..) => Reply::error(400, "Not that."),
        _ => script(request),
    });
    let (project, aim) = (two_tasksets(20), format!("--name s --base-url {}", model.url()));
    let table = project.run(format!("suite sums.jsonl -m m7 -m m1 {aim} --json")).exits(3).json();
    assert_eq!(each(&table["cells"], "/standing/mark"), json!(["best", "worse"]));
    let gated = project.run(format!("suite more.jsonl -m m7 {aim} --max-drop 1"));
    gated.exits(2).reports("`m1` has no run of `more`");
}
