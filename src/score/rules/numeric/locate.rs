//! Finds which of a reply's numbers is its answer.

use num_rational::BigRational;

use crate::score::rules::amount::Amount;
use crate::score::rules::math;
use crate::score::rules::number::{CURRENCIES, Number, numbers, skip_filler};
use crate::score::rules::reply::{
    self, BoxRun, Marker, Statement, first_claim, first_sentence, is_one_of, last_word, strip_word,
};
use crate::score::rules::stance::{alternative, denies, doubts, is_denied_by, joins_guesses};
use crate::score::rules::unit::Unit;

/// How many bytes before the last number are searched for the start of its sentence.
const MAX_SENTENCE: usize = 600;

const OPERATORS: [&str; 13] =
    ["+", "-", "−", "–", "*", "×", "x", "·", "/", "÷", "\\times", "\\cdot", "\\div"];

/// How a sentence after the answer starts.
const CLOSING_REMARKS: [&str; 7] =
    ["let me know", "feel free", "I hope", "hope this", "note:", "check:", "confidence"];

/// What a reply gives as its answer. A range, a sum or a time of day has no amount.
pub struct FoundAnswer<'a> {
    pub text: &'a str,
    pub amount: Option<Amount>,
}

/// The amount that `text` states, if it states exactly one.
pub fn single_amount(text: &str) -> Option<Amount> {
    let mut all = numbers(text);
    if let Some(number) = all.next()
        && all.next().is_none()
        && is_in_prose(text, &number)
        && let Some(amount) = read(text, &[number], 0).amount
    {
        return Some(amount);
    }
    Some(Amount { unit: last_unit(text, ""), ..math::amount(text)? })
}

/// The unit of the last number in a formula, which may also follow the formula.
fn last_unit(formula: &str, after: &str) -> Option<Unit> {
    let number = numbers(formula).last()?;
    Unit::around(&formula[..number.start], &formula[number.end..])
        .or_else(|| Unit::around("", after))
}

/// Tells `about 3 eggs` and `3kg` from `3x` and `x > 3`.
fn is_in_prose(text: &str, number: &Number) -> bool {
    let (before, after) = (&text[..number.start], &text[number.end..]);
    let is_formula = |part: &str| {
        let is_command =
            |rest: &str| rest.starts_with(char::is_alphabetic) && !rest.starts_with("text");
        part.contains(['<', '>', '≤', '≥', '≠', '+']) || part.split('\\').skip(1).any(is_command)
    };
    let is_variable =
        after.len() == 1 && after.starts_with(|c: char| c.is_alphabetic() && !"mgsLh".contains(c));
    !is_variable && !is_formula(before) && !is_formula(after)
}

pub fn find(text: &str, strict: bool) -> Option<FoundAnswer<'_>> {
    let boxed = reply::last_boxes(text);
    let mut statements = reply::statements(text);
    if let Some(boxed) = boxed {
        let mut later = statements.take_while(|it| it.at >= boxed.span.end);
        return later.find_map(|it| leading(it.text)).or_else(|| in_boxes(text, &boxed));
    }
    let stated = statements.find_map(|it| stated(it));
    stated.or_else(|| if strict { None } else { concluding(text).or_else(|| spelled(text)) })
}

/// Several boxes give an amount only if they all give the same one.
fn in_boxes<'a>(text: &'a str, boxes: &BoxRun<'a>) -> Option<FoundAnswer<'a>> {
    let after = &text[boxes.span.end..];
    let amount = |content| match math::amount(content) {
        Some(amount) => Some(Amount { unit: last_unit(content, after), ..amount }),
        None => single_amount(content),
    };
    let (last, others) = boxes.contents.split_last()?;
    let is_only = |given: &Amount| {
        others.iter().all(|other| amount(other).is_some_and(|it| it.matches(given, None)))
    };
    // In "\boxed{5} or maybe 6" the other guess has no box. In "or 1.41" it only rounds.
    let is_hedged = |given: &Amount| {
        let Some(other) = alternative(after).and_then(leading) else { return false };
        let claim = first_claim(after).trim_end_matches([')', '$']);
        let is_guess = doubts(claim) || (claim.ends_with(other.text) && !other.text.contains('.'));
        is_guess && other.amount.is_some_and(|it| !it.matches(given, None))
    };
    let amount = amount(last).filter(|it| is_only(it) && !is_hedged(it));
    Some(FoundAnswer { text: last, amount })
}

fn stated(statement: Statement<'_>) -> Option<FoundAnswer<'_>> {
    let text = statement.text;
    match statement.marker {
        Marker::Tag => leading(text).or_else(|| concluding(text)),
        Marker::Verb => leading(text),
        Marker::Label if statement.opens_working() => {
            leading(text).filter(|it| it.amount.is_some() && skip_filler(text).starts_with(it.text))
        }
        Marker::Label => leading(text).or_else(|| in_sentence(first_sentence(text))),
        Marker::Shorthand => {
            // Anything but a last line, or a line with a number alone, is a heading or a dialogue.
            let (line, below) = text.split_once('\n').unwrap_or((text, ""));
            let is_bare = || !line.contains(char::is_alphabetic);
            if below.trim().is_empty() || is_bare() { leading(line) } else { None }
        }
    }
}

/// The number that `text` starts with or, if it starts with a calculation, its result.
fn leading(text: &str) -> Option<FoundAnswer<'_>> {
    // The currency sign stays, since it tells `$5k` from `5k`.
    let filler = &text[..text.len() - skip_filler(text).len()];
    let from = filler.strip_suffix(CURRENCIES).unwrap_or(filler).len();
    let sentence = first_claim(&text[from..]);
    let all: Vec<_> = numbers(sentence).collect();
    if all.first().is_none_or(|it| it.start > filler.len() - from) {
        return spelled(sentence);
    }
    let mut chosen = 0;
    for (at, pair) in all.windows(2).enumerate() {
        let gap = &sentence[pair[0].end..pair[1].start];
        let is_calculating = at > chosen;
        if gap.contains(['=', '≈']) || gap.contains("\\approx") {
            // After a finished answer, `42 = 6 * 7` and `2 hours = 120 minutes` only explain it.
            if !is_calculating {
                break;
            }
            chosen = at + 1;
        } else if gap.contains(',') || !(is_operator(gap) || gap.split(' ').any(is_operator)) {
            break;
        }
    }
    let continues_list = |next: &Number| {
        let (gap, after) = (&sentence[all[0].end..next.start], &sentence[next.end..]);
        let goes_on = |c: char| matches!(c, ',' | ';') || (gap == " " && c.is_ascii_digit());
        (matches!(gap.trim(), "," | ";" | "and") || gap == " ")
            && (after.is_empty() || after.trim_start().starts_with(goes_on))
    };
    if all.get(1).is_some_and(continues_list) {
        return Some(FoundAnswer { text: sentence, amount: None });
    }
    Some(read(sentence, &all, chosen))
}

/// The answer in a sentence that is labelled as one: "She saves $40 in 5 weeks".
fn in_sentence(sentence: &str) -> Option<FoundAnswer<'_>> {
    let all: Vec<_> = numbers(sentence).collect();
    let all = without_remarks(sentence, &all);
    let is_circumstance = |number: &Number| {
        let words = ["in", "after", "for", "over", "per", "every", "during", "from", "the", "all"];
        number.start == 0 || is_one_of(last_word(&sentence[..number.start]), &words)
    };
    let chosen = bold(sentence, all).or_else(|| all.iter().rposition(|it| !is_circumstance(it)));
    Some(read(sentence, all, chosen.or(all.len().checked_sub(1))?))
}

/// The last number, unless its sentence has one in bold or it is in a closing remark.
fn concluding(text: &str) -> Option<FoundAnswer<'_>> {
    let sentence = last_sentence_with_a_number(text)?;
    let opening = sentence.trim_start_matches([' ', '*', '(']);
    let is_closing_remark =
        CLOSING_REMARKS.iter().any(|words| strip_word(opening, words).is_some());
    let earlier = || last_sentence_with_a_number(&text[..text.len() - sentence.len()]);
    let sentence = if is_closing_remark {
        earlier().unwrap_or(sentence)
    } else if alternative(opening).is_some() {
        &text[text.len() - sentence.len() - earlier().map_or(0, str::len)..]
    } else {
        sentence
    };
    let all: Vec<_> = numbers(sentence).collect();
    let all = without_remarks(sentence, &all);
    Some(read(sentence, all, bold(sentence, all).or(all.len().checked_sub(1))?))
}

/// `text` from the start of that sentence.
fn last_sentence_with_a_number(text: &str) -> Option<&str> {
    let last = numbers(text).last()?;
    let from = text.ceil_char_boundary(last.start.saturating_sub(MAX_SENTENCE));
    let mut before = text[from..last.start].char_indices().rev();
    let end = before.find(|&(at, c)| reply::ends_sentence(text, from + at, c));
    Some(&text[end.map_or(from, |(at, c)| from + at + c.len_utf8())..])
}

/// Drops the numbers of a reason or an aside that follows a number: "18 (9 eggs at $2)".
fn without_remarks<'a, 'b>(sentence: &str, all: &'a [Number<'b>]) -> &'a [Number<'b>] {
    let starts_remark = |at: &usize| {
        let gap = &sentence[all[at - 1].end..all[*at].start];
        let is_aside = gap.rsplit_once(" (").is_some_and(|(lead, inside)| {
            let after = sentence[all[*at].end..].split_once(')').map(|(_, after)| after);
            let is_last = after.is_some_and(|after| numbers(after).next().is_none());
            let is_bare = inside.is_empty() && sentence[all[*at].end..].starts_with(')');
            is_last && !is_bare && !inside.contains(')') && !is_operator(lead) && !doubts(inside)
        });
        let mut words = gap.split(|c: char| !c.is_alphabetic());
        let is_reason =
            words.any(|word| is_one_of(word, &["because", "since", "not"])) || denies(gap);
        let resumes = |pair: &[Number]| {
            let gap = &sentence[pair[0].end..pair[1].start];
            gap.contains(", ") || gap.contains(" so ") || gap.contains(" but ")
        };
        let is_footnote = gap.ends_with(" [") && sentence[all[*at].end..].starts_with(']');
        is_aside || is_footnote || (is_reason && !all[*at..].windows(2).any(resumes))
    };
    &all[..(1..all.len()).find(starts_remark).unwrap_or(all.len())]
}

/// The only number in bold, if it is not part of a label such as `**Step 3:**`.
fn bold(sentence: &str, all: &[Number]) -> Option<usize> {
    let is_bold = |at: &usize| {
        let (before, after) = (&sentence[..all[*at].start], &sentence[all[*at].end..]);
        let is_label =
            |(inside, rest): (&str, &str)| inside.ends_with(':') || rest.starts_with(':');
        before.matches("**").count() % 2 == 1
            && after.split_once("**").is_some_and(|it| !is_label(it))
    };
    let mut found = (0..all.len()).filter(is_bold);
    let first = found.next()?;
    if found.next().is_some() { None } else { Some(first) }
}

/// The number `all[at]`, or no amount if its neighbours make it a part of something else.
fn read<'a>(text: &'a str, all: &[Number], at: usize) -> FoundAnswer<'a> {
    let number = &all[at];
    let with = |first: &Number, second: &Number| {
        let found = FoundAnswer { text: &text[first.start..second.end], amount: None };
        are_joined(text, first, second).then_some(found)
    };
    let joined = at.checked_sub(1).and_then(|before| with(&all[before], number));
    joined.or_else(|| with(number, all.get(at + 1)?)).unwrap_or_else(|| {
        let (before, after) = (&text[..number.start], &text[number.end..]);
        let before = before.trim_end_matches([' ', '{', '(', '$', '*']);
        let qualifiers =
            ["\\sqrt", "√", "sqrt", "\\pm", "±", "\\frac", "\\overline", "\\log", "\\ln"];
        let is_qualified = qualifiers.iter().any(|it| before.ends_with(it))
            || denies(before)
            || is_denied_by(after)
            || ends_list(text, &all[..=at])
            || text[..number.start].ends_with("}{")
            || ["\\pi", "π", "\\sqrt", "√"].iter().any(|it| after.trim_start().starts_with(it))
            || after.strip_prefix(['+', '^']).is_some_and(|it| it.starts_with(char::is_alphabetic));
        let amount = if is_qualified { None } else { Amount::of(number) };
        let amount =
            amount.map(|it| Amount { unit: Unit::around(&text[..number.start], after), ..it });
        FoundAnswer { text: &text[number.start..number.end], amount }
    })
}

/// Whether two numbers form a range, a pair of guesses or an unfinished calculation.
fn are_joined(text: &str, first: &Number, second: &Number) -> bool {
    let gap = &text[first.end..second.start];
    let word = gap.trim_matches(|c: char| " *,$\\()".contains(c) || CURRENCIES.contains(&c));
    let opener = last_word(text[..first.start].trim_end_matches(['$', '*']));
    let differ = || match (Amount::of(first), Amount::of(second)) {
        (Some(a), Some(b)) => !a.matches(&b, None),
        _ => true,
    };
    match word {
        "and" => opener.eq_ignore_ascii_case("between"),
        "to" => !opener.eq_ignore_ascii_case("from") && first.value() < second.value(),
        _ => is_operator(gap) || (are_guesses(gap, &text[second.end..]) && differ()),
    }
}

/// Tells "30 days or 45 days" from "90 minutes, or 1.5 hours", given what follows each number.
fn are_guesses(gap: &str, after: &str) -> bool {
    const MAX_UNIT: usize = 30;
    if joins_guesses(gap) {
        return true;
    }
    let mut ends = gap.char_indices().take(MAX_UNIT).filter(|(_, c)| !c.is_ascii_alphabetic());
    let Some((end, _)) = ends.find(|(at, _)| joins_guesses(&gap[*at..])) else { return false };
    let is_gap = |c: char| !c.is_alphanumeric();
    let (unit, after) =
        (gap[..end].trim_matches(is_gap), first_sentence(after).trim_matches(is_gap));
    after.is_empty() || after.starts_with(unit.trim_end_matches('s')) || doubts(gap)
}

/// Whether the last of `all` is the third or a later item of a list.
fn ends_list(text: &str, all: &[Number]) -> bool {
    let [.., a, b, c] = all else { return false };
    let link = |first: &Number, second: &Number| {
        text[first.end..second.start].trim_matches(|c| " *$".contains(c))
    };
    let commas = ["", ",", ";", "，", "、"];
    commas.contains(&link(a, b))
        && (commas.contains(&link(b, c)) || link(b, c).trim_start_matches(", ") == "and")
}

fn is_operator(gap: &str) -> bool {
    OPERATORS.contains(&gap.trim_matches(|c: char| " ()".contains(c) || CURRENCIES.contains(&c)))
}

/// A number below a hundred in words, if `text` holds nothing else.
fn spelled(text: &str) -> Option<FoundAnswer<'_>> {
    const SMALL: &str = "zero one two three four five six seven eight nine ten eleven twelve \
                         thirteen fourteen fifteen sixteen seventeen eighteen nineteen";
    const TENS: &str = "twenty thirty forty fifty sixty seventy eighty ninety";
    let index =
        |list: &str, word: &str| list.split(' ').position(|it| it.eq_ignore_ascii_case(word));
    let text = text.trim_matches(|c: char| !c.is_alphanumeric());
    let value = match text.split_once(['-', ' ']) {
        None => index(SMALL, text).or_else(|| Some(index(TENS, text)? * 10 + 20))?,
        Some((tens, ones)) => {
            index(TENS, tens)? * 10 + 20 + index(SMALL, ones).filter(|it| (1..10).contains(it))?
        }
    };
    let amount =
        Amount { value: BigRational::from_integer(value.into()), percent: false, unit: None };
    Some(FoundAnswer { text, amount: Some(amount) })
}
