//! What is shown is what was said. The oracle reads a page as a browser would, and knows nothing of
//! how it was made.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};
use unicode_normalization::UnicodeNormalization;

use super::{TOKEN, episode, said};
use crate::support::{Project, Viewer};

/// Each was once shown as something else.
const MISREAD: [&str; 30] = [
    "3*4*5 and 2**3**4 in __init__",
    "π*r*r",
    "[Answer]: 42",
    r"\(20% of 50\)",
    r"C:\dir\*.txt",
    "&amp; &#65; <b>",
    "- 5",
    "3. a\n7. b\n12. c",
    "| a | b |\n|---|---|\n| P(A|B) = 0.3 | 1 |",
    "| a | b |\n|---|---|\n| P(A | B) |",
    "- | a |\n  |---|\n  | b |",
    r"\boxed{1 1/2}",
    r"$2 + \boxed{3} = 5$",
    r"$2^10$ and $7 \pmod 13$",
    r"$x \in {1, 2}$",
    r"\(\phantom{1}2\), \(~5\) and \(\color{white} 3\)",
    "def f(x):\n  if x:\n      return 1\n  return 2",
    "42\n---",
    "> 5",
    "```python title=a.py\nx\n```",
    r"s/\(a\)/b/ and \[1\]",
    "It costs $5 and 6$.",
    "src/**/a/**/b",
    "[a](https://example.org \"b\") ![c](d)",
    "a\\\nb  \n\n\n\nc",
    "4\u{0}2 \u{202e}12",
    "#### 18 ##",
    r"grep '\(foo\)'",
    "It costs $5, i.e. 5$.",
    "a\u{200d}b\u{2028}c\u{e0041}",
];

pub struct Reader {
    viewer: Viewer,
    posted: usize,
    _project: Project,
}

impl Reader {
    pub fn start() -> Self {
        let project = Project::new();
        Self { viewer: Viewer::start(&project, "--token secret"), posted: 0, _project: project }
    }

    /// The HTML of each text, as a message of a transcript.
    pub fn pages_of(&mut self, texts: &[String]) -> Vec<String> {
        let turn = Regex::new(r#"(?s)<div class="text">(.*?)</div>\s*</li>"#).unwrap();
        let mut shown = Vec::new();
        for texts in texts.chunks(40) {
            let id = self.post(texts.iter().map(|text| said("assistant", text.as_str())));
            let first = shown.len();
            while shown.len() < first + texts.len() {
                let before = shown.len();
                let page = self.viewer.page(&format!("/episodes/{id}?at={}", before - first));
                shown.extend(turn.captures_iter(&page).map(|found| found[1].to_owned()));
                assert!(shown.len() > before, "{page}");
            }
        }
        assert_eq!(shown.len(), texts.len());
        shown
    }

    fn post(&mut self, messages: impl Iterator<Item = Value>) -> String {
        self.posted += 1;
        let id = format!("e{}", self.posted);
        let nodes = messages.enumerate().map(|(at, message)| (at.checked_sub(1), message));
        let body = episode(&id, nodes).to_string();
        assert_eq!(self.viewer.send("POST /api/runs/rl/episodes", &[TOKEN], &body).status, 200);
        id
    }
}

/// Walks through `html` and `source` together. Only the stars of bold text, the borders of a table
/// and the syntax of a formula may be missing.
pub fn check(source: &str, html: &str) -> Result<(), String> {
    static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        [
            r#"(?s)<span class="maths">.*?</math></span>|<i class="unprintable">.*?</i>|<pre>\n|<[^>]*>|[^<]+"#,
            r"^\s*\|\s*",
            r"^[^\S\n]*\|[^\S\n]*\n?",
            r"^[ |:\t\r-]+\n?",
        ]
        .map(|pattern| Regex::new(pattern).unwrap())
    });
    let [piece, cell_start, row_end, rule] = &*PATTERNS;
    let (mut rest, mut previous, mut tables) = (source, "", 0);
    let mut is_header = false;
    for piece in piece.find_iter(html).map(|found| found.as_str()) {
        let skip = |pattern: &Regex, text: &str| pattern.find(text).map(|found| found.end());
        let literal = |text: &str| rest.starts_with(text).then_some(text.len());
        let taken = match piece {
            "<strong>" => literal("**").filter(|_| !previous.ends_with(char::is_alphanumeric)),
            "</strong>" => literal("**").filter(|_| !rest[2..].starts_with(char::is_alphanumeric)),
            "<th>" | "<td>" if tables == 0 => None,
            "<th>" | "<td>" => skip(cell_start, rest),
            "</tr>" if is_header => {
                skip(row_end, rest).and_then(|end| Some(end + skip(rule, &rest[end..])?))
            }
            "</tr>" => skip(row_end, rest),
            _ if piece.starts_with("<span class=\"maths") => formula(rest, piece),
            _ if piece.starts_with("<i ") => {
                let c = rest.chars().next().unwrap_or_default();
                piece.contains(&format!("U+{:04X}", u32::from(c))).then_some(c.len_utf8())
            }
            _ if piece.starts_with('<') => is_harmless(piece).then_some(0),
            _ => literal(&text_of(piece)).filter(|_| !piece.contains(['\0', '\u{202e}'])),
        };
        let taken = taken.ok_or_else(|| format!("{piece:?} is not {rest:?}, in {html}"))?;
        if taken > 0 {
            (previous, rest) = rest.split_at(taken);
        }
        tables += i32::from(piece == "<table>") - i32::from(piece == "</table>");
        is_header = piece == "</th>";
    }
    if rest.is_empty() { Ok(()) } else { Err(format!("{rest:?} is missing from {html}")) }
}

fn is_harmless(tag: &str) -> bool {
    let name = tag.trim_start_matches(['<', '/']).split([' ', '>']).next().unwrap();
    ["a", "b", "code", "div", "em", "pre", "span", "table", "td", "th", "tr"].contains(&name)
}

/// The length of the formula that `source` starts with, if `html` has its numbers, letters, signs
/// and boxes.
fn formula(source: &str, html: &str) -> Option<usize> {
    static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        [
            r"(?s)^(\$\$.+?\$\$|\$.+?\$|\\\(.+?\\\)|\\\[.+?\\\])",
            r"\\begin\{array\}\{.*?\}|\\(begin|end)\{.*?\}|\\[dt]?frac\s*\d\d|\\[a-zA-Z]+|\\.",
            r"[0-9]+|[\pL%+=<>/!()~-]",
            "</?m(n|sub|sup|subsup|frac|root|td|row)[^>]*>",
        ]
        .map(|pattern| Regex::new(pattern).unwrap())
    });
    let [delimited, command, atom, stacked] = &*PATTERNS;
    let mut depth = 0;
    let box_end = |c: char| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        c == '}' && depth == 0
    };
    let end = match source.starts_with(r"\boxed") {
        true => source.find(box_end)? + 1,
        false => delimited.find(source)?.end(),
    };
    // Digits that a script, a fraction or a root sets apart are two numbers.
    let numbers = text_of(&stacked.replace_all(html, " "));
    let shown: String = numbers.replace('−', "-").nfkd().collect();
    let mut shown: Vec<_> = atom.find_iter(&shown).map(|found| found.as_str()).collect();
    let written: String =
        command.replace_all(&source[..end], " ").replace('−', "-").nfkd().collect();
    for wanted in atom.find_iter(&written) {
        shown.swap_remove(shown.iter().position(|&it| it == wanted.as_str())?);
    }
    let boxes = html.matches("<mrow class=\"boxed\">").count();
    (boxes == source[..end].matches(r"\boxed").count() && !html.contains("phantom")).then_some(end)
}

fn text_of(html: &str) -> String {
    static TAG: LazyLock<Regex> = LazyLock::new(|| Regex::new("<[^>]*>").unwrap());
    let entities = [
        ("&#60;", "<"),
        ("&lt;", "<"),
        ("&#62;", ">"),
        ("&gt;", ">"),
        ("&#34;", "\""),
        ("&#39;", "'"),
        ("&amp;", "&"),
        ("&#38;", "&"),
    ];
    let text = TAG.replace_all(html, "").into_owned();
    entities.iter().fold(text, |text, (entity, plain)| text.replace(entity, plain))
}

#[track_caller]
fn assert_faithful(texts: &[String]) -> Vec<String> {
    let pages = Reader::start().pages_of(texts);
    for (text, html) in texts.iter().zip(&pages) {
        check(text, html).unwrap_or_else(|problem| panic!("{text:?}: {problem}"));
    }
    pages
}

#[test]
fn the_oracle_sees_what_was_dropped_or_changed() {
    for (source, html) in [
        ("3*4*5", "3<em>4</em>5"),
        ("2**3**4", "2<strong>3</strong>4"),
        ("- 5", "<ul><li>5</li></ul>"),
        ("&amp;", "&#38;"),
        ("a\n  b", "a\nb"),
        (r"\boxed{1}", r#"<span class="maths"><math><mn>1</mn></math></span>"#),
        (r"\(20% of 50\)", r#"<span class="maths"><math><mn>20</mn></math></span>"#),
        ("$1 1/2$", r#"<span class="maths"><math><mn>11</mn><mo>/</mo><mn>2</mn></math></span>"#),
    ] {
        assert!(check(source, html).is_err(), "{source}");
    }
}

#[test]
fn text_that_looks_like_markup_keeps_its_characters() {
    let pages = assert_faithful(&MISREAD.map(String::from));
    let page =
        |start: &str| &pages[MISREAD.iter().position(|text| text.starts_with(start)).unwrap()];
    for start in ["| a | b |\n|---|---|\n| P(A|", "| a | b |\n|---|---|\n| P(A ", "$x", "s/", "It"]
    {
        assert!(!page(start).contains("<table") && !page(start).contains("<math"), "{start}");
    }
    assert_eq!(text_of(page(r"\boxed")), "1\u{a0}1/2");
    assert!(page("$2").contains(r#"<mrow class="boxed"><mn>3</mn></mrow>"#), "{}", page("$2"));
}

#[test]
fn an_ordinary_reply_is_formatted() {
    let reply = "## Steps\n\n1. **Add** `a` to $x_1$:\n   \\[ \\frac{a}{2} * b = 1,000 \\]\n\n\
                 | n | sum |\n|--:|---|\n| 1 | $|x|$ |\n\n```py\nf(**a)\n```\nSo \\boxed{\\text{New York}}.";
    let html = &assert_faithful(&[reply.to_owned()])[0];
    for part in ["<b>", "<strong>Add</strong>", "<code>", "<td><span", "<pre class", "boxed"] {
        assert!(html.contains(part), "{part} is not in {html}");
    }
    assert!(html.matches("<math").count() == 4 && !html.contains(" style="), "{html}");
}

#[test]
fn no_mix_of_marks_loses_a_character() {
    let marks = "* ** _ __ ` ``` # - + > 1. 7) | [ ] ( ) ]( ]: ! \\ \\* &amp; <xss> <!-- ~ % $ $$ \\( \\) \
                 \\[ \\] { } ^ \\boxed{ \\frac \\text{ \\sqrt 1 23 x é π http://a/ --- = \u{0} \r \t";
    let mut pieces: Vec<_> = marks.split(' ').collect();
    pieces.extend([
        " ",
        " ",
        " ",
        "    ",
        "\n",
        "\n",
        "\n\n",
        "| a | b |\n|---|---|\n",
        "| 1 ",
        " |\n",
    ]);
    let maths = [
        "1",
        "23",
        " ",
        "x",
        "+",
        "-",
        "%",
        "^",
        "{",
        "}",
        ",",
        "/",
        r"\boxed{2}",
        r"\pi ",
        r"\sqrt",
        r"\pmod ",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut some = |pieces: &[&str], most: usize| -> String {
        (0..random.usize(1..most)).map(|_| *random.choice(pieces).unwrap()).collect()
    };
    let text = |_| {
        let (formula, bold) = (some(&maths, 6), some(&pieces, 4));
        format!("{} \\({formula}\\) **{bold}** {}.", some(&pieces, 14), some(&pieces, 14))
    };
    let pages = assert_faithful(&(0..1000).map(text).collect::<Vec<_>>());
    for element in ["<math", "<strong", "<table"] {
        assert!(pages.iter().any(|html| html.contains(element)), "no text had {element}");
    }
}

#[test]
fn tool_arguments_keep_their_digits_their_types_and_their_repeats() {
    let long = "123456789012345678901234567890";
    let arguments = format!(r#"{{"n": {long}, "n": [1.10, 1e2], "text": "7", "lines": "a\nb"}}"#);
    let call = json!({"id": "c", "name": "add", "arguments": arguments});
    let mut reader = Reader::start();
    let id = reader.post([json!({"role": "assistant", "tool_calls": [call]})].into_iter());
    let page = reader.viewer.page(&format!("/episodes/{id}"));
    let value = Regex::new("(?s)<pre>\n(.*?)</pre>").unwrap();
    let shown: Vec<_> = value.captures_iter(&page).map(|found| text_of(&found[1])).collect();
    assert_eq!(shown, [long, "[1.10, 1e2]", "\"7\"", "a\nb"]);
}

#[test]
fn a_formula_of_which_tex_would_take_only_a_part_is_shown_as_written() {
    let texts = [r"\boxed{my_id}", r"$e^-\lambda$", "$10^+3$", "$x^.5$", r"$\sqrt(x+1)$"];
    for page in Reader::start().pages_of(&texts.map(str::to_owned)) {
        assert!(!page.contains("<math"), "{page}");
    }
}

#[test]
fn an_invisible_character_shows_in_the_answer_that_it_made_wrong() {
    let project = Project::new();
    project.write("t.jsonl", json!({"question": "Par\u{200b}is", "answer": "Paris"}).to_string());
    project
        .run("eval t.jsonl -m sim/echo --name r --env.taskset.task.rewards.correct.type exact")
        .ok();
    let episode = project.value("SELECT episode_id FROM results");
    let viewer = Viewer::start(&project, "");
    let episode = format!("/episodes/{}", episode.as_str().unwrap());
    for path in [&episode, "/runs/r", "/sql?q=SELECT+reply+FROM+results"] {
        assert!(viewer.page(path).contains("Par‹U+200B›is"), "{path}");
    }
}
