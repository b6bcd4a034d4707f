//! A run's step and tags, and the commands that select by them.

use serde_json::{Value, json};

use crate::sql::run_sums;
use crate::support::Project;

fn sweep() -> Project {
    let project = Project::with_sums(4);
    run_sums(&project, "late", "--step 200 --tag sweep --tag 7", |_| None);
    run_sums(&project, "early", "--step 100 --tag sweep", |_| Some("No.".into()));
    run_sums(&project, "other", "", |_| None);
    project
}

#[test]
fn a_step_and_tags_are_no_part_of_the_fingerprint() {
    let project = sweep();
    let labels = || project.rows("SELECT step, tags FROM runs WHERE run = 'late'");
    assert_eq!(labels(), json!([[200, r#"["7","sweep"]"#]]));
    project.run("tag late --remove 7").ok();
    project.run("resume late").ok();
    assert_eq!(labels(), json!([[200, r#"["sweep"]"#]]));
    run_sums(&project, "late", "--tag best", |_| None);
    let next = project.run("eval sums.jsonl -m sim/demo --name late --step 300");
    next.exits(2).reports("is of step 200");
    project.run("resume late --step 300").ok();
    assert_eq!(labels(), json!([[300, r#"["best","sweep"]"#]]));
    assert_eq!(project.value("SELECT count(*) FROM calls WHERE run = 'late'"), 4);

    project.run("merge rollbook.db --db copy.db").ok();
    project.run("sql --db copy.db --csv 'SELECT max(step) s FROM results'").ok().prints("s\n300\n");
    project.run("eval sums.jsonl -m sim/demo --tag ' '").exits(2).reports("is empty");
    project.run("eval sums.jsonl -m sim/demo --step soon").exits(2);
}

#[test]
fn compare_export_and_replay_select_by_tag() {
    let project = sweep();
    let compared = project.run("compare --tag sweep --json").ok().json();
    assert_eq!((&compared["a"]["run"], &compared["b"]["run"]), (&json!("early"), &json!("late")));
    let compared = project.run("compare other --tag 7 --json").ok().json();
    assert_eq!((&compared["a"]["run"], &compared["b"]["run"]), (&json!("other"), &json!("late")));
    project.run("compare --tag 7").exits(2).reports("only `late`");

    let names = |line: &str| {
        let rows = project.run(line).ok().json();
        let mut names: Vec<_> =
            rows.as_array().unwrap().iter().map(|row| row["run"].clone()).collect();
        names.sort_by_key(Value::to_string);
        names
    };
    assert_eq!(names("export --tag sweep --view runs --json"), ["early", "late"]);
    assert_eq!(names("export --tag sweep --tag 7 --view runs --json"), ["late"]);
    assert_eq!(names("replay --tag sweep --json"), ["early", "late"]);
    assert_eq!(project.value("SELECT scoring FROM runs WHERE run = 'other'"), 1);
    for command in ["compare", "export", "replay"] {
        project.run(format!("{command} --tag swep")).exits(2).reports("no run is tagged `swep`");
    }
}
