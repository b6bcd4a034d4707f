//! Shots and shuffled options, from a taskset file to what the model is sent.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::tasks;
use crate::support::{MockModel, Project, Reply, Request};

/// Task `i` asks "Q{i}", and is about `even` or `odd`.
fn project(shots: &str) -> Project {
    let row = |i: u32| {
        let topic = ["even", "odd"][i as usize % 2];
        format!("{}\n", json!({"prompt": format!("Q{i}"), "answer": i.to_string(), "topic": topic}))
    };
    let project = Project::new();
    project.write("rows.jsonl", (0..8).map(row).collect::<String>());
    project.write("train.jsonl", (10..14).map(row).collect::<String>());
    let head = "data.path = 'rows.jsonl'\ntask.rewards.correct.type = 'numeric'";
    project.write("taskset.toml", format!("{head}\n[shots]\n{shots}"));
    project
}

/// The user's turns in each request of `eval . FLAGS`, in the order of the tasks.
fn asked(project: &Project, flags: &str) -> Vec<String> {
    let model = MockModel::start(|_| Reply::text("0"));
    project.run(format!("eval . {} {flags}", model.flags())).ok();
    let mut requests = model.requests();
    requests.sort_by_key(Request::task);
    requests.iter().map(|request| request.texts("user").join(" ")).collect()
}

#[test]
fn shots_are_the_first_rows_that_match_and_never_the_task_itself() {
    let project = project("count = 2\nby = 'topic'");
    assert_eq!(asked(&project, "-n 3"), ["Q2 Q4 Q0", "Q3 Q5 Q1", "Q0 Q4 Q2"]);
    assert_eq!(project.value("SELECT prompt FROM tasks ORDER BY idx"), "Q0");
    assert_eq!(asked(&project, "-n 1 --env.taskset.shots.count 0"), ["Q0"]);

    project.write(
        "train.jsonl",
        "{\"prompt\": \"Q0\", \"answer\": 0, \"topic\": \"even\", \"id\": 9}",
    );
    let copy = "eval . -m sim/echo -n 1 --env.taskset.shots.data.path train.jsonl";
    project.run(copy).exits(2).reports("too few shots with the topic `even` for this task, only 0");
}

#[test]
fn a_seed_draws_shots_by_the_tasks_key() {
    let project = project("count = 3\nseed = 1");
    let all = asked(&project, "");
    assert!(all.iter().all(|it| it.split(' ').collect::<BTreeSet<_>>().len() == 4), "{all:?}");
    assert!(all.iter().map(|it| &it[..2]).collect::<BTreeSet<_>>().len() > 2, "{all:?}");
    assert_eq!(asked(&project, "--select.skip 5"), all[5..]);
    assert_ne!(asked(&project, "--env.taskset.shots.seed 2"), all);
}

#[test]
fn a_run_with_shots_resumes_and_replays_without_their_source() {
    let project = project("data.path = 'train.jsonl'\nby = 'topic'\nreply = 'It is {{ answer }}.'");
    let model = MockModel::start(|request| Reply::text(request.task().to_string()));
    let eval = format!("eval . -n 1 --name shot {}", model.flags());
    project.run(&eval).ok();
    project.write("train.jsonl", project.read("train.jsonl").replace("Q10", "Q20"));
    project.run(&eval).exits(2).reports("the data has changed");

    for file in ["rows.jsonl", "train.jsonl"] {
        std::fs::remove_file(project.path(file)).unwrap();
    }
    project.run("resume -r 2").ok();
    let again = &model.requests()[1];
    assert_eq!(again.texts("user"), ["Q10", "Q12", "Q0"]);
    assert_eq!(again.texts("assistant"), ["It is 10.", "It is 12."]);
    let replayed = project.run("replay shot --env.taskset.task.rewards.correct.type exact --json");
    assert_eq!(replayed.ok().json()["reward"]["mean"], 1.0);
    project.run("resume --env.taskset.shots.count 1").exits(2).reports("changes results");
}

/// Picks the option `right`, wherever it is.
fn knowing(request: &Request) -> Reply {
    let line = request.prompt().lines().find(|line| line.ends_with(". right"));
    Reply::text(format!("Answer: {}", &line.unwrap()[..1]))
}

fn with_options(options: Value, answer: Value, grader: &str) -> Project {
    let row = |i| {
        format!("{}\n", json!({"question": format!("Q{i}"), "options": options, "answer": answer}))
    };
    let project = Project::new();
    project.write("rows.jsonl", (0..12).map(row).collect::<String>());
    let task =
        "[task]\nprompt = '''{{ question }}\n{{ options | lettered }}'''\nshuffle_choices = true";
    let grader = format!("[task.rewards.correct]\ntype = 'choice'\n{grader}");
    project.write("taskset.toml", format!("data.path = 'rows.jsonl'\n{task}\n{grader}"));
    project
}

#[test]
fn the_answer_follows_shuffled_options_in_every_form() {
    let model = MockModel::start(knowing);
    for (answer, grader) in [
        (json!("B"), ""),
        (json!("(b)"), ""),
        (json!(1), ""),
        (json!("right"), ""),
        (json!("1"), "answer_is = 'index'"),
        (json!(2), "answer_is = 'position'"),
    ] {
        let project = with_options(json!(["x", "right", "y", "None of the above"]), answer, grader);
        project.run(format!("eval . --name shuffled {}", model.flags())).ok();
        project.run("replay shuffled --env.taskset.task.rewards.correct.strict").ok();
        let found =
            "SELECT min(reward), count(DISTINCT reply), min(prompt LIKE '%D. None%') FROM results";
        assert_eq!(project.rows(found), json!([[1.0, 3, 1]]), "{grader}");
    }
}

#[test]
fn a_shuffle_depends_on_the_key_and_the_seed_and_keeps_the_key() {
    let project = with_options(json!(["A) x", "B) right", "C) y", "D) z"]), json!("B"), "");
    let shown = |flags: &str, columns| tasks(&project, &format!(". {flags}"), columns);
    let prompts = shown("", "prompt");
    assert!(!prompts.to_string().contains(')'));
    assert_eq!(shown("--select.skip 11", "prompt")[0], prompts[11]);
    assert_ne!(shown("--env.taskset.task.shuffle-seed 1", "prompt"), prompts);
    assert_eq!(
        shown("--env.taskset.task.shuffle-choices false", "task_key"),
        shown("", "task_key")
    );

    let project = with_options(json!(["x", "y", "Both A and B"]), json!("C"), "");
    assert_eq!(tasks(&project, ".", "DISTINCT answer"), json!([["C"]]));
}

#[test]
fn a_bare_file_is_shuffled_and_a_prompt_that_would_not_follow_is_refused() {
    let (project, model) = (Project::new(), MockModel::start(knowing));
    let rows: String = (0..12).map(|i| format!("Q{i},right,x,y,A\n")).collect();
    project.write("quiz.csv", format!("question,A,B,C,answer\n{rows}"));
    let eval = format!("eval quiz.csv {} --env.taskset.task.shuffle-choices true", model.flags());
    project.run(&eval).ok();
    assert_eq!(
        project.rows("SELECT min(reward), count(DISTINCT reply) FROM results"),
        json!([[1.0, 3]])
    );
    let fixed =
        project.run(format!("{eval} --env.taskset.task.prompt '{{{{ [a, b, c] | lettered }}}}'"));
    fixed.exits(2).reports("does not follow the shuffled options");
}

#[test]
fn a_shot_is_shuffled_only_if_its_reply_follows() {
    let project = with_options(json!(["right", "x", "y"]), json!("A"), "[shots]\ncount = 11");
    for (reply, letters) in [("{{ answer }}", 3), ("{{ row.answer }}", 1)] {
        let model = MockModel::start(knowing);
        project
            .run(format!("eval . -n 1 {} --env.taskset.shots.reply '{reply}'", model.flags()))
            .ok();
        let request = &model.requests()[0];
        let replies = request.texts("assistant");
        let mut shots = request.texts("user").into_iter().zip(&replies);
        assert!(shots.all(|(prompt, letter)| prompt.contains(&format!("{letter}. right"))));
        assert_eq!(replies.iter().collect::<BTreeSet<_>>().len(), letters);
    }
}
