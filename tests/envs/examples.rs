//! The examples that have an env. The scripted models solve them from what they are shown.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::scores;
use crate::support::{MockModel, Project, Reply, Request};

fn run_example(example: &str, script: fn(&Request) -> Reply) -> (Project, Value) {
    let (project, model) = (Project::new(), MockModel::start(script));
    let summary = project.run(format!("eval {example} {} --json", model.flags())).ok().json();
    (project, summary["reward"]["mean"].clone())
}

#[test]
fn duet_says_when_its_two_agents_agree() {
    let (project, mean) = run_example("duet --env.second.model two", |request| {
        let letter = request.prompt().split(' ').nth(6).unwrap();
        let word = request.prompt().split(['“', '”']).nth(1).unwrap();
        let count = if request.model() == "two" { 2 } else { word.matches(letter).count() };
        Reply::text(count.to_string())
    });
    let twos = project.value("SELECT avg(answer = '2') FROM tasks").as_f64().unwrap();
    assert!(0.0 < twos && twos < 1.0 && (mean.as_f64().unwrap() - (1.0 + twos) / 2.0).abs() < 1e-9);
    assert_eq!(project.value("SELECT avg(score) FROM scores WHERE name = 'agreed'"), twos);
}

#[test]
fn a_killed_proposer_solver_run_repeats_only_the_call_in_flight() {
    let model = MockModel::start(|request| match request.number {
        0 => Reply::text(r#"Take {this}. {"problem": "What is 6 x 7?", "answer": 42}"#),
        1 => Reply::text("42"),
        3 => Reply::never(),
        _ => Reply::text("41"),
    });
    let project = Project::new();
    let run = project.spawn(format!("eval proposer-solver -n 1 {}", model.flags()));
    model.wait_for(4);
    run.kill();
    project.run("resume").ok();
    assert_eq!(model.count(), 6);
    let solver = |score: f64| json!(["solver", "correct", score]);
    let expected = json!([
        ["proposer", "learnability", 0.75],
        ["proposer", "solve_rate", 0.25],
        ["proposer", "well_formed", 1.0],
        solver(0.0),
        solver(0.0),
        solver(0.0),
        solver(1.0),
    ]);
    assert_eq!(scores(&project), expected);
    project.run("replay last").ok();
    assert_eq!(scores(&project), expected);

    let (_, mean) = run_example("proposer-solver -n 1", |_| Reply::text("No idea."));
    assert_eq!(mean, 0.0);
}

#[test]
fn code_golf_rewards_the_shortest_program_that_works() {
    let flags = "code-golf -n 1 --env.args.attempts 3 --env.golfer.runtime.type subprocess";
    let (project, _) = run_example(flags, |request| {
        let long = "print(sum(int(word) for word in input().split()))";
        let program = [long, "print(6)", "print(sum(map(int,input().split())))"][request.number];
        Reply::text(format!("```python\n{program}\n```"))
    });
    let rewards = project.rows("SELECT reward FROM traces ORDER BY length(last_reply)");
    assert_eq!(rewards, json!([[0.0], [1.5], [1.0]]));
}

#[test]
fn wordle_marks_guesses_and_ends_at_the_word_or_the_sixth() {
    let (project, mean) = run_example("wordle -n 2 -c 1", |request| {
        Reply::text(*["[puppy]", "Hm."].get(request.turn()).unwrap_or(&"[crane], no: [APPLE]"))
    });
    assert_eq!(mean, 0.5);
    assert_eq!(project.rows("SELECT turns FROM episodes ORDER BY 1"), json!([[3], [6]]));
    let marked = "SELECT count(*) FROM messages WHERE content = 'puppy: Y-G--. Guesses left: 5.'";
    assert_eq!(project.value(marked), 1);
}

#[test]
fn alphabet_sort_wants_every_name_so_far_in_order() {
    fn listed(messages: &[&str]) -> Reply {
        let mut names: Vec<_> = messages.iter().flat_map(|text| text[5..].split(", ")).collect();
        names.sort();
        Reply::text(format!("<list>\n{}\n</list>", names.join("\n")))
    }
    assert_eq!(run_example("alphabet-sort", |request| listed(&request.texts("user"))).1, 1.0);
    let (_, forgetful) = run_example("alphabet-sort", |request| listed(&[request.prompt()]));
    assert!((0.3..0.9).contains(&forgetful.as_f64().unwrap()), "{forgetful}");
}

#[test]
fn color_codeword_can_be_read_from_its_images() {
    let (project, mean) = run_example("color-codeword -n 4", |request| {
        let messages = request.body["messages"].as_array().unwrap().iter();
        let parts = messages.filter_map(|message| message["content"].as_array()).flatten();
        let letters = parts.filter_map(|part| {
            let data = part["image_url"]["url"].as_str()?.strip_prefix("data:image/png;base64,")?;
            let png = BASE64_STANDARD.decode(data).unwrap();
            let palette = png.windows(4).position(|name| name == b"PLTE").unwrap() + 4;
            Some(match png[palette..palette + 3] {
                [255, 0, 0] => 'A',
                [0, 1..=255, 0] => 'B',
                [0, 0, 255] => 'C',
                [255, 255, 0] => 'D',
                [0, 0, 0] => 'E',
                _ => 'F',
            })
        });
        Reply::text(letters.collect::<String>())
    });
    assert_eq!((mean, project.value("SELECT sum(turns) FROM episodes")), (json!(1.0), json!(12)));
}
