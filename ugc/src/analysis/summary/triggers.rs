//! The time lost at each line of source code that has triggered a pause, or waited in a stall.

use std::{cmp::Reverse, collections::HashMap};

use crate::{
    analysis::{bound::Bound, sums::add},
    record::{Span, TriggerSummary},
};

const SHOWN: usize = 10;

#[derive(Default)]
pub struct Triggers {
    /// When it is full, the cheaper half is dropped. A line that comes again is counted from zero.
    lines: HashMap<Line, Cost>,
    pub reached: Option<Bound>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Line {
    at: String,
    explicit: bool,
    pause: bool,
}

#[derive(Clone, Copy, Default)]
struct Cost {
    count: u64,
    total_ns: u64,
    max_ns: u64,
}

impl Triggers {
    pub fn add(&mut self, span: &Span) {
        if let Some(at) = &span.facts.at
            && (span.is_pause() || span.is_thread_stall())
        {
            let line = Line { at: at.clone(), explicit: span.is_explicit(), pause: span.pause };
            self.add_cost(
                line,
                Cost { count: span.count(), total_ns: span.duration_ns, max_ns: span.longest_ns() },
            );
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.reached = self.reached.or(other.reached);
        for (line, cost) in other.lines {
            self.add_cost(line, cost);
        }
    }

    fn add_cost(&mut self, line: Line, cost: Cost) {
        let total = self.lines.entry(line).or_default();
        total.count += cost.count;
        add(&mut total.total_ns, cost.total_ns);
        total.max_ns = total.max_ns.max(cost.max_ns);
        if self.lines.len() == Bound::Triggers.limit() {
            let costlier = self.ranked().take(self.lines.len() / 2);
            self.lines = costlier.map(|(line, &cost)| (line.clone(), cost)).collect();
            self.reached = Some(Bound::Triggers);
        }
    }

    fn ranked(&self) -> impl Iterator<Item = (&Line, &Cost)> {
        let mut all = Vec::from_iter(&self.lines);
        all.sort_by_key(|&(line, cost)| (Reverse(cost.total_ns), line));
        all.into_iter()
    }

    pub fn worst(&self, explicit_only: bool) -> Vec<TriggerSummary> {
        let summary = |(line, &Cost { count, total_ns, max_ns }): (&Line, _)| {
            let Line { at, explicit, pause } = line.clone();
            TriggerSummary { at, explicit, pause, count, total_ns, max_ns }
        };
        let wanted = self.ranked().filter(|(line, _)| line.explicit || !explicit_only);
        wanted.take(SHOWN).map(summary).collect()
    }
}
