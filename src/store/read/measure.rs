//! What tells whether two runs measure the same thing.

use crate::store::{Reader, Run, StoreError};

impl Reader {
    /// The names and weights of the rewards of the first trace that has any.
    pub fn reward_weights(&self, run: &Run) -> Result<Vec<(String, Option<f64>)>, StoreError> {
        let sql =
            "SELECT name, weight FROM score WHERE scoring = ?1 AND kind = 'reward' AND trace =
                       (SELECT trace FROM score WHERE scoring = ?1 AND kind = 'reward'
                        ORDER BY trace LIMIT 1)
                   ORDER BY name";
        self.all(sql, [run.scoring.id], |row| Ok(row.try_into()?))
    }

    pub fn share_a_task(&self, a: &Run, b: &Run) -> Result<bool, StoreError> {
        let sql = "SELECT EXISTS (SELECT 1 FROM task a CROSS JOIN task b ON b.key = a.key
                                  WHERE a.run = ? AND b.run = ?)";
        self.one(sql, [a.id, b.id], |row| Ok(row.get(0)?))
    }
}
