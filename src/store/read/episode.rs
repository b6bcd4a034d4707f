//! Loads whole records: a task, a message, an episode with its traces.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::Reader;
use super::columns::Columns;
use crate::store::rows::{MessageExtra, PartLayout, TraceExtra};
use crate::store::{Attempt, Images, JournaledCall, Run, Slot, StoreError};
use crate::types::{
    Episode, Message, MessageId, Node, Prompt, Score, ScoringId, Task, TaskId, Timing, ToolCall,
    Trace,
};

#[derive(Debug, Clone)]
pub struct StoredEpisode {
    pub attempt: Arc<Attempt>,
    pub task: Arc<Task>,
    /// With the scores, the judges' calls and the result of one scoring.
    pub episode: Episode,
    pub(in crate::store) row: i64,
    pub(in crate::store) trace_rows: Vec<i64>,
}

/// Of the message `m`.
macro_rules! message_columns {
    () => {
        "extra, role, reasoning, content, EXISTS (SELECT 1 FROM tool_call k WHERE k.message = m.id)"
    };
}

impl Reader {
    /// Up to `limit` of the episodes in the run's scoring, in the order of their slots. Their tasks
    /// have their corrected answers.
    pub fn episodes_after(
        &self,
        run: &Run,
        after: Option<Slot>,
        limit: u32,
    ) -> Result<Vec<StoredEpisode>, StoreError> {
        let sql = "SELECT episode FROM result WHERE scoring = ? AND (task, rollout) > (?, ?)
                   ORDER BY task, rollout LIMIT ?";
        let Slot { task, rollout } = after.unwrap_or(Slot::BEFORE_ALL);
        self.all(sql, (run.scoring.id, task, rollout, limit), |row| {
            let mut stored = self.episode(run, row.get(0)?, Images::Inline)?;
            if let Some(answer) = self.corrected_answer(run.scoring.id, stored.attempt.slot.task)? {
                Arc::make_mut(&mut stored.task).fields.insert("answer".to_owned(), answer.into());
            }
            Ok(stored)
        })
    }

    pub(in crate::store) fn episode(
        &self,
        run: &Run,
        row: i64,
        images: Images,
    ) -> Result<StoredEpisode, StoreError> {
        let sql = "SELECT e.task, e.rollout, a.number, origin, uid, started_at, duration_ms, failure,
                          input_tokens, cached_tokens, output_tokens, reasoning_tokens, cost,
                          resumed, diverged, x.ok, x.error_type, x.error, NULL
                   FROM episode e
                   JOIN attempt a ON a.task = e.task AND a.rollout = e.rollout AND a.number = e.attempt
                   LEFT JOIN result x ON x.scoring = ?2 AND x.task = e.task
                        AND x.rollout = e.rollout AND x.episode = e.id
                   WHERE e.id = ?1";
        self.one(sql, (row, run.scoring.id), |columns| {
            let mut columns = Columns::of(columns);
            let attempt = Arc::new(columns.attempt(run.id)?);
            let (trace_rows, traces) = self.traces(run, &attempt, row, images)?.into_iter().unzip();
            let mut episode = Episode {
                id: attempt.id.clone(),
                started_at: attempt.started_at,
                duration: columns.millis()?,
                traces,
                error: columns.json()?,
                usage: columns.usage()?,
                resumed: columns.get()?,
                diverged: columns.get()?,
            };
            // A replay can fix an episode whose scoring failed, or fail on one that was ok.
            match (columns.get::<Option<bool>>()?, columns.failure()?) {
                (Some(true), _) => episode.clear_failures(),
                (_, failure) if episode.is_ok() => episode.error = failure,
                _ => {}
            }
            let task = Arc::new(self.task(attempt.slot.task, images)?);
            Ok(StoredEpisode { attempt, task, episode, row, trace_rows })
        })
    }

    pub fn task(&self, id: TaskId, images: Images) -> Result<Task, StoreError> {
        let sql = "SELECT key, idx, messages, prompt, data, fields FROM whole_task WHERE id = ?";
        self.one(sql, [id], |row| {
            let mut row = Columns::of(row);
            let (key, idx) = (row.get()?, row.count()?);
            let messages: Option<_> = self.json(row.text()?, images)?;
            let text: Option<String> = row.get()?;
            let prompt = match messages {
                Some(messages) => Some(Prompt::Messages(messages)),
                None => text.map(Prompt::Text),
            };
            let (row, fields) = (self.json(row.text()?, images)?, self.json(row.text()?, images)?);
            Ok(Task { key, idx, prompt, row, fields })
        })
    }

    pub fn message(&self, id: MessageId, images: Images) -> Result<Arc<Message>, StoreError> {
        let sql = concat!("SELECT ", message_columns!(), " FROM whole_message m WHERE id = ?");
        self.one(sql, [id], |row| self.message_in(&mut Columns::of(row), id, images))
    }

    /// Reads the `message_columns`.
    fn message_in(
        &self,
        row: &mut Columns<'_>,
        id: MessageId,
        images: Images,
    ) -> Result<Arc<Message>, StoreError> {
        let extra: MessageExtra = self.json(row.text()?, images)?;
        Ok(Arc::new(Message {
            role: row.word()?,
            reasoning: row.get()?,
            content: PartLayout::join(extra.parts, row.get()?),
            tool_calls: if row.get()? { self.tool_calls(id)? } else { Vec::new() },
            tool_call_id: extra.tool_call_id,
            name: extra.name,
            provider_state: extra.provider_state,
        }))
    }

    fn tool_calls(&self, message: MessageId) -> Result<Vec<ToolCall>, StoreError> {
        let sql = "SELECT uid, name, arguments FROM tool_call WHERE message = ? ORDER BY position";
        self.all(sql, [message], |row| {
            Ok(ToolCall { id: row.get(0)?, name: row.get(1)?, arguments: row.get(2)? })
        })
    }

    fn traces(
        &self,
        run: &Run,
        attempt: &Attempt,
        episode: i64,
        images: Images,
    ) -> Result<Vec<(i64, Trace)>, StoreError> {
        let mut journal = self.journal(attempt)?;
        journal.retain(|entry| entry.scoring.is_none_or(|number| number == run.scoring.number));
        let sql = "SELECT id, extra, uid, agent, trainable, model, stop_condition, truncated,
                          (SELECT specs FROM toolset WHERE id = toolset), started_ms,
                          boot_ms, setup_ms, agent_ms, finalize_ms, scoring_ms
                   FROM trace WHERE episode = ? ORDER BY id";
        self.all(sql, [episode], |row| {
            let mut row = Columns::of(row);
            let id = row.get()?;
            let TraceExtra { error, retried, state, artifacts, info, task } =
                self.json(row.text()?, images)?;
            let mut trace = Trace {
                id: row.get()?,
                agent: row.get()?,
                trainable: row.get()?,
                model: row.get()?,
                stop_condition: row.get()?,
                truncated: row.get()?,
                tools: row.json()?,
                started_at: row.time()?,
                timing: Timing {
                    boot: row.millis()?,
                    setup: row.millis()?,
                    agent: row.millis()?,
                    finalize: row.millis()?,
                    scoring: row.millis()?,
                },
                nodes: self.nodes(id, images)?,
                scores: self.scores(run.scoring.id, id)?,
                calls: Vec::new(),
                task,
                error,
                retried,
                state,
                artifacts,
                info,
            };
            self.add_calls(&mut trace, &journal, images)?;
            Ok((id, trace))
        })
    }

    fn nodes(&self, trace: i64, images: Images) -> Result<Vec<Node>, StoreError> {
        let sql = concat!(
            "SELECT message, parent, ",
            message_columns!(),
            ", sampled FROM node LEFT JOIN whole_message m ON m.id = message WHERE trace = ? ORDER BY idx"
        );
        let mut earlier = 0;
        self.all(sql, [trace], |row| {
            let mut row = Columns::of(row);
            let stored = row.get()?;
            // Code that walks a trace relies on this, so a damaged file must not break it.
            let parent = row.index()?.filter(|&parent| parent < earlier);
            earlier += 1;
            let node = Node::new(parent, self.message_in(&mut row, stored, images)?, row.get()?);
            Ok(Node { stored: Some(stored), ..node })
        })
    }

    fn scores(&self, scoring: ScoringId, trace: i64) -> Result<Vec<Score>, StoreError> {
        let sql = "SELECT name, score, weight, detail, carried FROM score
                   WHERE scoring = ? AND trace = ? ORDER BY kind DESC, name";
        self.all(sql, (scoring, trace), |row| {
            let mut row = Columns::of(row);
            Ok(Score {
                name: row.get()?,
                value: row.get()?,
                weight: row.get()?,
                detail: row.json()?,
                carried: row.get()?,
            })
        })
    }

    fn add_calls(
        &self,
        trace: &mut Trace,
        journal: &[JournaledCall],
        images: Images,
    ) -> Result<(), StoreError> {
        let nodes: HashMap<_, _> = trace
            .nodes
            .iter()
            .enumerate()
            .filter_map(|(at, node)| Some((node.stored?, at)))
            .collect();
        for entry in journal.iter().filter(|entry| entry.trace == trace.id) {
            let mut call = entry.call.clone();
            call.node = entry.stored_ids.reply.and_then(|reply| nodes.get(&reply).copied());
            call.reply = match (call.node, entry.stored_ids.reply) {
                (Some(node), _) => Some(trace.nodes[node].message.clone()),
                (None, reply) => reply.map(|reply| self.message(reply, images)).transpose()?,
            };
            trace.calls.push(call);
        }
        Ok(())
    }

    fn json<T: DeserializeOwned + Default>(
        &self,
        json: Option<&str>,
        images: Images,
    ) -> Result<T, StoreError> {
        let Some(json) = json else { return Ok(T::default()) };
        let json = if images == Images::Inline { self.attach(json)? } else { Cow::Borrowed(json) };
        Ok(serde_json::from_str(&json)?)
    }
}
