//! Readers that may not write, or cannot, in the latest format and in an older one.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::Path;

use super::{EVAL, count, execute, folder, set_mode};
use crate::faults::through;
use crate::sql::connect;
use crate::support::{Dice, Outcome, Project, Running, Viewer, wait_until};

const READING: [&str; 7] = [
    "runs",
    "show agent",
    "compare agent agent",
    "search what",
    "check",
    "export agent --view results --format csv",
    "sql 'SELECT count(*) FROM results'",
];

/// Permissions do not bind root, so it runs a copy of the program as somebody else.
fn as_guest(project: &Project, line: &str) -> Running {
    let program = project.path("bin/rollbook");
    let mut command = through(program, &[], &project.command(line));
    if rustix::process::geteuid().is_root() {
        command.uid(65534).gid(65534);
    }
    Running::start(&mut command)
}

fn with_program(project: Project) -> Project {
    project.write("bin/.keep", "");
    // A child that another test starts would inherit a file that this process was writing.
    let mut copy = std::process::Command::new("cp");
    copy.arg(env!("CARGO_BIN_EXE_rollbook")).arg(project.path("bin/rollbook"));
    assert!(copy.status().unwrap().success());
    project
}

/// No file can grow past 1 KiB, and a write that tries fails as it would on a full disk.
fn on_a_full_disk(project: &Project, line: &str) -> Outcome {
    let script = r#"trap '' XFSZ; set -o pipefail; (ulimit -f 1; exec "$0" "$@") | cat"#;
    let capped = ["-c", script, env!("CARGO_BIN_EXE_rollbook")];
    Running::start(&mut through("bash", &capped, &project.command(line))).wait()
}

fn in_format_1() -> Project {
    let released = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/compatibility/released");
    let project = Project::with_sums(2);
    project.write("rollbook.db", fs::read(released.join("format-1.sqlite")).unwrap());
    execute(&project, "rollbook.db", "PRAGMA journal_mode = WAL");
    project
}

#[test]
fn reading_a_protected_file_of_either_format_leaves_nothing_behind() {
    for is_upgraded in [false, true] {
        let project = with_program(in_format_1());
        if is_upgraded {
            project.run("runs").ok();
        }
        fs::create_dir(project.path("out")).unwrap();
        for (name, mode) in [(".", 0o777), ("out", 0o777), ("rollbook.db", 0o444)] {
            set_mode(&project, name, mode);
        }
        let before = folder(&project);
        for line in READING {
            as_guest(&project, line).wait().ok();
        }
        project.run("show agent").ok();
        as_guest(&project, "merge rollbook.db --db out/merged.db").wait().ok();
        as_guest(&project, "backup out/all.db").wait().ok();
        as_guest(&project, "backup out/one.db --run agent").wait().ok();
        as_guest(&project, "tag agent mine").wait().exits(1).reports("writable");
        assert!(folder(&project) == before, "the folder has changed");

        let results = count(&project, "rollbook.db", "results");
        assert_eq!(count(&project, "out/merged.db", "results"), results);
        assert_eq!(count(&project, "out/all.db", "results"), results);
        assert_eq!(count(&project, "out/one.db", "runs"), 1);
    }
}

#[test]
fn side_files_that_another_programs_reader_left_do_not_lock_the_owner_out() {
    let project = with_program(Project::with_sums(2));
    set_mode(&project, ".", 0o777);
    as_guest(&project, EVAL).wait().ok();
    for name in ["rollbook.db-wal", "rollbook.db-shm"] {
        project.write(name, "");
        set_mode(&project, name, 0o444);
    }
    as_guest(&project, EVAL).wait().ok();
    assert_eq!(count(&project, "rollbook.db", "runs"), 2);
}

#[test]
fn a_server_that_may_not_write_shows_what_the_owner_adds() {
    let project = with_program(Project::with_sums(50));
    project.run(EVAL).ok();
    let protect = |folder, file| {
        set_mode(&project, ".", folder);
        set_mode(&project, "rollbook.db", file);
    };
    protect(0o555, 0o444);
    let server = Viewer::of(as_guest(&project, "serve --port 0"));
    for name in ["second", "third"] {
        assert!(!server.page("/api/runs").contains(name));
        protect(0o755, 0o644);
        let mut eval = project.spawn(format!("{EVAL} --name {name}"));
        wait_until("the eval ends", || server.page("/").contains("sums") && eval.has_ended());
        eval.wait().ok();
        protect(0o555, 0o444);
        assert!(server.page("/api/runs").contains(name));
    }
    protect(0o755, 0o644);
}

#[test]
fn a_wal_that_was_copied_without_its_index_is_read() {
    let project = with_program(Project::with_sums(2));
    project.run(EVAL).ok();
    let writer = connect(&project);
    writer.execute_batch("UPDATE run SET name = 'in-the-wal'").unwrap();
    for suffix in ["", "-wal"] {
        let bytes = fs::read(project.path(&format!("rollbook.db{suffix}"))).unwrap();
        project.write(&format!("copy.db{suffix}"), bytes);
    }
    set_mode(&project, ".", 0o555);
    as_guest(&project, "runs --db copy.db").wait().ok().prints("in-the-wal");
    set_mode(&project, ".", 0o755);
}

#[test]
fn a_full_disk_keeps_nobody_from_reading_either_format() {
    let project = in_format_1();
    for format in [1, 2] {
        for line in READING {
            on_a_full_disk(&project, line).ok();
        }
        let refused = on_a_full_disk(&project, "tag agent mine");
        assert!(!refused.exits(1).reports("make room").stderr.contains("resume"));
        assert_eq!(project.value("PRAGMA user_version"), format);
        project.run("runs").ok();
    }
}

#[test]
fn a_file_that_an_older_release_is_writing_is_read_as_it_grows_and_not_upgraded() {
    let project = in_format_1();
    project.write("rollbook.db.locks/schema", "");
    let older_writer = File::open(project.path("rollbook.db.locks/schema")).unwrap();
    older_writer.lock_shared().unwrap();
    let server = Viewer::start(&project, "");
    for line in READING.into_iter().chain(["merge rollbook.db --db merged.db"]) {
        project.run(line).ok();
    }
    assert!(!server.page("/api/runs").contains("renamed"));
    execute(&project, "rollbook.db", "UPDATE run SET name = 'renamed' WHERE name = 'agent'");
    assert!(server.page("/api/sql?q=SELECT+run+FROM+results").contains("renamed"));
    project.run(EVAL).exits(2).reports("older rollbook");
    assert_eq!(project.value("PRAGMA user_version"), 1);

    older_writer.unlock().unwrap();
    project.run(format!("{EVAL} --name upgraded")).ok();
    assert!(server.page("/api/runs").contains("upgraded"));
}

#[test]
fn a_dry_run_a_check_and_a_backup_leave_the_format_and_an_upgrade_is_announced() {
    let project = in_format_1();
    let format = |file| {
        let db = rusqlite::Connection::open(project.path(file)).unwrap();
        db.query_row("PRAGMA user_version", [], |row| row.get::<_, u32>(0)).unwrap()
    };
    let suite = "suite sums.jsonl -m sim/echo --name grid --dry-run";
    for line in [&format!("{EVAL} --dry-run"), suite, "check", "backup before.db"] {
        project.run(line).ok();
    }
    project.run("backup one.db --run agent").ok();
    project.run("show agent --db one.db").ok();
    assert_eq!([format("rollbook.db"), format("before.db")], [1, 1]);
    project.run("runs").ok().reports("Upgraded rollbook.db to format 2");
    assert_eq!(format("rollbook.db"), 2);
}

#[test]
fn a_kill_during_an_upgrade_loses_nothing() {
    let (mut dice, mut in_time) = (Dice::default(), 0);
    let messages = in_format_1().rows("SELECT * FROM messages");
    for _ in 0..200 {
        let project = in_format_1();
        let mut upgrade = project.spawn("runs");
        while !project.path("rollbook.db.locks/schema").exists() && !upgrade.has_ended() {
            std::thread::yield_now();
        }
        std::thread::sleep(std::time::Duration::from_micros(dice.below(30_000) as u64));
        upgrade.kill();
        in_time += usize::from(project.value("PRAGMA user_version") == 1);
        project.run("check").ok();
        assert_eq!(project.rows("SELECT * FROM messages"), messages);
        if in_time == 5 {
            return;
        }
    }
    panic!("only {in_time} kills came before the upgrade was complete");
}
