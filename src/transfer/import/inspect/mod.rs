//! Inspect's logs: one JSON object, or a ZIP archive with a member for each sample.

mod calls;
mod header;
mod message;
mod sample;
mod score;

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read};
use std::path::Path;

use zip::ZipArchive;

use self::header::Header;
pub use self::header::is_spec;
use super::feed::Feed;
use super::file::{LenientText, MAX_RECORD_BYTES, SkippedBytes, json_scanner, too_large};
use crate::input::json::Scanner;
use crate::transfer::python;

/// A log has the first once its run has ended, and the second from the start.
const HEADERS: [&str; 2] = ["header.json", "_journal/start.json"];

type Archive = ZipArchive<BufReader<File>>;

pub fn is_zipped_log(path: &Path) -> bool {
    open_archive(path).is_ok_and(|archive| header_index(&archive).is_some())
}

/// Where a name repeats, because its sample was run again, the archive gives the last entry.
pub fn read_zip(path: &Path, feed: &mut Feed) -> io::Result<()> {
    let mut archive = open_archive(path)?;
    let header = header_index(&archive)
        .ok_or_else(|| io::Error::other("it has no header.json; is it an Inspect log?"))?;
    let header = Header::parse(&member(&mut archive, header)?)?;
    feed.begin(header.outline())?;
    for index in 0..archive.len() {
        let Some(name) = archive.name_for_index(index).transpose()?.map(String::from) else {
            continue;
        };
        if !name.starts_with("samples/") {
            continue;
        } else if name.ends_with("/sample.json") {
            return Err(io::Error::other(
                "its samples are in Inspect's chunked form, which rollbook cannot read; import \
                 the log that it was converted from",
            ));
        } else if name.rsplit('/').next().is_some_and(|file| file.contains("_epoch_")) {
            let place = format_args!(", member {name}");
            match member(&mut archive, index) {
                Ok(json) => push_sample(&json, &header, place, feed)?,
                Err(error) => feed.reject(place, error),
            }
        }
    }
    Ok(())
}

pub fn read_json(path: &Path, feed: &mut Feed) -> io::Result<()> {
    // The header gets a pass of its own, as nothing says that it comes first.
    let header = json_header(json_scanner(LenientText::open(path)?))?;
    feed.begin(header.outline())?;
    let mut scanner = json_scanner(LenientText::open(path)?);
    match json_samples(&mut scanner, &header, feed) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
            let advice = "the log is cut off here; if it is still being written, import it again";
            feed.warn(format_args!(":{}", scanner.line()), advice);
            Ok(())
        }
        outcome => outcome,
    }
}

fn json_header(mut scanner: Scanner<LenientText>) -> io::Result<Header> {
    let (mut spec, mut plan) = (None, None);
    scanner.expect(b'{')?;
    while let Some(key) = scanner.key()? {
        match key.as_str() {
            "eval" => spec = Some(header_part(&mut scanner)?),
            "plan" => plan = Some(header_part(&mut scanner)?),
            "samples" if spec.is_some() => break,
            _ => scanner.skip()?,
        }
    }
    Header::of_parts(&spec.unwrap_or_default(), plan.as_deref())
}

/// It describes every sample, so malformed bytes in it spoil the whole file.
fn header_part(scanner: &mut Scanner<LenientText>) -> io::Result<Vec<u8>> {
    let line = scanner.line();
    scanner.text_mut().take_skipped();
    let json = scanner.value()?.to_vec();
    if let Some(SkippedBytes::Malformed { encoding }) = scanner.text_mut().take_skipped() {
        let problem =
            format!("the header at line {line} is not {encoding}; save the file as UTF-8");
        return Err(io::Error::new(ErrorKind::InvalidData, problem));
    }
    Ok(json)
}

fn json_samples(
    scanner: &mut Scanner<LenientText>,
    header: &Header,
    feed: &mut Feed,
) -> io::Result<()> {
    scanner.expect(b'{')?;
    while let Some(key) = scanner.key()? {
        if key == "samples" && scanner.take(b'[')? {
            while scanner.has_more(b']')? {
                let line = scanner.line();
                // Bytes before the sample are no part of it.
                scanner.text_mut().take_skipped();
                scanner.value()?;
                if let Some(SkippedBytes::Malformed { encoding }) =
                    scanner.text_mut().take_skipped()
                {
                    feed.reject(format_args!(":{line}"), format!("this sample is not {encoding}"));
                } else {
                    push_sample(scanner.scanned(), header, format_args!(":{line}"), feed)?;
                }
            }
            break;
        }
        scanner.skip()?;
    }
    Ok(())
}

fn push_sample(
    json: &[u8],
    header: &Header,
    place: impl Display,
    feed: &mut Feed,
) -> io::Result<()> {
    match sample::read(json, header) {
        Ok(entry) => feed.push(entry, json.len())?,
        Err(error) => feed.reject(place, format!("bad sample: {}", python::problem(&error))),
    }
    Ok(())
}

fn open_archive(path: &Path) -> io::Result<Archive> {
    ZipArchive::new(BufReader::new(File::open(path)?)).map_err(|error| {
        io::Error::other(format!(
            "{error}; if it is being written or copied, import it again later"
        ))
    })
}

fn header_index(archive: &Archive) -> Option<usize> {
    HEADERS.into_iter().find_map(|name| archive.index_for_name(name))
}

fn member(archive: &mut Archive, index: usize) -> io::Result<Vec<u8>> {
    let mut json = Vec::new();
    archive.by_index(index)?.take(MAX_RECORD_BYTES as u64 + 1).read_to_end(&mut json)?;
    if json.len() > MAX_RECORD_BYTES { Err(too_large()) } else { Ok(json) }
}
