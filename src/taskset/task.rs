//! The `[task]` table: templates that turn one row into one task.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::choices::ChoiceShuffle;
use super::columns::fold;
use super::field::{Field, FieldType, ValueTemplate};
use super::keys::TaskKeys;
use super::picture::{self, Folders};
use super::{literal, prompt};
use crate::config::{Invalid, Table};
use crate::types::{Object, Task};

/// The keys that become fields under their own names.
const FIELDS: [(&str, FieldType); 13] = [
    ("answer", FieldType::Any),
    ("choices", FieldType::Any),
    ("cluster", FieldType::Text),
    ("name", FieldType::Text),
    ("description", FieldType::Text),
    ("image", FieldType::Any),
    ("workdir", FieldType::Text),
    ("files", FieldType::File),
    ("network_allow", FieldType::Any),
    ("network_block", FieldType::Any),
    ("artifacts", FieldType::Any),
    ("timeout", FieldType::Table(&["setup", "agent", "finalize", "scoring"])),
    ("resources", FieldType::Table(&["cpu", "memory", "gpu", "disk"])),
];
const NOT_FIELDS: [&str; 4] = ["key", "prompt", "system_prompt", "images"];

#[derive(Debug)]
pub struct TaskTemplate {
    key: Option<Field>,
    prompt: Option<Field>,
    system_prompt: Option<Field>,
    images: Option<Field>,
    fields: Vec<Field>,
    /// Columns that templates see parsed. A task keeps its row, and so its key, as it was read.
    literals: Vec<String>,
    shuffle: Option<ChoiceShuffle>,
    /// The folder of the file that holds the templates.
    folder: PathBuf,
    /// Whether the tasks come from `[data]`, and not with fields of their own, as imported ones do.
    has_rows: bool,
}

impl TaskTemplate {
    /// `taskset` is the `env.taskset` table.
    pub fn from_config(taskset: &Table) -> Result<Self, Invalid> {
        let task = taskset.table("task");
        let mut fields = Vec::new();
        for (name, field_type) in FIELDS {
            fields.extend(Field::read(&task, name, field_type)?);
        }
        let extra = task.table("fields");
        for name in extra.names() {
            if NOT_FIELDS.contains(&name.as_str()) || FIELDS.iter().any(|(own, _)| *own == name) {
                return Err(extra.invalid(&name, format!("belongs at `task.{name}`")));
            }
            fields.extend(Field::read(&extra, &name, FieldType::Any)?);
        }
        let or_column = |name, field_type| -> Result<_, Invalid> {
            match Field::read(&task, name, field_type)? {
                None if !task.is_none(name) => {
                    Ok(Some(Field::new(name, ValueTemplate::Column(name))))
                }
                field => Ok(field),
            }
        };
        let from_file = taskset.file_text("system_prompt")?;
        let from_file =
            from_file.map(|text| Field::new("system_prompt", ValueTemplate::Fixed(text.into())));
        let with_pictures = ["images", "image"].into_iter().find(|name| task.peek(name).is_some());
        Ok(Self {
            key: Field::read(&task, "key", FieldType::Text)?,
            prompt: or_column("prompt", FieldType::Any)?,
            system_prompt: from_file.or(or_column("system_prompt", FieldType::Text)?),
            images: Field::read(&task, "images", FieldType::Any)?,
            fields,
            literals: task.get("literals")?.unwrap_or_default(),
            shuffle: ChoiceShuffle::from_config(&task)?,
            folder: task.dir(with_pictures.unwrap_or("prompt")),
            has_rows: taskset.peek("data").is_some(),
        })
    }

    /// Renders the fields that scoring reads again, from the task's row. What the agent was asked
    /// and given stays as it was.
    pub fn rerender(&self, task: &mut Task) -> Result<(), Invalid> {
        let in_task = |why: Invalid| Invalid::new(format!("task {}: {why}", task.key));
        let (mut fields, _) = self.render_fields(&task.row).map_err(in_task)?;
        if let Some(shuffle) = &self.shuffle {
            let row = literal::parse_columns(&task.row, &self.literals);
            shuffle.apply(Some(&task.key), &row, &mut fields).map_err(in_task)?;
        }
        // An earlier scoring's template may have given a field that now is the row's own column.
        let Task { row, fields: stored, .. } = task;
        if self.has_rows {
            stored.retain(|name, _| is_for_agent(name) || !row.contains_key(name));
        }
        for (name, value) in fields {
            if !is_for_agent(&name) || !stored.contains_key(&name) {
                stored.insert(name, value);
            }
        }
        Ok(())
    }

    /// The task of a row that comes from no file.
    pub fn render_row(&self, row: Object) -> Result<Task, Invalid> {
        self.render(row, 0, None, &mut TaskKeys::default())
    }

    /// `data_folder` is the folder of the file that held `row`. The caller adds the row's location
    /// to an error.
    pub(super) fn render(
        &self,
        row: Object,
        idx: u64,
        data_folder: Option<&Path>,
        keys: &mut TaskKeys,
    ) -> Result<Task, Invalid> {
        let key = match &self.key {
            None => keys.of_row(&row),
            Some(key) => match key.render(&literal::parse_columns(&row, &self.literals))? {
                Some(Value::String(key)) => keys.check_unique(key)?,
                other => keys.check_unique(other.unwrap_or_default().to_string())?,
            },
        };
        let task = self.in_source_order(Task { key, idx, row, ..Task::default() }, data_folder)?;
        Ok(self.shuffled(&task, data_folder)?.unwrap_or(task))
    }

    /// Gives `task` its prompt and fields, with its options as its row has them.
    pub(super) fn in_source_order(
        &self,
        task: Task,
        folder: Option<&Path>,
    ) -> Result<Task, Invalid> {
        self.fill(task, folder, false)
    }

    /// A task that [`Self::in_source_order`] gave, with its options shuffled, if the taskset does so.
    pub(super) fn shuffled(
        &self,
        task: &Task,
        folder: Option<&Path>,
    ) -> Result<Option<Task>, Invalid> {
        if self.shuffle.is_none() {
            return Ok(None);
        }
        let shuffled = self.fill(task.clone(), folder, true)?;
        let has_moved = task.get("choices") != shuffled.get("choices");
        if has_moved && shuffled.prompt == task.prompt {
            return Err(Invalid::new(
                "`task.prompt` does not follow the shuffled options; list them in it with \
                 `{{ choices | lettered }}`",
            ));
        }
        Ok(Some(shuffled))
    }

    fn fill(
        &self,
        task: Task,
        data_folder: Option<&Path>,
        is_shuffled: bool,
    ) -> Result<Task, Invalid> {
        let mut context = literal::parse_columns(&task.row, &self.literals);
        let (mut fields, picture) = self.render_fields(&task.row)?;
        if let Some(shuffle) = &self.shuffle {
            let key = is_shuffled.then_some(task.key.as_str());
            let lists = shuffle.apply(key, &context, &mut fields)?;
            context.to_mut().extend(lists);
        } else if let Some(choices) = fields.get("choices")
            && context.keys().all(|column| fold(column) != "choices")
        {
            context.to_mut().insert("choices".into(), choices.clone());
        }
        let render = |field: &Option<Field>| match field {
            Some(field) => field.render(&context),
            None => Ok(None),
        };
        let prompt = render(&self.prompt)?;
        match render(&self.system_prompt)? {
            Some(Value::String(text)) => {
                fields.insert("system_prompt".into(), text.into());
            }
            None | Some(Value::Null) => {}
            Some(_) => return Err(Invalid::new("`task.system_prompt` must give text")),
        }
        let pictures = picture.into_iter().chain(render(&self.images)?).collect();
        let folders = Folders { data: data_folder, taskset: &self.folder };
        let prompt = prompt::build(prompt, pictures, &folders)?;
        Ok(Task { prompt, fields, ..task })
    }

    /// The fields, and `image` if it is a picture. Its field is then null, so that neither it nor a
    /// column of that name is taken for a container image.
    pub(super) fn render_fields(&self, row: &Object) -> Result<(Object, Option<Value>), Invalid> {
        let row = &literal::parse_columns(row, &self.literals);
        let mut fields = Object::new();
        for field in &self.fields {
            if let Some(value) = field.render(row)? {
                fields.insert(field.name.clone(), value);
            }
        }
        let picture =
            fields.get_mut("image").filter(|image| picture::is_picture(image) || *image == "");
        let picture = picture.map(Value::take);
        Ok((fields, picture))
    }
}

fn is_for_agent(field: &str) -> bool {
    let is_built_in = NOT_FIELDS.contains(&field) || FIELDS.iter().any(|(own, _)| *own == field);
    is_built_in && field != "answer" && field != "choices"
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn template(task: Value) -> TaskTemplate {
        TaskTemplate::from_config(&Table::of(json!({"task": task}))).unwrap()
    }

    fn render(task: Value, row: Value) -> Result<Task, Invalid> {
        template(task).render(row.as_object().unwrap().clone(), 0, None, &mut TaskKeys::default())
    }

    #[test]
    fn templates_are_rendered_at_any_depth() {
        let task = json!({"prompt": "{{ n }}", "cluster": "{{ n }}", "image": "python:{{ n }}",
            "files": {"a.txt": "{{ n }}"}, "timeout": {"agent": "{{ n * 10 }}", "setup": 5},
            "fields": {"tests": [{"expect": "{{ [n] }}"}]}});
        let task = render(task, json!({"n": 3})).unwrap();
        assert_eq!(task.prompt_text().unwrap(), "3");
        let expected = json!({"cluster": "3", "image": "python:3", "files": {"a.txt": "3"},
            "timeout": {"agent": 30, "setup": 5}, "tests": [{"expect": [3]}]});
        assert_eq!(Value::from(task.fields), expected);
    }

    #[test]
    fn a_column_named_without_double_braces_is_refused() {
        let row = || json!({"question": "Why?", "gold": "So."});
        for task in [json!({"prompt": "Q: {question}"}), json!({"prompt": "Hi", "answer": "gold"})]
        {
            assert!(
                render(task, row())
                    .unwrap_err()
                    .to_string()
                    .contains("the same for every task; write `{{")
            );
        }
        assert!(render(json!({"prompt": r"Say \boxed{gold}", "answer": "So."}), row()).is_ok());
    }

    #[test]
    fn a_key_depends_on_the_row_alone() {
        let a = render(json!({"prompt": "{{ q }}"}), json!({"q": "x", "n": 1})).unwrap();
        let b = render(json!({"prompt": "Say {{ q }}"}), json!({"n": 1, "q": "x"})).unwrap();
        assert_eq!(a.key, b.key);
        assert_eq!(a.key, crate::types::Digest::of(br#"{"n":1,"q":"x"}"#).to_string());
    }

    #[test]
    fn a_picture_is_not_a_container_image() {
        let row = json!({"prompt": "What?", "image": "https://example.test/cat"});
        let task = render(json!({"image": "{{ image }}"}), row).unwrap();
        assert_eq!(task.get("image"), None);
        let parts = json!([{"type": "image", "url": "https://example.test/cat"},
                           {"type": "text", "text": "What?"}]);
        assert_eq!(json!(task.prompt), json!([{"role": "user", "content": parts}]));
    }

    #[test]
    fn rerendering_leaves_what_the_model_was_asked() {
        let before = json!({"prompt": "a", "system_prompt": "b", "answer": "{{ n }}"});
        let mut task = render(before, json!({"n": 3})).unwrap();
        let after = json!({"prompt": "c", "system_prompt": "d", "answer": "{{ n + 1 }}"});
        template(after).rerender(&mut task).unwrap();
        assert_eq!(task.prompt_text().unwrap(), "a");
        assert_eq!(Value::from(task.fields), json!({"system_prompt": "b", "answer": 4}));
    }
}
