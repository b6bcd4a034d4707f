use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::{Fixture, Sleep, sh};
use crate::runtime::{Command, Exit, Output};

pub async fn a_command_gets_its_input_and_gives_its_result(fixture: &Fixture) {
    let workspace = fixture.plain();
    let runtime = workspace.runtime().await.unwrap();
    let run = async |command| runtime.run(command).await.unwrap();

    let script = Command::shell(r#"cat; printf %s "$A" >&2; exit 3"#).env("A", "'$x\n");
    let expected = Output { exit: Exit::Code(3), stdout: vec![0, 255], stderr: b"'$x\n".into() };
    assert_eq!(run(script.stdin([0, 255])).await, expected);
    assert_eq!(sh(runtime, "cat; test -c /dev/stdin && mkdir sub && pwd").await, runtime.workdir());
    assert!(run(Command::new(["pwd"]).cwd("sub")).await.stdout.ends_with(b"/sub\n"));
    assert_eq!(run(Command::shell("kill $$")).await.exit, Exit::Signal(15));
    assert_eq!(sh(runtime, "yes | head -n 1").await, "y");

    let large: Vec<u8> = (0..900_000_u32).map(|n| (n % 251) as u8).collect();
    assert!(run(Command::new(["cat"]).stdin(&*large)).await.stdout == large);
    assert_eq!(run(Command::new(["true"]).stdin(large)).await.exit, Exit::Code(0));

    let missing = run(Command::new(["no-such-program"])).await;
    assert_eq!(
        (missing.exit.code(), &*missing.stderr),
        (127, &b"no-such-program: command not found\n"[..])
    );
    assert_eq!(run(Command::new(["true"]).cwd("nowhere")).await.exit, Exit::Code(126));
    assert_eq!(run(Command::new(["echo", "a\0b"])).await.exit, Exit::Code(126));
    assert_eq!(run(Command::new([""; 0])).await.exit, Exit::Code(127));

    let echoes = join_all((0..40).map(|n| run(Command::shell(format!("echo {n}"))))).await;
    assert!(echoes.iter().zip(0..).all(|(echo, n)| echo.stdout == format!("{n}\n").as_bytes()));

    // Cargo sets this for tests, so it stands for any secret of the host's.
    assert!(std::env::var("CARGO_MANIFEST_DIR").is_ok());
    assert!(!sh(runtime, "env").await.contains("CARGO_MANIFEST_DIR"));
}

pub async fn long_output_keeps_both_ends(fixture: &Fixture) {
    let workspace = fixture.workspace(json!({"max_output_bytes": 8}), json!({}));
    let runtime = workspace.runtime().await.unwrap();
    let output = sh(runtime, "printf head; head -c 5000000 /dev/zero; printf tail").await;
    assert_eq!(output, "head\n[... 5000000 bytes omitted ...]\ntail");

    let endless = Command::new(["yes"]).timeout(Duration::from_millis(200));
    let endless = runtime.run(endless).await.unwrap();
    assert!(endless.exit == Exit::TimedOut && endless.stdout.len() < 64);
}

pub async fn a_background_process_outlives_its_command(fixture: &Fixture) {
    let workspace = fixture.plain();
    let runtime = workspace.runtime().await.unwrap();
    let chatty = "(read _ < go && head -c 1000000 /dev/zero && echo alive > done) &";
    assert_eq!(sh(runtime, &format!("mkfifo go done; {chatty} echo started")).await, "started");
    assert_eq!(sh(runtime, "echo > go; cat done").await, "alive");
    assert!(runtime.run(Command::shell("yes &")).await.unwrap().exit.success());
}

pub async fn a_timeout_or_a_drop_kills_the_whole_tree(fixture: &Fixture) {
    let workspace = fixture.plain();
    let runtime = workspace.runtime().await.unwrap();
    let (earlier, sleep) = (Sleep::new(), Sleep::new());
    sh(runtime, &earlier.three_in_background()).await;
    let tree = Command::shell(format!(
        "trap '' TERM; {}; echo begun; {sleep}",
        sleep.three_in_background()
    ));

    let timed = runtime.run(tree.clone().timeout(Duration::from_secs(3600)));
    let expire = async {
        sleep.until(4).await;
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(3600)).await;
        tokio::time::resume();
    };
    let output = tokio::join!(timed, expire).0.unwrap();
    assert_eq!((output.exit, sleep.count()), (Exit::TimedOut, 0));

    tokio::select! {
        output = runtime.run(tree) => panic!("it ended: {output:?}"),
        () = sleep.until(4) => {}
    }
    sleep.until(0).await;
    assert_eq!(earlier.count(), 3);
}

pub async fn a_child_reads_and_writes_and_dies_when_dropped(fixture: &Fixture) {
    let workspace = fixture.plain();
    let runtime = workspace.runtime().await.unwrap();
    let server =
        Command::shell(r#"while read line; do echo "<$line>"; done; echo bye >&2; exit 4"#);
    let mut child = runtime.spawn(server).await.unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    for word in ["one", "two"] {
        stdin.write_all(format!("{word}\n").as_bytes()).await.unwrap();
        assert_eq!(lines.next_line().await.unwrap(), Some(format!("<{word}>")));
    }
    drop(stdin);
    assert_eq!(lines.next_line().await.unwrap(), None);
    assert_eq!((child.wait().await, child.stderr_tail()), (Ok(Exit::Code(4)), "bye".into()));

    let sleep = Sleep::new();
    let child =
        runtime.spawn(Command::shell(format!("{}; {sleep}", sleep.three_in_background()))).await;
    sleep.until(4).await;
    drop(child);
    sleep.until(0).await;
}
