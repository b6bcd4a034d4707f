//! The ways in which providers word their errors. They reword often, so each test here looks for
//! what a message is about, and not for a whole sentence.

use std::sync::LazyLock;

use regex::Regex;

const QUOTA: [&str; 13] = [
    "insufficient_quota",
    "credit_balance_exhausted",
    "spend_limit",
    "usage_limit_exceeded",
    "billing_hard_limit",
    "billing_error",
    "credit balance is too low",
    "api usage limits",
    "insufficient balance",
    "key limit exceeded",
    "budget has been exceeded",
    "exceededbudget",
    "used all available credits",
];
const DAILY: [&str; 4] = ["per day", "perday", "per-day", "per_day"];
const BAD_KEY: [&str; 5] = [
    "invalid_api_key",
    "api key not valid",
    "incorrect api key",
    "api key expired",
    "organization has been disabled",
];
const UNKNOWN_MODEL: [&str; 5] =
    ["model_not_found", "model not exist", "not a valid model", "invalid model", "unknown model"];
const SETTINGS: [(&str, &str); 5] = [
    ("use 'max_completion_tokens'", "Pass --client.max-tokens-field max_completion_tokens"),
    ("use /v1/responses", "Start a run with --client.dialect responses"),
    ("unsupported_parameter", "Start a run without that `sampling` key"),
    ("unsupported_value", "Start a run without that `sampling` value"),
    ("--enable-auto-tool-choice", "Restart the server with those flags"),
];
const OVERFLOW_CODES: [&str; 3] =
    ["context_length_exceeded", "exceed_context_size", "prompt_too_long"];
const OVERFLOW: [&str; 5] = [
    "maximum model length",
    "prompt is too long",
    "input is too long",
    "exceed the configured limit",
    "exceeds the configured limit",
];
/// Errors of other kinds name the context too, so these count only beside [`TOO_MUCH`].
const CONTEXT: [&str; 4] = ["context length", "context window", "context size", "context limit"];

type Pattern = LazyLock<Regex>;

static CONTENT_POLICY: Pattern = LazyLock::new(|| {
    pattern(
        r"(content|usage|safety)[ _](management )?(filter|polic|guideline)|policy_?violation
        |safety[ _](system|check|reason)|moderation|flagged|guardrail|invalid_prompt
        |data_?inspection_?failed|(inappropriate|prohibited|sensitive)[ _]content
        |content exists risk",
    )
});
static TOO_MUCH: Pattern = LazyLock::new(|| {
    pattern(
        r"exceed|maximum|too (long|large|many)|longer|larger|greater|overflow|reduce| fit| only ",
    )
});
static BOUND: Pattern =
    LazyLock::new(|| pattern(r"limit|\bmax\b|up to|at most|(less|more) than|<=|range of"));
static INPUT: Pattern = LazyLock::new(|| pattern(r"input|prompt|message|conversation|\brequest"));
static INPUT_SIZE: Pattern = LazyLock::new(|| {
    pattern(
        r"\b(inputs?|prompts?|messages?|conversation|request)([ `(]+[\w,]+){0,5}[ `(_]+(tokens?|length)\b
        |\b(tokens?|length) (of|in) (the |your )?(input|prompt|messages?|conversation|request)
        |\b(input|prompt|conversation|messages) (is |are |was )?too long
        |\btoken limit|\b(current|total|sequence) length|too many tokens|\btotal (number of )?tokens",
    )
});
static OUTPUT_LIMIT: Pattern = LazyLock::new(|| {
    pattern(r"max_?(new_?|output_?|completion_?)?tokens|(output|completion) (tokens?|length)")
});
/// A limit that is not the model's, on a rate or on bytes.
static OTHER_LIMIT: Pattern =
    LazyLock::new(|| pattern(r"per[ _-]?(min|hour|day)|\btp[md]\b|\bbytes?\b|\d ?[kmg]i?b\b"));
static LIMIT_AND_REQUESTED: Pattern =
    LazyLock::new(|| pattern(r"limit:? (\d+), (?:used:? \d+, )?requested:? ~?(\d+)"));

/// A line break, with the indent after it, is no part of the pattern.
fn pattern(lines: &str) -> Regex {
    let joined: String = lines.lines().map(str::trim_start).collect();
    crate::types::pattern(&joined)
}

/// An error's codes and message.
pub struct Wording {
    message: String,
    with_codes: String,
}

impl Wording {
    pub fn new(codes: &str, message: &str) -> Self {
        let message = message.to_lowercase();
        Self { with_codes: format!("{} {message}", codes.to_lowercase()), message }
    }

    pub fn is_spent_quota(&self) -> bool {
        // DashScope words its limit per minute as OpenAI words a spent quota, but for this link.
        self.says(&QUOTA) && !self.says(&["#token-limit"])
    }

    pub fn is_daily_limit(&self) -> bool {
        self.says(&DAILY)
    }

    /// Whether one request is larger than all that a rate limit allows, so that no wait helps.
    pub fn is_over_the_whole_limit(&self) -> bool {
        let numbers = LIMIT_AND_REQUESTED
            .captures(&self.message)
            .and_then(|found| Some((found[1].parse::<u64>().ok()?, found[2].parse::<u64>().ok()?)));
        match numbers {
            Some((limit, requested)) => requested > limit,
            None => self.says(&["request too large"]),
        }
    }

    pub fn is_bad_key(&self) -> bool {
        self.says(&BAD_KEY)
    }

    pub fn is_unknown_model(&self) -> bool {
        self.says(&UNKNOWN_MODEL)
    }

    pub fn names_a_content_policy(&self) -> bool {
        CONTENT_POLICY.is_match(&self.with_codes)
    }

    /// What to do about a setting that fails every request, if that is what this is.
    pub fn advice(&self) -> Option<&'static str> {
        SETTINGS.iter().find(|(phrase, _)| self.says(&[phrase])).map(|(_, advice)| *advice)
    }

    /// Whether it says that the context is full, in words that mean so under any status.
    pub fn names_an_overflow(&self) -> bool {
        let is_said =
            self.says(&OVERFLOW) || (self.says(&CONTEXT) && TOO_MUCH.is_match(&self.message));
        let is_of_output_alone =
            OUTPUT_LIMIT.is_match(&self.message) && !INPUT.is_match(&self.message);
        self.says(&OVERFLOW_CODES)
            || (is_said && !is_of_output_alone && !OTHER_LIMIT.is_match(&self.message))
    }

    /// Whether it sets the input's tokens or length against a limit of the model's.
    pub fn bounds_the_input(&self) -> bool {
        // So that "output token limit" is not taken for the input's.
        let rest = OUTPUT_LIMIT.replace_all(&self.message, ".");
        INPUT_SIZE.is_match(&rest)
            && (TOO_MUCH.is_match(&rest) || BOUND.is_match(&rest))
            && !OTHER_LIMIT.is_match(&rest)
    }

    fn says(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.with_codes.contains(phrase))
    }
}
