//! Labels follow their run into other files, and go with it.

use serde_json::json;

use super::{EVAL, checked, episode_of, label_sample, lenient, run_of};

#[test]
fn labels_survive_backup_and_merge() {
    let project = run_of(30);
    label_sample(&project, 10, "");
    project.run("backup whole.db").ok();
    project.run("backup one.db --run base").ok();
    project.run("merge rollbook.db rollbook.db --db merged.db").ok();
    for copy in ["whole.db", "one.db", "merged.db"] {
        assert_eq!(checked(&project, &format!("--db {copy}")), checked(&project, ""));
        project.run(format!("check --db {copy}")).ok();
    }
}

#[test]
fn labels_given_in_a_copy_are_merged_back_once() {
    let project = run_of(30);
    project.run("backup sam.db --run base").ok();
    project.run(format!("label {} correct 1", episode_of(&project, 0))).ok();
    label_sample(&project, 10, "--db sam.db");
    project.run("merge sam.db").ok().prints("10 labels");
    assert_eq!(project.run("merge sam.db --json").ok().json()[0]["labels"], 0);
    assert_eq!(project.value("SELECT count(*) FROM labels"), 11);
    assert_eq!(checked(&project, "")["corrected"], checked(&project, "--db sam.db")["corrected"]);
}

#[test]
fn the_samples_of_shards_join_into_one() {
    let project = lenient(30);
    for shard in 0..2 {
        project.run(format!("{EVAL} --shard {shard}/2 --db {shard}.db")).ok();
        label_sample(&project, 30, &format!("--db {shard}.db"));
        std::fs::remove_file(project.path("sheet.csv")).unwrap();
    }
    project.run("merge 0.db 1.db").ok();
    let check = checked(&project, "");
    assert_eq!([&check["sampled"], &check["corrected"]["labels"]], [30, 30]);
}

#[test]
fn removing_a_run_erases_its_labels() {
    let project = run_of(3);
    label_sample(&project, 3, "");
    project.run(format!("label {} correct 1 --note unrepeatable", episode_of(&project, 0))).ok();
    project.run("rm base --yes").ok();
    let left = project.rows("SELECT (SELECT count(*) FROM label), (SELECT count(*) FROM draw)");
    assert_eq!(left, json!([[0, 0]]));
    let bytes = std::fs::read(project.path("rollbook.db")).unwrap();
    assert!(!String::from_utf8_lossy(&bytes).contains("unrepeatable"));
}
