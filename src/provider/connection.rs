//! One model's connection to its endpoint: the address, the credentials, and what to tell the user
//! when a call fails.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use reqwest::Method;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::client::{EndpointSettings, HeaderSource, Timeouts};
use super::dialect::{ApiKey, Dialect, Reader};
use super::dialect_choice::DialectChoice;
use super::error::Doubt;
use super::fault::{Cause, Fault};
use super::health::{Diagnosis, MAX_REJECTIONS};
use super::http::ConnectionPool;
use super::intercepted::{Forwarded, ProgramKind};
use super::retry::{MAX_WAIT, Retry};
use super::route::{EnvLookup, Route};
use super::secrets::Secrets;
use super::{ErrorKind, ProviderError, Reply, tokens};
use crate::config::Invalid;

/// How much of a provider's message is kept.
const MAX_DETAIL_CHARS: usize = 1000;
const LIST_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Connection {
    pool: Arc<ConnectionPool>,
    route: Route,
    dialect: Arc<DialectChoice>,
    /// Indexed by dialect.
    urls: [Url; 3],
    credentials: Credentials,
    timeouts: Timeouts,
    wants_tokens: bool,
}

/// The key and the user's headers.
#[derive(Default)]
pub struct Credentials {
    key_var: Option<String>,
    key: Option<ApiKey>,
    headers: HeaderMap,
    pub secrets: Secrets,
    /// The variables that are needed and not set.
    pub unset: Vec<String>,
}

/// How the endpoint has treated the run's other calls.
#[derive(Clone, Copy)]
pub struct EndpointHistory {
    pub has_replied: bool,
    /// Whether another call has had a reply since this request last failed.
    pub is_serving_others: bool,
    /// Whether it has refused every call for longer than a rate limit should last.
    pub is_limit_persistent: bool,
    pub diagnosis: Diagnosis,
}

impl Credentials {
    pub fn gather(
        route: &Route,
        endpoint: &EndpointSettings,
        env: EnvLookup,
    ) -> Result<Self, Invalid> {
        let has_own_header =
            ["authorization", "x-api-key"].iter().any(|h| endpoint.headers.contains_key(*h));
        let default_var = if has_own_header { None } else { route.key_var.map(str::to_owned) };
        let key_var = endpoint.api_key_var.clone().or(default_var);
        let mut all = Self { key_var, ..Self::default() };
        if let Some(var) = all.key_var.clone()
            && let Some(key) = all.variable(&var, env)
        {
            all.secrets.add_credential(&key);
            let bare = header_value(&key, &var)?;
            let bearer = header_value(&format!("Bearer {key}"), &var)?;
            all.key = Some(ApiKey { bare, bearer });
        }
        for (name, header) in &endpoint.headers {
            let (value, source) = match header {
                HeaderSource::Literal(value) => (Some(value.expose().to_owned()), name),
                HeaderSource::Variable(var) => (all.variable(var, env), var),
            };
            if let Some(value) = value {
                all.secrets.add_header(name, source, &value);
                let value = header_value(&value, source)?;
                all.headers.insert(HeaderName::try_from(name).map_err(Invalid::new)?, value);
            }
        }
        Ok(all)
    }

    fn variable(&mut self, name: &str, env: EnvLookup) -> Option<String> {
        let value = env(name);
        if value.is_none() {
            self.unset.push(name.to_owned());
        }
        value
    }
}

fn header_value(value: &str, source: &str) -> Result<HeaderValue, Invalid> {
    let mut header = HeaderValue::from_str(value).map_err(|_| {
        Invalid::new(format!("{source} holds a line break or a control character; set it again"))
    })?;
    header.set_sensitive(true);
    Ok(header)
}

impl Connection {
    pub fn new(
        pool: Arc<ConnectionPool>,
        route: Route,
        dialect: Arc<DialectChoice>,
        credentials: Credentials,
        timeouts: Timeouts,
    ) -> Self {
        let urls = Dialect::ALL.map(|dialect| route.base_url.join(dialect));
        Self { pool, route, dialect, urls, credentials, timeouts, wants_tokens: false }
    }

    pub fn with_tokens(self, wants_tokens: bool) -> Self {
        Self { wants_tokens, ..self }
    }

    /// Sends `body` as it is, and reads the reply in whichever form it comes.
    pub async fn send(&self, body: Bytes, forwarded: Option<&Forwarded>) -> Result<Reply, Fault> {
        let mut reader = Reader::new(self.dialect(forwarded));
        if let Some(forwarded) = forwarded {
            reader = reader.copying(forwarded.format.is_streamed);
        }
        let mut reply = if self.wants_tokens {
            // Boxed, or every call would hold room for it.
            Box::pin(self.send_with_tokens(&body, forwarded)).await?
        } else {
            self.pool.send(self.post(body, forwarded), reader, self.timeouts).await?
        };
        let secrets = &self.credentials.secrets;
        // Without the provider's bytes, the program gets a response written from the masked message.
        reply.response.take_if(|response| secrets.are_in(response, &reply.message));
        let unmasked = reply.tokens.is_some().then(|| reply.message.clone());
        secrets.scrub_reply(&mut reply.message);
        if unmasked.is_some_and(|message| message != reply.message) {
            let problem = "the reply holds a secret, which its token ids would give away";
            return Err(Fault::new(Cause::Rejected, problem).with_usage(reply.usage));
        }
        Ok(reply)
    }

    /// The response is not kept for a program: it repeats every earlier id, and may not be in the
    /// form that the program asked for.
    async fn send_with_tokens(
        &self,
        body: &[u8],
        forwarded: Option<&Forwarded>,
    ) -> Result<Reply, Fault> {
        let body = tokens::request_ids(self.dialect(forwarded), body)?;
        let reader = Reader::new(Dialect::Chat).keeping_body();
        let mut reply =
            self.pool.send(self.post(body.clone(), forwarded), reader, self.timeouts).await?;
        let post_to = |path: String, body: Bytes| {
            let mut request = self.post(body, forwarded);
            let route = request.url().path().trim_end_matches(Dialect::Chat.path());
            let path = format!("{}/{path}", route.trim_end_matches("/v1"));
            request.url_mut().set_path(&path);
            self.pool.fetch_whole(request, self.timeouts)
        };
        let (response, usage) = (reply.response.take(), reply.usage);
        let gathered = tokens::gather(&body, response.as_deref(), usage, post_to).await;
        Ok(Reply { tokens: Some(gathered.map_err(|fault| fault.with_usage(usage))?), ..reply })
    }

    /// The endpoint's count of a request in the Messages dialect, if it gives one.
    pub async fn count_tokens(&self, body: Bytes, forwarded: &Forwarded) -> Option<u64> {
        let mut request = self.post(body, Some(forwarded));
        request.url_mut().path_segments_mut().ok()?.push("count_tokens");
        let answer = self.pool.fetch(request, self.timeouts).await?;
        serde_json::from_slice::<serde_json::Value>(&answer).ok()?["input_tokens"].as_u64()
    }

    /// Whether the endpoint's `/models` has the route's model.
    pub async fn lists_its_model(&self) -> bool {
        let mut url = self.url(None).clone();
        let path = format!("{}/models", url.path().trim_end_matches(self.dialect.get().path()));
        url.set_path(&path);
        let mut request = reqwest::Request::new(Method::GET, url);
        *request.headers_mut() = self.headers(None);
        let timeouts = Timeouts { total: LIST_TIMEOUT, ..self.timeouts };
        let Ok(body) = self.pool.fetch_whole(request, timeouts).await else { return false };
        let list: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
        let mut models = list["data"].as_array().into_iter().flatten();
        // A gateway may list it under its provider's name, as `openai/gpt-6-luna`.
        let is_this = |id: &str| id.rsplit('/').next() == Some(self.route.model.as_str());
        models.any(|model| model["id"].as_str().is_some_and(is_this))
    }

    /// An outside program is answered in the dialect that it speaks.
    pub fn dialect(&self, forwarded: Option<&Forwarded>) -> Dialect {
        forwarded.map_or_else(|| self.dialect.get(), |forwarded| forwarded.format.dialect)
    }

    fn url(&self, forwarded: Option<&Forwarded>) -> &Url {
        &self.urls[self.dialect(forwarded) as usize]
    }

    fn post(&self, body: Bytes, forwarded: Option<&Forwarded>) -> reqwest::Request {
        let mut request = reqwest::Request::new(Method::POST, self.url(forwarded).clone());
        *request.headers_mut() = self.headers(forwarded);
        *request.body_mut() = Some(body.into());
        request
    }

    fn headers(&self, forwarded: Option<&Forwarded>) -> HeaderMap {
        let mut headers = forwarded.map(|forwarded| forwarded.headers.clone()).unwrap_or_default();
        headers.extend(self.credentials.headers.clone());
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
        let key = self.credentials.key.as_ref();
        self.dialect(forwarded).codec().add_headers(&mut headers, key, &self.route);
        headers
    }

    /// Turns `fault` into the error that the rest of rollbook sees, with secrets masked.
    pub fn explain(
        &self,
        mut fault: Fault,
        history: EndpointHistory,
        forwarded: Option<&Forwarded>,
    ) -> ProviderError {
        let (mut kind, retry, mut advice) = self.classify(&fault, history);
        if let Some(Forwarded { caller, format, .. }) = forwarded {
            // One odd request from a program must not stop a run whose other calls succeed.
            let is_its_own = matches!(fault.cause, Cause::Setting(_) | Cause::NotFound);
            let is_isolated =
                is_its_own && history.has_replied && history.diagnosis == Diagnosis::Plain;
            if kind == ErrorKind::Fatal && (*caller == ProgramKind::Script || is_isolated) {
                kind = ErrorKind::Rejected;
            }
            if fault.cause == Cause::NotFound {
                let path = format.dialect.path();
                advice += &format!(". The program needs an endpoint that serves {path}");
            }
        }
        let retry = match (fault.should_retry, kind) {
            (Some(false), _) => Retry::Never,
            (Some(true), ErrorKind::Rejected) => {
                Retry::Normal(fault.wait.map(|wait| wait.min(MAX_WAIT)))
            }
            _ => retry,
        };
        self.credentials.secrets.scrub_error(&mut fault.detail);
        let (url, detail) = (self.url(forwarded), one_line(&fault.detail));
        let mut message = match (fault.cause, fault.status) {
            (Cause::Unreachable, _) => format!("cannot reach {}: {detail}", self.route.base_url),
            (_, Some(status)) => format!("{url} answered {status}: {detail}"),
            (_, None) => format!("{url}: {detail}"),
        };
        if !advice.is_empty() {
            message = format!("{}. {advice}", message.trim_end_matches('.'));
        }
        let Fault { cause, status, usage, .. } = fault;
        let is_script = forwarded.is_some_and(|it| it.caller == ProgramKind::Script);
        let doubt = match history.diagnosis {
            Diagnosis::AllRejected { replies } if !is_script => {
                Some(Box::new(Doubt { replies, advice: self.advice_if_all_are_rejected(cause) }))
            }
            _ => None,
        };
        ProviderError { kind, status, message, usage: *usage, cause, retry, doubt }
    }

    fn advice_if_all_are_rejected(&self, cause: Cause) -> String {
        if cause == Cause::Forbidden {
            return self.key_advice();
        }
        format!(
            "{MAX_REJECTIONS} calls in a row were rejected, so a setting is probably at fault; \
             check `sampling`, the tools and the model's name"
        )
    }

    fn key_advice(&self) -> String {
        match &self.credentials.key_var {
            Some(var) => format!("Check the API key in {var}, and that it may use this model"),
            None => "No API key was sent; put it in an environment variable and pass \
                     --client.api-key-var NAME"
                .to_owned(),
        }
    }

    /// What the fault means for the run, whether to retry, and the advice for the user.
    fn classify(&self, fault: &Fault, history: EndpointHistory) -> (ErrorKind, Retry, String) {
        use ErrorKind::{ContextOverflow, Fatal, Rejected, Transient};
        let normal = Retry::Normal(fault.wait);
        let stop = |advice: &str| (Fatal, Retry::Never, advice.to_owned());
        let max_wait = match history.diagnosis {
            Diagnosis::Held { limit } => limit.max(MAX_WAIT),
            _ => MAX_WAIT,
        };
        if let (Cause::RateLimited | Cause::Broken, Some(wait)) = (fault.cause, fault.wait)
            && wait > max_wait
        {
            let minutes = wait.as_secs().div_ceil(60);
            return stop(&format!("It asks for a wait of {minutes} minutes; resume after that"));
        }
        match history.diagnosis {
            Diagnosis::Held { .. } => return (Transient, Retry::Held(fault.wait), String::new()),
            Diagnosis::OutageTooLong { limit } => {
                return stop(&format!(
                    "The outage outlasts `client.max_outage` ({limit:?}); resume when the endpoint \
                     is back"
                ));
            }
            Diagnosis::OwnFault if fault.cause == Cause::NotFound => {
                return (Transient, normal, String::new());
            }
            _ => {}
        }
        match fault.cause {
            Cause::RateLimited if history.is_limit_persistent => {
                stop("The rate limit is not clearing; check the account's limits, or resume later")
            }
            Cause::RateLimited if history.is_serving_others => {
                (Transient, Retry::Contended(fault.wait), String::new())
            }
            Cause::WebPage if !history.has_replied => {
                (Fatal, normal, "Check --base-url, which usually ends in /v1".into())
            }
            Cause::RateLimited | Cause::Broken | Cause::WebPage => {
                (Transient, normal, String::new())
            }
            Cause::TimedOut(key) => (Transient, normal, format!("`{key}` sets this limit")),
            Cause::Unreachable => {
                let retry = if self.pool.was_reached() { normal } else { Retry::Once };
                (Fatal, retry, "Check that the server is up and that --base-url is right".into())
            }
            Cause::Rejected | Cause::Blocked | Cause::Forbidden => {
                (Rejected, Retry::Never, String::new())
            }
            Cause::Overflow => (ContextOverflow, Retry::Never, String::new()),
            Cause::Quota => {
                stop("The account's quota or credit is spent; add credit or raise its limit")
            }
            Cause::Setting(advice) => stop(advice),
            Cause::NotFound if self.has_responses_by_default() => stop(&format!(
                "Check that the endpoint has a model named `{}`. If it does not serve Responses, \
                 start a run with --client.dialect chat",
                self.route.model
            )),
            Cause::NotFound => stop(&format!(
                "Check that the endpoint has a model named `{}`, and the base URL, which usually \
                 ends in /v1",
                self.route.model
            )),
            Cause::BadKey => stop(&self.key_advice()),
        }
    }

    /// Whether a server that only stands in for OpenAI is sent Responses unasked.
    fn has_responses_by_default(&self) -> bool {
        let dialects = [self.dialect.get(), self.dialect.unless_any()];
        self.route.vendor.is_none() && dialects == [Dialect::Responses; 2]
    }
}

/// Short, and safe to print on a terminal.
fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    let mut line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    if let Some((end, _)) = line.char_indices().nth(MAX_DETAIL_CHARS) {
        line.replace_range(end.., "…");
    }
    line
}
