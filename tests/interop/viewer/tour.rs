//! Every page, in the order in which a reader meets them.

use super::driver::browse;
use crate::interop::shared;
use crate::support::{MockModel, Project, Reply, Viewer};

const MARKUP: &str = "<img src=x onerror=alert(1)>";
const REPLY: &str =
    r"![far](https://example.invalid/a.png) $$\begin{aligned} a &= 1 \end{aligned}$$";

#[test]
fn shared_a_reader_goes_from_the_runs_to_a_download_and_sees_a_live_run_advance() {
    let model = MockModel::start(|request| match request.task() {
        task if request.model() == "weak" && task % 2 == 1 => {
            Reply::text(format!("{MARKUP}\n\n{REPLY}\n\nIt is -1."))
        }
        _ => request.solved(),
    });
    let project = Project::with_sums(6);
    let eval =
        format!("eval sums.jsonl --base-url {} --env.taskset.task.name '{MARKUP}'", model.url());
    project.run(format!("{eval} -m strong --name strong -r 2")).ok();
    project.run(format!("{eval} -m weak --name '{MARKUP}' -r 2")).ok();
    for name in ["tools", "user-sim"] {
        let folder = shared(&format!("data/imports/verifiers-0.4.0/{name}"));
        project.run(format!("import {folder:?} --name {name}")).ok();
    }
    let slow =
        MockModel::start(|request| request.solved().after(std::time::Duration::from_millis(100)));
    let _live = project.spawn(format!("eval sums.jsonl --name live -r 2000 -c 1 {}", slow.flags()));
    slow.wait_for(2);

    browse("tour", &Viewer::start(&project, ""), &[MARKUP]);
}
