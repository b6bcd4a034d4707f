//! Samples from a real llama.cpp server decode to what its model saw and wrote.

use std::net::TcpListener;
use std::process::Command;

use serde_json::{Value, json};

use super::{shared, stdout_of};
use crate::interception::CLIENT;
use crate::support::{Project, Running, wait_until};

const AGENT: &str = r#"[env.agent]
runtime.type = "subprocess"
harness = { command = ["python3", "agent.py"], files = ["agent.py", "client.py"] }"#;

/// Its second turn asks for a stream, which llama.cpp is not asked for.
const TWO_TURNS: &str = r#"from client import *
question = read("ROLLBOOK_PROMPT_FILE")
second = asking(question, chat(question), "Tell me a long story.", stream=True)
status, events = post("/v1/chat/completions", second)
assert status == 200 and events.rstrip().endswith("data: [DONE]"), events"#;

fn curl(port: u16, path: &str) -> Command {
    let mut curl = Command::new("curl");
    curl.args(["-sf", "--noproxy", "*", &format!("http://127.0.0.1:{port}{path}")]);
    curl
}

#[test]
fn shared_llama_cpps_ids_decode_to_both_turns_with_a_logprob_for_each_sampled_one() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut server =
        Running::start(Command::new(shared("tools/local-model/serve")).arg(port.to_string()));
    wait_until("llama.cpp is ready", || {
        assert!(!server.has_ended(), "llama.cpp did not start");
        curl(port, "/health").output().unwrap().status.success()
    });
    let decode = |ids: Vec<&Value>| {
        let answer =
            stdout_of(curl(port, "/detokenize").args(["-d", &json!({"tokens": ids}).to_string()]));
        answer.parse::<Value>().unwrap()["content"].as_str().unwrap().to_owned()
    };

    let project = Project::new();
    project.write("q.jsonl", r#"{"question": "Hello!", "answer": "Paris"}"#);
    project.write("client.py", CLIENT).write("agent.py", TWO_TURNS).write("eval.toml", AGENT);
    let flags = "--client.tokens --sampling.temperature 0 --sampling.max-tokens 20";
    project
        .run(format!(
            "eval q.jsonl @ eval.toml -m smol --base-url http://127.0.0.1:{port}/v1 {flags}"
        ))
        .ok();

    let messages = project.rows("SELECT role, content, sampled FROM messages ORDER BY idx");
    let (mut seen, mut written) = (String::new(), Vec::new());
    for message in messages.as_array().unwrap() {
        let (role, content) = (message[0].as_str().unwrap(), message[1].as_str().unwrap());
        seen += &format!("<|im_start|>{role}\n{content}<|im_end|>\n");
        if message[2] == 1 {
            written.push(format!("{content}<|im_end|>"));
        }
    }
    let ends = project.rows("SELECT finish_reason FROM calls ORDER BY seq");
    assert_eq!(ends, json!([["stop"], ["length"]]));
    // The second reply is cut short, so the model never wrote its end token.
    let written = written.concat();
    let [seen, written] =
        [seen.trim_end(), &written].map(|text| text.strip_suffix("<|im_end|>").unwrap());

    let samples = project.run("export --view samples --json").ok().json();
    assert_eq!(samples.as_array().unwrap().len(), 1, "{samples}");
    let [ids, mask, logprobs] =
        ["token_ids", "mask", "logprobs"].map(|name| samples[0][name].as_array().unwrap());
    assert_eq!((mask.len(), logprobs.len()), (ids.len(), ids.len()));
    let masked: Vec<_> = (0..ids.len()).filter(|&at| mask[at] == true).collect();
    assert_eq!(decode(ids.iter().collect()), seen);
    assert_eq!(decode(masked.iter().map(|&at| &ids[at]).collect()), written);
    assert_eq!(project.value("SELECT sum(output_tokens) FROM calls"), masked.len());
    for at in 0..ids.len() {
        assert_eq!(logprobs[at].as_f64().unwrap() < 0.0, mask[at] == true, "token {at}");
    }
}
