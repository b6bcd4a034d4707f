//! The queries behind the viewer's lists. Each reads one run's range of an index, and loads text
//! only for the rows that are shown.

mod filter;
mod lines;
mod results;

pub use filter::{EpisodeFilter, EpisodeOrder, EpisodeOutcome, RankedSlot};
pub use lines::EpisodeLine;
pub use results::{EpisodeResult, TaskRange};

use super::read::columns::Columns;
use super::{Reader, Run, Slot, StoreError};
use crate::types::{Digest, EpisodeId};

/// An episode that has a stored call, but is not committed yet.
#[derive(Debug, Clone)]
pub struct Unfinished {
    pub episode_id: EpisodeId,
    pub slot: Slot,
    pub calls: u64,
}

const UNFINISHED: &str = "
    SELECT a.uid, a.task, a.rollout,
           (SELECT count(*) FROM call k
            WHERE k.task = a.task AND k.rollout = a.rollout AND k.attempt >= a.origin)
    FROM task t CROSS JOIN attempt a ON a.task = t.id
    WHERE t.run = ?1
      AND NOT EXISTS (SELECT 1 FROM episode e
                      WHERE e.task = a.task AND e.rollout = a.rollout AND e.attempt >= a.number)
      AND NOT EXISTS (SELECT 1 FROM attempt later WHERE later.task = a.task
                      AND later.rollout = a.rollout AND later.number > a.number)
    ORDER BY t.position";

impl Reader {
    /// A digest that changes whenever anything that can be read through `run` does. It does not
    /// read the run's episodes.
    pub fn revision(&self, run: &Run) -> Result<Digest, StoreError> {
        // A run has a cached summary only while nobody is changing it. Without one, any write to
        // the file may be the run's.
        let sql = "SELECT coalesce(summary, json_array((SELECT max(id) FROM episode),
                                                       (SELECT max(id) FROM call))),
                          (SELECT json_array(r.scoring, count(*), count(g.completed_at))
                           FROM run r JOIN scoring g ON g.run = r.id WHERE r.id = s.run)
                   FROM scoring s WHERE id = ?";
        let (contents, scorings): (String, String) =
            self.one(sql, [run.scoring.id], |row| Ok(row.try_into()?))?;
        let parts = [contents, scorings, format!("{run:?}")];
        Ok(Digest::of_fields(parts.iter().map(String::as_bytes)))
    }

    /// How many episodes the run's owner has begun and not ended, if it says.
    pub fn under_way(&self, run: &Run) -> Option<u64> {
        self.store().locks().under_way(&run.name)
    }

    /// In task order.
    pub fn unfinished(&self, run: &Run) -> Result<Vec<Unfinished>, StoreError> {
        self.all(UNFINISHED, [run.id], |row| {
            let mut row = Columns::of(row);
            let (episode_id, slot) = (row.get()?, Slot { task: row.get()?, rollout: row.get()? });
            Ok(Unfinished { episode_id, slot, calls: row.count()? })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::{Durability, Store};

    #[tokio::test]
    async fn no_list_reads_another_run() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("plans.db");
        let (store, _writer) = Store::create(&path, Durability::Normal).await.unwrap();
        let reader = store.reader().unwrap();
        let text = || Some("text".to_owned());
        let lists = [None, text()].into_iter().flat_map(|score| {
            let filter = EpisodeFilter { q: text(), stop: text(), score, ..Default::default() };
            [EpisodeOrder::Lowest, EpisodeOrder::Tokens]
                .map(|order| filter::matching_sql(&filter, order).unwrap())
        });
        let others = [UNFINISHED, lines::LINE, results::RESULTS, results::TRUNCATED];
        for sql in lists.chain(others.map(str::to_owned)) {
            let mut explain = reader.prepare(&format!("EXPLAIN QUERY PLAN {sql}")).unwrap();
            for step in explain.raw_query().mapped(|row| row.get::<_, String>(3)) {
                let step = step.unwrap();
                let is_scan = step.starts_with("SCAN") && !step.starts_with("SCAN (subquery");
                assert!(!is_scan && !step.contains("AUTOMATIC"), "{step}: {sql}");
            }
        }
    }
}
