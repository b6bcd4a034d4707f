use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use super::{Fixture, sh};

pub async fn files_are_read_and_written(fixture: &Fixture) {
    let workspace = fixture.workspace(json!({}), json!({"files": {"in/a b.txt": "é"}}));
    let runtime = workspace.runtime().await.unwrap();
    assert_eq!(sh(runtime, "cat 'in/a b.txt'; mkfifo pipe").await, "é");

    let bytes: Vec<u8> = (0..3_000_000_u32).map(|n| (n % 251) as u8).collect();
    runtime.write("-x/$(y)/z", &bytes).await.unwrap();
    let absolute = format!("{}/-x/$(y)/z", runtime.workdir());
    assert!(runtime.read(&absolute, bytes.len()).await.unwrap().unwrap() == bytes);
    assert_eq!(runtime.read("absent", 1).await, Ok(None));
    assert_eq!(runtime.read("in/a b.txt/below", 1).await, Ok(None));

    for (path, problem) in
        [(&*absolute, "larger than 9 bytes"), ("in", "folder"), ("pipe", "regular")]
    {
        let failure = runtime.read(path, 9).await.unwrap_err();
        assert!(failure.kind == "SandboxError" && failure.message.contains(problem), "{failure}");
    }
    assert!(runtime.write("pipe", b"x").await.is_err());
}

pub async fn folders_are_copied_as_archives(fixture: &Fixture) {
    let (source, long) = (fixture.dir.join("source"), "n".repeat(120));
    fs::create_dir_all(source.join(&long)).unwrap();
    fs::write(source.join(&long).join("data"), "deep").unwrap();
    fs::write(source.join(&long).join("junk.pyc"), "").unwrap();
    fs::write(source.join("run"), "#!/bin/sh\ncat \"$(dirname \"$0\")/link\"").unwrap();
    fs::set_permissions(source.join("run"), fs::Permissions::from_mode(0o755)).unwrap();
    symlink(format!("{long}/data"), source.join("link")).unwrap();

    let workspace = fixture.plain();
    let runtime = workspace.runtime().await.unwrap();
    runtime.upload(&source, "up/tests").await.unwrap();
    assert_eq!(sh(runtime, "up/tests/run").await, "deep");

    let archive = runtime.archive("up/tests", &["*.pyc".into()], 1 << 20).await.unwrap().unwrap();
    runtime.write("ours.tar", &archive).await.unwrap();
    let unpack =
        "mkdir by-tar; tar xf ours.tar -C by-tar; by-tar/tests/run; find by-tar -name '*.pyc'";
    assert_eq!(sh(runtime, unpack).await, "deep");

    sh(runtime, "tar cf theirs.tar -C up tests").await;
    let theirs = runtime.read("theirs.tar", 1 << 20).await.unwrap().unwrap();
    for _ in 0..2 {
        runtime.extract("back", &theirs).await.unwrap();
        assert_eq!(sh(runtime, "back/tests/run").await, "deep");
    }

    assert_eq!(runtime.archive("absent", &[], 1 << 20).await, Ok(None));
    assert!(runtime.archive("up", &[], 1000).await.unwrap_err().message.contains("larger than"));
    assert!(runtime.extract("bad", &archive[..700]).await.is_err());

    let through_link = "mkdir -p a b/out; ln -s .. a/out; touch b/out/x; \
        tar cf a.tar -C a out; tar cf b.tar -C b out/x; head -c 512 a.tar | cat - b.tar > c.tar";
    sh(runtime, through_link).await;
    let escape = runtime.read("c.tar", 1 << 20).await.unwrap().unwrap();
    assert!(runtime.extract("bad", &escape).await.unwrap_err().message.contains("leads out"));
}
