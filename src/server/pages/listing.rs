//! The filtered and sorted list of a run's episodes, which the run's page shows and an episode's
//! page moves through.

use std::sync::Arc;

use serde::Deserialize;

use crate::report;
use crate::server::app::Snapshot;
use crate::server::link::Link;
use crate::server::problem::Problem;
use crate::store::Run;
use crate::store::browse::{EpisodeFilter, EpisodeOrder, EpisodeRow};

pub const PAGE_SIZE: usize = 50;
/// The parameters that choose the list. Links between the two pages carry them.
pub const PARAMETERS: [&str; 7] = ["outcome", "q", "task", "error", "stop", "sort", "scoring"];

#[derive(Deserialize)]
struct Sorting {
    #[serde(default)]
    sort: EpisodeOrder,
}

pub fn of(snapshot: Snapshot<'_>, run: &Run, here: &Link) -> Result<Arc<Vec<EpisodeRow>>, Problem> {
    let (filter, Sorting { sort }): (EpisodeFilter, _) = (here.parse()?, here.parse()?);
    let reader = snapshot.reader;
    let list = || reader.list_episodes(run, report::pass_threshold(reader, run)?, &filter, sort);
    Ok(snapshot.cached(&[run], (&filter, sort), list)?)
}
