//! Any program can be the agent: its calls are forwarded, limited, recorded and resumable.

mod dialects;
mod failures;

use serde_json::json;

use crate::support::{MockModel, Project, Reply};

pub const CLIENT: &str = include_str!("interception/client.py");

/// A project whose agent is the Python `program`, on the one task "What is 0 + 0?".
fn with_agent(program: &str) -> Project {
    let project = Project::with_sums(1);
    project
        .write("client.py", CLIENT)
        .write("agent.py", format!("from client import *\n{program}"));
    project.write(
        "eval.toml",
        r#"[env.agent]
           runtime.type = "subprocess"
           harness = { command = ["python3", "agent.py"], files = ["agent.py", "client.py"] }"#,
    );
    project
}

fn eval(model: &MockModel, flags: &str) -> String {
    format!("eval sums.jsonl @ eval.toml {} {flags}", model.flags())
}

/// Answers "reply 0", "reply 1" and so on.
fn counting() -> MockModel {
    MockModel::start(|request| Reply::text(format!("reply {}", request.number)))
}

#[test]
fn a_program_is_told_its_task_and_scored_and_never_sees_the_key_or_the_answer() {
    let model = MockModel::start(|request| request.solved());
    let project = with_agent(
        r#"
import glob
assert read("ROLLBOOK_PROMPT_FILE") == "Be brief.\n\nWhat is 7 + 7?"
assert [m["role"] for m in json.loads(read("ROLLBOOK_MESSAGES_FILE"))] == ["system", "user"]
assert json.loads(read("ROLLBOOK_MCP_CONFIG")) == {"mcpServers": {}}
assert os.environ["ROLLBOOK_MODEL"] == "scripted"
assert os.environ["ANTHROPIC_BASE_URL"] + "/v1" == os.environ["OPENAI_BASE_URL"]
assert json.loads(post("/v1/models", "", method="GET")[1])["data"][0]["id"] == "scripted"
files = glob.glob(os.path.dirname(os.environ["ROLLBOOK_PROMPT_FILE"]) + "/*")
seen = str(os.environ) + "".join(open(path).read() for path in files)
assert "sk-real" not in seen and "hidden" not in seen
assert post("/task", "", method="GET")[0] == 404
assert post("/v1/chat/completions", asking("hi"), {"Authorization": "Bearer other"})[0] == 401
chat(read("ROLLBOOK_PROMPT_FILE"), temperature=1, seed=3, max_completion_tokens=9999)
report('{"steps": 2, "is_sure": true}')
"#,
    );
    let project = project.env("KEY", "sk-real-123456");
    project
        .write("sums.jsonl", r#"{"question": "What is 7 + 7?", "answer": "14", "note": "hidden"}"#);
    let flags = "--client.api-key-var KEY --sampling.temperature 0.5 --sampling.max-tokens 64 \
                 --env.taskset.task.system-prompt 'Be brief.'";
    project.run(eval(&model, flags)).ok();

    let sent = &model.requests()[0];
    assert_eq!(sent.headers["authorization"], "Bearer sk-real-123456");
    let expected = json!({"model": "scripted", "messages": sent.body["messages"],
        "temperature": 0.5, "seed": 3, "max_tokens": 64});
    assert_eq!(sent.body, expected);
    assert_eq!(
        project.rows("SELECT reward, turns, input_tokens, output_tokens FROM episodes"),
        json!([[1.0, 1, 10, 5]])
    );
    assert_eq!(
        project.rows("SELECT name, score FROM scores WHERE kind = 'metric' ORDER BY name"),
        json!([["is_sure", 1.0], ["steps", 2.0]])
    );
}

#[test]
fn rollouts_that_share_the_server_get_their_own_calls() {
    let model = MockModel::start(|request| request.solved());
    let project = with_agent("chat(read('ROLLBOOK_PROMPT_FILE'))");
    project.write("sums.jsonl", Project::with_sums(4).read("sums.jsonl"));
    project.run(eval(&model, "-r 2")).ok();
    assert_eq!(
        project.rows("SELECT count(*), min(reward), max(turns) FROM episodes"),
        json!([[8, 1.0, 1]])
    );
    assert_eq!(model.count(), 8);
}

#[test]
fn a_conversation_is_one_branch_and_a_sub_agent_another() {
    let project = with_agent(
        r#"
first = chat("plan")
chat("a side question")
chat([{"type": "text", "text": "plan", "cache_control": {}}], first + "\n", "go on")
"#,
    );
    project.run(eval(&counting(), "")).ok();
    assert_eq!(
        project.rows("SELECT parent, content, sampled FROM messages ORDER BY idx"),
        json!([
            [null, "plan", 0],
            [0, "reply 0", 1],
            [null, "a side question", 0],
            [2, "reply 1", 1],
            [1, "go on", 0],
            [4, "reply 2", 1]
        ])
    );
}

#[test]
fn a_retry_is_not_sent_again_and_a_deliberate_repeat_is() {
    let project = with_agent(
        r#"
from concurrent.futures import ThreadPoolExecutor
assert [chat("q"), chat("q")] == ["reply 0", "reply 1"]
assert chat("q", headers={"x-stainless-retry-count": "1"}) == "reply 1"
assert [chat("q", headers={"Idempotency-Key": key}) for key in "aab"] == ["reply 2", "reply 2", "reply 3"]
assert len(set(ThreadPoolExecutor().map(chat, ["q"] * 4))) == 4
"#,
    );
    let model = counting();
    project.run(eval(&model, "")).ok();
    assert_eq!((model.count(), project.value("SELECT turns FROM traces")), (8, json!(8)));
}

#[test]
fn a_call_outlives_a_program_that_hangs_up() {
    let project = with_agent(
        r#"
def hang_up(text):
    connection = send("/v1/chat/completions", asking(text))
    while not os.path.exists(os.environ["ARRIVED"] + text):
        pass
    connection.close()
hang_up("retried")
assert chat("retried") == "reply 0"
hang_up("left")
"#,
    );
    let arrived = project.path("arrived-").display().to_string();
    let flags = format!("--env.agent.harness.env.ARRIVED {arrived}");
    let model = MockModel::start(move |request| {
        std::fs::write(format!("{arrived}{}", request.prompt()), "").unwrap();
        Reply::text(format!("reply {}", request.number)).after(std::time::Duration::from_secs(1))
    });
    project.run(eval(&model, &flags)).ok();
    assert_eq!(model.count(), 2);
    assert_eq!(project.rows("SELECT turns, output_tokens FROM episodes"), json!([[2, 10]]));
}

#[test]
fn a_limit_ends_a_program_that_will_not_give_up_and_the_result_is_scored() {
    let project = with_agent(
        r#"
import time
report('{"began": 1}')
while (answer := post("/v1/chat/completions", asking("What is 0 + 0?")))[0] == 200:
    pass
assert answer[0] == 400 and "rollout stopped: max_turns" in answer[1]
time.sleep(3600)
"#,
    );
    let model = MockModel::start(|request| request.solved());
    project.run(eval(&model, "--env.agent.max-turns 3")).ok();
    let trace = project.rows("SELECT stop_condition, truncated, turns, reward FROM traces");
    assert_eq!((trace, model.count()), (json!([["max_turns", 1, 3, 1.0]]), 3));
    assert_eq!(project.value("SELECT score FROM scores WHERE name = 'began'"), 1.0);
}

#[test]
fn a_killed_program_is_served_from_the_journal_byte_for_byte() {
    let project = with_agent(
        r#"
import uuid
said = ["start"]
for turn in range(5):
    request = asking(*said, stream=turn % 2 == 1, user=str(uuid.uuid4()))
    said += [f"reply {turn}", post("/v1/chat/completions", request)[1]]
"#,
    );
    let model = MockModel::start(|request| match request.number {
        3 => Reply::never(),
        _ => Reply::text(format!("reply {}", request.turn())),
    });
    let running = project.spawn(eval(&model, ""));
    model.wait_for(4);
    running.kill();
    project.run("resume").ok();

    // Each request holds the whole of the earlier responses, whose ids are random.
    let turns: Vec<_> = model.requests().iter().map(|request| request.turn()).collect();
    assert_eq!(turns, [0, 1, 2, 3, 3, 4]);
    assert_eq!(
        project.rows("SELECT resumed, turns, output_tokens FROM episodes"),
        json!([[1, 5, 25]])
    );
    assert_eq!(project.value("SELECT count(*) FROM calls"), 5);
}

#[test]
fn parallel_calls_are_charged_to_a_resumed_agent_as_they_overlapped() {
    let project = with_agent(
        r#"
from concurrent.futures import ThreadPoolExecutor
list(ThreadPoolExecutor(64).map(chat, [f"part {n}" for n in range(64)]))
chat("What is 0 + 0?")
"#,
    );
    let model = MockModel::start(|request| match request.number {
        0..64 => Reply::text("noted").after(std::time::Duration::from_secs(1)),
        64 => Reply::never(),
        _ => request.solved(),
    });
    let running = project.spawn(eval(&model, "--env.agent.timeout.rollout 60"));
    model.wait_for(65);
    running.kill();
    project.run("resume").ok();
    let trace = project.rows("SELECT stop_condition, reward FROM traces");
    assert_eq!((trace, model.count()), (json!([["agent_completed", 1.0]]), 66));
}

#[test]
fn the_tasksets_tools_are_offered_over_mcp() {
    let project = with_agent(
        r#"
server = json.loads(read("ROLLBOOK_MCP_CONFIG"))["mcpServers"]["task"]
def ask(method, **params):
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return json.loads(post(urlsplit(server["url"]).path, message, server["headers"])[1])
assert ask("initialize", protocolVersion="2025-06-18")["result"]["protocolVersion"] == "2025-06-18"
assert post("/mcp", {"jsonrpc": "2.0", "method": "notifications/initialized"})[0] == 202
assert [tool["name"] for tool in ask("tools/list")["result"]["tools"]] == ["m_double"]
assert "error" in ask("tools/call", name="m_halve", arguments={"n": 4})
chat(ask("tools/call", name="m_double", arguments={"n": 21})["result"]["content"][0]["text"])
assert open(os.environ["ROLLBOOK_SKILLS_DIR"] + "/adding/SKILL.md").read() == "Add."
"#,
    );
    project.write("adding/SKILL.md", "Add.");
    project.write(
        "m.py",
        "def double(n: int):\n    return 2 * n\ndef halve(n: int):\n    return n / 2\n",
    );
    project.write(
        "tools.toml",
        "env.taskset.tools.m = { fn = ['m.py:double', 'm.py:halve'], prefix = 'm' }",
    );
    let model = counting();
    let flags =
        "@ tools.toml --env.agent.harness.disabled-tools m_halve --env.agent.harness.skills adding";
    project.run(eval(&model, flags)).ok();
    assert_eq!(model.requests()[0].prompt(), "42");
}

#[test]
fn mistakes_in_the_config_are_refused_before_anything_runs() {
    let project = Project::with_sums(1);
    for (harness, expected) in [
        ("id = 'command'", "harness.command"),
        ("command = []", "is empty"),
        ("id = 'claude_code'", "claude-code"),
        ("command = 'x', files = ['absent.py']", "absent.py"),
        ("id = 'mini-swe-agent', disabled_tools = ['bash']", "not supported by mini-swe-agent"),
        ("id = 'codex', program = 'codex', version = '1'", "cannot stand beside `program`"),
        ("id = 'terminus-2', args = ['-v']", "not supported by terminus-2"),
    ] {
        project.write("eval.toml", format!("env.agent.harness = {{ {harness} }}"));
        project.run("eval sums.jsonl @ eval.toml -m sim/demo").exits(2).reports(expected);
    }
}

#[test]
fn an_untested_preset_says_so_wherever_it_is_offered() {
    let project = Project::with_sums(1);
    let flags = "-m sim/demo --dry-run --env.agent.runtime.type subprocess --env.agent.harness.id";
    for (id, caveats) in [("rlm", 1), ("rlmm", 1), ("unknown", 1), ("codex", 0), ("codexx", 0)] {
        let stderr = project.run(format!("eval sums.jsonl {flags} {id}")).stderr;
        assert_eq!(stderr.matches("`rlm` is untested: it").count(), caveats, "{id}: {stderr}");
    }
}
