//! What a run's labels say of its graders.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::labelling::Standing;
use super::sample::RandomOrder;
use super::scale::{Scale, Scales};
use crate::report;
use crate::stats::{Agreement, CorrectedMean, DrawnEpisode, GradedTask, reaches};
use crate::store::labels::{Label, Rating};
use crate::store::reporting::TaskLabel;
use crate::store::{Reader, Run, StoreError};
use crate::types::{EpisodeId, TaskId};

/// How many of the episodes on which the two differ are listed. The views have them all.
const LISTED_DISAGREEMENTS: usize = 1000;

/// By the labels' names.
pub type Checks = BTreeMap<String, LabelCheck>;

#[derive(Debug, Clone, Serialize)]
pub struct LabelCheck {
    /// The episodes that have a label, and those of them that have it because they were drawn.
    pub count: u64,
    pub sampled: u64,
    #[serde(flatten)]
    pub agreement: Agreement,
    /// The grader's own mean over the tasks.
    pub uncorrected: Option<f64>,
    pub corrected: Option<CorrectedMean>,
    /// The places in the run's sample, and how many of them have no label.
    pub sample_size: u64,
    pub unlabelled: u64,
    pub disagreed: u64,
    pub disagreements: Vec<Disagreement>,
    /// Each complete scoring that has this score, the oldest first.
    pub scorings: Vec<ScoringAgreement>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Disagreement {
    pub episode_id: EpisodeId,
    #[serde(flatten)]
    pub task: TaskLabel,
    pub score: Rating,
    pub label: Rating,
    pub note: Option<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct ScoringAgreement {
    pub scoring: u32,
    #[serde(flatten)]
    pub agreement: Agreement,
}

/// Reads through `run.scoring`. A run with no labels costs one look-up.
pub fn check(reader: &Reader, run: &Run) -> Result<Checks, StoreError> {
    let labels = reader.labels(run.id)?;
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for standing in Standing::all(&labels) {
        by_name.entry(&standing.latest.name).or_default().push(standing);
    }
    if by_name.is_empty() {
        return Ok(Checks::new());
    }
    let scales = Scales::of(reader, run)?;
    let checks = by_name.into_iter().map(|(name, labels)| {
        Ok((name.clone(), LabelCheck::of(reader, run, &scales.find_or_plain(name), &labels)?))
    });
    checks.collect()
}

impl LabelCheck {
    fn of(
        reader: &Reader,
        run: &Run,
        scale: &Scale,
        labels: &[Standing<'_>],
    ) -> Result<Self, StoreError> {
        let (mut scorings, mut own) = (Vec::new(), Vec::new());
        let has_verdicts = labels.iter().any(|standing| standing.latest.rating.verdict.is_some());
        for entry in reader.scoring_entries(run.id)?.into_iter().filter(|entry| entry.is_complete) {
            let scored = Run { scoring: entry.scoring, ..run.clone() };
            // Another scoring may have offered other choices.
            let pairs = if has_verdicts && entry.scoring != run.scoring {
                let its_scale = Scales::of(reader, &scored)?.find_or_plain(&scale.name);
                pairs(reader, &scored, &its_scale, labels)?
            } else {
                pairs(reader, &scored, scale, labels)?
            };
            if !pairs.is_empty() {
                let (scoring, agreement) = (entry.scoring.number, agreement(&pairs));
                scorings.push(ScoringAgreement { scoring, agreement });
            }
            if entry.scoring == run.scoring {
                own = pairs;
            }
        }
        let agreement = agreement(&own);
        own.retain(|pair| pair.classes.0 != pair.classes.1);
        own.sort_by_key(|pair| pair.task);
        let listed = own.iter().take(LISTED_DISAGREEMENTS).map(|pair| pair.disagreement(reader));

        let sampled = labels.iter().filter_map(|standing| standing.sampled);
        let sampled = sampled.filter(|label| scale.admits(&label.rating));
        let sampled: HashMap<_, _> = sampled.map(|it| (&it.episode_id, &it.rating)).collect();
        let order = RandomOrder::of(reader, run, &[&scale.name])?;
        let sample = order.sample(&reader.draws(run.id)?);
        let given: Vec<_> = sample.iter().map(|it| sampled.get(&it.episode_id).copied()).collect();
        let total: f64 = order.0.iter().map(|candidate| candidate.mean).sum();
        Ok(Self {
            count: labels.len() as u64,
            sampled: sampled.len() as u64,
            agreement,
            uncorrected: (order.tasks() > 0).then(|| total / order.tasks() as f64),
            corrected: corrected(reader, run, scale, &order, &given)?,
            sample_size: sample.len() as u64,
            unlabelled: given.iter().filter(|label| label.is_none()).count() as u64,
            disagreed: own.len() as u64,
            disagreements: listed.collect::<Result<_, _>>()?,
            scorings,
        })
    }
}

/// `given` has the label of each place in the sample. Those after the last label were not reached,
/// which leaves a smaller random sample. Those before it were skipped.
fn corrected(
    reader: &Reader,
    run: &Run,
    scale: &Scale,
    order: &RandomOrder,
    given: &[Option<&Rating>],
) -> Result<Option<CorrectedMean>, StoreError> {
    let Some(last) = given.iter().rposition(Option::is_some) else { return Ok(None) };
    let clusters = reader.clusters(run)?;
    // People correct the references that they find wrong in the sample. With those scores, the
    // grader would seem better there than it is on the other tasks.
    let before = reader.scores_before_corrections(run, &scale.name)?;
    let tasks = order.0.iter().enumerate().map(|(place, candidate)| {
        let old = before.get(&candidate.task).and_then(|scores| {
            let mean = scores.values().sum::<f64>() / scores.len() as f64;
            Some((*scores.get(&candidate.episode_id)?, mean))
        });
        let (score, mean) = old.unwrap_or((candidate.score, candidate.mean));
        let label = || given[place].and_then(|rating| scale.value_of(rating));
        let drawn = (place <= last).then(|| DrawnEpisode { score, label: label() });
        GradedTask { mean, cluster: clusters.get(&candidate.task).copied(), drawn }
    });
    Ok(CorrectedMean::of(&tasks.collect::<Vec<_>>()))
}

/// An episode that has both a score and a label.
struct Pair<'l> {
    task: TaskId,
    score: Rating,
    label: &'l Label,
    /// The score's, and the label's.
    classes: (Class, Class),
}

/// Two ratings agree if they are of one class.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    Choice(String),
    /// So that a person's 0.33 is a grader's third.
    Hundredths(i64),
}

impl Pair<'_> {
    fn disagreement(&self, reader: &Reader) -> Result<Disagreement, StoreError> {
        let Label { episode_id, rating, note, .. } = self.label.clone();
        let (task, score) = (reader.task_label(self.task)?, self.score.clone());
        Ok(Disagreement { episode_id, task, score, label: rating, note })
    }
}

fn agreement(pairs: &[Pair<'_>]) -> Agreement {
    Agreement::of(pairs.iter().map(|pair| (&pair.classes.0, &pair.classes.1)))
}

fn pairs<'l>(
    reader: &Reader,
    run: &Run,
    scale: &Scale,
    labels: &[Standing<'l>],
) -> Result<Vec<Pair<'l>>, StoreError> {
    let admitted = || labels.iter().map(|it| it.latest).filter(|it| scale.admits(&it.rating));
    let ratings = || admitted().map(|label| &label.rating);
    let is_by_choice = ratings().all(|rating| scale.choice_of(rating).is_some());
    // A person who only says yes or no cannot match a partial score, which then passes or fails.
    let is_yes_or_no = ratings().all(|rating| matches!(rating.value, Some(0.0 | 1.0)));
    let threshold = report::pass_threshold(reader, run)?;
    let class = |rating: &Rating| match (scale.choice_of(rating), rating.value) {
        (Some(choice), _) if is_by_choice => Class::Choice(choice.verdict.clone()),
        (_, Some(value)) if is_yes_or_no && 0.0 < value && value < 1.0 => {
            Class::Hundredths(100 * i64::from(reaches(value, threshold.min(1.0))))
        }
        (_, Some(value)) => Class::Hundredths((100.0 * value).round() as i64),
        (_, None) => Class::Choice(rating.verdict.clone().unwrap_or_default()),
    };
    let mut pairs = Vec::new();
    for label in admitted() {
        if let Some((task, score)) = reader.score_of(run, &label.episode_id, &scale.name)? {
            pairs.push(Pair { task, classes: (class(&score), class(&label.rating)), score, label });
        }
    }
    Ok(pairs)
}
