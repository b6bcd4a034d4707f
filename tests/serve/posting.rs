//! What a post stores, and what it refuses.

use std::io::{Read, Write};

use serde_json::{Value, json};

use super::{TOKEN, episode, said};
use crate::support::{Project, Viewer, wait_until};

fn start() -> (Project, Viewer) {
    let project = Project::new();
    let viewer = Viewer::start(&project, "--token secret");
    (project, viewer)
}

fn reply(id: &str, text: &str) -> Value {
    episode(id, [(None, said("user", "Go.")), (Some(0), said("assistant", text))])
}

#[track_caller]
fn post(viewer: &Viewer, run: &str, key: Option<&str>, body: impl ToString, status: u16) -> Value {
    let key = key.map(|key| format!("Idempotency-Key: {key}"));
    let headers: Vec<_> = [Some(TOKEN), key.as_deref()].into_iter().flatten().collect();
    let answer =
        viewer.send(&format!("POST /api/runs/{run}/episodes"), &headers, &body.to_string());
    assert_eq!(answer.status, status, "{}", answer.text());
    answer.json()
}

#[track_caller]
fn assert_says(answer: Value, words: &str) {
    assert!(answer["error"]["message"].as_str().unwrap().contains(words), "{answer}");
}

#[test]
fn a_record_needs_an_id_or_a_key_and_then_counts_once_however_it_is_batched() {
    let (project, viewer) = start();
    let row = json!({"example_id": 0, "prompt": "Go.", "completion": "Done.", "reward": 1});
    assert_says(post(&viewer, "rl", None, &row, 400), "Idempotency-Key");
    let added = |key: &str, body: Value| post(&viewer, "rl", Some(key), body, 200)["added"].clone();
    let counts =
        [added("a", json!([row, row])), added("b", json!([row])), added("a", json!([row, row]))];
    assert_eq!(json!(counts), json!([2, 1, 0]));
    let mut other = row.clone();
    other["reward"] = json!(0);
    assert_says(post(&viewer, "rl", Some("b"), other, 409), "other messages or scores");

    let [x, y] = ["x", "y"].map(|id| reply(id, "Done.")["traces"][0].clone());
    assert_eq!(
        post(&viewer, "bare", None, json!([x, y]), 200)["ids"],
        json!(["trace-x", "trace-y"])
    );
    assert_eq!(post(&viewer, "bare", None, json!([y, x]), 200)["present"], 2);
    assert_eq!(project.value("SELECT count(*) FROM episodes"), 5);
}

#[test]
fn a_wrapped_list_is_refused_and_an_array_may_hold_what_lines_may() {
    let (project, viewer) = start();
    let a = reply("a", "Done.");
    for wrapped in [json!({"traces": a["traces"]}), json!({"id": "batch", "traces": [a]})] {
        assert_says(post(&viewer, "rl", Some("key"), wrapped, 400), "send the list itself");
    }
    assert_says(post(&viewer, "rl", None, format!("[{a}, {a}"), 400), "cut off");
    assert!(!project.path("rollbook.db").exists());

    let with_nan = |id: &str| reply(id, "NaN").to_string().replace("1.0", r#"1.0, "lost": NaN"#);
    let array = format!("\u{feff}[\n{},\n{}\n]\n", with_nan("a"), with_nan("b"));
    assert_eq!(post(&viewer, "rl", None, array, 200)["added"], 2);
    let lines = format!("{}\r\n{}", with_nan("b"), with_nan("a"));
    assert_eq!(post(&viewer, "rl", None, lines, 200)["present"], 2);
}

#[test]
fn an_id_with_other_content_and_an_episode_of_another_eval_are_conflicts() {
    let (project, viewer) = start();
    let of = |id: &str, model: &str, taskset: &str| {
        let mut episode = reply(id, "Done.");
        episode["env"] = json!({"id": taskset});
        episode["traces"][0]["agent"] = json!({"config": {"model": model}});
        episode
    };
    let twice = json!([reply("a", "Done."), reply("a", "Other.")]);
    assert_says(post(&viewer, "rl", None, twice, 409), "record 2: record 1 has the id `a`");
    let mixed = json!([of("b", "small", "sums"), of("c", "large", "sums")]);
    assert_says(post(&viewer, "rl", None, mixed, 409), "record 2: its model is `large`");
    assert_eq!(project.value("SELECT count(*) FROM runs"), 0);

    post(&viewer, "rl", None, reply("a", "Done."), 200);
    post(&viewer, "rl", None, of("b", "small", "sums"), 200);
    for (bad, words) in [
        (reply("a", "Other."), "has the id `a`"),
        (of("c", "large", "sums"), "the run's is `small`"),
        (of("c", "small", "poems"), "the run's is `sums`"),
    ] {
        assert_says(post(&viewer, "rl", None, json!([reply("new", "Done."), bad]), 409), words);
    }
    assert_eq!(
        project.rows("SELECT model, taskset, planned FROM runs"),
        json!([["small", "sums", 2]])
    );
}

#[test]
fn what_rollbook_exports_can_be_posted_again_and_again() {
    let (project, viewer) = start();
    project.run("eval arithmetic -m sim/demo -n 5 -r 2 --name own").ok();
    project.run("export own --format verifiers -o traces.jsonl").ok();
    let lines = project.read("traces.jsonl");
    assert_eq!(post(&viewer, "copy", None, &lines, 200)["added"], 10);
    assert_eq!(post(&viewer, "copy", None, &lines, 200)["present"], 10);
}

#[test]
fn a_training_step_takes_no_posts() {
    let project = Project::new();
    let viewer = Viewer::start(&project, "arithmetic -n 2 -m sim/demo --name rl --token secret");
    let group = || viewer.send("POST /api/steps/1/groups", &[TOKEN], r#"{"idx": 0}"#).status;
    assert_eq!(group(), 200);
    // Another server, to which the step is just a run in the file.
    let other = Viewer::start(&project, "--token secret");
    assert_says(post(&other, "rl.step-1", None, reply("a", "Done."), 409), "`rollbook serve`");
    assert_eq!(group(), 200);
}

#[test]
fn an_id_that_two_runs_were_sent_reads_back_from_each() {
    let (_project, viewer) = start();
    let body = |text: &str| json!([reply("ep-1", text), reply("ep-10", text)]);
    post(&viewer, "one", None, body("First."), 200);
    let receipt = post(&viewer, "two", None, body("Second."), 200);
    for (run, text) in [("one", "First."), ("two", "Second.")] {
        let found = viewer.get(&format!("/api/episodes/ep-1?run={run}")).json();
        assert_eq!(
            [&found["source_id"], &found["traces"][0]["messages"][1]["content"]],
            ["ep-1", text]
        );
    }
    let listed = &viewer.get("/api/runs/two/episodes").json()["episodes"][1];
    assert_eq!(
        [&listed["source_id"], &listed["episode_id"]],
        [&json!("ep-10"), &receipt["ids"][1]]
    );
}

#[test]
fn a_posted_run_stores_its_summary_and_never_an_old_one() {
    let (project, viewer) = start();
    let stored = "SELECT summary ->> 'ok' FROM scoring";
    for (count, id) in [(1, "a"), (2, "b")] {
        post(&viewer, "rl", None, reply(id, "Done."), 200);
        assert_eq!(viewer.get("/api/runs/rl").json()["ok"], count);
        wait_until("the summary is stored", || project.value(stored) == count);
    }
    // A second server adds to the run, so what the first remembers of it is out of date.
    post(&Viewer::start(&project, "--token secret"), "rl", None, reply("c", "Done."), 200);
    post(&viewer, "rl", None, reply("d", "Done."), 200);
    assert_eq!(project.value("SELECT planned FROM runs"), 4);
}

#[test]
fn a_body_is_asked_for_only_when_there_is_room_for_it() {
    let (_project, viewer) = start();
    let address = viewer.url.strip_prefix("http://").unwrap();
    let announce = |bytes: usize, token: &str| {
        let mut socket = std::net::TcpStream::connect(address).unwrap();
        let head = format!(
            "Host: localhost\r\n{token}\r\nExpect: 100-continue\r\nContent-Length: {bytes}"
        );
        write!(socket, "POST /api/runs/rl/episodes HTTP/1.1\r\n{head}\r\n\r\n").unwrap();
        socket
    };
    let status = |mut socket: &std::net::TcpStream| {
        let mut start = [0; 12];
        socket.read_exact(&mut start).map(|()| String::from_utf8_lossy(&start[9..]).into_owned())
    };
    let first = announce(60 << 20, TOKEN);
    assert_eq!(status(&first).unwrap(), "100");
    let second = announce(60 << 20, TOKEN);
    assert_eq!(status(&announce(65 << 20, TOKEN)).unwrap(), "413");
    assert_eq!(status(&announce(60 << 20, "Authorization: Bearer other")).unwrap(), "401");
    second.set_nonblocking(true).unwrap();
    assert!(status(&second).is_err());

    drop(first);
    second.set_nonblocking(false).unwrap();
    assert_eq!(status(&second).unwrap(), "100");
}

#[test]
fn a_posted_run_has_the_step_that_the_post_or_its_name_gives() {
    let project = Project::new().env("ROLLBOOK_TOKEN", "secret");
    let viewer = Viewer::start(&project, "");
    let post = |run: &str, query: &str, id: &str| {
        let body = episode(id, [(None, said("user", "Go."))]).to_string();
        viewer.send(&format!("POST /api/runs/{run}/episodes{query}"), &[TOKEN], &body).status
    };
    let accepted = [("rl.step-007", ""), ("gpt-4", ""), ("step-1", "?step=40"), ("step-1", "")];
    assert_eq!(accepted.map(|(run, query)| post(run, query, run)), [200; 4]);
    assert_eq!(post("step-1", "?step=41", "another"), 409);
    let expected = json!([["gpt-4", null, 1], ["rl.step-007", 7, 1], ["step-1", 40, 1]]);
    assert_eq!(project.rows("SELECT run, step, ok FROM runs ORDER BY run"), expected);
}
