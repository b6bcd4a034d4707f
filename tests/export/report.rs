//! `rollbook report`.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use regex::Regex;
use serde_json::json;

use crate::support::{MockModel, Project, Reply};
use crate::training::curves::six_checkpoints;

/// What would take effect in a page or a pull request, with fences and a cell's end to break out by.
const LOUD: &str = "`` ``` \n````\n</details> LOUD <img src=https://example.invalid/a.png> \\| x | y |\r\
                    # @everyone ![p](https://example.invalid/b.png) [a](https://example.invalid) `";

/// The report in both forms.
#[track_caller]
fn both(project: &Project, what: &str) -> [String; 2] {
    ["report.html", "report.md"].map(|file| {
        project.run(format!("report {what} -o {file}")).ok();
        project.read(file)
    })
}

#[track_caller]
fn assert_say(reports: &[String; 2], texts: &[&str]) {
    for report in reports {
        let body = report.rsplit("</style>").next().unwrap();
        texts.iter().for_each(|text| assert!(body.contains(text), "no {text:?} in {body}"));
    }
}

/// Run `good` solves 12 tasks, and `loud` answers the odd ones with `reply`.
fn good_and_loud(reply: String, subject: &str, flags: &str) -> Project {
    let model = MockModel::start(move |request| match (request.model(), request.task() % 2) {
        ("good", _) | (_, 0) => request.solved(),
        _ => Reply::text(reply.clone()),
    });
    let row = |i: u32| {
        let subject = if i % 2 == 1 { subject } else { "plain" };
        let question = format!("What is {i} + {i}? {subject}");
        format!("{}\n", json!({"question": question, "answer": 2 * i, "subject": subject}))
    };
    let project = Project::new().env("KEY", "sk-0123456789abcdefghij");
    project.write("sums.jsonl", (0..12).map(row).collect::<String>());
    let eval = format!("eval {:?} --base-url {}", project.path("sums.jsonl"), model.url());
    project.run(format!("{eval} -m good --name good")).ok();
    let loud = project.path("checkpoints/loud");
    project.run(format!("{eval} -m {loud:?} --name loud --sampling.temperature 0.5 {flags}")).ok();
    project
}

#[test]
fn a_run_and_a_comparison_have_their_figures_settings_and_transcripts() {
    let project = good_and_loud("It is -7.".into(), "odd", "");
    assert_say(&both(&project, ""), &["loud", "0.500", "0.254 to 0.746", "subject", "It is -7."]);
    let texts = ["B is worse", "-0.500", "sampling.temperature", "Worse in B", "It is -7."];
    assert_say(&both(&project, "good loud"), &texts);
    project.run("eval arithmetic -m sim/demo -n 3 --name other").ok();
    assert_say(&both(&project, "good other"), &["no scored task in common", "arithmetic"]);
    project.run("eval sums.jsonl -m sim/echo --name echo").ok();
    assert_say(&both(&project, "good loud echo"), &["Ranking", "3 pairs", "sampling.temperature"]);
}

#[test]
fn checkpoints_have_their_curve_and_the_comparison_where_it_fell() {
    let (project, _model) = six_checkpoints();
    let reports = both(&project, "ck-100 ck-200 ck-300 ck-400 ck-500 ck-600");
    assert_say(&reports, &["Fell at step 400", "biology", "regressed"]);
    assert!(reports[0].contains("ck-400 against ck-300") && reports[0].contains("<polyline"));
}

#[test]
fn text_stays_text_and_nothing_leads_anywhere() {
    let project = good_and_loud(LOUD.into(), LOUD, "");
    for what in ["loud --by subject", "good loud --by subject"] {
        let [html, markdown] = both(&project, what);
        let active = r"<(script|link|img|form|button|input|select|iframe)\b|<[^>]*\s(href|src)=";
        assert_eq!(Regex::new(active).unwrap().find(&html).map(|found| found.as_str()), None);
        assert!(html.contains("LOUD"));

        let (mut is_code, mut quoted) = (false, 0);
        for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::CodeBlock(_)) => is_code = true,
                Event::End(TagEnd::CodeBlock) => is_code = false,
                Event::Start(Tag::Link { .. } | Tag::Image { .. }) => panic!("{markdown}"),
                Event::Code(text) => {
                    quoted += usize::from(text.contains("LOUD") && text.contains("| y |"))
                }
                Event::Text(_) if is_code => {}
                Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                    assert!(
                        !text.contains(['@', '`']) && !text.contains("LOUD"),
                        "{text} in {markdown}"
                    );
                }
                _ => {}
            }
        }
        assert!(quoted > 0, "{markdown}");
    }
}

#[test]
fn a_report_is_small_and_holds_no_secret_folder_or_address() {
    let reply = format!("The key is sk-0123456789abcdefghij. {} The end.", "word ".repeat(100_000));
    let project = good_and_loud(reply, "odd", "--client.api-key-var KEY");
    let folder = project.path("sums.jsonl").parent().unwrap().to_owned();
    for what in ["loud", "good loud"] {
        let reports = both(&project, what);
        assert_say(&reports, &["…/loud", "The key is", "characters left out", "The end."]);
        for report in reports {
            assert!(report.len() < 80_000, "{}", report.len());
            for private in ["sk-0123", folder.to_str().unwrap(), "127.0.0.1"] {
                assert!(!report.contains(private), "{private} in {report}");
            }
        }
    }
}

#[test]
fn a_bad_request_writes_nothing_and_no_input_is_replaced() {
    let project = Project::with_sums(2);
    project.write("system.md", "Be brief.");
    project.run("eval sums.jsonl -m sim/demo --env.taskset.system-prompt system.md --name a").ok();
    project.run("report a -o system.md").exits(2).reports("is an input of run `a`");
    assert_eq!(project.read("system.md"), "Be brief.");
    project.write("old.md", "kept");
    project.run("report b -o old.md").exits(2).reports("there is no run `b`");
    project.run("report a --by nothing -o old.md").exits(2).reports("has `nothing`");
    project.run("report a -o a.pdf").exits(2).reports("ends in .html or .md");
    assert_eq!(project.read("old.md"), "kept");
}
