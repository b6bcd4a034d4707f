//! How a model stands against the best one, on one taskset or on several.

use serde::Serialize;

use crate::report::pairing::{Paired, PairedDifference, SIGNIFICANCE, TaskCounts};
use crate::stats::{TOLERANCE, holm, macro_mean, mcnemar, welch_test};
use crate::store::{Reader, Run, StoreError};

/// The legend for whatever [is top](Standing::is_top).
pub const MARK_MEANING: &str = "the best, or cannot be told from it by the paired test";

#[derive(Debug, Clone, Serialize)]
pub struct Standing {
    pub mark: Mark,
    /// The model that it was tested against.
    pub best: String,
    /// Its mean minus the best's, with each episode that has no reward as failed.
    pub difference: Option<f64>,
    pub p: Option<f64>,
    /// Adjusted over all the models that were tested against the best.
    pub p_holm: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    Best,
    /// The evidence does not show it to be worse.
    Tied,
    Worse,
}

impl Standing {
    pub fn is_top(&self) -> bool {
        self.mark != Mark::Worse
    }
}

/// A model, with its run of each taskset that it is ranked on.
pub(super) struct Entrant<'a> {
    pub model: &'a str,
    pub runs: Vec<&'a Run>,
    /// What decides which is the best.
    pub score: f64,
}

/// One for each entrant: `None` if it has no scored task in common with the best, or no rival.
pub(super) fn standings(
    reader: &Reader,
    entrants: &[Entrant<'_>],
) -> Result<Vec<Option<Standing>>, StoreError> {
    let first_highest = entrants.iter().rev().max_by(|a, b| a.score.total_cmp(&b.score));
    let Some(best) = first_highest.filter(|_| entrants.len() > 1) else {
        return Ok(vec![None; entrants.len()]);
    };
    let mut standings = Vec::new();
    for entrant in entrants {
        let standing = |mark, (difference, p)| {
            let best = best.model.to_owned();
            Standing { mark, best, difference, p, p_holm: None }
        };
        standings.push(if entrant.model == best.model {
            Some(standing(Mark::Best, (None, None)))
        } else {
            differences(reader, best, entrant)?.map(|parts| standing(Mark::Tied, test(&parts)))
        });
    }
    let family: Vec<_> = standings.iter().map(|standing| standing.as_ref()?.p).collect();
    for (standing, p_holm) in standings.iter_mut().zip(holm(&family)) {
        let Some(standing) = standing else { continue };
        standing.p_holm = p_holm;
        if p_holm.is_some_and(|p| p < SIGNIFICANCE) && standing.difference < Some(0.0) {
            standing.mark = Mark::Worse;
        }
    }
    Ok(standings)
}

type Part = (PairedDifference, TaskCounts);

/// On each taskset; `None` if one has no pair of scored tasks.
fn differences(
    reader: &Reader,
    best: &Entrant<'_>,
    other: &Entrant<'_>,
) -> Result<Option<Vec<Part>>, StoreError> {
    let mut parts = Vec::new();
    for (&a, &b) in best.runs.iter().zip(&other.runs) {
        match Paired::with_unscored_as_failed(reader, &[a.clone(), b.clone()]) {
            Ok(paired) => parts.push(paired.difference(0, 1)),
            Err(StoreError::Invalid(_)) => return Ok(None),
            Err(error) => return Err(error),
        }
    }
    Ok(Some(parts))
}

/// The mean difference, and its p-value.
fn test(parts: &[Part]) -> (Option<f64>, Option<f64>) {
    let estimates: Vec<_> = parts.iter().map(|(difference, _)| difference.estimate).collect();
    let whole = macro_mean(&estimates);
    let p = match parts {
        [(only, _)] => only.p,
        // Differences that do not vary within a taskset leave only their signs to test.
        _ if whole.stderr.is_some_and(|stderr| stderr < TOLERANCE) => {
            let units = |moved: fn(&TaskCounts) -> u64| {
                let moved = parts.iter().filter(|(_, counts)| moved(counts) > 0);
                moved.map(|(difference, _)| difference.estimate.units()).sum()
            };
            Some(mcnemar(units(|counts| counts.better), units(|counts| counts.worse)))
        }
        _ => welch_test(&estimates),
    };
    (whole.mean, p)
}
