//! A report as one HTML file that loads nothing.

use askama::Template;
use jiff::Timestamp;

use super::standalone::standalone;
use super::text;
use crate::report::{Curve, Document, Example, Part, Ranking, RunPart, SuiteTable, TraceReport};
use crate::server::assets::STYLE;
use crate::server::figure::{Excerpt, Figure};
use crate::server::link::{Link, Pager};
use crate::server::pages::chart::{self, Scale};
use crate::server::pages::curves::{CurveFigures, groups_per_page};
use crate::server::pages::groups::{self, GroupTable};
use crate::server::pages::histogram::{Bar, histogram};
use crate::server::pages::labels::RunLabels;
use crate::server::pages::listing;
use crate::server::pages::scores::Scores;
use crate::server::pages::suite::SuiteFigures;
use crate::server::pages::transcript::{Transcript, TranscriptParams};
use crate::store::{Reader, StoreError};
use crate::transfer::TransferError;

const REPORT_STYLE: &str = include_str!("../../../../web/static/report.css");
/// As many as fit across a printed page.
const SUITE_COLUMNS: usize = 4;

#[derive(Template)]
#[template(path = "report.html")]
struct Frame<'d> {
    document: &'d Document,
    body: String,
}

#[derive(Template)]
#[template(path = "report/body.html")]
struct Body<'d> {
    reader: &'d Reader,
    document: &'d Document,
    /// What the viewer's templates make their links from.
    here: Link,
    written_at: Timestamp,
}

pub fn html(reader: &Reader, document: &Document) -> Result<String, TransferError> {
    let body = Body { reader, document, here: Link::to("/"), written_at: Timestamp::now() };
    let body = body.render().map_err(askama::Error::into_io_error)?;
    let body = standalone(reader, &document.folders.hide(&body))?;
    Ok(Frame { document, body }.render().map_err(askama::Error::into_io_error)?)
}

impl Body<'_> {
    fn bars(&self, run: &RunPart) -> Vec<Bar> {
        histogram(run.rewards.clone(), run.summary.figures.pass_threshold)
    }

    fn labels(&self, part: &RunPart) -> Result<RunLabels, StoreError> {
        RunLabels::figures(self.reader, &part.run)
    }

    fn group_table(&self, run: &RunPart) -> Option<GroupTable> {
        let table = GroupTable::new(run.by.clone()?, &self.here);
        let pager = Pager::new(&self.here, "groups", text::MAX_GROUPS, table.all.groups.len());
        Some(GroupTable { pager, ..table })
    }

    fn scale_of(&self, ranking: &Ranking) -> Scale {
        Scale::of(&Vec::from_iter(ranking.ranking.iter().map(|run| &run.reward)))
    }

    fn drawn<'c>(&self, curve: &'c Curve) -> CurveFigures<'c> {
        CurveFigures::new(curve, 0..groups_per_page(curve))
    }

    fn drawn_small<'c>(&self, curves: &'c [Curve]) -> Vec<CurveFigures<'c>> {
        curves.iter().map(|curve| CurveFigures::new(curve, 0..0)).collect()
    }

    fn matrix<'s>(&self, table: &'s SuiteTable) -> SuiteFigures<'s> {
        SuiteFigures { table, columns: SUITE_COLUMNS, is_form: false }
    }

    fn transcript<'t>(&self, trace: &'t TraceReport) -> Transcript<'t> {
        Transcript::new(trace, self.here.clone(), &TranscriptParams::default(), usize::MAX)
    }

    fn grading<'e>(&self, example: &'e Example) -> Option<Scores<'e>> {
        Some(Scores::new(&example.episode, example.episode.traces.first()?))
    }
}
