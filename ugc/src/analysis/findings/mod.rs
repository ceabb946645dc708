//! The verdicts that lead a summary. Each gives its evidence, and says what to do.
//!
//! An alarm needs a cost. So the rules go in two steps: `costs` decides whether the stops or the
//! collector's CPU time matter, and then each cause with a fair share of that gets its own finding.
//!
//! A rule is one file: evidence in, findings out. Most need only the [`Case`] and its `Costs`. A
//! rule that needs totals which no summary shows keeps them itself, as a field of [`Evidence`].
//! docs/findings.md lists the thresholds.

mod all_clear;
mod case;
mod costs;
mod diagnosis;
mod explicit;
mod full_heap;
mod futile;
mod gaps;
mod groups;
mod leak;
mod memory_stalls;
mod misfit;
mod next_step;
mod out_of_memory;
mod process_alarms;
mod promotion;
mod safepoints;
mod stops;
mod waits;
mod witness;
mod wording;
mod work;

use std::{cmp::Reverse, mem::take};

pub use self::{
    all_clear::LEAK_UNTOLD,
    case::Case,
    gaps::Gaps,
    groups::is_futile,
    process_alarms::ProcessAlarms,
    stops::NOTICEABLE_NS,
    witness::{OutOfMemory, Witness},
};
use self::{
    costs::Costs, explicit::ExplicitPauses, full_heap::FullestPool, groups::Groups,
    memory_stalls::MarkAssists, promotion::Promotion, stops::StopsByHeap,
};
use crate::{
    record::{Class, Finding, Span},
    tuning::{Complaint, Meanings},
};

/// The totals that findings rest on, beyond those that a summary shows.
#[derive(Default)]
pub struct Evidence {
    stops: StopsByHeap,
    explicit: ExplicitPauses,
    assists: MarkAssists,
    promotion: Promotion,
    pool: FullestPool,
    pub groups: Groups,
}

impl Evidence {
    pub fn add(&mut self, span: &Span, meanings: &Meanings) {
        self.pool.add(span);
        let is_explicit = if span.is_pause() {
            self.assists.add(span);
            self.promotion.add(span);
            self.explicit.add(span, meanings)
        } else {
            span.is_explicit()
        };
        if span.pause && span.has_ended() {
            self.stops.add(span, is_explicit);
        }
        if matches!(span.class, Class::Collection | Class::Cycle) {
            self.groups.add(span, is_explicit, meanings);
        }
    }

    /// Notes that events were lost, so the next collection may not directly follow the last.
    pub fn note_gap(&mut self) {
        self.explicit.note_gap();
        self.groups.note_gap();
    }

    pub fn merge(&mut self, other: Self) {
        self.stops.merge(other.stops);
        self.explicit.merge(other.explicit);
        self.assists.merge(other.assists);
        self.promotion.merge(other.promotion);
        self.pool.merge(other.pool);
        self.groups.merge(other.groups);
    }

    /// The findings, of which there is always at least one. Alarms come first, the costliest first.
    pub fn findings(&self, case: &Case) -> Vec<Finding> {
        let costs = Costs::new(case, self.stops.worst(), self.explicit.share(case));
        let mut findings = self.of_collector(case, &costs);
        findings.extend(safepoints::find(case, &costs).into_iter().chain(leak::find(case)));
        findings.extend(waits::find(case, &costs).chain(out_of_memory::find(case)));
        case.process_alarms.add_to(&mut findings, &case.summary);
        findings.sort_by_key(|finding| Reverse((finding.leads, finding.alarm, finding.cost_ns)));
        // These are symptoms of one trouble, so only the costliest keeps its cure.
        for finding in findings.iter_mut().filter(|it| it.cure_length > 0).skip(1) {
            finding.text.truncate(finding.text.len() - take(&mut finding.cure_length));
            finding.advice = None;
        }

        findings.extend(gaps::missing_collections(&case.summary));
        if findings.is_empty() && !case.reached.iter().any(|bound| bound.may_hide_fault()) {
            findings.push(all_clear::find(case, &costs));
        }
        case.gaps.withhold_all_clear(&mut findings);
        findings.extend(misfit::heap_limit(case));
        findings.extend(gaps::reached_bounds(&case.reached));
        findings
    }

    /// The alarms that the collector's settings or the program's code can cure.
    fn of_collector(&self, case: &Case, costs: &Costs) -> Vec<Finding> {
        let groups = self.groups.costliest_first();
        let explained = |mut finding: Finding, complaint, general_remedy: &str| {
            match diagnosis::ask(case, &groups, complaint) {
                Some(it) => diagnosis::tell(&mut finding, it, case, self.groups.collections()),
                None => finding.text += &format!(" {general_remedy}."),
            }
            finding
        };
        let with_cure = |(finding, complaint): (Finding, Option<Complaint>)| {
            let Some(complaint) = complaint else { return finding };
            let symptom_length = finding.text.len();
            let finding = explained(finding, complaint, case.meanings.general_remedy(complaint));
            Finding { cure_length: finding.text.len() - symptom_length, ..finding }
        };
        let stalls = self.assists.find(case, costs).map(|it| (it, Some(Complaint::Stalls)));
        let mut findings =
            Vec::from_iter(work::find(case, costs).into_iter().chain(stalls).map(with_cure));
        if let Some(cost_ns) = findings.iter().filter_map(|it| it.cost_ns).max() {
            findings.extend(self.pool.find(case, cost_ns));
            findings.extend(futile::find(&groups, cost_ns));
            findings.extend(self.promotion.find(cost_ns));
        }
        if let Some(finding) = self.explicit.find(case, costs) {
            let remedy = "Remove the call, unless it is intended";
            findings.push(explained(finding, Complaint::Explicit, remedy));
        }
        if let Some((finding, complaint)) = misfit::threads(case, costs) {
            findings.push(explained(finding, complaint, "Run fewer of them"));
        }
        findings
    }
}

#[cfg(test)]
mod tests {
    use super::{wording::MILLISECOND, *};
    use crate::record::Bottleneck;

    /// The findings of a minute with `count` pauses, each of which works and then waits for a CPU.
    fn names(count: u64, [work_ms, wait_ms]: [u64; 2], program_ms: u64) -> Vec<&'static str> {
        let mut pause = Span { pause: true, gc: true, ..Span::default() };
        pause.duration_ns = (work_ms + wait_ms) * MILLISECOND;
        (pause.facts.runqueue_ns, pause.facts.bottleneck) =
            (Some(wait_ms * MILLISECOND), Some(Bottleneck::GcWork));
        let mut evidence = Evidence::default();
        (0..count).for_each(|_| evidence.add(&pause, &Meanings::NONE));
        let case =
            Case::of_a_minute(count, work_ms + wait_ms).with_cpu(count * work_ms, program_ms);
        Vec::from_iter(evidence.findings(&case).iter().map(|finding| finding.name))
    }

    #[test]
    fn no_cause_hides_another_and_the_costliest_comes_first() {
        assert_eq!(names(1000, [20, 10], 9000), ["much-time-stopped", "cpu-contention"]);
        assert_eq!(names(1000, [4, 36], 1000), ["cpu-contention", "much-cpu"]);
        assert_eq!(names(10, [30, 500], 9000), ["cpu-contention"]);
    }

    #[test]
    fn a_busy_host_is_no_alarm_while_it_costs_little() {
        assert_eq!(names(200, [2, 18], 9000), ["nothing-wrong"]);
    }
}
