//! A session whose views read one run through any of its scorings, or hold only some episodes.

use rusqlite::Connection;

use crate::store::{Run, Slot, StoreError, pragmas};

/// Hides the tables `run` and `result` behind temporary views, and declares the public views again
/// on top of those. So each keeps its one definition.
pub(super) fn narrow(db: &Connection, run: &Run, slots: Option<&[Slot]>) -> Result<(), StoreError> {
    // A later change of `temp_store`, which a limit on memory makes, would drop all of this.
    db.execute_batch("PRAGMA temp_store = MEMORY; PRAGMA query_only = OFF; SAVEPOINT narrow")?;
    // Of two columns with one name, the first keeps it.
    db.execute_batch(&format!(
        "CREATE TEMP VIEW run AS SELECT {} AS scoring, * FROM main.run WHERE id = {}",
        run.scoring.id.0, run.id.0
    ))?;
    if let Some(slots) = slots {
        db.execute_batch(
            "CREATE TEMP TABLE chosen (task INTEGER, rollout INTEGER, PRIMARY KEY (task, rollout))
                 WITHOUT ROWID;
             CREATE TEMP VIEW result AS SELECT * FROM main.result x WHERE (
                 SELECT 1 FROM chosen c WHERE c.task = x.task AND c.rollout = x.rollout)",
        )?;
        let mut insert = db.prepare("INSERT INTO chosen VALUES (?, ?)")?;
        for slot in slots {
            insert.execute((slot.task, slot.rollout))?;
        }
    }
    let views =
        "SELECT group_concat('CREATE TEMP' || substr(sql, length('CREATE ')), ';' || char(10))
                 FROM main.sqlite_schema WHERE type = 'view'";
    db.execute_batch(&db.query_row(views, [], |row| row.get::<_, String>(0))?)?;
    db.execute_batch("RELEASE narrow")?;
    Ok(db.execute_batch(pragmas::READING)?)
}
