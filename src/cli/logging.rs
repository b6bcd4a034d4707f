//! Sends the library's `tracing` events to stderr.
//!
//! rollbook's own `info!` and `warn!` events are notes, which are always shown. The rest is the log:
//! `-v` turns on its `debug!` events and `-vv` its `trace!` events, unless `RUST_LOG` is set.

use std::collections::HashSet;
use std::fmt::{Debug, Write as _};
use std::io;
use std::sync::OnceLock;

use parking_lot::Mutex;
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::filter::{FilterExt, Targets, filter_fn};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Registry, fmt, reload};

use super::output;

const OWN_TARGET: &str = "rollbook";

/// Set while the log is off and a config's `verbose` may turn it on.
static SWITCH: OnceLock<reload::Handle<Targets, Registry>> = OnceLock::new();

/// The notes that have been shown, while each is to be shown only once.
static SHOWN: Mutex<Option<HashSet<String>>> = Mutex::new(None);

/// `verbosity` is the number of `-v`s.
pub fn start(verbosity: u8) {
    let directives = std::env::var("RUST_LOG").ok().filter(|text| !text.is_empty());
    let chosen = directives.as_deref().and_then(parse);
    let is_undecided = chosen.is_none() && verbosity == 0;
    let (targets, switch) = reload::Layer::new(chosen.unwrap_or_else(|| own_events(verbosity)));
    if is_undecided {
        SWITCH.get_or_init(|| switch);
    }
    let log = fmt::layer().with_writer(|| AboveTheLivePanel);
    let log = log.with_filter(targets.and(filter_fn(|event| !is_note(event))));
    let notes = Notes.with_filter(filter_fn(is_note));
    // Fails only in a program that has a subscriber of its own, which then stays.
    let _ = tracing_subscriber::registry().with(log).with(notes).try_init();
}

/// Acts as `-v`, unless a flag or `RUST_LOG` has chosen a level.
pub fn make_verbose() {
    if let Some(switch) = SWITCH.get() {
        let _ = switch.reload(own_events(1));
    }
}

/// For work that reads the same config or data many times over, and would say the same each time.
pub async fn without_repeats<T>(work: impl Future<Output = T>) -> T {
    *SHOWN.lock() = Some(HashSet::new());
    let outcome = work.await;
    *SHOWN.lock() = None;
    outcome
}

fn own_events(verbosity: u8) -> Targets {
    let level = match verbosity {
        0 => LevelFilter::OFF,
        1 => LevelFilter::DEBUG,
        _ => LevelFilter::TRACE,
    };
    Targets::new().with_target(OWN_TARGET, level)
}

/// A level with no target is rollbook's alone. Libraries may log what they send, keys and all, so
/// each must be asked for by name.
fn parse(directives: &str) -> Option<Targets> {
    let parsed: Targets = match directives.parse() {
        Ok(parsed) => parsed,
        Err(error) => {
            // It may be set for another program, so it is no reason to stop.
            output::note(format!(
                "warning: RUST_LOG is ignored: {error}; write levels and targets, as in `debug` or \
                 `rollbook::provider=trace`"
            ));
            return None;
        }
    };
    let own = parsed.default_level().map(|level| (OWN_TARGET, level));
    Some(Targets::new().with_targets(own).with_targets(&parsed))
}

fn is_note(event: &Metadata<'_>) -> bool {
    event.target().starts_with(OWN_TARGET) && *event.level() <= Level::INFO
}

struct Notes;

impl<S: Subscriber> Layer<S> for Notes {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let label = if *event.metadata().level() == Level::INFO { "note: " } else { "warning: " };
        let mut line = label.to_owned();
        event.record(&mut |_: &Field, value: &dyn Debug| {
            let _ = write!(line, "{value:?}");
        });
        if SHOWN.lock().as_mut().is_none_or(|shown| shown.insert(line.clone())) {
            output::note(line);
        }
    }
}

/// Is given one whole line at a time.
struct AboveTheLivePanel;

impl io::Write for AboveTheLivePanel {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        output::note(String::from_utf8_lossy(line).trim_end());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
