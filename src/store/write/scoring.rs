//! Adds scorings to a run. A new one is invisible until it is complete, so no mean mixes two.

use jiff::Timestamp;

use super::Writer;
use crate::store::rows::{to_iso, to_json};
use crate::store::{Run, Scoring, Settings, StoreError};
use crate::types::{RunId, ScoringId};

impl Writer {
    pub async fn begin_scoring(
        &self,
        run: RunId,
        settings: &Settings,
    ) -> Result<Scoring, StoreError> {
        let insert = sqlx::query_as(
            "INSERT INTO scoring (run, number, created_at, config, identity, layers)
             SELECT ?1, max(number) + 1, ?2, ?3, ?4, ?5 FROM scoring WHERE run = ?1
             RETURNING id, number",
        );
        let insert = (insert.bind(run.0).bind(to_iso(Timestamp::now())))
            .bind(to_json(&settings.config))
            .bind(to_json(&settings.identity))
            .bind(to_json(&settings.layers));
        // Its judges' calls will count in every scoring's totals.
        let forget = sqlx::query("UPDATE scoring SET summary = NULL WHERE run = ?").bind(run.0);
        let begin = async |db: &mut sqlx::SqliteConnection| {
            forget.execute(&mut *db).await?;
            Ok(insert.fetch_one(db).await?)
        };
        let (id, number) = self.transaction(begin).await?;
        Ok(Scoring { id: ScoringId(id), number })
    }

    /// Makes `new` current in place of the run's scoring. An error in it is owed only if it was
    /// owed before.
    pub async fn complete_scoring(&self, run: &Run, new: ScoringId) -> Result<(), StoreError> {
        let settle = sqlx::query(
            "UPDATE result AS new SET given_up = 1 WHERE scoring = ? AND NOT ok AND EXISTS (
                SELECT 1 FROM result old WHERE old.scoring = ? AND old.task = new.task
                    AND old.rollout = new.rollout AND (old.ok OR old.given_up))",
        );
        let complete = sqlx::query("UPDATE scoring SET completed_at = ? WHERE id = ?");
        let switch = async |db: &mut sqlx::SqliteConnection| {
            settle.bind(new.0).bind(run.scoring.id.0).execute(&mut *db).await?;
            complete.bind(to_iso(Timestamp::now())).bind(new.0).execute(&mut *db).await?;
            make_current(db, run.id, new).await
        };
        self.transaction(switch).await
    }

    pub async fn use_scoring(&self, run: RunId, scoring: ScoringId) -> Result<(), StoreError> {
        self.transaction(async |db| make_current(db, run, scoring).await).await
    }
}

async fn make_current(
    db: &mut sqlx::SqliteConnection,
    run: RunId,
    scoring: ScoringId,
) -> Result<(), StoreError> {
    let update = sqlx::query("UPDATE run SET scoring = ? WHERE id = ?").bind(scoring.0).bind(run.0);
    Ok(update.execute(db).await.map(drop)?)
}
