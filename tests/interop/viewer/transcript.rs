//! What only a browser can tell of an episode's page: what is in view, and what is drawn.

use super::driver::browse;
use crate::serve::search::post_haystack;
use crate::support::{MockModel, Project, Reply, Viewer};

const REPLY: &str = "- 5\n\nif x:\n    deeper\n\n$2 + \\boxed{3} = 5$ and \\boxed{1 1/2}";

#[test]
fn a_match_and_a_verdict_are_in_view_and_a_reply_is_drawn_as_written() {
    let (project, model) = (Project::with_sums(1), MockModel::start(|_| Reply::text(REPLY)));
    project.run(format!("eval sums.jsonl --name drawn -r 64 {}", model.flags())).ok();
    let viewer = Viewer::start(&project, "--token secret");
    post_haystack(&viewer);
    let id = project.value("SELECT episode_id FROM episodes WHERE run = 'drawn' AND rollout = 63");
    browse("transcript", &viewer, &[id.as_str().unwrap()]);
}
