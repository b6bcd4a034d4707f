//! Keeps the files that a task declares, and `/logs/artifacts`, after the runtime is gone.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;

use crate::config::Invalid;
use crate::runtime::{Runtime, Workspace};
use crate::types::{Boundary, Failure, Task, Trace};

/// For all of an agent run's artifacts together.
const MAX_BYTES: usize = 32 << 20;
/// Kept if it exists, without being declared.
const CONVENTIONAL: &str = "/logs/artifacts";
const URL_PREFIX: &str = "data:application/x-tar;base64,";
/// An archive of one empty folder is no longer than this.
const EMPTY_ARCHIVE_BYTES: usize = 3 * 512;

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Artifact {
    Path(String),
    Filtered {
        source: String,
        #[serde(default)]
        exclude: Vec<String>,
    },
}

pub fn declared(task: &Task) -> Result<Vec<Artifact>, Invalid> {
    let Some(list) = task.fields.get("artifacts") else { return Ok(Vec::new()) };
    Vec::deserialize(list).map_err(|_| {
        Invalid::new("`artifacts` must list paths, or tables of `source` and `exclude`")
    })
}

pub async fn collect(
    task: &Task,
    workspace: &Workspace,
) -> Result<BTreeMap<String, String>, Failure> {
    let declared = declared(task).map_err(|problem| Failure::new(Boundary::Task, problem))?;
    let mut kept = BTreeMap::new();
    if declared.is_empty() && workspace.boot_time().is_none() {
        return Ok(kept);
    }
    let (runtime, mut room) = (workspace.runtime().await?, MAX_BYTES);
    for artifact in declared {
        let (path, exclude) = match artifact {
            Artifact::Path(path) => (path, Vec::new()),
            Artifact::Filtered { source, exclude } => (source, exclude),
        };
        // In full, so that even `.` is archived under a name.
        let place = Path::new(runtime.workdir()).join(&path);
        let archive = runtime.archive(&place.to_string_lossy(), &exclude, room).await?;
        let archive = archive.ok_or_else(|| {
            Failure::new(Boundary::Task, format!("the artifact {path} is missing"))
        })?;
        room = room.saturating_sub(archive.len());
        kept.insert(path, to_url(&archive));
    }
    let overlaps = |path: &String| CONVENTIONAL.starts_with(path) || path.starts_with(CONVENTIONAL);
    if runtime.is_isolated() && !kept.keys().any(overlaps) {
        let archive = runtime.archive(CONVENTIONAL, &[], room).await?;
        if let Some(archive) = archive
            && archive.len() > EMPTY_ARCHIVE_BYTES
        {
            kept.insert(CONVENTIONAL.to_owned(), to_url(&archive));
        }
    }
    Ok(kept)
}

/// Puts a trace's artifacts at the paths that they came from.
pub async fn restore(trace: &Trace, runtime: &dyn Runtime) -> Result<(), Failure> {
    for (path, url) in &trace.artifacts {
        let failure = |why| Failure::new(Boundary::Task, format!("the artifact {path} {why}"));
        let path = Path::new(path);
        let is_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !runtime.is_isolated() && !path.components().all(is_inside) {
            return Err(failure("is outside the workdir, where `subprocess` restores nothing"));
        }
        let archive = url.strip_prefix(URL_PREFIX).and_then(|data| STANDARD.decode(data).ok());
        let place = Path::new(runtime.workdir()).join(path);
        let folder = place.parent().unwrap_or(&place);
        let archive = archive.ok_or_else(|| failure("is not an archive"))?;
        runtime.extract(&folder.to_string_lossy(), &archive).await?;
    }
    Ok(())
}

fn to_url(archive: &[u8]) -> String {
    format!("{URL_PREFIX}{}", STANDARD.encode(archive))
}
