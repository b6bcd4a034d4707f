//! A model that is ready to call.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};

use super::connection::{Connection, EndpointHistory};
use super::dialect::Encoder;
use super::error::{ErrorKind, ProviderError};
use super::estimate::{BYTES_PER_TOKEN, estimate_tokens};
use super::fault::{Cause, Fault};
use super::health::{Circumstances, Failures, Health, Sent};
use super::intercepted::{Forwarded, InterceptedRequest, ProgramKind};
use super::prices::Prices;
use super::reply::Reply;
use super::retry::Retry;
use super::secrets::Secrets;
use super::sim::Simulated;
use super::throttle::{CallOutcome, Permit, Throttle};
use crate::types::{Message, ToolSpec, Usage};

/// This many of the throttle's pauses add up to over a minute, after which a per-minute limit
/// should have cleared.
const MAX_PAUSES: u32 = 11;

/// Cheap to clone.
#[derive(Clone)]
pub struct Model(pub(super) Arc<ModelParts>);

pub(super) struct ModelParts {
    pub name: String,
    pub config_key: String,
    pub backend: Backend,
    pub throttle: Arc<Throttle>,
    pub health: Arc<Health>,
    pub prices: Option<Prices>,
    pub max_tokens: Option<u64>,
    pub max_retries: u32,
    pub max_outage: Option<Duration>,
    pub secrets: Arc<RwLock<Secrets>>,
}

pub(super) enum Backend {
    Remote { encoder: Box<Encoder>, connection: Box<Connection> },
    Simulated(Simulated),
}

/// An encoded request. Every try of one call should use the same one.
pub struct Request {
    body: Bytes,
    /// Set if an outside program wrote the request.
    forwarded: Option<Box<Forwarded>>,
    estimated_tokens: u64,
    /// How many replies the endpoint had given when this was made or last failed.
    replies_seen: AtomicU64,
    has_failed: AtomicBool,
    failures: Mutex<Failures>,
    retries_used: AtomicU32,
}

impl Request {
    pub fn estimated_tokens(&self) -> u64 {
        self.estimated_tokens
    }
}

impl Model {
    pub(super) fn new(parts: ModelParts) -> Self {
        Self(Arc::new(parts))
    }

    /// As the user typed it.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn prices(&self) -> Option<Prices> {
        self.0.prices
    }

    /// Whether the two count against the same rate limits.
    pub fn shares_endpoint_with(&self, other: &Self) -> bool {
        self.0.throttle.is_beside(&other.0.throttle)
    }

    /// The most that one reply may have, if the config sets that.
    pub fn max_tokens(&self) -> Option<u64> {
        self.0.max_tokens
    }

    /// The limit that rollbook sends where the config sets none, and the dialect requires one.
    pub(super) fn default_max_tokens(&self) -> Option<u64> {
        let Backend::Remote { encoder, connection } = &self.0.backend else { return None };
        encoder.default_max_tokens(connection.dialect(None))
    }

    /// Gives it the [default limit](Self::default_max_tokens) that a stored run began with.
    pub(super) fn keep_max_tokens(&self, limit: u64) {
        if let Backend::Remote { encoder, .. } = &self.0.backend {
            encoder.keep_max_tokens(limit);
        }
    }

    /// The dotted key of the role's or the judge's table.
    pub fn config_key(&self) -> &str {
        &self.0.config_key
    }

    /// Whether its endpoint has a list of models, and this one is on it.
    pub(super) async fn is_listed(&self) -> bool {
        match &self.0.backend {
            Backend::Remote { connection, .. } => connection.lists_its_model().await,
            Backend::Simulated(_) => true,
        }
    }

    /// The keys and header values of all the run's models.
    pub fn secrets(&self) -> RwLockReadGuard<'_, Secrets> {
        self.0.secrets.read()
    }

    pub fn request(&self, messages: &[Arc<Message>], tools: &[ToolSpec]) -> Request {
        let tokens = estimate_tokens(messages, tools);
        let body = match &self.0.backend {
            Backend::Remote { encoder, connection } => {
                encoder.encode(connection.dialect(None), messages, tools, tokens * BYTES_PER_TOKEN)
            }
            Backend::Simulated(_) => Simulated::encode(messages),
        };
        self.prepare(body, tokens, None)
    }

    /// A program's own request, with this model's name and sampling keys in place of its own.
    pub fn forward(&self, request: &InterceptedRequest) -> Request {
        let body = match &self.0.backend {
            Backend::Remote { encoder, .. } => {
                request.body(encoder.overrides(request.reply_format().dialect))
            }
            Backend::Simulated(_) => Simulated::encode(&request.messages),
        };
        let tokens = estimate_tokens(&request.messages, &request.tools);
        self.prepare(body, tokens, Some(Box::new(request.forwarded.clone())))
    }

    /// The size of a request in the Messages dialect: the endpoint's count, else an estimate.
    pub async fn count_tokens(&self, request: &InterceptedRequest) -> u64 {
        let mut counted = None;
        if let Backend::Remote { encoder, connection } = &self.0.backend {
            let mut name = encoder.overrides(request.reply_format().dialect).clone();
            name.retain(|field, _| field == "model");
            counted = connection.count_tokens(request.body(&name).into(), &request.forwarded).await;
        }
        counted.unwrap_or_else(|| estimate_tokens(&request.messages, &request.tools) as u64)
    }

    /// Waits until an outage, the rate limits and the provider's 429s allow another call. Safe to cancel.
    pub async fn admit(&self, request: &Request) -> Permit {
        let ModelParts { health, throttle, .. } = &*self.0;
        loop {
            let is_probe = health.admit().await;
            let permit = if request.has_failed.load(Relaxed) {
                throttle.readmit(request.estimated_tokens).await
            } else {
                throttle.admit(request.estimated_tokens).await
            };
            // An outage may have begun while the call waited for the throttle.
            if is_probe || !health.is_down() {
                return permit;
            }
        }
    }

    /// Sends the request exactly once. Dropping the future abandons it.
    pub async fn send(&self, request: &Request, permit: Permit) -> Result<Reply, ProviderError> {
        let forwarded = request.forwarded.as_deref();
        let mut reply = match &self.0.backend {
            Backend::Simulated(sim) => sim.reply(&request.body, request.estimated_tokens).await,
            // Boxed, or every caller's future would hold room for an HTTP request.
            Backend::Remote { encoder, connection } => {
                let (sent, dialect) = (self.0.health.send(), connection.dialect(forwarded));
                match Box::pin(connection.send(request.body.clone(), forwarded)).await {
                    Ok(reply) => {
                        sent.replied(dialect);
                        encoder.detect_truncation(dialect, reply)
                    }
                    Err(fault) => return Err(self.fail(connection, fault, request, permit, sent)),
                }
            }
        };
        self.price(&mut reply.usage);
        permit.finish(CallOutcome::Replied(reply.usage));
        if let Some(Forwarded { format, .. }) = forwarded
            && reply.response.is_none()
        {
            reply.response =
                Some(format.dialect.respond(self.name(), &reply, format.is_streamed).into());
        }
        Ok(reply)
    }

    /// How long to wait before trying again, or `None` to give up.
    pub fn retry_after(&self, request: &Request, error: &ProviderError) -> Option<Duration> {
        let uses_a_retry = !matches!(error.retry, Retry::Held(_));
        let retries_so_far = request.retries_used.fetch_add(uses_a_retry.into(), Relaxed);
        let delay = error.retry.delay(retries_so_far, self.0.max_retries)?;
        // Not the error's message: a provider may quote the prompt in it.
        tracing::debug!(
            model = self.name(),
            retry = retries_so_far + 1,
            cause = error.cause.label(),
            status = error.status,
            delay_ms = delay.as_millis(),
            "retrying a model call"
        );
        Some(delay)
    }

    /// The last error of a call, made fatal if every call is being rejected. Rejections come back
    /// sooner than replies, so this may wait for the calls in flight.
    pub async fn settle(&self, mut error: ProviderError) -> ProviderError {
        if let Some(doubt) = error.doubt.take()
            && !self.0.health.replies_beyond(doubt.replies).await
        {
            error.kind = ErrorKind::Fatal;
            error.message = format!("{}. {}", error.message.trim_end_matches('.'), doubt.advice);
        }
        error
    }

    fn prepare(&self, body: Vec<u8>, tokens: usize, forwarded: Option<Box<Forwarded>>) -> Request {
        Request {
            body: body.into(),
            forwarded,
            estimated_tokens: tokens as u64,
            replies_seen: self.0.throttle.replies().into(),
            has_failed: false.into(),
            failures: Mutex::default(),
            retries_used: 0.into(),
        }
    }

    fn fail(
        &self,
        connection: &Connection,
        mut fault: Fault,
        request: &Request,
        permit: Permit,
        sent: Sent<'_>,
    ) -> ProviderError {
        request.has_failed.store(true, Relaxed);
        let is_limited = fault.cause == Cause::RateLimited;
        permit.finish(if is_limited {
            // Probes are spaced out already, and a pause on top would delay the recovery.
            CallOutcome::RateLimited(
                fault.wait.or(self.0.health.is_down().then_some(Duration::ZERO)),
            )
        } else {
            CallOutcome::Unknown
        });
        let replies = self.0.throttle.replies();
        let forwarded = request.forwarded.as_deref();
        let is_script = forwarded.is_some_and(|it| it.caller == ProgramKind::Script);
        let given = Circumstances {
            dialect: connection.dialect(forwarded),
            max_outage: self.0.max_outage.filter(|_| !is_script),
            has_replied: replies > 0,
            is_serving_others: request.replies_seen.swap(replies, Relaxed) < replies,
            has_calls_in_flight: self.0.throttle.in_flight() > 0,
        };
        let history = EndpointHistory {
            diagnosis: sent.failed(&fault, &mut request.failures.lock(), given),
            has_replied: given.has_replied,
            is_serving_others: given.is_serving_others,
            is_limit_persistent: self.0.throttle.pauses() > MAX_PAUSES.max(self.0.max_retries),
        };
        self.price(&mut fault.usage);
        connection.explain(fault, history, forwarded)
    }

    fn price(&self, usage: &mut Usage) {
        usage.cost = usage.cost.or_else(|| self.0.prices?.cost(usage));
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Model").field(&self.0.name).finish()
    }
}
