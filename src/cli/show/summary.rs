//! A run's summary as text: the few lines at the end of a run, and the fuller form of `show`.

use indexmap::IndexMap;

use super::{corrections, labels};
use crate::cli::Context;
use crate::cli::text::{self, Sheet, row};
use crate::report::{Groups, RoleSummary, RunCorrections, ScoreSummary, Summary};
use crate::review::Checks;
use crate::stats::{Estimate, Percentiles, TOLERANCE};
use crate::store::Status;
use crate::types::{ScoreKind, Usage, stop};

/// Fewer equal rewards than this are no surprise.
const SUSPICIOUS_EQUAL_REWARDS: u64 = 5;
const MESSAGE_WIDTH: usize = 200;
/// How many error types, stop conditions or groups are listed. `--json` has them all.
const LISTED: usize = 8;
pub(super) const LISTED_GROUPS: usize = 100;

pub fn closing(context: &Context, summary: &Summary) -> Sheet {
    let mut sheet = heading(summary);
    let Summary { figures, .. } = summary;
    if let Some(most) = figures.passes.last().filter(|most| most.k > 1 && most.any.tasks > 0) {
        let (k, any, all) = (most.k, text::number(most.any.mean), text::number(most.all.mean));
        let over = (most.tasks_left_out > 0).then(|| format!("over {}", tasks(&most.any)));
        sheet.add("passes", text::list([Some(format!("pass@{k} {any}, pass^{k} {all}")), over]));
    }
    sheet.add("truncated", truncation(summary));
    sheet.add("refused", refusals(&figures.traces.stop_conditions));
    sheet.add("errors", errors(summary, 1));
    sheet.add("tokens", tokens(summary));
    add_shares(&mut sheet, figures.spend.shares.agents, figures.spend.shares.judges);
    sheet.gap();
    sheet.add("warning", warning(summary));
    let show = || context.suggest(&["show", &summary.run]);
    sheet.add("next", resume(context, summary).unwrap_or_else(show));
    sheet
}

pub fn full(
    context: &Context,
    summary: &Summary,
    corrections: &RunCorrections,
    checks: &Checks,
    groups: Option<&Groups>,
) -> Sheet {
    let mut sheet = heading(summary);
    sheet.gap();
    corrections::add_run(&mut sheet, context, &summary.run, corrections);
    labels::add_checks(&mut sheet, context, &summary.run, checks);
    let Summary { figures, .. } = summary;
    let mut paragraph = |label, text: String| {
        sheet.gap();
        sheet.add(label, text);
    };
    paragraph("by", groups.map(by_group).unwrap_or_default());
    paragraph("passes", passes(summary));
    paragraph("scores", scores(summary));
    paragraph("roles", roles(&figures.traces.roles));
    paragraph("scorings", scorings(summary));
    paragraph("truncated", truncation(summary));
    sheet.add("stopped", by_count(&figures.traces.stop_conditions));
    sheet.add("errors", errors(summary, LISTED));
    sheet.add("tokens", tokens(summary));
    add_shares(&mut sheet, figures.spend.shares.agents, figures.spend.shares.judges);
    sheet.add("calls", calls(summary));
    sheet.add("latency", percentiles(figures.spend.latency_ms, text::millis));
    let length = percentiles(figures.spend.output_tokens_per_call, |tokens| format!("{tokens:.0}"));
    sheet.add("tokens out", length);
    sheet.gap();
    sheet.add("look at", examples(summary));
    sheet.gap();
    sheet.add("warning", warning(summary));
    let errors = figures.errors.iter().map(|error| &error.episode_id);
    let mut episodes = errors.chain(figures.failed_examples.iter().map(|task| &task.episode_id));
    let show = episodes.next().map(|id| context.suggest(&["show", text::short_id(id)]));
    sheet.add("next", text::join(resume(context, summary).into_iter().chain(show), "\n"));
    sheet
}

fn heading(summary: &Summary) -> Sheet {
    let mut sheet = Sheet::default();
    let status = summary.status.as_str();
    let scoring = match (summary.scoring, summary.current_scoring) {
        (shown, current) if shown != current => {
            Some(format!("scoring {shown}; {current} is current"))
        }
        (shown, _) => (summary.figures.scorings.len() > 1).then(|| format!("scoring {shown}")),
    };
    sheet.add("run", format!("{}  ({})", summary.run, text::list([Some(status.into()), scoring])));
    sheet.add("model", text::model(summary.model.as_deref()));
    sheet.add("taskset", format!("{}, {}", text::name(&summary.taskset), size(summary)));
    sheet.add("", corrections::counts(summary));
    if !summary.source.is_eval() {
        sheet.add("imported", format!("from {}", text::name(summary.source.as_str())));
    }
    sheet.add("step", summary.step.map(|step| step.to_string()).unwrap_or_default());
    sheet.add("tags", text::list(summary.tags.iter().map(|tag| Some(text::name(tag)))));
    sheet.gap();
    sheet.add("scored", scored(summary));
    let reward = &summary.figures.reward;
    sheet.add("reward", text::estimate(&reward.estimate));
    if summary.errored > 0
        && let Some(mean) = reward.mean_errors_as_zero
    {
        sheet.add("", format!("{}  with errors as 0", text::number(mean)));
    }
    sheet
}

fn size(summary: &Summary) -> String {
    let (tasks, rollouts) = (text::counted(summary.tasks, "task"), u64::from(summary.rollouts));
    match summary.planned {
        planned if planned == summary.tasks => tasks,
        planned if planned == summary.tasks * rollouts => format!("{tasks} x {rollouts} rollouts"),
        _ => format!("{tasks} x up to {rollouts} rollouts"),
    }
}

fn scored(summary: &Summary) -> String {
    let Summary { planned, ok, errored, .. } = *summary;
    let scored = summary.figures.scored;
    text::list([
        Some(format!("{} of {}", text::count(scored), text::counted(planned, "episode"))),
        text::some(ok.saturating_sub(scored), "without a reward"),
        text::some(errored, "errored"),
        text::some(planned.saturating_sub(ok + errored), "not run yet"),
    ])
}

fn tasks(estimate: &Estimate) -> String {
    text::counted(estimate.tasks, "task")
}

fn truncation(summary: &Summary) -> String {
    match (summary.figures.truncation_rate, summary.figures.traces.truncated) {
        (None, _) => String::new(),
        (Some(rate), 0) => text::percent(rate),
        (Some(rate), count) => {
            format!("{}  ({} cut short)", text::percent(rate), text::counted(count, "episode"))
        }
    }
}

/// The stops that are scored like any answer, though the model gave none.
fn refusals(conditions: &IndexMap<String, u64>) -> String {
    let mut declined = conditions.clone();
    declined.retain(|name, _| [stop::REFUSAL, stop::CONTENT_FILTER].contains(&name.as_str()));
    by_count(&declined)
}

/// The `limit` commonest types of error, each with an example.
fn errors(summary: &Summary, limit: usize) -> String {
    let errors = &summary.figures.errors;
    let lines = errors.iter().take(limit).map(|error| {
        let (kind, example) = (text::name(&error.kind), text::brief(&error.example, MESSAGE_WIDTH));
        format!("{} x {kind}: {example}", text::count(error.count))
    });
    let others = errors.iter().skip(limit).map(|error| error.count).sum();
    text::join(lines.chain(text::some(others, "of other types")), "\n")
}

fn tokens(summary: &Summary) -> String {
    let spend = &summary.figures.spend;
    let cost = spend.usage.cost.map(|cost| match spend.unpriced_calls {
        0 => text::dollars(cost),
        calls => format!("{} and {}", text::dollars(cost), text::counted(calls, "unpriced call")),
    });
    text::list([text::tokens(&spend.usage), cost])
}

/// What agents and judges used, a line for each. Without judges, the total says it all.
pub(super) fn add_shares(sheet: &mut Sheet, agents: Usage, judges: Option<Usage>) {
    let Some(judges) = judges else { return };
    for (label, usage) in [("  agent", agents), ("  judge", judges)] {
        sheet.add(label, text::list([text::tokens(&usage), usage.cost.map(text::dollars)]));
    }
}

fn passes(summary: &Summary) -> String {
    let figures = &summary.figures;
    let threshold = figures.pass_threshold;
    if figures.scored == 0 {
        return String::new();
    }
    let passed = text::count(figures.passed);
    let total =
        format!("{passed} of {} reach {threshold}", text::counted(figures.scored, "episode"));
    if figures.passes.len() == 1 {
        return total;
    }
    let rows = figures.passes.iter().map(|passes| {
        let left_out = match passes.tasks_left_out {
            0 => String::new(),
            tasks => format!("without {} with too few rewards", text::counted(tasks, "task")),
        };
        let (any, all) = (&passes.any, &passes.all);
        let (at, hat) = (text::number(any.mean), text::number(all.mean));
        row![passes.k, at, text::interval(any), hat, text::interval(all), left_out]
    });
    let head = row!["k", "pass@k", "95% CI", "pass^k", "95% CI", ""];
    format!("{total}\n{}", text::table(">><><<", [head].into_iter().chain(rows)))
}

fn scores(summary: &Summary) -> String {
    let traces = &summary.figures.traces;
    let line = |name: String, score: &ScoreSummary, traces: u64| {
        let partial = (score.values < traces).then(|| {
            format!("on {} of {}", text::count(score.values), text::counted(traces, "trace"))
        });
        let carried = text::some(score.carried, "carried over");
        let verdicts = Some(by_count(&score.verdicts))
            .filter(|it| !it.is_empty() && score.kind == ScoreKind::Metric);
        let about = text::list([Some(score.kind.as_str().into()), partial, verdicts, carried]);
        row![name, text::number(score.estimate.mean), text::interval(&score.estimate), about]
    };
    let of_roles = traces.roles.iter().flat_map(|(role, summary)| {
        summary.scores.iter().map(move |(name, score)| (role, name, score, summary.traces))
    });
    let rows = of_roles.map(|(role, name, score, count)| match traces.roles.len() {
        1 => line(text::name(name), score, count),
        _ => line(format!("{}: {}", text::name(role), text::name(name)), score, count),
    });
    text::table("<><<", rows)
}

fn roles(roles: &IndexMap<String, RoleSummary>) -> String {
    let rows = roles.iter().map(|(name, role)| {
        let (reward, turns) = (text::number(role.reward.mean), format!("{:.1}", role.mean_turns));
        let (model, traces) = (text::model(role.model.as_deref()), text::count(role.traces));
        let trainable = if role.trainable { "" } else { "not trainable" };
        row![
            text::name(name),
            reward,
            text::interval(&role.reward),
            traces,
            turns,
            model,
            trainable
        ]
    });
    let head = row!["role", "reward", "95% CI", "traces", "turns", "model", ""];
    if roles.len() < 2 {
        String::new()
    } else {
        text::table("<><>><<", [head].into_iter().chain(rows))
    }
}

fn scorings(summary: &Summary) -> String {
    let scorings = &summary.figures.scorings;
    let rows = scorings.iter().map(|scoring| {
        let current = if scoring.number == summary.current_scoring { "current" } else { "" };
        row![scoring.number, text::number(scoring.mean), text::time(scoring.created_at), current]
    });
    if scorings.len() < 2 { String::new() } else { text::table(">><<", rows) }
}

fn by_group(groups: &Groups) -> String {
    let rows = groups.groups.iter().take(LISTED_GROUPS).map(|group| {
        let value = text::group(group.value.as_ref());
        let (reward, errored) = (&group.reward.estimate, text::some(group.errored, "errored"));
        let (mean, tasks) = (text::number(reward.mean), text::count(group.tasks));
        let scored = (reward.tasks < group.tasks)
            .then(|| format!("{} scored", text::counted(reward.tasks, "task")));
        row![value, tasks, mean, text::interval(reward), text::list([scored, errored])]
    });
    let head = row![text::name(&groups.column), "tasks", "reward", "95% CI", ""];
    let table = text::table("<>><<", [head].into_iter().chain(rows));
    let more =
        text::some(groups.groups.len().saturating_sub(LISTED_GROUPS) as u64, "more are in --json");
    let evenly = match groups.macro_mean {
        Some(mean) if groups.groups.len() > 1 => {
            Some(format!("{} with every group weighing the same", text::number(mean)))
        }
        _ => None,
    };
    text::join([Some(table), more, evenly].into_iter().flatten(), "\n")
}

fn by_count(conditions: &IndexMap<String, u64>) -> String {
    let listed =
        conditions.iter().take(LISTED).map(|(name, &count)| text::some(count, &text::name(name)));
    text::list(listed.chain([text::some(conditions.values().skip(LISTED).sum(), "otherwise")]))
}

fn calls(summary: &Summary) -> String {
    let spend = &summary.figures.spend;
    let all = (spend.calls > 0).then(|| text::count(spend.calls));
    let counts = text::list([all, text::some(spend.failed_calls, "of them failed")]);
    match &spend.last_call_error {
        Some(error) if summary.pending > summary.errored => {
            format!("{counts}\nthe last: {}", text::brief(error, MESSAGE_WIDTH))
        }
        _ => counts,
    }
}

fn percentiles(of: Option<Percentiles>, show: fn(f64) -> String) -> String {
    let Some(Percentiles { p50, p90, p99, max }) = of else { return String::new() };
    format!("median {}, p90 {}, p99 {}, max {}", show(p50), show(p90), show(p99), show(max))
}

fn examples(summary: &Summary) -> String {
    let errors = summary.figures.errors.iter().take(LISTED);
    let errors = errors
        .map(|error| row![text::short_id(&error.episode_id), "error", text::name(&error.kind)]);
    let failed = summary.figures.failed_examples.iter().map(|failed| {
        row![
            text::short_id(&failed.episode_id),
            text::beside(failed.reward, summary.figures.pass_threshold),
            text::task(&failed.task)
        ]
    });
    text::table("<><", errors.chain(failed))
}

fn warning(summary: &Summary) -> String {
    let figures = &summary.figures;
    match (figures.reward.min, figures.reward.max) {
        (Some(min), Some(max))
            if max - min < TOLERANCE && figures.scored >= SUSPICIOUS_EQUAL_REWARDS =>
        {
            format!(
                "every episode scored {min}; read one to check that the grader fits the replies\n\
                 `rollbook replay` scores them with another, and asks the model for no new ones"
            )
        }
        _ => String::new(),
    }
}

fn resume(context: &Context, summary: &Summary) -> Option<String> {
    if let Some(count) = summary.shards {
        let missing = text::counted(summary.missing_shards.len() as u64, "shard");
        return Some(format!("{}  ({missing} missing)", context.suggest_merge(count)));
    }
    let can_resume = summary.status == Status::Incomplete && summary.source.is_eval();
    can_resume.then(|| context.suggest(&["resume", &summary.run]))
}
