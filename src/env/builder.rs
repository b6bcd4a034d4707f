//! One rollout that an env has asked for, before it is played.

use std::sync::Arc;

use super::agents::{Place, Ticket};
use super::{Agents, Interaction, failure};
use crate::agent::{AgentRun, AgentRunSpec, Granted, SharedRuntime};
use crate::types::{Failure, Task, Trace, stop};

/// A rollout that has its role and its number. It joins the episode once it is played.
#[must_use = "nothing is played until `run` or `interact`"]
pub struct AgentRunBuilder<'a> {
    agents: &'a Agents,
    ticket: Ticket,
    place: Arc<Place>,
    masked: bool,
    borrowed: Option<SharedRuntime>,
    /// How many tries to pass over, from the journal's latest.
    passed: u32,
    granted: Granted,
}

impl<'a> AgentRunBuilder<'a> {
    /// Has the agent work in `runtime` and leave it running. Its `retries` then do not apply.
    pub fn borrowing(self, runtime: &SharedRuntime) -> Self {
        Self { borrowed: Some(runtime.clone()), ..self }
    }

    /// Keeps the task's prompt from the agent, so that the env speaks first. Graders still see it.
    pub fn masked(self) -> Self {
        Self { masked: true, ..self }
    }

    /// Plays `task` from its prompt to its scores, again if it fails and the role's `retries` allow.
    ///
    /// A rollout that fails is a trace with an error. `Err` means that the task cannot be played.
    pub async fn run(mut self, task: &Arc<Task>) -> Result<Trace, Failure> {
        let (agents, brief) = (self.agents, self.brief(task)?);
        let tries = async {
            loop {
                let trace = self.try_once(&brief).await?;
                match trace.error.clone().filter(|_| brief.borrowed.is_none()) {
                    Some(failure) if self.retry(&failure).await => {}
                    _ => return Ok(trace),
                }
            }
        };
        agents.acting(tries).await
    }

    /// Sets the agent up for `task`, and leaves the env to speak to it turn by turn.
    pub async fn interact(self, task: &Arc<Task>) -> Result<Interaction<'a>, Failure> {
        let brief = self.brief(task)?;
        let opened = async {
            let mut slot = self.place.rollout.lock().await;
            let rollout = slot.insert(self.rollout(&brief));
            rollout.open().await;
            let (trace, prompt) = (rollout.trace(), rollout.prompt());
            if let Some(failure) = trace.error {
                self.place.close(&mut slot, stop::ERROR).await;
                return Err(failure);
            }
            Ok((trace, prompt))
        };
        let (trace, prompt) = self.agents.acting(opened).await?;
        Ok(Interaction::new(self.agents, self.place, trace, prompt))
    }

    pub(super) fn new(agents: &'a Agents, ticket: Ticket, place: Arc<Place>) -> Self {
        let (passed, granted) = (agents.afresh.into(), Granted::default());
        Self { agents, ticket, place, masked: false, borrowed: None, passed, granted }
    }

    /// One try, for an env that decides by itself whether the rollout failed.
    pub(super) async fn try_in(
        &mut self,
        runtime: &SharedRuntime,
        task: &Arc<Task>,
    ) -> Result<Trace, Failure> {
        self.borrowed = Some(runtime.clone());
        let brief = self.brief(task)?;
        self.agents.acting(self.try_once(&brief)).await
    }

    /// Waits for the next try, if the role's `retries` grant one.
    pub(super) async fn retry(&mut self, failure: &Failure) -> bool {
        let retries = &self.agents.agent(self.ticket).retries;
        let Some(wait) = retries.grant([failure], &mut self.granted) else { return false };
        tokio::time::sleep(wait).await;
        self.pass_over(failure);
        true
    }

    /// Makes the next try a new one, which reuses no reply of the last.
    pub(super) fn pass_over(&mut self, failure: &Failure) {
        self.passed += 1;
        self.place.standing.lock().retried.push(failure.clone());
    }

    async fn try_once(&self, brief: &AgentRunSpec) -> Result<Trace, Failure> {
        if brief.masked || brief.task.prompt.is_none() {
            let role = &self.agents.agent(self.ticket).role.name;
            return Err(failure(format!(
                "`{role}` has no prompt to run; give its task one, or speak first in an interaction"
            )));
        }
        let mut slot = self.place.rollout.lock().await;
        let rollout = slot.insert(self.rollout(brief));
        rollout.open().await;
        rollout.speak(rollout.prompt()).await;
        let trace = self.place.close(&mut slot, stop::AGENT_COMPLETED).await;
        trace.ok_or_else(|| failure("the rollout has closed"))
    }

    fn rollout(&self, brief: &AgentRunSpec) -> AgentRun {
        let (agent, journal) = (self.agents.agent(self.ticket), &self.agents.journal);
        let mut seat = journal.latest_try(&agent.role.name, self.ticket.1);
        seat.retry += self.passed;
        AgentRun::new(agent, journal, seat, brief)
    }

    /// Checks what could not be checked when the run was planned, before a call is bought.
    fn brief(&self, task: &Arc<Task>) -> Result<AgentRunSpec, Failure> {
        let Agents { troupe, task: own, .. } = self.agents;
        let agent = self.agents.agent(self.ticket);
        let is_own = Arc::ptr_eq(task, own) || task == own;
        if !is_own || troupe.makes_tasks {
            let graders = || agent.role.graded.then(|| troupe.services.scorer.check(task));
            agent.check(task).and_then(|()| graders().unwrap_or(Ok(()))).map_err(|problem| {
                failure(format!(
                    "`{}` cannot play the task that it was given: {problem}",
                    agent.role.name
                ))
            })?;
        }
        self.borrowed.iter().try_for_each(|runtime| agent.may_borrow(runtime, task))?;
        self.place.standing.lock().task = (!is_own).then(|| task.clone());
        Ok(AgentRunSpec {
            task: task.clone(),
            masked: self.masked,
            borrowed: self.borrowed.clone(),
        })
    }
}
