//! The durations of collections or of stalls, by name.

use crate::{
    analysis::{durations::Durations, sums},
    record::{KindSummary, Span},
};

/// A target chooses the names of its spans, so their number must be bounded. Any further names are
/// counted together.
const MAX_KINDS: usize = 64;
const OTHER_KINDS: &str = "(other)";

#[derive(Default)]
pub struct Kinds(Vec<KindTotals>);

struct KindTotals {
    name: String,
    pause: bool,
    durations: Durations,
    cpu: Option<u64>,
}

impl Kinds {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the index of the kind.
    pub fn add(&mut self, span: &Span) -> usize {
        let index = self.index(&span.name, span.pause);
        let kind = &mut self.0[index];
        kind.durations.add_span(span);
        kind.cpu = sums::of_both(kind.cpu, span.facts.cpu_ns);
        index
    }

    pub fn index(&mut self, name: &str, pause: bool) -> usize {
        let position =
            |name: &str| self.0.iter().position(|kind| kind.name == name && kind.pause == pause);
        let is_full = self.0.len() >= MAX_KINDS;
        let name = if is_full && position(name).is_none() { OTHER_KINDS } else { name };
        position(name).unwrap_or_else(|| {
            let durations = Durations::default();
            self.0.push(KindTotals { name: name.into(), pause, durations, cpu: Some(0) });
            self.0.len() - 1
        })
    }

    pub fn name(&self, index: usize) -> &str {
        &self.0[index].name
    }

    /// Returns the index that each of the other's kinds now has.
    pub fn merge(&mut self, other: Self) -> Vec<usize> {
        let merge = |other: KindTotals| {
            let index = self.index(&other.name, other.pause);
            let kind = &mut self.0[index];
            kind.durations.merge(&other.durations);
            kind.cpu = sums::of_both(kind.cpu, other.cpu);
            index
        };
        other.0.into_iter().map(merge).collect()
    }

    /// The durations of several kinds together. `is_wanted` is told whether a kind is a pause.
    pub fn durations(&self, is_wanted: impl Fn(bool) -> bool) -> Durations {
        let mut all = Durations::default();
        let wanted = self.0.iter().filter(|kind| is_wanted(kind.pause));
        wanted.for_each(|kind| all.merge(&kind.durations));
        all
    }

    pub fn summaries(&self) -> Vec<KindSummary> {
        let summary =
            |kind: &KindTotals| summarise(&kind.name, kind.pause, &kind.durations, kind.cpu);
        let mut kinds: Vec<KindSummary> = self.0.iter().filter_map(summary).collect();
        kinds.sort_by(|a, b| (!a.pause, &a.name).cmp(&(!b.pause, &b.name)));
        kinds
    }
}

/// Returns `None` if there are no durations, as for the last phase, which has begun but has not
/// ended.
pub fn summarise(
    name: &str,
    pause: bool,
    durations: &Durations,
    cpu_ns: Option<u64>,
) -> Option<KindSummary> {
    (durations.count > 0).then(|| KindSummary {
        name: name.into(),
        pause,
        count: durations.count,
        total_ns: durations.total,
        min_ns: durations.min,
        mean_ns: durations.total / durations.count,
        median_ns: durations.quantile(0.5),
        p99_ns: durations.quantile(0.99),
        max_ns: durations.max,
        cpu_ns,
    })
}
