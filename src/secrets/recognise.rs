//! Tells a secret from an ordinary value, by its name and by its look.

use std::sync::LazyLock;

use regex::Regex;

use crate::types::pattern;

/// A name that holds one of these is a credential's, unless it does so only by a [`LOOKALIKES`].
const SECRET_WORDS: [&str; 9] =
    ["key", "token", "secret", "passw", "credential", "auth", "cookie", "signature", "jwt"];
const LOOKALIKES: [&str; 4] = ["tokenizer", "keyboard", "keyword", "author_"];
pub(super) const SHORTEST: usize = 8;
/// Below this length, a value with no digit is taken for words, like the placeholder `not-needed`.
const SHORTEST_WITHOUT_A_DIGIT: usize = 12;

/// Only the end of a name says what its value is: `token_file` and `api_key_var` hold no secret.
static CREDENTIAL_NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i-u)((api|access|secret|private|auth|account|subscription)[-_]?key|token|secret",
        r"|passw(or)?d|passphrase|credentials?|authorization|cookie|signature",
        r"|(^|[-_.])(auth|pat|pass|pwd|sig|jwt))$"
    ))
});
/// `NAME=`, `Name: ` or `--name `, up to where the value starts.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r#"(?i)(?:(?-u:\B)(--?[a-z][a-z0-9_.-]*)\s+|([a-z][a-z0-9_.-]*)(?:=|["']?:\s*))"#,
        r#"["']?(?:(?:bearer|basic|token)\s+)?"#
    ))
});
/// A URL's password, or a token that stands in place of its user.
static URL_LOGIN: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"://(?:[^/\s:@]*:([^/\s]+)|([^/\s:@]{20,}))@"));
/// The password in `-u user:password`, as curl and its like take it.
static FLAG_LOGIN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?:^|[\s"'])(?:-u|--(?:proxy-)?user)[ =]["']?[^\s:"']*:([^\s"']+)"#)
});
/// The keys of OpenAI, Anthropic, GitHub, GitLab, Hugging Face, Slack, Google and AWS.
static ISSUED_KEY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?-u:\b)(?:sk-|gh[opsur]_|github_pat_|glpat-|hf_|xox[abp]-|AIza|AKIA)",
        r"[A-Za-z0-9_/+=-]{12,}"
    ))
});

/// Whether a header or a variable of this name holds a credential.
pub fn names_a_secret(name: &str) -> bool {
    let name = LOOKALIKES.iter().fold(name.to_lowercase(), |name, word| name.replace(word, ""));
    SECRET_WORDS.iter().any(|word| name.contains(word))
        || name.split(['_', '-']).any(|word| word == "pat")
}

/// Whether a value says that it is a secret, or has a part that is no word, date or version.
pub fn looks_secret(value: &str) -> bool {
    value.starts_with("sk-") || value.to_lowercase().contains("secret") || has_random_part(value)
}

/// The secrets in a command line or a URL.
pub fn in_arguments(text: &str) -> Vec<&str> {
    // Every command looks through its environment, and compiling a pattern costs more than that.
    let captures = |mark: &str, pattern: &'static LazyLock<Regex>| {
        text.contains(mark).then(|| pattern.captures_iter(text)).into_iter().flatten()
    };
    let logins = captures("@", &URL_LOGIN).filter_map(|login| login.get(1).or(login.get(2)));
    let mut found: Vec<_> = logins.map(|login| login.as_str()).collect();
    // The same flags also take `1000:1000` and URLs.
    let passwords = captures("-u", &FLAG_LOGIN).filter_map(|login| login.get(1));
    found.extend(
        passwords.map(|it| it.as_str()).filter(|it| {
            is_distinctive(it) && !it.contains('/') && it.contains(char::is_alphabetic)
        }),
    );
    let issued = ISSUED_KEY.find_iter(text).map(|key| key.as_str());
    found.extend(issued.filter(|key| has_random_part(key)));
    for assignment in ASSIGNMENT.captures_iter(text) {
        let Some(name) = assignment.get(1).or(assignment.get(2)) else { continue };
        let rest = &text[assignment.get_match().end()..];
        let ends_value = |c: char| c.is_whitespace() || "&\"';".contains(c);
        let value = rest.split(ends_value).next().unwrap_or_default();
        let is_key = name.as_str().trim_start_matches('-').eq_ignore_ascii_case("key");
        if is_credential(name.as_str(), value) || (is_key && is_distinctive(value)) {
            found.push(value);
        }
    }
    found.retain(|value| !is_placeholder(value));
    found
}

/// The secrets in the value of a config key, or of a variable that nobody pointed rollbook to.
pub fn in_setting<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    let whole = without_scheme(value);
    if whole.contains(char::is_whitespace) {
        // Prose, such as a prompt about passwords, holds no secret of the user's.
        return Vec::new();
    }
    let mut found = in_arguments(whole);
    if is_credential(name, whole) && !is_placeholder(whole) {
        found.push(whole);
    }
    if name == "url" {
        // Hosted tool servers give each user an address that is itself the key.
        let parts = whole.split(['/', '?', '&', '=']).skip(3);
        found.extend(parts.filter(|part| part.len() >= 20 && has_random_part(part)));
    }
    found
}

/// The secrets in a header or a variable that the user hands on. These are often credentials,
/// whatever their names, so their look is enough.
pub(super) fn in_variable<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    let (whole, mut found) = (without_scheme(value), in_arguments(value));
    let is_one_word = !whole.contains(char::is_whitespace);
    let is_odd = looks_secret(whole) || parts(whole).any(is_code) || whole != value.trim();
    let is_named = names_a_secret(name) || CREDENTIAL_NAME.is_match(name);
    if !is_path(whole) && (is_named || (found.is_empty() && is_one_word && is_odd)) {
        found.push(whole);
    }
    found
}

/// Whether the text could not be there by chance, so that it can be masked wherever it turns up.
pub(super) fn is_distinctive(text: &str) -> bool {
    let has_digit = text.contains(|c: char| c.is_ascii_digit());
    text.len() >= if has_digit { SHORTEST } else { SHORTEST_WITHOUT_A_DIGIT }
}

fn is_credential(name: &str, value: &str) -> bool {
    if is_path(value) || value.contains("://") || value.starts_with("//") {
        return false;
    }
    let name = name.to_lowercase();
    if CREDENTIAL_NAME.is_match(&name) {
        return is_distinctive(value) || (name.contains("passw") && value.len() >= 6);
    }
    names_a_secret(&name) && is_distinctive(value) && has_random_part(value)
}

/// A long part, or one in which letters and digits alternate.
fn has_random_part(value: &str) -> bool {
    parts(value).any(|part| {
        let pairs = part.as_bytes().windows(2);
        let changes = pairs.filter(|it| it[0].is_ascii_digit() != it[1].is_ascii_digit()).count();
        part.len() >= 20 || (part.len() >= 6 && changes >= 3)
    })
}

/// Long and with digits, unless it is a word and a year, like `evaluation2024`.
fn is_code(part: &str) -> bool {
    part.len() >= 12 && part[..part.len() - 4].contains(|c: char| c.is_ascii_digit())
}

fn parts(value: &str) -> impl Iterator<Item = &str> {
    value.split(|c: char| !c.is_ascii_alphanumeric())
}

/// A key in base64 can start with a slash too, but not with a folder of this machine.
fn is_path(value: &str) -> bool {
    let top = value.strip_prefix('/').and_then(|rest| rest.split('/').next());
    top.is_some_and(|top| std::path::Path::new("/").join(top).exists())
        || ["~/", "./", "../"].iter().any(|start| value.starts_with(start))
}

/// A shell's variable, a template, a special token, a regex, a flag, or what was masked already.
fn is_placeholder(value: &str) -> bool {
    value.starts_with(['$', '{', '<', '[', '(', '\\']) || value.starts_with("--")
}

/// A server that is sent `Bearer abc` echoes `abc`.
fn without_scheme(value: &str) -> &str {
    let is_scheme = |word: &str| {
        ["bearer", "basic", "token", "api-key"].iter().any(|it| word.eq_ignore_ascii_case(it))
    };
    match value.trim().split_once(' ') {
        Some((scheme, credential)) if is_scheme(scheme) => credential.trim(),
        _ => value.trim(),
    }
}
