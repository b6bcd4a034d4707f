//! A correction lands on its own task in every run, and never on another that has its key.

use serde_json::json;

use super::{MEANS, NUMERIC, correct, eval, key, planted, solver};
use crate::support::{MockModel, Project, Reply};

#[test]
fn two_tasksets_can_number_their_tasks_alike() {
    let (project, model) = (Project::new(), solver());
    for (name, term) in [("ones", 1), ("twos", 2)] {
        let row = json!({"id": 1, "question": format!("What is {term} + {term}?"), "answer": "4"});
        project.write(&format!("{name}.jsonl"), row.to_string());
    }
    let eval = |data: &str, name: &str| {
        let keyed = "--env.taskset.task.key '{{ id }}' --env.taskset.name same";
        project.run(format!("eval {data}.jsonl {} {keyed} --name {name}", model.flags())).ok();
    };
    eval("ones", "a");
    eval("twos", "b");
    project.run("correct 1 --answer 2 --reason r").exits(2).reports("names different tasks");
    project.run("correct 1 --answer 2 --reason r --run a").ok();
    project.run("replay --all").ok();
    eval("twos", "c");
    assert_eq!(project.rows(MEANS), json!([[1.0], [1.0], [1.0]]));

    project.run("correct 1 --exclude --reason other --run b").ok();
    project.run("replay --all").ok();
    let tasks = project.rows("SELECT current_answer, excluded FROM tasks ORDER BY run");
    assert_eq!(tasks, json!([["2", 0], ["4", 1], ["4", 1]]));
    project.run("backup a.db --run a").ok();
    let kept = project.run("sql 'SELECT reason FROM corrections' --db a.db --json").ok().json();
    assert_eq!(kept, json!([{"reason": "r"}]));
}

#[test]
fn another_prompt_gets_the_correction_and_another_question_about_the_row_does_not() {
    let (project, model) = (planted(NUMERIC), solver());
    eval(&project, &model, "a");
    correct(&project, 1, "--answer 2");
    let eval = format!("eval . {} --env.taskset.task.prompt", model.flags());
    project.run(format!("{eval} 'Be brief. {{{{ question }}}}' --name b")).ok();
    let length = "--env.taskset.task.answer '{{ question | length }}'";
    project.run(format!("{eval} 'How long is: {{{{ question }}}}' {length} --name c")).ok();
    let answers = project.rows("SELECT current_answer FROM tasks WHERE idx = 1 ORDER BY run");
    assert_eq!(answers, json!([["3"], ["2"], ["14"]]));
}

#[test]
fn a_letter_follows_its_option_into_another_order() {
    let project = Project::new();
    let cities = ["Quito", "Lima", "Rome", "Oslo", "Bern", "Riga"];
    project.write("rows.jsonl", json!({"choices": cities, "answer": "A"}).to_string());
    let taskset = "data.path = 'rows.jsonl'\n[task]\nprompt = \"{{ choices | join(' ') }}\"\n\
                   rewards.correct.type = 'choice'";
    project.write("taskset.toml", taskset);
    let model = MockModel::start(|request| {
        let place = request.prompt().split(' ').position(|city| city == "Lima").unwrap();
        Reply::text(format!("Answer: {}", char::from(b'A' + place as u8)))
    });
    let shuffled = |seed: u32| {
        let keys =
            format!("--env.taskset.task.shuffle-choices --env.taskset.task.shuffle-seed {seed}");
        project.run(format!("eval . {} {keys} --name s{seed}", model.flags())).ok();
    };
    eval(&project, &model, "plain");
    (1..3).for_each(shuffled);
    let correct = format!("correct {} --reason r --answer", key(&project, 0));
    project.run(format!("{correct} B")).exits(2).reports("different orders");
    project.run(format!("{correct} Paris")).exits(2).reports("names no option");
    project.run(format!("{correct} B --run plain")).ok();
    project.run("replay --all").ok();
    shuffled(3);
    assert_eq!(project.value("SELECT total(reward) FROM results WHERE reference = extracted"), 4.0);
    assert!(project.value("SELECT count(DISTINCT reference) FROM results").as_u64() > Some(1));
    let compared = project.run("compare s1 s3 --json").ok().json();
    assert_ne!(compared["scored_differently"], "corrections");

    project.run(format!("{correct} Rome")).ok();
    project.run("replay plain").ok();
    assert_eq!(project.value("SELECT reference FROM results WHERE run = 'plain'"), "C");
}
