//! Replay on GSM8K, with the server counting calls.

use super::Gsm8kServer;
use crate::support::Project;

#[test]
fn shared_a_replay_without_judges_calls_no_model() {
    let (server, project) = (Gsm8kServer::start(), Project::new());
    project.write("taskset.toml", Gsm8kServer::taskset());
    project.run(format!("eval . -m 175b_verification --base-url {}", server.url())).ok();
    project.run("replay last --env.taskset.task.rewards.correct.weight 2").ok();
    assert_eq!(project.value("SELECT sum(reward) FROM episodes"), 2.0 * 742.0);
    assert_eq!(server.stats()["requests"], 1319);
}
