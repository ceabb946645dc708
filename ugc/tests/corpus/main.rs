//! Judges ugc's verdicts on recordings of real runs, whose truth is known. This needs no privilege.
//!
//! The cases are in `tests/corpus`, and `cargo xtask update corpus` records them afresh.

mod comparisons;
mod findings;
mod memory;
mod memory_truth;
mod recording;
mod truth;

use std::process::Command;

use serde_json::Value;

use self::recording::Recording;

/// The records of type `kind` that ugc prints, with `recording` as its stdin.
fn answers<T>(kind: &str, arguments: &[&str], recording: &Recording<T>) -> Vec<Value> {
    let mut ugc = Command::new(env!("CARGO_BIN_EXE_ugc"));
    ugc.args(arguments).args(["--format", "json"]).stdin(recording.file.reopen().unwrap());
    let output = ugc.output().unwrap();
    assert!(output.status.success(), "{}: {output:?}", recording.name);
    let records = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    records.map(Result::unwrap).filter(|record| record["type"] == kind).collect()
}
