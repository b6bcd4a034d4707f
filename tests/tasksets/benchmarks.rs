//! The built-in benchmarks, on made-up rows in the hub's columns, from a mock of the hub.

use axum::Json;
use serde_json::{Value, json};

use super::tasks;
use crate::support::{MockModel, Project, Reply};

/// A hub on which every dataset has these files. Each holds JSON lines, whatever its name says.
fn hub(files: Vec<(String, Vec<Value>)>) -> (MockModel, Project) {
    let hub = MockModel::start(move |request| match request.path.split_once("/resolve/abc/") {
        None => {
            let siblings: Vec<_> =
                files.iter().map(|(name, _)| json!({"rfilename": name})).collect();
            Reply::raw(Json(json!({"sha": "abc", "siblings": siblings})))
        }
        Some((_, wanted)) => Reply::raw(lines(&files.iter().find(|it| it.0 == wanted).unwrap().1)),
    });
    let project = Project::new().env("HF_ENDPOINT", hub.url().replace("v1", ""));
    (hub, project)
}

const AS_JSON: &str = "--env.taskset.data.format jsonl";

fn lines(rows: &[Value]) -> String {
    rows.iter().map(|row| format!("{row}\n")).collect()
}

fn mmlu(question: &str, subject: &str) -> Value {
    json!({"question": question, "subject": subject, "choices": ["x", "y", "z", "w"], "answer": 1})
}

fn mmlu_pro(question: &str) -> Value {
    json!({"question": question, "options": ["x", "y", "N/A"], "answer": "B", "category": "law",
           "cot_content": "A: Think. The answer is (B)."})
}

#[test]
fn each_benchmark_reads_its_files_and_tells_right_from_wrong() {
    let five = |row: fn(&str) -> Value| ["1", "2", "3", "4", "5"].map(row).to_vec();
    let problem =
        json!({"problem": "Q", "answer": 70, "solution": r"So $\boxed{70}$.", "type": "Algebra"});
    let gpqa = json!({"Question": "Q", "Correct Answer": "yes\n", "Incorrect Answer 1": "x",
                      "Incorrect Answer 2": "y", "Incorrect Answer 3": "z"});
    let redux = json!({"question": "Q", "choices": ["x", "y"], "answer": 1, "error_type": "ok"});
    let ifeval =
        json!({"prompt": "Q", "instruction_id_list": ["punctuation:no_comma"], "kwargs": [{}]});
    let bbh = |target| json!({"input": "Q", "target": target});
    let (boxed, letter) = ([r"\boxed{070}", r"\boxed{7}"], ["Answer: B", "Answer: A"]);
    let cases = [
        ("aime-2025", "test.jsonl", problem.clone(), boxed),
        ("math-500", "test.jsonl", problem.clone(), boxed),
        ("math", "default/test/0.parquet", problem, boxed),
        (
            "gsm8k",
            "main/test/0.parquet",
            json!({"question": "Q", "answer": "So.\n#### 1,070"}),
            ["Answer: 1070", "70"],
        ),
        ("gpqa-diamond", "gpqa_diamond/train/0.parquet", gpqa, ["Answer: yes", "Answer: x"]),
        ("mmlu", "all/test/0.parquet", mmlu("Q", "law"), letter),
        ("mmlu-pro", "data/test-0.parquet", mmlu_pro("Q"), letter),
        ("mmlu-redux", "law/test/0.parquet", redux, letter),
        ("ifeval", "ifeval_input_data.jsonl", ifeval, ["So be it.", "So, be it."]),
        (
            "cruxeval",
            "default/test/0.parquet",
            json!({"code": "", "input": "", "output": "'1'"}),
            ["Answer: \"1\"", "Answer: 1"],
        ),
        ("bbh", "a/test/0.parquet", bbh("(B)"), ["**Answer: B**", "Answer: (A) and (B)"]),
        ("bbh", "a/test/0.parquet", bbh("-20"), ["Answer: −20", "Answer: 20"]),
        ("bbh", "a/test/0.parquet", bbh("valid"), ["Answer: **Valid**.", "Answer: invalid"]),
        ("bbh", "a/test/0.parquet", bbh(")"), ["Answer: `)`", "Answer: ( )"]),
        ("bbh", "a/test/0.parquet", bbh("ant dog"), ["Answer: ant, dog", "Answer: dog ant"]),
    ];
    for (name, file, row, replies) in cases {
        let (mut files, mut shots) = (vec![(file.to_owned(), vec![row])], "");
        if ["mmlu", "mmlu-pro"].contains(&name) {
            files.push(("all/dev/0.parquet".to_owned(), five(|question| mmlu(question, "law"))));
            files.push(("data/validation-0.parquet".to_owned(), five(mmlu_pro)));
            shots = "--env.taskset.shots.data.format jsonl";
        }
        let (_hub, project) = hub(files);
        let model = MockModel::start(move |request| Reply::text(replies[request.number]));
        project.run(format!("eval {name} -r 2 -c 1 {AS_JSON} {shots} {}", model.flags())).ok();
        let rewards = project.rows("SELECT reward FROM episodes ORDER BY rollout");
        assert_eq!(rewards, json!([[1.0], [0.0]]), "{name}: {replies:?}");
        let request = &model.requests()[0];
        assert_eq!(request.turn(), if shots.is_empty() { 0 } else { 5 }, "{name}");
        assert!(!request.body.to_string().contains("N/A"));
    }
}

#[test]
fn several_subsets_are_named_in_their_rows_and_one_alone_keeps_its_keys() {
    let row = |error| json!({"question": "Q", "choices": ["x"], "answer": 0, "error_type": error});
    let file = |subset| (format!("{subset}/test/0.parquet"), vec![row("bad_question"), row("ok")]);
    let (_hub, project) = hub(["law", "default", "art"].map(file).to_vec());
    let read = |flags: &str| {
        tasks(&project, &format!("mmlu-redux {AS_JSON} {flags}"), "data ->> 'subset', task_key")
    };
    let all = read("");
    assert_eq!(json!([all[0][0], all[1][0], all[2]]), json!(["art", "law", null]));
    assert_eq!(read("--env.taskset.data.subset law"), json!([all[1]]));
    assert_eq!(
        read("--env.taskset.data.subset law art --env.taskset.data.subset-column None"),
        all
    );
    let eval = format!("eval mmlu-redux -m sim/echo {AS_JSON} --env.taskset.data");
    project.run(format!("{eval}.subset art laws")).exits(2).reports("did you mean `law`?");
    project
        .run(format!("{eval}.where '{{{{ error_type }}}}'"))
        .exits(2)
        .reports("not true or false");
}

#[test]
fn local_rows_with_no_hub_need_their_own_shots_or_none() {
    let hub = MockModel::start(|_| Reply::error(404, "not found"));
    let project = Project::new().env("HF_ENDPOINT", hub.url().replace("v1", ""));
    project.write("rows.jsonl", lines(&[mmlu("Q", "law")]));
    project.write("dev.jsonl", lines(&["1", "2", "3", "4", "5"].map(|it| mmlu(it, "law"))));
    let eval = "eval mmlu -m sim/echo --env.taskset.data.path rows.jsonl";
    project.run(format!("{eval} --env.taskset.shots.count 0")).ok();
    project.run(format!("{eval} --env.taskset.shots.data.path dev.jsonl")).ok();
    assert_eq!(hub.count(), 0);
    let refused = project.run(eval);
    refused
        .exits(2)
        .reports("--env.taskset.shots.count 0")
        .reports("--env.taskset.shots.data.path");
}

#[test]
fn a_local_name_and_a_built_in_one_never_hide_each_other_in_silence() {
    let project = Project::with_sums(1);
    project
        .write("math/taskset.toml", "data.path = '../sums.jsonl'\ntask.prompt = '{{ question }}'");
    project.run("eval math -m sim/echo").ok().reports("using ./math, and not the built-in");
    project.write("gsm8k/test.csv", "question,answer\nQ,#### 7\n");
    let run = project.run("eval gsm8k -m sim/echo --env.taskset.data.path gsm8k/test.csv");
    run.ok().reports("using the built-in `gsm8k`, and not the folder");
}

#[test]
fn the_catalogue_describes_each_taskset_and_accounts_for_every_difference() {
    let project = Project::new();
    let catalogue = project.run("benchmarks --json").ok().json();
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/benchmarks")).unwrap();
    assert_eq!(catalogue.as_array().unwrap().len(), folder.count() - 1);
    let page = include_str!("../../docs/benchmarks.md").replace(',', "");
    for entry in catalogue.as_array().unwrap() {
        let name = entry["name"].as_str().unwrap();
        let taskset = project.run(format!("benchmarks {name} --taskset"));
        taskset
            .ok()
            .prints(&format!("name = \"{name}\""))
            .prints(&format!("hub = {}", entry["source"]));
        let mut row = format!("| `{name}` | {} |", entry["tasks"]);
        if let [Some(replies), Some(agree)] =
            ["replies", "agree"].map(|it| entry["verified"][it].as_u64())
        {
            let kinds = entry["disagreements"].as_array().unwrap().iter();
            assert_eq!(
                kinds.map(|it| it["replies"].as_u64().unwrap()).sum::<u64>(),
                replies - agree
            );
            row += &format!(" {agree} of {replies} |");
        }
        assert!(page.contains(&row), "docs/benchmarks.md lacks {row}");
    }
    project.run("benchmarks").ok().prints("TIGER-Lab/MMLU-Pro");
    project.run("benchmarks mmlu-pro").ok().prints("protocol").prints("differences");
    project.run("benchmarks mmlupro").exits(2).reports("did you mean `mmlu-pro`?");
    assert!(!project.path("rollbook.db").exists());
}
