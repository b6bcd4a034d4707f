//! `rollbook compare`.

use serde::Serialize;

use super::show::{self, comparison};
use super::text;
use super::{Context, Exit, Result, output};
use crate::config::Invalid;
use crate::report::{self, CompareOptions, Comparison, GateVerdict, PairBy};
use crate::store::{Reader, Run, StoreError};

const FLIPS_IN_TEXT: usize = 5;
const FLIPS_IN_JSON: usize = 1000;

/// Compare two runs task by task, or rank more
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  rollbook compare baseline candidate
  rollbook compare baseline candidate --by subject
  rollbook compare baseline --tag sweep
  rollbook compare baseline candidate --max-drop 0.02")]
pub struct Args {
    /// The baseline A, then B; differences are B minus A
    #[arg(value_name = "RUN", required_unless_present = "tag")]
    runs: Vec<String>,
    /// Also the runs with this tag, by step and then the oldest first; give it again to ask for
    /// several at once
    #[arg(long)]
    tag: Vec<String>,
    /// Exit with 4 if B's mean is more than this below A's, or 3 if a run has pending episodes
    #[arg(long, value_name = "REWARD", value_parser = margin, allow_negative_numbers = true)]
    max_drop: Option<f64>,
    /// Fail --max-drop also when the interval or missing tasks leave a larger drop possible
    #[arg(long, requires = "max_drop")]
    strict: bool,
    /// Also give the difference for each value of a task's field or column
    #[arg(long, value_name = "FIELD")]
    by: Option<String>,
    /// Match tasks by `key`, `prompt` or a field [default: key, or prompt across tools]
    #[arg(long, value_name = "WHAT")]
    pair_by: Option<PairBy>,
    /// How many tasks that got worse, and that got better, to list [default: 5; 1000 with --json]
    #[arg(long, value_name = "N")]
    flips: Option<usize>,
}

#[derive(Serialize)]
struct Gated<'c> {
    #[serde(flatten)]
    comparison: &'c Comparison,
    #[serde(skip_serializing_if = "Option::is_none")]
    gate: Option<GateVerdict>,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let Args { runs, tag, max_drop, strict, by, pair_by, flips } = args;
    let store = context.store().await?;
    let runs = store.read(move |reader| select(reader, &runs, &tag)).await?;
    let pair = match <[_; 2]>::try_from(runs) {
        Ok(pair) => pair,
        Err(_) if max_drop.is_some() || by.is_some() => {
            let flag = if by.is_some() { "--by" } else { "--max-drop" };
            let problem = format!("{flag} compares one run with a baseline; name just those two");
            return Err(Invalid::new(problem).into());
        }
        Err(runs) => {
            let ranking = store.read(move |reader| report::rank(reader, &runs, pair_by)).await?;
            if context.json {
                output::json(&ranking)?
            } else {
                output::print(comparison::ranking(context, &ranking))?
            }
            return Ok(Exit::Done);
        }
    };
    let flips = flips.unwrap_or(if context.json { FLIPS_IN_JSON } else { FLIPS_IN_TEXT });
    let options = CompareOptions { pair_by, by, flips };
    let comparison = store.read(move |reader| report::compare(reader, &pair, &options)).await?;
    if max_drop.is_some() {
        refuse_other_scoring(&comparison)?;
    }
    let printed = if context.json {
        output::json(&Gated {
            comparison: &comparison,
            gate: max_drop.map(|max| comparison.gate(max)),
        })
    } else {
        output::print(comparison::pair(context, &comparison))
    };
    show::unless_gated(printed, max_drop.map_or(Exit::Done, |max| gate(&comparison, max, strict)))
}

/// The runs that are named, and then the others that have `tags`.
fn select(reader: &Reader, named: &[String], tags: &[String]) -> Result<Vec<Run>, StoreError> {
    let mut runs = named.iter().map(|run| reader.run(run)).collect::<Result<Vec<_>, _>>()?;
    if !tags.is_empty() {
        let mut tagged = reader.runs_tagged(tags)?;
        tagged.retain(|run| runs.iter().all(|named| named.id != run.id));
        tagged.sort_by_key(|run| run.step);
        runs.extend(tagged);
    }
    if let [only] = &runs[..] {
        let problem = format!("there is only `{}` to compare; name another run", only.name);
        return Err(Invalid::new(problem).into());
    }
    Ok(runs)
}

pub fn refuse_other_scoring(comparison: &Comparison) -> Result<(), Invalid> {
    let Some(key) = &comparison.scored_differently else { return Ok(()) };
    let reason = comparison::scored_differently(key);
    Err(Invalid::new(format!("--max-drop cannot be checked: {reason}")))
}

pub fn gate(comparison: &Comparison, max_drop: f64, strict: bool) -> Exit {
    let Comparison { a, b, difference, .. } = comparison;
    if let Some(unfinished) = [a, b].into_iter().find(|run| run.pending > 0) {
        let pending = text::counted(unfinished.pending, "episode");
        output::note(format!(
            "run `{}` still has {pending} pending, so --max-drop was not checked",
            unfinished.run
        ));
        return Exit::Incomplete;
    }
    let drop = |difference: f64| text::apart(-difference, max_drop);
    let doubt = match (comparison.gate(max_drop), difference.estimate.ci95) {
        (GateVerdict::Passed, _) => return Exit::Done,
        (GateVerdict::Failed, _) => {
            let (mean, counting) = match comparison.difference_unscored_as_failed {
                Some(mean) => (Some(mean), " with its unscored episodes as failed"),
                None => (difference.estimate.mean, ""),
            };
            let drop = mean.map_or(text::NONE.into(), drop);
            output::note(format!(
                "gate failed: `{}` is {drop} below `{}`{counting}, more than --max-drop {max_drop}",
                b.run, a.run
            ));
            return Exit::GateFailed;
        }
        _ if a.unmatched > 0 => {
            format!("`{}` has no reward on {}", b.run, text::counted(a.unmatched, "task"))
        }
        (_, Some([low, _])) => format!("the interval allows a drop of {}", drop(low)),
        (_, None) => "there are too few tasks for an interval".into(),
    };
    let (label, exit) =
        if strict { ("gate failed", Exit::GateFailed) } else { ("warning", Exit::Done) };
    output::note(format!(
        "{label}: inconclusive: the mean is within --max-drop {max_drop}, but {doubt}"
    ));
    exit
}

pub fn margin(text: &str) -> Result<f64, &'static str> {
    show::finite(text)
        .ok()
        .filter(|margin| *margin >= 0.0)
        .ok_or("give a number from 0 up, such as 0.02")
}
