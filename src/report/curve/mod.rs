//! The reward over a training's steps, overall and by a field of the tasks, and where it fell.

mod regression;
mod rewards;
mod series;
mod training;

use serde::Serialize;
use serde_json::Value;

pub use self::regression::Regression;
use self::regression::{adjust, candidates, regressions};
use self::rewards::{Table, estimate};
pub use self::series::{Series, all_series, series};
pub use self::training::{JoinedBy, Selection};
use super::fields::TaskGroups;
use super::graders::scoring_difference;
use super::grouping::{MAX_GROUPS, useful_groupings};
use crate::config::Invalid;
use crate::stats::Estimate;
use crate::store::{Reader, Run, StoreError};

/// Each field that is tested makes a regression in another harder to see.
const FIELDS_TESTED: usize = 4;

#[derive(Debug, Clone, Serialize)]
pub struct Curve {
    #[serde(flatten)]
    pub series: Series,
    /// The key by which the steps' graders differ though their settings do not, as with a judge that
    /// is the model under test.
    pub scored_differently: Option<String>,
    /// For each step, whether some of its episodes have not ended.
    pub unfinished: Vec<bool>,
    /// For each step, the episodes that ended with no reward, and its mean if those had failed.
    pub unscored: Vec<u64>,
    pub means_unscored_as_failed: Vec<Option<f64>>,
    pub overall: Line,
    /// The fields that were tested. The first is the one asked for, else the one with the clearest
    /// regression.
    pub by: Vec<FieldLines>,
}

#[derive(Debug, Clone, Serialize)]
pub struct FieldLines {
    pub column: String,
    /// In order of value.
    pub groups: Vec<GroupLine>,
}

#[derive(Debug, Clone, Serialize)]
pub struct GroupLine {
    /// `None` for the tasks that lack the field.
    pub value: Option<Value>,
    #[serde(flatten)]
    pub line: Line,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Line {
    /// One for each of the series' steps.
    pub points: Vec<Estimate>,
    /// In order of step.
    pub regressions: Vec<Regression>,
}

/// A field, and one of its values.
pub type FieldValue<'c> = (&'c str, Option<&'c Value>);

/// Tests the fields that make useful groups, and `by`. All the tests share one Holm's adjustment.
pub fn curve(reader: &Reader, series: &Series, by: Option<&str>) -> Result<Curve, StoreError> {
    let table = Table::read(reader, &series.runs)?;
    let groupings = groupings(reader, &table.with_new_tasks, by)?;
    let by_group: Vec<_> = groupings.iter().flat_map(|grouping| table.split(grouping)).collect();
    let all: Vec<_> = [&table.steps].into_iter().chain(&by_group).collect();
    let mut tested: Vec<_> = all.iter().map(|steps| candidates(steps)).collect();
    adjust(&mut tested);

    let mut lines = all.into_iter().zip(tested).map(|(steps, tests)| Line {
        points: steps.iter().map(|step| estimate(&step.tasks)).collect(),
        regressions: regressions(tests, steps, series),
    });
    let overall = lines.next().unwrap_or_default();
    let mut fields = Vec::new();
    for TaskGroups { field, groups } in groupings {
        let named = groups.into_iter().zip(&mut lines);
        let groups = named.map(|(group, line)| GroupLine { value: group.value, line }).collect();
        fields.push(FieldLines { column: field, groups });
    }
    let rank =
        |field: &FieldLines| if by == Some(field.column.as_str()) { -1.0 } else { field.least_p() };
    fields.sort_by(|a, b| rank(a).total_cmp(&rank(b)));
    Ok(Curve {
        series: series.clone(),
        scored_differently: scoring_difference(reader, &series.runs)?,
        unfinished: table.steps.iter().map(|step| step.is_unfinished).collect(),
        unscored: table.unscored,
        means_unscored_as_failed: table.means_as_failed,
        overall,
        by: fields,
    })
}

fn groupings(
    reader: &Reader,
    runs: &[&Run],
    by: Option<&str>,
) -> Result<Vec<TaskGroups>, StoreError> {
    let mut all = useful_groupings(reader, runs, FIELDS_TESTED)?;
    if let Some(by) = by.filter(|by| all.iter().all(|grouping| grouping.field != *by)) {
        let grouping = match TaskGroups::across(reader, runs, by)? {
            Some(grouping) => grouping,
            None => TaskGroups::of(reader, runs[0], by)?,
        };
        if grouping.groups.len() > MAX_GROUPS {
            let problem = format!("`{by}` has over {MAX_GROUPS} values; choose another field");
            return Err(Invalid::new(problem).into());
        }
        all.push(grouping);
    }
    Ok(all)
}

impl Curve {
    /// The place of the step whose point owes the most to leaving out episodes without a reward.
    pub fn most_flattered(&self) -> Option<usize> {
        let gain =
            |at: usize| Some(self.overall.points[at].mean? - self.means_unscored_as_failed[at]?);
        let places = (0..self.unscored.len()).filter(|&at| self.unscored[at] > 0);
        places.max_by(|&a, &b| gain(a).unwrap_or(0.0).total_cmp(&gain(b).unwrap_or(0.0)))
    }

    /// The overall ones, and then those of the first field's groups, the clearest first.
    pub fn regressions(&self) -> Vec<(Option<FieldValue<'_>>, &Regression)> {
        let mut all = Vec::from_iter(self.overall.regressions.iter().map(|fall| (None, fall)));
        for (group, line) in self.groups() {
            all.extend(line.regressions.iter().map(|fall| (Some(group), fall)));
        }
        all
    }

    /// Those of the first field: any that regressed, the clearest first, and then the others in order.
    pub fn groups(&self) -> Vec<(FieldValue<'_>, &Line)> {
        let Some(FieldLines { column, groups }) = self.by.first() else { return Vec::new() };
        let named = groups.iter().map(|it| ((column.as_str(), it.value.as_ref()), &it.line));
        let mut all = Vec::from_iter(named);
        all.sort_by(|a, b| a.1.least_p().total_cmp(&b.1.least_p()));
        all
    }
}

impl Line {
    fn least_p(&self) -> f64 {
        self.regressions.iter().map(|regression| regression.p_holm).fold(1.0, f64::min)
    }
}

impl FieldLines {
    pub fn regressed(&self) -> usize {
        self.groups.iter().filter(|group| !group.line.regressions.is_empty()).count()
    }

    fn least_p(&self) -> f64 {
        self.groups.iter().map(|group| group.line.least_p()).fold(1.0, f64::min)
    }
}
