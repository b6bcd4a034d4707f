//! Finds task folders, and reads what is in one.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::config::Invalid;
use crate::input::text::{LineEnds, read_file};
use crate::taskset::source::notice;
use crate::types::Digest;

/// How far below the named folder a task may lie.
const MAX_DEPTH: usize = 8;
/// For `task.toml` and `instruction.md`.
const MAX_TEXT_BYTES: u64 = 16 << 20;
/// What decides a task's results. Its solution does not.
const DECISIVE: [&str; 4] = ["task.toml", "instruction.md", "environment", "tests"];
/// What tools leave behind in a folder that nobody changed.
const LITTER: [&str; 4] = ["__pycache__", ".pytest_cache", ".DS_Store", ".ruff_cache"];

pub fn holds_tasks(root: &Path) -> bool {
    Search::new(root).any(|found| found.is_ok())
}

/// In the order of their paths.
pub fn find(root: &Path) -> Result<Vec<PathBuf>, Invalid> {
    Search::new(root).collect()
}

pub fn name(folder: &Path) -> String {
    folder.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn text(path: &Path) -> Result<String, Invalid> {
    if !path.metadata().map_err(unreadable(path))?.is_file() {
        return Err(unreadable(path)(io::Error::other("it is not a file")));
    }
    let text = read_file(path, MAX_TEXT_BYTES, LineEnds::Kept).map_err(unreadable(path))?;
    // A lone `\r` stays, since the text is part of the digest by which a run knows its tasks.
    Ok(text.replace("\r\n", "\n"))
}

/// Of the names and contents of a task's files, wherever its folder is.
pub fn digest(folder: &Path) -> Result<Digest, Invalid> {
    let mut digest = Digest::default();
    for part in DECISIVE {
        for (name, path) in files(&folder.join(part)).map_err(unreadable(folder))? {
            let content = digest_of_file(&path).map_err(unreadable(&path))?;
            let name = name.as_os_str().as_encoded_bytes();
            digest = digest.then(Digest::of_fields([part.as_bytes(), name, &content.0]));
        }
    }
    Ok(digest)
}

/// The files and links at or under `top`, in order, each as its name below `top` and its path.
/// Only `top` itself is followed if it is a link.
pub fn files(top: &Path) -> io::Result<Vec<(PathBuf, PathBuf)>> {
    let mut files = Vec::new();
    let Ok(top) = top.canonicalize() else { return Ok(files) };
    let mut waiting = vec![(PathBuf::new(), top)];
    while let Some((name, path)) = waiting.pop() {
        let kind = path.symlink_metadata()?.file_type();
        if kind.is_dir() {
            for child in children(&path)?.into_iter().rev() {
                let own = child.file_name().unwrap_or_default();
                if !LITTER.iter().any(|litter| own == *litter) {
                    waiting.push((name.join(own), child));
                }
            }
        } else if kind.is_file() || kind.is_symlink() {
            files.push((name, path));
        }
    }
    Ok(files)
}

pub fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> Invalid {
    move |error| Invalid::new(format!("cannot read {}: {error}", path.display()))
}

fn digest_of_file(path: &Path) -> io::Result<Digest> {
    if let Ok(target) = path.read_link() {
        return Ok(Digest::of(target.as_os_str().as_encoded_bytes()));
    }
    let (file, mut digest, mut chunk) = (File::open(path)?, Digest::default(), Vec::new());
    while (&file).take(1 << 20).read_to_end(&mut chunk)? > 0 {
        digest = digest.then(Digest::of(&chunk));
        chunk.clear();
    }
    Ok(digest)
}

fn children(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut children = entries.collect::<io::Result<Vec<_>>>()?;
    children.sort();
    Ok(children)
}

/// Follows links, each folder once, and looks into neither tasks nor hidden folders.
struct Search {
    waiting: Vec<(PathBuf, usize)>,
    seen: HashSet<PathBuf>,
}

impl Search {
    fn new(root: &Path) -> Self {
        Self { waiting: vec![(root.to_owned(), 0)], seen: HashSet::new() }
    }

    fn enter(&mut self, folder: &Path, depth: usize) -> io::Result<()> {
        if depth < MAX_DEPTH && self.seen.insert(folder.canonicalize()?) {
            let inside = children(folder)?.into_iter().rev();
            let inside = inside.filter(|path| path.is_dir() && !name(path).starts_with('.'));
            self.waiting.extend(inside.map(|path| (path, depth + 1)));
        }
        Ok(())
    }
}

impl Iterator for Search {
    type Item = Result<PathBuf, Invalid>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let (folder, depth) = self.waiting.pop()?;
            if folder.join("task.toml").is_file() {
                if folder.join("instruction.md").exists() {
                    return Some(Ok(folder));
                }
                notice(format!("{} has no instruction.md, and is skipped", folder.display()));
            } else if let Err(error) = self.enter(&folder, depth) {
                return Some(Err(unreadable(&folder)(error)));
            }
        }
    }
}
