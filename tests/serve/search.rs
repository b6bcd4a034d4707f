//! Searching in the viewer and the API: where a hit leads, and how hits are paged.

use serde_json::{Value, json};

use super::{TOKEN, encoded, episode, links, said};
use crate::support::{Project, Viewer, wait_until};

/// An episode of several pages, in which each needle is somewhere hard to see.
pub fn post_haystack(viewer: &Viewer) {
    let hay = |lines: usize| "Only hay on this line.\n".repeat(lines);
    let script = format!("{}cat needle_argument", hay(30));
    let call = json!({"id": "c", "name": "bash", "arguments": json!({"run": script}).to_string()});
    let mut messages = vec![said("system", format!("{}needle_system", hay(80)))];
    messages.extend((0..8).map(|_| said("user", hay(1000))));
    messages.extend([
        json!({"role": "assistant", "reasoning_content": format!("{}needle_reasoning", hay(80)), "tool_calls": [call]}),
        json!({"role": "tool", "tool_call_id": "c", "content": format!("{}needle_cut {}", hay(3000), hay(3000))}),
        said("assistant", r"**It’s “needle_bold”** in $\frac{a}{b} + y_{needleformula}$"),
    ]);
    let nodes = messages.into_iter().enumerate().map(|(at, message)| (at.checked_sub(1), message));
    post(viewer, &episode("hay", nodes));
}

fn post(viewer: &Viewer, episode: &Value) {
    let answer = viewer.send("POST /api/runs/rl/episodes", &[TOKEN], &episode.to_string());
    assert_eq!(answer.status, 200, "{}", answer.text());
}

#[test]
fn a_hit_leads_to_its_match_wherever_that_is() {
    let project = Project::new();
    let viewer = Viewer::start(&project, "--token secret");
    post_haystack(&viewer);
    for (search, marked) in [
        ("q=NEEDLE_system", "needle_system"),
        ("q=needle_reasoning", "needle_reasoning"),
        ("q=needle_argument", "needle_argument"),
        ("q=needle_cut", "needle_cut"),
        ("q=needleform*", "needleform"),
        ("q=bash", "bash"),
        ("q=%22run%22%3A&substring=1", "&#34;run&#34;:"),
        ("q=it's", "It’s"),
        ("q=s+%22needle_bold%22&substring=1", "s “needle_bold”"),
    ] {
        let hits = links(&viewer.page(&format!("/search?{search}")), "data-row");
        assert_eq!(hits.len(), 1, "{search}");
        let page = viewer.page(&hits[0]);
        assert!(page.contains(&format!("<mark id=\"match\">{marked}</mark>")), "{search}");
        assert_eq!(page.matches("id=\"match\"").count(), 1, "{search}");
    }
}

#[test]
fn pages_of_hits_neither_skip_nor_repeat_while_episodes_arrive() {
    let project = Project::new();
    let viewer = Viewer::start(&project, "--token secret");
    let mut posted = 0;
    let mut post_one = || {
        posted += 1;
        let reply = said("assistant", format!("word {posted}"));
        post(
            &viewer,
            &episode(&format!("e{posted}"), [(None, said("user", "word")), (Some(0), reply)]),
        );
    };
    (0..5).for_each(|_| post_one());
    for search in ["q=word", "q=word&substring=1"] {
        let page = |more: &str| viewer.get(&format!("/api/search?{search}&{more}")).json();
        let all = page("limit=1000");
        assert!(all["next"].is_null() && all["hits"].as_array().unwrap().len() >= 10, "{all}");
        let (mut hits, mut last) = (Vec::new(), page("limit=3"));
        loop {
            hits.extend(last["hits"].as_array().unwrap().clone());
            assert_eq!(last["has_more"], last["next"].is_string());
            let Some(next) = last["next"].as_str() else { break };
            post_one();
            last = page(&format!("limit=3&after={}", encoded(next)));
        }
        hits.retain(|hit| all["hits"].as_array().unwrap().contains(hit));
        assert_eq!(Value::from(hits), all["hits"], "{search}");
    }
    assert_eq!(viewer.get("/api/search?q=word&after=x").status, 400);
}

#[test]
fn a_text_filter_folds_every_script_trims_and_sees_past_a_nul() {
    let project = Project::new();
    let viewer = Viewer::start(&project, "--token secret");
    let replies = ["Привет, МИР", "οδός", "Straße", "before\0after", "İzmir’de", "cafe\u{301}"];
    for (at, reply) in replies.into_iter().enumerate() {
        post(&viewer, &episode(&format!("e{at}"), [(None, said("assistant", reply))]));
    }
    for (at, typed) in [" мир ", "ΟΔΌΣ", "STRASSE", "after", "izmir'de", "CAFÉ"].iter().enumerate()
    {
        let found = viewer.get(&format!("/api/runs/rl/episodes?q={}", encoded(typed))).json();
        let found = found["episodes"].as_array().unwrap().iter();
        let ids: Vec<_> = found.map(|line| line["episode_id"].as_str().unwrap()).collect();
        assert_eq!(ids, [format!("e{at}")], "{typed}");
    }
}

#[test]
fn a_search_that_waits_for_the_index_says_how_far_it_is_and_then_finds() {
    let project = Project::with_sums(2);
    project.run("eval sums.jsonl -m sim/echo").ok();
    let indexing = std::fs::File::create(project.path("rollbook.db.locks/search")).unwrap();
    indexing.lock().unwrap();
    let viewer = Viewer::start(&project, "");
    let first = viewer.page("/search?q=what");
    assert!(first.contains("0% so far") && first.contains(r#"data-poll="0.5""#), "{first}");
    drop(indexing);
    wait_until("the hits appear", || viewer.page("/search?q=what").contains("<mark>"));
    assert_eq!(viewer.page("/search?q=what").matches("data-row").count(), 4);
}
