//! `select.include` and `select.exclude`.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use crate::config::{Invalid, Table};
use crate::taskset::columns::{listed, quoted};
use crate::taskset::{Tasks, Taskset};
use crate::types::Task;

/// Tasks in a row that an infinite taskset may yield without one being selected.
const MAX_UNSELECTED: u64 = 1_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum MatchBy {
    Idx,
    Ids,
    Keys,
    Names,
}

const LISTS: [(&str, MatchBy); 4] = [
    ("idx", MatchBy::Idx),
    ("ids", MatchBy::Ids),
    ("keys", MatchBy::Keys),
    ("names", MatchBy::Names),
];

/// Matches a task that any of its entries names.
#[derive(Debug, Default)]
pub struct Filter {
    name: &'static str,
    /// As written. The fields below refer to entries by their position here.
    entries: Vec<String>,
    exact: HashMap<MatchBy, HashMap<String, usize>>,
    ranges: Vec<(IdxRange, usize)>,
    /// No `idx` entry matches from here on.
    idx_end: u64,
}

impl Filter {
    pub fn from_config(select: &Table, name: &'static str) -> Result<Self, Invalid> {
        let (table, mut filter) = (select.table(name), Self { name, ..Self::default() });
        for (key, list) in LISTS {
            let entries: BTreeSet<String> = table.get_or(key, Vec::new())?.into_iter().collect();
            for entry in entries {
                if list != MatchBy::Idx {
                    filter.add_exact(list, entry.clone());
                } else if let Some(range) = IdxRange::parse(&entry) {
                    filter.idx_end = filter.idx_end.max(range.stop);
                    if entry.contains(':') {
                        filter.ranges.push((range, filter.entries.len()));
                    } else {
                        filter.add_exact(list, range.start.to_string());
                    }
                } else {
                    let entry = quoted(&entry);
                    let problem = format!(
                        "has {entry}; write positions from 0, or ranges as start:stop:step"
                    );
                    return Err(table.invalid(key, problem));
                }
                filter.entries.push(entry);
            }
        }
        Ok(filter)
    }

    /// Makes `value` match the entry that is pushed next.
    fn add_exact(&mut self, list: MatchBy, value: String) {
        self.exact.entry(list).or_default().insert(value, self.entries.len());
    }

    /// Whether it names only positions, and so a last one.
    pub fn is_bounded(&self) -> bool {
        let only_idx = self.exact.keys().all(|list| *list == MatchBy::Idx);
        !self.entries.is_empty() && only_idx && self.idx_end < u64::MAX
    }
}

#[derive(Debug)]
struct IdxRange {
    start: u64,
    stop: u64,
    step: u64,
}

impl IdxRange {
    fn parse(text: &str) -> Option<Self> {
        let number = |text: &str, default| match text.trim() {
            "" => Some(default),
            digits => digits.parse::<u64>().ok(),
        };
        let (start, stop, step) = match text.split(':').collect::<Vec<_>>()[..] {
            [one] => {
                let start: u64 = one.trim().parse().ok()?;
                return Some(Self { start, stop: start.checked_add(1)?, step: 1 });
            }
            [start, stop] => (start, stop, ""),
            [start, stop, step] => (start, stop, step),
            _ => return None,
        };
        let step = number(step, 1).filter(|&step| step > 0)?;
        Some(Self { start: number(start, 0)?, stop: number(stop, u64::MAX)?, step })
    }

    fn contains(&self, idx: u64) -> bool {
        (self.start..self.stop).contains(&idx) && (idx - self.start).is_multiple_of(self.step)
    }
}

/// A filter during one pass, which remembers the entries that have matched.
struct Matcher<'a> {
    filter: &'a Filter,
    matched: Vec<bool>,
    keys_left: usize,
}

impl<'a> Matcher<'a> {
    fn new(filter: &'a Filter) -> Self {
        let keys_left = filter.exact.get(&MatchBy::Keys).map_or(0, HashMap::len);
        Self { filter, matched: vec![false; filter.entries.len()], keys_left }
    }

    fn matches(&mut self, task: &Task) -> bool {
        let (filter, mut any) = (self.filter, false);
        for (list, entries) in &filter.exact {
            let value = match list {
                MatchBy::Idx => Some(Cow::Owned(task.idx.to_string())),
                MatchBy::Ids => task.text("id"),
                MatchBy::Keys => Some(Cow::Borrowed(task.key.as_str())),
                MatchBy::Names => task.text("name"),
            };
            let Some(&at) = value.and_then(|value| entries.get(value.as_ref())) else { continue };
            if *list == MatchBy::Keys && !self.matched[at] {
                self.keys_left -= 1;
            }
            self.matched[at] = true;
            any = true;
        }
        for (range, at) in &filter.ranges {
            if range.contains(task.idx) {
                self.matched[*at] = true;
                any = true;
            }
        }
        any
    }

    /// Whether no task from `idx` on can match. Ids and names may repeat; keys do not.
    fn is_exhausted(&self, idx: u64) -> bool {
        let may_repeat =
            self.filter.exact.keys().any(|list| matches!(list, MatchBy::Ids | MatchBy::Names));
        !self.matched.is_empty() && !may_repeat && self.keys_left == 0 && idx >= self.filter.idx_end
    }

    fn warn_of_unmatched(&self) {
        let entries = self.filter.entries.iter().zip(&self.matched);
        let unmatched: Vec<_> = entries.filter(|(_, hit)| !**hit).map(|(entry, _)| entry).collect();
        if !unmatched.is_empty() {
            tracing::warn!(
                "`select.{}` matches no task with {}",
                self.filter.name,
                listed(unmatched)
            );
        }
    }
}

/// The tasks that pass both filters. It reads no further than `include` can match.
pub struct Filtered<'a> {
    /// `None` once it has ended.
    tasks: Option<Tasks<'a>>,
    include: Matcher<'a>,
    exclude: Matcher<'a>,
    next_idx: u64,
    max_unselected: u64,
}

impl<'a> Filtered<'a> {
    pub fn new(
        taskset: &'a dyn Taskset,
        include: &'a Filter,
        exclude: &'a Filter,
    ) -> Result<Self, Invalid> {
        Ok(Self {
            tasks: Some(taskset.tasks()?),
            include: Matcher::new(include),
            exclude: Matcher::new(exclude),
            next_idx: 0,
            max_unselected: if taskset.is_infinite() { MAX_UNSELECTED } else { u64::MAX },
        })
    }

    fn advance(&mut self) -> Result<Option<Task>, Invalid> {
        let Some(tasks) = &mut self.tasks else { return Ok(None) };
        for _ in 0..self.max_unselected {
            let next = if self.include.is_exhausted(self.next_idx) { None } else { tasks.next() };
            let Some(task) = next.transpose()? else {
                self.include.warn_of_unmatched();
                self.exclude.warn_of_unmatched();
                return Ok(None);
            };
            self.next_idx = task.idx + 1;
            let is_included = self.include.matches(&task) || self.include.matched.is_empty();
            if !self.exclude.matches(&task) && is_included {
                return Ok(Some(task));
            }
        }
        Err(Invalid::new(format!(
            "`select` passed over {MAX_UNSELECTED} tasks in a row of a taskset with no last task; \
             lower -n, or widen `select.include` and `select.exclude`"
        )))
    }
}

impl Iterator for Filtered<'_> {
    type Item = Result<Task, Invalid>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.advance().transpose();
        if !matches!(next, Some(Ok(_))) {
            self.tasks = None;
        }
        next
    }
}
