//! Naming a verifiers environment where there is no verifiers. `interop/bridge.rs` has the rest.

use crate::support::Project;

#[test]
fn a_module_is_not_imported_unless_verifiers_is_installed() {
    let project = Project::new();
    project.write("my_env.py", "open('imported', 'w')\ndef load_environment(): ...\n");
    project.run("eval my-env -m sim/demo").exits(2).reports("`my-env`").reports("--python");
    assert!(!project.path("imported").exists());
}

#[test]
fn an_unknown_name_is_reported_as_such_without_python() {
    let outcome = Project::new().run("eval arithmetc -m sim/demo --python ./none");
    outcome.exits(2).reports("did you mean `arithmetic`?");
}

#[test]
fn the_grader_needs_an_environment() {
    let flags = "--env.taskset.task.rewards.theirs.type verifiers";
    let outcome = Project::with_sums(1).run(format!("eval sums.jsonl -m sim/demo {flags}"));
    outcome.exits(2).reports("only in a run of a verifiers environment");
}
