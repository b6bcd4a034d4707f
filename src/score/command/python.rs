//! Finds where a line can be added to a Python file without changing what the file does.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::types::pattern;

/// What may end the process with 0. `exit(1)` and `exit("why")` do not.
static EXIT: LazyLock<Regex> = LazyLock::new(|| {
    let source = r#"(?:exit|quit|SystemExit)(?:\( *[^1-9"' ]|\(? *$|[^(a-zA-Z_])|\.main\("#;
    pattern(&format!("(?m){source}"))
});

/// Where to note that the file has started, and that the tests from `tests_start` on were reached.
/// `None` if nothing but comments is there.
///
/// A reply that can exit may do so when a test calls it. The second place is then as late as it can
/// be: before the tests' own exit, or at the end.
pub fn places(source: &str, tests_start: usize, reply: &str) -> Option<[usize; 2]> {
    let tests = &source[tests_start..];
    tests.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'))?;
    let statements = statements(source);
    let (start, _) = statements.iter().find(|(_, text)| !must_come_first(text))?;
    let mut later = statements.iter().filter(|(at, _)| *at >= tests_start.max(*start));
    let checks = ["assert", "check", "exit", "raise", "test"].iter().any(|it| tests.contains(it));
    let mut exiting = HashSet::new();
    let place = if checks && EXIT.is_match(reply) {
        later.find(|(_, text)| {
            let exits = EXIT.is_match(text) || names(text).any(|name| exiting.contains(name));
            let mut words = names(text).skip_while(|word| *word == "async");
            if matches!(words.next(), Some("def" | "class")) {
                exiting.extend(words.next().filter(|_| exits));
                return false;
            }
            exits
        })
    } else {
        later.next()
    };
    Some([*start, place.map_or(source.len(), |(at, _)| *at)])
}

/// The end of the first line that imports `module`.
pub fn import_end(source: &str, module: &str) -> Option<usize> {
    let mut end = 0;
    for line in source.split_inclusive('\n') {
        end += line.len();
        let mut words = names(line);
        if matches!(words.next(), Some("import" | "from")) && words.any(|name| name == module) {
            return Some(end);
        }
    }
    None
}

/// Each top-level statement, with its decorators and clauses, and where it starts.
fn statements(source: &str) -> Vec<(usize, &str)> {
    let (mut starts, mut scanner) = (Vec::new(), Scanner::default());
    let (mut at, mut is_decorated) = (0, false);
    for line in source.split_inclusive('\n') {
        if scanner.is_between_statements()
            && !line.starts_with(|c: char| c.is_whitespace() || c == '#')
        {
            let is_clause = line.starts_with('e') || line.starts_with('f');
            let is_clause = is_clause
                && matches!(names(line).next(), Some("else" | "elif" | "except" | "finally"));
            if !is_decorated && !is_clause {
                starts.push(at);
            }
            is_decorated = line.starts_with('@');
        }
        scanner.read(line.as_bytes());
        at += line.len();
    }
    let ends = starts.iter().skip(1).copied().chain([source.len()]);
    starts.iter().zip(ends).map(|(&start, end)| (start, &source[start..end])).collect()
}

#[derive(Default)]
struct Scanner {
    brackets: usize,
    /// What closes the string that is open.
    quote: Option<&'static [u8]>,
    is_continued: bool,
}

impl Scanner {
    fn is_between_statements(&self) -> bool {
        self.brackets == 0 && self.quote.is_none() && !self.is_continued
    }

    fn read(&mut self, line: &[u8]) {
        const QUOTES: [&[u8]; 4] = [b"\"\"\"", b"'''", b"\"", b"'"];
        self.is_continued = false;
        let mut at = 0;
        while let Some(rest @ [byte, ..]) = line.get(at..) {
            let mut step = 1;
            match (self.quote, byte) {
                (_, b'\\') => (step, self.is_continued) = (2, rest.trim_ascii_end().len() == 1),
                (Some(quote), _) if rest.starts_with(quote) => {
                    (step, self.quote) = (quote.len(), None)
                }
                (Some(_), _) => {}
                (None, b'#') => break,
                (None, b'(' | b'[' | b'{') => self.brackets += 1,
                (None, b')' | b']' | b'}') => self.brackets = self.brackets.saturating_sub(1),
                (None, _) => {
                    self.quote = QUOTES.into_iter().find(|quote| rest.starts_with(quote));
                    step = self.quote.map_or(1, <[u8]>::len);
                }
            }
            at += step;
        }
        self.quote = self.quote.filter(|quote| quote.len() == 3 || self.is_continued);
    }
}

/// A docstring, or an import from `__future__`.
fn must_come_first(statement: &str) -> bool {
    statement.trim_start_matches(['r', 'u']).starts_with(['"', '\''])
        || statement.starts_with("from __future__")
}

fn names(code: &str) -> impl Iterator<Item = &str> {
    code.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|name| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The file, with `<` and `>` at the two places.
    fn marked(reply: &str, tests: &str) -> Option<String> {
        let mut source = format!("{reply}{tests}");
        let [start, tests] = places(&source, reply.len(), reply)?;
        source.insert(tests, '>');
        source.insert(start, '<');
        Some(source)
    }

    #[test]
    fn a_line_is_added_only_between_statements() {
        for (reply, tests, expected) in [
            (
                "'''A\nb'''\nfrom __future__ import x\nf = 1\n",
                "t()",
                "'''A\nb'''\nfrom __future__ import x\n<f = 1\n>t()",
            ),
            (
                "try:\n  f()\n",
                "except E:\n  pass\n@d\ndef t(): 1\n",
                "<try:\n  f()\nexcept E:\n  pass\n>@d\ndef t(): 1\n",
            ),
            ("s = '''\n", "a\n'''\nt()", "<s = '''\na\n'''\n>t()"),
            ("s = [ # ]\n", "1]\nt()", "<s = [ # ]\n1]\n>t()"),
        ] {
            assert_eq!(marked(reply, tests).unwrap(), expected);
        }
        assert_eq!(marked("exit(0)", "\n# the end\n"), None);
    }

    #[test]
    fn a_reply_that_can_exit_must_get_as_far_as_the_tests_own_exit() {
        for tests in [
            "assert f()\nassert g()\n>",
            "if not f(): exit(1)\n>exit(0)\n",
            "class T: pass\n>unittest.main()\n",
            "def run():\n  sys.exit(bad)\nassert f()\n>run()\n",
        ] {
            let reply = "def f(): raise SystemExit\n";
            assert_eq!(marked(reply, &tests.replace('>', "")).unwrap(), format!("<{reply}{tests}"));
        }
    }
}
