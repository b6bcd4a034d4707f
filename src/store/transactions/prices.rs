//! Gives a cost to stored calls that have none.

use super::scoring::SET_SUMMARIES_ASIDE;
use crate::store::rows::to_json;
use crate::store::value::row;
use crate::store::{StoreError, Writer};
use crate::types::{CallId, RunId};

const CALLS_PER_TRANSACTION: usize = 10_000;

/// An episode counts the calls that it sent or reused. The judges of later scorings are no part of it.
const ADD_TO_EPISODES: &str = "
    UPDATE episode SET cost = coalesce(cost, 0) + added.dollars FROM (
        SELECT e.id, sum(json_extract(p.value, '$[1]')) AS dollars
        FROM json_each(?1) p
        CROSS JOIN call k ON k.id = json_extract(p.value, '$[0]')
        CROSS JOIN attempt a ON a.task = k.task AND a.rollout = k.rollout
            AND k.attempt BETWEEN a.origin AND a.number
        CROSS JOIN episode e ON e.task = a.task AND e.rollout = a.rollout AND e.attempt = a.number
        WHERE (k.attempt = e.attempt OR k.reply IS NOT NULL AND (k.purpose = 'judge' OR k.reply IN (
            SELECT n.message FROM trace c JOIN node n ON n.trace = c.id WHERE c.episode = e.id)))
        AND coalesce(k.scoring = (
            SELECT min(g.number) FROM scoring g CROSS JOIN result x ON x.scoring = g.id
            WHERE g.run = ?2 AND x.task = e.task AND x.rollout = e.rollout AND x.episode = e.id), 1)
        GROUP BY e.id) AS added
    WHERE episode.id = added.id";

const SET_ON_CALLS: &str = "
    UPDATE call SET cost = json_extract(p.value, '$[1]')
    FROM json_each(?) p WHERE call.id = json_extract(p.value, '$[0]')";

impl Writer {
    /// Sets the costs of calls of `run` that had none, and adds them to their episodes. Only the
    /// run's owner may call this.
    pub async fn fill_in_costs(
        &self,
        run: RunId,
        costs: &[(CallId, f64)],
    ) -> Result<(), StoreError> {
        for chunk in costs.chunks(CALLS_PER_TRANSACTION) {
            let pairs: Vec<_> = chunk.iter().map(|(call, cost)| (call.0, cost)).collect();
            let pairs = to_json(&pairs);
            let mut connection = self.async_connection().await?;
            let mut transaction = connection.begin().await?;
            transaction.execute(ADD_TO_EPISODES, &row![pairs.as_str(), run]).await?;
            transaction.execute(SET_ON_CALLS, &row![pairs]).await?;
            transaction.execute(SET_SUMMARIES_ASIDE, &row![run]).await?;
            transaction.commit().await?;
        }
        Ok(())
    }
}
