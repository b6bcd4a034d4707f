//! Finds runs, and says how far each has got.

use rusqlite::Params;

use super::Reader;
use super::columns::Columns;
use crate::config::{Invalid, nearest};
use crate::store::{Progress, Run, RunSize, Scoring, Settings, Status, StoreError};
use crate::types::{RunId, ScoringId, Usage};

impl Reader {
    /// Every run, the newest first.
    pub fn runs(&self) -> Result<Vec<Run>, StoreError> {
        self.runs_where("ORDER BY r.id DESC", [])
    }

    /// The runs that have all of `tags`, the oldest first. There is at least one.
    pub fn runs_tagged(&self, tags: &[String]) -> Result<Vec<Run>, StoreError> {
        let mut runs = self.runs_where("ORDER BY r.id", [])?;
        runs.retain(|run| tags.iter().all(|tag| run.tags.contains(tag)));
        if runs.is_empty() {
            let tags = tags.join("` and `");
            let problem = format!("no run is tagged `{tags}`; `rollbook runs` shows the tags");
            return Err(Invalid::new(problem).into());
        }
        Ok(runs)
    }

    /// Whether the file had a run of this id. Ids are never used again.
    pub fn has_removed(&self, id: RunId) -> Result<bool, StoreError> {
        let sql = "SELECT EXISTS (SELECT 1 FROM sqlite_sequence WHERE name = 'run' AND seq >= ?1)
                      AND NOT EXISTS (SELECT 1 FROM run WHERE id = ?1 AND scoring IS NOT NULL)";
        self.one(sql, [id], |row| Ok(row.get(0)?))
    }

    pub fn run_named(&self, name: &str) -> Result<Option<Run>, StoreError> {
        Ok(self.runs_where("WHERE r.name = ?", [name])?.pop())
    }

    /// The run that the user means by a name, the start of an id, or `last`.
    pub fn run(&self, reference: &str) -> Result<Run, StoreError> {
        if let Some(run) = self.run_named(reference)? {
            return Ok(run);
        }
        let sql = "SELECT r.name FROM suite_cell c JOIN run r ON r.id = c.run WHERE c.suite = ?";
        if let Some(run) = self.first(sql, [reference], |row| Ok(row.get::<_, String>(0)?))? {
            let problem =
                format!("`{reference}` is a suite; name one of its runs, such as `{run}`");
            return Err(Invalid::new(problem).into());
        }
        let mut runs = self.runs()?;
        if runs.is_empty() {
            let advise = |problem: &str| format!("{problem}; start one with `rollbook eval`");
            return Err(Invalid::new("this database has no runs").on_command_line(advise).into());
        }
        if reference == "last" {
            return Ok(runs.swap_remove(0));
        }
        let is_meant = |run: &&Run| !reference.is_empty() && run.uid.starts_with(reference);
        let meant: Vec<&Run> = runs.iter().filter(is_meant).collect();
        let problem = match meant[..] {
            [run] => return Ok(run.clone()),
            [] => match nearest(reference, runs.iter().map(|run| run.name.as_str())) {
                Some(name) => format!("there is no run `{reference}`; did you mean `{name}`?"),
                None => {
                    let problem = Invalid::new(format!("there is no run `{reference}`"));
                    let advise = |problem: &str| format!("{problem}; `rollbook runs` lists them");
                    return Err(problem.on_command_line(advise).into());
                }
            },
            _ => {
                let many = meant.len();
                format!("{many} runs have an id that starts with `{reference}`; type more of it")
            }
        };
        Err(Invalid::new(problem).into())
    }

    /// The runs that were begun after `run`, the oldest first.
    pub fn runs_after(&self, run: Option<RunId>) -> Result<Vec<Run>, StoreError> {
        // With a plain `r.id > ?`, the planner would read all of an index.
        let after = "WHERE r.id IN (SELECT id FROM run NOT INDEXED WHERE id > ?) ORDER BY r.id";
        self.runs_where(after, [run.map_or(0, |run| run.0)])
    }

    pub fn run_if_visible(&self, id: RunId) -> Result<Option<Run>, StoreError> {
        Ok(self.runs_where("WHERE r.id = ?", [id])?.pop())
    }

    pub fn run_by_id(&self, id: RunId) -> Result<Run, StoreError> {
        let run = self.run_if_visible(id)?;
        run.ok_or_else(|| Invalid::new("the run has been removed").into())
    }

    pub fn settings(&self, scoring: ScoringId) -> Result<Settings, StoreError> {
        self.one("SELECT config, identity, layers FROM scoring WHERE id = ?", [scoring], |row| {
            let mut row = Columns::of(row);
            Ok(Settings { config: row.json()?, identity: row.json()?, layers: row.json()? })
        })
    }

    pub fn progress(&self, run: &Run) -> Result<Progress, StoreError> {
        let sql = "SELECT sum(ok), sum(NOT ok), sum(ok OR given_up OR attempt >= ?2),
                          count(reward), total(reward)
                   FROM result WHERE scoring = ?1";
        let excluded = self.excluded_slots(run)?;
        self.one(sql, (run.scoring.id, run.size.max_attempts), |row| {
            let mut row = Columns::of(row);
            Ok(Progress {
                ok: row.count()?,
                errored: row.count()?,
                pending: run.size.planned.saturating_sub(excluded + row.count()?),
                excluded,
                rewarded: row.count()?,
                reward_sum: row.get()?,
            })
        })
    }

    /// A run is `Running` only while a live process owns it.
    pub fn status(&self, run: &Run, pending: u64) -> Status {
        if pending == 0 {
            Status::Finished
        } else if self.store.locks().is_owned(&run.name) {
            Status::Running
        } else {
            Status::Incomplete
        }
    }

    /// What every call of every attempt used, finished or not.
    pub fn spend(&self, run: RunId) -> Result<Usage, StoreError> {
        let sql = "SELECT sum(input_tokens), sum(cached_tokens), sum(output_tokens),
                          sum(reasoning_tokens), sum(cost)
                   FROM task t JOIN call k ON k.task = t.id WHERE t.run = ?";
        self.one(sql, [run], |row| Columns::of(row).usage())
    }

    fn runs_where(
        &self,
        clause: &'static str,
        parameters: impl Params,
    ) -> Result<Vec<Run>, StoreError> {
        let sql = format!(
            "SELECT r.id, uid, name, s.id, s.number, taskset, env, model, source, r.created_at,
                    tasks, rollouts, planned, max_attempts, task_digest, tags, step
             FROM run r JOIN scoring s ON s.id = r.scoring {clause}"
        );
        self.all(&sql, parameters, |row| {
            let mut row = Columns::of(row);
            Ok(Run {
                id: row.get()?,
                uid: row.get()?,
                name: row.get()?,
                scoring: Scoring { id: row.get()?, number: row.get()? },
                taskset: row.get()?,
                env: row.get()?,
                model: row.get()?,
                source: row.text()?.unwrap_or_default().into(),
                created_at: row.time()?,
                size: RunSize {
                    tasks: row.count()?,
                    rollouts: row.get()?,
                    planned: row.count()?,
                    max_attempts: row.get()?,
                    task_digest: row.get()?,
                },
                tags: row.json()?,
                step: row.get()?,
            })
        })
    }

    /// Whether any attempt of the run failed with `words` in its error.
    pub fn has_failed_with(&self, run: RunId, words: &str) -> Result<bool, StoreError> {
        let sql = "SELECT EXISTS (SELECT 1 FROM task t CROSS JOIN episode e ON e.task = t.id
                                  WHERE t.run = ? AND instr(e.error, ?))";
        self.one(sql, (run, words), |row| Ok(row.get(0)?))
    }

    /// The distinct pairs of a task's `field` and the entry `detail` of one of its scores, over the
    /// run's ok episodes.
    pub fn fields_and_details(
        &self,
        run: &Run,
        field: &str,
        detail: &str,
    ) -> Result<Vec<(String, String)>, StoreError> {
        let sql = "SELECT DISTINCT t.fields ->> ?2, s.detail ->> ?3
                   FROM result x CROSS JOIN whole_task t ON t.id = x.task
                   CROSS JOIN trace c ON c.episode = x.episode
                   CROSS JOIN score s ON s.scoring = x.scoring AND s.trace = c.id
                   WHERE x.scoring = ?1 AND x.ok
                     AND t.fields ->> ?2 IS NOT NULL AND s.detail ->> ?3 IS NOT NULL";
        self.all(sql, (run.scoring.id, field, detail), |row| Ok((row.get(0)?, row.get(1)?)))
    }
}
