//! Answers one call of an env in Python, and keeps the traces, interactions and runtimes that it
//! refers to by id.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::agent::SharedRuntime;
use crate::env::{AgentRunBuilder, Agents, Interaction, Reply, failure};
use crate::hooks::{CallbackHandler, EnvHook, Scope, State};
use crate::types::{Failure, Message, Object, Task, Trace};

type OpenInteraction<'a> = Arc<tokio::sync::Mutex<Option<Interaction<'a>>>>;

pub struct Callbacks<'a> {
    task: &'a Task,
    /// Only `run` has them.
    agents: Option<&'a Agents>,
    /// These two are by the trace's id.
    traces: Mutex<HashMap<String, Arc<Trace>>>,
    interactions: Mutex<HashMap<String, OpenInteraction<'a>>>,
    runtimes: Mutex<HashMap<u32, SharedRuntime>>,
}

/// For an agent run or a runtime, which Python has numbered.
#[derive(Deserialize)]
struct AgentRequest {
    role: String,
    number: u32,
    task: Object,
    runtime: Option<u32>,
    #[serde(default)]
    masked: bool,
}

#[async_trait]
impl CallbackHandler for Callbacks<'_> {
    async fn answer(&self, method: &str, params: Value) -> Result<Value, Failure> {
        match method {
            "run" => {
                let (builder, task) = self.builder(parse(params)?)?;
                Ok(self.show(builder.run(&task).await?))
            }
            "open" => {
                let (builder, task) = self.builder(parse(params)?)?;
                let interaction = builder.interact(&task).await?;
                let trace = interaction.trace().clone();
                let open = Arc::new(Some(interaction).into());
                self.interactions.lock().insert(trace.id.as_str().to_owned(), open);
                Ok(self.show(trace))
            }
            "turn" => self.turn(parse(params)?).await,
            "close" => self.close(parse(params)?).await,
            "provision" => {
                let AgentRequest { role, number, task, .. } = parse(params)?;
                let runtime = self.agents()?.provision(&role, &*self.task_of(task)?)?;
                self.runtimes.lock().insert(number, runtime);
                Ok(Value::Null)
            }
            "release" => {
                self.runtimes.lock().remove(&parse::<u32>(params)?);
                Ok(Value::Null)
            }
            "via" => self.relay(parse(params)?).await,
            _ => Err(failure(format!("`{method}` cannot be used here"))),
        }
    }
}

impl<'a> Callbacks<'a> {
    pub fn new(task: &'a Task, agents: Option<&'a Agents>) -> Self {
        let (traces, interactions, runtimes) = Default::default();
        Self { task, agents, traces, interactions, runtimes }
    }

    /// The trace's short fields. The trace is kept, for Python to ask for the long ones.
    pub fn show(&self, trace: Trace) -> Value {
        let fields = EnvHook::fields_of(&trace, self.task);
        self.traces.lock().insert(trace.id.as_str().to_owned(), Arc::new(trace));
        fields
    }

    pub async fn close_interactions(&self) {
        let left: Vec<_> = self.interactions.lock().values().cloned().collect();
        for open in left {
            let interaction = open.lock().await.take();
            if let Some(interaction) = interaction {
                interaction.close().await;
            }
        }
    }

    fn builder(&self, request: AgentRequest) -> Result<(AgentRunBuilder<'a>, Arc<Task>), Failure> {
        let agents = self.agents()?;
        let mut builder =
            AgentRunBuilder::new(agents, agents.reserve_numbered(&request.role, request.number)?);
        if let Some(number) = request.runtime {
            builder = builder.borrowing(&self.runtime(number)?);
        }
        Ok((if request.masked { builder.masked() } else { builder }, self.task_of(request.task)?))
    }

    async fn turn(&self, (id, messages): (String, Vec<Message>)) -> Result<Value, Failure> {
        let open = self.interaction(&id)?;
        let mut open = open.lock().await;
        let interaction = open.as_mut().ok_or_else(closed)?;
        let reply = interaction.turn(messages).await?;
        let messages = reply.iter().flat_map(|reply| &reply.messages).map(|message| {
            let mut fields = json!(message);
            fields["text"] = message.text().into();
            fields
        });
        Ok(json!({
            "terminated": reply.is_none(),
            "last_reply": reply.as_ref().map(Reply::text).unwrap_or_default(),
            "messages": messages.collect::<Value>(),
            "trace": self.show(interaction.trace().clone()),
        }))
    }

    async fn close(&self, (id, cause): (String, Option<Failure>)) -> Result<Value, Failure> {
        let open = self.interaction(&id)?;
        let interaction = open.lock().await.take().ok_or_else(closed)?;
        Ok(self.show(match cause {
            Some(cause) => interaction.fail(cause).await,
            None => interaction.close().await,
        }))
    }

    /// Answers for the trace of an id, or the runtime of a number, as for a hook's own.
    async fn relay(&self, (to, method, params): (Value, String, Value)) -> Result<Value, Failure> {
        let trace = to.as_str().and_then(|id| self.traces.lock().get(id).cloned());
        let runtime = if to.is_number() { Some(self.runtime(parse(to)?)?) } else { None };
        let (trace, workspace) = (trace.as_deref(), runtime.as_ref().map(|it| &it.workspace));
        let scope = Scope { task: self.task, trace, workspace, state: &State::default() };
        scope.answer(&method, params).await
    }

    /// The reverse of [`Task::flattened`]. What is unchanged of the episode's row stays a column.
    fn task_of(&self, mut entries: Object) -> Result<Arc<Task>, Failure> {
        let own = self.agents()?.task();
        if entries == own.flattened() {
            return Ok(own.clone());
        }
        let prompt = parse(entries.shift_remove("prompt").unwrap_or_default())?;
        let is_column = |(name, value): &(String, Value)| {
            own.row.get(name) == Some(value) && !own.fields.contains_key(name)
        };
        let (row, fields) = entries.into_iter().partition(is_column);
        Ok(Arc::new(Task { key: own.key.clone(), idx: own.idx, prompt, row, fields }))
    }

    fn agents(&self) -> Result<&'a Agents, Failure> {
        self.agents.ok_or_else(|| failure("agents can be used only in `run`"))
    }

    fn interaction(&self, id: &str) -> Result<OpenInteraction<'a>, Failure> {
        self.interactions.lock().get(id).cloned().ok_or_else(closed)
    }

    fn runtime(&self, number: u32) -> Result<SharedRuntime, Failure> {
        let runtime = self.runtimes.lock().get(&number).cloned();
        runtime.ok_or_else(|| failure("a runtime can be used only inside its `async with`"))
    }
}

pub fn parse<T: DeserializeOwned>(value: Value) -> Result<T, Failure> {
    serde_json::from_value(value).map_err(|error| {
        failure(format!("the env gave a task or a message that is not one: {error}"))
    })
}

fn closed() -> Failure {
    failure("the interaction has closed")
}
