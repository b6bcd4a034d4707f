//! What `suite --dry-run` prints.

use std::io;

use serde_json::json;

use crate::cli::text::{self, row};
use crate::cli::{Context, eval, output};
use crate::engine::SuiteEstimate;

pub fn print(context: &Context, suite: &str, estimate: &SuiteEstimate) -> io::Result<()> {
    let SuiteEstimate { cells, estimate } = estimate;
    if context.json {
        let whole = json!({"dry_run": true, "suite": suite, "cells": cells, "estimate": estimate});
        return output::json(&whole);
    }
    let rows = cells.iter().map(|cell| {
        row![
            text::name(&cell.taskset),
            text::name(&cell.model),
            text::count(cell.planned),
            text::count(cell.pending),
            text::count(cell.estimate.calls),
            cell.estimate.cost.map_or("unknown".to_owned(), text::dollars),
        ]
    });
    let head = row!["taskset", "model", "episodes", "to run", "calls", "cost"];
    output::print(text::table("<<>>>>", [head].into_iter().chain(rows)))?;
    eval::print_estimate(estimate)
}
