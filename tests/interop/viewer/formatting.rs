//! Real models' replies are shown as they were written.

use std::fs::{self, File};
use std::io::read_to_string;

use flate2::read::GzDecoder;
use serde_json::Value;

use crate::interop::shared;
use crate::serve::formatting::{Reader, check};

fn real_replies() -> Vec<String> {
    let rows =
        |text: String| -> Vec<Value> { text.lines().map(|line| line.parse().unwrap()).collect() };
    let mut replies = Vec::new();
    for folder in fs::read_dir(shared("data/benchmarks")).unwrap() {
        let path = folder.unwrap().path().join("replies.jsonl.gz");
        if path.exists() {
            let text = read_to_string(GzDecoder::new(File::open(path).unwrap())).unwrap();
            replies.extend(rows(text).iter().map(|row| row["recorded_reply"].clone()));
        }
    }
    for row in rows(fs::read_to_string(shared("data/gsm8k/solutions.jsonl")).unwrap()) {
        replies
            .extend(row.as_object().unwrap().values().filter_map(|it| it.get("solution").cloned()));
    }
    let texts = replies.iter().filter_map(Value::as_str);
    // A longer text is cut, which the page says.
    texts.filter(|text| (1..=30_000).contains(&text.len())).map(String::from).collect()
}

#[test]
fn shared_real_replies_keep_their_characters_and_are_formatted() {
    let replies = real_replies();
    assert!(replies.len() > 12_000, "{}", replies.len());
    let pages = Reader::start().pages_of(&replies);
    let shown = || replies.iter().zip(&pages);
    let problems: Vec<_> = shown().filter_map(|(reply, html)| check(reply, html).err()).collect();
    assert!(
        problems.is_empty(),
        "{} differ: {:#?}",
        problems.len(),
        &problems[..problems.len().min(8)]
    );

    // Of the replies that have a mark outside code, the share in which it has its effect.
    for (mark, element, least) in [
        ("", "class=\"prose\"", 0.99),
        (" **", "<strong>", 0.8),
        (" \\(", "<math", 0.8),
        ("|\n|", "<table>", 0.5),
    ] {
        let marked: Vec<_> = shown()
            .filter(|(reply, _)| {
                reply.contains(mark) && (mark.is_empty() || !reply.contains("```"))
            })
            .collect();
        let formatted = marked.iter().filter(|(_, html)| html.contains(element)).count();
        eprintln!("{element}: {formatted} of {}", marked.len());
        assert!(formatted as f64 > least * marked.len() as f64, "{element}");
    }
}
