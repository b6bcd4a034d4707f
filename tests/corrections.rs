//! Corrections: a reference is mended once, or a task excluded, for every run that has it.

mod identity;
mod transfer;
mod viewer;

use serde_json::{Value, json};

use crate::judges::{scored_by, write_taskset};
use crate::scans::{judge, scanned_by};
use crate::support::{MockModel, Project, Reply, Request};

const NUMERIC: &str = "rewards.correct.type = 'numeric'";
const MEANS: &str = "SELECT avg(reward) FROM results GROUP BY run ORDER BY run";

/// Four sums, of which task 1 has the reference 3 where 2 is right.
fn planted(scoring: &str) -> Project {
    let project = scored_by(4, scoring);
    project.write("sums.jsonl", project.read("sums.jsonl").replace("\"2\"", "\"3\""));
    project
}

fn solver() -> MockModel {
    MockModel::start(Request::solved)
}

fn eval(project: &Project, model: &MockModel, name: &str) {
    project.run(format!("eval . {} --name {name}", model.flags())).ok();
}

/// Quoted for a command.
fn key(project: &Project, idx: u32) -> Value {
    project.value(&format!("SELECT task_key FROM tasks WHERE idx = {idx}"))
}

fn correct(project: &Project, idx: u32, change: &str) {
    project.run(format!("correct {} {change} --reason 'A slip.'", key(project, idx))).ok();
}

fn episode(project: &Project, idx: u32) -> String {
    let sql = format!(
        "SELECT episode_id FROM attempts JOIN tasks USING (run, task_key) WHERE idx = {idx}"
    );
    project.value(&sql).as_str().unwrap().to_owned()
}

#[test]
fn one_correction_mends_every_run_and_later_ones_and_can_be_undone() {
    let (project, model) = (planted(NUMERIC), solver());
    eval(&project, &model, "a");
    eval(&project, &model, "b");
    correct(&project, 1, "--answer 2 --author sam");
    assert_eq!(project.rows(MEANS), json!([[0.75], [0.75]]));
    project.run("show a").ok().prints("lack later corrections to 1 task");

    project.run("replay --all").ok();
    assert_eq!((project.rows(MEANS), model.count()), (json!([[1.0], [1.0]]), 8));
    let answers = "SELECT DISTINCT answer, current_answer, reference
                   FROM tasks JOIN results USING (run, task_key) WHERE idx = 1";
    assert_eq!(project.rows(answers), json!([["3", "2", "2"]]));
    project.run("show a").ok().prints("1 task corrected").prints("corrected to 2: A slip.");
    let shown = project.run(format!("show {}", episode(&project, 1)));
    shown.ok().prints("corrected to 2: A slip.").prints("reference: 2");
    project.run("export a --format verifiers -o a.jsonl").ok();
    let exported: Value = project.read("a.jsonl").lines().nth(1).unwrap().parse().unwrap();
    assert_eq!(exported["task"]["data"]["answer"], "2");

    project.run(format!("eval . {} --name c", model.flags())).ok().reports("1 corrected");
    eval(&project, &model, "a");
    assert_eq!(project.run("compare a c --max-drop 0 --json").ok().json()["paired"], 4);
    assert_eq!((project.rows(answers), model.count()), (json!([["3", "2", "2"]]), 12));

    project.run(format!("correct {} --undo --author kim", key(&project, 1))).ok();
    project.run("replay --all").ok();
    assert_eq!(project.rows(MEANS), json!([[0.75], [0.75], [0.75]]));
    assert_eq!(project.rows(answers), json!([["3", "3", "3"]]));
    let history = project
        .rows("SELECT answer, excluded, reason, author FROM corrections ORDER BY created_at");
    assert_eq!(history, json!([["2", 0, "A slip.", "sam"], [null, 0, null, "kim"]]));
    project.run("replay a --use 2").ok();
    assert_eq!(project.rows(MEANS), json!([[1.0], [0.75], [0.75]]));
    project.run("check").ok();
}

#[test]
fn a_resume_keeps_the_corrections_that_its_scoring_began_with() {
    let (project, model) = (planted(NUMERIC), solver());
    eval(&project, &model, "whole");
    project.run(format!("eval . {} --name early -n 1", model.flags())).ok();
    correct(&project, 1, "--answer 2");
    project.run(format!("eval . {} --name late -n 1", model.flags())).ok();
    project.run("resume early -n 4").ok().reports("without the later corrections");
    project.run("resume late -n 4 -r 2").ok().reports("1 corrected");
    assert_eq!(project.rows(MEANS), json!([[0.75], [1.0], [0.75]]));

    project.run("compare early late").ok().prints("has corrections that the other lacks");
    project.run("compare late early --max-drop 0.5").exits(2).reports("corrections");
    project.run("replay early").ok();
    project.run("compare late early --max-drop 0.5").ok();
}

#[test]
fn a_scan_brings_no_later_correction_to_the_rest_of_a_run() {
    let (project, _model) = scanned_by(judge);
    project.run("eval . -m sim/echo --name b").ok();
    correct(&project, 0, "--exclude");
    correct(&project, 3, "--exclude");
    project.run("scan a Small? --name small -m judge").ok();
    project.run("resume a -n 4").ok().reports("later corrections to 2");
    assert_eq!(project.value("SELECT total(excluded) FROM tasks"), 0.0);
}

#[test]
fn an_excluded_task_leaves_every_figure_and_comes_back_with_its_episodes() {
    let project = planted(NUMERIC);
    let model = MockModel::start(|request| match request.task() {
        2 => Reply::error(400, "This task is broken."),
        _ => request.solved(),
    });
    let eval = format!("eval . {} -r 2 --json --name", model.flags());
    project.run(format!("{eval} a")).exits(3);
    correct(&project, 1, "--exclude");
    correct(&project, 2, "--exclude");
    project.run("replay a").ok();
    let later = project.run(format!("{eval} b"));
    later.ok().reports("2 excluded");
    for summary in [project.run("show a --json --min-reward 1").ok().json(), later.json()] {
        let figures = ["status", "tasks", "excluded", "planned", "ok", "errored", "owed"];
        assert_eq!(
            json!(figures.map(|name| &summary[name])),
            json!(["finished", 2, 2, 4, 4, 0, 0])
        );
    }
    project.run("resume a").ok();
    assert_eq!((project.rows(MEANS), model.count()), (json!([[1.0], [1.0]]), 12));
    let runs = "SELECT DISTINCT tasks, planned, ok, errored, pending, mean FROM runs";
    assert_eq!(project.rows(runs), json!([[2, 4, 4, 0, 0, 1.0]]));
    assert_eq!(project.rows("SELECT DISTINCT idx FROM tasks WHERE excluded"), json!([[1], [2]]));
    let compared = project.run("compare a b --json").ok().json();
    assert_eq!([&compared["paired"], &compared["unmatched"]], [2, 0]);
    let shown = project.run(format!("show {}", episode(&project, 1)));
    shown.ok().prints("excluded: A slip.").prints("It is 2.");

    correct(&project, 1, "--answer 2");
    project.run("replay --all").ok();
    let counts = "SELECT ok, pending, mean FROM runs ORDER BY run";
    assert_eq!(project.rows(counts), json!([[6, 0, 1.0], [4, 2, 1.0]]));
    project.run("resume b").ok();
    assert_eq!(project.rows(counts), json!([[6, 0, 1.0], [6, 0, 1.0]]));
    project.run("check").ok();
}

#[test]
fn a_judge_is_asked_again_only_about_the_corrected_task() {
    let project = planted("rewards.correct = { type = 'reference', model = 'judge' }");
    let model = MockModel::start(|request| match request.model() {
        "judge" if request.prompt().contains("<reference>\n3\n") => Reply::text("Verdict: no"),
        "judge" => Reply::text("Verdict: yes"),
        _ => request.solved(),
    });
    eval(&project, &model, "a");
    correct(&project, 1, "--answer 2");
    project.run("replay").ok();
    assert_eq!((project.rows(MEANS), model.count()), (json!([[1.0]]), 9));
    assert_eq!(project.value("SELECT count(*) FROM score_history WHERE verdict = 'no'"), 1);
}

#[test]
fn a_graders_own_answer_is_corrected_if_it_is_the_reference_that_is_shown() {
    let (project, model) = (planted(NUMERIC), solver());
    let graders = "rewards.correct = { type = 'numeric', answer = '{{ answer | int }}.0' }
                   metrics.polite = { type = 'contains', answer = 'It is' }";
    write_taskset(&project, graders);
    eval(&project, &model, "a");
    correct(&project, 1, "--answer 2.00");
    project.run("replay").ok();
    assert_eq!(project.rows("SELECT min(score), count(*) FROM scores"), json!([[1.0, 8]]));
    let shown = project.run(format!("show {}", episode(&project, 1)));
    shown.ok().prints("reference: 2.00").prints("reference: It is");
}

#[test]
fn a_grader_that_read_the_workspace_runs_again_for_the_corrected_task() {
    let command = "rewards.correct = { type = 'command', command = 'cmp said right', \
                   files = { right = '{{ answer }}' } }";
    let project = planted(command);
    let model = MockModel::start(|request| match request.turn() {
        0 => crate::agents::bash(format!("printf {} > said", 2 * request.task())),
        _ => Reply::text("Done."),
    });
    let agent = format!("--env.agent.harness.id bash {}", crate::agents::ON_HOST);
    project.run(format!("eval . {} {agent}", model.flags())).ok();
    correct(&project, 1, "--answer 2");
    project.run("replay").ok();
    assert_eq!(project.rows("SELECT min(score), sum(carried) FROM scores"), json!([[1.0, 3]]));
}

#[test]
fn what_could_not_be_applied_is_refused_at_once() {
    let (project, model) = (planted(NUMERIC), solver());
    eval(&project, &model, "a");
    let key = key(&project, 1);
    for (words, problem) in [
        (format!("{key} --answer two-ish --reason r"), "is not one number"),
        (format!("{key} --answer ' ' --reason r"), "the answer is empty"),
        (format!("{key} --answer 2"), "--reason"),
        (format!("{key} --exclude --reason ''"), "needs a reason"),
        (format!("{key} --answer 2 --exclude --reason r"), "cannot be used with"),
        (format!("{key} --undo"), "no correction to undo"),
        ("nothing --exclude --reason r".to_owned(), "no run has a task with the key"),
    ] {
        project.run(format!("correct {words}")).exits(2).reports(problem);
    }
    assert_eq!(project.value("SELECT count(*) FROM corrections"), 0);
    project.run(format!("correct {} --answer -2 --reason r", episode(&project, 1))).ok();
    assert_eq!(project.rows("SELECT task_key, answer FROM corrections"), json!([[key, "-2"]]));
}

#[test]
fn a_scan_leaves_the_corrections_that_later_tasks_are_due() {
    let (project, model) = scanned_by(judge);
    project.run(format!("eval . {} --name whole", model.flags())).ok();
    correct(&project, 3, "--exclude");
    project.run(format!("eval . {} --name part -n 2", model.flags())).ok();
    correct(&project, 0, "--answer 1");
    project.run("scan part Small? --name small -m judge").ok();
    let summary = project.run("resume part -n 4 --json").ok().json();
    assert_eq!([&summary["ok"], &summary["excluded"], &summary["corrected"]], [3, 1, 0]);
}
