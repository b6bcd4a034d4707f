use clap_complete::Shell;

use super::{Exit, Result, output};

/// Print a script that completes rollbook's commands and flags in your shell
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  rollbook completions bash > ~/.local/share/bash-completion/completions/rollbook
  rollbook completions fish > ~/.config/fish/completions/rollbook.fish")]
pub struct Args {
    shell: Shell,
}

pub fn run(args: &Args, mut cli: clap::Command) -> Result<Exit> {
    // Written to stdout directly, it would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut cli, "rollbook", &mut script);
    output::print(String::from_utf8_lossy(&script).trim_end())?;
    Ok(Exit::Done)
}
