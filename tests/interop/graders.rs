//! The rule graders against verdicts that come from elsewhere.

mod benchmarks;

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::process::Command;

use serde_json::Value;

use super::{Gsm8kServer, shared, stdout_of};
use crate::graders::{eval, scores};
use crate::support::Project;

fn rows(path: &str) -> Vec<Value> {
    let bytes = fs::read(shared(path)).unwrap();
    let mut text = String::new();
    if path.ends_with(".gz") {
        flate2::read::GzDecoder::new(&bytes[..]).read_to_string(&mut text).unwrap();
    } else {
        text = String::from_utf8(bytes).unwrap();
    }
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn shared_replies_that_other_tools_have_misgraded_score_as_they_should() {
    let mut by_grader = BTreeMap::<String, Vec<Value>>::new();
    for case in rows("data/grading-cases.jsonl") {
        by_grader.entry(case["grader"].as_str().unwrap().to_owned()).or_default().push(case);
    }
    assert!(!by_grader.is_empty());
    for (grader, cases) in by_grader {
        let (project, outcome, _) = eval(&format!("rewards.correct.type = '{grader}'"), &cases);
        outcome.ok();
        let scores = scores(&project, "score");
        for (at, case) in cases.iter().enumerate() {
            assert_eq!(scores[at].as_f64(), case["expect"].as_f64(), "{case}");
        }
    }
}

#[test]
fn shared_numeric_gives_every_published_gsm8k_verdict() {
    let (server, project) = (Gsm8kServer::start(), Project::new());
    project.write("taskset.toml", Gsm8kServer::taskset());
    let solutions = rows("data/gsm8k/solutions.jsonl");
    for (model, correct) in [
        ("6b_finetuning", 286),
        ("6b_verification", 515),
        ("175b_finetuning", 458),
        ("175b_verification", 742),
    ] {
        let url = server.url();
        project.run(format!("eval taskset.toml -m {model} --name {model} --base-url {url}")).ok();
        let sql = format!(
            "SELECT reward = 1 FROM episodes JOIN tasks USING (run, task_key)
             WHERE run = '{model}' ORDER BY idx"
        );
        let read = stdout_of(Command::new("sqlite3").arg(project.path("rollbook.db")).arg(sql));
        let verdicts: Vec<_> = read.lines().map(|line| line == "1").collect();
        let published: Vec<_> =
            solutions.iter().map(|it| it[model]["is_correct"] == true).collect();
        assert_eq!(verdicts.iter().filter(|is_correct| **is_correct).count(), correct, "{model}");
        assert_eq!(verdicts, published, "{model}");
    }
}
