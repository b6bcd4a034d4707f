//! One key of `[task]`: a config value whose strings are templates over a row.

use serde_json::Value;

use super::template::{Template, TemplateError};
use crate::config::{Invalid, Table};
use crate::types::Object;

#[derive(Clone, Copy)]
pub enum FieldType {
    Any,
    /// A template that gives a number or a boolean gives it as text.
    Text,
    /// As `Text`, and a final newline is always kept.
    File,
    /// If it is written as a table, these are its keys.
    Table(&'static [&'static str]),
}

#[derive(Debug)]
pub struct Field {
    pub name: String,
    value: ValueTemplate,
}

impl Field {
    pub fn new(name: &str, value: ValueTemplate) -> Self {
        Self { name: name.to_owned(), value }
    }

    pub fn read(table: &Table, name: &str, field_type: FieldType) -> Result<Option<Self>, Invalid> {
        let value = match field_type {
            FieldType::Table(keys) if table.peek(name).is_some_and(Value::is_object) => {
                let (inner, mut members) = (table.table(name), Object::new());
                for &key in keys {
                    if let Some(value) = inner.get(key)? {
                        members.insert(key.to_owned(), value);
                    }
                }
                Some(members.into())
            }
            _ => table.get(name)?,
        };
        let Some(value) = value else { return Ok(None) };
        let value =
            ValueTemplate::parse(value, field_type).map_err(|why| table.invalid(name, why))?;
        Ok(Some(Self::new(name, value)))
    }

    /// `None` only for a default column that the row does not have.
    pub fn render(&self, row: &Object) -> Result<Option<Value>, Invalid> {
        if matches!(self.value, ValueTemplate::Column(name) if !row.contains_key(name)) {
            return Ok(None);
        }
        if let (ValueTemplate::Typed(template), "prompt" | "answer") =
            (&self.value, self.name.as_str())
            && let Some(column) = template.column_without_braces(row)
        {
            return Err(Invalid::new(format!(
                "`task.{}` is the same for every task; write `{{{{ {column} }}}}` for that column",
                self.name
            )));
        }
        self.value
            .render(row)
            .map(Some)
            .map_err(|why| Invalid::new(format!("`task.{}` {why}", self.name)))
    }
}

/// A config value with a template for each of its strings.
#[derive(Debug)]
pub enum ValueTemplate {
    Fixed(Value),
    /// The default for a key that is not set: the column of its name.
    Column(&'static str),
    /// Gives numbers and booleans as text.
    Text(Template),
    File(Template),
    /// A lone expression keeps its type.
    Typed(Template),
    List(Vec<ValueTemplate>),
    Table(Vec<(String, ValueTemplate)>),
}

impl ValueTemplate {
    fn parse(value: Value, field_type: FieldType) -> Result<Self, TemplateError> {
        let member =
            |(name, value)| Ok::<_, TemplateError>((name, Self::parse(value, field_type)?));
        Ok(match (value, field_type) {
            (Value::String(source), FieldType::Text) => Self::Text(Template::parse(&source)?),
            (Value::String(source), FieldType::File) => Self::File(Template::parse(&source)?),
            (Value::String(source), _) => Self::Typed(Template::parse(&source)?),
            (Value::Array(items), _) => {
                let items = items.into_iter().map(|item| Self::parse(item, field_type));
                Self::List(items.collect::<Result<_, _>>()?)
            }
            (Value::Object(table), _) => {
                Self::Table(table.into_iter().map(member).collect::<Result<_, _>>()?)
            }
            (other, FieldType::Text | FieldType::File) => Self::Fixed(as_text(other)),
            (other, _) => Self::Fixed(other),
        })
    }

    fn render(&self, row: &Object) -> Result<Value, TemplateError> {
        match self {
            Self::Fixed(value) => Ok(value.clone()),
            Self::Column(name) => Ok(row.get(*name).cloned().unwrap_or_default()),
            Self::Text(template) => template.value(row).map(as_text),
            Self::File(template) => template.file(row).map(as_text),
            Self::Typed(template) => template.value(row),
            Self::List(items) => items.iter().map(|item| item.render(row)).collect(),
            Self::Table(members) => {
                members.iter().map(|(name, value)| Ok((name.clone(), value.render(row)?))).collect()
            }
        }
    }
}

fn as_text(value: Value) -> Value {
    match value {
        Value::Number(_) | Value::Bool(_) => value.to_string().into(),
        other => other,
    }
}
