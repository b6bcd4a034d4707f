//! The filtered and sorted list of a run's episodes, which the run's page shows and an episode's
//! page moves through.

use std::sync::Arc;

use serde::Deserialize;

use super::mark::Mark;
use crate::report::{Criteria, Listing, OutcomeCounts, Results, Summary, TaskGroups};
use crate::server::app::Snapshot;
use crate::server::figure::{Excerpt, Figure};
use crate::server::link::{Link, Pager};
use crate::server::problem::Problem;
use crate::store::browse::{EpisodeFilter, EpisodeLine, EpisodeOrder, RankedSlot};
use crate::store::reporting::TaskLabel;
use crate::store::{Reader, Run, StoreError};

pub const PAGE_SIZE: usize = 50;
/// The parameters that choose the list. Links between the two pages carry them.
pub const PARAMETERS: [&str; 13] = [
    "outcome",
    "min_reward",
    "max_reward",
    "field",
    "value",
    "q",
    "task",
    "error",
    "stop",
    "score",
    "role",
    "sort",
    "scoring",
];

/// The filter and the order in a URL, with what the store has found for them.
pub struct Query {
    pub filter: EpisodeFilter,
    order: EpisodeOrder,
    groups: Option<Arc<TaskGroups>>,
    matching: Arc<Option<Vec<RankedSlot>>>,
}

#[derive(Deserialize)]
struct Sorting {
    #[serde(default)]
    sort: EpisodeOrder,
}

/// One page of the list.
pub struct EpisodeList {
    pub filter: EpisodeFilter,
    pub outcomes: OutcomeCounts,
    pub rows: Vec<Row>,
    pub pager: Pager,
}

pub struct Row {
    pub line: EpisodeLine,
    pub task: TaskLabel,
    pub mark: Mark,
    /// The value of the score that the filter names.
    pub score: Option<f64>,
}

pub fn of(snapshot: Snapshot<'_>, run: &Run, here: &Link) -> Result<Listing, Problem> {
    let query = Query::read(snapshot, run, here)?;
    Ok(results(snapshot, run)?.list(query.criteria()))
}

pub fn results(snapshot: Snapshot<'_>, run: &Run) -> Result<Arc<Results>, StoreError> {
    let reader = snapshot.reader;
    snapshot.cached(&[run], (), || Results::read(reader, run, &reader.task_range(run)?))
}

/// The run's page with one filter changed.
pub fn refined(here: &Link, name: &str, value: impl std::fmt::Display) -> Link {
    here.with(name, value).without("page")
}

/// The run's page with one filter and no other, which is what a figure of the whole run leads to.
pub fn only(here: &Link, name: &str, value: &str) -> Link {
    Link::to(here.path()).keeping(here, &["scoring", "by"]).with(name, value)
}

/// The episodes that have a role's score, the lowest first.
pub fn by_score(here: &Link, summary: &Summary, role: &str, name: &str) -> Link {
    let role = if summary.figures.traces.roles.len() > 1 { role } else { "" };
    // A summary adds this to a metric that has a reward's name.
    let name = name.trim_end_matches(" (metric)");
    only(here, "score", name).with("role", role).with("sort", "lowest")
}

impl Query {
    pub fn read(snapshot: Snapshot<'_>, run: &Run, here: &Link) -> Result<Self, Problem> {
        let (filter, Sorting { sort }): (EpisodeFilter, _) = (here.parse()?, here.parse()?);
        let checked = ["value", "role", "min_reward", "max_reward"];
        filter.check().map_err(|why| Problem::from(why).blaming(&checked))?;
        let reader = snapshot.reader;
        let groups = filter.field.as_ref().map(|field| snapshot.task_groups(run, field));
        let groups =
            groups.transpose().map_err(|why| Problem::from(why).blaming(&["field", "value"]))?;
        let find = || reader.matching_slots(run, &filter, sort, &reader.task_range(run)?);
        let matching = snapshot.cached(&[run], (filter.part_for_sql(), sort), find)?;
        Ok(Self { filter, order: sort, groups, matching })
    }

    pub fn criteria(&self) -> Criteria<'_> {
        Criteria::new(&self.filter, self.order, self.groups.as_deref(), self.matching.as_deref())
    }
}

impl EpisodeList {
    pub fn new(
        reader: &Reader,
        run: &Run,
        filter: EpisodeFilter,
        listing: &Listing,
        pass_threshold: f64,
        here: &Link,
    ) -> Result<Self, StoreError> {
        let pager = Pager::new(here, "page", PAGE_SIZE, listing.episodes.len());
        let shown = &listing.episodes[pager.range.clone()];
        let lines = reader.episode_lines(run, &Vec::from_iter(shown.iter().map(|one| one.slot)))?;
        let labels =
            reader.task_labels(&Vec::from_iter(lines.iter().map(|line| line.slot.task)))?;
        let mut rows = Vec::new();
        for (line, task) in lines.into_iter().zip(labels) {
            let mark = Mark::of(Some(line.ok), line.reward, pass_threshold);
            let score = match filter.score {
                Some(_) => reader.filtered_score(run, &filter, line.slot)?,
                None => None,
            };
            rows.push(Row { line, task, mark, score });
        }
        Ok(Self { filter, outcomes: listing.outcomes, rows, pager })
    }

    /// Each tab's `outcome`, its label and its count.
    pub fn tabs(&self, has_rollouts: bool) -> Vec<(&'static str, &'static str, u64)> {
        let OutcomeCounts { all, passed, failed, errored, truncated, flaky_tasks } = self.outcomes;
        let mut tabs = vec![
            ("", "All", all),
            ("passed", "Passed", passed),
            ("failed", "Failed", failed),
            ("errored", "Errored", errored),
            ("truncated", "Truncated", truncated),
        ];
        tabs.extend(has_rollouts.then_some(("flaky", "Flaky tasks", flaky_tasks)));
        tabs
    }

    /// Each filter that has no tab, in words, with the link that takes it off.
    pub fn chips(&self, here: &Link) -> Vec<(String, Link)> {
        let EpisodeFilter { field, value, q, task, error, stop, score, role, .. } = &self.filter;
        let named = |name: &str, value: &Option<String>| {
            value.as_ref().map(|value| format!("{}: {}", name.brief(40), value.brief(40)))
        };
        let group = Some(value.clone().unwrap_or_else(|| "not set".into()));
        let of_role = role.as_ref().map_or("score".into(), |role| format!("score of {role}"));
        let chips: [(_, &[&str]); 7] = [
            (field.as_ref().and_then(|field| named(field, &group)), &["field", "value", "grid"]),
            (named("reward", &self.reward_range()), &["min_reward", "max_reward"]),
            (named(&of_role, score), &["score", "role"]),
            (named("task", task), &["task"]),
            (named("error", error), &["error"]),
            (named("stop", stop), &["stop"]),
            (named("text", q), &["q"]),
        ];
        let without = |names: &[&str]| {
            names.iter().fold(here.without("page"), |link, name| link.without(name))
        };
        chips.into_iter().filter_map(|(words, names)| Some((words?, without(names)))).collect()
    }

    /// Whether the histogram leaves episodes out.
    pub fn narrows_rewards(&self) -> bool {
        let others = EpisodeFilter { min_reward: None, max_reward: None, ..self.filter.clone() };
        others != EpisodeFilter::default()
    }

    fn reward_range(&self) -> Option<String> {
        let [min, max] = [self.filter.min_reward, self.filter.max_reward];
        match (min.map(|min| min.short()), max.map(|max| max.short())) {
            (Some(min), Some(max)) if min == max => Some(min),
            (Some(min), Some(max)) => Some(format!("{min} to {max}")),
            (Some(min), None) => Some(format!("{min} or more")),
            (None, max) => max.map(|max| format!("{max} or less")),
        }
    }
}
