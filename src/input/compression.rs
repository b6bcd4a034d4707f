//! gzip and zstd files, recognised by their first bytes and not by their names.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::Path;

/// The bytes of a file, decompressed if it is compressed.
pub fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    let mut file = File::open(path)?;
    Ok(decompressed(&mut file)?.unwrap_or_else(|| Box::new(file)))
}

/// The contents, if `file` is compressed. If not, it is left at its start.
pub fn decompressed(file: &mut File) -> io::Result<Option<Box<dyn Read>>> {
    let head = head(file)?;
    file.rewind()?;
    let compressed = || file.try_clone().map(BufReader::new);
    Ok(match head.as_slice() {
        [0x1f, 0x8b, ..] => Some(Box::new(flate2::bufread::MultiGzDecoder::new(compressed()?))),
        // The second is the skippable frame that parallel compressors put first.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Some(Box::new(zstd::Decoder::with_buffer(compressed()?)?))
        }
        _ => None,
    })
}

/// Reads enough of the start of a file to recognise its format.
pub fn head(bytes: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    bytes.take(32).read_to_end(&mut head)?;
    Ok(head)
}
