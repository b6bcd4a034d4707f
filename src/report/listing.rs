//! The episodes that a filter accepts, and its counts. The viewer's list, tabs and histogram, the
//! API and the downloads all come from here, so a figure is the length of the list that it links to.
//!
//! Each input takes a pass over the run, so a caller can read them at once and cache them apart.

use super::fields::TaskGroups;
use super::threshold::pass_threshold;
use crate::stats::reaches;
use crate::store::browse::{
    EpisodeFilter, EpisodeOrder, EpisodeOutcome, EpisodeResult, RankedSlot, TaskRange,
};
use crate::store::reporting::TaskResults;
use crate::store::{Reader, Run, Slot, StoreError};
use crate::types::TaskId;

/// How episodes came out, one by one and task by task.
#[derive(Debug)]
pub struct Results {
    pub pass_threshold: f64,
    /// In order. They do not say which errors are retryable.
    pub tasks: Vec<TaskResults>,
    episodes: Vec<EpisodeResult>,
}

/// A filter, with what the store has found for it.
#[derive(Clone, Copy)]
pub struct Criteria<'a> {
    pub filter: &'a EpisodeFilter,
    pub order: EpisodeOrder,
    /// The tasks of the filter's group, if it names one.
    pub group: Option<&'a [TaskId]>,
    /// From [`Reader::matching_slots`].
    pub matching: Option<&'a [RankedSlot]>,
}

#[derive(Debug, Default)]
pub struct Listing {
    pub episodes: Vec<RankedSlot>,
    /// As they would be with no `outcome` in the filter.
    pub outcomes: OutcomeCounts,
    /// As they would be with no bounds on the reward.
    pub rewards: Vec<f64>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct OutcomeCounts {
    pub all: u64,
    pub passed: u64,
    pub failed: u64,
    pub errored: u64,
    pub truncated: u64,
    pub flaky_tasks: u64,
}

/// The slots of all the episodes that `filter` accepts, in order.
pub fn filtered_slots(
    reader: &Reader,
    run: &Run,
    filter: &EpisodeFilter,
) -> Result<Vec<Slot>, StoreError> {
    let (tasks, order) = (reader.task_range(run)?, EpisodeOrder::Task);
    let groups =
        filter.field.as_ref().map(|field| TaskGroups::of(reader, run, field)).transpose()?;
    let matching = reader.matching_slots(run, filter, order, &tasks)?;
    let criteria = Criteria::new(filter, order, groups.as_ref(), matching.as_deref());
    let listing = Results::read(reader, run, &tasks)?.list(criteria);
    Ok(listing.episodes.iter().map(|episode| episode.slot).collect())
}

impl<'a> Criteria<'a> {
    /// `groups` are those of the filter's field.
    pub fn new(
        filter: &'a EpisodeFilter,
        order: EpisodeOrder,
        groups: Option<&'a TaskGroups>,
        matching: Option<&'a [RankedSlot]>,
    ) -> Self {
        let value = filter.value.as_deref().unwrap_or_default();
        Self { filter, order, group: groups.map(|groups| groups.tasks_with(value)), matching }
    }

    fn is_within_bounds(&self, reward: Option<f64>) -> bool {
        let EpisodeFilter { min_reward, max_reward, .. } = self.filter;
        min_reward.is_none_or(|min| reward.is_some_and(|reward| reaches(reward, min)))
            && max_reward.is_none_or(|max| reward.is_some_and(|reward| reaches(max, reward)))
    }

    /// `None` if the rank is not the reward's to give.
    fn rank_by_reward(&self, reward: Option<f64>) -> Option<f64> {
        let sign = match (self.order, &self.filter.score) {
            (EpisodeOrder::Lowest, None) => -1.0,
            (EpisodeOrder::Highest, None) => 1.0,
            _ => return None,
        };
        Some(reward.map_or(f64::NEG_INFINITY, |reward| sign * reward))
    }
}

impl Results {
    pub fn read(reader: &Reader, run: &Run, tasks: &TaskRange) -> Result<Self, StoreError> {
        let pass_threshold = pass_threshold(reader, run)?;
        let episodes = reader.episode_results(run, tasks)?;
        let total = |episodes: &[EpisodeResult]| {
            let mut task = TaskResults::none(episodes[0].task);
            episodes.iter().for_each(|one| task.add(one.ok, one.reward, pass_threshold));
            task
        };
        let tasks = episodes.chunk_by(|a, b| a.task == b.task).map(total).collect();
        Ok(Self { pass_threshold, tasks, episodes })
    }

    /// The tasks that are in `group`, or else all, each with its episodes.
    pub fn by_task<'r>(
        &'r self,
        mut group: Option<&'r [TaskId]>,
    ) -> impl Iterator<Item = (&'r TaskResults, &'r [EpisodeResult])> {
        let mut rest = &self.episodes[..];
        self.tasks.iter().filter_map(move |task| {
            let own = rest.split_off(..(task.ok + task.errored) as usize)?;
            if let Some(group) = &mut group {
                advance_to(group, task.task, |&id| id)?;
            }
            Some((task, own))
        })
    }

    pub fn list(&self, criteria: Criteria<'_>) -> Listing {
        let (mut listing, mut matching) = (Listing::default(), criteria.matching);
        for (task, episodes) in self.by_task(criteria.group) {
            let counted_before = listing.outcomes.all;
            for episode in episodes {
                let found = match &mut matching {
                    Some(matching) => advance_to(matching, episode.slot(), |found| found.slot),
                    None => Some(RankedSlot { slot: episode.slot(), rank: 0.0 }),
                };
                let Some(found) = found else { continue };
                let has = |outcome| self.has_outcome(task, episode, outcome);
                let is_in_tab = criteria.filter.outcome.is_none_or(has);
                if is_in_tab {
                    listing.rewards.extend(episode.reward);
                }
                if !criteria.is_within_bounds(episode.reward) {
                    continue;
                }
                listing.outcomes.add(has);
                if is_in_tab {
                    let rank = criteria.rank_by_reward(episode.reward).unwrap_or(found.rank);
                    listing.episodes.push(RankedSlot { rank, ..found });
                }
            }
            let is_counted = listing.outcomes.all > counted_before;
            listing.outcomes.flaky_tasks += u64::from(is_counted && task.is_flaky());
        }
        if criteria.order != EpisodeOrder::Task {
            listing.episodes.sort_by(|a, b| b.rank.total_cmp(&a.rank));
        }
        listing
    }

    fn has_outcome(
        &self,
        task: &TaskResults,
        episode: &EpisodeResult,
        outcome: EpisodeOutcome,
    ) -> bool {
        let passes = episode.reward.map(|reward| reaches(reward, self.pass_threshold));
        match outcome {
            EpisodeOutcome::Passed => passes == Some(true),
            EpisodeOutcome::Failed => passes == Some(false),
            EpisodeOutcome::Errored => !episode.ok,
            EpisodeOutcome::Truncated => episode.truncated,
            EpisodeOutcome::Flaky => task.is_flaky(),
        }
    }
}

impl OutcomeCounts {
    fn add(&mut self, has: impl Fn(EpisodeOutcome) -> bool) {
        self.all += 1;
        self.passed += u64::from(has(EpisodeOutcome::Passed));
        self.failed += u64::from(has(EpisodeOutcome::Failed));
        self.errored += u64::from(has(EpisodeOutcome::Errored));
        self.truncated += u64::from(has(EpisodeOutcome::Truncated));
    }
}

/// Drops the items of `sorted` that come before `wanted`, and returns the next one if it is that.
fn advance_to<T: Copy, K: Ord>(sorted: &mut &[T], wanted: K, key: impl Fn(&T) -> K) -> Option<T> {
    while sorted.first().is_some_and(|first| key(first) < wanted) {
        sorted.split_off_first();
    }
    sorted.first().filter(|first| key(first) == wanted).copied()
}
