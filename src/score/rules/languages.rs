//! How an answer is introduced in languages other than English.

use super::script::{is_unspaced, strip_any};

/// The word for "answer", in lower case. A longer word comes before one that it starts with.
const NOUNS: [&str; 33] = [
    "antwort",
    "antwoord",
    "respuesta",
    "resposta",
    "risposta",
    "réponse",
    "reponse",
    "jawabannya",
    "jawaban",
    "jibu",
    "ответ",
    "відповідь",
    "الإجابة",
    "الاجابة",
    "إجابة",
    "الجواب",
    "جواب",
    "پاسخ",
    "उत्तर",
    "जवाब",
    "উত্তর",
    "คำตอบ",
    "答案",
    "答え",
    "答复",
    "解答",
    "回答",
    "正解",
    "正答",
    "答",
    "정답",
    "답변",
    "답",
];

/// "So choose", "the right option": these introduce an answer with no verb.
const CHOOSING: [&str; 16] = [
    "故选",
    "故選",
    "应选",
    "應選",
    "所以选",
    "所以選",
    "因此选",
    "因此選",
    "本题选",
    "本題選",
    "我选",
    "我選",
    "正确选项",
    "正確選項",
    "正确的选项",
    "正確的選項",
];

/// "Right", "final" and "therefore", which may stand before or after the verb.
const QUALIFIERS: [&str; 34] = [
    "correcta",
    "correcte",
    "correta",
    "corretta",
    "certa",
    "esatta",
    "exacte",
    "giusta",
    "final",
    "finale",
    "donc",
    "quindi",
    "portanto",
    "entonces",
    "also",
    "daher",
    "somit",
    "yang benar",
    "sahihi",
    "الصحيحة",
    "الصحيح",
    "النهائية",
    "النهائي",
    "صحیح",
    "درست",
    "应该",
    "應該",
    "应",
    "應",
    "就",
    "择",
    "擇",
    "选项",
    "選項",
];

const VERBS: [&str; 31] = [
    "ist",
    "lautet",
    "is",
    "es",
    "sería",
    "est",
    "serait",
    "é",
    "è",
    "adalah",
    "ni",
    "это",
    "будет",
    "—",
    "هي",
    "هو",
    "है",
    "होगा",
    "হলো",
    "হল",
    "হচ্ছে",
    "হবে",
    "คือ",
    "是",
    "为",
    "為",
    "选",
    "選",
    "は",
    "은",
    "는",
];

/// What follows a marker, and whether the marker ended in a colon.
pub struct Introduced<'a> {
    pub answer: &'a str,
    pub is_label: bool,
}

/// A quick test of whether a marker, in English too, can start with these bytes.
pub fn may_start_marker(bytes: &[u8]) -> bool {
    match bytes {
        [b'a' | b'A', b'n' | b'N', b's' | b'S' | b't' | b'T', ..]
        | [b'r' | b'R', b'e' | b'E' | b'i' | b'I', b's' | b'S' | b'p', ..]
        | [b'r' | b'R', 0xC3, ..]
        | [b'j' | b'J', b'a' | b'i', b'w' | b'b', ..]
        | [0xD0, 0x9E | 0xBE | 0x92 | 0xB2, ..] => true,
        // The first bytes of Arabic, Indic, Chinese and Korean letters.
        [first, ..] => matches!(first, 0xD8 | 0xD9 | 0xE0 | 0xE5..=0xEC),
        [] => false,
    }
}

/// The answer that `text` introduces, as in `Antwort: C` or `正解はBです`.
pub fn introduced<'a>(before: &str, text: &'a str) -> Option<Introduced<'a>> {
    // Bengali writes its colon as a letter.
    if let Some(answer) = text.strip_prefix("উত্তরঃ") {
        return Some(Introduced { answer, is_label: true });
    }
    let choose = text.strip_prefix(['选', '選']).filter(|_| before.ends_with(['，', '。', ',']));
    let mut rest = strip_any(text, &CHOOSING).or_else(|| strip_any(text, &NOUNS)).or(choose)?;
    let wrong =
        ["falsche ", "mauvaise ", "еверный ", "еправильный ", "गलत ", "ভুল ", "错误", "錯誤"];
    if wrong.iter().any(|it| before.ends_with(it)) || before.ends_with(['不', '오', '誤']) {
        return None;
    }
    let mut has_verb = false;
    for _ in 0..5 {
        let next = rest.trim_start_matches([' ', '*', '_', '\u{a0}', '\u{202f}', '、']);
        if let Some(answer) = next.strip_prefix(':') {
            return Some(Introduced { answer, is_label: true });
        }
        if let Some(after) = strip_any(next, &QUALIFIERS) {
            rest = after;
        } else if let Some(after) = strip_any(next, &VERBS) {
            (rest, has_verb) = (after, true);
        } else {
            break;
        }
    }
    // Outside the Latin script the verb comes last, or there is none.
    let needs_verb = text.starts_with(|c: char| c.is_ascii());
    let is_heading = rest.trim_start_matches(['*', ' ']).starts_with('\n')
        && before.trim_end_matches(['*', ' ']).ends_with('#');
    let is_next = rest.trim_start_matches([' ', '*', '(']).starts_with(|c: char| {
        // A digit right after such a noun numbers it.
        c.is_ascii_uppercase() || (c.is_ascii_digit() && !text.starts_with(is_unspaced))
    });
    (has_verb || is_heading || (is_next && !needs_verb))
        .then_some(Introduced { answer: rest, is_label: is_heading })
}
