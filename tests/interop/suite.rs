//! A suite of real models' recorded solutions to GSM8K, against their published labels.

use serde_json::{Value, json};

use crate::interop::{Gsm8kServer, shared};
use crate::support::{Project, wait_until};

const MODELS: [&str; 3] = ["6b_finetuning", "175b_verification", "175b_finetuning"];
const IN_FLIGHT: u64 = 16;

#[test]
fn shared_a_killed_and_extended_suite_equals_the_published_labels() {
    let (project, server) = (Project::new(), Gsm8kServer::start());
    let read = |file: &str| std::fs::read_to_string(shared(file)).unwrap();
    let (tasks, solutions) = (read("data/gsm8k/test.jsonl"), read("data/gsm8k/solutions.jsonl"));
    let tasks: Vec<_> = tasks.lines().collect();
    let solutions: Vec<Value> = solutions.lines().map(|it| it.parse().unwrap()).collect();
    let halves = [("first", 0..700), ("second", 700..tasks.len())];
    let mut file = String::new();
    for (name, rows) in halves.clone() {
        project.write(&format!("{name}.jsonl"), tasks[rows].join("\n"));
        file += &format!("[[tasksets]]\nname = '{name}'\nid = 'gsm8k.toml'\n");
        file += &format!("env.taskset.data.path = '{name}.jsonl'\n");
    }
    project.write("gsm8k.toml", Gsm8kServer::taskset()).write("suite.toml", file);
    let [a, b, c] = MODELS;
    let url = server.url();
    let two = format!("suite @ suite.toml --name s -m {a} -m {b} --base-url {url} -c {IN_FLIGHT}");
    let requests = || server.stats()["requests"].as_u64().unwrap();

    let running = project.spawn(&two);
    wait_until("the suite is under way", || requests() >= 300);
    running.kill();
    assert_eq!(project.run("show s --json").ok().json()["status"], "incomplete");
    project.run(&two).ok();
    let repeated = requests() - 2 * tasks.len() as u64;
    assert!(repeated <= IN_FLIGHT, "{repeated} calls were sent twice");
    let table = project.run(format!("{two} -m {c} --json")).ok().json();
    assert_eq!(requests(), 3 * tasks.len() as u64 + repeated);

    for (column, model) in MODELS.into_iter().enumerate() {
        let mut overall = 0.0;
        for (row, (name, rows)) in halves.clone().into_iter().enumerate() {
            let labels = &solutions[rows];
            let correct = labels.iter().filter(|it| it[model]["is_correct"] == true).count();
            let cell = &table["cells"][row * MODELS.len() + column];
            let found = json!([cell["taskset"], cell["model"], cell["passed"], cell["ok"]]);
            assert_eq!(found, json!([name, model, correct, labels.len()]));
            overall += correct as f64 / labels.len() as f64 / 2.0;
        }
        let found = &table["overall"][column];
        assert!((found["mean"].as_f64().unwrap() - overall).abs() < 1e-12, "{found}");
        assert_eq!(found["standing"]["mark"], if model == b { "best" } else { "worse" });
    }
}
