//! The `ifeval` grader: whether a reply follows the instructions that IFEval (Zhou et al., 2023)
//! lists for its prompt.

mod instruction;
mod language;
mod prose;

use serde::Deserialize;
use serde_json::Value;

use super::reference::{BadReference, answers, quoted};
use super::verdict::Verdict;
use crate::config::{Invalid, Table};
use crate::types::Task;

pub struct Ifeval {
    loose: bool,
    count: Option<Count>,
}

/// Which instructions are counted, in place of a verdict on them all.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Count {
    Given,
    Followed,
}

impl Ifeval {
    pub fn from_config(table: &Table) -> Result<Self, Invalid> {
        Ok(Self { loose: table.get_or("loose", false)?, count: table.get("count")? })
    }

    /// `reference` lists the ids of the instructions, and the task's `kwargs` their arguments.
    pub fn grade(
        &self,
        text: &str,
        reference: Option<&Value>,
        task: &Task,
    ) -> Result<Verdict, BadReference> {
        let ids = answers(reference.or(task.get("instruction_id_list")))?;
        let kwargs = task.get("kwargs").and_then(Value::as_array);
        let kwargs = kwargs.filter(|it| it.len() == ids.len()).ok_or(BadReference::NoKwargs)?;
        let readings = if self.loose { loose_readings(text) } else { vec![text.to_owned()] };
        let mut missed = Vec::new();
        for (id, arguments) in ids.iter().zip(kwargs) {
            let check = instruction::check(id, arguments)
                .map_err(|problem| BadReference::Instruction(quoted(id), problem))?;
            if !readings.iter().any(|it| !it.trim().is_empty() && check(it)) {
                missed.push(id.as_ref());
            }
        }
        let score = match self.count {
            None => usize::from(missed.is_empty()),
            Some(Count::Given) => ids.len(),
            Some(Count::Followed) => ids.len() - missed.len(),
        };
        let finding = match missed.is_empty() {
            true => "followed all".to_owned(),
            false => format!("missed {}", missed.join(", ")),
        };
        Ok(Verdict { score: score as f64, extracted: (!text.is_empty()).then_some(finding) })
    }
}

/// The reply with and without its first line, its last line and its asterisks.
fn loose_readings(text: &str) -> Vec<String> {
    fn without_first(text: &str) -> &str {
        text.split_once('\n').map_or("", |(_, rest)| rest)
    }
    fn without_last(text: &str) -> &str {
        text.rsplit_once('\n').map_or("", |(rest, _)| rest)
    }
    let parts = [text, without_first(text), without_last(text), without_last(without_first(text))];
    parts.map(str::trim).into_iter().flat_map(|it| [it.to_owned(), it.replace('*', "")]).collect()
}
