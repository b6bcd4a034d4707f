//! Bare files in the shapes of public datasets and of people's own spreadsheets.

use serde_json::{Value, json};

use super::tasks;
use crate::support::{MockModel, Project, Reply};

/// The prompt, without its request for a letter, and the answer of each task in `file`.
#[track_caller]
fn read(file: &str) -> Vec<(String, String)> {
    let project = Project::new();
    project.write("data", file);
    let rows = tasks(&project, "data", "prompt, answer");
    let pair = |row: &Value| {
        let prompt = row[0].as_str().unwrap().split("\n\nEnd your reply").next().unwrap();
        (prompt.to_owned(), row[1].as_str().map_or_else(|| row[1].to_string(), str::to_owned))
    };
    rows.as_array().unwrap().iter().map(pair).collect()
}

/// The mean reward of a model that always gives `reply`.
#[track_caller]
fn reward(file: &str, reply: &'static str) -> Value {
    let (project, model) = (Project::new(), MockModel::start(move |_| Reply::text(reply)));
    project.write("data", file);
    project.run(format!("eval data {} --json", model.flags())).ok().json()["reward"]["mean"].clone()
}

#[track_caller]
fn assert_refused(file: &str, message: &str) {
    Project::new().write("data", file).run("eval data -m sim/echo -n 1").exits(2).reports(message);
}

#[test]
fn options_are_found_wherever_datasets_keep_them() {
    for file in [
        r#"{"question": {"stem": "A pet?", "choices": [{"text": "cat", "label": "1"}, {"text": "elk", "label": "2"}]}, "answerKey": "1"}"#,
        r#"{"question_stem": "A pet?", "answer_choices": ["cat", "elk"], "answer": "A"}"#,
        r#"{"question": "A pet?", "mc_options": ["cat", "elk"], "answer": "cat"}"#,
        r#"{"ctx": "A pet?", "endings": ["cat", "elk"], "label": "0"}"#,
        r#"{"question": "A pet?", "opa": "cat", "opb": "elk", "cop": 0}"#,
        r#"{"question": "A pet?", "options": ["cat", "elk"], "label": "A", "answer": null}"#,
        r#"{"question": "A pet?", "correct_answer": "cat", "incorrect_answers": ["elk"]}"#,
        "question,distractor1,distractor2,correct_answer\nA pet?,elk,,cat\nB?,x,y,z",
        "question,choices,answer\nA pet?,['cat' 'elk'],A",
        "A pet?,cat,elk,A\nA word?,input,answer,B",
    ] {
        assert_eq!(read(file)[0], ("A pet?\n\nA. cat\nB. elk".into(), "A".into()), "{file}");
    }
}

#[test]
fn the_right_answer_is_not_always_first_among_its_distractors() {
    let file = "Question,Correct Answer,Wrong Answer 1,Wrong Answer 2\nBlood?,O,B,A\n";
    assert_eq!(read(file), [("Blood?\n\nA. A\nB. B\nC. O".into(), "C".into())]);
}

#[test]
fn passages_are_sent_and_explanations_are_not() {
    for file in [
        "article,question,rationale,answer\n\"Bo ran.\n\nAl sat.\",Who ran?,It says that Bo was running.,Bo",
        "question,contexts,answer\nWho ran?,\"['Bo ran.', 'Al sat.']\",Bo",
        r#"{"background": "Bo ran.", "story": "Al sat.", "question": "Who ran?", "answer": "Bo"}"#,
        r#"{"data": [{"paragraphs": [{"context": "Bo ran.\n\nAl sat.", "qas": [{"question": "Who ran?", "answer": "Bo"}]}]}]}"#,
    ] {
        assert_eq!(read(file), [("Bo ran.\n\nAl sat.\n\nWho ran?".into(), "Bo".into())], "{file}");
    }
}

#[test]
fn a_column_that_the_question_may_need_is_not_left_out() {
    assert_refused("setup,question,answer\nBo has two red hens.,How many?,2", "leave out `setup`");
    assert_refused(r#"{"question": "Pet?", "picks": ["elk", "cat"], "answer": "B"}"#, "`picks`");
    assert_refused(r#"{"question": "Pet?", "picks": ["elk", "cat"], "answer": "cat"}"#, "`picks`");
}

#[test]
fn copies_of_a_column_titles_and_empty_rows_are_passed_over() {
    for file in [
        "problem,question,answer\nSum?,Sum?,4",
        "instruction,output,text\nSum?,4,Asked: Sum? Replied: 4",
        "Homework,May\nQ,A\nSum?,4",
        "No.,Question,Answer\n1,Sum?,4\n2,,\n",
        "{\"question\": \"Sum?\", \"answer\": \"4\"}\n{\"question\": null, \"answer\": \"\"}\n{}",
    ] {
        assert_eq!(read(file), [("Sum?".into(), "4".into())], "{file}");
    }
}

#[test]
fn a_list_holds_acceptable_answers_unless_a_list_is_asked_for() {
    for file in [
        "question,answer\nWhere?,\"['Mumbai', 'Bombay']\"",
        r#"{"question": "Where?", "answer": {"value": "Mumbai", "aliases": ["Bombay"]}}"#,
        r#"{"question": "Where?", "answer": "Mumbai", "answer_aliases": ["Bombay"]}"#,
        r#"{"question": "Where?", "answers": [{"text": "Mumbai"}, {"text": "Bombay"}]}"#,
    ] {
        assert_eq!([reward(file, "Bombay"), reward(file, "Pune")], [1.0, 0.0], "{file}");
    }
    for file in
        [r#"{"input": "Sort [9, 4].", "target": [4, 9]}"#, "input,target\nOrder?,\"[4, 9]\""]
    {
        assert_eq!([reward(file, "[4, 9]"), reward(file, "4")], [1.0, 0.0], "{file}");
    }
}

#[test]
fn parsing_a_cell_leaves_the_tasks_key_alone() {
    let project = Project::new();
    project.write("a.csv", "question,answers\nWhere?,['Pune']\n");
    project.write("a.toml", "data.path = 'a.csv'\ntask.prompt = '{{ question }}'");
    assert_eq!(tasks(&project, "a.csv", "task_key"), tasks(&project, "a.toml", "task_key"));
}

#[test]
fn mathematics_is_graded_by_value() {
    for file in
        [r"problem,answer|Half?,\frac{1}{2}", r"problem,solution|Half?,It is $\boxed{1/2}$."]
    {
        let file = file.replace('|', "\n");
        assert_eq!([reward(&file, r"\boxed{0.5}"), reward(&file, r"\boxed{2}")], [1.0, 0.0]);
    }
}

#[test]
fn a_stray_answer_is_refused_with_its_row() {
    for answers in [
        "1|2|n/a",
        "1|2|#DIV/0!",
        "1|2|about 12",
        "A|C|unsure",
        r"\pi|2^x|TBD",
        "#### 1|#### 2|so 3",
    ] {
        let rows: String = answers.split('|').map(|answer| format!("Why?,{answer}\n")).collect();
        let stray = answers.rsplit('|').next().unwrap();
        assert_refused(
            &format!("question,answer\n{rows}"),
            &format!("data:4: the answer `{stray}`"),
        );
    }
}

#[test]
fn rows_that_are_not_selected_show_how_options_are_counted() {
    let (project, model) = (Project::new(), MockModel::start(|_| Reply::text("Answer: A")));
    let row = |n| {
        format!("{}\n", json!({"prompt": "Pet?", "choices": ["cat", "elk", "ox"], "answer": n}))
    };
    project.write("a.jsonl", [1, 2, 3].map(row).concat());
    project.write("a.toml", "data.path = 'a.jsonl'\ntask.rewards.correct.type = 'choice'");
    let eval = |arguments| project.run(format!("eval {arguments} -n 1 --json {}", model.flags()));
    eval("a.toml").exits(2).reports("a.jsonl:3: the answer 3 is past the last option");
    for arguments in [
        "a.toml --env.taskset.task.rewards.correct.answer-is position",
        "a.jsonl",
        "a.jsonl --env.taskset.task.answer '{{ answer }}'",
    ] {
        assert_eq!(eval(arguments).ok().json()["reward"]["mean"], 1.0, "{arguments}");
    }
}
