//! A suite in the viewer, in the API and in a report.

use crate::support::{MockModel, Project, Reply, Viewer};

#[test]
fn a_cell_leads_to_its_run_and_two_to_their_comparison() {
    // The model `mN` gets a task wrong if N divides its number.
    let model = MockModel::start(|request| {
        let is_wrong = request.task().is_multiple_of(request.model()[1..].parse().unwrap());
        if is_wrong { Reply::text("It is -1.") } else { request.solved() }
    });
    let project = Project::with_sums(40);
    project.write("more.jsonl", project.read("sums.jsonl"));
    for (name, step) in [("m40", 1), ("m2", 2)] {
        for taskset in ["sums", "more"] {
            let flags = format!("-m {name} --step {step} --base-url {}", model.url());
            project.run(format!("eval {taskset}.jsonl --name {taskset}-{name} {flags}")).ok();
        }
    }
    project.run("suite --name 'a/b <i>' --add sums-m40 sums-m2 more-m40 more-m2").ok();
    let (viewer, path) = (Viewer::start(&project, ""), "/suites/a%2Fb%20%3Ci%3E");
    assert!(viewer.page("/").contains(path) && viewer.page("/runs/more-m2").contains(path));
    let shown = project.run("show 'a/b <i>' --json").ok().json();
    assert_eq!(viewer.get(&format!("/api{path}")).json(), shown);
    assert_eq!(viewer.get("/api/suites").json()["suites"][0], "a/b <i>");
    assert_eq!(viewer.get("/suites/none").status, 404);

    let page = viewer.page(path).replace("&#38;", "&");
    for text in ["/runs/sums-m2", "/compare?a=more-m40&b=more-m2", "0.975", "fell at step 2"] {
        assert!(page.contains(text) && !page.contains("<i>"), "no {text} in {page}");
    }
    for file in ["suite.html", "suite.md"] {
        project.run(format!("report 'a/b <i>' -o {file}")).ok();
        let report = project.read(file);
        for text in ["0.975", "★", "Overall", "at step 2", "It is -1."] {
            assert!(report.contains(text), "no {text} in {report}");
        }
    }
}
