//! `rollbook show`, and the summary and the gate with which other commands end.

pub(super) mod comparison;
mod episode;
mod rescoring;
mod summary;

use std::io;

use serde::Serialize;

use self::episode::Length;
use super::{Context, Exit, Result, output, text};
use crate::config::Invalid;
use crate::report::{self, EpisodeReport, Groups, Rescoring, Summary, SummaryOptions};
use crate::stats::reaches;
use crate::store::reporting::FoundEpisode;
use crate::store::{Reader, Run, StoreError};

/// Summarize a run, or print an episode's transcript
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  rollbook show
  rollbook show baseline --by difficulty
  rollbook show baseline --min-reward 0.8")]
pub struct Args {
    /// A run's name, the start of its id, or `last`; or the start or the end of an episode's id
    #[arg(value_name = "RUN | EPISODE", default_value = "last")]
    target: String,
    /// Read this scoring instead of the current one, and say what differs
    #[arg(long, value_name = "N")]
    scoring: Option<u32>,
    /// Break the reward down by a task's column or field, such as `level` or `metadata.subject`
    #[arg(long, value_name = "COLUMN", help_heading = "For a run")]
    by: Option<String>,
    /// Exit with 4 if the mean reward is below this, or 3 if some episodes have no result yet
    #[arg(long, value_name = "REWARD", value_parser = finite, allow_negative_numbers = true)]
    #[arg(help_heading = "For a run")]
    min_reward: Option<f64>,
    /// The reward at which an episode passes [default: the run's own, or 1]
    #[arg(long, value_name = "REWARD", value_parser = finite, allow_negative_numbers = true)]
    #[arg(help_heading = "For a run")]
    pass_threshold: Option<f64>,
    /// More values of k for pass@k and pass^k, such as 5,10
    #[arg(short, value_delimiter = ',', value_parser = clap::value_parser!(u32).range(1..))]
    #[arg(help_heading = "For a run")]
    k: Vec<u32>,
    /// Print long messages whole
    #[arg(long, help_heading = "For an episode")]
    full: bool,
    /// Look for the episode in this run only
    #[arg(long, value_name = "RUN", help_heading = "For an episode")]
    run: Option<String>,
}

enum Shown {
    Run(Box<RunReport>),
    Episode(Box<EpisodeReport>),
}

#[derive(Serialize)]
struct RunReport {
    #[serde(flatten)]
    summary: Summary,
    #[serde(skip_serializing_if = "Option::is_none")]
    by: Option<Groups>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rescoring: Option<Rescoring>,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let (min_reward, length) =
        (args.min_reward, if args.full { Length::Full } else { Length::Folded });
    let shown = context.store().await?.read(move |reader| args.load(reader)).await?;
    let printed = match &shown {
        Shown::Episode(episode) if context.json => output::json(episode),
        Shown::Episode(episode) => output::print(episode::render(episode, length)),
        Shown::Run(report) if context.json => output::json(report),
        Shown::Run(report) => print_run(context, report),
    };
    let exit = match shown {
        Shown::Run(report) if min_reward.is_some() => gate(&report.summary, min_reward),
        _ => Exit::Done,
    };
    unless_gated(printed, exit)
}

impl Args {
    fn load(&self, reader: &Reader) -> Result<Shown, StoreError> {
        let target = &self.target;
        let within = self.run.as_deref().map(|run| reader.run(run)).transpose()?;
        let no_run = match (&within, reader.run(target)) {
            (None, Ok(run)) => return Ok(Shown::Run(self.load_run(reader, &run)?.into())),
            (None, Err(StoreError::Invalid(no_run))) => no_run,
            (None, Err(error)) => return Err(error),
            (Some(run), _) => Invalid::new(format!(
                "run `{}` has no episode `{target}`; to see the run itself, leave out --run",
                run.name
            )),
        };
        let is_id = target.len() >= 8 && target.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
        match report::find_episode(reader, target, within.as_ref())? {
            Some(found) => Ok(Shown::Episode(self.load_episode(reader, &found)?.into())),
            None if is_id && within.is_none() => {
                Err(Invalid::new(format!("no episode has the id `{target}`, and {no_run}")).into())
            }
            None => Err(no_run.into()),
        }
    }

    fn load_run(&self, reader: &Reader, current: &Run) -> Result<RunReport, StoreError> {
        let run = self.scored(reader, current)?;
        let options = SummaryOptions { pass_threshold: self.pass_threshold, ks: self.k.clone() };
        let by =
            self.by.as_deref().map(|column| report::groups(reader, &run, column)).transpose()?;
        let summary = report::summary_with(reader, &run, &options)?;
        // An old scoring is compared with the current one, and the current one with the one before.
        let earlier =
            summary.figures.scorings.iter().rfind(|other| other.number < run.scoring.number);
        let from = if run.scoring != current.scoring {
            Some(run.scoring)
        } else if self.scoring.is_some()
            && let Some(earlier) = earlier
        {
            Some(report::with_scoring(reader, &run, earlier.number)?.scoring)
        } else {
            None
        };
        let rescoring = from.map(|from| report::rescoring(reader, &run, from, current.scoring));
        Ok(RunReport { summary, by, rescoring: rescoring.transpose()? })
    }

    fn load_episode(
        &self,
        reader: &Reader,
        found: &FoundEpisode,
    ) -> Result<EpisodeReport, StoreError> {
        let run = reader.run_by_id(found.run)?;
        if self.by.is_some()
            || self.min_reward.is_some()
            || self.pass_threshold.is_some()
            || !self.k.is_empty()
        {
            return Err(Invalid::new(format!(
                "--by, --min-reward, --pass-threshold and -k are for runs, and `{}` is an episode of run `{}`",
                self.target, run.name
            ))
            .into());
        }
        report::episode(reader, &self.scored(reader, &run)?, found)
    }

    fn scored(&self, reader: &Reader, run: &Run) -> Result<Run, StoreError> {
        match self.scoring {
            Some(number) => report::with_scoring(reader, run, number),
            None => Ok(run.clone()),
        }
    }
}

fn print_run(context: &Context, report: &RunReport) -> io::Result<()> {
    if let Some(rescoring) = &report.rescoring {
        print_rescoring(rescoring)?;
    }
    output::print(summary::full(context, &report.summary, report.by.as_ref()))
}

/// Prints what a replay changed, as text, and a blank line for a summary to follow.
pub(super) fn print_rescoring(rescoring: &Rescoring) -> io::Result<()> {
    output::print(format_args!("{}\n", rescoring::render(rescoring)))
}

/// Prints the short summary at the end of a run.
pub(super) fn print_summary(context: &Context, summary: &Summary) -> io::Result<()> {
    if context.json {
        output::json(summary)
    } else {
        output::print(summary::closing(context, summary))
    }
}

/// How a command that ran or checked a run should exit. Says why on stderr.
pub(super) fn gate(summary: &Summary, min_reward: Option<f64>) -> Exit {
    if summary.pending > 0 {
        let unchecked = if min_reward.is_some() { ", so --min-reward was not checked" } else { "" };
        let pending = text::counted(summary.pending, "episode");
        output::note(format!("run `{}` still has {pending} pending{unchecked}", summary.run));
        return Exit::Incomplete;
    }
    let Some(min) = min_reward else { return Exit::Done };
    let reward = &summary.figures.reward;
    let problem = match (reward.estimate.mean, reward.mean_unscored_as_failed) {
        (None, _) => format!("no episode has a reward to compare with --min-reward {min}"),
        (Some(mean), _) if !reaches(mean, min) => {
            format!("the mean reward, {}, is below --min-reward {min}", text::apart(mean, min))
        }
        (_, Some(mean)) if !reaches(mean, min) => format!(
            "with its unscored episodes as failed, the mean reward is {}, below --min-reward {min}",
            text::apart(mean, min)
        ),
        _ => return Exit::Done,
    };
    output::note(format!("gate failed: {problem}"));
    Exit::GateFailed
}

/// A closed stdout ends a command quietly with 0, which must not hide a gate that failed.
pub(super) fn unless_gated(printed: io::Result<()>, gate: Exit) -> Result<Exit> {
    if gate == Exit::Done {
        printed?;
    }
    Ok(gate)
}

/// Parses the value of a flag such as `--min-reward`, which no run could meet if it were NaN.
pub(super) fn finite(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value: &f64| value.is_finite()).ok_or("give a number, such as 0.8")
}
