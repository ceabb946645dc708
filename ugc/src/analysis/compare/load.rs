//! Whether a service had as much to do in two runs.
//!
//! ugc does not see requests. It sees the garbage that they leave, and the CPU time that the program
//! uses outside the collector.

use std::cmp::Ordering;

use super::{change::Change, figures::Figures};
use crate::analysis::units::{percent, size};

/// Garbage is counted at collections, so its rate needs this many pauses in each run.
const MIN_PAUSES: u64 = 20;
/// The factors by which the load must differ. CPU time also varies with the machine's speed.
const OF_GARBAGE: f64 = 1.25;
const OF_CPU_TIME: f64 = 1.4;

pub struct DifferentLoad {
    pub direction: Ordering,
    /// The smaller of the two factors, since a program may also make less garbage for the same work.
    pub factor: f64,
    pub text: String,
}

/// `None` if the load is alike, or unknown.
pub fn difference(runs: [&Figures; 2]) -> Option<DifferentLoad> {
    let garbage = Change::of(runs, |run| {
        let of_each = run.collected_bytes_per_second.filter(|_| run.pauses >= MIN_PAUSES)?;
        Some(of_each as f64 * run.traced_ns as f64 / run.elapsed_ns.max(1) as f64)
    });
    let cpu = Change::of(runs, |run| Some(run.program_cpu_ns_per_second? as f64 / 1e9));
    let (change, least, text) = match garbage {
        Some(it) => {
            let [from, to] = [it.from, it.to].map(|bytes| size(bytes as u64));
            (it, OF_GARBAGE, format!("its garbage went from {from} to {to} a second"))
        }
        None => {
            let [from, to] = [cpu?.from, cpu?.to].map(percent);
            (cpu?, OF_CPU_TIME, format!("the program's own work went from {from} to {to} of a CPU"))
        }
    };
    let factor = change.factor().min(cpu.map_or(f64::MAX, Change::factor));
    (change.factor() >= least).then(|| DifferentLoad {
        direction: change.direction(),
        factor,
        text,
    })
}
