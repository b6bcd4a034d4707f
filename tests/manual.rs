//! The commands in the README, the manual and `--help` work as they are written.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::{MockModel, Project, Reply, Running, Viewer, wait_until};

/// The contents of each fenced block in `language`.
pub fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

pub fn commands(block: &str) -> Vec<String> {
    let joined = block.replace("\\\n", " ");
    joined.lines().filter_map(|line| line.strip_prefix("rollbook ")).map(str::to_owned).collect()
}

fn page(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

#[test]
fn the_readme_takes_a_users_csv_from_eval_to_export() {
    let readme = page("README.md");
    let model = MockModel::start(|request| match request.path.as_str() {
        "/v1/responses" => {
            let output = serde_json::json!([{"content": [{"text": "It is Lima."}]}]);
            Reply::raw(axum::Json(serde_json::json!({"status": "completed", "output": output})))
        }
        _ => Reply::text("It is Lima."),
    });
    let project = Project::new().env("OPENAI_API_KEY", "key").env("OPENAI_BASE_URL", model.url());
    project.write("questions.csv", blocks(&readme, "csv")[0]);
    let lines = blocks(&readme, "sh").into_iter().flat_map(commands);
    for line in lines.filter(|line| !line.starts_with("serve")) {
        project.run(line.replace("http://localhost:8000/v1", &model.url())).ok();
    }
    // The guessed grader finds the name in the sentence. `exact`, which `base` ends with, does not.
    let means = project.rows("SELECT run, avg(reward) FROM episodes GROUP BY run ORDER BY run");
    assert_eq!(means, serde_json::json!([["base", 0.0], ["local", 0.5]]));
    assert!(project.path("episodes.parquet").exists());
}

#[test]
fn the_tutorial_can_be_followed_and_prints_what_it_shows() {
    let (tutorial, project) = (page("docs/tutorial.md"), Project::new());
    let mut printed = String::new();
    for block in tutorial.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", script) if script.contains("kill -9") => kill_part_way(&project, script),
            ("sh", "rollbook serve\n") => open_the_tutorials_links(&project, &tutorial),
            ("sh", script) => printed = run_script(&project, script),
            ("text", shown) => assert_shows(&printed, shown),
            (language, _) => panic!("this test cannot follow a block of `{language}`"),
        }
    }
    assert_eq!(project.value("SELECT count(*) FROM calls"), 400);
    assert!(fs::read(project.path("episodes.parquet")).unwrap().starts_with(b"PAR1"));
}

/// Runs a script with `rollbook` on its `PATH`, and returns its stdout and stderr as one text.
fn run_script(project: &Project, script: &str) -> String {
    let programs = Path::new(env!("CARGO_BIN_EXE_rollbook")).parent().unwrap();
    let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
    let mut bash = Command::new("bash");
    bash.args(["-ec", &format!("exec 2>&1\n{script}")]).current_dir(project.path(""));
    bash.env_clear().env("PATH", path).env("HOME", project.path(""));
    Running::start(&mut bash).wait().ok().stdout.clone()
}

/// Starts the script's background command, and kills it once it has stored a few episodes.
fn kill_part_way(project: &Project, script: &str) {
    let mut run = project.spawn(commands(script)[0].strip_suffix(" &").unwrap());
    wait_until("ten episodes are stored", || {
        assert!(!run.has_ended());
        let shown = project.run("show --json");
        shown.code == Some(0) && shown.json()["ok"].as_u64().unwrap() >= 10
    });
    run.kill();
    let stored = project.value("SELECT count(*) FROM episodes").as_u64().unwrap();
    assert!((10..200).contains(&stored), "{stored} episodes were stored before the kill");
}

/// Each link to the viewer opens a page with the first figure that the tutorial gives after it.
fn open_the_tutorials_links(project: &Project, tutorial: &str) {
    let viewer = Viewer::start(project, "");
    let link = regex::Regex::new(r"(?s)<http://127\.0\.0\.1:7411(\S+)>.*?(\d\.\d{3})").unwrap();
    let links: Vec<_> = link.captures_iter(tutorial).collect();
    assert_eq!(links.len(), 2);
    for link in links {
        let (_, [path, figure]) = link.extract();
        assert!(viewer.page(path).contains(figure), "{path} does not show {figure}");
    }
}

/// `printed` is `shown`, apart from spacing, where `...` stands for any text.
fn assert_shows(printed: &str, shown: &str) {
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let parts: Vec<_> = words(shown).split("...").map(regex::escape).collect();
    let pattern = regex::Regex::new(&format!("^{}$", parts.join(".*"))).unwrap();
    assert!(pattern.is_match(&words(printed)), "the page shows:\n{shown}\nprinted:\n{printed}");
}

#[test]
fn the_pages_on_runs_config_and_replay_can_be_followed() {
    for name in ["docs/runs.md", "docs/config.md", "docs/replay.md"] {
        let (text, project) = (page(name), Project::new());
        if let Some(config) = blocks(&text, "toml").first() {
            project.write("eval.toml", config);
        }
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
        project.run(format!("{name} --help")).ok().prints(&format!("  rollbook {name}"));
    }
}
