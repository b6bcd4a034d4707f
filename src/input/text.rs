//! The one place where a file's bytes become text.
//!
//! The encoding is the one that a byte-order mark names, else the one that the user names, else
//! UTF-8. Nothing is guessed. `encoding_rs_io` decodes; the rest of this file refuses the bytes that
//! it would pass through or replace with U+FFFD.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read};
use std::path::Path;
use std::rc::Rc;

use encoding_rs::{Encoding, GB18030, GBK, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// In UTF-8. [`Text`] removes the first, but files that were joined can each have one.
pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

const REPLACEMENT: &[u8] = "\u{fffd}".as_bytes();
const CHUNK_BYTES: usize = 64 << 10;
const MAX_CHAR_BYTES: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum LineEnds {
    Kept,
    /// `\r\n` and `\r` become `\n`.
    Unified,
}

/// Bytes that are not text in the file's encoding.
#[derive(Debug, thiserror::Error)]
#[error("line {line} is not {}; save the file as UTF-8", .encoding.name())]
pub struct Malformed {
    pub line: u64,
    pub encoding: &'static Encoding,
}

impl Malformed {
    pub fn of(error: &io::Error) -> Option<&Self> {
        error.get_ref()?.downcast_ref()
    }
}

/// The whole text of a file of at most `max_bytes`.
pub fn read_file(path: &Path, max_bytes: u64, line_ends: LineEnds) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(max_bytes + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > max_bytes {
        return Err(io::Error::other(format!("it is over {} MiB", max_bytes >> 20)));
    }
    io::read_to_string(Text::new(Cursor::new(bytes), None, line_ends)?)
}

/// A stream of valid UTF-8.
///
/// At malformed bytes it gives all the text before them, then an error that holds [`Malformed`],
/// and can then be read on. The error's kind is `UnexpectedEof` if the text ends in the middle of a
/// character, and otherwise `InvalidData`.
pub struct Text {
    decoder: Box<dyn BufRead>,
    encoding: &'static Encoding,
    /// How many U+FFFD the file itself holds, of those not yet given. The decoder made any others.
    own_replacements: Rc<Cell<u64>>,
    line_ends: LineEnds,
    after_return: bool,
    has_ended: bool,
    buffer: Vec<u8>,
    /// `buffer[consumed..checked]` is ready to be read.
    consumed: usize,
    checked: usize,
    /// The line on which `buffer[checked..]` starts.
    line: u64,
}

impl Text {
    pub fn new(
        mut bytes: impl Read + 'static,
        encoding: Option<&'static Encoding>,
        line_ends: LineEnds,
    ) -> io::Result<Self> {
        let mut head = Vec::new();
        bytes.by_ref().take(BYTE_ORDER_MARK.len() as u64).read_to_end(&mut head)?;
        let marked = Encoding::for_bom(&head).map(|(encoding, _)| encoding);
        let encoding = marked.or(encoding).unwrap_or(UTF_8);

        let counter = ReplacementCounter::new(Cursor::new(head).chain(bytes), encoding);
        let own_replacements = Rc::clone(&counter.count);
        let decoder = DecodeReaderBytesBuilder::new()
            .encoding((encoding != UTF_8).then_some(encoding))
            .utf8_passthru(true)
            .strip_bom(true)
            .build(counter);
        Ok(Self {
            decoder: Box::new(BufReader::with_capacity(CHUNK_BYTES, decoder)),
            encoding,
            own_replacements,
            line_ends,
            after_return: false,
            has_ended: false,
            buffer: Vec::new(),
            consumed: 0,
            checked: 0,
            line: 1,
        })
    }

    /// Drops what was consumed, and appends the decoder's next chunk.
    fn read_chunk(&mut self) -> io::Result<()> {
        self.buffer.drain(..self.consumed);
        (self.consumed, self.checked) = (0, 0);
        let chunk = self.decoder.fill_buf()?;
        if self.line_ends == LineEnds::Unified && (self.after_return || chunk.contains(&b'\r')) {
            for &byte in chunk {
                match byte {
                    b'\n' if self.after_return => {}
                    b'\r' => self.buffer.push(b'\n'),
                    _ => self.buffer.push(byte),
                }
                self.after_return = byte == b'\r';
            }
        } else {
            self.buffer.extend_from_slice(chunk);
        }
        let len = chunk.len();
        self.decoder.consume(len);
        self.has_ended = len == 0;
        Ok(())
    }

    /// Moves `checked` over the valid text that comes next, or else over the malformed bytes.
    fn check(&mut self) -> io::Result<()> {
        let mut rest = &self.buffer[self.checked..];
        if self.encoding != UTF_8 {
            match rest.windows(REPLACEMENT.len()).position(|bytes| bytes == REPLACEMENT) {
                None => {}
                Some(0) if self.own_replacements.get() > 0 => {
                    self.own_replacements.update(|count| count - 1);
                    rest = REPLACEMENT;
                }
                Some(0) => return Err(self.refuse(REPLACEMENT.len(), rest == REPLACEMENT)),
                Some(at) => rest = &rest[..at],
            }
        }
        let valid = match str::from_utf8(rest) {
            Ok(_) => rest,
            Err(error) if error.valid_up_to() > 0 => &rest[..error.valid_up_to()],
            Err(error) => {
                let len = error.error_len();
                return Err(self.refuse(len.unwrap_or(rest.len()), len.is_none()));
            }
        };
        self.line += valid.iter().filter(|&&byte| byte == b'\n').count() as u64;
        self.checked += valid.len();
        Ok(())
    }

    /// Drops the next `len` bytes, and gives the error for them.
    fn refuse(&mut self, len: usize, is_cut_off: bool) -> io::Error {
        self.checked += len;
        self.consumed = self.checked;
        let kind = if is_cut_off { ErrorKind::UnexpectedEof } else { ErrorKind::InvalidData };
        io::Error::new(kind, Malformed { line: self.line, encoding: self.encoding })
    }
}

impl BufRead for Text {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.consumed == self.checked {
            let unchecked = self.buffer.len() - self.checked;
            // A chunk can end in the middle of a character.
            if unchecked < MAX_CHAR_BYTES && !self.has_ended {
                self.read_chunk()?;
            } else if unchecked > 0 {
                self.check()?;
            } else {
                break;
            }
        }
        Ok(&self.buffer[self.consumed..self.checked])
    }

    #[inline]
    fn consume(&mut self, amount: usize) {
        self.consumed += amount;
    }
}

impl Read for Text {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let amount = self.fill_buf()?.read(into)?;
        self.consume(amount);
        Ok(amount)
    }
}

/// Counts the U+FFFD in the bytes that go to the decoder, which has no strict mode and writes the
/// same character for malformed bytes.
struct ReplacementCounter<R> {
    bytes: R,
    encoding: &'static Encoding,
    count: Rc<Cell<u64>>,
    last_four: u32,
    is_at_even_offset: bool,
}

impl<R> ReplacementCounter<R> {
    fn new(bytes: R, encoding: &'static Encoding) -> Self {
        Self { bytes, encoding, count: Rc::default(), last_four: 0, is_at_even_offset: true }
    }
}

impl<R: Read> Read for ReplacementCounter<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let len = self.bytes.read(into)?;
        // UTF-8 is not transcoded, and no other encoding has the character.
        if ![UTF_16LE, UTF_16BE, GB18030, GBK].contains(&self.encoding) {
            return Ok(len);
        }
        for &byte in &into[..len] {
            self.last_four = (self.last_four << 8) | u32::from(byte);
            self.is_at_even_offset = !self.is_at_even_offset;
            let is_replacement = match self.last_four.to_be_bytes() {
                [_, _, 0xfd, 0xff] => self.encoding == UTF_16LE && self.is_at_even_offset,
                [_, _, 0xff, 0xfd] => self.encoding == UTF_16BE && self.is_at_even_offset,
                [0x84, 0x31, 0xa4, 0x37] => self.encoding == GB18030 || self.encoding == GBK,
                _ => false,
            };
            if is_replacement {
                self.count.update(|count| count + 1);
            }
        }
        Ok(len)
    }
}

#[cfg(test)]
mod tests {
    use encoding_rs::{SHIFT_JIS, WINDOWS_1252};

    use super::*;

    fn open(bytes: &[u8], encoding: Option<&'static Encoding>) -> Text {
        Text::new(Cursor::new(bytes.to_vec()), encoding, LineEnds::Unified).unwrap()
    }

    fn decode(bytes: &[u8], encoding: Option<&'static Encoding>) -> io::Result<String> {
        io::read_to_string(open(bytes, encoding))
    }

    fn utf16(text: &str) -> Vec<u8> {
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
    }

    #[test]
    fn characters_and_line_ends_survive_a_chunk_boundary() {
        for padding in (CHUNK_BYTES - 12..CHUNK_BYTES + 6).map(|len| "x".repeat(len)) {
            let saved = format!("{padding}\r\n£é\r€\r\n");
            for (bytes, encoding) in [
                (saved.clone().into_bytes(), None),
                (WINDOWS_1252.encode(&saved).0.into_owned(), Some(WINDOWS_1252)),
                (utf16(&saved), None),
            ] {
                let text = decode(&bytes, encoding).unwrap();
                assert_eq!(text.strip_prefix(&padding), Some("\n£é\n€\n"));
            }
        }
    }

    #[test]
    fn a_byte_order_mark_wins_over_the_named_encoding() {
        for bytes in ["\u{feff}é".into(), utf16("é"), vec![0xfe, 0xff, 0, 0xe9]] {
            assert_eq!(decode(&bytes, Some(WINDOWS_1252)).unwrap(), "é");
        }
    }

    #[test]
    fn malformed_bytes_are_refused_with_their_line() {
        let lone_surrogate = [utf16("\u{fffd}\r\n"), vec![0, 0xd8, b'a', 0]].concat();
        for (bytes, encoding, expected) in [
            (&b"a\r\n\rcaf\xe9\n"[..], None, "line 3 is not UTF-8"),
            (b"\xef\xbb\xbfa\n\xe9\n", Some(WINDOWS_1252), "line 2 is not UTF-8"),
            (b"a\n\x82\n", Some(SHIFT_JIS), "line 2 is not Shift_JIS"),
            (&lone_surrogate, None, "line 2 is not UTF-16LE"),
        ] {
            let error = decode(bytes, encoding).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidData, "{expected}");
            assert!(error.to_string().starts_with(expected), "{error}");
        }
    }

    #[test]
    fn a_file_may_hold_the_replacement_character() {
        let text = "a\u{fffd}\u{fffd}\n\u{fffd}";
        assert_eq!(decode(text.as_bytes(), None).unwrap(), text);
        assert_eq!(decode(&utf16(text), None).unwrap(), text);
        assert_eq!(decode(&GB18030.encode(text).0, Some(GB18030)).unwrap(), text);
    }

    #[test]
    fn reading_goes_on_after_an_error_and_a_cut_off_character_is_told_apart() {
        let (mut text, mut read) = (open(b"a\xffb\n\xe2\x82", None), Vec::new());
        assert_eq!(text.read_to_end(&mut read).unwrap_err().kind(), ErrorKind::InvalidData);
        assert_eq!(text.read_to_end(&mut read).unwrap_err().kind(), ErrorKind::UnexpectedEof);
        assert_eq!((text.read_to_end(&mut read).unwrap(), &read[..]), (0, &b"ab\n"[..]));

        let half = [utf16("a"), vec![b'b']].concat();
        assert_eq!(decode(&half, None).unwrap_err().kind(), ErrorKind::UnexpectedEof);
    }
}
