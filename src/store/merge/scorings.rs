//! Pairs the scorings of a run's pieces, so that shards which were replayed alike share a scoring.

use std::collections::HashMap;

use jiff::Timestamp;
use rusqlite::Connection;
use rusqlite::types::Value;

use super::Incoming;
use super::copy::copy_row;
use super::history::{MergeHistory, Piece};
use crate::store::read::columns::Columns;
use crate::store::rows::{to_iso, to_json};
use crate::store::{Settings, StoreError};
use crate::types::RunId;

/// Finds or adds a scoring here for each of the incoming run's. Returns their ids by the source's.
pub fn pair(
    db: &Connection,
    run: RunId,
    incoming: &Incoming<'_>,
    piece: &mut Piece,
) -> Result<HashMap<i64, i64>, StoreError> {
    let mut ids = HashMap::new();
    for (at, scoring) in incoming.scorings.iter().map(|entry| entry.scoring).enumerate() {
        let (ours, theirs) = (all(db, run)?, incoming.reader.settings(scoring.id)?);
        let is_match = |(_, number, settings): &&(i64, u32, Settings)| {
            let is_free = !piece.scorings.values().any(|taken| taken == number);
            match piece.scorings.get(&scoring.number) {
                Some(known) => known == number,
                // The first scoring is the one that was played, whatever its hooks were by the end.
                None => at == 0 || (is_free && is_alike(settings, &theirs)),
            }
        };
        let (id, number) = match ours.iter().find(is_match) {
            Some(&(id, number, _)) => (id, number),
            None => {
                let number = ours.last().map_or(1, |last| last.1 + 1);
                let (run, unset) = (run.0.into(), ("completed_at", Value::Null));
                let changes = [("run", run), ("number", number.into()), unset];
                (copy_row(incoming.reader, db, "scoring", scoring.id.0, &changes)?, number)
            }
        };
        piece.scorings.insert(scoring.number, number);
        ids.insert(scoring.id.0, id);
    }
    Ok(ids)
}

/// A scoring is complete if it is so in every piece; one made here is not once episodes are added.
/// Until then it stays current. Else the pieces' is, if they agree, or the newest that is complete.
pub fn settle(
    db: &Connection,
    run: RunId,
    incoming: &Incoming<'_>,
    history: &MergeHistory,
    has_grown: bool,
) -> Result<(), StoreError> {
    let pieces: Vec<_> = history.pieces.iter().filter(|piece| piece.stamp.is_some()).collect();
    let now = to_iso(Timestamp::now());
    for (id, number, _) in all(db, run)? {
        if pieces.iter().all(|piece| piece.complete.contains(&number)) {
            let complete =
                "UPDATE scoring SET completed_at = ? WHERE id = ? AND completed_at IS NULL";
            db.execute(complete, (&now, id))?;
        } else if has_grown {
            db.execute("UPDATE scoring SET completed_at = NULL WHERE id = ?", [id])?;
        }
    }
    let agreed = pieces.first().and_then(|piece| piece.current);
    let agreed = agreed.filter(|&number| pieces.iter().all(|piece| piece.current == Some(number)));
    let current =
        "SELECT (SELECT number FROM scoring WHERE id = r.scoring) FROM run r WHERE id = ?";
    let current: Option<u32> = db.query_row(current, [run], |row| row.get(0))?;
    let is_brought = |number: &u32| pieces.iter().any(|piece| piece.complete.contains(number));
    let made_here = current.filter(|number| !has_grown && !is_brought(number));
    db.execute(
        "UPDATE run SET scoring = (
             SELECT id FROM scoring WHERE run = ?1 AND completed_at IS NOT NULL
             ORDER BY number IS ?2 DESC, number DESC LIMIT 1)
         WHERE id = ?1",
        (run, made_here.or(agreed)),
    )?;
    // A run that is one piece may have had -n or -r raised at its source.
    if let [piece] = &history.pieces[..] {
        for scoring in incoming.scorings.iter().map(|entry| entry.scoring) {
            let Settings { config, identity, layers } = incoming.reader.settings(scoring.id)?;
            let [config, identity, layers] =
                [to_json(&config), to_json(&identity), to_json(&layers)];
            db.execute(
                "UPDATE scoring SET config = ?, identity = ?, layers = ? WHERE run = ? AND number = ?",
                (config, identity, layers, run, piece.scorings.get(&scoring.number)),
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

/// Hooks are compared by content, since their paths differ from one machine to the next.
fn is_alike(a: &Settings, b: &Settings) -> bool {
    a.identity.differences(&b.identity).is_empty()
        && a.layers.code.values().eq(b.layers.code.values())
}
