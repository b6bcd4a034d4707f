//! A table from the user's own script: a row is an episode, and each model is a run.

pub mod cell;
mod key;
mod layout;
mod names;
mod row;
pub mod rows;

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};

use indexmap::{IndexMap, IndexSet};
use jiff::Timestamp;
use serde_json::json;

use self::key::KeyEvidence;
use self::layout::Layout;
use self::names::Holds;
use self::row::ResultRow;
use self::rows::FlatRows;
use super::feed::{Continues, Feed, SourceRun};
use super::importer::{Candidate, Importer};
use super::spool::{Span, Spool};
use crate::config::Invalid;
use crate::store::{MAX_ROLLOUTS, NewRun, RunSource};
use crate::taskset::columns::{self, is_one_of, listed};
use crate::taskset::source::{Location, Row, Source};
use crate::taskset::{Sample, data, prompt};
use crate::transfer::incoming::{IncomingEpisode, RunOutline};
use crate::types::{Digest, Object};

pub struct ResultsTable {
    path: PathBuf,
    rows: FlatRows,
    layout: Layout,
    /// Whether the user named the model, which a table of several then contradicts.
    has_one_model: bool,
}

impl Importer for ResultsTable {
    fn recognise(file: &Candidate<'_>) -> Result<Option<Self>, Invalid> {
        if !file.path.is_file() {
            return Ok(None);
        }
        let (rows, shown) = (FlatRows::open(file.path, &file.options.data)?, file.path.display());
        if !file.is_named && file.options.columns.is_empty() && !starts_like_results(&rows) {
            return Ok(None);
        }
        let sample = Sample::of(&rows)?;
        let layout = Layout::of(&sample, &file.options.columns)
            .map_err(|why| Invalid::new(format!("{shown}: {why}")))?;
        let (has_replies, has_scores) =
            (layout.has_replies(&sample), layout.scores().next().is_some());
        let lacking = if !has_replies && !has_scores {
            "a reply or a score; name them as in --column reply=NAME --column reward=NAME"
        } else if layout.get(Holds::Prompt).or(layout.get(Holds::Key)).is_none() {
            "a prompt or a task's key; name one with --column prompt=NAME or --column key=NAME"
        } else if !file.is_named && !has_scores {
            // So is a dataset with model answers.
            let problem = "has replies but no scores; if it holds results, import it by its name";
            return Err(Invalid::new(format!("{shown}, which {problem}")));
        } else {
            let (path, has_one_model) = (file.path.to_owned(), file.options.model.is_some());
            return Ok(Some(Self { path, rows, layout, has_one_model }));
        };
        Err(Invalid::new(format!(
            "{shown} is not a file that rollbook can import as it is: no column looks like \
             {lacking}; the columns found are {}",
            listed(sample.columns.keys())
        )))
    }

    fn read(&self, feed: &mut Feed) -> io::Result<()> {
        let Survey { spool, by_model, keys } = self.survey(feed)?;
        if self.has_one_model && by_model.len() > 1 {
            let models = listed(by_model.keys().flatten());
            let advice = "leave out --model, or pass --column model=None";
            return Err(io::Error::other(format!("it has the models {models}; {advice}")));
        }
        let mut layout = self.layout.clone();
        let doubt = layout.get(Holds::Key).and_then(|column| keys.doubt(column, &layout));
        if doubt.is_some() {
            layout.forget(Holds::Key);
        }
        let is_sheet = self.rows.is_sheet().map_err(io::Error::other)?;
        let reading = Reading { layout, spool, folder: self.folder(), is_sheet };
        let further = reading.further_columns(by_model.values())?;
        let mut notes = reading.layout.describe();
        notes.extend(doubt.into_iter().chain(further.describe()));
        feed.note(notes.join("; "));

        for (model, records) in &by_model {
            let mut run = self.run(model.clone(), records);
            run.part = model.clone().filter(|_| by_model.len() > 1);
            feed.begin(run)?;
            reading.push(model.as_deref(), records, &further, feed)?;
        }
        Ok(())
    }
}

/// Going by the first row, so that a folder's other data files are not read through.
fn starts_like_results(rows: &FlatRows) -> bool {
    let Ok(Some(Ok(Row { columns, .. }))) = rows.rows().map(|mut rows| rows.next()) else {
        return false;
    };
    let is_of_task = |name: &String| is_one_of(name, &[columns::PROMPT, names::KEY]);
    let is_of_result =
        |name: &String| is_one_of(name, &[names::REPLY]) || names::is_named_like_a_score(name);
    columns.keys().any(is_of_task) && columns.keys().any(is_of_result)
}

struct Survey {
    spool: Spool,
    by_model: IndexMap<Option<String>, Vec<Record>>,
    keys: KeyEvidence,
}

/// A row that has been read once.
struct Record {
    span: Span,
    location: Location,
    id: Digest,
    question: Digest,
}

impl ResultsTable {
    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    fn survey(&self, feed: &mut Feed) -> io::Result<Survey> {
        let (mut spool, mut keys) = (Spool::new()?, KeyEvidence::default());
        let (mut by_model, mut copies) = (IndexMap::<_, Vec<_>>::new(), HashMap::<_, u64>::new());
        for row in self.rows.rows().map_err(io::Error::other)? {
            let Row { location, columns } = row.map_err(io::Error::other)?;
            let row = ResultRow { cells: &columns, layout: &self.layout };
            let conversation = row.conversation(self.folder());
            let digests = conversation.and_then(|it| Ok((row.question(&it), row.outcome(&it)?)));
            let (question, outcome) = match digests {
                Ok(digests) => digests,
                Err(why) => {
                    feed.reject_placed(location.invalid(why));
                    continue;
                }
            };
            // Equal rows are rollouts that came out the same.
            let copy = copies.entry(outcome).and_modify(|copy| *copy += 1).or_default();
            let id = outcome.then(Digest::of(&copy.to_le_bytes()));
            let model = row.label(Holds::Model);
            keys.add(model.as_deref(), row.label(Holds::Key), question);
            let span = spool.push(&serde_json::to_vec(&columns)?)?;
            by_model.entry(model).or_default().push(Record { span, location, id, question });
        }
        Ok(Survey { spool, by_model, keys })
    }

    fn run(&self, model: Option<String>, records: &[Record]) -> SourceRun {
        let file = self.path.file_name().map(|name| name.to_string_lossy());
        let config = json!({"model": model, "file": file});
        let run = NewRun {
            uid: None,
            name: data::stem(&self.path).unwrap_or_default(),
            taskset: "unknown".to_owned(),
            env: "single-agent".to_owned(),
            model,
            source: RunSource::Imported("table".to_owned()),
            created_at: Timestamp::now(),
        };
        let ids = records.iter().map(|it| Digest::of(it.id.to_string().as_bytes())).collect();
        SourceRun {
            continues: Continues::Subset { ids, file: "/file" },
            ..RunOutline { run, tasks: None, rollouts: None, config }.into()
        }
    }
}

/// The columns that have no purpose.
#[derive(Default)]
struct FurtherColumns {
    all: IndexSet<String>,
    /// Those that differ between one task's rows, and so belong to the episode.
    varying: HashSet<String>,
    /// Those with a cell that is neither empty nor spells a number.
    textual: HashSet<String>,
}

impl FurtherColumns {
    /// In SQL, text is greater than any number, so `level > 2` would hold for every row of a sheet.
    fn parse_numbers(&self, cells: &mut Object) {
        for (column, value) in cells.iter_mut() {
            if self.all.contains(column) && !self.textual.contains(column) {
                *value = cell::exact_number(value).unwrap_or_default();
            }
        }
    }

    fn describe(&self) -> Vec<String> {
        let (varying, fields): (Vec<_>, Vec<_>) =
            self.all.iter().partition(|column| self.varying.contains(*column));
        let parts = [("the tasks' fields are", fields), ("each trace's `info` has", varying)];
        let parts = parts.into_iter().filter(|(_, columns)| !columns.is_empty());
        parts.map(|(words, columns)| format!("{words} {}", listed(columns))).collect()
    }
}

/// The rows again, now that it is known what their columns are.
struct Reading<'a> {
    layout: Layout,
    spool: Spool,
    folder: &'a Path,
    /// Whether every cell is text, whatever it spells.
    is_sheet: bool,
}

impl Reading<'_> {
    /// The row's cells, and its task's key.
    fn row(&self, record: &Record) -> io::Result<(Object, String)> {
        let cells = serde_json::from_slice(&self.spool.read(record.span)?)?;
        let key = ResultRow { cells: &cells, layout: &self.layout }.label(Holds::Key);
        Ok((cells, key.unwrap_or_else(|| record.question.to_string())))
    }

    fn further_columns<'r>(
        &self,
        runs: impl Iterator<Item = &'r Vec<Record>>,
    ) -> io::Result<FurtherColumns> {
        let (mut further, hasher) = (FurtherColumns::default(), RandomState::new());
        for records in runs {
            let mut first_values = HashMap::new();
            for record in records {
                let (cells, key) = self.row(record)?;
                for (column, cell) in cells.into_iter().filter(|it| !self.layout.uses(&it.0)) {
                    if !prompt::is_blank(&cell) && cell::exact_number(&cell).is_none() {
                        further.textual.insert(column.clone());
                    }
                    let (place, value) = (hasher.hash_one((&key, &column)), hasher.hash_one(cell));
                    if *first_values.entry(place).or_insert(value) != value {
                        further.varying.insert(column.clone());
                    }
                    further.all.insert(column);
                }
            }
        }
        Ok(further)
    }

    fn push(
        &self,
        model: Option<&str>,
        records: &[Record],
        further: &FurtherColumns,
        feed: &mut Feed,
    ) -> io::Result<()> {
        let mut rollouts = HashMap::<Digest, u32>::new();
        for record in records {
            let (mut cells, key) = self.row(record)?;
            if self.is_sheet {
                further.parse_numbers(&mut cells);
            }
            let row = ResultRow { cells: &cells, layout: &self.layout };
            let rollout = rollouts.entry(Digest::of(key.as_bytes()));
            let rollout = *rollout.and_modify(|last| *last += 1).or_default();
            let entry = row.conversation(self.folder).and_then(|conversation| {
                if rollout >= MAX_ROLLOUTS {
                    return Err(Invalid::new(format!("its task has over {MAX_ROLLOUTS} rows")));
                }
                let task = row.task(key, &conversation, |it| further.varying.contains(it));
                let mut episode = row.episode(record.id.to_string(), model, conversation)?;
                let own = cells.iter().filter(|(column, _)| further.varying.contains(*column));
                episode.traces[0].info.extend(own.map(|(name, it)| (name.clone(), it.clone())));
                Ok(IncomingEpisode { task, has_idx: false, rollout: Some(rollout), episode })
            });
            match entry {
                Ok(entry) => feed.push(entry, record.span.bytes())?,
                Err(why) => feed.reject_placed(record.location.invalid(why)),
            }
        }
        Ok(())
    }
}
