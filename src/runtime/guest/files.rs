//! Reads and writes plain files. The guest runs this inside the sandbox, where no link leads out.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::Path;

pub fn read(path: &Path, limit: usize) -> io::Result<Option<Vec<u8>>> {
    if !is_plain_file(path)? {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    File::open(path)?.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes)?;
    if bytes.len() > limit {
        return Err(too_large(limit));
    }
    Ok(Some(bytes))
}

pub fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    if !is_plain_file(path)?
        && let Some(parent) = path.parent()
    {
        fs::create_dir_all(parent)?;
    }
    fs::write(path, bytes)
}

pub fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

pub fn too_large(limit: usize) -> io::Error {
    io::Error::other(format!("it is larger than {limit} bytes"))
}

/// Whether `text` matches `pattern`, in which `*` is any text and `?` is any one byte.
pub fn matches(pattern: &[u8], text: &[u8]) -> bool {
    let (mut p, mut t, mut star) = (0, 0, None);
    while t < text.len() {
        match (pattern.get(p), star) {
            (Some(b'*'), _) => (p, star) = (p + 1, Some((p + 1, t))),
            (Some(&byte), _) if byte == b'?' || byte == text[t] => (p, t) = (p + 1, t + 1),
            (_, Some((after, from))) => (p, t, star) = (after, from + 1, Some((after, from + 1))),
            (_, None) => return false,
        }
    }
    pattern[p..].iter().all(|&byte| byte == b'*')
}

/// False if nothing is there. Anything else is refused, since opening a pipe would wait for ever.
fn is_plain_file(path: &Path) -> io::Result<bool> {
    match fs::metadata(path) {
        Ok(found) if found.is_file() => Ok(true),
        Ok(found) if found.is_dir() => Err(io::Error::other("it is a folder")),
        Ok(_) => Err(io::Error::other("it is not a regular file")),
        Err(error) if is_absent(&error) => Ok(false),
        Err(error) => Err(error),
    }
}
