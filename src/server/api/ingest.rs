//! Stores episodes that ran elsewhere, such as by a trainer, in verifiers' format.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::request::MayWrite;
use crate::server::app::App;
use crate::server::problem::Problem;
use crate::store::{NewRun, StoreError, Writer, check_run_name};
use crate::transfer::incoming::RunOutline;
use crate::transfer::sink::EpisodeSink;
use crate::transfer::verifiers::{self, ConfigHints, DecodedLine};

#[derive(Serialize)]
pub struct Receipt {
    run: String,
    added: u64,
    /// How many the run already held.
    present: u64,
}

/// Starts the run if there is none. If one record is bad, the whole body is refused.
pub async fn add(
    _: MayWrite,
    State(app): State<Arc<App>>,
    Path(run): Path<String>,
    body: Bytes,
) -> Result<Json<Receipt>, Problem> {
    check_run_name(&run)?;
    let lines =
        tokio::task::spawn_blocking(move || decode(&body)).await.map_err(Problem::internal)??;
    let first = lines.first().ok_or_else(|| Problem::invalid("the body holds no episode"))?;
    let (outline, sent) = (outline(&run, first), lines.len() as u64);
    let added = app.write(move |writer| async move {
        store(writer, outline, lines).await.map_err(|error| match error {
            StoreError::Invalid(refusal) => Problem::new(StatusCode::CONFLICT, refusal),
            other => other.into(),
        })
    });
    let added = added.await?;
    Ok(Json(Receipt { run, added, present: sent - added }))
}

async fn store(
    writer: Writer,
    outline: RunOutline,
    lines: Vec<DecodedLine>,
) -> Result<u64, StoreError> {
    let name = outline.run.name.clone();
    let mut sink = match writer.store().read(move |reader| reader.run_named(&name)).await? {
        Some(run) => EpisodeSink::reopen(&writer, &run, &outline).await?,
        None => EpisodeSink::create(&writer, &outline).await?,
    };
    sink.add(lines.into_iter().map(|line| line.entry).collect()).await
}

fn decode(body: &[u8]) -> Result<Vec<DecodedLine>, Problem> {
    let hints = ConfigHints::default();
    let decoded = (1..).zip(records(body)).map(|(number, record)| {
        verifiers::decode(record, number, &hints).map_err(|error| {
            Problem::invalid(format!("record {number}: {error}; nothing was stored"))
        })
    });
    decoded.collect()
}

/// The items of an array, or a single value however it is laid out, or else the lines.
fn records(body: &[u8]) -> Vec<&[u8]> {
    if let Ok(items) = serde_json::from_slice::<Vec<&RawValue>>(body) {
        items.into_iter().map(|item| item.get().as_bytes()).collect()
    } else if serde_json::from_slice::<&RawValue>(body).is_ok() {
        vec![body]
    } else {
        let lines = body.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
        lines.filter(|line| !line.is_empty()).collect()
    }
}

fn outline(name: &str, DecodedLine { entry, run_info }: &DecodedLine) -> RunOutline {
    let run = NewRun {
        uid: None,
        name: name.to_owned(),
        taskset: run_info.taskset.clone().unwrap_or_else(|| "unknown".to_owned()),
        env: run_info.env.clone().unwrap_or_else(|| "single-agent".to_owned()),
        model: run_info.model.clone(),
        source: run_info.producer.source(),
        created_at: entry.episode.started_at,
    };
    RunOutline { run, tasks: None, rollouts: None, config: Value::Object(Default::default()) }
}
