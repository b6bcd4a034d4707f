//! Looks for damage: in SQLite's pages, in the links between rows, and against rollbook's
//! invariants.

use libsqlite3_sys as ffi;
use rusqlite::Connection;
use rusqlite::functions::FunctionFlags;
use serde::Serialize;

use crate::store::query::{Cancellation, VIEWS};
use crate::store::{Store, StoreError};
use crate::types::Digest;

/// How many problems one check reports.
const MAX_PROBLEMS: usize = 20;

#[derive(Debug, Serialize)]
pub struct Finding {
    /// What should be true.
    pub check: &'static str,
    pub problems: Vec<String>,
}

/// Each query gives a line for each problem.
const STRUCTURE: [(&str, &str); 2] = [
    (
        "pages and indexes are intact",
        "SELECT integrity_check FROM pragma_integrity_check WHERE integrity_check != 'ok'",
    ),
    (
        "every reference leads to a row",
        r#"SELECT format('table %s: %d references to a missing %s', "table", count(*), parent)
           FROM pragma_foreign_key_check GROUP BY "table", parent"#,
    ),
];

/// What should be true, the noun for what is counted, and the run of each exception.
const INVARIANTS: [(&str, &str, &str); 10] = [
    (
        "each run has all its tasks",
        "run",
        "SELECT id AS run FROM run r
         WHERE merged IS NULL
           AND tasks != (SELECT count(*) FROM task WHERE run = r.id AND position < r.tasks)",
    ),
    (
        "each run's current scoring is its own, and complete",
        "scoring",
        "SELECT r.id AS run FROM run r LEFT JOIN scoring s ON s.id = r.scoring
         WHERE s.run IS NOT r.id OR s.completed_at IS NULL",
    ),
    (
        "each slot with an episode has a result",
        "episode",
        "SELECT t.run FROM episode e JOIN task t ON t.id = e.task
         WHERE NOT EXISTS (SELECT 1 FROM scoring s CROSS JOIN result x
                           WHERE s.run = t.run AND x.scoring = s.id AND x.task = e.task
                             AND x.rollout = e.rollout)",
    ),
    (
        "each result belongs to its episode's slot and run",
        "result",
        "SELECT s.run FROM result x JOIN scoring s ON s.id = x.scoring
         JOIN task t ON t.id = x.task JOIN episode e ON e.id = x.episode
         WHERE t.run != s.run OR (e.task, e.rollout, e.attempt) != (x.task, x.rollout, x.attempt)",
    ),
    (
        "each reward follows from its scores, and an error has none",
        "episode",
        "SELECT run FROM (
             SELECT g.run, x.reward, CASE WHEN x.ok THEN (
                 SELECT avg((SELECT sum(s.score * s.weight) FROM score s
                             WHERE s.scoring = x.scoring AND s.trace = c.id AND s.kind = 'reward'))
                 FROM trace c WHERE c.episode = x.episode AND c.trainable) END AS due
             FROM result x JOIN scoring g ON g.id = x.scoring)
         WHERE (reward IS NULL) != (due IS NULL) OR abs(reward - due) > 1e-9 * max(1, abs(due))",
    ),
    (
        "each episode has all its traces",
        "episode",
        "SELECT t.run FROM episode e JOIN task t ON t.id = e.task
         WHERE e.turns != (SELECT total(turns) FROM trace WHERE episode = e.id)",
    ),
    (
        "each trace has all its messages, each after its parent",
        "trace",
        "SELECT t.run FROM trace c JOIN episode e ON e.id = c.episode JOIN task t ON t.id = e.task
         WHERE (SELECT total(sampled) != c.turns OR count(*) != max(idx) + 1 OR max(parent >= idx)
                FROM node WHERE trace = c.id)",
    ),
    (
        "each long text is as it was written",
        "text",
        "SELECT run FROM long_text_use
         WHERE digest IN (SELECT digest FROM long_text WHERE digest != digest_of(body))",
    ),
    (
        "each run has all its long texts",
        "text",
        "SELECT run FROM (SELECT run, long_text FROM message
                          UNION SELECT t.run, p.long_text FROM piece p JOIN task t ON t.id = p.task)
         WHERE long_text IS NOT NULL AND (run, long_text) NOT IN long_text_use
         UNION ALL SELECT t.run FROM piece p JOIN task t ON t.id = p.task
             GROUP BY p.task, p.part HAVING count(*) != max(p.position) + 1",
    ),
    (
        "stored JSON parses",
        "value",
        "SELECT id AS run FROM run WHERE NOT json_valid(tags)
         UNION ALL SELECT run FROM scoring
             WHERE NOT (json_valid(config) AND json_valid(identity) AND json_valid(layers))
         UNION ALL SELECT run FROM whole_task
             WHERE NOT (json_valid(data) AND json_valid(fields) AND json_valid(messages))
                OR data IS NULL OR fields IS NULL
         UNION ALL SELECT run FROM message WHERE NOT json_valid(extra)
         UNION ALL SELECT run FROM toolset WHERE NOT json_valid(specs)
         UNION ALL SELECT g.run FROM score s JOIN scoring g ON g.id = s.scoring
             WHERE NOT json_valid(s.detail)",
    ),
];

impl Store {
    /// Reads the whole file, and changes nothing. Blocks.
    pub fn check(&self, cancellation: &Cancellation) -> Result<Vec<Finding>, StoreError> {
        let (mut file, mut db) = (self.location().connect_reader()?, self.connect()?);
        for connection in [&mut file, &mut db] {
            cancellation.interrupt_when_due(connection)?;
            connection.begin()?;
        }
        db.create_scalar_function("digest_of", 1, FunctionFlags::SQLITE_UTF8, |call| {
            Ok(Digest::of(call.get_raw(0).as_bytes().unwrap_or_default()).0)
        })?;
        let invariants = INVARIANTS.map(|(check, noun, exceptions)| {
            // A hidden run is half-planned or half-removed, so the invariants do not apply.
            let sql = format!(
                "SELECT format('run `%s`: not so for %d {noun}%s', r.name, count(*),
                               iif(count(*) = 1, '', 's'))
                 FROM ({exceptions}) x CROSS JOIN run r ON r.id = x.run
                 WHERE r.scoring IS NOT NULL GROUP BY r.name"
            );
            (check, sql)
        });
        let mut findings = Vec::new();
        // `db` reads a copy if the file has an older format, and a copy has pages of its own.
        for (check, sql) in STRUCTURE {
            findings.push(Finding { check, problems: problems(&file, sql)? });
        }
        for (check, sql) in invariants {
            findings.push(Finding { check, problems: problems(&db, &sql)? });
        }
        let mut broken = Vec::new();
        for view in &VIEWS {
            let names = view.names().collect::<Vec<_>>().join(", ");
            broken.extend(problems(&db, &format!("SELECT {names} FROM {} LIMIT 0", view.name))?);
        }
        findings.push(Finding { check: "every view has its columns", problems: broken });
        file.check_unchanged()?;
        Ok(findings)
    }
}

/// The lines that `sql` gives. If damage keeps it from running, its error is the problem.
fn problems(db: &Connection, sql: &str) -> Result<Vec<String>, StoreError> {
    let lines = db.prepare(sql).and_then(|mut statement| {
        statement.query_map([], |row| row.get(0))?.take(MAX_PROBLEMS).collect()
    });
    lines.or_else(|error| {
        let message = match &error {
            rusqlite::Error::SqlInputError { msg, .. } => msg.clone(),
            other => other.to_string(),
        };
        let error = StoreError::from(error);
        let is_damage = matches!(error.code(), Some(ffi::SQLITE_CORRUPT | ffi::SQLITE_ERROR));
        if is_damage { Ok(vec![message]) } else { Err(error) }
    })
}
