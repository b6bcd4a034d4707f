//! A JSON file that is one object of columns: `{"question": ["a", "b"]}`, or as pandas writes by
//! default, `{"question": {"0": "a", "1": "b"}}`.

use std::sync::Arc;

use serde_json::Value;

use crate::taskset::columns::{self, is_one_of};
use crate::taskset::source::{Origin, Row, Rows};
use crate::types::Object;

/// The rows of such a file. The rows of any other file pass through unchanged.
pub fn transposed(rows: Rows<'_>, origin: Arc<Origin>) -> Rows<'_> {
    let mut rows = rows.peekable();
    match rows.next() {
        Some(Ok(only)) if rows.peek().is_none() && is_by_column(&only.columns) => {
            let columns = only.columns.into_iter().map(|(name, column)| (name, cells(column)));
            let mut columns: Vec<_> = columns.collect();
            Box::new((1..).map_while(move |number| {
                let next =
                    columns.iter_mut().map(|(name, cells)| Some((name.clone(), cells.next()?)));
                Some(Ok(Row {
                    location: origin.row(number),
                    columns: next.collect::<Option<_>>()?,
                }))
            }))
        }
        first => Box::new(first.into_iter().chain(rows)),
    }
}

/// Whether a prompt column holds several texts, which one row would not, and every other column
/// has the same shape.
fn is_by_column(object: &Object) -> bool {
    let holds_texts = |column: &Value| match column {
        Value::Array(cells) => cells.first().is_some_and(Value::is_string),
        Value::Object(cells) => {
            !cells.contains_key("role") && cells.values().next().is_some_and(Value::is_string)
        }
        _ => false,
    };
    let prompts = object
        .iter()
        .find(|(name, column)| is_one_of(name, &[columns::PROMPT]) && holds_texts(column));
    prompts.is_some_and(|(_, prompts)| {
        object.values().all(|column| match (column, prompts) {
            (Value::Array(a), Value::Array(b)) => a.len() == b.len(),
            (Value::Object(a), Value::Object(b)) => a.keys().eq(b.keys()),
            _ => false,
        })
    })
}

fn cells(column: Value) -> std::vec::IntoIter<Value> {
    match column {
        Value::Array(cells) => cells.into_iter(),
        Value::Object(cells) => cells.into_values().collect::<Vec<_>>().into_iter(),
        _ => Vec::new().into_iter(),
    }
}
