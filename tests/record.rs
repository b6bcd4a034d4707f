//! `rollbook record` stores the calls of any script as a run.

use rustix::process::Signal;
use serde_json::json;

use crate::interception::CLIENT;
use crate::support::{MockModel, Project, Reply};

fn with_script(script: &str) -> Project {
    let project = Project::new();
    project.write("client.py", CLIENT).write("s.py", format!("from client import *\n{script}"));
    project
}

fn echoing() -> MockModel {
    MockModel::start(|request| match request.model() {
        "absent" => Reply::error(404, "model_not_found"),
        model => Reply::text(format!("{model} heard {}", request.prompt())),
    })
}

#[test]
fn calls_go_where_they_would_have_gone_and_each_model_gets_a_trace() {
    let model = echoing();
    let project = with_script(
        r#"
assert "sk-real" not in str(os.environ)
assert post("/v1/chat/completions", asking("a", model="absent"))[0] == 404
print(chat("a", chat("a", model="small"), "b", model="small", temperature=0.3))
chat("c", model="org/large")
"#,
    );
    let project =
        project.env("OPENAI_BASE_URL", model.url()).env("OPENAI_API_KEY", "sk-real-123456");
    let outcome =
        project.run("record --name trial -- python3 s.py -m x --json --api-key sk-other-123");
    assert_eq!(outcome.ok().reports("Recorded 4 calls as run trial").stdout, "small heard b\n");

    let sent = &model.requests()[2];
    assert_eq!(sent.headers["authorization"], "Bearer sk-real-123456");
    assert_eq!(sent.body["temperature"], 0.3);
    assert_eq!(
        project.rows("SELECT model, turns, ifnull(last_reply, '') FROM traces ORDER BY model"),
        json!([
            ["absent", 0, ""],
            ["org/large", 1, "org/large heard c"],
            ["small", 2, "small heard b"]
        ])
    );
    assert_eq!(
        project.rows("SELECT ok, reward, input_tokens FROM episodes"),
        json!([[1, null, 30]])
    );
    assert_eq!(
        project.value("SELECT prompt FROM tasks"),
        "python3 s.py -m x --json --api-key '[redacted]'"
    );
    let episode = project.value("SELECT episode_id FROM episodes");
    project.run(format!("show {}", episode.as_str().unwrap())).ok().prints("small heard b");
    project.run("check").ok();
    project.run("resume trial").exits(2);
    project.run("record --name trial -- python3 s.py").exits(2).reports("exists");
}

#[test]
fn a_model_and_sampling_can_be_imposed_and_json_is_alone_on_stdout() {
    let (project, model) = (with_script("print(chat('a', temperature=1))"), echoing());
    let line = format!("record {} --sampling.temperature 0 --json -- python3 s.py", model.flags());
    let summary = project.run(line).ok().reports("scripted heard a").json();
    assert_eq!((&summary["status"], &summary["output_tokens"]), (&json!("finished"), &json!(5)));
    assert_eq!(model.requests()[0].body["temperature"], 0);
}

#[test]
fn a_script_that_fails_overspends_or_is_interrupted_keeps_its_calls() {
    let model = echoing();
    let line = |flags| format!("record --base-url {} {flags} -- python3 s.py", model.url());
    let kept = |project: &Project| project.rows("SELECT ok, turns FROM episodes");

    let project = with_script("chat('a')\nraise SystemExit(7)");
    project.run(line("")).exits(1).reports("exit status: 7");
    assert_eq!(kept(&project), json!([[0, 1]]));

    let project = with_script("while True: post('/v1/chat/completions', asking('a'))");
    project.run(line("--max-run-tokens 30")).exits(1).reports("max_run_tokens");
    assert_eq!(kept(&project), json!([[0, 2]]));

    let project = with_script("import time\nprint(chat('a'), flush=True)\ntime.sleep(3600)");
    let running = project.spawn(line(""));
    crate::support::wait_until("it has its reply", || running.stdout().contains("heard"));
    running.signal(Signal::TERM).exits(130);
    assert_eq!(kept(&project), json!([[0, 1]]));
}

#[test]
fn mistakes_are_explained() {
    let project = with_script("print(post('/v1/chat/completions', asking('a')))");
    project.run("record").exits(2).reports("name a command");
    project.run("record -- no-such-program").exits(2).reports("no-such-program");
    project.run("record --samplng.top-k 1 -- true").exits(2).reports("sampling");
    assert!(!project.path("rollbook.db").exists());
    project
        .run("record -- python3 s.py")
        .ok()
        .prints("OPENAI_API_KEY, which is not set")
        .reports("has no calls");
}
