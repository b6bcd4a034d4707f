//! Where a run of digits ends, and which of the marks in it is the decimal one.

/// Splits off digits with their thousands separators and decimal places.
pub fn digits(text: &str) -> Option<(&str, &str)> {
    let mut end = run(text);
    if (1..=3).contains(&end) && !text.starts_with('0') {
        end = grouped(text, end);
    }
    let marks: &[&str] = match &text[..end] {
        "" => &["."],
        whole if whole.contains(',') => &["."],
        whole if whole.contains('.') => &[","],
        _ => &[".", ",", "{,}"],
    };
    if let Some(mark) = marks.iter().find(|mark| text[end..].starts_with(**mark)) {
        let places = run(&text[end + mark.len()..]);
        let after = &text[end + mark.len() + places..];
        // In `1,2,3` and `1,2.5` the commas separate items.
        let is_list = *mark != "." && after.strip_prefix([',', '.']).is_some_and(|it| run(it) > 0);
        if places > 0 && !is_list {
            end += mark.len() + places;
        }
    }
    (end > 0).then(|| text.split_at(end))
}

/// How many of the digits that [`digits`] split off are decimal places.
pub fn places(number: &str) -> usize {
    let lead = number.trim_end_matches(|c: char| c.is_ascii_digit());
    let last = number.len() - lead.len();
    if let Some(whole) = lead.strip_suffix('.') {
        return if whole.contains('.') { 0 } else { last };
    }
    let Some(whole) = lead.strip_suffix(',').or_else(|| lead.strip_suffix("{,}")) else { return 0 };
    let is_first_group = whole.len() <= 3 && !whole.starts_with('0');
    let is_thousands = last == 3 && (is_first_group || whole.contains(','));
    if is_thousands { 0 } else { last }
}

fn run(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}

/// Where the groups of three that follow the `first` digits end.
fn grouped(text: &str, first: usize) -> usize {
    let separators =
        [",\\!", ",", "{,}", "\\,", "\\ ", " ", "'", "_", "\u{a0}", "\u{2009}", "\u{202f}", "."];
    let Some(separator) = separators.into_iter().find(|it| text[first..].starts_with(it)) else {
        return first;
    };
    let group = |at: usize| text[at..].strip_prefix(separator).map_or(0, run);
    let (mut at, mut end) = (first, first);
    // India groups by two above the last three digits: 12,50,000.
    while separator == "," && group(at) == 2 && at < 12 {
        at += 3;
    }
    while group(at) == 3 {
        at += separator.len() + 3;
        end = at;
    }
    // One point is decimal, unless a decimal comma follows: 1.250, but 1.250,50 and 1.250.000.
    let has_places = || {
        let places = text[end..].strip_prefix(',').map_or(0, run);
        places > 0 && text[end + 1 + places..].strip_prefix('.').is_none_or(|it| run(it) == 0)
    };
    if separator == "." && end == first + 4 && !has_places() { first } else { end }
}
