//! One agent has several tries at the task, and each learns how it did among them.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::try_join_all;

use super::agents::{Agents, MAX_AGENT_RUNS};
use super::interface::{Env, require_prompt};
use crate::agent::Role;
use crate::config::{Invalid, Table};
use crate::types::{Failure, Score, Task, Trace};

pub struct BestOfN {
    n: u32,
    threshold: f64,
}

impl BestOfN {
    pub fn from_config(table: &Table) -> Result<Self, Invalid> {
        let n = table.get_or("n", 4)?;
        if !(1..=MAX_AGENT_RUNS).contains(&n) {
            return Err(table.invalid("n", format!("must be from 1 to {MAX_AGENT_RUNS}")));
        }
        Ok(Self { n, threshold: table.get_or("threshold", 1.0)? })
    }
}

#[async_trait]
impl Env for BestOfN {
    fn roles(&self) -> Vec<Role> {
        vec![Role::trainable("agent")]
    }

    fn check(&self, task: &Task) -> Result<(), Invalid> {
        require_prompt(task)
    }

    async fn run(&self, task: &Arc<Task>, agents: &Agents) -> Result<(), Failure> {
        let tries: Vec<_> = (0..self.n).map(|_| agents.run("agent", task)).collect();
        try_join_all(tries).await.map(drop)
    }

    /// While a try has no reward the best is unknown, so nothing is recorded.
    async fn finalize(&self, _: &Task, traces: &mut [Trace]) -> Result<(), Failure> {
        let Some(rewards) = traces.iter().map(Trace::reward).collect::<Option<Vec<_>>>() else {
            return Ok(());
        };
        let best = rewards.iter().copied().fold(f64::MIN, f64::max);
        for (trace, reward) in traces.iter_mut().zip(rewards) {
            trace.record(Score::metric("best", (reward >= best).into()));
            trace.record(Score::metric("pass_at_n", (best >= self.threshold).into()));
        }
        Ok(())
    }
}
