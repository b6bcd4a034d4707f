//! Finds results among a folder's files, and tells their format from their contents.

use std::collections::HashSet;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufRead, Read};
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::file::{LenientText, json_scanner};
use super::inspect;
use crate::config::Invalid;

/// How deep a file can lie and be found, where a folder's own files are at 1.
const MAX_DEPTH: usize = 33;
/// How many lines may be damaged before one shows what a file is.
const LINES_TRIED: usize = 20;
/// How much of each of those lines is looked at.
const LINE_BYTES_TRIED: u64 = 256 << 10;
/// In a folder, other files are not opened.
const EXTENSIONS: [&str; 6] = ["jsonl", "ndjson", "json", "eval", "gz", "zst"];
/// An object with both keys of any pair is an episode of some version of verifiers.
const EPISODE_KEYS: [[&str; 2]; 4] =
    [["traces", "env"], ["traces", "ok"], ["nodes", "task"], ["example_id", "completion"]];

const EXPECTED: &str = "verifiers' traces.jsonl or results.jsonl (one episode a line), or an \
                        Inspect log (.eval or .json)";

#[derive(Debug)]
pub struct SourceFile {
    path: PathBuf,
    pub(super) format: FileFormat,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum FileFormat {
    /// The JSON lines of any version.
    Verifiers,
    InspectJson,
    InspectZip,
}

impl SourceFile {
    pub fn path(&self) -> &Path {
        &self.path
    }
}

/// The file at `path`, or those under it in the order of their names. There is at least one.
pub fn find(path: &Path) -> Result<Vec<SourceFile>, Invalid> {
    let (mut sources, shown) = (Vec::new(), path.display());
    let metadata = fs::metadata(path).map_err(|error| unreadable(path, error))?;
    let problem = if metadata.is_dir() {
        search(path, &mut sources)?;
        format!("there is nothing to import under {shown}; expected {EXPECTED}")
    } else if metadata.is_file() {
        sources.extend(recognise(path)?);
        format!("{shown} is not a file that rollbook can import; expected {EXPECTED}")
    } else {
        format!("{shown} is not a regular file; save what it gives, and import that")
    };
    if sources.is_empty() { Err(Invalid::new(problem)) } else { Ok(sources) }
}

/// Links to files are read. Links to folders are not followed, as they lead in circles or to a run
/// that is here too.
fn search(folder: &Path, sources: &mut Vec<SourceFile>) -> Result<(), Invalid> {
    let walk = WalkDir::new(folder).min_depth(1).max_depth(MAX_DEPTH).sort_by_file_name();
    for entry in walk.into_iter().filter_entry(|entry| !is_skipped(entry)) {
        let entry = entry.map_err(|error| {
            let path = error.path().unwrap_or(folder);
            match error.io_error() {
                Some(cause) => unreadable(path, cause),
                None => unreadable(path, &error),
            }
        })?;
        let path = entry.path();
        if path.is_file() && EXTENSIONS.iter().any(|wanted| has_extension(path, wanted)) {
            sources.extend(recognise(path)?);
        }
    }
    Ok(())
}

fn is_skipped(entry: &DirEntry) -> bool {
    let path = entry.path();
    // Inspect keeps a sharded run's parts beside the log that it merges them into.
    let is_merged = has_extension(path, "shards") && path.with_extension("eval").exists();
    is_merged || entry.file_name().as_encoded_bytes().starts_with(b".")
}

fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|found| found == wanted)
}

fn recognise(path: &Path) -> Result<Option<SourceFile>, Invalid> {
    let mut magic = Vec::new();
    File::open(path)
        .and_then(|file| file.take(2).read_to_end(&mut magic))
        .map_err(|error| unreadable(path, error))?;
    let format = if magic == b"PK" {
        // A damaged log is left to its reader, which says what is wrong with it.
        let is_log = has_extension(path, "eval");
        (is_log || inspect::is_zipped_log(path)).then_some(FileFormat::InspectZip)
    } else {
        // So is a file that verifiers has only just begun.
        let is_named = path.ends_with("traces.jsonl");
        text_format(path).ok().flatten().or(is_named.then_some(FileFormat::Verifiers))
    };
    Ok(format.map(|format| SourceFile { path: path.to_owned(), format }))
}

/// Malformed bytes are left for the file's reader to report, so they are ignored here.
fn text_format(path: &Path) -> io::Result<Option<FileFormat>> {
    if let Ok(Some(format)) = object_format(LenientText::open(path)?) {
        return Ok(Some(format));
    }
    let (mut text, mut line) = (LenientText::open(path)?, Vec::new());
    for _ in 0..LINES_TRIED {
        if !line.ends_with(b"\n") {
            text.skip_until(b'\n')?;
        }
        line.clear();
        text.by_ref().take(LINE_BYTES_TRIED).read_until(b'\n', &mut line)?;
        // A line that is indented is part of a larger value.
        if line.starts_with(b"{")
            && matches!(object_format(line.as_slice()), Ok(Some(FileFormat::Verifiers)))
        {
            return Ok(Some(FileFormat::Verifiers));
        }
    }
    Ok(None)
}

/// Reads the keys of the first object until they show what it is.
fn object_format(text: impl BufRead) -> io::Result<Option<FileFormat>> {
    let mut scanner = json_scanner(text);
    scanner.expect(b'{')?;
    let (first_line, mut seen) = (scanner.line(), HashSet::new());
    while let Some(key) = scanner.key()? {
        if key != "eval" {
            scanner.skip()?;
        } else if inspect::is_spec(scanner.value()?) {
            return Ok(Some(FileFormat::InspectJson));
        }
        if EPISODE_KEYS.as_flattened().contains(&key.as_str()) {
            seen.insert(key);
        }
        if EPISODE_KEYS.iter().any(|pair| pair.iter().all(|key| seen.contains(*key))) {
            // An episode that is spread over several lines is not in verifiers' format.
            return Ok((scanner.line() == first_line).then_some(FileFormat::Verifiers));
        }
    }
    Ok(None)
}

fn unreadable(path: &Path, error: impl Display) -> Invalid {
    Invalid::new(format!("cannot read {}: {error}", path.display()))
}
