//! Agents with a shell: tools, limits, stages, and resume inside an episode.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::judges::scored_by;
use crate::support::{MockModel, Project, Reply, Request};

pub const ON_HOST: &str = "--env.agent.runtime.type subprocess";
const BASH: &str = "--env.agent.harness.id bash --env.agent.runtime.type subprocess";

pub fn bash(command: impl Into<String>) -> Reply {
    Reply::tool_calls(&[("bash", json!({"command": command.into()}))])
}

/// Runs `commands` one to a turn, then solves the task.
pub fn running(commands: &'static [&'static str]) -> impl Fn(&Request) -> Reply {
    move |request| commands.get(request.turn()).map_or_else(|| request.solved(), |line| bash(*line))
}

fn results(project: &Project) -> Vec<Value> {
    let rows = project.rows("SELECT result FROM tool_calls ORDER BY idx, tool_call_id");
    rows.as_array().unwrap().iter().map(|row| row[0].clone()).collect()
}

#[test]
fn tools_report_exit_codes_and_the_models_mistakes() {
    let edit = |old: &str| ("edit", json!({"path": "f", "old_str": old, "new_str": "c"}));
    let calls = [
        ("bash", json!({"command": "echo a a b > f; echo out; echo err >&2; exit 3"})),
        edit("a"),
        edit("b"),
        ("bash", json!({"command": "cat f"})),
        ("bash", json!("{\"command\": ")),
        ("bash", json!({"cmd": "ls"})),
        ("python", json!({})),
        ("bash", json!({"command": "seq 100000"})),
        ("bash", json!({"command": "sleep 600"})),
    ];
    let model = MockModel::start(move |request| match request.turn() {
        0 => Reply::tool_calls(&calls),
        _ => request.solved(),
    });
    let project = Project::with_sums(1);
    let limits = "--env.agent.harness.max-output-bytes 20 --env.agent.harness.tool-timeout 3";
    project.run(format!("eval sums.jsonl {} {BASH} {limits}", model.flags())).ok();
    let expected = [
        "out\nerr\n[exit code 3]",
        "error: old_str occurs 2 times in f",
        "Edited f.",
        "a a c\n",
        "error: the arguments are not valid JSON",
        "error: bad arguments: missing field `command`",
        "error: there is no tool `python`; the tools are: bash, edit",
        "1\n2\n3\n4\n5\n\n[... output truncated ...]\n99\n100000\n",
        "[timed out after 3s]",
    ];
    let results = results(&project);
    assert_eq!(results.len(), expected.len());
    for (result, start) in results.iter().zip(expected) {
        assert!(
            result.as_str().unwrap().starts_with(start),
            "{result} should start with {start:?}"
        );
    }
    assert_eq!(project.rows("SELECT reward, turns FROM episodes"), json!([[1.0, 2]]));
}

#[test]
fn only_named_variables_reach_a_command_and_secret_ones_stay_out_of_the_file() {
    let model = MockModel::start(running(&["echo [$HOST_TOKEN] $TOKENIZER $MY_API_KEY"]));
    let project =
        Project::with_sums(1).env("HOST_TOKEN", "planted-1").env("MY_API_KEY", "planted-2");
    let variables = "--env.agent.harness.env.TOKENIZER bert-base-cased --env.agent.harness.forward-env MY_API_KEY";
    project.run(format!("eval sums.jsonl {} {BASH} {variables}", model.flags())).ok();
    assert_eq!(results(&project), ["[] bert-base-cased <MY_API_KEY>\n"]);
}

#[test]
fn a_limit_is_a_scored_stop_and_keeps_the_last_tool_result() {
    let overflowing = |request: &Request| match request.turn() {
        3 => Reply::error(400, "This model's maximum context length is 8 tokens"),
        _ => bash("echo hi"),
    };
    for (flags, condition, turns) in [
        ("--env.agent.max-turns 2", "max_turns", 2),
        ("--env.agent.max-output-tokens 6", "max_output_tokens", 2),
        ("--env.agent.max-total-tokens 15", "max_total_tokens", 1),
        ("", "context_length", 3),
    ] {
        let (model, project) = (MockModel::start(overflowing), Project::with_sums(1));
        project.run(format!("eval sums.jsonl {} {BASH} {flags}", model.flags())).ok();
        let trace = "SELECT ok, reward, stop_condition, truncated, turns FROM traces";
        assert_eq!(project.rows(trace), json!([[1, 0.0, condition, 1, turns]]));
        assert_eq!(results(&project), vec![json!("hi\n"); turns]);
    }
}

#[test]
fn compaction_shows_as_a_branch() {
    let model = MockModel::start(|request| match request.number {
        0 => bash("echo hi"),
        1 => Reply::text("I said hi."),
        _ => Reply::text("0"),
    });
    let project = Project::with_sums(1);
    let compaction = "--env.agent.harness.compaction.summarize-at-tokens 15";
    project.run(format!("eval sums.jsonl {} {BASH} {compaction}", model.flags())).ok();
    let last = &model.requests()[2];
    assert!(last.turn() == 0 && last.prompt().ends_with("I said hi."));
    let parents =
        project.value("SELECT json_group_array(parent) FROM (SELECT * FROM messages ORDER BY idx)");
    assert_eq!(parents, "[null,0,1,2,3,4,1,6]");
}

#[test]
fn compaction_keeps_a_prompts_examples_and_an_envs_latest_message() {
    let model = MockModel::start(|request| match request.number {
        0 | 3 => bash("true"),
        1 | 4 => Reply::text("A summary."),
        _ => Reply::text("0"),
    });
    let project = Project::with_sums(1);
    project.write(
        "taskset.toml",
        "data.path = 'sums.jsonl'
         defaults.env.fn = 'env.py:run'
         task.prompt = [{ role = 'user', content = 'An example?' },
             { role = 'assistant', content = 'Its answer.' },
             { role = 'user', content = '{{ question }}' }]",
    );
    let env = "async def run(task, agents):
    async with agents.agent.interaction(task) as talk:
        await talk.turn()
        await talk.turn('And now?')";
    let compaction = "--env.agent.harness.compaction.summarize-at-tokens 15";
    project.write("env.py", env).run(format!("eval . {} {BASH} {compaction}", model.flags())).ok();
    let (requests, asked) = (model.requests(), ["An example?", "What is 0 + 0?", "And now?"]);
    for (request, kept) in [(&requests[2], &asked[..2]), (&requests[5], &asked[..])] {
        assert_eq!(request.texts("user").split_last().unwrap().1, kept);
        assert_eq!(request.texts("assistant"), ["Its answer."]);
        assert!(request.prompt().ends_with("A summary."));
    }
}

#[test]
fn a_kill_repeats_only_calls_in_flight_and_rebuilds_the_files() {
    let model = MockModel::start(|request| match request.turn() {
        _ if (150..158).contains(&request.number) => Reply::never(),
        turn @ 0..10 => bash(format!("echo {turn} >> log; date +%s%N")),
        _ => request.solved(),
    });
    let check =
        r#"rewards.log = { type = "command", command = 'test "$(cat log)" = "$(seq 0 9)"' }"#;
    let project = scored_by(24, check);
    let running = project.spawn(format!("eval . {} {BASH} -c 8", model.flags()));
    model.wait_for(158);
    running.kill();
    project.run("resume").ok();

    assert_eq!(model.count(), 24 * 11 + 8);
    assert_eq!(project.value("SELECT count(*) FROM calls JOIN traces USING (trace_id)"), 24 * 11);
    let episodes = "SELECT sum(reward), max(attempt), min(turns), min(input_tokens) FROM episodes";
    assert_eq!(project.rows(episodes), json!([[24.0, 1, 11, 110]]));
    let continued = project.rows("SELECT DISTINCT resumed, diverged > 0 FROM episodes ORDER BY 1");
    assert_eq!(continued, json!([[0, 0], [1, 1]]));
    let stored = project.value("SELECT count(*) FROM message WHERE role IN ('assistant', 'tool')");
    assert_eq!(stored, 24 * 21);
}

#[test]
fn a_reply_is_not_graded_against_a_value_that_a_resume_drew_anew() {
    let model = MockModel::start(|request| match (request.number, request.turn()) {
        (1, _) => Reply::never(),
        (_, 0) => bash("cat drawn"),
        _ => Reply::text(request.texts("tool")[0].trim()),
    });
    let task = r#"setup.command = "date +%s%N > drawn"
        rewards.same = { type = "command", command = "grep -qFf drawn reply", files.reply = "{{ reply }}" }"#;
    let project = scored_by(1, task);
    let running = project.spawn(format!("eval . {} {BASH}", model.flags()));
    model.wait_for(2);
    running.kill();
    project.run("resume").ok();
    assert_eq!(project.rows("SELECT attempt, reward FROM episodes"), json!([[2, 1.0]]));
}

/// One episode, killed while its third call is in flight. Its first command looks for `marker`.
fn killed_after_looking_for_a_marker() -> (MockModel, Project) {
    let project = Project::with_sums(1);
    let look = format!("test -e {}", project.path("marker").display());
    let model = MockModel::start(move |request| match (request.number, request.turn()) {
        (2, _) => Reply::never(),
        (_, 0) => bash(&look),
        (_, 1) => bash("true"),
        _ => request.solved(),
    });
    let running = project.spawn(format!("eval sums.jsonl {} {BASH}", model.flags()));
    model.wait_for(3);
    running.kill();
    (model, project)
}

#[test]
fn an_episode_starts_afresh_if_a_command_ends_differently_or_the_user_says_so() {
    for (marker, flags) in [("marker", ""), ("other", "--on-resume restart")] {
        let (model, project) = killed_after_looking_for_a_marker();
        project.write(marker, "").run(format!("resume {flags}")).ok();
        assert_eq!(
            model.requests().iter().map(Request::turn).collect::<Vec<_>>(),
            [0, 1, 2, 0, 1, 2]
        );
        assert_eq!(
            project.rows("SELECT attempt, resumed, input_tokens FROM attempts"),
            json!([[2, 0, 30]])
        );
        assert_eq!(project.value("SELECT count(*) FROM calls"), 5);
    }
}

#[test]
fn a_provider_error_late_in_an_episode_costs_no_earlier_call() {
    let script = running(&["true", "true"]);
    let is_down = Arc::new(AtomicBool::new(true));
    let model = MockModel::start(move |request| match request.turn() {
        2 if is_down.swap(false, Ordering::SeqCst) => Reply::error(400, "down"),
        _ => script(request),
    });
    let project = Project::with_sums(1);
    project.run(format!("eval sums.jsonl {} {BASH}", model.flags())).exits(3);
    assert_eq!(project.run("resume --json").ok().json()["input_tokens"], 30);
    assert_eq!(model.requests().iter().map(Request::turn).collect::<Vec<_>>(), [0, 1, 2, 2]);
    assert_eq!(
        project.rows("SELECT attempt, resumed, input_tokens FROM episodes"),
        json!([[2, 1, 30]])
    );
}

#[test]
fn stages_run_in_order_and_artifacts_outlive_the_runtime() {
    let project = scored_by(
        1,
        r#"files = { "order" = "files {{ answer }}\n" }
        setup = { a = { command = "echo a >> order" }, b = { command = "echo b >> order", priority = 1 } }
        finalize.command = "echo finalize >> order"
        artifacts = ["order"]
        rewards.seen = { type = "command", command = "cat order" }"#,
    );
    let model = MockModel::start(running(&["echo agent >> order"]));
    project.run(format!("eval . {} {BASH}", model.flags())).ok();
    let order = "files 0\nb\na\nagent\nfinalize";
    assert_eq!(project.value("SELECT json_extract(detail, '$.output') FROM scores"), order);
    assert!(project.value("SELECT bytes FROM attachment").as_str().unwrap().contains(order));
}

#[test]
fn a_failed_or_slow_stage_is_an_error_and_not_a_zero() {
    for (scoring, message, calls) in [
        ("setup.command = 'echo broken; exit 2'", "`setup` exited with code 2: broken", 0),
        (
            "setup.command = 'sleep 600'\ntimeout.setup = 0.1",
            "setup did not finish within 100ms",
            0,
        ),
        ("finalize.command = 'sleep 600'\ntimeout.finalize = 0.1", "finalize did not finish", 1),
        ("rewards.r = { type = 'command', command = 'no-such-program' }", "cannot start", 1),
        (
            "rewards.r = { type = 'command', command = 'sleep 600' }\ntimeout.scoring = 0.1",
            "scoring did not",
            1,
        ),
    ] {
        let (model, project) = (MockModel::start(Request::solved), scored_by(1, scoring));
        project.run(format!("eval . {} {ON_HOST}", model.flags())).exits(3);
        let episode = project.rows("SELECT reward, error_type, error FROM episodes");
        assert_eq!(json!([episode[0][0], episode[0][1]]), json!([null, "TaskError"]));
        assert!(episode[0][2].as_str().unwrap().contains(message), "{episode}");
        assert_eq!(model.count(), calls);
    }
}

#[test]
fn a_command_grader_sees_model_text_only_in_files_and_replays_where_it_can() {
    let model = MockModel::start(|request| match request.task() {
        0 => Reply::text("Like so:\n```sh\nexit 1\n```\nNo, so:\n```sh\nexit 0\n```"),
        1 => Reply::text("```sh\nsleep 600\n```"),
        _ => Reply::text("exit 1"),
    });
    let grader = "rewards.runs = { type = 'command', command = 'sh it.sh', timeout = 3, \
                  files = { 'it.sh' = '{{ reply | code }}' } }";
    let project = scored_by(3, grader);
    project.run(format!("eval . {} {ON_HOST}", model.flags())).ok();
    let scores = "SELECT score, carried FROM scores JOIN tasks USING (task_key) ORDER BY idx";
    assert_eq!(project.rows(scores), json!([[1.0, 0], [0.0, 0], [0.0, 0]]));

    let passes = "--env.taskset.task.rewards.runs.command 'test -s it.sh'";
    project.run(format!("replay last {passes}")).ok();
    assert_eq!(project.rows(scores), json!([[1.0, 0], [1.0, 0], [1.0, 0]]));

    // With a shell, the grader runs in the workspace that the journal rebuilds.
    project.run(format!("eval . {} {BASH} -n 1 --name shell", model.flags())).ok();
    project.run("replay shell --env.taskset.task.rewards.runs.command 'exit 1'").ok();
    assert_eq!(
        project.rows("SELECT score, carried FROM scores WHERE run = 'shell'"),
        json!([[0.0, 0]])
    );
}

#[test]
fn model_written_code_is_refused_a_host_that_the_user_did_not_name() {
    let model = MockModel::start(Request::solved);
    let project = Project::with_sums(1).env("PATH", "/nowhere");
    let eval = format!("eval sums.jsonl {} --env.agent.harness.id bash", model.flags());
    project.run(eval).exits(2).reports("bubblewrap");
    assert_eq!(model.count(), 0);
}

#[test]
fn a_call_that_a_timeout_cuts_off_is_on_record() {
    let (model, project) = (MockModel::start(|_| Reply::never()), Project::with_sums(1));
    // With no reply at all, the episode is an error.
    project
        .run(format!("eval sums.jsonl {} --env.agent.timeout.rollout 1", model.flags()))
        .exits(3);
    let calls = project.rows("SELECT error, cost FROM calls");
    assert_eq!(calls, json!([["the call was given up before its reply came", null]]));
}

/// The reward of each reply under a `command` grader with these keys; null for an error.
fn command_rewards(keys: &str, replies: &'static [&'static str]) -> Value {
    let model = MockModel::start(|request| Reply::text(replies[request.task() as usize]));
    let grader = format!("[task.rewards.r]\ntype = 'command'\n{keys}");
    let project = scored_by(replies.len() as u32, &grader);
    // An error exits with 3, and shows below as a null.
    let _ = project.run(format!("eval . {} {ON_HOST}", model.flags()));
    let rows = project.rows("SELECT reward FROM episodes JOIN tasks USING (task_key) ORDER BY idx");
    rows.as_array().unwrap().iter().map(|row| row[0].clone()).collect()
}

#[test]
fn exit_0_counts_only_if_the_python_tests_ran() {
    let replies = &[
        "from __future__ import annotations\nimport os\nos.chdir('/')\ndef f(): return 1",
        "import sys\ndef f(): return 1 or sys.exit(0)",
        "def f(): return 2\nimport unittest\nunittest.main()",
        "def f(): return 2\nimport os\nos._exit(0)",
        "import sys\ndef f(): sys.exit(0)",
    ];
    for files in [
        r#"{ "t.py" = "{{ reply | code }}\nassert f() == 1" }"#,
        r#"{ "t.py" = "{{ reply | code }}\nassert f() == 1\nraise SystemExit(0)\n" }"#,
        r#"{ "it.py" = "{{ reply | code }}", "t.py" = "from it import f\nassert f() == 1" }"#,
    ] {
        let rewards =
            command_rewards(&format!("command = 'python3 t.py'\nfiles = {files}"), replies);
        assert_eq!(rewards, json!([1.0, 1.0, 0.0, 0.0, 0.0]), "{files}");
    }
    for keys in [
        "command = 'python3 t.py'\nfiles = { 't.py' = '{{ reply }}' }",
        "command = 'python3 -m py_compile t.py'\nfiles = { 't.py' = \"{{ reply }}\\nassert f()\" }",
    ] {
        assert_eq!(command_rewards(keys, &["raise SystemExit(0)"]), json!([1.0]), "{keys}");
    }
}

#[test]
fn a_missing_program_is_an_error_only_if_the_grader_calls_it() {
    let files = "files = { 'it.sh' = '{{ reply }}', 'own.sh' = 'no-such-tool it.sh' }";
    for (command, expected) in [
        ("'no-such-tool 2>&1'", json!(null)),
        ("'no-such-tool 2>&1 | grep -q ok'", json!(null)),
        ("'no-such-tool | cat'", json!(null)),
        ("['no-such-tool']", json!(null)),
        ("'sh own.sh'", json!(null)),
        ("'python3 -m no_such_module'", json!(null)),
        ("'sh it.sh'", json!(0.0)),
        ("'. ./it.sh; wanted_function'", json!(0.0)),
        ("'sh it.sh && ./built'", json!(0.0)),
        ("'no-such-tool || test -s it.sh'", json!(1.0)),
    ] {
        let rewards = command_rewards(&format!("command = {command}\n{files}"), &["no-such-tool"]);
        assert_eq!(rewards, json!([expected]), "{command}");
    }
}

#[test]
fn a_file_keeps_its_final_newline_whatever_it_holds() {
    let scoring = r#"files = { number = "{{ 6 * 7 }}\n" }
        rewards.r = { type = "command", command = "echo 42 | cmp - number" }"#;
    let (model, project) = (MockModel::start(Request::solved), scored_by(1, scoring));
    project.run(format!("eval . {} {ON_HOST}", model.flags())).ok();
    assert_eq!(project.value("SELECT reward FROM episodes"), 1.0);
}
