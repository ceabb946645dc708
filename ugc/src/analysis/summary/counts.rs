//! The figures of a period that are counted record by record, such as the durations of each kind of
//! collection and the histogram of pauses.

use std::collections::BTreeMap;

use super::{kinds::Kinds, triggers::Triggers};
use crate::{
    analysis::findings::Evidence,
    record::{Bottleneck, BottleneckSummary, Bucket, Class, Span, Transition},
    tuning::Meanings,
};

/// The histogram's buckets double from here.
const FIRST_BUCKET_NS: u64 = 1000;

#[derive(Default)]
pub struct Counts {
    pub kinds: Kinds,
    pub stalls: Kinds,
    pub triggers: Triggers,
    pub lost: u64,
    /// The index in `kinds` of the last pause.
    previous_kind: Option<usize>,
    /// How often one kind was followed by another, by their indices in `kinds`.
    transitions: BTreeMap<(usize, usize), u64>,
    buckets: BTreeMap<u32, u64>,
    /// The number of pauses with each bottleneck, and their total time.
    bottlenecks: BTreeMap<Bottleneck, (u64, u64)>,
    pub evidence: Evidence,
}

impl Counts {
    pub fn is_empty(&self) -> bool {
        self.kinds.is_empty() && self.stalls.is_empty() && self.lost == 0
    }

    pub fn add_lost(&mut self, count: u64) {
        self.lost = self.lost.saturating_add(count);
        // Collections are missing here, so the next one must not count as a transition from the
        // last.
        self.note_gap();
    }

    fn note_gap(&mut self) {
        self.previous_kind = None;
        self.evidence.note_gap();
    }

    pub fn add(&mut self, span: &Span, meanings: &Meanings) {
        if span.sequel.is_some() {
            self.note_gap();
        }
        self.triggers.add(span);
        match span.class {
            Class::Collection => self.add_collection(span),
            Class::Stall => drop(self.stalls.add(span)),
            Class::Ongoing | Class::Cycle => {}
        }
        self.evidence.add(span, meanings);
        if span.is_pause() {
            self.add_pause(span);
        }
    }

    fn add_collection(&mut self, collection: &Span) {
        let index = self.kinds.add(collection);
        let transition = match &collection.facts.next_phase {
            Some(next) => Some((index, self.kinds.index(next, false))),
            None if collection.totals.is_some() => None,
            None if collection.pause => self.previous_kind.replace(index).zip(Some(index)),
            None => None,
        };
        if let Some(transition) = transition {
            *self.transitions.entry(transition).or_default() += collection.count();
        }
    }

    fn add_pause(&mut self, pause: &Span) {
        for (duration_ns, count) in pause.durations() {
            let bucket = (duration_ns / FIRST_BUCKET_NS).checked_ilog2().map_or(0, |log| log + 1);
            *self.buckets.entry(bucket).or_default() += count;
        }
        if let Some(bottleneck) = pause.facts.bottleneck {
            self.add_bottleneck(bottleneck, (pause.count(), pause.stall_ns()));
        }
    }

    fn add_bottleneck(&mut self, bottleneck: Bottleneck, (count, time): (u64, u64)) {
        let total = self.bottlenecks.entry(bottleneck).or_default();
        *total = (total.0 + count, total.1.saturating_add(time));
    }

    pub fn merge(&mut self, other: Self) {
        let indices = self.kinds.merge(other.kinds);
        self.stalls.merge(other.stalls);
        self.triggers.merge(other.triggers);
        // Each loss is counted in every process's tally, so a sum would count it many times.
        self.lost = self.lost.max(other.lost);
        for ((from, to), count) in other.transitions {
            *self.transitions.entry((indices[from], indices[to])).or_default() += count;
        }
        for (bucket, count) in other.buckets {
            *self.buckets.entry(bucket).or_default() += count;
        }
        other.bottlenecks.into_iter().for_each(|(name, total)| self.add_bottleneck(name, total));
        self.evidence.merge(other.evidence);
    }

    pub fn transitions(&self) -> Vec<Transition> {
        let name = |index: usize| self.kinds.name(index).to_owned();
        let mut all: Vec<Transition> = self
            .transitions
            .iter()
            .map(|(&(from, to), &count)| Transition { from: name(from), to: name(to), count })
            .collect();
        all.sort_by(|a, b| (&a.from, &a.to).cmp(&(&b.from, &b.to)));
        all
    }

    pub fn bottlenecks(&self) -> Vec<BottleneckSummary> {
        let summary = |(&name, &(count, total_ns))| BottleneckSummary { name, count, total_ns };
        self.bottlenecks.iter().map(summary).collect()
    }

    pub fn histogram(&self) -> Vec<Bucket> {
        let bound = |bucket: u32| FIRST_BUCKET_NS.saturating_mul(1 << bucket);
        let (Some(&first), Some(&last)) =
            (self.buckets.keys().next(), self.buckets.keys().next_back())
        else {
            return Vec::new();
        };
        let bucket = |n: u32| Bucket {
            from_ns: n.checked_sub(1).map_or(0, bound),
            to_ns: bound(n),
            count: self.buckets.get(&n).copied().unwrap_or(0),
        };
        (first..=last).map(bucket).collect()
    }
}
