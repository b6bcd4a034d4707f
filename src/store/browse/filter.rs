//! What a list of episodes can be narrowed and sorted by, and the part of that which takes SQL.

use serde::{Deserialize, Serialize};

use super::results::TaskRange;
use crate::config::Invalid;
use crate::store::{Reader, Run, Slot, StoreError};

/// An episode must meet every condition that is set.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct EpisodeFilter {
    pub outcome: Option<EpisodeOutcome>,
    pub min_reward: Option<f64>,
    pub max_reward: Option<f64>,
    /// A field of the tasks, and its value. Without a value, the tasks that lack the field.
    pub field: Option<String>,
    pub value: Option<String>,
    /// Text in the task's key, name or prompt, a last reply or the error, in any case.
    pub q: Option<String>,
    /// A task's key.
    pub task: Option<String>,
    /// An error's type.
    pub error: Option<String>,
    /// The stop condition of any trace.
    pub stop: Option<String>,
    /// A score that the episode has, in `role` or else in any. It is what `Lowest` and `Highest`
    /// then sort by.
    pub score: Option<String>,
    pub role: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EpisodeOutcome {
    Passed,
    Failed,
    Errored,
    Truncated,
    /// Of a task that both passed and failed.
    Flaky,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EpisodeOrder {
    #[default]
    Task,
    Newest,
    Lowest,
    Highest,
    Turns,
    Tokens,
    Slowest,
}

#[derive(Debug, Clone, Copy)]
pub struct RankedSlot {
    pub slot: Slot,
    /// The higher, the earlier it is listed.
    pub rank: f64,
}

impl EpisodeFilter {
    /// Refuses what could only be ignored.
    pub fn check(&self) -> Result<(), Invalid> {
        let problem = if self.value.is_some() && self.field.is_none() {
            "`value` needs `field`, which names a field of the tasks"
        } else if self.role.is_some() && self.score.is_none() {
            "`role` needs `score`, which names one of that role's scores"
        } else if !self.min_reward.into_iter().chain(self.max_reward).all(f64::is_finite) {
            "`min_reward` and `max_reward` must be finite numbers"
        } else {
            return Ok(());
        };
        Err(Invalid::new(problem))
    }

    /// The conditions that [`Reader::matching_slots`] applies, and no others.
    pub fn part_for_sql(&self) -> Self {
        let (outcome, min_reward, max_reward, field, value) = Default::default();
        Self { outcome, min_reward, max_reward, field, value, ..self.clone() }
    }
}

impl Reader {
    /// The slots that meet the [`part_for_sql`](EpisodeFilter::part_for_sql) of `filter`, in their
    /// own order, each with its rank in `order`. `None` if the episodes' results alone tell both.
    pub fn matching_slots(
        &self,
        run: &Run,
        filter: &EpisodeFilter,
        order: EpisodeOrder,
        tasks: &TaskRange,
    ) -> Result<Option<Vec<RankedSlot>>, StoreError> {
        let Some(sql) = matching_sql(filter, order) else { return Ok(None) };
        self.by_halves(run, tasks, |reader, tasks| reader.ranked(run, &sql, filter, tasks))
            .map(Some)
    }

    fn ranked(
        &self,
        run: &Run,
        sql: &str,
        filter: &EpisodeFilter,
        tasks: &TaskRange,
    ) -> Result<Vec<RankedSlot>, StoreError> {
        let EpisodeFilter { q: text, task, error, stop, score, role, .. } = filter;
        let (first, last) = (tasks.start(), tasks.end());
        let parameters =
            (run.scoring.id, run.id, text, task, error, stop, score, role, first, last);
        let mut found: Vec<RankedSlot> = Vec::new();
        self.each(sql, parameters, |mut row| {
            let slot = Slot { task: row.get()?, rollout: row.get()? };
            // Text can be found in several traces of one episode.
            if found.last().is_none_or(|last| last.slot != slot) {
                let rank = row.get::<Option<f64>>()?.unwrap_or(f64::NEG_INFINITY);
                found.push(RankedSlot { slot, rank });
            }
            Ok(())
        })?;
        Ok(found)
    }

    /// The episode's value of the score that `filter` names: the mean over the traces that have it.
    pub fn filtered_score(
        &self,
        run: &Run,
        filter: &EpisodeFilter,
        slot: Slot,
    ) -> Result<Option<f64>, StoreError> {
        let sql = "SELECT avg(s.score) FROM result x CROSS JOIN trace c ON c.episode = x.episode
                   CROSS JOIN score s ON s.scoring = x.scoring AND s.trace = c.id
                   WHERE x.scoring = ? AND x.task = ? AND x.rollout = ?
                     AND s.name = ? AND c.agent = coalesce(?, c.agent)";
        let parameters = (run.scoring.id, slot.task, slot.rollout, &filter.score, &filter.role);
        self.one(sql, parameters, |row| Ok(row.get(0)?))
    }
}

/// The statement holds only the conditions that are set, and nothing that a user wrote.
pub(super) fn matching_sql(filter: &EpisodeFilter, order: EpisodeOrder) -> Option<String> {
    let has_score = filter.score.is_some();
    let rank = match order {
        EpisodeOrder::Lowest if has_score => Some("-avg(s.score)"),
        EpisodeOrder::Highest if has_score => Some("avg(s.score)"),
        EpisodeOrder::Task | EpisodeOrder::Lowest | EpisodeOrder::Highest => None,
        EpisodeOrder::Newest => Some("x.episode"),
        EpisodeOrder::Turns => Some("e.turns"),
        EpisodeOrder::Tokens => Some("e.output_tokens"),
        EpisodeOrder::Slowest => Some("e.duration_ms"),
    };
    // A join's cursor keeps its position from row to row, where a subquery would search the index
    // again each time.
    let (mut joins, mut conditions) = (String::new(), String::new());
    if filter.task.is_some() {
        conditions += " AND x.task = (SELECT id FROM task WHERE run = ?2 AND key = ?4)";
    }
    if filter.error.is_some() {
        conditions += " AND x.error_type = ?5";
    }
    if filter.stop.is_some() {
        joins += " CROSS JOIN trace o ON o.episode = x.episode";
        conditions += " AND x.ok AND o.stop_condition = ?6";
    }
    if has_score {
        joins += " CROSS JOIN trace c ON c.episode = x.episode
                   CROSS JOIN score s ON s.scoring = x.scoring AND s.trace = c.id";
        conditions += " AND x.ok AND s.name = ?7 AND s.score NOTNULL
                        AND c.agent = coalesce(?8, c.agent)";
    }
    if filter.q.is_some() {
        joins += " LEFT JOIN trace r ON r.episode = x.episode
                   LEFT JOIN message m ON m.id = r.last_reply";
        conditions += " AND (x.task IN (
                SELECT id FROM whole_task WHERE id BETWEEN ?9 AND ?10 AND +run = ?2
                AND (holds(key, ?3) OR holds(prompt, ?3)
                     OR (instr(fields, '\"name\"') AND holds(fields ->> 'name', ?3))))
            OR holds(x.error, ?3) OR holds(m.content, ?3))";
    }
    if matches!(order, EpisodeOrder::Turns | EpisodeOrder::Tokens | EpisodeOrder::Slowest) {
        joins += " CROSS JOIN episode e ON e.id = x.episode";
    }
    if rank.is_none() && conditions.is_empty() {
        return None;
    }
    let rank = rank.unwrap_or("0");
    let grouped = if has_score { "GROUP BY x.task, x.rollout" } else { "" };
    Some(format!(
        "SELECT x.task, x.rollout, {rank} FROM result x{joins}
         WHERE x.scoring = ?1 AND x.task BETWEEN ?9 AND ?10{conditions}
         {grouped} ORDER BY x.task, x.rollout"
    ))
}
