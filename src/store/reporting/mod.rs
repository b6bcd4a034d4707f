//! The queries behind summaries and comparisons. Each starts from one run's range of an index and
//! streams it, so its cost does not depend on what else the file holds.

mod attempts;
mod excerpts;
mod results;
mod scans;
mod scorings;
mod tasks;
mod traces;
mod usage;

pub use attempts::{AttemptEntry, FoundEpisode};
pub use excerpts::TaskLabel;
pub use results::{ErrorCount, TaskResults};
pub use scans::VerdictCount;
pub use scorings::{ScoringEntry, SlotVerdicts, Verdict};
pub use traces::TraceRow;
pub use usage::ModelUsage;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::{Durability, Store};

    async fn plans<const N: usize>(queries: [&str; N]) -> [String; N] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("plans.db");
        let (store, _writer) = Store::create(&path, Durability::Normal).await.unwrap();
        let reader = store.reader().unwrap();
        queries.map(|sql| {
            let mut explain = reader.prepare(&format!("EXPLAIN QUERY PLAN {sql}")).unwrap();
            let steps = explain.raw_query().mapped(|row| row.get::<_, String>(3));
            steps.map(Result::unwrap).collect::<Vec<_>>().join("\n")
        })
    }

    #[tokio::test]
    async fn rewards_and_keys_are_each_one_range_of_one_index() {
        let [results, keys] = plans([results::RESULTS, tasks::KEYS]).await;
        assert_eq!(results, "SEARCH result USING PRIMARY KEY (scoring=?)");
        assert_eq!(keys, "SEARCH task USING COVERING INDEX sqlite_autoindex_task_2 (run=?)");
    }

    #[tokio::test]
    async fn passes_over_a_run_neither_sort_nor_read_other_runs() {
        let queries = [
            tasks::CLUSTERS,
            tasks::PROMPTS,
            tasks::VALUES,
            traces::TRACES,
            traces::CALLS,
            scorings::VERDICTS,
        ];
        for plan in plans(queries).await {
            let is_seek = |step: &str| step.starts_with("SEARCH") && !step.contains("AUTOMATIC");
            // The subqueries join one task's pieces.
            let mut steps = plan.lines().filter(|step| !step.to_lowercase().contains("subquery"));
            assert!(steps.all(is_seek), "{plan}");
        }
    }

    #[tokio::test]
    async fn examples_are_looked_up_by_their_whole_key() {
        let [errors, ranked] = plans([results::ERRORS, results::RANKED_EPISODES]).await;
        assert!(errors.contains("SEARCH result USING PRIMARY KEY (scoring=?)"), "{errors}");
        assert!(ranked.contains("SEARCH x USING PRIMARY KEY (scoring=? AND task=?)"), "{ranked}");
        let by_slot = "SEARCH a USING PRIMARY KEY (task=? AND rollout=? AND number=?)";
        assert!(errors.contains(by_slot) && ranked.contains(by_slot), "{errors}\n{ranked}");
    }

    #[tokio::test]
    async fn only_the_end_of_an_id_takes_a_scan_and_that_of_an_index() {
        let queries = attempts::MATCHES.map(attempts::find_sql);
        let [seeks @ .., tail] = plans(queries.each_ref().map(String::as_str)).await;
        let scans = |plan: &String| plan.replace("SCAN (subquery", "").contains("SCAN");
        assert!(!seeks.iter().any(scans), "{seeks:#?}");
        assert!(tail.starts_with("SCAN a USING COVERING INDEX attempt_by_uid"), "{tail}");
    }
}
