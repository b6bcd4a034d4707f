//! Records a correction, and gives a scoring those that it is made with.

use serde_json::Value;

use super::connection::Transaction;
use crate::store::corrections::{CorrectedTask, Correction};
use crate::store::rows::{to_iso, to_json};
use crate::store::value::row;
use crate::store::{StoreError, Writer};
use crate::types::ScoringId;

/// No replay reads an excluded task, so its scores are kept for the one that brings it back.
const KEEP_SCORES: &str = "
    INSERT OR IGNORE INTO score (scoring, trace, kind, name, score, weight, carried, detail, extracted, verdict)
    SELECT ?1, s.trace, s.kind, s.name, s.score, s.weight, s.carried, s.detail, s.extracted, s.verdict
    FROM task_correction x CROSS JOIN episode e ON e.task = x.task CROSS JOIN trace c ON c.episode = e.id
    CROSS JOIN score s ON s.scoring = (SELECT r.scoring FROM scoring g JOIN run r ON r.id = g.run WHERE g.id = ?1)
                      AND s.trace = c.id
    WHERE x.scoring = ?1 AND x.excluded";

impl Writer {
    pub async fn add_correction(&self, correction: &Correction) -> Result<(), StoreError> {
        let sql =
            "INSERT INTO correction (uid, taskset, task_key, identity, answer, excluded, reason,
                                           author, created_at)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let values = row![
            correction.uid.as_str(),
            correction.taskset.as_str(),
            correction.task_key.as_str(),
            to_json(&correction.identity),
            correction.answer.as_deref(),
            correction.excluded,
            correction.reason.as_deref(),
            correction.author.as_deref(),
            to_iso(correction.created_at),
        ];
        self.execute(sql, &values).await?;
        Ok(())
    }

    /// For tasks that have no result in `scoring` yet. Only the run's owner may call this.
    pub async fn apply_corrections(
        &self,
        scoring: ScoringId,
        tasks: &[CorrectedTask],
    ) -> Result<(), StoreError> {
        if tasks.is_empty() {
            return Ok(());
        }
        let mut connection = self.async_connection().await?;
        let mut transaction = connection.begin().await?;
        for task in tasks {
            apply(&mut transaction, scoring, task).await?;
        }
        transaction.execute(KEEP_SCORES, &row![scoring]).await?;
        transaction.commit().await
    }

    /// Of the scores that excluded tasks keep, drops those that a scan of this `name` gave to another
    /// question than it now `asks`.
    pub async fn drop_other_answers(
        &self,
        scoring: ScoringId,
        name: &str,
        asks: &Value,
    ) -> Result<(), StoreError> {
        let sql = "DELETE FROM score WHERE scoring = ?1 AND name = ?2 AND EXISTS (
                       SELECT 1 FROM json_each(?3) asked WHERE asked.value IS NOT detail ->> asked.key)";
        self.execute(sql, &row![scoring, name, to_json(asks)]).await?;
        Ok(())
    }
}

async fn apply(
    transaction: &mut Transaction<'_>,
    scoring: ScoringId,
    CorrectedTask { task, correction }: &CorrectedTask,
) -> Result<(), StoreError> {
    let sql = "INSERT OR REPLACE INTO task_correction VALUES (?, ?, ?, ?)";
    let values = row![scoring, *task, correction.uid.as_str(), correction.excluded];
    transaction.execute(sql, &values).await?;
    if let Some(answer) = correction.answer.as_deref() {
        let sql = "INSERT OR REPLACE INTO task_answer VALUES (?, ?, ?)";
        transaction.execute(sql, &row![scoring, *task, answer]).await?;
    }
    Ok(())
}
