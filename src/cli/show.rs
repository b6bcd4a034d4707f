//! `rollbook show`, and the summary and the gate with which other commands end.

pub(super) mod comparison;
pub(super) mod corrections;
mod episode;
mod gates;
pub(super) mod labels;
mod rescoring;
pub(super) mod suite;
mod summary;

use std::io;

use serde::Serialize;

use self::episode::Length;
pub(super) use self::gates::{gate, gate_each};
use super::{Context, Exit, Result, output};
use crate::config::Invalid;
use crate::report::{self, EpisodeReport, Groups, Rescoring, SuiteTable, Summary, SummaryOptions};
use crate::review::CheckedRun;
use crate::store::reporting::FoundEpisode;
use crate::store::{Reader, Run, StoreError, Suite};

/// Summarize a run or a suite, or print an episode's transcript
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  rollbook show
  rollbook show baseline --by difficulty
  rollbook show baseline --min-reward 0.8")]
pub struct Args {
    /// A run's or a suite's name, the start of a run's id, or `last`; or the start or the end of an episode's id
    #[arg(value_name = "RUN | SUITE | EPISODE", default_value = "last")]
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
    /// Print the table as CSV
    #[arg(long, conflicts_with = "json", help_heading = "For a suite")]
    csv: bool,
    /// Print long messages whole
    #[arg(long, help_heading = "For an episode")]
    full: bool,
    /// Look for the episode in this run only
    #[arg(long, value_name = "RUN", help_heading = "For an episode")]
    run: Option<String>,
}

enum Shown {
    Run(Box<RunReport>),
    Suite(SuiteTable),
    Episode(Box<EpisodeReport>),
}

#[derive(Serialize)]
struct RunReport {
    #[serde(flatten)]
    run: CheckedRun,
    #[serde(skip_serializing_if = "Option::is_none")]
    by: Option<Groups>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rescoring: Option<Rescoring>,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let (min_reward, length) =
        (args.min_reward, if args.full { Length::Full } else { Length::Folded });
    let is_csv = args.csv;
    let shown = context.store().await?.read(move |reader| args.load(reader)).await?;
    let printed = match &shown {
        Shown::Episode(episode) if context.json => output::json(episode),
        Shown::Episode(episode) => output::print(episode::render(episode, length)),
        Shown::Run(report) if context.json => output::json(report),
        Shown::Run(report) => print_run(context, report),
        Shown::Suite(table) => suite::print(context, table, is_csv),
    };
    let exit = match shown {
        Shown::Run(report) if min_reward.is_some() => gate(&report.run.summary, min_reward),
        Shown::Suite(table) if min_reward.is_some() => gate_each(&table, min_reward),
        _ => Exit::Done,
    };
    unless_gated(printed, exit)
}

impl Args {
    fn load(&self, reader: &Reader) -> Result<Shown, StoreError> {
        let target = &self.target;
        if let Some(suite) = reader.suite_named(target)? {
            return Ok(Shown::Suite(self.load_suite(reader, &suite)?));
        }
        if self.csv {
            let problem = format!("--csv is for suites, and `{target}` is none; try `runs --csv`");
            return Err(Invalid::new(problem).into());
        }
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

    fn load_suite(&self, reader: &Reader, suite: &Suite) -> Result<SuiteTable, StoreError> {
        let is_for_run = self.by.is_some() || self.scoring.is_some() || self.run.is_some();
        if is_for_run || self.pass_threshold.is_some() || !self.k.is_empty() {
            return Err(Invalid::new(format!(
                "--by, --scoring, --run, --pass-threshold and -k are for runs, and `{}` is a suite",
                suite.name
            ))
            .into());
        }
        report::suite_table(reader, suite)
    }

    fn load_run(&self, reader: &Reader, current: &Run) -> Result<RunReport, StoreError> {
        let run = self.scored(reader, current)?;
        let options = SummaryOptions { pass_threshold: self.pass_threshold, ks: self.k.clone() };
        let by =
            self.by.as_deref().map(|column| report::groups(reader, &run, column)).transpose()?;
        // Another scoring is compared with the current one, and that with the one it replaced.
        let from = match self.scoring {
            Some(_) if run.scoring == current.scoring => report::replaced_scoring(reader, &run)?,
            Some(_) => Some(run.scoring),
            None => None,
        };
        let rescoring = from.map(|from| report::rescoring(reader, &run, from, current.scoring));
        let run = CheckedRun::read(reader, &run, &options)?;
        Ok(RunReport { run, by, rescoring: rescoring.transpose()? })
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
    let RunReport { run: CheckedRun { summary, corrections, labels }, by, .. } = report;
    output::print(summary::full(context, summary, corrections, labels, by.as_ref()))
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
