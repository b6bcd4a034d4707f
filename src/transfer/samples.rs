//! Turns episodes into what a trainer learns from: token ids, a mask, logprobs and an advantage.

use std::collections::HashMap;

use serde::Serialize;

use crate::store::{GroupIdentity, Reader, Run, StoreError, StoredEpisode, TokenLog};
use crate::types::{Digest, EpisodeId, Purpose, Tokens, Trace, TraceId};

/// A sequence that the model saw and wrote in exactly this order.
#[derive(Debug, Serialize)]
pub struct Sample {
    pub run: String,
    pub step: Option<u32>,
    pub task_key: String,
    pub rollout: u32,
    pub episode_id: EpisodeId,
    pub trace_id: TraceId,
    pub agent: String,
    /// Its number within its trace.
    pub branch: u32,
    pub reward: Option<f64>,
    pub advantage: Option<f64>,
    /// How many rewards the advantage is measured against, its own included.
    pub group_size: u32,
    pub truncated: bool,
    #[serde(flatten)]
    pub sequence: Sequence,
}

/// The three lists have one length.
#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Sequence {
    pub token_ids: Vec<u32>,
    /// True on what the model sampled. Each reply is masked in one sequence only.
    pub mask: Vec<bool>,
    /// 0 where the mask is false.
    pub logprobs: Vec<f32>,
}

#[derive(Debug, Default)]
pub struct Samples {
    pub samples: Vec<Sample>,
    /// The trainable traces that are left out because a turn of theirs has no tokens.
    pub without_tokens: u64,
}

/// The samples of all the episodes of one task. An episode that is not ok gives none, and is no
/// part of any baseline.
pub fn of_task(
    reader: &Reader,
    run: &Run,
    episodes: &[StoredEpisode],
) -> Result<Samples, StoreError> {
    let episodes = || episodes.iter().filter(|stored| stored.episode.is_ok());
    let mut baselines: HashMap<_, (f64, u32)> = HashMap::new();
    for trace in episodes().flat_map(trainable) {
        if let Some(reward) = trace.reward() {
            let (mean, count) = baselines.entry(baseline_key(trace)).or_default();
            *count += 1;
            // Unlike a sum, this leaves equal rewards an advantage of exactly 0.
            *mean += (reward - *mean) / f64::from(*count);
        }
    }
    let mut found = Samples::default();
    for stored in episodes() {
        let log = reader.tokens(&stored.attempt)?;
        for trace in trainable(stored) {
            let Some(sequences) = sequences(trace, &log) else {
                found.without_tokens += 1;
                continue;
            };
            let (mean, group_size) =
                baselines.get(&baseline_key(trace)).copied().unwrap_or_default();
            found.samples.extend(sequences.into_iter().zip(0..).map(|(sequence, branch)| Sample {
                run: run.name.clone(),
                step: GroupIdentity::of(&stored.task).map(|identity| identity.step),
                task_key: stored.task.key.clone(),
                rollout: stored.attempt.slot.rollout,
                episode_id: stored.episode.id.clone(),
                trace_id: trace.id.clone(),
                agent: trace.agent.clone(),
                branch,
                reward: trace.reward(),
                advantage: trace.reward().map(|reward| reward - mean),
                group_size,
                truncated: trace.truncated,
                sequence,
            }));
        }
    }
    Ok(found)
}

fn trainable(stored: &StoredEpisode) -> impl Iterator<Item = &Trace> {
    stored.episode.traces.iter().filter(|trace| trace.trainable)
}

/// Traces are comparable if they filled one role on one task, which the env may have made up.
fn baseline_key(trace: &Trace) -> (&str, Option<Digest>) {
    let own_task = trace.task.as_ref().map(|task| Digest::of_json(task.flattened().into()));
    (&trace.agent, own_task)
}

/// `None` if the trace has a turn whose tokens were not recorded.
fn sequences(trace: &Trace, log: &TokenLog) -> Option<Vec<Sequence>> {
    let turns = trace.calls.iter().filter(|call| call.purpose == Purpose::Agent);
    let mut sequences = Vec::new();
    for call in turns.filter(|call| call.node.is_some()) {
        join(&mut sequences, log.of(call.id?)?);
    }
    if sequences.is_empty() && trace.turns() > 0 { None } else { Some(sequences) }
}

/// Adds a turn to the longest sequence that its prompt extends, else starts one with it.
fn join(sequences: &mut Vec<Sequence>, Tokens { prompt, completion, logprobs }: Tokens) {
    let extended = (0..sequences.len())
        .filter(|&at| prompt.starts_with(&sequences[at].token_ids))
        .max_by_key(|&at| sequences[at].token_ids.len());
    let at = extended.unwrap_or_else(|| {
        sequences.push(Sequence::default());
        sequences.len() - 1
    });
    let sequence = &mut sequences[at];
    sequence.mask.resize(prompt.len(), false);
    sequence.mask.resize(prompt.len() + completion.len(), true);
    sequence.logprobs.resize(prompt.len(), 0.0);
    sequence.logprobs.extend(logprobs);
    sequence.token_ids = [prompt, completion].concat();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interleaved_conversations_stay_apart_and_a_fork_masks_only_its_own_reply() {
        let mut sequences = Vec::new();
        for (prompt, reply) in
            [(&[1][..], 2), (&[7], 8), (&[1, 2, 3], 4), (&[7, 8], 9), (&[1, 2, 5], 6)]
        {
            let (prompt, completion) = (prompt.to_vec(), vec![reply]);
            join(&mut sequences, Tokens { prompt, completion, logprobs: vec![-(reply as f32)] });
        }
        let logprobs: Vec<_> = sequences.iter().map(|sequence| &sequence.logprobs[..]).collect();
        assert_eq!(logprobs, [&[0., -2., 0., -4.][..], &[0., -8., -9.], &[0., 0., 0., -6.]]);
        assert_eq!(sequences[2].token_ids, [1, 2, 5, 6]);
        assert_eq!(sequences[2].mask, [false, false, false, true]);
    }
}
