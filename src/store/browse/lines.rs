//! The rows of a list of episodes.

use serde::Serialize;

use crate::store::read::columns::Columns;
use crate::store::{Reader, Run, Slot, StoreError};
use crate::types::EpisodeId;

/// Enough of an episode to recognise it in a list. Texts are cut to 200 characters.
#[derive(Debug, Clone, Serialize)]
pub struct EpisodeLine {
    #[serde(skip)]
    pub slot: Slot,
    pub episode_id: EpisodeId,
    pub task_key: String,
    pub rollout: u32,
    pub attempt: u32,
    pub ok: bool,
    pub reward: Option<f64>,
    pub error_type: Option<String>,
    pub error: Option<String>,
    pub truncated: bool,
    pub turns: u64,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cost: Option<f64>,
    pub duration_ms: Option<u64>,
    pub task_name: Option<String>,
    pub prompt: Option<String>,
    pub answer: Option<String>,
    /// Of the last trainable trace, as in `results`: what its heaviest grader took for the answer,
    /// and how it ended.
    pub extracted: Option<String>,
    pub reply_end: Option<String>,
}

pub(super) const LINE: &str = "
    SELECT e.task, e.rollout, a.uid, t.key, e.attempt, x.ok, x.reward, x.error_type,
           substr(x.error, 1, 200), e.truncated, e.turns, e.input_tokens, e.output_tokens, e.cost,
           e.duration_ms, substr(t.fields ->> 'name', 1, 200), substr(t.prompt, 1, 200),
           substr(iif(w.task IS NULL, t.answer, w.answer), 1, 200),
           (SELECT substr(s.extracted, 1, 200) FROM score s
            WHERE s.scoring = x.scoring AND s.trace = c.id AND s.extracted NOTNULL),
           (SELECT substr(m.content, -200) FROM message m WHERE m.id = c.last_reply)
    FROM result x
    CROSS JOIN episode e ON e.id = x.episode
    CROSS JOIN attempt a ON a.task = e.task AND a.rollout = e.rollout AND a.number = e.attempt
    CROSS JOIN whole_task t ON t.id = e.task
    LEFT JOIN task_answer w ON w.scoring = ?1 AND w.task = e.task
    LEFT JOIN trace c ON c.id = (SELECT id FROM trace WHERE episode = e.id
                                 ORDER BY trainable DESC, id DESC)
    WHERE x.scoring = ?1 AND x.task = ?2 AND x.rollout = ?3";

impl Reader {
    /// The episodes that fill `slots` in the run's scoring.
    pub fn episode_lines(&self, run: &Run, slots: &[Slot]) -> Result<Vec<EpisodeLine>, StoreError> {
        let line = |slot: &Slot| {
            let parameters = (run.scoring.id, slot.task, slot.rollout);
            self.first(LINE, parameters, |row| Columns::of(row).episode_line())
        };
        slots.iter().filter_map(|slot| line(slot).transpose()).collect()
    }
}

impl Columns<'_> {
    fn episode_line(&mut self) -> Result<EpisodeLine, StoreError> {
        let slot = Slot { task: self.get()?, rollout: self.get()? };
        Ok(EpisodeLine {
            slot,
            rollout: slot.rollout,
            episode_id: self.get()?,
            task_key: self.get()?,
            attempt: self.get()?,
            ok: self.get()?,
            reward: self.get()?,
            error_type: self.get()?,
            error: self.get()?,
            truncated: self.get()?,
            turns: self.count()?,
            input_tokens: self.amount()?,
            output_tokens: self.amount()?,
            cost: self.get()?,
            duration_ms: self.amount()?,
            task_name: self.get()?,
            prompt: self.get()?,
            answer: self.get()?,
            extracted: self.get()?,
            reply_end: self.get()?,
        })
    }
}
