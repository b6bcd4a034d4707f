//! A suite's table as text, JSON or CSV.

use std::io::{self, Write};

use serde_json::{Value, json};

use crate::cli::text::{self, Sheet};
use crate::cli::{Context, output, sink};
use crate::report::{MARK_MEANING, Note, Overall, Standing, SuiteTable};
use crate::stats::Estimate;
use crate::store::Status;
use crate::transfer::export;
use crate::types::json;

/// As many means with their intervals as fit beside the models in 100 columns.
const COLUMNS_AT_ONCE: usize = 3;
const OVERALL: &str = "overall";
const CSV_COLUMNS: [&str; 18] = [
    "suite",
    "taskset",
    "model",
    "run",
    "status",
    "tasks",
    "planned",
    "ok",
    "errored",
    "mean",
    "stderr",
    "ci_low",
    "ci_high",
    "cost",
    "mark",
    "difference",
    "p_holm",
    "notes",
];

pub fn print(context: &Context, table: &SuiteTable, is_csv: bool) -> io::Result<()> {
    if context.json {
        output::json(table)
    } else if is_csv {
        write_csv(table, &mut sink::stdout())
    } else {
        let parts = [heading(table), grid(table), footing(context, table).to_string()];
        output::print(parts.join("\n\n").trim_end())
    }
}

fn heading(table: &SuiteTable) -> String {
    format!("suite {}  ({}), mean reward and 95% CI", table.suite, table.status.as_str())
}

/// A line for each model, and a column for each taskset.
fn grid(table: &SuiteTable) -> String {
    let mut columns = Vec::new();
    for taskset in &table.tasksets {
        let cells = table.models.iter().map(|model| match table.cell(taskset, model) {
            Some(cell) => figure(cell.reward(), cell.standing.as_ref(), !cell.notes.is_empty()),
            None => text::NONE.to_owned(),
        });
        columns.push(column(text::name(taskset), cells));
    }
    if table.tasksets.len() > 1 {
        let overall = |it: &Overall| figure(&it.reward, it.standing.as_ref(), it.note().is_some());
        columns.push(column(OVERALL.to_owned(), table.overall.iter().map(overall)));
    }
    let mut blocks: Vec<_> = columns.chunks(COLUMNS_AT_ONCE).map(<[_]>::to_vec).collect();
    if let Some(last) = blocks.last_mut()
        && table.overall.iter().any(|overall| overall.cost > Some(0.0))
    {
        let cost = |overall: &Overall| overall.cost.map_or("unknown".to_owned(), text::dollars);
        last.push(column("cost".to_owned(), table.overall.iter().map(cost)));
    }
    let models = column("model".to_owned(), table.models.iter().map(|it| model_name(table, it)));
    let blocks = blocks.iter().map(|block| {
        let line =
            |at: usize| [&models].into_iter().chain(block).map(|it| it[at].clone()).collect();
        text::table(&"<".repeat(block.len() + 1), (0..models.len()).map(line))
    });
    text::join(blocks, "\n\n")
}

fn column(head: String, cells: impl Iterator<Item = String>) -> Vec<String> {
    [head].into_iter().chain(cells).collect()
}

fn model_name(table: &SuiteTable, model: &str) -> String {
    format!("{}{}", text::name(model), if table.is_simulated(model) { " (simulated)" } else { "" })
}

fn figure(reward: &Estimate, standing: Option<&Standing>, has_note: bool) -> String {
    let mark = if standing.is_some_and(Standing::is_top) { '*' } else { ' ' };
    let interval = reward.ci95.map(|_| format!(" ({})", text::interval(reward)));
    let note = if has_note { " !" } else { "" };
    format!("{}{mark}{}{note}", text::number(reward.mean), interval.unwrap_or_default())
}

fn footing(context: &Context, table: &SuiteTable) -> Sheet {
    let mut sheet = Sheet::default();
    if table.has_marks() {
        sheet.add("*", MARK_MEANING);
    }
    let of_cells = table.cells.iter().filter_map(|cell| {
        let (model, taskset) = (text::name(&cell.model), text::name(&cell.taskset));
        Some(format!("{model} on {taskset}: {}", cell.note()?))
    });
    let of_models = table.overall.iter().filter(|_| table.tasksets.len() > 1);
    let of_models = of_models.filter_map(|overall| {
        Some(format!("{} {OVERALL}: {}", text::name(&overall.model), overall.note()?))
    });
    sheet.add("!", text::join(of_cells.chain(of_models), "\n"));
    sheet.gap();
    sheet.add("cost", table.cost.map(text::dollars).unwrap_or_default());
    sheet.add("next", next(context, table).unwrap_or_default());
    sheet
}

fn next(context: &Context, table: &SuiteTable) -> Option<String> {
    let summaries = || table.cells.iter().map(|cell| &cell.summary);
    if summaries().any(|summary| !summary.missing_shards.is_empty()) {
        return Some(format!("{}  (shards are missing)", context.suggest(&["merge", "FILE"])));
    }
    if summaries().any(|it| it.status == Status::Incomplete && it.source.is_eval()) {
        return Some(context.suggest(&["resume", &table.suite]));
    }
    let mut notes = table.cells.iter().flat_map(|cell| &cell.notes);
    if notes.any(|note| matches!(note, Note::Uncorrected { .. })) {
        return Some(context.suggest(&["replay", &table.suite]));
    }
    let ranked = table.cells.iter().filter(|cell| cell.standing.is_some());
    let mut rivals = ranked.filter_map(|cell| {
        let best = table.cell(&cell.taskset, &cell.standing.as_ref()?.best)?;
        (best.model != cell.model).then_some((cell, best))
    });
    Some(match rivals.next() {
        Some((cell, best)) => context.suggest(&["compare", &cell.summary.run, &best.summary.run]),
        None => context.suggest(&["show", &summaries().next()?.run]),
    })
}

/// A record for each cell, and then one for each model, which has no run.
fn write_csv(table: &SuiteTable, sink: &mut impl Write) -> io::Result<()> {
    let cells = table.cells.iter().map(|cell| {
        let run = &cell.summary;
        let own = json!({
            "taskset": cell.taskset, "model": cell.model, "run": run.run, "status": run.status,
            "tasks": run.tasks, "planned": run.planned, "ok": run.ok, "errored": run.errored,
            "cost": cell.cost(), "notes": cell.note(),
        });
        (own, cell.reward(), &cell.standing)
    });
    let overall = table.overall.iter().map(|it| {
        let own =
            json!({"taskset": OVERALL, "model": it.model, "cost": it.cost, "notes": it.note()});
        (own, &it.reward, &it.standing)
    });
    export::write_record(CSV_COLUMNS.map(Some), sink)?;
    for (own, reward, standing) in cells.chain(overall) {
        let [low, high] = [0, 1].map(|side| reward.ci95.map(|bounds| bounds[side]));
        let figures = json!({
            "suite": table.suite, "mean": reward.mean, "stderr": reward.stderr, "ci_low": low,
            "ci_high": high,
        });
        let parts = [own, figures, json!(standing)];
        let value = |name| parts.iter().find_map(|part| part.get(name)).unwrap_or(&Value::Null);
        export::write_record(CSV_COLUMNS.map(value).map(json::text), sink)?;
    }
    sink.flush()
}
