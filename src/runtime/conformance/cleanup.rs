use std::process::Stdio;
use std::time::Duration;

use super::{Fixture, Sleep, sh};
use crate::runtime::{Command, Janitor};

/// Makes a test the run that is to be killed, and names the folder that it shares.
pub const VICTIM: &str = "ROLLBOOK_TEST_VICTIM";
const SLEEP: &str = "ROLLBOOK_TEST_SLEEP";

pub async fn a_workspace_lasts_from_first_use_to_last_drop(fixture: &Fixture) {
    let (first, sleep) = (fixture.plain(), Sleep::new());
    first.restrict_network().await.unwrap();
    assert!(first.boot_time().is_none() && fixture.process_dirs().is_empty());
    let second = first.clone();
    let script = format!("mkdir -p ro/sub; chmod 500 ro; {}", sleep.three_in_background());
    sh(first.runtime().await.unwrap(), &script).await;
    drop(first);
    let runtime = second.runtime().await.unwrap();
    assert!(sh(runtime, "ls").await == "ro" && second.boot_time().is_some());
    let mut child = runtime.spawn(Command::shell(sleep.to_string())).await.unwrap();
    sleep.until(4).await;

    let other = fixture.plain();
    let runtime = other.runtime().await.unwrap();
    assert_eq!(sh(runtime, "ls").await, "");
    runtime.stop().await;
    runtime.stop().await;
    assert!(runtime.run(Command::new(["true"])).await.unwrap_err().message.contains("stopped"));
    assert_eq!(sleep.count(), 4);

    drop(second);
    assert!(child.wait().await.unwrap_err().message.contains("stopped"));
    fixture.janitor.finish().await;
    assert_eq!(sleep.count(), 0);
}

pub async fn a_cancelled_start_leaves_nothing(fixture: &Fixture) {
    let workspace = fixture.plain();
    for milliseconds in [0, 1, 3, 10, 30, 100, 300] {
        let _ =
            tokio::time::timeout(Duration::from_millis(milliseconds), workspace.runtime()).await;
    }
    assert_eq!(sh(workspace.runtime().await.unwrap(), "echo up").await, "up");
}

pub async fn a_killed_run_is_swept_and_a_live_one_is_not(fixture: &Fixture) {
    if let Ok(seconds) = std::env::var(SLEEP) {
        let (workspace, sleep) = (fixture.plain(), Sleep(seconds.parse().unwrap()));
        let runtime = workspace.runtime().await.unwrap();
        sh(runtime, &sleep.three_in_background()).await;
        sh(runtime, &format!("exec env -i /bin/{sleep}")).await;
    }
    let sleep = Sleep::new();
    let mut victim = tokio::process::Command::new(std::env::current_exe().unwrap());
    victim.args(["--exact", std::thread::current().name().unwrap()]).stdout(Stdio::null());
    victim.env(VICTIM, &fixture.dir).env(SLEEP, sleep.0.to_string());
    let mut victim = victim.kill_on_drop(true).spawn().unwrap();
    sleep.until(4).await;
    fixture.janitor.sweep().await;
    assert_eq!((sleep.count(), fixture.process_dirs().len()), (4, 1));

    victim.kill().await.unwrap();
    let next = Janitor::in_folder(&fixture.dir);
    drop(next.create_runtime_dir().await.unwrap());
    next.finish().await;
    sleep.until(0).await;
}
