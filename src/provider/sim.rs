//! Simulated models: they run in this process, need no key, and know only arithmetic.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use regex::Regex;

use super::estimate::BYTES_PER_TOKEN;
use super::reply::Reply;
use super::sampling::Sampling;
use crate::config::Invalid;
use crate::types::{Digest, FinishReason, Message, MessageRole, Usage};

/// Each model, and its chance of a mistake per digit. `sim/echo` only repeats the prompt.
const MODELS: [(&str, Option<f64>); 4] = [
    ("sim/demo", Some(0.025)),
    ("sim/weak", Some(0.08)),
    ("sim/strong", Some(0.005)),
    ("sim/echo", None),
];
const MIN_LATENCY: Duration = Duration::from_millis(40);
const LATENCY_PER_TOKEN: Duration = Duration::from_millis(4);
const CANNOT_ANSWER: &str =
    "I am a simulated model and can only do arithmetic. Choose a real model to answer this.";

pub fn is_simulated(model_name: &str) -> bool {
    model_name.starts_with("sim/")
}

pub struct Simulated {
    error_rate: Option<f64>,
    max_tokens: Option<u64>,
    /// At temperature 0, a prompt always gets the same reply.
    is_greedy: bool,
}

impl Simulated {
    pub fn named(name: &str, sampling: &Sampling) -> Result<Self, Invalid> {
        let &(_, error_rate) = MODELS.iter().find(|model| model.0 == name).ok_or_else(|| {
            let names = MODELS.map(|model| model.0).join(", ");
            Invalid::new(format!("there is no simulated model `{name}`; choose one of {names}"))
        })?;
        Ok(Self { error_rate, max_tokens: sampling.max_tokens(), is_greedy: sampling.is_greedy() })
    }

    /// A simulated model reads only the last thing that the user said.
    pub fn encode(messages: &[Arc<Message>]) -> Vec<u8> {
        let last = messages.iter().rfind(|message| message.role == MessageRole::User);
        last.map(|message| message.text().into_owned().into_bytes()).unwrap_or_default()
    }

    pub async fn reply(&self, prompt: &[u8], input_tokens: u64) -> Reply {
        let mut text = self.write(&String::from_utf8_lossy(prompt));
        let mut finish_reason = FinishReason::Stop;
        let room = self
            .max_tokens
            .map_or(usize::MAX, |max| (max as usize).saturating_mul(BYTES_PER_TOKEN));
        if text.len() > room {
            text.truncate(text.floor_char_boundary(room));
            finish_reason = FinishReason::Length;
        }
        let output_tokens = text.len().div_ceil(BYTES_PER_TOKEN) as u64;
        if self.error_rate.is_some() {
            let writing = LATENCY_PER_TOKEN.mul_f64(output_tokens as f64 * (0.5 + fastrand::f64()));
            tokio::time::sleep(MIN_LATENCY + writing).await;
        }
        let (input_tokens, output_tokens) = (Some(input_tokens), Some(output_tokens));
        Reply {
            message: Message::new(MessageRole::Assistant, text),
            finish_reason: Some(finish_reason),
            usage: Usage { input_tokens, output_tokens, ..Usage::default() },
            response: None,
            tokens: None,
        }
    }

    fn write(&self, prompt: &str) -> String {
        let Some(error_rate) = self.error_rate else { return prompt.to_owned() };
        // Not a seeded `fastrand::Rng`: a prompt must get the same greedy reply in every release.
        let mut state = Digest::of(prompt.as_bytes());
        let mut seeded = || {
            state = Digest::of(&state.0);
            unit_interval(u128::from_le_bytes(state.0) as u64)
        };
        let draw: &mut dyn FnMut() -> f64 =
            if self.is_greedy { &mut seeded } else { &mut fastrand::f64 };
        let calculation = Calculation { error_rate, draw, lines: String::new() };
        calculation.solve(prompt).unwrap_or_else(|| CANNOT_ANSWER.to_owned())
    }
}

/// An expression evaluated one step at a time, where a mistake carries into the later steps.
struct Calculation<'a> {
    error_rate: f64,
    draw: &'a mut dyn FnMut() -> f64,
    lines: String,
}

impl Calculation<'_> {
    /// `None` if the prompt has no expression, or its numbers are too large.
    fn solve(mut self, prompt: &str) -> Option<String> {
        static EXPRESSION: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(r"-?[0-9]+(?: [-+*] -?[0-9]+){1,64}").ok());
        let mut words = EXPRESSION.as_ref()?.find_iter(prompt).last()?.as_str().split(' ');
        let mut terms = vec![("+", words.next()?.parse::<i64>().ok()?)];
        while let (Some(operator), Some(number)) = (words.next(), words.next()) {
            let number = number.parse().ok()?;
            match (operator, terms.last_mut()?) {
                ("*", (_, factor)) => *factor = self.step(*factor, "*", number)?,
                _ => terms.push((operator, number)),
            }
        }
        let add = |sum, &(operator, term)| self.step(sum, operator, term);
        let total = terms[1..].iter().try_fold(terms[0].1, add)?;
        Some(format!("{}\nThe answer is {total}", self.lines))
    }

    fn step(&mut self, left: i64, operator: &str, right: i64) -> Option<i64> {
        let digits = |number: i64| number.unsigned_abs().checked_ilog10().unwrap_or(0) + 1;
        let (exact, effort) = match operator {
            "*" => (left.checked_mul(right)?, 2 * digits(left) * digits(right)),
            "+" => (left.checked_add(right)?, digits(left).max(digits(right))),
            _ => (left.checked_sub(right)?, digits(left).max(digits(right))),
        };
        let mut result = exact;
        if (self.draw)() >= (1.0 - self.error_rate).powf(effort.into()) {
            // A carry gained or lost in one column.
            let column = 10i64.pow(((self.draw)() * f64::from(digits(exact) - 1)) as u32);
            result = exact.checked_add(if (self.draw)() < 0.5 { column } else { -column })?;
        }
        self.lines += &format!("{left} {operator} {right} = {result}\n");
        Some(result)
    }
}

/// Maps random bits to a number in `[0, 1)`.
fn unit_interval(bits: u64) -> f64 {
    (bits >> 11) as f64 / (1u64 << 53) as f64
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::Table;

    fn model(name: &str, sampling: serde_json::Value) -> Simulated {
        let sampling = Sampling::read(&Table::of(json!({"sampling": sampling}))).unwrap();
        Simulated::named(name, &sampling).unwrap()
    }

    #[test]
    fn products_come_before_sums() {
        let flawless = Simulated { error_rate: Some(0.0), max_tokens: None, is_greedy: false };
        assert_eq!(
            flawless.write("What is 5 - 37 * 14 + -2? Be brief."),
            "37 * 14 = 518\n5 - 518 = -513\n-513 + -2 = -515\n\nThe answer is -515"
        );
        for prompt in ["Who wrote Emma?", "What is 9999999999 * 9999999999?"] {
            assert_eq!(flawless.write(prompt), CANNOT_ANSWER);
        }
    }

    #[test]
    fn stronger_models_and_easier_sums_are_right_more_often() {
        let right = |name, factor: i64| {
            let model = model(name, json!({"temperature": 0}));
            let is_right = |n: &i64| {
                model.write(&format!("{n} * {factor}")).ends_with(&format!(" {}", n * factor))
            };
            (100..400).filter(is_right).count()
        };
        let counts = [("sim/weak", 789), ("sim/demo", 789), ("sim/demo", 7), ("sim/strong", 7)];
        let counts = counts.map(|(name, factor)| right(name, factor));
        assert!(counts.is_sorted_by(|a, b| a < b), "{counts:?}");
    }

    #[test]
    fn rollouts_differ_unless_the_temperature_is_zero() {
        let distinct = |model: Simulated| {
            let replies = (0..200).map(|_| model.write("987 * 654 + 321"));
            replies.collect::<std::collections::HashSet<_>>().len()
        };
        assert!(distinct(model("sim/weak", json!({}))) > 1);
        assert_eq!(distinct(model("sim/weak", json!({"temperature": 0}))), 1);
    }

    #[tokio::test]
    async fn max_tokens_cuts_a_reply_short() {
        let reply = model("sim/echo", json!({"max_tokens": 1})).reply("abcé!".as_bytes(), 3).await;
        assert_eq!(reply.message.text(), "abc");
        assert_eq!(reply.finish_reason, Some(FinishReason::Length));
    }
}
