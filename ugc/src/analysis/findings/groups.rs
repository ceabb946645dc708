//! Sorts collections into the groups that a summary's reasons and a runtime's models rest on.

use std::cmp::Reverse;

use super::wording::share;
use crate::{
    analysis::{bound::Bound, predecessor::Predecessor, sums::add},
    record::{Kind, ReasonSummary, Sequel, Span},
    tuning::{Group, Meanings, Stat},
};

/// A major collection that frees less of the heap than this has as good as freed nothing.
const FUTILE_SHARE: f64 = 0.02;

#[derive(Default)]
pub struct Groups {
    all: Vec<Group>,
    predecessor: Predecessor,
    pub reached: Option<Bound>,
}

impl Groups {
    pub fn add(&mut self, span: &Span, is_explicit: bool, meanings: &Meanings) {
        let Sequel { same_cycle, grown_bytes } = self.predecessor.follow(span, meanings);
        let position = self.all.iter().position(|group| group.fits(span, is_explicit));
        let Some(group) = self.at_or_new(position, || Group::like(span, is_explicit)) else {
            return;
        };
        group.add(span);
        group.collections += if same_cycle { 0 } else { span.count() };
        if let Some(bytes) = grown_bytes {
            group.allocated.merge(Stat::of(bytes, span.count()));
        }
        if is_futile(span) {
            add(&mut group.futile_ns, span.duration_ns);
        }
    }

    pub fn note_gap(&mut self) {
        self.predecessor.note_gap();
    }

    pub fn merge(&mut self, other: Self) {
        self.reached = self.reached.or(other.reached);
        for new in other.all {
            match self.all.iter_mut().find(|group| group.key() == new.key()) {
                Some(group) => group.merge(&new),
                None => drop(self.at_or_new(None, || new)),
            }
        }
    }

    fn at_or_new(
        &mut self,
        position: Option<usize>,
        new: impl FnOnce() -> Group,
    ) -> Option<&mut Group> {
        match position {
            Some(position) => Some(&mut self.all[position]),
            None if self.all.len() < Bound::Reasons.limit() => Some(self.all.push_mut(new())),
            None => {
                self.reached = Some(Bound::Reasons);
                None
            }
        }
    }

    pub fn costliest_first(&self) -> Vec<Group> {
        let mut all = self.all.clone();
        all.sort_by_key(|group| Reverse(group.total_ns()));
        all
    }

    /// How many collections there were. Concurrent work is counted by its pauses.
    pub fn collections(&self) -> u64 {
        self.all.iter().filter(|group| group.pause).map(|group| group.collections).sum()
    }

    pub fn reasons(&self, meanings: &Meanings) -> Vec<ReasonSummary> {
        let mut all = Vec::<ReasonSummary>::new();
        for group in &self.all {
            let Some(reason) = &group.reason else { continue };
            let key = (reason, &group.name, group.pause);
            let (count, total_ns) = (group.durations.count, group.total_ns());
            match all.iter_mut().find(|it| (&it.reason, &it.name, it.pause) == key) {
                Some(known) => {
                    known.count += count;
                    add(&mut known.total_ns, total_ns);
                }
                None => all.push(ReasonSummary {
                    reason: reason.clone(),
                    name: group.name.clone(),
                    pause: group.pause,
                    count,
                    total_ns,
                    gc_share: None,
                    meaning: meanings.reason_of(group).map(|reason| reason.meaning),
                }),
            }
        }
        let pauses = self.all.iter().filter(|group| group.pause);
        let all_ns = pauses.map(Group::total_ns).fold(0, u64::saturating_add);
        for reason in all.iter_mut().filter(|reason| reason.pause) {
            reason.gc_share = Some(share(reason.total_ns, all_ns));
        }
        all.sort_by_key(|reason| Reverse(reason.total_ns));
        all
    }
}

/// Sizes tell only for a pause that did all of a major collection. It may also have freed all that
/// the heap held outside itself.
pub fn is_futile(Span { facts, pause, .. }: &Span) -> bool {
    let sizes = facts.heap_before_bytes.zip(facts.heap_after_bytes);
    let is_whole = *pause && facts.kind == Some(Kind::Major) && facts.cycle.is_none();
    match facts.collected_objects {
        Some(objects) => objects == 0,
        None => sizes.is_some_and(|(before, after)| {
            let freed =
                before.saturating_sub(after) as f64 + facts.external_bytes.unwrap_or(0) as f64;
            is_whole && freed < before as f64 * FUTILE_SHARE
        }),
    }
}
