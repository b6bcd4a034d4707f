//! A scan is checked like any grader.

use serde_json::json;

use super::rows;
use crate::scans::{judge, scanned_by};
use crate::support::Viewer;

#[test]
fn a_scan_is_labelled_by_its_choices_without_its_quotes() {
    let (project, _model) = scanned_by(judge);
    project.run("scan a 'Is it small?' --name small -m judge --choices yes no unsure").ok();
    project
        .run("review a --score small")
        .ok()
        .prints("(Is it small?): one of `yes`, `no`, `unsure`");

    let (viewer, mut filled) = (Viewer::start(&project, "--edit"), "episode_id,small\n".to_owned());
    for row in rows(&project, "sheet.csv") {
        let id = &row["episode_id"];
        let blind = viewer.page(&format!("/episodes/{id}/review?score=small"));
        assert!(
            blind.contains("unsure") && !blind.contains("citation") && !blind.contains("I read it")
        );
        let is_quoted = viewer.page(&format!("/episodes/{id}")).contains("class=\"citation\"");
        assert_eq!(is_quoted, row["reference"] == "2");
        let said = match row["reference"].as_str() {
            "0" => "Unsure",
            "2" => "YES",
            _ => "no",
        };
        filled += &format!("{id},{said}\n");
    }
    project.write("filled.csv", filled.replace("Unsure", "0"));
    project.run("label filled.csv").exits(2).reports("write one of");
    project.write("filled.csv", filled).run("label filled.csv").ok();
    let stored = project.rows("SELECT verdict, value FROM labels ORDER BY verdict");
    assert_eq!(stored, json!([["no", 0.0], ["unsure", 0.0], ["yes", 1.0]]));
    let check = project.run("show a --json").ok().json()["labels"]["small"].clone();
    assert_eq!([&check["compared"], &check["disagreed"], &check["corrected"]["labels"]], [3, 1, 3]);
}
