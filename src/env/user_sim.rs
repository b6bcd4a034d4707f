//! A model acts as the user. It alone knows the task, and the assistant has to draw it out.

use std::sync::Arc;

use async_trait::async_trait;

use super::agents::Agents;
use super::interface::{Env, require_prompt};
use crate::agent::Role;
use crate::config::{Invalid, Table};
use crate::types::{Failure, Object, Score, Task, Trace};

const PERSONA: &str = "\
Play a person who has come to an AI assistant for help. This is what you need from it:

{scenario}

Begin by asking for it as that person would, and keep every message brief. Hold back particulars \
until the assistant asks for them. The work is the assistant's, so solve no part of it yourself. \
Once you have what you came for, or see that you will not get it, send only this: {done}";

/// Gives the user something to answer. The assistant never said it, and never sees it.
const GREETING: &str = "Hi! What can I do for you?";

pub struct UserSim {
    persona: String,
    done_marker: String,
}

impl UserSim {
    pub fn from_config(table: &Table) -> Result<Self, Invalid> {
        let done_marker = table.get_or("done_marker", "###DONE###".to_owned())?.trim().to_owned();
        if done_marker.is_empty() {
            return Err(table.invalid("done_marker", "is empty; give the text that ends the talk"));
        }
        Ok(Self { persona: table.get_or("persona", PERSONA.to_owned())?, done_marker })
    }

    fn task_of_user(&self, task: &Task) -> Task {
        let scenario = task.prompt_text().unwrap_or_default();
        // Split first, so that braces in the scenario stay as they are.
        let pieces = self.persona.split("{scenario}");
        let pieces: Vec<_> = pieces.map(|text| text.replace("{done}", &self.done_marker)).collect();
        let fields = Object::from_iter([("system_prompt".into(), pieces.join(&*scenario).into())]);
        Task { key: task.key.clone(), idx: task.idx, fields, ..Task::default() }
    }
}

#[async_trait]
impl Env for UserSim {
    fn roles(&self) -> Vec<Role> {
        vec![Role::trainable("assistant"), Role::supporting("user").max_turns(8)]
    }

    fn check(&self, task: &Task) -> Result<(), Invalid> {
        require_prompt(task)
    }

    async fn run(&self, task: &Arc<Task>, agents: &Agents) -> Result<(), Failure> {
        let mut assistant = agents.cast("assistant")?.masked().interact(task).await?;
        let mut user = agents.cast("user")?.interact(&Arc::new(self.task_of_user(task))).await?;
        let mut heard = GREETING.to_owned();
        while let Some(said) = user.say(heard).await?.map(|reply| reply.text())
            && said != self.done_marker
            && let Some(answer) = assistant.say(said).await?
        {
            heard = answer.text();
        }
        // An assistant whose user broke down has not had its chance, and must not be scored.
        match user.close().await.error {
            Some(cause) => {
                let message = format!("the simulated user failed: {}", cause.message);
                assistant.fail(Failure { message, ..cause }).await
            }
            None => assistant.close().await,
        };
        Ok(())
    }

    async fn finalize(&self, _: &Task, traces: &mut [Trace]) -> Result<(), Failure> {
        if let [assistant, user] = traces {
            assistant.record(Score::metric("user_turns", user.turns() as f64));
        }
        Ok(())
    }
}
