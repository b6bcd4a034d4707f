//! The examples that are built into the binary.

use std::path::{Path, PathBuf};

use super::cache;
use crate::config::{Invalid, Layer};
use crate::types::Digest;

/// Embeds `examples/NAME/taskset.toml` and the files named after it.
macro_rules! example {
    ($name:literal $(, $file:literal)*) => {
        Example {
            name: $name,
            taskset: include_str!(concat!("../../examples/", $name, "/taskset.toml")),
            files: &[$(($file, include_bytes!(concat!("../../examples/", $name, "/", $file)))),*],
        }
    };
}

#[rustfmt::skip]
pub const EXAMPLES: &[Example] = &[
    example!("alphabet-sort", "env.py"),
    example!("arithmetic"),
    example!("code-golf", "env.py"),
    example!("color-codeword", "env.py"),
    example!("duet", "env.py"),
    example!("functions", "tasks.jsonl"),
    example!("glossary", "hooks.py", "glossary.json", "tasks.jsonl"),
    example!("proposer-solver", "env.py"),
    example!("remote-mcp", "tasks.jsonl"),
    example!("reverse-text", "hooks.py"),
    example!("scratchpad", "hooks.py"),
    example!("wiki-search", "server.py", "pages.json", "tasks.jsonl"),
    example!("wordle", "env.py"),
];

pub struct Example {
    pub name: &'static str,
    taskset: &'static str,
    files: &'static [(&'static str, &'static [u8])],
}

impl Example {
    pub fn layer(&self) -> Result<Layer, Invalid> {
        if self.files.is_empty() {
            return Layer::taskset_text(&format!("{} (built in)", self.name), self.taskset);
        }
        Layer::taskset(&self.unpack(&cache::folder()?)?.join("taskset.toml"))
    }

    /// The folder is named by its contents, so a run keeps its hooks across an upgrade.
    fn unpack(&self, cache: &Path) -> Result<PathBuf, Invalid> {
        let files = [self.files, &[("taskset.toml", self.taskset.as_bytes())]].concat();
        let digest =
            Digest::of_fields(files.iter().flat_map(|(name, bytes)| [name.as_bytes(), bytes]));
        let folder = cache.join("examples").join(digest.to_string()).join(self.name);
        for (name, bytes) in files {
            let path = folder.join(name);
            if !std::fs::read(&path).is_ok_and(|found| found == bytes) {
                cache::write(&path, bytes)?;
            }
        }
        Ok(folder)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unpacking_restores_a_changed_file_and_keeps_versions_apart() {
        let cache = tempfile::tempdir().unwrap();
        let old = Example { name: "x", taskset: "", files: &[("lib/hooks.py", b"old")] };
        let new = Example { files: &[("lib/hooks.py", b"new")], ..old };
        let hooks = old.unpack(cache.path()).unwrap().join("lib/hooks.py");
        std::fs::write(&hooks, "edited").unwrap();
        assert_ne!(old.unpack(cache.path()).unwrap(), new.unpack(cache.path()).unwrap());
        assert_eq!(std::fs::read(hooks).unwrap(), b"old");
    }
}
