//! A grader with its name and weight, which turn its grades into a trace's scores.

use serde_json::{Value, json};

use super::grader::{Grade, Grader, Submission, task_failure};
use crate::types::{Failure, Score};

/// Where a score's name is not its grader's, the key in its detail that names the grader.
const GRADER_KEY: &str = "grader";

pub struct NamedGrader {
    pub name: String,
    /// `None` for a metric.
    pub weight: Option<f64>,
    pub priority: i64,
    pub grader: Box<dyn Grader>,
}

impl NamedGrader {
    /// Metrics come first, so that rewards can read them, and judges last.
    pub fn phase(&self) -> (bool, bool) {
        (self.grader.calls_a_model(), self.weight.is_some())
    }

    pub async fn scores(&self, submission: &Submission<'_>) -> Result<Vec<Score>, Failure> {
        let named = |failure: Failure| Failure {
            message: format!("grader `{}`: {}", self.name, failure.message),
            ..failure
        };
        let grades = self.grader.grade(submission).await.map_err(named)?;
        grades.into_iter().map(|grade| self.score(grade).map_err(named)).collect()
    }

    /// This grader's scores among `old`, with its current weight.
    pub fn carry_over(&self, old: &[Score]) -> Result<Vec<Score>, Failure> {
        let own = old.iter().filter(|score| grader_of(score) == self.name);
        let carried: Vec<_> = own
            .map(|score| Score { weight: self.weight, carried: true, ..score.clone() })
            .collect();
        if carried.is_empty() {
            let problem = format!(
                "grader `{}` needs what the agent left in its runtime, which is gone, and has no \
                 earlier score to carry over",
                self.name
            );
            return Err(task_failure(problem));
        }
        Ok(carried)
    }

    fn score(&self, grade: Grade) -> Result<Score, Failure> {
        let Grade { name, value, mut detail, is_metric, weight } = grade;
        let weight = self.weight.map(|own| own * weight);
        if !(value * weight.unwrap_or(1.0)).is_finite() {
            return Err(task_failure(format!("{value} is not a score")));
        }
        if name.is_some()
            && let Value::Object(detail) = detail.get_or_insert_with(|| json!({}))
        {
            detail.insert(GRADER_KEY.to_owned(), self.name.as_str().into());
        }
        let name = name.unwrap_or_else(|| self.name.clone());
        let weight = if is_metric { None } else { weight };
        Ok(Score { weight, detail, ..Score::metric(name, value) })
    }
}

/// The name of the grader that gave a stored score.
pub fn grader_of(score: &Score) -> &str {
    score.detail.as_ref().and_then(|detail| detail[GRADER_KEY].as_str()).unwrap_or(&score.name)
}
