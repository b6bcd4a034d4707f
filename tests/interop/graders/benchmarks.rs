//! Each benchmark on recorded replies, against their published verdicts and its catalogue entry.

use serde_json::{Value, json};

use super::{rows, shared};
use crate::support::{MockModel, Project, Reply};

fn recorded(mut row: Value, reply: impl Into<Value>, is_right: bool) -> Value {
    row["recorded_reply"] = reply.into();
    row["published_score"] = u8::from(is_right).into();
    row
}

/// Runs the benchmark with each row's `recorded_reply` as the model's.
fn eval(name: &str, rows: &[Value], flags: &str) -> Project {
    let (project, mut lines, mut replies) = (Project::new(), String::new(), Vec::new());
    for (line, row) in rows.iter().enumerate() {
        let mut row = row.clone();
        replies.push(row["recorded_reply"].take());
        row["line"] = line.into();
        lines += &format!("{row}\n");
    }
    project.write("rows.jsonl", lines);
    // Several models answered one question, so the prompt does not tell which reply is meant.
    let numbered = "--env.taskset.task.system-prompt '{{ line | default(0) }}'";
    let model = MockModel::start(move |request| {
        Reply::text(replies[request.texts("system")[0].parse::<usize>().unwrap()].as_str().unwrap())
    });
    let data = "--env.taskset.data.path rows.jsonl";
    project.run(format!("eval {name} {data} {numbered} {flags} {}", model.flags())).ok();
    project
}

const AGREEMENT: &str = "SELECT count(*), sum(reward = data ->> 'published_score') FROM results";

fn verify(name: &str, rows: &[Value], flags: &str, least_share: f64) -> Project {
    let project = eval(name, rows, flags);
    let measured = &project.rows(AGREEMENT)[0];
    let catalogue = project.run(format!("benchmarks {name} --json")).ok().json();
    assert_eq!(catalogue[0]["verified"], json!({"replies": measured[0], "agree": measured[1]}));
    assert!(measured[1].as_f64().unwrap() >= least_share * rows.len() as f64);
    project
}

fn verify_recorded(name: &str, has_shots: bool, least_share: f64) -> Project {
    let folder = format!("data/benchmarks/{name}");
    let shots = has_shots.then(|| shared(&format!("{folder}/shots.jsonl")));
    let flags = shots.map(|path| format!("--env.taskset.shots.data.path {path:?}"));
    let rows = rows(&format!("{folder}/replies.jsonl.gz"));
    verify(name, &rows, &flags.unwrap_or_default(), least_share)
}

#[test]
fn shared_bbh_agrees_as_its_entry_says() {
    verify_recorded("bbh", true, 0.99);
}

#[test]
fn shared_cruxeval_agrees_as_its_entry_says() {
    verify_recorded("cruxeval", false, 0.99);
}

#[test]
fn shared_ifeval_agrees_as_its_entry_says_and_loosely_too() {
    let project = verify_recorded("ifeval", false, 0.99);
    let loose = "SELECT avg(scores ->> 'loose' = data ->> 'published_loose') FROM results";
    assert!(project.value(loose).as_f64().unwrap() >= 0.99);
}

#[test]
fn shared_math_agrees_as_its_entry_says() {
    verify_recorded("math", false, 0.99);
}

#[test]
fn shared_mmlu_agrees_as_its_entry_says() {
    verify_recorded("mmlu", true, 0.99);
}

#[test]
fn shared_mmlu_pro_agrees_as_its_entry_says() {
    verify_recorded("mmlu-pro", true, 0.98);
}

#[test]
fn shared_mmlu_redux_agrees_as_its_entry_says() {
    verify_recorded("mmlu-redux", false, 0.99);
}

#[test]
fn shared_gsm8k_agrees_as_its_entry_says() {
    let mut all = Vec::new();
    for (row, solved) in
        rows("data/gsm8k/test.jsonl").iter().zip(rows("data/gsm8k/solutions.jsonl"))
    {
        for model in solved.as_object().unwrap().values().filter(|it| it.is_object()) {
            all.push(recorded(row.clone(), model["solution"].clone(), model["is_correct"] == true));
        }
    }
    verify("gsm8k", &all, "", 0.99);
}

#[test]
fn shared_humaneval_passes_its_own_solutions_in_each_form_and_no_wrong_one() {
    let rows = rows("data/humaneval/HumanEval.jsonl.gz");
    let parts = |row: &Value| {
        ["prompt", "canonical_solution"].map(|it| row[it].as_str().unwrap().to_owned())
    };
    let solved = rows.iter().enumerate().map(|(at, row)| {
        let [stub, body] = parts(row);
        let main = "\nif __name__ == '__main__':\n    print(input())\n";
        let whole = format!("So:\n```python\n{stub}{body}{main}```");
        let forms = [whole, format!("```\n{body}```"), body];
        recorded(row.clone(), forms[at % 3].as_str(), true)
    });
    verify("humaneval", &solved.collect::<Vec<_>>(), "", 1.0);

    let exits = "```python\ndef has_close_elements(*_): pass\nraise SystemExit(0)\n```";
    let wrong =
        ["", "I cannot.", "return None", exits].map(|it| recorded(rows[0].clone(), it, false));
    assert_eq!(eval("humaneval", &wrong, "").rows(AGREEMENT), json!([[4, 4]]));
}
