//! The files in `recordings`: a line of JSON for the log, and then one for each hit.

use std::{collections::BTreeMap, fs, path::PathBuf};

use serde::{Deserialize, Serialize};
use ugc_tests::{command, recorded_hit::RecordedHit, run};

pub struct Recording {
    pub log: Log,
    pub hits: Vec<RecordedHit>,
}

/// What the live test has read from the runtime's own log.
#[derive(Deserialize, Serialize)]
pub struct Log {
    /// How many collections there are of each name.
    pub counts: BTreeMap<String, usize>,
    /// The lists of durations, by the labels under which the live test judges them.
    pub durations: BTreeMap<String, Vec<Logged>>,
}

#[derive(Deserialize, Serialize)]
pub struct Logged {
    pub nanoseconds: f64,
    /// The spans that it stands for. A runtime may log several as one.
    pub spans: Vec<SpanId>,
}

/// A span's name, and how many of that name came before it.
pub type SpanId = (String, usize);

impl Recording {
    pub fn load(live_test: &str) -> Self {
        let text = run(&mut command!("gzip", "-dc", path(live_test).with_extension("jsonl.gz")));
        let (log, hits) = text.split_once('\n').unwrap();
        let hits = hits.lines().map(|line| serde_json::from_str(line).unwrap());
        Self { log: serde_json::from_str(log).unwrap(), hits: hits.collect() }
    }

    pub fn save(&self, live_test: &str) {
        let mut lines = vec![serde_json::to_string(&self.log).unwrap()];
        lines.extend(self.hits.iter().map(|hit| serde_json::to_string(hit).unwrap()));
        fs::write(path(live_test), lines.join("\n")).unwrap();
        run(&mut command!("gzip", "--best", "--force", "--no-name", path(live_test)));
    }
}

fn path(live_test: &str) -> PathBuf {
    let name = live_test.replace("::", "-");
    format!("{}/hits/recordings/{name}.jsonl", env!("CARGO_MANIFEST_DIR")).into()
}
