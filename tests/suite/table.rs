//! The figures, marks and notes of a suite's table.

use serde_json::{Value, json};

use super::{each, script, two_tasksets};
use crate::import::episode;
use crate::support::{MockModel, Project, Reply};

/// Runs `eval` as `name`, and adds that to the suite `s`.
fn add(project: &Project, model: &MockModel, name: &str, arguments: &str, exit: i32) {
    project.run(format!("eval {arguments} --base-url {} --name {name}", model.url())).exits(exit);
    project.run(format!("suite --name s --add {name}")).ok();
}

#[track_caller]
fn assert_close(actual: &Value, expected: f64) {
    assert!((actual.as_f64().unwrap() / expected - 1.0).abs() < 1e-6, "{actual} is not {expected}");
}

/// The expected values are SciPy's: `sem`, `binomtest` and `ttest_ind` with unequal variances.
#[test]
fn the_overall_mean_and_the_marks_agree_with_scipy() {
    let (project, model) = (two_tasksets(60), MockModel::start(script));
    for taskset in ["sums", "more"] {
        for name in ["m2", "m10", "m12"] {
            let prices = if name == "m2" { "" } else { "--prices.input 100 --prices.output 0" };
            let arguments = format!("{taskset}.jsonl -m {name} {prices}");
            add(&project, &model, &format!("{taskset}-{name}"), &arguments, 0);
        }
    }
    let table = project.run("show s --json").ok().json();
    let (cells, overall) = (&table["cells"], &table["overall"]);
    assert_eq!((&table["status"], &table["cost"]), (&json!("finished"), &Value::Null));
    assert_eq!(each(cells, "/standing/mark"), json!((["worse", "tied", "best"]).repeat(2)));
    assert_eq!(cells[0]["reward"], project.run("show sums-m2 --json").ok().json()["reward"]);
    assert_close(&cells[0]["standing"]["p"], 5.960_464_477e-8);
    assert_close(&cells[0]["standing"]["p_holm"], 2.0 * 5.960_464_477e-8);

    assert_eq!(each(overall, "/standing/mark"), json!(["worse", "tied", "best"]));
    assert_close(&overall[0]["standing"]["p"], 1.735_186_105e-15);
    assert_close(&overall[1]["standing"]["p"], 0.640_724_081);
    assert_close(&overall[1]["mean"], 0.9);
    assert_close(&overall[1]["stderr"], 0.027_617_238_5);
    assert_close(&overall[1]["ci95"][0], 0.828_232_447);
    assert_close(&overall[1]["ci95"][1], 0.937_729_214);
    assert_close(&overall[1]["cost"], 0.12);
    assert_eq!(overall[0]["cost"], Value::Null);

    let text = project.run("show s");
    text.ok().prints("0.900* (0.828 to 0.938)  $0.1200").prints("0.500  (0.413 to 0.587)  unknown");
    project.run("show s --csv").ok().prints("\ns,overall,m2,,,,,,,0.5,0.046");
    project.run("show s --min-reward 0.5").ok();
    project.run("show s --min-reward 0.6").exits(4).reports("`m2` on `more`");
}

#[test]
fn a_cell_that_is_not_comparable_says_why_and_gives_no_overall_mean() {
    let model = MockModel::start(|request| match (request.model(), request.task()) {
        ("m7", 0 | 7) => Reply::error(400, "Not this one."),
        _ => script(request),
    });
    let project = two_tasksets(10);
    let exact = "--env.taskset.task.rewards.correct.type exact";
    for (name, flags, exit) in [
        ("m2", "-n 5", 0),
        ("m3", "", 0),
        ("m4", exact, 0),
        ("m5", "", 0),
        ("m6", "-c 1 --max-run-tokens 20", 3),
        ("m7", "", 3),
    ] {
        add(&project, &model, name, &format!("sums.jsonl -m {name} {flags}"), exit);
        if name != "m5" {
            add(&project, &model, &format!("more-{name}"), &format!("more.jsonl -m {name}"), 0);
        }
    }
    let table = project.run("show s --json").ok().json();
    assert_eq!(table["status"], "incomplete");
    let sums = json!(table["cells"].as_array().unwrap()[..6]);
    let kinds = json!(["other_tasks", null, "scored_differently", null, "unfinished", "errors"]);
    assert_eq!(each(&sums, "/notes/0/kind"), kinds);
    // `m7` has a mean of 1, but only because it has no reward on the two tasks that it would fail.
    assert_eq!(each(&sums, "/standing/mark"), json!([null, "tied", null, "best", null, "tied"]));
    let lacks = json!(["sums", null, "sums", "more", "sums", null]);
    assert_eq!(each(&table["overall"], "/lacks/0"), lacks);
    for overall in table["overall"].as_array().unwrap() {
        assert_eq!(overall["mean"].is_null(), overall["lacks"] != json!([]), "{overall}");
    }
    let text = project.run("show s");
    text.ok().prints("m2 on sums: has other tasks than `m3`").prints("rollbook resume s");
    text.prints("m7 on sums: 2 of 10 episodes errored").prints("m5 overall: none without");
    project.run("show s --min-reward 0").exits(3);
}

#[test]
fn runs_of_one_model_and_imported_runs_get_places_of_their_own() {
    let (project, model) = (two_tasksets(2), MockModel::start(script));
    add(&project, &model, "plain", "sums.jsonl -m m2", 0);
    add(&project, &model, "hot", "sums.jsonl -m m2 --sampling.temperature 1", 0);
    add(&project, &model, "later", "sums.jsonl -m m2 --step 100", 0);
    project.write("traces.jsonl", format!("{}\n", episode("a", 0, 1.0)));
    project.run("import traces.jsonl --name theirs").ok();
    let theirs = "suite --name s --add theirs --as-taskset sums --json --as-model";
    project.run(format!("{theirs} m2")).exits(2).reports("`plain` and `theirs` would both be");
    project.run(format!("{theirs} published")).ok();

    let table = project.run("suite --name s --add plain hot --json").ok().json();
    assert_eq!(table["models"], json!(["m2", "hot", "m2@100", "published"]));
    assert_eq!(table["cells"][1]["run_model"], "m2");
    assert_eq!(each(&table["cells"][3]["notes"], "/kind"), json!(["other_tasks", "imported"]));
}
