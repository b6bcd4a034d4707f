//! Fails when a rule grader scores a fixed set of replies otherwise under the same version. It sees
//! only what these replies exercise: a change that it misses needs the new version all the same.

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::{MockModel, Project, Reply};

/// For each type, its version and a digest of its scores. Once a version is released, its digest
/// may change only with the replies below.
const RECORDED: &str = "\
contains 2 09e9f34bb0205072
exact 2 efbaab6eab32fad9
regex 2 809271e96a85bcc7
short_answer 2 3b7ad993d41826a0
similarity 2 2354b696ccbc76d5
math 2 cf30572548b2ecc1
numeric 2 2757ca3aae4d5e93
choice 2 d4547ef26bb30f66
json 2 55f7617825f379c2
python_value 2 86b66208dbfdc316
sequence 2 d689433e2fca1229
";

/// `R` is the right answer, and `W` a wrong one.
const PHRASINGS: [&str; 32] = [
    "R",
    "W",
    "R.",
    "**R**",
    "(R)",
    "It is R.",
    "It is not R.",
    "It is not W but R.",
    "R or W",
    "Maybe R.",
    "R, not W.",
    "The answer is R because W fails.",
    "The answer is W. No, wait: R.",
    "The answer is R. Actually, it is W.",
    "Answer: R\n\nAsk me about W too!",
    "Final answer:\nR",
    "\\boxed{R}",
    "\\boxed{W} and then \\boxed{R}",
    "<answer>R</answer> W",
    "<think>W</think>R",
    "<think>R",
    "#### R",
    "$R$",
    "```\nR\n```",
    "{\"answer\": \"R\"}",
    "Die Antwort ist R.",
    "La respuesta es R.",
    "答案是R。",
    "One might say R, but that is wrong.",
    "I cannot tell whether it is R.",
    "1. W\n2. R",
    "W\nR",
];

/// The reference, a way to write it, and a wrong answer.
type Answers = &'static [[&'static str; 3]];

const WORDS: Answers = &[
    ["Lima", "lima", "Cusco"],
    ["Niger", "Nigeria", "Chad"],
    ["the Nile", "Nile", "the Amazon"],
    ["Zürich", "Zurich", "Bern"],
];
const NUMBERS: Answers = &[
    ["1250", "1,250", "125"],
    ["2.5", "2,5", "5"],
    ["0.5", "\\frac{1}{2}", "-0.5"],
    ["5 m", "5 cm", "50%"],
];
const OPTIONS: Answers = &[["B", "B", "A"], ["A", "a", "C"], ["C", "blue", "red"]];
const OBJECTS: Answers = &[[r#"{"a": 1}"#, r#"{"a": 1.0}"#, r#"{"a": 2}"#]];
const LISTS: Answers = &[["['a', 1]", r#"["a", 1.0]"#, "('a', 1)"], ["[1, 2]", "[1,2]", "[2, 1]"]];

const CASES: [(&[&str], Answers); 5] = [
    (&["contains", "exact", "regex", "short_answer", "similarity"], WORDS),
    (&["math", "numeric"], NUMBERS),
    (&["choice"], OPTIONS),
    (&["json"], OBJECTS),
    (&["python_value", "sequence"], LISTS),
];

/// A line for each of `types`, as in [`RECORDED`].
fn results(types: &[&str], answers: Answers) -> String {
    let (mut rows, mut replies) = (String::new(), Vec::new());
    for [answer, right, wrong] in answers {
        for phrasing in PHRASINGS {
            let choices = ["red", "green", "blue"];
            let row = json!({"prompt": format!("Case {}", replies.len()), "answer": answer, "choices": choices});
            rows += &format!("{row}\n");
            let parts: Vec<_> = phrasing.split('R').map(|part| part.replace('W', wrong)).collect();
            replies.push(parts.join(right));
        }
    }
    let model = MockModel::start(move |request| Reply::text(&replies[request.task() as usize]));
    let graders: String = types.iter().map(|it| format!("metrics.{it}.type = '{it}'\n")).collect();
    let project = Project::new();
    project.write("rows.jsonl", rows);
    project.write("taskset.toml", format!("data.path = 'rows.jsonl'\n[task]\n{graders}"));
    project.run(format!("eval . {}", model.flags())).ok();

    let line = |name: &&str| {
        let key = format!("$.code.\"env.taskset.task.metrics.{name}.version\"");
        let version = project.value(&format!("SELECT layers ->> '{key}' FROM scoring"));
        let scores = project.rows(&format!(
            "SELECT round(score, 6) FROM scores JOIN tasks USING (task_key)
             WHERE name = '{name}' ORDER BY idx"
        ));
        let digest = Sha256::digest(scores.to_string());
        let digest: String = digest[..8].iter().map(|byte| format!("{byte:02x}")).collect();
        format!("{name} {version} {digest}\n")
    };
    types.iter().map(line).collect()
}

#[test]
fn rule_graders_score_the_same_until_their_version_is_raised() {
    let found: String = CASES.iter().map(|(types, answers)| results(types, answers)).collect();
    assert!(
        found == RECORDED,
        "the rules' scores or their version have changed. If the version has been released, raise \
         `RULES` in src/score/config.rs. Then set `RECORDED` to:\n{found}"
    );
}
