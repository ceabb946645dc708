//! One VM operation: the spans and heap reports inside it, and the pauses that they make.

use super::{manager::ManagerSpan, probes::*, purpose::Purpose, requests::Requester};
use crate::{
    probe::{Hit, Mark, Span},
    record::Kind,
};

#[derive(Clone, Default)]
pub struct Operation {
    name: Option<String>,
    pub begin: Mark,
    pub requester: Requester,
    gc_begin: Option<Mark>,
    gc_spans: Vec<(Mark, Mark)>,
    pub spans: Vec<ManagerSpan>,
    heap_before: Vec<HeapReport>,
    heap_after: Vec<HeapReport>,
    freed_humongous: bool,
    /// When a young collection last reported a failure.
    failed_at: Option<u64>,
}

#[derive(Clone, Copy)]
struct HeapReport {
    time: u64,
    used: u64,
    tracer: u64,
}

impl HeapReport {
    /// The report among `after` that belongs to the same collection as this one.
    fn matching<'a>(&self, after: &'a [Self]) -> Option<&'a Self> {
        after.iter().find(|after| after.tracer == self.tracer && after.time >= self.time)
    }
}

impl Operation {
    pub fn new(name: Option<String>, begin: Mark, requester: Requester) -> Self {
        Self { name, begin, requester, ..Self::default() }
    }

    /// How many spans and reports it holds, itself included.
    pub fn parts(&self) -> usize {
        1 + self.gc_spans.len() + self.spans.len() + self.heap_before.len() + self.heap_after.len()
    }

    pub fn add(&mut self, role: Role, hit: &Hit) {
        match role {
            Role::GcBegin => self.gc_begin = Some(hit.mark),
            Role::GcEnd => {
                let is_locked =
                    [NEEDS_GC, HAS_CRITICAL_THREADS].map(|flag| hit.get(flag)) == [Some(true); 2];
                let is_cancelled =
                    is_locked && self.name.as_ref().is_some_and(|name| name.starts_with('Z'));
                if let Some(begin) = self.gc_begin.take().filter(|_| !is_cancelled) {
                    self.gc_spans.push((begin, hit.mark));
                }
            }
            Role::HeapSummary => {
                let (Some(is_after), Some(used), Some(tracer)) =
                    (hit.get(IS_AFTER), hit.get(HEAP_USED), hit.get(TRACER))
                else {
                    return;
                };
                let reports = if is_after { &mut self.heap_after } else { &mut self.heap_before };
                reports.push(HeapReport { time: hit.mark.time, used, tracer });
            }
            Role::RegionsReleased => self.correct_heap_before(|_| hit.get(HEAP_USED)),
            Role::RegionRetired => {
                self.correct_heap_before(|used| Some(used.saturating_add(hit.get(REGION_BYTES)?)));
            }
            Role::HumongousFreed => self.freed_humongous = true,
            Role::EvacuationFailed => self.failed_at = Some(hit.mark.time),
            _ => {}
        }
    }

    /// Changes the size reported before each collection that is still under way.
    fn correct_heap_before(&mut self, corrected: impl Fn(u64) -> Option<u64>) {
        for before in &mut self.heap_before {
            if before.matching(&self.heap_after).is_none() {
                before.used = corrected(before.used).unwrap_or(before.used);
            }
        }
    }

    /// The pauses in it, in order.
    pub fn finish(self, end: &Mark, info: &JvmInfo) -> impl Iterator<Item = Span> + use<> {
        let name = self.name.clone().unwrap_or_else(|| "VM operation".into());
        let mut pauses =
            Vec::from_iter(self.spans.iter().filter_map(|span| self.pause(span, &name, end, info)));
        // A whole collection always has a manager. Without one, GCLocker has cancelled it.
        if pauses.is_empty() && !self.is_for_collection() {
            pauses.extend(
                self.gc_spans.iter().map(|(begin, end)| begin.pause_until(end, name.clone(), "")),
            );
        }
        // G1's Cleanup in Java 8 is the one pause that has neither a manager's span nor a gc span.
        if pauses.is_empty() && name == "CGC_Operation" {
            pauses.push(self.begin.pause_until(end, name, ""));
        }
        pauses.into_iter().map(with_description)
    }

    /// The pause for a manager's `span`. It is called `name` if the manager's own is not known.
    fn pause(&self, span: &ManagerSpan, name: &str, end: &Mark, info: &JvmInfo) -> Option<Span> {
        let (begin, end) = self.bounds(span, end)?;
        let mut pause =
            begin.pause_until(&end, span.manager.as_deref().unwrap_or(name).to_owned(), "");
        span.clone().describe(&mut pause, self.freed_humongous || !info.sees_humongous_frees);
        if info.sees_evacuation_failures && pause.facts.kind == Some(Kind::Minor) {
            let has_failed = |time| (begin.time..=end.time).contains(&time);
            pause.facts.evacuation_failed = Some(self.failed_at.is_some_and(has_failed));
        }
        if let Some((before, after)) = self.heap_around(span) {
            // Prefer the pools' size before, which is read earlier: CMS may finish a sweep before
            // it reports the heap.
            pause.facts.heap_before_bytes.get_or_insert(before);
            pause.facts.heap_after_bytes = Some(after);
        }
        Some(pause)
    }

    fn is_for_collection(&self) -> bool {
        self.name.as_deref().map(Purpose::of) == Some(Purpose::Collection)
    }

    /// Where the pause for `span` begins and ends. The JVM's log is closer to the gc span around
    /// it: Serial resizes the heap after its manager's span, which can take far longer than to
    /// collect. Where one gc span holds several collections, each lasts until the next begins.
    fn bounds(&self, span: &ManagerSpan, operation_end: &Mark) -> Option<(Mark, Mark)> {
        let holds = |(begin, end): &(Mark, Mark), span: &ManagerSpan| {
            (begin.time..=end.time).contains(&span.begin.time)
        };
        // Some builds inline the functions that mark Serial's gc span. The operation can then stand
        // in for it, unless it does more than collect, as a heap dump does.
        let whole = (self.is_for_collection() && self.gc_spans.is_empty())
            .then_some((self.begin, *operation_end));
        let around = self.gc_spans.iter().copied().find(|gc_span| holds(gc_span, span));
        let Some(around) = around.or(whole) else { return Some((span.begin, span.end?)) };

        let begins = || self.spans.iter().filter(|other| holds(&around, other)).map(|s| s.begin);
        let is_first = begins().all(|other| other.time >= span.begin.time);
        let next = begins().filter(|other| other.time > span.begin.time).min_by_key(|m| m.time);
        Some((if is_first { around.0 } else { span.begin }, next.unwrap_or(around.1)))
    }

    /// The heap's size before and after `span`. Some collectors report those just inside their
    /// manager's span, and some just outside.
    fn heap_around(&self, span: &ManagerSpan) -> Option<(u64, u64)> {
        let end = span.end?.time;
        // A pause may also report, through another tracer, the begin or the end of a cycle.
        let mut earlier = self.heap_before.iter().rev().filter(|before| before.time <= end);
        let (before, after) =
            earlier.find_map(|before| Some((before, before.matching(&self.heap_after)?)))?;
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
