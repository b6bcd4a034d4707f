//! Keeps the folders of the user's machines out of a report, which is made to be passed on.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::store::{Reader, Run, StoreError};

const IN_PLACE_OF_FOLDER: &str = "…";
const MAX_VALUE_CHARS: usize = 600;
const MAX_ITEMS: usize = 20;

/// The longest first.
pub struct Folders(Vec<String>);

impl Folders {
    /// The user's home, the database's folder, and every folder that the runs' configs came from or
    /// name a file in.
    pub(super) fn of<'r>(
        reader: &Reader,
        database: &Path,
        runs: impl Iterator<Item = &'r Run>,
    ) -> Result<Self, StoreError> {
        let mut found: BTreeSet<PathBuf> = std::env::current_dir().into_iter().collect();
        found.extend(std::path::absolute(database).ok().and_then(|db| Some(db.parent()?.into())));
        for run in runs {
            let settings = reader.settings(run.scoring.id)?;
            found.extend(settings.layers.layers.iter().map(|layer| layer.source().1.to_owned()));
            let values = crate::report::fields::dotted(settings.config).into_iter();
            let values = values.flat_map(|(_, value)| match value {
                Value::Array(items) => items,
                value => vec![value],
            });
            for value in values.chain([run.model.clone().into(), run.taskset.clone().into()]) {
                found
                    .extend(value.as_str().and_then(|text| Some(Path::new(text).parent()?.into())));
            }
        }
        // A folder at the top, such as `/app`, says nothing about its machine, and is often a sandbox's.
        found.retain(|folder| folder.components().count() > 2);
        found.extend(std::env::home_dir().filter(|home| home.parent().is_some()));
        let texts = found.iter().filter(|it| it.is_absolute()).filter_map(|it| it.to_str());
        let mut folders: Vec<_> = texts.map(|text| text.trim_end_matches('/').to_owned()).collect();
        folders.sort_by_key(|folder| Reverse(folder.len()));
        Ok(Self(folders))
    }

    /// `/home/ada/evals/test.csv` becomes `…/test.csv`.
    pub fn hide(&self, text: &str) -> String {
        let is_in_name = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-');
        let mut text = text.to_owned();
        for folder in &self.0 {
            let (mut hidden, mut copied) = (String::new(), 0);
            for (start, _) in text.match_indices(folder) {
                let end = start + folder.len();
                let is_longer = text[end..].starts_with(is_in_name);
                // `/root` is also the end of `square/root`.
                let is_inner = folder.rfind('/') == Some(0) && text[..start].ends_with(is_in_name);
                if !is_longer && !is_inner {
                    hidden.extend([&text[copied..start], IN_PLACE_OF_FOLDER]);
                    copied = end;
                }
            }
            if copied > 0 {
                text = hidden + &text[copied..];
            }
        }
        text
    }

    pub(super) fn hide_in_run(&self, run: &mut Run) {
        run.taskset = self.hide(&run.taskset);
        run.model = run.model.as_deref().map(|model| self.hide(model));
    }

    /// With folders hidden, and at most about `limit` characters. It is the middle that is left out,
    /// as a question or an answer is mostly at the end.
    pub(super) fn excerpt(&self, text: &str, limit: usize) -> String {
        let text = self.hide(text);
        let left_out = text.chars().count().saturating_sub(limit);
        if left_out < 100 {
            return text;
        }
        let start: String = text.chars().take(limit / 2).collect();
        let end: String = text.chars().skip(limit / 2 + left_out).collect();
        let count = crate::report::numbers::count(left_out as u64);
        format!("{start}\n\n[… {count} characters left out …]\n\n{end}")
    }

    /// An [excerpt](Self::excerpt) of each of its texts. What is deep or long becomes text itself.
    pub(super) fn excerpt_of(&self, value: &Value) -> Value {
        let part = |value: &Value| match value {
            Value::String(text) => self.excerpt(text, MAX_VALUE_CHARS).into(),
            Value::Array(_) | Value::Object(_) => {
                self.excerpt(&value.to_string(), MAX_VALUE_CHARS).into()
            }
            plain => plain.clone(),
        };
        match value {
            Value::Object(table) => table
                .iter()
                .take(MAX_ITEMS)
                .map(|(key, value)| (key.clone(), part(value)))
                .collect(),
            value => part(value),
        }
    }
}
