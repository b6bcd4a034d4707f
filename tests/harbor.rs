//! Harbor task folders, as far as they go with no sandbox. The rest is in `interop/harbor.rs`.

use crate::support::{MockModel, Project, Reply};

pub const TESTS: &str = "if [ -f done ]; then echo 1; else echo 0; fi >/logs/verifier/reward.txt";

/// Writes `tasks/NAME`, which is solved by making the file `done`.
pub fn add_task(project: &Project, name: &str, manifest: &str, tests: &str) {
    project.write(&format!("tasks/{name}/task.toml"), manifest);
    project.write(&format!("tasks/{name}/instruction.md"), format!("\n{name}\n"));
    project.write(&format!("tasks/{name}/tests/test.sh"), tests);
    project.write(&format!("tasks/{name}/solution/solve.sh"), "touch done");
}

#[test]
fn the_host_is_refused_as_a_runtime_before_a_call_is_sent() {
    let (project, model) = (Project::new(), MockModel::start(|_| Reply::text("done")));
    add_task(&project, "a", "", TESTS);
    let outcome =
        project.run(format!("eval tasks {} --env.agent.runtime.type subprocess", model.flags()));
    outcome.exits(2).reports("cannot be `subprocess` for Harbor tasks");
    assert_eq!(model.count(), 0);
    assert!(!project.path("rollbook.db").exists());
}

#[test]
fn a_malformed_manifest_is_named_with_its_line() {
    let project = Project::new();
    add_task(&project, "a", "[agent]\ntimeout_sec = 'soon'", TESTS);
    project.run("eval tasks -m sim/echo").exits(2).reports("tasks/a/task.toml:2: ");
    project.run("eval tasks/a/task.toml -m sim/echo").exits(2).reports("tasks/a/task.toml:2: ");
}

#[test]
fn an_instruction_that_is_not_utf8_is_refused_with_its_line() {
    let project = Project::new();
    add_task(&project, "a", "", TESTS);
    project.write("tasks/a/instruction.md", b"Order\na caf\xe9.\n");
    project.run("eval tasks -m sim/echo").exits(2).reports("instruction.md: line 2 is not UTF-8");
}

#[test]
fn names_must_be_distinct_and_present() {
    let project = Project::new();
    add_task(&project, "easy/a", "", TESTS);
    add_task(&project, "hard/a", "", TESTS);
    std::os::unix::fs::symlink("..", project.path("tasks/easy/loop")).unwrap();
    project.run("eval tasks -m sim/echo").exits(2).reports("tasks/hard/a have the same name");
    project
        .run("eval tasks -m sim/echo --env.taskset.tasks b")
        .exits(2)
        .reports("`tasks` names `b`");
}
