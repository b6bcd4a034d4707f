//! Why an episode scored what it did, on its page and in `show`.

use regex::Regex;
use serde_json::{Value, json};

use crate::judges::scored_by;
use crate::support::{MockModel, Project, Reply, Viewer};

/// The first example of the graders' manual, and a grader with an answer of its own.
const GRADERS: &str = r"
    rewards.correct.type = 'numeric'
    rewards.boxed = { type = 'regex', pattern = '\\boxed\{', weight = 0.1 }
    metrics.double = { type = 'numeric', answer = '{{ (answer | int) * 2 + 48 }}' }";

/// What a reader sees of the only episode's verdict, with single spaces.
fn verdict(project: &Project, parameters: &str) -> String {
    let id = project.value("SELECT episode_id FROM episodes");
    let path = format!("/episodes/{}?{parameters}", id.as_str().unwrap());
    let page = Viewer::start(project, "").page(&path);
    let verdict = page.split_once("<h2>Reward").unwrap().1.split_once("</aside>").unwrap().0;
    let text = Regex::new("<[^>]*>").unwrap().replace_all(verdict, " ").replace("&#39;", "'");
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn show(project: &Project, flags: &str) -> String {
    let id = project.value("SELECT episode_id FROM episodes");
    let shown = project.run(format!("show {id} {flags}")).ok().stdout.clone();
    shown.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_holds(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in {text:?}");
}

#[test]
fn each_score_has_its_own_answer_and_the_reference_that_it_used() {
    let model = MockModel::start(|_| Reply::text("The answer is 24"));
    let project = scored_by(1, GRADERS);
    project.run(format!("eval . --name a {}", model.flags())).ok();
    let first = "correct 0 Answer 24 Reference 0 boxed × 0.1 0 Answer none found \
                 double metric 0 Answer 24 Reference 48";
    assert_holds(&verdict(&project, ""), first);

    project.run("replay a --env.taskset.task.answer '{{ (answer | int) + 24 }}'").ok();
    let second = "correct 1 Answer 24 Reference 24 boxed × 0.1 0 Answer none found \
                  double metric 0 Answer 24 Reference 96";
    assert_holds(&verdict(&project, ""), second);
    assert_holds(&verdict(&project, "scoring=1"), first);
    assert_holds(&show(&project, ""), "answer: none found correct 1.000 answer: 24 reference: 24");
    let shown: Value = show(&project, "--json").parse().unwrap();
    let scores = shown["traces"][0]["scores"].as_array().unwrap();
    let references: Value = scores.iter().map(|score| score["reference"].clone()).collect();
    assert_eq!(references, json!([null, 24, 96]));
}

#[test]
fn the_main_rewards_own_answer_is_not_taken_for_the_other_graders() {
    let graders = "rewards.correct = { type = 'numeric', answer = '7' }\n\
                   metrics.plain.type = 'numeric'";
    let (project, model) = (scored_by(1, graders), MockModel::start(|request| request.solved()));
    project.run(format!("eval . {}", model.flags())).ok();
    let expected = "correct 0 Answer 0 Reference 7 plain metric 1 Answer 0 Reference 0";
    assert_holds(&verdict(&project, ""), expected);
}

#[test]
fn a_graders_case_has_its_own_reference() {
    let graders = "rewards.correct.type = 'numeric'\n\
                   rewards.correct.cases = [{ when = '{{ idx == 0 }}', type = 'numeric', answer = '7' }]";
    let (project, model) = (scored_by(1, graders), MockModel::start(|request| request.solved()));
    project.run(format!("eval . {}", model.flags())).ok();
    assert_holds(&verdict(&project, ""), "correct 0 Answer 0 Reference 7");
    assert_eq!(project.value("SELECT reference FROM results"), "7");
}

#[test]
fn the_views_give_the_reference_of_the_heaviest_grader_that_has_one() {
    let model = MockModel::start(|_| Reply::text("Verdict: yes"));
    for (graders, reference) in [
        ("rewards.j = { type = 'reference', model = 'j', answer_field = 'question' }", "prompt"),
        ("judges = [{ id = 'reference', model = 'j', answer_field = 'question' }]", "prompt"),
        (
            "rewards.boxed = { type = 'regex', pattern = 'x' }\n\
             rewards.correct = { type = 'numeric', answer = '7' }",
            "'7'",
        ),
    ] {
        let project = scored_by(1, graders);
        project.run(format!("eval . {}", model.flags())).ok();
        let expected = project.value(&format!("SELECT {reference} FROM results"));
        assert_eq!(project.value("SELECT reference FROM results"), expected, "{graders}");
    }
}

#[test]
fn a_stop_counts_the_episodes_that_its_link_lists() {
    let project = Project::new();
    project.run("eval arithmetic -m sim/demo -n 4 --env.id best-of-n --env.n 3 --name r").ok();
    let viewer = Viewer::start(&project, "");
    assert_eq!(viewer.get("/api/runs/r").json()["stop_conditions"], json!({"agent_completed": 4}));
    assert_eq!(viewer.page("/runs/r?stop=agent_completed").matches("data-row").count(), 4);
}

#[test]
fn a_judges_reply_is_whole_when_it_cannot_be_read_and_when_a_replay_reuses_it() {
    let musing = "Hard to say. ".repeat(1000);
    let unreadable = format!("{musing}Who knows?");
    let replies = [unreadable.clone(), format!("{musing}Verdict: yes")];
    let model = MockModel::start(move |request| match request.number {
        0 => request.solved(),
        number => Reply::text(replies[number - 1].clone()),
    });
    let project = scored_by(1, "rewards.judged = { type = 'reference', model = 'judge' }");
    project.run(format!("eval . --name a {}", model.flags())).exits(3);
    assert_holds(&verdict(&project, ""), &unreadable);
    assert_holds(&show(&project, ""), &unreadable);

    project.run("resume a").ok();
    project.run("replay a --env.taskset.task.metrics.plain.type numeric").ok();
    assert_eq!(model.count(), 3);
    let replayed = verdict(&project, "");
    assert_holds(&replayed, "judged 1 Reference 0 verdict yes");
    assert_holds(&replayed, &format!("Judge's reply in scoring 1, judge {musing}Verdict: yes"));
}
