//! CSV and TSV as spreadsheets save them. Every cell stays text.

use std::io::{BufRead, Read};
use std::sync::Arc;

use super::cells::{LineError, Record, Records};
use super::header::{Header, header_position, implied_names, usual_names};
use super::open::DataFile;
use super::options::Spaces;
use crate::config::Invalid;
use crate::taskset::columns::{fold, quoted};
use crate::taskset::source::{Origin, Row, Rows, notice, until_error};

/// The delimiter and the header are chosen from this much of the file.
pub const SAMPLE_LINES: usize = 200;
const SAMPLE_BYTES: u64 = 4 << 20;

/// `usual` is the delimiter that the file's name suggests.
pub fn rows<'a>(file: &DataFile<'_>, usual: u8) -> Result<Rows<'a>, Invalid> {
    let origin = file.origin.clone();
    let located = |error: LineError| file.origin.line(error.line).invalid(error.problem);
    let layout = TableLayout::detect(file, usual)?;
    let mut records = Records::new(file.text()?, layout.delimiter, file.options.spaces);
    let header = match file.options.columns.as_ref().or(layout.implied_names.as_ref()) {
        Some(names) => {
            records
                .skip_to(file.options.header_line.map_or(1, |line| line + 1))
                .map_err(located)?;
            Record { cells: names.clone(), ..Record::at(1) }
        }
        None => {
            records.skip_to(layout.header_line).map_err(located)?;
            let Some(header) = records.read().map_err(located)? else {
                return Ok(Box::new(std::iter::empty()));
            };
            if layout.has_title {
                notice_title(&origin, header.line);
            }
            header
        }
    };
    let header = Header::new(header).map_err(located)?;
    let may_have_decimal_commas = layout.delimiter == b';';
    Ok(Body { may_have_decimal_commas, ..Body::new(header, origin) }.rows(move || records.read()))
}

pub fn notice_title(origin: &Origin, header_line: u64) {
    notice(format!(
        "{origin}: line {header_line} is taken as the header, and what is above it is left out; \
         `data.header_line` sets another"
    ));
}

/// The rows below the header.
pub struct Body {
    header: Header,
    origin: Arc<Origin>,
    /// The line of the last row read, if that row looks like totals.
    totals_line: Option<u64>,
    /// Cleared once the user has been told.
    may_have_decimal_commas: bool,
}

impl Body {
    pub fn new(header: Header, origin: Arc<Origin>) -> Self {
        Self { header, origin, totals_line: None, may_have_decimal_commas: false }
    }

    pub fn rows<'a>(
        mut self,
        mut read: impl FnMut() -> Result<Option<Record>, LineError> + 'a,
    ) -> Rows<'a> {
        until_error(move || {
            self.next_row(&mut read)
                .map_err(|error| self.origin.line(error.line).invalid(error.problem))
        })
    }

    fn next_row(
        &mut self,
        read: &mut impl FnMut() -> Result<Option<Record>, LineError>,
    ) -> Result<Option<Row>, LineError> {
        while let Some(record) = read()? {
            if self.header.is_repeated_by(&record) {
                continue;
            }
            self.totals_line = is_totals(&record).then_some(record.line);
            let location = self.origin.line(record.line);
            if self.may_have_decimal_commas
                && let Some(cell) = record.cells.iter().find(|cell| is_ambiguous_number(cell))
            {
                self.may_have_decimal_commas = false;
                notice(format!(
                    "{location}: in {} a point is taken to start the decimals and a comma to group \
                     thousands, though files with `;` often mean the reverse",
                    quoted(cell)
                ));
            }
            return Ok(Some(Row { location, columns: self.header.row(record)? }));
        }
        if let Some(line) = self.totals_line {
            let problem =
                "the last row looks like totals; remove it, or if it is a task, move it up";
            return Err(LineError { line, problem: problem.to_owned() });
        }
        Ok(None)
    }
}

#[derive(Default)]
struct TableLayout {
    delimiter: u8,
    header_line: u64,
    has_title: bool,
    implied_names: Option<Vec<String>>,
    /// How well this reading fits: usual names in the header, then rows of the header's width.
    fit: (usize, usize),
}

impl TableLayout {
    fn detect(file: &DataFile<'_>, usual: u8) -> Result<Self, Invalid> {
        let sample = sample(file)?;
        if sample.iter().filter(|&&byte| byte == 0).count() * 10 > sample.len() {
            return Err(file.not_text());
        }
        let declared = match sample[..] {
            [b's', b'e', b'p', b'=', delimiter @ ..128, b'\n', ..] => Some(delimiter),
            _ => None,
        };
        let first_line = file.options.header_line.unwrap_or(1 + u64::from(declared.is_some()));
        let is_fixed = file.options.header_line.is_some() || file.options.columns.is_some();
        let read = |delimiter| Self::with_delimiter(&sample, delimiter, first_line, is_fixed);
        if let Some(delimiter) = file.options.delimiter.or(declared) {
            return Ok(read(delimiter));
        }
        let others = b",\t;|".iter().copied().filter(|&other| other != usual).map(read);
        Ok(others.fold(read(usual), |best, other| if other.fit > best.fit { other } else { best }))
    }

    fn with_delimiter(sample: &[u8], delimiter: u8, first_line: u64, is_fixed: bool) -> Self {
        let mut reader = Records::new(sample, delimiter, Spaces::Trimmed);
        let mut records = Vec::new();
        let mut next = reader.skip_to(first_line).and_then(|()| reader.read());
        while let Some(outcome) = next.transpose() {
            // A malformed line still counts, so that the user is told if it is passed over.
            records.push(outcome.unwrap_or_else(|error| Record::at(error.line)));
            next = if records.len() < SAMPLE_LINES { reader.read() } else { Ok(None) };
        }
        if !is_fixed
            && first_line == 1
            && let Some(names) = implied_names(&records)
        {
            let fit = (names.len(), records.len());
            return Self { delimiter, implied_names: Some(names), fit, ..Self::default() };
        }
        let at = if is_fixed { 0 } else { header_position(&records) };
        let Some((header, rows)) = records[at..].split_first() else {
            return Self { delimiter, header_line: first_line, ..Self::default() };
        };
        let width = header.extent();
        let fitting = rows.iter().filter(|row| row.extent() <= width && width <= row.cells.len());
        let fitting = if width > 1 { 1 + fitting.count() } else { 0 };
        let fit = (usual_names(header), fitting);
        Self { delimiter, header_line: header.line, has_title: at > 0, implied_names: None, fit }
    }
}

/// The first lines of the file.
fn sample(file: &DataFile<'_>) -> Result<Vec<u8>, Invalid> {
    let lines = file.text()?.take(SAMPLE_BYTES).split(b'\n').take(SAMPLE_LINES);
    let lines = lines.collect::<Result<Vec<_>, _>>().map_err(|error| file.unreadable(&error))?;
    Ok(lines.join(&b'\n'))
}

/// Whether it is like `1.200` or `1,200`, which locales read differently.
fn is_ambiguous_number(cell: &str) -> bool {
    let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    cell.trim_start_matches('-').split_once(['.', ',']).is_some_and(|(before, after)| {
        matches!(before.as_bytes(), [b'1'..=b'9', ..])
            && before.len() <= 3
            && after.len() == 3
            && digits(before)
            && digits(after)
    })
}

fn is_totals(record: &Record) -> bool {
    let mut filled = record.cells.iter().map(|cell| cell.trim()).filter(|cell| !cell.is_empty());
    let label = filled.next().map(|cell| fold(cell.trim_end_matches(':'))).unwrap_or_default();
    let mut figures = filled.peekable();
    matches!(label.as_str(), "total" | "totals" | "grand_total")
        && figures.peek().is_some()
        && figures.all(|cell| !cell.contains(char::is_alphabetic))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use crate::config::Invalid;
    use crate::taskset::data::read::saved;

    fn read(text: &str) -> Result<Value, Invalid> {
        saved("a.csv", text, json!({}))
    }

    #[test]
    fn files_as_people_save_them_read_like_clean_ones() {
        for (first, second) in [("question", "answer"), ("land", "stadt")] {
            let expected = json!([{first: "a, b", second: "007"}, {first: "c\nd", second: ""}]);
            for text in [
                "ONE,TWO\n\"a, b\",007\n\"c\nd\",",
                "\u{feff}ONE ; TWO;\r\na, b;007;\r\n;;\r\n  \r\n\"c\r\nd\";;\r\n",
                "sep=|\nONE|TWO\na, b|007\n\"c\nd\"|\n",
                "My tasks, final\t\n\nONE\tTWO\na, b\t007\n\"c\nd\"\t\n",
                "Tasks,\n,\nONE, TWO\n \"a, b\" , 007\nONE,TWO\n\"c\nd\",\n",
            ] {
                let text = text.replace("ONE", &first.to_uppercase()).replace("TWO", second);
                assert_eq!(read(&text).unwrap(), expected.clone(), "{text}");
            }
        }
    }

    #[test]
    fn spaces_stay_where_they_look_meant() {
        let text = "a,b,c,d\n x ,\" x, y \",\" x \",\" x\ny \"\n";
        assert_eq!(
            read(text).unwrap(),
            json!([{"a": "x", "b": "x, y", "c": " x ", "d": " x\ny "}])
        );
        let kept = saved("a.csv", text, json!({"trim": false})).unwrap();
        assert_eq!([&kept[0]["a"], &kept[0]["b"]], [" x ", " x, y "]);
    }

    #[test]
    fn a_value_that_is_a_usual_name_is_not_the_header() {
        let rows = read("body,kind\n\"x\ny\",other\nz,question\n").unwrap();
        assert_eq!(rows[1], json!({"body": "z", "kind": "question"}));
    }

    #[test]
    fn a_tab_separated_cell_may_start_with_a_quote() {
        let rows = read("question\tanswer\n\"Hi\" means?\thello\n").unwrap();
        assert_eq!(rows[0]["question"], "\"Hi\" means?");
    }

    #[test]
    fn a_file_without_a_header_takes_names_from_the_config() {
        let rows = saved("a.csv", "x;1\ny;2\n", json!({"columns": ["q", "n"]}));
        assert_eq!(rows.unwrap(), json!([{"q": "x", "n": "1"}, {"q": "y", "n": "2"}]));
    }

    #[test]
    fn malformed_rows_are_refused_with_their_line() {
        for (rows, expected) in [
            ("a,1\nb, c,2\n", "a.csv:3: the row that starts `b` has 3 cells, but the header has 2"),
            ("\"a\nb\",1\nc\n", "a.csv:4: the row that starts `c` has 1 cell,"),
            ("a,1\nTotal,1\n\n", "a.csv:3: the last row looks like totals"),
            ("a,\"1\nb,2\n", "a.csv:2: a quote opens on this line and is never closed"),
            (
                "\"a,1\n\"b\",2\n",
                "a.csv:2: a quote opens on this line and runs into a cell on line 3",
            ),
            ("\"say \"hi\"\",1\n", "a.csv:2: text follows a closing quote"),
        ] {
            let error = read(&format!("question,answer\n{rows}")).unwrap_err().to_string();
            assert!(error.starts_with(expected), "{error}");
        }
        assert!(
            read("a,b,a\n1,2,3\n").unwrap_err().to_string().contains("two columns are named `a`")
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn reads_what_the_csv_crate_writes(
            rows in prop::collection::vec(["x[a\",;\t\n é]{0,8}y", "([\",;|]|é){0,3}"], 1..6),
            delimiter in prop::sample::select(&b",;\t"[..]),
        ) {
            let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
            writer.write_record(["left", "right"]).unwrap();
            for row in &rows {
                writer.write_record(row).unwrap();
            }
            let text = String::from_utf8(writer.into_inner().unwrap()).unwrap();
            let expected: Value = rows.iter().map(|[a, b]| json!({"left": a, "right": b})).collect();
            prop_assert_eq!(read(&text).unwrap(), expected);
        }

        #[test]
        fn no_text_causes_a_panic(text in "[a\",;\t\n\r é]{0,30}") {
            prop_assert!(read(&text).err().is_none_or(|error| error.to_string().starts_with("a.csv:")));
        }
    }
}
