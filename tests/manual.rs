//! The commands in the README, the manual and `--help` work as they are written.

use std::fs;
use std::path::Path;

use crate::support::{MockModel, Project, Reply};

/// The contents of each fenced block in `language`.
fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

fn commands(block: &str) -> Vec<String> {
    let joined = block.replace("\\\n", " ");
    joined.lines().filter_map(|line| line.strip_prefix("rollbook ")).map(str::to_owned).collect()
}

fn page(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

#[test]
fn the_readme_takes_a_users_csv_from_eval_to_export() {
    let (readme, model) = (page("README.md"), MockModel::start(|_| Reply::text("It is Lima.")));
    let project = Project::new().env("OPENAI_API_KEY", "key").env("OPENAI_BASE_URL", model.url());
    project.write("questions.csv", blocks(&readme, "csv")[0]);
    let lines = blocks(&readme, "sh").into_iter().flat_map(commands);
    for line in lines.filter(|line| !line.starts_with("serve")) {
        project.run(line.replace("http://localhost:8000/v1", &model.url())).ok();
    }
    assert_eq!(project.value("SELECT avg(reward) FROM episodes WHERE run = 'base'"), 0.5);
    assert!(project.path("episodes.parquet").exists());
}

#[test]
fn the_pages_on_runs_config_and_replay_can_be_followed() {
    for name in ["docs/runs.md", "docs/config.md", "docs/replay.md"] {
        let (text, project) = (page(name), Project::new());
        blocks(&text, "toml").first().map(|config| project.write("eval.toml", config));
        for line in blocks(&text, "sh").into_iter().flat_map(commands) {
            project.run(line).ok();
        }
        assert_eq!(project.value("SELECT min(ok) FROM episodes"), 1, "{name}");
    }
}

#[test]
fn the_readme_links_every_page_of_the_manual() {
    let readme = page("README.md");
    let pages = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs")).unwrap();
    let names = pages.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let unlinked: Vec<_> =
        names.filter(|name| !readme.contains(&format!("(docs/{name})"))).collect();
    assert_eq!(unlinked, [] as [String; 0]);
}

#[test]
fn every_command_has_an_example_in_its_help() {
    let project = Project::new();
    for name in project.command_names() {
        project.run(format!("{name} --help")).ok().says(&format!("  rollbook {name}"));
    }
}
