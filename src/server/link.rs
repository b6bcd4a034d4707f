//! Every state of the viewer is a URL, and most links are the current one with a value changed.

use std::convert::Infallible;
use std::fmt::{self, Display};

use axum::extract::{FromRequestParts, Query};
use axum::http::request::Parts;
use indexmap::IndexMap;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use url::form_urlencoded;

use super::figure::Excerpt;
use super::problem::Problem;
use crate::types::EpisodeId;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// A path on this server with its parameters. An empty value, as forms send, counts as absent.
#[derive(Debug, Clone)]
pub struct Link {
    path: String,
    parameters: IndexMap<String, Vec<String>>,
}

impl Link {
    pub fn to(path: impl Display) -> Self {
        Self { path: path.to_string(), parameters: IndexMap::new() }
    }

    pub fn run(name: &str) -> Self {
        Self::to(format_args!("/runs/{}", segment(name)))
    }

    pub fn suite(name: &str) -> Self {
        Self::to(format_args!("/suites/{}", segment(name)))
    }

    pub fn review(run: &str) -> Self {
        Self::to(format_args!("/runs/{}/review", segment(run)))
    }

    pub fn episode(id: &EpisodeId, run: &str) -> Self {
        Self::to(format_args!("/episodes/{}", segment(id.as_str()))).with("run", run)
    }

    pub fn with(&self, name: &str, value: impl Display) -> Self {
        let (mut link, value) = (self.clone(), value.to_string());
        if value.is_empty() {
            link.parameters.shift_remove(name);
        } else {
            link.parameters.insert(name.to_owned(), vec![value]);
        }
        link
    }

    pub fn without(&self, name: &str) -> Self {
        self.with(name, "")
    }

    /// With the values that `other` has for `names`.
    pub fn keeping(&self, other: &Self, names: &[&str]) -> Self {
        names.iter().fold(self.clone(), |link, name| link.with(name, other.get(name)))
    }

    /// The same parameters on another path.
    pub fn at(&self, path: impl Display) -> Self {
        Self { path: path.to_string(), parameters: self.parameters.clone() }
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    /// Empty if the parameter is absent, and the last value if it has several.
    pub fn get(&self, name: &str) -> &str {
        self.value(name).unwrap_or_default()
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        self.all(name).last().map(String::as_str)
    }

    pub fn all(&self, name: &str) -> &[String] {
        self.parameters.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn parameters(&self) -> impl Iterator<Item = (&String, &String)> {
        let lists = self.parameters.iter();
        lists.flat_map(|(name, values)| values.iter().map(move |value| (name, value)))
    }

    /// Reads each parameter as [`Self::get`] does.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        let query = encode(self.parameters.keys().map(|name| (name, self.get(name))));
        let uri = format!("/?{query}").parse().map_err(Problem::invalid)?;
        Query::try_from_uri(&uri).map(|Query(parsed)| parsed).map_err(|rejection| {
            let text = rejection.body_text();
            self.refusal(text.split_once(": ").map_or(&*text, |(_, reason)| reason))
        })
    }

    /// The parser's `reason` speaks of variants and literals, which a URL does not have.
    fn refusal(&self, reason: &str) -> Problem {
        if let Some(name) = reason.strip_prefix("missing field ") {
            return Problem::invalid(format!("the parameter {name} is missing"));
        }
        let Some((name, reason)) = reason.split_once(": ") else { return Problem::invalid(reason) };
        let advice = match reason.rsplit_once(", expected ") {
            Some((_, choices)) => format!("it must be {choices}"),
            None if reason.starts_with("invalid digit") => {
                "it must be a whole number from 0".into()
            }
            None if reason.starts_with("invalid float") => "it must be a number".into(),
            None if reason.starts_with("number too large") => "it must be smaller".into(),
            None => reason.to_owned(),
        };
        let value = self.get(name).brief(80);
        Problem::invalid(format!("`{name}` cannot be `{value}`; {advice}")).blaming(&[name])
    }

    fn of(path: &str, pairs: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut link = Self::to(path);
        for (name, value) in pairs.into_iter().filter(|(_, value)| !value.is_empty()) {
            link.parameters.entry(name).or_default().push(value);
        }
        link
    }
}

fn encode(pairs: impl Iterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

impl Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let query = encode(self.parameters());
        write!(f, "{}{}{query}", self.path, if query.is_empty() { "" } else { "?" })
    }
}

impl<S: Sync> FromRequestParts<S> for Link {
    type Rejection = Infallible;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let pairs = form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
        Ok(Self::of(request.uri.path(), pairs.into_owned()))
    }
}

/// Reads a parameter that is on or off, as programs and checkboxes write those.
pub fn switch<'de, D: Deserializer<'de>>(parameter: D) -> Result<bool, D::Error> {
    let text = String::deserialize(parameter)?;
    on_or_off(&text).ok_or_else(|| D::Error::custom("it must be `true` or `false`"))
}

fn on_or_off(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "true" | "1" | "on" | "yes" => Some(true),
        "false" | "0" | "off" | "no" => Some(false),
        _ => None,
    }
}

/// Whether the two are equal as text. Templates compare values of different types with it.
pub fn same_text(value: impl Display, chosen: impl Display) -> bool {
    let (value, chosen) = (value.to_string(), chosen.to_string());
    value == chosen
}

pub fn segment(text: &str) -> impl Display {
    utf8_percent_encode(text, RESERVED)
}

/// One page of a list, which the parameter `name` numbers from 1.
pub struct Pager {
    pub range: std::ops::Range<usize>,
    pub total: usize,
    pub previous: Option<Link>,
    pub next: Option<Link>,
}

impl Pager {
    /// A page past the end is the last one, as lists shrink.
    pub fn new(here: &Link, name: &str, size: usize, total: usize) -> Self {
        let last = total.div_ceil(size).max(1);
        let page = here.get(name).parse().unwrap_or(1).clamp(1, last);
        Self {
            range: (page - 1) * size..total.min(page * size),
            total,
            previous: (page > 1).then(|| here.with(name, page - 1)),
            next: (page < last).then(|| here.with(name, page + 1)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_inside_their_part_of_a_url() {
        let link = Link::run("a/b?c#d é").with("q", "x&y=\"z\"").with("page", "");
        assert_eq!(link.to_string(), "/runs/a%2Fb%3Fc%23d%20%C3%A9?q=x%26y%3D%22z%22");
    }

    #[test]
    fn a_page_outside_the_list_is_the_nearest_one() {
        let range = |page, total| Pager::new(&Link::to("/").with("p", page), "p", 10, total).range;
        assert_eq!([range(0, 25), range(9, 25), range(2, 0)], [0..10, 20..25, 0..0]);
    }
}
