//! A person labels a sample by keyboard.

use serde_json::json;

use super::driver::browse;
use crate::labels::run_of;
use crate::support::Viewer;

#[test]
fn a_person_logs_in_labels_the_sample_by_keyboard_and_sees_the_results() {
    let project = run_of(4);
    browse("review", &Viewer::start(&project, "--edit --token secret"), &[]);
    let stored = project.rows("SELECT value, note, sampled FROM labels ORDER BY created_at");
    let sampled = [
        json!([1.0, null, 1]),
        json!([0.0, "No 1 or 0", 1]),
        json!([0.5, null, 1]),
        json!([1.0, null, 1]),
    ];
    assert_eq!(stored, json!([&sampled[..], &[json!([1.0, "No 1 or 0", 0])]].concat()));
}
