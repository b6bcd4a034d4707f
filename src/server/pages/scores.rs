//! A trace's scores, each with its own answer and reference, and the judges' replies.

use askama::Template;

use super::transcript::quote_link;
use crate::report::{EpisodeReport, JudgeReply, ScoreReport, TraceReport};
use crate::server::figure::{Excerpt, Figure};
use crate::server::link::Link;
use crate::types::FinishReason;

/// A longer part of a score's detail starts folded.
const UNFOLDED_BYTES: usize = 500;

/// Put it on a page with `{{ scores|safe }}`. It needs no heading and has no ids.
#[derive(Template)]
#[template(path = "scores.html")]
pub struct Scores<'e> {
    episode: &'e EpisodeReport,
    trace: &'e TraceReport,
    /// The page with the transcript, for quotes to lead to.
    page: Option<Link>,
}

impl<'e> Scores<'e> {
    pub fn new(episode: &'e EpisodeReport, trace: &'e TraceReport) -> Self {
        Self { episode, trace, page: None }
    }

    pub fn linked_to(self, page: &Link) -> Self {
        Self { page: Some(page.clone()), ..self }
    }

    /// The reward that counts most comes first, and the metrics last.
    fn by_weight(&self) -> Vec<&'e ScoreReport> {
        let weight = |score: &ScoreReport| score.weight.map_or(-1.0, f64::abs);
        let mut scores: Vec<_> = self.trace.scores.iter().collect();
        scores.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
        scores
    }

    /// Where scoring failed, the reply is most likely why.
    fn is_open(&self, judge: &JudgeReply) -> bool {
        self.episode.error.is_some() && judge.earlier_scoring.is_none()
    }
}
