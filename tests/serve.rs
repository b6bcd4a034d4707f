//! The viewer's pages and the HTTP API, from a real server on a loopback port.

mod access;
pub mod comparing;
pub mod figures;
pub mod formatting;
mod links;
mod load;
mod posting;
mod remaining;
mod requests;
mod scores;
pub mod search;
mod suites;

use std::io::Read;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;
use serde_json::{Value, json};

use crate::support::{MockModel, Project, Reply, Viewer};

const TOKEN: &str = "Authorization: Bearer secret";

fn encoded(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

/// The targets of the links whose tag goes on with `after`.
fn links(page: &str, after: &str) -> Vec<String> {
    let link = Regex::new(&format!(r#"href="([^"]*)"\s*{after}"#)).unwrap();
    let targets = link.captures_iter(page).map(|found| found[1].replace("&#38;", "&"));
    targets.map(|target| target.split('#').next().unwrap().to_owned()).collect()
}

/// Run `good` solves 120 tasks. Run `mixed` fails the odd ones, and task 0 is an error.
fn two_runs() -> Project {
    let model = MockModel::start(|request| match (request.model(), request.task()) {
        ("mixed", 0) => Reply::error(400, "no such thing"),
        ("mixed", task) if task % 2 == 1 => Reply::text("<script>1</script>"),
        _ => request.solved(),
    });
    let project = Project::with_sums(120);
    let eval = |name| format!("eval sums.jsonl -m {name} --name {name} --base-url {}", model.url());
    project.run(eval("good")).ok();
    project.run(eval("mixed")).exits(3);
    project
}

fn episode(id: &str, nodes: impl IntoIterator<Item = (Option<usize>, Value)>) -> Value {
    let node = |(parent, message): (_, Value)| json!({"parent": parent, "sampled": message["role"] == "assistant", "message": message});
    let task = json!({"type": "Task", "data": {"idx": 0, "prompt": "Go."}});
    let trace = json!({"id": format!("trace-{id}"), "task": task, "ok": true, "is_completed": true,
        "nodes": nodes.into_iter().map(node).collect::<Value>(), "rewards": {"done": 1.0}});
    json!({"id": id, "ok": true, "task": task, "traces": [trace]})
}

fn said(role: &str, content: impl Into<Value>) -> Value {
    json!({"role": role, "content": content.into()})
}

#[test]
fn next_leads_through_a_filtered_list_and_back_to_its_page() {
    let project = two_runs();
    let viewer = Viewer::start(&project, "");
    let list = viewer.page("/runs/mixed?outcome=failed");
    assert!(list.contains("1–50 of 60") && !list.contains("<script>1"), "{list}");

    let (mut next, mut seen, mut page) = (links(&list, "data-row")[..1].to_vec(), 0, String::new());
    while let Some(link) = next.pop() {
        page = viewer.page(&link);
        let task = 2 * seen + 1;
        assert!(page.contains(&format!("What is {task} + {task}?")), "{page}");
        assert!(!page.contains("<script>1"));
        (next, seen) = (links(&page, r#"data-key="j""#), seen + 1);
    }
    assert_eq!(seen, 60);
    assert_eq!(links(&page, r#"data-key="u""#), ["/runs/mixed?outcome=failed&page=2"]);

    let count = |query| links(&viewer.page(&format!("/runs/mixed?{query}")), "data-row").len();
    let queries = ["outcome=errored", "error=ProviderError", "q=IS+7+%2B", "q=%25", "sort=tokens"];
    assert_eq!(queries.map(count), [1, 1, 1, 0, 50]);
    assert!(viewer.page("/runs/mixed?by=answer").contains("of 120"));
    assert!(viewer.page("/compare?a=good&b=mixed").contains("B is worse"));
    assert!(viewer.page("/search?q=script").contains("<mark>script</mark>"));
}

#[test]
fn the_api_pages_by_key_and_agrees_with_the_command_line() {
    let project = two_runs();
    let viewer = Viewer::start(&project, "");
    assert_eq!(viewer.get("/api/runs/good").json(), project.run("show good --json").ok().json());
    let first = viewer.get("/api/runs?limit=1").json();
    let second = viewer.get(&format!("/api/runs?after={}", first["next"].as_str().unwrap())).json();
    assert_eq!([&first["runs"][0]["run"], &second["runs"][0]["run"]], ["mixed", "good"]);

    let (mut ids, mut after) = (Vec::new(), Some(String::new()));
    while let Some(key) = after {
        let page = viewer.get(&format!("/api/runs/mixed/episodes?limit=7&after={key}")).json();
        ids.extend(page["episodes"].as_array().unwrap().iter().map(|e| json!([e["episode_id"]])));
        after = page["next"].as_str().map(str::to_owned);
    }
    let sql = "SELECT episode_id FROM episodes JOIN tasks USING (run, task_key)
               WHERE run = 'mixed' ORDER BY idx";
    assert_eq!(Value::from(ids), project.rows(sql));

    let stream = viewer.get("/api/views/episodes?run=mixed&where=reward%3D1").body;
    let batches = arrow_ipc::reader::StreamReader::try_new(&stream[..], None).unwrap();
    assert_eq!(batches.map(|batch| batch.unwrap().num_rows()).sum::<usize>(), 59);
}

#[test]
fn every_route_answers_as_the_openapi_document_says() {
    let project = two_runs();
    for step in [1, 2] {
        project
            .run(format!("eval arithmetic -m sim/demo -n 2 --name ck-{step} --step {step}"))
            .ok();
    }
    project.run("suite --name one --add good").ok();
    let viewer = Viewer::start(&project, "");
    let (document, id) =
        (viewer.get("/api/openapi.json").json(), project.value("SELECT episode_id FROM episodes"));
    // The trainer's routes need an env, and are held to the document by their own tests.
    let is_training = |operation: &Value| operation["tags"][0] == "training";
    let paths = document["paths"].as_object().unwrap().iter();
    for (path, operations) in
        paths.filter(|(_, all)| !all.as_object().unwrap().values().any(is_training))
    {
        let path = path.replace("{run}/curve", "ck-1/curve").replace("{suite}", "one");
        let path = path.replace("{run}", "mixed").replace("{view}", "runs");
        let path = path.replace("{id}", id.as_str().unwrap());
        let required = match path.as_str() {
            "/api/compare" => "a=good&b=mixed",
            "/api/search" => "q=what",
            "/api/sql" => "q=SELECT+1",
            "/api/views/runs" => "format=json",
            _ => "",
        };
        let answer = viewer.get(&format!("{path}?{required}"));
        assert_eq!(answer.status, 200, "{path}: {}", answer.text());
        let mut schema =
            operations["get"]["responses"]["200"]["content"]["application/json"]["schema"].clone();
        schema["components"] = document["components"].clone();
        jsonschema::validate(&schema, &answer.json()).unwrap_or_else(|why| panic!("{path}: {why}"));
    }
}

#[test]
fn every_failure_has_one_shape() {
    let project = two_runs();
    let viewer = Viewer::start(&project, "");
    for (line, status, words) in [
        ("GET /api/nothing", 404, "nothing at"),
        ("GET /api/runs/god", 404, "did you mean `good`"),
        ("GET /api/runs/%FF", 400, "UTF-8"),
        ("GET /api/runs?limit=0", 400, "from 1 to 1000"),
        ("GET /api/runs/good/episodes?outcome=won", 400, "`passed`"),
        ("GET /api/compare?a=good", 400, "`b`"),
        ("GET /api/sql?q=DELETE+FROM+run", 400, "read"),
        ("DELETE /api/runs/good", 405, "does not take DELETE"),
        ("POST /api/runs/new/episodes", 403, "read-only"),
    ] {
        let answer = viewer.send(line, &[], "");
        let error = &answer.json()["error"];
        assert_eq!((answer.status, &error["status"]), (status, &json!(status)), "{line}");
        assert!(error["message"].as_str().unwrap().contains(words), "{line}: {error}");
    }
    let page = viewer.get("/runs/%3Cb%3E");
    assert!(page.status == 404 && page.text().contains("<h1>") && !page.text().contains("<b>"));
}

#[test]
fn posted_episodes_are_stored_once_and_only_with_the_token() {
    let project = Project::new().env("ROLLBOOK_TOKEN", "secret");
    let viewer = Viewer::start(&project, "");
    assert!(viewer.page("/").contains("rollbook eval arithmetic"));
    let post =
        |headers: &[&str], body: &str| viewer.send("POST /api/runs/rl/episodes", headers, body);
    let [a, b] = ["a", "b"].map(|id| episode(id, [(None, said("assistant", "Done."))]));
    assert_eq!(post(&["Authorization: Bearer other"], &a.to_string()).status, 401);
    assert!(post(&[TOKEN], &format!("{a}\n{{")).text().contains("record 2"));
    assert!(!project.path("rollbook.db").exists());

    let counts = |body: String| {
        let receipt = post(&[TOKEN], &body).json();
        json!([receipt["added"], receipt["present"]])
    };
    let bodies = [format!("{a:#}"), format!("{a}\n{b}\n"), json!([a, b]).to_string()];
    assert_eq!(json!(bodies.map(counts)), json!([[1, 0], [1, 1], [0, 2]]));
    assert_eq!(project.rows("SELECT count(*), avg(reward) FROM episodes"), json!([[2, 1.0]]));

    project.run("eval arithmetic -m sim/demo -n 1 --name own").ok();
    assert_eq!(viewer.send("POST /api/runs/own/episodes", &[TOKEN], &a.to_string()).status, 409);
}

#[test]
fn other_sites_are_refused_and_other_machines_need_the_token() {
    let project = Project::new();
    project.run("serve --port 0 --allow-host evals.test").exits(2).reports("ROLLBOOK_TOKEN");
    let viewer = Viewer::start(&project, "--allow-host evals.test --token secret");
    let status = |headers: &[&str]| viewer.send("GET /", headers, "").status;
    assert_eq!(
        [status(&[]), status(&[TOKEN]), status(&[TOKEN, "Host: evals.test"])],
        [401, 200, 200]
    );
    for header in ["Host: other.test", "Origin: http://other.test", "Sec-Fetch-Site: cross-site"] {
        assert_eq!(status(&[TOKEN, header]), 403, "{header}");
    }
    assert!(viewer.get("/api/health").head.contains("default-src 'none'"));

    let form = ["Content-Type: application/x-www-form-urlencoded"];
    assert_eq!(viewer.send("POST /login", &form, "token=other&target=/").status, 401);
    let head = viewer.send("POST /login", &form, "token=secret&target=//other.test").head;
    assert!(head.lines().any(|line| line == "location: /"), "{head}");
    let pass = head.split("set-cookie: ").nth(1).unwrap().split(';').next().unwrap();
    let cookie = format!("Cookie: {pass}");
    assert_eq!(status(&[&cookie]), 200);
    assert_eq!(viewer.send("POST /api/runs/rl/episodes", &[&cookie], "").status, 401);
}

#[test]
fn a_long_trace_comes_in_pages_and_a_branch_shows_only_its_own_messages() {
    let project = Project::new();
    let viewer = Viewer::start(&project, "--token secret");
    let line = (0..1000_usize).map(|at| (at.checked_sub(1), said("user", format!("step {at};"))));
    let pictures = ["data:image/png;base64,AAAA", "data:image/svg+xml;base64,AAAA"]
        .map(|url| json!({"type": "image_url", "image_url": {"url": url}}));
    let fork =
        [(Some(0), said("user", json!(pictures))), (Some(1000), said("user", "x".repeat(1 << 20)))];
    let body = episode("long", line.chain(fork)).to_string();
    assert_eq!(viewer.send("POST /api/runs/rl/episodes", &[TOKEN], &body).status, 200);

    let (mut next, mut steps) = (Some("/episodes/long?branch=999".to_owned()), Vec::new());
    let step = Regex::new(r"step (\d+);").unwrap();
    while let Some(link) = next {
        let page = viewer.page(&link);
        assert!(page.len() < 300_000 && !page.contains("<img src=\"/attachments"));
        steps.extend(step.captures_iter(&page).map(|found| found[1].parse::<u32>().unwrap()));
        next = links(&page, ">Next<").pop();
    }
    assert_eq!(steps, Vec::from_iter(0..1000));

    let page = viewer.page("/episodes/long");
    assert!(page.len() < 300_000 && !page.contains("step 1;"));
    assert_eq!(viewer.page(&links(&page, ">Read the whole")[0]).len(), 1 << 20);
    let heads: Vec<_> =
        links(&page, r#"><img src="/att"#).iter().map(|at| viewer.get(at).head).collect();
    assert!(heads[0].contains("image/png") && heads[1].contains("application/octet-stream"));
}

#[test]
fn a_client_that_stops_reading_holds_no_snapshot() {
    let project = two_runs();
    let viewer = Viewer::start(&project, "");
    let large = encoded("SELECT zeroblob(100000) FROM episodes");
    let mut stalled = viewer.open(&format!("GET /api/sql?format=arrow&q={large}"), &[], "");
    let mut status = [0; 12];
    stalled.read_exact(&mut status).unwrap();
    assert!(status.ends_with(b"200"));

    project.run("eval arithmetic -m sim/demo -n 5").ok();
    let db = rusqlite::Connection::open(project.path("rollbook.db")).unwrap();
    let is_held = db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0));
    assert!(!is_held.unwrap());
}

#[test]
fn an_unfinished_episode_is_listed_and_shown_as_far_as_it_got() {
    let model = MockModel::start(|request| match request.model() {
        "judge" => Reply::never(),
        _ => Reply::text("Half way."),
    });
    let project = Project::with_sums(1);
    let judge = "--env.taskset.task.rewards.correct.type reference \
                 --env.taskset.task.rewards.correct.model judge";
    let _eval = project.spawn(format!("eval sums.jsonl --name live {} {judge}", model.flags()));
    model.wait_for(2);
    let viewer = Viewer::start(&project, "");
    let run = viewer.page("/runs/live");
    assert!(run.contains("In progress"), "{run}");
    let page = viewer.page(&links(&run, ">What is")[0]);
    assert!(page.contains("has not finished") && page.contains("Half way."), "{page}");
}
