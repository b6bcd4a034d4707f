use std::io::{self, IsTerminal, Write};

use super::blocking::interruptible;
use super::output::harmless;
use super::{Context, Exit, Result, output};
use crate::store::search::{Hit, Search, Terms};
use crate::types::MessageRole;

/// Find text in messages, reasoning and tool calls, the newest first
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  rollbook search timeout --role tool
  rollbook search '\"I cannot\"' --run last --max-reward 0
  rollbook search --substring 'os.system('")]
pub struct Args {
    /// Words that a message must all have, in any case; also "a phrase" and prefix*
    #[arg(required = true, allow_negative_numbers = true)]
    text: Vec<String>,
    /// Find exactly this text, even inside a word; slower, as it reads every message
    #[arg(long)]
    substring: bool,
    /// Only in this run; can be repeated
    #[arg(long = "run", value_name = "RUN")]
    runs: Vec<String>,
    /// Only in messages of this role: system, user, assistant or tool; can be repeated
    #[arg(long = "role", value_name = "ROLE", value_parser = role)]
    roles: Vec<MessageRole>,
    /// Only in episodes with at least this reward
    #[arg(long, value_name = "REWARD", value_parser = reward, allow_negative_numbers = true)]
    min_reward: Option<f64>,
    /// Only in episodes with at most this reward
    #[arg(long, value_name = "REWARD", value_parser = reward, allow_negative_numbers = true)]
    max_reward: Option<f64>,
    /// How many messages to show
    #[arg(short = 'n', long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let Args { text, substring, runs, roles, min_reward, max_reward, limit } = args;
    let text = text.join(" ");
    let terms = if substring { Terms::substring(&text)? } else { Terms::words(&text)? };
    let store = context.store().await?;
    let runs = store.read(move |reader| runs.iter().map(|run| Ok(reader.run(run)?.id)).collect());
    let (runs, limit, json) = (runs.await?, limit as usize, context.json);
    let search = Search { terms, runs, roles, min_reward, max_reward, after: None, limit };
    interruptible(context, move |limits| {
        let found = store.search(&search, &limits.start())?;
        if json {
            output::json(&found.hits)?;
        } else {
            for hit in &found.hits {
                print(hit)?;
            }
        }
        if found.next.is_some() {
            output::note(format!("these are the newest {limit}; -n shows more"));
        } else if found.hits.is_empty() && !json {
            let advice = if substring { "" } else { "; --substring also looks inside words" };
            output::note(format!("nothing matches{advice}"));
        }
        Ok(Exit::Done)
    })
    .await
}

fn print(hit: &Hit) -> io::Result<()> {
    let reward = hit
        .reward
        .map_or("no reward".into(), |reward| format!("reward {}", (reward * 1e4).round() / 1e4));
    let part =
        if hit.part.is_content() { String::new() } else { format!(" {}", hit.part.as_str()) };
    let (run, role) = (&hit.run, hit.role.as_str());
    output::print(format!(
        "{run}  {}  {reward}  {role}{part}, message {}",
        hit.episode_id, hit.idx
    ))?;
    let is_styled = io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let piece = |(text, is_match): &(String, bool)| match harmless(text) {
        text if *is_match && is_styled => format!("\x1b[1;33m{text}\x1b[0m"),
        text => text.into_owned(),
    };
    writeln!(io::stdout(), "    {}\n", hit.snippet.pieces.iter().map(piece).collect::<String>())
}

fn role(name: &str) -> Result<MessageRole, &'static str> {
    serde_json::from_value(name.into())
        .map_err(|_| "the roles are system, user, assistant and tool")
}

fn reward(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|reward: &f64| reward.is_finite()).ok_or("it must be a number")
}
