//! Excel workbooks.

use std::io::{Cursor, Write};

use serde_json::json;

use super::tasks;
use crate::support::Project;

/// A workbook of named sheets, each given as the XML inside its `worksheet`. Style 1 is a
/// percentage, and style 2 a date.
fn workbook(sheets: &[(&str, String)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let mut add = |name: &str, xml: &str| {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(xml.as_bytes()).unwrap();
    };
    let link = |id: &str, kind: &str, target: &str| {
        let types = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
        format!(r#"<Relationship Id="{id}" Type="{types}/{kind}" Target="{target}"/>"#)
    };
    let (mut names, mut links) = (String::new(), String::new());
    for (at, (name, xml)) in sheets.iter().enumerate() {
        names += &format!(r#"<sheet name="{name}" sheetId="{at}" r:id="s{at}"/>"#);
        links += &link(&format!("s{at}"), "worksheet", &format!("worksheets/{at}.xml"));
        add(&format!("xl/worksheets/{at}.xml"), &format!("<worksheet>{xml}</worksheet>"));
    }
    let root = link("w", "officeDocument", "xl/workbook.xml");
    add("_rels/.rels", &format!("<Relationships>{root}</Relationships>"));
    add("xl/workbook.xml", &format!("<workbook><sheets>{names}</sheets></workbook>"));
    add("xl/_rels/workbook.xml.rels", &format!("<Relationships>{links}</Relationships>"));
    let formats = r#"<xf numFmtId="0"/><xf numFmtId="9"/><xf numFmtId="14"/>"#;
    add("xl/styles.xml", &format!("<styleSheet><cellXfs>{formats}</cellXfs></styleSheet>"));
    zip.finish().unwrap().into_inner()
}

/// Rows of cells between `|`. A cell is text, or a number and its style as `0.25@1`.
fn sheet(rows: &[&str]) -> String {
    let mut xml = String::new();
    for (row, line) in rows.iter().zip(1..) {
        xml += &format!(r#"<row r="{line}">"#);
        for (cell, column) in row.split('|').zip('A'..).filter(|(cell, _)| !cell.is_empty()) {
            xml += &match cell.split_once('@') {
                Some((number, style)) => {
                    format!(r#"<c r="{column}{line}" s="{style}"><v>{number}</v></c>"#)
                }
                None => {
                    format!(r#"<c r="{column}{line}" t="inlineStr"><is><t>{cell}</t></is></c>"#)
                }
            };
        }
        xml += "</row>";
    }
    format!("<sheetData>{xml}</sheetData>")
}

#[test]
fn a_sheet_gives_the_tasks_and_keys_of_its_csv_file() {
    let quiz = sheet(&[
        "Spring quiz",
        "",
        "Context|Question|Answer|Date",
        "A shop.|Price?|0.30000000000000004@0|45292@2",
        "|Discount?|0.07@1",
    ]) + r#"<mergeCells><mergeCell ref="A4:A5"/></mergeCells>"#;
    let project = Project::new();
    project.write("a.xlsx", workbook(&[("About", sheet(&["By Ann"])), ("Quiz", quiz)]));
    let csv = "context,question,answer,date\nA shop.,Price?,0.3,2024-01-01\nA shop.,Discount?,7%,";
    project.write("a.csv", csv);
    let columns = "prompt, answer, task_key";
    assert_eq!(tasks(&project, "a.xlsx", columns), tasks(&project, "a.csv", columns));
}

#[test]
fn two_sheets_of_questions_need_a_choice() {
    let quiz = |question| sheet(&["question|answer", question]);
    let project = Project::new();
    project.write("a.xlsx", workbook(&[("May", quiz("One?|1")), ("June", quiz("Two?|2"))]));
    project.run("eval a.xlsx -m sim/echo").exits(2).reports("any of the sheets `May`, `June`");
    assert_eq!(
        tasks(&project, "a.xlsx --env.taskset.data.sheet June", "prompt"),
        json!([["Two?"]])
    );
}
