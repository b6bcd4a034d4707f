//! The checks that make a suite exit with 4.

use crate::cli::{Exit, Result, compare, output, show};
use crate::config::Invalid;
use crate::report::{self, CompareOptions, SuiteTable};
use crate::store::{Reader, Run, Store};

#[derive(Debug, Default, clap::Args)]
#[command(next_help_heading = "Gates")]
pub struct Gates {
    /// Exit with 4 if any cell's mean reward is below this
    #[arg(long, value_name = "REWARD", allow_negative_numbers = true, value_parser = show::finite)]
    min_reward: Option<f64>,
    /// Exit with 4 if a model is more than this below the baseline on any taskset
    #[arg(long, value_name = "REWARD", allow_negative_numbers = true, value_parser = compare::margin)]
    max_drop: Option<f64>,
    /// The model that --max-drop compares the others with [default: the suite's first]
    #[arg(long, value_name = "MODEL", requires = "max_drop")]
    baseline: Option<String>,
    /// Fail --max-drop also when the interval or missing tasks leave a larger drop possible
    #[arg(long, requires = "max_drop")]
    strict: bool,
}

impl Gates {
    pub fn at_least(min_reward: Option<f64>) -> Self {
        Self { min_reward, ..Self::default() }
    }

    pub fn are_set(&self) -> bool {
        self.min_reward.is_some() || self.max_drop.is_some()
    }

    /// Finds a --max-drop that could not be checked, while nothing is paid for yet.
    pub async fn check_baseline(&self, store: &Store, suite: &str) -> Result<()> {
        self.pairs(store, suite).await.map(drop)
    }

    /// Exits with 3 while any episode is pending.
    pub async fn check(&self, store: &Store, table: &SuiteTable) -> Result<Exit> {
        let mut exit = show::gate_each(table, self.min_reward);
        let Some(max_drop) = self.max_drop else { return Ok(exit) };
        if exit == Exit::Incomplete {
            output::note("--max-drop was not checked");
            return Ok(exit);
        }
        for pair in self.pairs(store, &table.suite).await? {
            let read = move |it: &Reader| report::compare(it, &pair, &CompareOptions::default());
            let comparison = store.read(read).await?;
            compare::refuse_other_scoring(&comparison)?;
            if compare::gate(&comparison, max_drop, self.strict) != Exit::Done {
                exit = Exit::GateFailed;
            }
        }
        Ok(exit)
    }

    /// The runs that --max-drop compares, each after the baseline's on its taskset.
    async fn pairs(&self, store: &Store, suite: &str) -> Result<Vec<[Run; 2]>> {
        if self.max_drop.is_none() {
            return Ok(Vec::new());
        }
        let name = suite.to_owned();
        let suite = store.read(move |reader| reader.suite(&name)).await?;
        let models = suite.models();
        let baseline = self.baseline.as_ref().unwrap_or(&models[0]);
        let refusal = |problem: String| {
            let models = models.join("`, `");
            Invalid::new(format!(
                "--max-drop cannot be checked: {problem}; the models are `{models}`"
            ))
        };
        let mut pairs = Vec::new();
        for taskset in suite.tasksets() {
            let run_of = |model: &str| {
                let lacking = || refusal(format!("`{model}` has no run of `{taskset}`"));
                suite.run(&taskset, model).cloned().ok_or_else(lacking)
            };
            for model in models.iter().filter(|model| *model != baseline) {
                pairs.push([run_of(baseline)?, run_of(model)?]);
            }
        }
        if pairs.is_empty() {
            return Err(refusal("there is none to compare with the baseline".to_owned()).into());
        }
        Ok(pairs)
    }
}
