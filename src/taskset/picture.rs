//! Pictures for prompts. A file is inlined, so that the stored task no longer needs it.

use std::fmt::Display;
use std::io::Read;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::columns::quoted;
use crate::config::Invalid;

const MAX_PICTURE_BYTES: u64 = 64 << 20;
const EXTENSIONS: [&str; 11] =
    ["png", "jpg", "jpeg", "gif", "webp", "bmp", "tif", "tiff", "svg", "heic", "avif"];

/// Where a relative path is looked for, in this order.
pub struct Folders<'a> {
    pub data: Option<&'a Path>,
    pub taskset: &'a Path,
}

/// Whether `value` means a picture rather than a container image.
pub fn is_picture(value: &Value) -> bool {
    match value {
        Value::String(text) => {
            let extension = text.trim().rsplit_once('.').map(|(_, it)| it.to_lowercase());
            is_url(text) || extension.is_some_and(|it| EXTENSIONS.contains(&it.as_str()))
        }
        Value::Array(items) => items.iter().any(is_picture),
        other => other.is_object(),
    }
}

/// The URL of a picture given as a URL, a path, `{url}` or Hugging Face's `{bytes, path}`.
pub fn url(picture: &Value, folders: &Folders<'_>) -> Result<String, Invalid> {
    if let Some(encoded) = picture["bytes"].as_str() {
        let bytes = BASE64_STANDARD.decode(encoded);
        let bytes = bytes.map_err(|_| Invalid::new("the picture's `bytes` are not base64"))?;
        return inline(&bytes, "in this row");
    }
    let named = [picture, &picture["url"], &picture["path"]].into_iter().find_map(Value::as_str);
    let Some(name) = named.map(str::trim) else {
        let found = quoted(&picture.to_string());
        return Err(Invalid::new(format!(
            "a picture is a URL, a path or `{{bytes, path}}`, not {found}"
        )));
    };
    if is_url(name) {
        return Ok(name.to_owned());
    }
    let paths = folders.data.into_iter().chain([folders.taskset]).map(|folder| folder.join(name));
    let Some(path) = paths.into_iter().find(|path| path.is_file()) else {
        return Err(Invalid::new(format!(
            "the picture {} is neither beside the data file nor in {}",
            quoted(name),
            folders.taskset.display()
        )));
    };
    let mut bytes = Vec::new();
    std::fs::File::open(&path)
        .and_then(|file| file.take(MAX_PICTURE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| {
            Invalid::new(format!("cannot read the picture {}: {error}", path.display()))
        })?;
    inline(&bytes, path.display())
}

fn is_url(text: &str) -> bool {
    let starts = |scheme: &&str| {
        text.trim_start().get(..scheme.len()).is_some_and(|it| it.eq_ignore_ascii_case(scheme))
    };
    ["http://", "https://", "data:"].iter().any(starts)
}

/// A `data:` URL. The type is taken from the content, not the name, so that someone else's taskset
/// cannot send a private file to a model by calling it a picture.
fn inline(bytes: &[u8], which: impl Display) -> Result<String, Invalid> {
    let refuse = |problem: &str| Err(Invalid::new(format!("the picture {which} {problem}")));
    if bytes.len() as u64 > MAX_PICTURE_BYTES {
        return refuse(&format!("is larger than {} MiB", MAX_PICTURE_BYTES >> 20));
    }
    let kind = match bytes {
        [0x89, b'P', b'N', b'G', ..] => "png",
        [0xff, 0xd8, 0xff, ..] => "jpeg",
        [b'G', b'I', b'F', b'8', ..] => "gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "webp",
        _ => return refuse("is not PNG, JPEG, GIF or WebP; convert it to one of those"),
    };
    Ok(format!("data:image/{kind};base64,{}", BASE64_STANDARD.encode(bytes)))
}
