//! One set of cases that every runtime passes. Those that need a sandbox are behind `interop`.

mod cleanup;
mod commands;
#[cfg(feature = "interop")]
mod confinement;
mod files;
#[cfg(feature = "interop")]
mod images;
mod network;

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, process};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Command, Janitor, Runtime, Runtimes, Workspace};
use crate::config::{Config, Layer};
use crate::types::Task;

const IMAGE: &str = "localhost/rollbook-test:1";

macro_rules! cases {
    ($kind:ident: $($module:ident::$case:ident),* $(,)?) => {$(
        #[tokio::test]
        async fn $case() {
            let fixture = super::Fixture::of(stringify!($kind));
            super::$module::$case(&fixture).await;
            fixture.assert_clean().await;
        }
    )*};
}

macro_rules! every_runtime {
    ($kind:ident) => {
        cases!($kind:
            commands::a_command_gets_its_input_and_gives_its_result,
            commands::long_output_keeps_both_ends,
            commands::a_background_process_outlives_its_command,
            commands::a_timeout_or_a_drop_kills_the_whole_tree,
            commands::a_child_reads_and_writes_and_dies_when_dropped,
            files::files_are_read_and_written,
            files::folders_are_copied_as_archives,
            network::a_host_port_is_reached,
            cleanup::a_workspace_lasts_from_first_use_to_last_drop,
            cleanup::a_cancelled_start_leaves_nothing,
            cleanup::a_killed_run_is_swept_and_a_live_one_is_not,
        );
    };
}

#[cfg(feature = "interop")]
macro_rules! every_sandbox {
    ($kind:ident) => {
        every_runtime!($kind);
        cases!($kind:
            confinement::the_host_is_out_of_reach,
            confinement::only_the_command_that_exceeds_a_limit_is_killed,
            network::a_server_inside_is_private_and_lasts,
            network::the_policy_holds_from_the_end_of_setup,
        );
    };
}

mod subprocess {
    every_runtime!(subprocess);
}

#[cfg(feature = "interop")]
mod bubblewrap {
    every_sandbox!(bubblewrap);
    cases!(bubblewrap:
        confinement::the_system_is_read_only_and_disk_is_limited,
        confinement::a_python_in_a_project_folder_works_without_the_project,
    );
}

#[cfg(feature = "interop")]
mod podman {
    every_sandbox!(podman);
    cases!(podman: images::a_dockerfile_is_built_once, images::a_bad_image_says_why);
}

#[cfg(feature = "interop")]
mod docker {
    every_sandbox!(docker);
    cases!(docker: images::a_dockerfile_is_built_once, images::a_bad_image_says_why);
}

pub struct Fixture {
    role: Value,
    dir: PathBuf,
    janitor: Janitor,
    /// Absent in a second process that shares the first one's folder.
    owned: Option<TempDir>,
}

impl Fixture {
    pub fn new(role: Value) -> Self {
        let owned = TempDir::new().unwrap();
        let dir = owned.path().to_owned();
        Self { role, janitor: Janitor::in_folder(&dir), dir, owned: Some(owned) }
    }

    pub fn task(fields: Value) -> Task {
        Task {
            key: "t1".into(),
            fields: serde_json::from_value(fields).unwrap(),
            ..Task::default()
        }
    }

    pub fn runtimes(&self, keys: Value) -> Runtimes {
        let layers = [&self.role, &keys].map(|it| Layer::derived("test", json!({"runtime": it})));
        let config = Config::new(layers.into());
        let runtimes = Runtimes::from_config(&config.root().table("runtime"), &self.janitor);
        config.finish().unwrap();
        let path = format!("{}/bin:{}", self.dir.display(), std::env::var("PATH").unwrap());
        runtimes.unwrap().with_search_path(path.into())
    }

    fn of(kind: &str) -> Self {
        let is_container = matches!(kind, "podman" | "docker");
        let role = json!({"type": kind, "image": is_container.then_some(IMAGE)});
        if let Some(dir) = std::env::var_os(cleanup::VICTIM).map(PathBuf::from) {
            return Self { role, janitor: Janitor::in_folder(&dir), dir, owned: None };
        }
        let fixture = Self::new(role);
        if is_container {
            assert!(fixture.containers("up").success());
        }
        fixture
    }

    fn workspace(&self, keys: Value, fields: Value) -> Workspace {
        let (runtimes, task) = (self.runtimes(keys), Self::task(fields));
        runtimes.check(&task).unwrap();
        runtimes.workspace(&task)
    }

    fn plain(&self) -> Workspace {
        self.workspace(json!({}), json!({}))
    }

    /// The folders of the processes that have runtimes.
    fn process_dirs(&self) -> Vec<PathBuf> {
        let pattern = format!("{}/rollbook-*/*", self.dir.display());
        glob::glob(&pattern).unwrap().flatten().collect()
    }

    async fn assert_clean(&self) {
        self.janitor.finish().await;
        assert_eq!(self.process_dirs(), [] as [&Path; 0]);
        if self.has_containers() {
            assert_eq!(self.podman(&["ps", "--all", "--quiet"]), "");
        }
    }

    fn has_containers(&self) -> bool {
        self.role["image"].is_string() && self.owned.is_some()
    }

    fn podman(&self, arguments: &[&str]) -> String {
        super::host::output(process::Command::new(self.dir.join("bin/podman")).args(arguments))
            .unwrap()
    }

    fn containers(&self, verb: &str) -> process::ExitStatus {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop/containers.sh");
        process::Command::new(script).arg(verb).arg(&self.dir).status().unwrap()
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        if self.has_containers() {
            self.containers("down");
        }
    }
}

/// The stdout of a script that must succeed.
async fn sh(runtime: &dyn Runtime, script: &str) -> String {
    let output = runtime.run(Command::shell(script)).await.unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.exit.success(), "`{script}` {}: {stdout}{stderr}", output.exit);
    stdout.trim().to_owned()
}

/// A `sleep` whose processes can be told from all others on the machine.
struct Sleep(u32);

impl Sleep {
    fn new() -> Self {
        Self(fastrand::u32(1_000_000..1 << 30))
    }

    /// Starts three in the background: a plain one, an orphan in its own session, and one with no
    /// environment.
    fn three_in_background(&self) -> String {
        format!("{self} & (setsid {self} &); (env -i /bin/{self} &)")
    }

    fn count(&self) -> usize {
        let wanted = format!("sleep\0{}\0", self.0);
        let read = |entry: fs::DirEntry| fs::read(entry.path().join("cmdline")).ok();
        let lines = fs::read_dir("/proc").unwrap().flatten().filter_map(read);
        lines
            .filter(|line| line.ends_with(wanted.as_bytes()) && line.len() <= wanted.len() + 9)
            .count()
    }

    async fn until(&self, count: usize) {
        let wait = async {
            while self.count() != count {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        let reached = tokio::time::timeout(Duration::from_secs(120), wait).await;
        assert!(reached.is_ok(), "{} are running, not {count}", self.count());
    }
}

impl std::fmt::Display for Sleep {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "sleep {}", self.0)
    }
}
