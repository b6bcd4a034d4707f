//! A figure on a run's page is the number of episodes that it leads to, in the list, the API and
//! the downloads alike.

use regex::Regex;
use serde_json::{Value, json};

use super::links;
use crate::support::{Gate, MockModel, Project, Reply, Viewer};

const TASKSET: &str = r#"
name = "sums"
data.path = "sums.jsonl"
task.prompt = "{{ question }}"
task.answer = "{{ answer }}"
task.rewards.correct.type = "numeric"
task.metrics.task.fn = "hooks.py:task"
"#;

/// Run `r` has 24 tasks of levels 0 to 2, but task 23 has no level, and a `late` field. Odd tasks
/// fail, task 3 is an error, and task 6 is cut short.
pub fn levels() -> Project {
    let model = MockModel::start(|request| match request.task() {
        3 => Reply::error(400, "no such thing"),
        6 => Reply::message(json!({"role": "assistant", "content": "12"}), "length"),
        task if task % 2 == 1 => Reply::text("-1"),
        _ => request.solved(),
    });
    let row = |i: u32| {
        let mut row = json!({"question": format!("What is {i} + {i}?"), "answer": 2 * i});
        match i {
            23 => row["late"] = json!("yes"),
            // As a file that was put together from two may have it.
            0 => row["level"] = json!("0"),
            _ => row["level"] = json!(i % 3),
        }
        format!("{row}\n")
    };
    let project = Project::new();
    project.write("sums.jsonl", (0..24).map(row).collect::<String>());
    project.write("taskset.toml", TASKSET);
    project.write("hooks.py", "def task(task):\n    return -int(task.answer) / 2\n");
    project.run(format!("eval . --name r -r 2 {}", model.flags())).exits(3);
    project
}

/// What `pattern` captures, everywhere in `page`.
pub fn captured(page: &str, pattern: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(page).map(|found| found[1].to_owned()).collect()
}

/// The part of `page` from the first `start` to the next `end`.
pub fn part<'p>(page: &'p str, start: &str, end: &str) -> &'p str {
    let rest = &page[page.find(start).unwrap_or_else(|| panic!("no {start}: {page}"))..];
    &rest[..rest.find(end).unwrap()]
}

/// The counts of the tabs with this id.
pub fn tabs(page: &str, id: &str) -> Vec<String> {
    captured(part(page, &format!(r#"id="{id}""#), "</div>"), r#""dim">([\d,]+)<"#)
}

fn listed(viewer: &Viewer, link: &str) -> usize {
    links(&viewer.page(link), "data-row").len()
}

fn downloaded(viewer: &Viewer, page: &str) -> Vec<Value> {
    let link = links(page, ">CSV<")[0].replace("format=csv", "format=json");
    viewer.get(&link).json().as_array().unwrap().clone()
}

#[test]
fn a_group_narrows_the_list_its_counts_the_api_and_the_downloads() {
    let project = levels();
    let viewer = Viewer::start(&project, "");
    let page = viewer.page("/runs/r?by=level&outcome=failed");
    let table = part(&page, r#"id="groups""#, "</table>");
    let groups =
        links(table, ">[^<]*(<i>not set</i>)?</a>\\s*</td>\\s*<td class=\"number\">\\d+[ <]");
    let narrowed = "/runs/r?by=level&outcome=failed&field=level";
    let expected = ["&value=0", "&value=1", "&value=2", ""].map(|end| format!("{narrowed}{end}"));
    assert_eq!(groups, expected);
    assert!(table.contains("8 <small>7 scored"), "{table}");
    assert!(page.contains(r#"<option value="late""#));

    let page = viewer.page(&groups[0]);
    assert_eq!(tabs(&page, "outcomes"), ["16", "8", "6", "2", "2", "0"]);
    assert_eq!(captured(&page, r#"title="Reward ([^"]*)""#), ["0: 6 episodes"]);
    assert_eq!(captured(&page, r#"title="\d of 2 passed: What is (\d+)"#).len(), 8);
    for (link, count) in groups.iter().zip([6, 8, 6, 2]) {
        let api = viewer.get(&link.replace("/runs/r?by=level&", "/api/runs/r/episodes?")).json();
        let ids = |rows: &[Value]| Vec::from_iter(rows.iter().map(|row| row["episode_id"].clone()));
        let (page, rows) = (viewer.page(link), api["episodes"].as_array().unwrap());
        assert_eq!([links(&page, "data-row").len(), rows.len()], [count; 2], "{link}");
        assert_eq!(ids(&downloaded(&viewer, &page)), ids(rows));
    }
    let first = viewer.page(&links(&page, "data-row")[0]);
    assert!(first.contains("1 of 6 failed"), "{first}");
    assert_eq!(listed(&viewer, "/runs/r?field=level&value=0&q=is+1"), 6);
    assert_eq!(listed(&viewer, "/runs/r?field=level&value=9"), 0);

    for (query, words) in [("field=levl&value=1", "mean `level`"), ("value=1", "needs `field`")] {
        for path in ["/api/runs/r/episodes?", "/api/views/results?run=r&"] {
            let answer = viewer.get(&format!("{path}{query}"));
            assert!(answer.status == 400 && answer.text().contains(words), "{}", answer.text());
        }
    }
    assert_eq!(viewer.get("/api/views/calls?run=r&outcome=failed").status, 400);
}

#[test]
fn bars_stops_errors_and_scores_lead_to_their_episodes() {
    let project = levels();
    let viewer = Viewer::start(&project, "");
    let page = viewer.page("/runs/r");
    let bars = links(&page, r#"title="Reward"#);
    assert_eq!(Vec::from_iter(bars.iter().map(|bar| listed(&viewer, bar))), [22, 24]);
    assert_eq!(tabs(&viewer.page(&bars[0]), "outcomes")[..3], ["22", "0", "22"]);

    let stops = part(&page, "Stops and errors", "</section>");
    let counts = links(stops, "").into_iter().map(|link| listed(&viewer, &link).to_string());
    assert_eq!(Vec::from_iter(counts), captured(stops, r"<dd>(\d+)</dd>"));
    assert_eq!(listed(&viewer, &links(stops, ">Truncated")[0]), 2);

    let by_metric = viewer.page(&links(&page, "[^>]*>task<")[0]);
    let values = captured(&by_metric, r#"<td class="number">(-?\d+)</td>\s*<td class="clip">"#);
    assert_eq!((values.len(), values[..3].join(" ")), (46, "-23 -23 -22".into()));
}

#[test]
fn a_download_is_the_results_of_the_scoring_that_is_shown() {
    let project = levels();
    let corrected = "--env.taskset.task.answer=-1 --env.taskset.task.metrics.same.type exact";
    project.run(format!("replay r {corrected}")).ok();
    project.run("rename r résumé").ok();
    let viewer = Viewer::start(&project, "");
    let second_task = |query: &str| {
        let page = viewer.page(&format!("/runs/r%C3%A9sum%C3%A9?{query}"));
        let row = downloaded(&viewer, &page).swap_remove(2);
        let head = viewer.get(&links(&page, ">CSV<")[0]).head;
        let name = captured(&head, r#"UTF-8''r%C3%A9sum%C3%A9(\S*)"#);
        json!([row["reward"], row["reference"], row["score_correct"], row["score_same"], name])
    };
    assert_eq!(second_task(""), json!([1.0, "-1", 1.0, 1.0, ["-results.csv"]]));
    assert_eq!(second_task("scoring=1"), json!([0.0, "2", 0.0, null, ["-results-scoring-1.csv"]]));
    let filtered = json!([0.0, "10", 0.0, null, ["-results-scoring-1-filtered.csv"]]);
    assert_eq!(second_task("scoring=1&outcome=failed"), filtered);
}

#[test]
fn a_scoring_is_compared_with_the_one_it_replaced_or_any_other() {
    let project = levels();
    project.run("replay r --env.taskset.task.answer=-1").ok();
    project.run("replay r --use 1").ok();
    project.run("replay r --pass-threshold 0").ok().prints("22 now passing");
    project.run("show r --scoring 3").ok().prints("in scoring 1");
    project.run("merge rollbook.db --db merged.db").ok();
    project.run("show r --scoring 3 --db merged.db").ok().prints("in scoring 1");

    let viewer = Viewer::start(&project, "");
    let page = viewer.page("/runs/r");
    assert!(page.contains("22 episodes changed from scoring 1"), "{page}");
    assert_eq!(tabs(&page, "changes"), ["22", "0", "0", "22", "0"]);
    let next = viewer.page(&links(part(&page, r#"id="changes""#, "</details>"), ">Next")[0]);
    assert!(next.contains(r#"id="scorings" open"#) && next.contains("21–22 of 22"), "{next}");
    assert_eq!(captured(&next, r"Rollout (\d)</span> What is 23 "), ["0", "1"]);

    let page = viewer.page(&links(&page, ">scoring 2")[0]);
    assert_eq!(tabs(&page, "changes"), ["46", "24", "22", "24", "0"]);
    assert!(viewer.page(&links(&page, ">Lower")[0]).contains("1–20 of 22"));
}

#[test]
fn changes_are_listed_past_a_thousand() {
    let project = Project::new();
    project.run("eval arithmetic -m sim/demo -n 11 -r 100 --name r").ok();
    let always =
        "--env.taskset.task.rewards.any.type regex --env.taskset.task.rewards.any.pattern .";
    project.run(format!("replay r {always}")).ok();
    let page = Viewer::start(&project, "").page("/runs/r?changes=55");
    assert!(page.contains("Changes 1,081–1,100 of 1,100"), "{page}");
}

#[test]
fn rows_show_where_their_prompts_differ_and_rewards_keep_their_side_of_a_pass() {
    let project = Project::with_sums(3);
    let shots = "Q: What is one plus one? A: Two. ".repeat(20);
    project.write("hooks.py", "def near(trace):\n    return 0.9998\n").write(
        "taskset.toml",
        format!(
            "data.path = 'sums.jsonl'\ntask.prompt = '{shots}{{{{ question }}}}'\n\
             task.rewards.near.fn = 'hooks.py:near'"
        ),
    );
    project.run("eval . -m sim/echo --name r").ok();
    project.run("show r").ok().prints("0.9998  …What is 2 + 2?");
    let viewer = Viewer::start(&project, "");
    let page = viewer.page("/runs/r");
    let expected = ["…What is 0 + 0?", "…What is 1 + 1?", "…What is 2 + 2?"];
    assert_eq!(captured(&page, r"data-row>([^<]*)<"), expected);
    assert_eq!(captured(&page, r"failed</span> ([\d.]+)<"), ["0.9998"; 3]);
    let alone = viewer.page(&format!("/runs/r{}", links(&page, r#"title="0 of 1"#)[1]));
    assert_eq!(captured(&alone, r"data-row>([^<]*)<"), expected[1..2]);
}

#[test]
fn pass_rates_say_which_tasks_they_leave_out() {
    let project = levels();
    let page = Viewer::start(&project, "").page("/runs/r");
    assert!(page.contains("At k = 2, 1 task left out"), "{page}");
    let table = part(&page, r#"id="passes""#, "</table>");
    assert_eq!(captured(table, r#"number">(\d+)<"#), ["1", "23", "1", "2", "23", "1"]);
}

#[test]
fn the_run_list_filters_exactly_and_marks_a_partial_cost() {
    let model = MockModel::start(|request| {
        let cost = (request.task() == 0).then_some(0.25);
        let message = json!({"role": "assistant", "content": "0"});
        Reply::raw(axum::Json(json!({"choices": [{"message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 1, "completion_tokens": 1, "cost": cost}})))
    });
    let project = Project::with_sums(2);
    for (name, flags) in [("one", "-m gpt-4 --tag v1"), ("two", "-m gpt-4o --tag v10 -n 1")] {
        project
            .run(format!("eval sums.jsonl --name {name} {flags} --base-url {}", model.url()))
            .ok();
    }
    let viewer = Viewer::start(&project, "");
    let names = |query| captured(&viewer.page(&format!("/?{query}")), "data-row>([^<]*)").join(" ");
    let queries = ["model=gpt-4", "tag=v1", "q=GPT-4", "q=v1", "q=gpt", "q=tw", "model=gpt"];
    assert_eq!(queries.map(names), ["one", "one", "one", "one", "two one", "two", ""]);
    assert_eq!(captured(&viewer.page("/"), r">([^<]*\$[^<]*)<"), ["$0.2500", "at least $0.2500"]);
    project.run("runs").ok().prints("at least $0.2500");
}

#[test]
fn paging_skips_no_episode_that_lands_behind_the_cursor() {
    let gate = Gate::default();
    let held = gate.clone();
    let model = MockModel::start(move |request| match request.task() {
        0 | 1 => request.solved().behind(&held),
        _ => request.solved(),
    });
    let project = Project::with_sums(8);
    let eval = project.spawn(format!("eval sums.jsonl --name r {}", model.flags()));
    model.wait_for(8);
    crate::support::wait_until("six have landed", || project.value("SELECT ok FROM runs") == 6);
    let viewer = Viewer::start(&project, "");
    let get =
        |after: &str| viewer.get(&format!("/api/runs/r/episodes?limit=3&after={after}")).json();
    let mut pages = vec![get("")];
    gate.open();
    eval.wait().ok();
    while let Some(next) = pages[pages.len() - 1]["next"].as_str() {
        pages.push(get(next));
    }
    let tasks = captured(&json!(pages).to_string(), r#""prompt":"What is (\d)"#);
    assert_eq!(tasks.concat(), "23456701");
}
