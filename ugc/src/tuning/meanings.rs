//! What a runtime's own words in the records mean, and the advice that holds only for it. Each
//! runtime's module fills in one such table, so that `analysis` need name none.

use std::collections::BTreeMap;

use super::{Complaint, Diagnosis, Group, MemoryMeanings, Profile};

pub type MeaningsByLanguage = BTreeMap<&'static str, &'static Meanings>;

pub struct Meanings {
    /// Its reasons for a collection that the program asked for. Empty if its reasons do not tell
    /// those apart.
    pub explicit_reasons: &'static [&'static str],
    /// How to infer an explicit collection in a release that gives no reasons.
    pub generation_order: Option<GenerationOrder>,
    /// The names of the pauses that only prepare a collection or follow one, and so count as none.
    pub auxiliary_pauses: &'static [&'static str],
    /// The text with which the heap's sizes begin, if a pause's description ends with them.
    pub sizes_in_description: Option<&'static str>,
    /// The setting that names the threads which are slow to reach a safepoint.
    pub slow_thread_setting: Option<&'static str>,
    pub memory: MemoryMeanings,
    /// Whether one thread does all of the collector's work, in pauses. Their length then bounds its
    /// CPU time, also where that was not recorded.
    pub works_alone_in_pauses: bool,
    /// Whether a single thread stands still only to do the collector's work, and never to wait for
    /// memory. That counts as the collector's CPU time.
    pub stalls_are_work: bool,
    pub reasons: &'static [Reason],
    /// Finds the cause of a complaint, and its cure. Where this gives `None`, those of the costliest
    /// of `reasons` stand in.
    pub diagnose: fn(&Profile) -> Option<Diagnosis>,
    /// What to change so that the heap's limit fits under the cgroup's, such as `-Xmx`.
    pub heap_limit_setting: Option<&'static str>,
    /// What makes its collector work less, and what shortens its pauses, where the cause is unknown.
    /// Each is a sentence without its full stop.
    pub to_collect_less: &'static str,
    pub to_shorten_pauses: &'static str,
}

/// What some of a runtime's reasons for a collection mean.
pub struct Reason {
    /// In the runtime's own words.
    pub names: &'static [&'static str],
    /// A clause that can follow "because".
    pub meaning: &'static str,
    /// A sentence without its full stop.
    pub cure: &'static str,
}

impl Reason {
    pub fn named(all: &'static [Self], name: &str) -> Option<&'static Self> {
        all.iter().find(|reason| reason.names.contains(&name))
    }
}

impl From<&Reason> for Diagnosis {
    fn from(reason: &Reason) -> Self {
        Self::without_setting(reason.meaning, reason.cure)
    }
}

/// Describes a collector that by itself runs a full collection only after one of a middle
/// generation. So the second of two full ones with none of those between was asked for.
pub struct GenerationOrder {
    /// The names of a full collection, and of one of the youngest generation.
    pub full: &'static str,
    pub youngest: &'static str,
    /// How many full collections in a row the runtime may run while it shuts down.
    pub full_at_shutdown: u64,
    /// The call with which a program asks for one.
    pub call: &'static str,
}

impl Meanings {
    /// For a runtime that needs no special knowledge.
    pub const NONE: Self = Self {
        explicit_reasons: &[],
        generation_order: None,
        auxiliary_pauses: &[],
        sizes_in_description: None,
        slow_thread_setting: None,
        memory: MemoryMeanings::NONE,
        works_alone_in_pauses: false,
        stalls_are_work: false,
        reasons: &[],
        diagnose: |_| None,
        heap_limit_setting: None,
        to_collect_less: "Allocate less, or keep fewer objects alive",
        to_shorten_pauses: "Keep fewer objects alive",
    };

    pub fn general_remedy(&self, complaint: Complaint) -> &'static str {
        match complaint {
            Complaint::LongPauses => self.to_shorten_pauses,
            _ => self.to_collect_less,
        }
    }

    pub fn reason_of(&self, group: &Group) -> Option<&'static Reason> {
        Reason::named(self.reasons, group.reason.as_deref()?)
    }

    /// Whether a collection for `reason` was asked for, if the reason tells.
    pub fn is_explicit(&self, reason: Option<&str>) -> Option<bool> {
        let reasons = self.explicit_reasons;
        reason.filter(|_| !reasons.is_empty()).map(|reason| reasons.contains(&reason))
    }
}
