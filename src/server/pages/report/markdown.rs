//! A report as Markdown, for a pull request.

use serde_json::Value;

use super::blocks::{Blocks, code, code_of};
use super::text;
use crate::config::Difference;
use crate::report::{
    Comparison, Curve, Document, Example, Exhibit, Line, MARK_MEANING, Part, Ranking, Regression,
    RunPart, Setting, Standing, SuiteTable,
};
use crate::review::{self, Checks};
use crate::server::figure::{Excerpt, Figure};
use crate::server::pages::chart::{self, Scale};
use crate::server::pages::histogram::histogram;
use crate::server::pages::{curves, plot, suite};
use crate::stats::Estimate;
use crate::store::{Reader, StoreError};
use crate::types::{self, Content, Message};

/// GitHub refuses a comment of over 65,536 characters. Transcripts get what the figures leave.
const MAX_BYTES: usize = 60_000;
const SPARKS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const SPARKLINE_WIDTH: usize = 24;

pub fn markdown(reader: &Reader, document: &Document) -> Result<String, StoreError> {
    let (mut blocks, mut exhibits) = (Blocks::default(), Vec::new());
    blocks.add(format!("# Report on {}", code(&document.title)));
    for part in &document.parts {
        match part {
            Part::Run(part) => blocks.run(part, &review::check(reader, &part.run)?),
            Part::Pair(comparison) => blocks.pair(comparison),
            Part::Ranking(ranking) => blocks.ranking(ranking),
            Part::Curve(curve) => blocks.curve(curve),
            Part::Suite(table, curves) => blocks.suite(table, curves),
            Part::Settings(settings) => blocks.settings(settings),
            Part::Transcripts(more) => exhibits.extend(more),
            Part::Notice(notice) => blocks.warn(notice),
        }
    }
    let mut whole = blocks.text();
    let mut heading = "\n## Transcripts\n";
    for exhibit in exhibits {
        let text = Blocks::exhibit(exhibit).text();
        if whole.len() + text.len() < MAX_BYTES {
            whole.extend([std::mem::take(&mut heading), "\n", &text]);
        }
    }
    Ok(document.folders.hide(&whole))
}

impl Blocks {
    fn run(&mut self, part: &RunPart, checks: &Checks) {
        let RunPart { summary, rewards, by, settings, .. } = part;
        let (figures, reward) = (&summary.figures, &summary.figures.reward);
        self.add(format!(
            "## Run {}\n\n{} on {}, {} × {}.",
            code(&summary.run),
            model(&summary.model, summary.simulated),
            code(&summary.taskset),
            summary.tasks.counted("task"),
            summary.rollouts.counted("rollout"),
        ));
        for notice in [text::unfinished(summary), text::corrections(part)].into_iter().flatten() {
            self.warn(&notice);
        }
        let row = |name: &str, value: String| [name.to_owned(), value];
        let mut rows =
            vec![row("**Mean reward** (95% interval)", format!("**{}**", mean(&reward.estimate)))];
        rows.push(row(
            "Scored",
            format!("{} of {}", figures.scored.whole(), summary.planned.whole()),
        ));
        if summary.errored > 0 {
            rows.push(row("With errors as 0", reward.mean_errors_as_zero.decimal()));
        }
        for error in figures.errors.iter().take(12) {
            rows.push([format!("Error {}", code(&error.kind)), error.count.whole()]);
        }
        rows.push(row("Truncated", figures.traces.truncated.whole()));
        for passes in figures.passes.iter().filter(|_| summary.rollouts > 1) {
            rows.push([format!("pass@{}", passes.k), mean(&passes.any)]);
        }
        for (name, score) in figures.traces.scores.iter().take(20) {
            rows.push([format!("Score {}", code(name)), mean(&score.estimate)]);
        }
        let usage = figures.spend.usage;
        rows.push(row(
            "Tokens in, out",
            format!("{}, {}", usage.input_tokens.whole(), usage.output_tokens.whole()),
        ));
        rows.push(row("Cost", usage.cost.cost(figures.spend.unpriced_calls)));
        self.table(["Figure", "Value"], rows);
        self.labels(checks);

        let bars = histogram(rewards.clone(), figures.pass_threshold);
        let bars = bars.into_iter().filter(|bar| bar.count > 0);
        let bar = |count: usize| "█".repeat((20 * count).div_ceil(rewards.len()));
        self.table(
            ["Reward", "Episodes", "Share"],
            bars.map(|it| [it.span, it.count.whole(), bar(it.count)]),
        );
        if let Some(by) = by {
            let rows = by.groups.iter().take(text::MAX_GROUPS).map(|it| {
                [
                    group(it.value.as_ref()),
                    it.reward.estimate.tasks.whole(),
                    mean(&it.reward.estimate),
                ]
            });
            self.table([&code(&by.column), "Tasks", "Mean reward"], rows);
            self.add(text::groups_left_out(text::MAX_GROUPS, by.groups.len()));
        }
        if !settings.is_empty() {
            let rows = settings.iter().take(text::MAX_SETTINGS);
            self.fold("Settings", |blocks| {
                blocks.table(
                    ["Setting", "Value"],
                    rows.map(|(key, it)| [code(key), setting(Some(it))]),
                );
            });
        }
    }

    fn labels(&mut self, checks: &Checks) {
        let rows = checks.iter().take(20).map(|(name, check)| {
            let (corrected, agreement) = (check.corrected, check.agreement);
            let (value, ci95) = (corrected.map(|it| it.mean), corrected.and_then(|it| it.ci95));
            [
                code(name),
                format!("{} ({} sampled)", check.count.whole(), check.sampled.whole()),
                agreement.agreement.decimal(),
                agreement.kappa.decimal(),
                mean(&Estimate { mean: value, ci95, ..Estimate::default() }),
            ]
        });
        self.table(["Labels of", "Episodes", "Agreement", "Kappa", "Corrected mean"], rows);
    }

    fn pair(&mut self, comparison: &Comparison) {
        let Comparison { a, b, difference, outcomes, .. } = comparison;
        self.add(format!("## {} against {}", code(&b.run), code(&a.run)));
        self.add(format!(
            "**{}.** B minus A is {}, with p = {} by {}. Of {}, B is better on {} and worse on {}.",
            chart::verdict(difference).1,
            signed(&difference.estimate),
            difference.p.decimal(),
            difference.test.name(),
            comparison.paired.counted("paired task"),
            outcomes.better.whole(),
            outcomes.worse.whole(),
        ));
        if comparison.scored_differently.is_some() {
            self.warn(text::SCORED_DIFFERENTLY);
        }
        let rows = [("A", a), ("B", b)].map(|(side, run)| {
            let counts = [
                (run.unmatched, "tasks left out"),
                (run.excluded, "excluded"),
                (run.errored, "errored"),
                (run.pending, "pending"),
            ];
            let counts = counts.iter().filter(|(count, _)| *count > 0);
            let missing =
                Vec::from_iter(counts.map(|(count, what)| format!("{} {what}", count.whole())));
            let name = format!("{side}: {}", code(&run.run));
            [name, model(&run.model, run.simulated), mean(&run.reward), missing.join(", ")]
        });
        self.table(["Run", "Model", "Mean reward (95% interval)", "Missing"], rows);
        if let Some(by) = &comparison.by {
            let rows = text::listed_groups(by).into_iter().map(|it| {
                let name =
                    group(it.value.as_ref()) + if it.regressed { " **regressed**" } else { "" };
                let difference = signed(&it.difference.estimate);
                [
                    name,
                    it.paired.whole(),
                    it.a.decimal(),
                    it.b.decimal(),
                    difference,
                    it.p_holm.decimal(),
                ]
            });
            self.table([&code(&by.column), "Paired", "A", "B", "B minus A", "Adjusted p"], rows);
            self.add(text::groups_left_out(text::MAX_GROUPS, by.groups.len()));
        }
        let differences = comparison.config_differences.iter().flatten().take(text::MAX_SETTINGS);
        let row = |Difference { key, a, b }: &Difference| {
            [code(key), setting(a.as_ref()), setting(b.as_ref())]
        };
        self.table(["Setting that differs", "A", "B"], differences.map(row));
        let flips = comparison.flips.iter().map(|flip| {
            let task = flip.task.prompt.as_ref().unwrap_or(&flip.task.task_key);
            [code(task), flip.a.short(), flip.b.short()]
        });
        self.table(["Task that changed most", "A", "B"], flips);
    }

    fn ranking(&mut self, ranking: &Ranking) {
        self.add("## Ranking");
        if ranking.scored_differently.is_some() {
            self.warn(text::SCORED_DIFFERENTLY);
        }
        let rows = ranking.ranking.iter().map(|run| {
            let pair = text::against_baseline(ranking, &run.run);
            let difference = pair.map(|pair| signed(&pair.difference.estimate)).unwrap_or_default();
            let p = pair.map(|pair| pair.p_holm.decimal()).unwrap_or_default();
            let name = code(&run.run) + if run.pending > 0 { " (unfinished)" } else { "" };
            [name, model(&run.model, run.simulated), mean(&run.reward), difference, p]
        });
        let against = format!("Against {}", code(&ranking.baseline));
        self.table(["Run", "Model", "Mean reward (95% interval)", &against, "Adjusted p"], rows);
        self.add(text::ranking_note(ranking));
    }

    fn curve(&mut self, curve: &Curve) {
        self.trend(curve, text::MAX_GROUPS);
        let steps = curve.series.steps.iter().zip(&curve.overall.points).zip(&curve.unfinished);
        if steps.len() <= text::MAX_STEPS {
            let rows = steps.map(|((step, point), &is_unfinished)| {
                let name = code(&step.run) + if is_unfinished { " (unfinished)" } else { "" };
                [step.step.to_string(), name, mean(point)]
            });
            self.table(["Step", "Run", "Mean reward (95% interval)"], rows);
        }
    }

    /// The overall line, and those of the first few groups.
    fn trend(&mut self, curve: &Curve, most_groups: usize) {
        let (series, groups) = (&curve.series, curve.groups());
        let [first, last] = [0, series.steps.len() - 1].map(|at| series.steps[at].step);
        self.add(format!("## {} over steps {first} to {last}", code(&series.name)));
        self.add(format!("On {}, from {}.", code(&series.taskset), series.joined_by.reason()));
        for warning in curves::warnings(curve, code) {
            self.warn(&warning);
        }
        let scale = plot::scale_of(groups.iter().map(|&(_, line)| line).chain([&curve.overall]));
        let mut rows = vec![trend_row("All tasks".to_owned(), &curve.overall, scale)];
        for &((field, value), line) in groups.iter().take(most_groups) {
            rows.push(trend_row(format!("{} {}", code(field), group(value)), line, scale));
        }
        self.table(["Tasks", "First", "Mean reward", "Last", "Regression"], rows);
        self.add(text::groups_left_out(most_groups, groups.len()));
    }

    fn suite(&mut self, table: &SuiteTable, curves: &[Curve]) {
        self.add(format!("## Suite {} ({})", code(&table.suite), table.status.as_str()));
        let (has_overall, mut notes) = (table.tasksets.len() > 1, Vec::new());
        let mut head = vec!["Model".to_owned()];
        head.extend(table.tasksets.iter().map(|taskset| code(taskset)));
        head.extend(has_overall.then(|| "Overall".to_owned()));
        head.extend(table.has_cost().then(|| "Cost".to_owned()));
        let mut rows = Vec::new();
        for overall in &table.overall {
            let name = model(&Some(overall.model.clone()), table.is_simulated(&overall.model));
            let mut figure = |place: String,
                              reward: &Estimate,
                              standing: &Option<Standing>,
                              note: Option<String>| {
                let text = if suite::is_top(standing) {
                    format!("**{}** ★", mean(reward))
                } else {
                    mean(reward)
                };
                let Some(note) = note else { return text };
                notes.push(format!("- {name}, {place}: {}", code_of(&note.replace('`', ""), 300)));
                text + " †"
            };
            let mut row = vec![name.clone()];
            for taskset in &table.tasksets {
                row.push(match table.cell(taskset, &overall.model) {
                    Some(cell) => figure(code(taskset), cell.reward(), &cell.standing, cell.note()),
                    None => "not run".to_owned(),
                });
            }
            if has_overall {
                let note = overall.note();
                row.push(figure("overall".to_owned(), &overall.reward, &overall.standing, note));
            }
            row.extend(table.has_cost().then(|| overall.cost.dollars()));
            rows.push(row);
        }
        self.table(head, rows);
        let marks =
            if table.has_marks() { format!(" ★ is {MARK_MEANING}.") } else { String::new() };
        self.add(format!("Mean reward, with its 95% interval.{marks}"));
        if !notes.is_empty() {
            self.add(format!("† Notes:\n\n{}", notes.join("\n")));
        }
        for curve in curves {
            self.trend(curve, curve.by.first().map_or(0, |field| field.regressed().min(5)));
        }
    }

    fn settings(&mut self, settings: &[Setting]) {
        let rows = settings.iter().map(|Setting { key, value, names, more }| {
            let mut names = Vec::from_iter(names.iter().map(|name| code(name)));
            names.extend((*more > 0).then(|| format!("and {more} more")));
            [code(key), value.as_deref().map_or("default".to_owned(), code), names.join(", ")]
        });
        self.add("## Settings that differ");
        self.table(["Setting", "Value", "In"], rows);
    }

    fn exhibit(Exhibit { reason, examples }: &Exhibit) -> Self {
        let mut blocks = Self::default();
        blocks.fold(reason, |blocks| examples.iter().for_each(|example| blocks.example(example)));
        blocks
    }

    fn example(&mut self, example: &Example) {
        let episode = &example.episode;
        let reward = episode.reward.beside(example.pass_threshold);
        self.add(format!("### {}: {}, reward {reward}", code(&episode.run), text::mark(example)));
        if let Some(error) = &episode.error {
            self.quote(format!("Error {}", code(&error.kind)), &error.message);
        }
        let scores = episode.traces.iter().take(1).flat_map(|trace| &trace.scores).map(|score| {
            let answer = score
                .extracted()
                .map(|it| if it.is_null() { "none found".to_owned() } else { setting(Some(it)) });
            let reference = score.reference.as_ref().map(|it| setting(Some(it)));
            [
                code(&score.name),
                score.value.short(),
                answer.unwrap_or_default(),
                reference.unwrap_or_default(),
            ]
        });
        self.table(["Score", "Value", "Answer", "Reference"], scores);
        for (at, trace) in episode.traces.iter().enumerate() {
            if at > 0 {
                self.add(format!("*{} left out.*", example.left_out.counted("message")));
            }
            trace.messages.iter().for_each(|node| self.message(&node.message));
        }
        for judge in episode.traces.iter().take(1).flat_map(|trace| &trace.judges) {
            self.quote("**judge**".to_owned(), &judge.reply.text());
        }
    }

    fn message(&mut self, message: &Message) {
        let role = message.role.as_str();
        if let Some(reasoning) = &message.reasoning {
            self.quote(format!("**{role}**, reasoning"), reasoning);
        }
        if !message.text().is_empty() || message.tool_calls.is_empty() {
            self.quote(format!("**{role}**"), &message.text());
        }
        if let Content::Parts(parts) = &message.content
            && parts.iter().any(|part| matches!(part, types::Part::Image { .. }))
        {
            self.add("*With pictures, which are left out.*");
        }
        for call in &message.tool_calls {
            self.quote(format!("**{role}** calls {}", code(&call.name)), &call.arguments);
        }
    }
}

fn mean(estimate: &Estimate) -> String {
    estimate.mean.decimal() + &interval(estimate)
}

fn signed(estimate: &Estimate) -> String {
    estimate.mean.signed() + &interval(estimate)
}

fn interval(estimate: &Estimate) -> String {
    estimate
        .ci95
        .map(|[low, high]| format!(" ({} to {})", low.decimal(), high.decimal()))
        .unwrap_or_default()
}

fn model(name: &Option<String>, is_simulated: bool) -> String {
    name.as_deref().map_or("An unknown model".to_owned(), code)
        + if is_simulated { " (simulated)" } else { "" }
}

fn group(value: Option<&Value>) -> String {
    value.map_or("not set".to_owned(), |value| setting(Some(value)))
}

fn setting(value: Option<&Value>) -> String {
    value.map_or("default".to_owned(), |value| code_of(&value.brief(usize::MAX), 300))
}

fn trend_row(name: String, line: &Line, scale: Scale) -> [String; 5] {
    let falls = line.regressions.iter().take(3).map(|fall| {
        let Regression { before, after, p_holm, .. } = fall;
        let [from, to, p] = [before.mean, after.mean, *p_holm].map(|it| it.decimal());
        format!("**{fall}**: {from} at {before} to {to} at {after}, adjusted p = {p}")
    });
    let ends = [line.points.first(), line.points.last()];
    let [first, last] = ends.map(|point| point.and_then(|point| point.mean).decimal());
    [name, first, sparkline(line, scale), last, Vec::from_iter(falls).join("; ")]
}

/// A bar for each step, or for the mean of each few.
fn sparkline(line: &Line, Scale { low, high }: Scale) -> String {
    let spark = |points: &[Estimate]| {
        let means = Vec::from_iter(points.iter().filter_map(|point| point.mean));
        let share = (means.iter().sum::<f64>() / means.len() as f64 - low) / (high - low);
        if share.is_nan() { '·' } else { SPARKS[(share.clamp(0.0, 1.0) * 7.0).round() as usize] }
    };
    line.points.chunks(line.points.len().div_ceil(SPARKLINE_WIDTH).max(1)).map(spark).collect()
}
