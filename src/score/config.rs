//! Builds the graders in a taskset's `metrics`, `rewards` and `judges`.

use std::cmp::Reverse;

use super::by_bridge::BridgeGrader;
use super::by_command::CommandGrader;
use super::by_harbor::HarborGrader;
use super::by_hook::HookGrader;
use super::by_rule::RuleGrader;
use super::grader::Grader;
use super::judge::{Reference, Rubric};
use super::named_grader::NamedGrader;
use super::rules;
use crate::config::{Invalid, Table};
use crate::hooks::Hooks;
use crate::provider::Models;

const JUDGES: [&str; 2] = ["reference", "rubric"];

/// What graders need from the rest of the run.
#[derive(Clone, Copy)]
pub struct GraderServices<'a> {
    pub models: &'a Models,
    pub hooks: &'a Hooks,
}

/// In the order of scoring: by phase, then by priority from high to low, then by name.
pub(super) fn read(
    task: &Table,
    services: GraderServices<'_>,
) -> Result<Vec<NamedGrader>, Invalid> {
    let mut graders = Vec::new();
    for (key, has_weight) in [("metrics", false), ("rewards", true)] {
        let group = task.table(key);
        for name in group.names() {
            let table = group.table(&name);
            let grader = match table.get::<String>("fn")? {
                Some(spec) => Box::new(HookGrader(services.hooks.resolve(&table, "fn", &spec)?)),
                None => built_in(&name, task, &table, "type", services)?,
            };
            add(&mut graders, name, &table, has_weight, grader)?;
        }
    }
    for table in task.tables("judges")? {
        let id: String = table.require("id")?;
        if !JUDGES.contains(&id.as_str()) {
            return Err(table.not_one_of("id", &id, JUDGES));
        }
        let name = table.get_or("name", id)?;
        let grader = built_in(&name, task, &table, "id", services)?;
        add(&mut graders, name, &table, true, grader)?;
    }
    graders
        .sort_by_cached_key(|named| (named.phase(), Reverse(named.priority), named.name.clone()));
    Ok(graders)
}

fn add(
    graders: &mut Vec<NamedGrader>,
    name: String,
    table: &Table,
    has_weight: bool,
    grader: Box<dyn Grader>,
) -> Result<(), Invalid> {
    if graders.iter().any(|named| named.name == name) {
        return Err(table.invalid("name", format!("would give a second score named `{name}`")));
    }
    let weight = if has_weight { Some(table.get_or("weight", 1.0)?) } else { None };
    graders.push(NamedGrader { name, weight, priority: table.get_or("priority", 0)?, grader });
    Ok(())
}

fn built_in(
    name: &str,
    task: &Table,
    table: &Table,
    key: &str,
    services: GraderServices<'_>,
) -> Result<Box<dyn Grader>, Invalid> {
    let kind: String = table.get(key)?.ok_or_else(|| table.missing(key, "it, or `fn`,"))?;
    Ok(match kind.as_str() {
        "command" => Box::new(CommandGrader::from_config(table)?),
        "harbor" => Box::new(HarborGrader::from_config(task)?),
        "verifiers" => Box::new(BridgeGrader::from_config(table, services.hooks, services.models)?),
        "reference" => Box::new(Reference::from_config(table, services.models)?),
        "rubric" => Box::new(Rubric::from_config(name, table, services.models)?),
        rule if rules::TYPES.contains(&rule) => Box::new(RuleGrader::from_config(rule, table)?),
        other => {
            let types = rules::TYPES.into_iter().chain(["command"]).chain(JUDGES);
            return Err(table.not_one_of(key, other, types));
        }
    })
}
