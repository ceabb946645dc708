//! Thins the spans of one runtime in one process.

use std::{cmp::Reverse, collections::BTreeMap, mem, ops::Range};

use super::{grade::Grade, numbered::Numbered};
use crate::{
    analysis::{coverage::Coverage, findings::is_futile, predecessor::Predecessor, sums},
    record::{Class, Heap, Kind, Record, Sequel, Span, Totals},
    tuning::Meanings,
};

/// Bounds memory and time. With this many sorts of spans, the process's period is cut short.
const MAX_SORTS: usize = 128;
/// The extremes are sought among at least this many spans at a time.
const BATCH: usize = 32;

pub struct Spans {
    meanings: &'static Meanings,
    predecessor: Predecessor,
    /// Whether a span has been held back since the last that was kept at once.
    has_held_back: bool,
    /// The short spans that may still turn out to be extremes.
    candidates: Vec<Numbered<Span>>,
    /// How many of those were extremes at the last look.
    extremes: usize,
    /// Each has the number of its last span.
    totals: Vec<Numbered<Span>>,
    long_thread_stalls: u64,
    /// The time in all pauses, and in those that have a record.
    paused: [Coverage; 2],
}

/// What earns a short span its record.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Extreme {
    Longest,
    FullestHeap,
    /// The size that holds the least garbage, which the trend of the live heap needs.
    EmptiestHeap(Heap, Option<bool>),
}

impl Spans {
    pub fn new(meanings: &'static Meanings) -> Self {
        Self {
            meanings,
            predecessor: Predecessor::default(),
            has_held_back: false,
            candidates: Vec::new(),
            extremes: 0,
            totals: Vec::new(),
            long_thread_stalls: 0,
            paused: Default::default(),
        }
    }

    pub fn is_full(&self) -> bool {
        self.totals.len() + self.extremes >= MAX_SORTS
    }

    pub fn add(
        &mut self,
        (number, mut span): Numbered<Span>,
        grade: Grade,
        may_keep_short: impl FnOnce(&Span) -> bool,
        kept: &mut Vec<Numbered>,
    ) {
        let is_kept =
            span.totals.is_none() && (self.is_long(&span, grade) || may_keep_short(&span));
        if span.class != Class::Stall {
            let sequel = self.predecessor.follow(&span, self.meanings);
            if mem::replace(&mut self.has_held_back, !is_kept) || !is_kept {
                span.sequel = Some(sequel);
            }
        }
        if span.is_pause() {
            self.paused[0].add_span(&span);
        }
        if is_kept {
            self.keep((number, span), kept);
        } else if span.totals.is_some() {
            self.add_up((number, span));
        } else {
            self.candidates.push((number, span));
            if self.candidates.len() >= self.extremes + BATCH {
                self.keep_only_extremes();
            }
        }
    }

    /// Any number of threads can stall at once, so of their stalls only as many count as long as one
    /// thread could have had.
    fn is_long(&mut self, span: &Span, grade: Grade) -> bool {
        if span.duration_ns < grade.long_ns || !span.blocks_program() {
            return false;
        }
        self.long_thread_stalls += u64::from(!span.pause);
        span.pause
            || span.duration_ns >= Span::ONGOING_PERIOD_NS
            || self.long_thread_stalls <= grade.period_ns() / grade.long_ns
    }

    fn keep(&mut self, (number, span): Numbered<Span>, kept: &mut Vec<Numbered>) {
        if span.is_pause() {
            self.paused[1].add_span(&span);
        }
        kept.push((number, Record::Span(span)));
    }

    fn keep_only_extremes(&mut self) {
        let mut best = BTreeMap::new();
        for (number, span) in &self.candidates {
            let Span { facts, heap, duration_ns, .. } = span;
            let is_major = facts.kind.map(|kind| kind == Kind::Major);
            let left = facts.heap_after_bytes.or(facts.marked_slots);
            for (extreme, score) in [
                (Extreme::Longest, span.blocks_program().then_some(*duration_ns)),
                (Extreme::FullestHeap, facts.heap_before_bytes),
                (Extreme::EmptiestHeap(*heap, is_major), left.map(|size| u64::MAX - size)),
            ] {
                if let Some(rank) = score.map(|score| (score, Reverse(*number))) {
                    let best = best.entry(extreme).or_insert(rank);
                    *best = rank.max(*best);
                }
            }
        }
        let is_extreme = |number| best.values().any(|(_, best)| best.0 == number);
        let mut candidates = mem::take(&mut self.candidates);
        candidates
            .extract_if(.., |(number, _)| !is_extreme(*number))
            .for_each(|it| self.add_up(it));
        (self.extremes, self.candidates) = (candidates.len(), candidates);
    }

    fn add_up(&mut self, (number, mut span): Numbered<Span>) {
        span.facts.drop_particulars();
        let end_ns = span.end_ns();
        let first_end_ns = if span.totals.is_some() { span.start_ns } else { end_ns };
        let Some((last, sum)) = self.totals.iter_mut().find(|(_, sum)| are_alike(sum, &span))
        else {
            span.totals.get_or_insert_with(|| Box::new(Totals::of_one(end_ns, span.duration_ns)));
            (span.start_ns, span.description) = (first_end_ns, span.name.clone());
            return self.totals.push((number, span));
        };
        (*last, sum.start_ns) = (number.max(*last), first_end_ns.min(sum.start_ns));
        sums::add(&mut sum.duration_ns, span.duration_ns);
        sum.facts.add(&span.facts);
        if let Some((sum, sequel)) = sum.sequel.as_mut().zip(span.sequel) {
            sum.grown_bytes = sums::of_both(sum.grown_bytes, sequel.grown_bytes);
        }
        match (&mut sum.totals, &span.totals) {
            (Some(sum), Some(totals)) => sum.merge(totals),
            (Some(sum), None) => sum.add_one(end_ns, span.duration_ns),
            (None, _) => unreachable!("the first span was made totals"),
        }
    }

    /// Hands over all that it holds. A span that was read late counts for `period` all the same.
    pub fn close(&mut self, period: Range<u64>, kept: &mut Vec<Numbered>) {
        self.keep_only_extremes();
        mem::take(&mut self.candidates).into_iter().for_each(|extreme| self.keep(extreme, kept));
        (self.extremes, self.long_thread_stalls) = (0, 0);

        let [all_ns, kept_ns] = mem::take(&mut self.paused).map(|paused| paused.time());
        let mut thinned_ns = all_ns.saturating_sub(kept_ns);
        for (number, mut sum) in self.totals.drain(..) {
            let (is_pause, duration_ns) = (sum.is_pause(), sum.duration_ns);
            sum.start_ns = sum.start_ns.max(period.start + 1);
            if let Some(totals) = &mut sum.totals {
                totals.end_ns = totals.end_ns.max(sum.start_ns);
                if is_pause {
                    totals.overlap_ns = duration_ns.saturating_sub(thinned_ns);
                    thinned_ns = thinned_ns.saturating_sub(duration_ns);
                }
            }
            kept.push((number, Record::Totals(sum)));
        }
    }
}

/// Whether every analysis would put the two in the same groups.
fn are_alike(one: &Span, other: &Span) -> bool {
    let shape = |span: &Span| {
        let sequel = span
            .sequel
            .map(|Sequel { same_cycle, grown_bytes }| (same_cycle, grown_bytes.is_some()));
        (span.class, span.pause, span.gc, span.heap, sequel, is_futile(span))
    };
    one.name == other.name && shape(one) == shape(other) && one.facts.is_like(&other.facts)
}
