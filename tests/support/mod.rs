//! A scratch project to run the program in, and a scripted model for it to call.

mod model;
mod project;
mod viewer;

pub use model::{Gate, MockModel, Reply, Request};
pub use project::{Outcome, Project, Running};
pub use viewer::Viewer;

pub const PUBLIC_VIEWS: &str =
    "SELECT name FROM sqlite_schema WHERE type = 'view' AND name NOT GLOB 'whole_*' ORDER BY name";

/// How long a test waits for an event before it fails.
pub const PATIENCE: std::time::Duration = std::time::Duration::from_secs(120);

/// Waits for something that gives no signal, such as a row that another process commits.
#[track_caller]
pub fn wait_until(what: &str, mut happened: impl FnMut() -> bool) {
    let start = std::time::Instant::now();
    while !happened() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
}

/// Random numbers that are the same on every run.
#[derive(Default)]
pub struct Dice(u64);

impl Dice {
    pub fn below(&mut self, end: usize) -> usize {
        self.0 =
            self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % end
    }
}
