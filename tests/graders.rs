//! The rule graders, from a taskset file to the `scores` view.

use serde_json::{Value, json};

use crate::support::{MockModel, Outcome, Project, Reply};

/// Runs `rows` against a model that repeats each row's `reply`. `graders` ends the taskset file.
/// The prompt has the reply backwards, or a grader could take it for a copy of the question.
pub fn eval(graders: &str, rows: &[Value]) -> (Project, Outcome, usize) {
    const HEAD: &str = r#"
        data.path = "rows.jsonl"
        [task]
        prompt = "Say:{{ reply | reverse }}"
    "#;
    let model = MockModel::start(|request| {
        Reply::text(request.prompt()["Say:".len()..].chars().rev().collect::<String>())
    });
    let project = Project::new();
    project.write("rows.jsonl", rows.iter().map(|row| format!("{row}\n")).collect::<String>());
    project.write("taskset.toml", format!("{HEAD}\n{graders}"));
    let outcome = project.run(format!("eval taskset.toml {}", model.flags()));
    (project, outcome, model.count())
}

/// One column of `scores`, in the order of the rows.
pub fn scores(project: &Project, column: &str) -> Value {
    let sql = format!("SELECT {column} FROM scores JOIN tasks USING (run, task_key) ORDER BY idx");
    project.rows(&sql).as_array().unwrap().iter().map(|row| row[0].clone()).collect()
}

#[test]
fn each_grader_tells_right_from_wrong() {
    for (kind, answer, right, wrong) in [
        ("exact", json!("Oslo"), "<think>Bergen?</think> oslo", "Oslo or Bergen"),
        ("short_answer", json!("Oslo"), "The capital is **Oslo**.", "It is not Oslo."),
        ("contains", json!(["Oslo", "Christiania"]), "Once Christiania.", "Bergen."),
        ("regex", json!("^gr[ae]y$"), "grey", "greyish"),
        ("numeric", json!(1250), "The answer is **$1,250** for 5 days.", "1,250 less 5 is 1,245"),
        ("math", json!(r"\frac{\sqrt2}{2}"), r"\boxed{1/\sqrt{2}}", r"\boxed{0.7071}"),
        ("choice", json!("B"), "The answer is Porto.", "Not B. Answer: A"),
        ("json", json!({"a": [1, 2]}), "```json\n{\"a\": [1, 2.0]}\n```", r#"{"a": [2, 1]}"#),
        ("similarity", json!("abc"), "abc", "xyz"),
    ] {
        let row = |reply| json!({"reply": reply, "answer": answer, "choices": ["Faro", "Porto"]});
        let (project, outcome, _) =
            eval(&format!("rewards.correct.type = '{kind}'"), &[row(right), row(wrong)]);
        outcome.ok();
        assert_eq!(scores(&project, "score"), json!([1.0, 0.0]), "{kind}");
    }
}

#[test]
fn rewards_are_weighted_and_metrics_add_nothing() {
    let graders = r#"
        rewards.correct = { type = "numeric", weight = 2 }
        rewards.boxed = { type = "regex", pattern = '\\boxed\{', weight = 0.5 }
        rewards.unit = { type = "contains", answer = "{{ unit }}", weight = 0.25 }
        metrics.close = { type = "numeric", tolerance = 0.1 }
    "#;
    let replies = [r"\boxed{100} km", "100 miles", r"\boxed{95}", "50 km"];
    let rows = replies.map(|reply| json!({"reply": reply, "answer": "100", "unit": "km"}));
    let (project, outcome, _) = eval(graders, &rows);
    outcome.ok();
    let rewards = "SELECT reward FROM episodes JOIN tasks USING (run, task_key) ORDER BY idx";
    assert_eq!(project.rows(rewards), json!([[2.75], [2.0], [0.5], [0.25]]));
    assert_eq!(
        project.rows("SELECT name, kind, sum(score) FROM scores GROUP BY name ORDER BY name"),
        json!([
            ["boxed", "reward", 2.0],
            ["close", "metric", 3.0],
            ["correct", "reward", 2.0],
            ["unit", "reward", 2.0]
        ])
    );
}

#[test]
fn the_detail_tells_a_wrong_answer_from_none() {
    let replies = ["I make it 1,300.", "I cannot say.", "<think>It is 12"];
    let rows = replies.map(|reply| json!({"reply": reply, "answer": "12"}));
    let (project, outcome, _) = eval("rewards.correct.type = 'numeric'", &rows);
    outcome.ok();
    assert_eq!(scores(&project, "score"), json!([0.0, 0.0, 0.0]));
    assert_eq!(
        scores(&project, "json_extract(detail, '$.extracted')"),
        json!(["1,300", null, null])
    );
}

#[test]
fn a_schema_needs_no_answer() {
    let graders = "rewards.shape = { type = 'json', schema = { required = ['city'] } }";
    let rows = [r#"{"city": "Oslo"}"#, r#"{"town": "Oslo"}"#].map(|reply| json!({"reply": reply}));
    let (project, outcome, _) = eval(graders, &rows);
    outcome.ok();
    assert_eq!(scores(&project, "score"), json!([1.0, 0.0]));
}

#[test]
fn a_bad_reference_or_option_is_refused_before_any_call() {
    let rows = ["4", "several"].map(|answer| json!({"reply": "4", "answer": answer}));
    for (graders, message) in [
        ("rewards.correct.type = 'numeric'", "\"several\" is not one number"),
        ("rewards.correct = { type = 'math', tolerence = 0.1 }", "did you mean `tolerance`?"),
        ("rewards.correct = { type = 'regex', pattern = '(' }", "unclosed group"),
    ] {
        let (_, outcome, calls) = eval(graders, &rows);
        outcome.exits(2).reports(message);
        assert_eq!(calls, 0);
    }
}
