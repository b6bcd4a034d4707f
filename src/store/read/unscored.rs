//! What a replay reads: the episodes that its scoring lacks, and the tasks of its run.

use super::Reader;
use super::columns::Columns;
use super::episode::StoredEpisode;
use crate::secrets;
use crate::store::{Images, Run, Slot, StoreError};
use crate::types::{ScoringId, Task, TaskId, json};

const PAGE_EPISODES: u32 = 256;
/// A page ends early once its episodes are about this large.
const PAGE_BYTES: usize = 2 << 20;

/// Those of scoring `?1`, and those of the tasks that it excludes, which have no result in it.
const CANDIDATES: [&str; 2] = [
    "(SELECT task, rollout, episode FROM result WHERE scoring = ?1)",
    "(SELECT e.task, e.rollout, e.id AS episode, max(e.attempt)
      FROM task_correction y CROSS JOIN episode e ON e.task = y.task
      WHERE y.scoring = ?1 AND y.excluded GROUP BY e.task, e.rollout)",
];
const IS_UNSCORED: &str = "
    task <= ?3 AND task NOT IN (SELECT task FROM task_correction WHERE scoring = ?2 AND excluded)
    AND NOT EXISTS (SELECT 1 FROM result
        WHERE scoring = ?2 AND task = x.task AND rollout = x.rollout AND episode = x.episode)";

/// The episodes of a run's scoring that have no result in another, which does not exclude them.
#[derive(Debug, Clone)]
pub struct Unscored {
    pub run: Run,
    pub other: ScoringId,
    /// Leaves out the tasks that come after this one.
    pub last_task: Option<TaskId>,
}

impl Unscored {
    pub fn count(&self, reader: &Reader) -> Result<u64, StoreError> {
        let counts =
            CANDIDATES.map(|rows| format!("(SELECT count(*) FROM {rows} x WHERE {IS_UNSCORED})"));
        let sql = format!("SELECT {}", counts.join(" + "));
        let parameters = (self.run.scoring.id, self.other, self.bound());
        reader.one(&sql, parameters, |row| Columns::of(row).count())
    }

    /// The next few, in the order of their slots; none at the end.
    pub fn page(
        &self,
        reader: &Reader,
        after: Option<Slot>,
    ) -> Result<Vec<StoredEpisode>, StoreError> {
        let later = CANDIDATES.map(|rows| {
            format!(
                "SELECT episode, task, rollout FROM {rows} x
                 WHERE {IS_UNSCORED} AND (task, rollout) > (?4, ?5)"
            )
        });
        let sql =
            format!("{} ORDER BY task, rollout LIMIT {PAGE_EPISODES}", later.join(" UNION ALL "));
        let Slot { task, rollout } = after.unwrap_or(Slot::BEFORE_ALL);
        let parameters = (self.run.scoring.id, self.other, self.bound(), task, rollout);
        let (mut page, mut bytes) = (Vec::new(), 0);
        for row in reader.all(&sql, parameters, |row| Ok(row.get::<_, i64>(0)?))? {
            let mut stored = reader.episode(&self.run, row, Images::Inline)?;
            stored.reveal_secrets();
            bytes += stored.bytes();
            page.push(stored);
            if bytes > PAGE_BYTES {
                break;
            }
        }
        Ok(page)
    }

    fn bound(&self) -> TaskId {
        self.last_task.unwrap_or(TaskId(i64::MAX))
    }
}

impl Reader {
    /// The last of the run's first `count` tasks. Ids follow the order of tasks.
    pub fn last_of_first_tasks(&self, run: &Run, count: u64) -> Result<TaskId, StoreError> {
        let sql = "SELECT coalesce(max(id), 0) FROM
                   (SELECT id FROM task WHERE run = ? ORDER BY position LIMIT ?)";
        self.one(sql, (run.id, count.min(run.size.tasks) as i64), |row| Ok(row.get(0)?))
    }

    /// Hands each of the run's tasks to `visit` in order, keeping none.
    pub fn each_stored_task(
        &self,
        run: &Run,
        mut visit: impl FnMut(Task),
    ) -> Result<(), StoreError> {
        let sql = "SELECT id FROM task WHERE run = ? AND position < ? ORDER BY position";
        self.each(sql, (run.id, run.size.tasks as i64), |mut row| {
            visit(self.task(row.get()?, Images::Inline)?);
            Ok(())
        })
    }
}

impl StoredEpisode {
    /// Lets graders see what the first ones saw. A replay needs no key, so masks may be left.
    fn reveal_secrets(&mut self) {
        secrets::reveal(&mut self.task).ok();
        for trace in &mut self.episode.traces {
            secrets::reveal(&mut trace.task).ok();
            secrets::reveal(&mut trace.state).ok();
            for node in &mut trace.nodes {
                secrets::reveal(&mut node.message).ok();
            }
        }
    }

    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        let mut bytes = self.task.bytes();
        for trace in &self.episode.traces {
            bytes += trace.artifacts.values().map(String::len).sum::<usize>();
            bytes += trace.state.values().map(json::bytes).sum::<usize>();
            for message in trace.nodes.iter().map(|node| &node.message) {
                bytes += message.content.bytes();
                bytes += message.reasoning.as_ref().map_or(0, String::len);
                bytes += message.tool_calls.iter().map(|call| call.arguments.len()).sum::<usize>();
            }
        }
        bytes
    }
}
