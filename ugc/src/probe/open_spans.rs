//! The spans of one process that have begun and not ended.
//!
//! A pairing keeps every begin here, and hands in every span that it finishes. So the trace can ask
//! one place which pauses are going on and where their stacks stood, and has one size to watch.
//!
//! No begin is ever evicted, because its end would then look like that of a pause from before the
//! attach. When there are too many, the trace counts them all as lost, and restarts the pairing.

use std::{
    any::{Any, TypeId},
    collections::{BTreeMap, VecDeque},
    ops::{Deref, DerefMut},
};

use super::{Anchor, Hit, Mark};
use crate::{
    probe::span::{Label, Unended},
    record::{Span, StallKind},
};

/// What an end finds its begin by: a thread, and a number that tells that thread's spans apart. See
/// [`Hit::thread`] and [`Hit::call`].
pub type Key = (u32, u64);

/// The thread in the key of a span that one thread may begin and another end.
pub const ANY_THREAD: u32 = 0;
/// The key of a span of which a process has only one at a time.
pub const PROCESS: Key = (ANY_THREAD, 0);

/// What a pairing keeps of a span from its begin to its end. Each such type has keys of its own.
pub trait Begun: Send + 'static {
    /// What to call it while it lasts, if it is a pause or a stall. Of those that nest on one
    /// thread, the trace shows the outermost.
    fn label(&self) -> Option<Label> {
        None
    }
}

/// A span of which only the label is kept.
impl Begun for Label {
    fn label(&self) -> Option<Label> {
        Some(self.clone())
    }
}

/// A span during which the program runs on, and of which only the begin is kept.
pub struct Concurrent;

impl Begun for Concurrent {}

/// A span that has begun.
pub struct Open<T> {
    pub begin: Mark,
    anchor: Option<Anchor>,
    pub state: T,
}

impl<T> Deref for Open<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.state
    }
}

impl<T> DerefMut for Open<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.state
    }
}

/// An [`Open`] of any type.
trait AnyOpen: Any + Send {
    fn unended(&self) -> Option<(Unended, Option<Anchor>)>;
}

impl<T: Begun> AnyOpen for Open<T> {
    fn unended(&self) -> Option<(Unended, Option<Anchor>)> {
        Some((self.begin.unended_pause(self.label()?), self.anchor))
    }
}

#[derive(Default)]
pub struct OpenSpans {
    open: BTreeMap<(TypeId, Key), Box<dyn AnyOpen>>,
    finished: VecDeque<Span>,
    /// See [`Self::bound_parts`].
    excess_parts: Option<usize>,
}

/// What a pairing does.
impl OpenSpans {
    /// Replaces a span under the same key, whose end was missed.
    pub fn begin<T: Begun>(&mut self, key: Key, begin: Mark, state: T) {
        self.insert(key, Open { begin, anchor: None, state });
    }

    /// As [`Self::begin`], for a pause that runs the program's own code, which may leave it without
    /// an end. The trace then watches the thread's stack.
    pub fn begin_anchored<T: Begun>(&mut self, key: Key, hit: &Hit, state: T) {
        self.insert(key, Open { begin: hit.mark, anchor: Some(Anchor::at(hit)), state });
    }

    fn insert<T: Begun>(&mut self, key: Key, open: Open<T>) {
        self.open.insert((TypeId::of::<T>(), key), Box::new(open));
    }

    pub fn get<T: Begun>(&mut self, key: Key) -> Option<&mut Open<T>> {
        let open: &mut dyn Any = &mut **self.open.get_mut(&(TypeId::of::<T>(), key))?;
        open.downcast_mut()
    }

    /// The spans of one type, in the order of their keys.
    pub fn all<T: Begun>(&mut self) -> impl Iterator<Item = &mut Open<T>> {
        let kind = TypeId::of::<T>();
        let all = self.open.range_mut((kind, (0, 0))..=(kind, (u32::MAX, u64::MAX)));
        all.filter_map(|(_, open)| (&mut **open as &mut dyn Any).downcast_mut())
    }

    /// The keys of a thread's spans of one type, in order. Of calls, the innermost comes first.
    pub fn keys<T: Begun>(&self, tid: u32) -> impl DoubleEndedIterator<Item = Key> {
        let kind = TypeId::of::<T>();
        self.open.range((kind, (tid, 0))..=(kind, (tid, u64::MAX))).map(|(&(_, key), _)| key)
    }

    /// Takes a span out, at a hit that may also fire with nothing open.
    pub fn take<T: Begun>(&mut self, key: Key) -> Option<Open<T>> {
        let open: Box<dyn Any> = self.open.remove(&(TypeId::of::<T>(), key))?;
        open.downcast().ok().map(|open| *open)
    }

    /// Takes out the pause that ends at `hit`. If there is none, its begin was not seen, and it is
    /// reported as far as `label` tells.
    pub fn end<T: Begun>(
        &mut self,
        key: Key,
        hit: &Hit,
        label: impl Into<Label>,
    ) -> Option<Open<T>> {
        let open = self.take(key);
        if open.is_none() {
            self.end_unseen(&hit.mark, label);
        }
        open
    }

    /// Reports the end of a pause whose begin was not seen. If it began before the attach, the
    /// trace makes a partial stall of it. If its begin was lost, the trace drops it.
    pub fn end_unseen(&mut self, end: &Mark, label: impl Into<Label>) {
        self.report(end.end_of_unseen_pause(label));
    }

    /// Says how many parts of open spans the pairing keeps in lists of its own, such as the
    /// collections in one stop. Too many count as an overflow.
    pub fn bound_parts(&mut self, count: usize) {
        /// No runtime comes near this, and a pairing may compare each part with every other.
        const MAX_PARTS: usize = 128;
        if count > MAX_PARTS {
            self.excess_parts = Some(count);
        }
    }

    pub fn report(&mut self, span: Span) {
        self.finished.push_back(span);
    }

    pub fn report_all(&mut self, spans: impl IntoIterator<Item = Span>) {
        self.finished.extend(spans);
    }
}

/// What the trace does.
impl OpenSpans {
    /// Room for a span on each thread of a very large process. Ends that never come, as when
    /// threads die, would otherwise pile up without bound.
    pub const CAPACITY: usize = 32_768;

    /// How many spans are open, if they are too many to go on.
    pub fn overflow(&self) -> Option<usize> {
        self.excess_parts.or(Some(self.open.len()).filter(|&count| count > Self::CAPACITY))
    }

    /// The pauses and stalls that are going on, each with its anchor if it has one.
    pub fn unended(&self) -> impl Iterator<Item = (Unended, Option<Anchor>)> {
        self.open.values().filter_map(|open| open.unended())
    }

    /// Hands over the oldest span that was reported.
    pub fn next_finished(&mut self) -> Option<Span> {
        self.finished.pop_front()
    }

    pub(super) fn drop_unseen_ends(&mut self) {
        self.finished.retain(|span| span.stall_kind() != Some(StallKind::Partial));
    }
}

#[cfg(test)]
mod tests {
    use ugc_common::Sample;

    use super::*;
    use crate::testing::{hit, outline};

    #[test]
    fn each_type_has_its_own_keys() {
        let mut spans = OpenSpans::default();
        spans.begin(PROCESS, hit(1, 1).mark, Concurrent);
        spans.begin(PROCESS, hit(2, 1).mark, Label::from("GC"));
        assert_eq!(Vec::from_iter(spans.unended().map(|(pause, _)| pause.start_ns)), [2]);

        assert!(spans.end::<Label>(PROCESS, &hit(3, 1), "GC").is_some());
        assert!(spans.end::<Label>(PROCESS, &hit(4, 1), "GC").is_none());
        assert_eq!(outline(spans.finished.make_contiguous()), ["4..4 partial GC"]);
        assert_eq!(Vec::from_iter(spans.all::<Concurrent>().map(|open| open.begin.time)), [1]);
    }

    #[test]
    fn too_many_parts_are_an_overflow() {
        let mut spans = OpenSpans::default();
        spans.bound_parts(128);
        assert_eq!(spans.overflow(), None);
        spans.bound_parts(129);
        assert_eq!(spans.overflow(), Some(129));
    }

    #[test]
    fn a_pause_keeps_its_anchor_when_sampling_moves_its_start() {
        let mut begin = Hit { stack_pointer: 900, ..hit(100, 1) };
        begin.mark.sample = Some(Sample { cost: 30, ..Sample::default() });
        let mut spans = OpenSpans::default();
        spans.begin_anchored(begin.call(), &begin, Label::from("GC"));
        let (pause, anchor) = spans.unended().next().unwrap();
        assert_eq!((pause.start_ns, anchor), (130, Some(Anchor::at(&begin))));
    }
}
