//! Two runs side by side, or more in a ranked table, as text.

use super::summary::LISTED_GROUPS;
use crate::cli::Context;
use crate::cli::text::{self, Sheet, row};
use crate::report::{
    ANSWERS, Breakdown, CORRECTIONS, ComparedRun, Comparison, Flip, PairBy, PairedDifference,
    Ranking, SIGNIFICANCE,
};
use crate::stats::Estimate;

pub fn pair(context: &Context, comparison: &Comparison) -> Sheet {
    let Comparison { a, b, difference, outcomes, .. } = comparison;
    let mut sheet = Sheet::default();
    let runs = [a, b].map(|run| {
        let (mean, model) = (text::number(run.reward.mean), text::model(run.model.as_deref()));
        row![run.run, mean, text::interval(&run.reward), model, missing_results(run)]
    });
    for (side, run) in ["A", "B"].into_iter().zip(text::table("<><<<", runs).lines()) {
        sheet.add(side, run);
    }
    sheet.gap();
    let estimate = &difference.estimate;
    sheet.add("B - A", text::difference(estimate));
    sheet.add("verdict", verdict(difference));
    sheet.add("regressed", comparison.by.as_ref().map(regressed).unwrap_or_default());
    if let Some(key) = &comparison.scored_differently {
        sheet.add("warning", scored_differently(key));
    }
    let paired = paired(comparison.paired, &comparison.paired_by);
    let correlation = difference.correlation.map(|r| format!("correlation {r:.2}"));
    let only =
        [text::some(a.unmatched, "scored only in A"), text::some(b.unmatched, "scored only in B")];
    sheet.add("paired", text::list([Some(paired), correlation].into_iter().chain(only)));
    let [better, worse, tied] = [outcomes.better, outcomes.worse, outcomes.tied].map(text::count);
    sheet.add("tasks", format!("B is better on {better}, worse on {worse}, tied on {tied}"));
    sheet.gap();
    sheet.add("by", comparison.by.as_ref().map(groups).unwrap_or_default());
    sheet.gap();
    match comparison.config_differences.as_deref() {
        Some([]) => sheet.add("config", "the same in both"),
        differences => sheet.add("config", text::differences(differences.unwrap_or_default())),
    }
    let (drops, gains): (Vec<_>, Vec<_>) =
        comparison.flips.iter().partition(|flip| flip.b < flip.a);
    for (label, listed, total) in
        [("worse", drops, outcomes.worse), ("better", gains, outcomes.better)]
    {
        sheet.gap();
        sheet.add(label, flips(&listed, total));
    }
    sheet.gap();
    if let Some(flip) = comparison.flips.first() {
        sheet.add("next", context.suggest(&["show", text::short_id(&flip.episode_b)]));
    }
    sheet
}

pub fn ranking(context: &Context, ranking: &Ranking) -> String {
    let rows = ranking.ranking.iter().map(|run| {
        let pair = ranking.pairs.iter().find(|it| it.a == ranking.baseline && it.b == run.run);
        let rank =
            1 + ranking.ranking.iter().filter(|other| other.reward.mean > run.reward.mean).count();
        let difference = pair.map(|pair| signed(&pair.difference.estimate)).unwrap_or_default();
        let p = pair.map(|pair| pair.p_holm.map_or(text::NONE.into(), p_value)).unwrap_or_default();
        let (mean, model) = (text::number(run.reward.mean), text::model(run.model.as_deref()));
        row![
            rank,
            run.run,
            model,
            mean,
            text::interval(&run.reward),
            difference,
            p,
            missing_results(run)
        ]
    });
    let against = format!("vs {}", ranking.baseline);
    let head = row!["", "run", "model", "reward", "95% CI", against, "p", ""];
    let table = text::table("><<><>><", [head].into_iter().chain(rows));
    let mut sheet = Sheet::default();
    let left_out = text::some(ranking.unmatched, "not scored in every run");
    sheet.add("paired", text::list([Some(paired(ranking.paired, &ranking.paired_by)), left_out]));
    sheet.add("p", format!("adjusted for all {} pairs by Holm's method", ranking.pairs.len()));
    if let Some(key) = &ranking.scored_differently {
        sheet.add("warning", scored_differently(key));
    }
    if let Some(best) = ranking.ranking.iter().find(|run| run.run != ranking.baseline) {
        sheet.add("next", context.suggest(&["compare", &ranking.baseline, &best.run]));
    }
    format!("{table}\n\n{sheet}")
}

/// `key` is the one by which the graders differ.
pub fn scored_differently(key: &str) -> String {
    if key == "model" {
        return "the runs are scored differently, as each model is its own judge; `replay` them \
                with one `model` in the judge's table"
            .to_owned();
    }
    if key == CORRECTIONS {
        return "the runs are scored differently, as one has corrections that the other lacks; \
                `rollbook replay --all` gives both today's, but a task that a run words or answers \
                otherwise needs its own `correct KEY --run RUN`"
            .to_owned();
    }
    if key == ANSWERS {
        return "the runs are scored differently, as some of their tasks have one key and another \
                answer; run both on the same data"
            .to_owned();
    }
    if key.ends_with(".code") || key.ends_with(".version") {
        return format!(
            "the runs are scored differently, as a grader's code has changed (`{key}`); `replay` \
             the older run"
        );
    }
    format!("the runs are scored differently, by `{key}`; `replay` one as the other is scored")
}

fn paired(tasks: u64, by: &PairBy) -> String {
    format!("{} by {by}", text::counted(tasks, "task"))
}

fn signed(difference: &Estimate) -> String {
    format!("{}{}", text::plus(difference), text::number(difference.mean))
}

fn regressed(breakdown: &Breakdown) -> String {
    let groups = breakdown.groups.iter().filter(|group| group.regressed).map(|group| {
        Some(format!(
            "{} ({})",
            text::group(group.value.as_ref()),
            signed(&group.difference.estimate)
        ))
    });
    match text::list(groups) {
        none if none.is_empty() => {
            format!("no `{}` is clearly lower in B", text::name(&breakdown.column))
        }
        some => some,
    }
}

fn groups(Breakdown { column, groups }: &Breakdown) -> String {
    let rows = groups.iter().take(LISTED_GROUPS).map(|group| {
        let (value, estimate) = (text::group(group.value.as_ref()), &group.difference.estimate);
        let (a, b) = (text::number(group.a), text::number(group.b));
        let p = group.p_holm.map_or(text::NONE.into(), p_value);
        let mark = if group.regressed { "regressed" } else { "" };
        row![
            value,
            text::count(group.paired),
            a,
            b,
            signed(estimate),
            text::interval(estimate),
            p,
            mark
        ]
    });
    let head = row![text::name(column), "tasks", "A", "B", "B - A", "95% CI", "p", ""];
    let table = text::table("<>>>><><", [head].into_iter().chain(rows));
    let more = text::some(groups.len().saturating_sub(LISTED_GROUPS) as u64, "more are in --json");
    let adjusted = format!(
        "p is adjusted for {} by Holm's method",
        text::counted(groups.len() as u64, "group")
    );
    text::join([Some(table), more, Some(adjusted)].into_iter().flatten(), "\n")
}

fn missing_results(run: &ComparedRun) -> String {
    let excluded = (run.excluded > 0).then(|| text::counted(run.excluded, "task") + " excluded");
    text::list([text::some(run.errored, "errored"), text::some(run.pending, "pending"), excluded])
}

fn verdict(difference: &PairedDifference) -> String {
    let Some(p) = difference.p else { return "too few tasks to tell".into() };
    let evidence = format!(
        "(p {}{}, {})",
        if p < 0.001 { "" } else { "= " },
        p_value(p),
        difference.test.name()
    );
    if p < SIGNIFICANCE {
        let direction = if difference.estimate.mean > Some(0.0) { "better" } else { "worse" };
        return format!("B is {direction}  {evidence}");
    }
    match difference.detectable {
        Some(gap) => format!(
            "no clear difference  {evidence}\nthese tasks would reveal one of about {}",
            text::number(gap)
        ),
        None => format!("no clear difference  {evidence}"),
    }
}

fn p_value(p: f64) -> String {
    if p < 0.001 { "< 0.001".into() } else { format!("{p:.3}") }
}

fn flips(listed: &[&Flip], total: u64) -> String {
    if listed.is_empty() {
        return String::new();
    }
    let rows = listed.iter().map(|flip| {
        let (in_a, in_b) = (text::short_id(&flip.episode_a), text::short_id(&flip.episode_b));
        row![text::number(flip.a), text::number(flip.b), in_a, in_b, text::task(&flip.task)]
    });
    let head = row!["A", "B", "episode in A", "episode in B", "task"];
    let more = text::some(total - listed.len() as u64, "more; --flips N lists them");
    text::join([text::table(">><<<", [head].into_iter().chain(rows))].into_iter().chain(more), "\n")
}
