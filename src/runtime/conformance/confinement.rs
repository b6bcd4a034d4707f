use std::time::Duration;
use std::{fs, process};

use serde_json::json;

use super::{Fixture, Sleep, sh};
use crate::runtime::{Command, Exit};

pub async fn the_host_is_out_of_reach(fixture: &Fixture) {
    let (secret, shared) = (fixture.dir.join("secret"), fixture.dir.join("shared"));
    fs::write(&secret, "secret").unwrap();
    fs::create_dir(&shared).unwrap();
    fs::write(shared.join("data"), "shared").unwrap();
    let role = json!({"mounts": [format!("{}:/opt/in", shared.display())]});
    let workspace = fixture.workspace(role, json!({"workdir": "/work/here"}));
    let runtime = workspace.runtime().await.unwrap();
    assert_eq!(sh(runtime, "pwd").await, "/work/here");
    assert_eq!(sh(runtime, "cat /opt/in/data && ! touch /opt/in/new").await, "shared");

    sh(runtime, &format!("ln -s {} link", secret.display())).await;
    assert_eq!(runtime.read("link", 100).await, Ok(None));
    let _ = runtime.write("link", b"changed").await;
    assert_eq!(fs::read_to_string(&secret).unwrap(), "secret");
    let environs = sh(runtime, "cat /proc/[0-9]*/environ 2>/dev/null; :").await;
    assert!(environs.contains("PATH=") && !environs.contains("CARGO_MANIFEST_DIR"));

    sh(runtime, "! rm -rf /.rollbook && ! touch /.rollbook/x").await;
    runtime.write("/tests/a", b"1").await.unwrap();
    sh(runtime, "mkdir /solution; echo 2 | tee /solution/b /tmp/c /logs/d /dev/shm/e").await;
    assert_eq!(sh(runtime, "cat /tests/a /solution/b /tmp/c /logs/d").await, "12\n2\n2");
}

pub async fn only_the_command_that_exceeds_a_limit_is_killed(fixture: &Fixture) {
    let workspace = fixture.workspace(json!({"memory": 0.0625, "max_processes": 40}), json!({}));
    let runtime = workspace.runtime().await.unwrap();
    let (bystander, sleep) = (Sleep::new(), Sleep::new());
    sh(runtime, &format!("{bystander} &")).await;
    let run = async |script: String| runtime.run(Command::shell(script)).await.unwrap();

    let hog = run("exec dd if=/dev/zero of=/dev/null bs=300M".into()).await;
    assert_eq!(hog.exit, Exit::Signal(9));

    // The shell gives up when a fork fails, and leaves the rest in the background.
    let forks =
        run(format!("i=0; while [ $i -lt 300 ]; do {sleep} & i=$((i+1)); echo $i; done")).await;
    let started = String::from_utf8(forks.stdout).unwrap().lines().count();
    assert!((20..60).contains(&started) && !forks.exit.success(), "{started}");
    sleep.until(0).await;

    let kills_its_supervisor = run(format!("{sleep} & kill -9 $PPID; wait")).await;
    assert_eq!(kills_its_supervisor.exit, Exit::Signal(9));
    sleep.until(0).await;

    // Shells that fail to fork exit, so this one may settle below the limit and need the timeout.
    let tree =
        format!("f() {{ if [ $1 != 0 ]; then f $(($1-1)) & f $(($1-1)) & fi; {sleep}; }}; f 8");
    let tree = runtime.run(Command::shell(tree).timeout(Duration::from_secs(1))).await.unwrap();
    assert!(!tree.exit.success());
    assert_eq!((&*sh(runtime, "echo alive").await, bystander.count()), ("alive", 1));
}

pub async fn the_system_is_read_only_and_disk_is_limited(fixture: &Fixture) {
    let workspace = fixture.workspace(json!({"disk": 0.01}), json!({}));
    let runtime = workspace.runtime().await.unwrap();
    let basics = "echo $PWD $(whoami) $(awk '/CapEff/ {print $2}' /proc/self/status); ls ~";
    assert_eq!(sh(runtime, basics).await, "/app agent 0000000000000000");
    sh(runtime, "! test -w /usr/bin && ! test -e /etc/shadow && touch ~/a /var/tmp/b").await;
    sh(runtime, "python3 -c 'import multiprocessing as m, socket, ssl; m.Lock(); socket.gethostbyname(\"localhost\")'").await;

    let read_only = fixture.workspace(json!({"workdir": "/usr/app"}), json!({}));
    let failure = read_only.runtime().await.err().unwrap();
    assert!(failure.message.contains("\nworkdir /usr/app: Read-only"), "{failure}");

    let fill = runtime.run(Command::shell("head -c 50000000 /dev/zero > /tmp/big")).await.unwrap();
    assert!(String::from_utf8_lossy(&fill.stderr).contains("No space left"));
    runtime.write("check.sh", b"rm /tmp/big; echo fine | tee /tmp/small").await.unwrap();
    assert_eq!(sh(runtime, "sh check.sh").await, "fine");
}

pub async fn a_python_in_a_project_folder_works_without_the_project(fixture: &Fixture) {
    let mut venv = process::Command::new("python3");
    assert!(
        venv.args(["-m", "venv", "--without-pip"]).arg(&fixture.dir).status().unwrap().success()
    );
    let pattern = format!("{}/lib/*/site-packages", fixture.dir.display());
    let packages = glob::glob(&pattern).unwrap().next().unwrap().unwrap();
    fs::write(packages.join("mine.py"), "print('imported')").unwrap();
    fs::write(fixture.dir.join(".env"), "KEY=secret").unwrap();

    let workspace = fixture.plain();
    let script = format!("python3 -c 'import mine, ssl'; ! test -e {}/.env", fixture.dir.display());
    assert_eq!(sh(workspace.runtime().await.unwrap(), &script).await, "imported");
}
