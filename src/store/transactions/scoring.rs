//! Adds and changes a run's scorings. A new one is invisible until it is complete, so no mean
//! mixes two.

use jiff::Timestamp;
use sqlx::Row;

use super::connection::only_row;
use super::run::COPY_PASS_THRESHOLD;
use crate::store::rows::{to_iso, to_json};
use crate::store::value::row;
use crate::store::{Run, Scoring, Settings, StoreError, Writer};
use crate::types::{RunId, ScoringId};

const MAKE_CURRENT: &str = "UPDATE run SET scoring = ? WHERE id = ?";

/// For when what the run has spent, or its list of scorings, changes.
pub(super) const SET_SUMMARIES_ASIDE: &str = "UPDATE scoring SET former_summary = coalesce(summary, former_summary), summary = NULL WHERE run = ?";

impl Writer {
    pub async fn begin_scoring(
        &self,
        run: RunId,
        settings: &Settings,
    ) -> Result<Scoring, StoreError> {
        let mut connection = self.async_connection().await?;
        let mut transaction = connection.begin().await?;
        // The new scoring's judges will add to the cost in every cached summary.
        transaction.execute(SET_SUMMARIES_ASIDE, &row![run]).await?;
        let sql = "INSERT INTO scoring (run, number, created_at, config, identity, layers)
                   SELECT ?1, max(number) + 1, ?2, ?3, ?4, ?5 FROM scoring WHERE run = ?1
                   RETURNING id, number";
        let Settings { config, identity, layers } = settings;
        let now = to_iso(Timestamp::now());
        let values = row![run, now, to_json(config), to_json(identity), to_json(layers)];
        let added = only_row(transaction.execute(sql, &values).await?)?;
        let scoring = Scoring { id: ScoringId(added.try_get(0)?), number: added.try_get(1)? };
        transaction.execute(COPY_PASS_THRESHOLD, &row![scoring.id]).await?;
        transaction.commit().await?;
        Ok(scoring)
    }

    /// Notes that every reference of `scoring` has been [added](Self::add_answers).
    pub async fn complete_answers(&self, scoring: ScoringId) -> Result<(), StoreError> {
        self.execute("UPDATE scoring SET lacks_answers = 0 WHERE id = ?", &row![scoring]).await?;
        Ok(())
    }

    /// Makes `new` the run's current scoring. A slot that has an error in `new` is pending only if
    /// it was pending in the old scoring too.
    pub async fn complete_scoring(&self, run: &Run, new: ScoringId) -> Result<(), StoreError> {
        let give_up = "
            UPDATE result AS new SET given_up = 1 WHERE scoring = ? AND NOT ok AND EXISTS (
                SELECT 1 FROM result old WHERE old.scoring = ? AND old.task = new.task
                    AND old.rollout = new.rollout AND (old.ok OR old.given_up))";
        let complete = "UPDATE scoring SET completed_at = ?, replaced = ? WHERE id = ?";
        let mut connection = self.async_connection().await?;
        let mut transaction = connection.begin().await?;
        transaction.execute(give_up, &row![new, run.scoring.id]).await?;
        transaction
            .execute(complete, &row![to_iso(Timestamp::now()), run.scoring.number, new])
            .await?;
        transaction.execute(MAKE_CURRENT, &row![new, run.id]).await?;
        transaction.commit().await
    }

    pub async fn use_scoring(&self, run: RunId, scoring: ScoringId) -> Result<(), StoreError> {
        self.execute(MAKE_CURRENT, &row![scoring, run]).await?;
        Ok(())
    }

    /// The slots that have an error keep it, and are no longer pending.
    pub async fn give_up_errors(&self, scoring: ScoringId) -> Result<(), StoreError> {
        let sql = "UPDATE result SET given_up = 1 WHERE scoring = ? AND NOT ok";
        self.execute(sql, &row![scoring]).await?;
        Ok(())
    }

    /// Only the run's owner may call this. It sets aside the summaries of the run's other scorings,
    /// whose totals the owner may have changed.
    pub async fn cache_summary(
        &self,
        run: RunId,
        scoring: ScoringId,
        summary: String,
    ) -> Result<(), StoreError> {
        let sql = "UPDATE scoring SET summary = iif(id = ?1, ?2, NULL),
                          former_summary = iif(id = ?1, NULL, coalesce(summary, former_summary))
                   WHERE run = ?3";
        self.execute(sql, &row![scoring, summary, run]).await?;
        Ok(())
    }
}
