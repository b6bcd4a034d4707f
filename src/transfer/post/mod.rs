//! Episodes that a client sends to a run, in verifiers' format. A post that has a bad record, or
//! that conflicts with its run, stores nothing.

mod body;
mod conflicts;

use serde::Serialize;
use serde_json::Value;

use self::conflicts::{Subject, UNKNOWN_TASKSET};
use super::incoming::RunOutline;
use super::sink::{EpisodeSink, FullRun};
use super::verifiers::DecodedLine;
use crate::config::Invalid;
use crate::store::{NewRun, Reader, StoreError, Writer};
use crate::types::EpisodeId;

pub struct Post {
    outline: RunOutline,
    lines: Vec<DecodedLine>,
    step: Option<u32>,
}

#[derive(Serialize)]
pub struct Receipt {
    pub run: String,
    added: u64,
    /// How many the run already held.
    present: u64,
    /// The `episode_id` that each record has here, in order.
    ids: Vec<EpisodeId>,
}

impl Post {
    /// `key` is the client's name for this body, from which records with no id get theirs. Without
    /// a `step`, a run whose name ends in `step-N` has step N.
    pub fn read(
        run: String,
        step: Option<u32>,
        key: Option<&str>,
        body: &[u8],
    ) -> Result<Self, Invalid> {
        let lines = body::decode(body, &run, key)?;
        let first = lines.first().ok_or_else(|| Invalid::new("the body holds no episode"))?;
        Ok(Self { outline: outline(run, first), lines, step })
    }

    pub fn run_name(&self) -> &str {
        &self.outline.run.name
    }

    /// Starts the run if there is none. `known` is what the last post to it returned.
    pub async fn store(
        self,
        writer: &Writer,
        known: Option<FullRun>,
    ) -> Result<(Receipt, Option<FullRun>), StoreError> {
        let (Self { mut outline, lines, step }, store) = (self, writer.store());
        let name = outline.run.name.clone();
        let reopened = match store.read(move |reader| reader.run_named(&name)).await? {
            Some(run) => Some(EpisodeSink::reopen_known(writer, &run, &outline, known).await?),
            None => None,
        };
        let run = reopened.as_ref().map(|sink| sink.run().clone());
        let stored_step = run.as_ref().and_then(|run| run.step);
        if let Some((ours, theirs)) = stored_step.zip(step).filter(|(ours, theirs)| ours != theirs)
        {
            let problem = format!(
                "the run's step is {ours}, not {theirs}; post each step to a run of its own. Nothing was stored"
            );
            return Err(Invalid::new(problem).into());
        }
        let checked = store.read(move |reader| {
            conflicts::check_contents(reader, run.as_ref(), &lines)?;
            Ok((Subject::of(run.as_ref(), &lines)?, lines))
        });
        let (Subject { taskset, model }, lines) = checked.await?;
        let taskset = taskset.unwrap_or_else(|| UNKNOWN_TASKSET.to_owned());
        let mut sink = match reopened {
            Some(sink) => {
                let run = sink.run();
                if (&run.taskset, &run.model) != (&taskset, &model) {
                    writer.set_taskset_and_model(run.id, &taskset, model.as_deref()).await?;
                }
                sink
            }
            None => {
                (outline.run.taskset, outline.run.model) = (taskset, model);
                EpisodeSink::create(writer, &outline).await?
            }
        };

        if stored_step.is_none() {
            let run = sink.run();
            writer.describe_run(run.id, &[], step.or_else(|| step_in_name(&run.name))).await?;
        }

        let sent: Vec<_> = lines.iter().map(|line| line.entry.episode.id.clone()).collect();
        let added = sink.add(lines.into_iter().map(|line| line.entry).collect()).await?;
        let run = sink.run().clone();
        let receipt = move |reader: &Reader| -> Result<Receipt, StoreError> {
            let mut ids = Vec::new();
            for id in sent {
                ids.push(reader.held_episode(&run, &id)?.map_or(id, |held| held.id));
            }
            Ok(Receipt { run: run.name, added, present: ids.len() as u64 - added, ids })
        };
        Ok((store.read(receipt).await?, sink.as_full()))
    }
}

fn step_in_name(name: &str) -> Option<u32> {
    let start = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_step = start.trim_end_matches(['-', '_']).to_lowercase().ends_with("step");
    name[start.len()..].parse().ok().filter(|_| is_step)
}

fn outline(name: String, DecodedLine { entry, run_info }: &DecodedLine) -> RunOutline {
    let run = NewRun {
        uid: None,
        name,
        taskset: UNKNOWN_TASKSET.to_owned(),
        env: run_info.env.clone().unwrap_or_else(|| "single-agent".to_owned()),
        model: None,
        source: run_info.producer.source(),
        created_at: entry.episode.started_at,
    };
    RunOutline { run, tasks: None, rollouts: None, config: Value::Object(Default::default()) }
}
