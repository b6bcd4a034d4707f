use serde_json::json;

use super::blocking::interruptible;
use super::{Context, Exit, Result, output};
use crate::store::Store;
use crate::store::maintenance::Finding;

/// Read the whole database and report any damage; exits with 1 if there is some
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Example:
  rollbook check")]
pub struct Args {}

pub async fn run(context: &Context, _: Args) -> Result<Exit> {
    let (store, json) = (Store::open_unchanged(context.db())?, context.json);
    interruptible(context, move |limits| {
        let findings = store.check(&limits.start())?;
        let is_sound = findings.iter().all(|finding| finding.problems.is_empty());
        if json {
            output::json(&json!({"ok": is_sound, "checks": findings}))?;
        } else {
            for finding in &findings {
                output::print(describe(finding))?;
            }
        }
        if is_sound {
            return Ok(Exit::Done);
        }
        let path = store.path().display();
        output::note(format!(
            "error: {path} is damaged; restore a backup, or export the runs that still read"
        ));
        Ok(Exit::Failed)
    })
    .await
}

fn describe(Finding { check, problems }: &Finding) -> String {
    let verdict = if problems.is_empty() { "ok" } else { "FAILED" };
    let lines = problems.iter().flat_map(|problem| problem.lines());
    format!(
        "{verdict:<8}{check}{}",
        lines.map(|line| format!("\n{:10}{line}", "")).collect::<String>()
    )
}
