//! Which tasks a run uses: `include`, `exclude`, `shuffle`, `skip` and `limit`, in that order.

mod filter;
mod shuffle;

use std::num::NonZeroU64;

use super::random::Random;
use super::{Tasks, Taskset};
use crate::config::{Invalid, Table};
use filter::{Filter, Filtered};
use shuffle::ShuffledTasks;

#[derive(Debug)]
pub struct Selection {
    include: Filter,
    exclude: Filter,
    shuffle: bool,
    seed: u64,
    skip: u64,
    limit: Option<u64>,
}

impl Selection {
    pub fn from_config(select: &Table) -> Result<Self, Invalid> {
        Ok(Self {
            include: Filter::from_config(select, "include")?,
            exclude: Filter::from_config(select, "exclude")?,
            shuffle: select.get_or("shuffle", false)?,
            // Python also ignores the sign of a seed.
            seed: select.get_or("seed", 0_i64)?.unsigned_abs(),
            skip: select.get_or("skip", 0)?,
            // A higher limit only extends the sequence, which a resume may do.
            limit: select.operational().get("limit")?.map(NonZeroU64::get),
        })
    }

    pub fn limit(&self) -> Option<u64> {
        self.limit
    }

    /// The selected tasks. If there are none, the only item is an error that says so.
    pub fn apply<'a>(&'a self, taskset: &'a dyn Taskset) -> Result<Tasks<'a>, Invalid> {
        let name = taskset.name();
        let is_unbounded = taskset.is_infinite() && !self.include.is_bounded();
        if is_unbounded && self.limit.is_none() {
            return Err(Invalid::new(format!("`{name}` has no last task; say how many with -n")));
        }
        let mut tasks: Tasks<'a> = Box::new(Filtered::new(taskset, &self.include, &self.exclude)?);
        if self.shuffle {
            let block = if is_unbounded { taskset.shuffle_block() } else { Some(usize::MAX) };
            let block = block.ok_or_else(|| {
                Invalid::new(format!(
                    "`{name}` has no last task, so it cannot be shuffled; drop -s, or take a \
                     part of it with --select.include.idx 0:1000"
                ))
            })?;
            tasks = shuffled(tasks, block, Random::new(self.seed));
        }
        let mut skip = self.skip;
        // `Iterator::skip` would drop errors too.
        let kept = tasks.filter(move |task| {
            if task.is_ok() && skip > 0 {
                skip -= 1;
                return false;
            }
            true
        });
        let limit = self.limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX);
        let mut selected = kept.take(limit);
        let first = selected.next().unwrap_or_else(|| {
            Err(Invalid::new(format!(
                "no task of `{name}` is selected; check `select.include`, `select.exclude` and \
                 `select.skip`"
            )))
        });
        Ok(Box::new(std::iter::once(first).chain(selected)))
    }
}

/// Shuffles each `block` of tasks in turn.
fn shuffled(mut tasks: Tasks<'_>, block: usize, mut random: Random) -> Tasks<'_> {
    let blocks = std::iter::from_fn(move || -> Option<Tasks<'static>> {
        match ShuffledTasks::new(tasks.by_ref().take(block), &mut random) {
            Ok(shuffled) if shuffled.is_empty() => None,
            Ok(shuffled) => Some(Box::new(shuffled)),
            Err(error) => Some(Box::new(std::iter::once(Err(error)))),
        }
    });
    Box::new(blocks.flatten())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::types::Task;

    struct Counting(Option<u64>);

    impl Taskset for Counting {
        fn name(&self) -> &str {
            "counting"
        }

        fn is_infinite(&self) -> bool {
            self.0.is_none()
        }

        fn tasks(&self) -> Result<Tasks<'_>, Invalid> {
            Ok(Box::new((0..self.0.unwrap_or(u64::MAX)).map(|idx| {
                let row = json!({"id": idx + 100, "name": format!("n{}", idx % 5)});
                let row = row.as_object().unwrap().clone();
                Ok(Task { key: format!("k{idx}"), idx, row, ..Task::default() })
            })))
        }
    }

    fn select(len: Option<u64>, table: Value) -> Result<Vec<u64>, Invalid> {
        let table = Table::of(json!({"select": table})).table("select");
        let selection = Selection::from_config(&table)?;
        selection.apply(&Counting(len))?.map(|task| Ok(task?.idx)).collect()
    }

    #[test]
    fn the_whole_set_is_shuffled_before_skip_and_limit() {
        assert_eq!(select(Some(10), json!({"shuffle": true, "limit": 3})).unwrap(), [7, 8, 1]);
        let later = json!({"shuffle": true, "skip": 2, "limit": 4});
        assert_eq!(select(Some(10), later).unwrap(), [1, 5, 3, 4]);
    }

    #[test]
    fn a_filter_matches_by_any_of_its_lists() {
        let table = json!({"include": {"idx": [1, "4::2"], "ids": [103], "names": "n0"},
                           "exclude": {"keys": ["k6", "absent"]}});
        assert_eq!(select(Some(10), table).unwrap(), [0, 1, 3, 4, 5, 8]);
    }

    #[test]
    fn an_infinite_taskset_needs_a_bound() {
        let refusal = |table| select(None, table).unwrap_err().to_string();
        assert!(refusal(json!({})).contains("-n"));
        assert!(refusal(json!({"limit": 2, "shuffle": true})).contains("cannot be shuffled"));
        let closed = json!({"include": {"idx": ":10"}, "shuffle": true, "limit": 2});
        assert_eq!(select(None, closed).unwrap(), [7, 8]);
        assert_eq!(select(None, json!({"include": {"keys": "k3"}, "limit": 9})).unwrap(), [3]);
    }

    #[test]
    fn bad_ranges_and_empty_selections_are_refused() {
        for idx in [json!(-1), json!("1:5:0"), json!("1-5"), json!("1:2:3:4")] {
            let error = select(Some(9), json!({"include": {"idx": idx}})).unwrap_err().to_string();
            assert!(error.contains("start:stop:step"), "{error}");
        }
        assert!(select(Some(3), json!({"skip": 3})).unwrap_err().to_string().contains("no task"));
    }
}
