//! One epoch of one sample, as an episode with one trace.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Result, Value, json};

use super::calls::{self, ModelUsage, Output};
use super::header::{Header, time};
use super::message::{Attachments, Message};
use super::score;
use crate::transfer::import::file::too_large;
use crate::transfer::incoming::{IncomingEpisode, clear_scores_if_failed, without_credentials};
use crate::transfer::python::{self, nullable};
use crate::transfer::verifiers::set_prompt;
use crate::types::{self, Digest, Episode, Failure, MessageRole, Node, Object, Task, Trace, stop};

#[derive(Deserialize)]
struct Sample {
    id: Value,
    epoch: u32,
    input: Value,
    uuid: Option<String>,
    target: Option<Value>,
    choices: Option<Value>,
    metadata: Option<Object>,
    store: Option<Object>,
    #[serde(default, deserialize_with = "nullable")]
    messages: Vec<Message>,
    output: Option<Output>,
    scores: Option<Object>,
    /// Old logs have this for `scores`.
    score: Option<Value>,
    #[serde(default, deserialize_with = "nullable")]
    events: Vec<Box<RawValue>>,
    #[serde(default, deserialize_with = "nullable")]
    attachments: Attachments,
    /// Old logs have this for `events` and `attachments`.
    transcript: Option<Transcript>,
    model_usage: Option<IndexMap<String, ModelUsage>>,
    started_at: Option<String>,
    total_time: Option<f64>,
    error: Option<Error>,
    error_retries: Option<Vec<Error>>,
    limit: Option<Value>,
    invalidation: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Transcript {
    events: Vec<Box<RawValue>>,
    content: Attachments,
}

#[derive(Deserialize)]
struct Error {
    message: String,
    traceback: Option<String>,
}

pub fn read(json: &[u8], header: &Header) -> Result<IncomingEpisode> {
    let mut sample: Sample = python::parse(json)?;
    if let Some(Transcript { events, content }) = sample.transcript.take() {
        sample.events.extend(events);
        sample.attachments.extend(content);
    }
    let input = sample.input_messages()?;
    let nodes = sample.nodes(&input);
    let (task, has_idx) = sample.task(input, header);
    let id = sample.uuid.take().unwrap_or_else(|| {
        let log = header.eval.eval_id.as_ref().or(header.eval.task_id.as_ref());
        Digest::of_json(json!([log, header.eval.model, sample.id, sample.epoch])).to_string()
    });

    let mut trace = Trace::new(id.clone().into(), "agent");
    trace.nodes = nodes;
    trace.model = Some(header.eval.model.clone());
    let started_at = sample.started_at.as_deref().and_then(time);
    trace.started_at = started_at.unwrap_or_else(|| header.created_at());
    calls::add_events(&mut trace, &sample.events, &sample.messages, &sample.attachments)?;
    if sample.attachments.are_too_large() {
        return Err(serde::de::Error::custom(too_large()));
    }
    calls::add_remainders(&mut trace, sample.model_usage.take().unwrap_or_default());
    trace.stop_condition = Some(sample.stop_condition());
    trace.truncated = trace.hit_a_limit()
        || sample.limit.is_some()
        || sample.output.as_ref().and_then(Output::stop_reason) == Some("max_tokens");
    trace.error = sample.error.map(Into::into);
    trace.retried = sample.error_retries.into_iter().flatten().map(Into::into).collect();
    trace.state = sample.store.unwrap_or_default();
    for (key, note) in [("limit", sample.limit), ("invalidation", sample.invalidation)] {
        if let Some(note) = note {
            trace.info.insert(key.into(), note);
        }
    }
    let only = sample.score.map(|score| Object::from_iter([("score".to_owned(), score)]));
    trace.scores = score::read(sample.scores.or(only).unwrap_or_default(), &header.eval.scorers);
    clear_scores_if_failed(&mut trace);

    let episode = Episode {
        id: id.into(),
        started_at: trace.started_at,
        duration: sample.total_time.and_then(python::duration),
        usage: trace.calls.iter().map(|call| call.usage).sum(),
        traces: vec![trace],
        error: None,
        resumed: false,
        diverged: 0,
    };
    Ok(IncomingEpisode { task, has_idx, rollout: sample.epoch.checked_sub(1), episode })
}

impl Sample {
    fn input_messages(&self) -> Result<Vec<types::Message>> {
        if let Some(text) = self.input.as_str() {
            return Ok(vec![types::Message::new(
                MessageRole::User,
                self.attachments.resolve(text),
            )]);
        }
        let messages = Vec::<Message>::deserialize(&self.input)?;
        Ok(messages.iter().map(|message| message.read(&self.attachments)).collect())
    }

    /// The task, and whether its `idx` is known.
    fn task(&mut self, input: Vec<types::Message>, header: &Header) -> (Task, bool) {
        let mut task = Task::default();
        set_prompt(&mut task, input);
        task.row = self.metadata.take().unwrap_or_default();
        task.row.insert("id".into(), self.id.clone());
        task.row.insert("input".into(), json!(task.prompt));
        for (name, value) in [("target", &self.target), ("choices", &self.choices)] {
            if let Some(value) = value {
                task.row.insert(name.into(), value.clone());
            }
        }
        let answer = match self.target.clone() {
            Some(Value::Array(mut targets)) if targets.len() <= 1 => targets.pop(),
            target => target,
        };
        if let Some(answer) = answer
            && answer != ""
        {
            task.fields.insert("answer".into(), answer);
        }

        // A number is usually a position, from 1, which a shuffle gives to another sample.
        task.key = match (self.id.as_u64(), self.id.as_str()) {
            (None, Some(id)) if !id.is_empty() => id.to_owned(),
            (Some(_), _) => {
                Digest::of_json(json!([task.prompt, self.target, self.choices])).to_string()
            }
            _ => self.id.to_string(),
        };
        let has_zero = header.eval.dataset.sample_ids.as_ref().is_some_and(|ids| ids.has_zero);
        task.idx = self.id.as_u64().unwrap_or(0).saturating_sub(u64::from(!has_zero));
        (task, self.id.is_u64())
    }

    /// The final conversation. Examples that a task or a solver put in it were not sampled.
    fn nodes(&self, input: &[types::Message]) -> Vec<Node> {
        let is_generated = |message: &Message| message.source.as_deref() == Some("generate");
        let has_sources = self.messages.iter().any(|message| message.source.is_some());
        let node = |(at, original): (usize, &Message)| {
            let message = original.read(&self.attachments);
            let is_reply = if has_sources { is_generated(original) } else { at >= input.len() };
            let sampled = message.role == MessageRole::Assistant && is_reply;
            Node::new(at.checked_sub(1), Arc::new(message), sampled)
        };
        self.messages.iter().enumerate().map(node).collect()
    }

    fn stop_condition(&self) -> String {
        let limit = self.limit.as_ref().and_then(|limit| limit["type"].as_str());
        let condition = match (limit, self.output.as_ref().and_then(Output::stop_reason)) {
            _ if self.error.is_some() => stop::ERROR,
            (Some("message" | "turn"), _) => stop::MAX_TURNS,
            (Some("token"), _) => stop::MAX_TOTAL_TOKENS,
            (Some("time" | "working"), _) => stop::AGENT_TIMEOUT,
            (Some("context"), _) | (None, Some("model_length")) => stop::CONTEXT_LENGTH,
            (Some(other), _) => return format!("{other}_limit"),
            (None, _) => stop::AGENT_COMPLETED,
        };
        condition.to_owned()
    }
}

/// The message is the `repr` of a Python exception, which starts with its class.
impl From<Error> for Failure {
    fn from(Error { message, traceback }: Error) -> Self {
        let class = message.split_once('(').map(|(class, _)| class);
        let class =
            class.filter(|class| !class.is_empty() && class.chars().all(char::is_alphanumeric));
        let kind = class.unwrap_or("Error").to_owned();
        without_credentials(Self { kind, message, status_code: None, traceback })
    }
}
