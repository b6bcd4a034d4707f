//! `serve --edit`: who may label, and what they are shown.

use serde_json::json;

use super::{checked, episode_of, label_sample, rows, run_of};
use crate::support::{MockModel, Project, Reply, Viewer};

const FORM: &str = "Content-Type: application/x-www-form-urlencoded";

fn key_in(page: &str) -> String {
    let (_, rest) = page.split_once(r#"name="edit_key" value=""#).unwrap();
    format!("edit_key={}", &rest[..32])
}

/// Sends a form that must be taken, and returns where it leads.
fn post(viewer: &Viewer, path: &str, form: &str) -> String {
    let answer = viewer.send(&format!("POST {path}"), &[FORM], form);
    assert_eq!(answer.status, 303, "{}", answer.text());
    answer.head.lines().find_map(|line| line.strip_prefix("location: ")).unwrap().to_owned()
}

#[test]
fn the_browser_goes_through_the_sheets_sample() {
    let project = run_of(20);
    let viewer = Viewer::start(&project, "--edit --author sam");
    let key = key_in(&viewer.page("/runs/base/review"));
    let mut here = post(&viewer, "/runs/base/review", &format!("{key}&size=3"));
    project.run("review -n 3").ok();
    for row in rows(&project, "sheet.csv") {
        assert_eq!(here, format!("/episodes/{}/review?run=base", row["episode_id"]));
        assert!(viewer.page(&here).contains(&row["prompt"]));
        here = post(&viewer, &here, &format!("{key}&name=correct&choice=1&value=&note="));
    }
    assert!(viewer.page(&here).contains("3 of 3 labelled"));
    assert_eq!(
        project.rows("SELECT DISTINCT value, author, sampled FROM labels"),
        json!([[1.0, "sam", 1]])
    );
}

#[test]
fn only_a_drawn_episode_that_is_seen_blind_is_sampled() {
    let project = run_of(5);
    project.run("review -n 1").ok();
    let drawn = rows(&project, "sheet.csv")[0]["episode_id"].clone();
    let other = (0..2).map(|task| episode_of(&project, task)).find(|id| *id != drawn).unwrap();
    let viewer = Viewer::start(&project, "--edit");
    let page = format!("/episodes/{drawn}");
    let form = format!("{}&name=correct&value=0,5&note=%3Cb%3EHalf", key_in(&viewer.page(&page)));
    assert_eq!(post(&viewer, &format!("{page}/labels"), &form), page);
    post(&viewer, &format!("/episodes/{other}/review"), &form);
    assert_eq!(project.rows("SELECT value, sampled FROM labels"), json!([[0.5, 0], [0.5, 0]]));
    assert!(viewer.page(&page).contains("&#60;b&#62;Half"));
    assert_eq!(viewer.get(&format!("/episodes/{other}/review")).status, 404);
}

#[test]
fn the_page_of_a_review_is_the_same_whatever_the_grader_said() {
    let project = Project::with_sums(1);
    let model = MockModel::start(|request| match request.model() {
        "kind" => Reply::text("Splendid.\nVerdict: yes"),
        "harsh" => Reply::text("Dreadful.\nVerdict: no"),
        _ => request.solved(),
    });
    let judge = "--env.taskset.task.rewards.correct";
    let flags = format!("--base-url {} {judge}.type reference {judge}.model", model.url());
    project.run(format!("eval sums.jsonl -m m {flags} kind")).ok();
    project.run("review").ok();
    let path = format!("/episodes/{}/review", rows(&project, "sheet.csv")[0]["episode_id"]);
    let viewer = Viewer::start(&project, "--edit");
    let (page, sheet) = (viewer.page(&path), project.read("sheet.csv"));
    assert_eq!(
        project.run(format!("replay {flags} harsh --json")).ok().json()["reward"]["mean"],
        0.0
    );
    project.run("review").ok();
    assert_eq!((viewer.page(&path), project.read("sheet.csv")), (page, sheet));
}

#[test]
fn writing_needs_the_flag_the_pages_key_and_any_token() {
    let project = run_of(2);
    let page = format!("/episodes/{}", episode_of(&project, 0));
    let label = |viewer: &Viewer, headers: &[&str], key: &str| {
        let headers = [&[FORM], headers].concat();
        viewer
            .send(&format!("POST {page}/labels"), &headers, &format!("{key}&name=correct&value=1"))
            .status
    };
    let open = Viewer::start(&project, "--edit");
    let key = key_in(&open.page(&page));
    assert_eq!(
        [label(&open, &[], ""), label(&open, &["Origin: http://example.org"], &key)],
        [403; 2]
    );

    let bearer = ["Authorization: Bearer secret"];
    let reading = Viewer::start(&project, "--token secret");
    assert!(!reading.page(&page).contains("edit_key"));
    assert!(reading.page("/runs/base/review").contains("serve --edit"));
    assert_eq!(label(&reading, &bearer, &key), 403);

    let guarded = Viewer::start(&project, "--edit --token secret");
    assert!(!guarded.page(&page).contains("edit_key"));
    assert_eq!(guarded.get("/runs/base/review").status, 401);
    let own_key = key_in(&guarded.send(&format!("GET {page}"), &bearer, "").text());
    assert_eq!([label(&guarded, &[], &own_key), label(&guarded, &bearer, &key)], [401, 403]);
    assert_eq!(project.value("SELECT count(*) FROM labels"), 0);
    assert_eq!(label(&guarded, &bearer, &own_key), 303);
}

#[test]
fn the_viewer_and_the_api_give_the_figures_of_show() {
    let project = run_of(20);
    let viewer = Viewer::start(&project, "");
    assert!(!viewer.page("/runs/base").contains("Corrected mean"));
    label_sample(&project, 20, "");
    assert_eq!(viewer.get("/api/runs/base").json()["labels"]["correct"], checked(&project, ""));
    let page = viewer.page("/runs/base");
    for shown in ["Corrected mean", "0.500", "0.800", "0.600", "4 episodes"] {
        assert!(page.contains(shown), "{shown}");
    }
}
