//! From a data file, a `taskset.toml` or the hub to the tasks that a run stores and sends.

mod benchmarks;
mod hub;
mod shapes;
mod shots;
mod workbook;

use std::io::Write;
use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::types::Int8Type;
use arrow_array::{
    ArrayRef, BinaryArray, Date32Array, Decimal128Array, DictionaryArray, Float32Array, Int64Array,
    RecordBatch, StringArray, StructArray,
};
use serde_json::{Value, json};

use crate::support::{MockModel, Project, Reply};

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n";
const PNG_URL: &str = "data:image/png;base64,iVBORw0KGgo=";

/// Runs `eval ARGUMENTS` and gives `columns` of its tasks, in load order.
#[track_caller]
fn tasks(project: &Project, arguments: &str, columns: &str) -> Value {
    let summary = project.run(format!("eval {arguments} -m sim/echo --json")).ok().json();
    let run = summary["run"].as_str().unwrap();
    project.rows(&format!("SELECT {columns} FROM tasks WHERE run = '{run}' ORDER BY idx"))
}

pub fn parquet(batch: &RecordBatch) -> Vec<u8> {
    let mut writer =
        parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

fn questions(rows: &[(&str, &str)]) -> RecordBatch {
    let column = |texts: Vec<&str>| Arc::new(StringArray::from(texts)) as ArrayRef;
    let (questions, answers) = rows.iter().copied().unzip();
    RecordBatch::try_from_iter([("question", column(questions)), ("answer", column(answers))])
        .unwrap()
}

#[test]
fn every_format_gives_the_same_tasks_and_keys() {
    let batch = questions(&[("Café, or tea?", "007"), ("Two\nlines", "£5")]);
    let rows = [
        json!({"question": "Café, or tea?", "answer": "007"}),
        json!({"answer": "£5", "question": "Two\nlines"}),
    ];
    let jsonl = format!("{}\n{}\n", rows[0], rows[1]);
    let excel =
        "Quiz;;\r\n\r\nQuestion ;ANSWER;\r\nCafé, or tea?;007;\r\n;;\r\n\"Two\r\nlines\";£5;\r\n";
    let tsv = "\u{feff}question\tanswer\nCafé, or tea?\t007\n\"Two\nlines\"\t£5";
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(jsonl.as_bytes()).unwrap();
    let mut file = arrow_ipc::writer::FileWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    file.write(&batch).unwrap();
    let mut stream = arrow_ipc::writer::StreamWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    stream.write(&batch).unwrap();

    let project = Project::new();
    project.write("clean.jsonl", &jsonl);
    let expected = tasks(&project, "clean.jsonl", "prompt, answer, task_key");
    assert_eq!([&expected[0][0], &expected[0][1]], ["Café, or tea?", "007"]);
    for (name, bytes) in [
        ("lines.json", jsonl.clone().into()),
        ("wrapped.json", format!("{:#}", json!({"version": 2, "rows": rows})).into()),
        ("columns.json", json!({"question": [rows[0]["question"], rows[1]["question"]], "answer": ["007", "£5"]}).to_string().into()),
        ("pandas.json", json!({"question": {"0": rows[0]["question"], "1": rows[1]["question"]}, "answer": {"0": "007", "1": "£5"}}).to_string().into()),
        ("no-extension", jsonl.into()),
        ("excel [2].CSV", excel.into()),
        ("unicode.txt", tsv.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("a.jsonl.gz", gzip.finish().unwrap()),
        ("a.tsv.zst", zstd::encode_all(tsv.as_bytes(), 1).unwrap()),
        ("a.parquet", parquet(&batch)),
        ("a.parquet.zst", zstd::encode_all(&parquet(&batch)[..], 1).unwrap()),
        ("file.arrow", file.into_inner().unwrap()),
        ("stream.arrow", stream.into_inner().unwrap()),
    ] {
        project.write(name, bytes);
        let found = tasks(&project, &format!("'{name}'"), "prompt, answer, task_key");
        assert_eq!(found, expected, "{name}");
    }
}

#[test]
fn text_that_is_not_utf8_is_refused_until_its_encoding_is_named() {
    let project = Project::new();
    let csv = "question,answer\nTea?,1\nCafé?,2\n";
    let jsonl = "{\"q\": \"Tea?\"}\n\n{\"q\": \"Café?\"}\n";
    let legacy = |text| encoding_rs::WINDOWS_1252.encode(text).0.into_owned();
    let unmarked = csv.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (name, bytes, refusal, encoding) in [
        ("a.csv", legacy(csv), "a.csv:3: this line is not UTF-8", "windows-1252"),
        ("a.jsonl", legacy(jsonl), "a.jsonl:3: this line is not UTF-8", "windows-1252"),
        ("b.csv", unmarked, "b.csv:1: this is not text", "utf-16le"),
    ] {
        let flag = format!("--env.taskset.data.encoding {encoding}");
        project.write(name, bytes);
        project.run(format!("eval {name} -m sim/echo")).exits(2).reports(refusal).reports(&flag);
        let prompts = tasks(&project, &format!("{name} {flag}"), "prompt");
        assert_eq!(prompts, json!([["Tea?"], ["Café?"]]), "{name}");
    }
    project.write("a.toml", legacy("data.path = 'a.csv'\nname = 'Café'\n"));
    project.run("eval a.toml -m sim/echo").exits(2).reports("a.toml: line 2 is not UTF-8");

    // With one stray byte, naming another encoding would be bad advice.
    for start in ["question\nCafé?\n", "\u{feff}question\nTea?\n"] {
        project.write("c.csv", [start.as_bytes(), b"It\x92s?\n"].concat());
        let refused = project.run("eval c.csv -m sim/echo");
        refused.exits(2).reports("c.csv:3: this line is not UTF-8, though the file before it is");
        assert!(!refused.stderr.contains("windows-1252"), "{refused:?}");
    }
}

#[test]
fn typed_columns_and_pictures_are_read_from_parquet() {
    let mut choices = ListBuilder::new(StringBuilder::new());
    choices.append_value([Some("cat"), Some("dog")]);
    let image = StructArray::try_from(vec![
        ("bytes", Arc::new(BinaryArray::from(vec![PNG])) as ArrayRef),
        ("path", Arc::new(StringArray::from(vec![None::<&str>]))),
    ]);
    let price = Decimal128Array::from(vec![1250]).with_precision_and_scale(9, 2);
    let batch = RecordBatch::try_from_iter([
        ("kind", Arc::new(DictionaryArray::<Int8Type>::from_iter(["pet"])) as ArrayRef),
        ("day", Arc::new(Date32Array::from(vec![365]))),
        ("weight", Arc::new(Float32Array::from(vec![0.1]))),
        ("price", Arc::new(price.unwrap())),
        ("choices", Arc::new(choices.finish())),
        ("answer", Arc::new(Int64Array::from(vec![1]))),
        ("image", Arc::new(image.unwrap())),
    ]);
    let (project, model) = (Project::new(), MockModel::start(|_| Reply::text("Answer: B")));
    project.write("pets.parquet", parquet(&batch.unwrap()));
    let prompt = "--env.taskset.task.prompt '{{ kind }} {{ day }} {{ weight }} {{ price }}'";
    let run = project.run(format!("eval pets.parquet {prompt} {} --json", model.flags()));
    assert_eq!(run.ok().json()["reward"]["mean"], 1.0);
    let content = &model.requests()[0].body["messages"][0]["content"];
    assert_eq!(content[0]["image_url"]["url"], PNG_URL);
    assert_eq!(content[1]["text"], "pet 1971-01-01 0.1 12.50");
}

#[test]
fn a_bare_files_grader_follows_from_all_its_answers() {
    let project = Project::new();
    for (answers, grader) in [
        ("-3.5|1,200|$4|1/2", "`numeric`"),
        ("So 2+2=4 #### 4|#### 1,000", "`numeric`"),
        ("A|(c)", "`choice`"),
        ("A, C|B", "`choice`"),
        (r"7|\sqrt{2}|x^2 + 1|even", "`math`"),
        ("1969|Lima|8|Oslo", "`short_answer`"),
        (r"C++|C:\Users|2024-01-01", "`short_answer`"),
    ] {
        let rows: String = answers.split('|').map(|answer| format!("Why?\t{answer}\n")).collect();
        project.write("a.tsv", format!("Problem\tExpected Answer\n{rows}"));
        let run = project.run("eval a.tsv -m sim/echo -n 1 --dry-run");
        run.ok().reports("the prompt is `problem`").reports(&format!("the grader is {grader}"));
    }
}

#[test]
fn a_file_without_answers_has_no_reward() {
    let project = Project::new();
    project.write("a.csv", "prompt\nWrite a haiku.\n");
    let run = project.run("eval a.csv -m sim/echo --json");
    assert_eq!(run.ok().reports("there is no reward").json()["reward"]["mean"], Value::Null);
}

#[test]
fn the_users_own_keys_replace_guesses() {
    let project = Project::new();
    project.write("a.csv", "Country,Capital City\nPeru,Lima\n");
    let refusal = project.run("eval a.csv -m sim/echo");
    refusal.exits(2).reports("the columns found are `country`, `capital_city`");
    let run = project.run(
        "eval a.csv -m sim/echo --json --env.taskset.task.prompt 'Is {{ capital_city }} in {{ Country }}?' \
         --env.taskset.task.answer '{{ capital_city }}' --env.taskset.task.rewards.mine.type contains",
    );
    assert_eq!(run.ok().json()["reward"]["mean"], 1.0);
    assert_eq!(project.rows("SELECT name FROM scores"), json!([["mine"]]));
    assert_eq!(project.value("SELECT prompt FROM tasks"), "Is Lima in Peru?");
}

#[test]
fn multiple_choice_layouts_give_lettered_options_and_a_letter() {
    let project = Project::new();
    let row =
        |options: &str, answer: &str| format!(r#"{{"question": "Pet?", {options}, {answer}}}"#);
    for file in [
        "question,A,B,answer\nPet?,cat,dog,B".to_owned(),
        "question,Option 1,Option 2,answer\nPet?,cat,dog,2".to_owned(),
        "question\tchoices\tanswer\nPet?\t[\"cat\", \"dog\"]\tdog".to_owned(),
        "question,choices,answer\nPet?,\"['cat', 'dog']\",B".to_owned(),
        row(r#""options": ["(A) cat", "(B) dog"]"#, r#""answer": "B""#),
        row(r#""choices": ["cat", "dog"]"#, r#""answer": 1"#),
        row(r#""options": {"B": "dog", "A": "cat"}"#, r#""answer": "B""#),
        row(r#""options": {"B": "dog", "A": "cat"}"#, r#""answer": "dog""#),
        row(
            r#""choices": {"text": ["cat", "dog"], "label": ["x1", "x2"]}"#,
            r#""answerKey": "x2""#,
        ),
        row(r#""choices": [{"text": "cat"}, {"text": "dog"}]"#, r#""answer": "dog""#),
    ] {
        project.write("quiz", &file);
        let found = tasks(&project, "quiz", "prompt, answer");
        assert!(found[0][0].as_str().unwrap().starts_with("Pet?\n\nA. cat\nB. dog\n"), "{found}");
        assert_eq!(found[0][1], "B", "{file}");
    }
}

#[test]
fn columns_named_a_and_b_may_be_operands() {
    let project = Project::new();
    project.write("a.csv", "a,b,question,answer\n0,0,Nothing?,0\n2,3,Sum?,5\n4,4,Twice?,8\n");
    assert_eq!(tasks(&project, "a.csv", "prompt, answer")[1], json!(["Sum?", "5"]));
}

#[test]
fn a_column_that_only_later_rows_have_is_found() {
    let project = Project::new();
    let rows = [json!({"question": "Who?"}), json!({"context": "Ann ran.", "question": "Who?"})];
    project.write("a.json", json!(rows).to_string());
    assert_eq!(tasks(&project, "a.json", "prompt"), json!([["Who?"], ["Ann ran.\n\nWho?"]]));
}

#[test]
fn common_mistakes_in_a_file_are_named() {
    let project = Project::new();
    project.write("a.csv", "question;answer\nHow many?;1.200\n");
    project.run("eval a.csv -m sim/echo --dry-run").ok().reports("a.csv:2: in `1.200` a point is");
    for (line, advice) in [
        ("name =\u{a0}'a'", "no-break"),
        ("name = “a”", "straight quotes"),
        (r#"data.path = "C:\Users\a.csv""#, "single quotes"),
    ] {
        project.write("a.toml", line).run("eval a.toml -m sim/echo").exits(2).reports(advice);
    }
}

#[test]
fn a_conversations_last_reply_is_its_answer_and_is_not_sent() {
    let (project, model) = (Project::new(), MockModel::start(|_| Reply::text("Paris")));
    let turns = [("system", "Be brief."), ("human", "France?"), ("gpt", "Paris")];
    let turns = turns.map(|(from, value)| json!({"from": from, "value": value}));
    project.write("chat.json", json!({"conversations": turns}).to_string());
    let run = project.run(format!("eval chat.json {} --json", model.flags()));
    assert_eq!(run.ok().json()["reward"]["mean"], 1.0);
    let sent =
        json!([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "France?"}]);
    assert_eq!(model.requests()[0].body["messages"], sent);
}

#[test]
fn bad_data_is_refused_with_its_place_before_any_call() {
    let (project, model) = (Project::new(), MockModel::start(|_| Reply::text("1")));
    let cut_off = parquet(&questions(&[("a", "1")]))[..40].to_vec();
    let cases: [(&str, &[u8], &str); 11] = [
        (
            "a.csv",
            b"question,answer\na,1\nb, c,2\n",
            "a.csv:3: the row that starts `b` has 3 cells",
        ),
        ("a.csv", b"question,answer\na,1\nb,\n", "a.csv:3: the answer is empty"),
        ("a.csv", b"question,answer\na,1\n,2\n", "a.csv:3: the prompt is empty"),
        ("a.csv", b"question;answer\na;1\nb;12,5\n", "a.csv:3: the answer `12,5` is not read as"),
        ("a.csv", b"question,A,B,C,answer\nq,x,y,z,1\n", "if it counts the options from 0, pass"),
        ("a.csv", b"question,prompt\na,b\n", "could be any of `question`, `prompt`"),
        ("a.csv", b"question,answer\n", "a.csv has no rows"),
        ("a.jsonl", b"{\"q\": \"a\"}\n\n{\"qq\": \"b\"}\n", "a.jsonl:3: `task.prompt` uses `q`"),
        ("a.jsonl", b"{\"q\": \"a\"}\n{\"q\": \"b", "a.jsonl:2: a string is not closed"),
        ("a.xlsx", b"PK\x03\x04", "save it as CSV"),
        ("a.parquet", &cut_off, "is it cut off or damaged?"),
    ];
    for (name, bytes, message) in cases {
        project
            .write(name, bytes)
            .run(format!("eval {name} {}", model.flags()))
            .exits(2)
            .reports(message);
    }
    assert_eq!(model.count(), 0);
}

#[test]
fn an_unknown_taskset_gets_the_nearest_spelling() {
    let project = Project::with_sums(1);
    project.run("eval arithmatic -m sim/echo").exits(2).reports("did you mean `arithmetic`?");
    project.run("eval sums.json -m sim/echo").exits(2).reports("did you mean `sums.jsonl`?");
    project.run("eval '*.csv' -m sim/echo").exits(2).reports("*.csv matches no file");
}

#[test]
fn a_taskset_finds_its_files_from_its_own_folder() {
    let (project, model) = (Project::new(), MockModel::start(|_| Reply::text("ok")));
    let taskset = r#"
        data.path = "data/*.csv"
        task.key = "{{ id }}"
        task.images = ["{{ photo }}"]
        task.prompt = [{ role = "system", content = "Look." }, { role = "user", content = "{{ id }}" }]
    "#;
    project.write("pets [old]/taskset.toml", taskset).write("pets [old]/data/cat.jpg", PNG);
    project.write("pets [old]/data/1.csv", "id,photo\n007,cat.jpg\n");
    project.write("pets [old]/data/2.csv", "id,photo\n008,\n");
    project.write("pets [old]/data/._1.csv", [0; 64]);
    let eval = format!("eval 'pets [old]' -c 1 {}", model.flags());
    project.run(&eval).ok();
    assert_eq!(project.value("SELECT taskset FROM runs"), "pets [old]");
    assert_eq!(project.rows("SELECT task_key FROM tasks ORDER BY idx"), json!([["007"], ["008"]]));
    let sent: Vec<_> =
        model.requests().iter().map(|it| it.body["messages"][1]["content"].clone()).collect();
    assert_eq!([&sent[0][0]["image_url"]["url"], &sent[1]], [PNG_URL, "008"]);

    project.write("pets [old]/data/2.csv", "id,photo\n007,\n");
    project.run(&eval).exits(2).reports("2.csv:2: an earlier row also has the key `007`");
    project.write("pets [old]/data/2.csv", "id,photo\n008,1.csv\n");
    project.run(&eval).exits(2).reports("1.csv is not PNG, JPEG, GIF or WebP");
}

#[test]
fn a_system_prompt_file_replaces_the_rows_own() {
    let (project, model) = (Project::new(), MockModel::start(|_| Reply::text("ok")));
    project.write("a.csv", "system,question\nOld.,Hi\n").write("new.txt", "Use {{ braces }}.");
    project.run(format!("eval a.csv {}", model.flags())).ok();
    project.run(format!("eval a.csv --env.taskset.system-prompt new.txt {}", model.flags())).ok();
    let requests = model.requests();
    let sent: Vec<_> = requests.iter().map(|request| request.texts("system")).collect();
    assert_eq!(sent, [["Old."], ["Use {{ braces }}."]]);
}

#[test]
fn copies_of_a_row_get_counted_keys() {
    let project = Project::new();
    project.write("a.csv", "question\nx\ny\nx\nx\n");
    // `printf '{"question":"x"}' | sha256sum`
    let key = "c3006a422d0643ac91cf44deea8c4cac";
    let keys = tasks(&project, "a.csv --select.exclude.idx 1", "task_key");
    assert_eq!(keys, json!([[key], [format!("{key}-2")], [format!("{key}-3")]]));
}

#[test]
fn a_shuffle_picks_what_verifiers_picks() {
    let project = Project::with_sums(10);
    assert_eq!(tasks(&project, "sums.jsonl -s -n 3", "idx"), json!([[1], [7], [8]]));
    assert_eq!(tasks(&project, "sums.jsonl -s -n 2 --select.skip 3", "idx"), json!([[3], [5]]));
    let run = project.run("eval sums.jsonl -m sim/echo --dry-run --select.include.idx 2 8:20 40");
    run.ok().reports("`select.include` matches no task with `40`");
}

#[test]
fn arithmetic_gives_any_number_of_tasks_and_needs_no_cache() {
    let project = Project::new().env("ROLLBOOK_CACHE", "file/cache");
    project.write("file", "");
    let list = |arguments| tasks(&project, arguments, "task_key").as_array().unwrap().clone();
    let (default, more) = (list("arithmetic"), list("arithmetic -n 130"));
    assert_eq!((&default[..], more.len()), (&more[..100], 130));
    let shuffled = list("arithmetic -s -n 5");
    assert!(shuffled != default[..5] && shuffled.iter().all(|key| default.contains(key)));
}
