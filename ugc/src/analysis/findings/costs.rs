//! Whether the collector costs enough to matter, and which causes have a fair share of that.
//!
//! The pauses of a healthy program on a busy host also wait for a CPU, and a healthy program may
//! call for a collection. Neither is an alarm while it costs little.

use super::{
    case::Case,
    stops::{Cause, NOTICEABLE_NS, Split, Stops},
    wording::{MILLISECOND, share},
};
use crate::analysis::units::{percent, time};

/// Nothing matters that takes less than this in all.
pub const MIN_COST_NS: u64 = 100 * MILLISECOND;
/// This share of the time stopped matters, and so does this share of the process's CPU time...
const MUCH_SHARE: f64 = 0.1;
/// ...if that is this share of one CPU. An idle program may spend most of very little on GC.
const MIN_SHARE_OF_A_CPU: f64 = 0.02;
/// One stop of this length matters...
const LONG_STOP_NS: u64 = 200 * MILLISECOND;
/// ...and so do this many noticeable ones, if they take enough time to reach a 99th percentile.
const REPEATED: u64 = 3;
const REPEATED_SHARE: f64 = 0.005;
/// A cause with this share of what matters gets a finding. So does one that matters by itself.
const FAIR_SHARE: f64 = 0.25;

pub struct Costs {
    stops: Stops,
    stopped_ns: u64,
    whole_ns: u64,
    elapsed_ns: u64,
    processes: u64,
    /// The collector's CPU time and its process's. The first may be only that of the pauses.
    cpu: Option<(u64, u64)>,
    /// Whether the collector's CPU time is known in full, or at least not to matter.
    pub is_cpu_judged: bool,
    /// The part of the collections that the program asked for.
    explicit_share: f64,
}

/// The part that some causes have in stops that matter.
pub struct Blame {
    /// Their time in all stops.
    pub cost_ns: u64,
    /// Whether the stops matter by their sum. If not, it is by their length.
    pub is_of_sum: bool,
    /// The stops that matter.
    pub among: Split,
    part_ns: u64,
}

impl Costs {
    pub fn new(case: &Case, mut stops: Stops, explicit_share: f64) -> Self {
        let summary = &case.summary;
        if let Some(length_ns) = summary.current_pause_ns {
            stops.add(&Split::default().with(Cause::Unknown, length_ns), length_ns);
        }
        let cpu = summary.collector_cpu_ns.or(summary.gc_cpu_ns).zip(case.cpu_ns);
        let of_threads_ns = if stops.is_of_thread { summary.thread_stalled_ns } else { 0 };
        let mut costs = Self {
            // A pause that began in an earlier interval counts there in part.
            stopped_ns: stops.all.total().min(summary.stopped_ns.saturating_add(of_threads_ns)),
            stops,
            whole_ns: summary.whole_ns(),
            processes: summary.processes.unwrap_or(1),
            elapsed_ns: summary.observed_ns(),
            cpu,
            is_cpu_judged: summary.collector_cpu_ns.is_some() && cpu.is_some(),
            explicit_share,
        };
        let at_most_ns = match case.meanings.works_alone_in_pauses {
            true => Some(summary.gc_cpu_ns.unwrap_or(summary.gc_ns)),
            false => case.cpu_ns,
        };
        costs.is_cpu_judged |=
            at_most_ns.is_some_and(|most_ns| !costs.cpu_matters(most_ns, case.cpu_ns.unwrap_or(0)));
        costs
    }

    fn sum_matters(&self, stopped_ns: u64) -> bool {
        stopped_ns >= MIN_COST_NS && share(stopped_ns, self.whole_ns) >= MUCH_SHARE
    }

    /// Whether the noticeable stops would matter if they went on at this rate.
    pub fn noticeable_may_matter(&self) -> bool {
        let noticeable_ns = self.stops.noticeable.total();
        noticeable_ns >= MIN_COST_NS && share(noticeable_ns, self.whole_ns) >= REPEATED_SHARE
    }

    fn length_matters(&self) -> bool {
        (self.stops.noticeable_count >= REPEATED && self.noticeable_may_matter())
            || self.stops.longest_ns >= LONG_STOP_NS
    }

    fn cpu_matters(&self, collector_ns: u64, process_ns: u64) -> bool {
        collector_ns >= MIN_COST_NS
            && share(collector_ns, self.elapsed_ns) >= MIN_SHARE_OF_A_CPU
            && share(collector_ns, process_ns) >= MUCH_SHARE
    }

    /// `None` unless the stops matter, and `causes` together have a fair share of them.
    pub fn blame_for_stops(&self, causes: &[Cause]) -> Option<Blame> {
        let Stops { all, noticeable, .. } = self.stops;
        let cost_ns = all.of(causes).min(self.stopped_ns);
        let is_fair = |among: &Split| {
            let part_ns = among.of(causes);
            part_ns >= among.largest() || share(part_ns, among.total()) >= FAIR_SHARE
        };
        let is_of_sum =
            self.sum_matters(cost_ns) || (self.sum_matters(self.stopped_ns) && is_fair(&all));
        let among = if is_of_sum { all } else { noticeable };
        (is_of_sum || (self.length_matters() && is_fair(&noticeable))).then(|| Blame {
            cost_ns,
            is_of_sum,
            among,
            part_ns: among.of(causes),
        })
    }

    /// The CPU time of the explicit collections, or of the others. `None` unless the collector's
    /// CPU time matters, and they have a fair share of it.
    pub fn blame_for_cpu(&self, is_explicit: bool) -> Option<u64> {
        let (collector_ns, process_ns) = self.cpu?;
        let part = if is_explicit { self.explicit_share } else { 1.0 - self.explicit_share };
        let part_ns = (collector_ns as f64 * part) as u64;
        let is_fair = part >= FAIR_SHARE && self.cpu_matters(collector_ns, process_ns);
        (is_fair || self.cpu_matters(part_ns, process_ns)).then_some(part_ns)
    }

    /// A clause that says how much CPU time the collector used.
    pub fn cpu_used(&self, case: &Case) -> Option<String> {
        let (collector_ns, process_ns) = self.cpu?;
        let is_whole =
            case.summary.collector_cpu_ns.is_some() || case.meanings.works_alone_in_pauses;
        let is_of_little = share(collector_ns, process_ns) >= MUCH_SHARE
            && !self.cpu_matters(collector_ns, process_ns);
        let in_all =
            if is_of_little { format!(", but only {}", time(collector_ns)) } else { "".into() };
        Some(format!(
            "the collector used {}{} of the program's CPU time{in_all}",
            if is_whole { "" } else { "at least " },
            percent(share(collector_ns, process_ns).min(1.0))
        ))
    }

    /// A clause that says how much the process stood still.
    pub fn time_stopped(&self) -> String {
        let Stops { noticeable_count, longest_ns, all, planned_ns, .. } = self.stops;
        let (elapsed, longest) = (time(self.elapsed_ns), time(longest_ns));
        let besides = match planned_ns {
            0 => String::new(),
            _ => format!(", besides {} at moments of its own choosing", time(planned_ns)),
        };
        if all.total() == 0 {
            return format!("it did not pause in {elapsed}{besides}");
        }
        let how_long = match noticeable_count {
            0 | 1 => format!("at most for {longest}"),
            many => format!(
                "{many} times for {} ms or more, at most for {longest}",
                NOTICEABLE_NS / MILLISECOND
            ),
        };
        let stopped = percent(share(self.stopped_ns, self.whole_ns).min(1.0));
        let stood_still = match (self.processes, self.stops.is_of_thread) {
            (0 | 1, false) => "it stood still for".into(),
            (0 | 1, true) => "one of its threads stood still for".into(),
            (many, false) => format!("its {many} processes stood still for a mean of"),
            (many, true) => {
                format!("a thread in each of its {many} processes stood still for a mean of")
            }
        };
        format!("{stood_still} {stopped} of {elapsed}, and {how_long}{besides}")
    }
}

impl Blame {
    /// Such as `75.0% of its long stops`.
    pub fn share(&self) -> String {
        let stops = if self.is_of_sum { "the time stopped" } else { "the time in long stops" };
        format!("{} of {stops}", percent(share(self.part_ns, self.among.total())))
    }
}

#[cfg(test)]
impl Costs {
    /// A minute with `count` such stops, which use no CPU time that matters.
    pub fn of_stops(count: u64, parts: &[(Cause, u64)]) -> (Case<'static>, Self) {
        let case =
            Case::of_a_minute(count, parts.iter().map(|(_, time)| time).sum()).with_cpu(0, 1);
        let costs = Self::new(&case, Stops::like(count, parts), 0.0);
        (case, costs)
    }
}

#[cfg(test)]
mod tests {
    use super::{Cause::*, *};

    #[test]
    fn stops_matter_by_their_sum_by_one_long_one_or_by_repeated_noticeable_ones() {
        let is_of_sum = |count, milliseconds| {
            let (_, costs) = Costs::of_stops(count, &[(Collecting, milliseconds)]);
            Some(costs.blame_for_stops(&[Collecting])?.is_of_sum)
        };
        assert_eq!([is_of_sum(600, 10), is_of_sum(599, 10)], [Some(true), None]);
        assert_eq!([is_of_sum(1, 200), is_of_sum(2, 199)], [Some(false), None]);
        assert_eq!(
            [is_of_sum(6, 50), is_of_sum(5, 50), is_of_sum(7, 49)],
            [Some(false), None, None]
        );
    }

    #[test]
    fn a_cause_needs_a_fair_share_or_must_matter_by_itself() {
        let is_blamed = |count, work| {
            let (_, costs) = Costs::of_stops(count, &[(Collecting, work), (Contention, 40 - work)]);
            costs.blame_for_stops(&[Collecting]).is_some()
        };
        assert_eq!(
            [is_blamed(200, 10), is_blamed(200, 9), is_blamed(1200, 5)],
            [true, false, true]
        );
    }

    #[test]
    fn cpu_time_matters_by_its_share_unless_the_program_is_idle() {
        let matters = |collector_ms, program_ms| {
            let case = Case::of_a_minute(1, 1).with_cpu(collector_ms, program_ms);
            Costs::new(&case, Stops::default(), 0.0).blame_for_cpu(false).is_some()
        };
        assert_eq!(
            [matters(1200, 10_800), matters(1200, 10_900), matters(1100, 1)],
            [true, false, false]
        );
    }
}
