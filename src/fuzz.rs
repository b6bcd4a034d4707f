//! What the targets in `fuzz/` call: a function for each of rollbook's own parsers, which panics
//! if the parser does, or if it breaks a rule that holds for every input.

use std::fs;
use std::io::{Cursor, Write};
use std::path::PathBuf;

use bytes::Bytes;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::config::{Config, Layer, Table, parse_arguments};
use crate::provider::dialect::{Dialect, Reader};
use crate::score::rules::Rule;
use crate::store::search::Terms;
use crate::taskset::data::{Files, Options};
use crate::taskset::source::Source;
use crate::transfer::import;
use crate::types::{Prompt, Task};
use crate::{secrets, server};

/// The first line is the reference, with any question after a tab, and the rest is the reply.
pub fn numbers(input: &[u8]) {
    grade(&["numeric", "choice", "json", "exact"], input);
}

/// As [`numbers`].
pub fn latex(input: &[u8]) {
    grade(&["math"], input);
}

/// As [`numbers`].
pub fn literals(input: &[u8]) {
    grade(&["python_value", "sequence"], input);
}

/// As [`numbers`].
pub fn phrases(input: &[u8]) {
    grade(&["short_answer", "contains"], input);
}

/// The first line is a row of IFEval, and the rest is the reply. What passes strictly passes loosely.
pub fn instructions(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let (row, reply) = text.split_once('\n').unwrap_or((&text, ""));
    let Ok(row) = serde_json::from_str(row) else { return };
    let task = Task { row, ..Task::default() };
    let [strict, loose] = [false, true].map(|loose| {
        let options = table(json!({"loose": loose, "count": "followed"}));
        let rule = Rule::from_config("ifeval", &options).expect("the options are valid");
        let score = rule.grade(reply, None, &task).ok().map(|verdict| verdict.score);
        assert_eq!(score.is_some(), rule.check(None, &task).is_ok());
        score
    });
    assert!(strict <= loose);
}

/// A file that is read as CSV, whatever its delimiter and encoding, and as JSON rows.
pub fn tables(input: &[u8]) {
    read_rows("rows.csv", input);
    read_rows("rows.json", input);
}

/// The XML of an Excel workbook's only sheet. Its second style is a percentage, and its third a date.
pub fn workbooks(input: &[u8]) {
    let link = |kind: &str, target: &str| {
        let types = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
        let link = format!(r#"<Relationship Id="a" Type="{types}/{kind}" Target="{target}"/>"#);
        format!("<Relationships>{link}</Relationships>").into_bytes()
    };
    let styles = br#"<styleSheet><cellXfs>
        <xf numFmtId="0"/><xf numFmtId="9"/><xf numFmtId="14"/></cellXfs></styleSheet>"#;
    let sheets = br#"<workbook><sheets><sheet name="A" sheetId="1" r:id="a"/></sheets></workbook>"#;
    let parts: [(&str, &[u8]); 5] = [
        ("_rels/.rels", &link("officeDocument", "xl/workbook.xml")),
        ("xl/_rels/workbook.xml.rels", &link("worksheet", "worksheets/a.xml")),
        ("xl/workbook.xml", sheets),
        ("xl/styles.xml", styles),
        ("xl/worksheets/a.xml", input),
    ];
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let stored =
        zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for (name, xml) in parts {
        zip.start_file(name, stored).expect("the names differ");
        zip.write_all(xml).expect("it is in memory");
    }
    read_rows("rows.xlsx", zip.finish().expect("it is in memory").get_ref());
}

/// The first byte chooses the dialect and the size of the chunks, which must make no difference.
pub fn streams(input: &[u8]) {
    let Some((&choice, body)) = input.split_first() else { return };
    let choice = usize::from(choice);
    let read = |size: usize| {
        let mut reader = Reader::new(Dialect::ALL[choice % 3]);
        for chunk in body.chunks(size) {
            if !reader.is_done() {
                reader.push(Bytes::copy_from_slice(chunk)).ok()?;
            }
        }
        let reply = reader.finish().ok()?;
        Some((reply.message.content, reply.message.reasoning, reply.finish_reason, reply.usage))
    };
    assert_eq!(read(usize::MAX), read(1 + choice / 3));
}

/// A file of results, in any format.
pub fn imports(input: &[u8]) {
    for name in ["results.json", "results.csv"] {
        let (_folder, path) = saved(name, input);
        for source in import::find(&path, &Default::default()).into_iter().flatten() {
            let (sender, _batches) = tokio::sync::mpsc::channel(input.len() + 1);
            import::read_source(&source, sender);
        }
    }
}

/// The words of a command line, a line each. Those that would name a file to read are dropped.
pub fn flags(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let words: Vec<_> = text.lines().filter(|it| !it.contains('@')).map(str::to_owned).collect();
    if let Ok(layers) = parse_arguments(&words) {
        let config = Config::new(layers);
        let stored = serde_json::to_string(&config.stored()).expect("a config can be stored");
        let restored = serde_json::from_str(&stored).expect("a stored config can be read");
        assert_eq!(Config::restore(restored).shown(), config.shown());
    }
}

/// A reply, as the viewer renders it.
pub fn markdown(input: &[u8]) {
    let html = server::markdown::render(&String::from_utf8_lossy(input), &[]);
    assert!(!html.contains("<script") && !html.contains("<img"), "{html}");
}

/// The first line is a search, and the rest a message. It is masked and revealed too.
pub fn messages(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let (search, message) = text.split_once('\n').unwrap_or((&text, ""));
    for terms in [Terms::words(search), Terms::substring(search)].into_iter().flatten() {
        let marks = Vec::from_iter(terms.matches(message));
        assert!(marks.iter().all(|mark| !mark.is_empty()));
        assert!(!server::markdown::render(message, &marks).contains("<script"));
    }
    assert_eq!(secrets::reveal_text(&secrets::mask(message)), message);
}

fn read_rows(name: &str, contents: &[u8]) {
    let (_folder, path) = saved(name, contents);
    let read = || {
        let files = Files::from_config(&table(json!({"path": path})), &Options::default())?;
        files.expect("`path` is set").rows()?.try_for_each(|row| row.map(drop))
    };
    if let Err(problem) = read() {
        assert!(problem.to_string().contains(name), "it does not name the file: {problem}");
    }
}

fn grade(kinds: &[&str], input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let (line, reply) = text.split_once('\n').unwrap_or((&text, ""));
    let (reference, question) = line.split_once('\t').unwrap_or((line, ""));
    let task = Task { prompt: Some(Prompt::Text(question.to_owned())), ..Task::default() };
    let reference = Value::from(reference);
    for kind in kinds {
        let rule = Rule::from_config(kind, &table(json!({}))).expect("no option is required");
        let graded = rule.grade(reply, Some(&reference), &task);
        assert_eq!(graded.is_ok(), rule.check(Some(&reference), &task).is_ok());
        if let Ok(verdict) = graded {
            assert!(verdict.score == 0.0 || (verdict.score == 1.0 && verdict.extracted.is_some()));
        }
    }
}

fn table(tree: Value) -> Table {
    Config::new(vec![Layer::derived("fuzz", tree)]).root()
}

fn saved(name: &str, contents: &[u8]) -> (TempDir, PathBuf) {
    let folder = TempDir::new().expect("a temporary folder");
    let path = folder.path().join(name);
    fs::write(&path, contents).expect("room for the input");
    (folder, path)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::TestRunner;

    use super::*;

    /// Each seed as it is, and with stretches of it moved about.
    #[test]
    fn the_rules_hold_near_every_seed() {
        /// Where bytes come from and go to, and how many are copied and dropped.
        type Move = (Index, Index, usize, usize);
        let targets = [
            ("numbers", numbers as fn(&[u8])),
            ("latex", latex),
            ("literals", literals),
            ("phrases", phrases),
            ("instructions", instructions),
            ("tables", tables),
            ("workbooks", workbooks),
            ("streams", streams),
            ("imports", imports),
            ("flags", flags),
            ("markdown", markdown),
            ("messages", messages),
        ];
        for (name, target) in targets {
            let folder = format!("{}/fuzz/seeds/{name}", env!("CARGO_MANIFEST_DIR"));
            let seeds = fs::read_dir(folder).unwrap().map(|it| fs::read(it.unwrap().path()));
            let mut seeds: Vec<_> = seeds.map(Result::unwrap).collect();
            seeds.sort();
            for seed in &seeds {
                target(seed);
            }
            let moves = vec((any::<Index>(), any::<Index>(), 0..12_usize, 0..4_usize), 1..4);
            let inputs = (prop::sample::select(seeds), moves);
            let check = |(mut input, moves): (Vec<u8>, Vec<Move>)| {
                for (from, to, copied, dropped) in moves {
                    let (from, to) = (from.index(input.len() + 1), to.index(input.len() + 1));
                    let stretch: Vec<_> = input[from..].iter().take(copied).copied().collect();
                    input.splice(to..input.len().min(to + dropped), stretch);
                }
                target(&input);
                Ok(())
            };
            TestRunner::deterministic().run(&inputs, check).unwrap();
        }
    }
}
