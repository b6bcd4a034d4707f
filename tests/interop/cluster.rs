//! Shards under real Slurm, and the exported folder under real Spark.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::{python, stdout_of};
use crate::judges::scored_by;
use crate::merge::assert_same_results;
use crate::support::{MockModel, Reply, Request, Running, wait_until};

const GRADED: &str = "rewards.correct.type = 'numeric'";

fn ours(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

fn two_in_three(request: &Request) -> Reply {
    if request.task().is_multiple_of(3) { Reply::text("It is -1.") } else { request.solved() }
}

#[test]
fn a_slurm_array_with_a_shard_killed_and_requeued_merges_to_a_single_run() {
    let project = scored_by(48, GRADED);
    let dry =
        project.run("eval . -m sim/echo --name r -s --shard 1/4 --dry-run --json").ok().json();
    let stalling = dry["first_tasks"][4]["prompt"].as_str().unwrap().to_owned();
    let killed = project.path("killed");
    let model = MockModel::start(move |request| {
        if request.prompt() == stalling && !killed.exists() {
            Reply::never()
        } else {
            two_in_three(request)
        }
    });
    let address = model.url().replace("http://", "TCP:").replace("/v1", "");
    let mut relay = Command::new("socat");
    relay.args(["UNIX-LISTEN:model.sock,fork", &address]).current_dir(project.path(""));
    let _relay = Running::start(&mut relay);
    wait_until("the relay listens", || project.path("model.sock").exists());

    let bin = Path::new(env!("CARGO_BIN_EXE_rollbook")).parent().unwrap().display();
    let mut slurm = Command::new("bash");
    slurm.args([ours("tests/interop/slurm.sh"), ours("examples/cluster/slurm.sh")]);
    slurm
        .args(". -m scripted --base-url http://127.0.0.1:8000/v1 --name r -s -r 2 -c 1".split(' '));
    slurm.env_clear().env("PATH", format!("{bin}:/usr/sbin:/usr/bin:/sbin:/bin"));
    let job = stdout_of(slurm.current_dir(project.path("")));
    assert!(job.contains("Restarts=1") && job.contains("JobState=COMPLETED"), "{job}");
    // Only the stalled call is sent again, if the shard had reached it.
    assert!((96..=97).contains(&model.count()), "{}", model.count());

    let files = [0, 1, 2, 3].map(|index| format!("rollbook.{index}-of-4.db")).join(" ");
    project.run(format!("merge {files}")).ok().prints("96 ok and 0 errored of 96");
    project.run(format!("eval . {} --name r -s -r 2 --db single.db", model.flags())).ok();
    assert_same_results(&project, "single.db");
    // The kill may fall between an episode's call and its end.
    assert!(project.value("SELECT sum(resumed) FROM episodes").as_u64().unwrap() <= 1);
}

#[test]
fn spark_reads_the_exported_folder_to_the_same_mean() {
    let (project, model) = (scored_by(50, GRADED), MockModel::start(two_in_three));
    for shard in ["0/2", "1/2"] {
        project.run(format!("eval . {} -r 2 --name nightly --shard {shard}", model.flags())).ok();
    }
    project.run("merge rollbook.0-of-2.db rollbook.1-of-2.db").ok();
    project.run("export nightly -o results/").ok();
    let mut spark = python();
    spark.arg(ours("examples/cluster/spark_mean.py")).arg("results").current_dir(project.path(""));
    spark.env("SPARK_LOCAL_IP", "127.0.0.1").env("SPARK_LOCAL_HOSTNAME", "localhost");
    spark.env(
        "PYSPARK_SUBMIT_ARGS",
        "--master local[1] --conf spark.ui.enabled=false pyspark-shell",
    );
    let means: Value = serde_json::from_str(&stdout_of(&mut spark)).unwrap();
    let own = project.run("show nightly --json").ok().json()["reward"]["mean"].as_f64().unwrap();
    assert!((own - 0.66).abs() < 1e-12, "{own}");
    assert!((means["nightly"].as_f64().unwrap() - own).abs() < 1e-12, "{means}");
}
