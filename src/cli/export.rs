use std::collections::HashSet;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use serde_json::json;

use super::blocking::interruptible;
use super::sink;
use super::text::counted;
use super::{Context, Error, Exit, Result, output};
use crate::config::Invalid;
use crate::store::query::{Cancellation, Selection, Session, VIEWS, View};
use crate::store::{Reader, Run, Store, StoreError};
use crate::transfer::export::{self, FolderExport, FolderReport, Format, SampleSource, Table};
use crate::transfer::{TransferError, transcripts};
use crate::types::{Digest, EpisodeId};

/// The one view that is not SQL.
const SAMPLES: &str = "samples";

/// Write runs out as Parquet, Arrow, JSONL or CSV, or as whole transcripts
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  rollbook export last --view results -o results.parquet
  rollbook export --tag nightly -o episodes.parquet
  rollbook export a b --view traces --where 'reward = 0' -o misses.csv
  rollbook export --all -o results/
  rollbook export last --format chat --where 'reward = 1' -o train.jsonl
  rollbook export last --view samples -o samples.parquet")]
pub struct Args {
    /// Names of runs or suites, id prefixes or `last` [default: last]
    #[arg(value_name = "RUN")]
    runs: Vec<String>,
    /// Export every run
    #[arg(long, conflicts_with = "runs")]
    all: bool,
    /// Export the runs with this tag; give it again to ask for several at once
    #[arg(long, conflicts_with = "runs")]
    tag: Vec<String>,
    /// A file, in the format of its extension; a folder, for every view as Parquet; or `-`
    #[arg(short, long, value_name = "PATH", default_value = "-")]
    output: PathBuf,
    /// The view to write; `rollbook sql --schema` lists them, and `samples` has token ids [default: episodes]
    #[arg(long)]
    view: Option<String>,
    /// The format, where no extension gives it [default on stdout: jsonl]
    #[arg(long)]
    format: Option<FormatArg>,
    /// An SQL condition on the view's columns; for transcripts and samples, on those of `episodes`
    #[arg(long = "where", value_name = "CONDITION", allow_hyphen_values = true)]
    filter: Option<String>,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum FormatArg {
    Arrow,
    Parquet,
    Jsonl,
    Json,
    Csv,
    /// Whole episodes, as the traces.jsonl of verifiers
    Verifiers,
    /// Conversations for fine-tuning
    Chat,
}

/// What to write, and to which file if not to stdout.
enum Plan {
    View(Format, Option<PathBuf>),
    Transcripts(transcripts::Format, Option<PathBuf>),
    Samples(Format, Option<PathBuf>),
    Folder(PathBuf),
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let (plan, json) = (args.plan(context.json)?, context.json);
    let view =
        View::named(args.view.as_deref().filter(|&name| name != SAMPLES).unwrap_or("episodes"))?;
    let store = context.store().await?;
    interruptible(context, move |limits| {
        // Even with no run left, a folder has partitions to remove.
        let may_be_none = matches!(&plan, Plan::Folder(folder) if args.all && folder.exists());
        let runs = args.runs(&store.reader()?, may_be_none)?;
        let names: Vec<_> = runs.iter().map(|run| run.name.clone()).collect();
        let selection = Selection { view, runs: &names, filter: args.filter.as_deref() };
        let session = store.session(limits)?;
        match plan {
            Plan::View(format, file) => {
                let table = Table::of_view(&session, selection)?;
                sink::deliver(&store, table, format, file.as_deref(), json)?;
            }
            Plan::Samples(format, file) => {
                let (reader, keep) = (&store.reader()?, &chosen_episodes(&session, selection)?);
                let source = SampleSource {
                    reader,
                    runs: &runs,
                    keep,
                    cancellation: session.cancellation(),
                };
                match file {
                    Some(path) => {
                        let rows = export::write_file(&store, &path, |file| {
                            export::write_samples(&source, format, file)
                        })?;
                        sink::report(rows, "row", &path, json)?;
                    }
                    None => {
                        export::write_samples(&source, sink::piped(format)?, sink::stdout())?;
                    }
                }
            }
            Plan::Folder(folder) => {
                let views = if args.view.is_some() { std::slice::from_ref(view) } else { &VIEWS };
                let (store, session, runs) = (&store, &session, &runs[..]);
                let (filter, is_of_all) = (selection.filter, args.all && args.tag.is_empty());
                let export = FolderExport { store, session, views, runs, filter, is_of_all };
                report_folder(views, &export.write(&folder)?, runs.len(), &folder, json)?;
            }
            Plan::Transcripts(format, file) => {
                let write = |sink: &mut dyn Write| {
                    write_transcripts(&store, &session, selection, format, sink)
                };
                match file {
                    Some(path) => {
                        let lines = export::write_file(&store, &path, |file| write(file))?;
                        sink::report(lines, "line", &path, json)?;
                    }
                    None => {
                        write(&mut sink::stdout())?;
                    }
                }
            }
        }
        Ok(Exit::Done)
    })
    .await
}

impl From<TransferError> for Error {
    fn from(error: TransferError) -> Self {
        match error {
            TransferError::Invalid(error) => error.into(),
            TransferError::Store(error) => error.into(),
            TransferError::Io(error) => error.into(),
            TransferError::WithContext { context, cause } => Self::from(*cause).context(context),
            other => Self::failed(other),
        }
    }
}

impl Args {
    fn plan(&self, json: bool) -> Result<Plan, Invalid> {
        let path = Some(self.output.clone()).filter(|path| path.as_os_str() != "-");
        if json && path.is_none() && !matches!(self.format, None | Some(FormatArg::Json)) {
            return Err(sink::two_formats());
        }
        let transcripts = |format, name| {
            if self.view.is_some() {
                return Err(Invalid::new("this format holds whole episodes; drop --view"));
            }
            let file =
                |path: &PathBuf| if is_folder(path) { path.join(name) } else { path.clone() };
            Ok(Plan::Transcripts(format, path.as_ref().map(file)))
        };
        let format = match self.format {
            Some(FormatArg::Verifiers) => {
                return transcripts(transcripts::Format::Verifiers, "traces.jsonl");
            }
            Some(FormatArg::Chat) => return transcripts(transcripts::Format::Chat, "chat.jsonl"),
            Some(FormatArg::Arrow) => Some(Format::Arrow),
            Some(FormatArg::Parquet) => Some(Format::Parquet),
            Some(FormatArg::Jsonl) => Some(Format::Jsonl),
            Some(FormatArg::Json) => Some(Format::Json),
            Some(FormatArg::Csv) => Some(Format::Csv),
            None => None,
        };
        let is_samples = self.view.as_deref() == Some(SAMPLES);
        let rows = if is_samples { Plan::Samples } else { Plan::View };
        match path {
            None => {
                let usual = if json { Format::Json } else { Format::Jsonl };
                Ok(rows(format.unwrap_or(usual), None))
            }
            Some(path) if is_folder(&path) && matches!(format, None | Some(Format::Parquet)) => {
                if is_samples {
                    return Ok(rows(Format::Parquet, Some(path.join("samples.parquet"))));
                }
                if self.filter.is_some() && self.view.is_none() {
                    return Err(Invalid::new("--where is about one view's columns; add --view"));
                }
                Ok(Plan::Folder(path))
            }
            Some(path) => Ok(rows(sink::format_for(&path, format)?, Some(path))),
        }
    }

    /// Each run once.
    fn runs(&self, reader: &Reader, may_be_none: bool) -> Result<Vec<Run>, StoreError> {
        if !self.tag.is_empty() {
            return reader.runs_tagged(&self.tag);
        }
        let mut runs = if self.all { reader.runs()? } else { Vec::new() };
        for reference in &self.runs {
            runs.extend(reader.runs_meant(reference)?);
        }
        if runs.is_empty() && !may_be_none {
            runs.push(reader.run("last")?);
        }
        runs.sort_by_key(|run| run.id);
        runs.dedup_by_key(|run| run.id);
        Ok(runs)
    }
}

fn is_folder(path: &Path) -> bool {
    let ends_in_slash = path.as_os_str().as_encoded_bytes().ends_with(b"/");
    ends_in_slash || path.metadata().map_or(path.extension().is_none(), |found| found.is_dir())
}

fn report_folder(
    views: &[View],
    FolderReport { rows: counts, removed, foreign }: &FolderReport,
    runs: usize,
    folder: &Path,
    json: bool,
) -> std::io::Result<()> {
    let rows: u64 = counts.iter().sum();
    if json {
        let views = views.iter().zip(counts).map(|(view, &rows)| (view.name, rows));
        let views = serde_json::Value::from_iter(views);
        let path = folder.to_string_lossy();
        let report = json!({"path": path, "rows": rows, "views": views, "removed": removed});
        return output::json(&report);
    }
    let [views, runs] =
        [(views.len(), "view"), (runs, "run")].map(|(n, noun)| counted(n as u64, noun));
    output::note(format!("wrote {views} of {runs} to {}", folder.display()));
    for partition in removed {
        output::note(format!("removed {partition}, whose run was renamed or removed"));
    }
    for partition in foreign {
        output::note(format!("left {partition}, whose run may be another database's"));
    }
    Ok(())
}

fn write_transcripts(
    store: &Store,
    session: &Session,
    selection: Selection<'_>,
    format: transcripts::Format,
    sink: &mut dyn Write,
) -> Result<u64, TransferError> {
    let reader = store.reader()?;
    let runs: Result<Vec<_>, _> = selection.runs.iter().map(|name| reader.run(name)).collect();
    let mut sink = BufWriter::new(Cancellable { sink, cancellation: session.cancellation() });
    let mut lines = 0;
    for run in runs? {
        let runs = std::slice::from_ref(&run.name);
        let keep = chosen_episodes(session, Selection { runs, ..selection })?;
        lines += transcripts::write(&reader, &run, format, &keep, &mut sink)?;
    }
    sink.flush()?;
    Ok(lines)
}

/// Whether `selection`, which is of `episodes`, has an episode.
fn chosen_episodes(
    session: &Session,
    selection: Selection<'_>,
) -> Result<impl Fn(&EpisodeId) -> bool + use<>, StoreError> {
    let (mut chosen, is_filtered) = (HashSet::new(), selection.filter.is_some());
    if is_filtered {
        session.select(selection, |name| name == "episode_id")?.for_each(|row| {
            chosen.extend(row.cells().map(|id| Digest::of(export::cell_text(id).as_bytes())));
            Ok::<_, StoreError>(())
        })?;
    }
    Ok(move |id: &EpisodeId| !is_filtered || chosen.contains(&Digest::of(id.as_str().as_bytes())))
}

/// A sink that fails once the export has been cancelled.
struct Cancellable<'a> {
    sink: &'a mut dyn Write,
    cancellation: &'a Cancellation,
}

impl Write for Cancellable<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.cancellation.check().map_err(std::io::Error::other)?;
        self.sink.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.sink.flush()
    }
}
