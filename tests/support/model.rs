//! A Chat Completions server on loopback that answers as the test's closure says.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

use super::wait_until;

#[derive(Debug, Clone)]
pub struct Request {
    /// How many requests came before this one.
    pub number: usize,
    pub path: String,
    pub headers: HeaderMap,
    pub body: Value,
}

impl Request {
    pub fn model(&self) -> &str {
        self.body["model"].as_str().unwrap_or_default()
    }

    /// The text of each message with this role.
    pub fn texts(&self, role: &str) -> Vec<&str> {
        let messages = self.body["messages"].as_array().into_iter().flatten();
        let of_role = messages.filter(|message| message["role"] == role);
        of_role.map(|message| message["content"].as_str().unwrap_or_default()).collect()
    }

    /// The last user message.
    pub fn prompt(&self) -> &str {
        self.texts("user").pop().unwrap_or_default()
    }

    /// How many times the model has spoken in this conversation.
    pub fn turn(&self) -> usize {
        self.texts("assistant").len()
    }

    /// The first number in the prompt: the task's index, for `Project::with_sums`.
    pub fn task(&self) -> u32 {
        let mut words = self.prompt().split(|c: char| !c.is_ascii_digit());
        words.find_map(|word| word.parse().ok()).unwrap()
    }

    /// The right reply to a task of `Project::with_sums`.
    pub fn solved(&self) -> Reply {
        Reply::text(format!("It is {}.", 2 * self.task()))
    }
}

pub struct Reply {
    /// `None` never answers.
    response: Option<Response>,
    delay: Duration,
    gate: Option<Gate>,
}

/// Holds replies back until the test opens it.
#[derive(Clone, Default)]
pub struct Gate(CancellationToken);

impl Gate {
    pub fn open(&self) {
        self.0.cancel();
    }
}

impl Reply {
    /// Every scripted completion reports 10 input tokens and 5 output tokens.
    pub fn message(message: Value, finish_reason: &str) -> Self {
        Self::raw(Json(json!({
            "id": "scripted", "object": "chat.completion", "created": 0, "model": "scripted",
            "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
            "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15},
        })))
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self::message(json!({"role": "assistant", "content": text.into()}), "stop")
    }

    /// Calls each tool with its arguments. A JSON string is sent as the arguments' raw text.
    pub fn tool_calls(calls: &[(&str, Value)]) -> Self {
        let calls = calls.iter().enumerate().map(|(at, (name, arguments))| {
            let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
            let function = json!({"name": name, "arguments": arguments});
            json!({"id": format!("call_{at}"), "type": "function", "function": function})
        });
        let calls: Value = calls.collect();
        Self::message(
            json!({"role": "assistant", "content": null, "tool_calls": calls}),
            "tool_calls",
        )
    }

    pub fn error(status: u16, message: &str) -> Self {
        let body = Json(json!({"error": {"message": message}}));
        Self::raw((StatusCode::from_u16(status).unwrap(), body))
    }

    pub fn raw(response: impl IntoResponse) -> Self {
        Self { response: Some(response.into_response()), delay: Duration::ZERO, gate: None }
    }

    pub fn never() -> Self {
        Self { response: None, delay: Duration::ZERO, gate: None }
    }

    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    pub fn behind(self, gate: &Gate) -> Self {
        Self { gate: Some(gate.clone()), ..self }
    }
}

pub struct MockModel {
    port: u16,
    requests: Arc<Mutex<Vec<Request>>>,
    _server: Runtime,
}

impl MockModel {
    pub fn start(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::start_on(0, script)
    }

    /// Takes three calls at once, each for `latency`, and refuses any more with a 429.
    pub fn with_three_slots(latency: Duration, script: fn(&Request) -> Reply) -> Self {
        let busy_until = Mutex::new(Vec::new());
        Self::start(move |request| {
            let mut slots = busy_until.lock().unwrap();
            slots.retain(|end| *end > Instant::now());
            if slots.len() == 3 {
                return Reply::error(429, "too many concurrent requests");
            }
            slots.push(Instant::now() + latency);
            script(request).after(latency)
        })
    }

    pub fn start_on(port: u16, script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let (requests, script) = (Arc::new(Mutex::new(Vec::new())), Arc::new(script));
        let log = requests.clone();
        let answer = move |uri: Uri, headers: HeaderMap, body: Bytes| async move {
            let Reply { response, delay, gate } = {
                let mut log = log.lock().unwrap();
                let body = serde_json::from_slice(&body).unwrap_or_default();
                let request = Request { number: log.len(), path: uri.to_string(), headers, body };
                log.push(request.clone());
                script(&request)
            };
            tokio::time::sleep(delay).await;
            if let Some(Gate(opened)) = gate {
                opened.cancelled().await;
            }
            match response {
                Some(response) => response,
                None => std::future::pending().await,
            }
        };
        let app = Router::new().fallback(answer).layer(axum::extract::DefaultBodyLimit::disable());
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let server = builder.worker_threads(1).enable_all().build().unwrap();
        let listener = server.block_on(tokio::net::TcpListener::bind(("127.0.0.1", port))).unwrap();
        let port = listener.local_addr().unwrap().port();
        server.spawn(axum::serve(listener, app).into_future());
        Self { port, requests, _server: server }
    }

    /// Drops its connections and stops listening. Returns the port that it had.
    pub fn stop(self) -> u16 {
        self.port
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/v1", self.port)
    }

    /// The flags that aim a command at this model.
    pub fn flags(&self) -> String {
        format!("-m scripted --base-url {}", self.url())
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    pub fn count(&self) -> usize {
        self.requests.lock().unwrap().len()
    }

    /// Returns once `count` requests have arrived.
    #[track_caller]
    pub fn wait_for(&self, count: usize) {
        wait_until(&format!("{count} requests arrive"), || self.count() >= count);
    }
}
