//! An endless, seeded source of sums and products, for trying rollbook with no data.

use std::ops::RangeInclusive;

use serde::Deserialize;

use super::random::Random;
use super::source::{Origin, Row, Rows, Source};
use crate::config::{Invalid, Table};
use crate::types::Object;

pub struct Arithmetic {
    seed: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Generator {
    Arithmetic,
}

impl Arithmetic {
    pub fn from_config(data: &Table) -> Result<Option<Self>, Invalid> {
        let Some(Generator::Arithmetic) = data.get("generator")? else { return Ok(None) };
        Ok(Some(Self { seed: data.get_or("seed", 0)? }))
    }
}

impl Source for Arithmetic {
    fn rows(&self) -> Result<Rows<'_>, Invalid> {
        let (origin, mut random) = (Origin::new("arithmetic", None), Random::new(self.seed));
        Ok(Box::new(LEVELS.iter().cycle().zip(1..).map(move |(level, number)| {
            Ok(Row { location: origin.row(number), columns: level.draw(&mut random) })
        })))
    }

    fn is_infinite(&self) -> bool {
        true
    }

    fn shuffle_block(&self) -> Option<usize> {
        Some(100)
    }
}

/// An expression is terms joined by `+` and `-`, and a term is a product of numbers.
struct Level {
    name: &'static str,
    terms: &'static [&'static [RangeInclusive<u32>]],
}

const LEVELS: [Level; 3] = [
    Level { name: "easy", terms: &[&[50..=999], &[2..=49]] },
    Level { name: "medium", terms: &[&[11..=99, 3..=19], &[2..=30]] },
    Level { name: "hard", terms: &[&[101..=999, 11..=99], &[11..=99, 11..=99], &[2..=999]] },
];

impl Level {
    fn draw(&self, random: &mut Random) -> Object {
        let (mut expression, mut answer) = (String::new(), 0);
        for term in self.terms {
            let pick = |range: &RangeInclusive<u32>| {
                i64::from(range.start() + random.below(range.end() - range.start() + 1))
            };
            let factors: Vec<_> = term.iter().map(pick).collect();
            let (operator, sign) = match random.below(2) {
                _ if expression.is_empty() => ("", 1),
                0 => (" + ", 1),
                _ => (" - ", -1),
            };
            expression += operator;
            expression += &factors.iter().map(i64::to_string).collect::<Vec<_>>().join(" * ");
            answer += sign * factors.iter().product::<i64>();
        }
        Object::from_iter([
            ("expression".into(), expression.into()),
            ("answer".into(), answer.into()),
            ("difficulty".into(), self.name.into()),
        ])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::taskset::Template;

    #[test]
    fn every_answer_is_what_jinja_makes_of_the_expression() {
        for row in (Arithmetic { seed: 0 }).rows().unwrap().take(300) {
            let row = row.unwrap().columns;
            let source = format!("{{{{ {} }}}}", row["expression"].as_str().unwrap());
            assert_eq!(Template::parse(&source).unwrap().value(&row).unwrap(), row["answer"]);
        }
    }
}
