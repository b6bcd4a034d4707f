//! Tells which checkpoints are of one training. Nothing records that, so it is read from what their
//! names, models and tags have in common.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Serialize;

use crate::store::Run;

/// How some runs came together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Selection {
    /// They are all that there are, and may be of many trainings.
    Found,
    /// The user named them, so they are of one training unless a step comes twice.
    Chosen,
}

/// What the runs of a series have in common, the best evidence first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum JoinedBy {
    Choice,
    /// Their names differ only by the step.
    Name,
    /// Their models' names do.
    Model,
    NameAndModel,
    Tag,
    /// Their names differ only by the number at the end.
    NumberedName,
    /// Their models' names are equal, but for any number at the end.
    NumberedModel,
    /// Only what they measure.
    Taskset,
}

impl JoinedBy {
    /// Why the runs are taken for one training.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Choice => "the runs that you chose",
            Self::Name | Self::NumberedName => "runs that are named alike",
            Self::Model | Self::NumberedModel => "runs whose models are named alike",
            Self::NameAndModel => "runs and models that are named alike",
            Self::Tag => "runs with one tag or suite",
            Self::Taskset => "runs of one taskset",
        }
    }
}

pub(super) struct Training<'r> {
    pub name: String,
    pub joined_by: JoinedBy,
    pub runs: Vec<&'r Run>,
}

type Label = (JoinedBy, String);

struct Checkpoint<'r> {
    run: &'r Run,
    step: u32,
    /// With `*` for the step, if they have it.
    name: Option<String>,
    model: Option<String>,
}

/// `runs` all have steps. Each is in at most one training, and each training has two steps or more.
pub(super) fn trainings(runs: &[Run], selection: Selection) -> Vec<Training<'_>> {
    let all = Checkpoint::all(runs);
    let mut by_label: BTreeMap<Label, Vec<usize>> = BTreeMap::new();
    for (at, checkpoint) in all.iter().enumerate() {
        for label in checkpoint.labels() {
            by_label.entry(label).or_default().push(at);
        }
    }
    let mut sorter = Sorter { all: &all, lines: Vec::new(), line_of: vec![None; all.len()] };
    let everyone: Vec<_> = (0..all.len()).collect();
    let as_one = |joined_by| (joined_by, runs[0].taskset.clone());
    if selection == Selection::Chosen && all.len() > 1 && sorter.steps(&everyone) == all.len() {
        sorter.start(as_one(JoinedBy::Choice), everyone.clone());
    }
    for fits in [Sorter::is_surely_one, Sorter::may_be_one] {
        for (label, members) in &by_label {
            // A tag outweighs names that have led to no line.
            let decides =
                label.0 == JoinedBy::Tag && members.iter().all(|&at| sorter.line_of[at].is_none());
            sorter.join(label, members, fits);
            if decides {
                sorter.join(label, members, Sorter::has_no_step_twice);
            }
        }
    }
    match sorter.lines.len() {
        0 => sorter.join(&as_one(JoinedBy::Taskset), &everyone, Sorter::is_surely_one),
        // The model that a training starts from is seldom named like its checkpoints.
        1 => {
            let starts = Vec::from_iter(everyone.iter().copied().filter(|&at| all[at].step == 0));
            if let [start] = starts[..]
                && sorter.line_of[start].is_none()
            {
                sorter.lines[0].1.push(start);
            }
        }
        _ => {}
    }
    let training = |((joined_by, name), members): (Label, Vec<usize>)| Training {
        name,
        joined_by,
        runs: members.into_iter().map(|at| all[at].run).collect(),
    };
    sorter.lines.into_iter().map(training).collect()
}

/// Sorts checkpoints, which it knows by their places in `all`, into lines.
struct Sorter<'c> {
    all: &'c [Checkpoint<'c>],
    lines: Vec<(Label, Vec<usize>)>,
    line_of: Vec<Option<usize>>,
}

impl Sorter<'_> {
    /// Adds those of `members` that are on no line to the one line that the others are on, or else
    /// gives them their own.
    fn join(&mut self, label: &Label, members: &[usize], fits: fn(&Self, &[usize]) -> bool) {
        let free: Vec<_> =
            members.iter().copied().filter(|&at| self.line_of[at].is_none()).collect();
        if free.is_empty() {
            return;
        }
        let lines: HashSet<_> = members.iter().filter_map(|&at| self.line_of[at]).collect();
        if let [line] = Vec::from_iter(lines)[..] {
            let longer = [&self.lines[line].1[..], &free].concat();
            if fits(self, &longer) {
                self.lines[line].1 = longer;
                free.iter().for_each(|&at| self.line_of[at] = Some(line));
                return;
            }
        }
        if self.steps(&free) > 1 && fits(self, &free) {
            self.start(label.clone(), free);
        }
    }

    fn start(&mut self, label: Label, members: Vec<usize>) {
        members.iter().for_each(|&at| self.line_of[at] = Some(self.lines.len()));
        self.lines.push((label, members));
    }

    fn is_surely_one(&self, members: &[usize]) -> bool {
        let mut tags = members.iter().map(|&at| &self.all[at].run.tags).filter(|it| !it.is_empty());
        let first = tags.next();
        self.has_no_step_twice(members)
            && self.may_be_one(members)
            && tags.all(|tags| first.into_iter().flatten().any(|tag| tags.contains(tag)))
    }

    /// A few steps that come twice were evaluated again. Many are a second training.
    fn may_be_one(&self, members: &[usize]) -> bool {
        let trained = || members.iter().map(|&at| &self.all[at]).filter(|it| it.step > 0);
        let names: HashSet<_> = trained().filter_map(|it| it.name.as_ref()).collect();
        let models: HashSet<_> = trained().filter_map(|it| it.model.as_ref()).collect();
        let steps = self.steps(members);
        names.len() <= 1 && models.len() <= 1 && 2 * (members.len() - steps) < steps
    }

    fn has_no_step_twice(&self, members: &[usize]) -> bool {
        self.steps(members) == members.len()
    }

    fn steps(&self, members: &[usize]) -> usize {
        members.iter().map(|&at| self.all[at].step).collect::<HashSet<_>>().len()
    }
}

impl<'r> Checkpoint<'r> {
    fn all(runs: &'r [Run]) -> Vec<Self> {
        let mut steps_of_model: HashMap<_, HashSet<_>> = HashMap::new();
        for run in runs {
            steps_of_model.entry(&run.model).or_default().insert(run.step);
        }
        let checkpoint = |run: &'r Run| {
            let step = run.step.unwrap_or_default();
            // At step 3 of many, `qwen3` has its step by chance.
            let model = run.model.as_deref().filter(|_| steps_of_model[&run.model].len() == 1);
            let name = given_name(run).and_then(|name| without_step(name, step));
            Self { run, step, name, model: model.and_then(|model| without_step(model, step)) }
        };
        runs.iter().map(checkpoint).collect()
    }

    fn labels(&self) -> Vec<Label> {
        let both = self.name.as_ref().zip(self.model.as_ref());
        let labels = [
            (JoinedBy::Name, self.name.clone()),
            (JoinedBy::Model, self.model.clone()),
            (JoinedBy::NameAndModel, both.map(|(name, model)| format!("{name} ({model})"))),
            (JoinedBy::NumberedName, given_name(self.run).map(without_last_number)),
            (JoinedBy::NumberedModel, self.run.model.as_deref().map(without_last_number)),
        ];
        let tags = self.run.tags.iter().map(|tag| (JoinedBy::Tag, tag.clone()));
        labels.into_iter().filter_map(|(by, text)| Some((by, text?))).chain(tags).collect()
    }
}

/// `None` for a name that `eval` invented, which ends in six random hexadecimal digits.
fn given_name(run: &Run) -> Option<&str> {
    let end = run.name.rsplit('-').next().unwrap_or_default();
    let is_random = end.len() == 6 && end.chars().all(|c| c.is_ascii_hexdigit());
    (!is_random || end.parse().ok() == run.step).then_some(&run.name)
}

fn without_step(text: &str, step: u32) -> Option<String> {
    let is_digit = |c: char| c.is_ascii_digit();
    text.rmatch_indices(&step.to_string()).find_map(|(at, number)| {
        let (start, end) = (text[..at].trim_end_matches('0'), &text[at + number.len()..]);
        (!start.ends_with(is_digit) && !end.starts_with(is_digit)).then(|| format!("{start}*{end}"))
    })
}

fn without_last_number(text: &str) -> String {
    let start = text.trim_end_matches(|c: char| c.is_ascii_digit());
    if start == text { text.to_owned() } else { format!("{start}*") }
}
