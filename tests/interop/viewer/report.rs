//! From a curve and a suite to their episodes, and a report with no network.

use super::driver::browse;
use crate::support::Viewer;
use crate::training::curves::six_checkpoints;

#[test]
fn a_regression_leads_to_its_comparison_and_a_report_requests_nothing() {
    let (project, _model) = six_checkpoints();
    let runs = "ck-100 ck-200 ck-300 ck-400 ck-500 ck-600";
    project.run(format!("suite --name sweep --add {runs}")).ok();
    let mut files = Vec::new();
    for (at, what) in ["ck-400", runs, "sweep"].into_iter().enumerate() {
        project.run(format!("report {what} -o {at}.html")).ok();
        files.push(format!("file://{}", project.path(&format!("{at}.html")).display()));
    }
    let viewer = Viewer::start(&project, "");
    browse("report", &viewer, &Vec::from_iter(files.iter().map(String::as_str)));
}
