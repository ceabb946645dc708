//! The time lost at each line of source code that has triggered a pause, or waited in a stall.

use std::{cmp::Reverse, collections::HashMap};

use crate::record::{Record, TriggerSummary};

/// Bounds memory. When there are twice this many lines, the cheaper half is dropped. A line that is
/// dropped and comes again is counted from zero.
const KEPT: usize = 512;
const SHOWN: usize = 10;

/// A line, whether it asked for its collections, and whether they were pauses.
type Key = (String, bool, bool);

#[derive(Default)]
pub struct Triggers(HashMap<Key, TriggerSummary>);

impl Triggers {
    pub fn add(&mut self, record: &Record) {
        let span = match record {
            Record::Span(span) if span.is_pause() || span.is_thread_stall() => span,
            _ => return,
        };
        let Some(at) = span.facts.at.clone() else { return };
        let (explicit, pause, ns) = (span.is_explicit(), span.pause, span.duration_ns);
        self.add_up(TriggerSummary { at, explicit, pause, count: 1, total_ns: ns, max_ns: ns });
    }

    pub fn merge(&mut self, other: Self) {
        other.0.into_values().for_each(|trigger| self.add_up(trigger));
    }

    fn add_up(&mut self, new: TriggerSummary) {
        let add = |old: &mut TriggerSummary| {
            old.count += new.count;
            old.total_ns = old.total_ns.saturating_add(new.total_ns);
            old.max_ns = old.max_ns.max(new.max_ns);
        };
        self.0.entry(key(&new)).and_modify(add).or_insert_with(|| new.clone());
        if self.0.len() == 2 * KEPT {
            self.0 = self.ranked().take(KEPT).map(|it| (key(it), it.clone())).collect();
        }
    }

    fn ranked(&self) -> impl Iterator<Item = &TriggerSummary> {
        let mut all: Vec<_> = self.0.iter().collect();
        all.sort_by_key(|&(key, trigger)| (Reverse(trigger.total_ns), key));
        all.into_iter().map(|(_, trigger)| trigger)
    }

    pub fn worst(&self, explicit_only: bool) -> Vec<TriggerSummary> {
        self.ranked().filter(|it| it.explicit || !explicit_only).take(SHOWN).cloned().collect()
    }
}

fn key(trigger: &TriggerSummary) -> Key {
    (trigger.at.clone(), trigger.explicit, trigger.pause)
}
