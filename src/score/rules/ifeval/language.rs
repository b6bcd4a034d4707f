//! Whether a text is in a language: by its script, and within a script by its commonest words.

use std::collections::BTreeMap;

/// How many of another language's words show that a text is in that one.
const MIN_EVIDENCE: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Script {
    Latin,
    Cyrillic,
    Arabic,
    Devanagari,
    Bengali,
    Gurmukhi,
    Gujarati,
    Tamil,
    Telugu,
    Kannada,
    Thai,
    Hangul,
    Other,
}

impl Script {
    fn of(letter: char) -> Self {
        match u32::from(letter) {
            0..0x250 | 0x1e00..0x1f00 => Self::Latin,
            0x400..0x530 => Self::Cyrillic,
            0x600..0x700 | 0x750..0x780 | 0xfb50..0xfe00 | 0xfe70..0xff00 => Self::Arabic,
            0x900..0x980 => Self::Devanagari,
            0x980..0xa00 => Self::Bengali,
            0xa00..0xa80 => Self::Gurmukhi,
            0xa80..0xb00 => Self::Gujarati,
            0xb80..0xc00 => Self::Tamil,
            0xc00..0xc80 => Self::Telugu,
            0xc80..0xd00 => Self::Kannada,
            0xe00..0xe80 => Self::Thai,
            0x1100..0x1200 | 0x3130..0x3190 | 0xac00..0xd7b0 => Self::Hangul,
            _ => Self::Other,
        }
    }
}

/// Its ISO 639-1 code, its script, and common words that tell it from the others in that script.
#[derive(Clone, Copy)]
pub struct Language(&'static str, Script, &'static str);

#[rustfmt::skip]
const LANGUAGES: [Language; 25] = [
    Language("en", Script::Latin, "the and of to is that it for you with are this was be have not on in a i as at by from or my your we they will can"),
    Language("de", Script::Latin, "der die das und ist nicht ein eine zu den mit von sie ich es auf für sich dem auch in im wir sind"),
    Language("es", Script::Latin, "el la los las y es que de en un una por con para del se su como pero más"),
    Language("fi", Script::Latin, "ja on ei että se hän oli ovat mutta kun niin myös joka tai ole kuin sen tämä voi jos"),
    Language("fr", Script::Latin, "le la les et est que de des un une pour dans du pas vous je il qui sur avec"),
    Language("it", Script::Latin, "il la le e è che di un una per con non del della sono si gli nel più in a i"),
    Language("pt", Script::Latin, "o os e é que de um uma para com não do da em no na se por mais você a as"),
    Language("sw", Script::Latin, "na ya wa kwa ni za katika la kuwa hii yake cha kama lakini sana hakuna mtu je au huo"),
    Language("vi", Script::Latin, "và là của có không được trong một những các cho với người này để bạn tôi đã khi"),
    Language("bg", Script::Cyrillic, "е да се са че от това като ще който която във със към много беше може си"),
    Language("ru", Script::Cyrillic, "что это как он она был была мы вы его для из к я который или чтобы очень"),
    Language("ar", Script::Arabic, "في من على إلى أن هذا هذه التي الذي عن مع هو هي كان لا"),
    Language("fa", Script::Arabic, "است را از به در که این با برای های می آن یک شد من"),
    Language("ur", Script::Arabic, "ہے ہیں کے کی کا میں اور سے کو نے یہ پر ایک تھا کہ"),
    Language("hi", Script::Devanagari, "है हैं का की के में और से को यह नहीं एक था लिए हुआ होता होती पर"),
    Language("mr", Script::Devanagari, "आहे आहेत आणि हे ही या मध्ये नाही एक होते होता होती आली तो ते मी साठी"),
    Language("ne", Script::Devanagari, "छ छन् र हो को मा यो पनि एक थियो लागि गर्न हुन्छ भने छैन"),
    Language("bn", Script::Bengali, ""),
    Language("gu", Script::Gujarati, ""),
    Language("kn", Script::Kannada, ""),
    Language("ko", Script::Hangul, ""),
    Language("pa", Script::Gurmukhi, ""),
    Language("ta", Script::Tamil, ""),
    Language("te", Script::Telugu, ""),
    Language("th", Script::Thai, ""),
];

impl Language {
    /// An error continues a sentence that names the instruction.
    pub fn from_code(code: &str) -> Result<Self, String> {
        LANGUAGES.into_iter().find(|it| it.0 == code).ok_or_else(|| {
            format!("can tell only the languages {}", LANGUAGES.map(|it| it.0).join(", "))
        })
    }

    /// A text that gives too little to go by, such as one with no letters, fits.
    pub fn fits(self, text: &str) -> bool {
        let Self(_, script, _) = self;
        let mut letters = BTreeMap::<_, usize>::new();
        for letter in text.chars().filter(|c| c.is_alphabetic()) {
            *letters.entry(Script::of(letter)).or_default() += 1;
        }
        if letters.values().max() > letters.get(&script) {
            return false;
        }
        let (text, mut words) = (text.to_lowercase(), BTreeMap::<_, usize>::new());
        let is_gap =
            |c: char| c.is_whitespace() || c.is_ascii_punctuation() || "।،۔؟«»".contains(c);
        for word in text.split(is_gap) {
            *words.entry(word).or_default() += 1;
        }
        let evidence = |Self(_, _, common): Self| -> usize {
            common.split_whitespace().filter_map(|word| words.get(word)).sum()
        };
        let mut rivals = LANGUAGES.into_iter().filter(|it| it.1 == script).map(evidence);
        let own = evidence(self);
        rivals.all(|rival| rival <= own || rival < MIN_EVIDENCE)
    }
}
