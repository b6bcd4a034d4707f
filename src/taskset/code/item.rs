//! The top-level items of source code, and the names that they define. It goes by indentation and
//! keywords, which is enough for the common languages, and needs no parser for any of them.

use std::sync::LazyLock;

use regex::Regex;

use crate::types::pattern;

static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
    let modifiers = "pub|export|default|async|public|private|static|final|abstract|local|unsafe";
    let keywords = "def|class|fn|func|fun|function|struct|enum|trait|interface|type";
    let name = "([A-Za-z_][A-Za-z0-9_]*)";
    let forms = [
        format!(
            r"(?:(?:{modifiers}) +)*(?:{keywords}) +{name} *(?:[(:<\[{{;=]|extends|implements|struct|$)"
        ),
        format!(r"(?:(?:export|const|let|var) +)*{name} *= *(?:lambda[ :]|function|.*=>)"),
        // As in C: `int twice(int n) {`.
        format!(r"(?:[A-Za-z_][A-Za-z0-9_:<>,\[\]]*[ *&]+)+{name}\([^;]*\)(?: *\{{.*)?$"),
    ];
    pattern(&format!("^(?:{})", forms.join("|")))
});

const STATEMENTS: [&str; 9] =
    ["assert ", "await ", "del ", "for ", "if ", "print ", "raise ", "return ", "while "];
const IMPORTS: [&str; 6] = ["import ", "from ", "use ", "using ", "#include", "package "];

pub struct Item<'a> {
    pub text: &'a str,
    pub kind: Kind<'a>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind<'a> {
    /// Of a function or a type.
    Definition(&'a str),
    Assignment(&'a str),
    Import,
    Other,
}

pub fn items(code: &str) -> Vec<Item<'_>> {
    let mut items = Vec::new();
    let (mut start, mut end, mut kind, mut in_string) = (0, 0, None, false);
    for line in code.split_inclusive('\n') {
        if !in_string && starts_item(line) {
            if let Some(kind) = kind.take() {
                items.push(Item { text: &code[start..end], kind });
                start = end;
            }
            // A decorator or an attribute belongs to what follows it.
            if !line.starts_with('@') && !line.starts_with("#[") {
                kind = Some(kind_of(line.trim_end()));
            }
        }
        in_string ^= (line.matches("\"\"\"").count() + line.matches("'''").count()) % 2 == 1;
        end += line.len();
    }
    items.push(Item { text: &code[start..], kind: kind.unwrap_or(Kind::Other) });
    items
}

/// Tells code with no fence before it from the prose that leads up to a fence.
pub fn starts_as_code(text: &str) -> bool {
    let first = text.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
    let is_code = first.starts_with("    ")
        || first.starts_with('@')
        || matches!(kind_of(first.trim_end()), Kind::Definition(_) | Kind::Import);
    is_code && !text.trim_end().ends_with([':', '.'])
}

pub fn names(code: &str) -> impl Iterator<Item = &str> {
    code.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|name| !name.is_empty())
}

fn starts_item(line: &str) -> bool {
    let continues = ["else", "elif", "except", "finally", "end"];
    let starts = line.starts_with(|c: char| c.is_alphabetic() || c == '_' || c == '@');
    (starts && names(line).next().is_none_or(|word| !continues.contains(&word)))
        || line.starts_with("#[")
        || line.starts_with("#include")
}

fn kind_of(line: &str) -> Kind<'_> {
    if IMPORTS.iter().any(|word| line.starts_with(word)) {
        return Kind::Import;
    }
    if STATEMENTS.iter().any(|word| line.starts_with(word)) {
        return Kind::Other;
    }
    let defined = DEFINITION.captures(line).and_then(|it| it.iter().skip(1).flatten().next());
    if let Some(name) = defined {
        return Kind::Definition(name.as_str());
    }
    let target =
        line.split_once('=').map(|(target, _)| target).filter(|it| !it.contains(['(', '.']));
    let name = target.and_then(|it| names(it.split([':', '[']).next()?).last());
    name.map_or(Kind::Other, Kind::Assignment)
}
