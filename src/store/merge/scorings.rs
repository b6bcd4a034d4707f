//! Pairs the scorings of a run's sources, so that shards which were replayed alike share a scoring.

use std::collections::HashMap;

use jiff::Timestamp;
use rusqlite::Connection;
use rusqlite::types::Value;

use super::Incoming;
use super::copy::copy_row;
use super::history::{MergeHistory, SourceRun};
use crate::store::corrections::EFFECTS;
use crate::store::read::columns::Columns;
use crate::store::reporting::ScoringEntry;
use crate::store::rows::{to_iso, to_json};
use crate::store::{Reader, Scoring, Settings, StoreError};
use crate::types::RunId;

/// The oldest scoring that is complete in `incoming` and in every source of `run`: its number
/// there, and its number here.
pub fn in_common(
    here: &Reader,
    run: RunId,
    history: &MergeHistory,
    incoming: &Incoming<'_>,
) -> Result<Option<(u32, u32)>, StoreError> {
    for ours in here.scoring_entries(run)?.into_iter().map(|entry| entry.scoring) {
        let mut finished = history.sources.iter().filter(|source| source.stamp.is_some());
        if !finished.all(|source| source.complete.contains(&ours.number)) {
            continue;
        }
        let (settings, effects) = (here.settings(ours.id)?, here.correction_effects(ours.id)?);
        for theirs in incoming.scorings.iter().filter(|entry| entry.is_complete) {
            if is_alike(&settings, &effects, incoming, theirs.scoring)? {
                return Ok(Some((theirs.scoring.number, ours.number)));
            }
        }
    }
    Ok(None)
}

/// Finds or adds a scoring here for each of the incoming run's. Returns their ids by the source's.
pub fn pair(
    db: &Connection,
    run: RunId,
    incoming: &Incoming<'_>,
    source: &mut SourceRun,
) -> Result<HashMap<i64, i64>, StoreError> {
    let mut ids = HashMap::new();
    for &ScoringEntry { scoring, replaced, .. } in &incoming.scorings {
        let (ours, mut found) = (all(db, run)?, None);
        for (id, number, settings) in &ours {
            let is_match = match source.scorings.get(&scoring.number) {
                Some(known) => known == number,
                None if source.scorings.values().any(|taken| taken == number) => false,
                None => {
                    let effects: String = db.query_row(EFFECTS, [id], |row| row.get(0))?;
                    is_alike(settings, &effects, incoming, scoring)?
                }
            };
            if is_match {
                found = Some((*id, *number));
                break;
            }
        }
        let (id, number) = match found {
            Some(found) => found,
            None => {
                let number = ours.last().map_or(1, |last| last.1 + 1);
                let (run, unset) = (run.0.into(), ("completed_at", Value::Null));
                let replaced = replaced.and_then(|theirs| source.scorings.get(&theirs).copied());
                let changes =
                    [("run", run), ("number", number.into()), ("replaced", replaced.into()), unset];
                (copy_row(incoming.reader, db, "scoring", scoring.id.0, &changes)?, number)
            }
        };
        let sql = "SELECT lacks_answers FROM scoring WHERE id = ?";
        if incoming.reader.one(sql, [scoring.id], |row| Ok(row.get(0)?))? {
            db.execute("UPDATE scoring SET lacks_answers = 1 WHERE id = ?", [id])?;
        }
        source.scorings.insert(scoring.number, number);
        ids.insert(scoring.id.0, id);
    }
    Ok(ids)
}

/// Decides which scorings are complete, and which one is current. A scoring is complete if it is
/// complete in every source. One that was made here stays complete, and current, until a merge adds
/// episodes. Otherwise the current one is that of the sources, if they agree, or else the newest
/// that is complete.
pub fn update(
    db: &Connection,
    run: RunId,
    incoming: &Incoming<'_>,
    history: &MergeHistory,
    has_grown: bool,
) -> Result<(), StoreError> {
    let sources: Vec<_> = history.sources.iter().filter(|source| source.stamp.is_some()).collect();
    let now = to_iso(Timestamp::now());
    for (id, number, _) in all(db, run)? {
        if sources.iter().all(|source| source.complete.contains(&number)) {
            let complete =
                "UPDATE scoring SET completed_at = ? WHERE id = ? AND completed_at IS NULL";
            db.execute(complete, (&now, id))?;
        } else if has_grown {
            db.execute("UPDATE scoring SET completed_at = NULL WHERE id = ?", [id])?;
        }
    }
    let agreed = sources.first().and_then(|source| source.current);
    let agreed =
        agreed.filter(|&number| sources.iter().all(|source| source.current == Some(number)));
    let current =
        "SELECT (SELECT number FROM scoring WHERE id = r.scoring) FROM run r WHERE id = ?";
    let current: Option<u32> = db.query_row(current, [run], |row| row.get(0))?;
    let is_from_a_source =
        |number: &u32| sources.iter().any(|source| source.complete.contains(number));
    let made_here = current.filter(|number| !has_grown && !is_from_a_source(number));
    db.execute(
        "UPDATE run SET scoring = (
             SELECT id FROM scoring WHERE run = ?1 AND completed_at IS NOT NULL
             ORDER BY number IS ?2 DESC, number DESC LIMIT 1)
         WHERE id = ?1",
        (run, made_here.or(agreed)),
    )?;
    // A run with a single source may have had -n or -r raised there.
    if let [source] = &history.sources[..] {
        for scoring in incoming.scorings.iter().map(|entry| entry.scoring) {
            let Settings { config, identity, layers } = incoming.reader.settings(scoring.id)?;
            let [config, identity, layers] =
                [to_json(&config), to_json(&identity), to_json(&layers)];
            db.execute(
                "UPDATE scoring SET config = ?1, identity = ?2, layers = ?3,
                                    pass_threshold = coalesce(?1 ->> 'pass_threshold' + 0.0, 1.0)
                 WHERE run = ?4 AND number = ?5",
                (config, identity, layers, run, source.scorings.get(&scoring.number)),
            )?;
        }
    }
    Ok(())
}

/// The id, number and settings of each of the run's scorings, the oldest first.
fn all(db: &Connection, run: RunId) -> Result<Vec<(i64, u32, Settings)>, StoreError> {
    let sql = "SELECT id, number, config, identity, layers FROM scoring WHERE run = ? ORDER BY 2";
    let read = |row: &rusqlite::Row<'_>| {
        let mut row = Columns::of(row);
        let (id, number) = (row.get()?, row.get()?);
        Ok((
            id,
            number,
            Settings { config: row.json()?, identity: row.json()?, layers: row.json()? },
        ))
    };
    db.prepare_cached(sql)?.query_and_then([run], read)?.collect()
}

/// Whether `theirs` is a scoring with these settings and the `effects` of these corrections.
pub fn is_alike(
    settings: &Settings,
    effects: &str,
    incoming: &Incoming<'_>,
    theirs: Scoring,
) -> Result<bool, StoreError> {
    // Each shard begins with the corrections to its own tasks, which no other shard has.
    let is_first_of_shard = incoming.share.is_some() && theirs.number == 1;
    Ok(settings.scores_alike(&incoming.reader.settings(theirs.id)?)
        && (is_first_of_shard || incoming.reader.correction_effects(theirs.id)? == effects))
}
