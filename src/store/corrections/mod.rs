//! Corrections to tasks: those that people have recorded, and those that each scoring was made with.

mod identity;
mod options;
mod suspects;

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;

pub use identity::TaskIdentity;
pub use suspects::{GivenAnswer, Miss};

use super::read::columns::Columns;
use super::rows::to_iso;
use super::{Images, Reader, Run, StoreError};
use crate::types::{ScoringId, Task, TaskId};

/// One entry in the history. With neither an answer nor an exclusion, it undoes those before it.
#[derive(Debug, Clone, Serialize)]
pub struct Correction {
    #[serde(skip)]
    pub uid: String,
    pub taskset: String,
    pub task_key: String,
    #[serde(skip)]
    pub identity: TaskIdentity,
    pub answer: Option<String>,
    pub excluded: bool,
    pub reason: Option<String>,
    pub author: Option<String>,
    pub created_at: Timestamp,
}

/// A correction as it bears on one task of one run, so with its answer in that run's terms.
#[derive(Debug, Clone)]
pub struct CorrectedTask {
    pub task: TaskId,
    pub correction: Correction,
}

/// A task of a run that has the key which was asked for.
pub struct KeyedTask {
    pub run: Run,
    pub id: TaskId,
    pub task: Task,
    pub identity: TaskIdentity,
}

const COLUMNS: &str =
    "c.uid, c.taskset, c.task_key, c.identity, c.excluded, c.reason, c.author, c.created_at";

/// What the corrections of scoring `?` come to, as text that is equal for equal effects.
pub(super) const EFFECTS: &str = "
    SELECT json_group_array(json_array(t.key, iif(x.excluded, NULL, w.answer)) ORDER BY t.key)
    FROM task_correction x CROSS JOIN task t ON t.id = x.task
    LEFT JOIN task_answer w ON w.scoring = x.scoring AND w.task = x.task WHERE x.scoring = ?";

impl Correction {
    pub fn is_undo(&self) -> bool {
        self.answer.is_none() && !self.excluded
    }
}

impl CorrectedTask {
    /// The tasks, in order, that one of two lists treats otherwise than the other.
    pub fn differing(a: &[Self], b: &[Self]) -> Vec<TaskId> {
        let effects = |all: &[Self]| -> BTreeSet<_> {
            all.iter().map(|it| (it.task, it.correction.answer.clone())).collect()
        };
        let (a, b) = (effects(a), effects(b));
        let mut tasks: Vec<_> = a.symmetric_difference(&b).map(|&(task, _)| task).collect();
        tasks.dedup();
        tasks
    }
}

impl Reader {
    /// The whole history, the newest first.
    pub fn corrections(&self) -> Result<Vec<Correction>, StoreError> {
        let sql = format!(
            "SELECT {COLUMNS}, c.answer FROM correction c ORDER BY c.created_at DESC, c.uid DESC"
        );
        self.all(&sql, [], |row| Columns::of(row).correction())
    }

    /// Those that `scoring` was made with, in the order of their tasks.
    pub fn applied_corrections(
        &self,
        scoring: ScoringId,
    ) -> Result<Vec<CorrectedTask>, StoreError> {
        let sql = format!(
            "SELECT x.task, {COLUMNS}, iif(x.excluded, NULL, w.answer)
             FROM task_correction x CROSS JOIN correction c ON c.uid = x.correction
             LEFT JOIN task_answer w ON w.scoring = x.scoring AND w.task = x.task
             WHERE x.scoring = ? ORDER BY x.task"
        );
        self.all(&sql, [scoring], |row| {
            let mut row = Columns::of(row);
            Ok(CorrectedTask { task: row.get()?, correction: row.correction()? })
        })
    }

    /// Those that hold for the run's tasks now, or held at the time `as_of`, in the order of their
    /// tasks.
    pub fn due_corrections(
        &self,
        run: &Run,
        as_of: Option<Timestamp>,
    ) -> Result<Vec<CorrectedTask>, StoreError> {
        let mut due = self.task_histories(run, as_of)?;
        due.dedup_by_key(|entry| entry.task);
        due.retain(|entry| !entry.correction.is_undo());
        Ok(due)
    }

    /// Every entry that is about one of the run's tasks: by task, and then the newest first.
    pub fn task_histories(
        &self,
        run: &Run,
        as_of: Option<Timestamp>,
    ) -> Result<Vec<CorrectedTask>, StoreError> {
        let sql = format!(
            "SELECT t.id, {COLUMNS}, c.answer
             FROM correction c CROSS JOIN task t ON t.run = ?1 AND t.key = c.task_key
             WHERE +t.position < ?2 AND (?3 IS NULL OR c.created_at <= ?3)
             ORDER BY +t.id, c.created_at DESC, c.uid DESC"
        );
        let parameters = (run.id, run.size.tasks as i64, as_of.map(to_iso));
        let keyed = self.all(&sql, parameters, |row| {
            let mut row = Columns::of(row);
            Ok(CorrectedTask { task: row.get()?, correction: row.correction()? })
        })?;
        if keyed.is_empty() {
            return Ok(keyed);
        }
        let (config, mut own) = (self.settings(run.scoring.id)?.config, Vec::new());
        for history in keyed.chunk_by(|a, b| a.task == b.task) {
            let task = self.task(history[0].task, Images::Linked)?;
            let identity = TaskIdentity::of(run, &config, &task);
            for entry in history.iter().filter(|it| it.correction.identity.is_same(&identity)) {
                let mut entry = entry.clone();
                let Correction { identity: corrected, answer, .. } = &mut entry.correction;
                if let Some(answer) = answer {
                    let Some(fitted) = corrected.answer_for(&identity, answer) else {
                        continue;
                    };
                    *answer = fitted;
                }
                own.push(entry);
            }
        }
        Ok(own)
    }

    /// The answer that a correction gave `task` in `scoring`.
    pub fn corrected_answer(
        &self,
        scoring: ScoringId,
        task: TaskId,
    ) -> Result<Option<String>, StoreError> {
        let sql =
            "SELECT w.answer FROM task_correction x CROSS JOIN task_answer w USING (scoring, task)
                   WHERE x.scoring = ? AND x.task = ? AND NOT x.excluded";
        Ok(self.first(sql, (scoring, task), |row| Ok(row.get::<_, Option<String>>(0)?))?.flatten())
    }

    /// The run's scoring if that has a result for `task`, else the newest complete one before it that has.
    pub fn last_scoring_of(
        &self,
        run: &Run,
        task: TaskId,
    ) -> Result<Option<ScoringId>, StoreError> {
        let sql =
            "SELECT id FROM scoring g WHERE run = ?1 AND number <= ?2 AND completed_at IS NOT NULL
                     AND EXISTS (SELECT 1 FROM result WHERE scoring = g.id AND task = ?3)
                   ORDER BY number DESC";
        self.first(sql, (run.id, run.scoring.number, task), |row| Ok(row.get(0)?))
    }

    /// The task with this key in every run that has one, the newest run first.
    pub fn tasks_keyed(&self, key: &str) -> Result<Vec<KeyedTask>, StoreError> {
        let mut found = Vec::new();
        for run in self.runs()? {
            if let Some((id, _)) = self.task_keyed(run.id, key)? {
                let task = self.task(id, Images::Linked)?;
                let config = self.settings(run.scoring.id)?.config;
                let identity = TaskIdentity::of(&run, &config, &task);
                found.push(KeyedTask { run, id, task, identity });
            }
        }
        Ok(found)
    }

    /// How many of the run's planned episodes are those of tasks that its scoring excludes. The
    /// tasks of an imported run need not all have as many.
    pub fn excluded_slots(&self, run: &Run) -> Result<u64, StoreError> {
        let sql = "SELECT sum(coalesce(?2, (SELECT count(DISTINCT rollout) FROM episode WHERE task = x.task)))
                   FROM task_correction x WHERE scoring = ?1 AND excluded";
        let size = &run.size;
        let each = (size.planned == size.tasks * u64::from(size.rollouts)).then_some(size.rollouts);
        self.one(sql, (run.scoring.id, each), |row| Columns::of(row).count())
    }

    /// Whether the runs' scorings differ in the correction of a task that both have. One correction
    /// may give two runs two letters, and a run of mended data needs none.
    pub fn corrections_differ(&self, a: &Run, b: &Run) -> Result<bool, StoreError> {
        let sql = "SELECT EXISTS (
            SELECT 1 FROM task_correction x CROSS JOIN task t ON t.id = x.task
            CROSS JOIN task o ON o.run = ?3 AND o.key = t.key
            LEFT JOIN task_correction y ON y.scoring = ?2 AND y.task = o.id
            LEFT JOIN task_answer v ON v.scoring = ?1 AND v.task = t.id
            LEFT JOIN task_answer w ON w.scoring = ?2 AND w.task = o.id
            WHERE x.scoring = ?1 AND x.correction IS NOT y.correction
              AND iif(x.excluded, y.excluded IS NOT 1, v.answer IS NOT coalesce(w.answer, o.answer)))";
        let lacks = |a: &Run, b: &Run| {
            self.one(sql, (a.scoring.id, b.scoring.id, b.id), |row| Ok(row.get::<_, bool>(0)?))
        };
        Ok(lacks(a, b)? || lacks(b, a)?)
    }

    pub(super) fn correction_effects(&self, scoring: ScoringId) -> Result<String, StoreError> {
        self.one(EFFECTS, [scoring], |row| Ok(row.get(0)?))
    }
}

impl Columns<'_> {
    /// [`COLUMNS`], and then the answer.
    fn correction(&mut self) -> Result<Correction, StoreError> {
        Ok(Correction {
            uid: self.get()?,
            taskset: self.get()?,
            task_key: self.get()?,
            identity: self.json()?,
            excluded: self.get()?,
            reason: self.get()?,
            author: self.get()?,
            created_at: self.time()?,
            answer: self.get()?,
        })
    }
}
