//! Text that is to stay as it is in a spreadsheet, which reads `007` as 7 and `1/2` as a date.

/// Excel's limit, in UTF-16 units, less room for the line that says what was left out.
const MAX_UNITS: usize = 32_767 - 200;
/// A spreadsheet writes a longer number with an exponent.
const MAX_NUMBER_CHARS: usize = 11;
const ID_PREFIX: &str = "id:";
/// Takes no room, and makes a cell text.
const WORD_JOINER: char = '\u{2060}';
const MONTHS: &str =
    "january february march april may june july august september october november december";

/// An id that could come back changed gets a prefix.
pub fn of_id(id: &str) -> String {
    let is_plain = id.starts_with(|c: char| c.is_ascii_alphanumeric()) && id.trim_end() == id;
    let is_safe = is_plain && !id.starts_with(ID_PREFIX) && !is_reinterpreted(id);
    if is_safe { id.to_owned() } else { format!("{ID_PREFIX}{id}") }
}

pub fn id_in(cell: &str) -> &str {
    cell.strip_prefix(ID_PREFIX).unwrap_or(cell)
}

/// Text that is too long loses its middle, since the end of a reply is where its answer is.
pub fn of_text(text: &str) -> String {
    let mut cell = String::from_iter(is_reinterpreted(text).then_some(WORD_JOINER));
    for c in text.replace("\r\n", "\n").chars() {
        match c {
            '\n' | '\t' => cell.push(c),
            _ if c.is_control() => cell.extend(c.escape_debug()),
            _ => cell.push(c),
        }
    }
    if cell.encode_utf16().count() <= MAX_UNITS {
        return cell;
    }
    let (head, tail) =
        (bytes_in_half(cell.chars()), cell.len() - bytes_in_half(cell.chars().rev()));
    let left_out = cell[head..tail].chars().count();
    let gap = format!("[{left_out} characters are left out; `rollbook serve --edit` shows them]");
    format!("{}\n\n{gap}\n\n{}", &cell[..head], &cell[tail..])
}

/// The length of as many of `chars` as fill half a cell.
fn bytes_in_half(chars: impl Iterator<Item = char>) -> usize {
    let mut units = 0;
    let fitting = chars.take_while(|c| {
        units += c.len_utf16();
        units <= MAX_UNITS / 2
    });
    fitting.map(char::len_utf8).sum()
}

/// Whether a spreadsheet could take `text` for a number, a date or a truth value, and show or save
/// it in another way.
fn is_reinterpreted(text: &str) -> bool {
    let text = text.trim().to_lowercase();
    if let Ok(number) = text.parse::<f64>() {
        return number.to_string() != text || text.len() > MAX_NUMBER_CHARS;
    }
    let is_month = |word: &str| word.len() >= 3 && MONTHS.split(' ').any(|it| it.starts_with(word));
    let is_marker = |word| ["e", "t", "z", "am", "pm"].contains(&word) && !text.starts_with(word);
    let mut words = text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
    let is_figure = text.contains(|c: char| c.is_ascii_digit())
        && text.chars().all(|c| c.is_alphanumeric() || " .,:/-%$€£()".contains(c))
        && !text.contains(" - ")
        && words.all(|word| is_month(word) || is_marker(word));
    is_figure || text == "true" || text == "false"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_id_that_a_spreadsheet_would_change_gets_a_prefix() {
        for id in ["007", "1e5", "1234567890123456", "3-4", "MARCH1", "true", "=a", "id:x", "1.50"]
        {
            assert_eq!((of_id(id), id_in(&of_id(id))), (format!("id:{id}"), id));
        }
        for id in ["0193e5a0c1d27b3f8a4e5f60718293a4", "7", "e1", "ep-1", "a@2"] {
            assert_eq!(of_id(id), id);
        }
    }

    #[test]
    fn a_fraction_stays_a_fraction_and_a_number_a_number() {
        let cells = ["1/2", "-18", "1 + 1", "a\0\r\nb"].map(of_text);
        assert_eq!(cells, ["\u{2060}1/2", "-18", "1 + 1", "a\\0\nb"]);
    }

    #[test]
    fn long_text_keeps_both_ends_within_the_limit() {
        let cell = of_text(&format!("start{}end", "😀".repeat(40_000)));
        assert!(cell.starts_with("start") && cell.ends_with("end"));
        assert!((32_000..=32_767).contains(&cell.encode_utf16().count()));
    }
}
