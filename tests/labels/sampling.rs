//! What keeps the sample random, and the corrected mean honest.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{EVAL, checked, episode_of, fill, label_sample, lenient, rows, run_of, task_of};
use crate::support::Project;

fn drawn(project: &Project, size: u32) -> Vec<String> {
    project.run(format!("review base -n {size}")).ok();
    rows(project, "sheet.csv").into_iter().map(|row| row["episode_id"].clone()).collect()
}

fn width(check: &Value) -> f64 {
    let bound = |side: usize| check["corrected"]["ci95"][side].as_f64().unwrap();
    bound(1) - bound(0)
}

#[test]
fn a_run_has_one_sample_with_one_episode_to_a_task() {
    let project = lenient(60);
    project.run(format!("{EVAL} -r 3")).ok();
    let first = drawn(&project, 20);
    project.run("rename base other").ok();
    project.run("rename other base").ok();
    project.run("replay base --env.taskset.task.answer Task").ok();
    let larger = drawn(&project, 60);
    assert_eq!((&larger[..20], drawn(&project, 20)), (&first[..], first.clone()));

    let ids = larger.join("', '");
    let spread = "SELECT count(DISTINCT task_key), count(DISTINCT rollout) FROM episodes";
    let spread = project.rows(&format!("{spread} WHERE episode_id IN ('{ids}')"));
    assert_eq!(spread, serde_json::json!([[60, 3]]));
    assert!(!rows(&project, "sheet.csv").iter().map(task_of).is_sorted());
}

#[test]
fn a_row_that_was_not_drawn_is_not_sampled() {
    let project = run_of(30);
    let sample: HashSet<_> = drawn(&project, 10).into_iter().collect();
    project.run("sql -o all.csv 'SELECT episode_id, 1 AS correct FROM episodes'").ok();
    project.run("label all.csv").ok();
    let sampled = project.rows("SELECT episode_id FROM labels WHERE sampled");
    let sampled: Vec<[String; 1]> = serde_json::from_value(sampled).unwrap();
    assert_eq!(HashSet::from_iter(sampled.into_flattened()), sample);
    let check = checked(&project, "");
    assert_eq!([&check["count"], &check["corrected"]["labels"]], [30, 10]);
}

#[test]
fn stopping_early_leaves_a_smaller_sample_and_skipping_widens_the_interval() {
    let checked_with = |keep: fn(usize) -> bool| {
        let project = run_of(100);
        project.run("review base -n 80").ok();
        fill(&project, |place, _| keep(place));
        project.run("label filled.csv").ok().reports("no label in 40 rows");
        checked(&project, "")
    };
    let (stopped, skipped) =
        (checked_with(|place| place < 40), checked_with(|place| place % 2 == 1));
    assert_eq!([&stopped["corrected"]["skipped"], &stopped["unlabelled"]], [0, 40]);
    assert_eq!([&skipped["corrected"]["skipped"], &skipped["corrected"]["labels"]], [40, 40]);
    assert!(width(&stopped) < 0.35 && width(&skipped) > 0.55, "{stopped}\n{skipped}");
}

#[test]
fn episodes_that_come_later_take_places_in_the_sample() {
    for growth in ["-n 120", "-r 2"] {
        let project = lenient(120);
        project.run(format!("{EVAL} -n 60")).ok();
        label_sample(&project, 60, "");
        project.run(format!("resume base {growth}")).ok();
        let stale = checked(&project, "");
        assert!(stale["corrected"]["skipped"].as_u64().unwrap() > 5, "{stale}");
        project.run("show").ok().prints("to label: rollbook review base -n");

        label_sample(&project, 60, "");
        let mended = checked(&project, "");
        assert_eq!([&mended["corrected"]["skipped"], &mended["unlabelled"]], [0, 0]);
        assert!(width(&mended) < width(&stale));
    }
}

#[test]
fn only_episodes_that_have_the_score_are_drawn() {
    let project = Project::new();
    project.write("t.csv", "prompt,reply,correct,error\na,x,1,\nb,y,0,\nc,,,timeout\n");
    project.run("import t.csv --name base").ok();
    assert_eq!(drawn(&project, 10).len(), 2);
    project.run("review --score corect").exits(2).reports("did you mean `correct`?");
}

#[test]
fn an_excluded_task_leaves_the_sample_and_the_figures() {
    let project = run_of(10);
    label_sample(&project, 10, "");
    project.run(format!("correct {} --exclude --reason Unclear", episode_of(&project, 5))).ok();
    project.run("replay base").ok();
    let check = checked(&project, "");
    assert_eq!([&check["compared"], &check["disagreed"], &check["corrected"]["labels"]], [9, 1, 9]);
    assert_eq!([&check["count"], &check["corrected"]["skipped"]], [10, 0]);
}

#[test]
fn correcting_the_references_in_the_sample_does_not_move_the_corrected_mean() {
    let project = run_of(60);
    label_sample(&project, 50, "");
    let before = checked(&project, "");
    let misgraded = before["disagreements"][0]["episode_id"].as_str().unwrap();
    project.run(format!("correct {misgraded} --answer never --reason Wrong")).ok();
    project.run("replay base").ok();
    let after = checked(&project, "");
    assert!(after["agreement"].as_f64() > before["agreement"].as_f64());
    assert_eq!(after["corrected"], before["corrected"]);
}

#[test]
fn a_list_of_ones_own_is_no_sample_though_it_meets_the_sample() {
    let project = run_of(60);
    label_sample(&project, 40, "");
    let before = checked(&project, "");
    project
        .run("sql -o passed.csv 'SELECT episode_id, 1 AS correct FROM results WHERE passed'")
        .ok();
    // Whatever was drawn, the list then has a gap in the sample.
    let first = &rows(&project, "sheet.csv")[0]["episode_id"];
    let list = project.read("passed.csv");
    let list = Vec::from_iter(list.lines().filter(|line| !line.contains(first.as_str())));
    project.write("passed.csv", list.join("\n"));
    project.run("label passed.csv").ok().reports("count only for agreement");
    let after = checked(&project, "");
    assert_eq!([&after["sampled"], &after["corrected"]], [&json!(40), &before["corrected"]]);
    assert!(after["count"].as_u64() > Some(40));
}
