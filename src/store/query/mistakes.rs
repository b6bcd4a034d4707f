//! Turns SQLite's error for a query into one that says where it is, and what to write instead.

use std::collections::HashSet;

use libsqlite3_sys as ffi;

use super::{FUNCTIONS, VIEWS, View};
use crate::config::{Invalid, nearest};
use crate::store::StoreError;

pub const READ_ONLY: &str = "queries are read-only: use SELECT, WITH, VALUES or EXPLAIN";
/// Characters shown on each side of a mistake.
const CONTEXT: usize = 60;

impl StoreError {
    /// Whether a query reached its limit on memory.
    pub fn is_out_of_memory(&self) -> bool {
        self.code() == Some(ffi::SQLITE_NOMEM)
    }
}

/// `typed` is the part of `sql` that the user wrote. A fault of the file stays the store's error.
pub fn explain(error: rusqlite::Error, sql: &str, typed: &str) -> StoreError {
    let (code, message, offset) = match &error {
        rusqlite::Error::SqlInputError { error, msg, offset, .. } => {
            (error.extended_code, msg.clone(), usize::try_from(*offset).ok())
        }
        rusqlite::Error::SqliteFailure(failure, _) => {
            (failure.extended_code, error.to_string(), None)
        }
        _ => return error.into(),
    };
    let problem = match code & 0xff {
        ffi::SQLITE_AUTH | ffi::SQLITE_READONLY => READ_ONLY.to_owned(),
        _ if message.ends_with("because it is a view") => READ_ONLY.to_owned(),
        ffi::SQLITE_TOOBIG => {
            "the query builds values that are too large; select less of them".to_owned()
        }
        _ if message == "incomplete input" => {
            "the SQL stops short; look for an open bracket or a missing value".to_owned()
        }
        ffi::SQLITE_ERROR | ffi::SQLITE_MISMATCH | ffi::SQLITE_CONSTRAINT => {
            let offset = offset.and_then(|offset| offset.checked_sub(sql.rfind(typed)?));
            let place = offset.and_then(|offset| point_at(typed, offset)).unwrap_or_default();
            let (guess, choices) = alternatives(&message, sql);
            let guess = guess.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default();
            format!("{message}{guess}{place}{choices}")
        }
        _ => return error.into(),
    };
    Invalid::new(problem).into()
}

/// For an unknown name: the likeliest real one, and lines that list them all.
fn alternatives(message: &str, sql: &str) -> (Option<&'static str>, String) {
    let unknown = |prefix: &str| {
        let name = message.strip_prefix(prefix)?.split_whitespace().next()?;
        Some(name.rsplit('.').next()?.trim_matches('"'))
    };
    if let Some(name) = unknown("no such column: ").or(unknown("cannot join using column ")) {
        let words = sql.split(|c: char| !c.is_alphanumeric() && c != '_');
        let words: HashSet<_> = words.map(str::to_lowercase).collect();
        let (used, others): (Vec<_>, Vec<_>) =
            VIEWS.iter().partition(|view| words.contains(view.name));
        let list = |view: &&View| format!("\n{} has: {}", view.name, joined(view.names()));
        let mut choices: String = used.iter().map(list).collect();
        let other_views = others.iter().filter(|view| view.names().any(|column| column == name));
        let other_views = joined(other_views.map(|view| view.name));
        if !other_views.is_empty() {
            choices += &format!("\n`{name}` is a column of: {other_views}");
        }
        let guess = nearest(name, used.iter().flat_map(|view| view.names()));
        (guess.filter(|guess| *guess != name && other_views.is_empty()), choices)
    } else if let Some(name) = unknown("no such table: ") {
        let names = || VIEWS.iter().map(|view| view.name);
        (nearest(name, names()), format!("\nthe views are: {}", joined(names())))
    } else if let Some(name) = unknown("no such function: ") {
        let names = || FUNCTIONS.iter().filter_map(|(call, _)| call.split('(').next());
        (nearest(name, names()), format!("\nthe added functions are: {}", joined(names())))
    } else {
        (None, String::new())
    }
}

fn joined(names: impl Iterator<Item = &'static str>) -> String {
    names.collect::<Vec<_>>().join(", ")
}

/// The line of `sql` around byte `offset`, with a caret under that byte.
fn point_at(sql: &str, offset: usize) -> Option<String> {
    let (before, after) = sql.split_at_checked(offset)?;
    let number = before.matches('\n').count() + 1;
    let before = before.rsplit('\n').next()?;
    let before: String =
        before.chars().skip(before.chars().count().saturating_sub(CONTEXT)).collect();
    let after: String = after.lines().next()?.chars().take(CONTEXT).collect();
    let lead = format!("  {number} | {before}").replace('\t', " ");
    Some(format!("\n{lead}{after}\n{}^", " ".repeat(lead.chars().count())))
}
