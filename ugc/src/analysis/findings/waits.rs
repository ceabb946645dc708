//! Stops that were long because the collector had to wait: for a CPU, a disk or a lock.

use super::{
    case::Case,
    costs::Costs,
    stops::Cause,
    wording::{alarm, share},
};
use crate::{analysis::units::time, record::Finding};

/// The cause, the finding's name, what the collector did, and the remedy.
type Wait = (Cause, &'static str, &'static str, &'static str);

const WAITS: [Wait; 5] = [
    (
        Cause::Throttled,
        "cpu-throttled",
        "was throttled by its cgroup's CPU quota",
        "Raise or remove the CPU limit",
    ),
    (
        Cause::Contention,
        "cpu-contention",
        "waited for a CPU that others were using",
        "Move other load off the host, or give the process a higher CPU weight",
    ),
    (
        Cause::Paging,
        "page-faults",
        "waited for pages to be read from disk",
        "Add memory, or keep the heap out of swap",
    ),
    (
        Cause::Asleep,
        "blocked",
        "was asleep or stopped",
        "Unless SIGSTOP, a debugger or the cgroup's freezer stopped the process, look for a \
         finalizer that does I/O or takes a lock, or a GC log on a slow disk",
    ),
    (
        Cause::OffCpu,
        "off-cpu",
        "was off the CPU",
        "To see whether it waits for a CPU, a disk or a lock, trace it with --why",
    ),
];

/// A process that uses this share of its CPUs leaves others too little to be what it waits for.
const OWN_SHARE: f64 = 0.75;
const FOR_OWN_THREADS: Wait = (
    Cause::Contention,
    "own-threads",
    "waited for a CPU that the process's own threads were using",
    "Give the process more CPUs, or run fewer threads in it",
);

pub fn find(case: &Case, costs: &Costs) -> impl Iterator<Item = Finding> {
    let fills_its_cpus = case.cpu_ns.zip(case.cpus).is_some_and(|(cpu_ns, cpus)| {
        share(cpu_ns, case.summary.elapsed_ns.saturating_mul(cpus)) >= OWN_SHARE
    });
    let is_own = |wait: &Wait| fills_its_cpus && wait.0 == Cause::Contention;
    let waits = WAITS.map(|wait| if is_own(&wait) { FOR_OWN_THREADS } else { wait });
    waits.into_iter().filter_map(|(cause, name, what, remedy)| {
        let blame = costs.blame_for_stops(&[cause])?;
        let text = format!(
            "The collector {what} for {}, {} in all: {}. {remedy}.",
            blame.share(),
            time(blame.cost_ns),
            costs.time_stopped(),
        );
        Some(alarm(name, blame.cost_ns, text))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_wait_with_a_fair_share_is_a_finding() {
        let parts = [(Cause::Throttled, 200), (Cause::Contention, 150), (Cause::Asleep, 50)];
        let (case, costs) = Costs::of_stops(1, &parts);
        assert_eq!(
            Vec::from_iter(find(&case, &costs).map(|it| it.name)),
            ["cpu-throttled", "cpu-contention"]
        );
    }

    #[test]
    fn a_process_that_fills_its_cpus_waits_for_itself() {
        let name = |cpus| {
            let (case, costs) = Costs::of_stops(1, &[(Cause::Contention, 200)]);
            let case = Case { cpus: Some(cpus), ..case.with_cpu(0, 100_000) };
            find(&case, &costs).next().unwrap().name
        };
        assert_eq!([name(2), name(3)], ["own-threads", "cpu-contention"]);
    }
}
