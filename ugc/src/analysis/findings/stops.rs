//! The time for which a process stood still, split by what it was spent on.

use std::collections::BTreeMap;

use super::wording::MILLISECOND;
use crate::{
    analysis::sums::add,
    record::{Bottleneck, Heap, Span, StallKind},
};

/// A user notices a stop of this length.
pub const NOTICEABLE_NS: u64 = 50 * MILLISECOND;
/// Bounds memory. Only the worst heap is judged, so the one that has stood still least gives way.
const MAX_HEAPS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The collector's work, in collections that it chose to run.
    Collecting,
    /// Its work in those that the program asked for.
    Explicit,
    Safepoint,
    /// A stop that is not the collector's, such as a heap dump.
    OtherWork,
    Throttled,
    Contention,
    Paging,
    Asleep,
    /// One of the four waits above, where ugc has only CPU times.
    OffCpu,
    Unknown,
}

/// The time of each [`Cause`].
#[derive(Clone, Copy, Default)]
pub struct Split([u64; Cause::Unknown as usize + 1]);

#[derive(Clone, Copy, Default)]
pub struct Stops {
    pub all: Split,
    /// The stops of [`NOTICEABLE_NS`] or more.
    pub noticeable: Split,
    pub noticeable_count: u64,
    pub longest_ns: u64,
    /// The time in collections that were due, and that the program ran at a moment of its own
    /// choosing. Those keep nobody waiting, so they are in none of the other figures.
    pub planned_ns: u64,
    /// Whether they stopped only one thread, which has a heap of its own.
    pub is_of_thread: bool,
}

/// Where each thread has a heap of its own, a pause stops only that thread.
#[derive(Default)]
pub struct StopsByHeap(BTreeMap<Heap, Stops>);

impl Split {
    pub fn of(&self, causes: &[Cause]) -> u64 {
        causes.iter().fold(0, |sum, &cause| sum.saturating_add(self.0[cause as usize]))
    }

    pub fn total(&self) -> u64 {
        self.0.iter().fold(0, |sum, &time| sum.saturating_add(time))
    }

    pub fn largest(&self) -> u64 {
        self.0.into_iter().max().unwrap_or(0)
    }

    pub fn with(mut self, cause: Cause, time_ns: u64) -> Self {
        add(&mut self.0[cause as usize], time_ns);
        self
    }

    fn merge(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(total, time)| add(total, time));
    }

    fn of_stop(stop: &Span, is_explicit: bool) -> Self {
        let facts = &stop.facts;
        let waits = match (facts.bottleneck, facts.cpu_ns) {
            (None, None) => Self::default(),
            (None, Some(cpu_ns)) => {
                Self::default().with(Cause::OffCpu, stop.duration_ns.saturating_sub(cpu_ns))
            }
            (Some(bottleneck), _) => {
                let is_paging = bottleneck == Bottleneck::PageFaults;
                let sleep = if is_paging { Cause::Paging } else { Cause::Asleep };
                Self::default()
                    .with(Cause::Throttled, facts.throttled_ns.unwrap_or(0))
                    .with(Cause::Contention, facts.runqueue_ns.unwrap_or(0))
                    .with(sleep, facts.blocked_ns.unwrap_or(0))
            }
        };
        let work = match stop.stall_kind() {
            Some(StallKind::Safepoint) => Cause::Safepoint,
            _ if !stop.gc => Cause::OtherWork,
            _ if is_explicit => Cause::Explicit,
            _ if facts.bottleneck.is_none() && facts.cpu_ns.is_none() => Cause::Unknown,
            _ => Cause::Collecting,
        };
        waits.with(work, stop.duration_ns.saturating_sub(waits.total()))
    }
}

impl Stops {
    /// Adds one stop, or the totals of several. Thinning keeps each noticeable one by itself.
    pub fn add(&mut self, split: &Split, longest_ns: u64) {
        self.all.merge(split);
        self.longest_ns = self.longest_ns.max(longest_ns);
        if longest_ns >= NOTICEABLE_NS {
            self.noticeable.merge(split);
            self.noticeable_count += 1;
        }
    }

    fn merge(&mut self, other: &Self) {
        self.all.merge(&other.all);
        self.noticeable.merge(&other.noticeable);
        self.noticeable_count += other.noticeable_count;
        add(&mut self.planned_ns, other.planned_ns);
        self.is_of_thread |= other.is_of_thread;
        self.longest_ns = self.longest_ns.max(other.longest_ns);
    }

    /// A noticeable stop weighs as much more as it takes less of them to be an alarm.
    fn weight(&self) -> u64 {
        self.all.total().saturating_add(self.noticeable.total().saturating_mul(20))
    }
}

impl StopsByHeap {
    pub fn add(&mut self, stop: &Span, is_explicit: bool) {
        let stops = self.0.entry(stop.heap).or_default();
        stops.is_of_thread = stop.is_in_side_heap();
        match stop.facts.due {
            Some(true) => add(&mut stops.planned_ns, stop.duration_ns),
            _ => stops.add(&Split::of_stop(stop, is_explicit), stop.longest_ns()),
        }
        if self.0.len() > MAX_HEAPS
            && let Some((&least, _)) = self.0.iter().min_by_key(|(_, stops)| stops.weight())
        {
            self.0.remove(&least);
        }
    }

    pub fn worst(&self) -> Stops {
        self.0.values().max_by_key(|stops| stops.weight()).copied().unwrap_or_default()
    }

    /// The stops of a service are the sum of those of each process's worst heap.
    pub fn merge(&mut self, other: Self) {
        let mut sum = self.worst();
        sum.merge(&other.worst());
        self.0 = [(Heap::Shared, sum)].into();
    }
}

#[cfg(test)]
impl Stops {
    /// `count` stops, each with these milliseconds for each cause.
    pub fn like(count: u64, parts: &[(Cause, u64)]) -> Self {
        let with = |split: Split, &(cause, time): &(_, u64)| split.with(cause, time * MILLISECOND);
        let (mut stops, split) = (Self::default(), parts.iter().fold(Split::default(), with));
        (0..count).for_each(|_| stops.add(&split, split.total()));
        stops
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stop_is_split_as_far_as_its_facts_tell() {
        let parts = |change: fn(&mut Span), causes: [Cause; 2]| {
            let mut stop = Span { duration_ns: 100, gc: true, ..Span::default() };
            change(&mut stop);
            causes.map(|cause| Split::of_stop(&stop, false).of(&[cause]))
        };
        let throttled: fn(&mut Span) = |it| {
            (it.facts.bottleneck, it.facts.throttled_ns) = (Some(Bottleneck::GcWork), Some(30));
        };
        assert_eq!(parts(throttled, [Cause::Throttled, Cause::Collecting]), [30, 70]);
        assert_eq!(
            parts(|it| it.facts.cpu_ns = Some(40), [Cause::OffCpu, Cause::Collecting]),
            [60, 40]
        );
        assert_eq!(parts(|_| {}, [Cause::Unknown, Cause::Collecting]), [100, 0]);
        assert_eq!(parts(|it| it.gc = false, [Cause::OtherWork, Cause::Unknown]), [100, 0]);
    }

    #[test]
    fn the_pauses_of_threads_with_their_own_heaps_do_not_add_up() {
        let mut stops = StopsByHeap::default();
        for tid in 1..=100 {
            let heap = Heap::OfThread(tid);
            stops.add(&Span { duration_ns: tid.into(), heap, ..Span::default() }, false);
        }
        assert_eq!((stops.worst().all.total(), stops.0.len()), (100, MAX_HEAPS));
    }
}
