//! Whose failure it is, when a program or one of its calls fails.

use serde_json::json;

use super::{counting, eval, with_agent};
use crate::support::{MockModel, Reply};

const TRY: &str = "post('/v1/chat/completions', asking('What is 0 + 0?'))";

#[test]
fn a_failed_call_is_the_error_unless_a_later_one_succeeds() {
    for (program, exit, expected) in [
        (format!("assert {TRY}[0] == 503"), 3, json!([[0, "ProviderError"]])),
        (format!("{TRY}\nraise SystemExit(9)"), 3, json!([[0, "ProviderError"]])),
        (format!("{TRY}\n{TRY}"), 0, json!([[1, null]])),
    ] {
        let model = MockModel::start(|request| match request.number {
            0 => Reply::error(503, "busy"),
            _ => request.solved(),
        });
        let project = with_agent(&program);
        project.run(eval(&model, "--client.max-retries 0")).exits(exit);
        assert_eq!(project.rows("SELECT ok, error_type FROM episodes"), expected, "{program}");
    }
}

#[test]
fn a_program_that_never_stops_trying_is_ended() {
    let (project, model) =
        (with_agent(&format!("while True: {TRY}")), MockModel::start(|_| Reply::error(400, "no")));
    project.run(eval(&model, "")).exits(3);
    assert_eq!(
        (project.value("SELECT error_type FROM episodes"), model.count()),
        (json!("ProviderError"), 10)
    );
}

#[test]
fn an_overflow_is_a_scored_stop_unless_the_program_gets_past_it() {
    for (calls, stop) in [(2, "context_length"), (3, "agent_completed")] {
        let model = MockModel::start(|request| match request.number {
            1 => Reply::error(400, "prompt is too long"),
            _ => request.solved(),
        });
        let project = with_agent(&format!("for _ in range({calls}): {TRY}"));
        project.run(eval(&model, "")).ok();
        assert_eq!(project.rows("SELECT stop_condition, reward FROM traces"), json!([[stop, 1.0]]));
    }
}

#[test]
fn a_spent_budget_ends_the_program_and_resume_goes_on_from_there() {
    let program =
        format!("import time\nfor _ in range(4):\n    if {TRY}[0] != 200: time.sleep(3600)");
    let (project, model) = (with_agent(&program), counting());
    project.run(eval(&model, "--max-run-tokens 30")).exits(3).reports("max_run_tokens");
    assert_eq!(model.count(), 2);
    project.run("resume --max-run-tokens 1000").ok();
    assert_eq!((project.value("SELECT turns FROM episodes"), model.count()), (json!(4), 4));
}

#[test]
fn one_odd_request_does_not_stop_a_run_whose_other_calls_succeed() {
    let model = MockModel::start(|request| match &*request.path {
        "/v1/responses" => Reply::error(404, "no such route"),
        _ => request.solved(),
    });
    let odd = "assert post('/v1/responses', {'input': 'q'})[0] == 404";
    with_agent(&format!("{TRY}\n{odd}\n{TRY}")).run(eval(&model, "")).ok();
    with_agent(odd)
        .run(eval(&model, ""))
        .exits(3)
        .reports("needs an endpoint that serves /responses");
}

#[test]
fn a_request_that_is_no_request_is_refused_in_its_dialect_and_costs_nothing() {
    let project = with_agent(
        r#"
deep = '{"messages": ' + "[" * 100000 + "]" * 100000 + "}"
for body in ["", "[]", '{"messages": 3}', deep]:
    status, text = post("/v1/chat/completions", body)
    assert (status, json.loads(text)["error"]["type"]) == (400, "invalid_request_error"), text
    assert json.loads(post("/v1/messages", body)[1])["type"] == "error"
assert post("/v1/embeddings", {})[0] == 404
chat("half a character: \ud83d")
post("/v1/chat/completions", {"messages": [1, None, {"role": "assistant", "tool_calls": 2}], "tools": [3]})
"#,
    );
    let model = counting();
    project.run(eval(&model, "")).ok();
    assert_eq!(model.count(), 2);
}

#[test]
fn a_program_that_fails_is_a_harness_error_in_its_own_words() {
    let gives_up = "raise SystemExit('gave up on ' + os.environ['OPENAI_API_KEY'])";
    for (program, flags, expected) in [
        (gives_up, "", "code 1: gave up on <OPENAI_API_KEY>"),
        ("report('{\"steps\": \"many\"}')", "", "`steps` is not one"),
        ("", "--env.agent.harness.files client.py", "`harness.files` copies files there"),
    ] {
        let project = with_agent(program);
        project.run(eval(&counting(), flags)).exits(3);
        let outcome = project.rows("SELECT reward, error_type FROM episodes");
        assert_eq!(outcome, json!([[null, "HarnessError"]]));
        let error = project.value("SELECT error FROM episodes");
        assert!(error.as_str().unwrap().contains(expected), "{error}");
    }
}
