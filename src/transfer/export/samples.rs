//! Writes the `samples` view. It is not an SQL view: its rows are unpacked from the calls' tokens.

use std::io::Write;
use std::sync::Arc;

use arrow_array::builder::{BooleanBuilder, ListBuilder};
use arrow_array::types::{Float32Type, Int64Type};
use arrow_array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, ListArray, RecordBatch, RecordBatchWriter,
    StringArray,
};
use arrow_ipc::writer::{FileWriter, StreamWriter};
use arrow_schema::ArrowError;
use parquet::arrow::ArrowWriter;

use super::Format;
use super::arrow::parquet_properties;
use super::output::{Output, buffered};
use super::text::write_value;
use crate::config::Invalid;
use crate::store::query::Cancellation;
use crate::store::{Reader, Run};
use crate::transfer::error::Result;
use crate::transfer::samples::{self, Sample};
use crate::types::EpisodeId;

/// A batch of Arrow is closed once it holds this many tokens.
const BATCH_TOKENS: usize = 1 << 18;

pub struct SampleSource<'a> {
    pub reader: &'a Reader,
    pub runs: &'a [Run],
    /// Which episodes to write. The others still count towards advantages.
    pub keep: &'a dyn Fn(&EpisodeId) -> bool,
    pub cancellation: &'a Cancellation,
}

/// Returns how many rows it wrote. One task's episodes are in memory at a time.
pub fn write_samples(
    source: &SampleSource<'_>,
    format: Format,
    mut sink: impl Write + Send,
) -> Result<u64> {
    buffered(&mut sink, |output| source.write(format, output))
}

impl SampleSource<'_> {
    fn write(&self, format: Format, sink: &mut Output<'_>) -> Result<u64> {
        let schema = batch(&[])?.schema();
        match format {
            Format::Arrow => self.write_batches(FileWriter::try_new(sink, &schema)?),
            Format::ArrowStream => self.write_batches(StreamWriter::try_new(sink, &schema)?),
            Format::Parquet => {
                self.write_batches(ArrowWriter::try_new(sink, schema, Some(parquet_properties()))?)
            }
            Format::Jsonl => self.for_each(|sample| {
                write_value(sample, sink)?;
                Ok(sink.write_all(b"\n")?)
            }),
            Format::Json => {
                let mut lead = "[\n  ";
                let rows = self.for_each(|sample| {
                    sink.write_all(std::mem::replace(&mut lead, ",\n  ").as_bytes())?;
                    Ok(write_value(sample, sink)?)
                })?;
                sink.write_all(if rows == 0 { b"[]\n" } else { b"\n]\n" })?;
                Ok(rows)
            }
            Format::Csv => {
                let problem =
                    "samples hold lists, which CSV cannot; use .parquet, .arrow or .jsonl";
                Err(Invalid::new(problem).into())
            }
        }
    }

    fn write_batches(&self, mut writer: impl RecordBatchWriter) -> Result<u64> {
        let (mut waiting, mut tokens) = (Vec::new(), 0);
        let rows = self.for_each(|sample| {
            tokens += sample.sequence.token_ids.len();
            waiting.push(sample);
            if tokens >= BATCH_TOKENS {
                tokens = 0;
                writer.write(&batch(&std::mem::take(&mut waiting))?)?;
            }
            Ok(())
        })?;
        writer.write(&batch(&waiting)?)?;
        writer.close()?;
        Ok(rows)
    }

    fn for_each(&self, mut take: impl FnMut(Sample) -> Result<()>) -> Result<u64> {
        let mut rows = 0;
        for run in self.runs {
            let (mut has_tokens, mut without_tokens) = (false, 0);
            for results in self.reader.task_results(run, 1.0)? {
                self.cancellation.check()?;
                let episodes = self.reader.episodes_of_task(run, results.task)?;
                let found = samples::of_task(self.reader, run, &episodes)?;
                has_tokens |= !found.samples.is_empty();
                without_tokens += found.without_tokens;
                for sample in found.samples.into_iter().filter(|it| (self.keep)(&it.episode_id)) {
                    take(sample)?;
                    rows += 1;
                }
            }
            let name = &run.name;
            if without_tokens > 0 && !has_tokens {
                return Err(Invalid::new(format!(
                    "run `{name}` has no token ids; run it with --client.tokens, or export its \
                     text with --format chat"
                ))
                .into());
            } else if without_tokens > 0 {
                tracing::warn!(
                    "run `{name}`: {without_tokens} trainable traces have no token ids, and are left \
                     out; a role at another endpoint needs its own `client.tokens`"
                );
            }
        }
        Ok(rows)
    }
}

fn batch(samples: &[Sample]) -> Result<RecordBatch, ArrowError> {
    let all = || samples.iter();
    let text = |of: fn(&Sample) -> &str| Arc::new(StringArray::from_iter_values(all().map(of)));
    let whole = |of: fn(&Sample) -> Option<u32>| {
        Arc::new(Int64Array::from_iter(all().map(|sample| of(sample).map(i64::from))))
    };
    let real = |of: fn(&Sample) -> Option<f64>| Arc::new(Float64Array::from_iter(all().map(of)));
    let ids = all().map(|it| Some(it.sequence.token_ids.iter().map(|&id| Some(i64::from(id)))));
    let logprobs = all().map(|it| Some(it.sequence.logprobs.iter().copied().map(Some)));
    let mut mask = ListBuilder::new(BooleanBuilder::new());
    mask.extend(all().map(|it| Some(it.sequence.mask.iter().copied().map(Some))));
    let columns: [(&str, ArrayRef); 15] = [
        ("run", text(|sample| &sample.run)),
        ("step", whole(|sample| sample.step)),
        ("task_key", text(|sample| &sample.task_key)),
        ("rollout", whole(|sample| Some(sample.rollout))),
        ("episode_id", text(|sample| sample.episode_id.as_str())),
        ("trace_id", text(|sample| sample.trace_id.as_str())),
        ("agent", text(|sample| &sample.agent)),
        ("branch", whole(|sample| Some(sample.branch))),
        ("reward", real(|sample| sample.reward)),
        ("advantage", real(|sample| sample.advantage)),
        ("group_size", whole(|sample| Some(sample.group_size))),
        ("truncated", Arc::new(BooleanArray::from_iter(all().map(|it| Some(it.truncated))))),
        ("token_ids", Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(ids))),
        ("mask", Arc::new(mask.finish())),
        ("logprobs", Arc::new(ListArray::from_iter_primitive::<Float32Type, _, _>(logprobs))),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true)))
}
