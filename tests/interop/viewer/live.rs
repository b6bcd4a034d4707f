//! Pages that change while they are being used.

use std::sync::atomic::{AtomicBool, Ordering};

use super::driver::{browse, browse_with_cues};
use crate::support::{Gate, MockModel, Project, Reply, Viewer, wait_until};

#[test]
fn a_live_page_keeps_what_the_reader_is_doing_and_says_when_it_is_out_of_date() {
    static IS_RESUMED: AtomicBool = AtomicBool::new(false);
    let gates = [Gate::default(), Gate::default()];
    let held = gates.clone();
    let model = MockModel::start(move |request| match request.task() {
        0..6 => request.solved(),
        _ if !IS_RESUMED.load(Ordering::Relaxed) => Reply::never(),
        6..10 => Reply::text("It is -1."),
        10..15 => request.solved().behind(&held[0]),
        _ => request.solved().behind(&held[1]),
    });
    let project = Project::with_sums(20);
    let eval = project.spawn(format!("eval sums.jsonl --name live -c 20 {}", model.flags()));
    model.wait_for(20);
    wait_until("six are stored", || project.value("SELECT count(*) FROM episodes") == 6);
    eval.kill();

    let viewer = Viewer::start(&project, "");
    let url = viewer.url.clone();
    let port = url.rsplit(':').next().unwrap();
    let (mut viewer, mut resumed) = (Some(viewer), None);
    browse_with_cues("live", &url, &[], |cue| match cue {
        "resume" => {
            IS_RESUMED.store(true, Ordering::Relaxed);
            resumed = Some(project.spawn("resume live"));
        }
        "finish five" => gates[0].open(),
        "stop the server" => viewer = None,
        "start the server" => {
            viewer = Some(Viewer::of(project.spawn(format!("serve --port {port}"))))
        }
        "finish the rest" => {
            gates[1].open();
            resumed.take().unwrap().wait().ok();
        }
        command => {
            project.run(command).ok();
        }
    });
}

#[test]
fn ticks_outlast_the_page_and_the_filter_of_the_run_list() {
    let project = Project::new();
    for name in ["old", "other", "new"] {
        project.run(format!("eval arithmetic -m sim/demo -n 2 --name {name}")).ok();
    }
    browse("ticks", &Viewer::start(&project, ""), &[]);
}
