//! The Rust library, through its example.

#[allow(dead_code, reason = "its `main` is not called")]
#[path = "../../examples/second_opinion.rs"]
mod second_opinion;

use serde_json::json;

use crate::support::{MockModel, Project, Reply};

#[test]
fn a_programs_own_taskset_grader_and_env_make_a_run_that_only_it_resumes() {
    let model = MockModel::start(|request| match (request.number, request.turn()) {
        (1, _) => Reply::error(400, "no such luck"),
        _ if request.prompt().starts_with("Check") => {
            Reply::text(request.task().pow(2).to_string())
        }
        (_, 0) => Reply::text("1"),
        _ => Reply::text(format!("Then it is {}.", request.task())),
    });
    let (project, runtime) = (Project::new(), tokio::runtime::Runtime::new().unwrap());
    let run = |key: &str, value: u32| {
        let eval = second_opinion::eval("scripted", Some(model.url())).set("name", "own");
        runtime.block_on(eval.set(key, value).run(project.path("rollbook.db")))
    };
    let first = run("max_concurrent", 1).unwrap();
    assert_eq!((first.ok, first.errored, first.owed), (4, 1, 1));
    project.run("resume own").exits(2).reports("made by a Rust program");
    project.run("replay own").exits(2).reports("made by a Rust program");

    let second = run("max_concurrent", 2).unwrap();
    assert_eq!((second.ok, second.owed, second.reward, model.count()), (5, 0, Some(1.0), 16));
    assert_eq!(
        project.rows("SELECT taskset, env FROM runs"),
        json!([["squares", "second-opinion"]])
    );
    assert_eq!(project.value("SELECT sum(score) FROM scores WHERE agent = 'critic'"), 5.0);
    project.run("show own").ok().prints("helped");

    let refusal = run("env.critic.max_turn", 1).unwrap_err();
    assert!(
        matches!(&refusal, rollbook::Error::Invalid(it) if it.to_string().contains("max_turns"))
    );
}
