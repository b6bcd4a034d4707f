//! Where a model's calls go and in which dialect, and that a run keeps it.

use serde_json::{Value, json};

use super::{eval, json};
use crate::support::{MockModel, Project, Reply, Request};

/// Says "0" in whichever dialect it is asked.
fn any_dialect(request: &Request) -> Reply {
    let text = |kind| json!([{"type": kind, "text": "0"}]);
    match request.path.rsplit('/').next().unwrap() {
        "responses" => {
            json(200, json!({"status": "completed", "output": [{"content": text("output_text")}]}))
        }
        "messages" => json(200, json!({"content": text("text"), "stop_reason": "end_turn"})),
        _ => Reply::text("0"),
    }
}

fn paths(model: &MockModel) -> Vec<String> {
    model.requests().into_iter().map(|request| request.path).collect()
}

#[test]
fn a_prefix_sends_its_key_to_the_address_in_its_variable() {
    for (name, path, key) in [
        ("openai/gpt-6-luna", "/v1/responses", "openai-key"),
        ("openai/gpt-6-luna --sampling.seed 1", "/v1/chat/completions", "openai-key"),
        ("openai/gpt-oss-20b", "/v1/chat/completions", "openai-key"),
        ("gpt-6-luna", "/v1/chat/completions", "openai-key"),
        ("anthropic/claude-haiku-5-5", "/v1/messages", "anthropic-key"),
        ("azure/gpt-6-luna", "/openai/v1/responses", "azure-key"),
    ] {
        let model = MockModel::start(any_dialect);
        let origin = model.url().replace("/v1", "/");
        let project = Project::with_sums(1)
            .env("OPENAI_BASE_URL", model.url())
            .env("OPENAI_API_KEY", "openai-key")
            .env("ANTHROPIC_BASE_URL", &origin)
            .env("ANTHROPIC_API_KEY", "anthropic-key")
            .env("AZURE_OPENAI_ENDPOINT", &origin)
            .env("AZURE_OPENAI_API_KEY", "azure-key");
        project.run(format!("eval sums.jsonl -m {name}")).ok();
        assert_eq!(paths(&model), [path], "{name}");
        assert_eq!(model.requests()[0].headers["authorization"], format!("Bearer {key}"));
    }
}

/// No key is set, so nothing can be sent to these providers.
#[test]
fn a_prefix_asks_for_its_own_variable() {
    for (prefix, variable) in [
        ("gemini", "GEMINI_API_KEY"),
        ("xai", "XAI_API_KEY"),
        ("groq", "GROQ_API_KEY"),
        ("mistral", "MISTRAL_API_KEY"),
        ("together", "TOGETHER_API_KEY"),
        ("azure", "AZURE_OPENAI_ENDPOINT"),
    ] {
        Project::with_sums(1)
            .run(format!("eval sums.jsonl -m {prefix}/m"))
            .exits(2)
            .reports(variable);
    }
}

#[test]
fn claude_gets_room_to_think_and_other_models_the_low_limit() {
    let model = MockModel::start(any_dialect);
    for name in ["claude-sonnet-5-6", "small"] {
        let flags = format!("--base-url {} --client.dialect messages", model.url());
        Project::with_sums(1).run(format!("eval sums.jsonl -m {name} {flags}")).ok();
    }
    let sent = |request: &Request| json!([request.body["max_tokens"], request.body["stream"]]);
    let sent: Value = model.requests().iter().map(sent).collect();
    assert_eq!(sent, json!([[32_000, true], [8192, null]]));
}

#[test]
fn typing_the_default_dialect_changes_no_fingerprint() {
    let (model, project) = (MockModel::start(any_dialect), Project::with_sums(1));
    for flags in ["a", "a --client.dialect chat", "a", "b --client.dialect chat"] {
        eval(&project, &model, &format!("--name {flags}")).ok();
    }
    project.run("resume a --env.agent.client.dialect chat").ok();
    assert_eq!(model.count(), 2);
    assert_eq!(project.run("compare a b --json").ok().json()["config_differences"], json!([]));
    project.run("resume a --client.dialect responses").exits(2).reports("`client.dialect`");
}

#[test]
fn a_run_keeps_its_dialect_at_another_address() {
    let (first, second) = (MockModel::start(any_dialect), MockModel::start(any_dialect));
    let project = Project::with_sums(2).env("OPENAI_BASE_URL", first.url());
    project.run("eval sums.jsonl -m openai/gpt-6-luna -n 1").ok();
    project.run(format!("resume -n 2 --base-url {}", second.url())).ok();
    assert_eq!([paths(&first), paths(&second)], [["/v1/responses"]; 2]);
}

#[test]
fn a_run_that_stored_no_dialect_goes_on_in_chat() {
    let model = MockModel::start(any_dialect);
    let project = Project::with_sums(3).env("OPENAI_BASE_URL", model.url());
    project.run("eval sums.jsonl -m openai/gpt-6-luna -n 1").ok();
    let db = rusqlite::Connection::open(project.path("rollbook.db")).unwrap();
    db.execute("UPDATE scoring SET layers = json_remove(layers, '$.dialects')", []).unwrap();
    drop(db);

    project.run("resume --client.dialect responses").exits(2);
    project.run("resume -n 2").ok();
    project.run("resume -n 3 --client.dialect chat").ok();
    assert_eq!(paths(&model)[1..], ["/v1/chat/completions"; 2]);
}

#[test]
fn a_run_of_the_first_release_keeps_its_token_limit_and_compare_shows_it() {
    let (model, project) = (MockModel::start(any_dialect), Project::with_sums(4));
    let flags =
        format!("-m claude-sonnet-5-6 --client.dialect messages --base-url {}", model.url());
    project.run(format!("eval sums.jsonl {flags} -n 1 --name old")).ok();
    let db = rusqlite::Connection::open(project.path("rollbook.db")).unwrap();
    let forget = "UPDATE scoring SET layers = json_remove(layers, '$.dialects', '$.max_tokens')";
    db.execute(forget, []).unwrap();
    drop(db);

    project.run("resume old -n 2").ok();
    project.run("replay old --pass-threshold 0.5").ok();
    project.run("resume old -n 3").ok();
    project.run(format!("eval sums.jsonl {flags} -n 1 --name new --pass-threshold 0.5")).ok();
    let limits: Value = model.requests().iter().map(|it| it.body["max_tokens"].clone()).collect();
    assert_eq!(limits, json!([32_000, 8192, 8192, 32_000]));
    let shown = json!([{"key": "env.agent.sampling.max_tokens", "a": 8192, "b": 32_000}]);
    assert_eq!(project.run("compare old new --json").ok().json()["config_differences"], shown);
}
