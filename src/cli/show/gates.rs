//! How a command that ran or checked some runs should exit. Each function says why on stderr.

use crate::cli::{Exit, output, text};
use crate::report::{SuiteTable, Summary};
use crate::stats::reaches;

pub fn gate(summary: &Summary, min_reward: Option<f64>) -> Exit {
    if summary.pending > 0 {
        return unfinished(&format!("run `{}`", summary.run), summary.pending, min_reward);
    }
    let Some(problem) = min_reward.and_then(|min| shortfall(summary, min)) else {
        return Exit::Done;
    };
    output::note(format!("gate failed: {problem}"));
    Exit::GateFailed
}

/// Every cell must reach `min_reward`.
pub fn gate_each(table: &SuiteTable, min_reward: Option<f64>) -> Exit {
    let pending = table.cells.iter().map(|cell| cell.summary.pending).sum();
    if pending > 0 {
        return unfinished(&format!("suite `{}`", table.suite), pending, min_reward);
    }
    let mut exit = Exit::Done;
    for cell in &table.cells {
        if let Some(problem) = min_reward.and_then(|min| shortfall(&cell.summary, min)) {
            output::note(format!("gate failed: `{}` on `{}`: {problem}", cell.model, cell.taskset));
            exit = Exit::GateFailed;
        }
    }
    exit
}

fn unfinished(what: &str, pending: u64, min_reward: Option<f64>) -> Exit {
    let unchecked = if min_reward.is_some() { ", so --min-reward was not checked" } else { "" };
    let pending = text::counted(pending, "episode");
    output::note(format!("{what} still has {pending} pending{unchecked}"));
    Exit::Incomplete
}

fn shortfall(summary: &Summary, min: f64) -> Option<String> {
    let reward = &summary.figures.reward;
    Some(match (reward.estimate.mean, reward.mean_unscored_as_failed) {
        (None, _) => format!("no episode has a reward to compare with --min-reward {min}"),
        (Some(mean), _) if !reaches(mean, min) => {
            format!("the mean reward, {}, is below --min-reward {min}", text::apart(mean, min))
        }
        (_, Some(mean)) if !reaches(mean, min) => format!(
            "with its unscored episodes as failed, the mean reward is {}, below --min-reward {min}",
            text::apart(mean, min)
        ),
        _ => return None,
    })
}
