//! Two viewers on one host, each with a token.

use super::driver::browse;
use crate::support::{Project, Viewer};

#[test]
fn a_deep_link_survives_the_login_and_two_viewers_keep_their_own() {
    let [(first, viewer), (_second, other)] = ["one", "two"].map(|token| {
        let project = Project::new();
        project.run("eval arithmetic -m sim/demo -n 2 --name demo").ok();
        let viewer = Viewer::start(&project, &format!("--allow-host evals.test --token {token}"));
        (project, viewer)
    });
    let episode = first.value("SELECT episode_id FROM episodes");
    browse("login", &viewer, &[episode.as_str().unwrap(), &other.url]);
}
