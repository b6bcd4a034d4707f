//! Decides which run of the target an incoming run belongs to.

use super::Incoming;
use super::history::{MergeHistory, SourceRun};
use super::known::KnownRuns;
use super::scorings;
use super::source::IDS;
use crate::store::{Reader, Run, StoreError};
use crate::types::RunId;

/// For each attempt: its id, its run, how many calls it has, whether its episode is committed, and
/// when its last call began.
const ATTEMPTS: &str = "
    SELECT a.uid, t.run,
           (SELECT count(*) FROM call WHERE (task, rollout, attempt) = (a.task, a.rollout, a.number)),
           (SELECT count(*) FROM episode
            WHERE (task, rollout, attempt) = (a.task, a.rollout, a.number)),
           (SELECT max(started_ms) FROM call
            WHERE (task, rollout, attempt) = (a.task, a.rollout, a.number))";

pub enum Placement {
    /// The run of this name has all of it already.
    Present(String),
    /// That run has its episodes, but lacks some of its scorings or calls, which cannot be added.
    ScoredApart(String),
    Copy(Destination),
    /// Why it cannot be merged, as the rest of a sentence about it.
    Refused(String),
}

pub struct Destination {
    pub name: String,
    /// For a shard that does not join the run of its name: why not.
    pub kept_apart: Option<String>,
    /// `None` for a new run.
    pub(super) run: Option<RunId>,
}

impl Destination {
    pub fn is_new(&self) -> bool {
        self.run.is_none()
    }
}

pub fn decide(
    here: &Reader,
    known: &mut KnownRuns,
    incoming: &Incoming<'_>,
) -> Result<Placement, StoreError> {
    if incoming.reader.is_half_merged(incoming.run.id)? {
        return Ok(Placement::Refused("is half merged itself; finish that merge first".into()));
    }

    let mut same_name = Vec::new();
    for (run, history) in known.related_to(here, incoming)? {
        if let Some(source) = history.sources.iter().find(|source| source.uid == incoming.run.uid) {
            return place_again(here, incoming, &run, &history, source);
        }
        if history.name == incoming.run.name {
            same_name.push((run, history));
        }
    }
    if let Some(placement) = place_by_episodes(here, incoming)? {
        return Ok(placement);
    }
    let is_empty = incoming.id_ranges["call"].rows == 0 && incoming.id_ranges["episode"].rows == 0;
    let same_id = "SELECT name FROM run WHERE uid = ? AND scoring IS NOT NULL";
    if is_empty
        && let Some(name) = here.first(same_id, [&incoming.run.uid], |row| Ok(row.get(0)?))?
    {
        return Ok(Placement::Present(name));
    }
    let mut kept_apart = None;
    let is_sharded = incoming.share.is_some();
    if is_sharded {
        for (run, history) in &same_name {
            let Some(reason) = why_not_join(here, incoming, run, history)? else {
                return join_if_scored_alike(here, incoming, run, history);
            };
            kept_apart.get_or_insert(reason);
        }
    }
    let name = &incoming.run.name;
    if is_sharded
        && let Some(run) = here.run_named(name)?
        && here.is_shard(run.id)?
    {
        let problem = "cannot join a file that holds a shard of that name; name a new file \
                       with --db, and merge every shard into it";
        return Ok(Placement::Refused(problem.into()));
    }
    let name = known.free_name(here, name)?;
    Ok(Placement::Copy(Destination { name, kept_apart, run: None }))
}

fn join(run: &Run) -> Placement {
    Placement::Copy(Destination { name: run.name.clone(), kept_apart: None, run: Some(run.id) })
}

/// A mean has one grader, so the shards must have a complete scoring in common.
fn join_if_scored_alike(
    here: &Reader,
    incoming: &Incoming<'_>,
    run: &Run,
    history: &MergeHistory,
) -> Result<Placement, StoreError> {
    if scorings::in_common(here, run.id, history, incoming)?.is_some() {
        return Ok(join(run));
    }
    let ours = here.settings(run.scoring.id)?;
    let differences = ours.differences(&incoming.reader.settings(incoming.run.scoring.id)?);
    let by = differences.first().map(|it| format!(", by `{}`", it.key)).unwrap_or_default();
    Ok(Placement::Refused(format!(
        "is scored differently from the shards of `{}` that are here{by}; `resume` or `replay` \
         every shard in its own file, with the same hooks and release, or run again one whose \
         settings differ, and merge them again",
        run.name
    )))
}

fn diverged(name: &str) -> Placement {
    Placement::Refused(format!(
        "and run `{name}` here began as one, but it cannot be continued from where that run now \
         stands; merge into a new file to keep both"
    ))
}

/// For a run that has been merged into `run` before.
fn place_again(
    here: &Reader,
    incoming: &Incoming<'_>,
    run: &Run,
    history: &MergeHistory,
    source: &SourceRun,
) -> Result<Placement, StoreError> {
    if source.stamp.as_ref() == Some(&incoming.stamp) {
        return Ok(Placement::Present(run.name.clone()));
    }
    let seen =
        source.last_call.as_ref().map(|call| incoming.reader.call_mark(call.id)).transpose()?;
    let mut others = history.sources.iter().filter(|other| other.uid != source.uid);
    let overlaps =
        |other: &SourceRun| incoming.share.iter().any(|it| !it.held.is_disjoint(&other.held));
    let is_continuation = seen.flatten() == source.last_call
        && incoming.id_ranges["episode"].rows >= source.episodes
        && incoming.scorings.len() >= source.scorings.len()
        && !others.any(overlaps);
    if is_continuation && !has_local_work(here, run, history)? {
        return Ok(join(run));
    }
    Ok(place_by_episodes(here, incoming)?.unwrap_or_else(|| diverged(&run.name)))
}

/// Whether the run has episodes or agents' calls that did not come from a merge. If the source was
/// resumed too, the two have different attempts under the same numbers.
fn has_local_work(here: &Reader, run: &Run, history: &MergeHistory) -> Result<bool, StoreError> {
    let [calls, episodes, ..] = IDS;
    for ((table, rows), only) in [(episodes, ""), (calls, "AND x.purpose != 'judge'")] {
        let blocks = history.sources.iter().filter_map(|source| source.ids.get(table));
        let mut taken: Vec<_> = blocks.flat_map(|blocks| blocks.taken()).collect();
        taken.sort_unstable();
        let mut ids = here.prepare(&format!("SELECT x.id {rows} {only}"))?;
        for id in ids.query_map([run.id], |row| row.get::<_, i64>(0))? {
            let id = id?;
            let block = taken.get(taken.partition_point(|&(_, last)| last < id));
            if block.is_none_or(|&(first, _)| id < first) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// `None` if none of its episodes is here. They may have come by a backup, an import or another
/// merge, and their ids must stay unique in the file.
fn place_by_episodes(
    here: &Reader,
    incoming: &Incoming<'_>,
) -> Result<Option<Placement>, StoreError> {
    type Attempt = (String, RunId, i64, i64, Option<i64>);
    let of_run =
        format!("{ATTEMPTS} FROM task t CROSS JOIN attempt a ON a.task = t.id WHERE t.run = ?");
    let by_id = format!(
        "{ATTEMPTS} FROM attempt a CROSS JOIN task t ON t.id = a.task CROSS JOIN run r ON r.id = t.run
         WHERE a.uid = ? AND r.scoring IS NOT NULL"
    );
    let (mut theirs, mut ours) = (incoming.reader.prepare(&of_run)?, here.prepare(&by_id)?);
    let (mut holder, mut has_more_episodes, mut has_more) = (None, false, false);
    for attempt in theirs.query_map([incoming.run.id], |row| Attempt::try_from(row))? {
        let (uid, _, calls, episodes, last_ms) = attempt?;
        let found = ours.query_map([uid], |row| Attempt::try_from(row))?.next().transpose()?;
        let Some((_, run, our_calls, our_episodes, our_last_ms)) = found else {
            has_more_episodes = true;
            continue;
        };
        holder.get_or_insert(run);
        let has_other_calls = our_calls < calls || (our_calls == calls && our_last_ms != last_ms);
        has_more_episodes |= our_episodes < episodes || (episodes == 0 && has_other_calls);
        has_more |= has_other_calls;
    }
    let Some(holder) = holder else { return Ok(None) };
    let name = here.run_by_id(holder)?.name;
    if has_more_episodes {
        return Ok(Some(diverged(&name)));
    }
    let mut ours = Vec::new();
    for id in here.scoring_entries(holder)?.iter().map(|entry| entry.scoring.id) {
        ours.push((here.settings(id)?, here.correction_effects(id)?));
    }
    for theirs in incoming.scorings.iter().skip(1) {
        let mut is_here = false;
        for (settings, effects) in &ours {
            is_here |= scorings::is_alike(settings, effects, incoming, theirs.scoring)?;
        }
        has_more |= !is_here;
    }
    Ok(Some(if has_more { Placement::ScoredApart(name) } else { Placement::Present(name) }))
}

/// Why a shard cannot join a merged run of its name.
fn why_not_join(
    here: &Reader,
    incoming: &Incoming<'_>,
    run: &Run,
    history: &MergeHistory,
) -> Result<Option<String>, StoreError> {
    let (Some(ours), Some(theirs)) = (here.shard_set(run.id)?, &incoming.share) else {
        return Ok(Some("that run was not sharded".to_owned()));
    };
    let first = here.first_settings(run.id)?;
    let difference = first.key_differences(&incoming.settings).pop();
    let difference = difference.or_else(|| first.harness_differences(&incoming.settings).pop());
    Ok(if ours.count != theirs.count {
        Some(format!("that run has {} shards", ours.count))
    } else if let Some(difference) = difference {
        Some(format!("they differ in `{}`", difference.key))
    } else if run.size.task_digest != incoming.run.size.task_digest {
        Some("they differ in their data or in -n".to_owned())
    } else {
        let has_same_shard = |source: &SourceRun| !source.held.is_disjoint(&theirs.held);
        history
            .sources
            .iter()
            .any(has_same_shard)
            .then(|| "that run has another version of that shard".to_owned())
    })
}
