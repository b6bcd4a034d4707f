//! What the first rows of a bare file show.

use crate::config::Invalid;
use crate::taskset::prompt;
use crate::taskset::source::Source;
use crate::types::Object;

const SAMPLE_ROWS: usize = 1000;

#[derive(Default)]
pub struct Sample {
    /// Every column, with the first value in it that is not blank.
    pub columns: Object,
    /// The rows, without their long and nested values.
    rows: Vec<Object>,
}

impl Sample {
    pub fn of(source: &dyn Source) -> Result<Self, Invalid> {
        const MAX_KEPT_BYTES: usize = 500;
        let mut sample = Self::default();
        for row in source.rows()?.take(SAMPLE_ROWS) {
            let mut row = row?.columns;
            for (name, value) in &row {
                if sample.columns.get(name).is_none_or(prompt::is_blank) {
                    sample.columns.insert(name.clone(), value.clone());
                }
            }
            row.retain(|_, it| {
                it.is_number() || it.as_str().is_some_and(|it| it.len() < MAX_KEPT_BYTES)
            });
            sample.rows.push(row);
        }
        Ok(sample)
    }

    /// Whether most answers could name one of `options`. If not, columns such as `a` and `b`
    /// are something else, like the operands of a sum.
    pub fn answers_name_options(&self, options: &[&str], answer: &str) -> bool {
        let names_one = |row: &&Object| {
            let cell = |name: &str| row.get(name).map(prompt::text).unwrap_or_default();
            let answer = cell(answer);
            let is_letter =
                |c: char| ('A'..='Z').take(options.len()).any(|it| it.eq_ignore_ascii_case(&c));
            answer.chars().all(|c| is_letter(c) || "(), ".contains(c))
                || answer.parse().is_ok_and(|position: usize| position <= options.len())
                || options.iter().any(|option| cell(option) == answer)
        };
        2 * self.rows.iter().filter(names_one).count() > self.rows.len()
    }
}
