//! `--replay` and `--compare` need no privilege, so these run with plain `cargo test`.

mod changes;
mod choice;
mod clock;
mod columns;
mod compare;
mod defaults;
mod findings;
mod history;
mod leaks;
mod memory;
mod reading;
mod recording;
mod releases;
mod requests;
mod settings;
mod stacks;
mod times;

use std::{io::Write, process::Command};

use serde_json::Value;
use tempfile::NamedTempFile;

/// Saved by the first release with `--format json --why --concurrent -s`. It must replay for good.
const SCHEMA_1: &str = include_str!("../recordings/schema-1.jsonl");
/// Saved by the second release with `--format json --why --concurrent --all-stops --stack -s`, from
/// two JVMs, Node, and two Pythons whose pauses lasted for seconds.
const SECOND_RELEASE: &str = include_str!("../recordings/2df64aa.jsonl");

struct Outcome {
    status: i32,
    stdout: String,
    stderr: String,
}

impl Outcome {
    #[track_caller]
    fn assert_refused(&self, words: &str) {
        assert!(self.status == 1 && self.stderr.contains(words), "{}", self.stderr);
    }

    /// The text as one line, however it was wrapped and aligned.
    fn words(&self) -> String {
        Vec::from_iter(self.stdout.split_whitespace()).join(" ")
    }

    #[track_caller]
    fn of_type(&self, kind: &str) -> Vec<Value> {
        assert_eq!(self.status, 0, "{}", self.stderr);
        records(&self.stdout).into_iter().filter(|record| record["type"] == kind).collect()
    }
}

fn saved(contents: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(contents.as_ref()).unwrap();
    file
}

fn command(options: &str) -> Command {
    let mut ugc = Command::new(env!("CARGO_BIN_EXE_ugc"));
    ugc.args(options.split_whitespace());
    ugc
}

fn ugc(options: &str, stdin: impl AsRef<[u8]>) -> Outcome {
    run(&mut command(options), stdin)
}

fn run(ugc: &mut Command, stdin: impl AsRef<[u8]>) -> Outcome {
    let output = ugc.stdin(saved(stdin).reopen().unwrap()).output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Outcome { status: output.status.code().unwrap(), stdout, stderr }
}

fn replay(options: &str, recording: impl AsRef<[u8]>) -> Outcome {
    ugc(&format!("--replay - {options}"), recording)
}

fn records(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
