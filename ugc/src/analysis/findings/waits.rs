//! Stops that were long because the collector had to wait: for a CPU, a disk or a lock.

use super::{costs::Costs, stops::Cause, wording::alarm};
use crate::{analysis::units::time, record::Finding};

/// The cause, the finding's name, what the collector did, and the remedy.
const WAITS: [(Cause, &str, &str, &str); 5] = [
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

pub fn find(costs: &Costs) -> impl Iterator<Item = Finding> {
    WAITS.into_iter().filter_map(|(cause, name, what, remedy)| {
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
        let (_, costs) = Costs::of_stops(1, &parts);
        assert_eq!(
            Vec::from_iter(find(&costs).map(|it| it.name)),
            ["cpu-throttled", "cpu-contention"]
        );
    }
}
