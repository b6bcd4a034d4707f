//! The reference that each grader compares a reply with, worked out from a scoring's keys. A task
//! is stored with one answer, but a replay renders it again, and a grader can have its own.

use serde_json::Value;

use super::rules::RuleType;
use crate::config::{Invalid, Table};
use crate::store::Run;
use crate::taskset::{TaskTemplate, Template, TemplateError};
use crate::types::Task;

const ANSWER: &str = "answer";
/// The field of a corrected task that holds its `answer`, and the `template` which that replaces.
pub(super) const CORRECTION: &str = "answer_correction";

/// Where a built-in grader's reference comes from.
pub enum ReferenceSource {
    /// It needs none, as a fixed pattern or a command.
    Unused,
    Field(String),
    /// The grader's own `answer`.
    Template(Template),
    /// That of the first case whose condition holds for the task, or else the grader's.
    Cases(Vec<(Template, Self)>, Box<Self>),
}

impl ReferenceSource {
    /// That of each built-in grader in the taskset's `[task]` table, by the grader's name. It
    /// starts no worker, reads no file and needs no key, as building the graders would.
    pub fn of_graders(task: &Table) -> Result<Vec<(String, Self)>, Invalid> {
        let mut sources = Vec::new();
        for group in [task.table("metrics"), task.table("rewards")] {
            for name in group.names() {
                let grader = group.table(&name);
                if let Some(type_name) = grader.get::<String>("type")?
                    && grader.peek("fn").is_none()
                {
                    sources.push((name, Self::from_config(&type_name, &grader)?));
                }
            }
        }
        for judge in task.tables("judges")? {
            let source = Self::from_config(&judge.require::<String>("id")?, &judge)?;
            sources.push((judge_name(&judge)?, source));
        }
        Ok(sources)
    }

    /// Whether it is anything but the task's `answer`.
    pub fn is_graders_own(&self) -> bool {
        match self {
            Self::Unused => false,
            Self::Field(name) => name != ANSWER,
            Self::Template(_) => true,
            Self::Cases(cases, otherwise) => {
                otherwise.is_graders_own() || cases.iter().any(|(_, case)| case.is_graders_own())
            }
        }
    }

    /// Itself, or the case that grades `task`.
    pub fn for_task(&self, task: &Task) -> &Self {
        let Self::Cases(cases, otherwise) = self else { return self };
        let fields = task.flattened();
        let case = cases.iter().find(|(when, _)| when.holds(&fields).unwrap_or(false));
        case.map_or(&**otherwise, |(_, source)| source).for_task(task)
    }

    pub fn reference(&self, task: &Task) -> Option<Value> {
        match self {
            Self::Unused => None,
            Self::Field(name) => task.get(name).cloned(),
            Self::Template(template) => own_reference(template, task).ok(),
            Self::Cases(..) => self.for_task(task).reference(task),
        }
    }

    fn from_config(type_name: &str, grader: &Table) -> Result<Self, Invalid> {
        let mut cases = Vec::new();
        for case in grader.tables("cases")? {
            let source = Self::from_config(&case.require::<String>("type")?, &case)?;
            cases.extend(Template::from_config(&case, "when")?.map(|when| (when, source)));
        }
        let own = Self::without_cases(type_name, grader)?;
        Ok(if cases.is_empty() { own } else { Self::Cases(cases, Box::new(own)) })
    }

    fn without_cases(type_name: &str, grader: &Table) -> Result<Self, Invalid> {
        let field = |default: &str| -> Result<_, Invalid> {
            let name = grader.get_or("answer_field", default.to_owned())?;
            Ok(if name.is_empty() { Self::Unused } else { Self::Field(name) })
        };
        match (RuleType::from_name(type_name), type_name) {
            (Some(RuleType::Regex), _) if grader.peek("pattern").is_some() => Ok(Self::Unused),
            (Some(RuleType::Json), _) if grader.peek("schema").is_some() => Ok(Self::Unused),
            (Some(_), _) => {
                let own = Template::from_config(grader, ANSWER)?;
                Ok(own.map_or_else(|| Self::Field(ANSWER.to_owned()), Self::Template))
            }
            (None, "reference") => field(ANSWER),
            (None, "rubric") => field(""),
            (None, _) => Ok(Self::Unused),
        }
    }
}

/// What a grader's own `answer` comes to for `task`.
pub(super) fn own_reference(template: &Template, task: &Task) -> Result<Value, TemplateError> {
    match task.fields.get(CORRECTION) {
        Some(correction) if correction["template"] == template.source() => {
            Ok(correction[ANSWER].clone())
        }
        _ => template.value(&task.flattened()),
    }
}

/// The name of the reward or judge whose reference the views show: the heaviest that may use one.
/// Among equals it is the first by name, as for `results.extracted`.
pub(super) fn heaviest_reward(
    task: &Table,
    sources: &[(String, ReferenceSource)],
) -> Result<Option<String>, Invalid> {
    let (rewards, mut weights) = (task.table("rewards"), Vec::<(f64, String)>::new());
    for name in rewards.names() {
        weights.push((rewards.table(&name).get_or("weight", 1.0)?, name));
    }
    for judge in task.tables("judges")? {
        weights.push((judge.get_or("weight", 1.0)?, judge_name(&judge)?));
    }
    let unused = sources.iter().filter(|(_, source)| matches!(source, ReferenceSource::Unused));
    weights.retain(|(_, name)| unused.clone().all(|(other, _)| other != name));
    let heaviest = weights.into_iter().min_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    Ok(heaviest.map(|(_, name)| name))
}

fn judge_name(judge: &Table) -> Result<String, Invalid> {
    judge.get_or("name", judge.require("id")?)
}

/// Gives a stored task of `run` the fields that `template` scores it with.
pub fn rerender(template: &TaskTemplate, run: &Run, task: &mut Task) -> Result<(), Invalid> {
    if !run.was_planned() {
        // The other tool kept its own names for the columns, such as `target` for the answer.
        for (name, value) in &task.fields {
            task.row.entry(name).or_insert_with(|| value.clone());
        }
    }
    template.rerender(task)
}
