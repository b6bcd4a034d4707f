//! The search's decisions, as pure functions of its seed and of scores.

use crate::stats::{TOLERANCE, reaches};
use crate::types::Digest;

/// A prompt's mean reward on each of some tasks; `None` where no episode has one.
#[derive(Debug, Clone)]
pub struct Scores(pub Vec<Option<f64>>);

impl Scores {
    pub fn count(&self) -> usize {
        self.0.iter().flatten().count()
    }

    pub fn mean(&self) -> Option<f64> {
        (self.count() > 0).then(|| self.0.iter().flatten().sum::<f64>() / self.count() as f64)
    }

    /// The means of these scores and of `other`, over the tasks that both have.
    pub fn paired(&self, other: &Self) -> Option<(f64, f64)> {
        let both = self.0.iter().zip(&other.0).filter_map(|(a, b)| a.zip(*b));
        let (a, b): (Vec<_>, Vec<_>) = both.map(|(a, b)| (Some(a), Some(b))).unzip();
        Self(a).mean().zip(Self(b).mean())
    }

    pub fn beats(&self, other: &Self) -> bool {
        self.paired(other).is_some_and(|(own, other)| own > other + TOLERANCE)
    }
}

/// The candidate that beats the best before it. One that errors left with under half of the seed's
/// tasks has shown too little to win.
pub fn best(candidates: &[&Scores]) -> usize {
    (1..candidates.len()).fold(0, |best, next| {
        let is_measured = 2 * candidates[next].count() >= candidates[0].count();
        if is_measured && candidates[next].beats(candidates[best]) { next } else { best }
    })
}

/// A candidate on the Pareto front, the likelier the more tasks it leads on.
pub fn parent(candidates: &[&Scores], seed: i64, round: u64) -> usize {
    let tickets = leaders(candidates).concat();
    let drawn = draw(seed, "parent", round, 0).checked_rem(tickets.len() as u128);
    drawn.map_or(0, |at| tickets[at as usize])
}

/// The places of a round's training tasks. Each pass over the tasks has an order of its own, and
/// its last batch is filled up from its first.
pub fn minibatch(tasks: usize, size: usize, seed: i64, round: u64) -> Vec<usize> {
    let batches = tasks.div_ceil(size) as u64;
    let (pass, batch) = (round / batches, (round % batches) as usize);
    let mut order: Vec<_> = (0..tasks).collect();
    order.sort_by_cached_key(|&task| draw(seed, "minibatch", pass, task as u64));
    order.into_iter().cycle().skip(batch * size).take(size).collect()
}

/// For each task, the candidates with its highest score. A candidate that leads nowhere alone is
/// dropped, the weakest first.
fn leaders(candidates: &[&Scores]) -> Vec<Vec<usize>> {
    let lead = |task: usize| {
        let score = |candidate: usize| candidates[candidate].0[task];
        let all = 0..candidates.len();
        let top = all.clone().filter_map(score).fold(f64::NEG_INFINITY, f64::max);
        all.filter(|&at| score(at).is_some_and(|score| reaches(score, top))).collect()
    };
    let tasks = candidates.first().map_or(0, |scores| scores.0.len());
    let mut leaders: Vec<Vec<usize>> = (0..tasks).map(lead).collect();
    let mean = |candidate: usize| candidates[candidate].mean().unwrap_or(f64::NEG_INFINITY);
    let mut weakest_first: Vec<_> = (0..candidates.len()).collect();
    weakest_first.sort_by(|&a, &b| mean(a).total_cmp(&mean(b)));
    for candidate in weakest_first {
        if leaders.iter().all(|of_task| *of_task != [candidate]) {
            for of_task in &mut leaders {
                of_task.retain(|&at| at != candidate);
            }
        }
    }
    leaders
}

/// A hash in place of a generator, so that no draw depends on how many came before it.
fn draw(seed: i64, purpose: &str, round: u64, item: u64) -> u128 {
    let numbers = [seed.to_le_bytes(), round.to_le_bytes(), item.to_le_bytes()];
    u128::from_le_bytes(Digest::of_fields([purpose.as_bytes(), numbers.as_flattened()]).0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A digit is a score, and anything else an error.
    fn scores(text: &str) -> Scores {
        Scores(text.chars().map(|c| c.to_digit(10).map(f64::from)).collect())
    }

    #[test]
    fn an_error_is_left_out_of_both_sides() {
        assert!(!scores("110").beats(&scores("?10")));
        assert!(scores("?11").beats(&scores("910")));
        assert!(!scores("1??").beats(&scores("?00")));
    }

    #[test]
    fn the_best_needs_half_of_the_tasks_and_a_tie_stays_with_the_earlier() {
        let all = ["0011", "9???", "1011", "0111"].map(scores);
        assert_eq!(best(&all.each_ref()), 2);
    }

    #[test]
    fn parents_come_from_the_front_in_proportion_to_their_leads() {
        let all = ["1000", "1110", "0001"].map(scores);
        assert_eq!(leaders(&all.each_ref()), [[1], [1], [1], [2]]);
        let specialist = (0..1000).filter(|&round| parent(&all.each_ref(), 0, round) == 2).count();
        assert!((200..300).contains(&specialist), "{specialist}");
    }

    #[test]
    fn a_pass_covers_every_task_and_no_batch_repeats_one() {
        let pass = |first: u64| (first..first + 3).map(|round| minibatch(7, 3, 5, round));
        let seen: std::collections::BTreeSet<_> = pass(0).flatten().collect();
        assert_eq!(seen.len(), 7);
        assert!(pass(0).all(|batch| (0..3).all(|at| batch[at] != batch[(at + 1) % 3])));
        assert!(pass(0).ne(pass(3)));
    }
}
