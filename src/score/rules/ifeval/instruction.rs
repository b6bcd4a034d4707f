//! IFEval's 25 kinds of instruction, each as a test of a text.

use serde::de::IgnoredAny;
use serde_json::Value;

use super::language::Language;
use super::prose;

pub type Check<'a> = Box<dyn Fn(&str) -> bool + 'a>;

/// An error continues a sentence that names the instruction.
pub fn check<'a>(id: &str, arguments: &'a Value) -> Result<Check<'a>, String> {
    let given = Arguments(arguments);
    Ok(match id {
        "keywords:existence" => {
            let keywords = given.words("keywords")?;
            in_lower_case(move |text| keywords.iter().all(|word| text.contains(word)))
        }
        "keywords:forbidden_words" => {
            let words = given.words("forbidden_words")?;
            in_lower_case(move |text| !words.iter().any(|word| prose::has_word(text, word)))
        }
        "keywords:frequency" => {
            let (word, fits) = (given.word("keyword")?, given.bound("relation", "frequency")?);
            in_lower_case(move |text| fits.holds(text.matches(&word).count()))
        }
        "keywords:letter_frequency" => {
            let letter = given.word("letter")?;
            let fits = given.bound("let_relation", "let_frequency")?;
            in_lower_case(move |text| fits.holds(text.matches(&letter).count()))
        }
        "language:response_language" => {
            let language = Language::from_code(given.text("language")?)?;
            Box::new(move |text| language.fits(text))
        }
        "length_constraints:number_sentences" => {
            given.bound("relation", "num_sentences")?.on(prose::sentences)
        }
        "length_constraints:number_words" => given.bound("relation", "num_words")?.on(prose::words),
        "length_constraints:number_paragraphs" => {
            let count = given.number("num_paragraphs")?;
            Box::new(move |text| parts(text, "***").is_some_and(|parts| parts.len() == count))
        }
        "length_constraints:nth_paragraph_first_word" => {
            let (count, nth) = (given.number("num_paragraphs")?, given.number("nth_paragraph")?);
            let word = given.word("first_word")?;
            in_lower_case(move |text| {
                let mut paragraphs = text.split("\n\n").filter(|it| !it.trim().is_empty());
                paragraphs.clone().count() == count
                    && paragraphs.nth(nth.saturating_sub(1)).and_then(first_word) == Some(&word)
            })
        }
        "detectable_content:number_placeholders" => {
            Bound::AtLeast(given.number("num_placeholders")?).on(prose::placeholders)
        }
        "detectable_content:postscript" => {
            let marker = given.word("postscript_marker")?.replace(". ", ".");
            in_lower_case(move |text| text.replace(". ", ".").contains(&marker))
        }
        "detectable_format:number_bullet_lists" => {
            let count = given.number("num_bullets")?;
            Box::new(move |text| prose::bullets(text) == count)
        }
        "detectable_format:constrained_response" => Box::new(|text| {
            ["yes", "no", "maybe"].iter().any(|it| text.contains(&format!("My answer is {it}.")))
        }),
        "detectable_format:number_highlighted_sections" => {
            Bound::AtLeast(given.number("num_highlights")?).on(prose::highlights)
        }
        "detectable_format:multiple_sections" => {
            let (title, count) = (given.text("section_spliter")?, given.number("num_sections")?);
            let is_numbered = |after: &&str| {
                let after = after.strip_prefix(char::is_whitespace).unwrap_or(after);
                after.starts_with(char::is_numeric)
            };
            Box::new(move |text| text.split(title).skip(1).filter(is_numbered).count() >= count)
        }
        "detectable_format:json_format" => Box::new(is_json),
        "detectable_format:title" => Box::new(|text| text.lines().any(has_title)),
        "combination:two_responses" => {
            Box::new(|text| matches!(parts(text, "******").as_deref(), Some([a, b]) if a != b))
        }
        "combination:repeat_prompt" => {
            let prompt = given.word("prompt_to_repeat")?;
            in_lower_case(move |text| text.trim_start().starts_with(&prompt))
        }
        "startend:end_checker" => {
            let phrase = given.word("end_phrase")?;
            in_lower_case(move |text| text.trim().trim_matches('"').ends_with(&phrase))
        }
        "startend:quotation" => {
            Box::new(|text| text.trim().strip_prefix('"').is_some_and(|it| it.ends_with('"')))
        }
        "change_case:capital_word_frequency" => {
            given.bound("capital_relation", "capital_frequency")?.on(prose::words_in_capitals)
        }
        "change_case:english_capital" => {
            let english = Language::from_code("en")?;
            Box::new(move |text| prose::is_in_capitals(text) && english.fits(text))
        }
        "change_case:english_lowercase" => {
            let english = Language::from_code("en")?;
            Box::new(move |text| {
                text.contains(char::is_lowercase)
                    && !text.contains(char::is_uppercase)
                    && english.fits(text)
            })
        }
        "punctuation:no_comma" => Box::new(|text| !text.contains(',')),
        _ => return Err("is not one of IFEval's 25, such as `punctuation:no_comma`".into()),
    })
}

fn in_lower_case<'a>(check: impl Fn(&str) -> bool + 'a) -> Check<'a> {
    Box::new(move |text| check(&text.to_lowercase()))
}

/// The trimmed parts between dividers. Only the first and the last may be blank, and are left out.
fn parts<'a>(text: &'a str, divider: &str) -> Option<Vec<&'a str>> {
    let all: Vec<_> = text.split(divider).map(str::trim).collect();
    let parts = all.strip_prefix(&[""]).unwrap_or(&all);
    let parts = parts.strip_suffix(&[""]).unwrap_or(parts);
    (!parts.contains(&"")).then(|| parts.to_vec())
}

fn first_word(paragraph: &str) -> Option<&str> {
    let word = paragraph.split_whitespace().next()?.trim_start_matches(['\'', '"']);
    word.split(['.', ',', '?', '!', '\'', '"']).next()
}

fn is_json(text: &str) -> bool {
    let text = text.trim();
    let fences = ["```json", "```Json", "```JSON", "```"];
    let text = fences.iter().find_map(|fence| text.strip_prefix(fence)).unwrap_or(text);
    serde_json::from_str::<IgnoredAny>(text.strip_suffix("```").unwrap_or(text).trim()).is_ok()
}

fn has_title(line: &str) -> bool {
    let title = line.split_once("<<").and_then(|(_, rest)| rest.rsplit_once(">>"));
    title.is_some_and(|(title, _)| !title.trim_matches(['<', '>']).trim().is_empty())
}

#[derive(Clone, Copy)]
enum Bound {
    AtLeast(usize),
    LessThan(usize),
}

impl Bound {
    fn holds(self, count: usize) -> bool {
        match self {
            Self::AtLeast(least) => count >= least,
            Self::LessThan(limit) => count < limit,
        }
    }

    fn on(self, count: fn(&str) -> usize) -> Check<'static> {
        Box::new(move |text| self.holds(count(text)))
    }
}

/// One item of `kwargs`. Parquet gives it the keys of every other item too, as null.
struct Arguments<'a>(&'a Value);

impl<'a> Arguments<'a> {
    fn text(&self, name: &str) -> Result<&'a str, String> {
        trimmed(&self.0[name]).ok_or_else(|| needs(name, "text"))
    }

    /// In lower case.
    fn word(&self, name: &str) -> Result<String, String> {
        self.text(name).map(str::to_lowercase)
    }

    fn words(&self, name: &str) -> Result<Vec<String>, String> {
        let word = |item| trimmed(item).map(str::to_lowercase);
        let words = self.0[name].as_array().and_then(|items| items.iter().map(word).collect());
        words.ok_or_else(|| needs(name, "a list of words"))
    }

    /// pandas makes `3.0` of a 3 in a column with nulls.
    fn number(&self, name: &str) -> Result<usize, String> {
        let number = self.0[name].as_f64().filter(|it| *it >= 0.0 && it.fract() == 0.0);
        number.map(|it| it as usize).ok_or_else(|| needs(name, "a whole number"))
    }

    fn bound(&self, relation: &str, number: &str) -> Result<Bound, String> {
        match self.0[relation].as_str() {
            Some("at least") => self.number(number).map(Bound::AtLeast),
            Some("less than") => self.number(number).map(Bound::LessThan),
            _ => Err(needs(relation, "\"at least\" or \"less than\"")),
        }
    }
}

fn trimmed(value: &Value) -> Option<&str> {
    value.as_str().map(str::trim).filter(|text| !text.is_empty())
}

fn needs(name: &str, what: &str) -> String {
    format!("needs {what} as `{name}` in its item of `kwargs`")
}
