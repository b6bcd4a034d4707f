//! Caches results that took a pass over a large run, so that paging and polling do not repeat it.
//!
//! A result is valid until its runs change. While they go on changing, a slow one is served a
//! little longer, so that a page that watches a large live run does not take a processor from it.

use std::any::{Any, TypeId};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lru::LruCache;
use parking_lot::Mutex;

use crate::types::Digest;

const CAPACITY: NonZeroUsize = NonZeroUsize::new(64).unwrap();
/// A result that took less than this is not cached.
const WORTH_CACHING: Duration = Duration::from_millis(5);
/// A result that took longer than this may be out of date, by `LAG` times what it took.
const SLOW: Duration = Duration::from_millis(50);
const LAG: u32 = 10;

pub struct Memo(Mutex<LruCache<(TypeId, String), Cached>>);

struct Cached {
    value: Arc<dyn Any + Send + Sync>,
    /// Of the runs that it was computed from.
    revisions: Vec<Digest>,
    computed_at: Instant,
    took: Duration,
}

impl Default for Memo {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(CAPACITY)))
    }
}

impl Memo {
    /// Results of different types never share an entry, even under one `key`.
    pub fn get_or_compute<T: Send + Sync + 'static, E>(
        &self,
        key: String,
        revisions: Vec<Digest>,
        is_changing: impl FnOnce() -> bool,
        compute: impl FnOnce() -> Result<T, E>,
    ) -> Result<Arc<T>, E> {
        let key = (TypeId::of::<T>(), key);
        if let Some(cached) = self.get(&key, &revisions, is_changing)
            && let Ok(value) = cached.downcast()
        {
            return Ok(value);
        }
        let start = Instant::now();
        let value = Arc::new(compute()?);
        let (computed_at, took) = (Instant::now(), start.elapsed());
        if took >= WORTH_CACHING {
            self.0.lock().put(key, Cached { value: value.clone(), revisions, computed_at, took });
        }
        Ok(value)
    }

    fn get(
        &self,
        key: &(TypeId, String),
        revisions: &[Digest],
        is_changing: impl FnOnce() -> bool,
    ) -> Option<Arc<dyn Any + Send + Sync>> {
        let mut cache = self.0.lock();
        let cached = cache.get(key)?;
        let may_lag = cached.took > SLOW && cached.computed_at.elapsed() < cached.took * LAG;
        (cached.revisions == revisions || (may_lag && is_changing())).then(|| cached.value.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_slow_result_of_a_changing_run_outlives_its_revision() {
        let (old, new) = (vec![Digest::of(b"old")], vec![Digest::of(b"new")]);
        let get = |took, revisions: &Vec<Digest>, is_changing: bool| {
            let (memo, computed_at) = (Memo::default(), Instant::now());
            let cached =
                Cached { value: Arc::new("kept"), revisions: old.clone(), computed_at, took };
            memo.0.lock().put((TypeId::of::<&str>(), "key".into()), cached);
            let compute = || Ok::<_, ()>("fresh");
            *memo.get_or_compute("key".into(), revisions.clone(), || is_changing, compute).unwrap()
        };
        assert_eq!(get(SLOW, &old, true), "kept");
        assert_eq!(get(SLOW, &new, true), "fresh");
        assert_eq!(get(Duration::from_secs(3600), &new, true), "kept");
        assert_eq!(get(Duration::from_secs(3600), &new, false), "fresh");
    }
}
