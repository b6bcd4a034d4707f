//! Suites: runs as a table of tasksets by models.

mod files;
mod keeping;
mod running;
mod sharing;
mod table;

use serde_json::{Value, json};

use crate::support::{Project, Reply, Request};

/// The model `mN` gets a task wrong if N divides its number.
fn script(request: &Request) -> Reply {
    let divisor: u32 = request.model()[1..].parse().unwrap();
    if request.task().is_multiple_of(divisor) { Reply::text("It is -1.") } else { request.solved() }
}

/// Has `sums.jsonl`, with the tasks from 0, and `more.jsonl`, with as many from 101.
fn two_tasksets(tasks: u32) -> Project {
    let row =
        |i| format!("{}\n", json!({"question": format!("What is {i} + {i}?"), "answer": 2 * i}));
    let project = Project::with_sums(tasks);
    project.write("more.jsonl", (101..101 + tasks).map(row).collect::<String>());
    project
}

/// The value at `pointer` in each item of `list`.
fn each(list: &Value, pointer: &str) -> Value {
    let items = list.as_array().unwrap().iter();
    items.map(|item| item.pointer(pointer).cloned().unwrap_or_default()).collect()
}

fn listed(project: &Project, db: &str) -> Value {
    let sql =
        "SELECT suite || ' ' || taskset || ' ' || model || ' ' || run AS line FROM suite_runs";
    each(&project.run(format!("sql --db {db} --json \"{sql} ORDER BY 1\"")).ok().json(), "/line")
}
