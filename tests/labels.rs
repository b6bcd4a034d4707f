//! A person checks a grader: the sample, the sheet, and what the labels say.

mod copies;
mod editing;
mod sampling;
mod scans;
mod sheets;

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::support::Project;

pub type Row = HashMap<String, String>;

/// Of every ten tasks, five are answered rightly, and the grader passes two more.
pub fn truth(task: u32) -> u32 {
    u32::from(task % 10 < 5)
}

/// The run `base`, whose task `i` has the prompt `Task i`, and whose reward is `correct`.
pub fn lenient(tasks: u32) -> Project {
    let project = Project::new();
    let row = |task| {
        let reply = if task % 10 < 7 { "yes" } else { "no" };
        format!("{}\n", json!({"question": format!("Task {task}"), "said": reply, "answer": "yes"}))
    };
    project.write("tasks.jsonl", (0..tasks).map(row).collect::<String>());
    project.write("taskset.toml", TASKSET);
    project
}

const TASKSET: &str = r#"
name = "lenient"
data.path = "tasks.jsonl"
task.prompt = "{{ question }} {{ said }}"
task.answer = "{{ answer }}"
task.rewards.correct.type = "contains"
"#;

pub const EVAL: &str = "eval . -m sim/echo --name base";

pub fn run_of(tasks: u32) -> Project {
    let project = lenient(tasks);
    project.run(EVAL).ok();
    project
}

pub fn rows(project: &Project, file: &str) -> Vec<Row> {
    let text = project.read(file);
    csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect()
}

pub fn task_of(row: &Row) -> u32 {
    row["prompt"].split(' ').nth(1).unwrap().parse().unwrap()
}

/// Writes `filled.csv`, with the true label in each row of `sheet.csv` whose place `keep` accepts.
pub fn fill(project: &Project, keep: impl Fn(usize, &Row) -> bool) {
    let mut filled = String::from("episode_id,correct\n");
    for (place, row) in rows(project, "sheet.csv").iter().enumerate() {
        let label = if keep(place, row) { truth(task_of(row)).to_string() } else { String::new() };
        filled += &format!("{},{label}\n", row["episode_id"]);
    }
    project.write("filled.csv", filled);
}

/// Draws a sample, and labels all of it. `flags` are for both commands.
pub fn label_sample(project: &Project, size: u32, flags: &str) {
    project.run(format!("review base -n {size} {flags}")).ok();
    fill(project, |_, _| true);
    project.run(format!("label filled.csv {flags}")).ok();
}

pub fn checked(project: &Project, flags: &str) -> Value {
    project.run(format!("show base --json {flags}")).ok().json()["labels"]["correct"].clone()
}

pub fn episode_of(project: &Project, task: u32) -> String {
    let sql = format!("SELECT episode_id FROM results WHERE prompt LIKE 'Task {task} %'");
    project.value(&sql).as_str().unwrap().to_owned()
}

#[test]
fn labels_of_every_task_give_the_true_mean_and_the_graders_mistakes() {
    let project = run_of(20);
    assert_eq!(project.run("show --json").ok().json().get("labels"), None);
    label_sample(&project, 50, "");
    let check = checked(&project, "");
    let figures = ["count", "sampled", "agreement", "kappa", "uncorrected", "disagreed"];
    assert_eq!(json!(figures.map(|key| &check[key])), json!([20, 20, 0.8, 0.6, 0.7, 4]));
    assert!((check["corrected"]["mean"].as_f64().unwrap() - 0.5).abs() < 1e-12);
    assert_eq!(check["disagreements"][0]["episode_id"], episode_of(&project, 5));
    project.run("show").ok().prints("80.0% of 20, kappa 0.600").prints("Task 5 yes");
}

#[test]
fn a_chosen_label_counts_for_agreement_and_never_for_the_corrected_mean() {
    let project = run_of(20);
    let episode = episode_of(&project, 5);
    project.run(format!("label {episode} correct no --note 'Too kind' --author sam")).ok();
    let check = checked(&project, "");
    assert_eq!(
        json!([check["sampled"], check["agreement"], check["corrected"]]),
        json!([0, 0.0, null])
    );
    let stored = project.rows("SELECT name, value, note, author, sampled FROM labels");
    assert_eq!(stored, json!([["correct", 0.0, "Too kind", "sam", 0]]));

    label_sample(&project, 20, "");
    let before = checked(&project, "");
    project.run(format!("label {episode} correct 1")).ok().reports("keeps the sampled label");
    let after = checked(&project, "");
    assert_eq!((&after["corrected"], &after["agreement"]), (&before["corrected"], &json!(0.85)));
}

#[test]
fn a_label_keeps_its_history_and_can_be_withdrawn() {
    let project = run_of(2);
    let episode = episode_of(&project, 0);
    for said in ["1", "1", "0", "--withdraw", "--withdraw"] {
        project.run(format!("label {episode} Correct {said}")).ok();
    }
    let history = project.rows("SELECT name, value, latest FROM labels ORDER BY created_at");
    assert_eq!(history, json!([["correct", 1.0, 0], ["correct", 0.0, 0], ["correct", null, 1]]));
    assert_eq!(checked(&project, ""), Value::Null);

    project.run(format!("show {episode}")).ok().prints("withdrawn");
    project.run(format!("label {episode} correct 10")).exits(2).reports("`10` is no label");
    project.run(format!("label {episode} correct ''")).exits(2).reports("needs a value");
    project.run(format!("label {episode} other --withdraw")).exits(2).reports("no label `other`");
    project.run(format!("label {episode}")).exits(2).reports("give a name and a value");
    project.run("label 0123456789 correct 1").exits(2).reports("no episode");
    project.run(format!("label {episode} corect 1")).ok().reports("did you mean `correct`?");
}

#[test]
fn agreement_is_listed_for_each_scoring() {
    let project = run_of(20);
    label_sample(&project, 20, "");
    project.run("replay base --env.taskset.task.answer Task").ok().prints("scoring 1  80.0% of 20");
    let check = checked(&project, "");
    let scorings = check["scorings"].as_array().unwrap().iter();
    let listed: Vec<_> = scorings.map(|it| [&it["scoring"], &it["agreement"]]).collect();
    assert_eq!(json!(listed), json!([[1, 0.8], [2, 0.5]]));
    assert_eq!(checked(&project, "--scoring 1")["agreement"], 0.8);
    project.run("show").ok().prints("scoring 2  50.0% of 20");
}

#[test]
fn a_report_gives_the_corrected_mean_and_keeps_notes_back() {
    let project = run_of(20);
    label_sample(&project, 20, "");
    project.run(format!("label {} correct 0 --note Private", episode_of(&project, 5))).ok();
    for file in ["report.md", "report.html"] {
        project.run(format!("report base -o {file}")).ok();
        let report = project.read(file);
        assert!(["Corrected mean", "0.500", "0.800"].iter().all(|it| report.contains(it)));
        assert!(!report.contains("Private"));
    }
}

#[test]
fn reports_and_comparisons_say_that_tasks_are_excluded() {
    let project = run_of(4);
    project.run("eval . -m sim/echo --name other").ok();
    let exclude = |task| {
        project
            .run(format!("correct {} --exclude --reason Vague", episode_of(&project, task)))
            .ok();
    };
    exclude(0);
    project.run("replay --all").ok();
    exclude(1);
    project.run("compare base other").ok().prints("1 task excluded");
    let said = "The figures exclude 1 task. The figures lack later corrections to 1 task.";
    for (runs, file, said) in [
        ("base", "run.md", said),
        ("base", "run.html", said),
        ("base other", "pair.md", "1 excluded"),
        ("base other", "pair.html", "Tasks excluded"),
    ] {
        project.run(format!("report {runs} -o {file}")).ok();
        assert!(project.read(file).contains(said), "{file}");
    }
}
