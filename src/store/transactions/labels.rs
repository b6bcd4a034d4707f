//! Adds labels, and records which episodes were drawn. Neither needs the run's owner.

use jiff::Timestamp;

use crate::config::Invalid;
use crate::store::labels::NewLabel;
use crate::store::rows::{to_iso, to_json};
use crate::store::value::row;
use crate::store::{Run, StoreError, Writer};
use crate::types::EpisodeId;

const ADD_LABEL: &str = "
    INSERT INTO label (run, episode, name, created_at, value, verdict, note, author, sampled)
    SELECT id, ?2, ?3, max(?4, coalesce((
               SELECT strftime('%Y-%m-%dT%H:%M:%fZ', max(created_at), '+0.001 seconds')
               FROM label WHERE run = ?1 AND episode = ?2 AND name = ?3), '')), ?5, ?6, ?7, ?8, ?9
    FROM run WHERE id = ?1 AND scoring IS NOT NULL RETURNING 1";

const ADD_DRAWS: &str = "
    INSERT INTO draw (run, episode, place)
    SELECT r.id, drawn.value, drawn.key + 1 FROM run r, json_each(?2) drawn
    WHERE r.id = ?1 AND r.scoring IS NOT NULL
    ON CONFLICT DO UPDATE SET place = max(place, excluded.place)";

impl Writer {
    /// All of them or none.
    pub async fn add_labels(
        &self,
        labels: &[NewLabel],
        author: Option<&str>,
    ) -> Result<(), StoreError> {
        let mut connection = self.async_connection().await?;
        let mut transaction = connection.begin().await?;
        let now = to_iso(Timestamp::now());
        for NewLabel { run, episode_id, name, rating, note, sampled } in labels {
            let values = row![
                *run,
                episode_id.as_str(),
                name.as_str(),
                now.as_str(),
                rating.value,
                rating.verdict.as_deref(),
                note.as_deref(),
                author,
                *sampled,
            ];
            if transaction.execute(ADD_LABEL, &values).await?.is_empty() {
                return Err(Invalid::new("the run has been removed").into());
            }
        }
        transaction.commit().await
    }

    /// `sample` is in the order in which it was drawn.
    pub async fn add_draws(&self, run: &Run, sample: &[EpisodeId]) -> Result<(), StoreError> {
        self.execute(ADD_DRAWS, &row![run.id, to_json(&sample)]).await?;
        Ok(())
    }
}
