//! Progress on stderr: a panel that redraws itself on a terminal, and plain lines in a pipe.

use std::io::IsTerminal;
use std::time::Duration;

use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use tokio::time::{Instant, sleep};

use super::output;
use super::text::{self, count, row};
use crate::engine::{Monitor, Tally};
use crate::provider::Outage;

const REDRAW: Duration = Duration::from_millis(125);
const LINE_INTERVAL: Duration = Duration::from_secs(10);
/// How many of a suite's runs have a line in the panel.
const LISTED_RUNS: usize = 12;

/// What is shown at one moment.
struct Frame {
    tally: Tally,
    figures: String,
    /// As many in every frame. Only the panel has them.
    details: Vec<String>,
}

/// Shows progress until it is dropped.
pub async fn show<Never>(monitor: &Monitor) -> Never {
    follow(&|| {
        let tally = monitor.now();
        Frame { figures: figures(&tally, Some(reward(&tally))), tally, details: Vec::new() }
    })
    .await
}

/// The same for the runs of a suite, with their names.
pub async fn show_all<Never>(monitors: &[(String, Monitor)]) -> Never {
    follow(&|| {
        let tallies: Vec<_> = monitors.iter().map(|(_, monitor)| monitor.now()).collect();
        let mut runs: Vec<_> = monitors.iter().map(|(name, _)| name).zip(&tallies).collect();
        if runs.len() > LISTED_RUNS {
            runs.sort_by_key(|(_, tally)| tally.running == 0);
        }
        let rows = runs.into_iter().take(LISTED_RUNS).map(|(name, tally)| {
            let done = format!("{}/{}", count(tally.done), count(tally.planned));
            let errored = text::some(tally.errored, "errored").unwrap_or_default();
            row![text::name(name), done, reward(tally), errored]
        });
        let details = text::table("<><<", rows).lines().map(str::to_owned).collect();
        let tally = Tally::total(&tallies);
        Frame { figures: figures(&tally, None), tally, details }
    })
    .await
}

async fn follow<Never>(now: &dyn Fn() -> Frame) -> Never {
    if std::io::stderr().is_terminal() && !output::LIVE.is_hidden() {
        draw_panel(now).await
    } else {
        print_lines(now).await
    }
}

async fn draw_panel<Never>(now: &dyn Fn() -> Frame) -> Never {
    let first = now();
    let add = |template: &str| {
        let style = ProgressStyle::with_template(template);
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("━╸─");
        let bar = ProgressBar::new(first.tally.planned).with_finish(ProgressFinish::AndClear);
        output::LIVE.add(bar.with_style(style))
    };
    let (bar, pace) =
        (add("  {bar:36.green/dim} {prefix}\n  {wide_msg}"), Pace::after(&first.tally));
    let lines: Vec<_> = first.details.iter().map(|_| add("    {wide_msg}")).collect();
    loop {
        let Frame { tally, figures, details } = now();
        bar.set_position(tally.done);
        bar.set_prefix(pace.describe(&tally));
        bar.set_message(output::harmless(&figures).into_owned());
        for (line, detail) in lines.iter().zip(details) {
            line.set_message(detail);
        }
        sleep(REDRAW).await;
    }
}

async fn print_lines<Never>(now: &dyn Fn() -> Frame) -> Never {
    let pace = Pace::after(&now().tally);
    loop {
        sleep(LINE_INTERVAL).await;
        let Frame { tally, figures, .. } = now();
        output::note(format!("{}; {figures}", pace.describe(&tally)).trim_end_matches("; "));
    }
}

struct Pace {
    start: Instant,
    done_before: u64,
}

impl Pace {
    fn after(first: &Tally) -> Self {
        Self { start: Instant::now(), done_before: first.done }
    }

    fn describe(&self, tally: &Tally) -> String {
        let Tally { done, planned, running, .. } = *tally;
        let each = self.start.elapsed().as_secs_f64() / (done - self.done_before) as f64;
        let left = Duration::try_from_secs_f64(each * planned.saturating_sub(done) as f64);
        let left = left.map(|left| format!(", {} left", HumanDuration(left))).unwrap_or_default();
        format!("{}/{} done, {running} running{left}", count(done), count(planned))
    }
}

fn reward(tally: &Tally) -> String {
    tally.mean_reward().map_or("no reward yet".into(), |mean| format!("reward {mean:.3}"))
}

fn figures(tally: &Tally, reward: Option<String>) -> String {
    let by_type: Vec<_> =
        tally.errors.iter().map(|(kind, many)| format!("{many} {kind}")).collect();
    let errors = (tally.errored > 0).then(|| {
        if by_type.is_empty() {
            format!("{} errored", tally.errored)
        } else {
            format!("{} errored ({})", tally.errored, by_type.join(", "))
        }
    });
    let tokens = tally.spent.input_tokens.zip(tally.spent.output_tokens);
    let parts = [
        reward,
        tokens.map(|(sent, got)| format!("tokens {} in, {} out", count(sent), count(got))),
        tally.spent.cost.map(|cost| format!("${cost:.2}")),
        errors,
    ];
    // These come first, as a narrow terminal cuts the line.
    let outages = tally.outages.iter().map(|Outage { model, lasted, cause }| {
        format!("waiting out an outage of {model} ({cause}, {})", HumanDuration(*lasted))
    });
    outages.chain(parts.into_iter().flatten()).collect::<Vec<_>>().join("; ")
}
