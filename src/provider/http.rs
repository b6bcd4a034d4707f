//! One HTTP request and its response, bounded in time and size.

use std::error::Error;
use std::pin::pin;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use reqwest::header::LOCATION;
use reqwest::{Client, ClientBuilder, Method, Response, redirect, retry};
use tokio::time::{Instant, timeout, timeout_at};
use url::Url;

use super::Reply;
use super::client::Timeouts;
use super::dialect::Reader;
use super::fault::{Cause, Fault};
use super::retry::requested_wait;
use super::route::{BaseUrl, loggable};
use crate::config::Invalid;

const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_FETCHED_BYTES: usize = 64 << 20;
const MAX_REDIRECTS: usize = 10;
/// How long a finished stream may take to close. Waiting for that keeps the connection usable.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(100);
/// How long after the connect timeout an attempt that is still going must have connected.
const CONNECT_SLACK: Duration = Duration::from_millis(200);

/// The start of every HTTP client in rollbook: reqwest panics unless rustls has a crypto provider.
#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds far faster than aws-lc"
)]
pub fn http_client_builder() -> ClientBuilder {
    static INSTALL: Once = Once::new();
    // This fails only if a program that embeds rollbook has installed its own, which serves too.
    INSTALL.call_once(|| drop(rustls::crypto::ring::default_provider().install_default()));
    Client::builder().user_agent(concat!("rollbook/", env!("CARGO_PKG_VERSION")))
}

/// The connections to one base URL.
pub struct ConnectionPool {
    client: Client,
    reached: AtomicBool,
}

impl ConnectionPool {
    pub fn new(base_url: &BaseUrl, connect_timeout: Duration) -> Result<Self, Invalid> {
        // reqwest would drop `Authorization` on the way to another host, but no other header.
        let same_origin = redirect::Policy::custom(|attempt| {
            let stays = attempt.previous().iter().all(|url| url.origin() == attempt.url().origin());
            let is_short = attempt.previous().len() <= MAX_REDIRECTS;
            if stays && is_short { attempt.follow() } else { attempt.stop() }
        });
        // HTTP/2 would queue every call on one connection, which servers cap at about 100 streams.
        let mut builder = http_client_builder()
            .http1_only()
            .redirect(same_origin)
            // It retries only over HTTP/2, but would keep a copy of every request to do so.
            .retry(retry::never().max_retries_per_request(0))
            .connect_timeout(connect_timeout);
        if base_url.is_loopback() {
            builder = builder.no_proxy();
        }
        if !base_url.is_encrypted() {
            // Loading the system's roots is slow, and fails in a container that has none.
            builder = builder.tls_certs_only([]);
        }
        let client = builder.build().map_err(|error| {
            Invalid::new(format!("cannot set up connections to {base_url}: {}", root_cause(&error)))
        })?;
        Ok(Self { client, reached: AtomicBool::new(false) })
    }

    /// Whether a connection has ever been made.
    pub fn was_reached(&self) -> bool {
        self.reached.load(Relaxed)
    }

    /// Most calls are waiting for their reply most of the time, so this future is kept small: it has
    /// no room for the request, nor for reading the reply.
    pub fn send(
        &self,
        request: reqwest::Request,
        reader: Reader,
        timeouts: Timeouts,
    ) -> impl Future<Output = Result<Reply, Fault>> {
        let (deadlines, log) = (Deadlines::start(timeouts), RequestLog::start(&request));
        let response = self.client.execute(request);
        async move {
            let response = deadlines.bound(self.note_reached(response, timeouts.connect)).await;
            Box::pin(read_reply(log.record(response)?, reader, deadlines)).await
        }
    }

    /// The body of a short response, if its status is a success.
    pub async fn fetch(&self, request: reqwest::Request, timeouts: Timeouts) -> Option<Vec<u8>> {
        let deadlines = Deadlines::start(timeouts);
        let mut response = self.execute_side_request(request, &deadlines).await.ok()?;
        let body = read_prefix(&mut response, &deadlines).await;
        response.status().is_success().then_some(body)
    }

    /// The whole body of a response that is not a model's reply.
    pub async fn fetch_whole(
        &self,
        request: reqwest::Request,
        timeouts: Timeouts,
    ) -> Result<Vec<u8>, Fault> {
        let deadlines = Deadlines::start(timeouts);
        let mut response = self.execute_side_request(request, &deadlines).await?;
        if !response.status().is_success() {
            return Err(error_response(response, &deadlines).await);
        }
        let mut body = Vec::new();
        while let Some(chunk) = deadlines.bound(response.chunk()).await? {
            if body.len() + chunk.len() > MAX_FETCHED_BYTES {
                return Err(Fault::broken(format!(
                    "the answer is over {} MiB",
                    MAX_FETCHED_BYTES >> 20
                )));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    async fn execute_side_request(
        &self,
        request: reqwest::Request,
        deadlines: &Deadlines,
    ) -> Result<Response, Fault> {
        let log = RequestLog::start(&request);
        log.record(deadlines.bound(self.client.execute(request)).await)
    }

    /// Waits for `response`, and notes as early as it can that the endpoint has been reached.
    async fn note_reached(
        &self,
        response: impl Future<Output = reqwest::Result<Response>>,
        connect: Duration,
    ) -> reqwest::Result<Response> {
        let mut response = pin!(response);
        if !self.was_reached() {
            // A first reply can take minutes, and meanwhile a busy server may refuse others.
            // Those should get all their retries, so this does not wait for the reply.
            let early = timeout(connect + CONNECT_SLACK, &mut response).await;
            if !matches!(&early, Ok(Err(error)) if error.is_connect()) {
                self.reached.store(true, Relaxed);
            }
            if let Ok(result) = early {
                return result;
            }
        }
        response.await
    }
}

/// What `-vv` shows of a request.
struct RequestLog {
    method: Method,
    url: Url,
    started: Instant,
}

impl RequestLog {
    fn start(request: &reqwest::Request) -> Self {
        Self {
            method: request.method().clone(),
            url: request.url().clone(),
            started: Instant::now(),
        }
    }

    /// Logs the status, or why there is none, and the time until then. No body has been read yet,
    /// so a fault's detail is the transport's own and cannot echo a secret.
    fn record(self, result: Result<Response, Fault>) -> Result<Response, Fault> {
        tracing::trace!(
            method = %self.method,
            url = %loggable(&self.url),
            status = result.as_ref().ok().map(|response| response.status().as_u16()),
            error = result.as_ref().err().map(|fault| fault.detail.as_str()),
            elapsed_ms = self.started.elapsed().as_millis(),
            "provider request"
        );
        result
    }
}

/// The time limits of one request.
struct Deadlines {
    timeouts: Timeouts,
    deadline: Instant,
}

impl Deadlines {
    fn start(timeouts: Timeouts) -> Self {
        Self { timeouts, deadline: Instant::now() + timeouts.total }
    }

    /// Waits for one step of the request, within the read timeout and the total.
    async fn bound<T>(&self, step: impl Future<Output = reqwest::Result<T>>) -> Result<T, Fault> {
        let Timeouts { read, total, .. } = self.timeouts;
        let silence_ends = Instant::now() + read;
        match timeout_at(silence_ends.min(self.deadline), step).await {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(error)) if error.is_connect() && error.is_timeout() => {
                Err(Fault::new(Cause::Unreachable, "connecting timed out"))
            }
            Ok(Err(error)) if error.is_connect() => {
                Err(Fault::new(Cause::Unreachable, root_cause(&error)))
            }
            Ok(Err(error)) => {
                Err(Fault::broken(format!("the connection broke: {}", root_cause(&error))))
            }
            Err(_) if silence_ends < self.deadline => {
                let detail = format!("timed out after {read:?} of silence");
                Err(Fault::new(Cause::TimedOut("client.timeout.read"), detail))
            }
            Err(_) => {
                let detail = format!("timed out with no complete reply after {total:?}");
                Err(Fault::new(Cause::TimedOut("client.timeout"), detail))
            }
        }
    }
}

async fn read_reply(
    mut response: Response,
    mut reader: Reader,
    deadlines: Deadlines,
) -> Result<Reply, Fault> {
    if !response.status().is_success() {
        return Err(error_response(response, &deadlines).await);
    }
    while !reader.is_done() {
        match deadlines.bound(response.chunk()).await {
            Ok(Some(chunk)) => reader.push(chunk)?,
            Ok(None) => return reader.finish(),
            // A reply that is whole has been paid for, however the connection ends.
            Err(cut) => return reader.finish().map_err(|fault| cut.with_usage(*fault.usage)),
        }
    }
    let close = async { while let Ok(Some(_)) = response.chunk().await {} };
    timeout(CLOSE_TIMEOUT, close).await.ok();
    reader.finish()
}

/// Reads the body until it ends, fails, or passes `MAX_ERROR_BYTES`.
async fn read_prefix(response: &mut Response, deadlines: &Deadlines) -> Vec<u8> {
    let mut body = Vec::new();
    while body.len() < MAX_ERROR_BYTES
        && let Ok(Some(chunk)) = deadlines.bound::<Option<Bytes>>(response.chunk()).await
    {
        body.extend_from_slice(&chunk);
    }
    body
}

async fn error_response(mut response: Response, deadlines: &Deadlines) -> Fault {
    let body = read_prefix(&mut response, deadlines).await;
    let (status, headers) = (response.status(), response.headers());
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let wait = requested_wait(headers, Timestamp::now());
    let mut fault = Fault::from_status(status.as_u16(), wait, &body);
    if status.is_redirection() {
        let location = header(LOCATION.as_str()).and_then(|url| url.split('?').next());
        fault.detail = format!("it redirects to {}", location.unwrap_or("nowhere"));
        fault.cause = Cause::Setting("If you trust that address, give it as --base-url");
    } else if fault.detail.is_empty() {
        fault.detail = status.canonical_reason().unwrap_or("no reason given").to_owned();
    }
    fault.should_retry = header("x-should-retry").and_then(|flag| flag.parse().ok());
    fault
}

/// The outer errors say only that a request failed.
fn root_cause(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.last().unwrap_or(error).to_string()
}
