//! One of N processes' part of a run.

use std::fmt;
use std::path::Path;

use crate::config::Invalid;
use crate::types::Digest;

const MAX_SHARDS: u32 = 100_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shard {
    /// From 0.
    pub index: u32,
    pub count: u32,
}

impl Shard {
    /// `I/N`, `auto` or `auto/N`. `variable` reads the environment.
    pub fn parse(text: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self, Invalid> {
        let number = |name: &str| variable(name)?.trim().parse::<u32>().ok();
        let (index, count) = text.split_once('/').map_or((text, None), |(a, b)| (a, Some(b)));
        let found = match (index, count.map(str::parse)) {
            ("auto", None) => of_scheduler(number),
            ("auto", Some(Ok(count))) => own_index(number).map(|index| (index, count)),
            (index, count) => (index.parse().ok().zip(count.and_then(Result::ok)))
                .ok_or("must be I/N, as in 0/4, or `auto`"),
        };
        let problem = match found {
            Ok((_, count)) if !(1..=MAX_SHARDS).contains(&count) => {
                format!("has {count} shards; there can be from 1 to {MAX_SHARDS}")
            }
            Ok((index, count)) if index >= count => {
                format!("is shard {index}, but {count} shards are numbered 0 to {}", count - 1)
            }
            Ok((index, count)) => return Ok(Self { index, count }),
            Err(problem) => problem.to_owned(),
        };
        Err(Invalid::new(format!("--shard {text} {problem}")))
    }

    /// Depends on the key alone, and must never change: a requeued job relies on it.
    pub fn holds(self, key: &str) -> bool {
        let hash = u128::from_be_bytes(Digest::of(key.as_bytes()).0);
        hash % u128::from(self.count) == u128::from(self.index)
    }

    pub fn file_name(self) -> String {
        format!("rollbook.{}-of-{}.db", self.index, self.count)
    }

    /// What a shell expands to whichever of `count` shards' files are beside `db`.
    pub fn files_beside(db: &Path, count: u32) -> String {
        let start = db.with_file_name("rollbook.");
        // Only a NUL cannot be quoted, and no path has one.
        format!("{}*-of-{count}.db", shlex::try_quote(&start.to_string_lossy()).unwrap_or_default())
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

fn own_index(number: impl Fn(&str) -> Option<u32>) -> Result<u32, &'static str> {
    number("SLURM_ARRAY_TASK_ID").or_else(|| number("JOB_COMPLETION_INDEX")).ok_or(
        "found neither SLURM_ARRAY_TASK_ID nor JOB_COMPLETION_INDEX; run it in a Slurm array job or \
         a Kubernetes indexed Job, or write I/N",
    )
}

fn of_scheduler(number: impl Fn(&str) -> Option<u32>) -> Result<(u32, u32), &'static str> {
    let (id, slurm) = (own_index(&number)?, |name| number(&format!("SLURM_ARRAY_TASK_{name}")));
    let uncounted = "cannot tell how many shards there are; write auto/N";
    if slurm("ID").is_none() {
        return Ok((id, number("JOB_COMPLETIONS").ok_or(uncounted)?));
    }
    let (first, step) = (slurm("MIN").unwrap_or(0), slurm("STEP").unwrap_or(1).max(1));
    let place = |id: u32| Some(id.checked_sub(first)? / step);
    let spanned = slurm("MAX").and_then(place).map(|last| last.saturating_add(1));
    let count = slurm("COUNT").or(spanned).ok_or(uncounted)?;
    // As when a few shards of a larger array are submitted again.
    let is_partial = spanned.is_some_and(|spanned| spanned != count) || (count == 1 && id > 0);
    let index = place(id).filter(|_| !is_partial);
    Ok((index.ok_or("is in an array that looks like part of a larger one; write auto/N")?, count))
}
