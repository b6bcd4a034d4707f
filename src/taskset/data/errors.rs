//! Messages that several formats share.

use std::io;

use encoding_rs::UTF_8;

use crate::input::text::Malformed;
use crate::types::json::MAX_VALUES;

/// The flag for `data.encoding`.
pub const SET_ENCODING: &str = "--env.taskset.data.encoding";

/// What to say after the file and line at which reading failed.
pub fn read_failure(error: &io::Error) -> String {
    match Malformed::of(error) {
        None => error.to_string(),
        Some(malformed) if malformed.encoding == UTF_8 && malformed.is_stray => {
            "this line is not UTF-8, though the file before it is, so setting `data.encoding` would \
             garble the rest; type the line's odd character again"
                .to_owned()
        }
        Some(malformed) if malformed.encoding == UTF_8 => format!(
            "this line is not UTF-8; save the file as UTF-8, or if all of it has another encoding, \
             name that with `data.encoding`, as in {SET_ENCODING} windows-1252"
        ),
        Some(malformed) => format!(
            "this line is not {}, the encoding that the file's byte-order mark or else \
             `data.encoding` names; save the file as UTF-8, or correct {SET_ENCODING}",
            malformed.encoding.name()
        ),
    }
}

pub fn too_many_values() -> String {
    format!("the row has over {MAX_VALUES} values; drop its longest lists, or split it")
}
