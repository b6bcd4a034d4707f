//! The viewer's suspects, its forms, and what its pages say of a correction.

use serde_json::json;

use super::{MEANS, NUMERIC, correct, episode, key, planted};
use crate::scans::{judge, scanned_by};
use crate::support::{MockModel, Project, Reply, Viewer};

/// Both runs answer task 1 rightly, task 2 wrongly in their own ways, and task 3 wrongly once.
fn two_runs() -> Project {
    let model = MockModel::start(|request| match (request.model(), request.task()) {
        ("a", 2 | 3) => Reply::text("It is 70."),
        ("b", 2) => Reply::text("It is 80."),
        _ => request.solved(),
    });
    let project = planted(NUMERIC);
    for name in ["a", "b"] {
        project.run(format!("eval . -m {name} --name {name} --base-url {}", model.url())).ok();
    }
    project
}

#[test]
fn the_suspects_are_the_tasks_that_every_run_fails_alike() {
    let project = two_runs();
    let viewer = Viewer::start(&project, "");
    let listed = |page: &str| [0, 1, 2, 3].map(|n| page.contains(&format!("What is {n} + {n}?")));
    let page = viewer.page("/corrections");
    assert_eq!(listed(&page), [false, true, false, false]);
    assert!(page.contains("2 runs answered <b>2</b>") && !page.contains("<form"), "{page}");

    project.run(format!("correct {} --answer 2 --reason '<i>Slip</i>'", key(&project, 1))).ok();
    correct(&project, 2, "--exclude");
    let page = viewer.page("/corrections");
    let (suspects, history) = page.split_once(r#"id="history""#).unwrap();
    assert_eq!([listed(suspects), listed(history)], [[false; 4], [false, true, true, false]]);
    assert!(page.contains("yet to reach 2 runs") && !page.contains("<i>"), "{page}");
    assert!(viewer.page("/runs/a").contains("lack later corrections to 2 tasks"));

    project.run("replay --all").ok();
    let run = viewer.page("/runs/a");
    assert!(run.contains("1 task corrected, 1 task excluded") && run.contains("A slip."), "{run}");
    let excluded = viewer.page(&format!("/episodes/{}", episode(&project, 2)));
    assert!(excluded.contains("counts in no figure: A slip.") && excluded.contains("It is "));
}

#[test]
fn only_an_editors_own_form_records_a_correction() {
    let project = two_runs();
    let fields =
        format!("task_key={}&run=a&change=answer&reason=Slip", key(&project, 1).as_str().unwrap());
    let post = |viewer: &Viewer, more: &str| {
        let origin = format!("Origin: {}", viewer.url);
        let headers = ["Content-Type: application/x-www-form-urlencoded", &origin];
        viewer.send("POST /corrections", &headers, &format!("{fields}&{more}")).status
    };
    let (reader, editor) = (Viewer::start(&project, ""), Viewer::start(&project, "--edit"));
    let hidden =
        regex::Regex::new(r#"<input type="hidden" name="(\w+)" value="([^"]+)">"#).unwrap();
    let page = editor.page("/corrections");
    let (_, [name, value]) = hidden.captures(&page).unwrap().extract();
    assert_eq!(post(&reader, &format!("answer=2&{name}={value}")), 403);
    assert_eq!(post(&editor, "answer=2"), 403);
    assert_eq!(post(&editor, &format!("answer=many&{name}={value}")), 400);
    assert_eq!(project.value("SELECT count(*) FROM corrections"), 0);

    assert_eq!(post(&editor, &format!("answer=2&{name}={value}")), 303);
    assert!(
        editor.page(&format!("/episodes/{}", episode(&project, 1))).contains(r#"value="undo""#)
    );
    project.run("replay --all").ok();
    assert_eq!(project.rows(MEANS), json!([[0.5], [0.75]]));
}

#[test]
fn a_scans_quote_is_shown_at_its_message_and_leads_to_its_place() {
    let (project, _model) = scanned_by(judge);
    project.run("scan a 'Is it small?' --name small -m judge").ok();
    let viewer = Viewer::start(&project, "");
    let page = viewer.page(&format!("/episodes/{}", episode(&project, 1)));
    let reply = page.split(r#"id="m1""#).nth(1).unwrap();
    let link = regex::Regex::new(r#"class="citation">.*small.*href="([^"]+)#match""#).unwrap();
    let link = link.captures(reply).unwrap()[1].replace("&#38;", "&").replace("&amp;", "&");
    assert!(viewer.page(&link).contains(r#"<mark id="match">It is 2.</mark>"#));

    project.run("review a -n 3").ok();
    let blind = format!("/episodes/{}/review?run=a", episode(&project, 1));
    let blind = Viewer::start(&project, "--edit").page(&blind);
    assert!(blind.contains("It is 2.") && !blind.contains("citation"), "{blind}");
}
