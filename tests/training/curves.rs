//! Curves over training steps: which runs make one, and where a regression is marked.

use serde_json::{Value, json};

use crate::support::{MockModel, Project, Reply, Viewer};

const SUBJECTS: [&str; 4] = ["algebra", "biology", "<b>law</b>", "music"];

/// Checkpoints `ck-100` to `ck-600` on 120 tasks. Each step fails a few other tasks, and from step
/// 400 most of biology.
pub fn six_checkpoints() -> (Project, MockModel) {
    let model = MockModel::start(|request| {
        let step: u32 = request.model().rsplit('-').next().unwrap().parse().unwrap_or(0);
        let task = request.task();
        let is_forgotten = step >= 400 && task % 4 == 1 && task > 20;
        if is_forgotten || (task + step / 100).is_multiple_of(11) {
            Reply::text("-1")
        } else {
            request.solved()
        }
    });
    let row = |i: usize| {
        let (question, level) = (format!("What is {i} + {i}?"), i % 3);
        let row = json!({"question": question, "answer": 2 * i, "level": level, "subject": SUBJECTS[i % 4]});
        format!("{row}\n")
    };
    let project = Project::new();
    project.write("exam.jsonl", (0..120).map(row).collect::<String>());
    for step in (100..=600).step_by(100) {
        let flags =
            format!("-m m-{step} --name ck-{step} --step {step} --base-url {}", model.url());
        project.run(format!("eval exam.jsonl {flags}")).ok();
    }
    (project, model)
}

/// The names of each series' runs.
fn series(viewer: &Viewer, query: &str) -> Vec<String> {
    let curves = viewer.get(&format!("/api/curves{query}")).json();
    let names = |curve: &Value| {
        let steps = curve["steps"].as_array().unwrap().iter();
        Vec::from_iter(steps.map(|step| step["run"].as_str().unwrap())).join(" ")
    };
    let mut all: Vec<_> = curves["curves"].as_array().unwrap().iter().map(names).collect();
    all.sort();
    all
}

/// Runs each of `runs`, which starts with its name and its step.
fn evaluate(project: &Project, runs: &[&str]) {
    for run in runs {
        let [name, step, flags] = run.splitn(3, ' ').collect::<Vec<_>>()[..] else {
            panic!("{run}")
        };
        project.run(format!("eval {flags} --name {name} --step {step}")).ok();
    }
}

#[test]
fn a_drop_in_one_subject_is_shown_with_no_query() {
    let (project, _model) = six_checkpoints();
    let viewer = Viewer::start(&project, "");
    let curve = viewer.get("/api/runs/ck-200/curve").json();
    assert_eq!((&curve["name"], &curve["by"][0]["column"]), (&json!("ck-*"), &json!("subject")));
    let mut marked = Vec::new();
    for group in curve["by"][0]["groups"].as_array().unwrap() {
        let falls = group["regressions"].as_array().unwrap().iter();
        marked.extend(falls.map(|it| json!([group["value"], it["step"], it["a"], it["gradual"]])));
    }
    assert_eq!(marked, [json!(["biology", 400, "ck-300", false])]);
    let shown = project.run("show ck-400 --by subject --json").ok().json();
    for key in ["mean", "ci95"] {
        assert_eq!(curve["overall"]["points"][3][key], shown["reward"][key]);
        assert_eq!(
            curve["by"][0]["groups"][2]["points"][3][key],
            shown["by"]["groups"][2]["reward"][key]
        );
    }

    let page = viewer.page("/curves").replace("&#38;", "&");
    assert!(page.contains("Fell at step 400") && !page.contains("<b>law"), "{page}");
    for link in [
        "/compare?a=ck-300&b=ck-400&by=subject&field=subject&value=biology",
        "/runs/ck-500?field=subject&value=biology",
    ] {
        assert!(page.contains(link), "no {link} in {page}");
        viewer.page(link);
    }
    for start in ["/", "/runs/ck-300"] {
        assert!(viewer.page(start).contains("/curves?run=ck-"), "{start}");
    }
    assert!(viewer.page("/curves?by=level").contains("field=level"));
    assert!(viewer.get("/curves?by=subjet").text().contains("did you mean `subject`"));
}

#[test]
fn other_tasks_graders_and_settings_make_other_curves() {
    let project = Project::with_sums(4);
    project.write("other/sums.jsonl", r#"{"question": "What is 9 + 9?", "answer": "18"}"#);
    evaluate(
        &project,
        &[
            "ck-1 1 sums.jsonl -m sim/demo",
            "ck-2 2 sums.jsonl -m sim/demo -n 3 -r 2",
            "ck-3 3 other/sums.jsonl -m sim/demo",
            "ck-4 4 sums.jsonl -m sim/demo --env.taskset.task.rewards.correct.type exact",
            "ck-5 5 sums.jsonl -m sim/demo --sampling.temperature 1",
            "ck-6 6 sums.jsonl -m sim/demo --sampling.temperature 1",
        ],
    );
    let viewer = Viewer::start(&project, "");
    assert_eq!(series(&viewer, ""), ["ck-1 ck-2", "ck-5 ck-6"]);
    assert_eq!(viewer.get("/api/runs/ck-4/curve").status, 404);
    assert!(viewer.page("/curves?run=ck-4").contains("is on no curve"));
}

#[test]
fn trainings_are_told_apart_by_their_names_models_and_tags() {
    let model = MockModel::start(|request| request.solved());
    let found = |runs: &[&str], query: &str| {
        let project = Project::with_sums(1);
        let runs = runs.iter().map(|run| format!("{run} sums.jsonl --base-url {}", model.url()));
        evaluate(&project, &Vec::from_iter(Vec::from_iter(runs).iter().map(String::as_str)));
        series(&Viewer::start(&project, ""), query)
    };
    let by_name = ["a-1 1 -m m", "b-2 2 -m m", "a-3 3 -m m", "b-4 4 -m m", "c-5 5 -m m"];
    assert_eq!(found(&by_name, ""), ["a-1 a-3", "b-2 b-4"]);
    let by_model = ["e-1 1 -m a/ck-01", "e-2 2 -m b/ck-02", "e-3 3 -m a/ck-03", "e-4 4 -m b/ck-04"];
    assert_eq!(found(&by_model, ""), ["e-1 e-3", "e-2 e-4"]);
    let by_tag = ["p 1 -m m --tag x", "q 2 -m m --tag y", "r 3 -m m --tag x", "s 4 -m m --tag y"];
    assert_eq!(found(&by_tag, ""), ["p r", "q s"]);
    let with_others = [
        "base 0 -m q",
        "ck-1 1 -m m-1",
        "ck-2 2 -m m-2",
        "ck-3 3 -m m-3",
        "again 3 -m m-3",
        "rival 4 -m z",
    ];
    assert_eq!(found(&with_others, ""), ["base ck-1 ck-2 again"]);
    assert_eq!(found(&["sft-1 1 -m a --tag t", "rl-2 2 -m b --tag t"], ""), ["sft-1 rl-2"]);
    let stages = ["a-1 1 -m m --tag t", "a-2 2 -m m --tag t", "b-3 3 -m m --tag t"];
    assert_eq!(found(&stages, "?tag=t"), ["a-1 a-2 b-3"]);
}

#[test]
fn posted_steps_with_other_tasks_each_are_tested_unpaired() {
    let project = Project::new().env("ROLLBOOK_TOKEN", "secret");
    let viewer = Viewer::start(&project, "");
    let post = |path: &str, step: u32| {
        let episode = |at: u32| {
            let id = format!("{step}-{at}");
            let task = json!({"type": "Task", "data": {"idx": at, "prompt": id}});
            let reward = f64::from(at < if step < 9 { 9 } else { 2 });
            let trace = json!({"id": id, "task": task, "ok": true, "is_completed": true, "rewards": {"done": reward}});
            json!({"id": id, "ok": true, "task": task, "traces": [trace]})
        };
        let body = Value::from_iter((0..10).map(episode)).to_string();
        viewer.send(&format!("POST /api/runs/{path}"), &["Authorization: Bearer secret"], &body)
    };
    for step in 1..=16 {
        assert_eq!(post(&format!("rl.step-{step}/episodes"), step).status, 200);
    }
    let curve = viewer.get("/api/runs/last/curve").json();
    let falls = curve["overall"]["regressions"].as_array().unwrap().iter();
    assert_eq!(
        Vec::from_iter(falls.map(|it| json!([it["step"], it["paired"]]))),
        [json!([9, false])]
    );
}

#[test]
fn a_curve_tells_of_errors_and_of_steps_that_it_lacks_and_names_no_endpoint() {
    let model = MockModel::start(|request| match (request.model(), request.task() % 5) {
        ("m-4", _) | ("m-3", 2..) => Reply::error(400, "Not that."),
        _ => request.solved(),
    });
    let project = Project::with_sums(10);
    for (step, exit) in [(1, 0), (2, 0), (3, 3), (4, 3)] {
        let flags = format!("-m m-{step} --name ck-{step} --step {step} --tag t");
        project.run(format!("eval sums.jsonl {flags} --base-url {}", model.url())).exits(exit);
    }
    project.run("report --tag t -o curve.md").ok();
    let report = project.read("curve.md");
    for said in ["step 3 has 0.400 and not 1.000", "1 run, such as `ck-4`", "`ck-3` against `ck-1`"]
    {
        assert!(report.contains(said), "{said}: {report}");
    }
    project.run("report ck-3 -o run.html").ok();
    let report = project.read("run.html");
    assert!(report.contains("Not that.") && !report.contains("127.0.0.1"), "{report}");
}
