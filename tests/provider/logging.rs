//! What `-v` and `-vv` show of model calls.

use super::{eval, refusal};
use crate::support::{MockModel, Project, Reply};

const KEY: &str = "sk-planted-4f9a1c77e2";

#[test]
fn retries_and_requests_are_logged_without_secrets_or_prompts() {
    let log = |verbosity: &str| {
        let model = MockModel::start(|request| match request.number {
            0 => Reply::error(500, &format!("{KEY} asked: {}", request.prompt())),
            1 => refusal(429, "retry-after-ms", "1"),
            _ => request.solved(),
        });
        let project = Project::with_sums(1).env("KEY", KEY);
        let flags = format!("--client.api-key-var KEY {verbosity}");
        let stderr = eval(&project, &model, &flags).ok().stderr.clone();
        assert!(!stderr.contains(KEY) && !stderr.contains("What is"), "{stderr}");
        (stderr, model.url())
    };

    let (verbose, _) = log("-v");
    assert_eq!(verbose.matches("retrying a model call").count(), 2, "{verbose}");
    assert!(verbose.contains("rate limited") && !verbose.contains("provider request"), "{verbose}");

    let (traced, url) = log("-vv");
    let requests: Vec<_> = traced.lines().filter(|it| it.contains("provider request")).collect();
    assert_eq!(requests.len(), 3, "{traced}");
    for (line, status) in requests.iter().zip(["status=500", "status=429", "status=200"]) {
        assert!(line.contains(status) && line.contains("elapsed_ms="), "{line}");
        assert!(line.contains(&format!("{url}/chat/completions")), "{line}");
    }
}
