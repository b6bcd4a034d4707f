//! Exports and views, as pyarrow, polars, pandas, DuckDB and an older SQLite read them.

use serde_json::{Value, json};

use super::{python, stdout_of};
use crate::results::{PAGE, answers, checkpoints};
use crate::sql::{add_tool_calls, examples, run_commands, run_sums, two_runs};
use crate::support::Project;

/// Runs a script that ends by setting `answer`.
fn answer(project: &Project, script: &str) -> Value {
    let script = format!("{script}\nimport json\nprint('\\n' + json.dumps(answer))");
    let printed = stdout_of(python().args(["-c", &script]).current_dir(project.path("")));
    serde_json::from_str(printed.lines().last().unwrap()).unwrap()
}

#[test]
fn exports_load_with_the_right_types() {
    let project = two_runs();
    for file in ["e.parquet", "e.arrow", "e.arrows", "e.csv", "e.jsonl", "none.parquet --where 0"] {
        project.run(format!("export baseline -o {file}")).ok();
    }
    let script = r#"
import duckdb, pandas as pd, polars as pl, pyarrow as pa, pyarrow.parquet as pq
columns = ["run", "ok", "reward", "turns", "cost", "started_at"]
table = pq.read_table("e.parquet")
assert table == pa.ipc.open_file("e.arrow").read_all() == pa.ipc.open_stream("e.arrows").read_all()
assert table.schema == pq.read_schema("none.parquet")
frame = pl.read_ipc("e.arrow")
assert frame.equals(pl.read_parquet("e.parquet"))
read = "SELECT avg(reward), count(reward), count(*) FILTER (ok), typeof(any_value(ok)) FROM '{}'"
answer = {
    "pyarrow": [str(table.schema.field(name).type) for name in columns],
    "polars": [str(frame.schema[name].base_type()) for name in columns],
    "duckdb": [str(kind) for kind in duckdb.sql("FROM 'e.parquet'").select(*columns).types],
    "values": [duckdb.sql(read.format(f"e.{end}")).fetchall()[0] for end in ["parquet", "csv", "jsonl"]],
    "pandas": pd.read_feather("e.arrow").reward.mean(),
}"#;
    let values = json!([0.4, 10, 10, "BOOLEAN"]);
    let expected = json!({
        "pyarrow": ["string", "bool", "double", "int64", "double", "timestamp[us, tz=UTC]"],
        "polars": ["String", "Boolean", "Float64", "Int64", "Float64", "Datetime"],
        "duckdb": ["VARCHAR", "BOOLEAN", "DOUBLE", "BIGINT", "DOUBLE", "TIMESTAMP WITH TIME ZONE"],
        "values": [values, values, values],
        "pandas": 0.4,
    });
    assert_eq!(answer(&project, script), expected);
}

#[test]
fn odd_run_names_come_back_from_a_folder() {
    let project = Project::with_sums(1);
    let names = ["007", "NULL", "a b+c%20", "openai/gpt=5:*?", "é答"];
    for name in names {
        run_sums(&project, name, "", |_| None);
    }
    project.run("export --all -o out/").ok();
    let script = r#"
import duckdb, polars as pl, pyarrow.parquet as pq
rows = duckdb.sql("SELECT run FROM read_parquet('out/episodes/*/*.parquet', hive_types = {'run': VARCHAR})")
answer = [
    sorted(run for run, in rows.fetchall()),
    sorted(pl.scan_parquet("out/episodes/", hive_schema={"run": pl.String}).collect()["run"]),
    sorted(pq.read_table("out/episodes")["run"].to_pylist()),
]"#;
    assert_eq!(answer(&project, script), json!([names, names, names]));
}

/// DuckDB's `sqlite` extension runs a view's text in DuckDB's own dialect. So does this, over copies
/// of the tables, since the extension is a download of its own.
#[test]
fn the_views_mean_the_same_in_duckdb_and_in_pythons_sqlite() {
    let project = two_runs();
    add_tool_calls(&project);
    project.run("suite --name table --add last").ok();
    let episode = project.value("SELECT episode_id FROM episodes");
    project.run(format!("label {episode} correct 1")).ok();
    project.run(format!("correct {episode} --exclude --reason Vague")).ok();
    let row = json!({"question": "Ça va? \"Oui\".\n".repeat(100), "answer": "5 ".repeat(600)});
    project.write("long.jsonl", row.to_string());
    project.run("eval long.jsonl -m sim/echo --env.taskset.task.prompt 'Q: {{ question }}'").ok();
    let script = r#"
import duckdb, sqlite3
lite, duck = sqlite3.connect("file:rollbook.db?mode=ro", uri=True), duckdb.connect()
types = {"INTEGER": "BIGINT", "REAL": "DOUBLE", "TEXT": "VARCHAR", "BLOB": "BLOB"}
answer = {}
for kind, name, sql in lite.execute("SELECT type, name, sql FROM sqlite_schema WHERE name NOT LIKE 'sqlite%'").fetchall():
    if kind == "table":
        columns = [f'"{row[1]}" {types[row[2]]}' for row in lite.execute(f"PRAGMA table_info({name})")]
        duck.execute(f'CREATE TABLE "{name}" ({", ".join(columns)})')
        for row in lite.execute(f"SELECT * FROM {name}"):
            duck.execute(f'INSERT INTO "{name}" VALUES ({", ".join("?" * len(row))})', row)
    elif kind == "view":
        duck.execute(sql)
        if name.startswith("whole_"):
            continue
        answer[name] = lite.execute(f"SELECT * FROM {name}").fetchall()
        assert sorted(answer[name], key=repr) == sorted(duck.sql(f"FROM {name}").fetchall(), key=repr), name"#;
    let views = answer(&project, script);
    let catalogue = project.run("sql --schema --json").ok().json();
    assert_eq!(views.as_object().unwrap().len(), catalogue.as_array().unwrap().len());
    let sorted = |rows: &Value| {
        let mut rows: Vec<_> = rows.as_array().unwrap().iter().map(Value::to_string).collect();
        rows.sort();
        rows
    };
    for (view, rows) in views.as_object().unwrap() {
        assert_ne!(rows, &json!([]), "{view}");
        assert_eq!(sorted(rows), sorted(&project.rows(&format!("SELECT * FROM {view}"))), "{view}");
    }
}

#[test]
fn each_notebook_recipe_finds_the_same_mean() {
    let (project, page) = (two_runs(), include_str!("../../docs/notebooks.md"));
    run_commands(&project, page);
    let recipes = examples(page, "python").into_iter().filter(|recipe| !recipe.contains("pyspark"));
    for recipe in recipes {
        let printed = answer(&project, &format!("{recipe}\nanswer = str(means)")).to_string();
        assert!(printed.contains("baseline") && printed.contains("0.8333"), "{recipe}\n{printed}");
    }
}

#[test]
fn each_everyday_question_has_the_same_answer_in_duckdb_polars_and_pandas() {
    let project = checkpoints();
    run_commands(&project, PAGE);
    let rows = r#"
def rows(frame):
    if hasattr(frame, "fetchall"):
        return frame.fetchall()
    return frame.rows() if hasattr(frame, "rows") else frame.reset_index().to_dict("split")["data"]
answer = [sorted(rows(frame)) for frame in [by_subject, by_length, criteria, per_solved, by_step]]"#;
    let recipes = examples(PAGE, "python");
    assert_eq!(recipes.len(), 3);
    for recipe in recipes {
        assert_eq!(answer(&project, &format!("{recipe}{rows}")), answers(), "{recipe}");
    }
}
