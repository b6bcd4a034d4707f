//! Python hooks: what they are given, how they fail, and what becomes of their workers.

use rustix::process::Signal;
use serde_json::json;

use crate::support::{MockModel, Outcome, Project, Reply, wait_until};

const REWARD: &str = "rewards.it.fn = 'hooks.py:reward'";
const EVAL: &str = "eval set -m sim/echo";

/// A taskset `set`, whose task `i` has the column `n = i`. `task` holds more keys of `[task]`.
pub fn project(tasks: u32, task: &str, python: &str) -> Project {
    let project = Project::new();
    let rows: String = (0..tasks).map(|n| format!("{}\n", json!({"n": n}))).collect();
    let taskset =
        format!("data.path = 'rows.jsonl'\n[task]\nprompt = 'Say {{{{ n }}}}.'\n{task}\n");
    project.write("set/rows.jsonl", rows).write("set/taskset.toml", taskset);
    project.write("set/hooks.py", python);
    project
}

/// A zombie has ended too.
pub fn wait_for_death(pid: &str) {
    wait_until(&format!("process {pid} ends"), || {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", pid.trim()));
        stat.map_or(true, |stat| stat.contains(") Z "))
    });
}

fn rewards(project: &Project) -> serde_json::Value {
    let sql = "SELECT reward FROM episodes JOIN tasks USING (run, task_key) ORDER BY idx";
    project.rows(sql).as_array().unwrap().iter().map(|row| row[0].clone()).collect()
}

#[test]
fn a_hook_reads_the_task_the_trace_and_the_state() {
    let python = r#"
import sibling

def setup(state):
    state.seen = {"by": ["setup"]}

async def length(trace):
    return len(trace.last_reply)

def reward(task, trace, state, bonus=sibling.BONUS):
    assert (task.n, task["prompt"], task.get("absent")) == (0, "Say 0.", None)
    assert [(m.role, m.content) for m in trace.messages] == [("user", "Say 0."), ("assistant", "Say 0.")]
    assert trace.transcript == "[user]\nSay 0.\n\n[assistant]\nSay 0."
    assert (trace.turns, trace["stop_condition"], trace.tool_calls) == (1, "agent_completed", [])
    assert state.seen.by == ["setup"] and trace.state is state
    return trace.metrics.length + bonus
"#;
    let task = format!("{REWARD}\nmetrics.length.fn = 'hooks.py:length'\nsetup = 'hooks.py:setup'");
    let project = project(1, &task, python);
    project.write("set/sibling.py", "BONUS = 0.5").write("json.py", "raise SystemExit('shadowed')");
    project.run(EVAL).ok();
    assert_eq!(rewards(&project), json!([6.5]));
}

#[test]
fn printing_reading_and_alarms_do_no_harm() {
    let python = r#"
import asyncio, os, signal, sys
print("on import")

def reward():
    print('{"call": 1}')
    os.write(1, b"\xff below Python\n")
    os.system("echo from a child; cat")
    signal.signal(signal.SIGALRM, signal.SIG_IGN)
    return asyncio.run(asyncio.sleep(0, sys.stdin.read() == ""))
"#;
    let outcome = project(3, REWARD, python).run(format!("{EVAL} --json"));
    assert_eq!(outcome.ok().reports("python: from a child").json()["reward"]["mean"], 1.0);
}

#[test]
fn mistakes_are_reported_before_any_model_call() {
    let model = MockModel::start(|_| Reply::text("unused"));
    let refused = |python: &str, flags: &str| -> Outcome {
        let outcome = project(1, REWARD, python).run(format!("eval set {} {flags}", model.flags()));
        outcome.exits(2);
        outcome
    };
    let spec = |spec: &str| refused("", &format!("--env.taskset.task.rewards.it.fn {spec}"));
    refused("def rewards(): ...", "").reports("taskset.toml:4").reports("did you mean `rewards`?");
    refused("def reward(traces): ...", "").reports("parameter `traces`; did you mean `trace`?");
    refused("reward = 3", "").reports("not a function");
    refused("def reward(:", "").reports("SyntaxError").reports("hooks.py\", line 1");
    refused("import not_installed", "").reports("not_installed").reports("--python PATH");
    refused("import os; print('bye'); os._exit(7)", "").reports("code 7, after printing: bye");
    refused("", "--python no-such-python").reports("cannot start `no-such-python`");
    spec("absent.py:f").reports("cannot be read");
    spec("reward").reports("write `file.py:name`");
    assert_eq!(model.count(), 0);
}

#[test]
fn a_bad_call_fails_its_own_episode_and_no_other() {
    let python = r#"
import os, sys

def reward(task):
    if task.n == 0: return 1 / 0
    if task.n == 1: return float("nan")
    if task.n == 2: sys.exit(3)
    if task.n == 3: os.kill(os.getpid(), 9)
    if task.n == 4: return object()
    if task.n == 5: return eval("[" * 150 + "]" * 150)
    return 1
"#;
    let project = project(8, REWARD, python);
    project.run(EVAL).exits(3);
    assert_eq!(rewards(&project), json!([null, null, null, null, null, null, 1.0, 1.0]));
    assert_eq!(project.value("SELECT count(*) FROM episodes WHERE error_type = 'TaskError'"), 6);
    let sql = "SELECT episode_id FROM episodes JOIN tasks USING (run, task_key) WHERE idx = 0";
    let episode = project.value(sql);
    let shown = project.run(format!("show {} --json", episode.as_str().unwrap()));
    shown.ok().prints("ZeroDivisionError").prints("line 5, in reward");
    assert!(!shown.stdout.contains("<rollbook>"));
}

/// No call can end until all have begun.
const BARRIER: &str = r#"
import asyncio, os, time

def arrive(task):
    open(f"arrived-{task.n}", "w").close()

def have_arrived(count):
    return all(os.path.exists(f"arrived-{n}") for n in range(count))
"#;

#[test]
fn blocking_hooks_run_side_by_side() {
    let python = r#"
def reward(task):
    arrive(task)
    while not have_arrived(5):
        time.sleep(0.01)
    return 1
"#;
    let project = project(5, REWARD, &format!("{BARRIER}{python}"));
    assert_eq!(project.run(format!("{EVAL} --json")).ok().json()["ok"], 5);
}

#[test]
fn many_async_calls_wait_in_one_worker() {
    let python = r#"
async def reward(task):
    arrive(task)
    while not have_arrived(50):
        await asyncio.sleep(0.05)
    return os.getpid()
"#;
    let project = project(50, REWARD, &format!("{BARRIER}{python}"));
    project.run(format!("{EVAL} --python-workers 1")).ok();
    assert_eq!(
        project.rows("SELECT count(*), count(DISTINCT reward) FROM episodes"),
        json!([[50, 1]])
    );
}

/// Once four calls share a worker, the first does `harm`. Each has run a command by then.
fn harmed_by(harm: &str) -> Project {
    let python = format!(
        r#"{BARRIER}
async def reward(task, runtime):
    await runtime.run("echo once >> log")
    arrive(task)
    while not have_arrived(4) or (task.n and not os.path.exists("harmed")):
        await asyncio.sleep(0.01)
    if task.n == 0:
        open("harmed", "w").close()
        {harm}
    open(f"arrived-{{task.n + 3}}", "w").close()
    return await runtime.read("log") == "once\n"
"#
    );
    project(4, REWARD, &python)
}

#[test]
fn calls_that_shared_a_crashed_worker_go_on_without_repeating_commands() {
    let project = harmed_by("os._exit(1)");
    project.run(format!("{EVAL} --env.agent.runtime.type subprocess")).exits(3);
    assert_eq!(rewards(&project), json!([null, 1.0, 1.0, 1.0]));
}

#[test]
fn calls_leave_a_worker_whose_event_loop_is_blocked() {
    let project = harmed_by("while not have_arrived(7): time.sleep(0.01)");
    project.run(format!("{EVAL} --env.agent.runtime.type subprocess")).ok();
    assert_eq!(rewards(&project), json!([1.0, 1.0, 1.0, 1.0]));
}

#[test]
fn a_hung_worker_is_replaced() {
    let python = "def reward(task):\n    while task.n == 0: pass\n    return 1";
    let project = project(2, REWARD, python);
    project.run(format!("{EVAL} -c 1 --python-workers 1 --env.agent.timeout.scoring 6")).exits(3);
    assert_eq!(rewards(&project), json!([null, 1.0]));
}

#[test]
fn sync_and_async_hooks_use_the_runtime() {
    let python = r#"
async def setup(runtime):
    await runtime.write("in/bytes", b"\xff\x00")

def reward(runtime):
    assert runtime.read_bytes("in/bytes") == b"\xff\x00"
    done = runtime.run("cat > out; echo $WORD; exit 3", {"WORD": "hi"}, stdin="é")
    assert (done.exit_code, done.ok, done.stdout, runtime.read("out")) == (3, False, "hi\n", "é")
    assert runtime.run(["sleep", 1000], timeout=0.01).timed_out
    try:
        runtime.read("absent")
    except FileNotFoundError:
        return 1
"#;
    let project = project(2, &format!("{REWARD}\nsetup = 'hooks.py:setup'"), python);
    project.run(format!("{EVAL} --env.agent.runtime.type subprocess")).ok();
    assert_eq!(rewards(&project), json!([1.0, 1.0]));
}

#[test]
fn workers_and_their_children_die_with_rollbook() {
    let python = r#"
import os, re, subprocess

def reward():
    child = subprocess.Popen(["sleep", "1000"])
    with open("pids.tmp", "w") as file:
        file.write(f"{os.getpid()} {child.pid} {os.getpgrp()}")
    os.rename("pids.tmp", "pids")
    re.match("(a+)+$", "a" * 100 + "b")
"#;
    for signal in [Signal::KILL, Signal::TERM] {
        let project = project(1, REWARD, python);
        let running = project.spawn(EVAL);
        wait_until("the hook runs", || project.path("pids").exists());
        let _ = running.signal(signal);
        // The third leads a group of their own, which a terminal's Ctrl-C does not reach.
        for pid in project.read("pids").split(' ') {
            wait_for_death(pid);
        }
    }
}

fn generated(data: &str, python: &str) -> Project {
    let project = Project::new();
    let task = "[task]\nprompt = '{{ n }}'\nanswer = '{{ n }}'\nrewards.it.type = 'exact'";
    project.write("set/taskset.toml", format!("[data]\nfn = 'tasks.py:load'\n{data}\n{task}"));
    project.write("set/tasks.py", python);
    project
}

#[test]
fn an_infinite_generator_gives_as_many_tasks_as_are_asked_for() {
    let python = "def load(n):\n    row = {'n': n}\n    while True:\n        yield row\n        row['n'] += 1";
    let project = generated("infinite = true\nargs.n = 5", python);
    project.run(EVAL).exits(2).reports("-n");
    project.run(format!("{EVAL} -n 3")).ok();
    project.run("resume -n 600").ok();
    let sql = "SELECT count(DISTINCT prompt), min(prompt + 0), max(prompt + 0) FROM tasks";
    assert_eq!(project.rows(sql), json!([[600, 5, 604]]));
    std::fs::remove_file(project.path("set/tasks.py")).unwrap();
    assert_eq!(project.run("resume -r 2 --json").ok().json()["ok"], 1200);
}

#[test]
fn a_generator_may_be_a_list_or_async_and_its_errors_say_where() {
    let run = |python: &str, flags: &str| generated("", python).run(format!("{EVAL} {flags}"));
    assert_eq!(run("def load(): return [{'n': 1}, {'n': 2}]", "--json").ok().json()["ok"], 2);
    assert_eq!(run("async def load(): yield {'n': 1}", "--json").ok().json()["ok"], 1);
    let failing = "def load():\n    yield {'n': 1}\n    raise KeyError('late')";
    run(failing, "-n 1").ok();
    run(failing, "").exits(2).reports("KeyError: 'late'").reports("line 3, in load");
    run("def load(): return [{'n': 1}, 'two']", "").exits(2).reports("row 2: a row must be a dict");
    run("def load(): ...", "").exits(2).reports("yield dicts");
}
