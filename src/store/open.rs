//! The formats that a file can have, and the way from each to the latest.

/// A released migration is never edited. `user_version` counts those that have been applied.
pub const MIGRATIONS: [&str; 2] = [
    include_str!("../../migrations/0001_initial.sql"),
    concat!(
        include_str!("../../migrations/0002_tables.sql"),
        include_str!("../../migrations/0002_views.sql"),
    ),
];
pub const LATEST: u32 = MIGRATIONS.len() as u32;

/// "Roll" in ASCII.
pub const APPLICATION_ID: i32 = 0x526f_6c6c;

pub fn format_of(db: &rusqlite::Connection) -> rusqlite::Result<u32> {
    db.query_row("PRAGMA user_version", [], |row| row.get(0))
}

/// The statements that bring a file from `format`, which is 0 if it is empty, to the latest.
pub fn migration_from(format: u32) -> String {
    let mut script: String = MIGRATIONS.iter().skip(format as usize).copied().collect();
    script += &format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {LATEST};");
    script
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_bundled_sqlite_is_past_the_wal_reset_bug() {
        assert!(rusqlite::version_number() >= 3_051_003, "{}", rusqlite::version());
    }
}
