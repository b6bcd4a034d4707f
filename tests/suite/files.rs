//! Suite files.

use serde_json::json;

use super::{each, script, two_tasksets};
use crate::support::MockModel;

const SECRET: &str = "s3cr3t-0f-the-hot-one";

fn file(model: &MockModel, models: [&str; 2]) -> String {
    let (url, models) = (model.url(), models.join("\n"));
    format!(
        r#"name = "s"
model = "m2"
base_url = "{url}"
max_run_tokens = 30

[[tasksets]]
env.taskset.id = "../sums.jsonl"

[[tasksets]]
name = "few"
id = "../more.jsonl"
num_tasks = 2

{models}"#
    )
}

#[test]
fn items_have_their_own_keys_and_their_secrets_are_read_again_but_never_stored() {
    let (project, model) = (two_tasksets(4), MockModel::start(script));
    let hot = format!(
        "[[models]]\nname = 'hot'\nsampling.temperature = 1\nclient.headers.X-Key = '{SECRET}'"
    );
    let other = "[[models]]\nmodel = 'm4'";
    project.write("in/suite.toml", file(&model, [&hot, other]));
    project.run("suite @ in/suite.toml --sampling.temperature 0.5").exits(3);

    // Each run must find its own item, wherever that has moved.
    project.write("in/suite.toml", file(&model, [other, &hot]));
    let table = project.run("resume s --max-run-tokens None --json").ok().json();
    assert_eq!(table["tasksets"], json!(["sums", "few"]));
    assert_eq!(table["models"], json!(["hot", "m4"]));
    assert_eq!(each(&table["cells"], "/ok"), json!([4, 4, 2, 2]));
    for request in model.requests() {
        let key = request.headers.get("x-key").map(|key| key.to_str().unwrap());
        let expected = if request.model() == "m2" { (Some(SECRET), 1.0) } else { (None, 0.5) };
        assert_eq!((key, request.body["temperature"].as_f64().unwrap()), expected);
    }
    project.run("replay s-few-hot --env.taskset.task.metrics.same.type exact").ok();
    let bytes = std::fs::read(project.path("rollbook.db")).unwrap();
    assert!(!String::from_utf8_lossy(&bytes).contains(SECRET));
}

#[test]
fn a_mistake_in_a_suite_file_is_named_with_its_line() {
    let project = two_tasksets(1);
    for (models, expected) in [
        ("[[models]]\nmodel = 'sim/demo'\nsamplng.seed = 1", "suite.toml:3: unknown key `samplng"),
        ("[[models]]\nmodel = 'sim/demo'\nmax_cost = 1", "suite.toml:3: `max_cost` is for the"),
        ("[[models]]\nname = 'hot'", "suite.toml:1: this item of `models` needs `model`"),
        (
            "models = ['sim/demo',\n'sim/demo']",
            "suite.toml:2: this item of `models` needs a `name`",
        ),
        ("[models]\nmodel = 'sim/demo'", "suite.toml:1: `models` must be a list"),
    ] {
        project.write("suite.toml", models);
        project.run("suite sums.jsonl @ suite.toml --name s").exits(2).reports(expected);
    }
    project.run("suite sums.jsonl -m sim/demo").exits(2).reports("--name");
    assert!(!project.path("rollbook.db").exists());
}

#[test]
fn the_manuals_commands_work() {
    let (project, page) = (two_tasksets(4), include_str!("../../docs/suites.md"));
    project.write("questions.csv", "question,answer\nWhat is 2 + 3?,5\nWhat is 4 + 4?,8\n");
    project.write("suite.toml", crate::manual::blocks(page, "toml")[0]);
    project.run("eval arithmetic -m sim/demo --sampling.seed 1 --name baseline").ok();
    let blocks = crate::manual::blocks(page, "sh").into_iter();
    for line in blocks.flat_map(crate::manual::commands) {
        project.run(line).ok();
    }
    assert_ne!(project.value("SELECT count(*) FROM suite_runs"), 0);
}
