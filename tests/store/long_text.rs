//! Long text takes its room once, and reads back as it was given.

use serde_json::{Value, json};

use crate::support::{MockModel, Project, Reply};

const ASKING: &str = "--env.taskset.task.prompt 'Read: {{ passage }} {{ question }}' \
                      --env.taskset.task.answer '{{ answer }}'";

/// About `bytes` long and like no other, with what JSON escapes and what takes several bytes.
fn passage(mark: &str, bytes: usize) -> String {
    let line = format!("<{mark}> said \"ça va\" \\ 答案 🎲\t\u{1}\n");
    line.repeat(bytes / line.len()) + "End."
}

fn with_rows(rows: &[Value]) -> Project {
    let project = Project::new();
    project.write("rows.jsonl", String::from_iter(rows.iter().map(|row| format!("{row}\n"))));
    project
}

fn passages(tasks: usize, bytes: usize) -> Vec<Value> {
    let row =
        |n| json!({"passage": passage(&format!("p{n}"), bytes), "question": "Who?", "answer": n});
    (0..tasks).map(row).collect()
}

fn size(project: &Project) -> u64 {
    project.path("rollbook.db").metadata().unwrap().len()
}

fn texts(project: &Project, sql: &str) -> Vec<String> {
    serde_json::from_value::<Vec<[String; 1]>>(project.rows(sql)).unwrap().into_flattened()
}

fn stored_rows(project: &Project, run: &str) -> Vec<Value> {
    let data = texts(project, &format!("SELECT data FROM tasks WHERE run = '{run}' ORDER BY idx"));
    data.iter().map(|json| serde_json::from_str(json).unwrap()).collect()
}

#[test]
fn three_runs_of_long_prompts_hold_them_once() {
    let (rows, model) = (passages(100, 50_000), MockModel::start(|_| Reply::text("1")));
    let project = with_rows(&rows);
    for run in ["a", "b", "c"] {
        project.run(format!("eval rows.jsonl {} {ASKING} --name {run}", model.flags())).ok();
    }
    assert!(size(&project) < 6_500_000, "{}", size(&project));

    let prompt = |row: &Value| format!("Read: {} Who?", row["passage"].as_str().unwrap());
    let prompts: Vec<_> = rows.iter().map(prompt).collect();
    assert!(model.requests().iter().all(|sent| prompts.iter().any(|it| it == sent.prompt())));
    for sql in [
        "SELECT prompt FROM tasks WHERE run = 'c' ORDER BY idx",
        "SELECT prompt FROM results WHERE run = 'b' ORDER BY data ->> 'answer'",
        "SELECT content FROM messages JOIN tasks USING (run, task_key)
         WHERE run = 'a' AND role = 'user' ORDER BY tasks.idx",
    ] {
        assert!(texts(&project, sql) == prompts, "{sql}");
    }
    assert!(stored_rows(&project, "b") == rows);
    assert_eq!(project.run("search p7 --json").ok().json().as_array().unwrap().len(), 3);
    project.run("check").ok();
}

#[test]
fn a_system_prompt_is_held_once_wherever_it_is_given() {
    let (system, model) = (passage("system", 20_000), MockModel::start(|_| Reply::text("1")));
    let chat = |n| json!([{"role": "system", "content": system}, {"role": "user", "content": n}]);
    let (mut plain, mut chats) = (Vec::new(), Vec::new());
    for question in (0..200).map(|n| format!("What is {n}?")) {
        plain.push(json!({"question": question, "answer": 1}));
        chats.push(json!({"messages": chat(question), "answer": 1}));
    }
    for (rows, flag) in [(plain, "--env.taskset.system-prompt system.txt"), (chats, "")] {
        let project = with_rows(&rows);
        project.write("system.txt", &system);
        project.run(format!("eval rows.jsonl {} {flag} --name r", model.flags())).ok();
        assert!(size(&project) < 900_000, "{}", size(&project));
        let sent = texts(&project, "SELECT content FROM messages WHERE role = 'system'");
        assert!(sent.len() == 200 && sent.iter().all(|text| *text == system));
        assert!(stored_rows(&project, "r") == rows);
    }
}

#[test]
fn a_row_of_any_shape_reads_back_the_same() {
    let (key, long) = ("sk-a-key-of-some-length-0123456789", passage("x", 2000));
    let rows = [
        json!({"passage": long, "question": long, "more": [long, {"deep": [1, long, null]}, 2.5]}),
        json!({"passage": format!("{long}\0{long}"), "question": "With a NUL?"}),
        json!({"passage": "Short.", "question": "", "many": vec!["a few words"; 400]}),
        json!({"passage": "\n".repeat(600), "question": "Long only when escaped?"}),
        json!({"passage": long, "question": "Many?", "each": Vec::from_iter((0..40).map(|n| passage(&n.to_string(), 1500)))}),
        json!({"passage": format!("{key} {long}"), "question": format!("{long} After a key?")}),
    ];
    let rows = rows.map(|mut row| {
        row["answer"] = json!(1);
        row
    });
    let model = MockModel::start(|_| Reply::text("1"));
    let project = with_rows(&rows).env("MY_API_KEY", key);
    let flags = format!("{} {ASKING} --client.api-key-var MY_API_KEY --name r", model.flags());
    project.run(format!("eval rows.jsonl {flags}")).ok();
    let (stored, sent) = (stored_rows(&project, "r"), model.requests());
    assert!(stored[..5] == rows[..5] && stored[5]["question"] == rows[5]["question"]);
    assert!(!stored[5].to_string().contains(key));
    for row in &rows {
        let [passage, question] = ["passage", "question"].map(|name| row[name].as_str().unwrap());
        assert!(sent.iter().any(|it| it.prompt() == format!("Read: {passage} {question}")));
    }
    project.run("check").ok();
}

#[test]
fn rm_erases_the_text_that_no_other_run_has() {
    let rows = passages(2, 5000);
    let project = with_rows(&rows);
    for (run, tasks) in [("both", 2), ("first", 1)] {
        project.run(format!("eval rows.jsonl -m sim/echo {ASKING} -n {tasks} --name {run}")).ok();
    }
    project.run("backup copy.db --run first").ok();
    project.run("rm both --yes").ok();
    for file in ["rollbook.db", "copy.db"] {
        let bytes = std::fs::read(project.path(file)).unwrap();
        let holds = |mark: &str| String::from_utf8_lossy(&bytes).contains(mark);
        assert!(holds("<p0>") && !holds("<p1>"), "{file}");
        project.run(format!("check --db {file}")).ok();
    }
    assert!(stored_rows(&project, "first") == rows[..1]);
}
