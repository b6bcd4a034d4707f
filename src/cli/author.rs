//! Who is recorded as having given a label or a correction.

#[derive(Debug, clap::Args)]
pub struct Author {
    /// Who to record as the author [default: your user name]
    #[arg(long, env = "ROLLBOOK_AUTHOR", hide_env_values = true, value_name = "NAME")]
    author: Option<String>,
}

impl Author {
    pub fn name(&self) -> Option<String> {
        let name = self.author.clone().or_else(|| std::env::var("USER").ok());
        name.filter(|name| !name.trim().is_empty())
    }
}
