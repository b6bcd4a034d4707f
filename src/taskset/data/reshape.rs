//! `data.unnest`, `data.skip_empty` and `data.where`, which make one row of each task in a source.

use serde_json::Value;

use crate::config::{Invalid, Table};
use crate::taskset::Template;
use crate::taskset::columns::{self, is_one_of, quoted};
use crate::taskset::prompt::is_blank;
use crate::taskset::source::{Row, Rows, Source};

pub struct Reshaped {
    source: Box<dyn Source>,
    unnest: Vec<String>,
    skip_empty: bool,
    condition: Option<Template>,
}

impl Reshaped {
    pub fn from_config(data: &Table, source: Box<dyn Source>) -> Result<Self, Invalid> {
        let unnest = data.get("unnest")?.unwrap_or_default();
        let condition = Template::from_config(data, "where")?;
        if condition.is_some() && source.is_infinite() {
            return Err(data.invalid("where", "could search an endless source for ever; drop it"));
        }
        Ok(Self { source, unnest, skip_empty: data.get_or("skip_empty", false)?, condition })
    }
}

impl Source for Reshaped {
    fn rows(&self) -> Result<Rows<'_>, Invalid> {
        let mut rows = self.source.rows()?;
        if self.skip_empty {
            rows = Box::new(rows.filter(|row| !row.as_ref().is_ok_and(is_empty)));
        }
        for column in &self.unnest {
            rows = Box::new(rows.flat_map(move |row| match row {
                Ok(row) => unnested(row, column),
                Err(error) => failed(error),
            }));
        }
        if let Some(condition) = &self.condition {
            rows = Box::new(rows.filter_map(move |row| kept(row, condition).transpose()));
        }
        Ok(rows)
    }

    fn is_infinite(&self) -> bool {
        self.source.is_infinite()
    }

    fn shuffle_block(&self) -> Option<usize> {
        self.source.shuffle_block()
    }
}

fn kept(row: Result<Row, Invalid>, condition: &Template) -> Result<Option<Row>, Invalid> {
    let row = row?;
    let holds = condition.holds(&row.columns);
    Ok(holds.map_err(|why| row.location.invalid(format!("`data.where` {why}")))?.then_some(row))
}

/// Spreadsheets are often numbered further down than they are filled in.
fn is_empty(row: &Row) -> bool {
    row.columns.iter().all(|(name, value)| is_blank(value) || is_one_of(name, &[columns::NUMBER]))
}

/// A row for each object in the list `column`, with the outer row's other columns.
fn unnested<'a>(Row { location, mut columns }: Row, column: &str) -> Rows<'a> {
    let problem = format!("{} is not a list of objects, which `data.unnest` needs", quoted(column));
    let Some(Value::Array(items)) = columns.shift_remove(column) else {
        return failed(location.invalid(problem));
    };
    Box::new(items.into_iter().map(move |item| {
        let Value::Object(inner) = item else { return Err(location.invalid(&problem)) };
        let mut columns = columns.clone();
        columns.extend(inner);
        Ok(Row { location: location.clone(), columns })
    }))
}

fn failed<'a>(error: Invalid) -> Rows<'a> {
    Box::new(std::iter::once(Err(error)))
}
