//! Corrections to imported runs, and corrections that move between files.

use serde_json::json;

use super::{MEANS, NUMERIC, correct, eval, planted, solver};
use crate::support::Project;

const TABLE: &str = "\
question_id,question,gold,response,is_correct
q1,What is 1 + 1?,3,It is 2.,0
q2,What is 2 + 2?,4,It is 4.,1
q3,What is 3 + 3?,6,It is 7.,0
q3,What is 3 + 3?,6,It is 8.,0
";

#[test]
fn an_imported_run_takes_exclusions_always_and_answers_once_it_has_a_grader() {
    let project = Project::new();
    project.write("out.csv", TABLE).run("import out.csv").ok();
    project.run("correct q1 --answer 2 --reason r").ok();
    project.run("correct q3 --exclude --reason r").ok();
    project.run("replay --all").ok().reports("for want of a grader");
    let figures = "SELECT planned, ok, pending, mean, scoring FROM runs";
    assert_eq!(project.rows(figures), json!([[2, 2, 0, 0.5, 2]]));
    project.run("import out.csv").ok().prints("added 0 episodes");
    project.run("replay --all").ok();
    assert_eq!(project.rows(figures), json!([[2, 2, 0, 0.5, 2]]));

    project.run("replay --env.taskset.task.rewards.right.type numeric").ok();
    assert_eq!(project.rows(figures), json!([[2, 2, 0, 1.0, 3]]));
    project.run("correct q3 --answer 7 --reason r").ok();
    project.run("replay").ok();
    assert_eq!(project.value("SELECT total(reward) FROM episodes"), 3.0);
    assert_eq!(project.value("SELECT total(weight) FROM scores WHERE name <> 'right'"), 0.0);
    project.run("check").ok();
}

#[test]
fn corrections_survive_backup_merge_and_the_removal_of_a_run() {
    let (project, model) = (planted(NUMERIC), solver());
    eval(&project, &model, "a");
    project.run("merge rollbook.db --db all.db").ok();
    correct(&project, 1, "--answer 2");
    correct(&project, 2, "--exclude");
    let mean = |db: &str| {
        let summary = project.run(format!("show a --json --db {db}")).ok().json();
        json!([
            summary["reward"]["mean"],
            summary["ok"],
            summary["owed"],
            summary["unapplied_corrections"].as_u64().unwrap_or(0)
        ])
    };
    project.run("merge rollbook.db --db all.db").ok().reports("adds 2 to the corrections");
    assert_eq!(mean("all.db"), json!([0.75, 4, 0, 2]));

    project.run("replay a").ok();
    for copy in ["backup whole.db", "backup one.db --run a", "merge rollbook.db --db all.db"] {
        project.run(copy).ok();
    }
    for db in ["whole.db", "one.db", "all.db"] {
        assert_eq!(mean(db), json!([1.0, 3, 0, 0]), "{db}");
        project.run(format!("check --db {db}")).ok();
    }
    project.run("export a --view corrections -o corrections.csv").ok();
    assert_eq!(project.read("corrections.csv").lines().count(), 3);

    project.run("rm a --yes").ok();
    eval(&project, &model, "b");
    assert_eq!(project.rows(MEANS), json!([[1.0]]));
}

#[test]
fn shards_that_began_with_corrections_become_one_run() {
    let (project, model) = (planted(NUMERIC), solver());
    eval(&project, &model, "a");
    correct(&project, 1, "--answer 2");
    correct(&project, 2, "--exclude");
    for shard in 0..2 {
        project.run(format!("merge rollbook.db --db {shard}.db")).ok();
        let flags = format!("{} --name b --shard {shard}/2 --db {shard}.db", model.flags());
        project.run(format!("eval . {flags}")).ok();
    }
    project.run("merge 0.db 1.db --db all.db").ok();
    let summary = project.run("show b --json --db all.db").ok().json();
    assert_eq!(
        json!([summary["reward"]["mean"], summary["ok"], summary["owed"]]),
        json!([1.0, 3, 0])
    );
}
