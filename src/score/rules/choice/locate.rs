//! Finds the option that a reply picks. A letter in passing prose is not a pick.

use std::sync::LazyLock;

use regex::Regex;

use super::options::{Letters, Options, Picked, only};
use crate::score::rules::reply::{self, BoxRun, Marker, first_sentence, is_line_end, is_one_of};
use crate::score::rules::script::has_any;
use crate::score::rules::stance::{alternative, denies, retracts};
use crate::types::pattern;

/// How many bytes at either end of a reply are searched for a choice that has no marker.
const MAX_UNMARKED: usize = 4000;

/// "I choose B", "the best option is B".
static ANNOUNCED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?ix) \b(?: (?:correct|best|right|final|my)\ (?:option|choice|letter|statement)(?:\ is|\ would\ be|:)
            | (?:opción|alternativa|opção|opzione)\ (?:correcta|correta|corretta)\ (?:es|é|è)
            | (?:richtige\ Option\ ist|option\ correcte\ est|правильный\ вариант)
            | (?:I|we)(?:'d|'ll|\ would|\ will)?\ (?:choose|pick|select|go\ with) ) :?",
    )
});

/// "B is correct", "option B is the best answer".
static AFFIRMED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x) (?-u:\b) ([A-Z]) [)*$]*
        (?: \ is\ (?:the\ )?(?:correct|(?:right|best)\ (?:answer|option|choice)|answer)\b
          | \ (?:ist\ (?:die\ )?(?:richtig|korrekt)|es\ (?:la\ )?(?:respuesta\ )?correct
                |est\ (?:correct|la\ bonne)|è\ (?:la\ risposta\ )?corrett|(?:é|está)\ (?:a\ )?corret)
          | [项項]?是?正[确確] | が正解 | 가\ 정답 )",
    )
});

/// A reply that ends "Therefore, B." or "which is option B."
static CLOSING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(?i:therefore|thus|hence|so|answer|, but|it is|it's|(?:is|be|to|with|matches) (?:option|choice))[ ,*(-]+([A-Z])[)*.!]*$",
    )
});

/// A last sentence that concludes with a letter in brackets: "So the best one is (B), which..."
static CONCLUDING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?:^|[.!] )(?:Therefore|Thus|Hence|So),? ([^.]* (?:is|be)(?: option)?):? \**\(([A-Z])\)([^.]*)\.?$",
    )
});

fn tail(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(MAX_UNMARKED))..]
}

impl Options {
    pub fn find(&self, text: &str, strict: bool) -> Option<Picked> {
        let boxes = reply::last_boxes(text);
        if boxes.as_ref().is_some_and(|it| it.contents.is_empty()) {
            return None;
        }
        let boxed = boxes.and_then(|it| Some((it.span.start, self.boxed(text, &it)?)));
        let mut statements = reply::statements(text);
        let stated = statements.find_map(|it| {
            let picked = match it.marker {
                Marker::Shorthand => self.alone(it.text),
                _ => self.leading(it.text),
            };
            Some((it.at, picked?))
        });
        match boxed.into_iter().chain(stated).max_by_key(|(at, _)| *at) {
            Some((at, picked)) => {
                let rest = tail(&text[at..]);
                let goes_on =
                    !rest[first_sentence(rest).len()..].trim_matches(['.', '\n', ' ']).is_empty();
                let changed = if goes_on && retracts(rest) { self.declared(rest) } else { None };
                match changed {
                    Some(other) if other.letters != picked.letters => (!strict).then_some(other),
                    _ => Some(picked),
                }
            }
            None if strict => None,
            None => self.declared(tail(text)).or_else(|| self.unmarked(text)),
        }
    }

    fn boxed(&self, text: &str, boxes: &BoxRun) -> Option<Picked> {
        let (last, others) = boxes.contents.split_last()?;
        let mut picked = self.leading(last)?;
        let unboxed = alternative(&text[boxes.span.end..]).and_then(|it| self.leading(it));
        let is_hedge = boxes.hedged || unboxed.is_some();
        for other in others.iter().filter_map(|it| self.leading(it)).chain(unboxed) {
            picked.letters.extend(other.letters);
        }
        picked.hedged |= is_hedge && picked.letters.len() > 1;
        Some(picked)
    }

    /// The last of "I choose B" and "B is correct".
    fn declared(&self, text: &str) -> Option<Picked> {
        let announced = ANNOUNCED.find_iter(text).filter(|it| !denies(&text[..it.start()]));
        let announced =
            announced.filter_map(|it| Some((it.end(), self.leading(&text[it.end()..])?)));
        announced.chain(self.affirmed(text)).max_by_key(|(at, _)| *at).map(|(_, picked)| picked)
    }

    /// Every option that is called correct since the last conclusion or change of mind.
    fn affirmed(&self, text: &str) -> Option<(usize, Picked)> {
        let mut found: Option<(usize, Picked)> = None;
        for letter in AFFIRMED.captures_iter(text).filter_map(|groups| groups.get(1)) {
            let before = &text[..letter.start()];
            let word = reply::last_word(before.trim_end_matches(['(', '*']));
            if is_one_of(word, &["if", "whether", "nor", "or", "and"]) || denies(before) {
                continue;
            }
            let Some(mut picked) = self.alone(letter.as_str()) else { continue };
            if let Some((end, earlier)) = found {
                let between = before[end..].to_lowercase();
                let conclusions = ["so", "therefore", "thus", "hence", "only", "but", "however"];
                if !has_any(&between, &conclusions) && !retracts(&between) {
                    picked.letters.extend(earlier.letters);
                }
            }
            found = Some((letter.end(), picked));
        }
        found
    }

    fn unmarked(&self, text: &str) -> Option<Picked> {
        let tail = tail(text);
        let head = &text[..text.floor_char_boundary(MAX_UNMARKED)];
        let lines =
            |text| str::split(text, is_line_end).filter(|line: &&str| !line.trim().is_empty());
        let (first, last) = (lines(head).next()?, lines(tail).next_back()?);
        // A reply that goes through the options line by line has not picked one by doing so.
        let labelled = || {
            let labels: Letters =
                lines(head).chain(lines(tail)).filter_map(|it| self.label(it)).collect();
            if labels.len() == 1 { self.label(last).or(self.label(first)) } else { None }
        };
        let bold = || {
            let parts: Vec<_> = last.split("**").collect();
            let parts =
                parts.as_chunks().0.iter().filter(|[lead, _]| !denies(lead)).map(|[_, it]| *it);
            only(parts.filter_map(|it| self.alone(it).or(self.label(it).map(Picked::one))))
        };
        let alone = [head, last, first].into_iter().find_map(|it| self.alone(it));
        let closing = || CLOSING.captures(last)?.get(1).filter(|it| !denies(&last[..it.start()]));
        let alone = alone.or_else(|| self.alone(closing()?.as_str()));
        let found = alone.or_else(|| labelled().or_else(|| self.named(text)).map(Picked::one));
        found.or_else(bold).or_else(|| self.concluded(last))
    }

    fn concluded(&self, line: &str) -> Option<Picked> {
        let (_, [lead, letter, rest]) = CONCLUDING.captures(line.trim_end())?.extract();
        let names_another =
            |text: &str| text.split('(').skip(1).any(|it| self.label(&format!("{it} ")).is_some());
        let is_against =
            has_any(&lead.to_lowercase(), &["wrong", "incorrect", "not", "if", "out", "eliminate"]);
        let is_pick = !is_against && !denies(lead) && !names_another(lead) && !names_another(rest);
        self.alone(letter).filter(|_| is_pick && alternative(rest).is_none())
    }
}
