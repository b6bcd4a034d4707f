//! `[shots]`: solved examples, which the model sees as earlier turns of its conversation.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use serde_json::Value;

use super::columns::{fold, listed, quoted};
use super::prompt::text;
use super::random::Random;
use super::source::{Row, Source, notice};
use super::{TaskTemplate, Template};
use crate::config::{Invalid, Table};
use crate::types::{Digest, Message, MessageRole, Object, Task};

/// The most shots of a task, and the most that are taken where `count` is unset.
const MAX_COUNT: usize = 1000;
const MAX_UNCOUNTED: usize = 32;

/// Shots come from so many of a source's first rows, which are held in memory.
const MAX_ROWS: usize = 100_000;
const MAX_ROWS_IF_ENDLESS: usize = 2 * MAX_COUNT;

pub struct Shots {
    /// `None` for all that match.
    count: Option<usize>,
    by: Option<String>,
    /// `None` for the first ones, in order.
    seed: Option<u64>,
    reply: Option<Template>,
    /// `None` for the taskset's own rows.
    source: Option<Box<dyn Source>>,
}

impl Shots {
    /// `source` is what `shots.data` describes. `None` if the tasks get no shots.
    pub fn from_config(
        shots: &Table,
        source: Option<Box<dyn Source>>,
    ) -> Result<Option<Self>, Invalid> {
        let count: Option<usize> = shots.operational().get("count")?;
        if count.is_some_and(|count| count > MAX_COUNT) {
            return Err(shots.invalid("count", format!("is over the limit of {MAX_COUNT}")));
        }
        let is_used = count.map_or(source.is_some(), |count| count > 0);
        if !is_used && shots.table("data").peek("path").is_some() {
            notice("`shots.data.path` is not used, because `shots.count` is 0".into());
        }
        // Keys that have no effect are no part of the fingerprint.
        let table = if is_used { shots.clone() } else { shots.operational() };
        let shots = Self {
            count: table.get("count")?,
            by: table.get("by")?,
            seed: table.get("seed")?,
            reply: Template::from_config(&table, "reply")?,
            source,
        };
        Ok(is_used.then_some(shots))
    }

    /// Reads the rows that shots come from. `own` is the source of the tasks.
    pub fn pool<'a>(
        &'a self,
        own: &dyn Source,
        template: &'a TaskTemplate,
    ) -> Result<ShotPool<'a>, Invalid> {
        let source = self.source.as_deref().unwrap_or(own);
        let unreadable = |problem: Invalid| match self.source {
            Some(_) => Invalid::new(format!(
                "cannot read the shots: {problem}\nName a file of them with \
                 --env.taskset.shots.data.path, or pass --env.taskset.shots.count 0 to run with none"
            )),
            None => problem,
        };
        let limit = if source.is_infinite() { MAX_ROWS_IF_ENDLESS } else { MAX_ROWS };
        let mut groups = HashMap::<_, Vec<_>>::new();
        for row in source.rows().map_err(unreadable)?.take(limit) {
            let row = row.map_err(unreadable)?;
            let group = self.group(&row.columns).map_err(|why| row.location.invalid(why))?;
            groups.entry(group).or_default().push(Candidate { row, shot: None });
        }
        Ok(ShotPool { shots: self, template, groups })
    }

    /// The row's value of `by`.
    fn group(&self, row: &Object) -> Result<String, Invalid> {
        let Some(by) = &self.by else { return Ok(String::new()) };
        match row.iter().find(|(column, _)| fold(column) == fold(by)) {
            Some((_, value)) => Ok(text(value)),
            None => Err(Invalid::new(format!(
                "`shots.by` is {}, which is not a column; the columns found are {}",
                quoted(by),
                listed(row.keys())
            ))),
        }
    }

    fn shot(&self, template: &TaskTemplate, row: &Row) -> Result<Shot, Invalid> {
        let folder = row.location.folder();
        let mut task = unshuffled(template, &row.columns, folder)?;
        let (question, mut reply) = (question(&task), self.reply(&task)?);
        if let Some(shuffled) = template.shuffled(&task, folder)? {
            // A worked answer that is written out in the row names the options in the row's order.
            let other = self.reply(&shuffled)?;
            if other != reply || self.reply.is_none() {
                (task, reply) = (shuffled, other);
            }
        }
        let mut messages = task.prompt_messages();
        messages.retain(|message| message.role != MessageRole::System);
        if messages.is_empty() {
            return Err(Invalid::new("a shot needs a prompt; set `task.prompt`"));
        }
        messages.push(Message::new(MessageRole::Assistant, reply));
        Ok(Shot { question, messages })
    }

    fn reply(&self, task: &Task) -> Result<String, Invalid> {
        let reply = match &self.reply {
            Some(template) => {
                let mut context = task.flattened();
                context.insert("row".into(), task.row.clone().into());
                let reply = template.text(&context);
                reply.map_err(|why| Invalid::new(format!("`shots.reply` {why}")))?
            }
            None => plain_answer(task)?,
        };
        if reply.trim().is_empty() {
            return Err(Invalid::new("this shot has no reply; fill it in, or set `shots.reply`"));
        }
        Ok(reply)
    }
}

fn unshuffled(
    template: &TaskTemplate,
    row: &Object,
    folder: Option<&Path>,
) -> Result<Task, Invalid> {
    let key = Digest::of_json(row.clone().into()).to_string();
    template.in_source_order(Task { key, row: row.clone(), ..Task::default() }, folder)
}

/// The same for rows that differ only in what the model does not see, such as an id.
fn question(task: &Task) -> Digest {
    Digest::of(&serde_json::to_vec(&task.prompt).unwrap_or_default())
}

/// The answer, unless a model that wrote it in that form would be marked wrong.
fn plain_answer(task: &Task) -> Result<String, Invalid> {
    let answer = task.get("answer").unwrap_or(&Value::Null);
    let has_options = task.get("choices").or(task.get("options")).is_some();
    let example = if answer.is_array() {
        "answer | first"
    } else if has_options && text(answer).parse::<usize>().is_ok() {
        "answer | letter"
    } else {
        return Ok(text(answer));
    };
    Err(Invalid::new(format!(
        "the answer {} may not be what a model should reply; set `shots.reply`, as in \
         `{{{{ {example} }}}}`",
        quoted(&text(answer))
    )))
}

pub struct ShotPool<'a> {
    shots: &'a Shots,
    template: &'a TaskTemplate,
    groups: HashMap<String, Vec<Candidate>>,
}

struct Candidate {
    row: Row,
    /// Rendered when it is first drawn.
    shot: Option<Shot>,
}

struct Shot {
    question: Digest,
    messages: Vec<Message>,
}

impl ShotPool<'_> {
    /// Gives `task` its shots, of which none asks its own question. `folder` is that of its row.
    pub fn add_to(&mut self, task: &mut Task, folder: Option<&Path>) -> Result<(), Invalid> {
        let Self { shots, template, groups } = self;
        let group = shots.group(&task.row)?;
        let candidates = groups.get_mut(&group).map_or(&mut [][..], Vec::as_mut_slice);
        if shots.count.is_none() && candidates.len() > MAX_UNCOUNTED {
            let found = candidates.len();
            return Err(Invalid::new(format!(
                "{found} rows could be its shots; set `shots.count`"
            )));
        }
        let own = question(&unshuffled(template, &task.row, folder)?);
        let (mut messages, mut taken) = (Vec::new(), 0);
        let random = shots.seed.map(|seed| Random::for_task(&task.key, seed));
        for at in draws(candidates.len(), random) {
            let Candidate { row, shot } = &mut candidates[at];
            let shot = match shot {
                Some(shot) => shot,
                None => shot.insert(shots.shot(template, row).map_err(|why| {
                    Invalid::new(format!("its shot at {}", row.location.invalid(why)))
                })?),
            };
            if shot.question != own {
                messages.extend_from_slice(&shot.messages);
                taken += 1;
            }
            if Some(taken) == shots.count {
                break;
            }
        }
        if taken < shots.count.unwrap_or(1) {
            let matching = shots.by.as_ref().map(|by| format!(" with the {by} {}", quoted(&group)));
            return Err(Invalid::new(format!(
                "there are too few shots{} for this task, only {taken}; lower `shots.count`, or \
                 add rows to `shots.data`",
                matching.unwrap_or_default()
            )));
        }
        task.set_shots(&messages);
        Ok(())
    }
}

/// Each number below `len` once: in order, or as `random` draws them.
fn draws(len: usize, mut random: Option<Random>) -> impl Iterator<Item = usize> {
    let mut drawn = HashSet::new();
    (0..len).map(move |next| {
        let Some(random) = &mut random else { return next };
        loop {
            let at = random.below(len as u32) as usize;
            if drawn.insert(at) {
                return at;
            }
        }
    })
}
