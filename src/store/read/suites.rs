//! Finds suites and their runs.

use super::Reader;
use super::columns::Columns;
use crate::config::{Invalid, nearest};
use crate::store::suite::name_taken;
use crate::store::{Run, StoreError, Suite, SuiteCell, check_suite_name};
use crate::types::{RunId, Usage};

impl Reader {
    /// The newest first.
    pub fn suite_names(&self) -> Result<Vec<String>, StoreError> {
        let sql = "SELECT suite FROM suite_cell GROUP BY suite ORDER BY min(id) DESC";
        self.all(sql, [], |row| Ok(row.get(0)?))
    }

    /// The names of the suites that list the run, in the order in which it joined them.
    pub fn suites_of(&self, run: RunId) -> Result<Vec<String>, StoreError> {
        let sql = "SELECT suite FROM suite_cell WHERE run = ? ORDER BY id";
        self.all(sql, [run], |row| Ok(row.get(0)?))
    }

    /// What counts against the suite's caps: all that its runs have spent, but for imported ones.
    pub fn suite_spend(&self, name: &str) -> Result<Usage, StoreError> {
        let mut spent = Usage::default();
        for cell in self.suite(name)?.cells.iter().filter(|cell| cell.run.was_planned()) {
            spent += self.spend(cell.run.id)?;
        }
        Ok(spent)
    }

    pub fn suite_named(&self, name: &str) -> Result<Option<Suite>, StoreError> {
        let sql = "SELECT taskset, model, run FROM suite_cell WHERE suite = ? ORDER BY id";
        let cells = self.all(sql, [name], |row| {
            let mut row = Columns::of(row);
            Ok(SuiteCell {
                taskset: row.get()?,
                model: row.get()?,
                run: self.run_by_id(row.get()?)?,
            })
        })?;
        Ok((!cells.is_empty()).then(|| Suite { name: name.to_owned(), cells }))
    }

    pub fn suite(&self, name: &str) -> Result<Suite, StoreError> {
        if let Some(suite) = self.suite_named(name)? {
            return Ok(suite);
        }
        let missing = format!("there is no suite `{name}`");
        let problem = match nearest(name, self.suite_names()?.iter().map(String::as_str)) {
            Some(meant) => Invalid::new(format!("{missing}; did you mean `{meant}`?")),
            None => Invalid::new(missing)
                .on_command_line(|problem| format!("{problem}; `rollbook suite` lists them")),
        };
        Err(problem.into())
    }

    /// The suite of this name, with no cells if it is new. Refuses a name that it cannot have.
    pub fn suite_or_empty(&self, name: &str) -> Result<Suite, StoreError> {
        check_suite_name(name)?;
        if self.run_named(name)?.is_some() {
            return Err(name_taken("run", name).into());
        }
        let empty = || Suite { name: name.to_owned(), cells: Vec::new() };
        Ok(self.suite_named(name)?.unwrap_or_else(empty))
    }

    /// The runs of the suite that `reference` names, or else the one [run](Self::run) that it means.
    pub fn runs_meant(&self, reference: &str) -> Result<Vec<Run>, StoreError> {
        Ok(match self.suite_named(reference)? {
            Some(suite) => suite.cells.into_iter().map(|cell| cell.run).collect(),
            None => vec![self.run(reference)?],
        })
    }

    /// Whether a run or a suite has this name.
    pub fn is_name_taken(&self, name: &str) -> Result<bool, StoreError> {
        Ok(self.run_named(name)?.is_some() || self.suite_named(name)?.is_some())
    }
}
