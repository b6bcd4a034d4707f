//! Token ids and logprobs are the server's own, and come out as samples that a trainer can use.

pub mod curves;
mod groups;

use std::fs::File;

use arrow_schema::DataType;
use axum::Json;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::{Value, json};

use crate::support::{MockModel, Project, Reply, Request};

const BASH: &str = "--env.agent.harness.id bash --env.agent.runtime.type subprocess";
/// The scripted tokeniser gives each byte its own value, and this id to the end of a message.
const END: u64 = 1000;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Server {
    Vllm,
    Sglang,
    Llama,
}

fn ids(text: &str) -> Vec<u64> {
    text.bytes().map(u64::from).chain([END]).collect()
}

fn prompt_ids(body: &Value) -> Vec<u64> {
    let messages = body["messages"].as_array().unwrap();
    messages.iter().flat_map(|message| ids(message["content"].as_str().unwrap_or(""))).collect()
}

fn logprob(id: u64) -> f64 {
    -(id as f64) / 4.0
}

/// A completion that says `text` and, if it is to `go_on`, calls a tool.
fn completion(server: Server, request: &Request, text: &str, go_on: bool) -> Value {
    assert!(request.body["logprobs"] == true && request.body["stream"].is_null());
    let (prompt, reply) = (prompt_ids(&request.body), ids(text));
    let entry = |&id: &u64| match server {
        Server::Llama => json!({"id": id, "logprob": logprob(id)}),
        _ => json!({"token": "?", "logprob": logprob(id)}),
    };
    let mut choice = json!({"index": 0, "finish_reason": "stop",
        "message": {"role": "assistant", "content": text},
        "logprobs": {"content": reply.iter().map(entry).collect::<Value>()}});
    if go_on {
        let function = json!({"name": "bash", "arguments": r#"{"command": "echo ok"}"#});
        choice["message"]["tool_calls"] = json!([{"id": "c", "function": function}]);
    }
    let mut whole =
        json!({"usage": {"prompt_tokens": prompt.len(), "completion_tokens": reply.len()}});
    match server {
        Server::Vllm => {
            (whole["prompt_token_ids"], choice["token_ids"]) = (json!(prompt), json!(reply))
        }
        Server::Sglang => {
            (choice["prompt_token_ids"], choice["response_token_ids"]) =
                (json!(prompt), json!(reply));
        }
        Server::Llama => {}
    }
    whole["choices"] = json!([choice]);
    whole
}

/// Says "go" for `turns - 1` turns, then solves the task.
fn agent(server: Server, turns: usize) -> impl Fn(&Request) -> Value {
    move |request| match (request.path.as_str(), &request.body) {
        ("/apply-template", body) => json!({"prompt": json!(prompt_ids(body)).to_string()}),
        ("/tokenize", body) => {
            json!({"tokens": body["content"].as_str().unwrap().parse::<Value>().unwrap()})
        }
        _ if request.turn() + 1 < turns => completion(server, request, "go", true),
        _ => completion(server, request, &(2 * request.task()).to_string(), false),
    }
}

fn serving(script: impl Fn(&Request) -> Value + Send + Sync + 'static) -> MockModel {
    MockModel::start(move |request| Reply::raw(Json(script(request))))
}

fn eval(model: &MockModel, more: &str) -> String {
    format!("eval sums.jsonl {} --client.tokens --name t {more}", model.flags())
}

fn samples(project: &Project, more: &str) -> Vec<Value> {
    let rows = project.run(format!("export --view samples --json {more}")).ok().json();
    rows.as_array().unwrap().clone()
}

/// The ids that a sample masks, after checking its logprobs.
fn sampled(sample: &Value) -> Vec<u64> {
    let [ids, mask, logprobs] =
        ["token_ids", "mask", "logprobs"].map(|name| sample[name].as_array().unwrap());
    assert_eq!((mask.len(), logprobs.len()), (ids.len(), ids.len()));
    let masked = (0..ids.len()).filter_map(|at| {
        let id = Some(ids[at].as_u64().unwrap()).filter(|_| mask[at] == true);
        assert_eq!(logprobs[at].as_f64().unwrap(), id.map_or(0.0, logprob));
        id
    });
    masked.collect()
}

fn last_prompt(model: &MockModel) -> Vec<u64> {
    prompt_ids(&model.requests().iter().rfind(|it| it.path.starts_with("/v1")).unwrap().body)
}

#[test]
fn each_servers_turns_become_one_sample_of_what_the_model_saw_and_wrote() {
    for server in [Server::Vllm, Server::Sglang, Server::Llama] {
        let (project, model) = (Project::with_sums(1), serving(agent(server, 3)));
        project.run(eval(&model, BASH)).ok();
        let [sample] = &samples(&project, "")[..] else { panic!("{server:?}") };
        assert_eq!(sample["token_ids"], json!([last_prompt(&model), ids("0")].concat()));
        assert_eq!(sampled(sample), [ids("go"), ids("go"), ids("0")].concat());
        assert_eq!((&sample["reward"], &sample["advantage"]), (&json!(1.0), &json!(0.0)));
    }
}

#[test]
fn a_prompt_that_does_not_extend_the_last_call_starts_a_new_sample() {
    // The first reply is sampled as ids that its text does not tokenise to.
    let model = serving(|request| {
        let mut reply = agent(Server::Vllm, 3)(request);
        if request.turn() == 0 {
            reply["choices"][0]["token_ids"][0] = json!(7);
            reply["choices"][0]["logprobs"]["content"][0]["logprob"] = json!(logprob(7));
        }
        reply
    });
    let project = Project::with_sums(1);
    project.run(eval(&model, BASH)).ok();
    let [first, second] = &samples(&project, "")[..] else { panic!() };
    assert_eq!(sampled(first), [7, u64::from(b'o'), END]);
    assert_eq!(sampled(second), [ids("go"), ids("0")].concat());
    assert_eq!((&first["branch"], &second["branch"]), (&json!(0), &json!(1)));
}

#[test]
fn tokens_survive_a_kill_and_grow_linearly() {
    let stored = |turns: usize| {
        let model = MockModel::start(move |request| match request.number {
            3 => Reply::never(),
            _ => Reply::raw(Json(agent(Server::Vllm, turns)(request))),
        });
        let project = Project::with_sums(1);
        let running = project.spawn(eval(&model, BASH));
        model.wait_for(4);
        running.kill();
        project.run("resume").ok();
        assert_eq!(model.count(), turns + 1);
        let [sample] = &samples(&project, "")[..] else { panic!() };
        assert_eq!(sample["token_ids"], json!([last_prompt(&model), ids("0")].concat()));
        assert_eq!(sampled(sample).len(), 3 * turns - 1);
        let sizes = "SELECT max(length(tokens)) FROM call WHERE seq > 3";
        let largest = project.value(sizes).as_u64().unwrap();
        project.run("merge rollbook.db --db merged.db").ok();
        assert_eq!(samples(&project, "--db merged.db"), std::slice::from_ref(sample));
        project.run("rm t --yes").ok();
        assert_eq!(project.value("SELECT count(*) FROM call"), 0);
        largest
    };
    assert!(stored(40) <= stored(6) + 8, "a late turn takes more room than an early one");
}

#[test]
fn an_advantage_is_within_its_task_and_an_error_is_no_part_of_it() {
    let model = MockModel::start(|request| {
        let text = match request.number {
            0 | 4..=7 => (2 * request.task()).to_string(),
            3 => return Reply::error(400, "no"),
            _ => "99".to_owned(),
        };
        Reply::raw(Json(completion(Server::Vllm, request, &text, false)))
    });
    let project = Project::with_sums(2);
    project.run(eval(&model, "-r 4 -c 1")).exits(3);
    let found = samples(&project, "");
    let thirds = found.iter().map(|row| (3.0 * row["advantage"].as_f64().unwrap()).round());
    assert_eq!(thirds.collect::<Vec<_>>(), [2.0, -1.0, -1.0, 0.0, 0.0, 0.0, 0.0]);
    assert_eq!(found[0]["group_size"], 3);
    assert_eq!(samples(&project, "--where 'reward = 0'"), found[1..3]);

    project.run("export --view samples -o s.parquet").ok().reports("7 rows");
    let file =
        ParquetRecordBatchReaderBuilder::try_new(File::open(project.path("s.parquet")).unwrap());
    let batch = file.unwrap().build().unwrap().next().unwrap().unwrap();
    let names: Vec<_> = batch.schema_ref().fields().iter().map(|field| field.name()).collect();
    assert_eq!(names, found[0].as_object().unwrap().keys().collect::<Vec<_>>());
    for (name, item) in [
        ("token_ids", DataType::Int64),
        ("mask", DataType::Boolean),
        ("logprobs", DataType::Float32),
    ] {
        assert_eq!(batch[name].data_type(), &DataType::new_list(item, true));
    }
    project.run("export --view samples -o s.csv").exits(2).reports("lists");
}

#[test]
fn numbers_that_disagree_are_an_error_and_are_never_exported() {
    for (pointer, wrong, expected) in [
        ("/choices/0/token_ids", json!([1]), "1 completion ids but 2 logprobs"),
        ("/choices/0/logprobs/content/0/logprob", json!(-9999.0), "but 1 logprobs"),
        ("/usage/completion_tokens", json!(5), "but 5 completion tokens"),
        ("/usage/prompt_tokens", json!(5), "but 5 prompt tokens"),
    ] {
        let model = serving(move |request| {
            let mut reply = agent(Server::Vllm, 1)(request);
            *reply.pointer_mut(pointer).unwrap() = wrong.clone();
            reply
        });
        let project = Project::with_sums(1);
        project.run(eval(&model, "--client.max-retries 0")).exits(3).prints(expected);
        assert!(project.value("SELECT output_tokens FROM calls").is_number());
        assert!(samples(&project, "").is_empty());
    }
}

#[test]
fn a_server_that_cannot_give_tokens_stops_the_run_at_once() {
    let (project, model) = (Project::with_sums(9), MockModel::start(Request::solved));
    project.run(eval(&model, "--client.dialect messages")).exits(2).reports("`client.tokens`");
    project.run(eval(&model, "--client.stream")).exits(2).reports("`client.tokens`");
    project.run("eval sums.jsonl -m sim/demo --client.tokens").exits(2).reports("`client.tokens`");
    project.run(eval(&model, "-c 1")).exits(3).reports("no logprobs").reports("vLLM");
    assert_eq!(model.count(), 1);

    project.run(format!("eval sums.jsonl {}", model.flags())).ok();
    project.run("export --view samples -o s.arrow").exits(2).reports("--client.tokens");
    assert!(!project.path("s.arrow").exists());
}
