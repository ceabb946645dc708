//! What is known of a recording of memory without asking ugc. The recorder shares this.

use serde::{Deserialize, Serialize};

/// `RUN.json`, beside the recording `RUN.jsonl.gz`.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MemoryTruth {
    /// It ran on.
    Verdict {
        /// The one finding that it must get about memory, or the all-clear.
        finding: String,
        /// By the runtime's own figure, just before the recording and just after it.
        live_bytes: [u64; 2],
        /// For a leak.
        bytes_per_second: Option<u64>,
    },
    /// It leaked steadily until it died.
    Death {
        /// The `limit` of a summary, and the `cause` of its exit.
        limit: String,
        cause: String,
        /// From the recording's start.
        seconds: f64,
    },
}
