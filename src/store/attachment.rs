//! Keeps each picture once, however many tasks and messages show it.
//!
//! In stored JSON, a string that is a `data:` URL is replaced by `attachment:DIGEST`.

use std::borrow::Cow;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use regex::{Captures, Regex};
use rusqlite::OptionalExtension;

use super::write::batch::{Batch, Table};
use super::{Reader, StoreError};
use crate::types::{Digest, RunId, pattern};

static DATA_URL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#""data:([a-z]+/[a-z0-9.+-]+);base64,([A-Za-z0-9+/=]+)""#));
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| pattern(r#""attachment:([0-9a-f]{32})""#));

const ATTACHMENT: Table<3> =
    Table::new("INSERT OR IGNORE INTO attachment (digest, media_type, bytes)");
const USE: Table<2> = Table::new("INSERT OR IGNORE INTO attachment_use (run, digest)");

/// How to load the pictures that were given as `data:` URLs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Images {
    /// As they were given.
    Inline,
    /// As `attachment:DIGEST`, for [`Reader::attachment`].
    Linked,
}

impl Batch<'_> {
    /// Moves the `data:` URLs of `json` into attachments.
    pub(super) fn detach(&mut self, run: RunId, json: String) -> String {
        if !json.contains("\"data:") {
            return json;
        }
        let detach = |url: &Captures<'_>| match STANDARD.decode(&url[2]) {
            Ok(bytes) => {
                let digest = Digest::of_fields([url[1].as_bytes(), &bytes]).to_string();
                self.insert(&ATTACHMENT, [digest.as_str().into(), url[1].into(), bytes.into()]);
                self.insert(&USE, [run.into(), digest.as_str().into()]);
                format!("\"attachment:{digest}\"")
            }
            Err(_) => url[0].to_owned(),
        };
        DATA_URL.replace_all(&json, detach).into_owned()
    }
}

impl Reader {
    /// An attachment's media type and bytes.
    pub fn attachment(&self, digest: &str) -> Result<Option<(String, Vec<u8>)>, StoreError> {
        let sql = "SELECT media_type, bytes FROM attachment WHERE digest = ?";
        Ok(self.prepare(sql)?.query_row([digest], |row| row.try_into()).optional()?)
    }

    /// Puts the `data:` URLs back into `json`.
    pub(super) fn attach<'a>(&self, json: &'a str) -> Result<Cow<'a, str>, StoreError> {
        if !json.contains("\"attachment:") {
            return Ok(Cow::Borrowed(json));
        }
        let mut failure = None;
        let attach = |reference: &Captures<'_>| match self.attachment(&reference[1]) {
            Ok(Some((kind, bytes))) => format!("\"data:{kind};base64,{}\"", STANDARD.encode(bytes)),
            Ok(None) => reference[0].to_owned(),
            Err(error) => {
                failure.get_or_insert(error);
                reference[0].to_owned()
            }
        };
        let attached = REFERENCE.replace_all(json, attach);
        match failure {
            Some(error) => Err(error),
            None => Ok(attached),
        }
    }
}
