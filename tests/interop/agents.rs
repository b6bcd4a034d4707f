//! The real coding agents, under bubblewrap with no network, against a scripted model.
//! `install-agents.sh` installs them.

use axum::Json;
use serde_json::{Value, json};

use super::installed;
use crate::support::{MockModel, Project, Reply, Request};

const STEPS: [&str; 2] = ["echo one > a.txt", "cat a.txt a.txt > b.txt; echo checked-$((6 * 7))"];
const LEAVES: &str = "SELECT count(*) FROM messages WHERE idx NOT IN
                      (SELECT parent FROM messages WHERE parent IS NOT NULL)";
const TASKSET: &str = r#"
data.path = "tasks.jsonl"
task.system_prompt = "Mind the marmot."
task.prompt = "{{ question }}"
task.rewards.made = { type = "command", command = "[ $(grep -c one b.txt) = 2 ]" }
"#;

#[derive(Clone, Copy)]
struct Agent {
    preset: &'static str,
    program: &'static str,
    /// Its shell tool, and that tool's argument.
    shell: (&'static str, &'static str),
}

const CODEX: Agent = Agent { preset: "codex", program: "codex", shell: ("exec_command", "cmd") };
const CLAUDE: Agent =
    Agent { preset: "claude-code", program: "claude", shell: ("Bash", "command") };
const OPENCODE: Agent =
    Agent { preset: "opencode", program: "opencode", shell: ("bash", "command") };
const MINI: Agent = Agent { preset: "mini-swe-agent", program: "mini", shell: ("bash", "command") };
const KIMI: Agent = Agent { preset: "kimi-code", program: "kimi", shell: ("Bash", "command") };
/// It has no tools: the model's text holds the keys to type.
const TERMINUS: Agent = Agent { preset: "terminus-2", program: "harbor-python", shell: ("", "") };

/// A tool's name, as `namespace/name` where it has one, and its arguments.
type Call = (String, Value);

impl Agent {
    fn project(self, tools: &str) -> Project {
        let (project, folder) = (Project::new(), installed("agents"));
        project.write("tasks.jsonl", r#"{"question": "Make \"b.txt\": it's $HOME's\n-- twin."}"#);
        project.write("taskset.toml", format!("{TASKSET}{tools}"));
        let (preset, program) = (self.preset, folder.join("bin").join(self.program));
        let config = format!(
            r#"[env.agent]
               runtime = {{ type = "bubblewrap", allow = [], mounts = [{folder:?}] }}
               harness = {{ id = "{preset}", program = {program:?} }}"#
        );
        project.write("eval.toml", config);
        project
    }

    fn shell(self, command: &str) -> Call {
        let (tool, argument) = self.shell;
        (tool.to_owned(), json!({argument: command, "description": "A step"}))
    }

    fn finishes_a_task_in_one_branch(self, last_step: Option<&str>) {
        let steps: Vec<_> = STEPS.into_iter().chain(last_step).map(|it| self.shell(it)).collect();
        let (project, model) = (self.project(""), scripted(steps.clone()));
        project.run(eval(&model, "")).ok();

        let episode =
            project.rows("SELECT reward, turns, input_tokens, output_tokens FROM episodes");
        assert_eq!((episode, model.count()), (json!([[1.0, 3, 30, 15]]), 3));
        assert_eq!(project.value("SELECT stop_condition FROM traces"), "agent_completed");
        let calls: Value = steps.iter().map(|(name, it)| json!([name, it.to_string()])).collect();
        assert_eq!(project.rows("SELECT name, arguments FROM tool_calls ORDER BY idx"), calls);
        assert_eq!(
            project.value("SELECT count(*) FROM tool_calls WHERE result LIKE '%checked-42%'"),
            1
        );
        assert_eq!(project.value(LEAVES), 1, "{}", outline(&project));
        let first = model.requests()[0].body.to_string();
        assert!(first.contains("Mind the marmot.") && first.contains(r"it's $HOME's\n-- twin."));
    }

    fn is_stopped_by_max_turns(self) {
        let steps = STEPS.into_iter().chain(["true"; 9]).map(|step| self.shell(step));
        let (project, model) = (self.project(""), scripted(steps.collect()));
        project.run(eval(&model, "--env.agent.max-turns 2")).ok();
        let trace = project.rows("SELECT stop_condition, turns, reward FROM traces");
        assert_eq!((trace, model.count()), (json!([["max_turns", 2, 1.0]]), 2));
    }

    /// `disabled` is the preset's name for a tool, and the name by which the model would know it.
    fn takes_tools_and_skills(self, tool: &str, disabled: (&str, &str)) {
        let project = self.project("tools.m = { fn = 'm.py:double', prefix = '' }");
        project
            .write("m.py", "def double(n: int):\n    'Doubles.'\n    return f'twice is {2 * n}'\n");
        project.write(
            "knots/SKILL.md",
            "---\nname: knots\ndescription: Ties a bowline.\n---\nLoop.\n",
        );
        let model = scripted(vec![(tool.to_owned(), json!({"n": 21}))]);
        let flags = "--env.agent.harness.skills knots --env.agent.harness.disabled-tools";
        project.run(eval(&model, &format!("{flags} {}", disabled.0))).ok();

        let (result, first) =
            (project.value("SELECT result FROM tool_calls"), &model.requests()[0]);
        let tools = first.body["tools"].to_string();
        assert!(result.as_str().unwrap().contains("twice is 42"), "{result}\n{tools}");
        assert!(first.body.to_string().contains("knots"));
        let offers = |tools: &str, name| tools.contains(&format!(r#""name":"{name}""#));
        assert!(offers(&tools, self.shell.0) && !offers(&tools, disabled.1));

        let (project, model) = (self.project(""), scripted(Vec::new()));
        project.run(eval(&model, "")).ok();
        assert!(offers(&model.requests()[0].body["tools"].to_string(), disabled.1));
    }
}

fn eval(model: &MockModel, flags: &str) -> String {
    format!("eval taskset.toml @ eval.toml {} {flags}", model.flags())
}

fn outline(project: &Project) -> Value {
    project.rows("SELECT idx, parent, role, substr(content, 1, 200) FROM messages ORDER BY idx")
}

/// Makes each call in turn and then says that it is done, in whichever dialect it is asked.
fn scripted(calls: Vec<Call>) -> MockModel {
    MockModel::start(move |request| {
        let body = request.body.to_string();
        let step = (0..).take_while(|step| body.contains(&format!("call_step{step}"))).count();
        answer(request, &format!("call_step{step}"), calls.get(step))
    })
}

/// Types each step into Terminus's terminal in turn, and then says that the task is complete.
fn typing(steps: Vec<&'static str>) -> MockModel {
    MockModel::start(move |request| {
        let step = steps.get(request.turn());
        let keys = step.map(|step| json!({"keystrokes": format!("{step}\n"), "duration": 1}));
        let reply = json!({"analysis": "Fine.", "plan": "Next.", "commands": keys.as_slice(),
            "task_complete": step.is_none()});
        Reply::text(reply.to_string())
    })
}

fn answer(request: &Request, id: &str, call: Option<&Call>) -> Reply {
    let usage = json!({"input_tokens": 10, "output_tokens": 5});
    match (&*request.path, call) {
        ("/v1/responses", _) => {
            let done = json!({"type": "message", "role": "assistant", "id": "msg_1",
                "content": [{"type": "output_text", "text": "Done."}]});
            let item = call.map_or(done, |(name, arguments)| {
                let (namespace, name) =
                    name.split_once('/').map_or((None, &**name), |(a, b)| (Some(a), b));
                json!({"type": "function_call", "call_id": id, "namespace": namespace, "name": name,
                    "arguments": arguments.to_string()})
            });
            let thought = json!({"type": "reasoning", "id": format!("rs_{id}"), "summary": [],
                "encrypted_content": "sealed"});
            Reply::raw(Json(
                json!({"status": "completed", "output": [thought, item], "usage": usage}),
            ))
        }
        ("/v1/messages", _) => {
            let block = call.map_or(
                json!({"type": "text", "text": "Done."}),
                |(name, input)| json!({"type": "tool_use", "id": id, "name": name, "input": input}),
            );
            let thought = json!({"type": "thinking", "thinking": "Next.", "signature": "signed"});
            Reply::raw(Json(
                json!({"content": [thought, block], "stop_reason": "end_turn", "usage": usage}),
            ))
        }
        (_, None) => Reply::text("Done."),
        (_, Some((name, arguments))) => {
            let function = json!({"name": name, "arguments": arguments.to_string()});
            let calls = json!([{"id": id, "type": "function", "function": function}]);
            Reply::message(json!({"reasoning_content": "Next.", "tool_calls": calls}), "tool_calls")
        }
    }
}

#[test]
fn codex_finishes_a_task_and_obeys_max_turns() {
    CODEX.finishes_a_task_in_one_branch(None);
    CODEX.is_stopped_by_max_turns();
}

#[test]
fn claude_code_finishes_a_task_and_obeys_max_turns() {
    CLAUDE.finishes_a_task_in_one_branch(None);
    CLAUDE.is_stopped_by_max_turns();
}

#[test]
fn opencode_finishes_a_task_and_obeys_max_turns() {
    OPENCODE.finishes_a_task_in_one_branch(None);
    OPENCODE.is_stopped_by_max_turns();
}

#[test]
fn mini_swe_agent_finishes_a_task_and_obeys_max_turns() {
    MINI.finishes_a_task_in_one_branch(Some("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"));
    MINI.is_stopped_by_max_turns();
}

#[test]
fn kimi_code_finishes_a_task_and_obeys_max_turns() {
    KIMI.finishes_a_task_in_one_branch(None);
    KIMI.is_stopped_by_max_turns();
}

#[test]
fn terminus_2_finishes_a_task_and_obeys_max_turns() {
    let (project, model) = (TERMINUS.project(""), typing(STEPS.to_vec()));
    project.run(eval(&model, "")).ok();
    // It asks the model to confirm that the task is complete.
    let trace = project.rows("SELECT stop_condition, turns, reward FROM traces");
    assert_eq!((trace, model.count()), (json!([["agent_completed", 4, 1.0]]), 4));
    assert_eq!(project.value(LEAVES), 1, "{}", outline(&project));
    let requests = model.requests();
    let first = requests[0].prompt();
    assert!(first.contains("Mind the marmot.") && first.contains("it's $HOME's\n-- twin."));
    assert!(requests[3].body.to_string().contains("checked-42"));

    let (project, model) = (TERMINUS.project(""), typing(STEPS.repeat(5)));
    project.run(eval(&model, "--env.agent.max-turns 2")).ok();
    let trace = project.rows("SELECT stop_condition, turns, reward FROM traces");
    assert_eq!((trace, model.count()), (json!([["max_turns", 2, 1.0]]), 2));
}

#[test]
fn codex_takes_tools_and_skills() {
    CODEX.takes_tools_and_skills("mcp__task/double", ("goals", "create_goal"));
}

#[test]
fn claude_code_takes_tools_and_skills() {
    CLAUDE.takes_tools_and_skills("mcp__task__double", ("WebFetch", "WebFetch"));
}

#[test]
fn opencode_takes_tools_and_skills() {
    OPENCODE.takes_tools_and_skills("task_double", ("webfetch", "webfetch"));
}

#[test]
fn kimi_code_takes_tools_and_skills() {
    KIMI.takes_tools_and_skills("mcp__task__double", ("FetchURL", "FetchURL"));
}

#[test]
fn kimi_code_asks_for_no_token_limit_of_its_own() {
    let (project, model) = (KIMI.project(""), scripted(Vec::new()));
    project.run(eval(&model, "")).ok();
    let body = &model.requests()[0].body;
    assert!(body["max_tokens"].is_null() && body["max_completion_tokens"].is_null());
}

#[test]
fn claude_code_stays_one_branch_when_it_reformats_a_calls_arguments() {
    let edit = json!({"file_path": "/app/a.txt", "old_string": "one", "new_string": "two"});
    let read = ("Read".to_owned(), json!({"file_path": "/app/a.txt"}));
    let steps = vec![CLAUDE.shell("cd /app && echo one > a.txt"), read, ("Edit".to_owned(), edit)];
    let (project, model) = (CLAUDE.project(""), scripted(steps));
    project.run(eval(&model, "--env.agent.runtime.workdir /app")).ok();
    assert_eq!(
        project.value(LEAVES),
        1,
        "{}",
        project.rows("SELECT idx, arguments FROM tool_calls")
    );
}
