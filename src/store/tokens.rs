//! `call.tokens`. Each turn's prompt repeats the conversation, so a call keeps only the ids that
//! follow what it shares with an earlier call of its trace, and storage grows linearly with turns.
//!
//! The column is zstd over little-endian 32-bit words: the earlier call's `seq`, the number of ids
//! shared with it, the number of further prompt ids, then those ids, the completion's ids and its
//! logprobs. It names no row id, so it can be copied between files as it is.

use std::collections::HashMap;

use super::{Attempt, Reader, StoreError};
use crate::config::Invalid;
use crate::types::{CallId, Tokens, TraceId};

/// How many conversations a trace can interleave and still store each linearly.
const MAX_RECENT_CALLS: usize = 16;
const ZSTD_LEVEL: i32 = 3;

/// The ids of a trace's latest stored calls, the newest last.
#[derive(Debug, Default)]
pub struct RecentTokens(Vec<(u32, Vec<u32>)>);

impl RecentTokens {
    pub fn pack(&self, tokens: &Tokens) -> PackedTokens {
        let Tokens { prompt, completion, logprobs } = tokens;
        let common = |ids: &[u32]| ids.iter().zip(prompt).take_while(|(a, b)| a == b).count();
        let bases = self.0.iter().map(|(seq, ids)| (common(ids), *seq));
        let (shared, base) = bases.max().unwrap_or_default();
        let head = [base, shared as u32, (prompt.len() - shared) as u32];
        let ids = head.iter().chain(&prompt[shared..]).chain(completion).copied();
        PackedTokens(ids.chain(logprobs.iter().map(|logprob| logprob.to_bits())).collect())
    }

    /// Call it only once call `seq` is committed, since later calls will refer to it.
    pub fn add(&mut self, seq: u32, tokens: &Tokens) {
        let ids = [&tokens.prompt[..], &tokens.completion].concat();
        self.0.retain(|(_, earlier)| !ids.starts_with(earlier));
        self.0.push((seq, ids));
        self.0.drain(..self.0.len().saturating_sub(MAX_RECENT_CALLS));
    }
}

#[derive(Debug)]
pub struct PackedTokens(Vec<u32>);

impl PackedTokens {
    pub(super) fn to_blob(&self) -> Option<Vec<u8>> {
        let bytes: Vec<_> = self.0.iter().flat_map(|word| word.to_le_bytes()).collect();
        zstd::bulk::compress(&bytes, ZSTD_LEVEL).ok()
    }
}

/// The tokens of an episode's calls.
#[derive(Default)]
pub struct TokenLog {
    calls: Vec<LoggedCall>,
    by_id: HashMap<CallId, usize>,
    by_seq: HashMap<(TraceId, u32), usize>,
}

struct LoggedCall {
    /// An earlier entry, which has at least `shared` ids.
    base: usize,
    shared: usize,
    /// The rest of the prompt, then the completion.
    ids: Vec<u32>,
    logprobs: Vec<f32>,
}

impl TokenLog {
    pub fn of(&self, call: CallId) -> Option<Tokens> {
        let own = &self.calls[*self.by_id.get(&call)?];
        let mut prompt = vec![0; own.shared + own.ids.len()];
        let (mut entry, mut missing) = (own, prompt.len());
        while missing > 0 {
            if let Some(count) = missing.checked_sub(entry.shared) {
                prompt[entry.shared..missing].copy_from_slice(&entry.ids[..count]);
                missing = entry.shared;
            }
            entry = &self.calls[entry.base];
        }
        let completion = prompt.split_off(prompt.len() - own.logprobs.len());
        Some(Tokens { prompt, completion, logprobs: own.logprobs.clone() })
    }

    /// `None` if the blob is damaged.
    fn add(&mut self, call: CallId, trace: TraceId, seq: u32, blob: &[u8]) -> Option<()> {
        let bytes = zstd::decode_all(blob).ok()?;
        let words: Vec<_> = bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
        let (&[base, shared, further], rest) = words.split_first_chunk()?;
        let (shared, completion) = (shared as usize, rest.len().checked_sub(further as usize)? / 2);
        let (ids, logprobs) = rest.split_at(rest.len() - completion);
        let is_long_enough =
            |at: &usize| self.calls[*at].shared + self.calls[*at].ids.len() >= shared;
        let base = match shared {
            0 => 0,
            _ => self.by_seq.get(&(trace.clone(), base)).copied().filter(is_long_enough)?,
        };
        self.by_id.insert(call, self.calls.len());
        self.by_seq.insert((trace, seq), self.calls.len());
        let logprobs = logprobs.iter().copied().map(f32::from_bits).collect();
        self.calls.push(LoggedCall { base, shared, ids: ids.to_vec(), logprobs });
        Some(())
    }
}

impl Reader {
    /// The tokens of every call that `attempt` sent or could reuse.
    pub fn tokens(&self, attempt: &Attempt) -> Result<TokenLog, StoreError> {
        let sql = "SELECT id, trace, seq, tokens FROM call
                   WHERE task = ? AND rollout = ? AND attempt BETWEEN ? AND ? AND tokens IS NOT NULL
                   ORDER BY attempt, id";
        let parameters = (attempt.slot.task, attempt.slot.rollout, attempt.origin, attempt.number);
        let damaged = || Invalid::new(format!("the tokens of episode {} are damaged", attempt.id));
        let mut log = TokenLog::default();
        self.all(sql, parameters, |row| {
            let added = log.add(row.get(0)?, row.get(1)?, row.get(2)?, &row.get::<_, Vec<u8>>(3)?);
            Ok(added.ok_or_else(damaged)?)
        })?;
        Ok(log)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::TestRunner;

    use super::*;

    #[test]
    fn any_calls_read_back_as_they_were() {
        // Few distinct ids, so that prompts share prefixes of every length.
        let calls = vec((vec(0..2_u32, 0..8), vec(0..2_u32, 0..3)), 0..40);
        let check = |calls: Vec<(Vec<u32>, Vec<u32>)>| {
            let (mut recent, mut log, trace) =
                (RecentTokens::default(), TokenLog::default(), TraceId::mint());
            for ((prompt, completion), seq) in calls.into_iter().zip(0_u32..) {
                let logprobs = completion.iter().map(|&id| -0.1 - id as f32).collect();
                let (tokens, id) = (Tokens { prompt, completion, logprobs }, CallId(seq.into()));
                log.add(id, trace.clone(), seq, &recent.pack(&tokens).to_blob().unwrap()).unwrap();
                recent.add(seq, &tokens);
                prop_assert_eq!(log.of(id), Some(tokens));
            }
            Ok(())
        };
        TestRunner::deterministic().run(&calls, check).unwrap();
    }
}
