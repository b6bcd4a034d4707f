//! The `similarity` grader: the ratio of Python's `difflib.SequenceMatcher`, with no junk heuristic.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use super::text::normalised;
use super::verdict::Verdict;
use crate::config::{Invalid, Table};

/// The most character comparisons for one pair. What is left by then counts as unmatched.
const MAX_STEPS: usize = 100_000_000;

/// From this length, difflib starts no match at a character that is over 1% of the answer.
const AUTOJUNK_LENGTH: usize = 200;

pub struct Similarity {
    case_sensitive: bool,
    autojunk: bool,
    threshold: Option<f64>,
}

impl Similarity {
    pub fn from_config(table: &Table) -> Result<Self, Invalid> {
        let threshold = table.get::<f64>("threshold")?;
        if threshold.is_some_and(|it| !(0.0..=1.0).contains(&it)) {
            return Err(table.invalid("threshold", "must be between 0 and 1"));
        }
        Ok(Self {
            case_sensitive: table.get_or("case_sensitive", true)?,
            autojunk: table.get_or("autojunk", false)?,
            threshold,
        })
    }

    pub fn grade(&self, text: &str, answers: &[Cow<str>]) -> Verdict {
        let letters = |text| normalised(text, self.case_sensitive).chars().collect::<Vec<_>>();
        let given = letters(text);
        let ratios = answers.iter().map(|answer| ratio(&given, &letters(answer), self.autojunk));
        let best = ratios.fold(0.0, f64::max);
        Verdict::on(text, self.threshold.map_or(best, |least| f64::from(best >= least)))
    }
}

fn ratio(a: &[char], b: &[char], autojunk: bool) -> f64 {
    if a == b {
        return 1.0;
    }
    let mut places: HashMap<char, Vec<usize>> = HashMap::new();
    for (at, letter) in b.iter().enumerate() {
        places.entry(*letter).or_default().push(at);
    }
    if autojunk && b.len() >= AUTOJUNK_LENGTH {
        places.retain(|_, found| found.len() <= b.len() / 100 + 1);
    }
    let mut matcher =
        SequenceMatcher { a, b, places, runs: vec![(0, 0); b.len() + 1], row: 0, steps: 0 };
    let mut matched = 0;
    let mut pending = vec![(0..a.len(), 0..b.len())];
    while let Some((in_a, in_b)) = pending.pop() {
        let (i, j, length) = matcher.longest(&in_a, &in_b);
        if length > 0 {
            matched += length;
            pending.push((in_a.start..i, in_b.start..j));
            pending.push((i + length..in_a.end, j + length..in_b.end));
        }
    }
    2.0 * matched as f64 / (a.len() + b.len()) as f64
}

struct SequenceMatcher<'a> {
    a: &'a [char],
    b: &'a [char],
    places: HashMap<char, Vec<usize>>,
    /// For each end in `b`, the last row in which a common run ended there, and its length.
    runs: Vec<(usize, usize)>,
    row: usize,
    steps: usize,
}

impl SequenceMatcher<'_> {
    /// The starts and length of the longest common run; of equals, the first in `a`, then in `b`.
    fn longest(&mut self, in_a: &Range<usize>, in_b: &Range<usize>) -> (usize, usize, usize) {
        let (mut i, mut j, mut length) = (in_a.start, in_b.start, 0);
        self.row += 1;
        for at in in_a.clone() {
            if self.steps > MAX_STEPS || in_b.is_empty() {
                break;
            }
            self.row += 1;
            let places = self.places.get(&self.a[at]).map_or(&[][..], Vec::as_slice);
            let bound = |limit| places.partition_point(|place| *place < limit);
            let places = &places[bound(in_b.start)..bound(in_b.end)];
            self.steps += 10 + places.len();
            // Backwards, so that each run is read before this row overwrites it.
            for &place in places.iter().rev() {
                let (row, run) = self.runs[place];
                let run = if row + 1 == self.row { run + 1 } else { 1 };
                self.runs[place + 1] = (self.row, run);
                if run > length || (run == length && at + 1 - run == i) {
                    (i, j, length) = (at + 1 - run, place + 1 - run, run);
                }
            }
        }
        while i > in_a.start && j > in_b.start && self.a[i - 1] == self.b[j - 1] {
            (i, j, length) = (i - 1, j - 1, length + 1);
        }
        let rest = self.a[i + length..in_a.end].iter().zip(&self.b[j + length..in_b.end]);
        (i, j, length + rest.take_while(|(a, b)| a == b).count())
    }
}
