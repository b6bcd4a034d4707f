//! `validate` finds broken tasks with no model and no database.

use serde_json::json;

use crate::agents::ON_HOST;
use crate::judges::scored_by;
use crate::support::Project;

#[test]
fn sound_references_are_valid() {
    let project = Project::new();
    project.run("validate arithmetic").ok().prints("100 of 100 tasks valid");
    assert!(!project.path("rollbook.db").exists());
}

#[test]
fn a_grader_must_pass_its_gold_and_fail_an_empty_reply() {
    let grader = "[task.rewards.tests]
        type = 'command'
        command = 'sh test.sh'
        gold = 'x=2'
        files = { 'test.sh' = \"x=0\\n{{ reply }}\\ntest $x = {{ answer }}\" }";
    let report = scored_by(3, grader).run(format!("validate . {ON_HOST} --json")).exits(2).json();
    assert_eq!(json!([report["valid"], report["invalid"]]), json!([1, 2]));
    assert_eq!(report["findings"][0]["problems"][0], "`tests` gives an empty reply full marks");
    assert_eq!(report["findings"][1]["problems"], json!(["`tests` scores its own reference 0"]));
}

#[test]
fn a_failed_gold_check_is_invalid_and_a_failed_setup_an_error() {
    let steps = "files.n = '{{ answer }}'
                 setup.command = 'test $(cat n) != 4'
                 validate.command = 'test $(cat n) = 0'";
    let outcome = scored_by(3, steps).run(format!("validate . {ON_HOST}"));
    outcome.exits(2).prints("1 of 3 tasks valid, 1 invalid, 1 failed to run");
    outcome.prints("`validate` exited with code 1").prints("`setup` exited with code 1");
    scored_by(1, "").run("validate .").ok().prints("no gold check");
}

#[test]
fn it_needs_no_model_for_agents_or_judges_and_still_checks_their_keys() {
    let graders = "rewards.correct.type = 'numeric'\nmetrics.judged.type = 'reference'";
    let project = crate::judges::scored_by(2, graders);
    project.run("validate .").ok().prints("2 of 2 tasks valid");
    project.run("validate . -m sim/demo --env.agent.sampling.temperature 0").ok();
    project.run("validate . --env.agent.client.max-retires 1").exits(2).reports("`max_retries`");
}
