//! A file that is moved, deleted, linked, copied or locked while it is in use.

use std::fs;
use std::os::unix::fs::symlink;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use serde_json::json;

use super::{EVAL, count, post};
use crate::sql::connect;
use crate::support::{MockModel, PATIENCE, Project, Running, Viewer, wait_until};

/// An eval of three tasks that has stored two, and gets its last reply once the flag is set.
fn paused_eval(project: &Project, flags: &str) -> (Running, Arc<AtomicBool>, MockModel) {
    let may_go_on = Arc::new(AtomicBool::new(false));
    let (flag, (asked, last_call)) = (may_go_on.clone(), mpsc::channel());
    let model = MockModel::start(move |request| {
        if request.task() == 2 {
            let _ = asked.send(());
            wait_until("it may go on", || flag.load(Ordering::SeqCst));
        }
        request.solved()
    });
    let eval = project.spawn(format!("eval sums.jsonl --name live -c 1 {} {flags}", model.flags()));
    last_call.recv_timeout(PATIENCE).unwrap();
    wait_until("two are stored", || project.value("SELECT count(*) FROM episodes") == 2);
    (eval, may_go_on, model)
}

#[test]
fn an_eval_whose_file_is_moved_stops_and_resumes_in_the_new_place() {
    let project = Project::with_sums(3);
    let (eval, may_go_on, model) = paused_eval(&project, "");
    fs::rename(project.path("rollbook.db"), project.path("moved.db")).unwrap();
    assert_eq!(count(&project, "moved.db", "episodes"), 2);
    may_go_on.store(true, Ordering::SeqCst);
    eval.wait().exits(1).reports("was moved");
    assert!(!project.path("rollbook.db-wal").exists());

    assert_eq!(project.run("resume live --db moved.db --json").ok().json()["ok"], 3);
    assert_eq!(model.count(), 4);
    project.run("check --db moved.db").ok();
}

#[test]
fn an_eval_whose_file_is_deleted_or_replaced_stops_and_harms_no_other() {
    for change in ["delete", "replace", "delete the WAL"] {
        let project = Project::with_sums(3);
        project.run(format!("{EVAL} --name other --db other.db")).ok();
        let (eval, may_go_on, _model) = paused_eval(&project, "");
        let (changed, episodes) = match change {
            "delete" => (fs::remove_file(project.path("rollbook.db")), 3),
            "replace" => (fs::rename(project.path("other.db"), project.path("rollbook.db")), 6),
            _ => (fs::remove_file(project.path("rollbook.db-wal")), 5),
        };
        changed.unwrap();
        project.run(format!("{EVAL} --name next")).ok();
        may_go_on.store(true, Ordering::SeqCst);
        eval.wait().exits(1).reports("deleted");
        assert_eq!(count(&project, "rollbook.db", "episodes"), episodes, "{change}");
        project.run("check").ok();
    }
}

#[test]
fn a_busy_eval_takes_its_commits_along_and_leaves_none_for_the_file_that_replaces_its_own() {
    for _ in 0..5 {
        let project = Project::with_sums(3);
        project.run(format!("{EVAL} --name other --db other.db")).ok();
        let model = MockModel::start(|request| request.solved());
        let eval = project.spawn(format!("eval sums.jsonl -r 10000 -c 2 {}", model.flags()));
        model.wait_for(10);
        let stored = project.value("SELECT count(*) FROM calls").as_u64();
        fs::rename(project.path("rollbook.db"), project.path("moved.db")).unwrap();
        fs::rename(project.path("other.db"), project.path("rollbook.db")).unwrap();
        eval.wait().exits(1).reports("was moved");
        assert_eq!(project.rows("SELECT run, ok FROM runs"), json!([["other", 3]]));
        assert!(count(&project, "moved.db", "calls").as_u64() >= stored);
    }
}

#[test]
fn a_backup_in_the_place_of_a_killed_evals_file_is_not_given_its_wal() {
    let project = Project::with_sums(3);
    project.run(format!("{EVAL} --name other --db backup.db")).ok();
    let (eval, may_go_on, _model) = paused_eval(&project, "");
    eval.kill();
    may_go_on.store(true, Ordering::SeqCst);
    let rename = |from, to| fs::rename(project.path(from), project.path(to)).unwrap();
    rename("rollbook.db", "killed.db");
    rename("backup.db", "rollbook.db");
    for line in ["runs", EVAL] {
        project.run(line).exits(2).reports("rollbook.db-wal has that one's latest commits");
    }
    rename("rollbook.db-wal", "killed.db-wal");
    assert_eq!(count(&project, "killed.db", "episodes"), 2);
    assert_eq!(count(&project, "rollbook.db", "episodes WHERE run = 'other'"), 3);
    project.run("check").ok();
}

#[test]
fn a_server_goes_on_with_whatever_file_is_at_its_path() {
    let project = Project::with_sums(1);
    let server = Viewer::start(&project, "--token secret");
    assert_eq!(post(&server, "before", "a"), 200);
    fs::rename(project.path("rollbook.db"), project.path("moved.db")).unwrap();
    assert!(!server.page("/api/runs").contains("before"));
    assert_eq!(post(&server, "after", "b"), 200);
    assert_eq!(count(&project, "moved.db", "episodes WHERE episode_id = 'a'"), 1);
    assert_eq!(project.rows("SELECT episode_id FROM episodes"), json!([["b"]]));

    fs::remove_file(project.path("rollbook.db")).unwrap();
    project.run(format!("{EVAL} --name fresh")).ok();
    let listed = server.page("/api/runs");
    assert!(listed.contains("fresh") && !listed.contains("after"), "{listed}");
    assert_eq!(post(&server, "after", "c"), 200);
    assert_eq!(count(&project, "rollbook.db", "episodes"), 2);
}

#[test]
fn a_link_made_before_its_target_names_the_same_database() {
    let project = Project::with_sums(3);
    symlink("rollbook.db", project.path("link.db")).unwrap();
    let (eval, may_go_on, _model) = paused_eval(&project, "--db link.db");
    project.run("resume live").exits(2).reports("in use");
    may_go_on.store(true, Ordering::SeqCst);
    eval.wait().ok();
    assert!(!project.path("link.db.locks").exists());
}

#[test]
fn a_file_with_hard_links_is_not_written_and_is_read_only_at_rest() {
    let project = Project::with_sums(3);
    let (eval, may_go_on, _model) = paused_eval(&project, "");
    fs::hard_link(project.path("rollbook.db"), project.path("link.db")).unwrap();
    project.run("resume live --db link.db").exits(2).reports("another name");
    may_go_on.store(true, Ordering::SeqCst);
    eval.wait().ok();

    assert_eq!(count(&project, "link.db", "episodes"), 3);
    project.run(format!("{EVAL} --db link.db")).exits(2).reports("hard links");
    fs::remove_file(project.path("link.db")).unwrap();
    project.run(EVAL).ok();
}

#[test]
fn the_file_alone_is_complete_after_a_command_though_a_notebook_has_it_open() {
    let project = Project::with_sums(3);
    project.run(EVAL).ok();
    let notebook = connect(&project);
    notebook.execute_batch("SELECT 1 FROM runs WHERE 0").unwrap();
    project.run(format!("{EVAL} --name second")).ok();
    project.run("tag second best").ok();
    fs::copy(project.path("rollbook.db"), project.path("copy.db")).unwrap();
    assert_eq!(count(&project, "copy.db", "episodes"), 6);
    assert_eq!(count(&project, "copy.db", "runs WHERE tags LIKE '%best%'"), 1);
}

#[test]
fn waiting_for_the_write_lock_spends_none_of_an_agents_time() {
    const TIMEOUT: Duration = Duration::from_secs(4);
    let project = Project::with_sums(3);
    let flags = format!("--env.agent.timeout.rollout {}", TIMEOUT.as_secs());
    let (eval, may_go_on, _model) = paused_eval(&project, &flags);
    let other = connect(&project);
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    may_go_on.store(true, Ordering::SeqCst);
    // The passing of the timeout is the event.
    std::thread::sleep(TIMEOUT);
    drop(other);
    eval.wait().ok();
    let stops = project.rows("SELECT DISTINCT stop_condition, reward FROM traces");
    assert_eq!(stops, json!([["agent_completed", 1.0]]));
}
