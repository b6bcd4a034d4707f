//! The page that compares two runs.

use serde_json::json;

use super::figures::{captured, part, tabs};
use super::links;
use crate::support::{MockModel, Project, Reply, Viewer};

/// Run `a` solves 24 tasks. Run `b` reads them from another file, and fails those of topic `odd`.
pub fn two_files() -> Project {
    let model = MockModel::start(|request| match (request.model(), request.task() % 2) {
        ("b", 1) => Reply::text("It is **-1**."),
        _ => request.solved(),
    });
    let project = Project::new();
    for (name, end) in [("a", "?"), ("b", ", please?")] {
        let row = |i: usize| {
            let (question, topic) = (format!("What is {i} + {i}{end}"), ["even", "odd"][i % 2]);
            format!("{}\n", json!({"question": question, "answer": 2 * i, "n": i, "topic": topic}))
        };
        project.write(&format!("{name}.jsonl"), (0..24).map(row).collect::<String>());
        let flags = format!("-m {name} --name {name} --base-url {}", model.url());
        project.run(format!("eval {name}.jsonl {flags}")).ok();
    }
    project
}

#[test]
fn with_nothing_in_common_the_page_keeps_its_choosers_and_says_why() {
    let project = two_files();
    let viewer = Viewer::start(&project, "");
    for (query, reason) in [("", "no scored task in common"), ("&pair_by=topic", "several tasks")] {
        let page = viewer.page(&format!("/compare?a=a&b=b{query}"));
        let said = part(&page, r#"role="alert""#, "</p>");
        assert!(said.contains(reason) && !said.contains("--"), "{said}");
        assert_eq!(captured(&page, r#"value="([ab])" selected"#), ["a", "b"]);
        assert!(page.contains(r#"<option value="n""#));
    }
    assert!(viewer.page("/compare?a=a&b=b&pair_by=n").contains("B is worse"));
}

#[test]
fn a_group_of_the_breakdown_leads_to_its_tasks_side_by_side() {
    let project = two_files();
    let viewer = Viewer::start(&project, "");
    let page = viewer.page("/compare?a=a&b=b&pair_by=n&by=topic");
    assert_eq!(captured(&page, r#">(\w+)</a> <span class="pill failed">regressed"#), ["odd"]);
    assert_eq!(tabs(&viewer.page(&links(&page, ">even<")[0]), "flips"), ["0", "0", "0"]);

    let (mut next, mut seen) = (links(&page, ">odd<"), Vec::new());
    while let Some(link) = next.pop() {
        let page = viewer.page(&link);
        seen.push(captured(&page, r"(?:Answer|Reference)</dt><dd>([^<]*)").join(" "));
        next = links(&page, r#"data-key="j""#);
    }
    let expected = (0..12).map(|odd| format!("{0} {0} -1 {0}", 4 * odd + 2));
    assert_eq!(seen, Vec::from_iter(expected));
    assert!(viewer.page(&links(&page, "[^>]*>Raw<")[0]).contains("It is **-1**."));
}

#[test]
fn each_role_has_a_tab() {
    let model = MockModel::start(|request| match request.model() {
        "b" => Reply::text(format!("Try {}: -1", request.number)),
        _ => request.solved(),
    });
    let project = Project::with_sums(1);
    for (name, env) in [("b", "--env.id best-of-n --env.n 2"), ("a", "")] {
        let flags = format!("-m {name} --name {name} --base-url {} {env}", model.url());
        project.run(format!("eval sums.jsonl {flags}")).ok();
    }
    let viewer = Viewer::start(&project, "");
    let page = viewer.page("/compare?a=a&b=b");
    let pages = Vec::from_iter(
        links(part(&page, r#"id="roles""#, "</div>"), "").iter().map(|tab| viewer.page(tab)),
    );
    let mut tries: Vec<_> = pages.iter().flat_map(|page| captured(page, r"Try (\d): ")).collect();
    tries.sort();
    assert_eq!(tries, ["0", "1"]);
    assert!(pages[pages.len() - 1].contains("no such role"));
}
