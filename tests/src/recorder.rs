//! While a live test is recorded for `tests/hits`, ugc and the judge append to one file.

use std::{env, fs::File, io::Write};

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The variable that names the file.
pub const FILE: &str = "UGC_TEST_RECORDING";

#[derive(Deserialize, Serialize)]
pub enum Entry {
    /// ugc has been started.
    Start,
    Hit(Value),
    /// What the judge was given.
    Durations {
        label: String,
        traced: Vec<u64>,
        logged: Vec<f64>,
    },
}

/// Does nothing unless the test is being recorded.
pub fn append(entry: &Entry) {
    if let Some(path) = env::var_os(FILE) {
        let line = serde_json::to_string(entry).unwrap() + "\n";
        let mut file = File::options().append(true).create(true).open(path).unwrap();
        file.write_all(line.as_bytes()).unwrap();
    }
}
