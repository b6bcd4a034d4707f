//! Reads the labels in a sheet, in any format that a taskset's data can have.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::path::Path;

use indexmap::{IndexMap, IndexSet};

use super::{cells, columns};
use crate::config::Invalid;
use crate::report;
use crate::review::Scales;
use crate::review::labelling::{checked_note, repeats};
use crate::store::labels::NewLabel;
use crate::store::{Reader, Run, StoreError};
use crate::taskset::columns::{fold, listed, quoted};
use crate::taskset::prompt;
use crate::taskset::source::{Location, Row, Source};
use crate::transfer::import::{FlatRows, cell};
use crate::types::{EpisodeId, Object, RunId};

#[derive(Default)]
pub struct FilledSheet {
    /// Those of episodes that were drawn are sampled, but for the runs in `chosen_from`.
    pub labels: Vec<NewLabel>,
    pub runs: Vec<Run>,
    /// The runs of which it lists episodes that a person chose.
    pub chosen_from: HashSet<RunId>,
    pub rows_without_label: u64,
    /// The columns that the user added and wrote in, and that no score is named for.
    pub other_columns: IndexSet<String>,
    /// Whether some row has a note but no label to keep it with.
    pub has_loose_note: bool,
}

/// The first problem refuses the whole sheet. `data` has keys of a taskset's `[data]`.
pub fn read(reader: &Reader, path: &Path, data: &Object) -> Result<FilledSheet, StoreError> {
    let mut reading = Reading {
        reader,
        runs: HashMap::new(),
        labels: IndexMap::new(),
        sheet: FilledSheet::default(),
    };
    for row in FlatRows::open(path, data)?.rows()? {
        reading.add(&row?)?;
    }
    let chosen = reading.runs.iter().filter(|(_, known)| known.is_chosen());
    let chosen_from: HashSet<_> = chosen.map(|(&run, _)| run).collect();
    let mut labels: Vec<_> = reading.labels.into_values().map(|(label, _)| label).collect();
    for label in &mut labels {
        label.sampled &= !chosen_from.contains(&label.run);
    }
    Ok(FilledSheet { labels, chosen_from, ..reading.sheet })
}

/// Refuses unless all that a person wrote at `path` is stored. `read_it` is the command for that.
pub fn check_replaceable(reader: &Reader, path: &Path, read_it: &str) -> Result<(), StoreError> {
    if !path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0) {
        return Ok(());
    }
    let refusal = |problem: &str| Err(Invalid::new(format!("{} {problem}", path.display())).into());
    let sheet = match read(reader, path, &Object::new()) {
        Err(StoreError::Invalid(why)) => {
            return refusal(&format!("exists, and may hold work; write to another file ({why})"));
        }
        sheet => sheet?,
    };
    for new in &sheet.labels {
        if !reader.labels_of(new.run, &new.episode_id)?.iter().any(|old| repeats(new, old)) {
            return refusal(&format!(
                "holds labels that have not been read; run `{read_it}`, or write to another file"
            ));
        }
    }
    if sheet.has_loose_note || !sheet.other_columns.is_empty() {
        return refusal(
            "holds notes or columns that are stored nowhere else; write to another file",
        );
    }
    Ok(())
}

struct Reading<'r> {
    reader: &'r Reader,
    runs: HashMap<RunId, RunColumns>,
    labels: IndexMap<(EpisodeId, String), (NewLabel, Location)>,
    sheet: FilledSheet,
}

/// What the columns of a sheet mean for one run, and which of its episodes the sheet lists.
struct RunColumns {
    scales: Scales,
    draws: HashMap<EpisodeId, u32>,
    note: String,
    /// Those that `review` fills.
    given: Vec<String>,
    place: String,
    has_places: bool,
    listed: HashSet<EpisodeId>,
}

impl RunColumns {
    fn of(reader: &Reader, run: &Run) -> Result<Self, StoreError> {
        let scales = Scales::of(reader, run)?;
        let title = |column: &str| columns::title(column, &scales);
        let (note, mut given) = (title(columns::NOTE), Vec::from(columns::TEXTS.map(title)));
        let (place, draws) = (title(columns::PLACE), reader.draws(run.id)?);
        given.extend([place.clone(), columns::EPISODE_ID.to_owned()]);
        Ok(Self { scales, draws, note, given, place, has_places: false, listed: HashSet::new() })
    }

    /// A list of one's own, such as of the failures, holds some drawn episodes by chance. Those are no
    /// random sample, unless they are all of it down to some place.
    fn is_chosen(&self) -> bool {
        let places = || self.listed.iter().filter_map(|id| self.draws.get(id));
        let drawn = places().count();
        let has_gaps = places().any(|&place| place as usize > drawn);
        !self.has_places && drawn < self.listed.len() && has_gaps
    }
}

impl Reading<'_> {
    fn add(&mut self, Row { location, columns: row }: &Row) -> Result<(), StoreError> {
        let cell_under =
            |title: &str| row.iter().find(|(name, _)| fold(name) == title).map(|it| it.1);
        let Some(id) = cell_under(columns::EPISODE_ID).map(cell::label) else {
            let problem = format!("there is no column `episode_id`, only {}", listed(row.keys()));
            return Err(location.invalid(problem).into());
        };
        let (run, episode_id) = self.episode(cells::id_in(&id), location)?;
        let known = match self.runs.entry(run) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let run = self.reader.run_by_id(run)?;
                let known = RunColumns::of(self.reader, &run)?;
                self.sheet.runs.push(run);
                unknown.insert(known)
            }
        };
        known.has_places |= cell_under(&known.place).is_some();
        known.listed.insert(episode_id.clone());
        // A cell can have many lines, so the line of the file says little in a spreadsheet.
        let invalid = |column: &str, problem: &dyn Display| {
            location.invalid(format!("column `{column}` of episode {id}: {problem}"))
        };
        let note = cell_under(&known.note).map(prompt::text);
        let note = checked_note(note.as_deref().unwrap_or_default());
        let note = note.map_err(|problem| invalid(&known.note, &problem))?;

        let (mut has_column, mut has_label, mut unknown) = (false, false, None);
        for (column, written) in row {
            let Some(scale) = known.scales.find(column) else {
                if !known.given.contains(&fold(column)) && known.note != fold(column) {
                    unknown = Some(column);
                    if !prompt::is_blank(written) {
                        self.sheet.other_columns.insert(column.clone());
                    }
                }
                continue;
            };
            has_column = true;
            let rating = scale.parse(written).map_err(|problem| invalid(column, &problem))?;
            if rating.is_empty() {
                continue;
            }
            has_label = true;
            let (name, sampled) = (scale.name.clone(), known.draws.contains_key(&episode_id));
            let key = (episode_id.clone(), name.clone());
            if let Some((_, there)) = self.labels.get(&key).filter(|(it, _)| it.rating != rating) {
                let problem = format!("{there} gives it another label; keep one of the two");
                return Err(invalid(column, &problem).into());
            }
            let (episode_id, note) = (episode_id.clone(), note.clone());
            let label = NewLabel { run, episode_id, name, rating, note, sampled };
            self.labels.entry(key).or_insert((label, location.clone()));
        }
        // A row of JSON may leave out what it has no label for.
        if !has_column && self.labels.is_empty() && self.sheet.rows_without_label == 0 {
            let advice = known.scales.advice(unknown.map_or("", String::as_str));
            let problem = format!("no column is named for a score of the episode's run; {advice}");
            return Err(location.invalid(problem).into());
        }
        self.sheet.rows_without_label += u64::from(!has_label);
        self.sheet.has_loose_note |= !has_label && note.is_some();
        Ok(())
    }

    /// Only a whole id will do: what a spreadsheet left of one could be the start of another.
    fn episode(&self, id: &str, location: &Location) -> Result<(RunId, EpisodeId), StoreError> {
        let problem = match report::find_episode(self.reader, id, None) {
            Ok(Some(found)) if found.id.as_str() == id => return Ok((found.run, found.id)),
            Ok(_) | Err(StoreError::Invalid(_)) if id.is_empty() => {
                "the row has no `episode_id`; put it back, or remove the row".to_owned()
            }
            Ok(_) | Err(StoreError::Invalid(_)) => format!(
                "column `episode_id`: this database has no episode {}; put back its whole id, or \
                 name the sheet's database with --db",
                quoted(id)
            ),
            Err(error) => return Err(error),
        };
        Err(location.invalid(problem).into())
    }
}
