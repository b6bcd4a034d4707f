//! Envs in Python.

use serde_json::json;

use super::scores;
use crate::agents::bash;
use crate::support::{MockModel, Project, Reply, Request};

/// One sum, graded as a number, for the roles `a` and `b`.
fn project(source: &str) -> Project {
    let project = Project::with_sums(1);
    project.write("env.py", format!("import asyncio\n{source}")).write(
        "taskset.toml",
        "data.path = 'sums.jsonl'
         task.prompt = '{{ question }}'
         task.rewards.correct.type = 'numeric'
         defaults.env = { fn = 'env.py:run', roles = ['a', 'b'] }",
    );
    project
}

#[test]
fn scores_from_run_are_carried_and_those_from_finalize_come_out_the_same_on_a_replay() {
    let project = project(
        r#"
async def run(task, agents, more):
    own, made = await asyncio.gather(
        agents.a.run(task), agents["b"].run({**task, "prompt": f"What is {more}?", "answer": 5})
    )
    own.record_metric("heard", len(made.messages))
    own.info["note"] = made.task.prompt

def finalize(task, episode, bonus=1):
    first = episode.by_agent.a[0]
    assert first.info["note"] == "What is 3?"
    if bonus:
        first.record_reward("double", first.reward, weight=bonus)
"#,
    );
    let model = MockModel::start(Request::solved);
    project.run(format!("eval . {} --env.args.more 3", model.flags())).ok();
    let expected = json!([
        ["a", "correct", 1.0],
        ["a", "double", 1.0],
        ["a", "heard", 2.0],
        ["b", "correct", 0.0]
    ]);
    assert_eq!(scores(&project), expected);
    project.run("replay last --env.score.bonus 3").ok();
    assert_eq!(scores(&project), expected);
    assert_eq!(project.rows("SELECT name FROM scores WHERE carried"), json!([["heard"]]));
    assert_eq!(project.value("SELECT reward FROM episodes"), 2.0);
    project.run("replay last --env.score.bonus 0").ok();
    assert_eq!(project.value("SELECT reward FROM episodes"), 0.5);
}

#[test]
fn a_rollout_is_numbered_when_it_is_asked_for_and_not_when_it_is_awaited() {
    let source = |order: &str| {
        format!(
            r#"
async def run(task, agents):
    asked = [agents.a.run(task), agents.a.run(task)]
    for at in {order}:
        (await asked[at]).record_metric("at", at)
    assert {order} == (1, 0), "not yet"
"#
        )
    };
    let project = project(&source("(0, 1)"));
    let model = MockModel::start(|request| Reply::text(request.number.to_string()));
    project.run(format!("eval . {}", model.flags())).exits(3).prints("env.py:run: AssertionError");
    project.write("env.py", source("(1, 0)")).run("resume").ok();
    let replies = "SELECT last_reply, score FROM traces JOIN scores USING (trace_id) WHERE name = 'at' ORDER BY 2";
    assert_eq!((project.rows(replies), model.count()), (json!([["0", 0.0], ["1", 1.0]]), 2));
}

#[test]
fn an_interaction_that_is_left_open_is_scored_and_one_that_an_exception_leaves_fails() {
    let project = project(
        r#"
async def run(task, agents, then):
    left = await agents.a.interaction(task).__aenter__()
    assert (await left.turn()).last_reply == "It is 0."
    left.trace.record_metric("open", 1)
    async with agents.b.interaction(task, mask_prompt=True) as talk:
        assert not (await talk.turn("0 and 0?")).terminated
        assert (await talk.turn([{"role": "user", "content": "1"}])).terminated
        if then == "misuse":
            await talk.turn("more")
    assert talk.trace.stop_condition == "max_turns" and talk.trace.reward == 1
"#,
    );
    let model = MockModel::start(Request::solved);
    let eval = format!("eval . {} --env.b.max-turns 1 --env.args.then", model.flags());
    let traces = |run: &str| {
        project.rows(&format!(
            "SELECT ok, reward, turns FROM traces WHERE run = '{run}' ORDER BY agent"
        ))
    };
    project.run(format!("{eval} stop --name good")).ok();
    assert_eq!(traces("good"), json!([[1, 1.0, 1], [1, 1.0, 1]]));
    assert_eq!(project.value("SELECT agent FROM scores WHERE name = 'open'"), "a");
    project.run(format!("{eval} misuse --name bad")).exits(3).prints("`b` has terminated");
    assert_eq!(traces("bad"), json!([[0, null, 1], [0, null, 1]]));
}

#[test]
fn agents_and_the_env_share_a_provisioned_runtime() {
    let project = project(
        r#"
async def run(task, agents):
    async with agents.a.provision(task) as runtime:
        await runtime.write("log", "env\n")
        await agents.a.run(task, runtime=runtime)
        last = await agents.b.run(task, runtime=runtime)
        last.record_metric("lines", len((await runtime.read("log")).split()))
"#,
    );
    let model =
        MockModel::start(|it| if it.turn() == 0 { bash("echo agent >> log") } else { it.solved() });
    let role = |name| format!("--env.{name}.harness.id bash --env.{name}.runtime.type subprocess");
    project.run(format!("eval . {} {} {}", model.flags(), role("a"), role("b"))).ok();
    assert_eq!(project.value("SELECT score FROM scores WHERE name = 'lines'"), 3.0);
}

#[test]
fn a_halted_run_unwinds_an_env_that_swallows_every_error() {
    let project = project(
        r#"
async def run(task, agents):
    while True:
        try:
            await agents.a.run(task)
        except BaseException:
            pass
"#,
    );
    let model = MockModel::start(Request::solved);
    project
        .run(format!("eval . {} --max-run-tokens 40", model.flags()))
        .exits(3)
        .reports("max_run_tokens");
    assert_eq!((model.count(), project.value("SELECT count(*) FROM attempts")), (3, json!(0)));
}

#[test]
fn complete_decides_what_a_resume_runs() {
    let project = project(
        r#"
async def run(task, agents):
    await agents.a.run(task)

def complete(task, episode):
    return episode[0].last_reply != "draft"
"#,
    );
    let model = MockModel::start(|request| match request.number {
        0 => Reply::text("draft"),
        1 => request.solved(),
        _ => Reply::error(400, "no such luck"),
    });
    project.run(format!("eval . {}", model.flags())).exits(3);
    project.run("resume").ok();
    assert_eq!((project.value("SELECT reward FROM episodes"), model.count()), (json!(1.0), 2));
    let summary = project.run(format!("eval . {} --json", model.flags())).ok().json();
    assert_eq!((&summary["errored"], &summary["owed"]), (&json!(1), &json!(0)));
}

#[test]
fn a_failed_finalize_is_fixed_by_a_replay() {
    let source = "async def run(task, agents): await agents.a.run(task)
def finalize(task, episode): episode[0].record_metric('m', float('nan'))";
    let (project, model) = (project(source), MockModel::start(Request::solved));
    project.run(format!("eval . {}", model.flags())).exits(3).prints("not a score");
    project.write("env.py", source.replace("nan", "2")).run("replay last").ok();
    assert_eq!(scores(&project), json!([["a", "correct", 1.0], ["a", "m", 2.0]]));
    assert_eq!(project.value("SELECT ok FROM episodes"), 1);
}

#[test]
fn mistakes_are_named_before_a_call_is_sent() {
    let model = MockModel::start(Request::solved);
    for (body, flags, code, message) in [
        ("def run(task, agents): pass", "", 2, "`async def run(task, agents)`"),
        ("async def run(task, agents): pass", "--env.roles taskset", 2, "the name is taken"),
        ("async def run(task, agents): pass", "", 3, "the env ran no agent"),
        ("async def run(task, agents): agents.c", "", 3, "`env.roles` has: a, b"),
        ("async def run(task, agents): await agents.a.run('Hi')", "", 3, "`a` cannot run"),
        ("async def run(task, agents): __import__('os')._exit(7)", "", 3, "env.py:run: its Python"),
    ] {
        let outcome = project(body).run(format!("eval . {} {flags}", model.flags()));
        // An episode's error is part of the summary.
        match code {
            3 => outcome.exits(3).prints(message),
            _ => outcome.exits(code).reports(message),
        };
    }
    assert_eq!(model.count(), 0);
    let eval = format!("eval . {} --env.id best-of-n", model.flags());
    project("").run(eval).ok().reports("`env.fn` is ignored");
}
