//! Records what a person says of a task, once it is clear which task they mean and that its graders
//! can use it. No score changes until a replay.

use jiff::Timestamp;
use uuid::Uuid;

use super::corrections::corrector;
use super::task_config::taskset_table;
use crate::config::{Config, Invalid};
use crate::hooks::Hooks;
use crate::provider::Models;
use crate::score::{Corrector, GraderServices, Scorer, rerender};
use crate::store::corrections::{Correction, KeyedTask};
use crate::store::{Reader, StoreError, Writer};
use crate::taskset::TaskTemplate;

/// Of an answer or a reason.
const MAX_BYTES: usize = 1 << 16;

#[derive(Debug, Clone)]
pub enum Change {
    Answer(String),
    Exclude,
    Undo,
}

#[derive(Debug, Clone)]
pub struct CorrectionRequest {
    pub task_key: String,
    /// A run that has the task, for a key that names several.
    pub run: Option<String>,
    pub change: Change,
    pub reason: Option<String>,
    pub author: Option<String>,
}

pub struct Recorded {
    pub correction: Correction,
    /// The task in each run that has it, first in the one that the correction was made from.
    pub tasks: Vec<KeyedTask>,
}

pub async fn correct(writer: &Writer, request: CorrectionRequest) -> Result<Recorded, StoreError> {
    let recorded = writer.store().read(move |reader| prepare(reader, request)).await?;
    writer.add_correction(&recorded.correction).await?;
    Ok(recorded)
}

fn prepare(reader: &Reader, request: CorrectionRequest) -> Result<Recorded, StoreError> {
    let CorrectionRequest { task_key, run, change, reason, author } = request;
    let reason = reason.map(|reason| reason.trim().to_owned()).filter(|reason| !reason.is_empty());
    match (&reason, &change) {
        (None, Change::Undo) => {}
        (None, _) => {
            return Err(Invalid::new("a correction needs a reason; say what is wrong").into());
        }
        (Some(reason), _) => check_size("reason", reason)?,
    }
    let mut tasks = same_tasks(reader, &task_key, run.as_deref())?;
    let KeyedTask { run: meant, identity, .. } = &tasks[0];
    let mut correction = Correction {
        uid: Uuid::now_v7().simple().to_string(),
        taskset: meant.taskset.clone(),
        task_key,
        identity: identity.clone(),
        answer: None,
        excluded: matches!(change, Change::Exclude),
        reason,
        author,
        created_at: Timestamp::now(),
    };
    match change {
        Change::Exclude => {}
        Change::Undo => {
            if reader.due_corrections(meant, None)?.iter().all(|due| due.task != tasks[0].id) {
                let key = &correction.task_key;
                return Err(Invalid::new(format!("task `{key}` has no correction to undo")).into());
            }
        }
        Change::Answer(answer) => {
            let answer = answer.trim();
            if answer.is_empty() {
                return Err(
                    Invalid::new("the answer is empty; give one, or exclude the task").into()
                );
            }
            check_size("answer", answer)?;
            correction.identity = correction.identity.picking(answer);
            let is_ambiguous =
                |it: &&KeyedTask| correction.identity.is_ambiguous(&it.identity, answer);
            if let (None, Some(other)) = (&run, tasks.iter().find(is_ambiguous)) {
                return Err(Invalid::new(format!(
                    "runs `{}` and `{}` show this task's options in different orders; give the \
                     option's text, or say with --run whose `{answer}` you mean",
                    meant.name, other.run.name
                ))
                .into());
            }
            for keyed in &tasks {
                if let Some(answer) = correction.identity.answer_for(&keyed.identity, answer) {
                    check_answer(reader, keyed, &answer)?;
                }
            }
            tasks.retain(|it| correction.identity.answer_for(&it.identity, answer).is_some());
            correction.answer = Some(answer.to_owned());
        }
    }
    Ok(Recorded { correction, tasks })
}

/// The task that is meant in every run that has it, first in `run` or else in the newest.
fn same_tasks(reader: &Reader, key: &str, run: Option<&str>) -> Result<Vec<KeyedTask>, StoreError> {
    let mut tasks = reader.tasks_keyed(key)?;
    let named = run.map(|run| reader.run(run)).transpose()?;
    let is_meant = |it: &KeyedTask| named.as_ref().is_none_or(|named| named.id == it.run.id);
    // An imported run says less about a task, so the others may be like it and unlike each other.
    tasks.sort_by_key(|it| (!is_meant(it), !it.run.was_planned()));
    let Some(meant) = tasks.first().filter(|&first| is_meant(first)) else {
        let place = named.map_or("no run has a".into(), |run| format!("run `{}` has no", run.name));
        let problem = format!(
            "{place} task with the key `{key}`; `rollbook show EPISODE` prints a task's key"
        );
        return Err(Invalid::new(problem).into());
    };
    let identity = meant.identity.clone();
    if let (None, Some(other)) = (run, tasks.iter().find(|it| !identity.is_same(&it.identity))) {
        let [a, b] = [meant, other].map(|it| format!("`{}` ({})", it.run.name, it.run.taskset));
        return Err(Invalid::new(format!(
            "the key `{key}` names different tasks in runs {a} and {b}; say with --run whose you mean"
        ))
        .into());
    }
    tasks.retain(|it| identity.is_same(&it.identity));
    Ok(tasks)
}

/// Refuses an answer that the run's graders could not read, or would never look at.
fn check_answer(reader: &Reader, keyed: &KeyedTask, answer: &str) -> Result<(), StoreError> {
    let KeyedTask { run, task, .. } = keyed;
    let keys = Config::restore(reader.settings(run.scoring.id)?.layers);
    // A run whose graders cannot be built here, as when a hook's file is gone, says so on its replay.
    let Ok((template, corrector, scorer)) = graders(&keys) else { return Ok(()) };
    let mut task = task.clone();
    rerender(&template, run, &mut task)?;
    if run.was_planned() && corrector.reference(&task).is_none() {
        return Err(Invalid::new(format!(
            "this task has no reference in run `{}`, so an answer would change nothing; mend what \
             its graders read, or exclude it",
            run.name
        ))
        .into());
    }
    corrector.apply(&mut task, answer);
    scorer.check(&task).map_err(|problem| {
        // What follows is advice about templates.
        let problem = problem.to_string();
        let problem = problem.rsplit_once("; ").map_or(&*problem, |(problem, _)| problem);
        let name = &run.name;
        Invalid::new(format!("run `{name}` cannot be scored with this answer: grader {problem}"))
            .into()
    })
}

fn graders(keys: &Config) -> Result<(TaskTemplate, Corrector, Scorer), Invalid> {
    let root = keys.root();
    let (taskset, models) = (taskset_table(&root), Models::for_checking(&root)?);
    let services = GraderServices { models: &models, hooks: &Hooks::from_config(&root)? };
    let task = taskset.table("task");
    let scorer = Scorer::from_config(&task, services)?;
    Ok((TaskTemplate::from_config(&taskset)?, corrector(keys)?, scorer))
}

fn check_size(what: &str, text: &str) -> Result<(), Invalid> {
    if text.len() > MAX_BYTES {
        return Err(Invalid::new(format!("the {what} is over {MAX_BYTES} bytes; shorten it")));
    }
    Ok(())
}
