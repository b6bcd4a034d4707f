//! Makes the viewer's markup stand without its server. This is done to the finished markup, so that
//! no link that a template gains later can be dead in a report. Everybody else's `<` has been escaped
//! by then, so each tag is one of ours.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use regex::{Captures, Regex};

use crate::server::pages::attachment::PICTURES;
use crate::store::{Reader, StoreError};
use crate::types::pattern;

/// For all the pictures of a report.
const MAX_PICTURE_BYTES: usize = 400_000;

static TAG: LazyLock<Regex> = LazyLock::new(|| pattern(r"<([a-z]+)\s[^>]*>"));
static ATTRIBUTE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\s([a-z-]+)="([^"]*)""#));

/// Links become plain text, and pictures part of the file.
pub fn standalone(reader: &Reader, markup: &str) -> Result<String, StoreError> {
    let (mut whole, mut copied, mut room) = (String::new(), 0, MAX_PICTURE_BYTES);
    for tag in TAG.captures_iter(markup) {
        let found = tag.get_match();
        whole += &markup[copied..found.start()];
        copied = found.end();
        if &tag[1] == "img" {
            whole += &picture(reader, found.as_str(), &mut room)?;
            continue;
        }
        whole += &ATTRIBUTE.replace_all(found.as_str(), |attribute: &Captures<'_>| {
            match (&tag[1], &attribute[1]) {
                // Several transcripts would repeat their ids, and nothing leads to them.
                (_, "id") | ("a", "href" | "rel" | "title" | "aria-label") => String::new(),
                // The viewer's script does this for formulas.
                (_, "data-style") => format!(r#" style="{}""#, &attribute[2]),
                _ => attribute[0].to_owned(),
            }
        });
    }
    Ok(whole + &markup[copied..])
}

fn picture(reader: &Reader, tag: &str, room: &mut usize) -> Result<String, StoreError> {
    let source = ATTRIBUTE.captures_iter(tag).find(|attribute| &attribute[1] == "src");
    let digest = source.as_ref().and_then(|source| source[2].strip_prefix("/attachments/"));
    let found = digest.map(|digest| reader.attachment(digest)).transpose()?.flatten();
    Ok(match found {
        Some((kind, bytes)) if PICTURES.contains(&&*kind) && bytes.len() <= *room => {
            *room -= bytes.len();
            let data = STANDARD.encode(bytes);
            format!(r#"<img src="data:{kind};base64,{data}" alt="A picture in this message">"#)
        }
        _ => r#"<span class="cut">A picture, left out</span>"#.to_owned(),
    })
}
