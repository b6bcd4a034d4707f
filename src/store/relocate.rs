//! Follows a folder that a run's tasks name in their fields to its new place.

use super::rows::to_json;
use super::{StoreError, Writer};
use crate::types::RunId;

impl Writer {
    /// Rewrites each value that is the absolute path `old`, or a path under it.
    pub async fn relocate_tasks(&self, run: RunId, old: &str, new: &str) -> Result<(), StoreError> {
        let [old, new] = [old, new].map(|path| {
            let mut unclosed = to_json(&path);
            unclosed.pop();
            unclosed
        });
        let update = sqlx::query(
            r#"UPDATE task
               SET fields = replace(replace(fields, ?2 || '/', ?3 || '/'), ?2 || '"', ?3 || '"')
               WHERE run = ?1"#,
        );
        let update = update.bind(run.0).bind(old).bind(new);
        self.transaction(async |db| Ok(update.execute(db).await.map(drop)?)).await
    }
}
