//! Clicking from figures to their episodes.

use super::driver::browse;
use crate::serve::comparing::two_files;
use crate::serve::figures::levels;
use crate::support::Viewer;

#[test]
fn a_reader_narrows_a_run_by_clicking_and_downloads_what_is_listed() {
    let project = levels();
    project.run("replay r --env.taskset.task.answer=-1").ok();
    project.run("eval arithmetic -m sim/demo -n 4 -r 64 --name many").ok();
    browse("figures", &Viewer::start(&project, ""), &[]);
}

#[test]
fn a_reader_pairs_two_runs_and_goes_from_a_group_to_its_replies() {
    let project = two_files();
    browse("comparing", &Viewer::start(&project, ""), &[]);
}
