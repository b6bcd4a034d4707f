//! What went wrong in one request. Providers share no error codes, so the cause is read from the
//! status, the codes and the message together.

use std::time::Duration;

use serde_json::Value;

use crate::types::Usage;

/// A failure as it came off the wire. `detail` may still hold secrets.
#[derive(Debug)]
pub struct Fault {
    pub cause: Cause,
    pub status: Option<u16>,
    pub detail: String,
    pub usage: Box<Usage>,
    /// The provider's `Retry-After`.
    pub wait: Option<Duration>,
    /// The provider's `x-should-retry`.
    pub should_retry: Option<bool>,
    /// Whether the fault is JSON that could not be parsed.
    pub is_malformed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// No connection could be made.
    Unreachable,
    /// A server error, a cut connection or a reply that makes no sense.
    Broken,
    /// A timeout, with the key that sets it.
    TimedOut(&'static str),
    /// A web page where a reply should be.
    WebPage,
    RateLimited,
    Rejected,
    Overflow,
    BadKey,
    Quota,
    /// No such model, or no such path.
    NotFound,
    /// A setting that fails every request, with advice on how to fix it.
    Setting(&'static str),
}

impl Cause {
    /// A few words for the log.
    pub fn label(self) -> &'static str {
        match self {
            Self::Unreachable => "unreachable",
            Self::Broken => "server error or broken reply",
            Self::TimedOut(_) => "timed out",
            Self::WebPage => "web page",
            Self::RateLimited => "rate limited",
            Self::Rejected => "rejected",
            Self::Overflow => "context overflow",
            Self::BadKey => "bad key",
            Self::Quota => "quota spent",
            Self::NotFound => "not found",
            Self::Setting(_) => "bad setting",
        }
    }
}

const QUOTA: [&str; 9] = [
    "insufficient_quota",
    "credit_balance_exhausted",
    "spend_limit",
    "usage_limit_exceeded",
    "billing_hard_limit",
    "billing_error",
    "credit balance is too low",
    "api usage limits",
    "insufficient balance",
];
const DAILY: [&str; 3] = ["per day", "perday", "per-day"];
const OVERFLOW: [&str; 8] = [
    "context_length_exceeded",
    "exceed_context_size",
    "maximum model length",
    "prompt is too long",
    "prompt_too_long",
    "input is too long",
    "exceed the configured limit",
    "exceeds the configured limit",
];
/// Errors of other kinds name the context too, so these count only beside one of [`TOO_MUCH`].
const CONTEXT: [&str; 4] = ["context length", "context window", "context size", "context limit"];
const TOO_MUCH: [&str; 12] = [
    "exceed",
    "maximum",
    "too long",
    "too large",
    "too many",
    "longer",
    "larger",
    "greater",
    "overflow",
    "reduce",
    " fit",
    " only ",
];
const UNKNOWN_MODEL: [&str; 5] =
    ["model_not_found", "model not exist", "not a valid model", "invalid model", "unknown model"];
const BAD_KEY: [&str; 3] = ["invalid_api_key", "api key not valid", "incorrect api key"];
const SETTINGS: [(&str, &str); 4] = [
    ("use 'max_completion_tokens'", "Pass --client.max-tokens-field max_completion_tokens"),
    ("unsupported_parameter", "Start a run without that `sampling` key"),
    ("unsupported_value", "Start a run without that `sampling` value"),
    ("--enable-auto-tool-choice", "Restart the server with those flags"),
];
/// The status that an error inside a 200 would have had, by its type or code.
const IMPLIED: [(&str, u16); 7] = [
    ("rate_limit", 429),
    ("slow_down", 429),
    ("authentication_error", 401),
    ("permission_error", 403),
    ("not_found_error", 404),
    ("invalid_request", 400),
    ("invalid_prompt", 400),
];

impl Fault {
    pub fn new(cause: Cause, detail: impl Into<String>) -> Self {
        let (detail, usage) = (detail.into(), Box::default());
        Self {
            cause,
            status: None,
            detail,
            usage,
            wait: None,
            should_retry: None,
            is_malformed: false,
        }
    }

    pub fn malformed(detail: impl Into<String>) -> Self {
        Self { is_malformed: true, ..Self::broken(detail) }
    }

    pub fn broken(detail: impl Into<String>) -> Self {
        Self::new(Cause::Broken, detail)
    }

    pub fn with_usage(self, usage: Usage) -> Self {
        Self { usage: usage.into(), ..self }
    }

    /// A response whose status is not a success.
    pub fn from_status(status: u16, body: &[u8]) -> Self {
        let text = || Value::from(without_markup(&String::from_utf8_lossy(body)));
        Self::classify(Some(status), &serde_json::from_slice(body).unwrap_or_else(|_| text()))
    }

    /// An error object inside a successful response.
    pub fn reported(error: &Value) -> Self {
        Self::classify(None, error)
    }

    fn classify(status: Option<u16>, body: &Value) -> Self {
        let body = body.get(0).unwrap_or(body);
        let error = body.get("error").filter(|error| error.is_object()).unwrap_or(body);
        let detail = message_of(error);
        let codes = [&error["type"], &error["code"], &error["details"]["error_code"]];
        let codes = codes.map(|code| code.as_str().unwrap_or_default()).join(" ");
        let text = format!("{codes} {detail}").to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));

        let numeric = error["code"].as_u64().and_then(|code| u16::try_from(code).ok());
        let status = status.or(numeric.filter(|code| (400..600).contains(code)));
        let implied = IMPLIED.iter().find(|(code, _)| codes.contains(code)).map(|row| row.1);
        let setting = SETTINGS.iter().find(|(phrase, _)| text.contains(phrase));
        let cause = match (status.or(implied).unwrap_or(500), setting) {
            (402, _) => Cause::Quota,
            _ if says(&QUOTA) => Cause::Quota,
            (429, _) if says(&DAILY) => Cause::Quota,
            (429, _) => Cause::RateLimited,
            (403, _) if says(&["moderation", "flagged"]) => Cause::Rejected,
            (401 | 403, _) => Cause::BadKey,
            _ if says(&BAD_KEY) => Cause::BadKey,
            _ if says(&OVERFLOW) || (says(&CONTEXT) && says(&TOO_MUCH)) => Cause::Overflow,
            (404 | 405 | 501, _) => Cause::NotFound,
            _ if says(&UNKNOWN_MODEL) => Cause::NotFound,
            (407, _) => Cause::Setting("Check the credentials in HTTPS_PROXY and HTTP_PROXY"),
            (408 | 409 | 425 | 500.., _) => Cause::Broken,
            (_, Some((_, advice))) => Cause::Setting(advice),
            _ => Cause::Rejected,
        };
        Self { status, ..Self::new(cause, detail) }
    }
}

/// The error's message, and the upstream's own where a router wraps it.
fn message_of(error: &Value) -> String {
    let fields = [error, &error["message"], &error["error"], &error["detail"]];
    match (fields.into_iter().find_map(Value::as_str), error["metadata"]["raw"].as_str()) {
        (Some(message), Some(upstream)) => format!("{message}: {upstream}"),
        (Some(message), None) if !message.is_empty() || error.is_string() => message.to_owned(),
        _ => error.to_string(),
    }
}

/// The title of an HTML error page, or else the whole body.
pub fn without_markup(body: &str) -> String {
    let title = body.split_once("<title>").and_then(|(_, rest)| rest.split_once("</title>"));
    title.map_or(body, |(title, _)| title).trim().to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_providers_refusals_are_told_apart() {
        let said = |message: &str| json!({"error": {"message": message}});
        let coded = |code: &str| json!({"error": {"message": "no", "type": null, "code": code}});
        let spent = json!({"type": "error", "error": {"type": "rate_limit_error", "message": "no",
            "details": {"error_code": "enforced_spend_limit_reached"}}});
        let flat = json!({"object": "error", "message": "longer than the model's context length"});
        for (status, body, cause) in [
            (429, coded("rate_limit_exceeded"), Cause::RateLimited),
            (429, said("too many tokens for your context window tier"), Cause::RateLimited),
            (429, json!({"error": {"type": "insufficient_quota"}}), Cause::Quota),
            (429, coded("project_spend_limit_exceeded"), Cause::Quota),
            (429, spent, Cause::Quota),
            (400, said("You have reached your specified API usage limits"), Cause::Quota),
            (402, said("pay"), Cause::Quota),
            (401, said("who?"), Cause::BadKey),
            (403, said("Your input was flagged"), Cause::Rejected),
            (404, json!({"detail": "Not Found"}), Cause::NotFound),
            (400, said("x/y is not a valid model ID"), Cause::NotFound),
            (400, coded("context_length_exceeded"), Cause::Overflow),
            (400, said("prompt is too long: 9 tokens > 8 maximum"), Cause::Overflow),
            (400, flat, Cause::Overflow),
            (
                400,
                json!({"error": {"code": 400, "type": "exceed_context_size_error"}}),
                Cause::Overflow,
            ),
            (413, said("Request exceeds the maximum allowed number of bytes"), Cause::Rejected),
            (503, said("no replica with the requested context length is up"), Cause::Broken),
            (400, said("property 'context length' must be a string"), Cause::Rejected),
            (429, said("Rate limit reached on requests per day (RPD)"), Cause::Quota),
            (400, said("bad image"), Cause::Rejected),
            (408, said("slow"), Cause::Broken),
            (529, said("Overloaded"), Cause::Broken),
        ] {
            assert_eq!(
                Fault::from_status(status, body.to_string().as_bytes()).cause,
                cause,
                "{body}"
            );
        }
    }

    #[test]
    fn an_error_inside_a_success_is_judged_by_its_own_code() {
        for (error, cause) in [
            (json!({"code": 429, "message": "slow"}), Cause::RateLimited),
            (json!({"type": "rate_limit_error"}), Cause::RateLimited),
            (json!({"type": "overloaded_error"}), Cause::Broken),
            (json!({"code": "context_length_exceeded"}), Cause::Overflow),
            (json!("it broke"), Cause::Broken),
        ] {
            assert_eq!(Fault::reported(&error).cause, cause, "{error}");
        }
    }

    #[test]
    fn the_detail_is_the_providers_own_words() {
        let detail = |body: &str| Fault::from_status(502, body.as_bytes()).detail;
        assert_eq!(detail("<html><title>Bad Gateway</title><p>..."), "Bad Gateway");
        assert_eq!(detail(r#"{"error": "no runner"}"#), "no runner");
        assert_eq!(detail(r#"{"error": {"message": "a", "metadata": {"raw": "b"}}}"#), "a: b");
        assert_eq!(detail(r#"{"odd": 1}"#), r#"{"odd":1}"#);
    }
}
