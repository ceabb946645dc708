//! One service's pauses and stalls, in bounded memory. Each is either kept as it is, or counted in
//! a [`Stretch`], so the totals are exact.

use std::collections::BTreeMap;

use super::stretch::Stretch;
use crate::{
    analysis::{
        bound::Bound,
        slots::{Merge, Slots},
        sums::add,
    },
    record::{Bottleneck, Kind, Span, Text},
};

/// This many of the longest stops are kept however close together they lie, as those of one
/// incident do.
const ALWAYS_KEPT: usize = 32;

/// The kind of a stop. Each class is its own series, so that many short stops of one class never
/// hide a stop of another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    Pause,
    Minor,
    Major,
    Stall,
    ThreadStall,
}

#[derive(Clone, Copy)]
pub struct Stop {
    pub class: Class,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub pid: u32,
    pub label: usize,
}

pub struct Label {
    pub name: Text,
    pub reason: Option<String>,
    pub bottleneck: Option<Bottleneck>,
}

/// The stops of one class in one slot of time.
struct Cluster {
    longest: Stop,
    others: Option<Stretch>,
}

#[derive(Default)]
pub struct Stops {
    /// Longest first. These are in no cluster.
    longest: Vec<Stop>,
    clusters: BTreeMap<Class, Slots<Cluster>>,
    /// Those of which the recording has only totals.
    unrecorded: BTreeMap<Class, Slots<Stretch>>,
    pub labels: Vec<Label>,
    pub lost_ns: u64,
    pub reached: Option<Bound>,
}

impl Class {
    fn of(span: &Span) -> Self {
        match span.facts.kind {
            _ if span.is_thread_stall() => Self::ThreadStall,
            _ if span.is_stall() => Self::Stall,
            Some(Kind::Minor) => Self::Minor,
            Some(Kind::Major) => Self::Major,
            None => Self::Pause,
        }
    }
}

impl Merge for Cluster {
    fn merge(&mut self, mut other: Self) {
        if other.longest.duration_ns > self.longest.duration_ns {
            std::mem::swap(self, &mut other);
        }
        let mut others = Stretch::of_one(other.longest.start_ns, other.longest.duration_ns);
        self.others.into_iter().chain(other.others).for_each(|more| others.merge(more));
        self.others = Some(others);
    }
}

impl Stops {
    /// `limit` is the most slots that a series may have.
    pub fn add(&mut self, span: &Span, limit: usize) {
        let class = Class::of(span);
        if span.totals.is_some() {
            add(&mut self.lost_ns, span.duration_ns);
            let totals = Stretch::of_totals(span);
            return self.unrecorded.entry(class).or_default().add(span.start_ns, totals, limit);
        }
        let Span { start_ns, duration_ns, pid, .. } = *span;
        add(&mut self.lost_ns, duration_ns);
        let stop = Stop { class, start_ns, duration_ns, pid, label: self.label(span) };
        let rank = self.longest.partition_point(|it| it.duration_ns >= duration_ns);
        self.longest.insert(rank, stop);
        if let Some(&longest) = self.longest.get(ALWAYS_KEPT) {
            self.longest.truncate(ALWAYS_KEPT);
            let clusters = self.clusters.entry(longest.class).or_default();
            clusters.add(longest.start_ns, Cluster { longest, others: None }, limit);
        }
    }

    /// The index of its label. That is past the end if there is no room for another.
    fn label(&mut self, Span { name, facts, .. }: &Span) -> usize {
        let (reason, bottleneck) = (facts.root_reason(), facts.bottleneck);
        let is_same =
            |l: &Label| (&l.name, l.reason.as_deref(), l.bottleneck) == (name, reason, bottleneck);
        self.labels.iter().position(is_same).unwrap_or_else(|| {
            let index = self.labels.len();
            if index < Bound::ChartLabels.limit() {
                let reason = reason.map(String::from);
                self.labels.push(Label { name: name.clone(), reason, bottleneck });
            } else {
                self.reached = Some(Bound::ChartLabels);
            }
            index
        })
    }

    pub fn thin_to(&mut self, limit: usize) {
        self.clusters.values_mut().for_each(|clusters| clusters.thin_to(limit));
        self.unrecorded.values_mut().for_each(|totals| totals.thin_to(limit));
    }

    /// Those that are kept as they are, in no order.
    pub fn kept(&self) -> impl Iterator<Item = &Stop> {
        self.clusters.values().flat_map(Slots::iter).map(|it| &it.longest).chain(&self.longest)
    }

    pub fn unrecorded(&self) -> impl Iterator<Item = (Class, Stretch)> {
        self.unrecorded.iter().flat_map(|(&class, all)| all.iter().map(move |&it| (class, it)))
    }

    /// The totals of those for which there was no room.
    pub fn thinned(&self) -> impl Iterator<Item = (Class, Stretch)> {
        let clusters = self.clusters.values().flat_map(Slots::iter);
        clusters.filter_map(|it| Some((it.longest.class, it.others?)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::record::Totals;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_totals_are_exact_and_the_longest_are_kept(
            all: Vec<(u32, u32, bool)>,
            limit in 2..50usize,
        ) {
            let (mut stops, mut recorded) = (Stops::default(), Vec::new());
            for &(start, length, has_record) in &all {
                let (start_ns, duration_ns) = (start.into(), length.into());
                let totals = Totals::of_one(start_ns, duration_ns);
                let totals = (!has_record).then(|| Box::new(totals));
                stops.add(&Span { start_ns, duration_ns, totals, ..Span::default() }, limit);
                recorded.extend(has_record.then_some(duration_ns));
            }
            let kept = stops.kept().map(|it| Stretch::of_one(it.start_ns, it.duration_ns));
            let others = stops.thinned().chain(stops.unrecorded()).map(|(_, it)| it);
            let add = |(count, ns), it: Stretch| (count + it.count, ns + it.total_ns);
            let totals = kept.chain(others).fold((0, 0), add);
            let total_ns = all.iter().map(|it| u64::from(it.1)).sum();
            prop_assert_eq!(totals, (all.len() as u64, total_ns));

            recorded.sort_unstable();
            for &longest in recorded.iter().rev().take(ALWAYS_KEPT) {
                prop_assert!(stops.kept().any(|it| it.duration_ns == longest));
            }
        }
    }
}
