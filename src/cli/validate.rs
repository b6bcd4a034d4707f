use super::arguments::ConfigArgs;
use super::{Context, Exit, Result, output};
use crate::engine::{self, Validation, Validator};

/// How many faulty tasks the text lists.
const FINDINGS_SHOWN: usize = 20;

/// Check a taskset with no model: its setup, its gold solutions and its graders
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Each reference is graded against itself and against an empty reply. Exits with 2 if a task fails.

Examples:
  rollbook validate my-taskset
  rollbook validate my-taskset -n 20 --env.agent.runtime.type podman")]
pub struct Args {
    /// A data file, a folder with a taskset.toml, any such .toml file, a benchmark or an example
    taskset: Option<String>,
    #[command(flatten)]
    config: ConfigArgs,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let configuring = engine::configure(args.taskset, args.config.layers(&[])?);
    let validator = Validator::from_keys(&context.interrupt.unless_raised(configuring).await?)?;
    let outcome = context.interrupt.unless_raised(validator.run()).await;
    validator.stop().await;
    let report = outcome?;
    if context.json { output::json(&report) } else { print(&report) }?;
    Ok(if report.findings.is_empty() { Exit::Done } else { Exit::Invalid })
}

fn print(report: &Validation) -> std::io::Result<()> {
    for finding in report.findings.iter().take(FINDINGS_SHOWN) {
        let (row, key) = (finding.idx + 1, &finding.task_key);
        output::print(format!("row {row} ({key}): {}", finding.problems.join("; ")))?;
    }
    if report.findings.len() > FINDINGS_SHOWN {
        output::print("... and more; --json lists them")?;
    }
    let others = [
        (report.invalid, "invalid"),
        (report.errors, "failed to run"),
        (report.unchecked, "with no gold check or reference to test"),
    ];
    let others = others.iter().filter(|(count, _)| *count > 0);
    let others: String = others.map(|(count, what)| format!(", {count} {what}")).collect();
    let Validation { taskset, tasks, valid, .. } = report;
    output::print(format!("{taskset}: {valid} of {tasks} tasks valid{others}"))
}
