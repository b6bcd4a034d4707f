//! `-v`, `-vv` and `RUST_LOG`: what each logs, and that results stay on stdout.

use crate::support::{MockModel, Project, Reply};

/// The lines of stderr that are the log's, as against notes.
fn log_of(project: &Project, command: &str) -> Vec<String> {
    let outcome = project.run(command);
    assert_eq!(outcome.ok().json()["ok"], 2);
    let is_logged = |line: &&str| line.contains(" DEBUG ") || line.contains(" TRACE ");
    outcome.stderr.lines().filter(is_logged).map(str::to_owned).collect()
}

fn count(log: &[String], text: &str) -> usize {
    log.iter().filter(|line| line.contains(text)).count()
}

#[test]
fn one_v_logs_runs_episodes_and_retries_and_two_log_requests() {
    let model = MockModel::start(|request| match request.number {
        0 => Reply::error(400, "Not now."),
        _ => request.solved(),
    });
    let project = Project::with_sums(2);
    let eval = format!("eval sums.jsonl {} --json --env.retries.max-retries 1", model.flags());

    let log = log_of(&project, &format!("{eval} -v"));
    let events = ["run started", "episode started", "retrying the episode", "episode committed"];
    assert_eq!(events.map(|event| count(&log, event)), [1, 3, 1, 3], "{log:#?}");
    assert_eq!(count(&log, "rollout=0"), 7, "{log:#?}");
    assert_eq!(count(&log, &model.url()), 0, "{log:#?}");

    let log = log_of(&project, &format!("-vv {eval}"));
    let requests: Vec<_> = log.into_iter().filter(|line| line.contains(&model.url())).collect();
    assert_eq!(count(&requests, "status=200"), 2, "{requests:#?}");
    assert_eq!(log_of(&project, &eval), [] as [String; 0]);
}

#[test]
fn verbose_in_a_config_is_one_v_and_holds_for_one_command() {
    let project = Project::with_sums(2);
    project.write("eval.toml", "verbose = true");
    let eval = "eval sums.jsonl -m sim/echo --json";
    for spelling in ["--verbose", "--verbose true", "--verbose=true", "@ eval.toml"] {
        let log = log_of(&project, &format!("{eval} {spelling}"));
        assert_eq!((count(&log, "episode committed"), count(&log, "TRACE")), (2, 0), "{spelling}");
    }
    assert_eq!(log_of(&project, "resume --json"), [] as [String; 0]);
    assert_eq!(log_of(&project, &format!("{eval} --verbose false")), [] as [String; 0]);
}

#[test]
fn rust_log_overrides_the_flags_and_a_bare_level_leaves_libraries_out() {
    let model = MockModel::start(|request| request.solved());
    let eval = format!("eval sums.jsonl {} --json -v", model.flags());
    let log_under = |directives| log_of(&Project::with_sums(2).env("RUST_LOG", directives), &eval);

    let log = log_under("rollbook::provider=trace");
    assert_eq!((count(&log, "status=200"), count(&log, "episode committed")), (2, 0), "{log:#?}");
    let log = log_under("trace");
    assert_eq!(count(&log, "episode committed"), 2);
    assert_eq!(count(&log, " rollbook::"), log.len(), "{log:#?}");
    assert!(count(&log_under("hyper_util=trace"), " hyper_util::") > 0);
    assert_eq!(count(&log_under("rollbook=loud"), "episode committed"), 2);
}
