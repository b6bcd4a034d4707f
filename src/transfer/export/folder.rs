//! Views as Parquet in Hive's layout: `VIEW/run=NAME/part-0.parquet`.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::target::{STAGING_PREFIX, unwritable, write_failed};
use super::{Format, write};
use crate::config::Invalid;
use crate::store::query::{Selection, Session};
use crate::transfer::error::Result;

const FILE: &str = "part-0.parquet";
const MAX_NAME_BYTES: usize = 255;
/// Names that some reader takes for a missing value.
const NULL_NAMES: [&str; 2] = ["null", "__HIVE_DEFAULT_PARTITION__"];

/// Writes a file for each view and run, even an empty one, and returns the rows of each selection.
/// Nothing is put in place until all are written. The partitions of other runs stay as they are.
pub fn write_folder(
    session: &Session,
    selections: &[Selection<'_>],
    folder: &Path,
) -> Result<Vec<u64>> {
    let unwritable = |error| unwritable(folder, error);
    if folder.exists() && !folder.is_dir() {
        return Err(unwritable(io::ErrorKind::NotADirectory.into()).into());
    }
    let absolute = std::path::absolute(folder).map_err(unwritable)?;
    // Renaming works only within one filesystem.
    let nearest = absolute.ancestors().find(|path| path.is_dir()).unwrap_or(&absolute);
    let staging = tempfile::Builder::new().prefix(STAGING_PREFIX).tempdir_in(nearest);
    let staging = staging.map_err(unwritable)?;
    let staged = staging.path().join("views");

    let (mut counts, mut partitions) = (Vec::new(), Vec::new());
    for &selection in selections {
        let mut rows = 0;
        for run in selection.runs {
            let partition = Path::new(selection.view.name).join(partition_name(run)?);
            let runs = std::slice::from_ref(run);
            // Spark objects to a column that is both in the file and in its path.
            let query = session.select(Selection { runs, ..selection }, |name| name != "run")?;
            fs::create_dir_all(staged.join(&partition)).map_err(unwritable)?;
            let file = File::create_new(staged.join(&partition).join(FILE)).map_err(unwritable)?;
            rows += write(query, Format::Parquet, &file)?.rows;
            file.sync_all()?;
            partitions.push(partition);
        }
        counts.push(rows);
    }
    publish(&staged, &absolute, &partitions).map_err(|error| write_failed(folder, error))?;
    Ok(counts)
}

fn publish(staged: &Path, folder: &Path, partitions: &[PathBuf]) -> io::Result<()> {
    if !folder.exists() {
        fs::create_dir_all(folder.parent().unwrap_or(folder))?;
        return fs::rename(staged, folder);
    }
    for partition in partitions {
        fs::create_dir_all(folder.join(partition))?;
        fs::rename(staged.join(partition).join(FILE), folder.join(partition).join(FILE))?;
    }
    Ok(())
}

/// Only ASCII is escaped, because Spark decodes each `%XX` as a character and others as a byte.
fn partition_name(run: &str) -> Result<String, Invalid> {
    let looks_null = NULL_NAMES.iter().any(|name| name.eq_ignore_ascii_case(run));
    let mut name = String::from("run=");
    for (at, c) in run.char_indices() {
        let is_safe = !c.is_ascii() || c.is_ascii_alphanumeric() || "-_.".contains(c);
        if is_safe && !(looks_null && at == 0) {
            name.push(c);
        } else {
            name += &format!("%{:02X}", u32::from(c));
        }
    }
    if name.len() > MAX_NAME_BYTES {
        let advice = "shorten it with `rollbook rename`";
        return Err(Invalid::new(format!("the name `{run}` is too long for a folder; {advice}")));
    }
    Ok(name)
}
