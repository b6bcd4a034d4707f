//! Gives each of verifiers' rollouts a line to the gateway, and makes the calls that come over it.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_util::sync::CancellationToken;

use super::{Bridged, Played};
use crate::env::agents::Ticket;
use crate::env::{Agents, failure};
use crate::gateway::{Clock, ModelCaller, ProxyEndpoint, Session, TurnError};
use crate::hooks::CallbackHandler;
use crate::types::{Failure, Task};

/// One of verifiers' rollouts.
pub struct Guest {
    pub ticket: Ticket,
    pub session: Session,
    pub refusal: OnceLock<TurnError>,
    /// Kept here, because the environment may catch it and give a 0.
    pub judge_failure: OnceLock<Failure>,
}

type Opened = (ProxyEndpoint, Arc<Guest>);

pub struct Exchange<'a> {
    env: &'a Bridged,
    agents: &'a Agents,
    guests: Mutex<Vec<Arc<Guest>>>,
    opened: UnboundedSender<Opened>,
    /// The worker's name for its play of the episode.
    play: OnceLock<Value>,
    was_begun_again: OnceLock<()>,
}

impl<'a> Exchange<'a> {
    pub fn new(env: &'a Bridged, agents: &'a Agents) -> (Self, UnboundedReceiver<Opened>) {
        let (opened, lines) = unbounded_channel();
        let (guests, play, was_begun_again) = Default::default();
        (Self { env, agents, guests, opened, play, was_begun_again }, lines)
    }

    /// Has verifiers play `task`, and serves the lines that it opens meanwhile.
    pub(super) async fn play(
        &self,
        task: &Task,
        mut lines: UnboundedReceiver<Opened>,
    ) -> Result<Played, Failure> {
        let over = CancellationToken::new();
        let mut serving = FuturesUnordered::new();
        let mut play = self.env.bridge.run_episode::<Played>(task, self).boxed();
        let played = loop {
            tokio::select! {
                played = &mut play => break played,
                Some((line, guest)) = lines.recv() => {
                    serving.push(serve(line, guest, over.clone()).boxed());
                }
                Some(()) = serving.next() => {}
            }
        };
        over.cancel();
        while serving.next().await.is_some() {}
        if self.was_begun_again.get().is_some() { Err(lost()) } else { played }
    }

    pub fn guest(&self, number: usize) -> Option<Arc<Guest>> {
        self.guests.lock().get(number).cloned()
    }

    async fn open(&self, params: &Value) -> Result<Value, Failure> {
        // Played again in a new worker, it would buy its replies a second time.
        if *self.play.get_or_init(|| params["play"].clone()) != params["play"] {
            self.was_begun_again.get_or_init(|| ());
            return Err(lost());
        }
        let role = params["role"].as_str().unwrap_or_default();
        let ticket = self.agents.reserve(role)?;
        let (journal, model) = (&self.agents.journal, self.agents.agent(ticket).model());
        let caller = ModelCaller::new(journal.clone(), journal.latest_try(role, ticket.1));
        let session = Session::new(caller, model.clone(), self.env.roles[ticket.0].1, None, None);
        let line = session.endpoint().await?;
        let (refusal, judge_failure) = Default::default();
        let guest = Arc::new(Guest { ticket, session, refusal, judge_failure });

        let mut guests = self.guests.lock();
        let answer = json!({"rollout": guests.len(), "model": model.name(),
            "base_url": format!("{}/v1", line.origin()), "secret": line.secret()});
        guests.push(guest.clone());
        self.opened.send((line, guest)).map_err(|_| failure("the episode has ended"))?;
        Ok(answer)
    }

    /// A call that names no rollout is the env's own, and goes with the latest.
    async fn judge(&self, params: &Value) -> Result<Value, Failure> {
        let guest = match params["rollout"].as_u64() {
            Some(number) => self.guest(number as usize),
            None => self.guests.lock().last().cloned(),
        };
        let caller = guest.as_ref().map(|guest| guest.session.caller());
        let answer = self.env.judge.answer(params, caller, &Clock::new(None)).await;
        if let (Some(guest), Err(failure)) = (&guest, &answer) {
            guest.judge_failure.get_or_init(|| failure.clone());
        }
        answer
    }
}

#[async_trait]
impl CallbackHandler for Exchange<'_> {
    async fn answer(&self, method: &str, params: Value) -> Result<Value, Failure> {
        match method {
            "open" => self.open(&params).await,
            "judge" => self.judge(&params).await,
            _ => Err(failure(format!("`{method}` cannot be used here"))),
        }
    }
}

async fn serve(line: ProxyEndpoint, guest: Arc<Guest>, over: CancellationToken) {
    if let Err(refusal) = line.serve(&guest.session, None, over.cancelled_owned()).await {
        guest.refusal.get_or_init(|| refusal);
    }
}

fn lost() -> Failure {
    failure("the environment's Python process was lost; `resume` goes on from the journal")
}
