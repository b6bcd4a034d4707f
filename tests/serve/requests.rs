//! What the server makes of parameters, and how it words a refusal.

use super::{encoded, two_runs};
use crate::support::{Project, Viewer};

const FORM: &str = "Content-Type: application/x-www-form-urlencoded";

#[test]
fn every_route_of_the_api_refuses_a_parameter_that_it_does_not_know() {
    let project = Project::new();
    let viewer = Viewer::start(&project, "");
    let refusal = |line: &str| {
        let answer = viewer.send(line, &[], "");
        assert_eq!(answer.status, 400, "{line}: {}", answer.text());
        answer.json()["error"]["message"].as_str().unwrap().to_owned()
    };
    let document = viewer.get("/api/openapi.json").json();
    for (path, operations) in document["paths"].as_object().unwrap() {
        for method in operations.as_object().unwrap().keys() {
            let line = format!("{} {}?zzz", method.to_uppercase(), path.replace(['{', '}'], ""));
            assert!(refusal(&line).starts_with("unknown parameter `zzz`"), "{line}");
        }
    }
    assert!(refusal("GET /api/runs/a/episodes?outcom=failed").ends_with("mean `outcome`?"));
    assert!(refusal("GET /api/runs?limit=1&limit=2").contains("twice"));
}

#[test]
fn a_switch_can_be_off() {
    let project = two_runs();
    let viewer = Viewer::start(&project, "");
    let search = |switch: &str| viewer.get(&format!("/api/search?q=crip&substring={switch}"));
    let finds = |switch| !search(switch).json()["hits"].as_array().unwrap().is_empty();
    assert_eq!(["true", "1", "on", "True"].map(finds), [true; 4]);
    assert_eq!(["false", "0", "", "False"].map(finds), [false; 4]);
    assert_eq!(search("perhaps").status, 400);
}

#[test]
fn a_query_is_in_the_url_unless_it_is_too_long_for_one() {
    let project = two_runs();
    let viewer = Viewer::start(&project, "");
    let short = viewer.send("POST /sql", &[FORM], "q=SELECT+1");
    assert!(short.head.lines().any(|line| line == "location: /sql?q=SELECT+1"), "{}", short.head);

    let sql = format!("SELECT 6 * 7 AS n WHERE 'é' IN ({}'é')", "'(é)', ".repeat(8000));
    assert!(sql.len() > 60_000);
    let page = viewer.send("POST /sql", &[FORM], &format!("q={}", encoded(&sql)));
    assert!(page.status == 200 && page.text().contains(">42</td>"), "{}", page.head);
    assert!(page.text().contains(r#"action="/api/sql""#));
    let download =
        viewer.send("POST /api/sql", &[FORM], &format!("format=csv&q={}", encoded(&sql)));
    assert_eq!(download.text(), "n\n42\n");
}

#[test]
fn run_can_be_given_twice() {
    let project = two_runs();
    project.run("eval arithmetic -m sim/demo -n 1 --name third").ok();
    let viewer = Viewer::start(&project, "");
    let rows = |runs: &str| {
        viewer.get(&format!("/api/views/runs?format=json&{runs}")).json().as_array().unwrap().len()
    };
    assert_eq!(["run=good&run=mixed", "run=third&run=last", ""].map(rows), [2, 1, 3]);
    let hits = |runs: &str| {
        let found = viewer.get(&format!("/api/search?q=119&role=user&{runs}")).json();
        found["hits"].as_array().unwrap().len()
    };
    assert_eq!(["run=good", "run=good&run=mixed"].map(hits), [1, 2]);
}

#[test]
fn a_refusal_keeps_the_form_and_names_no_flag_or_command() {
    let project = two_runs();
    let viewer = Viewer::start(&project, "");
    for path in [
        "/runs/good?by=zzz",
        "/compare?a=good&b=mixed&by=zzz",
        "/compare?a=good&b=mixed&pair_by=zzz",
        "/api/compare?a=good&b=mixed&by=zzz",
        "/api/compare?a=good&b=mixed&pair_by=zzz",
        "/runs/zzz",
        "/search?q=what&run=zzz",
        "/sql?q=SELECT+zzz()",
    ] {
        let text = viewer.get(path).text();
        assert!(text.contains("zzz"), "{path}: {text}");
        for words in ["--by", "--pair-by", "`rollbook "] {
            assert!(!text.contains(words), "{path}: {text}");
        }
    }
    let search = viewer.get("/search?q=what&run=zzz");
    assert!(search.status == 404 && search.text().contains(r#"name="q" value="what""#));
    let empty = Project::new();
    let page = Viewer::start(&empty, "").get("/sql?q=SELECT+1").text();
    assert!(page.contains("<textarea") && page.contains("no database") && !page.contains("--db"));
}

#[test]
fn a_page_keeps_its_form_and_other_options_when_one_is_bad() {
    let project = two_runs();
    let viewer = Viewer::start(&project, "");
    for (bad, status, words) in [
        ("outcome=bad", 400, "`outcome` cannot be `bad`; it must be one of `passed`"),
        ("min_reward=x&sort=%3Cb%3E", 400, "`sort` cannot be `&#60;b&#62;`"),
        ("scoring=x", 400, "it must be a whole number"),
        ("scoring=9", 404, "has no scoring 9"),
        ("against=9", 404, "has no scoring 9"),
        ("by=answr", 400, "did you mean `answer`"),
        ("field=answr&value=2", 400, "without <code>field</code> and <code>value</code>"),
        ("value=2", 400, "needs `field`"),
    ] {
        let answer = viewer.get(&format!("/runs/mixed?q=is+7+%2B&{bad}"));
        let page = answer.text();
        assert!(answer.status == status && page.contains(words), "{bad}: {page}");
        assert!(page.contains(r#"name="q" value="is 7 +""#), "{bad}: {page}");
        assert_eq!(page.matches("data-row").count(), 1, "{bad}");
    }
    for path in ["/runs/mixed?by=answr", "/compare?a=good&b=mixed&by=answr"] {
        assert!(viewer.get(path).text().contains("shown without <code>by</code>"), "{path}");
    }
    let page = viewer.get("/compare?a=good&b=gone").text().to_owned();
    assert!(page.contains("no run `gone`") && page.contains("Choose a run"), "{page}");
    assert!(viewer.get("/runs/gone?outcome=bad").text().contains("no run `gone`"));
}
