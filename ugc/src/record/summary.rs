//! The `summary` record, and its parts.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use serde_with::skip_serializing_none;

use super::{
    config::{Config, Setting},
    memory::Limit,
    values::Bottleneck,
};

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    /// `None` in the summary of a service.
    pub pid: Option<u32>,
    pub comm: Arc<str>,
    pub language: Arc<str>,
    pub service: Arc<str>,
    pub pod_namespace: Option<Arc<str>>,
    /// For a service: the number of its processes, and the sum of the times that each was traced.
    pub processes: Option<u64>,
    pub traced_ns: Option<u64>,
    pub start_ns: u64,
    pub elapsed_ns: u64,
    /// With `-T`, the date and time of its start and of its end.
    pub time: Option<Timestamp>,
    pub end_time: Option<Timestamp>,
    pub cpu_ns: Option<u64>,
    pub init_cpu_ns: Option<u64>,
    pub gc_ns: u64,
    pub gc_cpu_ns: Option<u64>,
    pub gc_fraction: Option<f64>,
    pub gc_cpu_fraction: Option<f64>,
    /// All of the collector's CPU time, in pauses and beside the program, and its share of the
    /// process's.
    pub collector_cpu_ns: Option<u64>,
    pub collector_cpu_fraction: Option<f64>,
    /// The time in pauses, and in stalls of the whole process.
    pub stopped_ns: u64,
    pub stopped_fraction: Option<f64>,
    /// The sum of the stalls of single threads, and of Go's mark assists.
    pub thread_stalled_ns: u64,
    /// If the process is in a pause when the summary ends, how long that has lasted.
    pub current_pause_ns: Option<u64>,
    /// The hits that were lost during this summary's time, from any process.
    pub lost_hits: u64,
    /// The processes of any service that were left out of the sample during this summary's time.
    pub untraced_processes: u64,

    pub allocated_bytes: Option<u64>,
    pub collected_bytes: Option<u64>,
    pub promoted_bytes: Option<u64>,
    pub copied_bytes: Option<u64>,
    pub max_heap_bytes: Option<u64>,
    pub max_live_bytes: Option<u64>,
    pub max_slop_bytes: Option<u64>,
    pub peak_total_bytes: Option<u64>,
    pub allocated_bytes_per_second: Option<u64>,

    /// These six, and `memory`, cover all the time since the attach.
    pub live_first_bytes: Option<u64>,
    pub live_last_bytes: Option<u64>,
    pub live_bytes_per_second: Option<i64>,
    pub rss_first_bytes: Option<u64>,
    pub rss_bytes: Option<u64>,
    pub rss_bytes_per_second: Option<i64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub memory: Vec<MemorySummary>,
    /// The limit that it will reach first.
    pub limit: Option<Limit>,
    pub limit_bytes: Option<u64>,
    /// For a leak: the least time until then, and that with the most.
    pub seconds_to_limit: Option<u64>,
    pub seconds_to_limit_range: Option<[u64; 2]>,

    /// The latest. A service has that of the process that paused most.
    #[serde(flatten)]
    pub config: Config,

    pub findings: Vec<Finding>,
    /// The pauses of all kinds together.
    pub all_pauses: Option<KindSummary>,
    pub kinds: Vec<KindSummary>,
    /// Here `pause` says whether the whole process stood still.
    pub stalls: Vec<KindSummary>,
    /// The costliest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reasons: Vec<ReasonSummary>,
    pub transitions: Vec<Transition>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pools: Vec<PoolSummary>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub bottlenecks: Vec<BottleneckSummary>,
    /// The lines at which the most time was lost, worst first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub triggers: Vec<TriggerSummary>,
    pub histogram: Option<Vec<Bucket>>,
}

/// A verdict in plain sentences, with its evidence.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize)]
pub struct Finding {
    pub name: &'static str,
    /// Whether it says that something is wrong with the program.
    pub alarm: bool,
    pub text: String,
    /// The time that its remedy could give back. Findings are ranked by it.
    pub cost_ns: Option<u64>,
    pub advice: Option<Advice>,
    /// The command to run next.
    pub next_step: Option<String>,
    /// Whether it comes before all that only cost time.
    #[serde(skip)]
    pub leads: bool,
    /// How many bytes at the end of `text` tell the cure for the collector's work.
    #[serde(skip)]
    pub cure_length: usize,
}

/// One change to make, and where a model holds, what it will do. Each ratio is of the figure after
/// the change to today's, for the same work.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize)]
pub struct Advice {
    /// What to type: flags, or `NAME=VALUE` for the environment, between spaces; or a line of code.
    pub setting: String,
    pub collections_ratio: Option<f64>,
    /// The lowest and the highest such ratio, where the model is rough.
    pub collections_range: Option<[f64; 2]>,
    /// The same for the collector's time.
    pub time_range: Option<[f64; 2]>,
    pub extra_bytes: Option<u64>,
    /// The [`Config::values`] that a process has once the advice is followed.
    #[serde(skip)]
    pub expects: Vec<(String, Setting)>,
}

impl Summary {
    pub fn has_alarm(&self) -> bool {
        self.findings.iter().any(|finding| finding.alarm)
    }

    /// The time that its fractions are relative to. For a service, that is summed over its
    /// processes.
    pub fn whole_ns(&self) -> u64 {
        self.traced_ns.unwrap_or(self.elapsed_ns)
    }

    /// The time that its rates are relative to. A history may have gaps in the time elapsed.
    pub fn observed_ns(&self) -> u64 {
        self.whole_ns().min(self.elapsed_ns)
    }

    /// The longest pause or stall of the whole process, even if it has not ended.
    pub fn longest_stop_ns(&self) -> Option<u64> {
        let stops = self.kinds.iter().chain(&self.stalls).filter(|kind| kind.pause);
        stops.map(|kind| kind.max_ns).chain(self.current_pause_ns).max()
    }

    /// Whether it has run out of memory.
    pub fn has_leading_finding(&self) -> bool {
        self.findings.iter().any(|finding| finding.leads)
    }

    /// The cost of its worst finding.
    pub fn cost_ns(&self) -> Option<u64> {
        self.findings.iter().filter_map(|finding| finding.cost_ns).max()
    }

    /// The time that one process lost on average.
    pub fn lost_ns(&self) -> u64 {
        let lost = u128::from(self.stopped_ns.saturating_add(self.thread_stalled_ns));
        let scaled = lost * u128::from(self.elapsed_ns) / u128::from(self.whole_ns().max(1));
        scaled.min(lost) as u64
    }
}

/// One part of a process's memory.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize)]
pub struct MemorySummary {
    pub name: &'static str,
    pub first_bytes: u64,
    pub last_bytes: u64,
    pub bytes_per_second: Option<i64>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize)]
pub struct KindSummary {
    pub name: String,
    pub pause: bool,
    pub count: u64,
    pub total_ns: u64,
    pub min_ns: u64,
    pub mean_ns: u64,
    pub median_ns: u64,
    pub p99_ns: u64,
    pub max_ns: u64,
    pub cpu_ns: Option<u64>,
}

/// The collections of one name that had one reason.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize)]
pub struct ReasonSummary {
    pub reason: String,
    pub name: String,
    pub pause: bool,
    pub count: u64,
    pub total_ns: u64,
    /// For pauses, their share of the time in all pauses.
    pub gc_share: Option<f64>,
    pub meaning: Option<&'static str>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Transition {
    pub from: String,
    pub to: String,
    pub count: u64,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize)]
pub struct PoolSummary {
    pub name: String,
    pub peak_used_bytes: u64,
    pub last_used_bytes: u64,
    pub committed_bytes: Option<u64>,
    pub max_bytes: Option<u64>,
    /// The bytes in use after the last collection, divided by the maximum size, or by the committed
    /// size if the pool has no maximum.
    pub utilisation: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct BottleneckSummary {
    pub name: Bottleneck,
    pub count: u64,
    pub total_ns: u64,
}

/// The pauses that one line caused, or the stalls of single threads in which it waited.
#[derive(Clone, Debug, Serialize)]
pub struct TriggerSummary {
    pub at: String,
    pub explicit: bool,
    /// False for stalls.
    pub pause: bool,
    pub count: u64,
    pub total_ns: u64,
    pub max_ns: u64,
}

/// The pauses of at least `from_ns` and less than `to_ns`.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Bucket {
    pub from_ns: u64,
    pub to_ns: u64,
    pub count: u64,
}
