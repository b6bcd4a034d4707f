//! Lets a command take any config key as a flag, beside the flags that clap knows.

use std::ffi::OsString;

use clap::{Arg, Command};

use super::logging;
use crate::config::{self, Config, Invalid, Layer};

/// The id of the argument that gathers config keys.
const KEYS: &str = "keys";

#[derive(Debug, Default, clap::Args)]
pub struct ConfigArgs {
    /// The model, such as openai/gpt-6-luna or sim/demo; with --base-url, as that server names it
    #[arg(short, long)]
    model: Option<String>,
    #[command(flatten)]
    others: KeyArgs,
}

/// All of [`ConfigArgs`] but the model.
#[derive(Debug, Default, clap::Args)]
pub struct KeyArgs {
    /// The model server, such as http://localhost:8000/v1
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// How many tasks to take [default: all]
    #[arg(short = 'n', value_name = "TASKS")]
    num_tasks: Option<String>,
    /// Episodes for each task [default: 1]
    #[arg(short = 'r', value_name = "ROLLOUTS")]
    num_rollouts: Option<String>,
    /// Episodes at once [default: 128]
    #[arg(short = 'c', value_name = "CONCURRENT")]
    max_concurrent: Option<String>,
    /// Shuffle the tasks first, with a fixed seed
    #[arg(short)]
    shuffle: bool,
    #[arg(short, hide = true)]
    output_dir: Option<String>,
    /// Config files as `@ FILE`, and any config key as `--dotted.key VALUE`; no `--` is needed
    #[arg(id = KEYS, last = true, value_name = "CONFIG")]
    keys: Vec<String>,
}

impl ConfigArgs {
    pub fn layers(&self, more: &[(&str, Option<&str>)]) -> Result<Vec<Layer>, Invalid> {
        self.others.layers(&[&[("model", self.model.as_deref())], more].concat())
    }
}

impl KeyArgs {
    /// The user's own layers, the lowest first. `more` are keys that the command has flags for.
    pub fn layers(&self, more: &[(&str, Option<&str>)]) -> Result<Vec<Layer>, Invalid> {
        let common = [
            ("client.base_url", self.base_url.as_deref()),
            ("select.limit", self.num_tasks.as_deref()),
            ("num_rollouts", self.num_rollouts.as_deref()),
            ("max_concurrent", self.max_concurrent.as_deref()),
            ("select.shuffle", self.shuffle.then_some("true")),
            ("output_dir", self.output_dir.as_deref()),
        ];
        let flags = common.iter().chain(more);
        let flags = flags.filter_map(|(key, value)| Some(format!("--{key}={}", (*value)?)));
        parse_keys(&self.keys.iter().cloned().chain(flags).collect::<Vec<_>>())
    }
}

/// Turns config files and keys into layers, and the log on if they set `verbose`. It is read here,
/// and not from a run's stored config, so that it holds for one command, as `-v` does.
pub fn parse_keys(words: &[String]) -> Result<Vec<Layer>, Invalid> {
    let layers = config::parse_arguments(words)?;
    if Config::new(layers.clone()).root().get_or("verbose", false)? {
        logging::make_verbose();
    }
    Ok(layers)
}

/// Moves config files and unknown flags, with their values, behind a `--`.
pub fn separate(mut cli: Command, words: impl Iterator<Item = OsString>) -> Vec<OsString> {
    cli.build();
    let mut words = words.peekable();
    let mut own: Vec<_> = words.next().into_iter().collect();
    let (mut command, mut keys) = (&cli, Vec::new());
    let mut follows_key = false;
    while let Some(word) = words.next() {
        let text = word.to_string_lossy().into_owned();
        let takes_keys = command.get_arguments().any(|arg| arg.get_id() == KEYS);
        if text == "--" && takes_keys {
            keys.extend(words.by_ref());
        } else if let Some((flag, has_value)) = known_flag(command, &text)
            && !(takes_keys && is_verbose_with_value(&text, words.peek()))
        {
            own.push(word);
            if flag.get_action().takes_values() && !has_value {
                own.extend(words.next());
            }
            follows_key = false;
        } else if takes_keys && (follows_key || text.starts_with(['-', '@'])) {
            let is_file = text.starts_with('@');
            follows_key = !(is_file || text.starts_with('-') && text.contains('='));
            keys.push(word);
            if text == "@" {
                keys.extend(words.next());
            }
        } else {
            command = command.find_subcommand(&text).unwrap_or(command);
            own.push(word);
        }
    }
    if !keys.is_empty() {
        own.push("--".into());
    }
    own.into_iter().chain(keys).collect()
}

/// verifiers' `--verbose true` sets the config key, where a bare `--verbose` is `-v`.
fn is_verbose_with_value(word: &str, next: Option<&OsString>) -> bool {
    let is_boolean =
        |next: &OsString| ["true", "false"].iter().any(|it| next.eq_ignore_ascii_case(it));
    word.starts_with("--verbose=") || (word == "--verbose" && next.is_some_and(is_boolean))
}

/// The flag that `word` names, and whether its value is joined to it.
fn known_flag<'c>(command: &'c Command, word: &str) -> Option<(&'c Arg, bool)> {
    let mut flags = command.get_arguments();
    if let Some(long) = word.strip_prefix("--") {
        let name = long.split('=').next()?;
        return Some((flags.find(|flag| flag.get_long() == Some(name))?, name != long));
    }
    let mut letters = word.strip_prefix('-')?.chars();
    let letter = letters.next()?;
    Some((flags.find(|flag| flag.get_short() == Some(letter))?, letters.next().is_some()))
}
