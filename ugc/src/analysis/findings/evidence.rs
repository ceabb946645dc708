//! The totals that findings rest on, beyond those that a summary shows.

use crate::record::{Bottleneck, Kind, Span};

/// Python runs up to this many full collections in a row while it shuts down.
const COLLECTIONS_AT_SHUTDOWN: u64 = 4;

#[derive(Clone, Default)]
pub struct Evidence {
    /// The time in pauses that have the facts of `--why`, and its parts.
    pub explained_ns: u64,
    pub runqueue_ns: u64,
    pub throttled_ns: u64,
    pub blocked_ns: u64,
    pub paging_ns: u64,
    /// The time in pauses that have a CPU time, and the part of it for which no thread ran.
    pub sampled_ns: u64,
    pub off_cpu_ns: u64,

    pub explicit_pauses: u64,
    pub explicit_ns: u64,
    pub explicit_reason: Option<String>,
    /// Whether some explicit pauses were only inferred, so that there may be more.
    pub has_inferred_explicit: bool,
    /// For Python: whether the last collection of generation 1 or 2 was of generation 2.
    follows_full: bool,
    repeated_full: u64,

    /// These three cover only the minor collections that say both what they promoted and what they
    /// freed.
    pub minor_pauses: u64,
    pub nursery_bytes: u64,
    pub promoted_bytes: u64,
    pub assist_ns: u64,
}

fn add(total: &mut u64, amount: u64) {
    *total = total.saturating_add(amount);
}

impl Evidence {
    pub fn add_pause(&mut self, pause: &Span) {
        add(&mut self.assist_ns, pause.facts.assist_ns.unwrap_or(0));
        self.add_waits(pause);

        if pause.facts.explicit.unwrap_or_else(|| self.is_explicit_without_a_reason(pause)) {
            self.explicit_reason =
                self.explicit_reason.take().or_else(|| pause.facts.reason.clone());
            self.has_inferred_explicit |= pause.facts.explicit.is_none();
            self.explicit_pauses += 1;
            add(&mut self.explicit_ns, pause.duration_ns);
        }

        self.add_promotion(pause);
    }

    /// Counts an object once, when it leaves the nursery by being promoted or freed. The nursery's
    /// size would mislead: V8 keeps each survivor there for a second collection, so it never
    /// promotes much more than half of the contents.
    fn add_promotion(&mut self, pause: &Span) {
        // .NET calls all that survives a major collection promoted.
        let promoted = pause.facts.promoted_bytes.filter(|_| pause.facts.kind != Some(Kind::Major));
        let Some(promoted) = promoted else { return };
        let sizes = pause.facts.heap_before_bytes.zip(pause.facts.heap_after_bytes);
        let freed = (sizes.map(|(before, after)| before.saturating_sub(after)))
            .or_else(|| Some(pause.facts.nursery_used_bytes?.saturating_sub(promoted)));
        if let Some(freed) = freed {
            self.minor_pauses += 1;
            add(&mut self.nursery_bytes, promoted.saturating_add(freed));
            add(&mut self.promoted_bytes, promoted);
        }
    }

    fn add_waits(&mut self, pause: &Span) {
        if let Some(cpu_ns) = pause.facts.cpu_ns {
            add(&mut self.sampled_ns, pause.duration_ns);
            add(&mut self.off_cpu_ns, pause.duration_ns.saturating_sub(cpu_ns));
        }
        let Some(bottleneck) = pause.facts.bottleneck else { return };
        add(&mut self.explained_ns, pause.duration_ns);
        add(&mut self.runqueue_ns, pause.facts.runqueue_ns.unwrap_or(0));
        add(&mut self.throttled_ns, pause.facts.throttled_ns.unwrap_or(0));
        let is_paging = bottleneck == Bottleneck::PageFaults;
        let asleep = if is_paging { &mut self.paging_ns } else { &mut self.blocked_ns };
        add(asleep, pause.facts.blocked_ns.unwrap_or(0));
    }

    /// Infers a call of `gc.collect()`, which Python before 3.13 reveals only with `--stack`. By
    /// itself Python collects generation 2 only after generation 1, so the second of two in a row
    /// was asked for.
    fn is_explicit_without_a_reason(&mut self, pause: &Span) -> bool {
        let is_full = pause.name == "gen 2" && pause.facts.reason.is_none();
        let is_repeated = is_full && self.follows_full;
        self.follows_full = is_full || (self.follows_full && pause.name == "gen 0");
        self.repeated_full += u64::from(is_repeated);
        is_repeated && self.repeated_full > COLLECTIONS_AT_SHUTDOWN
    }

    /// Notes that events were lost, so the next collection may not directly follow the last.
    pub fn note_gap(&mut self) {
        self.follows_full = false;
    }

    pub fn merge(&mut self, other: Self) {
        self.explicit_reason = self.explicit_reason.take().or(other.explicit_reason);
        self.has_inferred_explicit |= other.has_inferred_explicit;
        for (total, amount) in [
            (&mut self.explained_ns, other.explained_ns),
            (&mut self.runqueue_ns, other.runqueue_ns),
            (&mut self.throttled_ns, other.throttled_ns),
            (&mut self.blocked_ns, other.blocked_ns),
            (&mut self.paging_ns, other.paging_ns),
            (&mut self.sampled_ns, other.sampled_ns),
            (&mut self.off_cpu_ns, other.off_cpu_ns),
            (&mut self.explicit_pauses, other.explicit_pauses),
            (&mut self.explicit_ns, other.explicit_ns),
            (&mut self.minor_pauses, other.minor_pauses),
            (&mut self.nursery_bytes, other.nursery_bytes),
            (&mut self.promoted_bytes, other.promoted_bytes),
            (&mut self.assist_ns, other.assist_ns),
        ] {
            add(total, amount);
        }
    }
}
