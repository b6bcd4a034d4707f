//! `rollbook benchmarks`.

use super::text::{self, Sheet, count, row};
use super::{Context, Exit, Result, output};
use crate::config::{Invalid, nearest};
use crate::taskset::benchmarks::{self, Agreement, Benchmark};
use crate::taskset::columns::{listed, quoted};

/// The columns that a paragraph may fill, beside its label.
const WIDTH: usize = 84;

/// List the built-in benchmarks, or give the protocol and the evidence of one
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  rollbook benchmarks
  rollbook benchmarks mmlu-pro
  rollbook benchmarks mmlu-pro --taskset > my-mmlu-pro.toml")]
pub struct Args {
    name: Option<String>,
    /// Print its taskset.toml, with its prompt, to read or to change
    #[arg(long, requires = "name")]
    taskset: bool,
}

pub async fn run(context: &Context, Args { name, taskset }: Args) -> Result<Exit> {
    if taskset && context.json {
        return Err(Invalid::new("--json and --taskset both ask for stdout; drop one").into());
    }
    let mut all = benchmarks::catalogue();
    if let Some(name) = &name {
        let toml = benchmarks::taskset(name).ok_or_else(|| unknown(name))?;
        if taskset {
            output::print(toml.trim_end())?;
            return Ok(Exit::Done);
        }
        all.retain(|benchmark| benchmark.name == *name);
    }
    match &all[..] {
        _ if context.json => output::json(&all)?,
        [one] => output::print(sheet(one))?,
        _ => {
            output::print(table(&all))?;
            output::note(
                "\n`verified` is how many recorded replies get their published verdict.\n\
                 `rollbook benchmarks NAME` describes one, and `rollbook eval NAME -m MODEL` runs it.",
            );
        }
    }
    Ok(Exit::Done)
}

fn unknown(name: &str) -> Invalid {
    let advice = match nearest(name, benchmarks::names()) {
        Some(close) => format!("did you mean `{close}`?"),
        None => format!("there are {}", listed(benchmarks::names())),
    };
    Invalid::new(format!("there is no benchmark {}; {advice}", quoted(name)))
}

fn table(all: &[Benchmark]) -> String {
    let head = row!["name", "tasks", "verified", "licence", "source"];
    let rows = all.iter().map(|it| {
        let verified = it.verified.as_ref().map_or(text::NONE.to_owned(), agreement);
        row![it.name, count(it.tasks), verified, licence(it), it.source]
    });
    text::table("<>><<", std::iter::once(head).chain(rows))
}

fn sheet(benchmark: &Benchmark) -> Sheet {
    let Benchmark { name, about, tasks, source, credit, evidence, .. } = benchmark;
    let mut sheet = Sheet::default();
    sheet.add("benchmark", wrapped("", &format!("{name}: {about}")));
    sheet.add("tasks", count(*tasks));
    sheet.add("source", wrapped("", &format!("{source} on the Hugging Face hub; {credit}")));
    sheet.add("licence", licence(benchmark));
    sheet.gap();
    sheet.add("protocol", wrapped("", &benchmark.protocol));
    sheet.gap();
    let differences = benchmark.differences.iter().map(|it| wrapped("- ", it));
    sheet.add("differences", text::join(differences, "\n"));
    sheet.gap();
    let verified = match &benchmark.verified {
        Some(verified) => format!("{} replies get their published verdict.", agreement(verified)),
        None => "No.".to_owned(),
    };
    sheet.add("verified", wrapped("", &format!("{verified} {evidence}")));
    let kinds = benchmark.disagreements.iter().map(|it| {
        wrapped(&format!("{:>2}  ", it.replies), &format!("{} (right: {})", it.kind, it.right))
    });
    sheet.add("the others", text::join(kinds, "\n"));
    sheet.gap();
    sheet.add("run it", format!("rollbook eval {name} -m MODEL"));
    sheet.add("its prompt", format!("rollbook benchmarks {name} --taskset"));
    sheet
}

fn licence(benchmark: &Benchmark) -> &str {
    benchmark.licence.as_deref().unwrap_or("not checked")
}

fn agreement(&Agreement { replies, agree }: &Agreement) -> String {
    format!("{} of {}", count(agree), count(replies))
}

/// `paragraph` in lines, the first after `bullet` and the others indented as far.
fn wrapped(bullet: &str, paragraph: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in paragraph.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < WIDTH => *line += &format!(" {word}"),
            Some(_) => lines.push(format!("{}{word}", " ".repeat(bullet.len()))),
            None => lines.push(format!("{bullet}{word}")),
        }
    }
    lines.join("\n")
}
