//! An episode of each of two runs, side by side, one role at a time.

use std::collections::HashMap;

use indexmap::IndexSet;

use super::episode::main_trace;
use super::mark::Mark;
use super::scores::Scores;
use super::transcript::{Transcript, TranscriptParams};
use crate::report::{self, EpisodeReport, Flip, TraceReport};
use crate::server::app::Snapshot;
use crate::server::link::Link;
use crate::server::problem::Problem;
use crate::store::Run;
use crate::types::EpisodeId;

const SIDE_BYTES: usize = 50_000;

pub struct Sides {
    pub both: [Side; 2],
    /// Those of either episode.
    pub roles: IndexSet<String>,
    /// The one that the URL names. Without one, each side shows its main trace.
    chosen: Option<String>,
    view: TranscriptParams,
}

pub struct Side {
    pub letter: &'static str,
    pub episode: EpisodeReport,
    pub pass_threshold: f64,
    /// A name for each trace: its role, numbered from the second trace of that role on.
    roles: Vec<String>,
}

impl Sides {
    pub fn read(
        snapshot: Snapshot<'_>,
        [a, b]: &[Run; 2],
        flip: &Flip,
        here: &Link,
    ) -> Result<Self, Problem> {
        let both = [
            Side::read(snapshot, "A", a, &flip.episode_a)?,
            Side::read(snapshot, "B", b, &flip.episode_b)?,
        ];
        let roles: IndexSet<_> = both.iter().flat_map(|side| side.roles.clone()).collect();
        let chosen = roles.get(here.get("role")).cloned();
        let view = Link::to("/").keeping(here, &["raw"]).parse()?;
        Ok(Self { both, roles, chosen, view })
    }

    /// Whether a side shows this role.
    pub fn shows(&self, role: &str) -> bool {
        self.both.iter().any(|side| self.trace(side).is_some_and(|(shown, _)| shown == role))
    }

    /// To the episode's own page, as it is shown here.
    pub fn link(&self, side: &Side) -> Link {
        let link = Link::episode(&side.episode.episode_id, &side.episode.run);
        let trace = self.chosen.as_ref().and(self.trace(side));
        let link = link.with("trace", trace.map_or("", |(_, trace)| trace.trace_id.as_str()));
        link.with("raw", self.view.raw.as_deref().unwrap_or_default())
    }

    /// `None` if the side's episode lacks the chosen role.
    pub fn contents<'s>(&self, side: &'s Side) -> Option<(Scores<'s>, Transcript<'s>)> {
        let (_, trace) = self.trace(side)?;
        let mut transcript = Transcript::new(trace, self.link(side), &self.view, SIDE_BYTES);
        transcript.prefix = side.letter;
        Some((Scores::new(&side.episode, trace), transcript))
    }

    fn trace<'s>(&self, side: &'s Side) -> Option<(&'s str, &'s TraceReport)> {
        let main = main_trace(&side.episode).map(|trace| &trace.trace_id);
        let mut traces = side.roles.iter().map(String::as_str).zip(&side.episode.traces);
        traces.find(|(role, trace)| match &self.chosen {
            Some(chosen) => role == chosen,
            None => Some(&trace.trace_id) == main,
        })
    }
}

impl Side {
    fn read(
        snapshot: Snapshot<'_>,
        letter: &'static str,
        run: &Run,
        id: &EpisodeId,
    ) -> Result<Self, Problem> {
        let (run, found) = snapshot.episode(id.as_str(), Some(&run.name), None)?;
        let episode = report::episode(snapshot.reader, &run, &found)?;
        let (mut seen, mut roles) = (HashMap::new(), Vec::new());
        for TraceReport { agent, .. } in &episode.traces {
            let count = seen.entry(agent).or_insert(0);
            *count += 1;
            roles.push(if *count == 1 { agent.clone() } else { format!("{agent} {count}") });
        }
        let pass_threshold = report::pass_threshold(snapshot.reader, &run)?;
        Ok(Self { letter, episode, pass_threshold, roles })
    }

    pub fn mark(&self) -> &'static str {
        Mark::of(self.episode.ok, self.episode.reward, self.pass_threshold).name()
    }
}
