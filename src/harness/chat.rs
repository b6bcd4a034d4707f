//! The loop of the `null` and `bash` harnesses: ask the model, run the tools that it calls, and
//! end at the first reply that calls none.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::join_all;
use serde_json::Value;

use super::bad_call::BadToolCall;
use super::compaction::Compaction;
use super::shell::Shell;
use super::{Harness, Segment};
use crate::config::{Invalid, Table};
use crate::gateway::{ToolOnResume, ToolResult, Turn, TurnError};
use crate::types::{Boundary, Failure, Message, MessageRole, Object, Task, ToolCall, ToolSpec};

pub struct Chat {
    shell: Option<Shell>,
    disabled_tools: Vec<String>,
    compaction: Option<Compaction>,
}

#[async_trait]
impl Harness for Chat {
    fn needs_runtime(&self) -> bool {
        self.shell.is_some()
    }

    async fn run(&self, mut segment: Segment<'_>) -> Result<(), TurnError> {
        let tools = self.tools(&segment)?;
        let system = self.system_message(segment.task).filter(|_| segment.history.is_empty());
        let asked = system.into_iter().chain(segment.incoming.drain(..));
        let asked: Vec<_> = asked.map(Arc::new).collect();
        // What compaction keeps: the whole prompt, with any examples, and the env's latest message.
        let opening = segment.history.iter().take(segment.session.opening_length().unwrap_or(0));
        let task: Vec<_> = opening.chain(&asked).cloned().collect();
        segment.history.extend(asked);
        loop {
            let turn = segment.session.turn(segment.history, &tools).await?;
            segment.history.push(turn.reply.clone());
            if turn.reply.tool_calls.is_empty() {
                return Ok(());
            }
            let answers = self.answer_all(&segment, &turn, &tools).await?;
            segment.history.extend(answers);
            if let Some(compaction) = self.compaction.filter(|it| it.is_due(&turn)) {
                // Boxed, or every turn would hold room for it.
                compaction.apply(segment.session, &task, segment.history, &tools).boxed().await?;
            }
        }
    }
}

impl Chat {
    pub fn from_config(table: &Table, shell: Option<Shell>) -> Result<Self, Invalid> {
        Ok(Self {
            shell,
            disabled_tools: table.get_or("disabled_tools", Vec::new())?,
            compaction: Compaction::from_config(&table.table("compaction"))?,
        })
    }

    fn system_message(&self, task: &Task) -> Option<Message> {
        let own = self.shell.as_ref().map(Shell::instructions);
        let parts: Vec<_> = own.into_iter().chain(task.system_prompt()).collect();
        (!parts.is_empty()).then(|| Message::new(MessageRole::System, parts.join("\n\n")))
    }

    fn tools(&self, segment: &Segment<'_>) -> Result<Vec<ToolSpec>, Failure> {
        let mut tools = self.shell.as_ref().map(Shell::tools).unwrap_or_default();
        for tool in segment.toolbox.specs() {
            if tools.iter().any(|own| own.name == tool.name) {
                let problem = format!("the harness has a tool named `{}` already", tool.name);
                return Err(Failure::new(Boundary::Toolset, problem));
            }
            tools.push(tool.clone());
        }
        tools.retain(|tool| !self.disabled_tools.contains(&tool.name));
        Ok(tools)
    }

    /// Calls that change the agent run's own state run in order, so that a resume rebuilds the same
    /// state. Neighbouring calls to outside tools run side by side.
    async fn answer_all(
        &self,
        segment: &Segment<'_>,
        turn: &Turn,
        tools: &[ToolSpec],
    ) -> Result<Vec<Arc<Message>>, TurnError> {
        let calls = turn.reply.tool_calls.iter().zip(0..);
        let calls: Vec<_> =
            calls.map(|(call, at)| (call, at, self.on_resume(segment, call))).collect();
        let mut answers = Vec::new();
        for group in calls.chunk_by(|a, b| a.2 == ToolOnResume::Skip && b.2 == ToolOnResume::Skip) {
            let running = group.iter().map(|&(call, position, on_resume)| {
                let tool = self.call(segment, call, tools).boxed();
                segment.session.answer(turn, position, on_resume, segment.state, tool)
            });
            for answer in join_all(running).await {
                answers.push(answer?);
            }
        }
        Ok(answers)
    }

    fn on_resume(&self, segment: &Segment<'_>, call: &ToolCall) -> ToolOnResume {
        let is_own = self.shell.as_ref().is_some_and(|shell| shell.has(&call.name));
        let is_rerun = is_own || segment.toolbox.is_rerun_on_resume(&call.name);
        if is_rerun { ToolOnResume::RunAgain } else { ToolOnResume::Skip }
    }

    async fn call(
        &self,
        segment: &Segment<'_>,
        call: &ToolCall,
        tools: &[ToolSpec],
    ) -> Result<ToolResult, Failure> {
        if tools.iter().all(|tool| tool.name != call.name) {
            let names: Vec<_> = tools.iter().map(|tool| tool.name.as_str()).collect();
            let offer = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            return Ok(ToolResult::error(format!(
                "there is no tool `{}`; the tools are: {offer}",
                call.name
            )));
        }
        let arguments = match parse_arguments(&call.arguments) {
            Ok(arguments) => arguments,
            Err(problem) => return Ok(ToolResult::error(problem)),
        };
        if let Some(shell) = self.shell.as_ref().filter(|shell| shell.has(&call.name)) {
            return shell.call(segment.workspace.runtime().await?, &call.name, arguments).await;
        }
        let output = segment.toolbox.call(&call.name, arguments).await?;
        Ok(ToolResult { content: output.content, exit_code: output.is_error.into() })
    }
}

fn parse_arguments(text: &str) -> Result<Object, BadToolCall> {
    match serde_json::from_str(text) {
        Ok(Value::Object(arguments)) => Ok(arguments),
        Ok(_) => Err(BadToolCall::NotAnObject),
        Err(_) if text.trim().is_empty() => Ok(Object::new()),
        Err(error) => Err(BadToolCall::NotJson(error)),
    }
}
