//! One VM operation: the spans and heap reports inside it, and the pauses that they make.

use super::{manager::ManagerSpan, probes::*};
use crate::{
    hit::{Hit, Mark},
    span::Span,
};

/// More operations inside one another, or spans in one, than HotSpot ever has.
const MAX_NESTED: usize = 16;

#[derive(Clone, Default)]
pub struct Operation {
    name: Option<String>,
    pub begin: Mark,
    safepoint_ns: Option<u64>,
    gc_begin: Option<Mark>,
    gc_spans: Vec<(Mark, Mark)>,
    pub spans: Vec<ManagerSpan>,
    heap_before: Vec<HeapReport>,
    heap_after: Vec<HeapReport>,
    freed_humongous: bool,
}

#[derive(Clone, Copy)]
struct HeapReport {
    time: u64,
    used: u64,
    tracer: u64,
}

impl HeapReport {
    /// The report among `after` that belongs to the same collection as this one.
    fn answer<'a>(&self, after: &'a [Self]) -> Option<&'a Self> {
        after.iter().find(|after| after.tracer == self.tracer && after.time >= self.time)
    }
}

impl Operation {
    pub fn new(name: Option<String>, begin: Mark, safepoint_ns: Option<u64>) -> Self {
        Self { name, begin, safepoint_ns, ..Self::default() }
    }

    pub fn add(&mut self, role: Role, hit: &Hit) {
        match role {
            Role::GcBegin => self.gc_begin = Some(hit.mark),
            Role::GcEnd => {
                if let Some(begin) = self.gc_begin.take() {
                    push_bounded(&mut self.gc_spans, (begin, hit.mark));
                }
            }
            Role::HeapSummary => {
                let (Some(is_after), Some(used), Some(tracer)) =
                    (hit.get(IS_AFTER), hit.get(HEAP_USED), hit.get(TRACER))
                else {
                    return;
                };
                let reports = if is_after { &mut self.heap_after } else { &mut self.heap_before };
                push_bounded(reports, HeapReport { time: hit.mark.time, used, tracer });
            }
            Role::RegionRetired => {
                let Some(bytes) = hit.get(REGION_BYTES) else { return };
                for before in self
                    .heap_before
                    .iter_mut()
                    .filter(|before| before.answer(&self.heap_after).is_none())
                {
                    before.used = before.used.saturating_add(bytes);
                }
            }
            Role::HumongousFreed => self.freed_humongous = true,
            _ => {}
        }
    }

    pub fn finish(self, end: &Mark, sees_humongous_frees: bool, done: &mut Vec<Span>) {
        let name = self.name.clone().unwrap_or_else(|| "VM operation".into());
        let mut pauses: Vec<Span> = self
            .spans
            .iter()
            .filter_map(|span| {
                let (begin, end) = self.bounds(span, end)?;
                let mut pause = begin.pause_until(
                    &end,
                    span.manager.clone().unwrap_or_else(|| name.clone()),
                    "",
                );
                span.clone().describe(&mut pause, self.freed_humongous || !sees_humongous_frees);
                if let Some((before, after)) = self.heap_around(span) {
                    // Prefer the pools' size before, which is read earlier: CMS may finish a sweep
                    // before it reports the heap.
                    pause.facts.heap_before_bytes.get_or_insert(before);
                    pause.facts.heap_after_bytes = Some(after);
                }
                Some(pause)
            })
            .collect();
        if pauses.is_empty() {
            pauses.extend(
                self.gc_spans.iter().map(|(begin, end)| begin.pause_until(end, name.clone(), "")),
            );
        }
        // G1's Cleanup in Java 8 is the one pause that has neither a manager's span nor a gc span.
        if pauses.is_empty() && name == "CGC_Operation" {
            pauses.push(self.begin.pause_until(end, name, ""));
        }
        if let Some(first) = pauses.first_mut() {
            first.facts.safepoint_ns = self.safepoint_ns;
        }
        done.extend(pauses.into_iter().map(with_description));
    }

    /// Where the pause for `span` begins and ends. The gc span around it is closer to what the JVM
    /// logs, so that is used if it holds no other collection.
    fn bounds(&self, span: &ManagerSpan, operation_end: &Mark) -> Option<(Mark, Mark)> {
        // Some builds inline the functions that mark Serial's gc span. The operation can then stand
        // in for it, unless it does more than collect, as a heap dump does.
        let only_collects = self.name.as_ref().is_some_and(|name| name.contains("Collect"));
        if only_collects && self.gc_spans.is_empty() && self.spans.len() == 1 {
            return Some((self.begin, *operation_end));
        }
        let holds = |(begin, end): &(Mark, Mark), span: &ManagerSpan| {
            (begin.time..=end.time).contains(&span.begin.time)
        };
        let around = self.gc_spans.iter().find(|gc_span| holds(gc_span, span));
        let alone = around
            .filter(|gc_span| self.spans.iter().filter(|other| holds(gc_span, other)).count() == 1);
        alone.copied().or(Some((span.begin, span.end?)))
    }

    /// The heap's size before and after `span`. Some collectors report those just inside their
    /// manager's span, and some just outside.
    fn heap_around(&self, span: &ManagerSpan) -> Option<(u64, u64)> {
        let end = span.end?.time;
        // A pause may also report, through another tracer, the begin or the end of a cycle.
        let mut earlier = self.heap_before.iter().rev().filter(|before| before.time <= end);
        let (before, after) =
            earlier.find_map(|before| Some((before, before.answer(&self.heap_after)?)))?;
        (after.time >= span.begin.time).then_some((before.used, after.used))
    }
}

pub fn with_description(mut span: Span) -> Span {
    span.description = match span.facts.heap_before_bytes.zip(span.facts.heap_after_bytes) {
        Some((before, after)) => format!("{} used={before}->{after}", span.name).into(),
        None => span.name.clone(),
    };
    span
}

pub fn push_bounded<T>(list: &mut Vec<T>, item: T) {
    if list.len() == MAX_NESTED {
        list.remove(0);
    }
    list.push(item);
}
