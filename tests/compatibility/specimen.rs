//! A small database that holds every kind of record.

use axum::Json;
use serde_json::json;

use crate::agents::{ON_HOST, bash};
use crate::import::{episode, errored};
use crate::interception::CLIENT;
use crate::support::{MockModel, Project, Reply, Request};

const TASKSET: &str = r#"
name = "sums"
data.path = "sums.jsonl"

[task]
prompt = "{{ question }}"
answer = "{{ answer }}"
cluster = "{{ answer }}"
images = ["data:image/png;base64,iVBORw0KGgo="]
rewards.correct.type = "numeric"
metrics.judged = { type = "reference", model = "judge" }

[tools.notes]
fn = ["hooks.py:note"]
prefix = ""
rerun_on_resume = false
"#;

const HOOKS: &str = r#"
def note(text: str, state):
    """Keeps a note."""
    state["note"] = text
    return "Noted."
"#;

/// Each model has its own way, and all but `hanging` come to the right answer.
pub fn script(request: &Request) -> Reply {
    match (request.model(), request.turn()) {
        ("judge", _) => Reply::text("It matches.\nVerdict: yes"),
        ("noting", 0) => Reply::tool_calls(&[("note", json!({"text": "Add."}))]),
        ("noting", _) if request.body.to_string().contains("What is 0") => thought_out("It is 0."),
        ("noting", _) => thought_out("It is 2."),
        ("shell", 0) => bash("echo hello"),
        ("tokens", _) => Reply::raw(Json(json!({
            "prompt_token_ids": [1, 2],
            "choices": [{
                "message": {"role": "assistant", "content": "0"}, "finish_reason": "stop",
                "token_ids": [3], "logprobs": {"content": [{"token": "0", "logprob": -0.5}]},
            }],
        }))),
        _ => request.solved(),
    }
}

fn thought_out(text: &str) -> Reply {
    let message = json!({"role": "assistant", "content": text, "reasoning_content": "Twice it."});
    Reply::raw(Json(json!({
        "choices": [{"message": message, "finish_reason": "stop"}],
        "usage": {
            "prompt_tokens": 10, "prompt_tokens_details": {"cached_tokens": 4}, "cost": 0.25,
            "cache_creation_input_tokens": 3, "cache_creation": {"ephemeral_1h_input_tokens": 1},
            "completion_tokens": 5, "completion_tokens_details": {"reasoning_tokens": 2},
        },
    })))
}

/// Runs `agent` (tools, pictures, a judge, a retry and a replay), `tokens`, `recorded`, `imported`,
/// `long`, `sharded`, `shard`, `abandoned`, and `killed`, whose one episode waits for its second reply.
pub fn make() -> Project {
    let project = Project::with_sums(2);
    project.write("taskset.toml", TASKSET).write("hooks.py", HOOKS);
    let model =
        MockModel::start(|request| match (request.number, request.model(), request.turn()) {
            (0, ..) => Reply::error(400, "Not now."),
            (_, "shell", 1) => Reply::never(),
            _ => script(request),
        });
    let aim = format!("--base-url {}", model.url());

    let shell = format!("--env.agent.harness.id bash {ON_HOST}");
    project.run(format!("eval . {aim} {shell} -m noting --name agent -c 1")).exits(3);
    project.run("resume agent").ok();
    project.run("replay agent --env.taskset.task.metrics.exact.type exact").ok();
    project.run("replay agent --env.taskset.task.answer '{{ answer }}.0'").ok();
    project.run("tag agent kept").ok();
    let key = project.value("SELECT task_key FROM tasks WHERE idx = 0");
    project.run(format!("correct {key} --answer 0.00 --reason 'Two places.' --author sam")).ok();
    project.run("replay agent").ok();
    project.run(format!("correct {key} --undo")).ok();
    project.run("review agent").ok();
    let id = project.value("SELECT episode_id FROM episodes");
    project.run(format!("label {id} judged yes --note Right. --author sam")).ok();
    project
        .run(format!("eval sums.jsonl {aim} -m tokens --name tokens --step 7 -n 1 --client.tokens"))
        .ok();

    project.write("client.py", CLIENT).write("s.py", "from client import *\nchat('1', model='m')");
    project.run(format!("record {aim} --name recorded -- python3 s.py")).ok();
    project.write("traces.jsonl", format!("{}\n{}\n", episode("a", 0, 1.0), errored("b", 1)));
    project.run("import traces.jsonl --name imported").ok();

    let row = json!({"question": format!("What is 0 + 0?{}", " Think.".repeat(200)), "answer": 0});
    project.write("long.jsonl", row.to_string());
    project.run(format!("eval long.jsonl {aim} -m plain --name long")).ok();

    let plain = format!("eval sums.jsonl {aim} -m plain");
    for shard in 0..2 {
        project.run(format!("{plain} --name sharded --shard {shard}/2 --db {shard}.db")).ok();
    }
    project.run("merge 0.db 1.db").ok();
    project.run(format!("{plain} --name shard --shard 0/2 --db rollbook.db")).ok();
    project.run(format!("{plain} --name abandoned -c 1 --max-run-tokens 1")).exits(3);
    project.run("resume abandoned --give-up").ok();

    project.run("suite --name table --add sharded imported").ok();

    let before = model.count();
    let running =
        project.spawn(format!("eval sums.jsonl {aim} {shell} -m shell -n 1 --name killed"));
    model.wait_for(before + 2);
    running.kill();
    project
}
