//! Streams the narrow columns of a run's traces, scores and calls.

use crate::store::{Reader, Run, Slot, StoreError};
use crate::types::{Purpose, TaskId, Usage};

/// A trace of an episode that is ok, with one of its scores if it has any.
#[derive(Debug)]
pub struct TraceRow<'r> {
    pub slot: Slot,
    /// The same in every row of one trace.
    pub row: i64,
    pub agent: &'r str,
    pub model: Option<&'r str>,
    pub trainable: bool,
    pub truncated: bool,
    pub stop_condition: Option<&'r str>,
    pub turns: u64,
    pub score_name: Option<&'r str>,
    pub score: Option<f64>,
    /// A reward has a weight; a metric has none.
    pub weight: Option<f64>,
    pub carried: bool,
    pub verdict: Option<&'r str>,
}

#[derive(Debug)]
pub struct CallRow<'r> {
    pub started_ms: u64,
    pub usage: Usage,
    pub latency_ms: Option<u64>,
    pub error: Option<&'r str>,
    pub purpose: Purpose,
    pub agent: &'r str,
}

pub(super) const TRACES: &str = "
    SELECT x.task, x.rollout, c.id, c.agent, c.model, c.trainable, c.truncated, c.stop_condition,
           c.turns, s.name, s.score, s.weight, s.carried, s.verdict
    FROM result x
    CROSS JOIN trace c ON c.episode = x.episode
    LEFT JOIN score s ON s.scoring = x.scoring AND s.trace = c.id
    WHERE x.scoring = ? AND x.ok ORDER BY x.task, x.rollout, c.id";

pub(super) const CALLS: &str = "
    SELECT started_ms, input_tokens, cached_tokens, output_tokens, reasoning_tokens, cost,
           latency_ms, error, purpose = 'judge', agent
    FROM task t CROSS JOIN call k ON k.task = t.id WHERE t.run = ? ORDER BY t.position";

impl Reader {
    /// The rows of one task come together, and so do those of one episode and of one trace.
    pub fn each_trace(
        &self,
        run: &Run,
        mut visit: impl FnMut(&TraceRow<'_>),
    ) -> Result<(), StoreError> {
        self.each(TRACES, [run.scoring.id], |mut row| {
            visit(&TraceRow {
                slot: Slot { task: row.get::<TaskId>()?, rollout: row.get()? },
                row: row.get()?,
                agent: row.text()?.unwrap_or_default(),
                model: row.text()?,
                trainable: row.get()?,
                truncated: row.get()?,
                stop_condition: row.text()?,
                turns: row.count()?,
                score_name: row.text()?,
                score: row.get()?,
                weight: row.get()?,
                carried: row.count()? > 0,
                verdict: row.text()?,
            });
            Ok(())
        })
    }

    /// The calls of every attempt, finished or not.
    pub fn each_call(
        &self,
        run: &Run,
        mut visit: impl FnMut(CallRow<'_>),
    ) -> Result<(), StoreError> {
        self.each(CALLS, [run.id], |mut row| {
            let (started_ms, usage) = (row.count()?, row.usage()?);
            let (latency_ms, error) = (row.amount()?, row.text()?);
            let purpose = if row.get()? { Purpose::Judge } else { Purpose::Agent };
            let agent = row.text()?.unwrap_or_default();
            visit(CallRow { started_ms, usage, latency_ms, error, purpose, agent });
            Ok(())
        })
    }
}
