//! The figures of one service in one run.

use serde::Serialize;
use serde_with::skip_serializing_none;

use crate::{
    analysis::{
        By,
        summary::{Period, Settings},
    },
    record::{Advice, Config},
};

const SECOND: f64 = 1e9;
const GIB: f64 = (1 << 30) as f64;

#[skip_serializing_none]
#[derive(Serialize)]
pub struct Figures {
    pub service: String,
    pub processes: u64,
    pub elapsed_ns: u64,
    pub traced_ns: u64,
    pub pauses: u64,
    /// The steps of one cycle count as one collection.
    pub collections: u64,
    /// The rates and shares are those of the average process.
    pub pauses_per_second: f64,
    pub stopped_fraction: f64,
    pub thread_stalled_fraction: f64,
    pub collected_bytes_per_second: Option<u64>,
    /// The CPU time of all its processes in each second: the collector's, and the rest.
    pub collector_cpu_ns_per_second: Option<u64>,
    pub program_cpu_ns_per_second: Option<u64>,
    pub collector_cpu_fraction: Option<f64>,
    /// The costs of a unit of work: a second of the program's own CPU time, or a GiB of garbage.
    pub collector_cpu_ns_per_program_second: Option<u64>,
    pub lost_ns_per_program_second: Option<u64>,
    pub collector_cpu_ns_per_gib: Option<u64>,
    pub lost_ns_per_gib: Option<u64>,
    pub median_ns: Option<u64>,
    pub p90_ns: Option<u64>,
    pub p99_ns: Option<u64>,
    pub max_ns: Option<u64>,
    /// The worst pause to expect in a run as long as the shorter of the two.
    pub comparable_max_ns: Option<u64>,
    pub live_first_bytes: Option<u64>,
    pub live_last_bytes: Option<u64>,
    pub live_bytes_per_second: Option<i64>,
    pub rss_bytes: Option<u64>,
    pub rss_bytes_per_second: Option<i64>,
    /// Whether some collections or processes were not seen.
    pub incomplete: bool,
    /// Whether its memory grows steadily. `None` if there is too little data to tell.
    #[serde(skip)]
    pub leaks: Option<bool>,
    /// Of the part of it that matters most.
    #[serde(skip)]
    pub growth_bytes_per_second: Option<f64>,
    /// The standard error of the share of time lost, assuming that stops are independent of each
    /// other.
    #[serde(skip)]
    pub error: f64,
    #[serde(skip)]
    pub config: Config,
    /// That of its costliest alarm which has any.
    #[serde(skip)]
    pub advice: Option<Advice>,
}

impl Figures {
    pub fn of(name: &str, period: &Period, shortest_ns: u64) -> Self {
        let settings = Settings { by: By::Service, ..Settings::default() };
        let (summary, pauses) = (period.summary(settings), period.pauses());
        let traced = period.traced_ns.max(1) as f64;
        let quantile = |fraction: f64| (pauses.count > 0).then(|| pauses.quantile(fraction));
        // A longer run has a longer worst pause by chance alone. The median of the longest of n
        // pauses is the quantile 0.5^(1/n), so take that, for the n that the shorter run would
        // hold.
        let in_shortest = (pauses.count as f64 * shortest_ns as f64 / traced).max(1.0);
        let is_much_longer = traced > shortest_ns as f64 * 1.25;
        let squares = pauses.squares + period.counts.stalls.durations(|_| true).squares;
        let (collector_ns, garbage) = (summary.collector_cpu_ns, summary.collected_bytes);
        let program_ns =
            period.process_cpu_ns().zip(collector_ns).map(|(all, gc)| all.saturating_sub(gc));
        let lost_ns = Some(period.stopped_ns.saturating_add(period.thread_stalled_ns));
        let elapsed_ns = Some(summary.observed_ns());
        Self {
            collector_cpu_ns_per_second: per(collector_ns, elapsed_ns, SECOND),
            program_cpu_ns_per_second: per(program_ns, elapsed_ns, SECOND),
            collector_cpu_fraction: summary.collector_cpu_fraction,
            collector_cpu_ns_per_program_second: per(collector_ns, program_ns, SECOND),
            lost_ns_per_program_second: per(lost_ns, program_ns, SECOND),
            collector_cpu_ns_per_gib: per(collector_ns, garbage, GIB),
            lost_ns_per_gib: per(lost_ns, garbage, GIB),
            service: name.into(),
            processes: period.processes - period.traced_again.count,
            elapsed_ns: summary.observed_ns(),
            traced_ns: period.traced_ns,
            pauses: pauses.count,
            pauses_per_second: pauses.count as f64 * 1e9 / traced,
            stopped_fraction: summary.stopped_fraction.unwrap_or(0.0),
            thread_stalled_fraction: period.thread_stalled_ns as f64 / traced,
            // The bytes allocated are not compared. They lack what came before the first collection,
            // which would lower the rate of a short run.
            collected_bytes_per_second: summary
                .collected_bytes
                .map(|bytes| (bytes as f64 * 1e9 / traced) as u64),
            median_ns: quantile(0.5),
            p90_ns: quantile(0.9),
            p99_ns: quantile(0.99),
            max_ns: quantile(1.0),
            comparable_max_ns: quantile(if is_much_longer {
                0.5f64.powf(in_shortest.recip())
            } else {
                1.0
            }),
            live_first_bytes: summary.live_first_bytes,
            live_last_bytes: summary.live_last_bytes,
            live_bytes_per_second: summary.live_bytes_per_second,
            rss_bytes: summary.rss_bytes,
            rss_bytes_per_second: summary.rss_bytes_per_second,
            incomplete: period.gaps.may_hide_fault()
                || summary.lost_hits > 0
                || summary.untraced_processes > 0,
            leaks: period.memory.outlook.leaks(),
            growth_bytes_per_second: period
                .memory
                .outlook
                .foremost()
                .and_then(|it| it.bytes_per_second),
            error: squares.sqrt() / traced,
            collections: period.counts.evidence.groups.collections(),
            config: summary.config,
            advice: summary.findings.into_iter().find_map(|finding| finding.advice),
        }
    }

    pub fn lost_fraction(&self) -> f64 {
        self.stopped_fraction + self.thread_stalled_fraction
    }
}

/// How much of `amount` falls on each `unit` of `whole`.
fn per(amount: Option<u64>, whole: Option<u64>, unit: f64) -> Option<u64> {
    Some((amount? as f64 * unit / whole.filter(|&whole| whole > 0)? as f64) as u64)
}
