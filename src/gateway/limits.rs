//! Caps on a run and on one agent run. Both are tested before a call, so the call that crosses one
//! completes.

use std::num::NonZeroU64;

use crate::config::{Invalid, Table};
use crate::types::{Usage, stop};

/// What a whole run may spend, over all its attempts and resumes.
#[derive(Debug, Clone, Copy, Default)]
pub struct Budget {
    max_cost: Option<f64>,
    max_tokens: Option<u64>,
}

impl Budget {
    pub fn from_config(root: &Table) -> Result<Self, Invalid> {
        let root = root.operational();
        let max_cost = root.get::<f64>("max_cost")?;
        if max_cost.is_some_and(|dollars| dollars < 0.0) {
            return Err(root.invalid("max_cost", "must not be negative"));
        }
        Ok(Self { max_cost, max_tokens: root.get("max_run_tokens")? })
    }

    pub fn exceeded_by(&self, spent: Usage) -> Option<String> {
        let (cost, tokens) = (spent.cost.unwrap_or(0.0), spent.total_tokens());
        match (self.max_cost, self.max_tokens) {
            (Some(cap), _) if cost >= cap => Some(format!(
                "the run has spent ${cost:.4} and `max_cost` is ${cap}; raise it with --max-cost"
            )),
            (_, Some(cap)) if tokens >= cap => Some(format!(
                "the run has used {tokens} tokens and `max_run_tokens` is {cap}; raise it with \
                 --max-run-tokens"
            )),
            _ => None,
        }
    }

    /// Why a cap cannot count this reply, if it cannot. Ignoring that would let the run spend without limit.
    pub(super) fn cannot_count(&self, model: &str, usage: Usage) -> Option<String> {
        if self.max_cost.is_some() && usage.cost.is_none() {
            return Some(format!(
                "`max_cost` cannot be enforced, because the cost of `{model}` is unknown; give \
                 its `prices`, or lift the cap with --max-cost None"
            ));
        }
        (self.max_tokens.is_some() && usage.output_tokens.is_none()).then(|| {
            format!(
                "`max_run_tokens` cannot be enforced, because `{model}` reports no token counts; \
                 lift the cap with --max-run-tokens None"
            )
        })
    }
}

/// What one agent run may use. Reaching a limit is a scored stop, not a failure.
#[derive(Debug, Clone, Copy, Default)]
pub struct Limits {
    max_turns: Option<NonZeroU64>,
    max_input_tokens: Option<NonZeroU64>,
    max_output_tokens: Option<NonZeroU64>,
    max_total_tokens: Option<NonZeroU64>,
}

/// What an agent run has used. Each input token counts once, however often it is sent again.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Used {
    /// Those in flight too, so that parallel calls cannot overshoot.
    pub turns: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl Limits {
    pub fn from_config(agent: &Table) -> Result<Self, Invalid> {
        Ok(Self {
            max_turns: agent.get(stop::MAX_TURNS)?,
            max_input_tokens: agent.get(stop::MAX_INPUT_TOKENS)?,
            max_output_tokens: agent.get(stop::MAX_OUTPUT_TOKENS)?,
            max_total_tokens: agent.get(stop::MAX_TOTAL_TOKENS)?,
        })
    }

    /// The first limit that has been reached, by its name.
    pub(super) fn reached(&self, used: Used) -> Option<&'static str> {
        let total = used.input_tokens.saturating_add(used.output_tokens);
        let limits = [
            (stop::MAX_TURNS, self.max_turns, used.turns),
            (stop::MAX_INPUT_TOKENS, self.max_input_tokens, used.input_tokens),
            (stop::MAX_OUTPUT_TOKENS, self.max_output_tokens, used.output_tokens),
            (stop::MAX_TOTAL_TOKENS, self.max_total_tokens, total),
        ];
        let is_reached = |cap: Option<NonZeroU64>, used| cap.is_some_and(|cap| used >= cap.get());
        limits.into_iter().find(|&(_, cap, used)| is_reached(cap, used)).map(|(name, ..)| name)
    }
}
