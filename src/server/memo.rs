//! Remembers answers that took a pass over a large run, so that paging and polling do not repeat it.
//!
//! An answer holds until its runs change. A slow one holds a little longer, which keeps a page that
//! watches a large live run from taking a processor away from it.

use std::any::{Any, TypeId};
use std::sync::Arc;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use parking_lot::{Mutex, MutexGuard};

use crate::types::Digest;

const CAPACITY: usize = 64;
const WORTH_KEEPING: Duration = Duration::from_millis(5);
/// An answer that took longer than this may be out of date, by `LAG` times what it took.
const SLOW: Duration = Duration::from_millis(50);
const LAG: u32 = 10;

/// The most recently used last.
type Answers = IndexMap<(TypeId, String), Answer>;

#[derive(Default)]
pub struct Memo(Mutex<Answers>);

#[derive(Clone)]
struct Answer {
    value: Arc<dyn Any + Send + Sync>,
    revisions: Vec<Digest>,
    found_at: Instant,
    took: Duration,
}

impl Memo {
    pub fn recall<T: Send + Sync + 'static, E>(
        &self,
        question: String,
        revisions: Vec<Digest>,
        compute: impl FnOnce() -> Result<T, E>,
    ) -> Result<Arc<T>, E> {
        let key = (TypeId::of::<T>(), question);
        let known = self.answers().get(&key).filter(|answer| answer.holds(&revisions)).cloned();
        if let Some(answer) = known
            && let Ok(value) = answer.value.clone().downcast()
        {
            self.keep(key, answer);
            return Ok(value);
        }
        let start = Instant::now();
        let value = Arc::new(compute()?);
        let (found_at, took) = (Instant::now(), start.elapsed());
        if took >= WORTH_KEEPING {
            self.keep(key, Answer { value: value.clone(), revisions, found_at, took });
        }
        Ok(value)
    }

    fn keep(&self, key: (TypeId, String), answer: Answer) {
        let mut answers = self.answers();
        answers.shift_remove(&key);
        answers.insert(key, answer);
        if answers.len() > CAPACITY {
            answers.shift_remove_index(0);
        }
    }

    fn answers(&self) -> MutexGuard<'_, Answers> {
        self.0.lock()
    }
}

impl Answer {
    fn holds(&self, revisions: &[Digest]) -> bool {
        self.revisions == revisions
            || (self.took > SLOW && self.found_at.elapsed() < self.took * LAG)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_slow_answer_outlives_its_revision() {
        let (old, new) = (vec![Digest::of(b"old")], vec![Digest::of(b"new")]);
        let recall = |took, revisions: &Vec<Digest>| {
            let (memo, found_at) = (Memo::default(), Instant::now());
            let answer = Answer { value: Arc::new("kept"), revisions: old.clone(), found_at, took };
            memo.keep((TypeId::of::<&str>(), "question".into()), answer);
            *memo.recall("question".into(), revisions.clone(), || Ok::<_, ()>("fresh")).unwrap()
        };
        assert_eq!(recall(SLOW, &old), "kept");
        assert_eq!(recall(SLOW, &new), "fresh");
        assert_eq!(recall(Duration::from_secs(3600), &new), "kept");
    }
}
