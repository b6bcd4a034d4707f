//! Why a trace scored what it did: each score with the reference that it used, and what the
//! judges replied.

use std::ops::Deref;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use crate::config::Config;
use crate::score::{Corrector, ReferenceSource, follow_correction, rerender};
use crate::store::{Images, JournaledCall, Reader, Run, StoreError};
use crate::taskset::TaskTemplate;
use crate::types::{FinishReason, Message, Purpose, Score, Task, TaskId, Trace};

const EXTRACTED: &str = "extracted";
const CITATIONS: &str = "citations";

#[derive(Debug, Clone, Serialize)]
pub struct ScoreReport {
    #[serde(flatten)]
    pub score: Score,
    /// What the grader compared the reply with. `None` if it needs none, or if that is not known.
    pub reference: Option<Value>,
}

#[derive(Debug, Clone, Serialize)]
pub struct JudgeReply {
    pub model: String,
    /// Set if an earlier scoring asked for it. A replay reuses the reply to an unchanged question.
    pub earlier_scoring: Option<u32>,
    pub finish_reason: Option<FinishReason>,
    pub reply: Arc<Message>,
}

impl Deref for ScoreReport {
    type Target = Score;

    fn deref(&self) -> &Score {
        &self.score
    }
}

impl ScoreReport {
    /// What the grader took for the answer: `Some(Null)` if it looked and found none.
    pub fn extracted(&self) -> Option<&Value> {
        self.detail.as_ref()?.get(EXTRACTED)
    }

    /// What a scan's judge quoted, each with the `idx` of its message.
    pub fn citations(&self) -> Vec<(usize, &str)> {
        let listed = self.detail.iter().filter_map(|detail| detail[CITATIONS].as_array()).flatten();
        listed
            .filter_map(|it| Some((it["idx"].as_u64()? as usize, it["quote"].as_str()?)))
            .collect()
    }

    /// The other parts of its detail, such as a judge's reason. One that is no object has no name.
    pub fn details(&self) -> Vec<(&str, &Value)> {
        let mut parts = match &self.detail {
            Some(Value::Object(parts)) => {
                parts.iter().map(|(name, part)| (name.as_str(), part)).collect()
            }
            Some(detail) => vec![("", detail)],
            None => Vec::new(),
        };
        parts.retain(|&(name, part)| {
            let is_graders_name = name == "grader" && part == self.grader();
            let is_cited =
                name == CITATIONS && part.as_array().map(Vec::len) == Some(self.citations().len());
            let is_scans_list = name == "choices"
                && self.detail.as_ref().is_some_and(|it| it["question"].is_string());
            name != EXTRACTED
                && !is_cited
                && !is_scans_list
                && !is_graders_name
                && !part.is_null()
                && part != ""
        });
        parts
    }
}

/// The references that one scoring gave one task.
pub(super) struct References<'t> {
    sources: Vec<(String, ReferenceSource)>,
    /// The task as it was stored, and as the scoring's graders saw it.
    stored: &'t Task,
    graded: Option<Task>,
}

impl<'t> References<'t> {
    /// `shown` has the answer that the views give. That is every grader's, unless one has its own.
    pub fn new(
        reader: &Reader,
        run: &Run,
        id: TaskId,
        stored: &'t Task,
        shown: &Task,
    ) -> Result<Self, StoreError> {
        let keys = Config::restore(reader.settings(run.scoring.id)?.layers);
        let taskset = keys.root().table("env").table("taskset");
        // Keys that this release cannot read leave the references unknown, and the episode readable.
        let Ok(sources) = ReferenceSource::of_graders(&taskset.table("task")) else {
            return Ok(Self { sources: Vec::new(), stored, graded: None });
        };
        let corrected = reader.corrected_answer(run.scoring.id, id)?;
        let graded =
            if corrected.is_some() || sources.iter().any(|(_, source)| source.is_graders_own()) {
                let mut task = stored.clone();
                let template = TaskTemplate::from_config(&taskset);
                let rendered = template.and_then(|template| rerender(&template, run, &mut task));
                if let Some(answer) = corrected {
                    Corrector::from_config(&taskset.table("task"))?.apply(&mut task, &answer);
                }
                rendered.ok().map(|()| task)
            } else {
                Some(shown.clone())
            };
        Ok(Self { sources, stored, graded })
    }

    pub fn scores(&self, trace: &Trace) -> Vec<ScoreReport> {
        let report = |score: &Score| {
            let mut report = ScoreReport { score: score.clone(), reference: None };
            report.reference = self.of(&report, trace.task.as_deref());
            report
        };
        trace.scores.iter().map(report).collect()
    }

    fn of(&self, score: &ScoreReport, traces_own: Option<&Task>) -> Option<Value> {
        let mut own = traces_own.cloned().map(Arc::new);
        if let (Some(own), Some(graded)) = (&mut own, &self.graded) {
            follow_correction(own, graded, self.stored.text("answer").as_deref());
        }
        let graded = own.as_deref().or(self.graded.as_ref())?;
        match self.sources.iter().find(|(name, _)| *name == score.name) {
            Some((_, source)) => source.reference(graded),
            // A hook or another tool that names an answer has compared it with the task's.
            None if score.extracted().is_none() => None,
            None if score.carried => traces_own.unwrap_or(self.stored).get("answer").cloned(),
            None => graded.get("answer").cloned(),
        }
    }
}

/// Those about `trace` up to the run's scoring, the newest scoring's first, whether or not a
/// verdict could be read from them.
pub(super) fn judge_replies(
    reader: &Reader,
    run: &Run,
    journal: &[JournaledCall],
    trace: &Trace,
) -> Result<Vec<JudgeReply>, StoreError> {
    let (current, mut replies) = (run.scoring.number, Vec::new());
    for entry in journal {
        let scoring = entry.scoring.unwrap_or(current);
        if entry.trace == trace.id
            && entry.call.purpose == Purpose::Judge
            && scoring <= current
            && let Some(reply) = entry.stored_ids.reply
        {
            replies.push(JudgeReply {
                model: entry.call.model.clone(),
                earlier_scoring: (scoring < current).then_some(scoring),
                finish_reason: entry.call.finish_reason.clone(),
                reply: reader.message(reply, Images::Linked)?,
            });
        }
    }
    replies.sort_by_key(|judge| current - judge.earlier_scoring.unwrap_or(current));
    Ok(replies)
}
