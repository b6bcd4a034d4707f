//! The one list of secrets. It belongs to the process, as its environment does, so no code that
//! learns of a secret has to find a way to hand it to the store.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, MatchKind};
use parking_lot::RwLock;
use serde_json::Value;

use super::masked::{MASK_START, Masked};
use super::recognise::{SHORTEST, in_setting, in_variable, is_distinctive};
use super::spellings::{JSON, spellings};

/// A shorter password is also a piece of other words.
const MIN_OUTSIDE_A_LOGIN: usize = 6;

/// Hooks and tools inherit the environment, so its credentials are known from the start.
static KNOWN: LazyLock<RwLock<Known>> = LazyLock::new(|| {
    let mut known = Known::default();
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    for (name, value) in variables {
        for secret in in_setting(&name, &value) {
            known.add(&name, secret);
        }
    }
    RwLock::new(known)
});

#[derive(Default)]
struct Known {
    /// Compiled on first use, and again once a secret has been added.
    pattern: OnceLock<AhoCorasick>,
    /// The name that masks each spelling.
    names: HashMap<String, String>,
    /// What each name stands for. Several can stand for one secret.
    texts: HashMap<String, String>,
}

/// The name in a mask whose secret this process was not given.
#[derive(Debug, thiserror::Error)]
#[error("holds the value of `{0}`, which is never stored; set it again")]
pub struct Missing(String);

/// `name` is the variable or the config key that held it. A value that could be ordinary text is
/// not added.
pub fn add(name: &str, secret: &str) {
    KNOWN.write().add(name, secret);
}

/// Adds whatever is secret in a header or a variable that the user hands on.
pub fn add_variable(name: &str, value: &str) {
    for secret in in_variable(name, value) {
        add(name, secret);
    }
}

pub fn are_in(text: &str) -> bool {
    !KNOWN.read().ranges(text.as_bytes()).is_empty()
}

/// `text` with each secret's name in its place. JSON stays JSON.
pub fn mask(text: &str) -> Cow<'_, str> {
    if text.len() < SHORTEST {
        return Cow::Borrowed(text);
    }
    let known = KNOWN.read();
    let (mut masked, mut end) = (String::new(), 0);
    for found in known.pattern().find_iter(text.as_bytes()) {
        masked += &text[end..found.start()];
        masked += MASK_START;
        match known.names.get(&text[found.range()]) {
            Some(name) => masked.extend([name.as_str(), "]"]),
            None => masked.push('$'),
        }
        end = found.end();
    }
    if end == 0 { Cow::Borrowed(text) } else { Cow::Owned(masked + &text[end..]) }
}

/// `text` with `placeholder` for each known secret, and for each of the secrets `found` in it, which
/// may be too short to be known.
pub fn replace(text: &str, found: &[impl AsRef<str>], placeholder: &str) -> String {
    let mut text = text.to_owned();
    let ranges = KNOWN.read().ranges(text.as_bytes());
    for range in ranges.into_iter().rev() {
        text.replace_range(range, placeholder);
    }
    for secret in found.iter().map(AsRef::as_ref) {
        // In `postgres://postgres:postgres@host`, only the password goes.
        let login = format!(":{secret}@");
        text = if text.contains(&login) {
            text.replace(&login, &format!(":{placeholder}@"))
        } else if secret.len() >= MIN_OUTSIDE_A_LOGIN {
            text.replace(secret, placeholder)
        } else {
            text
        };
    }
    text
}

/// Writes stars over each secret. The length stays, so an archive can still be read.
pub fn overwrite(bytes: &mut [u8]) {
    let ranges = KNOWN.read().ranges(bytes);
    for range in ranges {
        bytes[range].fill(b'*');
    }
}

/// Undoes [`mask`] in all the text of `value`. After an error, only the missing masks are left.
pub fn reveal(value: &mut impl Masked) -> Result<(), Missing> {
    if !value.has_mask() {
        return Ok(());
    }
    let json = serde_json::to_string(value).unwrap_or_default();
    let (json, outcome) = replace_masks(&json, |name, text| {
        // That spelling was found in a column of JSON, and is escaped already.
        if name.rsplit_once('~').is_some_and(|(_, spelling)| spelling == JSON) {
            return text.to_owned();
        }
        let quoted = Value::from(text).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    });
    if let Ok(revealed) = serde_json::from_str(&json) {
        *value = revealed;
    }
    outcome
}

/// Undoes [`mask`], for the secrets that this process was given.
pub fn reveal_text(text: &str) -> String {
    replace_masks(text, |_, secret| secret.to_owned()).0
}

fn replace_masks(text: &str, write: fn(&str, &str) -> String) -> (String, Result<(), Missing>) {
    let (known, mut outcome) = (KNOWN.read(), Ok(()));
    let mut pieces = text.split(MASK_START);
    let mut revealed = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once(']').filter(|(name, _)| name.chars().all(is_name_char)) {
            Some((name, rest)) => match known.texts.get(name) {
                Some(secret) => revealed.extend([write(name, secret).as_str(), rest]),
                None => {
                    let source = name.split(['~', '+']).next().unwrap_or(name);
                    outcome = Err(Missing(source.to_owned()));
                    revealed.extend([MASK_START, piece]);
                }
            },
            None => revealed.extend([MASK_START, piece.strip_prefix('$').unwrap_or(piece)]),
        }
    }
    (revealed, outcome)
}

impl Known {
    /// Matches [`MASK_START`] and every spelling.
    fn pattern(&self) -> &AhoCorasick {
        self.pattern.get_or_init(|| {
            let texts = self.names.keys().map(String::as_str).chain([MASK_START]);
            // The longest, so that a secret is masked whole where another is its start.
            let built = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(texts);
            built.expect("secrets are far smaller than the automaton's limit")
        })
    }

    /// Where the secrets are.
    fn ranges(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        let found = self.pattern().find_iter(bytes);
        found
            .filter(|it| bytes[it.range()] != *MASK_START.as_bytes())
            .map(|it| it.range())
            .collect()
    }

    fn add(&mut self, name: &str, secret: &str) {
        // A mask in place of a number or an object would break the JSON that holds it.
        if let Ok(json) = serde_json::from_str::<Value>(secret) {
            for (field, value) in json.as_object().into_iter().flatten() {
                for secret in in_variable(field, value.as_str().unwrap_or_default()) {
                    self.add(name, secret);
                }
            }
            return;
        }
        if !is_distinctive(secret) {
            return;
        }
        let mut name = name.replace(|c| !is_name_char(c), "_");
        while let Some(other) = self.texts.get(&name) {
            if other == secret {
                return;
            }
            name.push('+');
        }
        for (spelling, text) in spellings(secret) {
            let name =
                if spelling.is_empty() { name.clone() } else { format!("{name}~{spelling}") };
            self.texts.insert(name.clone(), text.clone());
            self.names.entry(text).or_insert(name);
        }
        self.pattern.take();
    }
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_.-+~".contains(c)
}
