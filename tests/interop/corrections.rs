//! Wrong references planted in GSM8K, and four real models' solutions.

use std::fs;

use serde_json::{Value, json};

use super::{Gsm8kServer, shared};
use crate::support::{Project, Viewer};

/// Each with the number of its solutions that the dataset's authors count as right.
const MODELS: [(&str, f64); 4] = [
    ("175b_finetuning", 458.0),
    ("175b_verification", 742.0),
    ("6b_finetuning", 286.0),
    ("6b_verification", 515.0),
];

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn shared_ten_corrections_give_four_runs_their_published_totals_back() {
    let read = |path| lines(&fs::read_to_string(shared(path)).unwrap());
    let (mut rows, solutions) = (read("data/gsm8k/test.jsonl"), read("data/gsm8k/solutions.jsonl"));
    let all_solve =
        |idx: &usize| MODELS.iter().all(|(model, _)| solutions[*idx][model]["is_correct"] == true);
    let mut planted = Vec::new();
    for idx in (0..rows.len()).filter(all_solve).take(10) {
        let answer = rows[idx]["answer"].as_str().unwrap().to_owned();
        planted.push((idx, answer.rsplit("#### ").next().unwrap().to_owned()));
        rows[idx]["answer"] = format!("{answer}1").into();
    }
    let (server, project) = (Gsm8kServer::start(), Project::new());
    project.write("test.jsonl", rows.iter().map(|row| format!("{row}\n")).collect::<String>());
    project.write("taskset.toml", Gsm8kServer::taskset());
    for (model, _) in MODELS {
        let aim = format!("-m {model} --name {model} --base-url {}", server.url());
        project.run(format!("eval . {aim} --env.taskset.data.path test.jsonl")).ok();
    }
    let totals = |sql: &str| project.rows(&format!("{sql} GROUP BY run ORDER BY run"));
    assert_eq!(totals("SELECT total(reward) + 10 FROM results"), json!(MODELS.map(|it| [it.1])));

    let viewer = Viewer::start(&project, "");
    for (idx, answer) in planted {
        let key = project.value(&format!("SELECT task_key FROM tasks WHERE idx = {idx}"));
        project.run(format!("correct {key} --answer {answer} --reason 'A digit too many.'")).ok();
    }
    project.run("replay --all").ok();
    assert_eq!(server.stats()["requests"], 4 * 1319);

    for sql in [
        "SELECT total(passed) FROM results",
        "SELECT total(reward) FROM episodes",
        "SELECT total(reward) FROM attempts",
        "SELECT total(reward) FROM traces",
        "SELECT total(score) FROM scores",
        "SELECT total(score) FROM score_history WHERE scoring = 2",
        "SELECT round(mean * tasks) FROM runs",
    ] {
        assert_eq!(totals(sql), json!(MODELS.map(|it| [it.1])), "{sql}");
    }
    for (run, total) in MODELS {
        assert_eq!(project.run(format!("show {run} --json")).ok().json()["passed"], total as u64);
        assert_eq!(viewer.get(&format!("/api/runs/{run}")).json()["passed"], total as u64);
        let mean = format!("{:.3}", total / 1319.0);
        assert!(
            viewer.page(&format!("/runs/{run}")).contains(&mean)
                && viewer.page("/").contains(&mean)
        );
        project.run(format!("export {run} --view results -o {run}.jsonl")).ok();
        let exported = lines(&project.read(&format!("{run}.jsonl")));
        assert_eq!(exported.iter().filter_map(|row| row["reward"].as_f64()).sum::<f64>(), total);
        project.run(format!("export {run} --format verifiers -o {run}/traces.jsonl")).ok();
        let import = format!("import {run}/traces.jsonl --name {run} --db again.db");
        project.run(import).ok();
        let again = project.run(format!("show {run} --json --db again.db")).ok().json();
        assert_eq!(again["passed"], total as u64);
    }
}
