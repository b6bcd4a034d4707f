//! The answers that a run gave to each task, in a form that can be compared with other runs'.

use serde_json::Value;

use super::options::{Options, lettered};
use crate::stats::reaches;
use crate::store::{Images, Reader, Run, Slot, StoreError};
use crate::types::TaskId;

/// A scored episode.
#[derive(Debug)]
pub struct GivenAnswer {
    pub task_key: String,
    pub slot: Slot,
    pub attempt: u32,
    pub extracted: Option<String>,
    /// `None` if it passed.
    pub miss: Option<Miss>,
}

/// An option's letter is given as its text, which is the same however the options were ordered.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Miss {
    pub reference: Option<String>,
    /// `None` if the grader found no answer, or names none.
    pub answer: Option<String>,
}

const ANSWERS: &str = "
    SELECT t.key, x.task, x.rollout, x.attempt, x.reward, iif(w.task IS NULL, t.answer, w.answer),
           (SELECT s.extracted FROM trace c CROSS JOIN score s ON s.scoring = x.scoring AND s.trace = c.id
            WHERE c.episode = x.episode AND c.trainable AND s.extracted IS NOT NULL ORDER BY c.id DESC)
    FROM result x CROSS JOIN task t ON t.id = x.task
    LEFT JOIN task_answer w ON w.scoring = x.scoring AND w.task = x.task
    WHERE x.scoring = ? AND x.reward IS NOT NULL ORDER BY x.task, x.rollout";

impl Reader {
    pub fn each_given_answer(
        &self,
        run: &Run,
        pass_threshold: f64,
        mut visit: impl FnMut(GivenAnswer),
    ) -> Result<(), StoreError> {
        let config = self.settings(run.scoring.id)?.config;
        self.each(ANSWERS, [run.scoring.id], |mut row| {
            let (task_key, slot) = (row.get()?, Slot { task: row.get()?, rollout: row.get()? });
            let (attempt, passed) = (row.get()?, reaches(row.get()?, pass_threshold));
            let (reference, extracted): (_, Option<String>) = (row.get()?, row.get()?);
            let miss =
                (!passed).then(|| self.miss(&config, slot.task, reference, extracted.clone()));
            visit(GivenAnswer { task_key, slot, attempt, extracted, miss: miss.transpose()? });
            Ok(())
        })
    }

    fn miss(
        &self,
        config: &Value,
        task: TaskId,
        reference: Option<String>,
        answer: Option<String>,
    ) -> Result<Miss, StoreError> {
        let Some(picked) = answer.as_deref().and_then(lettered) else {
            return Ok(Miss { reference, answer });
        };
        let options = Options::of(config, &self.task(task, Images::Linked)?);
        let named = reference.as_deref().and_then(|it| options.texts(&options.positions(it)?));
        Ok(Miss { reference: named.or(reference), answer: options.texts(&picked).or(answer) })
    }
}
