//! The units that are known by name, and their spellings.

/// Each unit's spellings, the usual one first. A final `s` is ignored.
const SPELLINGS: [&str; 26] = [
    "% percent",
    "° degree deg",
    "rad radian",
    "mm millimeter millimetre",
    "cm centimeter centimetre",
    "m meter metre",
    "km kilometer kilometre",
    "in inch inches",
    "ft foot feet",
    "yd yard",
    "mi mile",
    "mg milligram",
    "g gram",
    "kg kilogram",
    "lb pound",
    "oz ounce",
    "ml milliliter millilitre",
    "L l liter litre",
    "s sec second",
    "min minute",
    "h hr hour",
    "mi/h mph",
    "cent",
    "am",
    "pm",
    "/ per",
];

pub fn is_known(word: &str) -> bool {
    word == "sq" || usual(word).is_some()
}

/// The usual spelling of the unit that `word` names.
pub fn usual(word: &str) -> Option<&'static str> {
    let has = |list: &&str| {
        list.split(' ').any(|it| it == word || (it.len() > 1 && Some(it) == word.strip_suffix('s')))
    };
    SPELLINGS.into_iter().find(has)?.split(' ').next()
}
