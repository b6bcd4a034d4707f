//! What the scoring that a run's page shows has changed, against the one that it replaced or any other.

use serde::Deserialize;

use super::mark::Mark;
use crate::config::Difference;
use crate::report::{self, Change, ChangeCounts, Changes};
use crate::server::app::Snapshot;
use crate::server::link::{Link, Pager};
use crate::server::problem::Problem;
use crate::store::Run;
use crate::store::reporting::Verdict;

const PAGE_SIZE: usize = 20;
/// A run with more episodes than this has its scorings compared only once the reader asks.
const MAX_COMPARED_UNASKED: u64 = 20_000;
/// The parameters that say which changes are shown.
const PARAMETERS: [&str; 3] = ["against", "change", "changes"];

/// A value of `change`, its tab's label, and its count.
type Kind = (&'static str, &'static str, fn(&ChangeCounts) -> u64);

const KINDS: [Kind; 7] = [
    ("", "Changed", |counts| counts.changed),
    ("higher", "Higher", |counts| counts.higher),
    ("lower", "Lower", |counts| counts.lower),
    ("now_passing", "Now passing", |counts| counts.now_passing),
    ("now_failing", "Now failing", |counts| counts.now_failing),
    ("newly_scored", "Newly scored", |counts| counts.newly_scored),
    ("no_longer_scored", "No longer scored", |counts| counts.no_longer_scored),
];

#[derive(Deserialize)]
struct Params {
    against: Option<u32>,
}

/// One page of the episodes that changed.
pub struct ChangeTable {
    /// The other scoring's number.
    pub against: u32,
    pub counts: ChangeCounts,
    pub thresholds: [f64; 2],
    pub settings: Vec<Difference>,
    pub rows: Vec<Change>,
    pub pager: Pager,
}

impl ChangeTable {
    pub fn read(snapshot: Snapshot<'_>, run: &Run, here: &Link) -> Result<Option<Self>, Problem> {
        let reader = snapshot.reader;
        let from = match here.parse::<Params>()?.against {
            Some(number) => {
                let other = report::with_scoring(reader, run, number);
                Some(other.map_err(|why| Problem::missing(why).blaming(&["against"]))?.scoring)
            }
            None if is_asked(here) || run.size.planned <= MAX_COMPARED_UNASKED => {
                report::replaced_scoring(reader, run)?
            }
            None => None,
        };
        let Some(from) = from else { return Ok(None) };
        let Some(&(.., count)) = KINDS.iter().find(|kind| kind.0 == here.get("change")) else {
            let kinds = Vec::from_iter(KINDS[1..].iter().map(|kind| kind.0)).join("`, `");
            let problem = Problem::invalid(format!("`change` must be one of `{kinds}`"));
            return Err(problem.blaming(&["change"]));
        };
        let changes = snapshot.cached(&[run], from, || Changes::since(reader, run, from))?;
        let chosen = changes.counted_in(count);
        let pager = Pager::new(here, "changes", PAGE_SIZE, chosen.len());
        Ok(Some(Self {
            against: from.number,
            counts: changes.counts.clone(),
            thresholds: changes.thresholds,
            settings: reader.settings(from.id)?.differences(&reader.settings(run.scoring.id)?),
            rows: Change::all(reader, &chosen[pager.range.clone()])?,
            pager,
        }))
    }

    /// Each kind's `change`, its label and its count. The last two are rare, and left out if 0.
    pub fn tabs(&self) -> Vec<(&'static str, &'static str, u64)> {
        let tabs = KINDS.iter().map(|&(name, label, count)| (name, label, count(&self.counts)));
        tabs.filter(|&(name, _, count)| count > 0 || !name.ends_with("scored")).collect()
    }

    /// An episode's verdict before and after, each with its mark and its threshold.
    pub fn sides(&self, change: &Change) -> [(Verdict, &'static str, f64); 2] {
        let [before, after] = self.thresholds;
        [(change.from, before), (change.to, after)].map(|(verdict, threshold)| {
            (verdict, Mark::of(Some(verdict.ok), verdict.reward, threshold).name(), threshold)
        })
    }
}

/// Whether the URL says that the reader is looking at the scorings.
pub fn is_open(here: &Link) -> bool {
    is_asked(here) || !here.get("scoring").is_empty()
}

fn is_asked(here: &Link) -> bool {
    PARAMETERS.iter().any(|name| !here.get(name).is_empty())
}

/// The page with `name` set, and the changes from their start.
pub fn link(here: &Link, name: &str, value: impl std::fmt::Display) -> Link {
    let start = PARAMETERS.iter().fold(here.without("page"), |link, name| link.without(name));
    start.with(name, value)
}
