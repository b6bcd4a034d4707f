use std::path::Path;

use serde_json::json;

use super::arguments::ConfigArgs;
use super::interrupt::Interrupt;
use super::text::{self, Sheet, row};
use super::{Context, Error, Exit, Result, live, output};
use crate::engine::{self, Runner, Signals};
use crate::optimize::{self, Findings, Gain, Problem, RunDriver, SearchStopped};

const HOW_TO_CONTINUE: &str = "Every stored reply is kept; the same command continues the search.";

/// Search for a better system prompt, by reflecting on scored episodes
#[derive(Debug, clap::Args)]
#[command(after_help = "\
The search's own keys, with their defaults:
  --initial-prompt TEXT        the prompt to start from [the tasks' own]
  --num-train 100  --num-val 50
  --num-test N                 the tasks held out to measure the gain [those left over, up to 50]
  --max-total-rollouts 500     the episodes that the search may run
  --reflection-model MODEL     the model that rewrites prompts [the same as -m]
  -o outputs                   the best prompt goes to outputs/NAME/best_system_prompt.txt

Example:
  rollbook gepa questions.csv -m openai/gpt-6-luna --initial-prompt 'Answer briefly.' --num-test 100")]
pub struct Args {
    /// A data file, a folder with a taskset.toml, any such .toml file, a benchmark or an example
    taskset: Option<String>,
    /// The start of its runs' names. A search that exists is continued
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    #[command(flatten)]
    config: ConfigArgs,
    /// Check the config and the data, show the split and the seed prompt, and call no model
    #[arg(long, alias = "dry_run")]
    dry_run: bool,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let own = [("name", args.name.as_deref()), ("dry_run", args.dry_run.then_some("true"))];
    let layers = args.config.layers(&own)?;
    let prepare =
        async { Problem::from_keys(engine::configure(args.taskset, layers).await?).await };
    let problem = context.interrupt.unless_raised(prepare).await?;
    if problem.is_dry_run() {
        return preview(context, &problem);
    }
    output::note(headline(&problem));
    let findings = match optimize::search(&problem, context.db(), context.interrupt.clone()).await {
        Ok(findings) => findings,
        Err(SearchStopped::Failed(error)) => return Err(error.into()),
        Err(SearchStopped::Interrupted) => {
            output::note(format!("Interrupted. {HOW_TO_CONTINUE}"));
            return Ok(Exit::Interrupted);
        }
        Err(SearchStopped::Halted(reason)) => {
            output::note(format!("error: the search stopped: {reason}\n{HOW_TO_CONTINUE}"));
            return Ok(Exit::Incomplete);
        }
    };
    let file = problem.prompt_file();
    save(&file, &findings.best_prompt).map_err(|error| {
        let file = file.display();
        Error::failed(format!(
            "cannot write {file}: {error}; run the same command with another -o DIR"
        ))
    })?;
    if context.json {
        let mut all = serde_json::to_value(&findings)?;
        all["prompt_file"] = file.to_string_lossy().into();
        output::json(&all)?;
    } else {
        output::print(sheet(context, &findings, &file))?;
    }
    Ok(Exit::Done)
}

impl RunDriver for Interrupt {
    fn signals(&self) -> &Signals {
        Interrupt::signals(self)
    }

    async fn run_pending(&mut self, runner: &Runner) -> Result<(), SearchStopped> {
        let monitor = runner.monitor();
        let halt = tokio::select! {
            halt = runner.run_pending(Interrupt::signals(self)) => halt?,
            never = live::show(&monitor) => never,
        };
        match halt {
            _ if self.was_raised() => Err(SearchStopped::Interrupted),
            Some(halt) => Err(SearchStopped::Halted(halt.to_string())),
            None => Ok(()),
        }
    }
}

fn save(file: &Path, prompt: &str) -> std::io::Result<()> {
    file.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    std::fs::write(file, prompt)
}

fn headline(problem: &Problem) -> String {
    let Problem { name, config, train, val, test, .. } = problem;
    format!(
        "Search {name}: {} on {}, with {} training, {} validation and {} test tasks, in up to {}",
        text::model(config.model_name()),
        config.taskset_name(),
        train.len(),
        val.len(),
        test.len(),
        text::counted(problem.max_total_rollouts(), "episode"),
    )
}

fn preview(context: &Context, problem: &Problem) -> Result<Exit> {
    let Problem { name, seed_prompt, train, val, test, .. } = problem;
    if context.json {
        output::json(&json!({
            "dry_run": true, "search": name, "seed_prompt": seed_prompt, "num_train": train.len(),
            "num_val": val.len(), "num_test": test.len(),
            "max_total_rollouts": problem.max_total_rollouts(),
        }))?;
    } else {
        output::print(format!("{}\n\nThe seed prompt:\n{seed_prompt}", headline(problem)))?;
        output::print("\nThis was a dry run: no model was called, and nothing was stored.")?;
    }
    Ok(Exit::Done)
}

fn sheet(context: &Context, findings: &Findings, file: &Path) -> Sheet {
    let Findings { search, candidates, best, spent, .. } = findings;
    let mut sheet = Sheet::default();
    let counts = [(findings.rounds, "round"), (findings.rollouts, "episode")];
    let counts = counts.map(|(count, noun)| Some(text::counted(count, noun)));
    sheet.add("search", format!("{search}  {}", text::list(counts)));
    sheet.add("spent", text::list([text::tokens(spent), spent.cost.map(text::dollars)]));
    sheet.gap();
    let rows = candidates.iter().map(|of| {
        let from = of.parent.map_or("seed".into(), |parent| format!("c{parent}"));
        let mark = if of.candidate == *best { "best" } else { "" };
        row![of.run, from, text::number(of.reward), of.tasks, mark]
    });
    let head = row!["run", "from", "reward", "tasks", ""];
    sheet.add("prompts", text::table("<<>><", [head].into_iter().chain(rows)));
    sheet.gap();
    match &findings.test {
        Some(on_test) => sheet.add("gain", gain(on_test)),
        None if *best == 0 => {
            sheet.add("gain", "none: no rewrite beat the seed prompt on the validation tasks");
        }
        None => sheet.add("gain", "not measured: no held-out task was scored; see --num-test"),
    }
    sheet.gap();
    sheet.add("best", &findings.best_prompt);
    sheet.gap();
    sheet.add("file", file.display());
    if let Some(Gain { comparison, .. }) = &findings.test {
        sheet.add("next", context.suggest(&["compare", &comparison.a.run, &comparison.b.run]));
    }
    sheet
}

fn gain(Gain { comparison, .. }: &Gain) -> String {
    let difference = text::difference(&comparison.difference.estimate);
    let [from, to] = [&comparison.a, &comparison.b].map(|side| text::number(side.reward.mean));
    let tasks = text::counted(comparison.paired, "held-out task");
    format!("{difference}  from {from} to {to} on {tasks}")
}
