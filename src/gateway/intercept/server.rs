//! Takes HTTP requests on loopback, hands each to the endpoint that its secret names, and sends back
//! the answer.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use bytes::Bytes;
use futures_util::stream;
use parking_lot::Mutex;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;
use uuid::Uuid;

use super::job::{self, AnswerReceiver, Job, ProxyError, ProxyRequest};
use super::repeats::Repeats;
use crate::provider::{Dialect, InterceptedRequest, ProgramKind};
use crate::types::Digest;

const MAX_REQUEST_BYTES: usize = 256 << 20;
/// A stream's status goes out with its first keepalive, and an error after that has none of its
/// own. Providers refuse well within this time.
const FIRST_KEEPALIVE: Duration = Duration::from_secs(20);
const KEEPALIVE: Duration = Duration::from_secs(5);
/// A program's retry can arrive before its disconnect is noticed.
const DISCONNECT_DELAY: Duration = Duration::from_millis(25);
const EVENTS: &str = "text/event-stream";
const JSON: &str = "application/json";

/// By the digest of their secrets, so that the time a lookup takes says nothing about one.
type Routes = Arc<Mutex<HashMap<Digest, Arc<Route>>>>;

pub struct ProxyServer {
    port: u16,
    routes: Routes,
    _task: JoinSet<io::Result<()>>,
}

/// Where the requests that carry one secret go.
struct Route {
    program_kind: ProgramKind,
    model: Option<String>,
    jobs: mpsc::Sender<Job>,
    repeats: Mutex<Repeats>,
}

/// Keeps a secret valid until it is dropped.
pub struct Registration {
    pub port: u16,
    pub secret: String,
    routes: Routes,
}

impl ProxyServer {
    pub async fn start() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (port, routes) = (listener.local_addr()?.port(), Routes::default());
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let router = Router::new().fallback(handle).with_state(routes.clone());
        let mut task = JoinSet::new();
        task.spawn(axum::serve(listener, router).into_future());
        Ok(Self { port, routes, _task: task })
    }

    pub(super) fn register(
        &self,
        program_kind: ProgramKind,
        model: Option<&str>,
    ) -> (Registration, mpsc::Receiver<Job>) {
        let secret = format!("rb-{}", Uuid::new_v4().simple());
        let (jobs, receiver) = mpsc::channel(1);
        let route = Route {
            program_kind,
            model: model.map(str::to_owned),
            jobs,
            repeats: Mutex::default(),
        };
        self.routes.lock().insert(Digest::of(secret.as_bytes()), Arc::new(route));
        (Registration { port: self.port, secret, routes: self.routes.clone() }, receiver)
    }
}

impl std::fmt::Debug for ProxyServer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("ProxyServer").field(&self.port).finish()
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.routes.lock().remove(&Digest::of(self.secret.as_bytes()));
    }
}

async fn handle(State(routes): State<Routes>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    // Clients differ on whether a base URL ends in `/v1`.
    let path = head.uri.path().trim_start_matches("/v1").trim_end_matches('/');
    let dialect = Dialect::ALL.into_iter().find(|dialect| path.starts_with(dialect.path()));
    let response = async {
        let route = find(&routes, &head.headers)?;
        match (&head.method, path, dialect) {
            (&Method::POST, _, Some(dialect)) if path == dialect.path() => {
                route.call(dialect, &head.headers, &read(body).await?).await
            }
            (&Method::POST, "/messages/count_tokens", Some(dialect)) => {
                let request = route.read(dialect, &head.headers, &read(body).await?)?;
                route.run(ProxyRequest::CountTokens(request)).await
            }
            (&Method::POST, "/mcp", _) => {
                let message = serde_json::from_slice(&read(body).await?).map_err(bad_request)?;
                route.run(ProxyRequest::Tools(message)).await
            }
            // This is how an MCP server says that it has no stream and no sessions.
            (_, "/mcp", _) => Ok(StatusCode::METHOD_NOT_ALLOWED.into_response()),
            (&Method::GET, "/models", _) => Ok(route.models()),
            (method, ..) => Err(no_route(method, head.uri.path())),
        }
    };
    response.await.unwrap_or_else(|ProxyError { status, code, message }| {
        let body = dialect.unwrap_or(Dialect::Chat).error_body(status, code, &message);
        let status = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
        (status, respond(JSON, body.to_string())).into_response()
    })
}

impl Route {
    async fn call(
        &self,
        dialect: Dialect,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Result<Response, ProxyError> {
        let request = self.read(dialect, headers, body)?;
        let header = |name| headers.get(name).map(|value| value.as_bytes());
        let key = header("idempotency-key");
        let says_retry =
            key.is_some() || header("x-stainless-retry-count").is_some_and(|n| n != b"0");
        let digest = Digest::of_fields([dialect.path().as_bytes(), key.unwrap_or_default(), body]);
        if self.repeats.lock().is_awaited(digest) {
            tokio::time::sleep(DISCONNECT_DELAY).await;
        }
        // A claim must not be left without its job if the program disconnects here.
        let room = self.jobs.reserve().await.map_err(|_| ProxyError::ended())?;
        let (sender, mut receiver) = self.repeats.lock().claim(digest, says_retry);
        let is_streamed = request.reply_format().is_streamed;
        match sender {
            Some(sender) => room.send(Job { request: ProxyRequest::Call(request), sender }),
            None => drop(room),
        }
        if !is_streamed {
            return Ok(respond(JSON, receiver.answer().await?));
        }
        Ok(match timeout(FIRST_KEEPALIVE, receiver.answer()).await {
            Ok(answer) => respond(EVENTS, answer?),
            Err(_) => respond(EVENTS, keep_alive(dialect, receiver)),
        })
    }

    async fn run(&self, request: ProxyRequest) -> Result<Response, ProxyError> {
        let (sender, mut receiver) = job::answer_channel();
        self.jobs.send(Job { request, sender }).await.map_err(|_| ProxyError::ended())?;
        let body = receiver.answer().await?;
        Ok(if body.is_empty() { StatusCode::ACCEPTED.into_response() } else { respond(JSON, body) })
    }

    fn read(
        &self,
        dialect: Dialect,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Result<InterceptedRequest, ProxyError> {
        InterceptedRequest::read(dialect, self.program_kind, headers, body).map_err(bad_request)
    }

    /// With the fields of both OpenAI's list and Anthropic's.
    fn models(&self) -> Response {
        let models = self.model.iter().map(|id| {
            json!({"id": id, "object": "model", "created": 0, "owned_by": "rollbook",
                "type": "model", "display_name": id, "created_at": "1970-01-01T00:00:00Z"})
        });
        let list = json!({"object": "list", "data": models.collect::<Vec<_>>(), "has_more": false});
        respond(JSON, list.to_string())
    }
}

fn find(routes: &Routes, headers: &HeaderMap) -> Result<Arc<Route>, ProxyError> {
    let mut offered = ["authorization", "x-api-key", "api-key"].into_iter().filter_map(|name| {
        let secret = headers.get(name)?.to_str().ok()?.split_whitespace().next_back()?;
        routes.lock().get(&Digest::of(secret.as_bytes())).cloned()
    });
    offered.next().ok_or_else(|| {
        let advice = "rollbook does not know this API key; send the one that it put in \
                      OPENAI_API_KEY and ANTHROPIC_API_KEY, which lasts as long as the program";
        ProxyError::new(401, "invalid_api_key", advice)
    })
}

async fn read(body: Body) -> Result<Bytes, ProxyError> {
    to_bytes(body, MAX_REQUEST_BYTES).await.map_err(|_| {
        let problem = format!("the request is cut off, or over {} MiB", MAX_REQUEST_BYTES >> 20);
        ProxyError::new(413, "request_too_large", problem)
    })
}

fn keep_alive(dialect: Dialect, receiver: AnswerReceiver) -> Body {
    Body::from_stream(stream::unfold(Some(receiver), move |receiver| async move {
        let mut receiver = receiver?;
        let (bytes, receiver) = match timeout(KEEPALIVE, receiver.answer()).await {
            Ok(Ok(response)) => (response, None),
            Ok(Err(ProxyError { status, code, message })) => {
                (dialect.error_event(status, code, &message).into(), None)
            }
            Err(_) => (Bytes::from_static(b": keepalive\n\n"), Some(receiver)),
        };
        Some((Ok::<_, Infallible>(bytes), receiver))
    }))
}

fn respond(content_type: &'static str, body: impl Into<Body>) -> Response {
    ([(CONTENT_TYPE, content_type)], body.into()).into_response()
}

fn bad_request(problem: impl std::fmt::Display) -> ProxyError {
    ProxyError::new(400, "invalid_request", problem)
}

fn no_route(method: &Method, path: &str) -> ProxyError {
    let problem = format!(
        "rollbook does not serve {method} {path}; it takes POST /v1/chat/completions, \
         /v1/responses and /v1/messages"
    );
    ProxyError::new(404, "not_found", problem)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_long_wait_is_filled_with_comments_and_a_late_failure_is_an_event() {
        let (sender, receiver) = job::answer_channel();
        let fail = async {
            tokio::time::sleep(KEEPALIVE.mul_f64(2.5)).await;
            sender.send(Err(ProxyError::new(529, "provider_error", "Overloaded")));
        };
        let (body, ()) = tokio::join!(read(keep_alive(Dialect::Messages, receiver)), fail);
        let body = String::from_utf8(body.unwrap().into()).unwrap();
        assert!(body.starts_with(": keepalive\n\n: keepalive\n\nevent: error\n"), "{body}");
        assert!(body.contains("Overloaded"));
    }
}
