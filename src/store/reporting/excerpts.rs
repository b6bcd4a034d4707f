//! Labels for a list of tasks, whose prompts may all start with the same instructions or examples.

use serde::{Deserialize, Serialize};

use crate::store::{Reader, StoreError};
use crate::types::TaskId;

const LABEL_CHARS: usize = 200;
/// A shared start up to this many bytes leaves room in a row for what differs.
const SHORT_START: usize = 40;
/// The most bytes that are shown before the first difference.
const LEAD_IN: usize = 24;
/// Of all the prompts of one list together.
const COMPARED_CHARS: usize = 16 << 20;

/// Enough of a task to recognise it in a list.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TaskLabel {
    pub task_key: String,
    /// Its first 200 characters.
    pub prompt: Option<String>,
    /// The prompt from where it differs from the others of its list, if that is far in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub excerpt: Option<String>,
}

impl TaskLabel {
    /// Keys are mostly hashes, so a task is known by its prompt.
    pub fn title(&self) -> &str {
        let prompt = self.excerpt.as_deref().or(self.prompt.as_deref());
        prompt.filter(|prompt| !prompt.trim().is_empty()).unwrap_or(&self.task_key)
    }
}

impl Reader {
    pub fn task_label(&self, task: TaskId) -> Result<TaskLabel, StoreError> {
        let (task_key, prompt) = self.key_and_prompt(task, LABEL_CHARS)?;
        Ok(TaskLabel { task_key, prompt, excerpt: None })
    }

    /// A label for each of `tasks`, which may repeat, that tells it from the others. The first one's
    /// neighbours in its run count too, so that even a list of one task leaves out what all share.
    pub fn task_labels(&self, tasks: &[TaskId]) -> Result<Vec<TaskLabel>, StoreError> {
        let neighbours = "SELECT n.id FROM task t CROSS JOIN task n
                          ON n.run = t.run AND n.position IN (t.position - 1, t.position + 1)
                          WHERE t.id = ?";
        let mut ids = self.all(neighbours, [tasks.first()], |row| Ok(row.get(0)?))?;
        ids.extend_from_slice(tasks);
        ids.sort_unstable();
        ids.dedup();
        let read = |&task| self.key_and_prompt(task, LABEL_CHARS.max(COMPARED_CHARS / ids.len()));
        let found = ids.iter().map(read).collect::<Result<Vec<_>, _>>()?;
        let mut prompts: Vec<_> = found.iter().filter_map(|(_, text)| text.as_deref()).collect();
        prompts.sort_unstable();
        prompts.dedup();
        let label = |task: &TaskId| {
            let (key, prompt) = &found[ids.partition_point(|id| id < task)];
            let prompt = prompt.as_deref();
            let rest = prompt.and_then(|prompt| distinct_part(prompt, &prompts));
            TaskLabel {
                task_key: key.clone(),
                prompt: prompt.map(opening),
                excerpt: rest.map(|rest| format!("…{}", opening(rest))),
            }
        };
        Ok(tasks.iter().map(label).collect())
    }

    fn key_and_prompt(
        &self,
        task: TaskId,
        chars: usize,
    ) -> Result<(String, Option<String>), StoreError> {
        let sql = "SELECT key, substr(prompt, 1, ?) FROM whole_task WHERE id = ?";
        self.one(sql, (chars as i64, task), |row| Ok(row.try_into()?))
    }
}

fn opening(text: &str) -> String {
    text.chars().take(LABEL_CHARS).collect()
}

/// `prompt` from a little before it parts from the most similar of `sorted`, which holds it once.
fn distinct_part<'p>(prompt: &'p str, sorted: &[&str]) -> Option<&'p str> {
    let at = sorted.partition_point(|&other| other < prompt);
    let shared =
        |other: &&str| prompt.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
    let shared = sorted[..at].last().into_iter().chain(sorted.get(at + 1)).map(shared).max()?;
    if shared <= SHORT_START {
        return None;
    }
    let start = prompt.floor_char_boundary(shared - LEAD_IN);
    let lead_in = &prompt[start..prompt.floor_char_boundary(shared)];
    let cut = lead_in.rfind('\n').or(lead_in.rfind(". ")).or(lead_in.find(' '));
    Some(prompt[start + cut.map_or(0, |at| at + 1)..].trim_start())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prompt_is_shown_from_near_its_first_difference() {
        let prompts = [
            "Short. One?".to_owned(),
            "Short. Two?".to_owned(),
            format!("{}\nQ: Why is it?", "Think hard. ".repeat(30)),
            format!("{}\nQ: Why not?", "Think hard. ".repeat(30)),
            format!("{}一", "数".repeat(30)),
            format!("{}丁", "数".repeat(30)),
        ];
        let sorted: Vec<_> = prompts.iter().map(String::as_str).collect();
        let shown = [0, 2, 3, 5].map(|at| distinct_part(sorted[at], &sorted));
        let expected =
            [None, Some("Q: Why is it?"), Some("Q: Why not?"), Some("数数数数数数数数丁")];
        assert_eq!(shown, expected);
    }
}
