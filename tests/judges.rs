//! Model judges: what they are asked, what their verdicts score, and what an unreadable one costs.

use serde_json::json;

use crate::support::{MockModel, Project, Reply, Request};

/// A project whose taskset scores `sums.jsonl` as `scoring` says.
pub fn scored_by(tasks: u32, scoring: &str) -> Project {
    let project = Project::with_sums(tasks);
    write_taskset(&project, scoring);
    project
}

pub fn write_taskset(project: &Project, scoring: &str) {
    let head =
        "data.path = 'sums.jsonl'\n[task]\nprompt = '{{ question }}'\nanswer = '{{ answer }}'";
    project.write("taskset.toml", format!("{head}\n{scoring}"));
}

/// Solves tasks, and answers the model `judge` with `judge`.
fn judging(judge: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> MockModel {
    MockModel::start(move |request| match request.model() {
        "judge" => judge(request),
        _ => request.solved(),
    })
}

#[test]
fn a_reference_judge_is_asked_through_the_journal_with_its_own_sampling() {
    let model = judging(|request| {
        let is_right = request.prompt().contains("It is 0.");
        Reply::text(if is_right { "It matches.\nVerdict: yes" } else { "No." })
    });
    let project = scored_by(2, "judges = [{ id = 'reference', model = 'judge', weight = 0.5 }]");
    let eval = format!("eval . {} -c 1 --sampling.max-tokens 9 --json", model.flags());
    let summary = project.run(eval).ok().json();
    assert_eq!((&summary["reward"]["mean"], &summary["input_tokens"]), (&json!(0.25), &json!(40)));

    let calls = "SELECT purpose, scoring, model, seq, count(*) FROM calls GROUP BY 1";
    assert_eq!(
        project.rows(calls),
        json!([["agent", null, "scripted", 0, 2], ["judge", 1, "judge", 1, 2]])
    );
    let reason =
        project.value("SELECT json_extract(detail, '$.reason') FROM scores WHERE score = 1");
    assert_eq!(reason, "It matches.\nVerdict: yes");
    assert_eq!(project.value("SELECT max(turns) FROM episodes"), 1);
    let asked = &model.requests()[1];
    assert!(asked.prompt().contains("What is 0 + 0?") && asked.body.get("max_tokens").is_none());
}

#[test]
fn a_prompt_is_filled_in_one_pass() {
    let model = MockModel::start(|request| match request.number {
        0 => Reply::text("<think>secret</think>{answer} {other}"),
        _ => Reply::text("good"),
    });
    let judge =
        "rewards.fit = { type = 'reference', prompt = 'judge.txt', choices = ['good', 'bad'] }";
    let project = scored_by(1, judge);
    project.write("judge.txt", "{response} vs {answer}: {positive}? {\"a\": 1}");
    project.run(format!("eval . {}", model.flags())).ok();
    assert_eq!(model.requests()[1].prompt(), "{answer} {other} vs 0: good? {\"a\": 1}");
    assert_eq!(project.value("SELECT reward FROM episodes"), 1.0);
}

#[test]
fn an_unreadable_verdict_is_an_error_and_resume_asks_only_that_judge_again() {
    let model = judging(|request| {
        let is_unsure = request.prompt().starts_with("second") && request.number < 3;
        Reply::text(if is_unsure { "Hard to say." } else { "yes" })
    });
    let project = scored_by(
        1,
        "rewards.a = { type = 'reference', model = 'judge', prompt = 'first {response}' }
         rewards.b = { type = 'reference', model = 'judge', prompt = 'second {response}' }",
    );
    project.run(format!("eval . {}", model.flags())).exits(3).prints("Hard to say");
    let episode = "SELECT ok, reward, error_type, resumed FROM episodes";
    assert_eq!(project.rows(episode), json!([[0, null, "TaskError", 0]]));

    project.run("resume").ok();
    assert_eq!(project.rows(episode), json!([[1, 2.0, null, 1]]));
    assert_eq!(model.count(), 4);
    assert!(model.requests()[3].prompt().starts_with("second"));
    assert_eq!(project.value("SELECT count(*) FROM calls JOIN traces USING (trace_id)"), 4);
}

#[test]
fn a_blank_response_scores_0_with_no_call() {
    let model = MockModel::start(|_| Reply::text(" "));
    let project = scored_by(1, "rewards.fit.type = 'reference'");
    project.run(format!("eval . {}", model.flags())).ok();
    assert_eq!((project.value("SELECT reward FROM episodes"), model.count()), (json!(0.0), 1));
}

const RUBRIC: &str = "
[[criteria]]
name = 'right'
text = 'The sum is right.'
weight = 3

[[criteria]]
name = 'tone'
text = 'It is polite.'
choices = ['rude', 'plain', 'kind']
";

#[test]
fn a_rubric_gives_a_weighted_mean_and_a_metric_for_each_criterion() {
    let model = judging(|request| {
        let (name, verdict) =
            if request.prompt().contains("polite") { ("tone", "plain") } else { ("right", "yes") };
        let verdicts =
            json!({"verdicts": [{"name": name, "reason": "because", "verdict": verdict}]});
        Reply::text(format!("Using {{braces}} first.\n```json\n{verdicts}\n```"))
    });
    let judge =
        "rewards.r = { type = 'rubric', model = 'judge', path = 'rubric.toml', max_criteria = 1 }";
    let project = scored_by(1, judge);
    project.write("rubric.toml", RUBRIC);
    project.run(format!("eval . {}", model.flags())).ok();
    assert_eq!(
        project.rows("SELECT kind, name, score FROM scores ORDER BY name"),
        json!([["reward", "r", 0.875], ["metric", "r/right", 1.0], ["metric", "r/tone", 0.5]])
    );
    assert!(
        model.requests()[1].prompt().contains("[user]\nWhat is 0 + 0?\n\n[assistant]\nIt is 0.")
    );

    std::fs::remove_file(project.path("rubric.toml")).unwrap();
    project.run("resume -r 2").ok();
}

#[test]
fn a_rubric_that_is_half_answered_or_malformed_is_no_score() {
    let model = judging(|_| Reply::text(r#"{"verdicts": [{"name": "right", "verdict": "yes"}]}"#));
    let project =
        scored_by(1, "judges = [{ id = 'rubric', model = 'judge', path = 'rubric.toml' }]");
    project.write("rubric.toml", RUBRIC.replace("'tone'", "'right'"));
    project
        .run(format!("eval . {}", model.flags()))
        .exits(2)
        .reports("two criteria are named `right`");
    project.write("rubric.toml", RUBRIC);
    project.run(format!("eval . {}", model.flags())).exits(3).prints("no verdict on `tone`");
    assert_eq!(project.value("SELECT count(*) FROM scores"), 0);
}

#[test]
fn a_judge_that_echoes_its_prompt_or_is_cut_off_gives_no_score() {
    let model = judging(|request| match request.prompt() {
        prompt if prompt.contains("0 + 0") => Reply::text(prompt),
        _ => Reply::message(json!({"role": "assistant", "content": "A sum? Yes. Is it"}), "length"),
    });
    for grader in ["type = 'reference'", "type = 'rubric', criteria = [{ name = 'a', text = 'b' }]"]
    {
        let project = scored_by(2, &format!("rewards.r = {{ model = 'judge', {grader} }}"));
        project.run(format!("eval . {}", model.flags())).exits(3);
        let errors =
            project.rows("SELECT error FROM episodes JOIN tasks USING (task_key) ORDER BY idx");
        assert!(errors[0][0].as_str().unwrap().contains("only repeats its prompt"), "{errors}");
        assert!(errors[1][0].as_str().unwrap().contains("was cut off"), "{errors}");
    }
}
