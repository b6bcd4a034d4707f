//! Ids and links that must keep leading to their episode.

use super::links;
use crate::support::{MockModel, Project, Reply, Viewer, wait_until};

#[test]
fn the_trace_of_an_episode_that_errored_and_was_resumed_leads_to_its_last_attempt() {
    let model = MockModel::start(|request| match request.number {
        0 => Reply::error(400, "no such thing"),
        _ => request.solved(),
    });
    let project = Project::with_sums(1);
    project.run(format!("eval sums.jsonl {}", model.flags())).exits(3);
    project.run("resume").ok();
    let viewer = Viewer::start(&project, "");
    let (trace, episode) = (
        project.value("SELECT trace_id FROM traces"),
        project.value("SELECT episode_id FROM traces"),
    );
    let trace = trace.as_str().unwrap();
    assert_eq!(project.run(format!("show {trace} --json")).ok().json()["episode_id"], episode);
    assert_eq!(viewer.get(&format!("/api/episodes/{trace}")).json()["episode_id"], episode);
    assert!(viewer.page(&format!("/episodes/{trace}")).contains("attempt 2 of 2"));
}

#[test]
fn the_trace_of_an_unfinished_episode_leads_to_it() {
    let model = MockModel::start(|request| match request.number {
        0 => Reply::error(500, "try again"),
        _ => Reply::never(),
    });
    let project = Project::with_sums(1);
    let _eval = project.spawn(format!("eval sums.jsonl {}", model.flags()));
    model.wait_for(1);
    wait_until("the call is stored", || project.value("SELECT count(*) FROM calls") == 1);
    let trace = project.value("SELECT trace_id FROM calls");
    let page = Viewer::start(&project, "").page(&format!("/episodes/{}", trace.as_str().unwrap()));
    assert!(page.contains("has not finished"), "{page}");
}

#[test]
fn an_episodes_link_survives_a_rename_and_another_run_of_the_old_name() {
    let project = Project::new();
    let eval = "eval arithmetic -m sim/demo -n 1 --name first";
    project.run(eval).ok();
    let viewer = Viewer::start(&project, "");
    let link = links(&viewer.page("/runs/first"), "data-row").remove(0);
    project.run("rename first kept").ok();
    assert!(viewer.page(&link).contains("/runs/kept"));
    project.run(eval).ok();
    assert!(viewer.page(&link).contains("/runs/kept"));
    // A program that names a run means only that run.
    assert_eq!(viewer.get(&format!("/api{link}")).status, 404);
}
